/* One seeded schedule: a job is started, struck by faults, and resumed by its user until it is
 * done. After each start, and at the end, Sheaf's promises are checked. */
#pragma once

#include "launch/processes/plans.h"
#include "launch/run/dataset.h"
#include "ps/variables.h"
#include "tests/simulation/world.h"

#define SIM_FOLDER "/run"

enum { MOST_PHASES = 3 };

/* One job that the user trains in the run's folder until it ends. */
typedef struct {
    sheaf_job *job;
    char *folder;      /* in which its data was parsed */
    GHashTable *plans; /* by size, as they are needed */
    GHashTable *files; /* from each name that parsing leaves to its GBytes */
    sheaf_dataset *data;
    sheaf_graph *scoring;    /* for one process */
    sheaf_variables *mapped; /* for any reader to map a checkpoint to */
    bool diverges;
    int64_t comparable_from; /* the first step whose line in the log is on these validation rows */
} phase;

/* What a phase leaves. */
typedef struct {
    char *metrics;  /* the log */
    uint64_t model; /* a hash of the kept model's variables */
    int64_t steps, kept_step;
} result;

/* What the user does: each phase resumes the one before. */
typedef struct {
    char *name;
    phase phases[MOST_PHASES];
    int n_phases;
    bool exact;             /* faults may change no bit */
    bool saves_change_bits; /* unless they are the job's own */
    bool one_round_trip;
    result calm[MOST_PHASES];
    GHashTable *weights;     /* by step, their hash in a calm run that saves no deltas */
    int calm_points[POINTS]; /* that a run without faults passes */
} story;

/* From job.yaml with `settings`, a list that ends with NULL. */
void story_add_phase(story *s, char **settings, bool diverges);
void story_free(story *s);

typedef enum {
    CRASH,
    FREEZE,
    PAUSE,
    POWER_CUT,
    PARTITION,
    RESET,
    LOST_CALL,
    STORAGE_ERROR,
    STORAGE_STALL,
    SLOW_STORAGE,
    STOP,
    SAVE,
    RESIZE,
    FAULT_KINDS
} fault_kind;

/* What the schedules have met, to show that they test something. */
typedef struct {
    int faults[FAULT_KINDS];
    int replays, rollbacks, resumes, duplicated, overtaken, failures;
    int pieces, resizes, new_coordinators;
    int deltas, spanning_deltas, new_bases; /* that readers have opened */
} coverage;

/* Each gives NULL, or the promise that was broken with all that was said and done until then. The
 * calm run comes first, and sets what the others must give. */
char *story_run_calmly(story *s);
char *story_run(const story *s, uint64_t seed, coverage *met);

/* Runs the first phase once, over a network that flips bits. Gives whether a frame was refused. */
bool story_run_damaged(const story *s, uint64_t seed);
