#include "launch/run/time_report.h"

typedef enum { READING, INPUT, COMPUTE, WAITING, EVALUATION, CHECKPOINTS, PARTS } part;

static const char *const names[PARTS] = {"reading", "input",      "compute",
                                         "waiting", "evaluation", "checkpoints"};

typedef struct {
    double seconds[PARTS]; /* of an average worker */
    double busiest_server; /* seconds of compute on the busiest server */
    double busiest_worker; /* seconds of compute on the busiest worker */
} time_spent;

/* Workers wait while servers save, and that wait counts as the checkpoint's. */
static time_spent add_up(const sheaf_time_facts *facts) {
    sheaf_layout layout = sheaf_job_layout(facts->job);
    time_spent s = {.seconds = {[READING] = facts->reading_seconds}};
    for (int i = 0; i < sheaf_layout_size(layout); i++) {
        const Sheaf__FinishRequest *outcome = &facts->outcomes[i];
        double *busiest = i < layout.workers ? &s.busiest_worker : &s.busiest_server;
        *busiest = MAX(*busiest, outcome->computing);
        s.seconds[CHECKPOINTS] = MAX(s.seconds[CHECKPOINTS], outcome->saving);
        s.seconds[EVALUATION] = MAX(s.seconds[EVALUATION], outcome->evaluating);
        if (i >= layout.workers) continue;
        s.seconds[INPUT] += outcome->loading / layout.workers;
        s.seconds[COMPUTE] += outcome->computing / layout.workers;
        s.seconds[WAITING] += outcome->waiting / layout.workers;
    }
    if (layout.servers) s.seconds[WAITING] = MAX(s.seconds[WAITING] - s.seconds[CHECKPOINTS], 0);
    return s;
}

static const char *hint_on_waiting(const sheaf_time_facts *facts, const time_spent *s) {
    const sheaf_job *job = facts->job;
    if (job->stages > 1) return "stages wait for each other; raise cluster.micro_batches";
    if (s->busiest_server > s->seconds[WAITING] / 2) return "the servers are busy; add servers";
    if (job->consistency == SHEAF_SYNC && !job->placement[0] &&
        s->busiest_worker - s->seconds[COMPUTE] > s->seconds[WAITING] / 2)
        return "one worker holds up the rest; try cluster.consistency: bounded";
    return job->compression ? "workers wait for the network; raise train.batch"
                            : "workers wait for the network; raise train.batch, or try "
                              "cluster.compression: bf16";
}

static bool has_unsuited_size(const sheaf_time_facts *facts) {
    return facts->suited.workers && !facts->job->placement[0] && !facts->job->uses_card &&
           (facts->suited.workers != facts->job->workers ||
            facts->suited.servers != facts->job->servers);
}

static json_t *hint_on_size(sheaf_size size) {
    if (size.workers == 1 && !size.servers)
        return json_string("one process suits this machine; try --workers auto, without --servers");
    return json_sprintf("--workers %d --servers %d suits this machine; --workers auto picks that",
                        size.workers, size.servers);
}

/* On the largest part, where compute counts half since it is the work itself. NULL if the hint is
 * one on the numbers of processes. */
static const char *hint_on(const sheaf_time_facts *facts, const time_spent *s) {
    part largest = COMPUTE;
    for (part p = READING; p < PARTS; p++)
        if (p != COMPUTE && s->seconds[p] > s->seconds[largest] / (largest == COMPUTE ? 2 : 1))
            largest = p;
    if (s->seconds[largest] < 1) return "the run was too short to tell what to change";
    if ((largest == WAITING || largest == COMPUTE) && has_unsuited_size(facts)) return NULL;
    switch (largest) {
    case READING:
        return "the files are parsed at every start; more cores speed that up, and gzip is slower "
               "than zstd";
    case INPUT:
        return "batches come slowly; put --out on a faster disk, or set train.shuffle: false";
    case WAITING:
        return hint_on_waiting(facts, s);
    case EVALUATION:
        return "evaluations take long; hold out fewer rows";
    case CHECKPOINTS:
        return facts->job->patience && !facts->job->checkpoint_every.steps &&
                       !facts->job->checkpoint_every.seconds
                   ? "early stopping saves every epoch; put --out on a faster disk, or set "
                     "train.epochs instead"
                   : "saves take long; raise train.checkpoint_every, or put --out on a faster disk";
    default:
        return facts->job->uses_card
                   ? "the time goes to the model; raise train.batch, or try runtime.precision: bf16"
                   : "the time goes to the model; give it more cores, or make its layers smaller";
    }
}

json_t *sheaf_time_report_json(const sheaf_time_facts *facts) {
    time_spent s = add_up(facts);
    json_t *time = json_object();
    for (part p = READING; p < PARTS; p++)
        json_object_set_new(time, names[p], json_real(s.seconds[p]));
    const char *hint = hint_on(facts, &s);
    json_object_set_new(time, "hint", hint ? json_string(hint) : hint_on_size(facts->suited));
    return time;
}

void sheaf_time_report_print(FILE *stream, json_t *time) {
    double total = 1e-9;
    for (part p = READING; p < PARTS; p++)
        total += json_real_value(json_object_get(time, names[p]));
    for (part p = READING; p < PARTS; p++)
        fprintf(stream, "%s%s %.0f%%", p == READING ? "Time: " : ", ",
                p == WAITING ? "waiting for servers" : names[p],
                100 * json_real_value(json_object_get(time, names[p])) / total);
    fprintf(stream, "\nHint: %s\n", json_string_value(json_object_get(time, "hint")));
}
