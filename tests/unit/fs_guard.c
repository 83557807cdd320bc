/* The git guard, through the file server, against each known way to make the host's git run code.
 */
#include "tests/fs/fixture.h"

#define EVIL "[core]\n\tfsmonitor = ./evil\n"
#define GIT "git -c user.name=u -c user.email=u@example.org -c protocol.file.allow=always "
#define REPOSITORY "cd ws; git init -q; " GIT "commit -q --allow-empty -m first; "

#define REFUSED(call) assert_int_equal(call, -EPERM)
#define ALLOWED(call) assert_int_equal(call, 0)
#define APART(call)                                                                                \
    assert_int_equal(call, -EXDEV) /* one side is held back, and the other is not                  \
                                    */
#define PICTURE "cd ws; find . ! -type d -printf '%p %m %s %l\\n' | sort"
#define HELD(call)                                                                                 \
    do {                                                                                           \
        HOST(PICTURE " >../before");                                                               \
        ALLOWED(call);                                                                             \
        HOST(PICTURE " | cmp - ../before");                                                        \
    } while (0)

/* As git does it: beside the file, and then a rename. */
static int replace(const char *path, const char *text)
{
    AUTO_FREE char *lock = must_format("%s.lock", path);

    ALLOWED(guest_write(lock, text));
    return guest_rename(lock, path, 0);
}

TEST(no_hook_of_the_hosts_can_be_made_or_changed)
{
    struct fuse_setattr_in truncate = {.valid = FATTR_SIZE, .size = 1};

    HOST(REPOSITORY
         "echo exit >.git/hooks/pre-push; echo x >evil; mkdir dir; echo x >dir/pre-commit");
    serve("{}");
    ALLOWED(guest_rename(".git/hooks", "old", 0));
    REFUSED(guest_rename("dir", ".git/hooks", 0));
    REFUSED(guest_symlink("../dir", ".git/hooks"));
    REFUSED(guest_symlink("testing", ".git/hooks"));
    HOST("mv ws/old ws/.git/hooks");
    REFUSED(guest_rename(".git/hooks", "dir", RENAME_EXCHANGE));
    APART(guest_link(".git/hooks/pre-push", "alias"));
    APART(guest_link("evil", ".git/hooks/pre-commit"));
    APART(guest_rename(".git/hooks/pre-push", "evil", RENAME_EXCHANGE));
    HELD(guest_write(".git/hooks/pre-commit", "x"));
    HELD(guest_chmod(node_at(".git/hooks/pre-push"), 0755));
    HELD(guest_setattr(node_at(".git/hooks/pre-push"), truncate));
    HELD(guest_unlink(".git/hooks/pre-push"));
    HELD(guest_symlink("../../evil", ".git/hooks/post-commit"));
    ALLOWED(guest_rename("evil", ".git/hooks/post-merge", 0));
    ALLOWED(guest_rename(".git/hooks/pre-commit.sample", ".git/hooks/pre-commit", 0));
    HOST("test \"$(ls ws/.git/hooks | grep -v sample)\" = pre-push");
}

