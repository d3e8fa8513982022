#include "data/cells/single.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/support/test.h"

static double by_printing(float single) {
    char digits[32];
    for (int count = 1; count <= 9; count++) {
        snprintf(digits, sizeof digits, "%.*g", count, single);
        if (strtof(digits, NULL) == single) break;
    }
    return strtod(digits, NULL);
}

TEST(a_float_means_what_its_shortest_text_does) {
    const float edges[] = {0.1F, 1e-45F, 3.4028235e38F, 16777216, 1e10F, 9.999999e9F, 0.99999994F};
    for (size_t i = 0; i < G_N_ELEMENTS(edges); i++)
        assert_true(sheaf_single_as_written(edges[i]) == by_printing(edges[i]));
    assert_true(sheaf_single_as_written(0.1F) == 0.1);
    for (int i = 0; i < rounds(100000, 20000000); i++) {
        uint32_t bits = (uint32_t)random_bits();
        float single = (float)(random_below(2000000) - 1000000) / 1000;
        if (i % 2) memcpy(&single, &bits, sizeof single);
        expect(isnan(single) || sheaf_single_as_written(single) == by_printing(single),
               "%.9g became %.17g", single, sheaf_single_as_written(single));
    }
}

TEST_MAIN(CASE(a_float_means_what_its_shortest_text_does))
