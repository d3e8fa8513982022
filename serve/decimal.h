/* Predictions as text. */
#pragma once

#include <glib.h>

/* Appends what printf's %.9g gives, which reads back as the same float, in a tenth of the time. */
void sheaf_append_float(GString *text, float value);
