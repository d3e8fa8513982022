#include "graph/exec/executor.h"

#include <string.h>

#include "base/heap.h"
#include "base/pages.h"
#include "graph/exec/arena.h"
#include "graph/ir/walk.h"

#define LARGEST_TENSOR ((size_t)1 << 33)

typedef struct {
    const sheaf_node *node;
    sheaf_call call;
    const sheaf_extent *extents; /* each output's place in the arena */
    sheaf_buffer *buffers;       /* for each output that the arena does not hold */
    int channel;
    int pending; /* edges not yet done in this step */
} task;

struct sheaf_executor {
    sheaf_graph *part;
    bool is_twin; /* so it borrows its part, with the arena's plan and the nodes' users */
    sheaf_rendezvous *rendezvous;
    sheaf_timeline *timeline;
    sheaf_users *users;
    sheaf_arena *arena;
    char *memory; /* the arena's */
    task *tasks;
    sheaf_heap ready;
    int done;     /* nodes, in this step */
    int *waiting; /* by channel: the Recv that waits on it, or -1 */
    int n_channels;
    sheaf_buffer scratch;
    sheaf_phase only; /* the nodes of the other phase are skipped, unless it is SHEAF_BOTH */
    const sheaf_feed *now, *next;
    const sheaf_op *failed_op; /* of the node that failed in the latest step, if one did */
    char *failure;             /* what that node said */
};

static bool open_task(sheaf_executor *executor, task *t, sheaf_executor_options options,
                      GError **error) {
    const sheaf_node *node = t->node;
    g_assert(node->provider);
    t->buffers = g_new0(sheaf_buffer, (size_t)node->n_out + 1);
    t->call = (sheaf_call){
        .op = node->op,
        .attrs = node->attrs,
        .in = g_new0(sheaf_tensor, (size_t)node->n_in + 1),
        .out = g_new0(sheaf_tensor, (size_t)node->n_out + 1),
        .n_in = node->n_in,
        .n_out = node->n_out,
        .store = options.store,
        .pool = options.pool,
        .scratch = &executor->scratch,
    };
    for (int i = 0; i < node->n_out; i++) t->call.out[i].type = node->types[i];
    if (sheaf_node_is(node, SHEAF_OP_SEND | SHEAF_OP_RECV)) {
        g_assert(executor->rendezvous);
        t->channel =
            executor->rendezvous->open(executor->rendezvous, (int)options.program, &node->link);
        executor->n_channels = MAX(executor->n_channels, t->channel + 1);
    }
    if (node->op->open) node->op->open(&t->call);
    if (!t->call.error) return true;
    g_propagate_error(error, t->call.error);
    return false;
}

static bool open_tasks(sheaf_executor *executor, sheaf_executor_options options, GError **error) {
    const sheaf_graph *part = executor->part;
    executor->tasks = g_new0(task, (size_t)part->n_nodes + 1);
    executor->ready.items = g_new0(int64_t, (size_t)part->n_nodes + 1);
    executor->memory = sheaf_pages_new(executor->arena->bytes + 1, "the step's arena", error);
    if (!executor->memory) return false;
    for (int i = 0; i < part->n_nodes; i++) {
        executor->tasks[i].node = part->nodes[i];
        executor->tasks[i].extents = executor->arena->extents + executor->arena->first[i];
        if (!open_task(executor, &executor->tasks[i], options, error)) return false;
    }
    executor->waiting = g_new(int, (size_t)executor->n_channels + 1);
    return true;
}

sheaf_executor *sheaf_executor_new(sheaf_graph *part, sheaf_executor_options options,
                                   GError **error) {
    g_autoptr(sheaf_executor) executor = g_new0(sheaf_executor, 1);
    executor->part = part;
    executor->rendezvous = options.rendezvous;
    executor->timeline = options.timeline;
    executor->arena = sheaf_arena_plan(part, options.batch);
    executor->users = sheaf_users_new(part);
    return open_tasks(executor, options, error) ? g_steal_pointer(&executor) : NULL;
}

sheaf_executor *sheaf_executor_twin(const sheaf_executor *original, GError **error) {
    g_assert(!original->rendezvous);
    g_autoptr(sheaf_executor) twin = g_new(sheaf_executor, 1);
    *twin = (sheaf_executor){.part = original->part,
                             .is_twin = true,
                             .users = original->users,
                             .arena = original->arena};
    sheaf_executor_options options = {.store = original->tasks->call.store};
    return open_tasks(twin, options, error) ? g_steal_pointer(&twin) : NULL;
}

size_t sheaf_executor_arena_bytes(const sheaf_executor *executor) {
    return executor->arena->bytes;
}

