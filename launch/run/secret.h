/* A job's secret: the user's, or one that the coordinator leaves in the run's folder. */
#pragma once

#include "graph/base/error.h"

#define SHEAF_TOKEN "SHEAF_TOKEN"
#define SHEAF_TOKEN_FILE "SHEAF_TOKEN_FILE"

/* Sets `*secret` from the environment, or failing that from `folder`, which may be NULL. It stays
 * NULL if neither has one. */
bool sheaf_secret_find(const char *folder, char **secret, GError **error);

/* On the coordinator: the user's secret, or else one that it leaves for its owner alone to read. */
char *sheaf_secret_establish(const char *folder, GError **error);
void sheaf_secret_withdraw(const char *folder);

/* From the kernel's generator, and never 0. */
uint64_t sheaf_random_id(void);
