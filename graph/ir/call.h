/* A call of one of an imported model's functions. The importer inlines it, which gives its type,
 * and leaves this record so that a provider can still take it whole. */
#pragma once

#include "graph/ir/graph.h"

/* The attribute that has a function's full name, such as "com.acme.Attention". */
#define SHEAF_ATTR_FUNCTION "called function"

/* It holds until the graph is settled. */
typedef struct {
    int first;  /* of the body's nodes */
    int result; /* the node among them that gives the function's only output */
    sheaf_value *inputs;
    int n_in;
    sheaf_attr *attrs; /* the call's own, and SHEAF_ATTR_FUNCTION */
} sheaf_inlined_call;

static inline void sheaf_inlined_call_free(void *call) {
    g_free(((sheaf_inlined_call *)call)->inputs);
    sheaf_attrs_free(((sheaf_inlined_call *)call)->attrs);
    g_free(call);
}
