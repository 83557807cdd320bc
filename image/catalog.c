#include "image/catalog.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "proto/json.h"

#define LOCK_TRIES 200
#define LOCK_RETRY_US 10000

/* The sorted names in a directory, which may be missing. */
static json_t *list_directory(const char *parent, const char *name, struct error *err)
{
    AUTO_FREE char *path = must_format("%s/%s", parent, name);
    AUTO_FREE struct dirent **items = NULL;
    int count = scandir(path, &items, NULL, alphasort);

    if (count < 0 && errno != ENOENT) {
        error_errno(err, "cannot list %s", path);
        return NULL;
    }
    json_t *names = json_array();
    for (int i = 0; i < count; i++) {
        if (items[i]->d_name[0] != '.')
            json_array_append_new(names, json_string(items[i]->d_name));
        free(items[i]);
    }
    return names;
}

static const char *item(const json_t *array, size_t index)
{
    return json_string_value(json_array_get(array, index));
}

static const char *digest_in(const json_t *row)
{
    return json_get_text(row, "digest");
}

/* Which links in a store's `directory` lead to the image. */
static json_t *links_to(const char *store, const char *directory, const char *digest,
                        struct error *err)
{
    json_auto_t *names = list_directory(store, directory, err);
    json_t *links = names ? json_array() : NULL;

    for (size_t i = 0; i < json_array_size(names); i++) {
        AUTO_FREE char *path = must_format("%s/%s/%s", store, directory, item(names, i));
        char target[PATH_MAX] = "";

        if (readlink(path, target, sizeof(target) - 1) > 0 &&
            strcmp(basename(target), digest + strlen(DIGEST_PREFIX)) == 0)
            json_array_append(links, json_array_get(names, i));
    }
    return links;
}

/* A sandbox whose record is unreadable might stand on any image, and counts if `cautious`. */
static json_t *sandboxes_on(const char *digest, bool cautious, struct error *err)
{
    AUTO_FREE char *state = paths_user(PATHS_STATE, "", err);
    json_auto_t *names = state ? list_directory(state, "sandboxes", err) : NULL;
    json_auto_t *standing = names ? json_array() : NULL;

    for (size_t i = 0; i < json_array_size(names); i++) {
        AUTO_FREE char *path = must_format("%s/sandboxes/%s/sandbox.json", state, item(names, i));
        json_auto_t *record = json_load_file(path, 0, NULL);
        const char *pinned = json_get_text(record, "image-digest");

        if (pinned && strcmp(pinned, digest) == 0)
            json_array_append(standing, json_array_get(names, i));
        if (!record && cautious && access(path, F_OK) == 0) {
            error_set(err,
                      "%s is damaged, and its sandbox may need this image; mend it, or run "
                      "`agentvm-kvm destroy --force %s`",
                      path, item(names, i));
            return NULL;
        }
    }
    return json_incref(standing);
}

static json_t *names_of(const char *store, const char *digest, struct error *err)
{
    json_t *names = links_to(store, STORE_NAMES, digest, err);

    for (size_t i = 0; i < json_array_size(names); i++) {
        AUTO_FREE char *name = must_format("%s", item(names, i));

        for (char *slash = name; (slash = strchr(slash, STORE_SLASH));)
            *slash = '/';
        json_array_set_new(names, i, json_string(name));
    }
    return names;
}

static json_t *describe(const char *store, enum store_kind kind, const char *digest,
                        struct error *err)
{
    AUTO_FREE char *entry = store_entry_of_digest(digest);
    AUTO_FREE char *path = must_format("%s/%s", store, entry);
    AUTO_CLOSE int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat root = {0};
    json_auto_t *record =
        fstatat(dir, STORE_ROOT, &root, 0) == 0 ? store_read_record(dir, path, &root, err) : NULL;
    json_auto_t *names = names_of(store, digest, err);
    json_auto_t *sandboxes = names ? sandboxes_on(digest, false, err) : NULL;

    return json_pack("{ss sO sI sI sb sb sO}", "digest", digest, "names", names, "size",
                     (json_int_t)root.st_blocks * S_BLKSIZE, "stored",
                     json_get_number(record, "stored"), "built-in", kind == STORE_BUILT_IN,
                     "damaged", !record, "sandboxes", sandboxes);
}

static size_t count_of(const json_t *row, const char *key)
{
    return json_array_size(json_object_get(row, key));
}

static json_t *list_store(enum store_kind kind, struct error *err)
{
    AUTO_FREE char *store = store_path(kind, "", err);
    json_auto_t *images = store ? list_directory(store, STORE_IMAGES, err) : NULL;
    json_auto_t *rows = images ? json_array() : NULL;

    for (size_t i = 0; i < json_array_size(images); i++) {
        AUTO_FREE char *digest = must_format(DIGEST_PREFIX "%s", item(images, i));

        if (!reference_is_digest(digest))
            continue;
        json_auto_t *row = describe(store, kind, digest, err);
        if (!row)
            return NULL;
        /* An earlier build's `base` is of interest only to the sandboxes that stand on it. */
        if (kind == STORE_USER || count_of(row, "names") || count_of(row, "sandboxes"))
            json_array_append(rows, row);
    }
    return json_incref(rows);
}

