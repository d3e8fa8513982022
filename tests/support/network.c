#include "tests/support/network.h"

#include <sched.h>

#include "tests/support/test.h"

typedef struct letter {
    int from, to;
    size_t size;
    char bytes[];
} letter;

static bool one_in(int odds) {
    return odds && !random_below(odds);
}

static void give_turn(host *h) {
    sem_post(&h->turn);
    sem_wait(&h->network->turn);
}

static void await_turn(host *h) {
    sem_post(&h->network->turn);
    sem_wait(&h->turn);
}

static bool connect_all(sheaf_transport *self G_GNUC_UNUSED,
                        const sheaf_generation *generation G_GNUC_UNUSED,
                        const bool *dialled G_GNUC_UNUSED, GError **error G_GNUC_UNUSED) {
    return true;
}

static void send_letter(sheaf_transport *self, int peer, sheaf_outgoing *outgoing) {
    const host *h = (host *)self;
    network *n = h->network;
    bool loses = one_in(n->lose);
    bool duplicates = !loses && one_in(n->duplicate);
    n->lost += loses;
    n->duplicated += duplicates;
    for (int copy = 0; copy < !loses + duplicates; copy++) {
        letter *l = g_malloc(sizeof *l + outgoing->size);
        *l = (letter){h->index, peer, outgoing->size};
        memcpy(l->bytes, outgoing->buffer.data, l->size);
        if (one_in(n->damage)) l->bytes[random_below((int)l->size)] ^= (char)(1 << random_below(8));
        g_ptr_array_add(n->flying, l);
    }
}

static int receive_letter(sheaf_transport *self, sheaf_parcel *parcel, GError **error) {
    host *h = (host *)self;
    if (!h->interrupted) await_turn(h);
    if (h->interrupted) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INTERRUPTED, "interrupted");
        return SHEAF_TRANSPORT_FAILED;
    }
    /* An exact fit, so that ASan sees a read past the end. */
    sheaf_buffer_clear(&parcel->copy);
    parcel->size = h->letter->size;
    parcel->copy.data = g_memdup2(h->letter->bytes, parcel->size);
    parcel->data = parcel->copy.data;
    return h->letter->from;
}

static void network_free(network *n) {
    g_ptr_array_unref(n->flying);
    g_free(n);
}

/* Turns pass far faster on one core. */
network *network_new(void) {
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    sched_setaffinity(0, sizeof core, &core);
    network *n = keep(g_malloc0(sizeof *n), network_free);
    n->flying = g_ptr_array_new_with_free_func(g_free);
    sem_init(&n->turn, 0, 0);
    for (int i = 0; i < MOST_HOSTS; i++) {
        n->hosts[i] = (host){{connect_all, send_letter, receive_letter}, n, .index = i};
        sem_init(&n->hosts[i].turn, 0, 0);
    }
    return n;
}

static gpointer run_host(gpointer data) {
    host *h = data;
    sem_wait(&h->turn);
    h->run(h->data);
    h->running = false;
    sem_post(&h->network->turn);
    return NULL;
}

void network_start(network *n, int index, void (*run)(void *data), void *data) {
    host *h = &n->hosts[index];
    h->run = run;
    h->data = data;
    h->running = true;
    h->interrupted = false;
    h->thread = g_thread_new("host", run_host, h);
    give_turn(h);
}

bool network_tick(network *n) {
    guint count = n->flying->len;
    guint first = count ? (guint)random_below((int)count) : 0;
    for (guint i = 0; i < count; i++) {
        guint at = (first + i) % count;
        host *h = &n->hosts[((letter *)n->flying->pdata[at])->to];
        if (!h->running || h->paused) continue;
        g_autofree letter *l = g_ptr_array_steal_index(n->flying, at);
        for (guint earlier = 0; earlier < at; earlier++) {
            const letter *other = n->flying->pdata[earlier];
            n->overtaken += other->from == l->from && other->to == l->to;
        }
        h->letter = l;
        give_turn(h);
        return true;
    }
    return false;
}

bool network_pause(host *h) {
    h->paused = true;
    if (!h->interrupted) await_turn(h);
    h->paused = false;
    return !h->interrupted;
}

void network_resume(network *n) {
    bool paused[MOST_HOSTS];
    for (int i = 0; i < MOST_HOSTS; i++) paused[i] = n->hosts[i].paused;
    for (int i = 0; i < MOST_HOSTS; i++)
        if (paused[i]) give_turn(&n->hosts[i]);
}

void network_interrupt(network *n, int index, bool crashes) {
    host *h = &n->hosts[index];
    h->interrupted = true;
    if (h->running) give_turn(h);
    if (h->thread) g_thread_join(g_steal_pointer(&h->thread));
    for (guint i = n->flying->len; crashes && i--;)
        if (((letter *)n->flying->pdata[i])->from == index && one_in(2))
            g_ptr_array_remove_index(n->flying, i);
}
