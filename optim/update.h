/* The ops that apply an optimizer, in the form that graph/ir/update.h describes. */
#pragma once

#include "graph/providers/provider.h"

extern const sheaf_op sheaf_op_update;      /* (variable, step, gradient) */
extern const sheaf_op sheaf_op_update_rows; /* (table, step, distinct ids, gradient) */

/* The optimizers' share of the fused provider. It folds an update's sum over workers and its mean
 * into the update, which then reads each gradient once. */
sheaf_provider sheaf_provider_fused_updates(sheaf_isa isa);
