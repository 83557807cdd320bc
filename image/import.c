#include "image/import.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "image/digest.h"
#include "image/layer.h"

static int fill_root(struct ext4 *ext4, const struct region *tar, json_t *record, struct error *err)
{
    struct stream *stream = stream_open(tar, false);
    struct stream_digests digests;
    char digest[IMAGE_DIGEST_SIZE];
    int result = layer_apply(ext4, stream, tar->size, LAYER_ROOT, err);

    if (stream_close(stream, result == 0 ? &digests : NULL, err) < 0 || result < 0)
        return -1;
    if (!ext4->tree.entries)
        return error_set(err, "the archive is empty");
    if (!json_object_get(record, "config"))
        json_object_set_new(record, "config", json_object());

    /* No OCI config is an array, so none has the same digest. */
    json_auto_t *identity = json_pack("[sO]", digests.expanded, record);
    AUTO_FREE char *text = json_dumps(identity, JSON_COMPACT | JSON_SORT_KEYS);
    digest_of(text, strlen(text), digest);
    return json_object_set_new(record, "digest", json_string(digest));
}

static int import_root(struct shelf *shelf, const struct region *tar, json_t *record,
                       struct error *err)
{
    struct ext4 ext4;

    if (shelf_begin(shelf, &ext4, err) < 0)
        return -1;
    int result = fill_root(&ext4, tar, record, err) ?: shelf_commit(shelf, &ext4, record, err);
    ext4_free(&ext4);
    return result;
}

int import_path(struct shelf *shelf, const char *path, json_t *record, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) < 0)
        return error_errno(err, "cannot import %s", path);
    if (import_root(shelf, &(struct region){fd, 0, (uint64_t)file.st_size}, record, err) < 0)
        return error_wrap(err, "cannot import %s", path);
    return 0;
}
