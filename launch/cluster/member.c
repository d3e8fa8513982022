/* A worker or a server of a larger job: it joins, connects, runs and reports. */
#include "rpc/member.h"

#include "launch/cluster/node.h"
#include "launch/cluster/process.h"

typedef struct {
    sheaf_reporter reporter;
    sheaf_member *member;
} relay;

static bool stepped(sheaf_reporter *self, double loss, GError **error) {
    sheaf_member_add_loss(((relay *)self)->member, loss);
    return sheaf_member_check(((relay *)self)->member, error);
}

static bool evaluated(sheaf_reporter *self, Sheaf__Evaluation *share, GError **error) {
    return sheaf_member_report(((relay *)self)->member, share, error);
}

static bool saved(sheaf_reporter *self, Sheaf__SavedRequest *shard, GError **error) {
    return sheaf_member_saved(((relay *)self)->member, shard, error);
}

static unsigned saves_requested(sheaf_reporter *self) {
    return sheaf_member_saves_requested(((relay *)self)->member);
}

static bool stop_requested(sheaf_reporter *self) {
    return sheaf_member_stop_requested(((relay *)self)->member);
}

/* The coordinator hears of a failure before this process's socket closes, and so before any peer
 * can report the loss of it. */
static bool run_joined(const sheaf_process *process, sheaf_member *member, char *const *endpoints,
                       GError **error) {
    relay r = {{stepped, evaluated, saved, stop_requested, saves_requested}, member};
    Sheaf__FinishRequest outcome = SHEAF__FINISH_REQUEST__INIT;
    g_autoptr(GError) failure = NULL;
    if (!sheaf_exchange_connect(process->exchange, endpoints, &failure) ||
        !sheaf_process_run(process, &r.reporter, &outcome, &failure))
        outcome.failure = failure->message;
    outcome.bad_input = g_error_matches(failure, SHEAF_ERROR, SHEAF_ERROR_INPUT);
    if (!sheaf_member_finish(member, &outcome, error)) return false;
    if (!failure) return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

bool sheaf_run_member(const sheaf_job *job, const char *folder, int index, const char *coordinator,
                      GError **error) {
    sheaf_layout layout = sheaf_job_layout(job);
    g_autoptr(sheaf_member) member = sheaf_member_new(coordinator, index, job->peer_timeout);
    sheaf_socket_options options = {layout,
                                    index,
                                    SHEAF_LOOPBACK,
                                    job->join_timeout,
                                    job->peer_timeout,
                                    sheaf_member_lost(member)};
    g_autoptr(sheaf_exchange) exchange = sheaf_exchange_new(&options, error);
    g_autoptr(sheaf_process) process =
        exchange ? sheaf_process_new(job, folder, index, exchange, error) : NULL;
    if (!process) return false;
    g_auto(GStrv) endpoints = sheaf_member_join(
        member, process->fingerprint, sheaf_exchange_endpoint(exchange), sheaf_layout_size(layout),
        job->join_timeout + job->peer_timeout, &process->resumed, error);
    return endpoints && run_joined(process, member, endpoints, error);
}
