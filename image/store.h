/*
 * Finding a ready image and making a sandbox's own disk. This is on the start path, so it links no
 * heavy library: whatever is not cached yet is made by running agentvm-image.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/pool.h"

#define IMAGE_DIGEST_SIZE                                                                          \
    sizeof("sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef")

/* In an exported root, the file that carries the image's config. Importing takes it out again. */
#define IMAGE_EXPORTED_CONFIG ".agentvm-image-config.json"

struct image {
    char digest[IMAGE_DIGEST_SIZE]; /* names this content for good; image_open accepts it */
    int fd;                         /* the ext4 file, read-only */
    bool is_built_in;
    json_t *config; /* OCI's "config" object: Env, User, WorkingDir, ... */
};

/*
 * `reference` is a local name, a digest, a registry reference or a path. One that is not in the
 * store is imported or pulled first, with progress on standard error unless `quiet`. The image
 * cannot be removed while its descriptor, or a copy of that, is open.
 */
int image_open(struct image *image, const char *reference, bool quiet, struct error *err);
/*
 * For a sandbox that is kept: moves `image` to a copy in the user's store, if it is a built-in one,
 * which an upgrade or an uninstallation may take away. Each image is copied once.
 */
int image_keep(struct image *image, struct error *err);
/* Whether image_open would give this same image now. It imports nothing. */
bool image_is_named(const struct image *image, const char *reference);
void image_close(struct image *image);

/*
 * The URLs of the Debian mirrors that `base` was built from, if any.
 * They come from the installation: no pulled or imported image has a say in them.
 */
struct texts image_apt_sources(struct pool *pool);

/*
 * Fills the empty file `fd` with a sparse ext4 of `size` bytes that holds the empty directories
 * /upper, /work and /plain. A disk that dies with its run needs no journal.
 */
int image_make_disk(int fd, uint64_t size, bool journal, struct error *err);
