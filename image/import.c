#include "image/import.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "image/bundle.h"
#include "image/digest.h"
#include "image/layer.h"
#include "image/limits.h"

static int fill_root(struct ext4 *ext4, const struct region *tar, json_t *record, struct error *err)
{
    struct stream *stream = stream_open(tar, false);
    struct stream_digests digests;
    char digest[IMAGE_DIGEST_SIZE];
    json_auto_t *config = NULL;
    int result = layer_apply(ext4, stream, tar->size, &config, err);

    if (stream_close(stream, result == 0 ? &digests : NULL, err) < 0 || result < 0)
        return -1;
    if (!ext4->tree.entries)
        return error_set(err, "the archive is empty");
    if (!json_object_get(record, "config") &&
        json_object_set_new(record, "config", oci_clean_config(config, err)) < 0)
        return -1;

    /* No OCI config is an array, so none has the same digest. */
    json_auto_t *identity = json_pack("[sO]", digests.expanded, record);
    AUTO_FREE char *text = json_dumps(identity, JSON_COMPACT | JSON_SORT_KEYS);
    digest_of(text, strlen(text), digest);
    return json_object_set_new(record, "digest", json_string(digest));
}

static int import_root(struct shelf *shelf, int fd, json_t *record, struct error *err)
{
    struct region tar = {fd, 0, (uint64_t)lseek(fd, 0, SEEK_END)};
    struct ext4 ext4;

    if (shelf_begin(shelf, &ext4, err) < 0)
        return -1;
    int result = fill_root(&ext4, &tar, record, err) ?: shelf_commit(shelf, &ext4, record, err);
    ext4_free(&ext4);
    return result;
}

/* Telling the kinds of archive apart takes two passes, which a pipe does not allow. */
static int spool(struct shelf *shelf, int pipe, struct error *err)
{
    AUTO_CLOSE int copy = shelf_scratch(shelf, err);
    char buffer[64 * KIB];
    uint64_t total = 0;
    ssize_t got;

    if (copy < 0)
        return -1;
    while ((got = fd_read_all(pipe, buffer, sizeof(buffer))) > 0) {
        if ((total += (uint64_t)got) > IMAGE_BYTES_MAX)
            return error_set(err, "it passes the limit of %d GiB", (int)(IMAGE_BYTES_MAX / GIB));
        if (fd_write_all(copy, buffer, (size_t)got) < 0)
            return error_errno(err, "cannot write in %s", shelf->path);
    }
    return got < 0 || lseek(copy, 0, SEEK_SET) < 0 ? error_errno(err, "cannot read it")
                                                   : fd_take(&copy);
}

static int import_fd(struct shelf *shelf, int input, const struct reference *wanted, json_t *record,
                     struct error *err)
{
    bool seekable = lseek(input, 0, SEEK_SET) == 0;
    AUTO_CLOSE int copy = seekable ? -1 : spool(shelf, input, err);
    int fd = seekable ? input : copy;
    int result = fd < 0 ? -1 : bundle_store(shelf, fd, wanted, record, err);

    return result > 0 ? import_root(shelf, fd, record, err) : result;
}

int import_path(struct shelf *shelf, const char *path, const struct reference *wanted,
                json_t *record, struct error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    AUTO_CLOSE int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "cannot import %s", path);
    if (import_fd(shelf, fd, wanted, record, err) < 0)
        return error_wrap(err, "cannot import %s", is_stdin ? "standard input" : path);
    return 0;
}
