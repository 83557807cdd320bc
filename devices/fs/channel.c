/* The server's end of proto/fs.h. It trusts the supervisor. */
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/log.h"
#include "devices/fs/deputy.h"
#include "devices/fs/server.h"

void channel_tell_refusal(int channel, enum fs_message_kind kind, const char *line)
{
    struct fs_message message = {.kind = kind};

    memccpy(message.text, line, '\0', sizeof(message.text) - 1);
    fd_send(channel, &message, fs_message_size(&message), NULL, 0, MSG_DONTWAIT);
}

static void tell_refusal(const struct guard_root *root, const char *line)
{
    channel_tell_refusal(container_of(root, struct fs_share, root)->channel, FS_REFUSED, line);
}

/* After the first setup there are no `grants`: the deputy has them. */
static int grant(struct confine_grants *grants, int fd, bool is_writable, struct error *err)
{
    return grants ? confine_grant(grants, fd, is_writable ? CONFINE_READ_WRITE : CONFINE_READ, err)
                  : 0;
}

/* Takes over `fd`, which is -1 for a single file. */
static int add_share(struct fs *fs, const struct fs_message *message, int fd,
                     struct confine_grants *grants, struct error *err)
{
    struct fs_share *share = &fs->shares[message->share];
    struct statx file;

    if (fd >= 0 && fs_stat(fd, "", &file) < 0)
        return error_errno(err, "cannot examine %s", message->text);
    if (message->share < fs->share_count)
        return mounts_renew(fs, share, fd, &file) < 0 ? error_set(err, "too many filesystems") : 0;
    fs->share_count++;
    share->root.fd = fd;
    share->root.refused = tell_refusal;
    share->channel = fs->channel;
    share->label = message->label;
    share->journal.runs = share->reads = share->owners = -1;
    share->store = (struct held)HELD_NONE;
    share->holds_all = message->value & FS_HOLDS_ALL;
    share->root.is_own = true; /* until it gets a store */
    share->root.host = share->root.guest = must_format("%s", message->text);
    share->read_only = message->value & FS_READ_ONLY;
    share->follows_path = message->value & FS_FOLLOWS_PATH;
    share->next_look_ns = LOOP_NO_DEADLINE;
    share->node = fd < 0 ? node_make_root(fs, NODE_SINGLE_FILE, message->share, NULL)
                         : node_make_root(fs, NODE_HOST, message->share, &file);
    return fd < 0 ? 0 : grant(grants, fd, !share->read_only && !share->holds_all, err);
}

/* Only once the setup has ended: it may need the deputy, and so the supervisor's ear. */
static int open_store(struct fs *fs, unsigned index, struct confine_grants *grants,
                      struct error *err)
{
    struct fs_share *share = &fs->shares[index];

    if (share->store.top < 0 || share->store.new >= 0)
        return 0;

    int result = held_open(&share->store, share->store.top);
    if (result < 0)
        return error_code(err, -result, "cannot open the changes that are held back");
    chown_open(share);
    share->root.is_own = false;
    share->store_node = share->store_node ?: node_make_root(fs, NODE_MOUNT_POINT, index, NULL);
    share->store_node->held = true;
    return grant(grants, share->store.top, true, err);
}

static void add_mount_point(struct fs *fs, struct fs_message *message)
{
    struct fs_mount_point *point = &fs->mount_points[fs->mount_point_count++];

    point->share = message->share;
    point->name = must_format("%s", basename(message->text));
    point->directory = must_format("%s", dirname(message->text));
    point->node = node_make_root(fs, NODE_MOUNT_POINT, message->share, NULL);
    if (message->value & FS_FOR_FILE)
        point->node->mode = S_IFREG;
}

static int take_cue(struct fs *fs, int file, struct confine_grants *grants, struct error *err)
{
    if (!fs->cue)
        fs->cue = mmap(NULL, sizeof(struct journal_cue), PROT_READ, MAP_SHARED, file, 0);
    if (fs->cue == MAP_FAILED)
        return error_errno(err, "cannot map what the supervisor says of its runs");
    for (struct fs_share *share = fs->shares; share < fs->shares + fs->share_count; share++) {
        if (share->journal.runs < 0)
            continue;
        share->journal.cue = fs->cue;
        if (grant(grants, share->journal.runs, true, err) < 0)
            return -1;
    }
    return 0;
}

static int end_setup(struct fs *fs, uint32_t flags, int cue, struct confine_grants *grants,
                     struct error *err)
{
    fs->guard.git = flags & FS_GIT_GUARD;
    if (flags & FS_EXACT && grants) {
        fs->is_exact = grants->owns_files = true;
        owners_init(fs);
    }
    if (flags & FS_AUTORUN && !fs->guard.autorun && guard_add_autorun(&fs->guard) < 0)
        return error_usage(err, "too many paths are hidden or held back");
    for (unsigned i = 0; i < fs->share_count; i++)
        if (open_store(fs, i, grants, err) < 0)
            return -1;
    return cue < 0 ? 0 : take_cue(fs, cue, grants, err);
}

/* It may take `fd`. */
static int take_setting(struct fs *fs, struct fs_message *message, int *fd,
                        struct confine_grants *grants, struct error *err)
{
    struct fs_share *share = &fs->shares[MIN(message->share, FS_SHARES_MAX - 1)];
    bool has_share = message->share < fs->share_count;
    enum fs_message_kind kind = message->kind;

