/*
 * What we keep of a container: a directory under --root, which is the lower runtime's bundle too,
 * and holds that one's state.
 */
#pragma once

#include <sys/types.h>

#include "oci/oci.h"

#define RECORD_PAUSED "paused" /* a file: nothing in a frozen cgroup would answer */

struct oci_record {
    const char *id, *path;
    int dir; /* `create` holds a lock on it */

    const char *bundle, *lower; /* the second is a program */
    const char *sandbox;        /* NULL for the holder of a pod */
    struct texts secrets;       /* names of variables */
    struct texts environment;   /* where our own files are: an engine's varies from call to call */
};

/* Makes the directory, and gives this process the environment that the record has. */
struct oci_record *oci_record_begin(const struct invocation *invocation, struct error *err);
int oci_record_store(const struct oci_record *record, struct error *err);
/* Fails with ERROR_NOT_FOUND. If `create` was cut short, there may be no `lower`. */
struct oci_record *oci_record_open(const struct invocation *invocation, struct error *err);
bool oci_record_is_being_made(const struct oci_record *record);
/* Returns once it is not. */
void oci_record_await(const struct oci_record *record);

/* The caller is the keeper, for as long as it lives. */
int oci_record_keep(const struct oci_record *record, struct error *err);
/* 0 if it has ended. */
pid_t oci_record_keeper(const struct oci_record *record);
