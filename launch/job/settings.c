#include "launch/job/settings.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"

struct sheaf_settings {
    char *top;              /* the origin of the file's first line */
    GPtrArray *names;       /* every key and section, then NULL */
    GHashTable *values;     /* key to sheaf_setting */
    GHashTable *sections;   /* name to its origin, which is NULL until it is given */
    GHashTable *catalogues; /* from a section of named entries to its catalogue */
};

/* A section whose entries the user names. A name may have any characters, dots too. */
typedef struct {
    char *section;
    GPtrArray *keys;     /* of an entry, then NULL */
    GQueue names;        /* in the order given */
    GHashTable *origins; /* by name */
} catalogue;

enum { MOST_ENTRIES = 100000 };

static void catalogue_free(gpointer data) {
    catalogue *c = data;
    g_free(c->section);
    g_ptr_array_unref(c->keys);
    g_queue_clear(&c->names);
    g_hash_table_unref(c->origins);
    g_free(c);
}

/* The catalogue that the key lies in, or NULL. Sets `*rest` to what follows its name and a dot. */
static catalogue *catalogue_of(const sheaf_settings *settings, const char *key, const char **rest) {
    g_autofree char *section = g_strndup(key, strcspn(key, "."));
    *rest = key[strlen(section)] ? key + strlen(section) + 1 : NULL;
    return g_hash_table_lookup(settings->catalogues, section);
}

/* The name in "NAME" or "NAME.KEY". Sets `*key` to that key, or NULL. */
static char *entry_name(const catalogue *c, const char *rest, const char **key) {
    const char *dot = strrchr(rest, '.');
    bool has_key = dot && !g_hash_table_contains(c->origins, rest);
    g_autofree char *name = has_key ? g_strndup(rest, (size_t)(dot - rest)) : NULL;
    has_key = has_key && (g_hash_table_contains(c->origins, name) ||
                          g_strv_contains((const char *const *)c->keys->pdata, dot + 1));
    *key = has_key ? dot + 1 : NULL;
    return has_key ? g_steal_pointer(&name) : g_strdup(rest);
}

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

static bool take_entry_key(sheaf_settings *settings, const catalogue *c, const char *name,
                           const char *key, const sheaf_entry *value, const char *origin,
                           GError **error) {
    g_autofree char *whole = g_strjoin(".", c->section, name, key, NULL);
    const char *const *keys = (const char *const *)c->keys->pdata;
    if (!g_strv_contains(keys, key)) {
        g_autofree char *quoted = sheaf_text_quote(whole, strlen(whole));
        g_autofree char *hint = sheaf_text_suggest("; did you mean ", key, keys, "?");
        g_autofree char *listed = g_strjoinv(", ", (char **)keys);
        return sheaf_refuse(error, "%s: unknown key %s%s%s", origin, quoted,
                            *hint ? hint : "; the keys there are ", *hint ? "" : listed);
    }
    const sheaf_setting *earlier = sheaf_settings_get(settings, whole);
    if (earlier)
        return sheaf_refuse(error, "%s: %s is given twice, first at %s", origin, whole,
                            earlier->origin);
    if (!is_null(value))
        g_hash_table_insert(settings->values, g_steal_pointer(&whole), setting_of(value, origin));
    return true;
}

static bool add_entry(catalogue *c, const char *name, const char *origin, GError **error) {
    const char *first = g_hash_table_lookup(c->origins, name);
    if (first)
        return sheaf_refuse(error, "%s: %s.%s is given twice, first at %s", origin, c->section,
                            name, first);
    if (!*name) return sheaf_refuse(error, "%s: a name under %s is empty", origin, c->section);
    if (c->names.length == MOST_ENTRIES)
        return sheaf_refuse(error, "%s: %s passes the limit of %d entries", origin, c->section,
                            MOST_ENTRIES);
    g_queue_push_tail(&c->names, g_strdup(name));
    g_hash_table_insert(c->origins, c->names.tail->data, g_strdup(origin));
    return true;
}

/* A word stands for {type: word}. */
static bool take_entry(sheaf_settings *settings, const sheaf_document *document, catalogue *c,
                       const char *name, const sheaf_entry *value, size_t line, GError **error) {
    g_autofree char *origin = sheaf_document_origin(document, line);
    if (!add_entry(c, name, origin, error)) return false;
    if (is_null(value) || value->text)
        return take_entry_key(settings, c, name, "type", value, origin, error);
    for (guint i = 0; i < MAX(value->items->len, value->form == SHEAF_ENTRY_LIST); i += 2) {
        const sheaf_entry *key = value->form == SHEAF_ENTRY_MAP ? value->items->pdata[i] : NULL;
        if (!key || !key->text)
            return sheaf_refuse(error, "%s: %s.%s must be made of \"key: value\" entries", origin,
                                c->section, name);
        g_autofree char *key_origin = sheaf_document_origin(document, key->line);
        if (!take_entry_key(settings, c, name, key->text, value->items->pdata[i + 1], key_origin,
                            error))
            return false;
    }
    return true;
}

