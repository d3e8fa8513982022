#include "launch/job/settings.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"

struct sheaf_settings {
    char *top;            /* the origin of the file's first line */
    GPtrArray *names;     /* every key and section, then NULL */
    GHashTable *values;   /* key to sheaf_setting */
    GHashTable *sections; /* name to its origin, which is NULL until it is given */
};

static bool is_null(const sheaf_entry *entry) {
    static const char *const words[] = {"", "~", "null", "Null", "NULL", NULL};
    return !entry || (entry->plain && g_strv_contains(words, entry->text));
}

static void setting_free(gpointer data) {
    sheaf_setting *setting = data;
    g_free(setting->origin);
    g_ptr_array_unref(setting->items);
    if (setting->lists) g_ptr_array_unref(setting->lists);
    g_free(setting);
}

static void add_item(sheaf_setting *setting, const sheaf_entry *entry) {
    if (entry->text) g_ptr_array_add(setting->items, g_strdup(entry->text));
    setting->nested |= !entry->text;
}

/* Adds `value`, a text or a list of them, after its `key` in a map. Anything else, or more texts
 * than any job needs, leaves the setting without lists. */
static void add_list(sheaf_setting *setting, const sheaf_entry *key, const sheaf_entry *value,
                     size_t *total) {
    enum { MOST_TEXTS = 1000000 };
    if (!setting->lists) return;
    bool listed = value->form == SHEAF_ENTRY_LIST;
    ptrdiff_t count = listed ? value->items->len : 1;
    bool sound = (*total += (size_t)count) <= MOST_TEXTS;
    g_autoptr(GStrvBuilder) list = g_strv_builder_new();
    for (ptrdiff_t i = key ? -1 : 0; i < count && sound; i++) {
        const sheaf_entry *item = i < 0 ? key : listed ? value->items->pdata[i] : value;
        if ((sound = item->text != NULL)) g_strv_builder_add(list, item->text);
    }
    if (sound)
        g_ptr_array_add(setting->lists, g_strv_builder_end(list));
    else
        g_clear_pointer(&setting->lists, g_ptr_array_unref);
}

static sheaf_setting *setting_of(const sheaf_entry *entry, const char *origin) {
    sheaf_setting *setting = g_new(sheaf_setting, 1);
    *setting = (sheaf_setting){.origin = g_strdup(origin),
                               .form = entry->form,
                               .items = g_ptr_array_new_null_terminated(1, g_free, true),
                               .lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev)};
    size_t total = 0;
    if (entry->text) {
        add_item(setting, entry);
        add_list(setting, NULL, entry, &total);
    }
    for (guint i = 0; entry->items && i < entry->items->len; i++) {
        gpointer *items = entry->items->pdata;
        add_item(setting, items[i]);
        if (entry->form == SHEAF_ENTRY_LIST) add_list(setting, NULL, items[i], &total);
        if (entry->form == SHEAF_ENTRY_MAP && i % 2)
            add_list(setting, items[i - 1], items[i], &total);
    }
    return setting;
}

static bool is_known(const sheaf_settings *settings, const char *key) {
    return g_strv_contains((const char *const *)settings->names->pdata, key);
}

/* The names right under `prefix`, which is empty or ends in a dot. */
static GStrv names_under(const sheaf_settings *settings, const char *prefix) {
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (char **name = (char **)settings->names->pdata; *name; name++)
        if (g_str_has_prefix(*name, prefix) && !strchr(*name + strlen(prefix), '.'))
            g_strv_builder_add(names, *name + strlen(prefix));
    return g_strv_builder_end(names);
}

/* Mends the key's parts one by one, and says whether each was near a name. If not, `mended` is
 * left as the prefix of the section in which one was not. */
