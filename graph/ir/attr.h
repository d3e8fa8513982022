/* A node's named constants. A list ends with an entry whose name is NULL; NULL is an empty list.
 * Names are borrowed for good, so they are literals or interned strings. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef enum {
    SHEAF_ATTR_INT,
    SHEAF_ATTR_FLOAT,
    SHEAF_ATTR_TEXT,
    SHEAF_ATTR_BYTES,
    SHEAF_ATTR_BORROWED, /* memory that outlives the graph, and is neither copied nor printed */
} sheaf_attr_kind;

typedef struct {
    const char *name;
    sheaf_attr_kind kind;
    int64_t integer;
    double real;
    const void *data; /* text or bytes */
    size_t size;      /* of bytes */
} sheaf_attr;

// clang-format off
#define SHEAF_ATTRS(...) ((const sheaf_attr[]){__VA_ARGS__, {0}})
#define SHEAF_INT(key, value) {.name = (key), .kind = SHEAF_ATTR_INT, .integer = (int64_t)(value)}
#define SHEAF_FLOAT(key, value) {.name = (key), .kind = SHEAF_ATTR_FLOAT, .real = (value)}
#define SHEAF_TEXT(key, value) {.name = (key), .kind = SHEAF_ATTR_TEXT, .data = (value)}
#define SHEAF_BYTES(key, at, n) {.name = (key), .kind = SHEAF_ATTR_BYTES, .data = (at), .size = (n)}
#define SHEAF_BORROWED(key, at) {.name = (key), .kind = SHEAF_ATTR_BORROWED, .data = (at)}
// clang-format on

/* Copies `more` into the owned list `attrs`, replacing entries of the same name. */
void sheaf_attrs_merge(sheaf_attr **attrs, const sheaf_attr *more);
void sheaf_attrs_free(sheaf_attr *attrs);

/* An absent attribute reads as 0 or NULL. */
int64_t sheaf_attr_int(const sheaf_attr *attrs, const char *name);
double sheaf_attr_float(const sheaf_attr *attrs, const char *name);
const void *sheaf_attr_data(const sheaf_attr *attrs, const char *name);
size_t sheaf_attr_size(const sheaf_attr *attrs, const char *name);

/* Appends " name=value" for each; bytes appear as a digest. */
void sheaf_attrs_print(const sheaf_attr *attrs, GString *out);
