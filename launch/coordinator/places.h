/* The places of one role, and the supervisors that hold them. The first `used` are the job's, and
 * their positions are their ranks. The others are spares. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

typedef struct {
    int asked_rank;      /* by which a supervisor asks for it, wherever a resize has moved it */
    uint64_t supervisor; /* 0 while vacant */
    uint64_t cores;
    char *host, *endpoint;
    uint32_t incarnation; /* 0 while it is to run none */
    uint32_t generation;
    int pid;
    bool takes_any; /* its supervisor has asked for no rank */
    bool heard;     /* this incarnation has called */
    bool away;      /* member and supervisor are unreachable, so another may take the place */
    bool leaving;   /* it has been told to go, and waits until it has handed over */
    bool gone;      /* its supervisor has left the ended job */
    double silence; /* seconds since the member was heard from */
    double absence; /* seconds since the member or its supervisor was heard from */
    double idle;    /* seconds for which it has been a spare that nobody wants */
} sheaf_place;

typedef struct {
    GArray *all; /* of sheaf_place */
    int used;
} sheaf_places;

/* All are vacant. */
sheaf_places sheaf_places_of(int used);
void sheaf_places_clear(sheaf_places *places);

static inline int sheaf_places_count(const sheaf_places *places) {
    return (int)places->all->len;
}

static inline sheaf_place *sheaf_places_at(const sheaf_places *places, int position) {
    return &g_array_index(places->all, sheaf_place, position);
}

static inline bool sheaf_place_is_held(const sheaf_place *place) {
    return place->supervisor && !place->away;
}

void sheaf_place_vacate(sheaf_place *place);
void sheaf_places_swap(sheaf_places *places, int a, int b);

/* The position of the supervisor's own place. Failing that, of the one with the rank that it asks
 * for, or with a rank of -1 of the first that is vacant. It adds a spare if there is no such place.
 */
int sheaf_places_find(sheaf_places *places, uint64_t supervisor, int rank);

/* Moves the supervisor at `position` to a vacant place, which may be a new spare. */
void sheaf_places_make_way(sheaf_places *places, int position);

/* The position of a spare that is held and stays, or -1. */
int sheaf_places_spare(const sheaf_places *places);
/* How many the job could use: its own that stay, held or not, and such spares. */
int sheaf_places_available(const sheaf_places *places);

/* Has the job use `count` of those, which are held as far as that can be. As few as possible change
 * their positions. */
void sheaf_places_arrange(sheaf_places *places, int count);
