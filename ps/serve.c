#include "ps/serve.h"

bool sheaf_serve(const sheaf_server *server, int64_t *steps, GError **error) {
    if (!sheaf_executor_prime(server->train, NULL, error)) return false;
    for (sheaf_round round; sheaf_exchange_follow(server->exchange, &round, error);) {
        *steps = round.step;
        if (round.kind == SHEAF_ROUND_FINISH) return true;
        sheaf_executor *part = round.kind == SHEAF_ROUND_TRAIN ? server->train : server->evaluate;
        if (round.kind == SHEAF_ROUND_SAVE ? !server->save(server->data, round.step, error)
                                           : !sheaf_executor_step(part, NULL, NULL, error))
            return false;
    }
    return false;
}
