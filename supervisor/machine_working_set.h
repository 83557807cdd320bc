/*
 * Finds the pages of its start snapshot that a clone has written, so that later ones can copy them
 * beforehand, and spare the guest three exits for each. The host's kernel says which
 * they are: neither the guest nor the VMM is asked.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Writes vmm_page_runs to `file`, for what `process` has written in its private mappings of
 * `snapshot`. */
int machine_working_set_write(pid_t process, ino_t snapshot, int file, struct error *err);