/* `rest` is "NAME" or "NAME.KEY", as a flag or a dotted key gives it. */
static bool take_dotted(sheaf_settings *settings, const sheaf_document *document, catalogue *c,
                        const char *rest, const sheaf_entry *value, size_t line, GError **error) {
    const char *key = NULL;
    g_autofree char *name = entry_name(c, rest, &key);
    g_autofree char *origin = sheaf_document_origin(document, line);
    if (!key) return is_null(value) || take_entry(settings, document, c, name, value, line, error);
    return (g_hash_table_contains(c->origins, name) || add_entry(c, name, origin, error)) &&
           take_entry_key(settings, c, name, key, value, origin, error);
}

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
        catalogue *c = section ? g_hash_table_lookup(settings->catalogues, section) : NULL;
        if (c && !take_entry(settings, document, c, name->text, value, name->line, error))
            return false;
        if (c) continue;
        if (!section && only_holds_anchor(settings, name->text, value)) continue;
        g_autofree char *key = g_strconcat(section ?: "", section ? "." : "", name->text, NULL);
        if (!take(settings, document, key, value, name->line, error)) return false;
    }
    return true;
}

static bool take(sheaf_settings *settings, const sheaf_document *document, const char *key,
                 const sheaf_entry *value, size_t line, GError **error) {
    g_autofree char *origin = sheaf_document_origin(document, line);
    const char *rest = NULL;
    catalogue *c = catalogue_of(settings, key, &rest);
    if (c && rest) return take_dotted(settings, document, c, rest, value, line, error);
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

static void add_catalogue_key(sheaf_settings *settings, const char *section, const char *key) {
    catalogue *c = g_hash_table_lookup(settings->catalogues, section);
    if (!c) {
        c = g_new(catalogue, 1);
        *c = (catalogue){.section = g_strdup(section),
                         .keys = g_ptr_array_new_null_terminated(1, g_free, true),
                         .origins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
        g_hash_table_insert(settings->catalogues, c->section, c);
    }
    g_ptr_array_add(c->keys, g_strdup(key));
}

static sheaf_settings *settings_new(const char *path, const char *const *known) {
    sheaf_settings *settings = g_new(sheaf_settings, 1);
    *settings = (sheaf_settings){
        .top = g_strconcat(path, ":1", NULL),
        .names = g_ptr_array_new_null_terminated(1, g_free, true),
        .values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, setting_free),
        .sections = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .catalogues = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, catalogue_free),
    };
    for (; *known; known++) {
        const char *any_name = strstr(*known, SHEAF_ANY_NAME);
        const char *dot = any_name ?: strrchr(*known, '.');
        g_autofree char *section = dot ? g_strndup(*known, (size_t)(dot - *known)) : NULL;
        if (section && g_hash_table_insert(settings->sections, g_strdup(section), NULL))
            g_ptr_array_add(settings->names, g_strdup(section));
        if (any_name)
            add_catalogue_key(settings, section, any_name + strlen(SHEAF_ANY_NAME));
        else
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
    g_hash_table_unref(settings->catalogues);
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

/* Forgets what an override of the section, of "NAME" or of "NAME.KEY" replaces. */
static void forget_in_catalogue(sheaf_settings *settings, catalogue *c, const char *rest) {
    if (!rest) {
        g_queue_clear(&c->names);
        g_hash_table_remove_all(c->origins);
        return;
    }
    const char *key = NULL;
    g_autofree char *name = entry_name(c, rest, &key);
    for (char **each = (char **)c->keys->pdata; *each; each++) {
        g_autofree char *whole = g_strjoin(".", c->section, name, *each, NULL);
        if (!key || g_str_equal(key, *each)) g_hash_table_remove(settings->values, whole);
    }
    GList *link = key ? NULL : g_queue_find_custom(&c->names, name, (GCompareFunc)strcmp);
    if (!link) return;
    g_queue_delete_link(&c->names, link);
    g_hash_table_remove(c->origins, name);
}

bool sheaf_settings_override(sheaf_settings *settings, const char *key, const char *value,
                             const char *origin, GError **error) {
    if (g_str_equal(value, "-")) value = "'-'"; /* standard input, and not a list of one null */
    g_autoptr(sheaf_document) document =
        sheaf_document_parse(origin, false, value, strlen(value), error);
    if (!document) return false;
    const char *rest = NULL;
    catalogue *c = catalogue_of(settings, key, &rest);
    if (c) forget_in_catalogue(settings, c, rest);
    if (!c || !rest) g_hash_table_foreach_remove(settings->values, lies_within, (gpointer)key);
    for (char **name = (char **)settings->names->pdata; *name; name++)
        if (lies_within(*name, NULL, (gpointer)key) &&
            g_hash_table_contains(settings->sections, *name))
            g_hash_table_insert(settings->sections, g_strdup(*name), NULL);
    return take(settings, document, key, sheaf_document_root(document), 1, error);
}

const sheaf_setting *sheaf_settings_get(const sheaf_settings *settings, const char *key) {
    return g_hash_table_lookup(settings->values, key);
}

const GList *sheaf_settings_names(const sheaf_settings *settings, const char *section) {
    return ((const catalogue *)g_hash_table_lookup(settings->catalogues, section))->names.head;
}

const char *sheaf_settings_origin(const sheaf_settings *settings, const char *key) {
    const sheaf_setting *setting = sheaf_settings_get(settings, key);
    if (setting) return setting->origin;
    const char *rest = NULL;
    const catalogue *c = catalogue_of(settings, key, &rest);
    g_autofree char *name = c && rest ? entry_name(c, rest, &(const char *){0}) : NULL;
    const char *entry = name ? g_hash_table_lookup(c->origins, name) : NULL;
    g_autofree char *section = g_strndup(key, strcspn(key, "."));
    return entry ?: g_hash_table_lookup(settings->sections, section) ?: settings->top;
}
