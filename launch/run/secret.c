#include "launch/run/secret.h"

#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launch/run/folder.h"

enum { LONGEST_SECRET = 1024 };

uint64_t sheaf_random_id(void) {
    uint64_t id = 0;
    while (!id)
        if (getentropy(&id, sizeof id)) g_error("the kernel gives no random bytes");
    return id;
}

/* It travels as gRPC metadata, which takes only printable ASCII. */
static bool adopt(const char *origin, const char *text, char **secret, GError **error) {
    g_autofree char *stripped =
        g_strstrip(g_strdup(text + (g_str_has_prefix(text, "\uFEFF") ? 3 : 0)));
    bool printable = true;
    for (const char *at = stripped; *at; at++) printable &= g_ascii_isprint(*at);
    if (!*stripped || !printable || strlen(stripped) > LONGEST_SECRET)
        return sheaf_refuse(error, "%s: a secret is one line of 1 to %d ASCII characters", origin,
                            LONGEST_SECRET);
    *secret = g_steal_pointer(&stripped);
    return true;
}

static bool read_from(const char *path, char **secret, GError **error) {
    g_autofree char *text = NULL;
    g_autoptr(GError) cause = NULL;
    return g_file_get_contents(path, &text, NULL, &cause)
               ? adopt(path, text, secret, error)
               : sheaf_refuse(error, "reading the job's secret: %s", cause->message);
}

bool sheaf_secret_find(const char *folder, char **secret, GError **error) {
    const char *given = g_getenv(SHEAF_TOKEN);
    const char *file = g_getenv(SHEAF_TOKEN_FILE);
    if (given && *given) return adopt(SHEAF_TOKEN, given, secret, error);
    if (file && *file) return read_from(file, secret, error);
    g_autofree char *left = folder ? g_build_filename(folder, SHEAF_RUN_TOKEN, NULL) : NULL;
    return !left || access(left, F_OK) || read_from(left, secret, error);
}

/* A secret that a killed coordinator left is kept, since waiting nodes may have read it. */
char *sheaf_secret_establish(const char *folder, GError **error) {
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_TOKEN, NULL);
    g_autofree char *secret = NULL;
    struct stat left;
    if (!sheaf_secret_find(NULL, &secret, error)) return NULL;
    if (!secret && !lstat(path, &left) && left.st_uid == geteuid() && !(left.st_mode & 077) &&
        read_from(path, &secret, NULL))
        return g_steal_pointer(&secret);
    unlink(path);
    if (secret) return g_steal_pointer(&secret);
    secret = g_strdup_printf("%016" PRIx64 "%016" PRIx64, sheaf_random_id(), sheaf_random_id());
    return g_file_set_contents_full(path, secret, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, error)
               ? g_steal_pointer(&secret)
               : NULL;
}

void sheaf_secret_withdraw(const char *folder) {
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_TOKEN, NULL);
    unlink(path);
}
