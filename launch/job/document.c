/* The tree is built from libyaml's events, since its own loader searches a list for each anchor. */
#include "launch/job/document.h"

#include <float.h>
#include <string.h>
#include <yaml.h>

enum {
    DEEPEST = 32,
    MOST_ENTRIES = 2000000,
    MOST_REPEATED_BYTES = 64 << 20,
    MOST_TAG_DIRECTIVES = 100,
};

struct sheaf_document {
    const char *name;
    bool is_file;
    const sheaf_entry *root;
    GPtrArray *entries; /* owns them all, as an alias gives one a second parent */
    GStringChunk *texts;
};

/* How much there would be with every alias written out. */
typedef struct {
    size_t entries, bytes;
} extent;

/* An entry that has begun and not ended, or one that has an anchor. */
typedef struct {
    sheaf_entry *entry;
    const char *anchor;
    extent extent;
} subtree;

typedef struct {
    sheaf_document *document;
    const char *text;
    size_t length, offset; /* in all, and as far as libyaml has read */
    yaml_parser_t parser;
    subtree open[DEEPEST + 1];
    int depth;
    GHashTable *anchors; /* name to subtree */
    extent repeated;     /* by aliases and tags */
} builder;

char *sheaf_document_origin(const sheaf_document *document, size_t line) {
    return document->is_file ? g_strdup_printf("%s:%zu", document->name, line)
                             : g_strdup(document->name);
}

bool sheaf_document_refuse(const sheaf_document *document, size_t line, GError **error,
                           const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *origin = sheaf_document_origin(document, line);
    return sheaf_refuse(error, "%s: %s", origin, cause);
}

static void entry_free(gpointer data) {
    sheaf_entry *entry = data;
    if (entry->items) g_ptr_array_unref(entry->items);
    g_free(entry);
}

static void grow(extent *whole, extent part) {
    whole->entries += part.entries;
    whole->bytes += part.bytes;
}

static void attach(builder *b, const subtree *child) {
    if (b->depth) {
        g_ptr_array_add(b->open[b->depth - 1].entry->items, child->entry);
        grow(&b->open[b->depth - 1].extent, child->extent);
    } else if (!b->document->root) {
        b->document->root = child->entry;
    }
}

/* "<<" merges a map or a list of maps. With any other value it is a name, as a column may have. */
static bool is_merge(const sheaf_entry *key, const sheaf_entry *value) {
    if (!key->plain || g_strcmp0(key->text, "<<") != 0 || value->text) return false;
    for (guint i = 0; value->form == SHEAF_ENTRY_LIST && i < value->items->len; i++)
        if (((const sheaf_entry *)value->items->pdata[i])->form != SHEAF_ENTRY_MAP) return false;
    return true;
}

static void merge_from(GPtrArray *pairs, GHashTable *names, const sheaf_entry *source) {
    for (guint i = 0; i < source->items->len; i += 2) {
        sheaf_entry *key = source->items->pdata[i];
        if (key->text && !g_hash_table_add(names, (gpointer)key->text)) continue;
        g_ptr_array_add(pairs, key);
        g_ptr_array_add(pairs, source->items->pdata[i + 1]);
    }
}

/* A map's own keys win over merged ones, and an earlier map's over a later one's. */
static void resolve_merges(sheaf_entry *map) {
    g_autoptr(GPtrArray) written = map->items;
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    sheaf_entry **items = (sheaf_entry **)written->pdata;
    for (guint i = 0; i < written->len; i += 2)
        if (items[i]->text) g_hash_table_add(names, (gpointer)items[i]->text);
    map->items = g_ptr_array_sized_new(written->len);
    for (guint i = 0; i < written->len; i += 2) {
        const sheaf_entry *value = items[i + 1];
        if (!is_merge(items[i], value)) {
            g_ptr_array_add(map->items, items[i]);
            g_ptr_array_add(map->items, items[i + 1]);
        } else if (value->form == SHEAF_ENTRY_MAP) {
            merge_from(map->items, names, value);
        } else {
            for (guint m = 0; m < value->items->len; m++)
                merge_from(map->items, names, value->items->pdata[m]);
        }
    }
}

static sheaf_entry *push(builder *b, sheaf_entry_form form, const char *anchor, size_t line) {
    sheaf_entry *entry = g_new(sheaf_entry, 1);
    *entry = (sheaf_entry){.form = form, .line = (uint32_t)line};
    g_ptr_array_add(b->document->entries, entry);
    b->open[b->depth++] =
        (subtree){.entry = entry,
                  .anchor = anchor ? g_string_chunk_insert(b->document->texts, anchor) : NULL,
                  .extent = {.entries = 1, .bytes = 0}};
    return entry;
}