static bool is_listed(const json_t *rows, const char *digest)
{
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (strcmp(digest_in(json_array_get(rows, i)), digest) == 0)
            return true;
    return false;
}

json_t *catalog_list(struct error *err)
{
    json_auto_t *rows = list_store(STORE_BUILT_IN, err);
    json_auto_t *own = rows ? list_store(STORE_USER, err) : NULL;

    for (size_t i = 0; i < json_array_size(own); i++) {
        json_t *row = json_array_get(own, i);
        bool is_kept_copy = !count_of(row, "names") && is_listed(rows, digest_in(row));

        if (!is_kept_copy)
            json_array_append(rows, row);
    }
    return own ? json_incref(rows) : NULL;
}

static int remove_links(struct shelf *shelf, const char *directory, const char *digest,
                        struct error *err)
{
    json_auto_t *links = links_to(shelf->path, directory, digest, err);

    for (size_t i = 0; i < json_array_size(links); i++) {
        AUTO_FREE char *entry = must_format("%s/%s", directory, item(links, i));

        if (unlinkat(shelf->dir, entry, 0) < 0)
            return error_errno(err, "cannot remove %s/%s", shelf->path, entry);
    }
    return links ? 0 : -1;
}

/*
 * Returns 1, and fills `err`, if the image is in use. A sandbox that is being made holds the lock
 * on the image until its record is written, so that one of the two checks sees it. One that was
 * just removed holds it until the kernel has ended its processes, which is worth a wait.
 */
static int remove_image(struct shelf *shelf, const char *digest, struct error *err)
{
    AUTO_FREE char *entry = store_entry_of_digest(digest);
    AUTO_FREE char *path = must_format("%s/" STORE_ROOT, entry);
    AUTO_CLOSE int root = openat(shelf->dir, path, O_RDONLY | O_CLOEXEC);

    for (int tries = 1;; tries++) {
        bool is_open = root >= 0 && flock(root, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
        json_auto_t *sandboxes = sandboxes_on(digest, true, err);

        if (!sandboxes)
            return -1;
        if (json_array_size(sandboxes)) {
            error_of(err, ERROR_REFUSED, "the sandbox %s stands on it; destroy that first",
                     item(sandboxes, 0));
            return 1;
        }
        if (!is_open)
            break;
        if (tries == LOCK_TRIES) {
            error_of(err, ERROR_REFUSED, "a sandbox is using it");
            return 1;
        }
        usleep(LOCK_RETRY_US);
    }
    if (remove_links(shelf, STORE_NAMES, digest, err) < 0 ||
        remove_links(shelf, STORE_FILES, digest, err) < 0)
        return -1;
    return shelf_discard(shelf, entry, err);
}

static bool has_name(const json_t *row, const char *name)
{
    for (size_t i = 0; i < count_of(row, "names"); i++)
        if (strcmp(item(json_object_get(row, "names"), i), name) == 0)
            return true;
    return false;
}

static bool has_digest(const json_t *row, const char *start)
{
    if (strncmp(start, DIGEST_PREFIX, strlen(DIGEST_PREFIX)) == 0)
        start += strlen(DIGEST_PREFIX);
    return strlen(start) >= DIGEST_SHORT_LENGTH &&
           strncmp(digest_in(row) + strlen(DIGEST_PREFIX), start, strlen(start)) == 0;
}

static int remove_reference(struct shelf *shelf, const char *reference, struct error *err)
{
    AUTO_CLOSE int lock = shelf_lock(shelf, err);
    json_auto_t *rows = lock < 0 ? NULL : catalog_list(err);
    struct reference parsed;

    if (!rows || reference_parse(&parsed, reference, err) < 0)
        return -1;
    for (size_t i = json_array_size(rows); i-- > 0;) { /* the user's own first */
        const json_t *row = json_array_get(rows, i);
        bool by_name = has_name(row, parsed.name);

        if (!by_name && !has_digest(row, reference))
            continue;
        if (json_get_flag(row, "built-in"))
            return error_of(err, ERROR_REFUSED, "it is built in");
        if (!by_name || count_of(row, "names") == 1)
            return remove_image(shelf, digest_in(row), err) ? -1 : 0;
        AUTO_FREE char *entry = store_entry_of_name(&parsed);
        return unlinkat(shelf->dir, entry, 0) < 0 ? error_errno(err, "%s", entry) : 0;
    }
    return error_of(err, ERROR_NOT_FOUND, "there is no such image; see `agentvm-kvm image list`");
}

int catalog_remove(struct shelf *shelf, const char *reference, struct error *err)
{
    return remove_reference(shelf, reference, err) < 0
               ? error_wrap(err, "cannot remove %s", reference)
               : 0;
}

json_t *catalog_prune(struct shelf *shelf, bool all, struct error *err)
{
    AUTO_CLOSE int lock = shelf_lock(shelf, err);
    json_auto_t *rows = lock < 0 ? NULL : list_store(STORE_USER, err);
    json_auto_t *removed = rows ? json_array() : NULL;

    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        int result = all || !count_of(row, "names") ? remove_image(shelf, digest_in(row), err) : 1;

        if (result < 0) {
            error_wrap(err, "cannot remove %s", digest_in(row));
            return NULL;
        }
        if (result == 0)
            json_array_append(removed, row);
    }
    return json_incref(removed);
}
