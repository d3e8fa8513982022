#include "ps/serve.h"

bool sheaf_serve(sheaf_exchange *exchange, sheaf_executor *train, sheaf_executor *evaluate,
                 int64_t *steps, GError **error) {
    if (!sheaf_executor_prime(train, NULL, error)) return false;
    for (sheaf_round round; sheaf_exchange_follow(exchange, &round, error);) {
        *steps = round.step;
        if (round.kind == SHEAF_ROUND_FINISH) return true;
        if (!sheaf_executor_step(round.kind == SHEAF_ROUND_TRAIN ? train : evaluate, NULL, NULL,
                                 error))
            return false;
    }
    return false;
}
