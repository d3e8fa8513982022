#include "rpc/exchange.h"

#include "tests/support/pair.h"

TEST(bundles_of_any_size_arrive_whole_both_ways) {
    for (int encrypt = 0; encrypt < 2; encrypt++) {
        pair *p = connected_pair(encrypt);
        for (int64_t count = 1; count < 20000000; count *= 15) assert_round_trip(p, count);
    }
}

TEST(a_tensor_over_2_gb_arrives_whole) {
    if (!rounds(false, true)) skip();
    assert_round_trip(connected_pair(false), (1 << 29) + 1000);
}

TEST(a_wait_ends_with_the_name_of_a_peer_that_has_gone) {
    pair *p = connected_pair(false);
    assert_round_trip(p, 1);
    sheaf_transport_free(g_steal_pointer(&p->sockets[1]));
    assert_fails(p->at[0]->wait(p->at[0], &error) >= 0, "lost the connection to server:0");
}

TEST(a_peer_that_never_dials_is_named) {
    pair *p = new_pair(false);
    sheaf_layout layout = {.workers = 1, .servers = 1};
    g_autoptr(sheaf_exchange) server = sheaf_exchange_new(&(sheaf_exchange_options){
        .layout = layout, .self = 1, .clock = sheaf_system_clock(), .peer_timeout = 0.2});
    sheaf_rendezvous *at = sheaf_exchange_rendezvous(server);
    at->open(at, 0, &(sheaf_link){.peer = sheaf_layout_owner(layout, 0)});
    assert_fails(sheaf_exchange_connect(server, p->sockets[1],
                                        &(sheaf_generation){.number = 1, .endpoints = p->endpoints},
                                        &error),
                 text("was not reached at %s by worker:0", p->endpoints[1]));
}

TEST(a_wait_can_be_interrupted) {
    pair *p = connected_pair(false);
    p->interrupted = true;
    assert_fails(p->at[1]->wait(p->at[1], &error) >= 0, "interrupted");
}

/* It claims to be worker 0 of the same generation, and sends what would break the exchange. */
static void intrude(pair *p, sheaf_access access) {
    sheaf_socket_options options = {.layout = {.workers = 1, .servers = 1},
                                    .address = "127.0.0.1:0",
                                    .access = access,
                                    .peer_timeout = 30,
                                    .interrupted = &p->interrupted};
    g_autoptr(sheaf_transport) stranger = must(sheaf_socket_new(&options, &error));
    must(stranger->connect(stranger, &(sheaf_generation){.number = 1, .endpoints = p->endpoints},
                           (bool[]){false, true}, &error));
    static sheaf_outgoing junk = {{"junk", 4}, 4, 0};
    stranger->send(stranger, 1, &junk);
    sheaf_parcel *parcel = keep(sheaf_parcel_new(), sheaf_parcel_free);
    g_autoptr(GError) refusal = NULL;
    for (int tries = 0; stranger->receive(stranger, parcel, &refusal) == SHEAF_TRANSPORT_QUIET;
         tries++)
        expect(tries < 200, "the stranger is still connected");
    assert_contains(refusal->message, "lost the connection");
}

TEST(a_peer_without_the_secret_is_cut_off_and_the_job_goes_on) {
    for (int encrypt = 0; encrypt < 2; encrypt++) {
        pair *p = new_pair(encrypt);
        intrude(p, (sheaf_access){"a guess", encrypt});
        intrude(p, (sheaf_access){"a guess", !encrypt});
        connect_pair(p);
        assert_round_trip(p, 5);
    }
}

TEST_MAIN(CASE(bundles_of_any_size_arrive_whole_both_ways), CASE(a_tensor_over_2_gb_arrives_whole),
          CASE(a_wait_ends_with_the_name_of_a_peer_that_has_gone),
          CASE(a_peer_that_never_dials_is_named), CASE(a_wait_can_be_interrupted),
          CASE(a_peer_without_the_secret_is_cut_off_and_the_job_goes_on))
