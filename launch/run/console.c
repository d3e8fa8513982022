#include "launch/run/console.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "launch/plan/explain.h"
#include "launch/run/time_report.h"
#include "serve/metrics_report.h"

#define WARNING "sheaf: warning: "
#define BAR_SECONDS 0.1
#define LINE_SECONDS 5.0
enum { WIDEST_BAR = 30 };

sheaf_console sheaf_console_of(const sheaf_platform *platform) {
    return (sheaf_console){
        .out = platform->out,
        .err = platform->err,
        .terminal = isatty(fileno(platform->err)) && g_strcmp0(g_getenv("TERM"), "dumb"),
    };
}

void sheaf_console_hide(sheaf_console *console) {
    if (console->drawn) fputs("\r\033[K", console->err);
    console->drawn = false;
}

static void write_line(sheaf_console *console, const char *lead, const char *format,
                       va_list arguments) {
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    sheaf_console_hide(console);
    fprintf(console->err, "%s%s\n", lead, text);
}

void sheaf_console_say(sheaf_console *console, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(console, "", format, arguments);
    va_end(arguments);
}

void sheaf_console_warn(sheaf_console *console, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(console, WARNING, format, arguments);
    va_end(arguments);
}

void sheaf_warn(const char *message) {
    fprintf(stderr, WARNING "%s\n", message);
}

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

void sheaf_console_announce(sheaf_console *console, const sheaf_job *job,
                            const sheaf_schedule *schedule) {
    g_autoptr(GString) text = g_string_new(NULL);
    if (job->onnx) sheaf_initializers_print(job->onnx->initializers, text);
    if (job->follows)
        g_string_append(text, "Training on each file as it appears, ");
    else
        g_string_append_printf(text, "Training on %" PRId64 " row%s for %" PRId64 " step%s, ",
                               schedule->rows, plural(schedule->rows), schedule->steps,
                               plural(schedule->steps));
    if (job->servers || job->workers > 1)
        g_string_append_printf(text, "with %" PRId64 " worker%s and %" PRId64 " server%s",
                               job->workers, plural(job->workers), job->servers,
                               plural(job->servers));
    else
        g_string_append(text, "in one process");
    if (job->data.weight)
        g_string_append(text, "\nThe training loss is weighted and per row, as validation's "
                              "loss_per_row is; validation's loss is per unit of weight");
    sheaf_console_say(console, "%s", text->str);
    sheaf_explain_idle_keys(job, sheaf_warn);
    if (job->train.steps > schedule->steps)
        sheaf_console_warn(console, "train.epochs ends the job before train.steps does");
}

static void describe(const sheaf_progress *p, char *text, size_t size) {
    if (!sheaf_progress_has_end(p)) {
        g_snprintf(text, size, "step %" PRId64 "  loss %.4f  %.0f examples/s", p->step, p->loss,
                   sheaf_progress_recent_rate(p));
        return;
    }
    double seconds = sheaf_progress_seconds(p) * (double)(p->schedule.steps - p->step) /
                     (double)(p->step - p->first_step);
    long left = (long)MIN(seconds + 0.5, 1e9);
    g_snprintf(text, size,
               "step %" PRId64 "/%" PRId64 "  loss %.4f  %.0f examples/s  %ld:%02ld:%02ld left",
               p->step, p->schedule.steps, p->loss, sheaf_progress_rate(p), left / 3600,
               left / 60 % 60, left % 60);
}

static void draw_bar(sheaf_console *console, double done, const char *text) {
    struct winsize window = {0};
    ioctl(fileno(console->err), TIOCGWINSZ, &window);
    int room = (window.ws_col ? window.ws_col : 80) - 1;
    int width = CLAMP(room - (int)strlen(text) - 8, 4, WIDEST_BAR);
    char bar[WIDEST_BAR + 1] = "";
    for (int i = 0; i < width; i++) bar[i] = i < (int)(done * width) ? '#' : '-';
    fprintf(console->err, "\r%3d%% [%s] %.*s\033[K", (int)(done * 100), bar,
            MAX(room - width - 8, 0), text);
    console->drawn = true;
}

