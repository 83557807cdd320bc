/* Makes an image from a registry. Layers download side by side while earlier ones are unpacked. */
#pragma once

#include "image/shelf.h"

/* `record` gains the image's "digest" and "config". */
int pull_image(struct shelf *shelf, const struct reference *reference, json_t *record,
               struct error *err);
