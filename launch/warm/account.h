/* Tells the user what a run takes from the one that it starts from, and what it leaves. */
#pragma once

#include "launch/run/console.h"
#include "launch/warm/warm_start.h"

/* `inherited` counts what that run and its own forebears have trained. */
void sheaf_warm_start_report(const sheaf_warm_start *start, sheaf_counts inherited,
                             sheaf_console *console);
