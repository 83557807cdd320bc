/* Git's configuration files, as git-config(1) describes them. */
#pragma once

#include "guard/guard.h"

struct setting {
    const char *key;   /* section.subsection.name, the first and the last in lower case */
    const char *value; /* "" if there is none */
    size_t start, end; /* of its text */
};

struct settings {
    struct guard_content text;
    size_t at;
    char key[1024];
    size_t section_length;
    char *value;
};

void settings_open(struct settings *settings, struct guard_content text);
void settings_close(struct settings *settings);
#define AUTO_CLOSE_SETTINGS __attribute__((cleanup(settings_close)))
/* Gives 1, or 0 at the end, or -EINVAL. The setting is good until the next call. */
int settings_next(struct settings *settings, struct setting *setting);
