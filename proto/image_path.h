#pragma once

#include <fnmatch.h>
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

/* Whether that file is to be built, by the names that Docker's and Podman's users give to such. */
static inline bool reference_is_dockerfile(const char *text)
{
    const char *slash = strrchr(text, '/');

    return reference_is_path(text) && slash &&
           fnmatch("?(*.)@(Docker|Container)file?([-._]!(?(*.)@(tar?(.*)|tgz)))", slash + 1,
                   FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}