void sheaf_executor_free(sheaf_executor *executor) {
    if (!executor) return;
    for (int i = 0; i < executor->part->n_nodes; i++) {
        task *t = &executor->tasks[i];
        for (int o = 0; o < t->call.n_out; o++) sheaf_buffer_clear(&t->buffers[o]);
        g_free(t->buffers);
        g_free(t->call.in);
        g_free(t->call.out);
    }
    sheaf_buffer_clear(&executor->scratch);
    sheaf_pages_free(executor->memory, executor->arena->bytes + 1);
    g_free(executor->failure);
    g_free(executor->waiting);
    g_free(executor->ready.items);
    g_free(executor->tasks);
    if (!executor->is_twin) {
        sheaf_arena_free(executor->arena);
        sheaf_users_free(executor->users);
        sheaf_graph_free(executor->part);
    }
    g_free(executor);
}

static bool feed(const sheaf_executor *executor, task *t, GError **error) {
    const sheaf_feed *given = t->node->phase == SHEAF_AHEAD ? executor->next : executor->now;
    while (given && given->name && strcmp(given->name, t->node->name) != 0) given++;
    if (!given || !given->name) return sheaf_refuse(error, "no value was given");
    if (!sheaf_type_fits(&given->tensor.type, &t->node->types[0]))
        return sheaf_refuse(error, "the value given has another type or shape");
    t->call.out[0] = given->tensor;
    return true;
}

static bool receive(const sheaf_executor *executor, task *t, GError **error) {
    sheaf_rendezvous *rendezvous = executor->rendezvous;
    if (!rendezvous->take(rendezvous, t->channel, t->call.out, t->call.n_out, error)) return false;
    for (int i = 0; i < t->call.n_out; i++) {
        const sheaf_tensor *got = &t->call.out[i];
        /* The priming bundle has gaps where the gradients will be. */
        bool optional = executor->only == SHEAF_AHEAD || executor->part->branches;
        if (got->data ? !sheaf_type_fits(&got->type, &t->node->types[i]) : !optional)
            return sheaf_fail(error, "%s sent a tensor of the wrong type or shape",
                              sheaf_owner_name(t->node->link.peer).text);
    }
    return true;
}

static bool in_untaken_branch(const task *t) {
    for (int i = 0; i < t->call.n_in; i++)
        if (!t->call.in[i].data && (!i || !sheaf_node_is(t->node, SHEAF_OP_JOINS))) return true;
    return false;
}

static bool compute(const sheaf_executor *executor, task *t, GError **error) {
    sheaf_call *call = &t->call;
    if (in_untaken_branch(t)) {
        for (int i = 0; i < call->n_out; i++) call->out[i].data = NULL;
        return true;
    }
    if (!t->node->op->shape(call, error)) return false;
    for (int i = 0; i < call->n_out; i++) {
        sheaf_tensor *out = &call->out[i];
        out->count = (size_t)sheaf_type_count(&out->type);
        if (out->count > LARGEST_TENSOR)
            return sheaf_refuse(error, "an output has over 2^33 elements");
        size_t bytes = sheaf_tensor_bytes(out);
        if (bytes < t->extents[i].bytes)
            out->data = executor->memory + t->extents[i].offset;
        else if (!sheaf_node_is(t->node, SHEAF_OP_VIEW))
            out->data = sheaf_buffer_reserve(&t->buffers[i], bytes);
    }
    t->node->kernel(call);
    if (!call->error) return true;
    g_propagate_error(error, g_steal_pointer(&call->error));
    return false;
}

static bool skipped(const sheaf_executor *executor, const task *t) {
    return executor->only != SHEAF_BOTH && t->node->phase != SHEAF_BOTH &&
           t->node->phase != executor->only;
}

/* A priming bundle has gaps for the rest of a step, whose last values may be of a batch that is
 * gone.
 */
static void leave_gaps(const sheaf_executor *executor, const task *send) {
    for (int i = 0; i < send->node->n_in; i++) {
        sheaf_value edge = send->node->edges[i];
        const task *source = &executor->tasks[edge.node];
        if (skipped(executor, source) && !source->node->op->open)
            send->call.in[i] = (sheaf_tensor){.type = source->node->types[edge.output]};
    }
}

static bool run_task(sheaf_executor *executor, task *t, GError **error) {
    const sheaf_node *node = t->node;
    if (skipped(executor, t) || node->op->open) return true;
    for (int i = 0; i < node->n_in; i++)
        t->call.in[i] = executor->tasks[node->edges[i].node].call.out[node->edges[i].output];
    if (sheaf_node_is(node, SHEAF_OP_SEND)) {
        if (executor->only == SHEAF_AHEAD) leave_gaps(executor, t);
        executor->rendezvous->send(executor->rendezvous, t->channel, t->call.in, node->n_in);
        return true;
    }
    if (sheaf_node_is(node, SHEAF_OP_RECV)) return receive(executor, t, error);
    GError *cause = NULL;
    if (sheaf_node_is(node, SHEAF_OP_INPUT) ? feed(executor, t, &cause)
                                            : compute(executor, t, &cause))
        return true;
    executor->failed_op = node->op;
    g_free(executor->failure);
    executor->failure = g_strdup(cause->message);
    g_propagate_prefixed_error(error, cause, "node \"%s\": ", node->name);
    return false;
}

