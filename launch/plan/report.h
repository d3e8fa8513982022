/* What `sheaf plan` shows, as text, JSON or a Graphviz drawing. */
#pragma once

#include "launch/plan/estimate.h"
#include "launch/plan/memory.h"
#include "launch/plan/traffic.h"

/* The nodes under one owner. "worker:*" is `copies` processes. */
typedef struct {
    sheaf_owner owner;
    int copies;
    GPtrArray *nodes;
    size_t arena_bytes, bytes_without_reuse; /* of one process */
} sheaf_share;

typedef struct {
    const sheaf_job *job;
    const char *after; /* the last pass that ran, or NULL for all */
    sheaf_graph *graph;
    GArray *shares; /* of sheaf_share */
    /* Of sheaf_flow: what the finished plan sends, and would send without fusion. They match entry
     * by entry. */
    GArray *flows, *unfused;
    sheaf_memory_needs memory;
    const sheaf_estimate *estimate; /* NULL unless the caller adds one */
} sheaf_report;

sheaf_report *sheaf_report_new(const sheaf_job *job, const char *after, GError **error);
void sheaf_report_free(sheaf_report *report);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_report, sheaf_report_free)

void sheaf_report_text(const sheaf_report *report, GString *out);
void sheaf_report_json(const sheaf_report *report, GString *out);
void sheaf_report_dot(const sheaf_report *report, GString *out);

/* The flows of the job's graph after any pass. */
GArray *sheaf_report_flows(const sheaf_report *report, const sheaf_graph *graph);
/* Appends text like "12.5 kB + 44 B/id". */
void sheaf_load_print(const sheaf_load *load, GString *out);
