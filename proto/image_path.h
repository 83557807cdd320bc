#pragma once

#include <string.h>

#include "base/util.h"

/* Whether --image names a file. By spelling alone: a planted file must not stand in for a name. */
static inline bool reference_is_path(const char *text)
{
    static const char *const endings[] = {".tar",     ".tgz",    ".tar.gz",
                                          ".tar.zst", ".tar.xz", ".tar.bz2"};
    size_t length = strlen(text);

    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (length > strlen(endings[i]) && !strcmp(text + length - strlen(endings[i]), endings[i]))
            return true;
    return *text == '/' || *text == '.';
}
