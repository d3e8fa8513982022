#include "data/formats/format.h"

#include "data/files.h"
#include "data/formats/columns.h"
#include "data/text/unpack.h"

enum { HEAD_BYTES = 1024 };

const sheaf_format *const sheaf_formats[] = {
    &sheaf_format_delimited, &sheaf_format_libsvm, &sheaf_format_libffm,
    &sheaf_format_parquet,   &sheaf_format_jsonl,  NULL,
};

/* A damaged archive is left for the format to report, with its line. */
const sheaf_format *sheaf_format_of(const char *path, const sheaf_format_options *options,
                                    GError **error) {
    g_autoptr(sheaf_unpacker) unpacker = sheaf_unpacker_new(path, error);
    if (!unpacker) return NULL;
    char head[HEAD_BYTES];
    size_t length = 0;
    sheaf_unpacker_read(unpacker, head, sizeof head, &length, NULL);
    for (const sheaf_format *const *format = sheaf_formats; *format; format++)
        if ((*format)->recognises && (*format)->recognises(path, head, length)) return *format;
    return options->format && !options->format->recognises ? options->format : *sheaf_formats;
}

bool sheaf_format_read(sheaf_read_request request, sheaf_row_sink *sink, GError **error) {
    const sheaf_format *format = sheaf_format_of(request.path, request.options, error);
    if (!format) return false;
    g_auto(sheaf_partitions) partitions = sheaf_partitions_of(request.path);
    size_t wanted = g_strv_length((GStrv)request.columns);
    g_autofree int *places = g_new(int, wanted + 1);
    g_autofree sheaf_cell *values = g_new(sheaf_cell, wanted + 1);
    g_autofree sheaf_column *defaults = g_new0(sheaf_column, wanted + 1);
    size_t given =
        *partitions.keys ? sheaf_columns_match(request.columns, partitions.keys, places) : 0;
    for (size_t i = 0; given && i < wanted; i++) {
        if (places[i] < 0) continue;
        values[i] = sheaf_cell_of(partitions.values[places[i]]);
        defaults[i].cells = &values[i];
    }
    request.defaults = defaults;
    return format->read(&request, sink, error);
}
