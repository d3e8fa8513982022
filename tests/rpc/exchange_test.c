#include "rpc/exchange.h"

#include "rpc/cipher.h"
#include "tests/support/pair.h"

TEST(bundles_of_any_size_arrive_whole_both_ways) {
    for (int way = 0; way < WAYS; way++) {
        pair *p = connected_pair(way);
        assert_round_trip(p, 1);
        for (int64_t count = 1; count < 20000000; count *= 15) assert_round_trip(p, count);
    }
}

TEST(a_tensor_over_2_gb_arrives_whole) {
    if (!rounds(false, true)) skip();
    for (int way = OVER_TCP; way <= SHARING; way++) {
        pair *p = connected_pair(way);
        assert_round_trip(p, 1);
        assert_round_trip(p, (1 << 29) + 1000);
    }
}

TEST(a_wait_ends_with_the_name_of_a_peer_that_has_gone) {
    for (int way = 0; way < WAYS; way++) {
        pair *p = connected_pair(way);
        assert_round_trip(p, 1);
        sheaf_transport_free(g_steal_pointer(&p->sockets[1]));
        assert_fails(p->at[0]->wait(p->at[0], &error) >= 0, "lost the connection to server:0");
    }
}

static void outgoing_free(sheaf_outgoing *outgoing) {
    sheaf_outgoing_clear(outgoing);
    g_free(outgoing);
}

static sheaf_outgoing *send_bytes(pair *p, sheaf_outgoing *frame, char filling, size_t size) {
    p->sockets[0]->reserve(p->sockets[0], frame, size);
    memset(frame->data, filling, size);
    p->sockets[0]->send(p->sockets[0], 1, frame);
    return frame;
}

static sheaf_parcel *next_parcel(const pair *p, GError **error) {
    sheaf_parcel *parcel = keep(sheaf_parcel_new(), sheaf_parcel_free);
    int sender = SHEAF_TRANSPORT_QUIET;
    for (int tries = 0; sender == SHEAF_TRANSPORT_QUIET && tries < 200; tries++)
        sender = p->sockets[1]->receive(p->sockets[1], parcel, error);
    return sender ? NULL : parcel;
}

TEST(a_shared_frame_stays_whole_until_its_receiver_lets_go) {
    sheaf_outgoing *frame = keep(g_malloc0(sizeof *frame), outgoing_free);
    pair *p = connected_pair(SHARING);
    assert_round_trip(p, 1);
    for (size_t size = 5000; size < 500000; size *= 3) {
        send_bytes(p, frame, (char)size, size);
        sheaf_parcel *parcel = must(next_parcel(p, &error));
        assert_non_null(parcel->block);
        assert_memory_equal(parcel->data, frame->data, size);
        assert_true(sheaf_outgoing_is_read(frame));
        sheaf_parcel_empty(parcel);
        assert_false(sheaf_outgoing_is_read(frame));
    }
    send_bytes(p, frame, 'x', 9000);
    const sheaf_parcel *held = must(next_parcel(p, &error));
    sheaf_transport_free(g_steal_pointer(&p->sockets[0]));
    assert_false(sheaf_outgoing_is_read(frame));
    pair *next = connected_pair(SHARING);
    assert_round_trip(next, 1);
    send_bytes(next, frame, 'y', 9000);
    assert_int_equal(*(const char *)must(next_parcel(next, &error))->data, 'y');
    assert_int_equal(((const char *)held->data)[8999], 'x');
}

TEST(a_frame_of_a_sender_that_has_gone_is_a_lost_connection) {
    sheaf_outgoing *frame = keep(g_malloc0(sizeof *frame), outgoing_free);
    pair *p = connected_pair(SHARING);
    assert_round_trip(p, 1);
    send_bytes(p, frame, 'x', 9000);
    g_usleep(300000);
    sheaf_transport_free(g_steal_pointer(&p->sockets[0]));
    assert_fails(next_parcel(p, &error), "lost the connection to worker:0");
}

TEST(a_message_under_another_generations_key_is_refused) {
    pair *p = new_pair(ENCRYPTED);
    sheaf_generation generation = generation_of(p);
    must(sheaf_exchange_connect(p->ends[0], p->sockets[0], &generation, &error));
    generation.salt = "pepper";
    assert_fails(sheaf_exchange_connect(p->ends[1], p->sockets[1], &generation, &error),
                 "damaged or forged");
}

TEST(a_sealed_part_hides_its_bytes_and_shows_any_change) {
    sheaf_key key = sheaf_access_key(&(sheaf_access){"secret", true}, "test");
    sheaf_cipher *cipher = keep(must(sheaf_cipher_new(&key, &error)), sheaf_cipher_free);
    for (size_t size = 16; size < 300; size += 7) {
        char plain[300] = {0}, sealed[300 + SHEAF_TAG_BYTES];
        sheaf_nonce nonce = {.sender = 3, .part = size};
        for (int change = 0; change < 3; change++) {
            size_t left = size + SHEAF_TAG_BYTES;
            sheaf_cipher_seal(cipher, nonce, plain, size, sealed);
            assert_memory_not_equal(sealed, plain, size);
            if (change == 0) sealed[random_below((int)left)] ^= 4;
            nonce.part += change == 1;
            assert_int_equal(sheaf_cipher_open(cipher, nonce, sealed, &left), change == 2);
        }
        assert_memory_equal(sealed, plain, size);
    }
}

TEST(a_peer_that_never_dials_is_named) {
    pair *p = new_pair(OVER_TCP);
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
    pair *p = connected_pair(OVER_TCP);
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
    sheaf_generation generation = generation_of(p);
    must(stranger->connect(stranger, &generation, (bool[]){false, true}, &error));
    static sheaf_outgoing junk = {.data = "junk", .size = 4};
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
          CASE(a_shared_frame_stays_whole_until_its_receiver_lets_go),
          CASE(a_frame_of_a_sender_that_has_gone_is_a_lost_connection),
          CASE(a_message_under_another_generations_key_is_refused),
          CASE(a_sealed_part_hides_its_bytes_and_shows_any_change),
          CASE(a_peer_that_never_dials_is_named), CASE(a_wait_can_be_interrupted),
          CASE(a_peer_without_the_secret_is_cut_off_and_the_job_goes_on))
