/* Finds and calls the job that is running in a folder. */
#pragma once

#include <jansson.h>

#include "rpc/control.h"

/* cluster.json, while the job that wrote it runs. */
json_t *sheaf_running_cluster(const char *folder, GError **error);

/* The coordinator's, or NULL for a job of one process. `cluster` may be NULL. */
const char *sheaf_running_address(const json_t *cluster);

/* Gives the coordinator's reply, which the caller frees. */
ProtobufCMessage *sheaf_running_call(const char *folder, const json_t *cluster, const char *method,
                                     const void *request, GError **error);
