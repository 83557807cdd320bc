/*
 * A template is an empty sandbox disk without its zeros: a header, then the data of each run. A
 * disk is made from it with one write for each run, and it is safe to copy and to package.
 */
#pragma once

#include "base/error.h"

#define TEMPLATE_MAGIC "avmdisk1" /* the digit is the format's version */
#define TEMPLATE_RUNS_MAX 16
#define TEMPLATE_DIRECTORY "disks" /* in the built-in store, and in the user's cache */
#define TEMPLATE_PLAIN "plain"
#define TEMPLATE_JOURNAL "journal"

struct template_header {
    char magic[sizeof(TEMPLATE_MAGIC) - 1];
    struct template_run {
        uint64_t offset, size; /* both 0 where unused */
    } runs[TEMPLATE_RUNS_MAX];
};

/* Makes the template `name`, which is "SIZE.plain" or "SIZE.journal", in `directory`. */
int template_make(const char *directory, const char *name, struct error *err);
