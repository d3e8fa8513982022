/* Walks every pair in the manual's table of what goes together. */
#include "tests/support/program.h"

typedef struct {
    char *name, *settings;
    GStrv refused;
} mode;

/* Each cell in backquotes is a setting. */
static mode mode_of(const char *line) {
    GStrv cells = keep(g_strsplit(line, "|", 0), g_strfreev);
    GStrv quoted = keep(g_strsplit(cells[2], "`", 0), g_strfreev);
    char *settings = text("%s", "");
    for (guint i = 1; i < g_strv_length(quoted); i += 2)
        settings = text("%s --set '%s'", settings, quoted[i]);
    return (mode){.name = g_strstrip(cells[1]),
                  .settings = settings,
                  .refused = keep(g_strsplit(g_strstrip(cells[3]), ", ", 0), g_strfreev)};
}

static bool refuses(const mode *a, const mode *b) {
    return g_strv_contains((const char *const *)a->refused, b->name);
}

TEST(each_pair_of_modes_trains_or_is_refused_as_the_manual_says) {
    const char *section = strstr(get_file(source_path("docs/splitting.md")), "What goes together");
    GStrv lines = keep(g_strsplit(strstr(section, "|---"), "\n", 0), g_strfreev);
    mode modes[32];
    int count = 0;
    for (; *lines[count + 1] == '|'; count++) modes[count] = mode_of(lines[count + 1]);
    assert_true(count > 12);
    write_click_job(150);
    command_ok("mkdir inbox");
    command_ok("cp clicks.csv inbox");
    for (const mode *a = modes; a < modes + count; a++)
        for (const mode *b = a + 1; b < modes + count; b++) {
            expect(refuses(a, b) == refuses(b, a), "%s and %s disagree", a->name, b->name);
            if (!is_sampled((size_t)(a - modes + (b - modes)))) continue;
            process *job = sheaf("train job.yaml --workers 2 --servers 2 --in-process --set "
                                 "data.train=inbox --set train.steps=3 --out run%d-%d %s %s",
                                 (int)(a - modes), (int)(b - modes), a->settings, b->settings);
            assert_exit(job, refuses(a, b) ? 2 : 0, refuses(a, b) ? "cannot go with" : "step 3/3");
        }
}

TEST_MAIN(CASE(each_pair_of_modes_trains_or_is_refused_as_the_manual_says))