static bool mend_parts(const sheaf_settings *settings, const char *key, GString *mended) {
    enum { MOST_PARTS = 8 };
    g_auto(GStrv) parts = g_strsplit(key, ".", MOST_PARTS);
    for (GStrv part = parts; *part; part++) {
        g_auto(GStrv) names = names_under(settings, mended->str);
        const char *nearest = sheaf_text_nearest(*part, (const char *const *)names);
        if (!nearest) return false;
        g_string_append_printf(mended, "%s%s", nearest, part[1] ? "." : "");
    }
    return *parts != NULL;
}

/* A key in the wrong section is a likelier slip than a misspelling. NULL if no key is near. */
static char *nearest_key(const sheaf_settings *settings, const char *key) {
    const char *leaf = strrchr(key, '.') ? strrchr(key, '.') + 1 : key;
    g_autofree char *tail = g_strconcat(".", leaf, NULL);
    for (char **name = (char **)settings->names->pdata; *name; name++)
        if (g_str_has_suffix(*name, tail) || g_str_equal(*name, leaf)) return g_strdup(*name);
    g_autoptr(GString) mended = g_string_new(NULL);
    return mend_parts(settings, key, mended) ? g_strdup(mended->str) : NULL;
}

static bool refuse_key(const sheaf_settings *settings, const char *key, const char *origin,
                       GError **error) {
    g_autofree char *quoted = sheaf_text_quote(key, strlen(key));
    g_autofree char *nearest = nearest_key(settings, key);
    if (g_str_has_suffix(key, "<<"))
        return sheaf_refuse(error, "%s: << merges a map or a list of maps, as in \"<<: *name\"",
                            origin);
    if (nearest)
        return sheaf_refuse(error, "%s: unknown key %s; did you mean \"%s\"?", origin, quoted,
                            nearest);
    g_autoptr(GString) section = g_string_new(NULL);
    mend_parts(settings, key, section);
    g_auto(GStrv) names = names_under(settings, section->str);
    g_autofree char *listed = g_strjoinv(", ", names);
    if (section->len) g_string_truncate(section, section->len - 1);
    return sheaf_refuse(error, "%s: unknown key %s; %s has %s", origin, quoted,
                        section->len ? section->str : "a job", *names ? listed : "no keys");
}

/* A job may keep what its aliases repeat under a name of its own, unless that looks like a slip. */
static bool only_holds_anchor(const sheaf_settings *settings, const char *key,
                              const sheaf_entry *value) {
    if (!value->aliased || is_known(settings, key)) return false;
    g_autofree char *nearest = nearest_key(settings, key);
    return !nearest;
}

static bool take(sheaf_settings *settings, const sheaf_document *document, const char *key,
                 const sheaf_entry *value, size_t line, GError **error);

static bool take_section(sheaf_settings *settings, const sheaf_document *document,
                         const char *section, const sheaf_entry *map, GError **error) {
    if (map->form != SHEAF_ENTRY_MAP)
        return sheaf_document_refuse(document, map->line, error,
                                     "%s must be made of \"key: value\" entries",
                                     section ?: "a job");
    for (guint i = 0; i < map->items->len; i += 2) {
        const sheaf_entry *name = map->items->pdata[i];
        const sheaf_entry *value = map->items->pdata[i + 1];
        if (!name->text)
            return sheaf_document_refuse(document, name->line, error, "a key must be a plain word");
        if (!section && only_holds_anchor(settings, name->text, value)) continue;
        g_autofree char *key = g_strconcat(section ?: "", section ? "." : "", name->text, NULL);
        if (!take(settings, document, key, value, name->line, error)) return false;
    }
    return true;
}

