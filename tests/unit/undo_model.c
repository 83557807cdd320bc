/*
 * Undo against a model. Each round makes a random tree, lets guests change it through real file
 * servers, and takes that back. Its seed decides all but the instants of the kills.
 *
 * UNDO_SEED is the first seed, UNDO_ROUNDS their number, UNDO_KILLS=1 has kills in every round, and
 * UNDO_TRACE=1 prints each operation.
 */
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/paths.h"
#include "core/history/history.h"
#include "tests/fs/fixture.h"
#include "tests/fs/play.h"

#define SUITE_NS (12 * NS_PER_S)

static char elsewhere[] = "/dev/shm/undo-model-XXXXXX";

static void wait_for(pid_t child)
{
    int status = spawn_wait(child);

    if (status != 0 && status != 128 + SIGKILL)
        fail_msg("seed %" PRIu64 ": a process ended with %d", plan.seed, status);
}

static struct undone undo(const char *step)
{
    struct selection selection = {pool_format(&fixture_pool, "%s/ws", scratch), .step = step};
    struct undone undone = {0};
    struct error err;

    TRACE("undo %s\n", step ?: "");
    if (history_undo(&fixture_pool, &selection, &undone, &err) < 0)
        fail_msg("seed %" PRIu64 ": %s", plan.seed, err.text);
    FOR_EACH (left, undone.left)
        TRACE("left %s: %s\n", left->path, left->reason);
    return undone;
}

static void kill_self(int signal)
{
    (void)signal;
    raise(SIGKILL);
}

static void undo_and_die(const char *step)
{
    uint32_t delay = below(below(2) ? 1500 : 6000);
    pid_t child = fork();

    if (child == 0) {
        set_alarm(kill_self, delay);
        undo(step);
        _exit(EXIT_SUCCESS);
    }
    wait_for(child);
}

/* The first one that began after the picture was taken, or NULL. */
static const char *step_after(const struct picture *picture)
{
    AUTO_CLOSE int root = open("ws", O_PATH | O_CLOEXEC);
    struct steps steps = {0};
    struct error err;

    steps = steps_load(&fixture_pool, history_path(&fixture_pool, root, &err), 0);
    FOR_EACH (step, steps)
        assert_null(step->damage);
    FOR_EACH (step, steps)
        if (step->began_ns >= picture->time)
            return step->id;
    return NULL;
}

static void complain(const char *what, const char *path, const struct picture *wanted,
                     const struct picture *found)
{
    if (traces) {
        picture_print(wanted, "wanted");
        picture_print(found, "found");
    }
    fail_msg("seed %" PRIu64 " (guests %u, kills %d, copies %d): %s: /%s", plan.seed, plan.guests,
             plan.kills, plan.copies, what, path);
}

static void expect(const char *what, struct undone undone, const struct picture *wanted)
{
    static struct picture found;

    picture_take(&found, "ws");

    const char *path = undone.left.count ? undone.left.items[0]->path
                                         : picture_compare(wanted, &found, !plan.copies);
    if (path)
        complain(what, path, wanted, &found);
}

static void go_back_to(const char *what, const struct picture *picture)
{
    const char *step = step_after(picture);

    expect(what, step ? undo(step) : (struct undone){0}, picture);
}

/* A plain undo takes back the last run that `history` lists, and a second one the first. */
static void check_last_run(const struct picture *end)
{
    struct steps steps = {0}, later = {0};
    struct error err;
    unsigned index = outcome->steps - 1;

    assert_int_equal(history_list(&fixture_pool, "ws", &steps, &err), 0);
    if (!steps.count)
        return;

    uint64_t began = strtoull(basename(steps.items[steps.count - 1]->run->path), NULL, 10);
    while (index && outcome->before[index].time > began)
        index--;
    expect("undo", undo(NULL), &outcome->before[index]);
    assert_int_equal(history_list(&fixture_pool, "ws", &later, &err), 0);
    if (later.count > steps.count)
        expect("a second undo", undo(NULL), end);
}

static void check_exact(const struct picture *end)
{
    const char *first = step_after(&outcome->before[0]);

    if (plan.guests == 1 && below(2))
        check_last_run(end);
    if (plan.kills && first)
        undo_and_die(first);
    if (below(2))
        go_back_to("undo --to a step", &outcome->before[below(outcome->steps)]);
    go_back_to("undo --to the first step", &outcome->before[0]);
    go_back_to("undoing the undos", end);
}

