/* The click log of write_click_job, cut into days that arrive one after another. */
#pragma once

#include "tests/support/running.h"

/* Writes job.yaml, clicks.csv with `days` times `rows` rows, and each day as dayN.csv. */
void write_days(int days, int rows);

/* Copies a file into the folder inbox/, as `name`, by a rename. */
void deliver_as(const char *file, const char *name);
void deliver_day(int day);

/* Whether the job in run/ has trained so many steps and waits for a file. */
bool waits_after(int steps);

/* The same predictions for clicks.csv, bit for bit. */
void assert_same_model(const char *run, const char *other);
