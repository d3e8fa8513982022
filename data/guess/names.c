#include "data/guess/names.h"

#include <glib.h>
#include <string.h>

/* These match a name's words in lower case, with a space between each two. RecBole's files
 * declare a type after the name, as in item_id:token. */
static const char *const patterns[] = {
    [SHEAF_NAME_ID] =
        "\\b(ids?|idx|key|code|[upgs]id|uuid|guid|sku|isbn|asin|zip|hash|ip|token)( \\d+)?$|"
        "^id\\b|(zip|post|postal)code$|^c \\d+$|^(cat|categorical|sparse) \\d+$|"
        "^(user|item|movie|product|ad|adgroup|site|app|shop|store|seller|customer|member|visitor|"
        "session|brand|category|campaign|artist|author|song|track|book|video|article|query)"
        "( ?(id|no|nr|number))?$",
    [SHEAF_NAME_KIND] = "\\b(type|kind|category|cat|cate|class|group|segment|cluster|gender|sex|"
                        "occupation|region|country|city|province|state|status|channel|platform|os|"
                        "browser|device|network|language|genre|tag|tab|slot|weekday|dow)( \\d+)?$|"
                        "^(hour|month|day ?of ?week|hour of day)$",
    [SHEAF_NAME_AMOUNT] =
        "\\b(price|cost|amount|total|sum|count|cnt|num|n|number of|quantity|qty|age|years?|yr|days|"
        "hours|minutes|seconds|ms|duration|length|width|height|size|area|sqft|weight|distance|"
        "income|salary|balance|revenue|sales|spend|fee|score|rate|ratio|mean|avg|max|min|views|"
        "clicks|likes|votes|plays|followers|population|budget|bytes|float|numerical|dense)\\b|"
        "^i \\d+$",
    [SHEAF_NAME_TIME] = "time|date|stamp|epoch|\\b(ts|dt|at|when|created|updated)\\b",
    [SHEAF_NAME_PROSE] = "\\b(text|title|name|description|desc|summary|review|comments?|body|"
                         "message|notes?|overview|headline|address|url)$",
    [SHEAF_NAME_LIST] = "\\b(ids|list|tags|genres|categories|keywords|labels|items|seq)\\b",
    [SHEAF_NAME_HISTORY] = "\\b(hist|history|seq|sequence|past|prev|previous|recent|last|clicked|"
                           "viewed|watched|bought|purchased|seen|behaviou?rs?)\\b",
    [SHEAF_NAME_USER] = "^(user|uid|customer|member|visitor|session|reviewer)",
    [SHEAF_NAME_VECTOR] = "\\b(emb|embed|embeddings?|vec|vector|float seq)\\b",
    [SHEAF_NAME_WEIGHT] = "weight|^wg?t?$",
    [SHEAF_NAME_ROW_WEIGHT] = "^(sample|sampling|example|instance|row|case|importance) ?weights?$",
};

static char *words_of(const char *name) {
    GString *words = g_string_new(NULL);
    char before = ' ';
    for (const char *at = name; *at; before = *at++) {
        if (g_ascii_isspace(*at) || g_ascii_ispunct(*at)) continue;
        bool starts_word = g_ascii_isspace(before) || g_ascii_ispunct(before) ||
                           (g_ascii_islower(before) && g_ascii_isupper(*at)) ||
                           g_ascii_isdigit(before) != g_ascii_isdigit(*at);
        if (starts_word && words->len) g_string_append_c(words, ' ');
        g_string_append_c(words, g_ascii_tolower(*at));
    }
    return g_string_free(words, false);
}

bool sheaf_name_suggests(const char *name, sheaf_name_hint hint) {
    static GRegex *compiled[G_N_ELEMENTS(patterns)];
    if (g_once_init_enter(&compiled[hint]))
        g_once_init_leave(&compiled[hint], g_regex_new(patterns[hint], 0, 0, NULL));
    g_autofree char *words = words_of(name);
    return g_regex_match(compiled[hint], words, 0, NULL);
}

bool sheaf_names_are_related(const char *a, const char *b) {
    enum { STEM = 4 };
    g_autofree char *a_words = words_of(a);
    g_autofree char *b_words = words_of(b);
    g_auto(GStrv) these = g_strsplit(a_words, " ", -1);
    g_auto(GStrv) those = g_strsplit(b_words, " ", -1);
    for (GStrv x = these; *x; x++)
        for (GStrv y = those; *y; y++)
            if (strlen(*x) >= STEM && !strncmp(*x, *y, STEM) && !g_str_equal(*x, "token"))
                return true;
    return false;
}
