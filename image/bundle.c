#include "image/bundle.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"
#include "image/limits.h"
#include "proto/json.h"

#define OCI_INDEX "index.json"
#define DOCKER_INDEX "manifest.json"
#define BUNDLE_DEPTH_MAX 3 /* as in blobs/sha256/HEX */
#define HEX_LENGTH (IMAGE_DIGEST_SIZE - sizeof(DIGEST_PREFIX))

struct bundle {
    struct source source;
    int fd;
    json_t *members; /* of a tar: [offset, size], or a link's target, by name. NULL: a directory */
};

static const char *without_dots(const char *name)
{
    while (strncmp(name, "./", 2) == 0 || strncmp(name, "../", 3) == 0)
        name = strchr(name, '/') + 1;
    return name;
}

static bool is_below(const char *name, const char *top)
{
    return strcspn(name, "/") == strlen(top) && text_begins(name, top);
}

/* No tool gives a bundle such a member, and a root has one among its first few. */
static bool is_of_root(const char *name)
{
    static const char *const tops[] = {"bin", "dev", "etc", "lib", "sbin", "usr", "var"};
    size_t depth = 1;

    for (size_t i = 0; i < ARRAY_SIZE(tops); i++)
        if (is_below(name, tops[i]))
            return true;
    for (const char *at = name; (at = strchr(at, '/')) && at[1]; at++)
        depth++;
    return *name == '/' || depth > BUNDLE_DEPTH_MAX;
}

static const char *without_algorithm(const char *name)
{
    return name + (text_begins(name, DIGEST_PREFIX) ? strlen(DIGEST_PREFIX) : 0);
}

static bool is_blob(const char *name)
{
    return is_below(name, "blobs") ||
           strspn(without_algorithm(name), "0123456789abcdef") >= HEX_LENGTH;
}

/* A root may have a file of that name too. One that is damaged counts, so that it is reported. */
static bool is_index(struct archive *tar, struct archive_entry *entry, const char *name)
{
    size_t size = (size_t)archive_entry_size(entry);
    bool is_docker = strcmp(name, DOCKER_INDEX) == 0;

    if (!is_docker && strcmp(name, OCI_INDEX) != 0)
        return false;
    if (size > IMAGE_DOCUMENT_MAX)
        return true;

    AUTO_FREE char *text = must_alloc(size + 1);
    ssize_t got = archive_read_data(tar, text, size);
    json_auto_t *index = got < 0 ? NULL : json_loadb(text, (size_t)got, 0, NULL);
    if (!index)
        return true;
    return is_docker ? json_is_array(index) && json_object_get(json_array_get(index, 0), "Layers")
                     : json_is_array(json_object_get(index, "manifests"));
}

/*
 * Tools name the blobs as they like, so it is an index that makes an archive a bundle. Returns 1
 * for a root tarball, and as early as that shows, so that one costs next to nothing.
 */
