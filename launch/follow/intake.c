#include "launch/follow/intake.h"

#include <inttypes.h>

#include "data/stream.h"
#include "launch/follow/arrivals.h"
#include "launch/run/console.h"
#include "launch/run/folder.h"

#define POLL_SECONDS 0.05
#define STATUS_SECONDS 1.0

enum {
    /* It parses no further file while the workers have this much before them. */
    MOST_BYTES_AHEAD = 256 << 20,
    MOST_FILES_AHEAD = 64,
    /* Of the files that have left the inbox, so that they are known if they come back. */
    REMEMBERED_FILES = 10000,
};

/* A file in the stream. */
typedef struct {
    int64_t after; /* the step that workers take it up after, which a resume puts within the file */
    sheaf_schedule schedule;
} published;

struct sheaf_intake {
    sheaf_intake_options options;
    char *blocks;
    sheaf_stream stream;
    sheaf_thread *thread;
    sheaf_event wake;
    atomic_bool closed, freed;
    atomic_llong trained, saved; /* steps */

    GMutex lock;  /* guards the next two */
    GArray *sets; /* of published: those that no checkpoint covers yet */
    GError *failure;

    /* The rest is the thread's own. */
    sheaf_console console;
    sheaf_taken *taken;
    sheaf_arrivals arrivals;
    guint next;     /* the first of the taken files that has yet to get into the stream */
    GArray *queue;  /* of sheaf_found_file: new ones, or NULL */
    guint queued;   /* the next of those */
    int64_t end;    /* the stream's last step */
    int64_t tidied; /* the latest checkpoint that it has cleared up after */
    bool ended;     /* the stream says so */
    json_t *status; /* as it was last written */
    double status_time;
};

static void warn(void *data, const char *message) {
    sheaf_console_warn(&((sheaf_intake *)data)->console, "%s", message);
}

static sheaf_taken_file *taken_at(const sheaf_intake *in, guint index) {
    return in->taken->files->pdata[index];
}

static sheaf_schedule schedule_of(const sheaf_intake *in, const sheaf_taken_file *file) {
    return sheaf_schedule_after(file->before, in->options.job->train, file->rows);
}

/* What the run trains up to the end of its first `count` files. */
static sheaf_counts counts_after(const sheaf_intake *in, guint count) {
    if (!count) return (sheaf_counts){0};
    const sheaf_taken_file *last = taken_at(in, count - 1);
    return (sheaf_counts){.steps = schedule_of(in, last).steps,
                          .examples = last->before.examples + last->rows};
}

static bool write_status(sheaf_intake *in, bool waiting, GError **error) {
    double now = sheaf_clock_now(in->options.platform->clock);
    bool was_waiting = json_is_true(json_object_get(in->status, "waiting"));
    if (in->status && waiting == was_waiting && (waiting || now < in->status_time + STATUS_SECONDS))
        return true;
    json_int_t set_aside = 0;
    for (guint i = 0; i < in->taken->files->len; i++) {
        sheaf_taken_file *file = taken_at(in, i);
        set_aside +=
            file->fault && g_hash_table_lookup(in->taken->by_path, file->file.path) == file;
    }
    json_decref(in->status);
    in->status = json_pack("{s:I, s:b, s:I}", "step", (json_int_t)atomic_load(&in->trained),
                           "waiting", waiting, "set_aside", set_aside);
    in->status_time = now;
    g_autofree char *path = g_build_filename(in->blocks, SHEAF_INTAKE_STATUS, NULL);
    return sheaf_storage_save_json(in->stream.storage, path, in->status, 0, error);
}

/* Puts the next of the taken files into the stream, from its parsed `rows`. */
static bool publish(sheaf_intake *in, sheaf_row_set_writer *rows, const char *name,
                    GError **error) {
    const sheaf_taken_file *file = taken_at(in, in->next++);
    published set = {.after = in->end, .schedule = schedule_of(in, file)};
    g_mutex_lock(&in->lock);
    g_array_append_val(in->sets, set);
    g_mutex_unlock(&in->lock);
    in->end = set.schedule.steps;
    sheaf_row_set_place(rows, file->before);
    return sheaf_row_set_publish(rows, name, 0, file->rows, error);
}

