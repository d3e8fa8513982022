#include "data/formats/parquet_checksums.h"

#include <inttypes.h>
#include <zlib.h>

#include "base/file.h"
#include "data/formats/duckdb.h"

enum { FIRST_PAGE = 4, DEEPEST_STRUCT = 8 };

/* A page's header is a struct in Thrift's compact protocol, with fields of these types. */
enum { STOP, TRUE_FIELD, FALSE_FIELD, I16 = 4, I32, I64, BINARY = 8, STRUCT = 12 };
enum { SIZE_FIELD = 3, CRC_FIELD = 4 };

typedef struct {
    int64_t size; /* of the bytes after the header */
    uint32_t crc;
    bool has_crc;
} page_header;

static uint64_t read_varint(FILE *file) {
    uint64_t value = 0;
    for (int shift = 0, byte = 0x80; shift < 64 && byte >= 0x80; shift += 7) {
        byte = getc(file);
        value |= (uint64_t)(byte & 0x7f) << shift;
    }
    return value;
}

static int64_t read_integer(FILE *file) {
    uint64_t zigzag = read_varint(file);
    return (int64_t)(zigzag >> 1) ^ -(int64_t)(zigzag & 1);
}

/* Gives false for what no known header has. Only the outermost struct fills `header`. */
static bool read_struct(FILE *file, int depth, page_header *header) {
    for (int field = 0, tag; (tag = getc(file)) != STOP;) {
        if (tag < 0x10 || depth > DEEPEST_STRUCT) return false;
        field += tag >> 4;
        int type = tag & 0xf;
        if (type >= I16 && type <= I64) {
            int64_t value = read_integer(file);
            if (!depth && field == SIZE_FIELD) header->size = value;
            if (!depth && field == CRC_FIELD) header->crc = (uint32_t)value;
            header->has_crc |= !depth && field == CRC_FIELD;
        } else if (type == BINARY) {
            fseeko(file, (off_t)(read_varint(file) & INT32_MAX), SEEK_CUR);
        } else if (type == STRUCT ? !read_struct(file, depth + 1, header) : type > FALSE_FIELD) {
            return false;
        }
    }
    return true;
}

static bool read_header(FILE *file, page_header *header) {
    *header = (page_header){0};
    return read_struct(file, 0, header) && header->size >= 0;
}

/* It stops at a page without a checksum, which only DuckDB can judge. */
static bool pages_are_sound(FILE *file, int64_t start, int64_t bytes) {
    if (fseeko(file, start, SEEK_SET)) return false;
    for (page_header page;
         ftello(file) - start < bytes && read_header(file, &page) && page.has_crc;) {
        uLong crc = 0;
        Bytef part[1 << 16];
        for (size_t count = 1; page.size && count; page.size -= (int64_t)count) {
            count = fread(part, 1, MIN((size_t)page.size, sizeof part), file);
            crc = crc32(crc, part, (uInt)count);
        }
        if (crc != page.crc) return false;
    }
    return true;
}

/* `leaf` is a dotted path from a top column down to plain values. */
static const char *column_with(char *const *columns, sheaf_cell leaf) {
    for (; *columns; columns++) {
        size_t length = strlen(*columns);
        if (length <= leaf.length && !memcmp(*columns, leaf.text, length) &&
            (length == leaf.length || leaf.text[length] == '.'))
            break;
    }
    return *columns;
}

/* A row for each leaf of each row group, in the file's order. */
static const char *const leaves_sql =
    "SELECT replace(path_in_schema, ', ', '.'), if(column_id = 0, row_group_num_rows, 0), "
    "coalesce(least(nullif(dictionary_page_offset, 0), nullif(data_page_offset, 0)), 0), "
    "total_compressed_size FROM parquet_metadata($1)";

bool sheaf_parquet_check_pages(FILE *file, char *const *columns, GError **error) {
    page_header first;
    if (fseeko(file, FIRST_PAGE, SEEK_SET) || !read_header(file, &first) || !first.has_crc)
        return true;
    g_autofree char *alias = sheaf_file_alias(file);
    g_autoptr(GString) path = g_string_new(alias);
    g_autoptr(sheaf_query) query = sheaf_query_new(leaves_sql, path, error);
    for (uint64_t group_start = 0, group_end = 0; query;) {
        g_autoptr(duckdb_chunk) chunk = NULL;
        if (!sheaf_query_fetch(query, &chunk, error)) break;
        if (!chunk) return true;
        sheaf_elements leaves = sheaf_elements_of(sheaf_duckdb.data_chunk_get_vector(chunk, 0));
        const int64_t *new_rows = sheaf_duckdb_integers(chunk, 1);
        const int64_t *starts = sheaf_duckdb_integers(chunk, 2);
        const int64_t *sizes = sheaf_duckdb_integers(chunk, 3);
        for (size_t i = 0; i < sheaf_duckdb.data_chunk_get_size(chunk); i++) {
            if (new_rows[i]) group_start = group_end;
            group_end += (uint64_t)new_rows[i];
            const char *column = column_with(columns, sheaf_element_text(leaves, i));
            if (column && !pages_are_sound(file, starts[i], sizes[i]))
                return sheaf_refuse(error,
                                    "%" PRIu64 ": column \"%s\" of the Parquet file is damaged: a "
                                    "page between this row and row %" PRIu64 " fails its checksum",
                                    group_start + 1, column, group_end);
        }
    }
    g_prefix_error(error, "1: ");
    return false;
}
