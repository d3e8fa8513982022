#include "rpc/courier.h"

#include <errno.h>
#include <string.h>

enum {
    LEAST_SHARED_BYTES = 4096, /* a shorter frame rides along at no cost */
    MOST_PARTS = 1 << 16,      /* of a message, which makes a terabyte */
};

typedef struct {
    sheaf_heap_address heap;
    sheaf_block_address block; /* no bytes if the frame follows */
    uint64_t size;             /* of the frame */
    uint32_t receiver;
    uint32_t reads_your_heap;
} envelope;

/* The first part of a message. Only the number is never encrypted. */
typedef struct {
    uint64_t number;
    envelope contents;
    char tag[SHEAF_TAG_BYTES];
} first_part;

typedef struct {
    bool is_heard, is_near; /* the latter if this process can read its heap */
    bool reads_our_heap;
    GHashTable *blocks; /* those of its heap that have been mapped, by offset */
} peer_state;

struct sheaf_courier {
    void *router;
    int self, endpoints;
    sheaf_shared_heap *heap; /* or NULL */
    bool heap_is_read;       /* by any peer */
    sheaf_cipher *cipher;    /* or NULL */
    uint64_t sent;           /* messages */
    peer_state *peers;
    GPtrArray *parts; /* of zmq_msg_t, kept for reuse */
};

static void part_free(gpointer part) {
    zmq_msg_close(part);
    g_free(part);
}

sheaf_courier *sheaf_courier_new(const sheaf_courier_options *options, GError **error) {
    sheaf_cipher *cipher = options->key ? sheaf_cipher_new(options->key, error) : NULL;
    if (options->key && !cipher) return NULL;
    sheaf_courier *courier = g_new(sheaf_courier, 1);
    *courier = (sheaf_courier){.router = options->router,
                               .self = options->self,
                               .endpoints = options->endpoints,
                               .heap = options->shares_memory ? sheaf_shared_heap_new() : NULL,
                               .cipher = cipher,
                               .peers = g_new0(peer_state, (size_t)options->endpoints),
                               .parts = g_ptr_array_new_with_free_func(part_free)};
    return courier;
}

void sheaf_courier_free(sheaf_courier *courier) {
    if (!courier) return;
    for (int i = 0; i < courier->endpoints; i++)
        g_clear_pointer(&courier->peers[i].blocks, g_hash_table_unref);
    g_free(courier->peers);
    g_ptr_array_unref(courier->parts);
    sheaf_cipher_free(courier->cipher);
    sheaf_shared_heap_free(courier->heap);
    g_free(courier);
}

void sheaf_courier_reserve(sheaf_courier *courier, sheaf_outgoing *outgoing, size_t size) {
    if (courier->heap_is_read && (size >= LEAST_SHARED_BYTES || outgoing->block))
        sheaf_shared_heap_reserve(courier->heap, &outgoing->block, size);
    else
        g_clear_pointer(&outgoing->block, sheaf_shared_block_free);
    if (outgoing->block) sheaf_buffer_clear(&outgoing->buffer);
    outgoing->size = size;
    outgoing->data = outgoing->block ? sheaf_shared_block_data(outgoing->block)
                                     : sheaf_buffer_reserve(&outgoing->buffer, size);
}

static bool send_part(const sheaf_courier *courier, zmq_msg_t *part, bool more) {
    while (zmq_msg_send(part, courier->router, more ? ZMQ_SNDMORE : 0) < 0) {
        if (errno == EINTR) continue;
        zmq_msg_close(part);
        return false;
    }
    return true;
}

static void done_reading(void *data G_GNUC_UNUSED, void *outgoing) {
    atomic_fetch_sub(&((sheaf_outgoing *)outgoing)->readers, 1);
}

static void make_chunk(const sheaf_courier *courier, sheaf_outgoing *outgoing, size_t at,
                       sheaf_nonce nonce, zmq_msg_t *part) {
    char *start = (char *)outgoing->data + at;
    size_t size = MIN(SHEAF_CHUNK_BYTES, outgoing->size - at);
    if (courier->cipher) {
        if (zmq_msg_init_size(part, size + SHEAF_TAG_BYTES)) g_error("out of memory for a frame");
        sheaf_cipher_seal(courier->cipher, nonce, start, size, zmq_msg_data(part));
    } else {
        atomic_fetch_add(&outgoing->readers, 1);
        zmq_msg_init_data(part, start, size, done_reading, outgoing);
    }
}

void sheaf_courier_send(sheaf_courier *courier, int peer, sheaf_outgoing *outgoing) {
    const peer_state *to = &courier->peers[peer];
    sheaf_nonce nonce = {.sender = (uint32_t)courier->self, .part = courier->sent++ * MOST_PARTS};
    first_part first = {.number = nonce.part / MOST_PARTS,
                        .contents = {.heap = sheaf_shared_heap_address(courier->heap),
                                     .size = outgoing->size,
                                     .receiver = (uint32_t)peer,
                                     .reads_your_heap = to->is_near}};
    bool is_lent = to->reads_our_heap &&
                   sheaf_shared_heap_lend(courier->heap, outgoing->block, &first.contents.block);
    if (courier->cipher)
        sheaf_cipher_seal(courier->cipher, nonce, &first.contents, sizeof first.contents,
                          &first.contents);
    zmq_msg_t part;
    zmq_msg_init_size(&part, sizeof first);
    memcpy(zmq_msg_data(&part), &first, sizeof first);
    bool open = send_part(courier, &part, !is_lent);
    for (size_t at = 0; open && !is_lent && at < outgoing->size; at += SHEAF_CHUNK_BYTES) {
        nonce.part++;
        make_chunk(courier, outgoing, at, nonce, &part);
        open = send_part(courier, &part, at + SHEAF_CHUNK_BYTES < outgoing->size);
    }
}

