/* Large zeroed blocks straight from the kernel. They cost memory only where touched, go back at
 * once when freed, and use huge pages, without which random access misses the TLB. */
#pragma once

#include "base/error.h"

enum { SHEAF_HUGE_PAGE = 2 << 20 };

/* `name` says what the block holds, for the message if memory runs out. */
void *sheaf_pages_new(size_t bytes, const char *name, GError **error);
void sheaf_pages_free(void *pages, size_t bytes);
