#include "launch/processes/part.h"

#include "launch/processes/relay.h"

static void drop_process(sheaf_part *part) {
    g_clear_pointer(&part->process, sheaf_process_free);
    g_clear_pointer(&part->exchange, sheaf_exchange_free);
}

void sheaf_part_clear(sheaf_part *part) {
    drop_process(part);
    sheaf_variables_free(part->earlier);
    g_clear_error(&part->failure);
}

void sheaf_part_inherit(sheaf_part *part, sheaf_part *earlier) {
    if (!earlier->finished_generation) return;
    part->earlier = earlier->process ? g_steal_pointer(&earlier->process->variables)
                                     : g_steal_pointer(&earlier->earlier);
    part->finished_generation = earlier->finished_generation;
    part->finished_step = earlier->finished_step;
}

static void hand_in_losses(const sheaf_part *part) {
    const sheaf_losses *kept = sheaf_exchange_losses(part->exchange);
    int64_t workers = part->options.job->workers;
    for (int worker = 0; kept && worker < workers; worker++) {
        int64_t first = 0;
        g_autoptr(GArray) losses = sheaf_losses_latest(kept, worker, &first);
        for (guint i = 0; i < losses->len; i++)
            sheaf_member_add_loss(part->member, (first + i - 1) * workers + worker,
                                  g_array_index(losses, double, i));
    }
}

bool sheaf_part_standing(const sheaf_part *part, Sheaf__Standing *standing) {
    if (!part->process || !sheaf_job_replays(part->options.job) ||
        !sheaf_process_standing(part->process, standing))
        return false;
    hand_in_losses(part);
    return true;
}

static bool start_afresh(sheaf_part *part, GError **error) {
    const sheaf_job *job = part->options.job;
    const Sheaf__JoinReply *start = part->start;
    g_autoptr(sheaf_variables) earlier = g_steal_pointer(&part->earlier);
    bool goes_on = start->generation == part->finished_generation + 1 &&
                   start->resumed_step == part->finished_step && !start->replay;
    if (!goes_on) g_clear_pointer(&earlier, sheaf_variables_free);
    drop_process(part);
    part->exchange = sheaf_exchange_new(&(sheaf_exchange_options){
        .layout = sheaf_job_layout(job),
        .self = part->options.index,
        .copy = part->options.copy,
        .clock = part->options.platform->clock,
        .peer_timeout = job->peer_timeout,
        .replays = sheaf_job_replays(job),
        .relaxed = sheaf_job_is_relaxed(job),
        .cached = sheaf_job_is_cached(job),
    });
    part->process = sheaf_process_new(&part->options, part->exchange, earlier, error);
    return part->process != NULL;
}

static bool run(sheaf_part *part, GError **error) {
    const Sheaf__JoinReply *start = part->start;
    bool goes_on = sheaf_process_goes_on(&part->options, start);
    if (goes_on && !part->process)
        return sheaf_fail(error, "the coordinator's reply does not fit the job");
    if (!goes_on && !start_afresh(part, error)) return false;
    part->finished_generation = 0;
    sheaf_relay_reporter relay = sheaf_relay_reporter_of(part->member, part->transport);
    sheaf_generation generation = {.number = start->generation,
                                   .step = start->resumed_step,
                                   .endpoints = start->endpoints,
                                   .states = start->states,
                                   .salt = start->salt};
    if (!sheaf_exchange_connect(part->exchange, part->transport, &generation, error) ||
        !sheaf_process_run(part->process, start, &relay.reporter, &part->outcome, error))
        return false;
    if (part->process->is_filling) return true;
    part->finished_generation = start->generation;
    part->finished_step = part->outcome.steps;
    return true;
}

gpointer sheaf_part_run(gpointer part) {
    sheaf_part *p = part;
    sheaf__finish_request__init(&p->outcome);
    if (!run(p, &p->failure)) sheaf_member_interrupt(p->member);
    return NULL;
}