/* Queues a node whose edges are done, unless it is a Recv whose bundle has yet to come. */
static void release(sheaf_executor *executor, int index) {
    const task *t = &executor->tasks[index];
    if (sheaf_node_is(t->node, SHEAF_OP_RECV) && !skipped(executor, t) &&
        !executor->rendezvous->arrived(executor->rendezvous, t->channel))
        executor->waiting[t->channel] = index;
    else
        sheaf_heap_push(&executor->ready, index);
}

static void wake(sheaf_executor *executor, int channel) {
    if (channel >= executor->n_channels || executor->waiting[channel] < 0 ||
        !executor->rendezvous->arrived(executor->rendezvous, channel))
        return;
    sheaf_heap_push(&executor->ready, executor->waiting[channel]);
    executor->waiting[channel] = -1;
}

static bool await_bundle(sheaf_executor *executor, GError **error) {
    while (!executor->ready.count) {
        double since = sheaf_now();
        int channel = executor->rendezvous->wait(executor->rendezvous, error);
        sheaf_timeline_note(executor->timeline, SHEAF_WAITING, since);
        if (channel < 0) return false;
        wake(executor, channel);
    }
    return true;
}

static bool trace_task(sheaf_executor *executor, task *t, GError **error) {
    sheaf_span_of_time span = {.activity = SHEAF_COMPUTING,
                               .op = t->node->op->name,
                               .node = t->node->name,
                               .start = sheaf_now()};
    bool done = run_task(executor, t, error);
    if (t->node->n_in && !skipped(executor, t)) sheaf_timeline_add(executor->timeline, span);
    return done;
}

static bool drain(sheaf_executor *executor, GError **error) {
    const sheaf_users *users = executor->users;
    bool traced = sheaf_timeline_wants_nodes(executor->timeline);
    for (; executor->done < executor->part->n_nodes; executor->done++) {
        if (!await_bundle(executor, error)) return false;
        int index = (int)sheaf_heap_pop(&executor->ready);
        if (!(traced ? trace_task : run_task)(executor, &executor->tasks[index], error))
            return false;
        for (int u = users->first[index]; u < users->first[index + 1]; u++)
            if (!--executor->tasks[users->node[u]].pending) release(executor, users->node[u]);
    }
    return true;
}

static bool drain_timed(sheaf_executor *executor, GError **error) {
    double since = sheaf_now();
    bool done = drain(executor, error);
    sheaf_timeline_note(executor->timeline, SHEAF_STEPPING, since);
    return done;
}

static bool run(sheaf_executor *executor, sheaf_phase only, const sheaf_feed *now,
                const sheaf_feed *next, GError **error) {
    executor->only = only;
    executor->failed_op = NULL;
    executor->now = now;
    executor->next = next;
    executor->ready.count = executor->done = 0;
    for (int i = 0; i < executor->n_channels; i++) executor->waiting[i] = -1;
    for (int i = 0; i < executor->part->n_nodes; i++) {
        executor->tasks[i].pending = executor->tasks[i].node->n_edges;
        if (!executor->tasks[i].pending) release(executor, i);
    }
    return drain_timed(executor, error);
}

/* Bundles may have come while the rendezvous was connecting again. */
const char *sheaf_executor_failure_in(const sheaf_executor *executor, const sheaf_op *op) {
    return executor->failed_op == op ? executor->failure : NULL;
}

bool sheaf_executor_continue(sheaf_executor *executor, GError **error) {
    for (int channel = 0; channel < executor->n_channels; channel++) wake(executor, channel);
    return drain_timed(executor, error);
}

bool sheaf_executor_prime(sheaf_executor *executor, const sheaf_feed *first, GError **error) {
    return run(executor, SHEAF_AHEAD, NULL, first, error);
}

bool sheaf_executor_step(sheaf_executor *executor, const sheaf_feed *now, const sheaf_feed *next,
                         GError **error) {
    return run(executor, SHEAF_BOTH, now, next, error);
}

bool sheaf_executor_finish(sheaf_executor *executor, const sheaf_feed *now, GError **error) {
    return run(executor, SHEAF_NOW, now, NULL, error);
}

const sheaf_tensor *sheaf_executor_output(const sheaf_executor *executor, const char *name) {
    for (int i = 0; i < executor->part->n_nodes; i++) {
        const task *t = &executor->tasks[i];
        if (sheaf_node_is(t->node, SHEAF_OP_OUTPUT) && strcmp(t->node->name, name) == 0)
            return t->call.out;
    }
    return NULL;
}
