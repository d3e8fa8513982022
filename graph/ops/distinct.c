/* A step's distinct ids, grouped by the shards that own them. */
#include <string.h>

#include "base/random.h"
#include "graph/exec/partitions.h"
#include "graph/ops/build.h"

int sheaf_shard_of(uint64_t key, int shards) {
    return sheaf_partition_owners(shards)[sheaf_partition_of(sheaf_mix(key))];
}

static bool distinct_shape(sheaf_call *call, GError **error) {
    const sheaf_tensor *ids = &call->in[0];
    if (ids->type.dtype != SHEAF_I64) return sheaf_refuse(error, "ids must be i64");
    if (ids->count > INT32_MAX / 4) return sheaf_refuse(error, "a step has too many ids");
    /* At run time this is an upper bound, which the kernel lowers. */
    call->out[0].type = call->building ? SHEAF_TYPE(SHEAF_I64, SHEAF_DIM_UNKNOWN)
                                       : SHEAF_TYPE(SHEAF_I64, (int64_t)ids->count);
    call->out[1].type = ids->type;
    call->out[1].type.dtype = SHEAF_I32;
    call->out[2].type = SHEAF_TYPE(SHEAF_I64, sheaf_attr_int(call->attrs, "shards"));
    return true;
}

/* Numbers the ids from 1 in order of first appearance, through an open-addressed set of `1 << bits`
 * slots that hold those numbers. seen[n] is id number n. */
static uint32_t number_ids(const uint64_t *ids, size_t count, uint32_t *slots, int bits,
                           uint64_t *seen, int32_t *numbers) {
    size_t mask = ((size_t)1 << bits) - 1;
    uint32_t found = 0;
    memset(slots, 0, (mask + 1) * sizeof *slots);
    for (size_t i = 0; i < count; i++) {
        uint64_t id = ids[i];
        size_t at = (id * 0x9e3779b97f4a7c15U) >> (64 - bits);
        /* An empty slot points at seen[0], so it matches too. New and repeated ids come in no
         * pattern, and this way they share one branch. */
        seen[0] = id;
        while (seen[slots[at]] != id) at = (at + 1) & mask;
        uint32_t is_new = slots[at] == 0;
        seen[found + 1] = id;
        found += is_new;
        slots[at] |= found & -is_new;
        numbers[i] = (int32_t)slots[at];
    }
    return found;
}

/* A counting sort of the ids numbered up to `found`, but for number `padding`. It gives each its
 * place.
 */
static void place_by_shard(const uint64_t *seen, uint32_t found, uint32_t padding,
                           const sheaf_tensor *counts, uint32_t *place) {
    int shards = (int)counts->count;
    const uint16_t *owners = sheaf_partition_owners(shards);
    int64_t *ends = memset(counts->data, 0, sheaf_tensor_bytes(counts));
    for (uint32_t n = 1; n <= found; n++) {
        if (n == padding) continue;
        place[n] = owners[sheaf_partition_of(sheaf_mix(seen[n]))];
        ends[place[n]]++;
    }
    for (int64_t s = 0, start = 0; s < shards; s++) {
        start += ends[s];
        ends[s] = start - ends[s];
    }
    for (uint32_t n = 1; n <= found; n++)
        if (n != padding) place[n] = (uint32_t)ends[place[n]]++;
    for (int s = shards - 1; s > 0; s--) ends[s] -= ends[s - 1];
}

static void distinct_run(sheaf_call *call) {
    size_t count = call->in[0].count;
    int bits = (int)g_bit_storage(3 * count + 1);
    uint64_t *seen = sheaf_buffer_reserve(call->scratch, (count + 2) * 8 + ((size_t)4 << bits));
    uint32_t *slots = (uint32_t *)(seen + count + 2);
    uint64_t *ids = call->out[0].data;
    int32_t *index = call->out[1].data;
    uint32_t found = number_ids(call->in[0].data, count, slots, bits, seen, index);
    uint32_t padding = sheaf_attr_int(call->attrs, "padded") ? found : 0; /* its number, or 0 */
    while (padding && seen[padding]) padding--;
    uint32_t kept = found - (padding != 0);
    if (call->out[2].count == 1 && !padding) {
        *(int64_t *)call->out[2].data = found;
        memcpy(ids, seen + 1, found * sizeof *ids);
        for (size_t i = 0; i < count; i++) index[i]--;
    } else {
        uint32_t *place = slots; /* by an id's number; the set is done with */
        place_by_shard(seen, found, padding, &call->out[2], place);
        place[padding] = kept;
        for (uint32_t n = 1; n <= found; n++) ids[place[n]] = seen[n];
        for (size_t i = 0; i < count; i++) index[i] = (int32_t)place[index[i]];
    }
    call->out[0] = sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, kept), ids);
}

const sheaf_op sheaf_op_distinct = {
    .name = "Distinct",
    .traits = SHEAF_OP_PURE | SHEAF_OP_DISTINCT,
    .min_inputs = 1,
    .outputs = 3,
    .shape = distinct_shape,
    .run = distinct_run,
};
