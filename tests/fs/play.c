#include "tests/fs/play.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "tests/fs/served.h"
#include "tests/unit/unit.h"

#define HELD_MAX 3
#define LARGE (420 * KIB)
#define ANY(array) ((array)[below(ARRAY_SIZE(array))])

struct round_outcome *outcome;
struct round_plan plan;
uint64_t random_state;
bool traces;

static struct guest {
    struct served served;
    uint64_t top;
    struct client_file held[HELD_MAX];
} guests[2];

static const char *const names[] = {"a", "b", "c", "d"};
static const mode_t modes[] = {0, 0200, 0400, 0444, 0500, 0600, 0644, 0666, 0700, 0755, 01777};

uint32_t below(uint64_t limit)
{
    uint64_t mixed = random_state += UINT64_C(0x9e3779b97f4a7c15);

    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return (uint32_t)((mixed ^ mixed >> 31) % MAX(limit, 1));
}

uint64_t model_setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);

    return text ? strtoull(text, NULL, 10) : otherwise;
}

static uint32_t any_size(void)
{
    return below(4) ? below(40) : below(3) ? below(LARGE) : below(4) * 128 * KIB;
}

static uint32_t fill(char *bytes, uint32_t size)
{
    for (uint32_t at = 0; at < size; at += at < 16 ? 1 : 1000)
        memset(bytes + at, (int)below(255) + 1, MIN(size - at, 1000));
    return size;
}

static void write_some(int fd, off_t offset, uint32_t size)
{
    static char bytes[LARGE];

    if (pwrite(fd, bytes, fill(bytes, size), offset) < 0)
        driver_fail("cannot write: %m");
}

void make_tree(const char *directory, unsigned depth, char *last_file)
{
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_FREE char *path = must_format("%s/%s", directory, names[i]);
        unsigned kind = below(10);

        if (kind < 3 && depth < 2 && mkdir(path, 0755) == 0) {
            make_tree(path, depth + 1, last_file);
        } else if (kind == 3) {
            assert_int_equal(symlink(ANY(names), path), 0);
        } else if (kind == 4) {
            if (link(last_file, path) < 0)
                continue;
        } else if (kind < 8) {
            AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

            write_some(fd, below(4) ? 0 : below(LARGE), any_size());
            assert_true(below(6) || ftruncate(fd, below(LARGE)) == 0);
            snprintf(last_file, PATH_MAX, "%s", path);
        }
        if (kind != 3 && !below(4))
            chmod(path, ANY(modes));
        utimensat(AT_FDCWD, path, (struct timespec[]){{0}, {below(1000000), below(NS_PER_S)}},
                  AT_SYMLINK_NOFOLLOW);
    }
}

struct spot {
    uint64_t directory, node;
    const char *name;
    char path[16];
};

/* Tries for one whose file has that type, where 0 is a free name and S_IFMT is any file. */
static struct spot find_spot(struct guest *guest, mode_t type)
{
    struct client *own = &guest->served.client;
    struct spot spot;

    for (unsigned tries = 0; tries < 4; tries++) {
        mode_t found = S_IFDIR;

        spot = (struct spot){.node = guest->top};
        for (unsigned depth = 0; !depth || (found == S_IFDIR && depth < 3 && below(3)); depth++) {
            spot.directory = spot.node;
            spot.name = ANY(names);
            memcpy(spot.path + 2 * depth, (char[]){'/', *spot.name}, 2);

            int64_t node = client_lookup(own, spot.directory, spot.name);
            spot.node = (uint64_t)MAX(node, 0);
            found = spot.node ? ((struct fuse_entry_out *)own->data)->attr.mode & S_IFMT : 0;
        }
        if (found == type || (found && type == S_IFMT))
            break;
    }
    TRACE(" %s", spot.path);
    return spot;
}

#define ASK(opcode, node, in, first, second)                                                       \
    client_call(&guest->served.client, opcode, node, &(in), sizeof(in), first, second)

