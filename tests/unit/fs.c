/* The file server, for an honest guest. */
#include <sys/resource.h>
#include <sys/xattr.h>

#include "tests/fs/fixture.h"

#define DESCRIPTORS 256

TEST(files_cross_in_both_directions)
{
    HOST("mkdir ws/d; printf host >ws/d/a");
    serve("{}");
    assert_string_equal(guest_read(node_at("d/a")), "host");
    assert_int_equal(guest_write("d/b \xff\n", "guest"), 0);
    HOST("test \"$(cat ws/d/b*)\" = guest");
}

TEST(a_large_write_arrives_intact)
{
    struct client_file file;

    serve("{}");
    for (size_t i = 0; i < CLIENT_DATA_SIZE; i++)
        client->outgoing[i] = (char)(i * 31 >> 8);
    assert_int_equal(client_create(client, workspace, "big", &file), 0);
    assert_int_equal(client_write(client, file, 5, CLIENT_DATA_SIZE), CLIENT_DATA_SIZE);
    assert_int_equal(client_read(client, file, 5, CLIENT_DATA_SIZE), CLIENT_DATA_SIZE);
    assert_memory_equal(client->data, client->outgoing, CLIENT_DATA_SIZE);
    assert_int_equal(client_read(client, file, CLIENT_DATA_SIZE, 4096), 5);
}

TEST(a_file_is_the_roots_owners_until_it_is_given_away_and_that_outlasts_the_server)
{
    struct fuse_setattr_in chown = {.valid = FATTR_UID | FATTR_GID, .uid = 7, .gid = 8};
    struct fuse_attr attr;

    HOST("touch ws/a ws/b ws/back");
    serve("{}");
    assert_int_equal(guest_setattr(FUSE_ROOT_ID, chown), 0);
    chown.uid = 9;
    assert_int_equal(guest_setattr(node_at("a"), chown), 0);
    assert_int_equal(guest_setattr(node_at("back"), chown), 0);
    assert_int_equal(guest_getattr(node_at("b"), &attr), 0);
    assert_true(attr.uid == 7 && attr.gid == 8);
    chown.uid = 7;
    assert_int_equal(guest_setattr(node_at("back"), chown), 0);
    assert_int_equal(served_stop(&served), 0);

    HOST("test -O ws/a; mv ws/a ws/moved; touch ws/a");
    serve("{}");
    assert_int_equal(guest_getattr(node_at("moved"), &attr), 0);
    assert_true(attr.uid == 9 && attr.gid == 8);
    assert_true(guest_getattr(node_at("a"), &attr) == 0 && attr.uid == 0);
    assert_true(guest_getattr(node_at("back"), &attr) == 0 && attr.uid == 0);
}

TEST(an_unlinked_file_lives_while_it_is_open)
{
    struct client_file file;
    struct fuse_attr attr;

    serve("{}");
    assert_int_equal(client_create(client, workspace, "a", &file), 0);
    assert_int_equal(guest_unlink("a"), 0);
    assert_int_equal(guest_put(file, 0, "still here"), 0);
    assert_int_equal(guest_chmod(file.node, 0600), 0);
    assert_int_equal(guest_getattr(file.node, &attr), 0);
    assert_true(attr.nlink == 0 && attr.size == 10 && attr.mode == (S_IFREG | 0600));
    assert_string_equal(guest_read(file.node), "still here");
}

TEST(hard_links_are_one_node_which_is_found_again_by_any_name)
{
    serve("{}");
    assert_int_equal(guest_write("a", "text"), 0);
    assert_int_equal(guest_link("a", "b"), 0);

    uint64_t node = node_at("a");
    assert_int_equal(node_at("b"), node);
    assert_int_equal(guest_unlink("b"), 0);
    assert_string_equal(guest_read(node), "ESTALE");
    assert_int_equal(node_at("a"), node);
    assert_string_equal(guest_read(node), "text");
}

