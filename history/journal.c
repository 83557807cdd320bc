#include "history/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fd.h"

#define BLOCK_SIZE (128 * KIB) /* the least that is kept of a file that is written in place */
#define GROWTH (64 * KIB)

/* A file that this step has made or altered. */
struct known_file {
    struct hash_link link;
    struct journal_record *record; /* whose `after` follows it */
    bool is_new;
    unsigned under_way;
    uint8_t *kept_blocks; /* a bit for each of its old ones; NULL while there are none */
};

struct kept_name {
    char text[24];
};

static uint64_t offset_of(const struct journal *journal, const struct journal_record *record)
{
    return (uint64_t)((const char *)record - (const char *)journal->header);
}

static struct kept_name name_of(uint64_t number)
{
    struct kept_name name;

    snprintf(name.text, sizeof(name.text), "%" PRIu64, number);
    return name;
}

static void forget_files(struct journal *journal)
{
    free(TAKE(journal->last_parent));
    for (struct hash_link *link = hash_table_take_all(&journal->files); link;) {
        struct known_file *file = container_of(link, struct known_file, link);

        link = link->next;
        free(file->kept_blocks);
        free(file);
    }
}

void journal_close(struct journal *journal)
{
    if (!journal->header)
        return;
    forget_files(journal);
    munmap(TAKE(journal->header), JOURNAL_SIZE_MAX);
    close(journal->directory);
    close(journal->fd);
}

/* With real zeros, so that a full disk is an error here, and not a fault in the mapping. */
static int grow(struct journal *journal, int fd)
{
    static char zeros[GROWTH];
    ssize_t written = pwrite(fd, zeros, journal->room ? GROWTH : 4 * KIB, (off_t)journal->room);

    journal->room += (uint64_t)MAX(written, 0);
    return written < 0 ? -errno : 0;
}

