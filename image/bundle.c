#include "image/bundle.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "image/limits.h"
#include "proto/json.h"

#define OCI_INDEX "index.json"
#define DOCKER_INDEX "manifest.json"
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

static bool belongs_in_bundle(const char *name)
{
    static const char *const tops[] = {
        "", ".", "blobs", "oci-layout", "repositories", OCI_INDEX, DOCKER_INDEX,
    };
    size_t length = strcspn(name, "/");

    for (size_t i = 0; i < ARRAY_SIZE(tops); i++)
        if (*name != '/' && length == strlen(tops[i]) && strncmp(name, tops[i], length) == 0)
            return true;
    return strspn(name, "0123456789abcdef") >= HEX_LENGTH;
}

/* Returns 1 at the first name that no bundle has, so that a root tarball costs next to nothing. */
static int list_members(struct archive *tar, json_t *members, struct error *err)
{
    struct archive_entry *entry;
    int status;

    while ((status = archive_read_next_header(tar, &entry)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN) {
        const char *name = without_dots(archive_entry_pathname(entry) ?: "");
        const char *link = archive_entry_symlink(entry) ?: archive_entry_hardlink(entry);

        if (!belongs_in_bundle(name))
            return 1;
        if (json_object_size(members) == IMAGE_MEMBERS_MAX)
            return error_set(err, "the archive has more than the limit of %d members",
                             IMAGE_MEMBERS_MAX);
        json_object_set_new(members, name,
                            link ? json_string(without_dots(link))
                                 : json_pack("[II]", (json_int_t)archive_filter_bytes(tar, 0),
                                             (json_int_t)archive_entry_size(entry)));
    }
    if (status != ARCHIVE_EOF && json_object_size(members))
        return stream_archive_error(tar, err);
    return !json_object_get(members, OCI_INDEX) && !json_object_get(members, DOCKER_INDEX);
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
    AUTO_FREE char *digest =
        must_format(DIGEST_PREFIX "%.*s", (int)HEX_LENGTH, basename(config.member));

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
