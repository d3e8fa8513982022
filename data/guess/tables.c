/* Finds a history: a list whose ids are those of a category column, so that both use one table. */
#include "data/cells/key.h"
#include "data/guess/column.h"
#include "data/guess/items.h"
#include "data/guess/names.h"

enum { FEWEST_IDS = 10, HISTORY_LENGTH = 50, MOST_COMPARED = 2000, MOST_LISTS = 64 };

/* How well a category column's ids match a list's, or 0 if they are unlikely to be the same. Small
 * whole numbers overlap by chance, so those need the names to agree, or nearly all the ids. */
static double affinity(const sheaf_profile *list, const sheaf_item_counts *items,
                       const sheaf_profile *category) {
    double compared = 0;
    double shared = 0;
    for (size_t i = 0; i < category->distinct; i += category->distinct / MOST_COMPARED + 1) {
        g_autofree char *id =
            sheaf_cell_category(sheaf_cell_of(category->values[i].text), SHEAF_CELL_RULES_NEWEST);
        compared++;
        shared += g_hash_table_contains(items->ids, id);
    }
    double of_category = shared / compared;
    double of_list = of_category * (double)category->distinct / g_hash_table_size(items->ids);
    bool related = sheaf_names_are_related(list->name, category->name);
    bool history = sheaf_name_suggests(list->name, SHEAF_NAME_HISTORY);
    if (sheaf_name_suggests(category->name, SHEAF_NAME_USER) && !related) return 0;
    bool spelled_out = category->words * 2 > category->filled;
    double needed = related || spelled_out ? 0.1 : history ? 0.3 : *list->name ? 2 : 0.9;
    return MIN(of_category, of_list) >= needed || (related && MAX(of_category, of_list) > 0.5)
               ? of_category * MIN(of_list, 1) + related
               : 0;
}

static void share_table(const sheaf_profile *profiles, sheaf_column_guess *guesses, size_t count,
                        size_t list) {
    g_auto(sheaf_item_counts) items = sheaf_count_items(&profiles[list], guesses[list].separator);
    if (g_hash_table_size(items.ids) < FEWEST_IDS) return;
    size_t best = count;
    double most = 0;
    for (size_t i = 0; i < count; i++) {
        if (guesses[i].role != SHEAF_ROLE_CATEGORY) continue;
        double fit = affinity(&profiles[list], &items, &profiles[i]);
        if (fit > most) best = i;
        most = MAX(most, fit);
    }
    if (best == count) return;
    guesses[list].table = guesses[best].table = profiles[best].column->name;
    guesses[list].length = MIN(items.longest, HISTORY_LENGTH);
    if (!guesses[list].note)
        sheaf_guess_note(&guesses[list], "it is taken for a history, since it has the ids of %s",
                         guesses[best].table);
}

void sheaf_guess_tables(const sheaf_profile *profiles, sheaf_column_guess *guesses, size_t count) {
    for (size_t i = 0, lists = 0; i < count && lists < MOST_LISTS; i++) {
        if (guesses[i].role != SHEAF_ROLE_LIST || guesses[i].prose) continue;
        share_table(profiles, guesses, count, i);
        lists++;
    }
}
