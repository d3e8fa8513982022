#include "launch/job/keys.h"

#include <float.h>

#include "data/formats/libsvm.h"
#include "graph/exec/store.h"

#define WORDS(...)                                                                                 \
    .words = (const char *const[]) {                                                               \
        __VA_ARGS__, NULL                                                                          \
    }
#define JOB(name, type, field) .key = (name), .kind = (type), .offset = offsetof(sheaf_job, field)
#define OPTIMIZER(type, field)                                                                     \
    .key = #field, .kind = (type), .offset = offsetof(sheaf_optimizer, field)
#define FEATURE(type, field) .key = #field, .kind = (type), .offset = offsetof(sheaf_feature, field)
#define TASK(type, field) .key = #field, .kind = (type), .offset = offsetof(sheaf_task, field)

#define FROM(bound) .least = (bound), .most = 0x1p63
#define POSITIVE .above = true, .most = FLT_MAX
#define NOT_NEGATIVE .most = FLT_MAX
#define FRACTION .most = 1, .below = true
#define WIDTH .least = 1, .most = INT32_MAX
#define TRANSFORMS WORDS("none", "log1p", "standardize")
#define SECONDS .least = 0.1, .most = 1e6

G_STATIC_ASSERT(offsetof(sheaf_data_keys, separators) ==
                offsetof(sheaf_data_keys, multi_hot) + sizeof(GStrv));