static void pop(builder *b) {
    g_assert(b->depth > 0);
    const subtree *done = &b->open[--b->depth];
    if (done->entry->form == SHEAF_ENTRY_MAP) resolve_merges(done->entry);
    if (done->anchor)
        g_hash_table_insert(b->anchors, (gpointer)done->anchor, g_memdup2(done, sizeof *done));
    attach(b, done);
}

static bool check_extent(const builder *b, size_t line, GError **error) {
    if (b->document->entries->len + b->repeated.entries > MOST_ENTRIES)
        return sheaf_document_refuse(b->document, line, error,
                                     "a job may have two million values at most, counting those "
                                     "that aliases repeat");
    return b->repeated.bytes <= MOST_REPEATED_BYTES ||
           sheaf_document_refuse(b->document, line, error, "aliases may repeat 64 MB at most");
}

/* libyaml takes quadratic time on deep nesting. */
static bool begin_collection(builder *b, sheaf_entry_form form, const char *anchor, size_t line,
                             GError **error) {
    if (b->depth == DEEPEST)
        return sheaf_document_refuse(b->document, line, error, "values nest more than %d deep",
                                     DEEPEST);
    if (!b->depth && b->document->root)
        return sheaf_document_refuse(b->document, line, error,
                                     "a second YAML document starts here");
    push(b, form, anchor, line)->items = g_ptr_array_new();
    return check_extent(b, line, error);
}

static bool add_text(builder *b, const char *text, size_t length, bool plain, const char *anchor,
                     size_t line, GError **error) {
    if (memchr(text, '\0', length))
        return sheaf_document_refuse(b->document, line, error, "a value holds a NUL character");
    sheaf_entry *entry = push(b, SHEAF_ENTRY_TEXT, anchor, line);
    entry->text = g_string_chunk_insert_len(b->document->texts, text, (gssize)length);
    entry->plain = plain;
    b->open[b->depth - 1].extent.bytes = length;
    pop(b);
    return check_extent(b, line, error);
}

static bool add_alias(builder *b, const char *anchor, size_t line, GError **error) {
    const subtree *anchored = g_hash_table_lookup(b->anchors, anchor);
    if (!anchored)
        return sheaf_document_refuse(b->document, line, error,
                                     "the alias *%.60s needs a value with the anchor &%.60s that "
                                     "ends before it; put text that starts with * in quotes",
                                     anchor, anchor);
    anchored->entry->aliased = true;
    attach(b, anchored);
    grow(&b->repeated, anchored->extent);
    return check_extent(b, line, error);
}

/* Tags mean nothing to a job, but libyaml writes out a directive's prefix for each. */
static void count_tag(builder *b, const yaml_char_t *tag) {
    if (tag) b->repeated.bytes += strlen((const char *)tag);
}

static bool take_event(builder *b, const yaml_event_t *event, GError **error) {
    size_t line = event->start_mark.line + 1;
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        count_tag(b, event->data.scalar.tag);
        return add_text(b, (const char *)event->data.scalar.value, event->data.scalar.length,
                        event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE,
                        (const char *)event->data.scalar.anchor, line, error);
    case YAML_ALIAS_EVENT:
        return add_alias(b, (const char *)event->data.alias.anchor, line, error);
    case YAML_SEQUENCE_START_EVENT:
        count_tag(b, event->data.sequence_start.tag);
        return begin_collection(b, SHEAF_ENTRY_LIST,
                                (const char *)event->data.sequence_start.anchor, line, error);
    case YAML_MAPPING_START_EVENT:
        count_tag(b, event->data.mapping_start.tag);
        return begin_collection(b, SHEAF_ENTRY_MAP, (const char *)event->data.mapping_start.anchor,
                                line, error);
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
        pop(b);
        return true;
    default:
        return true;
    }
}

static bool has_many_directives(const yaml_parser_t *parser) {
    return parser->tag_directives.top - parser->tag_directives.start > MOST_TAG_DIRECTIVES;
}

/* libyaml compares each %TAG directive with all before it, within one event. Only its reader can
 * stop that. */
static int read_more(void *data, unsigned char *buffer, size_t room, size_t *filled) {
    builder *b = data;
    *filled = MIN(room, b->length - b->offset);
    memcpy(buffer, b->text + b->offset, *filled);
    b->offset += *filled;
    return !has_many_directives(&b->parser);
}

static bool refuse_syntax(const builder *b, GError **error) {
    const yaml_parser_t *parser = &b->parser;
    if (has_many_directives(parser))
        return sheaf_document_refuse(b->document, parser->mark.line + 1, error,
                                     "a job may have %d %%TAG directives at most",
                                     MOST_TAG_DIRECTIVES);
    size_t line = parser->problem_mark.line + 1;
    if (parser->error == YAML_READER_ERROR) /* it has an offset and no line */
        for (size_t i = 0; i < MIN(parser->problem_offset, b->length); i++)
            line += b->text[i] == '\n';
    g_autoptr(GString) cause = g_string_new(parser->problem);
    if (parser->context && b->document->is_file)
        g_string_append_printf(cause, " %s from line %zu", parser->context,
                               parser->context_mark.line + 1);
    if (parser->error == YAML_READER_ERROR) g_string_append(cause, "; save the file as UTF-8");
    if (parser->error == YAML_SCANNER_ERROR && *parser->buffer.pointer == '\t')
        g_string_append(cause, "; indent with spaces, not tabs");
    if (parser->error == YAML_SCANNER_ERROR && *parser->buffer.pointer == '-')
        g_string_append(cause, "; for standard input, write \"-\" in quotes");
    return sheaf_document_refuse(b->document, line, error, "not valid YAML: %s", cause->str);
}

