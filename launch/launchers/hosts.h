/* A host file. docs/clusters.md gives its form. */
#pragma once

#include "base/error.h"

/* Each list has an ssh destination for each slot, in the order that the slots are filled. */
typedef struct {
    GStringChunk *names;
    GPtrArray *workers, *servers;
    const char *first;
} sheaf_hosts;

sheaf_hosts *sheaf_hosts_read(const char *path, GError **error);
void sheaf_hosts_free(sheaf_hosts *hosts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_hosts, sheaf_hosts_free)
