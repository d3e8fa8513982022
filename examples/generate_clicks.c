/* Writes a generated click log as CSV: `generate_clicks ROWS [SEED]`.
 *
 * No real person is in it. Clicks follow a planted model, the same for every seed: a bias for each
 * id, a match between a user's taste and an item's style, and two numeric effects. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"

enum { USERS = 20000, ITEMS = 5000, SITES = 200, HOURS = 24, TAGS = 40, MOST_TAGS = 3, TASTES = 2 };
enum { USER = 1, ITEM, SITE, HOUR, TAG, TASTE, STYLE = TASTE + TASTES };

typedef struct {
    uint64_t seed, drawn;
} dice;

static double uniform(dice *d) {
    return sheaf_unit(sheaf_draw(d->seed, d->drawn++));
}

/* A few ids are very common and most are rare, as in real logs. */
static int popular(dice *d, int count) {
    return (int)pow(count + 1, uniform(d)) - 1;
}

/* The planted model's number for an id, between -1 and 1. */
static double planted(int kind, int id) {
    return 2 * sheaf_unit(sheaf_draw(sheaf_mix((uint64_t)kind), (uint64_t)id)) - 1;
}

static void print_row(dice *d) {
    int user = popular(d, USERS);
    int item = popular(d, ITEMS);
    int site = popular(d, SITES);
    int hour = (int)(uniform(d) * HOURS);
    int views = popular(d, 500);
    double price = 1 + 99 * uniform(d) * uniform(d);
    double logit = -0.5 + planted(USER, user) + planted(ITEM, item) + 0.5 * planted(SITE, site) +
                   0.3 * planted(HOUR, hour) + 0.2 * log1p(views) - 0.4 * log1p(price);
    for (int i = 0; i < TASTES; i++) logit += planted(TASTE + i, user) * planted(STYLE + i, item);
    printf("u%d,i%d,site%d,%d,", user, item, site, hour);
    for (int i = 0, tags = (int)(uniform(d) * (MOST_TAGS + 1)); i < tags; i++) {
        int tag = popular(d, TAGS);
        logit += planted(TAG, tag) / tags;
        printf("%stag%d", i ? "|" : "", tag);
    }
    printf(",%d,%.2f,%d\n", views, price, uniform(d) < 1 / (1 + exp(-logit)));
}

int main(int argc, char **argv) {
    long rows = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    if (rows <= 0 || argc > 3) {
        fputs("Usage: generate_clicks ROWS [SEED]\n", stderr);
        return 2;
    }
    dice d = {sheaf_mix(1000 + (argc > 2 ? strtoull(argv[2], NULL, 10) : 0)), 0};
    puts("user,item,site,hour,tags,views,price,clicked");
    while (rows--) print_row(&d);
    return fflush(stdout) != 0;
}
