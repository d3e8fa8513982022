#include "launch/run/progressive.h"

#include "rpc/control.h"

json_t *sheaf_progressive_store(sheaf_tallies *scores) {
    g_autoptr(ProtobufCMessage) message = &sheaf_tallies_export(scores, 0)->base;
    g_autofree uint8_t *bytes = g_malloc(protobuf_c_message_get_packed_size(message) + 1);
    g_autofree char *text = g_base64_encode(bytes, protobuf_c_message_pack(message, bytes));
    return json_string(text);
}

sheaf_tallies *sheaf_progressive_load(const sheaf_heads *heads, const json_t *stored) {
    sheaf_tallies *scores = sheaf_tallies_new(heads, SHEAF_PROGRESSIVE_BINS);
    gsize size = 0;
    g_autofree uint8_t *bytes = g_base64_decode(json_string_value(stored) ?: "", &size);
    g_autoptr(ProtobufCMessage) message =
        protobuf_c_message_unpack(&sheaf__evaluation__descriptor, NULL, size, bytes);
    if (message) sheaf_tallies_merge(scores, (const Sheaf__Evaluation *)message);
    return scores;
}
