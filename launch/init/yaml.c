#include "launch/init/yaml.h"

#include <string.h>

#include "base/text.h"

enum { LINE_WIDTH = 96 };

/* A word stands bare unless some reader of YAML would take it for something else than text. */
static bool can_stand_bare(const char *text) {
    static const char *const keywords[] = {"null", "true", "false", "yes", "no",
                                           "on",   "off",  "y",     "n"};
    for (size_t i = 0; i < G_N_ELEMENTS(keywords); i++)
        if (!g_ascii_strcasecmp(text, keywords[i])) return false;
    return (g_ascii_isalpha(*text) || *text == '_' || *text == '/') &&
           !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./")];
}

void sheaf_yaml_text(GString *yaml, const char *before, const char *text, const char *after) {
    g_autofree char *quoted = can_stand_bare(text) ? NULL : sheaf_text_yaml(text);
    g_string_append_printf(yaml, "%s%s%s", before, quoted ?: text, after);
}

void sheaf_yaml_list(GString *yaml, const char *key, char *const *texts, size_t count) {
    size_t start = yaml->len;
    g_string_append_printf(yaml, "  %s: [", key);
    for (size_t i = 0; i < count; i++) {
        bool wraps = i && yaml->len - start + strlen(texts[i]) > LINE_WIDTH;
        if (wraps) start = yaml->len;
        sheaf_yaml_text(yaml, wraps ? ",\n    " : i ? ", " : "", texts[i], "");
    }
    g_string_append_c(yaml, ']');
}

void sheaf_yaml_comment(GString *yaml, const char *indent, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = g_utf8_make_valid(raw, -1);
    size_t start = yaml->len;
    g_string_append_printf(yaml, "%s# ", indent);
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (c == ' ' && yaml->len - start + 1 + strcspn(at + 1, " ") > LINE_WIDTH) {
            start = g_string_append_c(yaml, '\n')->len;
            g_string_append_printf(yaml, "%s# ", indent);
        } else {
            g_string_append_unichar(yaml, g_unichar_isprint(c) && !g_unichar_isspace(c) ? c : ' ');
        }
    }
    g_string_append_c(yaml, '\n');
}
