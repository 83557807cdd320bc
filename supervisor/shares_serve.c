/*
 * The supervisor's end of proto/fs.h. The server may have fallen to the guest, so an answer gives
 * it nothing that the guest could not have had from an honest one.
 */
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/text.h"
#include "proto/credentials.h"
#include "supervisor/shares_private.h"

#define PATIENCE_MS 10000 /* with a server that has asked for news, and does not read them */

/* That the device process has ended is no failure here: the machine reports why it did. */
static int send_to_server(const struct shares *shares, const struct fs_message *message, int fd,
                          int flags)
{
    if (fd_send(shares->channel, message, fs_message_size(message), &fd, fd >= 0, flags) == 0)
        return 0;
    return errno == EPIPE || errno == ECONNRESET ? 0 : -1;
}

static int tell(const struct shares *shares, struct fs_message *message, const char *text, int fd)
{
    struct pollfd room = {.fd = shares->channel, .events = POLLOUT};

    snprintf(message->text, sizeof(message->text), "%s", text);
    while (send_to_server(shares, message, fd, MSG_DONTWAIT) < 0)
        if (errno != EAGAIN || poll(&room, 1, shares->is_serving ? PATIENCE_MS : -1) <= 0)
            return -1;
    return 0;
}

static int open_single_file(const struct open_share *item)
{
    AUTO_CLOSE int fd = openat(item->fd, basename(item->resolved), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) < 0)
        return -1;
    errno = ENOENT;
    return S_ISREG(file.st_mode) ? fd_take(&fd) : -1;
}

static int tell_share(const struct shares *shares, unsigned index)
{
    const struct open_share *item = &shares->items[index];
    struct fs_message share = {FS_SHARE, index, .label = item->share.label};

    if (item->share.stage == SHARE_GONE)
        return tell(shares, &(struct fs_message){FS_UNSHARE, .share = index}, "", -1);
    share.value = item->share.is_reviewed ? FS_HOLDS_ALL : item->share.read_only ? FS_READ_ONLY : 0;
    if (item->is_mount)
        share.value |= FS_FOLLOWS_PATH;
    if (tell(shares, &share, item->share.host, item->share.is_directory ? item->fd : -1) < 0)
        return -1;
    if (item->history >= 0 &&
        tell(shares, &(struct fs_message){FS_HISTORY, .share = index}, "", item->history) < 0)
        return -1;
    if (item->store.top >= 0 &&
        tell(shares, &(struct fs_message){FS_STORE, .share = index}, "", item->store.top) < 0)
        return -1;
    return tell(shares, &(struct fs_message){FS_GUEST_PATH, .share = index}, item->share.guest, -1);
}

/*
 * A read-only directory that is mounted in its own place, within a writable share, shows there as
 * an empty mount point. Otherwise the guest could unmount it, and write.
 */
const char *shares_find_covered(const struct share *outer, const struct share *inner)
{
    const char *on_host = guard_below(inner->host, outer->host);

    return !outer->read_only && inner->read_only && inner->is_directory &&
                   text_equals(on_host, guard_below(inner->guest, outer->guest))
               ? on_host
               : NULL;
}

static int tell_covered(const struct shares *shares, unsigned index)
{
    for (unsigned i = 0; i < shares->count; i++) {
        const char *path =
            shares_find_covered(&shares->items[index].share, &shares->items[i].share);

        if (path &&
            tell(shares, &(struct fs_message){FS_MOUNT_POINT, .share = index}, path, -1) < 0)
            return -1;
    }
    return 0;
}

static bool is_for_file(const struct shares *shares, const struct container_mount *mount)
{
    for (const struct open_share *item = shares->items; item < shares->items + shares->count;
         item++)
        if (strcmp(item->share.guest, mount->target) == 0)
            return !item->share.is_directory;
    return mount->kind == CONTAINER_OWN && strcmp(mount->source, CREDENTIALS_DIR) != 0;
}

/* So does whatever a container has mounted in a volume: that is how its user hides a file. */
static int tell_covered_in_volume(const struct shares *shares, unsigned index)
{
    const struct open_share *volume = &shares->items[index];
    bool is_mounted = false;

    FOR_EACH (mount, shares->spec->container->mounts) {
        const char *inside = is_mounted ? guard_below(mount->target, volume->share.guest) : NULL;
        struct fs_message point = {FS_MOUNT_POINT, index,
                                   .value = is_for_file(shares, mount) ? FS_FOR_FILE : 0};

        is_mounted |= strcmp(mount->target, volume->share.guest) == 0;
        if (inside && tell(shares, &point, inside, -1) < 0)
            return -1;
    }
    return 0;
}

