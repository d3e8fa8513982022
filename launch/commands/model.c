#include "launch/commands/model.h"

#include "launch/plan/explain.h"
#include "launch/run/console.h"

bool sheaf_arguments_complete(const sheaf_arguments *arguments, sheaf_trained_options *wanted,
                              GError **error) {
    wanted->plug_ins = arguments->plug_ins;
    for (sheaf_tower tower = SHEAF_QUERY_TOWER; tower <= SHEAF_ITEM_TOWER; tower++)
        if (!g_strcmp0(arguments->tower, sheaf_tower_name(tower))) wanted->use.tower = tower;
    if (arguments->tower && !wanted->use.tower)
        return sheaf_refuse(error, "--tower must be query or item");
    return sheaf_flag_number("threads", arguments->threads, 1, SHEAF_MOST_THREADS, &wanted->threads,
                             error) &&
           (wanted->step ||
            sheaf_flag_number("step", arguments->step, 1, INT64_MAX, &wanted->step, error));
}

sheaf_trained *sheaf_arguments_open(const sheaf_arguments *arguments, sheaf_trained_options wanted,
                                    GError **error) {
    if (!sheaf_arguments_complete(arguments, &wanted, error)) return NULL;
    sheaf_trained *model = sheaf_trained_open(arguments->operands[0], wanted, error);
    if (model) sheaf_explain_doubts(model->job, sheaf_warn);
    return model;
}
