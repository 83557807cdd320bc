/*
 * Changes that are held back, against a model. In each round a guest changes a random tree, in
 * review mode or in a live share that holds some names back. It must see what it would on a disk,
 * and the host must get that from `apply` alone, and lose nothing of its own.
 *
 * HELD_SEED is the first seed, HELD_ROUNDS their number, HELD_KILLS=1 has kills in every round, and
 * HELD_TRACE=1 prints each operation.
 */
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/paths.h"
#include "core/history/history.h"
#include "core/review/review.h"
#include "spec/state.h"
#include "tests/fs/mirror.h"

#define SUITE_NS (12 * NS_PER_S)
#define OPERATIONS 30

static struct caller caller = {.pool = &fixture_pool};
static struct review_place place;
static const struct spec *spec;

static void check(bool holds, const char *what, const char *path)
{
    if (!holds)
        fail_msg("seed %" PRIu64 " (%s, kills %d, host %d): %s: %s", plan.seed,
                 place.sandbox ? "review" : "live", plan.kills, plan.has_host, what, path);
}

static void make_place(bool reviews)
{
    const char *root = under(scratch, "ws");
    struct options flags = {0};
    struct error err;

    place = (struct review_place){reviews ? "box" : NULL, root};
    OPTION_SET(&flags, spec.workspace, root);
    OPTION_SET(&flags, spec.workspace_mode, reviews ? WORKSPACE_REVIEW : WORKSPACE_LIVE);
    APPEND(&fixture_pool, &flags.spec.held_back, "c");

    struct record *record = record_change(&fixture_pool, record_new(&fixture_pool, "box", true),
                                          &(struct change){.flags = &flags}, false, &err);
    served_sandbox = state_path(&fixture_pool, "box", &err);

    AUTO_CLOSE int store = file_open_dir(under(served_sandbox, HELD_DIRECTORY), &err);
    AUTO_CLOSE int dir = file_open_dir(served_sandbox, &err);
    assert_non_null(record);
    record->image_digest = "sha256:0";
    assert_int_equal(state_write_record(dir, record, &err), 0);
    assert_int_equal(put_file(under(fd_path(store).text, HELD_WHOLE), "", O_EXCL), 0);
    spec = record_spec(&fixture_pool, record);
}

static void start(void)
{
    served_start_with_history(&served, spec, FUSE_HOST_NOTICES);
    workspace = (uint64_t)client_lookup(client, FUSE_ROOT_ID, "0");
}

static void stop(void)
{
    assert_int_equal(served_stop(&served), 0);
    served.pid = 0;
}

static void remove_tree(const char *path)
{
    assert_int_equal(file_remove_tree(path, &(struct error){0}), 0);
}

static bool is_same(const struct entry *one, const struct entry *other, bool with_directory_modes)
{
    if (!one || !other)
        return one == other;
    if (S_ISDIR(one->file.st_mode) && !with_directory_modes)
        return S_ISDIR(other->file.st_mode);
    return one->file.st_mode == other->file.st_mode && one->content == other->content;
}

/* A live directory that stays for a held file keeps its mode when the guest makes it again. */
static void expect_same(const char *what, const struct picture *wanted, const char *directory)
{
    static struct picture found;

    picture_take(&found, directory);
    for (const struct entry *entry = wanted->entries + 1; entry < wanted->entries + wanted->count;
         entry++)
        check(is_same(entry, picture_find(&found, entry->path), place.sandbox), what, entry->path);
    for (const struct entry *entry = found.entries; entry < found.entries + found.count; entry++)
        check(picture_find(wanted, entry->path), what, entry->path);
}

static void expect_view(const char *what, const char *directory)
{
    static struct picture wanted;

    remove_tree("view");
    copy_view(workspace, "view");
    picture_take(&wanted, directory);
    expect_same(what, &wanted, "view");
}

static bool is_held(const struct entry *entry)
{
    return place.sandbox || (!S_ISDIR(entry->file.st_mode) && strchr(entry->path, 'c'));
}

/* In a live share, the host's own file goes along when a directory above it is moved. */
static void expect_held_in(const struct picture *some, const struct picture *other)
{
    for (const struct entry *entry = some->entries; entry < some->entries + some->count; entry++) {
        bool found = !is_held(entry) || is_same(entry, picture_find(other, entry->path), true);

        for (unsigned i = 0; !place.sandbox && i < other->count; i++)
            found |= is_held(&other->entries[i]) && is_same(entry, &other->entries[i], true);
        check(found, "changed before the apply", entry->path);
    }
}

static void expect_untouched(const struct picture *start)
{
    static struct picture now;

    picture_take(&now, "ws");
    expect_held_in(start, &now);
    expect_held_in(&now, start);
}

static void kill_all(int signal)
{
    (void)signal;
    if (served.pid) {
        kill(served.pid, SIGKILL);
        waitpid(served.pid, NULL, 0);
    }
    raise(SIGKILL);
}

static void run_and_die(void (*work)(void), uint32_t microseconds)
{
    pid_t child = fork();

    if (child == 0) {
        served.pid = 0;
        set_alarm(kill_all, below(microseconds));
        work();
        kill_all(0);
    }
    check(spawn_wait(child) == 128 + SIGKILL, "a process failed", "");
    random_state = ~random_state;
}

static void play_guest(void)
{
    for (unsigned count = 1 + below(OPERATIONS); count; count--)
        operate(place.sandbox);
}

static void start_and_play(void)
{
    struct itimerval left;

    /* The server must be there to be killed. */
    setitimer(ITIMER_REAL, &(struct itimerval){0}, &left);
    start();
    setitimer(ITIMER_REAL, &left, NULL);
    play_guest();
}