TEST(nodes_follow_renames_and_exchanges)
{
    HOST("mkdir ws/a ws/b; printf 1 >ws/a/f; printf 2 >ws/b/f");
    serve("{}");

    uint64_t one = node_at("a/f"), two = node_at("b/f");
    assert_int_equal(guest_rename("a", "b", RENAME_NOREPLACE), -EEXIST);
    assert_int_equal(guest_rename("a", "b", RENAME_EXCHANGE), 0);
    assert_int_equal(guest_rename("a/f", "b/g", 0), 0);
    assert_string_equal(guest_read(one), "1");
    assert_string_equal(guest_read(two), "2");
    HOST("test $(cat ws/b/f ws/b/g) = 12");
}

TEST(what_cannot_be_opened_still_takes_a_mode_and_times)
{
    struct fuse_setattr_in times = {.valid = FATTR_MTIME, .mtime = 1000, .mtimensec = 123456789};

    HOST("touch ws/locked; chmod 0 ws/locked; mkfifo ws/fifo; ln -s locked ws/link");
    serve("{}");
    assert_int_equal(guest_chmod(node_at("locked"), 0640), 0);
    assert_int_equal(guest_chmod(node_at("fifo"), 0604), 0);
    assert_int_equal(guest_setattr(node_at("link"), times), 0);
    HOST("test \"$(stat -c %a ws/locked ws/fifo | xargs)\" = '640 604'\n"
         "test $(stat -c %.9Y ws/link) = 1000.123456789; test $(stat -c %Y ws/locked) != 1000");
}

TEST(root_in_the_guest_is_not_stopped_by_modes)
{
    HOST("mkdir ws/d ws/e; printf old >ws/d/f; chmod 444 ws/d/f; chmod 555 ws/d; chmod 0 ws/e");
    serve("{}");
    assert_int_equal(guest_write("d/f", "new"), 0);
    assert_int_equal(guest_write("d/g", "more"), 0);
    assert_int_equal(guest_rename("d/g", "e/g", 0), 0);
    assert_int_equal(guest_list(node_at("e"), FUSE_READDIRPLUS, 4096, NULL), 1);
    HOST("test \"$(stat -c %a ws/d/f ws/d ws/e | xargs)\" = '444 555 0'; test $(cat ws/d/f) = new");
}

static void unlink_entry(uint64_t directory, const char *name)
{
    assert_int_equal(client_call(client, FUSE_UNLINK, directory, NULL, 0, name, NULL), 0);
}

TEST(a_listing_misses_nothing_while_its_directory_is_emptied)
{
    HOST("mkdir ws/d; cd ws/d; seq 2000 | xargs touch");
    serve("{}");
    assert_int_equal(guest_list(node_at("d"), FUSE_READDIR, 256, NULL), 2000);
    assert_int_equal(guest_list(node_at("d"), FUSE_READDIRPLUS, 4096, unlink_entry), 2000);
    assert_int_equal(guest_rmdir("d"), 0);
}

static void list_below(uint64_t directory, const char *name)
{
    uint64_t node = (uint64_t)client_lookup(client, directory, name);

    assert_int_equal(guest_list(node, FUSE_READDIRPLUS, 4096, NULL), 1);
}

TEST(there_can_be_more_directories_than_descriptors)
{
    HOST("cd ws; seq -f %g/x 1000 | xargs mkdir -p");
    serve("{}");

    uint64_t first = node_at("1/x");
    assert_int_equal(guest_list(workspace, FUSE_READDIRPLUS, 4096, list_below), 1000);
    assert_int_equal(guest_list(first, FUSE_READDIR, 4096, NULL), 0);
}

TEST(open_files_stop_at_half_of_the_descriptors)
{
    struct client_file file, last = {0};
    unsigned opened = 0;

    HOST("touch ws/a");
    serve("{}");
    for (uint64_t node = node_at("a"); client_open_file(client, node, O_RDONLY, &file) == 0;
         opened++)
        last = file;
    assert_int_equal(opened, DESCRIPTORS / 2);
    assert_string_equal(guest_read(node_at("a")), "ENFILE");
    assert_int_equal(client_release(client, last), 0);
    assert_string_equal(guest_read(node_at("a")), "");
}

