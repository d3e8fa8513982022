#include "rpc/mailbox.h"

#include <string.h>

struct sheaf_mailbox {
    sheaf_rendezvous rendezvous;
    sheaf_exchange *exchange;
    sheaf_rendezvous *wire;
    /* The exchange's channels. This one's are numbered alike: each lane's Recv, then its Send. */
    int *channels;
    GBytes *const *shown;
};

static int open_channel(sheaf_rendezvous *self, int program, const sheaf_link *link) {
    const sheaf_mailbox *m = (sheaf_mailbox *)self;
    int channel = 2 * link->lane + link->delayed;
    m->channels[channel] = m->wire->open(m->wire, program, link);
    return channel;
}

static void send_bundle(sheaf_rendezvous *self, int channel, const sheaf_tensor *tensors, int count,
                        sheaf_pool *pool) {
    const sheaf_mailbox *m = (sheaf_mailbox *)self;
    if (m->shown[channel / 2]) m->wire->send(m->wire, m->channels[channel], tensors, count, pool);
}

static bool has_arrived(sheaf_rendezvous *self G_GNUC_UNUSED, int channel G_GNUC_UNUSED) {
    return true;
}

static bool take_bundle(sheaf_rendezvous *self, int channel, sheaf_tensor *tensors, int count,
                        GError **error) {
    GBytes *frame = ((sheaf_mailbox *)self)->shown[channel / 2];
    memset(tensors, 0, (size_t)count * sizeof *tensors);
    return !frame || sheaf_frame_decode(g_bytes_get_data(frame, NULL), g_bytes_get_size(frame),
                                        tensors, count, error);
}

sheaf_mailbox *sheaf_mailbox_new(sheaf_exchange *exchange, int workers) {
    sheaf_mailbox *m = g_new(sheaf_mailbox, 1);
    *m = (sheaf_mailbox){.rendezvous = {open_channel, send_bundle, has_arrived, NULL, take_bundle},
                         .exchange = exchange,
                         .wire = sheaf_exchange_rendezvous(exchange),
                         .channels = g_new0(int, 2 * (size_t)workers)};
    return m;
}

void sheaf_mailbox_free(sheaf_mailbox *mailbox) {
    if (!mailbox) return;
    g_free(mailbox->channels);
    g_free(mailbox);
}

sheaf_rendezvous *sheaf_mailbox_rendezvous(sheaf_mailbox *mailbox) {
    return &mailbox->rendezvous;
}

GBytes *sheaf_mailbox_collect(sheaf_mailbox *mailbox, int worker) {
    return sheaf_exchange_collect(mailbox->exchange, mailbox->channels[2 * (size_t)worker]);
}

void sheaf_mailbox_show(sheaf_mailbox *mailbox, GBytes *const *frames) {
    mailbox->shown = frames;
}
