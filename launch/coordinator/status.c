#include "launch/coordinator/status.h"

static void add_progress(Sheaf__StatusReply *reply, const sheaf_run *run) {
    const sheaf_progress *progress = &run->progress;
    reply->step = run->state.step;
    reply->total_steps = sheaf_progress_has_end(progress) ? progress->schedule.steps : 0;
    reply->epoch = sheaf_progress_epoch(progress, reply->step);
    reply->loss = progress->loss;
    reply->examples_per_second = progress->running ? sheaf_progress_rate(progress) : 0;
    reply->recoveries = (uint32_t)run->recoveries;
}

/* Says whether every part has been heard of, which it is once it has loaded its share. */
static bool add_rows(Sheaf__StatusReply *reply, const sheaf_monitor *monitor) {
    bool all_heard = true;
    for (int i = 0; i < sheaf_layout_size(monitor->layout); i++) {
        const Sheaf__Usage *usage = sheaf_monitor_primary(monitor, i);
        all_heard &= usage != NULL;
        reply->rows += sheaf_monitor_rows(monitor, i);
        reply->rows_read += usage ? usage->rows_read : 0;
    }
    return all_heard;
}

void sheaf_status_answer(sheaf_request *request, const char *state, const sheaf_run *run,
                         const sheaf_resizing *resizing) {
    const sheaf_job *job = resizing->setting->job;
    const sheaf_monitor *monitor = resizing->setting->monitor;
    Sheaf__StatusReply reply = SHEAF__STATUS_REPLY__INIT;
    reply.state = (char *)state;
    reply.workers = (uint32_t)job->workers;
    reply.servers = (uint32_t)job->servers;
    reply.wanted_workers = (uint32_t)resizing->wanted.workers;
    reply.wanted_servers = (uint32_t)resizing->wanted.servers;
    reply.resize_failure = resizing->failure ?: "";
    reply.copies = (uint32_t)sheaf_monitor_copies(monitor);
    reply.is_loaded = add_rows(&reply, monitor);
    if (run) add_progress(&reply, run);
    sheaf_owner_text straggler =
        sheaf_owner_name(sheaf_layout_owner(monitor->layout, MAX(monitor->straggler, 0)));
    if (monitor->straggler >= 0) reply.straggler = straggler.text;
    sheaf_request_reply(request, &reply.base);
}
