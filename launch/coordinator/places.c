#include "launch/coordinator/places.h"

static void place_clear(gpointer place) {
    g_free(((sheaf_place *)place)->host);
    g_free(((sheaf_place *)place)->endpoint);
}

static int add_place(sheaf_places *places, int asked_rank) {
    g_array_append_vals(places->all, &(sheaf_place){.asked_rank = asked_rank}, 1);
    return sheaf_places_count(places) - 1;
}

sheaf_places sheaf_places_of(int used) {
    sheaf_places places = {.all = g_array_new(false, false, sizeof(sheaf_place)), .used = used};
    g_array_set_clear_func(places.all, place_clear);
    for (int rank = 0; rank < used; rank++) add_place(&places, rank);
    return places;
}

void sheaf_places_clear(sheaf_places *places) {
    g_array_unref(places->all);
}

void sheaf_place_vacate(sheaf_place *place) {
    place_clear(place);
    *place = (sheaf_place){.asked_rank = place->asked_rank};
}

void sheaf_places_swap(sheaf_places *places, int a, int b) {
    sheaf_place first = *sheaf_places_at(places, a);
    *sheaf_places_at(places, a) = *sheaf_places_at(places, b);
    *sheaf_places_at(places, b) = first;
}

int sheaf_places_find(sheaf_places *places, uint64_t supervisor, int rank) {
    int found = -1;
    int unused_rank = 0;
    for (int i = 0; i < sheaf_places_count(places); i++) {
        const sheaf_place *place = sheaf_places_at(places, i);
        if (place->supervisor == supervisor) return i;
        if (found < 0 && (rank < 0 ? !place->supervisor : place->asked_rank == rank)) found = i;
        unused_rank = MAX(unused_rank, place->asked_rank + 1);
    }
    return found >= 0 ? found : add_place(places, rank < 0 ? unused_rank : rank);
}

void sheaf_places_make_way(sheaf_places *places, int position) {
    int other = sheaf_places_find(places, 0, -1);
    int asked_rank = sheaf_places_at(places, position)->asked_rank;
    sheaf_places_at(places, position)->asked_rank = sheaf_places_at(places, other)->asked_rank;
    sheaf_places_at(places, other)->asked_rank = asked_rank;
    sheaf_places_swap(places, position, other);
}

/* The higher, the sooner the job takes it; 0 for never. */
static int fitness(const sheaf_places *places, int position) {
    const sheaf_place *place = sheaf_places_at(places, position);
    bool is_used = position < places->used;
    return place->leaving ? 0 : sheaf_place_is_held(place) ? 2 + is_used : is_used;
}

int sheaf_places_spare(const sheaf_places *places) {
    for (int i = places->used; i < sheaf_places_count(places); i++)
        if (fitness(places, i)) return i;
    return -1;
}

int sheaf_places_available(const sheaf_places *places) {
    int count = 0;
    for (int i = 0; i < sheaf_places_count(places); i++) count += fitness(places, i) > 0;
    return count;
}

void sheaf_places_arrange(sheaf_places *places, int count) {
    int all = sheaf_places_count(places);
    g_autofree bool *is_chosen = g_new0(bool, (size_t)all + 1);
    for (int wanted = 3, chosen = 0; wanted; wanted--)
        for (int i = 0; i < all && chosen < count; i++)
            if (fitness(places, i) == wanted) chosen += is_chosen[i] = true;
    for (int hole = 0, next = count; hole < count; hole++) {
        if (is_chosen[hole]) continue;
        while (next < all && !is_chosen[next]) next++;
        if (next < all) sheaf_places_swap(places, hole, next++);
    }
    places->used = count;
}
