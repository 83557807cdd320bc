#include "image/oci.h"

#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "image/digest.h"
#include "image/layer.h"
#include "image/limits.h"
#include "proto/json.h"

#define PLATFORM "linux/amd64"

static const char *text_at(const json_t *object, const char *key)
{
    return json_get_text(object, key) ?: "";
}

static json_t *parse_document(const struct region *region, const struct blob *blob,
                              char digest[IMAGE_DIGEST_SIZE], struct error *err)
{
    AUTO_FREE char *text = must_alloc(MIN(region->size, IMAGE_DOCUMENT_MAX) + 1);
    json_error_t problem;

    if (region->size > IMAGE_DOCUMENT_MAX) {
        error_set(err, "it passes the limit of %d MiB", (int)(IMAGE_DOCUMENT_MAX / MIB));
        return NULL;
    }
    if (pread(region->fd, text, region->size, (off_t)region->offset) != (ssize_t)region->size) {
        error_set(err, "it is cut short");
        return NULL;
    }
    digest_of(text, region->size, digest);
    if (blob->digest && digest_check(digest, blob->digest, err) < 0)
        return NULL;
    json_t *document = json_loadb(text, region->size, 0, &problem);
    if (!document)
        error_set(err, "bad JSON: %s", problem.text);
    return document;
}

json_t *oci_read_document(struct source *source, const struct blob *blob,
                          char digest[IMAGE_DIGEST_SIZE], struct error *err)
{
    struct region region;

    if (source->open(source, blob, &region, err) < 0)
        return NULL;
    json_t *document = parse_document(&region, blob, digest, err);
    close(region.fd);
    if (!document)
        error_wrap(err, "%s", blob->member ?: blob->is_manifest ? "the manifest" : "the config");
    return document;
}

static bool is_list_of_strings(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_string(json_array_get(value, i)))
            return false;
    return json_is_array(value);
}

json_t *oci_clean_config(const json_t *config, struct error *err)
{
    static const struct {
        const char *key;
        bool is_list;
    } fields[] = {
        {"Env", true}, {"Entrypoint", true}, {"Cmd", true}, {"User", false}, {"WorkingDir", false},
    };
    json_auto_t *clean = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        json_t *value = json_object_get(config, fields[i].key);

        if (!value || json_is_null(value) || (json_is_string(value) && !json_string_length(value)))
            continue;
        if (fields[i].is_list ? !is_list_of_strings(value) : !json_is_string(value)) {
            error_set(err, "the config's %s is not %s", fields[i].key,
                      fields[i].is_list ? "a list of strings" : "a string");
            return NULL;
        }
        json_object_set(clean, fields[i].key, value);
    }
    return json_incref(clean);
}

/* An index's "platform" and an image's config both say it this way. Unsaid means ours. */
static char *platform_of(const json_t *object)
{
    const char *os = text_at(object, "os"), *architecture = text_at(object, "architecture");

    return must_format("%s/%s", *os ? os : "linux", *architecture ? architecture : "amd64");
}

bool oci_is_known(const json_t *descriptor)
{
    const char *type = json_get_text(descriptor, "mediaType");

    return !type || !strcmp(type, "application/vnd.oci.image.manifest.v1+json") ||
           !strcmp(type, "application/vnd.oci.image.index.v1+json") ||
           strstr(type, "application/vnd.docker.distribution.manifest.") == type;
}

/* Of those for our platform, the one that asks least of the CPU: no variant sorts before "v2". */
static const json_t *choose_manifest(const json_t *manifests, struct error *err)
{
    const json_t *best = NULL;
    const char *best_variant = NULL;
    char others[256] = "";

    for (size_t i = 0; i < json_array_size(manifests); i++) {
        const json_t *descriptor = json_array_get(manifests, i);
        const json_t *platform = json_object_get(descriptor, "platform");
        const char *variant = platform ? text_at(platform, "variant") : "~";
        AUTO_FREE char *name = platform_of(platform);
        size_t used = strlen(others);

        if (!oci_is_known(descriptor))
            continue;
        if (strcmp(name, PLATFORM) == 0) {
            if (!best || strcmp(variant, best_variant) < 0)
                best = descriptor, best_variant = variant;
        } else if (strcmp(name, "unknown/unknown") != 0 &&
                   !strstr(others, name)) { /* attestation */
            snprintf(others + used, sizeof(others) - used, "%s%s", used ? ", " : "", name);
        }
    }
    if (!best)
        error_set(err, "there is no image for the architecture " PLATFORM "%s%s",
                  *others ? ", only for " : "", others);
    return best;
}

static int read_descriptor(const json_t *descriptor, struct blob *blob, struct error *err)
{
    json_int_t size = json_get_number(descriptor, "size");

    *blob = (struct blob){.digest = text_at(descriptor, "digest"), .size = (uint64_t)size};
    if (!reference_is_digest(blob->digest))
        return error_set(err, "the manifest has '%s' where a SHA-256 digest should be",
                         blob->digest);
    if (blob->size > IMAGE_BYTES_MAX)
        return error_set(err, "%s passes the limit of %d GiB", blob->digest,
                         (int)(IMAGE_BYTES_MAX / GIB));
    return 0;
}