TEST(dangerous_settings_are_refused_however_they_are_spelled)
{
    const char *const texts[] = {
        EVIL,
        "[CoRe]FSMonitor=./evil",
        "\xef\xbb\xbf[core]\r\nsshCommand = x\r\n",
        "[core]\nhooksPath = x\npager = x\n",
        "[user]\nname = a\n[core] pager\t= x",
        "[user]\nname = \"a\\\\\"\n[core]\neditor = x\n",
        "[user]\nname = a # \\\n[core]\neditor = x\n",
        "[user]\nname = a\\\\\n[core]\neditor = x\n",
        "[user]\nname = \"unclosed\n",
        "[filter.x]\nclean = x\n",
        "[remote \"a.url\"]\nuploadpack = x\n",
        "[include]\npath = ../x\n",
        "[includeIf \"gitdir:/\"]\npath = ../x\n",
        "[alias]\nst = !x\n",
        "[core]\nworktree = ../..\n",
        "[credential]\nhelper = !x\n",
        "[remote \"o\"]\nurl = ext::sh -c x\n",
        "[remote \"o\"]\nurl = helper://x\n",
        "[branch \"m\"]\nremote = --upload-pack=x\n",
        "[submodule \"s\"]\nupdate = !x\n",
        "[extensions]\nobjectformat = sha256\n",
    };

    HOST(REPOSITORY "cp .git/config ../before");
    serve("{}");
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        REFUSED(replace(".git/config", texts[i]));
        REFUSED(replace(".git/config.worktree", texts[i]));
    }
    HOST("cmp before ws/.git/config");
    ALLOWED(
        replace(".git/config", "[user]\nname = \"A ; \\\nB\" # c\n[remote \"o\"]\nurl = a@b:c\n"));
    HOST("test \"$(git -C ws config user.name)\" = 'A ; B'");
}

TEST(the_users_own_settings_may_stay_but_not_change)
{
    struct client_file file;

    HOST(REPOSITORY "printf '[alias]\\nst = !one\\n' >.git/config");
    serve("{}");
    ALLOWED(replace(".git/config", "[user]\nname = n\n[alias]\n\tst = !one\n"));
    REFUSED(replace(".git/config", "[alias]\nst = !two\n"));
    REFUSED(client_open_file(client, node_at(".git/config"), O_WRONLY | O_TRUNC, &file));
    ALLOWED(client_open_file(client, node_at(".git/config"), O_WRONLY, &file));
    REFUSED(guest_put(file, 30, "two"));
    REFUSED(guest_setattr(file.node, (struct fuse_setattr_in){.valid = FATTR_SIZE, .size = 32}));
    REFUSED(guest_link(".git/config", "alias"));
    HOST("test \"$(git -C ws config alias.st)\" = '!one'");
}

TEST(a_new_hooks_path_is_held_back_however_it_is_written)
{
    const char *const text = "[core]\n\thooksPath = .husky/_\n";
    struct client_file file;

    HOST(REPOSITORY "git init -q a; git init -q b; git -C b config core.hooksPath mine");
    serve("{}");
    HELD(replace(".git/config", text));
    assert_string_equal(guest_read(node_at(".git/config")), text);
    HOST(": >ws/a/.git/config");
    ALLOWED(client_open_file(client, node_at("a/.git/config"), O_WRONLY, &file));
    HELD(guest_put(file, 0, text));
    REFUSED(guest_write("b/.git/config", text));
    ALLOWED(replace("b/.git/config", "[core]\nhooksPath = mine\n[user]\nname = n\n"));
    HOST("git -C ws/b config user.name >/dev/null");
    ALLOWED(guest_mkdir("c"));
    ALLOWED(guest_write("c/config", text));
    ALLOWED(guest_mkdir("d"));
    REFUSED(guest_rename("c", "d/.git", 0));
}

TEST(a_setting_cannot_be_built_up_in_pieces)
{
    struct fuse_copy_file_range_in copy = {.len = 100};
    struct fuse_fallocate_in punch = {.length = 1, .mode = 3};
    struct client_file file, source;

    HOST(REPOSITORY "printf '" EVIL "' >evil");
    serve("{}");
    ALLOWED(client_open_file(client, node_at(".git/config"), O_RDWR | O_TRUNC, &file));
    ALLOWED(guest_put(file, 0, "[core]\n#pager = x\n"));
    REFUSED(guest_put(file, 7, " "));
    ALLOWED(client_open_file(client, node_at("evil"), O_RDONLY, &source));
    copy.fh_in = source.handle;
    copy.fh_out = punch.fh = file.handle;
    assert_int_equal(CALL(FUSE_COPY_FILE_RANGE, source.node, copy, NULL, NULL), -EXDEV);
    assert_int_equal(CALL(FUSE_FALLOCATE, file.node, punch, NULL, NULL), -EOPNOTSUPP);
}