/* Goes on without the rows of the next taken file that are yet to be trained on. */
static bool give_up_rest(sheaf_intake *in, GError **error) {
    sheaf_taken_file *file = taken_at(in, in->next++);
    int64_t done = (in->end - file->before.steps) * in->options.job->train.batch;
    sheaf_console_warn(&in->console,
                       "%s has changed or gone before a checkpoint covered it, so %" PRId64
                       " of the rows that it had are not trained on",
                       file->file.path, file->rows - done);
    file->rows = done;
    if (!done) file->seen.bytes = -1;
    for (guint i = in->next; i < in->taken->files->len; i++)
        taken_at(in, i)->before = counts_after(in, i);
    return sheaf_taken_save(in->taken, error);
}

/* The reading is of a file that the run has taken before its last start. */
static bool take_again(sheaf_intake *in, const sheaf_file_reading *reading, const char *name,
                       GError **error) {
    const sheaf_taken_file *file = taken_at(in, in->next);
    if (reading->fault)
        return sheaf_refuse(error,
                            "%s; the run has taken that file before, so it must stay readable",
                            reading->fault);
    if (reading->checksum != file->checksum) return give_up_rest(in, error);
    int64_t rows = sheaf_row_set_written(reading->rows);
    return rows == file->rows
               ? publish(in, reading->rows, name, error)
               : sheaf_refuse(error,
                              "%s now reads as %" PRId64 " rows, but the run took it as %" PRId64
                              "; resume with the keys under `data` as they were",
                              file->file.path, rows, file->rows);
}

static bool take_new(sheaf_intake *in, const sheaf_file_reading *reading, const char *name,
                     GError **error) {
    sheaf_taken_file file = {.file = *reading->file,
                             .checksum = reading->checksum,
                             .before = counts_after(in, in->next),
                             .rows = reading->fault ? 0 : sheaf_row_set_written(reading->rows),
                             .fault = reading->fault,
                             .listing = in->arrivals.listing};
    sheaf_taken_file *known = g_hash_table_lookup(in->taken->by_path, file.file.path);
    if (!file.rows && known && !known->rows && !g_strcmp0(known->fault, file.fault)) {
        known->seen = file.file.stamp;
        return true;
    }
    if (file.fault)
        sheaf_console_warn(&in->console, "%s; the file is set aside, and the job goes on",
                           file.fault);
    if (!sheaf_taken_add(in->taken, &file, error)) return false;
    if (file.rows) return publish(in, reading->rows, name, error);
    in->next++;
    return true;
}

static bool read_file(sheaf_intake *in, const sheaf_found_file *file, bool again, GError **error) {
    int64_t end = in->end;
    g_autofree char *name = sheaf_stream_name(end);
    g_autoptr(sheaf_row_set_writer) rows = sheaf_row_set_writer_new(
        in->stream.storage, in->blocks, name, in->stream.schema, SHEAF_SEGMENT_ROWS);
    sheaf_file_reading reading = {.file = file,
                                  .rows = rows,
                                  .steps_before = counts_after(in, in->next).steps,
                                  .cancelled = &in->closed};
    bool well = write_status(in, false, error) &&
                in->options.inbox->read(in->options.inbox, &reading, error) &&
                (reading.is_void || (again ? take_again : take_new)(in, &reading, name, error));
    g_free(reading.fault);
    if (in->end == end) sheaf_row_set_remove(in->stream.storage, in->blocks, name);
    return well;
}

