/*
 * Usage: fs-differential SEED STEPS REFERENCE SUBJECT
 *        fs-differential DIRECTORY
 *
 * Makes the same random system calls in two empty directories, and stops at the first whose result,
 * errno or data differs. The second form describes a tree, so that the host's can be compared too.
 * What is left out here is in docs/workspace.md, under the differences from a local disk.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"

#define SLOTS 6
#define DATA_MAX (160 * KIB) /* more than the server writes without its ring */
#define SET_TIME_MAX 1000000000
#define HISTORY 24
#define LINE_MAX_BYTES 2048

/* All that a call may need. Both sides get the same. */
struct step {
    char path[3 * (NAME_MAX + 3)], other[3 * (NAME_MAX + 3)];
    unsigned slot, other_slot, choice;
    mode_t mode;
    off_t offset;
    size_t size;
};

struct side {
    int root;
    int files[SLOTS]; /* open regular files, or -1 */
    int directory;    /* an open directory, which may have moved or gone since */
    char outcome[LINE_MAX_BYTES];
};

static char data[2 * DATA_MAX], scratch[DATA_MAX];
static struct side *side;

#define PICK(choice, ...)                                                                          \
    ((const int[]){__VA_ARGS__})[(choice) % ARRAY_SIZE(((int[]){__VA_ARGS__}))]
#define FILE_OF(step) (side->files[(step)->slot])

static PRINTF_LIKE(1) void note(const char *format, ...)
{
    size_t used = strlen(side->outcome);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(side->outcome + used, sizeof(side->outcome) - used, format, arguments);
    va_end(arguments);
}

static bool noted(long result)
{
    if (result < 0)
        note(" %s", strerrorname_np(errno));
    else
        note(" %ld", result);
    return result >= 0;
}

