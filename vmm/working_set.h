/* Maps beforehand the pages that a clone of a start snapshot is known to write. */
#pragma once

#include "vmm/ram.h"

/*
 * `file` holds vmm_page_runs. They are only a hint, as no content changes. The vCPU has its
 * restored state, and has not yet run.
 */
void working_set_map(const struct ram *ram, int vcpu, int file);
