#include "rpc/frame.h"

#include "tests/support/test.h"

enum { TENSORS = 5 };

static size_t random_frame(sheaf_tensor *tensors, sheaf_buffer *buffer) {
    for (int i = 0; i < TENSORS; i++) {
        sheaf_type type = {random_below(SHEAF_TABLE), random_below(4), {0}};
        for (int d = 0; d < type.rank; d++) type.dims[d] = random_below(4);
        tensors[i] = sheaf_tensor_of(type, random_below(6) ? random_floats(2 * 27) : NULL);
    }
    size_t size = sheaf_frame_size(tensors, TENSORS);
    sheaf_frame_encode((sheaf_frame_header){.key = 9, .tensors = TENSORS}, tensors,
                       sheaf_buffer_reserve(buffer, size), NULL);
    return size;
}

TEST(a_frame_gives_back_its_tensors) {
    sheaf_buffer buffer = {0};
    for (int round = 0; round < 300; round++) {
        sheaf_tensor sent[TENSORS], got[TENSORS];
        size_t size = random_frame(sent, &buffer);
        must(sheaf_frame_decode(buffer.data, size, got, TENSORS, &error));
        for (int i = 0; i < TENSORS; i++) {
            assert_int_equal(!got[i].data, !sent[i].data);
            if (!sent[i].data) continue;
            assert_true(sheaf_type_fits(&got[i].type, &sent[i].type));
            assert_memory_equal(got[i].data, sent[i].data, sheaf_tensor_bytes(&sent[i]));
        }
    }
    sheaf_buffer_clear(&buffer);
}

TEST(a_damaged_frame_is_refused_or_stays_within_its_bytes) {
    sheaf_buffer buffer = {0};
    int refused = 0;
    for (int round = 0; round < rounds(5000, 500000); round++) {
        sheaf_tensor tensors[TENSORS];
        size_t whole = random_frame(tensors, &buffer);
        size_t size = round % 2 ? whole : 1 + (size_t)random_below((int)whole - 1);
        g_autofree char *frame = g_memdup2(buffer.data, size);
        if (size == whole) frame[random_below((int)size)] ^= (char)(1 + random_below(255));
        if (!sheaf_frame_decode(frame, size, tensors, TENSORS, NULL)) {
            refused++;
            continue;
        }
        assert_int_equal(size, whole);
        for (int i = 0; i < TENSORS; i++)
            assert_true(!tensors[i].data ||
                        (char *)tensors[i].data + sheaf_tensor_bytes(&tensors[i]) <= frame + size);
    }
    assert_true(refused > 2500);
    sheaf_buffer_clear(&buffer);
}

TEST(another_protocol_is_refused) {
    sheaf_frame_header header = {.protocol = SHEAF_PROTOCOL + 1};
    sheaf_frame_header read;
    assert_fails(sheaf_frame_header_decode(&header, sizeof header, &read, &error), "protocol");
}

TEST_MAIN(CASE(a_frame_gives_back_its_tensors),
          CASE(a_damaged_frame_is_refused_or_stays_within_its_bytes),
          CASE(another_protocol_is_refused))
