/* The image's accounts, read from its own /etc/passwd and /etc/group. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define USER_GROUPS_MAX 256

struct user {
    uid_t uid;
    gid_t gid;
    char name[256], home[1024], shell[256]; /* the name is empty for a number with no account */
    unsigned group_count;
    gid_t groups[USER_GROUPS_MAX];
};

/* `text` is USER[:GROUP], each a name or a number. NULL or "" is root. */
int user_find(struct user *user, const char *text, struct error *err);
