/* Where a job's time went, and what to change. */
#pragma once

#include <stdio.h>

#include "launch/job/job.h"
#include "rpc/sheaf.pb-c.h"

typedef struct {
    const sheaf_job *job;
    const Sheaf__FinishRequest *outcomes; /* by process */
    double reading_seconds;
    sheaf_size suited; /* to this machine, if all processes were on it; else zeros */
} sheaf_time_facts;

/* The summary's `time`. */
json_t *sheaf_time_report_json(const sheaf_time_facts *facts);

void sheaf_time_report_print(FILE *stream, json_t *time);
