#include "launch/plan/estimate.h"

enum { MOST_TRIAL_WORKERS = 8 };

/* What one more peer costs a process in a step, apart from its bytes. bench/scaling.py measures it.
 */
#define PEER_SECONDS 15e-6
/* The share of an Ethernet frame that is left beside the headers. */
#define PAYLOAD (1448.0 / 1514)

static const char *const names[SHEAF_LEGS] = {"workers", "network", "servers"};

bool sheaf_estimate_check(const sheaf_job *job, GError **error) {
    return (job->servers && job->stages == 1 && !job->placement[0] && !sheaf_job_is_relaxed(job)) ||
           sheaf_refuse(
               error,
               "--estimate is for synchronous jobs with servers, without stages or a placement");
}

int64_t sheaf_estimate_trial_workers(const sheaf_job *job) {
    return CLAMP(job->workers / job->servers, 1, MOST_TRIAL_WORKERS);
}

static const char *advice_on(const sheaf_job *job, sheaf_leg leg, double sending, double latency) {
    if (leg == SHEAF_ON_WORKERS) return "add workers";
    if (leg == SHEAF_ON_SERVERS) return "add servers, or raise train.batch";
    if (sending < 2 * latency) return "raise train.batch";
    if (job->workers > job->servers) return "add servers, whose links are the busy ones";
    return job->compression ? "raise train.batch"
                            : "raise train.batch, or try cluster.compression: bf16";
}

/* A server's work is in proportion to the workers that it has to itself, `load`. */
sheaf_estimate sheaf_estimate_of(const sheaf_job *job, const sheaf_costs *costs,
                                 sheaf_link_speed link) {
    double workers = (double)job->workers;
    double servers = (double)job->servers;
    double load = workers / servers;
    double sending =
        MAX(load, 1) * (costs->bytes_up + costs->bytes_down) * 8 / (link.gigabits * 1e9 * PAYLOAD);
    sheaf_estimate e = {
        .link = link,
        .seconds = {
            [SHEAF_ON_WORKERS] = costs->worker_seconds + (servers - 1) * PEER_SECONDS,
            [SHEAF_ON_LINKS] = sending + 2 * link.latency,
            [SHEAF_ON_SERVERS] = costs->server_seconds * load / (double)costs->workers +
                                 (workers - load) * PEER_SECONDS,
        }};
    for (sheaf_leg leg = 0; leg < SHEAF_LEGS; leg++) {
        e.step_seconds += e.seconds[leg];
        if (e.seconds[leg] > e.seconds[e.bottleneck]) e.bottleneck = leg;
    }
    e.examples_per_second = (double)job->train.batch / e.step_seconds;
    e.advice = advice_on(job, e.bottleneck, sending, link.latency);
    return e;
}

void sheaf_estimate_print(const sheaf_estimate *estimate, GString *out) {
    g_string_append_printf(out,
                           "\nEstimate, for one core a process and links of %g Gbit/s and %g ms:\n",
                           estimate->link.gigabits, estimate->link.latency * 1e3);
    for (sheaf_leg leg = 0; leg < SHEAF_LEGS; leg++)
        g_string_append_printf(out, "  %-8s %9.2f ms\n", names[leg], estimate->seconds[leg] * 1e3);
    g_string_append_printf(out,
                           "  %-8s %9.2f ms, or %.0f examples/s\nThe bottleneck is the %s; %s\n",
                           "a step", estimate->step_seconds * 1e3, estimate->examples_per_second,
                           names[estimate->bottleneck], estimate->advice);
}

json_t *sheaf_estimate_json(const sheaf_estimate *estimate) {
    json_t *seconds = json_pack("{s:f}", "step", estimate->step_seconds);
    for (sheaf_leg leg = 0; leg < SHEAF_LEGS; leg++)
        json_object_set_new(seconds, names[leg], json_real(estimate->seconds[leg]));
    return json_pack("{s:o, s:f, s:s, s:s}", "seconds", seconds, "examples_per_second",
                     estimate->examples_per_second, "bottleneck", names[estimate->bottleneck],
                     "advice", estimate->advice);
}
