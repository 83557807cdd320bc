/* The file server, for a guest that sends what no kernel would. */
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "proto/fs.h"
#include "tests/fs/fixture.h"

#define RANDOM_REQUESTS 30000
#define SWAPS 1000

/* Everything about a tree, but the times at which it was read. */
#define PICTURE(tree) "find " tree " -printf '%p %m %s %l %T@ %C@\\n' | sort"

TEST(a_name_is_one_component)
{
    const char *const names[] = {"", ".", "..", "../outside", "d/f", "/etc"};
    char overlong[NAME_MAX + 2] = "";

    HOST("mkdir ws/d; touch ws/d/f outside");
    serve("{}");
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        struct fuse_rename_in rename = {workspace};

        assert_int_equal(client_lookup(client, workspace, names[i]), -EINVAL);
        assert_int_equal(client_call(client, FUSE_UNLINK, workspace, NULL, 0, names[i], NULL),
                         -EINVAL);
        assert_int_equal(CALL(FUSE_RENAME, workspace, rename, "d", names[i]), -EINVAL);
    }
    assert_int_equal(client_call(client, FUSE_LOOKUP, workspace, "d", 1, NULL, NULL), -EINVAL);
    assert_int_equal(client_lookup(client, workspace, memset(overlong, 'x', NAME_MAX + 1)),
                     -ENAMETOOLONG);
    assert_int_equal(client_lookup(client, FUSE_ROOT_ID, "1"), 0);
}

TEST(a_link_is_never_followed)
{
    struct fuse_setattr_in truncate = {.valid = FATTR_SIZE};
    struct fuse_read_in list = {.size = 4096};
    struct client_file file;

    HOST("mkdir out; printf secret >out/f;" PICTURE("out") " >before");
    serve("{}");
    assert_int_equal(guest_symlink("../out", "dir"), 0);
    assert_int_equal(guest_symlink("../out/f", "file"), 0);
    assert_int_equal(client_lookup(client, node_at("dir"), "f"), -ENOTDIR);
    assert_int_equal(CALL(FUSE_READDIRPLUS, node_at("dir"), list, NULL, NULL), -ENOTDIR);
    assert_int_equal(guest_write("dir/g", ""), -ENOTDIR);
    assert_string_equal(guest_read(node_at("file")), "ENXIO");
    assert_int_equal(client_create(client, workspace, "file", &file), -EEXIST);
    assert_int_equal(guest_chmod(node_at("file"), 0), -EOPNOTSUPP);
    assert_int_equal(guest_setattr(node_at("file"), truncate), -ENXIO);
    assert_int_equal(guest_link("file", "second"), 0);
    HOST("test -L ws/second;" PICTURE("out") " | cmp - before");
}

TEST(a_directory_that_the_host_moves_out_is_out_of_reach)
{
    HOST("mkdir -p ws/d/e; printf text >ws/d/e/f");
    serve("{}");

    uint64_t directory = node_at("d/e"), file = node_at("d/e/f");
    struct client_file created;
    HOST("mv ws/d out; ln -s ../out ws/d");
    assert_string_equal(guest_read(file), "ESTALE");
    assert_int_equal(guest_chmod(file, 0), -ESTALE);
    assert_int_equal(client_create(client, directory, "g", &created), -ESTALE);
    assert_int_equal(client_lookup(client, directory, "f"), -ESTALE);
}

static void *swap_until_told(void *stop)
{
    while (!__atomic_load_n((bool *)stop, __ATOMIC_RELAXED))
        renameat2(AT_FDCWD, "ws/d", AT_FDCWD, "ws/link", RENAME_EXCHANGE);
    return NULL;
}

TEST(a_host_that_swaps_a_directory_for_a_link_gives_nothing_away)
{
    bool stop = false;
    unsigned reached = 0;
    pthread_t swapper;

    HOST("mkdir -p out/e ws/d/e; printf secret >out/e/f; printf inside >ws/d/e/f\n"
         "ln -s ../out ws/link;" PICTURE("out") " >before");
    serve("{}");
    pthread_create(&swapper, NULL, swap_until_told, &stop);
    for (unsigned i = 0; i < SWAPS || !reached; i++) {
        uint64_t node = node_at("d/e/f");
        const char *text = guest_read(node);

        assert_string_not_equal(text, "secret");
        reached += !strcmp(text, "inside");
        guest_chmod(node, 0600);
        guest_mkdir("d/e/new");
        guest_rmdir("d/e/new");
    }
    __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
    pthread_join(swapper, NULL);
    HOST(PICTURE("out") " | cmp - before");
}

