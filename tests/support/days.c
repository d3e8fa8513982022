#include "tests/support/days.h"

#include <glib/gstdio.h>

void write_days(int days, int rows) {
    write_click_job(days * rows);
    GStrv lines = keep(g_strsplit(get_file("clicks.csv"), "\n", 0), g_strfreev);
    for (int day = 0; day < days; day++) {
        g_autoptr(GString) file = g_string_new(NULL);
        for (int i = 0; i <= rows; i++)
            g_string_append_printf(file, "%s\n", lines[i ? day * rows + i : 0]);
        put_file(text("day%d.csv", day), file->str);
    }
    assert_int_equal(g_mkdir_with_parents("inbox", 0777), 0);
}

void deliver_as(const char *file, const char *name) {
    assert_int_equal(g_rename(put_file("inbox/.coming", get_file(file)), text("inbox/%s", name)),
                     0);
}

void deliver_day(int day) {
    deliver_as(text("day%d.csv", day), text("day%d.csv", day));
}

bool waits_after(int steps) {
    g_usleep(20000);
    const process *asked = sheaf("status run");
    json_t *status = asked->status ? NULL : parse_json(asked->out);
    return json_is_true(json_object_get(status, "waiting")) && number(status, "step") == steps &&
           g_str_equal(json_string_value(json_at(status, "state")), "training");
}

void assert_same_model(const char *run, const char *other) {
    expect(g_str_equal(sheaf_ok("predict %s clicks.csv", run),
                       sheaf_ok("predict %s clicks.csv", other)),
           "%s and %s predict otherwise", run, other);
}
