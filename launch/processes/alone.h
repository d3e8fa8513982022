/* A job of one process, which opens no socket and reports straight to its run. */
#pragma once

#include "launch/run/run.h"

bool sheaf_run_alone(sheaf_run *run, const sheaf_requests *requests, GError **error);