TEST(a_fifo_is_never_opened)
{
    struct fuse_getxattr_in get = {.size = 100};
    struct fuse_fsync_in sync = {0};

    HOST("mkfifo ws/fifo; touch ws/file");
    serve("{}");

    uint64_t file = node_at("file");
    assert_string_equal(guest_read(node_at("fifo")), "ENXIO");
    assert_int_equal(CALL(FUSE_LISTXATTR, node_at("fifo"), get, NULL, NULL), 0);
    assert_int_equal(CALL(FUSE_FSYNCDIR, node_at("fifo"), sync, NULL, NULL), -ENXIO);
    HOST("mv ws/fifo ws/file");
    assert_string_equal(guest_read(file), "ESTALE");
}

TEST(no_device_and_no_set_id_bit_reaches_the_host)
{
    struct fuse_mknod_in device = {S_IFCHR | 0666, .rdev = (uint32_t)makedev(1, 3)};
    struct fuse_mknod_in plain = {.mode = S_IFREG | 06755};
    struct fuse_create_in create = {O_RDWR, .mode = S_IFREG | 06755};
    struct fuse_mkdir_in directory = {.mode = 07755};

    HOST("touch ws/locked; chmod 0 ws/locked");
    serve("{}");
    assert_int_equal(CALL(FUSE_MKNOD, workspace, device, "null", NULL), -EPERM);
    assert_true(CALL(FUSE_MKNOD, workspace, plain, "a", NULL) > 0);
    assert_true(CALL(FUSE_CREATE, workspace, create, "b", NULL) > 0);
    assert_true(CALL(FUSE_MKDIR, workspace, directory, "c", NULL) > 0);
    assert_int_equal(guest_rename("a", "d", RENAME_WHITEOUT), -EINVAL);
    HOST("test -z \"$(find ws -perm /6000)\"");
    assert_int_equal(guest_chmod(node_at("a"), 06755), 0);
    assert_int_equal(guest_chmod(node_at("c"), 06755), 0);
    assert_int_equal(guest_chmod(node_at("locked"), 06755), 0);
    HOST("test -z \"$(find ws -perm /6000)\"");
}

TEST(a_read_only_share_cannot_be_reached_through_a_writable_one)
{
    HOST("mkdir ro; touch ro/f single");
    serve("{\"mount\": [{\"host\": \"%s/ro\", \"guest\": \"/ro\", \"read-only\": true},"
          "{\"host\": \"%s/single\", \"guest\": \"/single\", \"read-only\": true}]}");

    uint64_t ro = (uint64_t)client_lookup(client, FUSE_ROOT_ID, "1");
    uint64_t single = (uint64_t)client_lookup(client, FUSE_ROOT_ID, "2");
    struct fuse_link_in link = {(uint64_t)client_lookup(client, ro, "f")};
    struct fuse_rename_in rename = {ro};
    struct client_file file;

    assert_int_equal(guest_write("a", ""), 0);
    assert_int_equal(CALL(FUSE_LINK, workspace, link, "b", NULL), -EXDEV);
    assert_int_equal(CALL(FUSE_RENAME, workspace, rename, "a", "a"), -EXDEV);
    assert_int_equal(client_open_file(client, single, O_RDONLY | O_TRUNC, &file), -EROFS);
    assert_int_equal(guest_chmod(single, 0), -EROFS);
    assert_int_equal(client_open_file(client, link.oldnodeid, O_RDONLY, &file), 0);
    assert_int_equal(guest_put(file, 0, "x"), -EBADF);
}

