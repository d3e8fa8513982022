#include "rpc/exchange.h"

#include "tests/support/test.h"

/* A worker and a server, with one channel between them. */
typedef struct {
    sheaf_exchange *ends[2];
    sheaf_rendezvous *at[2];
    int channel[2];
    atomic_bool cancelled;
} pair;

static void pair_free(pair *p) {
    for (int i = 0; i < 2; i++) sheaf_exchange_free(p->ends[i]);
    g_free(p);
}

static pair *connected_pair(void) {
    pair *p = keep(g_malloc0(sizeof *p), pair_free);
    sheaf_layout layout = {1, 1, false};
    char *endpoints[2];
    for (int i = 0; i < 2; i++) {
        sheaf_socket_options options = {layout, i, "127.0.0.1", 30, 30, &p->cancelled};
        p->ends[i] = must(sheaf_exchange_new(&options, &error));
        p->at[i] = sheaf_exchange_rendezvous(p->ends[i]);
        p->channel[i] =
            p->at[i]->open(p->at[i], 0, &(sheaf_link){.peer = sheaf_layout_label(layout, !i)});
        endpoints[i] = (char *)sheaf_exchange_endpoint(p->ends[i]);
    }
    for (int i = 0; i < 2; i++) must(sheaf_exchange_connect(p->ends[i], endpoints, &error));
    return p;
}

static void assert_carried(pair *p, int from, int64_t count) {
    int32_t *values = keep(g_malloc((size_t)count * sizeof *values), g_free);
    for (int32_t i = 0; i < count; i++) values[i] = i ^ from;
    sheaf_tensor tensor = sheaf_tensor_of(SHEAF_TYPE(SHEAF_I32, count), values);
    sheaf_rendezvous *to = p->at[!from];
    must(p->at[from]->send(p->at[from], p->channel[from], &tensor, 1, &error));
    assert_int_equal(to->wait(to, NULL), p->channel[!from]);
    must(to->take(to, p->channel[!from], &tensor, 1, &error));
    assert_int_equal(tensor.count, count);
    assert_true(!memcmp(tensor.data, values, sheaf_tensor_bytes(&tensor)));
}

TEST(bundles_of_any_size_arrive_whole_both_ways) {
    pair *p = connected_pair();
    for (int64_t count = 1; count < 20000000; count *= 15)
        for (int from = 0; from < 2; from++) assert_carried(p, from, count);
}

TEST(a_wait_ends_with_the_name_of_a_peer_that_has_gone) {
    pair *p = connected_pair();
    assert_carried(p, 1, 1);
    sheaf_exchange_free(g_steal_pointer(&p->ends[1]));
    assert_fails(p->at[0]->wait(p->at[0], &error) >= 0, "lost the connection to server:0");
}

TEST(a_wait_can_be_cancelled) {
    pair *p = connected_pair();
    p->cancelled = true;
    assert_fails(p->at[1]->wait(p->at[1], &error) >= 0, "cancelled");
}

TEST_MAIN(CASE(bundles_of_any_size_arrive_whole_both_ways),
          CASE(a_wait_ends_with_the_name_of_a_peer_that_has_gone), CASE(a_wait_can_be_cancelled))
