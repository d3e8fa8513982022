#include "graph/exec/executor.h"

#include <string.h>

#include "base/heap.h"
#include "base/pages.h"
#include "graph/exec/arena.h"
#include "graph/exec/rowwise.h"
#include "graph/exec/wave.h"
#include "graph/ir/walk.h"

#define LARGEST_TENSOR ((size_t)1 << 33)

typedef struct {
    sheaf_wave_node work;
    const sheaf_extent *extents; /* each output's place in the arena */
    sheaf_buffer *buffers;       /* for each output that the arena does not hold */
    int channel;
    int next_send; /* the first later node that sends to a peer */
    int pending;   /* edges not yet done in this step */
    bool in_wave;
    void *deferred_to; /* where a download goes that no step waits for; else NULL */
} task;

struct sheaf_executor {
    sheaf_graph *part;
    bool is_twin; /* so it borrows its part, with the arena's plan and the nodes' users */
    sheaf_rendezvous *rendezvous;
    sheaf_timeline *timeline;
    sheaf_users *users;
    sheaf_arena *arena;
    char *memory, *device_memory; /* the arena's */
    sheaf_device *device;
    GArray *downloading;     /* of int: nodes that are done once the device is waited for */
    uint64_t submissions[2]; /* with which the latest step ended, and the one before */
    task *tasks;
    bool *early; /* by use in `users`; see sheaf_edge_is_early */
    sheaf_wave wave;
    GArray *in_wave; /* of int: its nodes, and the views of their outputs */
    int wave_limit;  /* later nodes stay out of it, so as not to hold up a Send */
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

/* Gives room outside the arena. Growing discards the contents. */
static void *reserve(const sheaf_executor *executor, task *t, int output, GError **error) {
    sheaf_buffer *buffer = &t->buffers[output];
    size_t bytes = sheaf_tensor_bytes(&t->work.call.out[output]);
    sheaf_device *device = executor->device;
    if (!t->work.node->on_device) return sheaf_buffer_reserve(buffer, bytes);
    if (buffer->data && bytes <= buffer->capacity) return buffer->data;
    g_assert(device);
    device->release(device, buffer->data);
    buffer->capacity = sheaf_buffer_room_for(bytes);
    return buffer->data = device->allocate(device, buffer->capacity, "its output", error);
}

static void upload_constant(const sheaf_executor *executor, task *t) {
    g_assert(executor->device);
    sheaf_tensor *constant = t->work.call.out;
    void *copy = reserve(executor, t, 0, &t->work.call.error);
    executor->device->upload(executor->device, copy, constant->data, sheaf_tensor_bytes(constant));
    constant->data = copy;
}

static bool open_task(sheaf_executor *executor, task *t, sheaf_executor_options options,
                      GError **error) {
    const sheaf_node *node = t->work.node;
    g_assert(node->provider);
    t->buffers = g_new0(sheaf_buffer, (size_t)node->n_out + 1);
    t->work.call = (sheaf_call){
        .op = node->op,
        .attrs = node->attrs,
        .in = g_new0(sheaf_tensor, (size_t)node->n_in + 1),
        .out = g_new0(sheaf_tensor, (size_t)node->n_out + 1),
        .n_in = node->n_in,
        .n_out = node->n_out,
        .store = options.store,
        .device =
            node->on_device || sheaf_node_is(node, SHEAF_OP_DOWNLOADS) ? options.device : NULL,
        .pool = options.pool,
    };
    t->work.seconds = SHEAF_UNTIMED;
    for (int i = 0; i < node->n_out; i++) t->work.call.out[i].type = node->types[i];
    if (sheaf_node_is(node, SHEAF_OP_SEND | SHEAF_OP_RECV)) {
        g_assert(executor->rendezvous);
        t->channel =
            executor->rendezvous->open(executor->rendezvous, (int)options.program, &node->link);
        executor->n_channels = MAX(executor->n_channels, t->channel + 1);
    }
    if (node->op->open) node->op->open(&t->work.call);
    if (node->on_device && sheaf_node_is(node, SHEAF_OP_CONSTANT)) upload_constant(executor, t);
    for (int i = 0; i < node->n_out; i++) t->work.call.out[i].on_device = node->on_device;
    if (!t->work.call.error) return true;
    g_propagate_error(error, t->work.call.error);
    return false;
}

static void prepare_for_waves(sheaf_executor *executor) {
    const sheaf_graph *part = executor->part;
    const sheaf_users *users = executor->users;
    g_autofree bool *rowwise = sheaf_graph_rowwise_nodes(part);
    executor->early = g_new(bool, (size_t)users->first[part->n_nodes] + 1);
    for (int u = 0; u < users->first[part->n_nodes]; u++)
        executor->early[u] = sheaf_edge_is_early(part, rowwise, users->node[u], users->edge[u]);
    for (int i = part->n_nodes, next_send = i; i--;) {
        const sheaf_node *node = part->nodes[i];
        task *t = &executor->tasks[i];
        t->next_send = next_send;
        if (sheaf_node_is(node, SHEAF_OP_SEND) && !sheaf_owner_equal(node->link.peer, node->owner))
            next_send = i;
        if (!rowwise[i]) continue;
        t->work.tiled = g_new(bool, (size_t)node->n_in + 1);
        for (int e = 0; e < node->n_in; e++) t->work.tiled[e] = sheaf_input_is_tiled(part, node, e);
    }
}

static bool open_tasks(sheaf_executor *executor, sheaf_executor_options options, GError **error) {
    const sheaf_graph *part = executor->part;
    executor->tasks = g_new0(task, (size_t)part->n_nodes + 1);
    executor->ready.items = g_new0(int64_t, (size_t)part->n_nodes + 1);
    executor->wave = sheaf_wave_of(options.pool, options.timeline);
    executor->in_wave = g_array_new(false, false, sizeof(int));
    executor->downloading = g_array_new(false, false, sizeof(int));
    prepare_for_waves(executor);
    executor->memory = sheaf_pages_new(executor->arena->bytes + 1, "the step's arena", error);
    if (!executor->memory) return false;
    sheaf_device *device = executor->device = options.device;
    if (device && !(executor->device_memory = device->allocate(
                        device, executor->arena->device_bytes + 1, "a step's tensors", error)))
        return false;
    for (int i = 0; i < part->n_nodes; i++) {
        executor->tasks[i].work.node = part->nodes[i];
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
    sheaf_executor_options options = {.store = original->tasks->work.call.store};
    return open_tasks(twin, options, error) ? g_steal_pointer(&twin) : NULL;
}

size_t sheaf_executor_arena_bytes(const sheaf_executor *executor) {
    return executor->arena->bytes;
}

void sheaf_executor_free(sheaf_executor *executor) {
    if (!executor) return;
    for (int i = 0; i < executor->part->n_nodes; i++) {
        task *t = &executor->tasks[i];
        for (int o = 0; o < t->work.call.n_out; o++)
            if (t->work.node->on_device)
                executor->device->release(executor->device, t->buffers[o].data);
            else
                sheaf_buffer_clear(&t->buffers[o]);
        g_free(t->buffers);
        g_free(t->work.tiled);
        g_free(t->work.call.in);
        g_free(t->work.call.out);
    }
    sheaf_buffer_clear(&executor->scratch);
    sheaf_pages_free(executor->memory, executor->arena->bytes + 1);
    if (executor->device) executor->device->release(executor->device, executor->device_memory);
    g_array_unref(executor->downloading);
    sheaf_wave_clear(&executor->wave);
    g_array_unref(executor->in_wave);
    g_free(executor->early);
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
    const sheaf_feed *given = t->work.node->phase == SHEAF_AHEAD ? executor->next : executor->now;
    while (given && given->name && strcmp(given->name, t->work.node->name) != 0) given++;
    if (!given || !given->name) return sheaf_refuse(error, "no value was given");
    if (!sheaf_type_fits(&given->tensor.type, &t->work.node->types[0]))
        return sheaf_refuse(error, "the value given has another type or shape");
    t->work.call.out[0] = given->tensor;
    return true;
}

static bool receive(const sheaf_executor *executor, task *t, GError **error) {
    sheaf_rendezvous *rendezvous = executor->rendezvous;
    if (!rendezvous->take(rendezvous, t->channel, t->work.call.out, t->work.call.n_out, error))
        return false;
    for (int i = 0; i < t->work.call.n_out; i++) {
        const sheaf_tensor *got = &t->work.call.out[i];
        /* The priming bundle has gaps where the gradients will be. */
        bool optional = executor->only == SHEAF_AHEAD || executor->part->branches;
        if (got->data ? !sheaf_type_fits(&got->type, &t->work.node->types[i]) : !optional)
            return sheaf_fail(error, "%s sent a tensor of the wrong type or shape",
                              sheaf_owner_name(t->work.node->link.peer).text);
    }
    return true;
}

static bool in_untaken_branch(const task *t) {
    for (int i = 0; i < t->work.call.n_in; i++)
        if (!t->work.call.in[i].data && (!i || !sheaf_node_is(t->work.node, SHEAF_OP_JOINS)))
            return true;
    return false;
}

/* Gives the outputs their shapes and their memory. */
static bool prepare(const sheaf_executor *executor, task *t, GError **error) {
    sheaf_call *call = &t->work.call;
    if (!t->work.node->op->shape(call, error)) return false;
    for (int i = 0; i < call->n_out; i++) {
        sheaf_tensor *out = &call->out[i];
        out->count = (size_t)sheaf_type_count(&out->type);
        if (out->count > LARGEST_TENSOR)
            return sheaf_refuse(error, "an output has over 2^33 elements");
        char *arena = out->on_device ? executor->device_memory : executor->memory;
        if (sheaf_node_is(t->work.node, SHEAF_OP_VIEW)) continue;
        out->data = sheaf_tensor_bytes(out) < t->extents[i].bytes ? arena + t->extents[i].offset
                                                                  : reserve(executor, t, i, error);
        if (!out->data) return false;
        if (t->deferred_to) out->data = t->deferred_to;
    }
    return true;
}

static bool skipped(const sheaf_executor *executor, const task *t) {
    return executor->only != SHEAF_BOTH && t->work.node->phase != SHEAF_BOTH &&
           t->work.node->phase != executor->only;
}

/* A priming bundle has gaps for the rest of a step, whose last values may be of a batch that is
 * gone.
 */
static void leave_gaps(const sheaf_executor *executor, const task *send) {
    for (int i = 0; i < send->work.node->n_in; i++) {
        sheaf_value edge = send->work.node->edges[i];
        const task *source = &executor->tasks[edge.node];
        if (skipped(executor, source) && !source->work.node->op->open)
            send->work.call.in[i] = (sheaf_tensor){.type = source->work.node->types[edge.output]};
    }
}

/* Queues a node whose edges are done, unless it is a Recv whose bundle has yet to come. */
static void release(sheaf_executor *executor, int index) {
    const task *t = &executor->tasks[index];
    if (sheaf_node_is(t->work.node, SHEAF_OP_RECV) && !skipped(executor, t) &&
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

/* Counts the node's early edges as done, or its others. */
static void pass_on(sheaf_executor *executor, int index, bool early) {
    const sheaf_users *users = executor->users;
    for (int u = users->first[index]; u < users->first[index + 1]; u++)
        if (executor->early[u] == early && !--executor->tasks[users->node[u]].pending)
            release(executor, users->node[u]);
}

/* Takes the error that the task's call holds, if it has one. */
static bool went_well(sheaf_executor *executor, task *t, GError **error) {
    GError *cause = g_steal_pointer(&t->work.call.error);
    if (!cause) return true;
    executor->failed_op = t->work.node->op;
    g_free(executor->failure);
    executor->failure = g_strdup(cause->message);
    g_propagate_prefixed_error(error, cause, "node \"%s\": ", t->work.node->name);
    return false;
}

static bool run_wave(sheaf_executor *executor, GError **error) {
    sheaf_wave_run(&executor->wave, &executor->scratch);
    bool well = true;
    for (guint i = 0; i < executor->in_wave->len; i++) {
        int index = g_array_index(executor->in_wave, int, i);
        task *t = &executor->tasks[index];
        well = well && went_well(executor, t, error);
        g_clear_error(&t->work.call.error);
        t->in_wave = false;
        pass_on(executor, index, false);
        executor->done++;
    }
    g_array_set_size(executor->in_wave, 0);
    return well;
}

static bool follows_wave(const sheaf_executor *executor, const sheaf_node *node) {
    for (int e = 0; executor->in_wave->len && e < node->n_edges; e++)
        if (executor->tasks[node->edges[e].node].in_wave && sheaf_node_reads_value(node, e))
            return true;
    return false;
}

static bool may_run_apart(const task *t) {
    const sheaf_call *call = &t->work.call;
    bool has_table = call->n_in && call->in->type.dtype == SHEAF_TABLE;
    return !t->work.node->runs_alone && !(has_table && call->store->tables_share_memory) &&
           sheaf_node_is(t->work.node, SHEAF_OP_PURE | SHEAF_OP_LOOKUP | SHEAF_OP_UPDATE);
}

/* Runs the task's kernel, or leaves that to the wave. A view's own kernel reads no values. */
static bool compute(sheaf_executor *executor, task *t, GError **error) {
    sheaf_wave *wave = &executor->wave;
    sheaf_wave_node *work = &t->work;
    bool is_taken = !in_untaken_branch(t);
    if (is_taken && !prepare(executor, t, &work->call.error)) return went_well(executor, t, error);
    int64_t examples = is_taken && work->tiled ? sheaf_wave_examples_in(work) : 0;
    bool follows = follows_wave(executor, work->node);
    bool fits_chain = examples && (examples == wave->examples || !wave->chain->len);
    if (!fits_chain && (follows || examples)) {
        if (!run_wave(executor, error)) return false;
        follows = false;
    }
    for (int i = 0; !is_taken && i < work->call.n_out; i++) work->call.out[i].data = NULL;
    if (!is_taken) return true;
    /* A rowwise node that cannot be tiled runs at once, as nodes that expect tiles follow it. */
    bool is_as_planned = examples || !work->tiled;
    t->in_wave =
        follows || (is_as_planned && may_run_apart(t) && sheaf_wave_wants(wave, work, examples));
    if (!t->in_wave || sheaf_node_is(work->node, SHEAF_OP_VIEW)) {
        sheaf_wave_run_one(wave, work, &executor->scratch);
        return went_well(executor, t, error);
    }
    if (examples) wave->examples = examples;
    g_ptr_array_add(examples ? wave->chain : wave->apart, work);
    return true;
}

static bool transfer(const sheaf_executor *executor, task *t, GError **error) {
    const sheaf_node *node = t->work.node;
    bool is_traced = sheaf_timeline_wants_nodes(executor->timeline) && node->n_in;
    double since = is_traced ? sheaf_now() : 0;
    if (sheaf_node_is(node, SHEAF_OP_RECV)) return receive(executor, t, error);
    if (executor->only == SHEAF_AHEAD) leave_gaps(executor, t);
    executor->rendezvous->send(executor->rendezvous, t->channel, t->work.call.in, node->n_in,
                               executor->wave.pool);
    if (is_traced) sheaf_timeline_note_node(executor->timeline, node->op->name, node->name, since);
    return true;
}

static bool start_task(sheaf_executor *executor, task *t, GError **error) {
    const sheaf_node *node = t->work.node;
    if (skipped(executor, t) || node->op->open) return true;
    for (int i = 0; i < node->n_in; i++)
        t->work.call.in[i] =
            executor->tasks[node->edges[i].node].work.call.out[node->edges[i].output];
    if (sheaf_node_is(node, SHEAF_OP_SEND | SHEAF_OP_RECV)) return transfer(executor, t, error);
    if (!sheaf_node_is(node, SHEAF_OP_INPUT)) return compute(executor, t, error);
    return feed(executor, t, &t->work.call.error) || went_well(executor, t, error);
}

static bool take_next_node(sheaf_executor *executor, GError **error) {
    if (!await_bundle(executor, error)) return false;
    int index = (int)sheaf_heap_pop(&executor->ready);
    task *t = &executor->tasks[index];
    if (!start_task(executor, t, error)) return false;
    pass_on(executor, index, true);
    if (t->in_wave) {
        if (!executor->in_wave->len) executor->wave_limit = t->next_send;
        g_array_append_val(executor->in_wave, index);
    } else if (sheaf_node_is(t->work.node, SHEAF_OP_DOWNLOADS) && !t->deferred_to) {
        g_array_append_val(executor->downloading, index);
    } else {
        pass_on(executor, index, false);
        executor->done++;
    }
    return true;
}

static bool await_downloads(sheaf_executor *executor, GError **error) {
    if (!sheaf_device_finish(executor->device, error)) return false;
    for (guint i = 0; i < executor->downloading->len; i++, executor->done++)
        pass_on(executor, g_array_index(executor->downloading, int, i), false);
    g_array_set_size(executor->downloading, 0);
    return true;
}

/* Reports a failure that is known by now, without waiting. */
static bool submit(sheaf_executor *executor, GError **error) {
    executor->submissions[1] = executor->submissions[0];
    executor->submissions[0] = executor->device->submit(executor->device);
    return executor->device->wait(executor->device, 0, error);
}

static bool drain(sheaf_executor *executor, GError **error) {
    const sheaf_heap *ready = &executor->ready;
    while (executor->done < executor->part->n_nodes) {
        bool wave_is_complete =
            executor->in_wave->len && (!ready->count || *ready->items > executor->wave_limit);
        bool needs_device = executor->downloading->len && !ready->count;
        if (!(wave_is_complete ? run_wave
              : needs_device   ? await_downloads
                               : take_next_node)(executor, error))
            return false;
    }
    return !executor->device || submit(executor, error);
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
    sheaf_wave_forget(&executor->wave);
    g_array_set_size(executor->in_wave, 0);
    g_array_set_size(executor->downloading, 0);
    for (int i = 0; i < executor->n_channels; i++) executor->waiting[i] = -1;
    for (int i = 0; i < executor->part->n_nodes; i++) {
        executor->tasks[i].in_wave = false;
        executor->tasks[i].pending = executor->tasks[i].work.node->n_edges;
        if (!executor->tasks[i].pending) release(executor, i);
    }
    return drain_timed(executor, error);
}

const char *sheaf_executor_failure_in(const sheaf_executor *executor, const sheaf_op *op) {
    return executor->failed_op == op ? executor->failure : NULL;
}

/* Bundles may have come while the rendezvous was connecting again. */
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

static const task *output_named(const sheaf_executor *executor, const char *name) {
    for (int i = 0; i < executor->part->n_nodes; i++) {
        const task *t = &executor->tasks[i];
        if (sheaf_node_is(t->work.node, SHEAF_OP_OUTPUT) && strcmp(t->work.node->name, name) == 0)
            return t;
    }
    return NULL;
}

const sheaf_tensor *sheaf_executor_output(const sheaf_executor *executor, const char *name) {
    const task *output = output_named(executor, name);
    return output ? output->work.call.out : NULL;
}

bool sheaf_executor_defer(sheaf_executor *executor, const char *name, void *to) {
    if (!executor->device) return false;
    int source = output_named(executor, name)->work.node->edges[0].node;
    const int *first_use = executor->users->first;
    if (!sheaf_node_is(executor->part->nodes[source], SHEAF_OP_DOWNLOADS) ||
        first_use[source + 1] - first_use[source] > 1)
        return false;
    executor->tasks[source].deferred_to = to;
    return true;
}

bool sheaf_executor_await(sheaf_executor *executor, bool latest, GError **error) {
    double since = sheaf_now();
    bool done = executor->device->wait(executor->device, executor->submissions[!latest], error);
    sheaf_timeline_note(executor->timeline, SHEAF_STEPPING, since);
    return done;
}