const sheaf_field sheaf_job_fields[] = {
    {JOB("data.train", SHEAF_FIELD_TEXTS, train_files)},
    {JOB("data.follow", SHEAF_FIELD_BOOL, follows)},
    {JOB("data.valid", SHEAF_FIELD_TEXTS, valid_files)},
    {JOB("data.valid_fraction", SHEAF_FIELD_REAL, valid_fraction), FRACTION},
    {JOB("data.valid_last", SHEAF_FIELD_REAL, valid_last), .above = true, FRACTION},
    {JOB("data.format", SHEAF_FIELD_NAMED, data.files.format), .named = sheaf_formats},
    {JOB("data.fields", SHEAF_FIELD_INT, data.fields), .least = 1, .most = SHEAF_MOST_FIELDS},
    {JOB("data.columns", SHEAF_FIELD_TEXTS, data.files.columns)},
    {JOB("data.delimiter", SHEAF_FIELD_TEXT, data.files.delimiter)},
    {JOB("data.encoding", SHEAF_FIELD_TEXT, data.files.encoding)},
    {JOB("data.decimal", SHEAF_FIELD_TEXT, data.files.decimal)},
    {JOB("data.missing", SHEAF_FIELD_TEXTS, data.files.missing)},
    {JOB("data.label", SHEAF_FIELD_TEXT, data.label)},
    {JOB("data.positive", SHEAF_FIELD_TEXTS, data.positive)},
    {JOB("data.weight", SHEAF_FIELD_TEXT, data.weight)},
    {JOB("data.numeric", SHEAF_FIELD_TEXTS, data.numeric)},
    {JOB("data.numeric_transform", SHEAF_FIELD_CHOICE, data.numeric_transform), TRANSFORMS},
    {JOB("data.categorical", SHEAF_FIELD_TEXTS, data.categorical)},
    {JOB("data.multi_hot", SHEAF_FIELD_MAP, data.multi_hot)},
    {JOB("data.max_bad_rows", SHEAF_FIELD_INT, data.max_bad_rows), FROM(0)},
    {JOB("data.cell_rules", SHEAF_FIELD_INT, data.cell_rules), .least = SHEAF_CELL_RULES_1,
     .most = SHEAF_CELL_RULES_NEWEST},

    {JOB("model.type", SHEAF_FIELD_CHOICE, model.type),
     WORDS("lr", "fm", "wide_deep", "deepfm", "dcn_v2", "dlrm", "mmoe", "two_tower")},
    {JOB("model.embedding_dim", SHEAF_FIELD_INT, model.embedding_dim), WIDTH},
    {JOB("model.hidden", SHEAF_FIELD_INTS, model.hidden), WIDTH},
    {JOB("model.bottom", SHEAF_FIELD_INTS, model.bottom), WIDTH},
    {JOB("model.cross_layers", SHEAF_FIELD_INT, model.cross_layers), .most = 1000},
    {JOB("model.experts", SHEAF_FIELD_INT, model.experts), .least = 1, .most = 256},
    {JOB("model.tower", SHEAF_FIELD_INTS, model.tower), WIDTH},
    {JOB("model.query", SHEAF_FIELD_TEXTS, query_features)},
    {JOB("model.item", SHEAF_FIELD_TEXTS, item_features)},
    {JOB("model.temperature", SHEAF_FIELD_REAL, model.temperature), .least = 1e-6, .most = FLT_MAX},
    {JOB("model.dropout", SHEAF_FIELD_REAL, model.dropout), FRACTION},
    {JOB("model.batch_norm", SHEAF_FIELD_BOOL, model.batch_norm)},
    {JOB("model.batch_norm_over", SHEAF_FIELD_CHOICE, batch_norm_over), WORDS("step", "worker")},
    {JOB("model.init_std", SHEAF_FIELD_REAL, model.init_std), NOT_NEGATIVE},
    {JOB("model.output_offset", SHEAF_FIELD_REAL, model.output_offset), .least = -FLT_MAX,
     .most = FLT_MAX},
    {JOB("model.output_scale", SHEAF_FIELD_REAL, model.output_scale), POSITIVE},
    {JOB("model.onnx", SHEAF_FIELD_TEXT, onnx_path)},
    {JOB("model.inputs", SHEAF_FIELD_BINDINGS, bindings)},
    {JOB("model.output", SHEAF_FIELD_TEXT, output_kind)},
    {JOB("model.loss", SHEAF_FIELD_TEXT, loss_output)},
    {JOB("model.freeze", SHEAF_FIELD_TEXTS, freeze)},
    {JOB("model.trainable", SHEAF_FIELD_TEXTS, trainable)},

    {JOB("loss", SHEAF_FIELD_NAMED, loss), .named = sheaf_loss_list},
    {JOB("tables.admit_after", SHEAF_FIELD_INT, objective.admit_after), .least = 1,
     .most = SHEAF_MOST_SIGHTINGS},
    {JOB("tables.evict_after", SHEAF_FIELD_INT, objective.evict_after), WIDTH, WORDS("never")},
    {JOB("tables.precision", SHEAF_FIELD_CHOICE, row_precision), WORDS("float32", "bf16")},
    {JOB("tables.memory", SHEAF_FIELD_BYTES, table_memory), .least = 1e5, .most = 0x1p60},
    {JOB("tables.spill_dir", SHEAF_FIELD_TEXT, spill_folder)},
    {JOB("train.batch", SHEAF_FIELD_INT, train.batch), WIDTH},
    {JOB("train.epochs", SHEAF_FIELD_INT, train.epochs), FROM(1)},
    {JOB("train.steps", SHEAF_FIELD_INT, train.steps), FROM(1)},
    {JOB("train.shuffle", SHEAF_FIELD_BOOL, train.shuffle)},
    {JOB("train.seed", SHEAF_FIELD_INT, train.seed), FROM(0)},
    {JOB("train.log_every", SHEAF_FIELD_INT, log_every), FROM(1)},
    {JOB("train.eval_every", SHEAF_FIELD_INT, eval_every), FROM(1)},
    {JOB("train.checkpoint_every", SHEAF_FIELD_PERIOD, checkpoint_every), FROM(1)},
    {JOB("train.keep_checkpoints", SHEAF_FIELD_INT, keep_checkpoints), FROM(1)},
    {JOB("train.incremental", SHEAF_FIELD_BOOL, incremental)},
    {JOB("train.early_stopping", SHEAF_FIELD_INT, patience), WIDTH},

    {JOB("cluster.workers", SHEAF_FIELD_INT, workers), .least = 1, .most = 65536},
    {JOB("cluster.servers", SHEAF_FIELD_INT, servers), .most = 4096},
    {JOB("cluster.fusion", SHEAF_FIELD_CHOICE, fusion), WORDS("peer", "none")},
    {JOB("cluster.segments", SHEAF_FIELD_INTS, bundle_ends), .most = INT32_MAX},
    {JOB("cluster.join_timeout", SHEAF_FIELD_REAL, join_timeout), SECONDS},
    {JOB("cluster.peer_timeout", SHEAF_FIELD_REAL, peer_timeout), SECONDS},
    {JOB("cluster.max_restarts", SHEAF_FIELD_INT, max_restarts), FROM(0)},
    {JOB("cluster.replication", SHEAF_FIELD_INT, replication), .least = 1,
     .most = SHEAF_MOST_COPIES},
    {JOB("cluster.on_term", SHEAF_FIELD_CHOICE, on_term), WORDS("stop", "leave")},
    {JOB("cluster.metrics_port", SHEAF_FIELD_INT, metrics_port), .most = UINT16_MAX},
    {JOB("cluster.encrypt", SHEAF_FIELD_BOOL, encrypt)},
    {JOB("cluster.transport", SHEAF_FIELD_CHOICE, transport), WORDS("auto", "tcp")},
    {JOB("cluster.consistency", SHEAF_FIELD_CHOICE, consistency),
     WORDS("sync", "bounded", "async")},
    {JOB("cluster.staleness", SHEAF_FIELD_INT, staleness), .most = 10000},
    {JOB("cluster.placement", SHEAF_FIELD_MAP, placement)},
    {JOB("cluster.cuts", SHEAF_FIELD_LISTS, cuts)},
    {JOB("cluster.stages", SHEAF_FIELD_INT, stages), .least = 1, .most = SHEAF_MOST_STAGES},
    {JOB("cluster.micro_batches", SHEAF_FIELD_INT, micro_batches), .least = 1, .most = 256},
    {JOB("cluster.cache_rows", SHEAF_FIELD_INT, cache_rows), .most = 1 << 30},
    {JOB("cluster.cache_staleness", SHEAF_FIELD_INT, cache_staleness), WIDTH},
    {JOB("cluster.compression", SHEAF_FIELD_CHOICE, compression), WORDS("none", "bf16")},
    {JOB("runtime.device", SHEAF_FIELD_TEXT, device)},
    {JOB("runtime.precision", SHEAF_FIELD_CHOICE, product_precision),
     WORDS("float32", "tf32", "bf16")},
    {JOB("runtime.providers", SHEAF_FIELD_TEXTS, providers)},
    {JOB("runtime.threads", SHEAF_FIELD_INT, threads), .least = 1, .most = 1024},
    {JOB("runtime.force_dynamic", SHEAF_FIELD_TEXTS, force_dynamic)},
    {JOB("runtime.plan", SHEAF_FIELD_TEXT, plan_path)},
    {JOB("runtime.trace", SHEAF_FIELD_BOOL, trace)},
    {0},
};