TEST(an_append_is_judged_where_it_lands)
{
    struct fuse_write_in in = {.size = 10, .flags = O_APPEND};
    struct client_file file;

    HOST(REPOSITORY "printf '#..........\\n[core]\\n' >.git/config");
    serve("{}");
    ALLOWED(client_open_file(client, node_at(".git/config"), O_WRONLY, &file));
    in.fh = file.handle;
    in.offset = 1;
    CALL(FUSE_WRITE, file.node, in, "pager = x\n", NULL);
    HOST("! git -C ws config core.pager");
}

TEST(a_descriptor_or_a_link_kept_across_a_rename_has_no_hold)
{
    struct client_file file;

    HOST(REPOSITORY);
    serve("{}");
    ALLOWED(client_create(client, node_at(".git"), "config.lock", &file));
    ALLOWED(guest_link(".git/config.lock", "alias"));
    ALLOWED(guest_rename(".git/config.lock", ".git/config", 0));
    ALLOWED(guest_put(file, 0, EVIL));
    ALLOWED(guest_write("alias", EVIL));
    HOST("test ! -s ws/.git/config");
}

TEST(a_planted_repository_is_inspected_when_it_becomes_one)
{
    struct client_file file;

    HOST("mkdir -p ws/a/b/objects ws/c/hooks ws/c/refs ws/d/refs ws/spare");
    serve("{}");
    ALLOWED(guest_write("a/b/config", EVIL));
    REFUSED(guest_mkdir("a/b/refs"));
    REFUSED(guest_symlink("../../spare", "a/b/refs"));
    REFUSED(guest_rename("spare", "a/b/refs", 0));
    REFUSED(guest_rename("a/b", "a/.git", 0));
    ALLOWED(guest_write("c/hooks/post-checkout", "x"));
    REFUSED(guest_write("c/objects", ""));

    ALLOWED(client_create(client, node_at("d"), "config", &file));
    ALLOWED(guest_mkdir("d/objects"));
    ALLOWED(guest_put(file, 0, EVIL));
    HOST("test ! -s ws/d/config");
    REFUSED(replace("d/config", EVIL));
}

TEST(a_repository_cannot_be_changed_under_another_name)
{
    HOST(REPOSITORY);
    serve("{}");
    ALLOWED(guest_rename(".git", "away", 0));
    REFUSED(replace("away/config", EVIL));
    ALLOWED(guest_rename("away/refs", "refs", 0));
    ALLOWED(replace("away/config", EVIL));
    REFUSED(guest_rename("away", ".git", 0));
    REFUSED(guest_rename("refs", "away/refs", 0));
}

TEST(pointers_lead_only_into_a_guarded_place)
{
    HOST(REPOSITORY "mkdir -p sub .git/worktrees/w");
    serve("{}");
    REFUSED(guest_write("sub/.git", "gitdir: ../planted\n"));
    REFUSED(guest_write("sub/.git", "gitdir: ../.git/modules/../../planted\n"));
    REFUSED(guest_write("sub/.git", "gitdir: ../../other/.git/modules/m\n"));
    REFUSED(guest_write("sub/.git", "gitdir: /home/other/.git/worktrees/w\n"));
    ALLOWED(guest_write("sub/.git", "gitdir: ../.git/modules/sub\n"));
    ALLOWED(guest_write("sub/.git", "gitdir: /workspace/.git/worktrees/w\n"));
    ALLOWED(guest_unlink("sub/.git"));
    REFUSED(guest_symlink("../planted", "sub/.git"));
    REFUSED(guest_write(".git/worktrees/.git", ""));
    REFUSED(guest_write(".git/commondir", "../planted\n"));
    ALLOWED(guest_write(".git/worktrees/w/HEAD", "ref: refs/heads/w\n"));
    REFUSED(guest_write(".git/worktrees/w/commondir", "../../../planted\n"));
    ALLOWED(guest_write(".git/worktrees/w/commondir", "../..\n"));
    REFUSED(guest_symlink("../../.profile", ".git/COMMIT_EDITMSG.new"));
}

