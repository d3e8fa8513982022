/* The header of a safetensors file, which its tensors follow in the order that it lists them. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

typedef struct {
    json_t *tensors;
    json_int_t offset;
} sheaf_safetensors;

/* `dtype` is F32, I32 or I64. */
void sheaf_safetensors_list(sheaf_safetensors *header, const char *name, const char *dtype,
                            const int64_t *dims, int rank);

/* Gives the start of the file, and releases the list. */
GString *sheaf_safetensors_finish(sheaf_safetensors *header);