/* Gives their number. A message arrives whole, so none is waited for. */
static guint receive_parts(const sheaf_courier *courier) {
    for (guint count = 0;; count++) {
        if (count == courier->parts->len) {
            g_ptr_array_add(courier->parts, g_new(zmq_msg_t, 1));
            zmq_msg_init(courier->parts->pdata[count]);
        }
        zmq_msg_t *part = courier->parts->pdata[count];
        while (zmq_msg_recv(part, courier->router, 0) < 0 && errno == EINTR) continue;
        if (!zmq_msg_more(part)) return count + 1;
    }
}

void sheaf_courier_discard(sheaf_courier *courier) {
    receive_parts(courier);
}

static bool refuse_message(GError **error) {
    return sheaf_interrupt(error, "its message was damaged or forged on the way");
}

/* Leaves the part's plain text in place, and its size in `*size`. */
static bool open_part(const sheaf_courier *courier, sheaf_nonce nonce, void *data, size_t *size) {
    return !courier->cipher || sheaf_cipher_open(courier->cipher, nonce, data, size);
}

/* The frame stays in ZeroMQ's memory if that is aligned and in one piece. */
static bool take_chunks(const sheaf_courier *courier, guint parts, sheaf_nonce nonce,
                        sheaf_parcel *parcel) {
    size_t arrived = 0;
    for (guint i = 1; i < parts; i++) arrived += zmq_msg_size(courier->parts->pdata[i]);
    if (arrived != parcel->size + (courier->cipher ? (parts - 1) * SHEAF_TAG_BYTES : 0))
        return false;
    bool stays = parts == 2 && (uintptr_t)zmq_msg_data(courier->parts->pdata[1]) % 8 == 0 &&
                 arrived >= LEAST_SHARED_BYTES;
    char *at = stays ? NULL : sheaf_buffer_reserve(&parcel->copy, arrived);
    parcel->data = at;
    for (guint i = 1; i < parts; i++) {
        zmq_msg_t *part = courier->parts->pdata[i];
        size_t size = zmq_msg_size(part);
        nonce.part++;
        if (!open_part(courier, nonce, zmq_msg_data(part), &size)) return false;
        if (stays) {
            zmq_msg_move(&parcel->message, part);
            parcel->data = zmq_msg_data(&parcel->message);
        } else {
            at = mempcpy(at, zmq_msg_data(part), size);
        }
    }
    return true;
}

static bool borrow_frame(peer_state *from, const envelope *e, sheaf_parcel *parcel,
                         GError **error) {
    if (!from->is_near) return refuse_message(error);
    if (!from->blocks)
        from->blocks =
            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)sheaf_shared_block_free);
    gpointer key = GSIZE_TO_POINTER(e->block.offset);
    sheaf_shared_block *block = g_hash_table_lookup(from->blocks, key);
    if (!block) {
        block = sheaf_shared_block_map(e->heap, e->block, error);
        if (!block) return false;
        g_hash_table_insert(from->blocks, key, block);
    }
    parcel->block = sheaf_shared_block_borrow(block);
    parcel->data = sheaf_shared_block_data(block);
    return e->size <= sheaf_shared_block_capacity(block) || refuse_message(error);
}

static void note_heaps(sheaf_courier *courier, peer_state *from, const envelope *e) {
    if (!from->is_heard) from->is_near = courier->heap && sheaf_shared_heap_is_near(e->heap);
    from->is_heard = true;
    from->reads_our_heap |= e->reads_your_heap && courier->heap;
    courier->heap_is_read |= from->reads_our_heap;
}

bool sheaf_courier_receive(sheaf_courier *courier, int peer, sheaf_parcel *parcel, GError **error) {
    guint parts = receive_parts(courier);
    first_part first;
    if (zmq_msg_size(*courier->parts->pdata) != sizeof first) return refuse_message(error);
    memcpy(&first, zmq_msg_data(*courier->parts->pdata), sizeof first);
    sheaf_nonce nonce = {.sender = (uint32_t)peer, .part = first.number * MOST_PARTS};
    const envelope *e = &first.contents;
    if (!open_part(courier, nonce, &first.contents, &(size_t){sizeof *e + SHEAF_TAG_BYTES}) ||
        e->receiver != (uint32_t)courier->self)
        return refuse_message(error);
    note_heaps(courier, &courier->peers[peer], e);
    parcel->size = e->size;
    if (e->block.bytes) return borrow_frame(&courier->peers[peer], e, parcel, error);
    return take_chunks(courier, parts, nonce, parcel) || refuse_message(error);
}
