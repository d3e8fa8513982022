#include "launch/launchers/hosts.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "graph/ir/layout.h"

enum { LONGEST_FILE = 16 << 20, MOST_SLOTS = 65536, LONGEST_NAME = 512 };

#define NAME G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.@"

typedef struct {
    const char *name;
    guint64 slots;
    sheaf_role role; /* SHEAF_NO_ROLE for both */
} entry;

static bool read_word(entry *e, const char *word, GError **error) {
    g_autofree char *quoted = sheaf_text_quote(word, strlen(word));
    if (!e->name) {
        e->name = word;
        const char *user_end = strchr(word, '@');
        const char *host = user_end ? user_end + 1 : word;
        if (*word != '-' && g_hostname_is_ip_address(host) &&
            strspn(word, NAME) >= (size_t)(host - word))
            return true;
        if (strchr(word, ':'))
            return sheaf_refuse(error, "%s: write a count as slots=N, and a port in ~/.ssh/config",
                                quoted);
        return (*word != '-' && !word[strspn(word, NAME)] && !g_str_has_suffix(word, "@") &&
                strlen(word) <= LONGEST_NAME) ||
               sheaf_refuse(error, "%s is not a host name", quoted);
    }
    if (g_str_has_prefix(word, "slots="))
        return g_ascii_string_to_unsigned(word + strlen("slots="), 10, 1, MOST_SLOTS, &e->slots,
                                          NULL) ||
               sheaf_refuse(error, "%s: slots must be from 1 to %d", quoted, MOST_SLOTS);
    e->role =
        g_str_has_prefix(word, "role=") ? sheaf_role_named(word + strlen("role=")) : SHEAF_NO_ROLE;
    return e->role ||
           sheaf_refuse(error, "%s is not slots=N, role=worker or role=server; a line has one host",
                        quoted);
}

/* A host for both roles has its slots' worth of workers, and one server unless it is among
 * those `serving` already. */
static bool read_line(sheaf_hosts *hosts, GHashTable *serving, char *line, GError **error) {
    line[strcspn(line, "#")] = '\0';
    entry e = {.slots = 1};
    char *rest = NULL;
    for (const char *word = strtok_r(line, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest))
        if (!read_word(&e, word, error)) return false;
    if (!e.name) return true;
    char *name = g_string_chunk_insert_const(hosts->names, e.name);
    hosts->first = hosts->first ?: name;
    for (guint64 i = 0; i < e.slots; i++)
        g_ptr_array_add(e.role == SHEAF_SERVER ? hosts->servers : hosts->workers, name);
    bool newly_serves = e.role != SHEAF_WORKER && g_hash_table_add(serving, name);
    if (newly_serves && !e.role) g_ptr_array_add(hosts->servers, name);
    return MAX(hosts->workers->len, hosts->servers->len) <= MOST_SLOTS ||
           sheaf_refuse(error, "there are over %d slots", MOST_SLOTS);
}

static bool read_text(sheaf_hosts *hosts, const char *path, const char *data, size_t size,
                      GError **error) {
    if (size > LONGEST_FILE)
        return sheaf_refuse(error, "%s: a host file may have 16 MB at most", path);
    if (memchr(data, '\0', size))
        return sheaf_refuse(error, "%s:1: the file is not UTF-8 text; is it UTF-16?", path);
    g_autofree char *text = g_strndup(data, size);
    g_autoptr(GHashTable) serving = g_hash_table_new(NULL, NULL);
    char *line = text + (g_str_has_prefix(text, "\uFEFF") ? strlen("\uFEFF") : 0);
    for (int number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (*end != '\0') + (*end == '\r' && end[1] == '\n');
        *end = '\0';
        if (!read_line(hosts, serving, line, error)) {
            g_prefix_error(error, "%s:%d: ", path, number);
            return false;
        }
        line = next;
    }
    return (hosts->workers->len && hosts->servers->len) ||
           sheaf_refuse(error, "%s: lists no host for %s", path,
                        hosts->workers->len ? "servers" : "workers");
}

sheaf_hosts *sheaf_hosts_read(const char *path, GError **error) {
    g_autoptr(GMappedFile) file = sheaf_file_map(path, error);
    if (!file) return NULL;
    g_autoptr(sheaf_hosts) hosts = g_new(sheaf_hosts, 1);
    *hosts = (sheaf_hosts){.names = g_string_chunk_new(256),
                           .workers = g_ptr_array_new(),
                           .servers = g_ptr_array_new()};
    return read_text(hosts, path, g_mapped_file_get_contents(file) ?: "",
                     g_mapped_file_get_length(file), error)
               ? g_steal_pointer(&hosts)
               : NULL;
}

void sheaf_hosts_free(sheaf_hosts *hosts) {
    if (!hosts) return;
    g_string_chunk_free(hosts->names);
    g_ptr_array_unref(hosts->workers);
    g_ptr_array_unref(hosts->servers);
    g_free(hosts);
}
