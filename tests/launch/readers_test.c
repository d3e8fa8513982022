/* Whole files through the reader: compressed, encoded, at the limits, and damaged at random. */
#include <zlib.h>
#include <zstd.h>

#include "base/file.h"
#include "data/formats/libsvm.h"
#include "data/reader.h"
#include "launch/init/draft.h"
#include "launch/job/job.h"
#include "tests/support/test.h"

typedef struct {
    const sheaf_format *format;
    char *encoding;
    int64_t max_bad_rows;
    bool integer_ids;
} reading;

static const reading columns = {.format = &sheaf_format_delimited};

static sheaf_schema *schema_for(const sheaf_format *format, bool integer_ids) {
    sheaf_schema *schema = sheaf_schema_new(1);
    if (format == &sheaf_format_delimited) {
        sheaf_schema_add(schema, (sheaf_feature){.type = integer_ids ? &sheaf_feature_integer
                                                                     : &sheaf_feature_category,
                                                 .name = "id"});
        sheaf_schema_add(schema, (sheaf_feature){.type = &sheaf_feature_number, .name = "x"});
        sheaf_schema_add(schema, (sheaf_feature){.type = &sheaf_feature_list, .name = "tags"});
    }
    int fields = format == &sheaf_format_libffm ? 3 : format == &sheaf_format_libsvm;
    for (int i = 0; i < fields; i++)
        sheaf_schema_add(schema,
                         (sheaf_feature){.type = &sheaf_feature_list,
                                         .name = keep(sheaf_libsvm_column(format, i), g_free),
                                         .weighted = true});
    sheaf_schema_add(
        schema,
        (sheaf_feature){.type = &sheaf_feature_label, .name = "y", .tensor = SHEAF_INPUT_LABELS});
    assert_true(sheaf_schema_arrange(schema, &(sheaf_schema_fault){0}));
    return schema;
}

static void ignore(const char *message G_GNUC_UNUSED) {}

/* Where a row's bags start depends on how the file fell into pieces, so that is left out. */
static bool add_up(sheaf_encoder *piece, const char *file G_GNUC_UNUSED, void *checksum,
                   GError **error G_GNUC_UNUSED) {
    const sheaf_schema *schema = piece->options.schema;
    for (size_t r = 0; r < piece->count; r++) {
        guint8 *row = piece->rows->data + r * schema->stride;
        memset(row + schema->first_item_offset, 0, sizeof(uint64_t));
        g_checksum_update(checksum, row, schema->stride);
    }
    return true;
}

static const char *put_bytes(const char *path, const GString *bytes) {
    g_autoptr(FILE) file = must(fopen(path, "wb"));
    fwrite(bytes->str, 1, bytes->len, file);
    return path;
}

static char *read_bytes(const GString *bytes, reading options, GError **error) {
    put_bytes("rows", bytes);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_MD5);
    g_autoptr(sheaf_vocabulary) vocabulary = sheaf_vocabulary_new("ids", NULL);
    g_autoptr(sheaf_schema) schema = schema_for(options.format, options.integer_ids);
    sheaf_format_options format = {.format = options.format, .encoding = options.encoding};
    sheaf_reader reader = {.schema = schema,
                           .format = &format,
                           .labelled = true,
                           .training = true,
                           .threads = 2,
                           .max_bad_rows = options.max_bad_rows,
                           .vocabulary = vocabulary};
    return sheaf_reader_read(&reader, (char *[]){"rows", NULL}, add_up, checksum, error)
               ? text("%s", g_checksum_get_string(checksum))
               : NULL;
}

static void string_free(GString *string) {
    g_string_free(string, true);
}

static GString *string_of(const char *chars) {
    return keep(g_string_new(chars), string_free);
}

static GString *some_rows(int count) {
    GString *rows = string_of("id,x,tags,y\r\n");
    for (int i = 0; i < count; i++)
        g_string_append_printf(rows, i % 7 ? "é%d,%d.5,a|ü%d,%d\r\n" : "\"𝄞\n\"\"%d\",%d,%d,%d\r\n",
                               random_below(1000), i, i % 9, i % 2);
    return rows;
}

