/* The run's TensorBoard event files. Each start of the job writes one. */
#pragma once

#include "graph/base/error.h"

typedef struct sheaf_board sheaf_board;

sheaf_board *sheaf_board_new(const char *folder, GError **error);
void sheaf_board_free(sheaf_board *board);

/* Has readers drop whatever was written for later steps, in this file or an earlier one. */
void sheaf_board_rewind(sheaf_board *board, int64_t step);

void sheaf_board_scalar(sheaf_board *board, int64_t step, const char *tag, double value);

/* Notes the rows in one process's part of a table. */
void sheaf_board_count(sheaf_board *board, int process, const char *table, uint64_t rows);
/* Writes each table's rows, as they were last counted. */
void sheaf_board_tables(sheaf_board *board, int64_t step);

/* Reports any write that has failed so far. */
bool sheaf_board_flush(sheaf_board *board, GError **error);
