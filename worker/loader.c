#include "worker/loader.h"

/* The thread sleeps until several places are free, since waking it costs as much as a small batch.
 */
enum { RING = 8, IN_USE = 2, REFILL = 4 };

struct sheaf_loader {
    sheaf_source source;
    sheaf_batch ring[RING];
    GThread *thread;
    GMutex lock; /* guards the rest */
    GCond changed;
    int64_t filled, taken; /* steps */
    bool closing;
};

static int64_t free_places(const sheaf_loader *loader) {
    return RING - IN_USE - (loader->filled - loader->taken);
}

static gpointer fill_ahead(gpointer data) {
    sheaf_loader *loader = data;
    g_mutex_lock(&loader->lock);
    while (!loader->closing) {
        if (!free_places(loader)) {
            g_cond_wait(&loader->changed, &loader->lock);
            continue;
        }
        int64_t step = loader->filled + 1;
        g_mutex_unlock(&loader->lock);
        sheaf_batch_fill(&loader->ring[step % RING], &loader->source, step);
        g_mutex_lock(&loader->lock);
        if (loader->filled++ == loader->taken) g_cond_signal(&loader->changed);
    }
    g_mutex_unlock(&loader->lock);
    return NULL;
}

sheaf_loader *sheaf_loader_new(const sheaf_source *source, int64_t steps_done) {
    sheaf_loader *loader = g_new0(sheaf_loader, 1);
    loader->source = *source;
    loader->filled = loader->taken = steps_done;
    g_mutex_init(&loader->lock);
    g_cond_init(&loader->changed);
    loader->thread = g_thread_new("loader", fill_ahead, loader);
    return loader;
}

void sheaf_loader_free(sheaf_loader *loader) {
    if (!loader) return;
    g_mutex_lock(&loader->lock);
    loader->closing = true;
    g_cond_signal(&loader->changed);
    g_mutex_unlock(&loader->lock);
    g_thread_join(loader->thread);
    g_mutex_clear(&loader->lock);
    g_cond_clear(&loader->changed);
    for (int i = 0; i < RING; i++) sheaf_batch_clear(&loader->ring[i]);
    g_free(loader);
}

sheaf_batch *sheaf_loader_next(sheaf_loader *loader) {
    g_mutex_lock(&loader->lock);
    while (loader->filled == loader->taken) g_cond_wait(&loader->changed, &loader->lock);
    int64_t step = ++loader->taken;
    bool refill = free_places(loader) >= REFILL;
    g_mutex_unlock(&loader->lock);
    if (refill) g_cond_signal(&loader->changed);
    return &loader->ring[step % RING];
}
