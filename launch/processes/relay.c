#include "launch/processes/relay.h"

typedef sheaf_relay_reporter relay;

static bool stepped(sheaf_reporter *self, int64_t ticket, double loss, GError **error) {
    sheaf_member_add_loss(((relay *)self)->member, ticket, loss);
    return sheaf_member_check(((relay *)self)->member, error);
}

static bool evaluated(sheaf_reporter *self, Sheaf__Evaluation *share, GError **error) {
    return sheaf_member_report(((relay *)self)->member, share, ((relay *)self)->transport, error);
}

static int64_t saving(sheaf_reporter *self, Sheaf__SavingRequest *notice) {
    return sheaf_member_saving(((relay *)self)->member, notice);
}

static bool is_writing(sheaf_reporter *self) {
    return sheaf_member_is_writing(((relay *)self)->member);
}

static bool saved(sheaf_reporter *self, Sheaf__SavedRequest *shard, GError **error G_GNUC_UNUSED) {
    sheaf_member_saved(((relay *)self)->member, shard);
    return true;
}

static unsigned saves_requested(sheaf_reporter *self) {
    return sheaf_member_saves_requested(((relay *)self)->member);
}

static bool stop_requested(sheaf_reporter *self) {
    return sheaf_member_stop_requested(((relay *)self)->member);
}

static int64_t last_step(sheaf_reporter *self) {
    return sheaf_member_last_step(((relay *)self)->member);
}

static void used(sheaf_reporter *self, Sheaf__Usage *usage) {
    sheaf_member_note_usage(((relay *)self)->member, usage);
}

static void scored(sheaf_reporter *self, Sheaf__Evaluation *share) {
    sheaf_member_add_scores(((relay *)self)->member, share);
}

static bool checked(sheaf_reporter *self, int64_t step, GError **error G_GNUC_UNUSED) {
    sheaf_member_note_checked(((relay *)self)->member, step);
    return true;
}

static bool waiting(sheaf_reporter *self, GError **error) {
    const relay *r = (relay *)self;
    return sheaf_member_check(r->member, error) && r->transport->check(r->transport, error);
}

static const sheaf_reporter relaying = {.stepped = stepped,
                                        .evaluated = evaluated,
                                        .saving = saving,
                                        .saved = saved,
                                        .is_writing = is_writing,
                                        .stop_requested = stop_requested,
                                        .saves_requested = saves_requested,
                                        .last_step = last_step,
                                        .used = used,
                                        .scored = scored,
                                        .checked = checked,
                                        .waiting = waiting};

sheaf_relay_reporter sheaf_relay_reporter_of(sheaf_member *member, sheaf_transport *transport) {
    return (relay){.reporter = relaying, .member = member, .transport = transport};
}
