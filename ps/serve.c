#include "ps/serve.h"

#include "graph/models/models.h"

static bool train(sheaf_server *server, const sheaf_round *round, GError **error) {
    if (round->asks & SHEAF_ASK_SAVE && server->save &&
        !server->save(server->data, server->applied, error))
        return false;
    server->begun = round->step;
    if (!sheaf_executor_step(server->train, NULL, NULL, error)) return false;
    return !server->updated || server->updated(server->data, round->step, error);
}

static bool refill(sheaf_server *server, GError **error) {
    server->refilled = server->applied + 1;
    server->refilling = true;
    return sheaf_executor_prime(server->train, NULL, error);
}

static bool take_part(sheaf_server *server, const sheaf_round *round, GError **error) {
    switch (round->kind) {
    case SHEAF_ROUND_TRAIN:
        return train(server, round, error);
    case SHEAF_ROUND_REFILL:
        return refill(server, error);
    case SHEAF_ROUND_SAVE:
        return !server->save || server->save(server->data, server->applied, error);
    default:
        return sheaf_executor_step(server->evaluate, NULL, NULL, error);
    }
}

bool sheaf_serve(sheaf_server *server, GError **error) {
    if (!server->primed && !sheaf_executor_prime(server->train, NULL, error)) return false;
    server->primed = true;
    bool midway = server->begun > server->applied || server->refilling;
    if (midway && !sheaf_executor_continue(server->train, error)) return false;
    for (sheaf_round round;;) {
        server->applied = server->begun;
        server->refilling = false;
        if (!sheaf_exchange_follow(server->exchange, &round, error)) return false;
        if (round.kind == SHEAF_ROUND_FINISH) return true;
        if (!take_part(server, &round, error)) return false;
    }
}

static bool take_action(sheaf_server *server, sheaf_mailbox *mailbox, sheaf_server_action action,
                        GError **error) {
    sheaf_mailbox_show(mailbox, action.frames);
    server->applied = action.step;
    if (action.kind == SHEAF_ACTION_SAVE) return server->save(server->data, action.step, error);
    if (action.kind == SHEAF_ACTION_ANSWER) {
        sheaf_exchange_tell(server->exchange, action.deal, action.last_step);
        return sheaf_executor_prime(server->train, NULL, error);
    }
    int64_t step = server->inherited_steps + action.step;
    const sheaf_feed feeds[] = {
        {SHEAF_INPUT_STEP, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &step)},
        {SHEAF_INPUT_EXAMPLES, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &action.examples)},
        {0}};
    if (!sheaf_executor_finish(server->train, feeds, error)) return false;
    return !server->updated || server->updated(server->data, action.step, error);
}

static bool catch_up(sheaf_server *server, sheaf_mailbox *mailbox, sheaf_consistency *rules,
                     int workers, GError **error) {
    for (;;) {
        for (int w = 0; w < workers; w++) {
            g_autoptr(GBytes) frame =
                sheaf_consistency_awaits(rules, w) ? sheaf_mailbox_collect(mailbox, w) : NULL;
            if (frame && !sheaf_consistency_accept(rules, w, frame, error)) return false;
        }
        sheaf_server_action action = sheaf_consistency_next(rules);
        if (action.kind == SHEAF_ACTION_NONE) return true;
        if (!take_action(server, mailbox, action, error)) return false;
    }
}

bool sheaf_serve_relaxed(sheaf_server *server, sheaf_mailbox *mailbox, sheaf_consistency *rules,
                         int workers, GError **error) {
    for (sheaf_round round;;) {
        if (!catch_up(server, mailbox, rules, workers, error) ||
            !sheaf_exchange_listen(server->exchange, server->applied, &round, error))
            return false;
        if (round.kind == SHEAF_ROUND_FINISH) return true;
        if (round.kind == SHEAF_ROUND_EVALUATE &&
            !sheaf_executor_step(server->evaluate, NULL, NULL, error))
            return false;
    }
}

bool sheaf_server_standing(const sheaf_server *server, Sheaf__Standing *standing) {
    if (!server->primed) return false;
    sheaf__standing__init(standing);
    standing->earliest = sheaf_exchange_earliest(server->exchange);
    standing->applied = server->applied;
    standing->begun = MAX(server->begun, server->refilled);
    return true;
}