static uint64_t digest(const void *bytes, size_t size)
{
    uint64_t hash = size, word;

    for (size_t at = 0; at < size; at += sizeof(word)) {
        word = 0;
        memcpy(&word, (const char *)bytes + at, MIN(sizeof(word), size - at));
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    return hash;
}

static void note_data(ssize_t size)
{
    if (noted(size))
        note(" %lx", digest(scratch, (size_t)size));
}

/* A time that the clock gave differs between the sides. That it is not one that was set does not.
 */
static void note_stat(int directory, const char *path, int flags)
{
    struct stat file;

    if (!noted(fstatat(directory, path, &file, flags)))
        return;
    note(" mode %o links %lu", file.st_mode, file.st_nlink);
    if (!S_ISDIR(file.st_mode))
        note(" size %ld", file.st_size);
    if (file.st_nlink && file.st_mtime < SET_TIME_MAX)
        note(" time %ld.%09ld", file.st_mtime, file.st_mtim.tv_nsec);
}

static const char *proc_path(int fd)
{
    static char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return path;
}

static void keep(const struct step *step, int fd)
{
    struct stat file;

    if (!noted(MIN(fd, 0)) || !noted(fstat(fd, &file)))
        return;

    int *place = S_ISREG(file.st_mode) ? &FILE_OF(step) : &side->directory;
    if (S_ISFIFO(file.st_mode))
        place = &fd;
    fd_close(place);
    *place = fd;
}

static int open_flags(unsigned choice)
{
    return O_NONBLOCK | PICK(choice, O_RDWR, O_RDWR, O_RDWR, O_RDONLY, O_WRONLY) |
           PICK(choice >> 8, 0, 0, 0, 0, O_TRUNC, O_APPEND, O_NOFOLLOW);
}

static void do_create(const struct step *step)
{
    int flags = open_flags(step->choice) | O_CREAT | PICK(step->choice >> 16, 0, O_EXCL);

    keep(step, open(step->path, flags, step->mode));
}

static void do_open(const struct step *step)
{
    keep(step, open(step->path, open_flags(step->choice)));
}

static void do_open_directory(const struct step *step)
{
    keep(step, open(step->path, O_RDONLY | O_DIRECTORY));
}

static void do_create_at(const struct step *step)
{
    keep(step, openat(side->directory, step->path, O_RDWR | O_CREAT, step->mode));
}

static void do_tmpfile(const struct step *step)
{
    keep(step, open(".", O_TMPFILE | O_RDWR, step->mode));
}

static void do_reopen(const struct step *step)
{
    keep(step, open(proc_path(side->files[step->other_slot]), open_flags(step->choice)));
}

static void do_close(const struct step *step)
{
    fd_close(&FILE_OF(step));
}

static void do_read(const struct step *step)
{
    note_data(read(FILE_OF(step), scratch, step->size));
    note_data(pread(FILE_OF(step), scratch, step->size, step->offset));
}

static void do_write(const struct step *step)
{
    const char *bytes = data + step->choice % DATA_MAX;

    noted(step->choice & 1 ? write(FILE_OF(step), bytes, step->size)
                           : pwrite(FILE_OF(step), bytes, step->size, step->offset));
}

static void do_seek(const struct step *step)
{
    noted(lseek(FILE_OF(step), -step->offset / 4, SEEK_END));
}

static void do_truncate(const struct step *step)
{
    noted(step->choice & 1 ? ftruncate(FILE_OF(step), step->offset)
                           : truncate(step->path, step->offset));
}

/* Filesystems differ on whether a call that changes no byte changes the time. */
static void reset_time(int fd)
{
    noted(futimens(fd, NULL));
}

static void do_fallocate(const struct step *step)
{
    int mode = PICK(step->choice, 0, FALLOC_FL_KEEP_SIZE, FALLOC_FL_ZERO_RANGE,
                    FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE);

    noted(fallocate(FILE_OF(step), mode, step->offset, (off_t)step->size));
    reset_time(FILE_OF(step));
}

static void do_copy(const struct step *step)
{
    off_t from = step->offset / 2, to = step->offset;

    noted(copy_file_range(side->files[step->other_slot], &from, FILE_OF(step), &to, step->size, 0));
}

static void do_map(const struct step *step)
{
    struct stat file;

    if (fstat(FILE_OF(step), &file) < 0)
        return;

    size_t size = (size_t)file.st_size;
    char *map = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, FILE_OF(step), 0);
    if (!noted(map == MAP_FAILED ? -1 : 0))
        return;

    size_t start = (size_t)step->offset % size, length = MIN(step->size, size - start);
    note(" %lx", digest(map + start, length));
    memcpy(map + start, data + step->choice % DATA_MAX, length);
    note_data(pread(FILE_OF(step), scratch, length, (off_t)start));
    munmap(map, size);
    reset_time(FILE_OF(step));
}

static void do_lock(const struct step *step)
{
    struct flock range = {.l_type = (short)PICK(step->choice, F_RDLCK, F_WRLCK, F_UNLCK),
                          .l_start = step->offset,
                          .l_len = (off_t)step->size};

    noted(fcntl(FILE_OF(step), F_OFD_SETLK, &range));
    noted(flock(FILE_OF(step), LOCK_NB | PICK(step->choice >> 8, LOCK_SH, LOCK_EX, LOCK_UN)));
}

static void do_mkdir(const struct step *step)
{
    noted(mkdir(step->path, step->mode | (step->choice % 8 ? S_IRWXU : 0)));
}

static void do_remove(const struct step *step)
{
    noted(unlinkat(AT_FDCWD, step->path, PICK(step->choice, 0, 0, AT_REMOVEDIR)));
}

static void do_rename(const struct step *step)
{
    unsigned flags = (unsigned)PICK(step->choice, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE);

    noted(renameat2(AT_FDCWD, step->path, AT_FDCWD, step->other, flags));
}

static void do_link(const struct step *step)
{
    noted(step->choice % 4 ? link(step->path, step->other)
                           : linkat(AT_FDCWD, proc_path(FILE_OF(step)), AT_FDCWD, step->other,
                                    AT_SYMLINK_FOLLOW));
}

static void do_symlink(const struct step *step)
{
    noted(symlink(step->other, step->path));
    note_data(readlink(step->path, scratch, sizeof(scratch)));
}

