/* A worker and a server on real sockets, with one channel between them. */
#pragma once

#include "rpc/exchange.h"
#include "rpc/socket.h"
#include "tests/support/test.h"

typedef struct {
    sheaf_transport *sockets[2];
    char *endpoints[2];
    sheaf_exchange *ends[2];
    sheaf_rendezvous *at[2];
    int channel[2];
    int64_t step;
    atomic_bool interrupted;
} pair;

enum { OVER_TCP = 0, ENCRYPTED = 1, SHARING = 2, WAYS = 4 }; /* the middle two are bits */

pair *new_pair(int way);
sheaf_generation generation_of(const pair *p);
pair *connect_pair(pair *p);
#define connected_pair(way) connect_pair(new_pair(way))

/* Runs a step that carries `count` integers each way. */
void assert_round_trip(pair *p, int64_t count);