static void append_packed(GString *out, const char *bytes, size_t size, bool zstd) {
    size_t room = size + size / 8 + 1000;
    g_autofree char *packed = g_malloc(room);
    if (zstd) {
        ZSTD_CCtx *context = keep(ZSTD_createCCtx(), ZSTD_freeCCtx);
        ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
        room = ZSTD_compress2(context, packed, room, bytes, size);
    } else {
        z_stream z = {.next_in = (Bytef *)bytes,
                      .avail_in = (uInt)size,
                      .next_out = (Bytef *)packed,
                      .avail_out = (uInt)room};
        deflateInit2(&z, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
        assert_int_equal(deflate(&z, Z_FINISH), Z_STREAM_END);
        room = z.total_out;
        deflateEnd(&z);
    }
    g_string_append_len(out, packed, (gssize)room);
}

static GString *packed_in_two(const GString *plain, bool zstd) {
    GString *out = string_of("");
    append_packed(out, plain->str, plain->len / 3, zstd);
    append_packed(out, plain->str + plain->len / 3, plain->len - plain->len / 3, zstd);
    return out;
}

/* The file is longer than the window, so rows and characters fall across its edge. */
TEST(compressed_and_encoded_files_give_the_same_rows) {
    GString *plain = some_rows(300000);
    char *expected = must(read_bytes(plain, columns, &error));
    assert_string_equal(must(read_bytes(packed_in_two(plain, false), columns, &error)), expected);
    assert_string_equal(must(read_bytes(packed_in_two(plain, true), columns, &error)), expected);

    gsize size = 0;
    g_autofree char *wide =
        g_convert(plain->str, (gssize)plain->len, "UTF-16", "UTF-8", NULL, &size, NULL);
    reading options = columns;
    options.encoding = "UTF-16";
    GString *encoded = g_string_append_len(string_of(""), wide, (gssize)size);
    assert_string_equal(must(read_bytes(packed_in_two(encoded, true), options, &error)), expected);
    assert_fails(read_bytes(encoded, columns, &error), "rows:1: the text is not UTF-8");
    assert_fails(read_bytes(g_string_truncate(encoded, 2 * 14 + 1), options, &error),
                 "rows:2: the text is not UTF-16");
    options.encoding = "Klingon";
    assert_fails(read_bytes(plain, options, &error), "which `iconv -l` does not list");
}

static GString *bytes_of(const char *bytes, size_t length) {
    return g_string_append_len(string_of(""), bytes, (gssize)length);
}

#define BYTES(literal) bytes_of(literal, sizeof(literal) - 1)

static GString *padded(GString *bytes, size_t length) {
    while (bytes->len < length) g_string_append_c(bytes, '\0');
    return bytes;
}

TEST(zeros_after_an_archive_are_padding_and_other_data_is_not) {
    GString *plain = some_rows(40);
    char *expected = must(read_bytes(plain, columns, &error));
    for (int zstd = 0; zstd < 2; zstd++) {
        GString *packed = padded(packed_in_two(plain, zstd), 200000);
        assert_string_equal(must(read_bytes(packed, columns, &error)), expected);
        assert_fails(read_bytes(g_string_append(packed, "u,1,a,1\n"), columns, &error),
                     zstd ? "file is damaged" : "other data follows its end");
    }
}

TEST(a_file_that_is_not_text_is_named_for_what_it_is) {
    const struct {
        GString *head;
        const char *name;
    } cases[] = {
        {padded(g_string_append(padded(string_of("rows.csv"), 257), "ustar  "), 1024), "a tar"},
        {BYTES("PK\3\4\24\0rows.csv"), "a zip archive"},
        {BYTES("PK\3\4\24\0[Content_Types].xml"), "an Excel workbook"},
        {BYTES("BZh91AY&SY\1\2"), "compressed with bzip2"},
        {BYTES("\3757zXZ\0\0\4"), "compressed with xz"},
        {BYTES("PARE\0"), "encrypted Parquet"},
        {BYTES("Obj\1\4\26avro.schema"), "Avro"},
        {BYTES("ORC\21\0\0\n"), "ORC"},
        {BYTES("ARROW1\0\0\377"), "Arrow"},
        {BYTES("\223NUMPY\1\0"), "a NumPy array"},
        {BYTES("\200\4\225\5\0\0"), "a Python pickle"},
        {BYTES("SQLite format 3\0\20"), "an SQLite database"},
        {BYTES("\0\0\0\0\0\0\0\0\x29\x03\x98\x07\xd8\xea\x82\xa2"), "TFRecord"},
        {BYTES("\177ELF\2\1\1\0\0\0\0\0\0\0\0\0"), "binary"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        char *message = text("rows:1: the file is %s", cases[i].name);
        assert_fails(read_bytes(cases[i].head, columns, &error), message);
        assert_fails(read_bytes(packed_in_two(cases[i].head, false), columns, &error), message);
    }
    static const char *const words[] = {"ORCID", "PAR1", "ARROW1", "BZh", "Obj", "RDX", "PK"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        must(read_bytes(string_of(text("%s,id,x,tags,y\n0,u,1,a,1\n", words[i])), columns, &error));
}

TEST(an_id_beyond_int64_is_called_too_large_for_an_imported_model) {
    reading options = columns;
    options.integer_ids = true;
    assert_fails(read_bytes(string_of("id,x,tags,y\n18446744073709551615,1,,1\n"), options, &error),
                 "\"18446744073709551615\" does not fit in int64");
    assert_fails(read_bytes(string_of("id,x,tags,y\n1.5,1,,1\n"), options, &error),
                 "is not a whole number");
}

/* A changed byte of an archive's own header may mean nothing, but then the rows are the same. */
TEST(a_damaged_archive_is_never_read_as_whole) {
    GString *plain = some_rows(40);
    char *expected = must(read_bytes(plain, columns, &error));
    reading lenient = columns;
    lenient.max_bad_rows = 1000;
    for (int zstd = 0; zstd < 2; zstd++) {
        GString *whole = string_of("");
        append_packed(whole, plain->str, plain->len, zstd);
        for (size_t at = 4; at < whole->len; at++) {
            GString *cut = g_string_append_len(string_of(""), whole->str, (gssize)at);
            assert_fails(read_bytes(cut, lenient, &error), "file is damaged");
            whole->str[at] ^= 4;
            char *got = read_bytes(whole, lenient, NULL);
            if (!got) assert_fails(read_bytes(whole, columns, &error), "file is damaged");
            assert_string_equal(got ?: expected, expected);
            whole->str[at] ^= 4;
        }
        assert_fails(read_bytes(g_string_append(whole, "more"), columns, &error),
                     "file is damaged");
    }
}

TEST(a_row_past_a_limit_is_refused_or_skipped_whole) {
    GString *rows = some_rows(70);
    GString *endless = g_string_set_size(string_of(rows->str), 60 << 20);
    memset(endless->str + rows->len, '1', endless->len - rows->len);
    g_string_append(endless, ",1,b,0\r\na,1,b,1\n");
    char *expected = must(read_bytes(g_string_append(rows, "a,1,b,1\n"), columns, &error));
    assert_fails(read_bytes(endless, columns, &error), "rows:82: the row is longer than the limit");
    reading lenient = columns;
    lenient.max_bad_rows = 1;
    assert_string_equal(must(read_bytes(endless, lenient, &error)), expected);
    assert_fails(read_bytes(string_of(keep(g_strnfill(100001, ','), g_free)), columns, &error),
                 "limit of 100000 columns");
}

static GString *damaged(const char *sound) {
    static const char *const bits[] = {
        "\"",           ",", "\n", "\r", ":", " ",   "#",  "-",  "1e99", "\xff",
        "\t",           "[", "]",  "{",  "}", "&a ", "*a", ": ", "|",    "99999999999999999999",
        "\xe2\x80\xa8", ""};
    GString *bytes = string_of(sound);
    for (int edits = 1 + random_below(4); edits--;) {
        gssize at = random_below((int)bytes->len + 1);
        gssize dropped = random_below(random_below(8) ? 3 : 100);
        g_string_erase(bytes, at, MIN(dropped, (gssize)bytes->len - at));
        const char *bit = bits[random_below(G_N_ELEMENTS(bits))];
        g_string_insert_len(bytes, at, bit, MAX((gssize)strlen(bit), random_below(2)));
    }
    return bytes;
}

/* Gives whether it went well. */
static bool refused_or(bool well, GError **error) {
    expect(well ? !*error : sheaf_error_status(*error) == SHEAF_ERROR_INPUT, "%s",
           *error ? (*error)->message : "no reason");
    g_clear_error(error);
    return well;
}

/* Whatever init drafts must load as a job. */
TEST(randomly_damaged_rows_are_read_or_refused) {
    const char *const sound[] = {some_rows(25)->str, "1 3:1 7:0.5 # a\n-1 qid:2 4:1\n",
                                 "1 0:3:1 2:7:0.5\n0 1:4:1\n"};
    int read = 0;
    int drafted = 0;
    for (int round = 0; round < rounds(1500, 100000); round++) {
        reading options = {.format = sheaf_formats[round % 3], .max_bad_rows = round % 2};
        GError *error = NULL;
        read += refused_or(read_bytes(damaged(sound[round % 3]), options, &error), &error);
        g_autoptr(sheaf_sample) sample =
            sheaf_sample_new((char *[]){"rows", NULL}, NULL, round % 2 ? "y" : "4", &error);
        g_autoptr(GString) draft = sample ? sheaf_draft_job(sample, "rows", ignore, &error) : NULL;
        if (!refused_or(draft, &error)) continue;
        g_autoptr(sheaf_job) job = sheaf_job_load(put_bytes("job.yaml", draft), NULL, &error);
        expect(job, "%s\n%s", error->message, draft->str);
        drafted++;
    }
    assert_true(read > 200 && drafted > 200);
}

TEST(randomly_damaged_jobs_are_loaded_or_refused) {
    const char *sound =
        "data:\n  train: [a.csv]\n  valid_fraction: 0.1\n  label: y\n  numeric: &n [x]\n  "
        "multi_hot: {t: \"|\"}\n"
        "model: {type: dlrm, hidden: [4, 2]}\noptimizer:\n  betas: [0.5, 0.9]\n  schedule: cosine\n"
        "  sparse: {schedule: {type: step, step_size: 2}}\ntrain: {early_stopping: 2}\n"
        "cluster: {workers: 2, cuts: [[a], b]}\nruntime: {force_dynamic: *n}\n";
    int loaded = 0;
    for (int round = 0; round < rounds(2000, 100000); round++) {
        put_bytes("job.yaml", damaged(sound));
        GError *error = NULL;
        g_autoptr(sheaf_job) job = sheaf_job_load("job.yaml", NULL, &error);
        if (error) assert_contains(error->message, "job.yaml:");
        if (refused_or(job, &error)) json_decref(sheaf_job_json(job));
        loaded += job != NULL;
    }
    assert_true(loaded > 20);
}

TEST_MAIN(CASE(compressed_and_encoded_files_give_the_same_rows),
          CASE(zeros_after_an_archive_are_padding_and_other_data_is_not),
          CASE(a_file_that_is_not_text_is_named_for_what_it_is),
          CASE(an_id_beyond_int64_is_called_too_large_for_an_imported_model),
          CASE(a_damaged_archive_is_never_read_as_whole),
          CASE(a_row_past_a_limit_is_refused_or_skipped_whole),
          CASE(randomly_damaged_rows_are_read_or_refused),
          CASE(randomly_damaged_jobs_are_loaded_or_refused))
