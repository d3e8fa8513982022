/* The part of a job that says which features each tower of a two_tower model takes. */
#include <inttypes.h>

#include "base/text.h"
#include "launch/job/keys.h"

static sheaf_feature *feature_named(const sheaf_job *job, const char *name) {
    return (sheaf_feature *)sheaf_schema_find(job->schema, name);
}

static bool refuse_name(const sheaf_job *job, const char *key, const char *name, GError **error) {
    g_autofree const char **known =
        (const char **)g_hash_table_get_keys_as_array(job->schema->by_name, NULL);
    g_autofree char *quoted = sheaf_text_quote(name, strlen(name));
    g_autofree char *hint = sheaf_text_suggest("; did you mean ", name, known, "?");
    return sheaf_job_refuse(job, key, error, "names %s, which is no feature%s", quoted, hint);
}

static bool mark_tower(const sheaf_job *job, sheaf_tower tower, char *const *names,
                       GError **error) {
    g_autofree char *key = g_strconcat("model.", sheaf_tower_name(tower), NULL);
    if (!sheaf_job_retrieves(job))
        return !names || sheaf_job_refuse(job, key, error, "needs model.type: two_tower");
    if (!names || !*names)
        return sheaf_job_refuse(job, key, error, "must list the features of that tower");
    for (; *names; names++) {
        sheaf_feature *feature = feature_named(job, *names);
        if (!feature) return refuse_name(job, key, *names, error);
        if (feature->towers & tower)
            return sheaf_job_refuse(job, key, error, "has \"%s\" twice", *names);
        feature->towers |= tower;
    }
    return true;
}

/* Each tower is served alone, so a feature can be made only of those in its own. */
static bool check_source(const sheaf_job *job, const sheaf_feature *feature, const char *name,
                         GError **error) {
    const sheaf_feature *source = name ? feature_named(job, name) : NULL;
    sheaf_tower lacking = source ? feature->towers & ~source->towers : 0;
    if (!lacking) return true;
    g_autofree char *key = g_strconcat("model.", sheaf_tower_name(lacking), NULL);
    return sheaf_job_refuse(job, key, error, "has \"%s\", but not \"%s\", which that needs",
                            feature->name, name);
}

static bool check_feature(const sheaf_job *job, const sheaf_feature *feature, GError **error) {
    if (!feature->towers)
        return sheaf_job_refuse(job, "model.query", error,
                                "or model.item must list the feature \"%s\"", feature->name);
    for (GStrv name = feature->of; name && *name; name++)
        if (!check_source(job, feature, *name, error)) return false;
    return check_source(job, feature, feature->query, error);
}

bool sheaf_job_mark_towers(sheaf_job *job, GError **error) {
    if (!mark_tower(job, SHEAF_QUERY_TOWER, job->query_features, error) ||
        !mark_tower(job, SHEAF_ITEM_TOWER, job->item_features, error))
        return false;
    if (!sheaf_job_retrieves(job)) return true;
    const sheaf_feature *id = feature_named(job, *job->item_features);
    if (id->type->holds != SHEAF_HOLDS_ID)
        return sheaf_job_refuse(job, "model.item", error,
                                "must start with the item's id, a category, but \"%s\" is a %s",
                                id->name, id->type->name);
    job->schema->item_id = id->index;
    for (guint i = 0; i < job->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(job->schema, i);
        if (!feature->tensor && !check_feature(job, feature, error)) return false;
    }
    return true;
}

int64_t sheaf_job_tower_width(const sheaf_job *job, sheaf_tower tower) {
    sheaf_ints hidden = job->model.hidden;
    if (hidden.count) return hidden.values[hidden.count - 1];
    int64_t width = 0;
    for (guint i = 0; i < job->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(job->schema, i);
        if (!(feature->towers & tower)) continue;
        width += feature->table_index < 0
                     ? sheaf_feature_width(feature)
                     : sheaf_schema_table(job->schema, (size_t)feature->table_index)->dim;
    }
    return width;
}

bool sheaf_job_complete_towers(sheaf_job *job, GError **error) {
    if (!sheaf_job_retrieves(job)) return true;
    job->model.numeric_towers = g_new0(sheaf_tower, (size_t)job->model.numeric + 1);
    for (guint i = 0; i < job->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(job->schema, i);
        if (feature->tensor || feature->type->holds != SHEAF_HOLDS_FLOATS) continue;
        for (uint32_t at = 0; at < sheaf_feature_width(feature); at++)
            job->model.numeric_towers[feature->place + at] = feature->towers;
    }
    const char *rescaling = sheaf_job_rescaling_key(job);
    if (rescaling)
        return sheaf_job_refuse(job, rescaling, error,
                                "cannot go with two_tower, whose output is a cosine");
    int64_t query = sheaf_job_tower_width(job, SHEAF_QUERY_TOWER);
    int64_t item = sheaf_job_tower_width(job, SHEAF_ITEM_TOWER);
    return query == item ||
           sheaf_job_refuse(job, "model.hidden", error,
                            "is empty, so each tower's vector is its features side by side, but "
                            "the query has %" PRId64 " numbers and the item %" PRId64,
                            query, item);
}