static struct applied apply(unsigned flags)
{
    struct applied applied = {0};
    struct error err;

    TRACE("apply %u\n", flags);
    if (review_apply(&caller, &place, (struct texts){0}, flags, &applied, &err) < 0)
        check(err.kind == ERROR_NOT_FOUND, "apply failed", err.text);
    FOR_EACH (refusal, applied.refused)
        TRACE("refused %s: %s\n", refusal->path, refusal->reason);
    return applied;
}

static void apply_plainly(void)
{
    apply(0);
}

static void act_on_host(void)
{
    const char *relative = any_path("ws"), *path = under("ws", relative);
    unsigned kind = below(5);

    TRACE("host %u %s\n", kind, relative);
    if (kind < 2)
        remove_tree(path);
    if (kind == 1 || kind == 2)
        mkdir(path, 0755);
    else if (kind)
        put_file(path, fresh_text("host"), O_TRUNC);
}

static bool is_refused(struct applied applied, const char *path)
{
    FOR_EACH (refusal, applied.refused)
        if (paths_is_within(path, refusal->path))
            return true;
    return false;
}

static void check_beside_host(void)
{
    static struct picture before, guests, hosts, after;

    picture_take(&before, "ws");
    picture_take(&guests, "mirror");
    for (unsigned count = 1 + below(4); count; count--)
        act_on_host();
    picture_take(&hosts, "ws");
    if (plan.kills)
        run_and_die(apply_plainly, 40000);

    struct applied applied = apply(0);
    picture_take(&after, "ws");
    for (const struct entry *entry = hosts.entries; entry < hosts.entries + hosts.count; entry++) {
        const struct entry *old = picture_find(&before, entry->path),
                           *now = picture_find(&after, entry->path);

        check(S_ISDIR(entry->file.st_mode) || (old && old->content == entry->content) ||
                  (now && now->content == entry->content),
              "the host's change is lost", entry->path);
    }
    for (const struct entry *entry = guests.entries; entry < guests.entries + guests.count;
         entry++) {
        const struct entry *old = picture_find(&before, entry->path),
                           *now = picture_find(&after, entry->path);

        check(S_ISDIR(entry->file.st_mode) || (old && old->content == entry->content) ||
                  (now && now->content == entry->content) || is_refused(applied, entry->path),
              "the guest's change is neither applied nor refused", entry->path);
    }
}

static void check_alone(bool was_cut_off)
{
    static struct picture before, wanted;
    struct undone undone = {0};
    struct error err;

    picture_take(&before, "ws");
    picture_take(&wanted, "mirror");
    if (plan.kills)
        run_and_die(apply_plainly, 40000);

    /* A change that was cut off may have lost its base, and is then a conflict. */
    struct applied applied = apply(was_cut_off ? APPLY_FORCE : 0);
    check(!applied.refused.count, "refused",
          applied.refused.count ? applied.refused.items[0]->path : "");
    expect_same("after the apply", &wanted, "ws");
    if (!served.pid)
        start();
    expect_view("the guest's view after the apply", "ws");
    if (plan.kills || !applied.paths.count)
        return;
    check(history_undo(&fixture_pool, &(struct selection){.root = place.root}, &undone, &err) == 0,
          "undo failed", err.text);
    expect_same("after undoing the apply", &before, "ws");
}

static void check_discard(void)
{
    struct error err;

    TRACE("discard\n");
    check(review_discard(&caller, &place, TEXTS(place.root), &(struct discarded){0}, &err) == 0 ||
              err.kind == ERROR_NOT_FOUND,
          "discard failed", err.text);
    if (!served.pid)
        start();
    client_open_file(client, workspace, O_RDONLY, &(struct client_file){0}); /* it catches up */
    expect_view("the guest's view after a discard", "ws");
}

static void run_round(uint64_t seed, bool always_kills)
{
    static struct picture first;

    TRACE("round %" PRIu64 "\n", seed);
    random_state = plan.seed = seed;
    plan.kills = !below(3) || always_kills;
    plan.has_host = !below(3);
    make_place(below(3));
    plant_tree();
    picture_take(&first, "ws");
    if (traces)
        picture_print(&first, "start");

    bool is_cut_off = plan.kills && below(2);
    if (is_cut_off)
        run_and_die(start_and_play, 8000);
    start();
    if (is_cut_off) {
        remove_tree("mirror");
        copy_view(workspace, "mirror");
    } else {
        play_guest();
        expect_view("the guest's view", "mirror");
    }
    expect_untouched(&first);
    if (below(2) || plan.kills)
        stop();
    if (plan.has_host)
        check_beside_host();
    else if (below(6))
        check_alone(is_cut_off);
    else
        check_discard();
    if (served.pid)
        stop();

    struct texts all = TEXTS("ws", "mirror", "view", "home/state");
    FOR_EACH (path, all)
        remove_tree(path);
    assert_int_equal(mkdir("ws", 0755), 0);
    pool_free(&fixture_pool);
}

TEST(what_is_held_back_agrees_with_the_model)
{
    uint64_t first = model_setting("HELD_SEED", 1), rounds = model_setting("HELD_ROUNDS", 0),
             done = 0;

    traces = model_setting("HELD_TRACE", false);
    umask(022);
    for (uint64_t began = clock_ns(); rounds ? done < rounds : clock_ns() - began < SUITE_NS;)
        run_round(first + done++, model_setting("HELD_KILLS", false));
    print_message("%" PRIu64 " rounds\n", done);
}

int main(void)
{
    return unit_run(fixture_setup, fixture_teardown);
}
