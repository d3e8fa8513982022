/* A worker's or a server's side of the control plane. A thread of its own sends heartbeats and
 * progress, so neither a long step nor a slow coordinator holds up the other.
 *
 * A call is repeated until it is answered or refused. It is the member's supervisor that decides
 * when the coordinator is lost, and then ends the member. */
#pragma once

#include <stdatomic.h>

#include "base/storage.h"
#include "graph/ir/layout.h"
#include "rpc/control.h"
#include "rpc/transport.h"

typedef struct {
    sheaf_control_client *client; /* which the member takes over */
    const char *coordinator;      /* its address, for messages */
    sheaf_clock *clock;
    sheaf_storage *storage; /* whose stalls it reports */
    uint64_t session;
    sheaf_owner owner;
    uint32_t incarnation;
    double peer_timeout;
    const atomic_int *signal; /* the signal that has asked it to stop; may be NULL */
} sheaf_member_options;

typedef struct sheaf_member sheaf_member;

sheaf_member *sheaf_member_new(const sheaf_member_options *options);
void sheaf_member_free(sheaf_member *member);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_member, sheaf_member_free)

/* Leaves its generation, and waits for the whole job to join the next, unless the reply has a new
 * assignment. The caller frees the reply. */
Sheaf__JoinReply *sheaf_member_join(sheaf_member *member, Sheaf__JoinRequest *request,
                                    GError **error);

/* Set once the generation is over, or the coordinator has refused a call. */
const atomic_bool *sheaf_member_interrupted(const sheaf_member *member);
/* Ends the generation for all its threads. */
void sheaf_member_interrupt(sheaf_member *member);
/* Fails, with the reason, once the member is interrupted. */
bool sheaf_member_check(sheaf_member *member, GError **error);

bool sheaf_member_stop_requested(const sheaf_member *member);
unsigned sheaf_member_saves_requested(const sheaf_member *member);

/* Where early stopping has ended the job, or 0. It is known once that evaluation is reported. */
int64_t sheaf_member_last_step(const sheaf_member *member);

/* Gives the step since which the shard must have the changes, or 0 for all. */
int64_t sheaf_member_saving(sheaf_member *member, Sheaf__SavingRequest *notice);
/* Whether some member was writing a shard when the coordinator last answered. */
bool sheaf_member_is_writing(const sheaf_member *member);
/* Any thread may call this. */
void sheaf_member_saved(sheaf_member *member, Sheaf__SavedRequest *shard);

/* Notes a slice's loss for the next heartbeat. A server does so for a worker that may be lost. */
void sheaf_member_add_loss(sheaf_member *member, int64_t ticket, double loss);
/* Takes over a share of progressive scores, to go with the next heartbeat. */
void sheaf_member_add_scores(sheaf_member *member, Sheaf__Evaluation *share);
/* Notes for the next heartbeat that the model of this step is sound. */
void sheaf_member_note_checked(sheaf_member *member, int64_t step);
/* Takes over an endpoint's latest usage, to go with the next heartbeat. */
void sheaf_member_note_usage(sheaf_member *member, Sheaf__Usage *usage);

/* The next two wait for other processes, which may in turn be waiting for a message of this one's
 * that was lost. So they are also interrupted when the `transport` loses a connection. */

/* Sends the losses noted so far and the evaluation, and waits until all workers have. */
bool sheaf_member_report(sheaf_member *member, Sheaf__Evaluation *evaluation,
                         sheaf_transport *transport, GError **error);

/* Reports the outcome. After a success it waits until every process has finished, since peers may
 * still be sending to this one. `transports` ends with NULL. */
bool sheaf_member_finish(sheaf_member *member, Sheaf__FinishRequest *outcome,
                         sheaf_transport *const *transports, GError **error);

/* Seconds between heartbeats, and of silence after which a process counts as lost. The latter
 * leaves time to end the job within the timeout. */
double sheaf_heartbeat_interval(double peer_timeout);
double sheaf_silence_limit(double peer_timeout);

/* Seconds to wait for one answer. Several fit in the silence limit, so that suspending the whole
 * job costs one try. */
double sheaf_call_timeout(double peer_timeout);

/* The pause between polls for something that should happen soon. It starts from 0 and grows. */
double sheaf_next_pause(double pause, double peer_timeout);