static int change_content(struct guest *guest, struct client_file file)
{
    struct client *own = &guest->served.client;
    uint32_t offset = any_size(), size = any_size(), kind = below(7);
    struct client_file from = ANY(guest->held);
    struct fuse_setattr_in cut = {FATTR_SIZE | FATTR_FH, .fh = file.handle, .size = size};
    struct fuse_fallocate_in punch = {file.handle, offset, size,
                                      .mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE};
    struct fuse_copy_file_range_in copy = {from.handle, 0,      file.node,
                                           file.handle, offset, .len = size};
    struct {
        struct fuse_write_in in;
        char bytes[8];
    } append = {{file.handle, .size = sizeof(append.bytes), .flags = O_APPEND}, "appended"};

    TRACE(" %s %u %u",
          kind < 4 ? (const char *[]){"cut", "punch", "copy", "append"}[kind] : "write", offset,
          size);
    switch (kind) {
    case 0:
        return ASK(FUSE_SETATTR, file.node, cut, NULL, NULL);
    case 1:
        return ASK(FUSE_FALLOCATE, file.node, punch, NULL, NULL);
    case 2:
        return ASK(FUSE_COPY_FILE_RANGE, from.node, copy, NULL, NULL);
    case 3:
        return ASK(FUSE_WRITE, file.node, append, NULL, NULL);
    default:
        return client_write(own, file, offset, fill(own->outgoing, size));
    }
}

/* It stays open for a while, whatever becomes of its name. */
static int hold(struct guest *guest, struct client_file file)
{
    unsigned index = below(HELD_MAX);

    if (guest->held[index].node)
        client_release(&guest->served.client, guest->held[index]);
    guest->held[index] = file;
    TRACE(" as %u", index);
    return change_content(guest, file);
}

static struct client_file any_held(struct guest *guest)
{
    unsigned index = below(HELD_MAX);

    TRACE(" held %u", index);
    return guest->held[index];
}

static uint64_t any_node(struct guest *guest)
{
    return below(4) ? find_spot(guest, S_IFMT).node : below(4) ? any_held(guest).node : guest->top;
}

static int do_create(struct guest *guest)
{
    struct spot at = find_spot(guest, 0);
    struct client_file file;

    return client_create(&guest->served.client, at.directory, at.name, &file) ?: hold(guest, file);
}

static int do_tmpfile(struct guest *guest)
{
    const struct fuse_entry_out *entry = (void *)guest->served.client.data;
    const struct fuse_open_out *out = (const void *)(entry + 1);
    struct fuse_create_in in = {O_RDWR, .mode = S_IFREG | 0600};
    int result = ASK(FUSE_TMPFILE, find_spot(guest, 0).directory, in, "/", NULL);

    return result < 0 ? result : hold(guest, (struct client_file){entry->nodeid, out->fh, 0});
}

static int do_open(struct guest *guest)
{
    uint32_t flags = below(4) ? O_RDWR : O_WRONLY | O_TRUNC;
    struct client_file file;

    TRACE(" %o", flags);
    return client_open_file(&guest->served.client, find_spot(guest, S_IFREG).node, flags, &file)
               ?: hold(guest, file);
}

static int do_write(struct guest *guest)
{
    return change_content(guest, any_held(guest));
}

static int do_setattr(struct guest *guest)
{
    static const uint32_t kinds[] = {FATTR_MODE, FATTR_MODE, FATTR_MTIME, FATTR_SIZE};
    struct fuse_setattr_in in = {.valid = ANY(kinds)};

    in.mode = ANY(modes);
    in.size = any_size();
    in.mtime = below(1000000);
    TRACE(" %#x mode %o size %" PRIu64, in.valid, in.mode, in.size);
    return ASK(FUSE_SETATTR, any_node(guest), in, NULL, NULL);
}

static int do_mkdir(struct guest *guest)
{
    struct spot at = find_spot(guest, 0);
    struct fuse_mkdir_in in = {.mode = below(4) ? 0755 : ANY(modes)};

    return ASK(FUSE_MKDIR, at.directory, in, at.name, NULL);
}

static int name_call(struct guest *guest, uint32_t opcode, mode_t type, const char *second)
{
    struct spot at = find_spot(guest, type);

    return client_call(&guest->served.client, opcode, at.directory, NULL, 0, at.name, second);
}

static int do_symlink(struct guest *guest)
{
    return name_call(guest, FUSE_SYMLINK, 0, ANY(names));
}

static int do_unlink(struct guest *guest)
{
    return name_call(guest, FUSE_UNLINK, below(4) ? S_IFREG : S_IFLNK, NULL);
}

static int do_rmdir(struct guest *guest)
{
    return name_call(guest, FUSE_RMDIR, S_IFDIR, NULL);
}

static int do_link(struct guest *guest)
{
    struct fuse_link_in in = {any_node(guest)};
    struct spot at = find_spot(guest, 0);

    return ASK(FUSE_LINK, at.directory, in, at.name, NULL);
}

static int do_rename(struct guest *guest)
{
    struct spot from = find_spot(guest, S_IFMT), to = find_spot(guest, below(2) ? S_IFMT : 0);
    struct fuse_rename2_in in = {to.directory,
                                 below(3)  ? 0
                                 : to.node ? RENAME_EXCHANGE
                                           : RENAME_NOREPLACE,
                                 0};

    TRACE(" flags %u", in.flags);
    return ASK(FUSE_RENAME2, from.directory, in, from.name, to.name);
}

