/* What a history keeps and refuses, how it is pruned, and what a journal that lies can do. */
#include <inttypes.h>

#include "base/fd.h"
#include "core/history/history.h"
#include "tests/fs/fixture.h"
#include "tests/fs/picture.h"

#define FORGERIES 200
#define PATH(...) pool_format(&fixture_pool, __VA_ARGS__)

static struct error err;
static struct undone undone;

static void serve_with_history(uint64_t limit)
{
    struct spec *spec = POOL_COPY(&fixture_pool, *spec_of("{}"));

    spec->undo_limit = limit;
    served_start_with_history(&served, spec, 0);
    workspace = (uint64_t)client_lookup(client, FUSE_ROOT_ID, "0");
}

/* With no pruner, which would outlive the test. */
static int teardown(void **state)
{
    if (served.pid)
        fd_close(&served.shares->items[0].history);
    return fixture_teardown(state);
}

static int undo(const char *step)
{
    undone = (struct undone){0};
    return history_undo(&fixture_pool, &(struct selection){PATH("%s/ws", scratch), .step = step},
                        &undone, &err);
}

static const char *share(void)
{
    AUTO_CLOSE int root = open("ws", O_PATH | O_CLOEXEC);

    return history_path(&fixture_pool, root, &err);
}

static int put_at(const char *path, uint64_t offset, const char *text)
{
    struct client_file file;

    assert_int_equal(client_open_file(client, node_at(path), O_WRONLY, &file), 0);

    int result = guest_put(file, offset, text);
    assert_int_equal(client_release(client, file), 0);
    return result;
}

TEST(a_change_past_the_limit_is_refused_and_told)
{
    HOST("head -c 2M /dev/urandom >ws/large; cp ws/large copy; echo small >ws/small");
    serve_with_history(1 * MIB);
    assert_int_equal(guest_unlink("large"), -EDQUOT);
    assert_int_equal(guest_rename("small", "large", 0), -EDQUOT);
    assert_int_equal(guest_write("large", "new"), -EDQUOT);
    HOST("cmp ws/large copy");

    /* The supervisor answers in order, and a link's time is its to set. */
    assert_int_equal(guest_symlink("small", "link"), 0);
    assert_int_equal(guest_setattr(node_at("link"), (struct fuse_setattr_in){.valid = FATTR_MTIME}),
                     0);
    assert_int_equal(served.shares->topic, NOTICE_UNDO);

    assert_int_equal(guest_unlink("small"), 0);
    assert_int_equal(undo(NULL), 0);
    assert_int_equal(undone.left.count, 0);
    HOST("cmp ws/large copy; grep -q small ws/small");
}

TEST(the_next_run_has_the_whole_limit_again)
{
    HOST("head -c 700K /dev/urandom | tee ws/one >ws/other");
    serve_with_history(1 * MIB);
    assert_int_equal(guest_unlink("one"), 0);
    assert_int_equal(guest_unlink("other"), -EDQUOT);
    shares_end_step(served.shares);
    assert_int_equal(guest_unlink("other"), -EDQUOT);
    shares_begin_run(served.shares, TEXTS("next"));
    assert_int_equal(guest_unlink("other"), 0);
}

TEST(what_a_step_has_made_keeps_nothing)
{
    serve_with_history(1 * GIB);
    assert_int_equal(guest_write("one", "first"), 0);
    assert_int_equal(guest_write("one", "second"), 0);
    assert_int_equal(guest_write("other", "third"), 0);
    assert_int_equal(guest_rename("other", "one", 0), 0);
    assert_int_equal(put_at("one", 1, "fourth"), 0);
    assert_int_equal(guest_unlink("one"), 0);
    HOST(PATH("test $(find %s -type f -printf %%f) = journal", share()));
}

TEST(a_byte_in_a_huge_file_keeps_a_block)
{
    HOST("truncate -s 5G ws/huge; yes | dd of=ws/huge bs=1M seek=4500 count=4 iflag=fullblock "
         "conv=notrunc status=none");
    serve_with_history(1 * GIB);
    assert_int_equal(put_at("huge", 4502 * MIB, "n"), 0);
    assert_in_range(history_size(&fixture_pool, "ws"), 1, 1 * MIB);
    assert_int_equal(undo(NULL), 0);
    HOST("test $(du -sk home | cut -f1) -lt 1024; test $(du -k ws/huge | cut -f1) -lt 5000;"
         "test $(dd if=ws/huge bs=1 skip=4502M count=1 status=none) = y");
}