static bool take(sheaf_settings *settings, const sheaf_document *document, const char *key,
                 const sheaf_entry *value, size_t line, GError **error) {
    g_autofree char *origin = sheaf_document_origin(document, line);
    if (!is_known(settings, key)) return refuse_key(settings, key, origin, error);
    const sheaf_setting *earlier = sheaf_settings_get(settings, key);
    const char *first = earlier ? earlier->origin : g_hash_table_lookup(settings->sections, key);
    if (first) return sheaf_refuse(error, "%s: %s is given twice, first at %s", origin, key, first);
    if (is_null(value)) return true;
    if (!g_hash_table_contains(settings->sections, key)) {
        g_hash_table_insert(settings->values, g_strdup(key), setting_of(value, origin));
        return true;
    }
    g_autofree char *type = g_strconcat(key, ".type", NULL);
    g_hash_table_insert(settings->sections, g_strdup(key), g_steal_pointer(&origin));
    if (value->text && is_known(settings, type)) /* a word stands for {type: word} */
        return take(settings, document, type, value, line, error);
    return take_section(settings, document, key, value, error);
}

static sheaf_settings *settings_new(const char *path, const char *const *known) {
    sheaf_settings *settings = g_new(sheaf_settings, 1);
    *settings = (sheaf_settings){
        .top = g_strconcat(path, ":1", NULL),
        .names = g_ptr_array_new_null_terminated(1, g_free, true),
        .values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, setting_free),
        .sections = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    for (; *known; known++) {
        const char *dot = strrchr(*known, '.');
        g_autofree char *section = dot ? g_strndup(*known, (size_t)(dot - *known)) : NULL;
        if (section && g_hash_table_insert(settings->sections, g_strdup(section), NULL))
            g_ptr_array_add(settings->names, g_strdup(section));
        g_ptr_array_add(settings->names, g_strdup(*known));
    }
    return settings;
}

void sheaf_settings_free(sheaf_settings *settings) {
    if (!settings) return;
    g_free(settings->top);
    g_ptr_array_unref(settings->names);
    g_hash_table_unref(settings->values);
    g_hash_table_unref(settings->sections);
    g_free(settings);
}

sheaf_settings *sheaf_settings_read(const char *path, const char *const *known, GError **error) {
    g_autoptr(GMappedFile) file = sheaf_file_map(path, error);
    if (!file) return NULL;
    g_autoptr(sheaf_document) document = sheaf_document_parse(
        path, true, g_mapped_file_get_contents(file) ?: "", g_mapped_file_get_length(file), error);
    if (!document) return NULL;
    g_autoptr(sheaf_settings) settings = settings_new(path, known);
    const sheaf_entry *root = sheaf_document_root(document);
    bool taken = is_null(root) ? sheaf_document_refuse(document, 1, error, "the job file is empty")
                               : take_section(settings, document, NULL, root, error);
    return taken ? g_steal_pointer(&settings) : NULL;
}

static gboolean lies_within(gpointer key, gpointer value G_GNUC_UNUSED, gpointer section) {
    size_t length = strlen(section);
    return !strncmp(key, section, length) && strchr(".", ((const char *)key)[length]);
}

bool sheaf_settings_override(sheaf_settings *settings, const char *key, const char *value,
                             const char *origin, GError **error) {
    g_autoptr(sheaf_document) document =
        sheaf_document_parse(origin, false, value, strlen(value), error);
    if (!document) return false;
    g_hash_table_foreach_remove(settings->values, lies_within, (gpointer)key);
    for (char **name = (char **)settings->names->pdata; *name; name++)
        if (lies_within(*name, NULL, (gpointer)key) &&
            g_hash_table_contains(settings->sections, *name))
            g_hash_table_insert(settings->sections, g_strdup(*name), NULL);
    return take(settings, document, key, sheaf_document_root(document), 1, error);
}

const sheaf_setting *sheaf_settings_get(const sheaf_settings *settings, const char *key) {
    return g_hash_table_lookup(settings->values, key);
}

const char *sheaf_settings_origin(const sheaf_settings *settings, const char *key) {
    const sheaf_setting *setting = sheaf_settings_get(settings, key);
    g_autofree char *section = g_strndup(key, strcspn(key, "."));
    return setting ? setting->origin
                   : g_hash_table_lookup(settings->sections, section) ?: settings->top;
}
