/* Names of images, in Docker's notation: [REGISTRY/]REPOSITORY[:TAG][@DIGEST]. */
#pragma once

#include <limits.h>

#include "image/store.h"
#include "proto/image_path.h"

#define DIGEST_PREFIX "sha256:"
#define DIGEST_SHORT_LENGTH 12 /* hexadecimal digits, as `image list` shows them */
#define REFERENCE_HUB "docker.io"

struct reference {
    char registry[NAME_MAX + 1];
    char repository[sizeof("library/") + NAME_MAX];
    char version[NAME_MAX + 1]; /* the digest if there is one, else the tag */
    char name[NAME_MAX + 1];    /* one spelling for all that mean the same: "debian:latest" */
};

int reference_parse(struct reference *reference, const char *text, struct error *err);

bool reference_is_digest(const char *text);
