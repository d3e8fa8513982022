#include "rpc/certificate.h"

#include <openssl/ssl.h>
#include <sys/socket.h>

#include "rpc/address.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free_all)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL, SSL_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL_CTX, SSL_CTX_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)

/* Each step of the handshake on it gives up after `timeout`. */
static BIO *connect_to(const char *address, double timeout) {
    g_autofree char *resolved = sheaf_address_resolve(address, NULL);
    g_autoptr(BIO) connection = resolved ? BIO_new_connect(resolved) : NULL;
    if (!connection || sheaf_address_probe(resolved) != SHEAF_PROBE_OPEN ||
        BIO_do_connect(connection) <= 0)
        return NULL;
    gint64 micros = (gint64)(timeout * G_USEC_PER_SEC);
    struct timeval patience = {micros / G_USEC_PER_SEC, micros % G_USEC_PER_SEC};
    setsockopt((int)BIO_get_fd(connection, NULL), SOL_SOCKET, SO_RCVTIMEO, &patience,
               sizeof patience);
    return g_steal_pointer(&connection);
}

static X509 *fetch_certificate(const char *address, double timeout) {
    BIO *connection = connect_to(address, timeout);
    if (!connection) return NULL;
    g_autoptr(SSL_CTX) context = SSL_CTX_new(TLS_client_method());
    g_autoptr(SSL) session = SSL_new(context);
    SSL_set_bio(session, connection, connection);
    SSL_set_alpn_protos(session, (const unsigned char *)"\2h2", 3);
    return SSL_connect(session) == 1 ? SSL_get_peer_certificate(session) : NULL;
}

static bool is_a_coordinators(const X509 *certificate) {
    char name[sizeof SHEAF_CERTIFIED_NAME + 1] = "";
    X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName, name,
                              sizeof name);
    return g_str_equal(name, SHEAF_CERTIFIED_NAME);
}

const char *sheaf_certificate_objection(const char *address, const sheaf_access *access,
                                        double timeout) {
    g_autoptr(X509) shown = fetch_certificate(address, timeout);
    if (!shown || !is_a_coordinators(shown)) return NULL;
    if (!access->encrypt) return "the job is encrypted; see cluster.encrypt";
    g_auto(sheaf_identity) identity = sheaf_access_identity(access);
    g_autoptr(BIO) text = BIO_new_mem_buf(identity.certificate, -1);
    g_autoptr(X509) expected = PEM_read_bio_X509(text, NULL, NULL, NULL);
    return X509_cmp(shown, expected) ? SHEAF_WRONG_SECRET : NULL;
}