const sheaf_field sheaf_optimizer_fields[] = {
    {OPTIMIZER(SHEAF_FIELD_CHOICE, type), .words = sheaf_optimizer_names},
    {OPTIMIZER(SHEAF_FIELD_REAL, lr), NOT_NEGATIVE},
    {OPTIMIZER(SHEAF_FIELD_REAL, momentum), FRACTION},
    {OPTIMIZER(SHEAF_FIELD_PAIR, betas), FRACTION},
    {OPTIMIZER(SHEAF_FIELD_REAL, eps), NOT_NEGATIVE},
    {OPTIMIZER(SHEAF_FIELD_REAL, initial_accumulator), NOT_NEGATIVE},
    {OPTIMIZER(SHEAF_FIELD_REAL, weight_decay), NOT_NEGATIVE},
    {OPTIMIZER(SHEAF_FIELD_REAL, l1), NOT_NEGATIVE},
    {OPTIMIZER(SHEAF_FIELD_REAL, l2), NOT_NEGATIVE},
    {OPTIMIZER(SHEAF_FIELD_REAL, beta), NOT_NEGATIVE},
    {OPTIMIZER(SHEAF_FIELD_REAL, clip_value), POSITIVE},
    {OPTIMIZER(SHEAF_FIELD_CHOICE, schedule.type), WORDS("constant", "cosine", "step")},
    {OPTIMIZER(SHEAF_FIELD_INT, schedule.warmup_steps), FROM(0)},
    {OPTIMIZER(SHEAF_FIELD_INT, schedule.steps), FROM(1)},
    {OPTIMIZER(SHEAF_FIELD_REAL, schedule.min_lr), NOT_NEGATIVE},
    {OPTIMIZER(SHEAF_FIELD_INT, schedule.step_size), FROM(1)},
    {OPTIMIZER(SHEAF_FIELD_REAL, schedule.gamma), .most = 1},
    {0},
};

