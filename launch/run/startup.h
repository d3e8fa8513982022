/* The settings that every process of the program starts with. */
#pragma once

/* Call it first. It opens any closed standard descriptor on /dev/null, and raises the limit on open
 * files. It may start the program again with `argv`, for OpenBLAS's kernels and threads. */
void sheaf_process_prepare(char **argv);
