/*
 * A sandbox's directory on the host for its agents' conversations and memory. The guest has it as
 * /agent and can write anything there, so no link in it is followed, and nothing in it is
 * parsed.
 */
#pragma once

#include "core/agent/copies.h"
#include "core/caller.h"

#define HOME_IN_GUEST "/agent"
#define HOME_GIT_SETTINGS ".gitconfig"

const char *home_path(struct pool *pool, const char *sandbox, struct error *err);

struct home_contents {
    const char *sandbox;
    const struct runner *runner;
    struct copies copies;
    const char *login;        /* the text of the runner's login-file, or NULL */
    const char *project;      /* the directory in which git knows the user's name, or NULL */
    const char *git_settings; /* further ones */
    const char *note;         /* further lines for the agent */
    bool is_new;              /* the sandbox. Asking git again would slow each later start */
};

/* Makes it, and writes the note, git's settings and the copies for the agent. */
int home_furnish(struct caller *caller, const struct home_contents *contents, struct error *err);
/* Of a sandbox that was never made. */
void home_remove(const char *path);
