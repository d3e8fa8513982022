#include "launch/coordinator/succession.h"

#include <inttypes.h>

bool sheaf_succession_count_restart(sheaf_succession *succession, const sheaf_job *job,
                                    const char *cause, sheaf_console *console, GError **error) {
    int64_t most = job->max_restarts;
    if (succession->restarts == most)
        return most
                   ? sheaf_fail(error,
                                "%s; that is one loss more than cluster.max_restarts (%" PRId64 ")",
                                cause, most)
                   : sheaf_fail(error, "%s", cause);
    sheaf_console_warn(console, "%s; recovering (restart %" PRId64 " of %" PRId64 ")", cause,
                       ++succession->restarts, most);
    return true;
}

void sheaf_succession_take_over(sheaf_succession *succession, sheaf_run *run) {
    if (succession->has_run) {
        succession->steps_repeated += MAX(succession->step - run->state.step, 0);
    } else {
        succession->earlier_recoveries = run->recoveries;
        succession->steps_repeated = run->steps_repeated;
    }
    succession->has_run = true;
    succession->step = run->state.step;
    run->recoveries = succession->earlier_recoveries + succession->restarts;
    run->steps_repeated = succession->steps_repeated;
}
