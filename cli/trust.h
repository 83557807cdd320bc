/*
 * Approvals of projects' config files. One holds the very text that the user saw, and what that
 * text reached on the host. It is kept in the product's state, which no guest can see.
 */
#pragma once

#include "cli/config.h"

/* Succeeds if the file needs no approval, has it, or gets it now at the terminal. */
int trust_require(const struct config *config, struct error *err);
