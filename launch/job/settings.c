#include "launch/job/settings.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "launch/job/named_section.h"

struct sheaf_settings {
    char *top;                  /* the origin of the file's first line */
    GPtrArray *names;           /* every key and section, then NULL */
    GHashTable *values;         /* key to sheaf_setting */
    GHashTable *sections;       /* name to its origin, which is NULL until it is given */
    GHashTable *named_sections; /* from a section of named entries to its sheaf_named_section */
};

/* The named section that the key lies in, or NULL. Sets `*rest` to what follows its name and a dot.
 */
static sheaf_named_section *named_section_of(const sheaf_settings *settings, const char *key,
                                             const char **rest) {
    g_autofree char *section = g_strndup(key, strcspn(key, "."));
    *rest = key[strlen(section)] ? key + strlen(section) + 1 : NULL;
    return g_hash_table_lookup(settings->named_sections, section);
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
        sheaf_named_section *named =
            section ? g_hash_table_lookup(settings->named_sections, section) : NULL;
        if (named &&
            !sheaf_named_section_take(named, document, name->text, value, name->line, error))
            return false;
        if (named) continue;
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
    sheaf_named_section *named = named_section_of(settings, key, &rest);
    if (named && rest)
        return sheaf_named_section_take_dotted(named, document, rest, value, line, error);
    if (!is_known(settings, key)) return refuse_key(settings, key, origin, error);
    const sheaf_setting *earlier = sheaf_settings_get(settings, key);
    const char *first = earlier ? earlier->origin : g_hash_table_lookup(settings->sections, key);
    if (first) return sheaf_refuse(error, "%s: %s is given twice, first at %s", origin, key, first);
    if (sheaf_entry_is_null(value)) return true;
    if (!g_hash_table_contains(settings->sections, key)) {
        g_hash_table_insert(settings->values, g_strdup(key), sheaf_setting_new(value, origin));
        return true;
    }
    g_autofree char *type = g_strconcat(key, ".type", NULL);
    g_hash_table_insert(settings->sections, g_strdup(key), g_steal_pointer(&origin));
    if (value->text && is_known(settings, type)) /* a word stands for {type: word} */
        return take(settings, document, type, value, line, error);
    return take_section(settings, document, key, value, error);
}

static void add_named_key(sheaf_settings *settings, const char *section, const char *key) {
    sheaf_named_section *named = g_hash_table_lookup(settings->named_sections, section);
    if (!named) {
        named = sheaf_named_section_new(section, settings->values);
        g_hash_table_insert(settings->named_sections, named->section, named);
    }
    g_ptr_array_add(named->keys, g_strdup(key));
}

static sheaf_settings *settings_new(const char *path, const char *const *known) {
    sheaf_settings *settings = g_new(sheaf_settings, 1);
    *settings = (sheaf_settings){
        .top = g_strconcat(path, ":1", NULL),
        .names = g_ptr_array_new_null_terminated(1, g_free, true),
        .values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, sheaf_setting_free),
        .sections = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .named_sections =
            g_hash_table_new_full(g_str_hash, g_str_equal, NULL, sheaf_named_section_free),
    };
    for (; *known; known++) {
        const char *any_name = strstr(*known, SHEAF_ANY_NAME);
        const char *dot = any_name ?: strrchr(*known, '.');
        g_autofree char *section = dot ? g_strndup(*known, (size_t)(dot - *known)) : NULL;
        if (section && g_hash_table_insert(settings->sections, g_strdup(section), NULL))
            g_ptr_array_add(settings->names, g_strdup(section));
        if (any_name)
            add_named_key(settings, section, any_name + strlen(SHEAF_ANY_NAME));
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
    g_hash_table_unref(settings->named_sections);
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
    bool taken = sheaf_entry_is_null(root)
                     ? sheaf_document_refuse(document, 1, error, "the job file is empty")
                     : take_section(settings, document, NULL, root, error);
    return taken ? g_steal_pointer(&settings) : NULL;
}

static gboolean lies_within(gpointer key, gpointer value G_GNUC_UNUSED, gpointer section) {
    size_t length = strlen(section);
    return !strncmp(key, section, length) && strchr(".", ((const char *)key)[length]);
}

bool sheaf_settings_override(sheaf_settings *settings, const char *key, const char *value,
                             const char *origin, GError **error) {
    if (g_str_equal(value, "-")) value = "'-'"; /* standard input, and not a list of one null */
    g_autoptr(sheaf_document) document =
        sheaf_document_parse(origin, false, value, strlen(value), error);
    if (!document) return false;
    const char *rest = NULL;
    sheaf_named_section *named = named_section_of(settings, key, &rest);
    if (named) sheaf_named_section_forget(named, rest);
    if (!named || !rest) g_hash_table_foreach_remove(settings->values, lies_within, (gpointer)key);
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
    return ((const sheaf_named_section *)g_hash_table_lookup(settings->named_sections, section))
        ->names.head;
}

const char *sheaf_settings_origin(const sheaf_settings *settings, const char *key) {
    const sheaf_setting *setting = sheaf_settings_get(settings, key);
    if (setting) return setting->origin;
    const char *rest = NULL;
    const sheaf_named_section *named = named_section_of(settings, key, &rest);
    const char *entry = named && rest ? sheaf_named_section_origin(named, rest) : NULL;
    g_autofree char *section = g_strndup(key, strcspn(key, "."));
    return entry ?: g_hash_table_lookup(settings->sections, section) ?: settings->top;
}
