/* Who may talk to a job. Every key and certificate follows from the job's one secret, so processes
 * that share it need exchange nothing else. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *secret;
    bool encrypt;
} sheaf_access;

#define SHEAF_WRONG_SECRET "the secret is not this job's; see SHEAF_TOKEN"

enum { SHEAF_KEY_BYTES = 32 };

typedef struct {
    uint8_t bytes[SHEAF_KEY_BYTES];
} sheaf_key;

/* A key that tells nothing of the secret, or of the keys for other purposes. */
sheaf_key sheaf_access_key(const sheaf_access *access, const char *purpose);

/* Compares two secrets, in a time that does not depend on where they differ. */
bool sheaf_access_same(const void *offered, size_t offered_size, const void *expected, size_t size);

/* The name on the coordinator's certificate. */
#define SHEAF_CERTIFIED_NAME "sheaf"

/* The coordinator's key and certificate, in PEM. The certificate signs itself, and is the only one
 * that clients trust. */
typedef struct {
    char *key, *certificate;
} sheaf_identity;

sheaf_identity sheaf_access_identity(const sheaf_access *access);
void sheaf_identity_clear(sheaf_identity *identity);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_identity, sheaf_identity_clear)
