/* A worker's or a server's side of the control plane. After it joins, a thread of its own sends
 * heartbeats and progress, so neither a long step nor a slow coordinator holds up the other. */
#pragma once

#include <stdatomic.h>

#include "rpc/control_client.h"

typedef struct sheaf_member sheaf_member;

sheaf_member *sheaf_member_new(const char *coordinator, int process, double peer_timeout);
void sheaf_member_free(sheaf_member *member);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_member, sheaf_member_free)

/* Waits for the whole job to join, and gives its `processes` endpoints, and the step to resume
 * after. */
GStrv sheaf_member_join(sheaf_member *member, uint64_t fingerprint, const char *endpoint,
                        int processes, double timeout, int64_t *resumed, GError **error);

/* Set once the coordinator has been silent for the peer timeout, or has refused a call. */
const atomic_bool *sheaf_member_lost(const sheaf_member *member);
/* Fails, with the reason, once that is so. */
bool sheaf_member_check(sheaf_member *member, GError **error);

bool sheaf_member_stop_requested(const sheaf_member *member);
unsigned sheaf_member_saves_requested(const sheaf_member *member);

bool sheaf_member_saved(sheaf_member *member, Sheaf__SavedRequest *shard, GError **error);

/* Notes the next step's loss for the next heartbeat. */
void sheaf_member_add_loss(sheaf_member *member, double loss);

/* Sends the losses noted so far, then the evaluation. */
bool sheaf_member_report(sheaf_member *member, Sheaf__Evaluation *evaluation, GError **error);

/* Reports the outcome. After a success it waits until every process has finished, since peers may
 * still be sending to this one. */
bool sheaf_member_finish(sheaf_member *member, Sheaf__FinishRequest *outcome, GError **error);

/* Seconds between heartbeats, and of silence after which a process counts as lost. The latter
 * leaves time to end the job within the timeout. */
double sheaf_heartbeat_interval(double peer_timeout);
double sheaf_silence_limit(double peer_timeout);
