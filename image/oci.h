/*
 * Follows an OCI or Docker image from its index down to its layers, and flattens those. Nothing
 * that a source gives is trusted until it matches its digest.
 */
#pragma once

#include "image/shelf.h"
#include "image/stream.h"

struct blob {
    const char *digest; /* well formed; NULL for a member of `docker save`'s archive */
    const char *member;
    uint64_t size;
    bool is_manifest; /* or an index: registries keep these apart */
};

struct source {
    /* The caller closes the region's descriptor. */
    int (*open)(struct source *source, const struct blob *blob, struct region *region,
                struct error *err);
    /* Optional. Announces layers, which are then opened in order. The array is the caller's. */
    int (*expect)(struct source *source, const struct blob *layers, size_t count,
                  struct error *err);
};

/* False for an entry of an index that must be ignored, as image-index.md has it. */
bool oci_is_known(const json_t *descriptor);

/* Parses JSON. `digest` receives the digest of its bytes. */
json_t *oci_read_document(struct source *source, const struct blob *blob,
                          char digest[IMAGE_DIGEST_SIZE], struct error *err);

/* These store an image unless it is there already, and give its "digest" and "config" to `record`.
 */
int oci_store(struct shelf *shelf, struct source *source, const json_t *index_or_manifest,
              json_t *record, struct error *err);
int oci_store_layers(struct shelf *shelf, struct source *source, const struct blob *config,
                     const struct blob *layers, size_t count, json_t *record, struct error *err);

/* The part of OCI's "config" object that a sandbox uses, with every type checked. */
json_t *oci_clean_config(const json_t *config, struct error *err);
