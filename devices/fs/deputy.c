#include "devices/fs/deputy.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "proto/devices.h"
#include "proto/fs.h"
#include "seccomp/confine.h"

#define OWN_FDS "/proc/self/fd/"

enum call_kind {
    CALL_OPEN,
    CALL_MKDIR,
    CALL_MKNOD,
    CALL_UNLINK,
    CALL_SYMLINK, /* the second path is the link's target */
    CALL_LINK,
    CALL_RENAME,
};

struct call {
    enum call_kind kind;
    int directories[2];
    const char *paths[2];
    long flags, mode;
};

/* What a path counts from. For the last two a descriptor is lent. */
enum origin {
    FROM_ROOT,
    FROM_DIRECTORY,
    FROM_FILE, /* there is no path: it is that file's name in /proc */
};

/* The answer is an int: an errno, or 0. That to CALL_OPEN comes with a descriptor. */
struct question {
    uint32_t kind, flags, mode, origins[2];
    char paths[2 * PATH_MAX]; /* each with its NUL, after which it is cut off */
};

static int deputy = -1, supervisor = -1, server_fds = -1;

void deputy_connect(int socket, int channel, int own_fds)
{
    fd_close(&deputy);
    deputy = socket;
    supervisor = channel;
    server_fds = own_fds;
}

static long perform(const struct call *call)
{
    const long first = call->directories[0], second = call->directories[1];
    const char *const *paths = call->paths;

    switch (call->kind) {
    case CALL_OPEN:
        return syscall(SYS_openat, first, paths[0], call->flags, call->mode);
    case CALL_MKDIR:
        return syscall(SYS_mkdirat, first, paths[0], call->mode);
    case CALL_MKNOD:
        return syscall(SYS_mknodat, first, paths[0], call->mode, 0L);
    case CALL_UNLINK:
        return syscall(SYS_unlinkat, first, paths[0], call->flags);
    case CALL_SYMLINK:
        return syscall(SYS_symlinkat, paths[1], first, paths[0]);
    case CALL_LINK:
        return syscall(SYS_linkat, first, paths[0], second, paths[1], call->flags);
    case CALL_RENAME:
        return syscall(SYS_renameat2, first, paths[0], second, paths[1], call->flags);
    }
    errno = EINVAL;
    return -1;
}

/* The server's descriptors have other numbers in the deputy. */
static enum origin find_origin(const struct call *call, unsigned index, int32_t *lent)
{
    const char *path = call->paths[index];
    int directory = call->directories[index];

    if (!path || (index == 1 && call->kind == CALL_SYMLINK))
        return FROM_ROOT;
    if (directory == server_fds || text_begins(path, OWN_FDS)) {
        *lent = (int32_t)strtol(path + (*path == '/' ? strlen(OWN_FDS) : 0), NULL, 10);
        return FROM_FILE;
    }
    if (directory == AT_FDCWD)
        return FROM_ROOT;
    *lent = directory;
    return FROM_DIRECTORY;
}

static int ask(const struct call *call)
{
    AUTO_CLOSE_LIST struct fd_list received = {0};
    struct fs_message loan = {FS_LEND, .lent = {-1, -1}};
    struct question question;
    char *end = question.paths;
    int answer;

    question.kind = call->kind;
    question.flags = (uint32_t)call->flags;
    question.mode = (uint32_t)call->mode;
    for (unsigned i = 0; i < 2 && end; i++) {
        question.origins[i] = find_origin(call, i, &loan.lent[i]);
        end = memccpy(end, call->paths[i] ?: "", '\0', PATH_MAX);
    }
    if (!end || fd_send(deputy, &question, (size_t)(end - (char *)&question), NULL, 0, 0) < 0 ||
        fd_send(supervisor, &loan, fs_message_size(&loan), NULL, 0, 0) < 0 ||
        fd_receive(deputy, &answer, sizeof(answer), &received, 0) != sizeof(answer))
        answer = EACCES;
    if (answer == 0)
        return received.count ? fd_take(&received.fds[0]) : 0;
    errno = answer;
    return -1;
}

static int attempt(struct call call)
{
    int result = (int)perform(&call);

    return result < 0 && errno == EACCES && deputy >= 0 ? ask(&call) : result;
}

/* devices/build.mk has the same list. */
#define WRAPPER(name, ...)                                                                         \
    int wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                         \
    int wrap_##name(__VA_ARGS__)