/* Looks at the inbox first, where the file may have been renamed, touched or removed. */
static bool read_taken_file(sheaf_intake *in, GError **error) {
    const sheaf_taken_file *file = taken_at(in, in->next);
    if (!file->rows) {
        in->next++;
        return true;
    }
    GArray *others = sheaf_arrivals_find(&in->arrivals);
    if (others) g_array_unref(others);
    if (file->listing != in->arrivals.listing || file->seen.bytes != file->file.stamp.bytes)
        return give_up_rest(in, error);
    return read_file(in, &(sheaf_found_file){.path = file->file.path, .stamp = file->seen}, true,
                     error);
}

static bool wants_more(sheaf_intake *in) {
    const sheaf_job *job = in->options.job;
    int64_t trained = atomic_load(&in->trained);
    guint files = 0;
    for (guint i = in->sets->len; i-- && g_array_index(in->sets, published, i).after >= trained;)
        files++;
    double bytes = (double)(in->end - trained) * (double)job->train.batch * job->schema->stride;
    return (!job->train.steps || in->end < job->train.steps) &&
           (!files || (files < MOST_FILES_AHEAD && bytes < MOST_BYTES_AHEAD));
}

/* Sets `*busy` if there was a file to take. */
static bool take_next(sheaf_intake *in, bool *busy, GError **error) {
    if (!wants_more(in)) return true;
    *busy = in->next < in->taken->files->len;
    if (*busy) return read_taken_file(in, error);
    if (!in->queue || in->queued == in->queue->len) {
        g_clear_pointer(&in->queue, g_array_unref);
        in->queue = sheaf_arrivals_find(&in->arrivals);
        in->queued = 0;
    }
    *busy = in->queue && in->queued < in->queue->len;
    return !*busy ||
           read_file(in, &g_array_index(in->queue, sheaf_found_file, in->queued++), false, error);
}

/* The number of the taken files that the checkpoint of `step` covers. */
static guint files_covered(const sheaf_intake *in, int64_t step) {
    guint count = in->taken->files->len;
    while (count && counts_after(in, count).steps > step) count--;
    return count;
}

static bool clear_up(sheaf_intake *in, GError **error) {
    int64_t saved = atomic_load(&in->saved);
    if (saved == in->tidied) return true;
    in->tidied = saved;
    while (in->sets->len && g_array_index(in->sets, published, 0).schedule.steps <= saved) {
        g_autofree char *name = sheaf_stream_name(g_array_index(in->sets, published, 0).after);
        sheaf_row_set_remove(in->stream.storage, in->blocks, name);
        g_mutex_lock(&in->lock);
        g_array_remove_index(in->sets, 0);
        g_mutex_unlock(&in->lock);
    }
    guint covered = MIN(files_covered(in, saved), in->next);
    guint forgotten =
        sheaf_taken_forget(in->taken, covered, in->arrivals.listing, REMEMBERED_FILES);
    in->next -= forgotten;
    return (!forgotten || sheaf_taken_save(in->taken, error)) &&
           in->options.inbox->tidy(in->options.inbox, saved, error);
}

static bool take_turn(sheaf_intake *in, bool *busy, GError **error) {
    if (in->ended) return true;
    in->ended = atomic_load(&in->closed);
    if (in->ended) return sheaf_stream_end(&in->stream, in->end, error);
    return take_next(in, busy, error) && clear_up(in, error) &&
           write_status(in, !*busy && atomic_load(&in->trained) == in->end, error);
}

static gpointer take_in(gpointer data) {
    sheaf_intake *in = data;
    sheaf_clock *clock = in->options.platform->clock;
    GError *failure = NULL;
    for (bool busy = false; !atomic_load(&in->freed) && take_turn(in, &busy, &failure);
         busy = false)
        if (!busy) clock->wait(clock, &in->wake, POLL_SECONDS);
    g_mutex_lock(&in->lock);
    in->failure = failure;
    g_mutex_unlock(&in->lock);
    return NULL;
}

