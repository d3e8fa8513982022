/* A saved plan: each node as it was before any fusing, with the provider that got it.
 * docs/providers.md gives the format. */
#pragma once

#include <jansson.h>

#include "base/staging.h"
#include "graph/exec/executor.h"

enum { SHEAF_PLAN_FORMAT = 1 };

/* One program's entries, as yet without their providers. */
json_t *sheaf_saved_nodes(const sheaf_graph *graph);

/* Takes the entries of both programs. */
bool sheaf_saved_write(sheaf_staged *output, json_t *train, json_t *evaluate, GError **error);

/* Fills in each node's provider, as interned names. Refuses a plan of another graph. */
bool sheaf_saved_read(const char *path, sheaf_program program, const sheaf_graph *graph,
                      const char **providers, GError **error);
