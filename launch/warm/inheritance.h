/* What a job's model takes from that of an earlier job, which may have had other features.
 *
 * A feature is kept if both jobs have it under one name and make the same numbers of it. One that
 * has changed counts as dropped and added. */
#pragma once

#include "launch/job/job.h"

/* Where one of the new model's dense variables comes from. Both are taken as matrices. */
typedef struct {
    const char *name; /* in the earlier model */
    size_t shape[2], earlier_shape[2];
    int64_t
        *places[2]; /* for each row and column, the earlier one or -1; NULL if they are as before */
    int input_axis; /* on which a new place starts at 0, so that it has no effect; or -1 */
} sheaf_dense_legacy;

/* One of the earlier model's tables, whose rows go to one of the new model's. */
typedef struct {
    const char *name, *earlier_name;
    bool *left_out; /* by the earlier schema's table: its ids are in there, but stay; NULL if none
                       do */
} sheaf_table_legacy;

typedef struct {
    const sheaf_job *job, *earlier;
    GQuark *meanings, *earlier_meanings; /* by feature; equal for one that is kept */
    bool *tables_kept;                   /* by the earlier schema's table */
    GHashTable *dense;                   /* from a variable's name to its sheaf_dense_legacy */
    GArray *tables;                      /* of sheaf_table_legacy */
    GPtrArray *fresh, *unused; /* names: variables that take nothing, and earlier ones that go */
    sheaf_model *models[2];    /* whose names it borrows */
} sheaf_inheritance;

/* It borrows both jobs. */
sheaf_inheritance *sheaf_inheritance_new(const sheaf_job *job, const sheaf_job *earlier,
                                         GError **error);
void sheaf_inheritance_free(sheaf_inheritance *inheritance);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_inheritance, sheaf_inheritance_free)

/* The earlier job's feature that one of the new job's is, or NULL. */
const sheaf_feature *sheaf_inheritance_feature(const sheaf_inheritance *inheritance,
                                               const sheaf_feature *feature);
