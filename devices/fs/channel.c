/* The server's end of proto/fs.h. It trusts the supervisor. */
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fd.h"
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

static int add_share(struct fs *fs, const struct fs_message *message, int fd,
                     struct confine_grants *grants, struct error *err)
{
    unsigned index = fs->share_count++;
    struct fs_share *share = &fs->shares[index];
    struct statx file;

    if (fs_stat(fd, "", &file) < 0)
        return error_errno(err, "cannot examine %s", message->text);
    share->root.fd = fd;
    share->root.refused = tell_refusal;
    share->channel = fs->channel;
    share->journal.runs = share->reads = -1;
    share->store = (struct held)HELD_NONE;
    share->holds_all = message->value & FS_HOLDS_ALL;
    share->root.is_own = true; /* until it gets a store */
    share->root.host = share->root.guest = must_format("%s", message->text);
    share->read_only = message->value & FS_READ_ONLY;
    if (!S_ISDIR(file.stx_mode)) {
        share->node = node_make_root(fs, NODE_SINGLE_FILE, index, NULL);
        fd_close(&share->root.fd);
        return 0;
    }
    share->node = node_make_root(fs, NODE_HOST, index, &file);
    return confine_grant(
        grants, fd, share->read_only || share->holds_all ? CONFINE_READ : CONFINE_READ_WRITE, err);
}

static int add_store(struct fs *fs, unsigned index, int top, struct confine_grants *grants,
                     struct error *err)
{
    struct fs_share *share = &fs->shares[index];
    int result = held_open(&share->store, top);

    if (result < 0)
        return error_code(err, -result, "cannot open the changes that are held back");
    share->root.is_own = false;
    share->store_node = node_make_root(fs, NODE_MOUNT_POINT, index, NULL);
    share->store_node->held = true;
    return confine_grant(grants, top, CONFINE_READ_WRITE, err);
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
    const void *cue = mmap(NULL, sizeof(struct journal_cue), PROT_READ, MAP_SHARED, file, 0);

    if (cue == MAP_FAILED)
        return error_errno(err, "cannot map what the supervisor says of its runs");
    for (struct fs_share *share = fs->shares; share < fs->shares + fs->share_count; share++) {
        if (share->journal.runs < 0)
            continue;
        share->journal.cue = cue;
        if (confine_grant(grants, share->journal.runs, CONFINE_READ_WRITE, err) < 0)
            return -1;
    }
    return 0;
}

int channel_receive_setup(struct fs *fs, struct confine_grants *grants, struct error *err)
{
    for (;;) {
        AUTO_CLOSE_LIST struct fd_list received = {0};
        struct fs_message message;
        ssize_t size = fd_receive(fs->channel, &message, sizeof(message), &received, 0);

        if (!fs_message_is_whole(&message, size))
            return error_set(err, "the list of shares broke off");

        bool has_share = message.share < fs->share_count;
        if (message.kind == FS_SERVE) {
            fs->guard.git = message.value & FS_GIT_GUARD;
            fs->is_exact = grants->owns_files = message.value & FS_EXACT;
            if (fs->is_exact)
                owners_init(fs);
            if (message.value & FS_AUTORUN && guard_add_autorun(&fs->guard) < 0)
                return error_usage(err, "too many paths are hidden or held back");
            return received.count ? take_cue(fs, received.fds[0], grants, err) : 0;
        }
        if (message.kind == FS_SHARE && received.count == 1 && fs->share_count < FS_SHARES_MAX) {
            if (add_share(fs, &message, fd_take(&received.fds[0]), grants, err) < 0)
                return -1;
        } else if (message.kind == FS_HISTORY && has_share && received.count == 1) {
            fs->shares[message.share].journal.runs = fd_take(&received.fds[0]);
        } else if (message.kind == FS_STORE && has_share && received.count == 1) {
            if (add_store(fs, message.share, fd_take(&received.fds[0]), grants, err) < 0)
                return -1;
        } else if (message.kind == FS_GUEST_PATH && has_share) {
            fs->shares[message.share].root.guest = must_format("%s", message.text);
        } else if (message.kind == FS_SHADOW && fs->shadows.count < FS_SHADOWS_MAX) {
            shadows_add(fs, message.text);
        } else if (message.kind == FS_OUTER && has_share) {
            fs->shares[message.share].root.outer = must_format("%s", message.text);
        } else if (message.kind == FS_MOUNT_POINT && has_share &&
                   fs->mount_point_count < FS_SHADOWS_MAX) {
            add_mount_point(fs, &message);
        } else if (message.kind != FS_RULE || message.value >= GUARD_EFFECTS ||
                   guard_add_rule(&fs->guard, message.value, "", message.text) < 0) {
            return error_set(err, "the list of shares is malformed");
        }
    }
}

/* Gives the descriptor that came with the answer, if one did. */
int channel_ask(struct fs *fs, const struct fs_message *question)
{
    AUTO_CLOSE_LIST struct fd_list received = {0};
    struct fs_message answer;

    if (fd_send(fs->channel, question, fs_message_size(question), NULL, 0, 0) < 0 ||
        fd_receive(fs->channel, &answer, sizeof(answer), &received, 0) <= 0)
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
