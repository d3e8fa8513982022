/* The front of an exported model: from the raw columns to the tensors that the model takes. Each
 * feature's type writes its own nodes, with the helpers here. */
#pragma once

#include "data/export/ids.h"
#include "data/scales.h"
#include "graph/onnx/writer.h"

struct sheaf_exporter {
    sheaf_writer *writer;
    const sheaf_schema *schema;
    const sheaf_scales *scales;
    const sheaf_ids *ids;

    /* sheaf_exporter_write sets the rest for as long as it runs. */
    GHashTable *columns;    /* by name, how each is fed */
    const char *categories; /* string[batch, n]: the columns of plain categories, respelled */
    sheaf_served *served;   /* by feature */
};

/* Gives a map from each of the model's inputs to its tensor in the ONNX graph, as
 * sheaf_serving_write takes it. Refuses a column that features want fed in ways that clash. */
GHashTable *sheaf_exporter_write(sheaf_exporter *exporter, GError **error);
/* The same for libsvm or libffm, which are fed as whole lines. */
GHashTable *sheaf_exporter_write_lines(const sheaf_exporter *exporter, const sheaf_format *format);

/* The rest is for feature types. */

/* The feature's column, in the type and shape in which it is fed. */
const char *sheaf_exporter_column(const sheaf_exporter *exporter, const sheaf_feature *feature);
/* A column of strings, as sheaf_write_category leaves it. */
const char *sheaf_exporter_category(const sheaf_exporter *exporter, const sheaf_feature *feature);
/* A column as f32[batch], in whichever type it is fed. */
const char *sheaf_exporter_floats(const sheaf_exporter *exporter, const sheaf_feature *feature);

/* From the text of ids, in any shape, to their rows in the feature's table. */
const char *sheaf_exporter_rows(const sheaf_exporter *exporter, const sheaf_feature *feature,
                                const char *texts);

/* Another feature's tensors, which are written once. */
sheaf_served sheaf_exporter_served(sheaf_exporter *exporter, const sheaf_feature *feature);

/* A part's bags in an exported graph, where a batch's items are padded to one length, n. */
typedef struct {
    const char *rows;    /* i64[batch, n] */
    const char *bags;    /* i64[batch, n]: which bag each item is in, or -1 for padding */
    const char *factors; /* f32[batch, n], or NULL */
} sheaf_served_bags;

/* The one part of a schema for libsvm or libffm, from an input of lines. */
sheaf_served_bags sheaf_exporter_lines(const sheaf_exporter *exporter, const sheaf_format *format);
