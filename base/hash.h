/* FNV-1a: for names and fingerprints that no adversary gains by colliding. */
#pragma once

#include "base/util.h"

#define HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) /* NOLINTNEXTLINE(*.Undefined*): it cannot follow the cast */
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}