static int list_members(struct archive *tar, json_t *members, struct error *err)
{
    bool has_index = false, has_blob = false;
    struct archive_entry *entry;
    int status;

    while ((status = archive_read_next_header(tar, &entry)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN) {
        const char *name = without_dots(archive_entry_pathname(entry) ?: "");
        const char *link = archive_entry_symlink(entry) ?: archive_entry_hardlink(entry);
        json_int_t offset = archive_filter_bytes(tar, 0), size = archive_entry_size(entry);
        bool is_full = json_object_size(members) == IMAGE_MEMBERS_MAX;

        if (is_of_root(name) || (is_full && !has_blob))
            return 1;
        if (is_full)
            return error_set(err, "the archive has more than the limit of %d members",
                             IMAGE_MEMBERS_MAX);
        json_object_set_new(members, name,
                            link ? json_string(without_dots(link))
                                 : json_pack("[II]", offset, size));
        has_blob |= is_blob(name);
        has_index |= is_index(tar, entry, name);
    }
    if (status != ARCHIVE_EOF && (has_index || has_blob))
        return stream_archive_error(tar, err);
    return !has_index;
}

static int expand(struct shelf *shelf, struct bundle *bundle, struct error *err)
{
    AUTO_CLOSE int plain = shelf_scratch(shelf, err);
    struct region whole = {bundle->fd, 0, (uint64_t)lseek(bundle->fd, 0, SEEK_END)};
    const void *piece;
    ssize_t got;

    if (plain < 0)
        return -1;
    struct stream *stream = stream_open(&whole, false);
    while ((got = stream_read(stream, &piece, err)) > 0)
        if (fd_write_all(plain, piece, (size_t)got) < 0) {
            got = error_errno(err, "cannot write in %s", shelf->path);
            break;
        }
    stream_close(stream, NULL, err);
    fd_close(&bundle->fd);
    bundle->fd = fd_take(&plain);
    return (int)got;
}

static int open_tar(struct shelf *shelf, struct bundle *bundle, struct error *err)
{
    struct archive *tar = archive_read_new();
    int result = 1;

    stream_support_filters(tar);
    archive_read_support_format_tar(tar);
    bundle->members = json_object();
    if (archive_read_open_fd(tar, bundle->fd, 64 * KIB) == ARCHIVE_OK)
        result = list_members(tar, bundle->members, err);
    if (result == 0 && archive_filter_code(tar, 0) != ARCHIVE_FILTER_NONE)
        result = expand(shelf, bundle, err);
    archive_read_free(tar);
    return result;
}

static int open_member(struct source *source, const struct blob *blob, struct region *region,
                       struct error *err)
{
    struct bundle *bundle = container_of(source, struct bundle, source);
    AUTO_FREE char *name =
        blob->member ? must_format("%s", without_dots(blob->member))
                     : must_format("blobs/sha256/%s", blob->digest + strlen(DIGEST_PREFIX));
    json_t *place = json_object_get(bundle->members, name);
    json_int_t offset, size;
    struct stat file;

    if (!bundle->members) {
        AUTO_CLOSE int fd = openat(bundle->fd, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

        if (fd < 0 || fstat(fd, &file) < 0)
            return error_errno(err, "cannot read %s", name);
        *region = (struct region){fd_take(&fd), 0, (uint64_t)file.st_size};
        return 0;
    }
    if (json_is_string(place)) /* Docker stores a repeated layer as a link to the first */
        place = json_object_get(bundle->members, json_string_value(place));
    if (json_unpack(place, "[II]", &offset, &size) < 0)
        return error_set(err, "the archive lacks %s", name);
    *region = (struct region){dup(bundle->fd), (uint64_t)offset, (uint64_t)size};
    return region->fd < 0 ? error_errno(err, "cannot read %s", name) : 0;
}

/* The names that an entry of either index has: Docker's tags, or an OCI descriptor's annotations.
 */
static json_t *names_of(const json_t *entry)
{
    const json_t *annotations = json_object_get(entry, "annotations");
    json_t *names = json_array();

    json_array_extend(names, json_object_get(entry, "RepoTags"));
    json_array_append(names, json_object_get(annotations, "io.containerd.image.name"));
    json_array_append(names, json_object_get(annotations, "org.opencontainers.image.ref.name"));
    return names;
}

static const char *first_of(const json_t *names)
{
    return json_string_value(json_array_get(names, 0)) ?: "";
}

static bool answers_to(const json_t *names, const struct reference *wanted)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i)) ?: "";
        struct reference parsed;
        struct error ignored;

        if (strcmp(name, wanted ? wanted->version : "latest") == 0 ||
            (wanted && reference_parse(&parsed, name, &ignored) == 0 &&
             !strcmp(parsed.name, wanted->name)))
            return true;
    }
    return false;
}

