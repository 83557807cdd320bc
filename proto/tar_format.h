/* The ustar header and its pax extension, as POSIX defines them under the pax utility. */
#pragma once

#include <stdint.h>
#include <string.h>
#include <tar.h>

#define TAR_BLOCK 512
#define TAR_PAX_TYPE 'x' /* its data is records, "LENGTH KEY=VALUE\n", about the next entry */
#define TAR_TOP "."      /* the first entry's name, and the first component of every other's */
#define TAR_BUFFER_SIZE (256 * 1024)

/* Numbers are octal text. */
struct tar_header {
    char name[100];
    char mode[8], uid[8], gid[8];
    char size[12], mtime[12];
    char checksum[8];
    char type;
    char target[100];
    char magic[TMAGLEN], version[TVERSLEN];
    char user[32], group[32];
    char major[8], minor[8];
    char prefix[155];
    char unused[12];
};

_Static_assert(sizeof(struct tar_header) == TAR_BLOCK, "a header is one block");

static inline unsigned tar_checksum(struct tar_header header)
{
    unsigned sum = 0;

    memset(header.checksum, ' ', sizeof(header.checksum));
    for (size_t i = 0; i < sizeof(header); i++)
        sum += ((const unsigned char *)&header)[i];
    return sum;
}

static inline size_t tar_padding(uint64_t size)
{
    return -size % TAR_BLOCK;
}
