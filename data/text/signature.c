#include "data/text/signature.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/tfrecord.h"

typedef struct {
    const char *bytes;
    size_t length;
} mark;

#define MARK(literal)                                                                              \
    { literal, sizeof(literal) - 1 }

#define UNPACK "; unpack it first, as Sheaf reads text that is plain or under gzip or zstd"
#define CONVERT "; save its rows as Parquet or CSV"

/* Where a header could start like the magic bytes, the head must also hold a second mark. */
static const struct {
    const char *description;
    mark magic;
    size_t offset;
    mark also;
} signatures[] = {
    {"a tar archive" UNPACK, MARK("ustar\0"), .offset = 257},
    {"a tar archive" UNPACK, MARK("ustar  \0"), .offset = 257},
    {"an Excel workbook (xlsx)" CONVERT, MARK("PK\3\4"), .also = MARK("[Content_Types].xml")},
    {"an Excel workbook (xlsx)" CONVERT, MARK("PK\3\4"), .also = MARK("docProps/")},
    {"an Excel workbook (xlsx)" CONVERT, MARK("PK\3\4"), .also = MARK("xl/")},
    {"an OpenDocument spreadsheet" CONVERT, MARK("PK\3\4"), .also = MARK("opendocument")},
    {"NumPy arrays (npz)" CONVERT, MARK("PK\3\4"), .also = MARK(".npy")},
    {"a zip archive" UNPACK, .magic = MARK("PK\3\4")},
    {"a 7z archive" UNPACK, .magic = MARK("7z\xbc\xaf\x27\x1c")},
    {"a RAR archive" UNPACK, .magic = MARK("Rar!\x1a\7")},
    {"compressed with bzip2" UNPACK, MARK("BZh"), .also = MARK("1AY&SY")},
    {"compressed with xz" UNPACK, .magic = MARK("\3757zXZ")},
    {"compressed with lzma" UNPACK, .magic = MARK("\x5d\0\0\x80\0")},
    {"compressed with LZ4" UNPACK, .magic = MARK("\4\x22\x4d\x18")},
    {"compressed with Snappy" UNPACK, .magic = MARK("\xff\6\0\0sNaPpY")},
    {"compressed with compress (.Z)" UNPACK, .magic = MARK("\x1f\x9d")},
    {"compressed twice" UNPACK, .magic = MARK("\x1f\x8b")},
    {"compressed twice" UNPACK, .magic = MARK("\x28\xb5\x2f\xfd")},
    {"encrypted Parquet; save it without encryption", MARK("PARE"), .also = MARK("\0")},
    {"Avro" CONVERT, MARK("Obj\1"), .also = MARK("avro.")},
    {"ORC" CONVERT, MARK("ORC"), .also = MARK("\0")},
    {"Arrow (Feather)" CONVERT, .magic = MARK("ARROW1\0")},
    {"Arrow (Feather)" CONVERT, .magic = MARK("FEA1\0")},
    {"an Arrow stream" CONVERT, .magic = MARK("\xff\xff\xff\xff")},
    {"a Hadoop SequenceFile" CONVERT, MARK("SEQ\6"), .also = MARK("org.apache")},
    {"a NumPy array (npy)" CONVERT, .magic = MARK("\x93NUMPY")},
    {"a Python pickle" CONVERT, MARK("\x80\2"), .also = MARK("q\0")},
    {"a Python pickle" CONVERT, MARK("\x80\3"), .also = MARK("q\0")},
    {"a Python pickle" CONVERT, .magic = MARK("\x80\4\x95")},
    {"a Python pickle" CONVERT, .magic = MARK("\x80\5\x95")},
    {"HDF5" CONVERT, .magic = MARK("\x89HDF\r\n")},
    {"an SQLite database" CONVERT, .magic = MARK("SQLite format 3\0")},
    {"a DuckDB database" CONVERT, MARK("DUCK"), .offset = 8, .also = MARK("\0\0\0\0")},
    {"an Excel workbook (xls)" CONVERT, .magic = MARK("\xd0\xcf\x11\xe0")},
    {"R data (rds)" CONVERT, .magic = MARK("X\n\0\0\0")},
    {"R data (RData)" CONVERT, MARK("RDX"), .also = MARK("\nX\n\0")},
    {"Stata data" CONVERT, .magic = MARK("<stata_dta>")},
    {"MATLAB data" CONVERT, MARK("MATLAB "), .also = MARK(" MAT-file")},
    {"a Git LFS pointer; get the data with `git lfs pull`",
     .magic = MARK("version https://git-lfs.")},
};

/* It has no magic bytes. A record starts with its length, and a checksum of that. */
static bool is_tfrecord(const char *head, size_t length) {
    uint32_t stored = 0;
    if (length < sizeof(uint64_t) + sizeof stored) return false;
    memcpy(&stored, head + sizeof(uint64_t), sizeof stored);
    return GUINT32_FROM_LE(stored) == sheaf_tfrecord_checksum(head, sizeof(uint64_t));
}

const char *sheaf_signature_describe(const char *head, size_t length) {
    for (size_t i = 0; i < G_N_ELEMENTS(signatures); i++) {
        mark magic = signatures[i].magic;
        mark also = signatures[i].also;
        if (length >= signatures[i].offset + magic.length &&
            !memcmp(head + signatures[i].offset, magic.bytes, magic.length) &&
            (!also.length || memmem(head, length, also.bytes, also.length)))
            return signatures[i].description;
    }
    return is_tfrecord(head, length) ? "TFRecord" CONVERT : NULL;
}