    if (kind == FS_SHARE && message->share < FS_SHARES_MAX && message->share <= fs->share_count)
        return add_share(fs, message, fd_take(fd), grants, err);
    if (kind == FS_RULE && message->value < GUARD_EFFECTS)
        return guard_add_rule(&fs->guard, message->value, "", message->text) < 0
                   ? error_set(err, "too many paths are hidden or held back")
                   : 0;

    if (kind == FS_UNSHARE && has_share) {
        mounts_remove(fs, share);
    } else if (kind == FS_STORE && has_share) {
        share->store.top = fd_take(fd);
    } else if (kind == FS_HISTORY && has_share) {
        share->journal.runs = fd_take(fd);
    } else if (kind == FS_GUEST_PATH && has_share) {
        if (share->root.guest == share->root.host)
            share->root.guest = must_format("%s", message->text);
    } else if (kind == FS_OUTER && has_share) {
        share->root.outer = must_format("%s", message->text);
    } else if (kind == FS_SHADOW && fs->shadows.count < FS_SHADOWS_MAX) {
        shadows_add(fs, message->text);
    } else if (kind == FS_MOUNT_POINT && has_share && fs->mount_point_count < FS_SHADOWS_MAX) {
        add_mount_point(fs, message);
    } else if (kind == FS_DEPUTY) {
        deputy_connect(fd_take(fd), fs->channel, fs->own_fds);
    } else if (kind == FS_WATCHER && fs->watcher.fd < 0) {
        fs->watcher.fd = fd_take(fd);
        watch_begin(fs);
    } else {
        return error_set(err, "the list of shares is malformed");
    }
    return 0;
}

/* Passes over FS_NEWS, which can come at any time. */
static bool receive(struct fs *fs, struct fs_message *message, struct fd_list *received, int flags)
{
    while (fs_message_is_whole(
        message, fd_receive(fs->channel, message, sizeof(*message), received, flags))) {
        if (message->kind != FS_NEWS)
            return true;
        fs->has_news = true;
    }
    return false;
}

int channel_receive_setup(struct fs *fs, struct confine_grants *grants, struct error *err)
{
    for (;;) {
        AUTO_CLOSE_LIST struct fd_list received = {0};
        struct fs_message message;

        if (!receive(fs, &message, &received, 0))
            return error_set(err, "the list of shares broke off");

        AUTO_CLOSE int fd = received.count ? fd_take(&received.fds[0]) : -1;
        if (message.kind == FS_SERVE)
            return end_setup(fs, message.value, fd, grants, err);
        if (take_setting(fs, &message, &fd, grants, err) < 0)
            return -1;
    }
}

/* With only a part of its rules, a share would show what must be hidden. */
static void ask_for_setup(struct fs *fs, const struct fs_message *question)
{
    struct error err = {.text = "cannot reach the supervisor"};

    if (fd_send(fs->channel, question, fs_message_size(question), NULL, 0, 0) < 0 ||
        channel_receive_setup(fs, NULL, &err) < 0) {
        log_line("fs: %s", err.text);
        _exit(EXIT_FAILURE);
    }
}

void channel_take_news(struct fs *fs)
{
    while (fs->has_news) {
        fs->has_news = false;
        ask_for_setup(fs, &(struct fs_message){.kind = FS_NEWS});
    }
}

void channel_renew(struct fs *fs, unsigned share)
{
    ask_for_setup(fs, &(struct fs_message){FS_RENEW, .share = share});
}

static void readable(struct loop_watch *poll, unsigned events)
{
    struct fs_message unasked;

    (void)events;
    receive(container_of(poll, struct fs, channel_poll), &unasked, NULL, MSG_DONTWAIT);
}

void channel_begin(struct fs *fs)
{
    fs->channel_poll.ready = readable;
    loop_watch(&fs->device.loop, &fs->channel_poll, fs->channel, POLLIN);
}

/* Gives the descriptor that came with the answer, if one did. */
int channel_ask(struct fs *fs, const struct fs_message *question)
{
    AUTO_CLOSE_LIST struct fd_list received = {0};
    struct fs_message answer;

    if (fd_send(fs->channel, question, fs_message_size(question), NULL, 0, 0) < 0 ||
        !receive(fs, &answer, &received, 0))
        return -EIO;
    return received.count ? fd_take(&received.fds[0]) : -(int)answer.value;
}

int channel_reopen(struct fs *fs, unsigned share, int flags)
{
    return channel_ask(fs, &(struct fs_message){FS_REOPEN, share, .value = (uint32_t)flags});
}

void channel_tell_locked(struct fs *fs, const char *path, bool waits)
{
    struct fs_message message = {.kind = FS_LOCKED, .value = waits ? 0 : FS_NO_ANSWER};

    memccpy(message.text, path, '\0', sizeof(message.text) - 1);
    if (waits)
        channel_ask(fs, &message);
    else
        fd_send(fs->channel, &message, fs_message_size(&message), NULL, 0, 0);
}

int channel_change(struct fs *fs, const struct node *node, struct fs_message *question)
{
    struct guard_path path;
    int result = node_path(fs, node, NULL, &path);

    if (result < 0)
        return result;
    question->share = node->share;
    question->is_held = node->held;
    memccpy(question->text, guard_path_relative(&path), '\0', sizeof(question->text));
    return channel_ask(fs, question);
}