static void do_special(const struct step *step)
{
    struct sockaddr_un address = {AF_UNIX, ""};
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    AUTO_CLOSE int caller = socket(AF_UNIX, SOCK_STREAM, 0);

    if (step->choice & 1 || !memccpy(address.sun_path, step->path, 0, sizeof(address.sun_path))) {
        noted(mkfifo(step->path, step->mode));
        return;
    }
    noted(bind(listener, (struct sockaddr *)&address, sizeof(address)));
    listen(listener, 1);
    noted(connect(caller, (struct sockaddr *)&address, sizeof(address)));
}

static void do_chmod(const struct step *step)
{
    noted(step->choice & 1 ? fchmod(FILE_OF(step), step->mode)
                           : chmod(step->path, step->mode | (step->choice & 6 ? S_IRWXU : 0)));
}

static void do_set_times(const struct step *step)
{
    struct timespec times[] = {{step->offset, step->choice % 999999937},
                               {step->choice % SET_TIME_MAX, (long)step->size}};
    struct stat file;

    if (step->choice & 1)
        noted(futimens(FILE_OF(step), times));
    else if (noted(utimensat(AT_FDCWD, step->path, times, AT_SYMLINK_NOFOLLOW)) &&
             noted(lstat(step->path, &file)))
        note(" %ld.%09ld", file.st_atime, file.st_atim.tv_nsec);
}

static void do_stat(const struct step *step)
{
    note_stat(AT_FDCWD, step->path, PICK(step->choice, 0, AT_SYMLINK_NOFOLLOW));
    note_stat(FILE_OF(step), "", AT_EMPTY_PATH);
    noted(access(step->other, PICK(step->choice >> 8, R_OK, W_OK, X_OK)));
}

static void do_attribute(const struct step *step)
{
    const char *name = step->choice & 1 ? "user.a" : "user.\xff";
    int flags = PICK(step->choice >> 8, 0, XATTR_CREATE, XATTR_REPLACE);

    if (step->choice & 6)
        noted(lsetxattr(step->path, name, data + step->offset % DATA_MAX, step->size % 99, flags));
    else
        noted(lremovexattr(step->path, name));
    note_data(getxattr(step->other, name, scratch, 64));
    note_data(fgetxattr(FILE_OF(step), name, scratch, sizeof(scratch)));
    noted(llistxattr(step->path, NULL, 0));
}

/* A sum, since the order is each filesystem's own. */
static void do_list(const struct step *step)
{
    DIR *listing = opendir(step->choice % 4 ? step->path : ".");
    uint64_t sum = 0;

    if (!noted(listing ? 0 : -1))
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        sum += digest(entry->d_name, strlen(entry->d_name)) * entry->d_type;
    note(" %lx", sum);
    closedir(listing);
}

#define CALL(name, weight)                                                                         \
    {                                                                                              \
#name, do_##name, weight                                                                   \
    }
static const struct call {
    const char *name;
    void (*make)(const struct step *step);
    unsigned weight;
} calls[] = {
    CALL(create, 8),    CALL(open, 5),    CALL(open_directory, 1), CALL(create_at, 1),
    CALL(tmpfile, 1),   CALL(reopen, 2),  CALL(close, 1),          CALL(read, 6),
    CALL(write, 7),     CALL(seek, 1),    CALL(truncate, 3),       CALL(fallocate, 2),
    CALL(copy, 2),      CALL(map, 2),     CALL(lock, 2),           CALL(mkdir, 8),
    CALL(remove, 12),   CALL(rename, 10), CALL(link, 5),           CALL(symlink, 2),
    CALL(special, 1),   CALL(chmod, 3),   CALL(set_times, 4),      CALL(stat, 10),
    CALL(attribute, 4), CALL(list, 4),
};

static unsigned below(size_t limit)
{
    return (unsigned)((size_t)random() % limit);
}

