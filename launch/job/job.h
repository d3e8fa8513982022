/* A job: each layer's options, read from a job file. docs/jobs.md describes the keys. */
#pragma once

#include <jansson.h>

#include "data/order.h"
#include "data/schema.h"
#include "gpu/card.h"
#include "gpu/provider.h"
#include "graph/onnx/model.h"
#include "launch/job/settings.h"
#include "optim/passes.h"

typedef enum { SHEAF_FUSION_PEER, SHEAF_FUSION_NONE } sheaf_fusion_kind;
typedef enum { SHEAF_SYNC, SHEAF_BOUNDED, SHEAF_ASYNC } sheaf_consistency_kind;
typedef enum { SHEAF_TRANSPORT_AUTO, SHEAF_TRANSPORT_TCP } sheaf_transport_kind;
typedef enum { SHEAF_COMPRESSION_NONE, SHEAF_COMPRESSION_BF16 } sheaf_compression;
typedef enum { SHEAF_ROWS_FLOAT32, SHEAF_ROWS_BF16 } sheaf_row_precision;
typedef enum { SHEAF_ON_TERM_STOP, SHEAF_ON_TERM_LEAVE } sheaf_on_term;
typedef enum { SHEAF_OVER_STEP, SHEAF_OVER_WORKER } sheaf_batch_norm_scope;

enum { SHEAF_MOST_STAGES = 256 };

/* The keys under `data` that say how files are read. The three lists of columns are never NULL. */
typedef struct {
    sheaf_format_options files;
    int64_t fields; /* of libffm */
    char *label;
    GStrv positive; /* NULL for numeric labels */
    char *weight;   /* may be NULL */
    GStrv numeric, categorical, multi_hot;
    GStrv separators; /* one for each multi_hot column */
    sheaf_transform numeric_transform;
    int64_t max_bad_rows;
    int64_t cell_rules; /* a sheaf_cell_rules */
} sheaf_data_keys;

/* One thing to predict. A job without `tasks` has one, which has no name. */
typedef struct {
    char *name;
    /* The keys of a task, which docs/tasks.md describes. */
    char *label;
    GStrv positive, classes;
    const sheaf_loss *loss; /* as the job names it; its head's follows from the output too */
    double weight;
    char *output, *output_kind;

    char *tensor; /* of its labels */
} sheaf_task;

typedef struct {
    GStrv train_files, valid_files; /* absolute paths or globs, or "-" */
    bool follows;                   /* data.follow */
    double valid_fraction, valid_last;
    sheaf_data_keys data;
    GArray *features;     /* of sheaf_feature, as the job file gives them */
    GArray *tasks;        /* of sheaf_task, one for each of the objective's heads */
    GStrv field_names;    /* of libsvm or libffm; else NULL */
    sheaf_schema *schema; /* of all that is read, whichever key asks for it */
    sheaf_model_options model;
    sheaf_batch_norm_scope batch_norm_over;
    GStrv query_features, item_features; /* of a two_tower model's towers */
    char *onnx_path;
    sheaf_binding *bindings;
    GStrv freeze, trainable;
    sheaf_onnx_model *onnx; /* NULL for a built-in model */
    char *loss_output;      /* model.loss, or NULL */
    char *output_kind;      /* model.output, or NULL to tell it from the model */
    /* Its run was made before model.output existed. Its model's output then goes on being a logit,
     * and the ids in its float inputs go on being read as amounts. */
    bool predates_output_kind;
    const sheaf_loss *loss; /* of a job without `tasks` */
    sheaf_objective objective;
    sheaf_row_precision row_precision;
    int64_t table_memory; /* bytes, or 0 for no limit */
    char *spill_folder;   /* NULL for a temporary one */
    sheaf_train_options train;
    int64_t log_every, keep_checkpoints;
    bool incremental;              /* checkpoints may be deltas */
    int64_t eval_every;            /* 0 to evaluate only after each epoch */
    sheaf_period checkpoint_every; /* zeroed unless the job gives it */
    int64_t patience;              /* epochs; 0 for no early stopping */
    int64_t workers, servers;
    sheaf_ints bundle_ends;
    sheaf_fusion_kind fusion;
    sheaf_consistency_kind consistency;
    int64_t staleness;
    GStrv placement[2]; /* globs, and a label for each; both NULL without one */
    GPtrArray *cuts;    /* of GStrv, or NULL */
    int64_t stages, micro_batches;
    int64_t cache_rows, cache_staleness;
    sheaf_compression compression;
    double join_timeout, peer_timeout;
    int64_t max_restarts, replication;
    sheaf_on_term on_term;
    int64_t metrics_port; /* -1 for none */
    bool encrypt;
    sheaf_transport_kind transport;
    char *device; /* runtime.device, from which the next two follow */
    bool uses_card;
    int card; /* its number, or SHEAF_ANY_CARD */
    sheaf_precision product_precision;
    GStrv providers, force_dynamic;
    char *plan_path;
    int64_t threads; /* 0 to share out the cores */
    sheaf_settings *settings;
    bool trace;
    bool leaves_pipes; /* as sheaf_overrides says */
} sheaf_job;

