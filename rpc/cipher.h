/* Encrypts and authenticates the parts of messages, with AES-128 in OCB mode (RFC 7253). That is
 * over twice as fast as GCM in OpenSSL 3.0, and some twenty times as fast as ZeroMQ's CURVE. */
#pragma once

#include "rpc/access.h"

enum { SHEAF_TAG_BYTES = 16 };

/* No two parts under one key may have the same. */
typedef struct __attribute__((packed)) {
    uint32_t sender; /* its endpoint */
    uint64_t part;   /* a number that it gives no other */
} sheaf_nonce;

typedef struct sheaf_cipher sheaf_cipher;

sheaf_cipher *sheaf_cipher_new(const sheaf_key *key, GError **error);
void sheaf_cipher_free(sheaf_cipher *cipher);

/* Writes `size` bytes, fewer than 2 GB, and then a tag. */
void sheaf_cipher_seal(sheaf_cipher *cipher, sheaf_nonce nonce, const void *plain, size_t size,
                       void *sealed);
/* Decrypts in place, and takes the tag off `*size`. Gives false if the part was tampered with. */
bool sheaf_cipher_open(sheaf_cipher *cipher, sheaf_nonce nonce, void *sealed, size_t *size);
