/* A job's secret: the user's, or one that the coordinator leaves in the run's folder. */
#pragma once

#include "launch/run/platform.h"

#define SHEAF_TOKEN "SHEAF_TOKEN"
#define SHEAF_TOKEN_FILE "SHEAF_TOKEN_FILE"

/* Sets `*secret` from text that the user gave in `origin`, or refuses that. */
bool sheaf_secret_adopt(const char *origin, const char *text, char **secret, GError **error);

/* Sets `*secret` from the environment. It stays NULL if that has none. */
bool sheaf_secret_given(char **secret, GError **error);

/* Sets `*secret` from the environment, or else from `folder`. It stays NULL if neither has one. */
bool sheaf_secret_find(sheaf_storage *storage, const char *folder, char **secret, GError **error);

/* On the coordinator: the user's secret, or else one that it leaves for its owner alone to read. */
char *sheaf_secret_establish(sheaf_platform *platform, const char *folder, GError **error);
/* Removes the secret that a coordinator has left, but never one that the user has put there. */
void sheaf_secret_withdraw(sheaf_storage *storage, const char *folder);
