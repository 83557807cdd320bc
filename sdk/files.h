/*
 * Files into and out of a running sandbox, through init's tools. The guest may lie: what it sends
 * is written only at and below the host path that the caller chose.
 */
#pragma once

#include "base/error.h"

/* As with `cp -r`, the source goes into the destination if that is a directory. */
int files_put(const char *sandbox, const char *host_path, const char *guest_path,
              struct error *err);
int files_get(const char *sandbox, const char *guest_path, const char *host_path,
              struct error *err);

/* Writes the sandbox's root as a tar, which nothing here looks into. */
int files_export(const char *sandbox, int output, struct error *err);
