/*
 * The files that an editor, a shell or an agent on the host runs or obeys as soon as it is opened
 * in a directory. docs/review.md lists them too.
 */
#include "guard/private.h"

const char *const guard_autorun_paths[] = {
    /* Editors */
    ".vscode/tasks.json",
    ".vscode/settings.json",
    ".vscode/launch.json",
    ".vscode/mcp.json",
    "*.code-workspace",
    ".devcontainer.json",
    ".devcontainer/**/devcontainer.json",
    ".idea",
    ".zed",
    ".nvim.lua",
    ".nvimrc",
    ".exrc",
    ".dir-locals.el",
    /* Agents */
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/hooks",
    ".codex/config.toml",
    ".cursor/mcp.json",
    ".cursor/hooks.json",
    ".gemini/settings.json",
    ".opencode/plugin*",
    "opencode.json*",
    /* Shells */
    ".envrc",
    ".mise.toml",
    "mise.toml",
    /* Managers of git's hooks */
    ".husky",
    ".pre-commit-config.yaml",
    "lefthook*.yml",
    ".lefthook*.yml",
    NULL,
};

int guard_add_autorun(struct guard *guard)
{
    int result = 0;

    guard->autorun = true;
    for (const char *const *path = guard_autorun_paths; *path && result == 0; path++) {
        AUTO_FREE char *anywhere = must_format("**/%s", *path);

        result = guard_add_rule(guard, GUARD_AUTORUN, "", anywhere);
    }
    return result;
}
