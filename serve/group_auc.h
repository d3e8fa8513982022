/* Grouped AUC: how well the rows of one group, such as a user's, are ranked among themselves.
 *
 * A group's rows may lie anywhere in the data, so each row is kept to the end, in 20 bytes. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct sheaf_group_auc sheaf_group_auc;

sheaf_group_auc *sheaf_group_auc_new(void);
void sheaf_group_auc_free(sheaf_group_auc *groups);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_group_auc, sheaf_group_auc_free)

void sheaf_group_auc_add(sheaf_group_auc *groups, uint64_t group, float probability, float label,
                         float weight);

/* The mean of the groups' AUCs, each weighted by its number of rows, over the groups that have both
 * classes. The rows' own weights count within a group. NaN if no group has both classes. */
double sheaf_group_auc_value(sheaf_group_auc *groups);
