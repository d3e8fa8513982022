/* TFRecord, the framing of TensorFlow's data files and of TensorBoard's events. A record is its
 * length as 8 bytes and then its bytes, each of the two followed by its checksum. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* CRC-32C, rotated and offset. */
static inline uint32_t sheaf_tfrecord_checksum(const void *data, size_t bytes) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < bytes; i++) {
        crc ^= ((const uint8_t *)data)[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0x82f63b78 & -(crc & 1));
    }
    return (~crc >> 15 | ~crc << 17) + 0xa282ead8;
}