static bool is_hosts(const struct entry *entry)
{
    return entry && S_ISREG(entry->file.st_mode) && entry->file.st_mtime >= HOST_EPOCH &&
           entry->file.st_mtime <= HOST_EPOCH + (time_t)ARRAY_SIZE(outcome->touched);
}

static bool has_content(const struct picture *picture, const struct entry *entry)
{
    for (unsigned i = 0; i < picture->count; i++)
        if (picture->entries[i].content == entry->content)
            return true;
    return false;
}

static bool has_host_touched(const struct entry *entry, bool by_unlink)
{
    for (unsigned i = 0; i < outcome->touched_count; i++)
        if (outcome->touched[i].inode == entry->file.st_ino &&
            (!by_unlink || outcome->touched[i].is_unlinked))
            return true;
    return false;
}

static bool is_accounted_for(const struct entry *entry, struct undone undone)
{
    if (has_host_touched(entry, false))
        return true;
    FOR_EACH (left, undone.left)
        if (paths_is_within(entry->path, left->path))
            return true;
    return false;
}

static void check_beside_host(const struct picture *end)
{
    static struct picture found;
    const struct picture *start = &outcome->before[0];
    const char *first = step_after(start);

    if (!first)
        return;
    if (plan.kills)
        undo_and_die(first);

    struct undone undone = undo(first);
    picture_take(&found, "ws");
    for (const struct entry *entry = end->entries; entry < end->entries + end->count; entry++)
        /* One that the host has removed can last by a link of the guest's. */
        if (is_hosts(entry) && !has_content(&found, entry) && (!has_host_touched(entry, true)))
            complain("the host's content is lost", entry->path, end, &found);
    for (const struct entry *entry = start->entries; entry < start->entries + start->count;
         entry++) {
        const struct entry *now = picture_find(&found, entry->path);

        if ((!now || now->content != entry->content) && !is_accounted_for(entry, undone))
            complain("neither restored nor named", entry->path, start, &found);
    }
    go_back_to("undoing the undo", end);
}

static void remove_tree(const char *path)
{
    AUTO_FREE char *script = must_format("chmod -R u+rwx %s", path);

    if (file_remove_tree(path, &(struct error){0}) < 0) {
        HOST(script);
        assert_int_equal(file_remove_tree(path, &(struct error){0}), 0);
    }
}

static void run_round(uint64_t seed, bool always_kills)
{
    static struct picture end;

    TRACE("round %" PRIu64 "\n", seed);
    random_state = plan.seed = seed;
    plan.guests = below(4) ? 1 : 2;
    plan.kills = !below(3) || always_kills;
    plan.copies = !below(4);
    plan.has_host = !below(3);

    const char *home = pool_format(&fixture_pool, "%s/state", plan.copies ? elsewhere : scratch);
    setenv("AGENTVM_HOME", home, 1);
    outcome->steps = outcome->touched_count = 0;
    make_tree("ws", 0, (char[PATH_MAX]){""});

    pid_t child = fork();
    if (child == 0)
        play(spec_of("{}"));
    wait_for(child);
    TRACE("\n");
    random_state = ~seed;
    for (unsigned count = plan.has_host ? below(4) : 0; count; count--)
        act_as_host();
    picture_take(&end, "ws");
    if (traces) {
        picture_print(&outcome->before[0], "start");
        picture_print(&end, "end");
    }
    if (plan.has_host)
        check_beside_host(&end);
    else
        check_exact(&end);
    remove_tree("ws");
    remove_tree(home);
    assert_int_equal(mkdir("ws", 0755), 0);
    pool_free(&fixture_pool);
}

TEST(undo_agrees_with_the_model)
{
    uint64_t first = model_setting("UNDO_SEED", 1), rounds = model_setting("UNDO_ROUNDS", 0),
             done = 0;

    traces = model_setting("UNDO_TRACE", false);
    for (uint64_t began = clock_ns(); rounds ? done < rounds : clock_ns() - began < SUITE_NS;)
        run_round(first + done++, model_setting("UNDO_KILLS", false));
    print_message("%" PRIu64 " rounds\n", done);
}

int main(void)
{
    outcome =
        mmap(NULL, sizeof(*outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcome == MAP_FAILED || !mkdtemp(elsewhere))
        driver_fail("cannot set up: %m");

    int status = unit_run(fixture_setup, fixture_teardown);
    remove_tree(elsewhere);
    return status;
}