static int open_run(struct journal *journal)
{
    const struct journal_cue cue = *journal->cue;
    struct kept_name name = name_of(cue.run);

    journal_close(journal);
    mkdirat(journal->runs, name.text, S_IRWXU);

    AUTO_CLOSE int directory = openat(journal->runs, name.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = directory < 0 ? -1
                                      : openat(directory, JOURNAL_FILE,
                                               O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    journal->room = 0;

    int result = fd < 0 ? -errno : grow(journal, fd);
    if (result < 0)
        return result;

    void *mapping = mmap(NULL, JOURNAL_SIZE_MAX, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return -errno;
    journal->header = mapping;
    *journal->header =
        (struct journal_header){JOURNAL_MAGIC, .used = sizeof(struct journal_header)};
    memcpy(journal->header->label, cue.label, sizeof(cue.label));
    journal->run = cue.run;
    journal->directory = fd_take(&directory);
    journal->fd = fd_take(&fd);
    return 0;
}

static bool has_room(const struct journal *journal, uint64_t size)
{
    return size <= journal->cue->limit - MIN(journal->header->kept, journal->cue->limit);
}

static int append(struct journal *journal, struct journal_record model, const char *path,
                  const char *second, struct journal_record **added)
{
    struct journal_header *header = journal->header;
    size_t size = roundup(sizeof(model) + strlen(path) + strlen(second) + 2, 8);

    if (!has_room(journal, size) || header->used + size > JOURNAL_SIZE_MAX)
        return -EDQUOT;
    while (header->used + size > journal->room) {
        int result = grow(journal, journal->fd);

        if (result < 0)
            return result;
    }

    struct journal_record *record = *added = (void *)((char *)header + header->used);
    *record = model;
    record->size = (uint32_t)size;
    record->time = ++header->last;
    memcpy(stpcpy(record->texts, path) + 1, second, strlen(second) + 1);
    header->kept += size;
    __atomic_store_n(&header->used, header->used + size, __ATOMIC_RELEASE);
    return 0;
}

/* Runs and steps end only between changes, since those point into them. */
static int begin(struct journal *journal, struct journal_change *change, struct journal_place place)
{
    bool is_between = !journal->under_way++;
    uint64_t now = clock_wall_ns(), step = journal->cue->step;
    int result = 0;

    *change = (struct journal_change){journal, .place = place};
    if (!journal->header || (is_between && journal->run != journal->cue->run))
        result = open_run(journal);
    if (result < 0 || !journal->header)
        return result ?: -EIO;

    struct journal_header *header = journal->header;
    /* Each step keeps the builds of the one before, so a run that has kept much stays in its step.
     */
    bool may_pause = !journal->is_one_step && header->kept < journal->cue->limit / 8;
    bool has_paused = !header->last || (may_pause && now >= header->last + JOURNAL_PAUSE_NS);
    bool begins_step = is_between && (has_paused || step != journal->step);
    header->last = MAX(now, header->last);
    if (!begins_step)
        return 0;
    forget_files(journal);
    result = append(journal, (struct journal_record){.kind = JOURNAL_STEP}, "", "",
                    &(struct journal_record *){NULL});
    journal->step = result < 0 ? ~step : step;
    return result;
}

static struct known_file *find(const struct journal *journal, uint64_t id)
{
    struct hash_link *link = hash_table_find(&journal->files, id, NULL);

    return link ? container_of(link, struct known_file, link) : NULL;
}

/* The same, unless another has changed the file since. A directory is the sum of its entries. */
static struct known_file *find_unchanged(const struct journal *journal, uint64_t id,
                                         const struct stamp *now)
{
    struct known_file *file = find(journal, id);

    if (!file || file->under_way)
        return file;
    if (file->record->after.mode != now->mode)
        return NULL;
    return S_ISDIR(now->mode) || stamp_equals(&file->record->after, now) ? file : NULL;
}

static struct known_file *remember(struct journal *journal, uint64_t id,
                                   struct journal_record *record, bool is_new)
{
    struct known_file *file = find(journal, id);

    if (!file) {
        file = must_alloc(sizeof(*file));
        file->link.key = id;
        hash_table_add(&journal->files, &file->link);
    }
    free(TAKE(file->kept_blocks));
    file->record = record;
    file->is_new = is_new;
    return file;
}

/* Leaves `*file` NULL for one that has no name anywhere, and so no past. */
static int meet(struct journal *journal, int fd, const char *path, struct known_file **file)
{
    struct journal_record model = {.kind = JOURNAL_ALTERED, .state = JOURNAL_DONE}, *record;
    int result = stamp_take(fd, "", &model.before, &model.file);

    if (result < 0 || !model.before.links ||
        (*file = find_unchanged(journal, model.file, &model.before)))
        return result;
    model.after = model.before;
    if ((result = append(journal, model, path, "", &record)) == 0)
        *file = remember(journal, model.file, record, false);
    return result;
}

/* For its time, which goes back by path: so once is enough, until the path names another. */
static int meet_parent(struct journal *journal, struct journal_place at)
{
    const char *slash = strrchr(at.path, '/'), *last = journal->last_parent;
    const char *parent = slash ? at.path : ".";
    size_t length = slash ? (size_t)(slash - at.path) : strlen(".");

    if (last && strlen(last) == length && memcmp(last, parent, length) == 0)
        return 0;

    AUTO_FREE char *path = memcpy(must_alloc(length + 1), parent, length);
    int result = meet(journal, at.directory, path, &(struct known_file *){NULL});
    free(journal->last_parent);
    journal->last_parent = result < 0 ? NULL : TAKE(path);
    return result;
}

int journal_alter(struct journal *journal, struct journal_change *change, int fd, const char *path)
{
    int result = begin(journal, change, (struct journal_place){fd, "", NULL})
                     ?: meet(journal, fd, path, &change->file);

    if (change->file) {
        change->file->under_way++;
        change->file->record->touched = journal->header->last;
        change->file->record->state = JOURNAL_UNDER_WAY;
    }
    return result;
}

bool journal_has_added(const struct journal_change *change)
{
    return change->file && change->file->record->kind == JOURNAL_ALTERED &&
           change->file->record->time == change->journal->header->last;
}

void journal_drop_path(struct journal_change *change)
{
    *change->file->record->texts = '\0';
}

void journal_expect(struct journal_change *change, const struct stamp *stamp)
{
    if (change->file)
        change->file->record->after = *stamp;
}

static bool has_block(const struct known_file *file, uint64_t block)
{
    return file->kept_blocks && file->kept_blocks[block / 8] & BIT(block % 8);
}

/* The next run of old blocks from `*first` on, among those bytes, that is not kept. Returns its
 * end. */
static uint64_t next_lacking(const struct known_file *file, uint64_t *first, uint64_t offset,
                             uint64_t length)
{
    uint64_t size =
        file && !file->is_new && S_ISREG(file->record->before.mode) ? file->record->before.size : 0;
    uint64_t limit =
        offset < size && length ? howmany(offset + MIN(length, size - offset), BLOCK_SIZE) : 0;

    while (*first < limit && has_block(file, *first))
        ++*first;

    uint64_t end = *first;
    while (end < limit && !has_block(file, end))
        end++;
    return end;
}

bool journal_lacks(const struct journal_change *change, uint64_t offset, uint64_t length)
{
    uint64_t first = offset / BLOCK_SIZE, end = next_lacking(change->file, &first, offset, length);

    return end > first;
}

/* What a file takes on the disk bounds what any part of it does. */
static uint64_t cost_of(int directory, const char *name, uint64_t length)
{
    struct stat file;

    if (fstatat(directory, name, &file, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return length;
    return MIN(length, (uint64_t)file.st_blocks * S_BLKSIZE);
}

static int copy_out(struct journal *journal, uint64_t number, int from, uint64_t offset,
                    uint64_t length)
{
    if (!has_room(journal, cost_of(from, "", length)))
        return -EDQUOT;

    AUTO_CLOSE int to = openat(journal->directory, name_of(number).text,
                               O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    int64_t copied = to < 0 ? -errno : history_copy_range(from, to, offset, length);
    journal->header->kept += (uint64_t)MAX(copied, 0);
    return (int)MIN(copied, 0);
}

int journal_keep(struct journal_change *change, int fd, uint64_t offset, uint64_t length)
{
    struct journal *journal = change->journal;
    struct known_file *file = change->file;

    for (uint64_t first = offset / BLOCK_SIZE, end;
         (end = next_lacking(file, &first, offset, length)) > first;) {
        uint64_t size = file->record->before.size, start = first * BLOCK_SIZE;
        struct journal_record model = {.kind = JOURNAL_RANGE,
                                       .range = {offset_of(journal, file->record), start,
                                                 MIN(end * BLOCK_SIZE, size) - start}};
        int result = copy_out(journal, model.range.owner, fd, start, model.range.length)
                         ?: append(journal, model, "", "", &(struct journal_record *){NULL});

        if (result < 0)
            return result;
        file->kept_blocks = file->kept_blocks ?: must_alloc(size / BLOCK_SIZE / 8 + 1);
        for (; first < end; first++)
            file->kept_blocks[first / 8] |= BIT(first % 8);
    }
    return 0;
}

static int set_mode(struct journal_change *change, struct journal_place at, mode_t mode)
{
    if (change->journal->set_mode)
        return change->journal->set_mode(change, at.path, mode);
    return fchmodat(at.directory, at.name, mode, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

/* A file can be removed though its mode forbids its owner to read it. */
static int open_to_copy(struct journal_change *change, struct journal_place at, mode_t mode)
{
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    int fd = openat(at.directory, at.name, flags);

    if (fd >= 0 || errno != EACCES || mode & S_IRUSR)
        return fd < 0 ? -errno : fd;

    struct journal_change lift;
    AUTO_CLOSE int handle = openat(at.directory, at.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    int result = journal_alter(change->journal, &lift, handle, at.path)
                     ?: set_mode(change, at, mode | S_IRUSR);
    if (result == 0) {
        fd = openat(at.directory, at.name, flags);
        result = fd < 0 ? -errno : fd;
        set_mode(change, at, mode);
    }
    return journal_finish(&lift, result);
}

/* A link costs no room that was free. Later changes to the file are in the journal, by its id. */
static int keep_whole(struct journal_change *change, struct journal_place at,
                      struct journal_record *model)
{
    struct journal *journal = change->journal;
    uint64_t size = roundup(model->before.size, 4 * KIB);

    if (!has_room(journal, size) && !has_room(journal, size = cost_of(at.directory, at.name, size)))
        return -EDQUOT;
    model->keeping = JOURNAL_KEPT_LINK;
    if (linkat(at.directory, at.name, journal->directory, name_of(journal->header->used).text, 0) ==
        0) {
        journal->header->kept += size;
        return 0;
    }
    model->keeping = JOURNAL_KEPT_COPY;

    AUTO_CLOSE int fd = open_to_copy(change, at, model->before.mode & ALLPERMS);
    return fd < 0 ? fd : copy_out(journal, journal->header->used, fd, 0, model->before.size);
}

/* The content comes first: a record never tells of what is not there. */
static int add_removal(struct journal_change *change, struct journal_place at)
{
    struct journal *journal = change->journal;
    struct journal_record model = {.kind = JOURNAL_REMOVED};
    int result = stamp_take(at.directory, at.name, &model.before, &model.file);
    char target[PATH_MAX];
    ssize_t length = 0;

    if (result < 0)
        return result;

    const struct known_file *file = find_unchanged(journal, model.file, &model.before);
    if (S_ISLNK(model.before.mode))
        result = (length = readlinkat(at.directory, at.name, target, sizeof(target) - 1)) < 0
                     ? -errno
                     : 0;
    else if (file && file->is_new && !S_ISDIR(model.before.mode))
        model.keeping = JOURNAL_KEPT_NEW;
    else if (S_ISREG(model.before.mode))
        result = keep_whole(change, at, &model);
    target[MAX(length, 0)] = '\0';
    result = result ?: append(journal, model, at.path, target, &change->replaced);
    if (result < 0)
        unlinkat(journal->directory, name_of(journal->header->used).text, 0);
    return result;
}

int journal_remove(struct journal *journal, struct journal_change *change, struct journal_place at)
{
    return begin(journal, change, at) ?: meet_parent(journal, at) ?: add_removal(change, at);
}

static int add_name(struct journal *journal, struct journal_change *change, struct journal_place at,
                    struct journal_record model)
{
    int result = begin(journal, change, at) ?: meet_parent(journal, at);

    /* Were this process killed before the call failed, an undo would remove what is there. */
    if (result == 0 && fstatat(at.directory, at.name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0)
        return -EEXIST;
    model.touched = clock_wall_ns();
    return result ?: append(journal, model, at.path, "", &change->record);
}

int journal_make(struct journal *journal, struct journal_change *change, struct journal_place at)
{
    return add_name(journal, change, at, (struct journal_record){.kind = JOURNAL_MADE});
}

void journal_opened(struct journal_change *change, int fd)
{
    change->place = (struct journal_place){fd, "", change->place.path};
}

int journal_link(struct journal *journal, struct journal_change *change, struct journal_place at,
                 int source)
{
    struct journal_record model = {.kind = JOURNAL_LINKED};
    /* Its time can be any, so after a kill only this stamp tells the link from another's file. */
    int result = stamp_take(source, "", &model.after, &(uint64_t){0});

    if (!model.after.links) /* one that had no name is new */
        model.kind = JOURNAL_MADE;
    return result ?: add_name(journal, change, at, model);
}

int journal_move(struct journal *journal, struct journal_change *change, struct journal_place from,
                 struct journal_place to, unsigned flags)
{
    struct journal_record model = {.kind =
                                       flags & RENAME_EXCHANGE ? JOURNAL_EXCHANGED : JOURNAL_MOVED};
    struct stamp other;
    uint64_t other_file;
    int result = begin(journal, change, to) ?: meet_parent(journal, from) ?: meet_parent(journal, to)
                 ?: stamp_take(from.directory, from.name, &model.before, &model.file);

    if (result == 0 && !flags && stamp_take(to.directory, to.name, &other, &other_file) == 0) {
        if (other_file == model.file) /* rename does nothing to two names of one file */
            return 0;
        result = add_removal(change, to);
    }
    return result ?: append(journal, model, from.path, to.path, &change->record);
}

/* The git guard puts a copy in place, and not the file that it was given. */
static void follow_copy(struct journal *journal, struct journal_record *record, uint64_t copy)
{
    const struct known_file *original = find_unchanged(journal, record->file, &record->before);

    record->keeping = JOURNAL_KEPT_COPY;
    if (original && original->is_new)
        remember(journal, copy, record, true);
}

/* Or takes one away. */
static bool moves_directory(const struct journal_record *record)
{
    return record && (record->kind == JOURNAL_EXCHANGED || S_ISDIR(record->before.mode));
}

int journal_finish(struct journal_change *change, int result)
{
    struct journal *journal = change->journal;
    struct journal_record *record = change->record, *replaced = change->replaced;
    struct journal_place at = change->place;
    uint64_t id;

    if (!journal)
        return result;
    if (change->file) { /* even one that failed may have changed a part */
        stamp_take(at.directory, "", &change->file->record->after, &id);
        if (!--change->file->under_way)
            change->file->record->state = JOURNAL_DONE;
    }
    if (record && result >= 0 && stamp_take(at.directory, at.name, &record->after, &id) == 0) {
        if (record->kind == JOURNAL_MADE)
            remember(journal, id, record, true);
        if (record->kind == JOURNAL_MADE || record->kind == JOURNAL_LINKED)
            record->file = id;
        else if (id != record->file)
            follow_copy(journal, record, id);
    }
    if (moves_directory(record) || moves_directory(replaced))
        free(TAKE(journal->last_parent));
    if (record)
        record->state = result < 0 ? JOURNAL_FAILED : JOURNAL_DONE;
    if (replaced)
        replaced->state = result < 0 ? JOURNAL_FAILED : JOURNAL_DONE;

    if (replaced && result < 0)
        unlinkat(journal->directory, name_of(offset_of(journal, replaced)).text, 0);
    journal->under_way--;
    *change = (struct journal_change){0};
    return result;
}
