#include "launch/job/settings.h"

#include <string.h>
#include <yaml.h>

#include "graph/base/file.h"
#include "graph/base/text.h"

enum { LONGEST_FILE = 16 << 20, DEEPEST = 32 };

struct sheaf_settings {
    char *top;            /* the origin of the file's first line */
    GPtrArray *names;     /* every key and section, then NULL */
    GHashTable *values;   /* key to sheaf_setting */
    GHashTable *sections; /* name to its origin, which is NULL until it is given */
};

/* One parsed text: a file, or a flag's value. */
typedef struct {
    const char *name;
    bool has_lines;
    const char *text;
    size_t length;
    yaml_document_t document;
} source;

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_parser_t, yaml_parser_delete)

static char *origin_at(const source *s, size_t line) {
    return s->has_lines ? g_strdup_printf("%s:%zu", s->name, line + 1) : g_strdup(s->name);
}

static bool refuse_at(const source *s, size_t line, const char *cause, GError **error) {
    g_autofree char *origin = origin_at(s, line);
    return sheaf_refuse(error, "%s: %s", origin, cause);
}

static bool refuse_syntax(const source *s, const yaml_parser_t *parser, GError **error) {
    size_t line = parser->problem_mark.line;
    if (parser->error == YAML_READER_ERROR) /* it has an offset and no line */
        for (size_t i = 0; i < MIN(parser->problem_offset, s->length); i++)
            line += s->text[i] == '\n';
    g_autoptr(GString) cause = g_string_new("not valid YAML: ");
    g_string_append(cause, parser->problem);
    if (parser->context && s->has_lines)
        g_string_append_printf(cause, " %s from line %zu", parser->context,
                               parser->context_mark.line + 1);
    if (parser->error == YAML_READER_ERROR) g_string_append(cause, "; save the file as UTF-8");
    if (parser->error == YAML_SCANNER_ERROR && *parser->buffer.pointer == '\t')
        g_string_append(cause, "; indent with spaces, not tabs");
    return refuse_at(s, line, cause->str, error);
}

static void parser_open(yaml_parser_t *parser, const source *s) {
    yaml_parser_initialize(parser);
    yaml_parser_set_input_string(parser, (const unsigned char *)s->text, s->length);
}

/* libyaml takes quadratic time on deep nesting, and would ignore a second document. */
static bool check_outline(const source *s, GError **error) {
    g_auto(yaml_parser_t) parser;
    parser_open(&parser, s);
    for (int depth = 0, roots = 0;;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event)) return refuse_syntax(s, &parser, error);
        yaml_event_type_t type = event.type;
        size_t line = event.start_mark.line;
        yaml_event_delete(&event);
        bool opens = type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
        roots += opens && !depth;
        depth += opens - (type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT);
        if (depth > DEEPEST) return refuse_at(s, line, "values nest more than 32 deep", error);
        if (roots > 1) return refuse_at(s, line, "a second YAML document starts here", error);
        if (type == YAML_STREAM_END_EVENT) return true;
    }
}

static bool parse(source *s, GError **error) {
    if (s->length > LONGEST_FILE) return refuse_at(s, 0, "a job may have 16 MB at most", error);
    if (!check_outline(s, error)) return false;
    g_auto(yaml_parser_t) parser;
    parser_open(&parser, s);
    return yaml_parser_load(&parser, &s->document) || refuse_syntax(s, &parser, error);
}

