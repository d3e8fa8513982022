/* The coordinator's loop: it serves the control plane and watches its crew. */
#include <string.h>

#include "launch/cluster/crew.h"
#include "launch/cluster/node.h"
#include "launch/cluster/roster.h"
#include "rpc/socket.h"

#define POLL_SECONDS 0.05
#define EXIT_POLL_SECONDS 0.002

typedef struct {
    sheaf_control_server *server;
    sheaf_roster *roster;
    sheaf_crew *crew;
} coordinator;

static double seconds_now(void) {
    return (double)g_get_monotonic_time() / 1e6;
}

static bool serve_for(const coordinator *c, double seconds, GError **error) {
    double until = seconds_now() + seconds;
    bool finished = sheaf_roster_outcomes(c->roster);
    while (seconds_now() < until && (finished || !sheaf_roster_outcomes(c->roster))) {
        sheaf_request *request = sheaf_control_server_next(c->server, until - seconds_now());
        if (request && !sheaf_roster_handle(c->roster, request, error)) return false;
    }
    return true;
}

/* A peer may report that it lost a child before that child is collected. How the child ended says
 * more. */
static bool poll_once(const coordinator *c, GError **error) {
    g_autoptr(GError) reported = NULL;
    if (serve_for(c, POLL_SECONDS, &reported)) return c->crew->check(c->crew, error);
    if (!strstr(reported->message, SHEAF_LOST_CONNECTION) || c->crew->check(c->crew, error))
        g_propagate_error(error, g_steal_pointer(&reported));
    return false;
}

static bool supervise(const coordinator *c, const sheaf_requests *requests, GError **error) {
    unsigned saves = 0;
    for (double then = seconds_now(); !sheaf_roster_outcomes(c->roster);) {
        if (atomic_load(&requests->stop)) sheaf_roster_stop(c->roster);
        for (; saves != atomic_load(&requests->saves); saves++)
            sheaf_roster_request_save(c->roster);
        if (!poll_once(c, error)) return false;
        /* Time in which this process was itself suspended says nothing about the others. */
        double now = seconds_now();
        if (!sheaf_roster_elapse(c->roster, MIN(now - then, 4 * POLL_SECONDS), error)) return false;
        then = now;
    }
    return true;
}

/* The model is saved by now, so a child that does not end well is only worth a warning. */
static void see_off(const coordinator *c, double patience) {
    g_autoptr(GError) error = NULL;
    for (double until = seconds_now() + patience;
         c->crew->running && seconds_now() < until && !error;)
        if (serve_for(c, EXIT_POLL_SECONDS, &error)) c->crew->check(c->crew, &error);
    if (error) sheaf_warn(error->message);
}

static void turn_away(const coordinator *c) {
    sheaf_roster_abandon(c->roster);
    while (!c->crew->killable && c->crew->running) {
        serve_for(c, EXIT_POLL_SECONDS, NULL);
        c->crew->check(c->crew, NULL);
    }
}

bool sheaf_run_coordinator(sheaf_journal *journal, bool in_process, const sheaf_requests *requests,
                           GError **error) {
    g_autoptr(sheaf_control_server) server = sheaf_control_server_new(SHEAF_LOOPBACK, error);
    if (!server) return false;
    g_autoptr(sheaf_roster) roster = sheaf_roster_new(journal);
    g_autoptr(sheaf_crew) crew = (in_process ? sheaf_threads_start : sheaf_children_start)(
        journal->job, journal->folder, sheaf_control_server_address(server), error);
    if (!crew) return false;
    coordinator c = {server, roster, crew};
    bool done = supervise(&c, requests, error) &&
                sheaf_journal_close(journal, sheaf_roster_outcomes(roster), error);
    if (done) see_off(&c, journal->job->peer_timeout);
    turn_away(&c);
    return done;
}
