#include "worker/loader.h"

/* A thread sleeps until several places are free, since waking it costs as much as a small batch. */
enum { IN_USE = 2, REFILL = 4, PLACES_PER_THREAD = 2 };

typedef struct {
    sheaf_batch batch;
    int64_t step; /* that it was last filled for */
} place;

struct sheaf_loader {
    sheaf_source source;
    place *ring;
    int places;
    GPtrArray *threads;
    GMutex lock; /* guards the rest, and each place's step */
    GCond has_room, has_batch;
    int64_t begun, taken; /* steps */
    bool closing;
};

static int64_t free_places(const sheaf_loader *loader) {
    return loader->places - IN_USE - (loader->begun - loader->taken);
}

static gpointer fill_ahead(gpointer data) {
    sheaf_loader *loader = data;
    g_mutex_lock(&loader->lock);
    while (!loader->closing) {
        if (!free_places(loader)) {
            g_cond_wait(&loader->has_room, &loader->lock);
            continue;
        }
        int64_t step = ++loader->begun;
        place *own = &loader->ring[step % loader->places];
        g_mutex_unlock(&loader->lock);
        sheaf_batch_fill(&own->batch, &loader->source, step);
        g_mutex_lock(&loader->lock);
        own->step = step;
        if (step == loader->taken + 1) g_cond_signal(&loader->has_batch);
    }
    g_mutex_unlock(&loader->lock);
    return NULL;
}

sheaf_loader *sheaf_loader_new(const sheaf_source *source, int64_t steps_done, int threads) {
    sheaf_loader *loader = g_new0(sheaf_loader, 1);
    loader->source = *source;
    loader->places = IN_USE + REFILL + PLACES_PER_THREAD * threads;
    loader->ring = g_new0(place, (size_t)loader->places);
    loader->begun = loader->taken = steps_done;
    g_mutex_init(&loader->lock);
    g_cond_init(&loader->has_room);
    g_cond_init(&loader->has_batch);
    loader->threads = g_ptr_array_new();
    for (int i = 0; i < threads; i++)
        g_ptr_array_add(loader->threads, g_thread_new("loader", fill_ahead, loader));
    return loader;
}

void sheaf_loader_free(sheaf_loader *loader) {
    if (!loader) return;
    g_mutex_lock(&loader->lock);
    loader->closing = true;
    g_cond_broadcast(&loader->has_room);
    g_mutex_unlock(&loader->lock);
    for (guint i = 0; i < loader->threads->len; i++) g_thread_join(loader->threads->pdata[i]);
    g_ptr_array_unref(loader->threads);
    g_mutex_clear(&loader->lock);
    g_cond_clear(&loader->has_room);
    g_cond_clear(&loader->has_batch);
    for (int i = 0; i < loader->places; i++) sheaf_batch_clear(&loader->ring[i].batch);
    g_free(loader->ring);
    g_free(loader);
}

sheaf_batch *sheaf_loader_next(sheaf_loader *loader) {
    g_mutex_lock(&loader->lock);
    place *next = &loader->ring[(loader->taken + 1) % loader->places];
    while (next->step != loader->taken + 1) g_cond_wait(&loader->has_batch, &loader->lock);
    loader->taken++;
    bool refill = free_places(loader) >= REFILL;
    g_mutex_unlock(&loader->lock);
    if (refill) g_cond_broadcast(&loader->has_room);
    return &next->batch;
}
