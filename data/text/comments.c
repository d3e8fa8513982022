#include "data/text/comments.h"

#include "data/text/record.h"

static bool starts_with(const char *at, const char *end, const char *prefix) {
    return (size_t)(end - at) >= strlen(prefix) && !memcmp(at, prefix, strlen(prefix));
}

const char *sheaf_past_comment_mark(const char *at, const char *end) {
    const char *text = at;
    if (starts_with(at, end, "//")) text += 2;
    while (text < end && (*text == '#' || *text == '%' || *text == '@')) text++;
    while (text > at && text < end && *text == ' ') text++;
    return text;
}

bool sheaf_is_sure_comment(const char *at, const char *end) {
    static const char *const starts[] = {"# ", "##", "% ", "%%", "// ", "sep=", "\"sep="};
    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++)
        if (starts_with(at, end, starts[i])) return true;
    return false;
}

bool sheaf_is_rule(const char *at, const char *end) {
    end = sheaf_next_line(at, end);
    for (const char *c = at; c < end; c++)
        if (!*c || !strchr("-+|:,; \t\r\n", *c)) return false;
    return memmem(at, (size_t)(end - at), "---", 3) != NULL;
}
