#include "tests/support/pair.h"

static void pair_free(pair *p) {
    for (int i = 0; i < 2; i++) {
        sheaf_transport_free(p->sockets[i]);
        sheaf_exchange_free(p->ends[i]);
    }
    g_free(p);
}

pair *new_pair(int way) {
    pair *p = keep(g_malloc0(sizeof *p), pair_free);
    sheaf_layout layout = {.workers = 1, .servers = 1};
    for (int i = 0; i < 2; i++) {
        sheaf_socket_options options = {.layout = layout,
                                        .self = i,
                                        .address = "127.0.0.1:0",
                                        .access = {"secret", way & ENCRYPTED},
                                        .shares_memory = way & SHARING,
                                        .peer_timeout = 60,
                                        .interrupted = &p->interrupted};
        p->sockets[i] = must(sheaf_socket_new(&options, &error));
        p->endpoints[i] = text("%s", p->sockets[i]->endpoint);
        p->ends[i] = sheaf_exchange_new(&(sheaf_exchange_options){
            .layout = layout, .self = i, .clock = sheaf_system_clock(), .peer_timeout = 30});
        p->at[i] = sheaf_exchange_rendezvous(p->ends[i]);
        p->channel[i] =
            p->at[i]->open(p->at[i], 0, &(sheaf_link){.peer = sheaf_layout_owner(layout, !i)});
    }
    return p;
}

sheaf_generation generation_of(const pair *p) {
    return (sheaf_generation){.number = 1, .endpoints = p->endpoints, .salt = "salt"};
}

pair *connect_pair(pair *p) {
    sheaf_generation generation = generation_of(p);
    for (int i = 0; i < 2; i++)
        must(sheaf_exchange_connect(p->ends[i], p->sockets[i], &generation, &error));
    return p;
}

void assert_round_trip(pair *p, int64_t count) {
    g_autofree int32_t *values = g_malloc((size_t)count * sizeof *values);
    sheaf_exchange_begin(p->ends[0], SHEAF_ROUND_TRAIN, ++p->step, 0);
    for (int from = 0; from < 2; from++) {
        for (int32_t i = 0; i < count; i++) values[i] = i ^ from;
        sheaf_tensor tensor = sheaf_tensor_of(SHEAF_TYPE(SHEAF_I32, count), values);
        sheaf_rendezvous *to = p->at[!from];
        sheaf_round round;
        p->at[from]->send(p->at[from], p->channel[from], &tensor, 1, NULL);
        if (from)
            assert_int_equal(to->wait(to, NULL), p->channel[0]);
        else
            must(sheaf_exchange_follow(p->ends[1], &round, &error));
        must(to->take(to, p->channel[!from], &tensor, 1, &error));
        assert_int_equal(tensor.count, count);
        assert_true(!memcmp(tensor.data, values, sheaf_tensor_bytes(&tensor)));
    }
}
