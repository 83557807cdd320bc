/*
 * What a guest may see of the user's files and write into them: hidden paths, files that the host
 * runs by itself, and the git guard. The file server asks before each change, and so does `apply`.
 * docs/workspace.md has the rules.
 *
 * The guard looks at the disk afresh for each answer, so its caller makes one change at a time.
 * Results are negative errnos. A refusal is -EPERM, and is explained on standard error.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/pool.h"
#include "base/util.h"

#define GUARD_RULES_MAX 512            /* every name that the guest uses is matched against each */
#define GUARD_CONTENT_MAX (256 * MIB)  /* of a file that is judged: the index of a vast project */
#define GUARD_INSPECTED_MAX (1U << 20) /* entries looked at to answer one question */

#define GUARD_DRAFT                                                                                \
    ".agentvm-apply" /* a file that `apply` is writing, which no guest may touch                   \
                      */

#define GUARD_GITFILE_PREFIX "gitdir: "
/* From a judge: the host may get that content once the user has read it, so it is held back. */
#define GUARD_WAITS 1

/* A shared directory. */
struct guard_root {
    int fd;
    const char *host, *guest; /* absolute, and free of links */
    /* Optional. Gets the line that explains each refusal of the git guard. */
    void (*refused)(const struct guard_root *root, const char *line);
    const char *outer; /* optional: its repository, if that is another share */
    bool is_own; /* the product's directory for an agent, in which no program of the host is run */
};

/* A path in one, with no link, "." or ".." before its last component. */
struct guard_path {
    const struct guard_root *root;
    char text[PATH_MAX]; /* absolute, on the host */
};

enum guard_effect {
    GUARD_HIDDEN,
    GUARD_HOOKED,  /* git on the host runs it or obeys it, so a change is held back */
    GUARD_AUTORUN, /* the same for other programs */
    GUARD_EFFECTS,
};

struct guard {
    bool git;     /* the git guard is on */
    bool autorun; /* guard_add_autorun has been called */
    bool hides;   /* some rule is GUARD_HIDDEN */
    unsigned rule_count;
    struct guard_rule {
        enum guard_effect effect;
        char *pattern; /* an absolute glob, where a component "**" stands for any number of them */
        char **components;
        uint64_t any_depth, globs; /* a bit for each component that is "**", or has a wildcard */
        uint64_t marks; /* what a path must have in order to match, as a quick first test */
    } rules[GUARD_RULES_MAX];
};

/* How a file's content is judged. */
enum guard_kind {
    GUARD_FREE, /* not at all */
    GUARD_CONFIG,
    GUARD_GITFILE,
    GUARD_COMMONDIR,
    GUARD_INDEX,
    GUARD_TODO,
    GUARD_STRATEGY,
    GUARD_APPLY_OPTIONS,
};

struct guard_content {
    char *bytes;
    size_t size;
};

/* `relative` may be "", for the root. */
int guard_path_init(struct guard_path *path, const struct guard_root *root, const char *relative);
int guard_path_append(struct guard_path *path, const char *name);
const char *guard_path_relative(const struct guard_path *path); /* "." for the root */
/* What is left of `path` after `directory` and a slash, or NULL. Both are absolute. */
const char *guard_below(const char *path, const char *directory);
/* Follows no link at all. */
int guard_path_open(const struct guard_path *path, int flags);
int guard_refuse(const struct guard_path *path, const char *reason, ...) PRINTF_LIKE(2);

/* A rule covers what it matches and all below that. `glob` follows the literal path `directory`. */
int guard_add_rule(struct guard *guard, enum guard_effect effect, const char *directory,
                   const char *glob);
/* Adds the table of files that the host runs by itself. */
int guard_add_autorun(struct guard *guard);
void guard_free(struct guard *guard);
bool guard_covers(const struct guard *guard, enum guard_effect effect,
                  const struct guard_path *path);

/*
 * Whether a change to a file of that type must wait for the user. Ask this first: the guard_may
 * functions take it that the user has agreed. No directory is held back.
 */
bool guard_holds(const struct guard *guard, const struct guard_path *path, mode_t type);

/*
 * Adds rules for the hooks and settings that a repository at `directory`, if there is one, keeps
 * among ordinary files. Call it for each directory from the root down, before a change below them.
 */
int guard_survey(struct guard *guard, const struct guard_path *directory);
/* The same for the user's own git settings and the repositories around a root. Not confined. */
int guard_survey_host(struct guard *guard, const struct guard_root *root);

/* Each of these three gives the guard_kind of the file at that path. `type` is S_IFREG or such. */
int guard_may_create(const struct guard *guard, const struct guard_path *path, mode_t type,
                     const char *link_target);
int guard_may_change(const struct guard *guard, const struct guard_path *path);
/*
 * For a rename or a hard link. Unless the answer is GUARD_FREE, only guard_install may do it.
 * -EXDEV is for a directory whose files must be moved one by one, as some would be held back.
 */
int guard_may_move(const struct guard *guard, const struct guard_path *from,
                   const struct guard_path *to);

/*
 * In place of a rename: judges `from`, puts a copy at `to` and removes `from`. Whoever still has
 * `from` open or linked has no hold on the copy. `flags` may be RENAME_NOREPLACE. After
 * GUARD_WAITS nothing has changed.
 */
int guard_install(enum guard_kind kind, const struct guard_path *from, const struct guard_path *to,
                  unsigned flags);

/* Whether a file that holds `before` may come to hold `after`: 0, GUARD_WAITS or a refusal. */
int guard_judge(enum guard_kind kind, const struct guard_path *path, struct guard_content before,
                struct guard_content after);
/* The same where nothing can be held back. */
int guard_judge_strictly(enum guard_kind kind, const struct guard_path *path,
                         struct guard_content before, struct guard_content after);
/* How the content of a regular file there would be judged. It changes and explains nothing. */
enum guard_kind guard_kind_of(const struct guard *guard, const struct guard_path *path);
/* Whether a directory there is the state of an unfinished rebase, `am` or cherry-pick. */
bool guard_is_operation(const struct guard_path *path);
/* Whether guard_judge would give GUARD_WAITS, but for any refusal. It explains nothing. */
bool guard_waits(enum guard_kind kind, const struct guard_path *path, struct guard_content before,
                 struct guard_content after);
/* Takes out of `after` what git works as well without, and the judge would refuse. */
void guard_amend(enum guard_kind kind, const struct guard_path *path, struct guard_content before,
                 struct guard_content *after);
/* Whether two of git's indexes stage the same, whatever times and sizes they have noted. */
bool guard_indexes_agree(const struct guard_path *path, struct guard_content one,
                         struct guard_content other);

/* What was last read of an index. It starts zeroed. */
struct guard_tracked {
    uint64_t key;
    struct pool pool;
    struct map directories;
};
/* Whether git tracks a file below that path, which is not the root. */
bool guard_is_tracked(struct guard_tracked *known, const struct guard_path *directory);

/* All of an open file, and a NUL. The bytes are the caller's to free. */
int guard_read(int fd, struct guard_content *content);
