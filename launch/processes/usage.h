#pragma once

#include "launch/processes/process.h"

/* What the process holds and has spent. Counting its rows `exactly` may walk its tables. */
Sheaf__Usage *sheaf_process_usage(const sheaf_process *process, bool exactly);