/* Few names, so that calls meet each other's work. */
static void draw_path(char *path)
{
    static const char *const names[] = {"a", "b", "c", "A", "\xff\x01 \n*\\"};

    for (int depth = PICK(below(99), 1, 1, 1, 1, 2, 2, 2, 3); depth; depth--) {
        size_t length = NAME_MAX + below(2);

        if (below(50))
            path = stpcpy(path, names[below(ARRAY_SIZE(names))]);
        else
            path = (char *)memset(path, 'n', length) + length;
        path = stpcpy(path, depth > 1 || !below(40) ? "/" : "");
    }
}

static const struct call *draw(struct step *step)
{
    const struct call *call;

    draw_path(step->path);
    draw_path(step->other);
    step->slot = below(SLOTS);
    step->other_slot = below(SLOTS);
    step->choice = (unsigned)random();
    step->mode = below(4) ? 0644 : below(ACCESSPERMS | S_ISVTX);
    step->offset = below(below(8) ? 10 * KIB : 300 * KIB);
    step->size = below(below(8) ? 5 * KIB : DATA_MAX);
    do
        call = &calls[below(ARRAY_SIZE(calls))];
    while (below(12) >= call->weight);
    return call;
}

static int compare(unsigned long steps, struct side sides[2])
{
    static char history[HISTORY][2 * LINE_MAX_BYTES];
    struct step step;

    for (unsigned long i = 0; i < steps; i++) {
        const struct call *call = draw(&step);

        for (side = sides; side < sides + 2; side++) {
            side->outcome[0] = '\0';
            if (noted(fchdir(side->root)))
                call->make(&step);
        }
        snprintf(history[i % HISTORY], sizeof(*history),
                 "%lu: %s %.40s %.40s, slots %u %u, choice %#x, mode %o, %zu at %ld:%s", i,
                 call->name, step.path, step.other, step.slot, step.other_slot, step.choice,
                 step.mode, step.size, step.offset, sides[0].outcome);
        if (!strcmp(sides[0].outcome, sides[1].outcome))
            continue;
        for (unsigned long line = i - MIN(i, HISTORY - 1); line <= i; line++)
            puts(history[line % HISTORY]);
        printf("but the subject gave:%s\n", sides[1].outcome);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

/* Modes are lifted once they are noted, for a reader who is not root. */
static void describe(const char *path)
{
    struct dirent **entries;
    struct stat file;

    side->outcome[0] = '\0';
    lstat(path, &file);
    if (!S_ISLNK(file.st_mode))
        chmod(path, file.st_mode | S_IRWXU);
    note_stat(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW);
    note_data(readlink(path, scratch, sizeof(scratch)));
    note_data(lgetxattr(path, "user.a", scratch, sizeof(scratch)));

    AUTO_CLOSE int fd = S_ISREG(file.st_mode) ? open(path, O_RDONLY) : -1;
    for (ssize_t size; (size = read(fd, scratch, sizeof(scratch))) > 0;)
        note_data(size);
    printf("%s: %o%s\n", path, file.st_mode, side->outcome);
    if (!S_ISDIR(file.st_mode))
        return;
    for (int i = 0, count = scandir(path, &entries, NULL, alphasort); i < count; i++) {
        AUTO_FREE char *inner = must_format("%s/%s", path, entries[i]->d_name);

        if (entries[i]->d_name[0] != '.')
            describe(inner);
    }
}

int main(int argc, char **argv)
{
    static struct side sides[2];

    side = sides;
    if (argc == 2 && chdir(argv[1]) == 0) {
        describe(".");
        return EXIT_SUCCESS;
    }
    if (argc != 5)
        return EXIT_FAILURE;
    srandom((unsigned)strtoul(argv[1], NULL, 10));
    for (size_t i = 0; i < sizeof(data); i++)
        data[i] = (char)random();
    for (int i = 0; i < 2; i++) {
        memset(sides[i].files, -1, sizeof(sides[i].files));
        sides[i].directory = -1;
        if ((sides[i].root = open(argv[3 + i], O_RDONLY | O_DIRECTORY)) < 0)
            return EXIT_FAILURE;
    }
    return compare(strtoul(argv[2], NULL, 10), sides);
}