/* What the command line changes. Any of them may be NULL. */
typedef struct {
    char *workers, *servers;
    GStrv set;         /* of KEY=VALUE */
    bool leaves_pipes; /* another process reads the data, so loading must take none from a pipe */
} sheaf_overrides;

/* Checks all that can be checked without the data. `overrides` may be NULL. */
sheaf_job *sheaf_job_load(const char *path, const sheaf_overrides *overrides, GError **error);
void sheaf_job_free(sheaf_job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_job, sheaf_job_free)

/* A job file that spells out every default, so that it means the same to a later release. */
json_t *sheaf_job_json(const sheaf_job *job);

/* Equal for the same job on any machine, wherever that one mounts its files, and at any size. */
uint64_t sheaf_job_digest(const sheaf_job *job);

/* Refuses with "origin: key ", then the cause. */
bool sheaf_job_refuse(const sheaf_job *job, const char *key, GError **error, const char *format,
                      ...) G_GNUC_PRINTF(4, 5);

/* Refuses too few or too many processes for the way it is split. A launcher may set their numbers
 * after the job is loaded. */
bool sheaf_job_check_size(const sheaf_job *job, GError **error);

/* The key under `cluster` that keeps a step's rows from going through the model together, or NULL.
 */
const char *sheaf_job_key_that_parts_steps(const sheaf_job *job);

/* Gives the job the heads, and has it read the columns, that `use` needs. Call it once. */
bool sheaf_job_use(sheaf_job *job, sheaf_use use, GError **error);

/* False for a column or a feature that only an imported model's own loss reads. */
static inline bool sheaf_job_predicts_from(const sheaf_job *job, const char *name) {
    return !job->onnx || !job->onnx->predicted_from ||
           g_hash_table_contains(job->onnx->predicted_from, name);
}

static inline bool sheaf_job_retrieves(const sheaf_job *job) {
    return job->model.type == SHEAF_MODEL_TWO_TOWER && !job->onnx_path;
}

/* What gives the job a model that has its own loss and needs no label, as users write it, or NULL.
 */
static inline const char *sheaf_job_own_loss(const sheaf_job *job) {
    return sheaf_job_retrieves(job) ? "model.type: two_tower"
           : job->loss_output       ? "model.loss"
                                    : NULL;
}

/* Has the job read cells by the rules that its run was trained with. */
void sheaf_job_keep_cell_rules(sheaf_job *job, sheaf_cell_rules rules);

/* Sets `predates_output_kind`, and what follows from that. The job must import a model. */
void sheaf_job_predate_output_kind(sheaf_job *job);

/* What a task's output of an imported model is taken for, as model.output spells it. */
const char *sheaf_job_output_kind(const sheaf_job *job, guint task);