/* The shares and the rules that the server does not have yet. */
static int tell_changes(struct shares *shares, struct error *err)
{
    for (unsigned i = 0; i < shares->count; i++) {
        if (!shares->items[i].is_told && tell_share(shares, i) < 0)
            return error_errno(err, "cannot share %s", shares->items[i].given);
        shares->items[i].is_told = true;
    }
    shares->told_count = shares->count;
    for (; shares->told_rules < shares->guard.rule_count; shares->told_rules++) {
        const struct guard_rule *rule = &shares->guard.rules[shares->told_rules];

        if (tell(shares, &(struct fs_message){FS_RULE, .value = rule->effect}, rule->pattern, -1) <
            0)
            return error_errno(err, "cannot set up the file server");
    }
    return 0;
}

static int tell_end(const struct shares *shares)
{
    uint32_t flags = (shares->guard.git ? FS_GIT_GUARD : 0) |
                     (shares->spec->no_hold_back ? 0 : FS_AUTORUN) |
                     (shares->spec->container ? FS_EXACT : 0);

    return tell(shares, &(struct fs_message){FS_SERVE, .value = flags}, "", shares->cue_file);
}

int shares_serve(struct shares *shares, int channel, struct error *err)
{
    struct fs_message shadow = {.kind = shares->are_shadows_fixed ? FS_MOUNT_POINT : FS_SHADOW};
    int result = 0;

    shares->channel = channel;
    if (tell_changes(shares, err) < 0)
        return -1;
    for (unsigned i = 0; i < shares->count && result == 0; i++)
        result =
            shares->spec->container ? tell_covered_in_volume(shares, i) : tell_covered(shares, i);
    if (result == 0 && shares->outer.common)
        result = tell(shares, &(struct fs_message){.kind = FS_OUTER}, shares->outer.common, -1);
    for (size_t i = 0; i < shares->shadows.count && result == 0; i++)
        result = tell(shares, &shadow, shares->shadows.items[i], -1);
    if (result < 0 || tell_end(shares) < 0)
        return error_errno(err, "cannot set up the file server");
    shares->has_watcher = shares->count;
    shares->is_serving = true;
    return 0;
}

void shares_ring(struct shares *shares)
{
    shares->has_news = true;
    send_to_server(shares, &(struct fs_message){.kind = FS_NEWS}, -1, MSG_DONTWAIT);
}

bool shares_have_news(const struct shares *shares)
{
    return shares->has_news;
}

/* A server that began with no share has made no inotify instance, and now cannot. */
static int tell_watcher(struct shares *shares)
{
    AUTO_CLOSE int fd =
        shares->has_watcher || !shares->count ? -1 : inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    shares->has_watcher |= fd >= 0;
    return fd < 0 ? 0 : tell(shares, &(struct fs_message){.kind = FS_WATCHER}, "", fd);
}

/* The server waits meanwhile, so its old deputy is in the middle of nothing. */
static int tell_news(struct shares *shares, bool are_any, struct error *err)
{
    AUTO_CLOSE int deputy = -1;
    struct error failure;

    if (are_any && shares_replace_deputy(shares, &deputy, &failure) < 0) {
        shares->topic = NOTICE_SHARE;
        snprintf(shares->notice, sizeof(shares->notice),
                 "mounts that came after the start are out of the guest's reach: %s", failure.text);
    }
    if (are_any && tell_changes(shares, err) < 0)
        return -1;
    shares->has_news &= !are_any;
    if ((are_any && tell(shares, &(struct fs_message){.kind = FS_DEPUTY}, "", deputy) < 0) ||
        tell_watcher(shares) < 0 || tell_end(shares) < 0)
        return error_errno(err, "cannot answer the file server");
    return 0;
}

static bool is_allowed(const struct share *share, const struct fs_message *question, bool is_exact)
{
    uint32_t value = question->value;

    if (share->stage == SHARE_GONE)
        return false;
    if (question->kind == FS_REOPEN)
        return !share->is_directory &&
               (value == O_PATH || value == O_RDONLY ||
                (!share->read_only && (value == O_WRONLY || value == O_RDWR)));
    return (!share->read_only || question->is_held) &&
           (question->kind == FS_SET_MODE || question->kind == FS_SET_TIMES ||
            (is_exact && question->kind == FS_SET_OWNER));
}

/*
 * A user namespace may leave this process's own user out. It still owns that user's files, but to
 * the container they are a stranger's. Both then show as the overflow id.
 */
static bool is_out_of_reach(const struct stat *file, const struct fs_message *question)
{
    mode_t needed = question->value == O_PATH     ? 0
                    : question->value == O_RDONLY ? S_IROTH
                                                  : S_IROTH | S_IWOTH;

    return file->st_uid == FS_OVERFLOW_ID && geteuid() == FS_OVERFLOW_ID &&
           (question->kind != FS_REOPEN || (file->st_mode & needed) != needed);
}

