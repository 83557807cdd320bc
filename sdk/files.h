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

/* Runs a tool, and gives its output to `reader`, whose error has the code EPIPE if that is cut. */
typedef int files_reader(void *context, int stream, struct error *err);
int files_read_tool(const char *sandbox, const char *const *argv, files_reader *reader,
                    void *context, struct error *err);

/* Writes the sandbox's root as a tar, which nothing here looks into. */
int files_export(const char *sandbox, int output, struct error *err);
