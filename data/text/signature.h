/* Tells a file that Sheaf cannot read by its first bytes, so that an error can say what it is. */
#pragma once

#include <stddef.h>

enum { SHEAF_SIGNATURE_BYTES = 512 }; /* enough to tell by */

/* What the file is and what to do about it, to follow "the file is"; NULL for any text. */
const char *sheaf_signature_describe(const char *head, size_t length);
