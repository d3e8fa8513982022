#include "ps/serve.h"

static bool train(sheaf_server *server, const sheaf_round *round, GError **error) {
    if (round->wishes & SHEAF_WISH_SAVE && !server->save(server->data, server->applied, error))
        return false;
    server->begun = round->step;
    return sheaf_executor_step(server->train, NULL, NULL, error);
}

bool sheaf_serve(sheaf_server *server, GError **error) {
    if (!server->primed && !sheaf_executor_prime(server->train, NULL, error)) return false;
    server->primed = true;
    if (server->begun > server->applied && !sheaf_executor_continue(server->train, error))
        return false;
    for (sheaf_round round;;) {
        server->applied = server->begun;
        if (!sheaf_exchange_follow(server->exchange, &round, error)) return false;
        if (round.kind == SHEAF_ROUND_FINISH) return true;
        if (round.kind == SHEAF_ROUND_TRAIN
                ? !train(server, &round, error)
                : !sheaf_executor_step(server->evaluate, NULL, NULL, error))
            return false;
    }
}

bool sheaf_server_standing(const sheaf_server *server, Sheaf__Standing *standing) {
    if (!server->primed) return false;
    sheaf__standing__init(standing);
    standing->earliest = sheaf_exchange_earliest(server->exchange);
    standing->applied = server->applied;
    standing->begun = server->begun;
    return true;
}

int64_t sheaf_replay_step(Sheaf__Standing *const *standings, int servers, int64_t recorded) {
    int64_t earliest = 0;
    int64_t step = recorded;
    for (int i = 0; i < servers; i++) {
        if (!standings[i]) return -1;
        earliest = MAX(earliest, standings[i]->earliest);
        step = MIN(step, standings[i]->applied);
    }
    return step >= earliest ? step : -1;
}
