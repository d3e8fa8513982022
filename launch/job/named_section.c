#include "launch/job/named_section.h"

#include <string.h>

#include "base/text.h"

enum { MOST_ENTRIES = 100000 };

sheaf_named_section *sheaf_named_section_new(const char *section, GHashTable *values) {
    sheaf_named_section named = {.section = g_strdup(section),
                                 .keys = g_ptr_array_new_null_terminated(1, g_free, true),
                                 .origins =
                                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                                 .values = values};
    return g_memdup2(&named, sizeof named);
}

void sheaf_named_section_free(gpointer data) {
    sheaf_named_section *named = data;
    g_free(named->section);
    g_ptr_array_unref(named->keys);
    g_queue_clear(&named->names);
    g_hash_table_unref(named->origins);
    g_free(named);
}

/* The name in "NAME" or "NAME.KEY". Sets `*key` to that key, or NULL. */
static char *entry_name(const sheaf_named_section *named, const char *rest, const char **key) {
    const char *dot = strrchr(rest, '.');
    bool has_key = dot && !g_hash_table_contains(named->origins, rest);
    g_autofree char *name = has_key ? g_strndup(rest, (size_t)(dot - rest)) : NULL;
    has_key = has_key && (g_hash_table_contains(named->origins, name) ||
                          g_strv_contains((const char *const *)named->keys->pdata, dot + 1));
    *key = has_key ? dot + 1 : NULL;
    return has_key ? g_steal_pointer(&name) : g_strdup(rest);
}

static bool take_entry_key(const sheaf_named_section *named, const char *name, const char *key,
                           const sheaf_entry *value, const char *origin, GError **error) {
    g_autofree char *whole = g_strjoin(".", named->section, name, key, NULL);
    const char *const *keys = (const char *const *)named->keys->pdata;
    if (!g_strv_contains(keys, key)) {
        g_autofree char *quoted = sheaf_text_quote(whole, strlen(whole));
        g_autofree char *hint = sheaf_text_suggest("; did you mean ", key, keys, "?");
        g_autofree char *listed = g_strjoinv(", ", (char **)keys);
        return sheaf_refuse(error, "%s: unknown key %s%s%s", origin, quoted,
                            *hint ? hint : "; the keys there are ", *hint ? "" : listed);
    }
    const sheaf_setting *earlier = g_hash_table_lookup(named->values, whole);
    if (earlier)
        return sheaf_refuse(error, "%s: %s is given twice, first at %s", origin, whole,
                            earlier->origin);
    if (!sheaf_entry_is_null(value))
        g_hash_table_insert(named->values, g_steal_pointer(&whole),
                            sheaf_setting_new(value, origin));
    return true;
}

static bool add_entry(sheaf_named_section *named, const char *name, const char *origin,
                      GError **error) {
    const char *first = g_hash_table_lookup(named->origins, name);
    if (first)
        return sheaf_refuse(error, "%s: %s.%s is given twice, first at %s", origin, named->section,
                            name, first);
    if (!*name) return sheaf_refuse(error, "%s: a name under %s is empty", origin, named->section);
    if (named->names.length == MOST_ENTRIES)
        return sheaf_refuse(error, "%s: %s passes the limit of %d entries", origin, named->section,
                            MOST_ENTRIES);
    g_queue_push_tail(&named->names, g_strdup(name));
    g_hash_table_insert(named->origins, named->names.tail->data, g_strdup(origin));
    return true;
}

bool sheaf_named_section_take(sheaf_named_section *named, const sheaf_document *document,
                              const char *name, const sheaf_entry *value, size_t line,
                              GError **error) {
    g_autofree char *origin = sheaf_document_origin(document, line);
    if (!add_entry(named, name, origin, error)) return false;
    if (sheaf_entry_is_null(value) || value->text)
        return take_entry_key(named, name, named->keys->pdata[0], value, origin, error);
    for (guint i = 0; i < MAX(value->items->len, value->form == SHEAF_ENTRY_LIST); i += 2) {
        const sheaf_entry *key = value->form == SHEAF_ENTRY_MAP ? value->items->pdata[i] : NULL;
        if (!key || !key->text)
            return sheaf_refuse(error, "%s: %s.%s must be made of \"key: value\" entries", origin,
                                named->section, name);
        g_autofree char *key_origin = sheaf_document_origin(document, key->line);
        if (!take_entry_key(named, name, key->text, value->items->pdata[i + 1], key_origin, error))
            return false;
    }
    return true;
}

bool sheaf_named_section_take_dotted(sheaf_named_section *named, const sheaf_document *document,
                                     const char *rest, const sheaf_entry *value, size_t line,
                                     GError **error) {
    const char *key = NULL;
    g_autofree char *name = entry_name(named, rest, &key);
    g_autofree char *origin = sheaf_document_origin(document, line);
    if (!key)
        return sheaf_entry_is_null(value) ||
               sheaf_named_section_take(named, document, name, value, line, error);
    return (g_hash_table_contains(named->origins, name) || add_entry(named, name, origin, error)) &&
           take_entry_key(named, name, key, value, origin, error);
}

void sheaf_named_section_forget(sheaf_named_section *named, const char *rest) {
    if (!rest) {
        g_queue_clear(&named->names);
        g_hash_table_remove_all(named->origins);
        return;
    }
    const char *key = NULL;
    g_autofree char *name = entry_name(named, rest, &key);
    for (char **each = (char **)named->keys->pdata; *each; each++) {
        g_autofree char *whole = g_strjoin(".", named->section, name, *each, NULL);
        if (!key || g_str_equal(key, *each)) g_hash_table_remove(named->values, whole);
    }
    GList *link = key ? NULL : g_queue_find_custom(&named->names, name, (GCompareFunc)strcmp);
    if (!link) return;
    g_queue_delete_link(&named->names, link);
    g_hash_table_remove(named->origins, name);
}

const char *sheaf_named_section_origin(const sheaf_named_section *named, const char *rest) {
    g_autofree char *name = entry_name(named, rest, &(const char *){0});
    return g_hash_table_lookup(named->origins, name);
}
