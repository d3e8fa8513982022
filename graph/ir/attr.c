#include "graph/ir/attr.h"

#include <string.h>
#include <xxhash.h>

/* The entry called `name`, or the all-zero one that ends the list. Kernels ask every step. */
static const sheaf_attr *find(const sheaf_attr *attrs, const char *name) {
    static const sheaf_attr absent;
    if (!attrs) return &absent;
    while (attrs->name && (*attrs->name != *name || strcmp(attrs->name, name) != 0)) attrs++;
    return attrs;
}

/* Even no bytes have an address, since a tensor without one counts as absent. */
static void *copy_data(const sheaf_attr *attr) {
    if (attr->kind == SHEAF_ATTR_TEXT) return g_strdup(attr->data);
    if (attr->kind != SHEAF_ATTR_BYTES) return (void *)attr->data;
    return attr->size ? g_memdup2(attr->data, attr->size) : g_malloc0(1);
}

static void free_data(const sheaf_attr *attr) {
    if (attr->kind != SHEAF_ATTR_BORROWED) g_free((void *)attr->data);
}

void sheaf_attrs_merge(sheaf_attr **attrs, const sheaf_attr *more) {
    for (; more && more->name; more++) {
        size_t at = *attrs ? (size_t)(find(*attrs, more->name) - *attrs) : 0;
        if (*attrs && (*attrs)[at].name) {
            free_data(&(*attrs)[at]);
        } else {
            *attrs = g_renew(sheaf_attr, *attrs, at + 2);
            (*attrs)[at + 1] = (sheaf_attr){0};
        }
        (*attrs)[at] = *more;
        (*attrs)[at].data = copy_data(more);
    }
}

void sheaf_attrs_free(sheaf_attr *attrs) {
    for (sheaf_attr *attr = attrs; attr && attr->name; attr++) free_data(attr);
    g_free(attrs);
}

int64_t sheaf_attr_int(const sheaf_attr *attrs, const char *name) {
    return find(attrs, name)->integer;
}

double sheaf_attr_float(const sheaf_attr *attrs, const char *name) {
    return find(attrs, name)->real;
}

const void *sheaf_attr_data(const sheaf_attr *attrs, const char *name) {
    return find(attrs, name)->data;
}

size_t sheaf_attr_size(const sheaf_attr *attrs, const char *name) {
    return find(attrs, name)->size;
}

void sheaf_attrs_print(const sheaf_attr *attrs, GString *out) {
    for (; attrs && attrs->name; attrs++) {
        g_string_append_printf(out, " %s=", attrs->name);
        switch (attrs->kind) {
        case SHEAF_ATTR_INT:
            g_string_append_printf(out, "%" G_GINT64_FORMAT, attrs->integer);
            break;
        case SHEAF_ATTR_FLOAT:
            g_string_append_printf(out, "%.9g", attrs->real);
            break;
        case SHEAF_ATTR_TEXT:
            g_string_append(out, attrs->data);
            break;
        case SHEAF_ATTR_BORROWED:
            g_string_append(out, "given");
            break;
        case SHEAF_ATTR_BYTES:
            g_string_append_printf(out, "#%08x", (unsigned)XXH3_64bits(attrs->data, attrs->size));
            break;
        }
    }
}
