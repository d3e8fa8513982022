#include "graph/exec/partitions.h"

#include <glib.h>

/* Each earlier server keeps its lowest partitions, so that neighbours mostly stay together. */
static void add_server(uint16_t *owners, int added) {
    int servers = added + 1;
    int kept[SHEAF_PARTITIONS] = {0};
    for (int partition = 0; partition < SHEAF_PARTITIONS; partition++) {
        int owner = owners[partition];
        int share = SHEAF_PARTITIONS / servers + (owner < SHEAF_PARTITIONS % servers);
        if (kept[owner]++ >= share) owners[partition] = (uint16_t)added;
    }
}

const uint16_t *sheaf_partition_owners(int servers) {
    static gsize by_count[SHEAF_PARTITIONS + 1];
    servers = CLAMP(servers, 1, SHEAF_PARTITIONS);
    if (g_once_init_enter(&by_count[servers])) {
        uint16_t *owners = g_new0(uint16_t, SHEAF_PARTITIONS);
        for (int added = 1; added < servers; added++) add_server(owners, added);
        g_once_init_leave(&by_count[servers], GPOINTER_TO_SIZE(owners));
    }
    return GSIZE_TO_POINTER(by_count[servers]);
}
