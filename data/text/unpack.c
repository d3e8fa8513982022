/* zlib and zstd are called directly, since libarchive does not check gzip's CRC. */
#include "data/text/unpack.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "base/file.h"
#include "data/files.h"

enum { CHUNK = 1 << 16, CHECKED_BYTES = 256 << 20, GZIP_ONLY = 16, ZSTD_WINDOW_LOG = 31 };

#define GZIP_MAGIC "\x1f\x8b"

struct sheaf_unpacker {
    FILE *file;
    const char *codec; /* NULL for a plain file */
    z_stream gzip;
    ZSTD_DCtx *zstd;
    bool within; /* a member or a frame, where the file must not end */
    ZSTD_inBuffer in;
    char chunk[CHUNK];
};

static void next_chunk(sheaf_unpacker *u) {
    u->in = (ZSTD_inBuffer){u->chunk, fread(u->chunk, 1, CHUNK, u->file), 0};
}

static bool holds(const sheaf_unpacker *u, size_t at, const char *magic) {
    return u->in.size >= at + strlen(magic) && !memcmp(u->chunk + at, magic, strlen(magic));
}

sheaf_unpacker *sheaf_unpacker_new(const char *path, GError **error) {
    FILE *file = sheaf_files_open(path, error);
    if (!file) return NULL;
    sheaf_unpacker *u = g_new0(sheaf_unpacker, 1);
    u->file = file;
    next_chunk(u);
    if (holds(u, 0, GZIP_MAGIC)) {
        u->codec = "gzip";
        inflateInit2(&u->gzip, MAX_WBITS + GZIP_ONLY);
    } else if (holds(u, 0, "\x28\xb5\x2f\xfd") || holds(u, 1, "\x2a\x4d\x18")) { /* or skippable */
        u->codec = "zstd";
        u->zstd = ZSTD_createDCtx();
        ZSTD_DCtx_setParameter(u->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG);
    }
    return u;
}

void sheaf_unpacker_free(sheaf_unpacker *unpacker) {
    if (!unpacker) return;
    inflateEnd(&unpacker->gzip);
    ZSTD_freeDCtx(unpacker->zstd);
    fclose(unpacker->file);
    g_free(unpacker);
}

/* Each of these three moves what it can, and gives NULL or what is wrong. */
static const char *move_plain(sheaf_unpacker *u, ZSTD_outBuffer *out) {
    size_t bytes = MIN(u->in.size - u->in.pos, out->size - out->pos);
    memcpy((char *)out->dst + out->pos, u->chunk + u->in.pos, bytes);
    u->in.pos += bytes;
    out->pos += bytes;
    return NULL;
}

static const char *move_gzip(sheaf_unpacker *u, ZSTD_outBuffer *out) {
    z_stream *z = &u->gzip;
    if (!u->within && u->chunk[u->in.pos] != *GZIP_MAGIC) return "other data follows its end";
    if (!u->within) inflateReset(z);
    z->next_in = (Bytef *)u->chunk + u->in.pos;
    z->avail_in = (uInt)(u->in.size - u->in.pos);
    z->next_out = (Bytef *)out->dst + out->pos;
    z->avail_out = (uInt)MIN(out->size - out->pos, UINT_MAX);
    int status = inflate(z, Z_NO_FLUSH);
    u->in.pos = u->in.size - z->avail_in;
    out->pos = (size_t)(z->next_out - (Bytef *)out->dst);
    u->within = status != Z_STREAM_END;
    return status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR ? NULL
                                                                             : z->msg ?: zError(status);
}

static const char *move_zstd(sheaf_unpacker *u, ZSTD_outBuffer *out) {
    size_t status = ZSTD_decompressStream(u->zstd, out, &u->in);
    u->within = status != 0;
    return ZSTD_isError(status) ? ZSTD_getErrorName(status) : NULL;
}

/* Tapes and block devices pad a file with zeros, which gzip itself ignores. Says whether there were
 * any. */
static bool skip_padding(sheaf_unpacker *u) {
    size_t start = u->in.pos;
    while (u->codec && !u->within && u->in.pos < u->in.size && !u->chunk[u->in.pos]) u->in.pos++;
    return u->in.pos > start;
}

bool sheaf_unpacker_read(sheaf_unpacker *unpacker, char *out, size_t room, size_t *filled,
                         GError **error) {
    sheaf_unpacker *u = unpacker;
    for (ZSTD_outBuffer to = {out, room, *filled}; to.pos < room;) {
        if (u->in.pos == u->in.size) next_chunk(u);
        if (ferror(u->file)) return sheaf_fail(error, "%s", g_strerror(errno));
        if (!u->in.size && !u->within) break;
        if (skip_padding(u)) continue;
        const char *problem = (u->zstd ? move_zstd : u->codec ? move_gzip : move_plain)(u, &to);
        if (!problem && !u->in.size && u->within && to.pos == *filled) problem = "it is cut short";
        *filled = to.pos;
        if (problem) return sheaf_refuse(error, "the %s file is damaged: %s", u->codec, problem);
    }
    return true;
}

bool sheaf_unpacker_check(sheaf_unpacker *unpacker, GError **error) {
    char out[CHUNK];
    for (size_t done = 0, filled = CHUNK; unpacker->codec && filled && done < CHECKED_BYTES;
         done += filled) {
        filled = 0;
        if (!sheaf_unpacker_read(unpacker, out, CHUNK, &filled, error)) return false;
    }
    return true;
}

double sheaf_unpacker_progress(const sheaf_unpacker *unpacker) {
    struct stat status = {0};
    fstat(fileno(unpacker->file), &status);
    return (double)ftell(unpacker->file) / (double)MAX(status.st_size, 1);
}

static bool unpack_into(sheaf_unpacker *u, FILE *copy, GError **error) {
    char out[CHUNK];
    for (size_t filled = CHUNK; filled;) {
        filled = 0;
        if (!sheaf_unpacker_read(u, out, CHUNK, &filled, error) ||
            !sheaf_scratch_write(copy, out, filled, error))
            return false;
    }
    return true;
}

FILE *sheaf_unpacked_file(const char *path, GError **error) {
    g_autoptr(sheaf_unpacker) u = sheaf_unpacker_new(path, error);
    if (!u) return NULL;
    if (!u->codec) return sheaf_files_open(path, error);
    g_autoptr(FILE) copy = sheaf_scratch_new(error);
    if (copy && unpack_into(u, copy, error)) return g_steal_pointer(&copy);
    g_prefix_error(error, "%s: ", path);
    return NULL;
}