/* A file that was set aside gets another try, since the job's keys may have been mended. */
static bool take_stock(sheaf_intake *in, GError **error) {
    const GPtrArray *files = in->taken->files;
    in->next = files_covered(in, in->end);
    bool whole = in->next < files->len ? taken_at(in, in->next)->before.steps <= in->end
                                       : counts_after(in, in->next).steps == in->end;
    for (guint i = in->next + 1; whole && i < files->len; i++)
        whole = taken_at(in, i)->before.steps == counts_after(in, i).steps;
    if (!whole)
        return sheaf_refuse(error,
                            "%s does not say which files the run had taken by step %" PRId64
                            ", so it cannot be resumed; start a new run from it with --from",
                            in->taken->path, in->end);
    for (guint i = 0; i < files->len; i++)
        if (taken_at(in, i)->fault) taken_at(in, i)->seen.bytes = -1;
    return sheaf_taken_save(in->taken, error);
}

sheaf_intake *sheaf_intake_new(const sheaf_intake_options *options, int64_t step, GError **error) {
    sheaf_platform *platform = options->platform;
    g_autoptr(sheaf_intake) in = g_new(sheaf_intake, 1);
    *in = (sheaf_intake){.options = *options,
                         .blocks = g_build_filename(options->folder, SHEAF_RUN_BLOCKS, NULL),
                         .trained = step,
                         .saved = step,
                         .sets = g_array_new(false, false, sizeof(published)),
                         .console = sheaf_console_of(platform),
                         .end = step,
                         .tidied = step};
    in->stream = (sheaf_stream){
        .storage = platform->storage, .folder = in->blocks, .schema = options->job->schema};
    g_mutex_init(&in->lock);
    sheaf_event_init(&in->wake, false);
    in->taken = sheaf_taken_open(platform->storage, options->folder, options->inbox->root, error);
    if (!in->taken || !take_stock(in, error) ||
        !sheaf_stream_clear(platform->storage, in->blocks, error) ||
        !write_status(in, false, error))
        return NULL;
    in->arrivals =
        (sheaf_arrivals){.inbox = options->inbox, .taken = in->taken, .warn = warn, .data = in};
    in->thread = platform->clock->start(platform->clock, "intake", take_in, in);
    return g_steal_pointer(&in);
}

void sheaf_intake_free(sheaf_intake *intake) {
    if (!intake) return;
    sheaf_clock *clock = intake->options.platform->clock;
    atomic_store(&intake->freed, true);
    sheaf_intake_close(intake);
    if (intake->thread) clock->join(clock, intake->thread);
    g_clear_error(&intake->failure);
    g_clear_pointer(&intake->queue, g_array_unref);
    json_decref(intake->status);
    sheaf_taken_free(intake->taken);
    g_array_unref(intake->sets);
    sheaf_event_clear(&intake->wake);
    g_mutex_clear(&intake->lock);
    g_free(intake->blocks);
    g_free(intake);
}

int64_t sheaf_intake_trained(sheaf_intake *intake, int64_t step) {
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&intake->lock);
    atomic_store(&intake->trained, step);
    guint count = intake->sets->len;
    while (count && g_array_index(intake->sets, published, count - 1).after >= step) count--;
    return count ? sheaf_schedule_batch(&g_array_index(intake->sets, published, count - 1).schedule,
                                        step)
                       .count
                 : 0;
}

void sheaf_intake_saved(sheaf_intake *intake, int64_t step) {
    atomic_store(&intake->saved, step);
}

bool sheaf_intake_rewind(sheaf_intake *intake, int64_t step) {
    atomic_store(&intake->trained, step);
    return step >= atomic_load(&intake->saved) && !atomic_load(&intake->closed);
}

void sheaf_intake_close(sheaf_intake *intake) {
    sheaf_clock *clock = intake->options.platform->clock;
    atomic_store(&intake->closed, true);
    clock->set(clock, &intake->wake);
}

bool sheaf_intake_check(sheaf_intake *intake, GError **error) {
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&intake->lock);
    if (intake->failure) g_propagate_error(error, g_error_copy(intake->failure));
    return !intake->failure;
}