/* The entries of one image: several, where it comes for several platforms. */
static json_t *choose(const json_t *entries, const struct reference *wanted, json_t *record,
                      struct error *err)
{
    json_auto_t *chosen = json_array(), *distinct = json_object();
    char choices[512] = "";

    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_auto_t *names = names_of(json_array_get(entries, i));
        size_t used = strlen(choices);

        if (!oci_is_known(json_array_get(entries, i)))
            continue;
        if (answers_to(names, wanted))
            json_array_append(chosen, json_array_get(entries, i));
        if (*first_of(names) && !json_object_get(distinct, first_of(names)))
            snprintf(choices + used, sizeof(choices) - used, " %s", first_of(names));
        json_object_set_new(distinct, first_of(names), json_true());
    }
    if (!json_array_size(chosen) && json_object_size(distinct) == 1)
        json_array_extend(chosen, (json_t *)entries);
    if (!json_array_size(chosen)) {
        error_set(err,
                  *choices
                      ? "it holds several images; import it under one of these names or tags:%s"
                      : "it holds no image%s",
                  choices);
        return NULL;
    }
    json_auto_t *names = names_of(json_array_get(chosen, 0));
    if (strpbrk(first_of(names), ":/")) /* and not a bare tag */
        json_object_set(record, "name", json_array_get(names, 0));
    return json_incref(chosen);
}

static int store_docker(struct shelf *shelf, struct bundle *bundle, const json_t *entry,
                        json_t *record, struct error *err)
{
    const json_t *names = json_object_get(entry, "Layers");
    size_t count = json_array_size(names);
    AUTO_FREE struct blob *layers = must_alloc((count + 1) * sizeof(*layers));
    struct blob config = {.member = json_get_text(entry, "Config") ?: ""};
    AUTO_FREE char *digest = must_format(DIGEST_PREFIX "%.*s", (int)HEX_LENGTH,
                                         without_algorithm(paths_name(config.member)));

    config.digest = reference_is_digest(digest) ? digest : NULL;
    for (size_t i = 0; i < count; i++)
        layers[i].member = json_string_value(json_array_get(names, i)) ?: "";
    return oci_store_layers(shelf, &bundle->source, &config, layers, count, record, err);
}

/* Docker's index goes first: beside it, the OCI one may list platforms that were not saved. */
static int store(struct shelf *shelf, struct bundle *bundle, const struct reference *wanted,
                 json_t *record, struct error *err)
{
    bool is_docker = json_object_get(bundle->members, DOCKER_INDEX);
    struct blob top = {.member = is_docker ? DOCKER_INDEX : OCI_INDEX};
    char digest[IMAGE_DIGEST_SIZE];
    json_auto_t *index = oci_read_document(&bundle->source, &top, digest, err);
    json_auto_t *chosen =
        index ? choose(is_docker ? index : json_object_get(index, "manifests"), wanted, record, err)
              : NULL;

    if (!chosen)
        return -1;
    if (is_docker)
        return store_docker(shelf, bundle, json_array_get(chosen, 0), record, err);
    json_object_set(index, "manifests", chosen);
    return oci_store(shelf, &bundle->source, index, record, err);
}

int bundle_store(struct shelf *shelf, int fd, const struct reference *wanted, json_t *record,
                 struct error *err)
{
    struct bundle bundle = {.source = {.open = open_member}, .fd = dup(fd)};
    struct stat file;
    int result = 0;

    if (fstat(bundle.fd, &file) < 0)
        result = error_errno(err, "cannot read it");
    else if (!S_ISDIR(file.st_mode))
        result = open_tar(shelf, &bundle, err);
    else if (faccessat(fd, OCI_INDEX, F_OK, 0) < 0)
        result = error_set(err, "a directory must be an OCI layout, with an " OCI_INDEX
                                "; pack a root with tar");
    result = result ?: store(shelf, &bundle, wanted, record, err);
    fd_close(&bundle.fd);
    json_decref(bundle.members);
    return result;
}
