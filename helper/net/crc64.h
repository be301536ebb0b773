/* CRC-64/NVME, which AWS gives every new object. The baseline's ISA-L lacks this polynomial. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Polynomials are reflected: the top bit is x^0. */
#define CRC64_POLYNOMIAL 0x9a6c9329ac4bc9b5U

/* A processor that has one of these has those before it. */
enum crc64_vectors {
    CRC64_NO_VECTORS,
    CRC64_NARROW_VECTORS,
    CRC64_WIDE_VECTORS,
};

enum crc64_vectors crc64_best_vectors(void);
/* Continues `crc`, which starts as 0. */
uint64_t crc64_nvme(enum crc64_vectors vectors, uint64_t crc, const unsigned char *bytes,
                    size_t length);
