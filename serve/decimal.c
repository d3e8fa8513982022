#include "serve/decimal.h"

#include <math.h>
#include <stdint.h>

enum { MOST_PLACES = 12 };

/* A float times a power of ten up to the twelfth is exact in a double, so it is rounded only once.
 * That covers the numbers that %.9g prints without an exponent. */
void sheaf_append_float(GString *text, float value) {
    double scaled = fabsf(value);
    int places = 0;
    for (; scaled < 1e8 && places < MOST_PLACES; places++) scaled *= 10;
    if (!(scaled >= 1e8 && rint(scaled) < 1e9)) {
        g_string_append_printf(text, "%.9g", value);
        return;
    }
    uint32_t digits = (uint32_t)rint(scaled);
    for (; places && digits % 10 == 0; places--) digits /= 10;
    char bytes[sizeof "-0." + MOST_PLACES];
    char *end = bytes + sizeof bytes;
    char *at = end;
    for (int written = 0; digits || written <= places; written++, digits /= 10) {
        if (written && written == places) *--at = '.';
        *--at = (char)('0' + digits % 10);
    }
    if (value < 0) *--at = '-';
    g_string_append_len(text, at, end - at);
}
