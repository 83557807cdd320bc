/* Showing the chosen changes. */
#pragma once

#include "cli/review/changes.h"

enum patch_form {
    PATCH_TEXT,
    PATCH_STAT,
    PATCH_JSON
};

int patch_print(const struct changes *changes, enum patch_form form, struct error *err);