void sheaf_console_step(sheaf_console *console, const sheaf_progress *progress) {
    double now = sheaf_clock_now(progress->clock);
    double quiet = now - MAX(console->shown, progress->started);
    bool has_bar = console->terminal && progress->schedule.rows;
    if (quiet < (has_bar ? BAR_SECONDS : LINE_SECONDS) && progress->step < progress->schedule.steps)
        return;
    console->shown = now;
    char text[160];
    describe(progress, text, sizeof text);
    if (has_bar)
        draw_bar(console, (double)progress->step / (double)progress->schedule.steps, text);
    else
        sheaf_console_say(console, "%s", text);
}

void sheaf_console_evaluation(sheaf_console *console, const sheaf_progress *progress,
                              sheaf_evaluation evaluation) {
    sheaf_console_hide(console);
    fprintf(console->err, "epoch %" PRId64 "  step %" PRId64 "  ",
            sheaf_progress_epoch(progress, evaluation.step), evaluation.step);
    if (progress->step > progress->first_step)
        fprintf(console->err, "train loss%s %.4f  ",
                json_object_get(evaluation.metrics, "loss_per_row") ? "_per_row" : "",
                progress->loss);
    fputs("valid:", console->err);
    sheaf_metrics_print(console->err, evaluation.metrics);
}

static int64_t integer_in(const json_t *summary, const char *key) {
    return json_integer_value(json_object_get(summary, key));
}

/* `task` is NULL for the metrics of the whole model. */
static void warn_if_useless(sheaf_console *console, const json_t *valid, const char *task) {
    if (!sheaf_metrics_no_better_than_constant(valid)) return;
    sheaf_console_warn(
        console,
        "%s%s is no better than a constant prediction: its validation loss is "
        "%.4g, and a constant's is %.4g. If the training loss is lower, it overfits; "
        "try train.early_stopping and train.eval_every. If not, check the label, the "
        "features and optimizer.lr, or train for longer",
        task ? "task " : "the model", task ?: "", json_real_value(json_object_get(valid, "loss")),
        json_real_value(json_object_get(valid, "constant_loss")));
}

void sheaf_console_summary(sheaf_console *console, const sheaf_progress *progress,
                           const char *outcome, const char *folder, json_t *summary) {
    int64_t steps = integer_in(summary, "steps");
    int64_t best = integer_in(summary, "best_step");
    int64_t evaluated = integer_in(summary, "valid_step");
    sheaf_console_hide(console);
    fprintf(console->out,
            "%s %" PRId64 " step%s in %.2f s, at %.0f examples/s. The model is in %s\n", outcome,
            steps, plural(steps), json_real_value(json_object_get(summary, "seconds")),
            json_real_value(json_object_get(summary, "examples_per_second")), folder);
    if (best) {
        fputs("It is the best one, from ", console->out);
        if (best % progress->schedule.steps_per_epoch)
            fprintf(console->out, "step %" PRId64 " in ", best);
        fprintf(console->out, "epoch %" PRId64 ".\n", sheaf_progress_epoch(progress, best));
    }
    if (evaluated) {
        fputs("Validation", console->out);
        if (evaluated != (best ?: steps)) fprintf(console->out, " at step %" PRId64, evaluated);
        fputc(':', console->out);
        sheaf_metrics_print(console->out, json_object_get(summary, "valid"));
    }
    fflush(console->out); /* a scheduler may kill this process once another supervisor has left */
    sheaf_time_report_print(console->err, json_object_get(summary, "time"));
    warn_if_useless(console, json_object_get(summary, "valid"), NULL);
    json_t *tasks = json_object_get(json_object_get(summary, "valid"), "tasks");
    for (void *at = json_object_iter(tasks); at; at = json_object_iter_next(tasks, at))
        warn_if_useless(console, json_object_iter_value(at), json_object_iter_key(at));
}
