/* What a float32 in a typed file means. */
#pragma once

/* The double that its shortest decimal text reads as: 0.1 for 0.1f, not 0.10000000149. */
double sheaf_single_as_written(float single);