TEST(a_hidden_path_cannot_be_read_listed_replaced_or_moved)
{
    HOST("mkdir -p ws/a/b ws/keys ws/plain; touch ws/.env ws/a/b/.env ws/keys/x.pem ws/keys/ok\n"
         "touch ws/plain/y.pem ws/f;" PICTURE("ws -type f") " >before");
    serve("{\"hide\": [\".env\", \"keys/*.pem\", \"later/key\"]}");
    assert_int_equal(node_at(".env") | node_at("a/b/.env") | node_at("keys/x.pem"), 0);
    assert_int_equal(guest_list(node_at("keys"), FUSE_READDIR, 4096, NULL), 1);
    assert_int_equal(guest_list(node_at("a/b"), FUSE_READDIRPLUS, 4096, NULL), 0);
    assert_int_equal(guest_unlink(".env"), -ENOENT);
    assert_int_equal(guest_rename(".env", "out", 0), -ENOENT);
    assert_int_equal(guest_write(".env", ""), -EPERM);
    assert_int_equal(guest_rename("f", ".env", 0), -EPERM);
    assert_int_equal(guest_rename("f", ".env", RENAME_EXCHANGE), -EPERM);
    assert_int_equal(guest_link("f", "keys/z.pem"), -EPERM);
    assert_int_equal(guest_rename("keys", "open", 0), -EPERM);
    assert_int_equal(guest_rename("plain", "keys", RENAME_EXCHANGE), -EPERM);
    assert_int_equal(guest_symlink("plain", "later"), -EPERM);
    assert_int_equal(guest_rmdir("a/b"), -ENOTEMPTY);
    HOST(PICTURE("ws -type f") " | cmp - before");

    assert_int_equal(guest_rename("a", "moved", 0), 0);
    assert_int_equal(node_at("moved/b/.env"), 0);
    assert_int_equal(guest_write("plain/key", ""), 0);
    assert_int_equal(guest_rename("plain", "later", 0), -EPERM);
}

TEST(the_products_own_directory_is_hidden)
{
    AUTO_FREE char *home = must_format("%s/ws/state/own", scratch);

    HOST("mkdir -p ws/state/own; touch ws/state/own/approvals");
    setenv("AGENTVM_HOME", home, 1);
    serve("{}");
    for (const char *const *path = (const char *[]){"config", "state", NULL}; *path; path++) {
        AUTO_FREE char *inside = must_format("state/own/%s", *path);

        assert_int_not_equal(guest_mkdir(inside), 0);
    }
    HOST("mkdir -p ws/state/own/state");
    assert_int_equal(guest_rename("state", "open", 0), -EPERM);
}

/* Its first words are small, and so are often a node or a handle that exists. */
static void send_random_request(unsigned *seed, uint64_t nodes)
{
    static const char *const names[] = {"a", "b", "d", "link", "..", ".git", "config", "user.a"};
    uint32_t opcode = (uint32_t)rand_r(seed) % 56;
    uint32_t words[24] = {0};

    if (opcode == FUSE_FORGET || opcode == FUSE_BATCH_FORGET || opcode == FUSE_INTERRUPT)
        return client_forget(client, (uint64_t)rand_r(seed) % nodes, (uint64_t)rand_r(seed) % 2);
    if (opcode == FUSE_DESTROY && rand_r(seed) % 32)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(words); i += 1 + (rand_r(seed) % 4 != 0))
        words[i] = (uint32_t)rand_r(seed) % (rand_r(seed) % 4 ? 12 : 0100777);

    static const uint8_t sizes[] = {0, 0, 8, 8, 16, 16, 24, 32, 40, 56, 88};
    client_call(client, opcode, (uint64_t)rand_r(seed) % nodes, words,
                sizes[(size_t)rand_r(seed) % ARRAY_SIZE(sizes)],
                names[(size_t)rand_r(seed) % ARRAY_SIZE(names)],
                names[(size_t)rand_r(seed) % ARRAY_SIZE(names)]);
}

static void send_random_requests(void)
{
    unsigned seed = 1;

    for (unsigned i = 0; i < RANDOM_REQUESTS; i++) {
        if (i % 100 == 0)
            guest_read(node_at(i % 200 ? "d/a" : "a"));
        send_random_request(&seed, 10);
    }
}

#define TARGETS "mkdir out ws/d; echo 1 | tee out/a ws/a >ws/d/a; ln -s ../out ws/link;"

TEST(random_requests_change_nothing_outside)
{
    HOST(TARGETS PICTURE("out") " >before");
    serve("{}");
    send_random_requests();
    HOST(PICTURE("out") " | cmp - before; chmod -R u+rwx ws; test $(find ws | wc -l) -gt 5");
}