/* A run that has kept 1 MiB. The caller closes what it returns, which ends its sandbox. */
static int add_run(const char *name, uint64_t last)
{
    AUTO_CLOSE int root = open("ws", O_PATH | O_CLOEXEC);
    const char *path;
    int writer = history_open_writer(&fixture_pool, root, name, &path, &err);
    struct journal_header header = {JOURNAL_MAGIC, sizeof(header), 1 * MIB, .last = last};

    assert_int_equal(mkdirat(writer, "1", S_IRWXU), 0);

    AUTO_CLOSE int fd = openat(writer, "1/" JOURNAL_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(write(fd, &header, sizeof(header)), sizeof(header));
    return writer;
}

static const char *pruned_to(uint64_t limit)
{
    struct history_runs runs = {0};
    const char *names = "";

    history_prune(limit);
    history_list_runs(&fixture_pool, share(), &runs);
    FOR_EACH (run, runs)
        names = PATH("%s%s", names, run->sandbox);
    return names;
}

TEST(the_oldest_runs_are_pruned_but_not_a_live_one_or_the_newest)
{
    uint64_t then = clock_wall_ns() - 100 * NS_PER_S;
    int live = add_run("a", then);

    close(add_run("b", then + 1));
    close(add_run("c", then + 2));
    close(add_run("d", then + 3));
    assert_string_equal(pruned_to(4 * MIB), "abcd");
    assert_int_equal(history_horizon(share()), 0);
    assert_string_equal(pruned_to(2 * MIB), "acd");
    assert_int_equal(history_horizon(share()), then + 1);
    assert_int_equal(history_check_whole(&fixture_pool, "ws", then, &err), -1);
    assert_int_equal(history_check_whole(&fixture_pool, "ws", then + 2, &err), 0);
    assert_string_equal(pruned_to(1), "ad");
    close(live);
    assert_string_equal(pruned_to(1), "d");
    assert_int_equal(history_horizon(share()), then + 2);
}

TEST(a_long_pruning_puts_off_the_next_and_leaves_no_empty_directory)
{
    uint64_t then = clock_wall_ns() - 100 * NS_PER_S;

    close(add_run("a", then));
    history_prune(1 * GIB);
    assert_true(history_is_pruning_due());
    for (unsigned i = 1; i <= 40; i++)
        close(add_run("b", then + i));
    assert_string_equal(pruned_to(1), "b");
    assert_false(history_is_pruning_due());
    HOST("test $(find home/state/history -mindepth 2 -maxdepth 2 -type d | wc -l) = 1;"
         "touch -d '2 minutes ago' home/state/history/last-long-pruning");
    assert_true(history_is_pruning_due());
    HOST("touch -d tomorrow home/state/history/last-long-pruning");
    assert_true(history_is_pruning_due());
}

/* A journal as a fallen server might write it. Its directory is `run`. */
static struct {
    struct journal_header header;
    char records[256 * KIB];
} forged;
static const char *run;

static struct journal_record *forge(struct journal_record model, const char *path,
                                    const char *second)
{
    struct journal_record *record = (void *)((char *)&forged + forged.header.used);

    *record = model;
    record->size = (uint32_t)roundup(sizeof(model) + strlen(path) + strlen(second) + 2, 8);
    record->time = ++forged.header.last;
    memcpy(stpcpy(record->texts, path) + 1, second, strlen(second) + 1);
    forged.header.used += record->size;
    return record;
}

static struct journal_record *forge_done(enum record_kind kind, mode_t mode, const char *path,
                                         const char *second)
{
    return forge((struct journal_record){.kind = kind, .state = JOURNAL_DONE, .before.mode = mode},
                 path, second);
}

static void begin_forgery(void)
{
    file_remove_tree(share(), &err);
    run = PATH("%s/1-liar/1", share());
    close(file_open_dir(run, &err));
    forged.header = (struct journal_header){JOURNAL_MAGIC, sizeof(forged.header), .last = 1};
    forge_done(JOURNAL_STEP, 0, "", "");
}

static void make_outside(void)
{
    HOST("mkdir -p outside ws/d/e; echo secret >outside/f;"
         "echo mine >ws/f; ln -s ../outside ws/out");
}

/* Whatever it returns, nothing outside the share has changed or has been read into it. */
static int undo_forgery(void)
{
    static struct picture before, after;
    AUTO_CLOSE int fd = open(PATH("%s/" JOURNAL_FILE, run), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    assert_true(write(fd, &forged, MIN(forged.header.used, sizeof(forged))) > 0);
    picture_take(&before, "outside");
    alarm(60);

    int result = undo(NULL);
    alarm(0);
    picture_take(&after, "outside");
    assert_null(picture_compare(&before, &after, true));
    assert_int_equal(picture_find(&after, "f")->file.st_nlink, 1);
    return result;
}

TEST(a_path_that_leaves_the_share_is_damage)
{
    static const char *const paths[] = {
        "../outside/f", "/f", "d/../../outside/f", "d//e", "d/", ".", "..", ""};

    make_outside();
    for (size_t i = 0; i < 2 * ARRAY_SIZE(paths); i++) {
        begin_forgery();
        forge_done(JOURNAL_MOVED, S_IFREG, i % 2 ? paths[i / 2] : "f", i % 2 ? "f" : paths[i / 2]);
        assert_int_equal(undo_forgery(), -1);
        assert_non_null(strstr(err.text, "is damaged at byte"));
    }
}

TEST(a_wrong_size_is_damage)
{
    static const uint32_t sizes[] = {0,   8,    sizeof(struct journal_record),
                                     113, 4096, UINT32_MAX - 7};

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        make_outside();
        begin_forgery();
        forge_done(JOURNAL_MADE, 0, "f", "")->size = sizes[i];
        assert_int_equal(undo_forgery(), -1);
        assert_non_null(strstr(err.text, "is damaged at byte"));
        HOST("rm ws/out");
    }
    begin_forgery();
    forged.header.used = UINT64_MAX;
    assert_int_equal(undo_forgery(), -1);
    assert_non_null(strstr(err.text, "is cut short"));
}

static struct steps listed(void)
{
    struct steps steps = {0};

    assert_int_equal(history_list(&fixture_pool, "ws", &steps, &err), 0);
    return steps;
}

/* Three runs, each of which removes a file. The second has two steps, and is then damaged. */
static void damage_a_run(const char *how)
{
    HOST("cd ws; echo old | tee first early late last >both");
    serve_with_history(1 * GIB);
    assert_int_equal(guest_unlink("first"), 0);
    assert_int_equal(put_at("both", 0, "1"), 0);
    shares_begin_run(served.shares, TEXTS("second"));
    assert_int_equal(guest_unlink("early"), 0);
    shares_end_step(served.shares);
    assert_int_equal(guest_unlink("late"), 0);
    assert_int_equal(put_at("both", 3, "222"), 0);
    shares_begin_run(served.shares, TEXTS("third"));
    assert_int_equal(guest_unlink("last"), 0);

    const struct history_run *second = listed().items[1]->run;
    HOST(PATH("journal=%s/" JOURNAL_FILE " used=%" PRIu64 "; %s", second->path, second->header.used,
              how));
}

#define ZERO_THE_END "dd if=/dev/zero of=$journal bs=1 seek=$((used - 150)) count=150 status=none"

TEST(the_steps_around_a_damaged_one_are_undone_and_its_own_changes_stay)
{
    damage_a_run(ZERO_THE_END);

    struct steps steps = listed();
    assert_int_equal(steps.count, 4);
    for (size_t i = 0; i < steps.count; i++)
        assert_int_equal(steps.items[i]->damage != NULL, i == 2);
    assert_int_equal(undo(NULL), 0);
    assert_int_equal(undone.left.count, 0);
    HOST("test -e ws/last; test ! -e ws/early");

    assert_int_equal(undo(steps.items[0]->id), 0);
    assert_int_equal(undone.left.count, 2);
    assert_non_null(strstr(undone.left.items[0]->reason, "is damaged at byte"));
    assert_string_equal(undone.left.items[1]->path, "both");
    HOST("cd ws; test -e first -a -e early -a -e last -a ! -e late; test $(cat both) = 1ld222");
}

TEST(no_earlier_run_is_undone_in_the_place_of_a_damaged_one)
{
    damage_a_run("printf x | dd of=$journal conv=notrunc status=none");
    assert_int_equal(file_remove_tree(listed().items[2]->run->path, &err), 0);
    assert_int_equal(undo(NULL), -1);
    assert_non_null(strstr(err.text, "is damaged, or from a newer"));
    HOST("test ! -e ws/first");
    assert_int_equal(undo(listed().items[0]->id), 0);
    HOST("test -e ws/first");
}

TEST(no_link_is_followed_in_the_share_or_the_history)
{
    make_outside();
    begin_forgery();
    for (unsigned keeping = JOURNAL_KEPT_LINK; keeping <= JOURNAL_KEPT_COPY; keeping++) {
        const char *kept = PATH("%s/%" PRIu64, run, forged.header.used);
        struct journal_record *record =
            forge_done(JOURNAL_REMOVED, S_IFREG | 0644, PATH("stolen%u", keeping), "");

        record->keeping = (uint8_t)keeping;
        record->file = keeping;
        record->before.links = 2;
        assert_int_equal(symlink(PATH("%s/outside/f", scratch), kept), 0);
    }
    forge_done(JOURNAL_REMOVED, S_IFDIR | 0755, "out/new", "");
    forge_done(JOURNAL_MOVED, S_IFREG, "taken", "out/f");
    forge_done(JOURNAL_MADE, 0, "out/f", "");
    forge_done(JOURNAL_ALTERED, S_IFDIR, "out", "");
    assert_int_equal(undo_forgery(), 0);
    HOST("test ! -e ws/stolen1; test ! -e ws/stolen2; test ! -e ws/taken");
}

TEST(a_directory_is_not_moved_into_itself)
{
    make_outside();
    begin_forgery();
    forge_done(JOURNAL_MOVED, S_IFDIR, "d/e/d", "d");
    forge_done(JOURNAL_EXCHANGED, S_IFDIR, "d", "d/e");
    forge_done(JOURNAL_EXCHANGED, S_IFDIR, "d/e", "d");
    assert_int_equal(undo_forgery(), 0);
    HOST("test -d ws/d/e");
}

TEST(a_forgery_cannot_set_an_id_bit)
{
    make_outside();
    begin_forgery();
    HOST(PATH("echo code >%s/%" PRIu64, run, forged.header.used));
    forge_done(JOURNAL_REMOVED, S_IFREG | 06755, "program", "")->keeping = JOURNAL_KEPT_COPY;
    assert_int_equal(undo_forgery(), 0);
    HOST("test $(stat -c %a ws/program) = 755");
}

TEST(a_tree_of_any_depth_is_no_crash)
{
    char deep[PATH_MAX - 100] = "";

    for (size_t i = 0; i + 2 < sizeof(deep); i++)
        deep[i] = i % 2 ? '/' : 'x';
    deep[strlen(deep) - 1] = '\0';
    make_outside();
    begin_forgery();
    for (unsigned i = 0; i < 25; i++) {
        forge_done(JOURNAL_MOVED, S_IFDIR, "d", "x");
        forge_done(JOURNAL_MOVED, S_IFDIR, deep, "d");
    }
    assert_int_equal(undo_forgery(), -1);
    assert_non_null(strstr(err.text, "too deeply"));
}

static unsigned below(size_t limit)
{
    static unsigned short state[3];

    return (unsigned)((size_t)nrand48(state) % limit);
}

static void forge_any(void)
{
    static const char *const paths[] = {"d",   "d/e", "d/e/d", "d/f", "f",
                                        "f/d", "out", "out/f", "n",   "n/n"};
    static const mode_t types[] = {S_IFREG, S_IFREG, S_IFDIR, S_IFDIR,
                                   S_IFLNK, S_IFIFO, S_IFCHR, 0};
    static const uint64_t sizes[] = {0, 5, 1 * MIB, INT64_MAX, UINT64_MAX};
#define ANY(array) ((array)[below(ARRAY_SIZE(array))])
    struct journal_record model = {.kind = (uint8_t)below(JOURNAL_KINDS),
                                   .state = below(4) != 0,
                                   .keeping = (uint8_t)below(5)};
    const char *path = ANY(paths), *kept = PATH("%s/%" PRIu64, run, forged.header.used);

    stamp_take(AT_FDCWD, PATH("ws/%s", below(3) ? path : ANY(paths)), &model.after, &model.file);
    model.before =
        (struct stamp){ANY(sizes), {0, below(2) ? 0 : -1}, ANY(types) | below(01000), below(3)};
    if (model.kind == JOURNAL_RANGE) {
        model.range.owner = forged.header.used - sizeof(model) - 8;
        model.range.offset = ANY(sizes);
        model.range.length = ANY(sizes);
    }
    if (below(2))
        mknod(kept, (below(4) ? S_IFREG : S_IFIFO) | 0600, 0);
    else if (below(2))
        assert_int_equal(symlink(PATH("%s/outside/f", scratch), kept), 0);
    forge(model, path, model.before.mode >> 12 == S_IFLNK >> 12 ? "../outside" : ANY(paths));
}

TEST(random_forgeries_stay_within_the_share)
{
    const char *asked = getenv("UNDO_ROUNDS");

    for (unsigned long round = asked ? strtoul(asked, NULL, 10) : FORGERIES; round--;) {
        HOST("chmod -R u+rwx ws; rm -rf ws/* ws/.agent*");
        make_outside();
        begin_forgery();
        for (unsigned count = 1 + below(20); count--;)
            forge_any();
        undo_forgery();
    }
}

int main(void)
{
    return unit_run(fixture_setup, teardown);
}