TEST(a_single_file_survives_an_editors_rename)
{
    struct client_file file;

    HOST("printf one >single");
    serve("{\"mount\": [{\"host\": \"%s/single\", \"guest\": \"/single\"}]}");

    uint64_t node = (uint64_t)client_lookup(client, FUSE_ROOT_ID, "1");
    assert_string_equal(guest_read(node), "one");
    HOST("printf two >new; mv new single");
    assert_string_equal(guest_read(node), "two");
    assert_int_equal(client_open_file(client, node, O_WRONLY | O_TRUNC, &file), 0);
    assert_int_equal(guest_put(file, 0, "3"), 0);
    HOST("test $(cat single) = 3; printf secret >new; ln -sf new single");
    assert_string_equal(guest_read(node), "ENOENT");
}

TEST(in_a_read_only_workspace_a_shadow_is_an_empty_directory_to_mount_on)
{
    HOST("mkdir -p ws/node_modules/x ws/p");
    serve(
        "{\"shadow\": [\"**/node_modules/\", \"/workspace/p/.venv\"], \"workspace-mode\": \"ro\"}");
    assert_int_equal(guest_list(workspace, FUSE_READDIRPLUS, 200, NULL), 2);
    assert_int_equal(guest_list(node_at("p"), FUSE_READDIR, 4096, NULL), 1);
    assert_int_equal(guest_list(node_at("node_modules"), FUSE_READDIR, 4096, NULL), 0);
}

TEST(a_shadowed_directory_of_the_hosts_is_out_of_reach)
{
    HOST("mkdir -p ws/a/node_modules/x ws/p/.venv ws/other; touch ws/file");
    serve("{\"shadow\": [\"**/node_modules\", \"./p/.venv/\"]}");
    assert_int_equal(guest_list(node_at("a"), FUSE_READDIRPLUS, 200, NULL), 0);
    assert_int_equal(guest_list(node_at("p"), FUSE_READDIR, 4096, NULL), 0);
    assert_int_equal(node_at("a/node_modules"), 0);
    assert_int_equal(REPLY(fuse_entry_out)->attr.flags, FUSE_ATTR_SHADOW);
    assert_int_equal(guest_mkdir("node_modules"), -FUSE_MAKE_SHADOW);
    assert_int_equal(guest_rmdir("p/.venv"), -ENOENT);
    assert_int_equal(guest_write("p/.venv", ""), -EISDIR);
    assert_int_equal(guest_rename("file", "p/.venv", 0), -EISDIR);
    assert_int_equal(guest_rename("other", "p/.venv", 0), -EXDEV);
    assert_int_equal(guest_rename("p", "q", 0), -EXDEV);
    assert_int_equal(guest_rmdir("a"), 0);
    assert_int_equal(node_at("a"), 0);
    HOST("test -d ws/a/node_modules/x; test -d ws/p/.venv; test ! -e ws/node_modules");
}

TEST(only_user_attributes_cross)
{
    struct fuse_setxattr_in set = {.size = 2};
    struct fuse_getxattr_in get = {.size = 100};
    const size_t size = FUSE_COMPAT_SETXATTR_IN_SIZE;
    char value[8];

    HOST("touch ws/a");
    serve("{}");

    uint64_t node = node_at("a");
    assert_int_equal(client_call(client, FUSE_SETXATTR, node, &set, size, "user.k", "v"), 0);
    assert_int_equal(getxattr("ws/a", "user.k", value, sizeof(value)), 2);
    assert_int_equal(CALL(FUSE_LISTXATTR, node, get, NULL, NULL), sizeof("user.k"));
    assert_int_equal(
        client_call(client, FUSE_SETXATTR, node, &set, size, "security.capability", "v"),
        -EOPNOTSUPP);
    get.size = 1;
    assert_int_equal(CALL(FUSE_GETXATTR, node, get, "user.k", NULL), -ERANGE);
}

TEST(the_session_outlasts_a_stop_of_the_queues)
{
    struct client_file file;

    serve("{}");
    assert_int_equal(client_create(client, workspace, "a", &file), 0);
    driver_reset(&client->driver);
    assert_int_equal(guest_put(file, 0, "x"), 0);
    assert_int_equal(client_call(client, FUSE_DESTROY, 0, NULL, 0, NULL, NULL), 0);
    assert_int_equal(guest_put(file, 0, "x"), -EBADF);
    assert_string_equal(guest_read(file.node), "ESTALE");
}

int main(void)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, DESCRIPTORS});
    return unit_run(fixture_setup, fixture_teardown);
}