TEST(random_requests_change_nothing_in_a_read_only_share)
{
    HOST(TARGETS PICTURE("ws out") " >before");
    serve("{\"workspace-mode\": \"ro\"}");
    send_random_requests();
    HOST(PICTURE("ws out") " | cmp - before");
}

TEST(random_requests_change_nothing_under_review)
{
    HOST(TARGETS PICTURE("ws out") " >before");
    serve("{\"workspace-mode\": \"review\"}");
    send_random_requests();
    HOST(PICTURE("ws out") " | cmp - before; test $(find home/box/held/new | wc -l) -gt 3");
}

/* The supervisor's answer to a server that has fallen. */
static int ask(struct shares *shares, int channel, struct fs_message question)
{
    struct error err;

    assert_int_equal(fd_send(channel, &question, fs_message_size(&question), NULL, 0, 0), 0);
    if (shares_channel_ready(shares, &err) < 0)
        return -1;
    assert_true(fd_receive(channel, &question, sizeof(question), NULL, 0) > 0);
    return (int)question.value;
}

TEST(the_supervisor_changes_nothing_outside_for_the_server)
{
    struct fs_message setup;
    struct error err;
    int ends[2];

    HOST("mkdir out ro; touch out/f ro/f single; ln -s ../out ws/d; ln -s ../out/f ws/f\n" PICTURE(
        "out ro single") " >before");

    struct shares *shares = shares_open(
        spec_of("{\"mount\": [{\"host\": \"%s/ro\", \"guest\": \"/a\", \"read-only\": true},"
                "{\"host\": \"%s/single\", \"guest\": \"/b\", \"read-only\": true}]}"),
        &err);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    assert_int_equal(shares_serve(shares, ends[0], &err), 0);
    while (recv(ends[1], &setup, sizeof(setup), MSG_DONTWAIT) > 0)
        continue;

    const struct fs_message questions[] = {
        {FS_SET_MODE, .text = "../out/f"}, {FS_SET_MODE, .text = "d/f"},
        {FS_SET_MODE, .text = "f"},        {FS_SET_TIMES, .text = "/"},
        {FS_SET_MODE, 1, .text = "f"},     {FS_SET_TIMES, .share = 2},
        {FS_REOPEN, .text = "f"},          {FS_REOPEN, 2, .value = O_RDWR},
        {FS_REOPEN, 2, .value = O_TRUNC},  {FS_SHARE, .share = 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(questions); i++)
        assert_true(ask(shares, ends[1], questions[i]) > 0);
    assert_int_equal(ask(shares, ends[1], (struct fs_message){FS_REOPEN, .share = 3}), -1);
    HOST(PICTURE("out ro single") " | cmp - before");
    shares_close(shares);
}

/* A broken pipe would reach the user in place of why the device process ended. */
TEST(a_server_that_has_ended_is_not_the_supervisors_failure)
{
    struct fs_message question = {FS_SET_TIMES, .text = "missing"};
    struct error err;
    struct shares *shares = shares_open(spec_of("{}"), &err);
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    assert_int_equal(fd_send(ends[1], &question, fs_message_size(&question), NULL, 0, 0), 0);
    close(ends[1]);
    assert_int_equal(shares_serve(shares, ends[0], &err), 0);
    assert_int_equal(shares_channel_ready(shares, &err), 0); /* the question */
    assert_int_equal(shares_channel_ready(shares, &err), 0); /* the channel's end */
    close(ends[0]);
    shares_close(shares);
}

/* The channel would stay ready for ever, and the supervisor spin. */
TEST(a_server_that_shuts_its_side_and_lives_on_is_refused)
{
    struct error err;
    struct shares *shares = shares_open(spec_of("{}"), &err);
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    assert_int_equal(shares_serve(shares, ends[0], &err), 0);
    assert_int_equal(shutdown(ends[1], SHUT_WR), 0);
    assert_int_equal(shares_channel_ready(shares, &err), -1);
    close(ends[0]);
    close(ends[1]);
    shares_close(shares);
}

int main(void)
{
    return unit_run(fixture_setup, fixture_teardown);
}
