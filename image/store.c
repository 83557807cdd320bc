#include "image/store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "image/helper.h"
#include "image/layout.h"
#include "proto/json.h"
#include "proto/shape.h"

static int open_directory(struct image *image, const char *link, struct error *err)
{
    /* Resolved once, so that both files are of one image even if its name moves on. */
    AUTO_CLOSE int dir = open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = dir < 0 ? -1 : openat(dir, STORE_ROOT, O_RDONLY | O_CLOEXEC);
    struct stat root;

    /* Whoever removes an image holds this lock until the record is gone. */
    if (fd < 0 || flock(fd, LOCK_SH) < 0 || fstat(fd, &root) < 0)
        return error_errno(err, "cannot open %s/" STORE_ROOT, link);
    json_auto_t *record = store_read_record(dir, link, &root, err);
    if (!record)
        return -1;
    memcpy(image->digest, json_get_text(record, "digest"), IMAGE_DIGEST_SIZE);
    image->config = json_incref(json_object_get(record, "config"));
    image->fd = fd_take(&fd);
    return 0;
}

/* Fails with ENOENT if neither store has it. */
static int open_entry(struct image *image, const char *entry, struct error *err)
{
    for (enum store_kind kind = 0; kind < STORE_KINDS; kind++) {
        AUTO_FREE char *path = store_path(kind, entry, err);

        image->is_built_in = kind == STORE_BUILT_IN;
        if (path && open_directory(image, path, err) == 0)
            return 0;
        if (err->code != ENOENT)
            break;
    }
    return -1;
}

int image_open(struct image *image, const char *reference, bool quiet, struct error *err)
{
    AUTO_FREE char *entry = store_entry(reference, err);

    *image = (struct image){.fd = -1};
    if (!entry)
        return -1;
    if (open_entry(image, entry, err) == 0)
        return 0;
    if (err->code != ENOENT)
        return -1;
    if (reference_is_digest(reference))
        return error_of(err, ERROR_NOT_FOUND, "the image %s is not in the store; pull or import it",
                        reference);
    if (strcmp(entry, STORE_BASE) == 0) /* or a stranger's image of that name would be pulled */
        return error_set(err, "the image 'base' is not installed; run `make`, or give --image");

    json_auto_t *answer = helper_run((const char *[]){"fetch", reference, NULL}, -1, quiet, err);
    const char *digest = json_get_text(answer, "digest");
    AUTO_FREE char *fetched = digest ? store_entry_of_digest(digest) : NULL;
    return fetched ? open_entry(image, fetched, err) : -1;
}

int image_keep(struct image *image, struct error *err)
{
    if (!image->is_built_in)
        return 0;

    AUTO_FREE char *entry = store_entry_of_digest(image->digest);
    AUTO_FREE char *path = store_path(STORE_USER, entry, err);
    if (!path)
        return -1;
    if (access(path, F_OK) < 0) {
        json_auto_t *answer =
            helper_run((const char *[]){"keep", image->digest, NULL}, -1, true, err);
        if (!answer)
            return -1;
    }
    image_close(image);
    image->is_built_in = false;
    return open_directory(image, path, err);
}

bool image_is_named(const struct image *image, const char *reference)
{
    struct error ignored;
    AUTO_FREE char *entry = store_entry(reference, &ignored);
    struct image named = {.fd = -1};
    bool is_same = entry && open_entry(&named, entry, &ignored) == 0 &&
                   strcmp(named.digest, image->digest) == 0;

    image_close(&named);
    return is_same;
}

void image_close(struct image *image)
{
    fd_close(&image->fd);
    json_decref(image->config);
    image->config = NULL;
}

struct texts image_apt_sources(struct pool *pool)
{
    struct error ignored;
    AUTO_FREE char *path = store_path(STORE_BUILT_IN, STORE_BASE "/" STORE_RECORD, &ignored);
    json_auto_t *record = path ? json_load_file(path, 0, NULL) : NULL;
    struct member member = {"apt-sources", 0, &shape_text, MEMBER_LIST};
    struct texts sources = {0};

    member_read(&member, &sources, record, pool, &ignored);
    return sources;
}
