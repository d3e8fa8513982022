#include "launch/run/secret.h"

#include <inttypes.h>
#include <string.h>

#include "launch/run/folder.h"

enum { LONGEST_SECRET = 1024, OWN_SECRET_DIGITS = 32 };

/* It travels as gRPC metadata, which takes only printable ASCII. */
bool sheaf_secret_adopt(const char *origin, const char *text, char **secret, GError **error) {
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
               ? sheaf_secret_adopt(path, text, secret, error)
               : sheaf_refuse(error, "reading the job's secret: %s", cause->message);
}

bool sheaf_secret_given(char **secret, GError **error) {
    const char *given = g_getenv(SHEAF_TOKEN);
    const char *file = g_getenv(SHEAF_TOKEN_FILE);
    if (given && *given) return sheaf_secret_adopt(SHEAF_TOKEN, given, secret, error);
    return !file || !*file || read_from(file, secret, error);
}

/* Sets `*text` to what the folder's token file holds, if there is one. It may go at any moment. */
static bool read_token(sheaf_storage *storage, const char *folder, char **text, GError **error) {
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_TOKEN, NULL);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) file = sheaf_storage_map(storage, path, &cause);
    SHEAF_WAITING_FOR(storage, path);
    if (file && g_bytes_get_size(file))
        *text = g_strndup(g_bytes_get_data(file, NULL), g_bytes_get_size(file));
    return file || cause->code == SHEAF_ERROR_INPUT ||
           sheaf_refuse(error, "reading the job's secret: %s", cause->message);
}

bool sheaf_secret_find(sheaf_storage *storage, const char *folder, char **secret, GError **error) {
    if (!sheaf_secret_given(secret, error)) return false;
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_TOKEN, NULL);
    g_autofree char *text = NULL;
    return *secret || (read_token(storage, folder, &text, error) &&
                       (!text || sheaf_secret_adopt(path, text, secret, error)));
}

static bool looks_drawn(const char *secret) {
    return strlen(secret) == OWN_SECRET_DIGITS &&
           strspn(secret, "0123456789abcdef") == OWN_SECRET_DIGITS;
}

char *sheaf_secret_establish(sheaf_platform *platform, const char *folder, GError **error) {
    g_autofree char *secret = NULL;
    if (!sheaf_secret_given(&secret, error)) return NULL;
    if (secret) {
        sheaf_secret_withdraw(platform->storage, folder);
        return g_steal_pointer(&secret);
    }
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_TOKEN, NULL);
    g_autofree char *left = NULL;
    read_token(platform->storage, folder, &left, NULL);
    if (left && !looks_drawn(left)) {
        g_set_error(
            error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
            "%s is not a secret that Sheaf has left; move it, or name it in " SHEAF_TOKEN_FILE,
            path);
        return NULL;
    }
    secret = g_strdup_printf("%016" PRIx64 "%016" PRIx64, platform->random_id(platform),
                             platform->random_id(platform));
    return sheaf_storage_save(platform->storage, path, secret, strlen(secret),
                              SHEAF_SAVE_PRIVATE | SHEAF_SAVE_DURABLE, error)
               ? g_steal_pointer(&secret)
               : NULL;
}

void sheaf_secret_withdraw(sheaf_storage *storage, const char *folder) {
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_TOKEN, NULL);
    g_autofree char *left = NULL;
    g_autofree char *given = NULL;
    read_token(storage, folder, &left, NULL);
    sheaf_secret_given(&given, NULL);
    if (left && looks_drawn(left) && g_strcmp0(left, given))
        sheaf_storage_remove(storage, path, NULL);
}