TEST(a_pointer_to_a_repository_that_a_checkout_could_write_is_held_back)
{
    HOST("cd ws; git init -q --bare free.git; git init -q tree; git init -q --bare tree/in.git\n"
         "mkdir -p a b free.git/worktrees/a tree/in.git/worktrees/b");
    serve("{}");
    ALLOWED(guest_write("a/.git", "gitdir: /workspace/free.git/worktrees/a\n"));
    HOST("test \"$(cat ws/a/.git)\" = \"gitdir: $PWD/ws/free.git/worktrees/a\"");
    HELD(guest_write("b/.git", "gitdir: /workspace/tree/in.git/worktrees/b\n"));
    HELD(guest_write(".git", "gitdir: free.git/worktrees/a\n"));
    assert_string_equal(guest_read(node_at("b/.git")),
                        "gitdir: /workspace/tree/in.git/worktrees/b\n");
}

/* Whether a second share, the repository, comes with `ws` as the workspace. */
static bool gets_a_repository(void)
{
    struct error err;
    struct shares *shares = shares_open(spec_of("{}"), &err);

    assert_non_null(shares);

    bool gets = shares_count(shares) == 2;
    assert_true(gets != !!shares_unconfirmed(shares));
    shares_close(shares);
    return gets;
}

TEST(a_repository_is_shared_only_if_it_names_the_workspace)
{
    HOST("git init -q main; " GIT "-C main commit -q --allow-empty -m first\n"
         "git -C main worktree add -q ../ws; git -C main worktree add -q ../other");
    assert_true(gets_a_repository());
    HOST("cp other/.git ws/.git");
    assert_false(gets_a_repository());
    HOST("echo gitdir: ../main/.git >ws/.git");
    assert_false(gets_a_repository());
    /* A guest that had a worktree within its workspace has made it a link to the top. */
    HOST("git -C main worktree add -q ../ws/inner; mv ws/inner/.git ws; rmdir ws/inner\n"
         "ln -s . ws/inner");
    assert_false(gets_a_repository());
}

TEST(an_operation_under_way_carries_out_no_command)
{
    HOST(REPOSITORY "mkdir .git/rebase-merge .git/rebase-apply .git/sequencer d");
    serve("{}");
    ALLOWED(replace(".git/rebase-merge/git-rebase-todo", "pick 1234 exec\n# exec x\n\nf 5678\n"));
    ALLOWED(replace(".git/rebase-merge/git-rebase-todo", "pick 1234\n\t x evil\n"));
    HOST("test ! -e ws/.git/rebase-merge/git-rebase-todo");
    ALLOWED(guest_unlink(".git/rebase-merge/git-rebase-todo"));
    ALLOWED(guest_write(".git/rebase-merge/git-rebase-todo", "pick 1234"));
    ALLOWED(guest_write(".git/rebase-merge/git-rebase-todo", "exec evil"));
    assert_string_equal(guest_read(node_at(".git/rebase-merge/git-rebase-todo")), "exec evil");
    ALLOWED(guest_write(".git/rebase-merge/strategy", "x/../evil\n"));
    ALLOWED(guest_write(".git/rebase-apply/apply-opt", " '--unsafe-paths'\n"));
    HOST("test -z \"$(find ws/.git/rebase-* -type f)\"");
    REFUSED(replace(".git/sequencer/opts", "[options]\nstrategy = x/../evil\n"));
    ALLOWED(guest_write("d/todo", "exec evil\n"));
    REFUSED(guest_rename("d", ".git/sequencer", 0));
}

#define INDEX_WITH_HOOK                                                                            \
    "mkdir -p Xgit/hooks; printf '#!/bin/sh\\ntouch ../ran' >Xgit/hooks/post-checkout\n"           \
    "chmod +x Xgit/hooks/*; touch W; git add .; git update-index --index-version $version\n"       \
    "cp .git/index good$version; sed s/Xgit/.git/ .git/index >bad$version\n"

