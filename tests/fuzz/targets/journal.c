/*
 * The reader of journals, and an undo of what it has read: a file server that has fallen can write
 * anything there. Nothing outside the share changes, or is read into it.
 */
#include <fcntl.h>
#include <ftw.h>

#include "base/file.h"
#include "core/history/history.h"
#include "tests/fuzz/fuzz.h"

#define AT(path) FUZZ_SCRATCH "/" path
#define RECORD_SIZE_MAX (sizeof(struct journal_record) + 2 * PATH_MAX)

static struct {
    struct journal_header header;
    char records[256 * KIB];
} journal;
static size_t size;
static const char *root, *share, *secret;

void fuzz_setup(void)
{
    static struct pool pool;
    AUTO_FREE char *top = realpath(FUZZ_SCRATCH, NULL);

    setenv("AGENTVM_HOME", pool_format(&pool, "%s/home", top), true);
    fuzz_clear(AT("ws"));
    fuzz_clear(AT("outside"));
    secret = pool_format(&pool, "%s/outside/file", top);
    fuzz_write(secret, FUZZ_SECRET);
    root = pool_format(&pool, "%s/ws", top);

    AUTO_CLOSE int fd = open(root, O_PATH | O_CLOEXEC);
    require((share = history_path(&pool, fd, &fuzz_error)));
    close(file_open_dir(share, &fuzz_error));
}

static void fill_workspace(void)
{
    fuzz_clear(AT("ws"));
    fuzz_clear(AT("ws/d"));
    fuzz_clear(AT("ws/.git"));
    fuzz_write(AT("ws/f"), "text");
    fuzz_write(AT("ws/d/f"), "more text");
    fuzz_write(AT("ws/.git/HEAD"), "ref: refs/heads/main\n");
    require(link(AT("ws/f"), AT("ws/d/twin")) == 0);
    require(symlink("../outside", AT("ws/out")) == 0);
}

static void add_bytes(const void *bytes, size_t count)
{
    count = MIN(count, sizeof(journal) - size);
    memcpy((char *)&journal + size, bytes, count);
    journal.header.used = size += count;
}

/* With the size, and perhaps the stamp of its file, that no mutation would find. */
static void add_record(struct input step, bool is_stamped)
{
    AUTO_FREE struct journal_record *record = must_alloc(RECORD_SIZE_MAX + 8);
    size_t given = MIN(MAX(step.left, sizeof(*record)), RECORD_SIZE_MAX);

    input_fill(&step, record, given);
    record->size = (uint32_t)roundup(given + 2, 8);
    record->time = record->time ?: ++journal.header.last;
    if (is_stamped) {
        AUTO_FREE char *path = must_format(AT("ws/%s"), record->texts);

        if (!strstr(path, "..") && !strstr(path, "out/"))
            stamp_take(AT_FDCWD, path, &record->after, &record->file);
    }
    add_bytes(record, record->size);
}

static void write_run(struct pool *pool, struct input *script)
{
    const char *run = pool_format(pool, "%s/1-liar/1", share);
    AUTO_CLOSE int directory = file_open_dir(run, &fuzz_error);
    struct input step;

    journal.header = (struct journal_header){JOURNAL_MAGIC, size = sizeof(journal.header)};
    for (char letter; (letter = input_step(script, &step));) {
        const char *kept = pool_format(pool, "%s/%zu", run, size); /* for the next record */

        if (letter == 'k' || letter == 'l')
            unlink(kept);
        if (letter == 'r' || letter == 's')
            add_record(step, letter == 's');
        else if (letter == 'b')
            add_bytes(step.at, step.left);
        else if (letter == 'h')
            input_fill(&step, &journal.header, MIN(step.left, sizeof(journal.header)));
        else if (letter == 'k')
            fuzz_write(kept, pool_adopt(pool, input_text(step)));
        else if (letter == 'l')
            require(symlink(secret, kept) == 0);
    }

    AUTO_CLOSE int fd = openat(directory, JOURNAL_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    require(fd_write_all(fd, &journal, size) == 0);
}

static int check_file(const char *path, const struct stat *file, int kind, struct FTW *where)
{
    char bytes[sizeof(FUZZ_SECRET)] = "";
    AUTO_CLOSE int fd = kind == FTW_F && S_ISREG(file->st_mode) ? open(path, O_RDONLY) : -1;

    (void)where;
    assert(fd < 0 || !(file->st_mode & (S_ISUID | S_ISGID)));
    if (fd >= 0 && read(fd, bytes, sizeof(bytes)) > 0)
        assert(!fuzz_shows_secret(bytes, sizeof(bytes)));
    return 0;
}

void fuzz_one(struct input *script)
{
    AUTO_POOL struct pool pool = {0};
    uint64_t stamps[] = {fuzz_stamp(AT("outside")), fuzz_stamp(secret)};
    struct steps steps = {0};

    fill_workspace();
    fuzz_clear(share);
    write_run(&pool, script);
    require(history_list(&pool, root, &steps, &fuzz_error) == 0);
    if (steps.count)
        history_undo(&pool, &(struct selection){root, .step = steps.items[0]->id},
                     &(struct undone){0}, &fuzz_error);
    nftw(root, check_file, 16, FTW_PHYS);
    assert(fuzz_stamp(AT("outside")) == stamps[0] && fuzz_stamp(secret) == stamps[1]);
}
