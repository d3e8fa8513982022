/* A job of one process, which opens no socket and reports straight to the journal. */
#pragma once

#include "launch/run/journal.h"
#include "launch/run/signals.h"

bool sheaf_run_alone(sheaf_journal *journal, const sheaf_requests *requests, GError **error);