static int apply_layer(struct ext4 *ext4, struct source *source, const struct blob *layer,
                       const char *diff_id, struct error *err)
{
    struct stream_digests digests;
    struct region region;

    if (source->open(source, layer, &region, err) < 0)
        return -1;
    AUTO_CLOSE int fd = region.fd;
    struct stream *stream = stream_open(&region, layer->digest != NULL);
    int result = layer_apply(ext4, stream, region.size, NULL, err);

    if (stream_close(stream, result == 0 ? &digests : NULL, err) < 0 || result < 0) {
        /* Damage shows first as a bad archive, but the digest tells the user more. */
        if (layer->digest && digest_of_file(fd, region.offset, region.size, digests.stored) == 0)
            digest_check(digests.stored, layer->digest, err);
        return -1;
    }
    if (layer->digest && digest_check(digests.stored, layer->digest, err) < 0)
        return -1;
    /* The image is stored under its config's digest, which covers the layers through these alone.
     */
    return digest_check(digests.expanded, diff_id, err);
}

static int flatten(struct shelf *shelf, struct source *source, const struct blob *layers,
                   const json_t *diff_ids, json_t *record, struct error *err)
{
    size_t count = json_array_size(diff_ids);
    struct ext4 ext4;
    int result = 0;

    if ((source->expect && source->expect(source, layers, count, err) < 0) ||
        shelf_begin(shelf, &ext4, err) < 0)
        return -1;
    for (size_t i = 0; result == 0 && i < count; i++)
        if (apply_layer(&ext4, source, &layers[i], json_string_value(json_array_get(diff_ids, i)),
                        err) < 0)
            result = error_wrap(err, "layer %zu of %zu", i + 1, count);
    result = result ?: shelf_commit(shelf, &ext4, record, err);
    ext4_free(&ext4);
    return result;
}

int oci_store_layers(struct shelf *shelf, struct source *source, const struct blob *config,
                     const struct blob *layers, size_t count, json_t *record, struct error *err)
{
    char digest[IMAGE_DIGEST_SIZE];
    json_auto_t *document = oci_read_document(source, config, digest, err);
    const json_t *diff_ids = json_object_get(json_object_get(document, "rootfs"), "diff_ids");
    AUTO_FREE char *platform = platform_of(document);

    if (!document)
        return -1;
    if (strcmp(platform, PLATFORM) != 0)
        return error_set(err, "wrong architecture: the image is for %s, not " PLATFORM, platform);
    if (count > IMAGE_LAYERS_MAX)
        return error_set(err, "the image has more than the limit of %d layers", IMAGE_LAYERS_MAX);
    if (!is_list_of_strings(diff_ids) || json_array_size(diff_ids) != count || !count)
        return error_set(err, "this is not a root filesystem: its config does not list its layers");
    if (json_object_set_new(record, "config",
                            oci_clean_config(json_object_get(document, "config"), err)) < 0)
        return -1;
    json_object_set_new(record, "digest", json_string(digest));
    return shelf_has(shelf, digest) ? 0 : flatten(shelf, source, layers, diff_ids, record, err);
}

static int store_manifest(struct shelf *shelf, struct source *source, const json_t *manifest,
                          json_t *record, struct error *err)
{
    const json_t *descriptors = json_object_get(manifest, "layers");
    size_t count = json_array_size(descriptors);
    AUTO_FREE struct blob *layers = must_alloc((count + 1) * sizeof(*layers));
    struct blob config;

    if (json_get_number(manifest, "schemaVersion") == 1)
        return error_set(err, "its manifest has Docker's retired schema 1; push the image again");
    if (read_descriptor(json_object_get(manifest, "config"), &config, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (read_descriptor(json_array_get(descriptors, i), &layers[i], err) < 0)
            return -1;
    return oci_store_layers(shelf, source, &config, layers, count, record, err);
}

int oci_store(struct shelf *shelf, struct source *source, const json_t *index_or_manifest,
              json_t *record, struct error *err)
{
    json_auto_t *document = json_incref((json_t *)index_or_manifest);
    const json_t *manifests;

    for (int depth = 0; (manifests = json_object_get(document, "manifests")); depth++) {
        const json_t *descriptor = choose_manifest(manifests, err);
        char digest[IMAGE_DIGEST_SIZE];
        struct blob blob;

        if (depth == IMAGE_INDEX_DEPTH_MAX)
            return error_set(err, "indexes nest deeper than the limit of %d",
                             IMAGE_INDEX_DEPTH_MAX);
        if (!descriptor || read_descriptor(descriptor, &blob, err) < 0)
            return -1;
        blob.is_manifest = true;
        json_t *inner = oci_read_document(source, &blob, digest, err);
        if (!inner)
            return -1;
        json_decref(document);
        document = inner;
    }
    return store_manifest(shelf, source, document, record, err);
}
