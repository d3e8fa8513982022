/* A head: one thing that a model predicts. It ties some columns of the model's output to the inputs
 * that hold the rows' labels and weights, and to the loss that compares them. */
#pragma once

#include "graph/losses/loss.h"
#include "graph/models/models.h"

/* It borrows all its text. */
typedef struct {
    const char *name;             /* of its task; NULL in a job without `tasks` */
    const char *labels, *weights; /* the names of two f32[batch] inputs */
    const sheaf_loss *loss;
    char *const *classes; /* one for each of its columns, if the loss has classes; else NULL */
    int width;            /* its columns, which follow those of the head before it */
    bool is_vector;       /* its columns are one vector, which an export gives whole */
    double weight;        /* of its loss in the model's */
} sheaf_head;

typedef struct {
    sheaf_head *each;
    int count;
} sheaf_heads;

/* The head of a model that has one output and one label. */
static inline sheaf_head sheaf_only_head(const sheaf_loss *loss) {
    return (sheaf_head){.labels = SHEAF_INPUT_LABELS,
                        .weights = SHEAF_INPUT_WEIGHTS,
                        .loss = loss,
                        .width = 1,
                        .weight = 1};
}

/* The columns of the model's output. */
static inline int sheaf_heads_width(const sheaf_heads *heads) {
    int width = 0;
    for (int i = 0; i < heads->count; i++) width += heads->each[i].width;
    return width;
}

/* What users know one of the head's columns by. The caller frees it. */
static inline char *sheaf_head_column_name(const sheaf_head *head, int column) {
    if (head->is_vector) return g_strdup_printf("%s[%d]", head->name, column);
    return g_strjoin(":", head->name ?: "prediction", head->classes ? head->classes[column] : NULL,
                     NULL);
}
