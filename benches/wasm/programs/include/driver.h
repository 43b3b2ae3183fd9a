// What the drivers share. Each exports `run(repeats)`, which returns a checksum of its results, calls
// nothing that the module imports, and traps if its library reports an error.
#pragma once
#include <stddef.h>
#include <stdint.h>

static inline void require(int condition) {
    if (!condition) __builtin_trap();
}

// FNV-1a.
static const uint32_t EMPTY_CHECKSUM = 2166136261u, CHECKSUM_PRIME = 16777619u;

static inline uint32_t add_to_checksum(uint32_t checksum, const void *data, size_t size) {
    const unsigned char *bytes = data;
    for (size_t index = 0; index < size; index++) checksum = (checksum ^ bytes[index]) * CHECKSUM_PRIME;
    return checksum;
}

// Marsaglia's xorshift. The state must not be zero.
static inline uint32_t next_random(uint32_t *state) {
    *state ^= *state << 13;
    *state ^= *state >> 17;
    return *state ^= *state << 5;
}