WRAPPER(openat, int directory, const char *path, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);

    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return attempt((struct call){CALL_OPEN, {directory}, {path}, flags, mode});
}

/* What _FORTIFY_SOURCE makes of an openat with no mode. */
WRAPPER(__openat_2, int directory, const char *path, int flags)
{
    return attempt((struct call){CALL_OPEN, {directory}, {path}, .flags = flags});
}

WRAPPER(mkdirat, int directory, const char *path, mode_t mode)
{
    return attempt((struct call){CALL_MKDIR, {directory}, {path}, .mode = mode});
}

/* The server makes no device. */
WRAPPER(mknodat, int directory, const char *path, mode_t mode, dev_t device)
{
    (void)device;
    return attempt((struct call){CALL_MKNOD, {directory}, {path}, .mode = mode});
}

WRAPPER(unlinkat, int directory, const char *path, int flags)
{
    return attempt((struct call){CALL_UNLINK, {directory}, {path}, .flags = flags});
}

WRAPPER(symlinkat, const char *target, int directory, const char *path)
{
    return attempt((struct call){CALL_SYMLINK, {directory}, .paths = {path, target}});
}

WRAPPER(linkat, int from, const char *from_path, int to, const char *to_path, int flags)
{
    return attempt((struct call){CALL_LINK, {from, to}, {from_path, to_path}, .flags = flags});
}

WRAPPER(renameat2, int from, const char *from_path, int to, const char *to_path, unsigned flags)
{
    return attempt((struct call){CALL_RENAME, {from, to}, {from_path, to_path}, .flags = flags});
}

WRAPPER(renameat, int from, const char *from_path, int to, const char *to_path)
{
    return wrap_renameat2(from, from_path, to, to_path, 0);
}

static int receive_grants(struct confine_grants *grants, struct error *err)
{
    for (;;) {
        struct fd_list received;
        uint32_t flags;

        if (fd_receive(DEVICES_SETUP_FD, &flags, sizeof(flags), &received, 0) != sizeof(flags))
            return error_set(err, "no directories came: agentvm-kvm starts this program itself");
        grants->without_landlock = flags & DEVICES_WITHOUT_LANDLOCK;
        if (flags & DEVICES_LAST)
            return 0;
        if (confine_grant(grants, received.count ? received.fds[0] : -1,
                          flags & DEVICES_WRITABLE ? CONFINE_READ_WRITE : CONFINE_READ, err) < 0)
            return -1;
    }
}

/* The server may ask anything. It is the confinement that decides. */
static int carry_out(const struct question *question, const struct fd_list *received)
{
    struct call call = {question->kind, .flags = question->flags, .mode = question->mode};
    const char *path = question->paths;
    struct fd_path names[2];
    unsigned used = 0;

    for (unsigned i = 0; i < 2; i++, path += strlen(path) + 1) {
        enum origin origin = question->origins[i];
        int fd = origin != FROM_ROOT && used < received->count ? received->fds[used++] : -1;

        names[i] = fd_path(fd);
        call.directories[i] = origin == FROM_DIRECTORY ? fd : AT_FDCWD;
        call.paths[i] = origin == FROM_FILE ? names[i].text : path;
    }

    return (int)perform(&call);
}

static void answer(const struct question *question, int failure, const struct fd_list *lent)
{
    int result = failure ? -1 : carry_out(question, lent);
    int code = failure ?: result < 0 ? errno : 0;
    AUTO_CLOSE int opened = question->kind == CALL_OPEN ? result : -1;

    fd_send(DEVICES_SERVER_FD, &code, sizeof(code), &opened, opened >= 0, 0);
}

int deputy_serve(struct error *err)
{
    static struct confine_grants grants;
    static struct {
        struct question question;
        char ends[2]; /* of both paths, whatever has come */
    } packet;

    if (receive_grants(&grants, err) < 0 || confine(CONFINE_DEPUTY, &grants, err) < 0)
        return -1;
    for (;;) {
        AUTO_CLOSE_LIST struct fd_list lent = {0};
        int failure;

        if (fd_receive(DEVICES_SERVER_FD, &packet.question, sizeof(packet.question), NULL, 0) <=
                0 ||
            fd_receive(DEVICES_SETUP_FD, &failure, sizeof(failure), &lent, 0) <= 0)
            return 0;
        answer(&packet.question, failure, &lent);
    }
}