static inline sheaf_task *sheaf_job_task(const sheaf_job *job, guint index) {
    return &g_array_index(job->tasks, sheaf_task, index);
}

/* Whether it has the section `tasks`. */
static inline bool sheaf_job_names_tasks(const sheaf_job *job) {
    return job->tasks->len && sheaf_job_task(job, 0)->name;
}

/* runtime.threads, or a share of the cores among that many processes of one role. The other role
 * does not count, since workers and servers mostly take turns. */
int sheaf_job_threads(const sheaf_job *job, int sharers);

/* Makes it a job for one process, whichever way it was split. */
void sheaf_job_unsplit(sheaf_job *job);

/* Without servers every row is at hand already. */
static inline bool sheaf_job_is_cached(const sheaf_job *job) {
    return job->cache_rows && job->servers;
}

static inline sheaf_layout sheaf_job_layout(const sheaf_job *job) {
    bool is_cached_on_one_card = job->uses_card && job->workers == 1 && sheaf_job_is_cached(job);
    return (sheaf_layout){.workers = (int)job->workers,
                          .servers = (int)job->servers,
                          .placed = job->placement[0] != NULL,
                          .worker_holds_dense = is_cached_on_one_card,
                          .stages = (int)job->stages,
                          .copies = (int)MIN(job->replication, job->servers)};
}

/* What a resize changes. */
typedef struct {
    int workers, servers;
} sheaf_size;

static inline sheaf_size sheaf_job_size(const sheaf_job *job) {
    return (sheaf_size){.workers = (int)job->workers, .servers = (int)job->servers};
}

static inline bool sheaf_size_equal(sheaf_size a, sheaf_size b) {
    return a.workers == b.workers && a.servers == b.servers;
}

/* Its steps over so many training rows, which a job that follows files cannot know. */
static inline sheaf_schedule sheaf_job_schedule(const sheaf_job *job, int64_t rows) {
    return job->follows ? sheaf_schedule_endless(job->train) : sheaf_schedule_of(job->train, rows);
}

/* Whether its ids have text to keep. An imported model's are plain numbers, but for its features'.
 */
static inline bool sheaf_job_has_vocabulary(const sheaf_job *job) {
    return !job->onnx || job->features->len;
}

/* The copies of the model, each of which takes a slice of every batch. */
static inline int sheaf_job_replicas(const sheaf_job *job) {
    return sheaf_layout_replicas(sheaf_job_layout(job));
}

/* The most rows that go through the model together. */
static inline int64_t sheaf_job_slice(const sheaf_job *job) {
    int64_t slices = sheaf_job_replicas(job) * job->micro_batches;
    return (job->train.batch + slices - 1) / slices;
}

/* Whether the workers run at their own pace. A lone one has nobody to be out of step with. */
static inline bool sheaf_job_is_relaxed(const sheaf_job *job) {
    return job->consistency != SHEAF_SYNC && sheaf_job_replicas(job) > 1;
}

/* Tables with rules for their rows stay the host's. */
static inline sheaf_card_holdings sheaf_job_card_holdings(const sheaf_job *job) {
    sheaf_layout layout = sheaf_job_layout(job);
    bool alone = job->uses_card && sheaf_layout_size(layout) == 1;
    bool plain_rows = job->objective.admit_after <= 1 && !job->objective.evict_after &&
                      job->row_precision != SHEAF_ROWS_BF16 && !job->table_memory;
    return (sheaf_card_holdings){.dense = alone || layout.worker_holds_dense,
                                 .tables = alone && plain_rows};
}

/* Whether a new worker can take up a step from the servers' replies alone. */
static inline bool sheaf_job_replays(const sheaf_job *job) {
    return job->max_restarts && !job->placement[0] && job->stages == 1 &&
           !sheaf_job_is_relaxed(job) && !sheaf_job_is_cached(job);
}
