/* Importing an image: layers, indexes, manifests and configs, as far as a finished filesystem. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/buffer.h"
#include "image/import.h"
#include "proto/tar_format.h"
#include "tests/fuzz/fuzz.h"

/* No mutation would keep a digest right, and nothing needs to last: see --wrap in build.mk. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __wrap_digest_check(void) __attribute__((alias("succeed")));
int __wrap_shelf_has(void) __attribute__((alias("succeed")));
typeof(shelf_scratch) __wrap_shelf_scratch;
typeof(shelf_begin) __wrap_shelf_begin;
typeof(shelf_commit) __wrap_shelf_commit;

int __wrap_shelf_scratch(struct shelf *shelf, struct error *err)
{
    (void)shelf, (void)err;
    return fuzz_file("", 0);
}

int __wrap_shelf_begin(struct shelf *shelf, struct ext4 *ext4, struct error *err)
{
    ext4_init(ext4, __wrap_shelf_scratch(shelf, err));
    return 0;
}

int __wrap_shelf_commit(struct shelf *shelf, struct ext4 *ext4, json_t *record, struct error *err)
{
    (void)shelf, (void)record;
    return ext4_finish(ext4, err);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

__attribute__((used)) static int succeed(void)
{
    return 0;
}

/* 'i' is OCI's index and 'm' Docker's. A digit is the blob whose digest is that digit, 64 times. */
static void add_member(struct buffer *archive, char letter, struct input content)
{
    static const char zeros[TAR_BLOCK];
    struct tar_header header = {.name = "blobs/sha256/", .type = REGTYPE, .magic = TMAGIC};

    if (letter == 'i' || letter == 'm')
        strncpy(header.name, letter == 'i' ? "index.json" : "manifest.json", sizeof(header.name));
    else
        memset(header.name + strlen(header.name), letter, 64);
    memcpy(header.version, TVERSION, TVERSLEN);
    snprintf(header.size, sizeof(header.size), "%011o", (unsigned)content.left);
    buffer_append(archive, &header, sizeof(header));
    buffer_append(archive, content.at, content.left);
    buffer_append(archive, zeros, tar_padding(content.left));
}

/* 'r' is raw bytes of the archive. */
void fuzz_one(struct input *script)
{
    struct buffer archive = {0};
    struct input step;

    for (char letter; (letter = input_step(script, &step));)
        if (letter == 'r')
            buffer_append(&archive, step.at, step.left);
        else
            add_member(&archive, letter, step);
    memset(buffer_extend(&archive, 2 * TAR_BLOCK), 0, 2 * TAR_BLOCK);

    AUTO_FREE void *tar = input_tar((struct input){(void *)buffer_bytes(&archive), archive.length});
    AUTO_CLOSE int fd = fuzz_file(tar, archive.length);
    AUTO_FREE char *path = must_format("/proc/self/fd/%d", fd);
    json_auto_t *record = json_object();

    import_path(&(struct shelf){.path = FUZZ_SCRATCH}, path, NULL, record, &fuzz_error);
    buffer_free(&archive);
}