static const char *text_of(const yaml_node_t *node) {
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static bool is_null(const yaml_node_t *node) {
    static const char *const words[] = {"", "~", "null", "Null", "NULL", NULL};
    return !node || (text_of(node) && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                     g_strv_contains(words, text_of(node)));
}

static void setting_free(gpointer data) {
    sheaf_setting *setting = data;
    g_free(setting->origin);
    g_ptr_array_unref(setting->items);
    if (setting->lists) g_ptr_array_unref(setting->lists);
    g_free(setting);
}

static void add_item(sheaf_setting *setting, const yaml_node_t *node) {
    if (text_of(node)) g_ptr_array_add(setting->items, g_strdup(text_of(node)));
    setting->nested |= !text_of(node);
}

/* Aliases could make the lists far longer than the file, so their total is limited. `key` is 0 in
 * a list. */
static void add_list(source *s, sheaf_setting *setting, int key, int value, ptrdiff_t *total) {
    enum { MOST_TEXTS = 1000000 };
    const yaml_node_t *node = yaml_document_get_node(&s->document, value);
    bool listed = node->type == YAML_SEQUENCE_NODE;
    const int *items = listed ? node->data.sequence.items.start : &value;
    ptrdiff_t count = listed ? node->data.sequence.items.top - items : 1;
    bool sound = setting->lists && (*total += count) <= MOST_TEXTS;
    g_autoptr(GStrvBuilder) list = g_strv_builder_new();
    for (ptrdiff_t i = key ? -1 : 0; i < count && sound; i++) {
        const char *text = text_of(yaml_document_get_node(&s->document, i < 0 ? key : items[i]));
        if ((sound = text != NULL)) g_strv_builder_add(list, text);
    }
    if (sound)
        g_ptr_array_add(setting->lists, g_strv_builder_end(list));
    else
        g_clear_pointer(&setting->lists, g_ptr_array_unref);
}

static sheaf_setting *setting_of(source *s, const yaml_node_t *node, size_t line) {
    sheaf_setting *setting = g_new0(sheaf_setting, 1);
    setting->origin = origin_at(s, line);
    setting->items = g_ptr_array_new_null_terminated(1, g_free, true);
    setting->lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    ptrdiff_t total = 0;
    if (node->type == YAML_SEQUENCE_NODE) {
        setting->form = SHEAF_SETTING_LIST;
        for (int *at = node->data.sequence.items.start; at < node->data.sequence.items.top; at++) {
            add_item(setting, yaml_document_get_node(&s->document, *at));
            add_list(s, setting, 0, *at, &total);
        }
    } else if (node->type == YAML_MAPPING_NODE) {
        setting->form = SHEAF_SETTING_MAP;
        for (yaml_node_pair_t *at = node->data.mapping.pairs.start;
             at < node->data.mapping.pairs.top; at++) {
            add_item(setting, yaml_document_get_node(&s->document, at->key));
            add_item(setting, yaml_document_get_node(&s->document, at->value));
            add_list(s, setting, at->key, at->value, &total);
        }
    } else {
        add_item(setting, node);
        g_ptr_array_add(setting->lists, g_strdupv((GStrv)setting->items->pdata));
    }
    return setting;
}

/* A key in the wrong section is a likelier slip than a misspelling of another key. */
static const char *nearest_key(const sheaf_settings *settings, const char *key) {
    const char *const *names = (const char *const *)settings->names->pdata;
    g_autofree char *tail = g_strconcat(".", strrchr(key, '.') ? strrchr(key, '.') + 1 : key, NULL);
    for (const char *const *name = names; *name; name++)
        if (g_str_has_suffix(*name, tail)) return *name;
    return sheaf_text_nearest(key, names);
}

static bool take(sheaf_settings *settings, source *s, const char *key, const yaml_node_t *node,
                 size_t line, GError **error);

static bool take_section(sheaf_settings *settings, source *s, const char *section,
                         const yaml_node_t *node, GError **error) {
    if (node->type != YAML_MAPPING_NODE) {
        g_autofree char *cause =
            g_strdup_printf("%s must be made of \"key: value\" entries", section ?: "a job");
        return refuse_at(s, node->start_mark.line, cause, error);
    }
    for (yaml_node_pair_t *at = node->data.mapping.pairs.start; at < node->data.mapping.pairs.top;
         at++) {
        const yaml_node_t *name = yaml_document_get_node(&s->document, at->key);
        size_t line = name->start_mark.line;
        if (!text_of(name)) return refuse_at(s, line, "a key must be a plain word", error);
        g_autofree char *key = g_strconcat(section ?: "", section ? "." : "", text_of(name), NULL);
        if (!take(settings, s, key, yaml_document_get_node(&s->document, at->value), line, error))
            return false;
    }
    return true;
}

static bool take(sheaf_settings *settings, source *s, const char *key, const yaml_node_t *node,
                 size_t line, GError **error) {
    g_autofree char *origin = origin_at(s, line);
    if (!g_strv_contains((const char *const *)settings->names->pdata, key)) {
        g_autofree char *quoted = sheaf_text_quote(key, strlen(key));
        return sheaf_refuse(error, "%s: unknown key %s; did you mean \"%s\"?", origin, quoted,
                            nearest_key(settings, key));
    }
    const sheaf_setting *earlier = sheaf_settings_get(settings, key);
    const char *first = earlier ? earlier->origin : g_hash_table_lookup(settings->sections, key);
    if (first) return sheaf_refuse(error, "%s: %s is given twice, first at %s", origin, key, first);
    if (is_null(node)) return true;
    if (!g_hash_table_contains(settings->sections, key)) {
        g_hash_table_insert(settings->values, g_strdup(key), setting_of(s, node, line));
        return true;
    }
    g_autofree char *type = g_strconcat(key, ".type", NULL);
    g_hash_table_insert(settings->sections, g_strdup(key), g_steal_pointer(&origin));
    if (text_of(node) && g_strv_contains((const char *const *)settings->names->pdata, type))
        return take(settings, s, type, node, line, error); /* a word stands for {type: word} */
    return take_section(settings, s, key, node, error);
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
    source s = {.name = path,
                .has_lines = true,
                .text = g_mapped_file_get_contents(file) ?: "",
                .length = g_mapped_file_get_length(file)};
    if (!parse(&s, error)) return NULL;
    g_autoptr(sheaf_settings) settings = settings_new(path, known);
    const yaml_node_t *root = yaml_document_get_root_node(&s.document);
    bool taken = is_null(root) ? refuse_at(&s, 0, "the job file is empty", error)
                               : take_section(settings, &s, NULL, root, error);
    yaml_document_delete(&s.document);
    return taken ? g_steal_pointer(&settings) : NULL;
}

static gboolean lies_within(gpointer key, gpointer value G_GNUC_UNUSED, gpointer section) {
    size_t length = strlen(section);
    return !strncmp(key, section, length) && strchr(".", ((const char *)key)[length]);
}

bool sheaf_settings_override(sheaf_settings *settings, const char *key, const char *value,
                             const char *origin, GError **error) {
    source s = {.name = origin, .text = value, .length = strlen(value)};
    if (!parse(&s, error)) return false;
    g_hash_table_foreach_remove(settings->values, lies_within, (gpointer)key);
    for (char **name = (char **)settings->names->pdata; *name; name++)
        if (lies_within(*name, NULL, (gpointer)key) &&
            g_hash_table_contains(settings->sections, *name))
            g_hash_table_insert(settings->sections, g_strdup(*name), NULL);
    bool taken = take(settings, &s, key, yaml_document_get_root_node(&s.document), 0, error);
    yaml_document_delete(&s.document);
    return taken;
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
