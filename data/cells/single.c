#include "data/cells/single.h"

#include <float.h>
#include <glib.h>
#include <math.h>
#include <stdio.h>

/* A double holds each of these exactly, so a quotient by one is rounded as parsed text is. */
static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                              1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                              1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static double through_text(float single) {
    for (int digits = 1;; digits++) {
        char format[16], text[G_ASCII_DTOSTR_BUF_SIZE];
        snprintf(format, sizeof format, "%%.%dg", digits);
        double read = g_ascii_strtod(g_ascii_formatd(text, sizeof text, format, single), NULL);
        if ((float)read == single || digits == FLT_DECIMAL_DIG) return read;
    }
}

/* Any text of up to FLT_DIG digits survives a float, so rounding to that many finds it. Longer
 * ones are tried a digit at a time. */
double sheaf_single_as_written(float single) {
    if (!isfinite(single) || (fabsf(single) <= 0x1p24F && single == (float)(int)single))
        return single;
    int twos = 0;
    frexpf(single, &twos);
    int whole_digits = (twos * 1233 >> 12) + 1; /* 1233 / 4096 is log10(2); it may be one more */
    for (int places = FLT_DIG - whole_digits; ABS(places) < (int)G_N_ELEMENTS(tens); places++) {
        double scale = tens[ABS(places)];
        double read = places >= 0 ? rint(single * scale) / scale : rint(single / scale) * scale;
        if ((float)read == single) return read;
    }
    return through_text(single);
}
