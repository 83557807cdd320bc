/* The git guard's judges. Git itself then reads each accepted config that has a chance to harm. */
#include <fcntl.h>
#include <string.h>

#include "base/spawn.h"
#include "guard/private.h"
#include "tests/fuzz/fuzz.h"

static struct guard_root root = {.guest = "/workspace"};

void fuzz_setup(void)
{
    root.fd = open(FUZZ_SCRATCH, O_PATH);
    root.host = realpath(FUZZ_SCRATCH, NULL);
    fuzz_clear(FUZZ_SCRATCH "/.git");
    fuzz_clear(FUZZ_SCRATCH "/.git/objects");
    fuzz_clear(FUZZ_SCRATCH "/.git/refs");
    fuzz_write(FUZZ_SCRATCH "/.git/HEAD", "ref: refs/heads/main\n");
}

static bool git_finds_a_pager(struct guard_content config)
{
    AUTO_CLOSE int fd = fuzz_file(config.bytes, config.size);
    const char *argv[] = {"git", "-C", "/", "config", "-f", "-", "--get", "core.pager", NULL};
    pid_t pid = spawn_start(&(struct spawn){argv, .fds = (int[]){fd, -1, -1}, 3}, &fuzz_error);

    assert(pid > 0);
    return spawn_wait(pid) == 0;
}

/* The guard also reads the config that it finds, for the hooks and files that this names. */
static void survey(struct input config)
{
    static struct guard guard;
    AUTO_FREE char *text = input_text(config);
    struct guard_path path;

    fuzz_write(FUZZ_SCRATCH "/.git/config", text);
    guard.git = true;
    require(guard_path_init(&path, &root, "") == 0);
    guard_survey(&guard, &path);
    guard_free(&guard);
    fuzz_write(FUZZ_SCRATCH "/.git/config", "");
}

/* The first step is the kind and the new content, and the second the old content. */
void fuzz_one(struct input *script)
{
    static const char *const paths[] = {
        [GUARD_CONFIG] = ".git/modules/a/config",
        [GUARD_GITFILE] = "a/b/.git",
        [GUARD_COMMONDIR] = ".git/worktrees/a/commondir",
        [GUARD_INDEX] = ".git/index",
        [GUARD_TODO] = ".git/rebase-merge/git-rebase-todo",
        [GUARD_STRATEGY] = ".git/rebase-merge/strategy",
        [GUARD_APPLY_OPTIONS] = ".git/rebase-apply/apply-opt",
    };
    struct input new, old;
    enum guard_kind kind = (uint8_t)input_step(script, &new) % ARRAY_SIZE(paths);
    struct guard_path path;

    if (kind == GUARD_FREE)
        return survey(new);
    input_step(script, &old);
    AUTO_FREE char *old_bytes = input_text(old), *new_bytes = input_text(new);
    struct guard_content before = {old_bytes, old.left}, after = {new_bytes, new.left};

    require(guard_path_init(&path, &root, paths[kind]) == 0);
    if (kind == GUARD_CONFIG)
        config_drop_worktree(&path, before, &after);
    if (guard_judge(kind, &path, before, after) == 0 && kind == GUARD_CONFIG && !old.left &&
        memmem(after.bytes, after.size, "pager", strlen("pager")))
        assert(!git_finds_a_pager(after));
}
