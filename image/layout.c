#include "image/layout.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "image/limits.h"
#include "proto/json.h"

char *store_path(enum store_kind kind, const char *entry, struct error *err)
{
    AUTO_FREE char *name = must_format(STORE_DIRECTORY "%s%s", *entry ? "/" : "", entry);

    return kind == STORE_USER ? paths_user(PATHS_DATA, name, err) : paths_part(name, err);
}

char *store_entry_of_digest(const char *digest)
{
    return must_format(STORE_IMAGES "/%s", digest + strlen(DIGEST_PREFIX));
}

char *store_entry_of_name(const struct reference *reference)
{
    char *entry = must_format(STORE_NAMES "/%s", reference->name);

    for (char *slash = entry + sizeof(STORE_NAMES); (slash = strchr(slash, '/'));)
        *slash = STORE_SLASH;
    return entry;
}

/* Any change to a file moves its ctime, and any change to an OCI layout rewrites its index. */
static char *entry_of_file(const char *path, struct error *err)
{
    AUTO_FREE char *index = must_format("%s/index.json", path);
    struct stat file;

    if (stat(index, &file) < 0 && stat(path, &file) < 0) {
        error_errno(err, "cannot read the image %s", path);
        return NULL;
    }
    return must_format(STORE_FILES "/%lx-%lx-%lx-%lx.%lx", file.st_dev, file.st_ino, file.st_size,
                       file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
}

char *store_entry(const char *reference, struct error *err)
{
    struct reference parsed;

    if (reference_is_digest(reference))
        return store_entry_of_digest(reference);
    if (reference_is_path(reference))
        return entry_of_file(reference, err);
    return reference_parse(&parsed, reference, err) < 0 ? NULL : store_entry_of_name(&parsed);
}

json_t *store_read_record(int dir, const char *path, const struct stat *root, struct error *err)
{
    size_t size;
    AUTO_FREE char *text = file_read(dir, STORE_RECORD, 2 * IMAGE_DOCUMENT_MAX, &size, err);

    if (!text) {
        error_wrap(err, "%s", path);
        return NULL;
    }
    json_auto_t *record = json_loadb(text, size, 0, NULL);
    json_int_t format = json_get_number(record, "format");
    const char *digest = json_get_text(record, "digest");

    if (format > STORE_FORMAT)
        error_set(err, "the image %s has format %lld; upgrade agentvm-kvm", path, format);
    else if (format != STORE_FORMAT || !digest || !reference_is_digest(digest) ||
             !json_is_object(json_object_get(record, "config")) ||
             json_get_number(record, "size") != root->st_size)
        error_set(err, "the image %s is damaged; pull or import it again", path);
    else
        return json_incref(record);
    return NULL;
}
