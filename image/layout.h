/*
 * What a store of images holds; docs/images.md describes it. There are two stores: the user's, and
 * the built-in one beside the programs, which only the build and the installer write.
 */
#pragma once

#include <sys/stat.h>

#include "image/reference.h"

#define STORE_FORMAT 1
#define STORE_DIRECTORY "images"
#define STORE_IMAGES "sha256" /* a directory for each image, named by its digest, with: */
#define STORE_ROOT "root.ext4"
#define STORE_RECORD "image.json"
#define STORE_NAMES "names" /* symbolic links to images, with STORE_SLASH for each slash */
#define STORE_SLASH '+'
#define STORE_FILES "files" /* likewise, named by the identity of a file that --image gave */
#define STORE_BASE STORE_NAMES "/base:latest"

enum store_kind {
    STORE_USER, /* searched first */
    STORE_BUILT_IN,
    STORE_KINDS,
};

/* Each of these is the caller's to free. An "entry" is a path within a store, to an image. */
char *store_path(enum store_kind kind, const char *entry, struct error *err);
char *store_entry_of_digest(const char *digest);
char *store_entry_of_name(const struct reference *reference);
/* For any reference that image_open accepts. */
char *store_entry(const char *reference, struct error *err);

/* Reads the record in an image's directory, and checks it against `root`. `path` is for errors. */
json_t *store_read_record(int dir, const char *path, const struct stat *root, struct error *err);
