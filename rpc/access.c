#include "rpc/access.h"

#include <openssl/pem.h>
#include <string.h>

sheaf_key sheaf_access_key(const sheaf_access *access, const char *purpose) {
    sheaf_key key;
    g_autoptr(GHmac) hmac =
        g_hmac_new(G_CHECKSUM_SHA256, (const guchar *)access->secret, strlen(access->secret));
    g_hmac_update(hmac, (const guchar *)purpose, -1);
    g_hmac_get_digest(hmac, key.bytes, &(gsize){sizeof key});
    return key;
}

bool sheaf_access_same(const void *offered, size_t offered_size, const void *expected,
                       size_t size) {
    return offered_size == size && !CRYPTO_memcmp(offered, expected, size);
}

static char *drain(BIO *memory) {
    char *text = NULL;
    long length = BIO_get_mem_data(memory, &text);
    char *copy = g_strndup(text, (size_t)length);
    BIO_reset(memory);
    return copy;
}

/* Ed25519 takes any bytes as a key and signs without randomness, so every process makes the same
 * certificate. It never expires, as the machines' clocks need not agree. */
sheaf_identity sheaf_access_identity(const sheaf_access *access) {
    sheaf_key seed = sheaf_access_key(access, "certificate");
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, seed.bytes, sizeof seed);
    X509 *certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                               (const unsigned char *)SHEAF_CERTIFIED_NAME, -1, -1, 0);
    X509_set_issuer_name(certificate, name);
    ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1);
    ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z");
    ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z");
    X509_set_pubkey(certificate, key);
    X509_sign(certificate, key, NULL);

    sheaf_identity identity;
    BIO *memory = BIO_new(BIO_s_mem());
    PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL);
    identity.key = drain(memory);
    PEM_write_bio_X509(memory, certificate);
    identity.certificate = drain(memory);
    BIO_free(memory);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return identity;
}

void sheaf_identity_clear(sheaf_identity *identity) {
    g_free(identity->key);
    g_free(identity->certificate);
}