static bool read_yaml(builder *b, GError **error) {
    if (b->length > SHEAF_LONGEST_YAML)
        return sheaf_document_refuse(b->document, 1, error,
                                     "a job may have 16 MB at most, or 64 MB as JSON");
    yaml_parser_initialize(&b->parser);
    yaml_parser_set_input(&b->parser, read_more, b);
    bool sound = true;
    for (bool ended = false; sound && !ended;) {
        yaml_event_t event;
        sound = yaml_parser_parse(&b->parser, &event) ? take_event(b, &event, error)
                                                      : refuse_syntax(b, error);
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&b->parser);
    return sound;
}

static bool is_json(const builder *b) {
    json_auto_t *json = b->length <= SHEAF_LONGEST_JSON
                            ? json_loadb(b->text, b->length, JSON_DECODE_INT_AS_REAL, NULL)
                            : NULL;
    return json != NULL;
}

/* Takes the string, number or word at `*at`, and moves past it. A number keeps its digits. */
static bool take_json_scalar(builder *b, size_t *at, size_t line, GError **error) {
    const char *start = b->text + *at;
    json_error_t end;
    json_auto_t *scalar =
        json_loadb(start, b->length - *at,
                   JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_DISABLE_EOF_CHECK, &end);
    *at += (size_t)end.position;
    return json_is_string(scalar)
               ? add_text(b, json_string_value(scalar), json_string_length(scalar), false, NULL,
                          line, error)
               : add_text(b, start, (size_t)end.position, true, NULL, line, error);
}

/* The YAML that libyaml knows is not a superset of JSON. It refuses or folds control characters and
 * Unicode's line breaks, and knows neither surrogate pairs nor long keys. Jansson's tree has no
 * lines, so this walks the text, which is known to be valid. */
static bool read_json(builder *b, GError **error) {
    bool sound = true;
    for (size_t at = 0, line = 1; at < b->length && sound;) {
        char c = b->text[at];
        if (!strchr("{}[],: \t\r\n", c)) {
            sound = take_json_scalar(b, &at, line, error);
            continue;
        }
        if (c == '{' || c == '[')
            sound = begin_collection(b, c == '{' ? SHEAF_ENTRY_MAP : SHEAF_ENTRY_LIST, NULL, line,
                                     error);
        if (c == '}' || c == ']') pop(b);
        line += c == '\n';
        at++;
    }
    return sound;
}

sheaf_document *sheaf_document_parse(const char *name, bool is_file, const char *text,
                                     size_t length, GError **error) {
    g_autoptr(sheaf_document) document = g_new(sheaf_document, 1);
    *document = (sheaf_document){.name = name,
                                 .is_file = is_file,
                                 .entries = g_ptr_array_new_with_free_func(entry_free),
                                 .texts = g_string_chunk_new(4096)};
    g_autoptr(GHashTable) anchors = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    builder b = {.document = document, .text = text, .length = length, .anchors = anchors};
    return (is_json(&b) ? read_json : read_yaml)(&b, error) ? g_steal_pointer(&document) : NULL;
}

void sheaf_document_free(sheaf_document *document) {
    if (!document) return;
    g_ptr_array_unref(document->entries);
    g_string_chunk_free(document->texts);
    g_free(document);
}

/* With all the digits that a double may need, 0.1 is 0.10000000000000001, so fewer come first. */
static char *exact_text(const json_t *json, size_t json_flags) {
    for (int digits = DBL_DIG;; digits++) {
        g_autofree char *text = json_dumps(json, json_flags | JSON_REAL_PRECISION(digits));
        json_auto_t *read = json_loads(text, 0, NULL);
        if (digits == DBL_DECIMAL_DIG || json_equal(read, json))
            return g_strconcat(text, "\n", NULL);
    }
}

char *sheaf_document_write(const json_t *json, size_t json_flags, GError **error) {
    g_autofree char *text = exact_text(json, json_flags);
    g_autoptr(sheaf_document) within_limits = sheaf_document_parse(
        "with its defaults, paths and aliases written out", false, text, strlen(text), error);
    return within_limits ? g_steal_pointer(&text) : NULL;
}

const sheaf_entry *sheaf_document_root(const sheaf_document *document) {
    return document->root;
}
