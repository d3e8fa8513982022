#pragma once

#include "launch/coordinator/resizing.h"

/* Answers a Status. `run` is NULL while the data is read. */
void sheaf_status_answer(sheaf_request *request, const char *state, const sheaf_run *run,
                         const sheaf_resizing *resizing);