const sheaf_field sheaf_feature_fields[] = {
    {FEATURE(SHEAF_FIELD_NAMED, type), .named = sheaf_feature_types},
    {FEATURE(SHEAF_FIELD_TEXT, column)},
    {FEATURE(SHEAF_FIELD_CHOICE, transform), TRANSFORMS},
    {FEATURE(SHEAF_FIELD_TEXT, table)},
    {FEATURE(SHEAF_FIELD_INT, dim), WIDTH},
    {FEATURE(SHEAF_FIELD_BUCKETS, buckets), .least = 2, .most = SHEAF_MOST_BUCKETS},
    {FEATURE(SHEAF_FIELD_CHOICE, time), WORDS("none", "hour", "weekday", "month")},
    {FEATURE(SHEAF_FIELD_TEXT, separator)},
    {FEATURE(SHEAF_FIELD_INT, length), WIDTH},
    {FEATURE(SHEAF_FIELD_BOOL, weighted)},
    {FEATURE(SHEAF_FIELD_CHOICE, pooling), WORDS("mean", "sum", "attention")},
    {FEATURE(SHEAF_FIELD_TEXT, query)},
    {FEATURE(SHEAF_FIELD_TEXTS, of)},
    {0},
};

const sheaf_field sheaf_task_fields[] = {
    {TASK(SHEAF_FIELD_TEXT, label)},
    {TASK(SHEAF_FIELD_TEXTS, positive)},
    {TASK(SHEAF_FIELD_NAMED, loss), .named = sheaf_loss_list},
    {TASK(SHEAF_FIELD_TEXTS, classes)},
    {TASK(SHEAF_FIELD_REAL, weight), NOT_NEGATIVE},
    {TASK(SHEAF_FIELD_TEXT, output)},
    {TASK(SHEAF_FIELD_TEXT, output_kind)},
    {0},
};

static sheaf_ints ints_of(const int64_t *values, int count) {
    return (sheaf_ints){g_memdup2(values, (size_t)count * sizeof *values), count};
}

sheaf_job sheaf_job_defaults(void) {
    return (sheaf_job){
        .data = {.files.format = &sheaf_format_delimited,
                 .cell_rules = SHEAF_CELL_RULES_NEWEST,
                 .numeric = g_new0(char *, 1),
                 .categorical = g_new0(char *, 1),
                 .multi_hot = g_new0(char *, 1),
                 .separators = g_new0(char *, 1)},
        .model = {.embedding_dim = 16,
                  .hidden = ints_of((int64_t[]){256, 128}, 2),
                  .bottom = ints_of((int64_t[]){64}, 1),
                  .cross_layers = 2,
                  .experts = 4,
                  .tower = ints_of((int64_t[]){32}, 1),
                  .init_std = 0.01,
                  .temperature = 0.1,
                  .output_scale = 1},
        .loss = sheaf_loss_list[0],
        .objective.admit_after = 1,
        .train = {.batch = 1024, .epochs = 1, .shuffle = true, .seed = 1},
        .log_every = 100,
        .keep_checkpoints = 2,
        .workers = 1,
        .stages = 1,
        .micro_batches = 1,
        .cache_staleness = 30,
        .max_restarts = 3,
        .replication = 1,
        .metrics_port = -1,
        .join_timeout = 300,
        .peer_timeout = 10,
        .device = g_strdup("cpu"),
        .providers = g_strsplit("fused openblas reference", " ", 0),
    };
}