static void operate(struct guest *guest)
{
#define OPERATION(name)                                                                            \
    {                                                                                              \
#name, do_##name                                                                           \
    }
    static const struct operation {
        const char *name;
        int (*run)(struct guest *guest);
    } operations[] = {OPERATION(create), OPERATION(tmpfile), OPERATION(open),    OPERATION(open),
                      OPERATION(write),  OPERATION(write),   OPERATION(setattr), OPERATION(setattr),
                      OPERATION(mkdir),  OPERATION(symlink), OPERATION(unlink),  OPERATION(unlink),
                      OPERATION(rmdir),  OPERATION(link),    OPERATION(rename),  OPERATION(rename),
                      OPERATION(rename)};
    const struct operation *operation = &ANY(operations);

    TRACE("guest %td: %s", guest - guests, operation->name);

    int result = operation->run(guest);
    TRACE(": %s\n", result < 0 ? strerrorname_np(-result) : "ok");
    /* No mode stops the guest's root. A node that another has moved may be out of reach. */
    if (result == -EACCES && plan.guests == 1 && !plan.has_host && operation->run == do_unlink &&
        access("ws", X_OK) == 0)
        driver_fail("%s was refused", operation->name);
}

void act_as_host(void)
{
    static struct picture now;
    unsigned kind = below(6);

    picture_take(&now, "ws");

    const struct entry *entry = &now.entries[below(now.count)];
    bool is_directory = S_ISDIR(entry->file.st_mode);
    AUTO_FREE char *path = must_format("ws/%s%s%s", entry->path, is_directory ? "/" : "",
                                       is_directory ? ANY(names) : "");
    struct stat old = {0};

    if (lstat(path, &old) == 0 && (S_ISDIR(old.st_mode) || (S_ISLNK(old.st_mode) && kind > 1)))
        return;
    outcome->touched[outcome->touched_count].inode = old.st_ino;
    outcome->touched[outcome->touched_count++].is_unlinked = kind < 2;
    TRACE("host: %s %s\n", (const char *[]){"unlink", "replace", "mkdir", "write"}[MIN(kind, 3)],
          path);
    if (kind < 2)
        unlink(path);
    if (kind == 0 || (kind == 2 && mkdir(path, 0755) == 0))
        return;

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (fd < 0)
        return;
    write_some(fd, below(2) ? 0 : any_size(), 16);
    futimens(fd, (struct timespec[]){{0}, {HOST_EPOCH + outcome->touched_count, 0}});
}

static void kill_servers(int signal)
{
    (void)signal;
    for (unsigned i = 0; i < plan.guests; i++)
        kill(guests[i].served.pid, SIGKILL);
    for (unsigned i = 0; i < plan.guests; i++)
        waitpid(guests[i].served.pid, NULL, 0);
    _exit(EXIT_SUCCESS);
}

void set_alarm(void (*handler)(int signal), uint32_t microseconds)
{
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds + 1}, NULL);
}

static void mask_alarm(int how)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGALRM);
    pthread_sigmask(how, &set, NULL);
}

/* The alarm comes only within a guest's operation, since the test's own work lifts modes. */
void play(const struct spec *spec)
{
    unsigned steps = 1 + below(STEPS_MAX), fatal_step = plan.kills ? steps - 1 : STEPS_MAX;

    mask_alarm(SIG_BLOCK);
    for (struct guest *guest = guests; guest < guests + plan.guests; guest++) {
        served_start_with_history(&guest->served, spec, 0);
        guest->top = (uint64_t)client_lookup(&guest->served.client, FUSE_ROOT_ID, "0");
    }
    for (unsigned step = 0; step < steps; step++) {
        bool begins_run = !below(2);
        unsigned count = 1 + below(OPERATIONS_MAX);

        TRACE("%s %u\n", begins_run ? "run" : "step", step);
        picture_take(&outcome->before[outcome->steps++], "ws");
        for (unsigned i = 0; i < plan.guests; i++)
            if (begins_run)
                shares_begin_run(guests[i].served.shares, TEXTS("model"));
            else
                shares_end_step(guests[i].served.shares);
        if (step == fatal_step)
            set_alarm(kill_servers, below(count * 150));
        while (count--) {
            if (plan.has_host && !below(6))
                act_as_host();
            mask_alarm(SIG_UNBLOCK);
            operate(&guests[below(plan.guests)]);
            mask_alarm(SIG_BLOCK);
        }
    }
    kill_servers(0);
}