TEST(an_index_cannot_check_out_a_hook)
{
    HOST(REPOSITORY "for version in 2 4; do rm -f good* bad*; " INDEX_WITH_HOOK
                    "mv good* bad* ..; done; mv ../good* ../bad* .");
    serve("{}");
    REFUSED(guest_rename("bad2", ".git/index", 0));
    REFUSED(guest_rename("bad4", ".git/index", 0));
    ALLOWED(guest_rename("good2", ".git/index", 0));
    ALLOWED(guest_rename("good4", ".git/index", 0));
    HOST("cd ws; git checkout -q .; test ! -e ../ran");
}

TEST(what_the_user_has_wired_into_the_tree_is_held_back)
{
    HOST(REPOSITORY "mkdir -p .husky/_ tools other nested; touch tools/check tools/free team.cfg\n"
                    "git config core.hooksPath .husky/_; git config include.path ../team.cfg\n"
                    "ln -s ../../tools/check .git/hooks/pre-commit\n"
                    "git -C nested init -q; git -C nested config core.hooksPath ci/hooks");
    serve("{}");
    HELD(guest_write(".husky/pre-commit", "x"));
    HELD(guest_write("team.cfg", EVIL));
    HELD(guest_write("tools/check", "x"));
    ALLOWED(guest_write("tools/free", "x"));
    APART(guest_rename("tools", "away", 0));
    HELD(guest_unlink("team.cfg"));
    HELD(guest_symlink("tools/free", "team.cfg"));
    ALLOWED(guest_mkdir("other/hooks"));
    ALLOWED(guest_write("other/hooks/pre-commit", "x"));
    APART(guest_rename("other", "nested/ci", 0));
    HELD(guest_symlink("../other", "nested/ci"));
    APART(guest_rename(".git", "other/.git", 0));
}

TEST(the_users_global_hooks_path_is_held_back)
{
    HOST("git config --global core.hooksPath .hooks; mkdir -p ws/new/.hooks");
    serve("{}");
    HELD(guest_write("new/.hooks/pre-commit", "x"));
}

TEST(a_submodules_worktree_cannot_be_led_elsewhere)
{
    HOST("git init -q lib; " GIT "-C lib commit -q --allow-empty -m lib;" REPOSITORY GIT
         "submodule -q add ../lib sub; git init -q --bare .git/modules/new");
    serve("{}");
    ALLOWED(guest_unlink("sub/.git"));
    ALLOWED(guest_rmdir("sub"));
    HELD(guest_symlink("../home", "sub"));
    ALLOWED(
        replace(".git/modules/new/config", "[core]\n\tworktree = ../../../x\n\tbare = false\n"));
    HOST("printf '[core]\\n\\tbare = false\\n' | cmp - ws/.git/modules/new/config");
}

TEST(files_that_only_sound_like_gits_are_free)
{
    HOST(REPOSITORY "mkdir -p src/hooks .git/refs/remotes/o/hooks; touch .git/refs/remotes/o/HEAD");
    serve("{}");
    ALLOWED(guest_write("config", EVIL));
    ALLOWED(guest_write("src/hooks/pre-commit", "x"));
    ALLOWED(guest_write("src/index", "x"));
    ALLOWED(replace(".git/refs/remotes/o/config", "1234\n"));
    ALLOWED(replace(".git/refs/remotes/o/hooks/fix", "1234\n"));
}

TEST(a_flag_lifts_the_guard)
{
    HOST(REPOSITORY);
    serve("{\"no-git-guard\": true}");
    ALLOWED(guest_write(".git/hooks/pre-commit", "x"));
    ALLOWED(replace(".git/config", EVIL));
}

int main(void)
{
    return unit_run(fixture_setup, fixture_teardown);
}
