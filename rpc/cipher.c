#include "rpc/cipher.h"

#include <openssl/evp.h>

G_STATIC_ASSERT(sizeof(sheaf_nonce) == 12);

struct sheaf_cipher {
    EVP_CIPHER_CTX *sealing, *opening;
};

sheaf_cipher *sheaf_cipher_new(const sheaf_key *key, GError **error) {
    sheaf_cipher *cipher = g_new(sheaf_cipher, 1);
    *cipher = (sheaf_cipher){.sealing = EVP_CIPHER_CTX_new(), .opening = EVP_CIPHER_CTX_new()};
    if (EVP_EncryptInit_ex(cipher->sealing, EVP_aes_128_ocb(), NULL, key->bytes, NULL) &&
        EVP_DecryptInit_ex(cipher->opening, EVP_aes_128_ocb(), NULL, key->bytes, NULL))
        return cipher;
    sheaf_cipher_free(cipher);
    g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                "cluster.encrypt needs AES-128-OCB, which this machine's OpenSSL refuses");
    return NULL;
}

void sheaf_cipher_free(sheaf_cipher *cipher) {
    if (!cipher) return;
    EVP_CIPHER_CTX_free(cipher->sealing);
    EVP_CIPHER_CTX_free(cipher->opening);
    g_free(cipher);
}

static bool begin(EVP_CIPHER_CTX *context, sheaf_nonce nonce) {
    return EVP_CipherInit_ex(context, NULL, NULL, NULL, (const unsigned char *)&nonce, -1);
}

static bool transform(EVP_CIPHER_CTX *context, const void *in, size_t size, unsigned char *out) {
    int written = 0;
    return EVP_CipherUpdate(context, out, &written, in, (int)size) &&
           EVP_CipherFinal_ex(context, out + written, &written);
}

void sheaf_cipher_seal(sheaf_cipher *cipher, sheaf_nonce nonce, const void *plain, size_t size,
                       void *sealed) {
    EVP_CIPHER_CTX *context = cipher->sealing;
    if (!begin(context, nonce) || !transform(context, plain, size, sealed) ||
        !EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, SHEAF_TAG_BYTES,
                             (char *)sealed + size))
        g_error("OpenSSL fails to encrypt");
}

bool sheaf_cipher_open(sheaf_cipher *cipher, sheaf_nonce nonce, void *sealed, size_t *size) {
    if (*size < SHEAF_TAG_BYTES) return false;
    *size -= SHEAF_TAG_BYTES;
    EVP_CIPHER_CTX *context = cipher->opening;
    return begin(context, nonce) &&
           EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, SHEAF_TAG_BYTES,
                               (char *)sealed + *size) &&
           transform(context, sealed, *size, sealed);
}