/* Returns -1 with errno, or 0, having set `opened` if that was asked for. */
static int carry_out(const struct open_share *item, const struct fs_message *question,
                     bool is_exact, int *opened)
{
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    int root = question->is_held ? item->store.new : item->fd;
    AUTO_CLOSE int fd = item->share.is_directory || question->is_held
                            ? (int)syscall(SYS_openat2, root, question->text, &how, sizeof(how))
                            : open_single_file(item);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) < 0)
        return -1;
    errno = EACCES;
    if (is_exact && is_out_of_reach(&file, question))
        return -1;
    if (question->kind == FS_SET_OWNER)
        return fchownat(fd, "", question->value, question->group, AT_EMPTY_PATH);
    if (question->kind == FS_REOPEN) {
        *opened = open(fd_path(fd).text, (int)question->value | O_NONBLOCK | O_CLOEXEC);
        if (*opened >= 0 && question->value != O_PATH)
            fcntl(*opened, F_SETFL, 0);
        return MIN(*opened, 0);
    }
    if (question->kind == FS_SET_TIMES)
        return utimensat(fd, "", question->times, AT_EMPTY_PATH);

    mode_t allowed =
        is_exact ? ALLPERMS
                 : ACCESSPERMS | S_ISVTX | (S_ISDIR(file.st_mode) ? file.st_mode & S_ISGID : 0);
    errno = EOPNOTSUPP;
    return S_ISLNK(file.st_mode) ? -1 : chmod(fd_path(fd).text, question->value & allowed);
}

/* Receiving nothing does not tell: a live server can send an empty message, or shut one side. */
static bool server_has_ended(const struct shares *shares)
{
    struct pollfd channel = {.fd = shares->channel};

    return poll(&channel, 1, 0) > 0 && (channel.revents & POLLHUP);
}

const char *shares_locked_file(const struct shares *shares)
{
    return *shares->locked_file ? shares->locked_file : NULL;
}

const char *shares_notice(const struct shares *shares, enum notice_topic *topic)
{
    *topic = shares->topic;
    return *shares->notice ? shares->notice : NULL;
}

static void take_notice(struct shares *shares, const struct fs_message *message)
{
    if (message->kind != FS_HELD) {
        shares->topic = message->kind == FS_REFUSED ? NOTICE_GUARD : NOTICE_UNDO;
        if (log_budget_take(&shares->refusals))
            snprintf(shares->notice, sizeof(shares->notice), "%s", message->text);
    } else if (!shares->has_told_of_holding) {
        shares->has_told_of_holding = true;
        shares->topic = NOTICE_HELD;
        snprintf(shares->notice, sizeof(shares->notice),
                 "a change to %.1024s is held back, as the host could run it: `agentvm-kvm diff` "
                 "shows all such changes, and `agentvm-kvm apply` writes them",
                 message->text);
    }
}

int shares_channel_ready(struct shares *shares, struct error *err)
{
    struct fs_message question, answer = {.kind = FS_ANSWER};
    ssize_t size = fd_receive(shares->channel, &question, sizeof(question), NULL, MSG_DONTWAIT);
    AUTO_CLOSE int opened = -1;

    *shares->notice = '\0';
    if (size < 0 && errno == EAGAIN)
        return 0;
    if (size <= 0 && server_has_ended(shares))
        return 0;
    if (fs_message_is_whole(&question, size) && question.kind == FS_NEWS)
        return tell_news(shares, shares->has_news, err);
    if (!fs_message_is_whole(&question, size) || question.share >= shares->told_count)
        return error_set(err, "the file server sent a malformed message");

    struct open_share *item = &shares->items[question.share];
    if (question.kind == FS_RENEW)
        return tell_news(shares, shares_reopen(shares, item), err);
    if (question.kind == FS_LEND) {
        shares_lend(shares, question.lent);
        return 0;
    }
    if (question.kind == FS_REFUSED || question.kind == FS_UNKEPT || question.kind == FS_HELD) {
        take_notice(shares, &question);
        return 0;
    }
    if (question.kind == FS_LOCKED) {
        snprintf(shares->locked_file, sizeof(shares->locked_file), "%s", question.text);
        if (question.value & FS_NO_ANSWER)
            return 0;
    } else if (!is_allowed(&item->share, &question, shares->spec->container)) {
        answer.value = EPERM;
    } else if (carry_out(item, &question, shares->spec->container, &opened) < 0) {
        answer.value = (uint32_t)errno;
    }
    if (send_to_server(shares, &answer, opened, MSG_DONTWAIT) < 0)
        return error_errno(err, "cannot answer the file server");
    return 0;
}
