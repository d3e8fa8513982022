/* A turn at a card is an abstract name for a Unix socket, which one process at a time can bind and
 * which leaves no file behind. Nothing listens there. */
#include "gpu/dealing.h"

#include <glib.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { MOST_TURNS = 4096 };

int sheaf_card_deal(int count, int *token) {
    *token = count > 1 ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    for (int turn = 0; *token >= 0 && turn < MOST_TURNS; turn++) {
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        g_snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "sheaf-card-turn-%d-of-%d", turn,
                   count);
        if (!bind(*token, (struct sockaddr *)&name, sizeof name)) return turn % count;
    }
    return 0;
}
