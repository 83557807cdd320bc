/*
 * The file server with its guard and its history, and the supervisor's answers to it. Nothing
 * changes outside the workspace, and no reply shows a hidden file or one outside the shares.
 * Landlock does not help the server here: all of these lie in the one directory that it allows.
 * Whatever the guest does, the journal can be read afterwards. A script that begins with "v" is in
 * review mode, and changes nothing in the workspace either.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/history/steps.h"
#include "devices/fs/notices.h"
#include "devices/fs/server.h"
#include "supervisor/shares.h"
#include "supervisor/shares_private.h"
#include "tests/fuzz/guest.h"

#define AT(path) FUZZ_SCRATCH "/" path
#define UNDO_LIMIT (256 * KIB) /* which an input can reach */
#define ID_TAG                                                                                     \
    "ID_____" /* a word of this and a byte N stands for the Nth id that the server gave */

static const char *const untouchable[] = {AT(""),   AT("outside"), AT("outside/file"),
                                          AT("ro"), AT("ro/file"), AT("ro-file")};
static uint64_t stamps[ARRAY_SIZE(untouchable)];

static struct fs *fs;
static struct shares *shares;
static int channel[2];
static uint32_t fixed_nodes;
static uint64_t ids[UINT8_MAX + 1];
static uint8_t id_count;

static void *supervise(void *unused)
{
    while (poll(&(struct pollfd){.fd = channel[0], .events = POLLIN}, 1, -1))
        require(shares_channel_ready(shares, &(struct error){0}) == 0);
    return unused;
}

void fuzz_setup(void)
{
    static struct pool pool;
    static struct spec spec;
    AUTO_FREE char *top = realpath(FUZZ_SCRATCH, NULL);
    struct mount mounts[] = {{pool_format(&pool, "%s/ro", top), "/ro", true},
                             {pool_format(&pool, "%s/ro-file", top), "/a", true},
                             {pool_format(&pool, "%s/single", top), "/b", false}};
    pthread_t thread;

    spec.workspace = pool_format(&pool, "%s/ws", top);
    for (size_t i = 0; i < ARRAY_SIZE(mounts); i++)
        APPEND(&pool, &spec.mounts, POOL_COPY(&pool, mounts[i]));
    spec.undo_limit = UNDO_LIMIT;
    setenv("AGENTVM_HOME", pool_format(&pool, "%s/home", top), true);
    APPEND(&pool, &spec.hides, "hidden");
    APPEND(&pool, &spec.held_back, "held");
    APPEND(&pool, &spec.shadows, "shadow");
    fuzz_clear(AT("ws"));
    fuzz_clear(AT("ro"));
    fuzz_clear(AT("outside"));
    fuzz_write(AT("outside/file"), FUZZ_SECRET);
    fuzz_write(AT("ro/file"), "text");
    fuzz_write(AT("ro-file"), "text");
    fuzz_write(AT("single"), "text");
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) == 0);
    require((shares = shares_open(&spec, &fuzz_error)));
    require(shares_open_stores(shares, NULL, &fuzz_error) == 0);
    require(shares_open_history(shares, "fuzz", &fuzz_error) == 0);
    require(shares_serve(shares, channel[0], &fuzz_error) == 0);
    fs = container_of(guest_create(&fs_ops, channel[1]), struct fs, device);
    fixed_nodes = fs->nodes.end;
    pthread_create(&thread, NULL, supervise, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(untouchable); i++)
        stamps[i] = fuzz_stamp(untouchable[i]);
}

static void fill_workspace(void)
{
    fuzz_clear(AT("ws"));
    fuzz_clear(AT("ws/dir"));
    fuzz_write(AT("ws/file"), "text");
    fuzz_write(AT("ws/dir/held"), "text");
    fuzz_write(AT("ws/dir/hidden"), FUZZ_SECRET);
    require(symlink("../outside", AT("ws/out")) == 0);
    require(symlink("../outside/file", AT("ws/link")) == 0);
    require(chmod(AT("single"), 0644) == 0);
}

static void add_repository(void)
{
    if (mkdir(AT("ws/.git"), 0755) < 0)
        return;
    fuzz_clear(AT("ws/.git/objects"));
    fuzz_clear(AT("ws/.git/refs"));
    fuzz_clear(AT("ws/.git/hooks"));
    fuzz_write(AT("ws/.git/HEAD"), "ref: refs/heads/main\n");
    fuzz_write(AT("ws/.git/config"), "[core]\n\thooksPath = dir/hooks\n[include]\n\tpath = ../i\n");
}

void guest_answered(const struct guest_answer *answer)
{
    struct input request = answer->request, reply = {answer->bytes, answer->written};
    struct fuse_in_header in;
    struct fuse_out_header out;
    struct fuse_entry_out entry;

    assert(!fuzz_shows_secret(answer->bytes, answer->room));
    input_fill(&request, &in, sizeof(in));
    input_fill(&reply, &out, sizeof(out));
    assert(out.len == answer->written && out.error <= 0 && out.error > -512);
    if (!reply.left)
        return;
    switch (in.opcode) {
    case FUSE_LOOKUP:
    case FUSE_MKNOD:
    case FUSE_MKDIR:
    case FUSE_SYMLINK:
    case FUSE_LINK:
    case FUSE_CREATE:
    case FUSE_TMPFILE:
        input_fill(&reply, &entry, sizeof(entry));
        assert(!S_ISREG(entry.attr.mode) || !(entry.attr.mode & (S_ISUID | S_ISGID)));
        ids[id_count++] = entry.nodeid;
        __attribute__((fallthrough));
    case FUSE_OPEN:
        if (reply.left)
            ids[id_count++] = input_number(&reply, sizeof(*ids));
        break;
    default:
        break;
    }
}

static void send_request(struct input step)
{
    size_t room = input_number(&step, 2), cut = input_number(&step, 1);
    AUTO_FREE uint8_t *bytes = input_copy(step);
    struct {
        struct fuse_in_header header;
        struct fuse_fallocate_in in;
    } *fallocate = (void *)bytes;

    for (uint8_t *word = bytes; word + sizeof(*ids) <= bytes + step.left; word += sizeof(*ids))
        if (memcmp(word, ID_TAG, strlen(ID_TAG)) == 0)
            memcpy(word, &ids[word[strlen(ID_TAG)]], sizeof(*ids));
    /* No limit on the size of files keeps this from filling the disk. */
    if (step.left >= sizeof(*fallocate) && fallocate->header.opcode == FUSE_FALLOCATE)
        fallocate->in.length %= MIB;
    guest_offer(&fs->device, 1, (struct input){bytes, step.left}, room, cut);
    guest_settle(&fs->device, (fs->watcher.waiting != NULL) + (fs->watcher.flush != NULL));
}

/* What a server that has fallen to the guest might ask. A malformed question ends the sandbox. */
static void ask_supervisor(struct input step)
{
    AUTO_CLOSE_LIST struct fd_list received = {0};
    struct fs_message message;
    char text[16];

    input_fill(&step, &message, sizeof(message) - 1);
    message.text[sizeof(message.text) - 1] = '\0';
    message.share %= shares_count(shares);
    require(fd_send(channel[1], &message, fs_message_size(&message), NULL, 0, 0) == 0);
    if ((message.kind == FS_LOCKED && message.value & FS_NO_ANSWER) || message.kind == FS_REFUSED ||
        message.kind == FS_UNKEPT || message.kind == FS_HELD || message.kind == FS_LEND)
        return;
    /* The answer is a whole setup if it has asked for news. */
    do {
        fd_list_close(&received);
        require(fd_receive(channel[1], &message, sizeof(message), &received, 0) > 0);
    } while (message.kind != FS_ANSWER && message.kind != FS_SERVE);
    if (received.count && read(*received.fds, text, sizeof(text)) == strlen(FUZZ_SECRET))
        assert(!fuzz_shows_secret(text, strlen(FUZZ_SECRET)));
}

/* Leaves the server as a new one, which also shows that it can let go of all that it held. */
static void forget_all(void)
{
    const struct fuse_in_header destroy = {.opcode = FUSE_DESTROY};

    guest_stop(&fs->device);
    guest_start(&fs->device);
    guest_offer(&fs->device, 1, (struct input){(const uint8_t *)&destroy, sizeof(destroy)}, 16, 0);
    guest_settle(&fs->device, 0);
    fs_cache_clear(fs);
    assert(fs->nodes.count == fixed_nodes - 1 && !fs->handles.count && !fs->locks.range_count);
    fs->nodes.end = fixed_nodes;
    fs->nodes.first_free = fs->handles.first_free = fs->handles.end = 0;
}

/* The step is a list of places in the saved state, each with the bits to flip there. */
static bool save_and_load(struct input step)
{
    struct buffer state = {0};

    fs_save(&fs->device, &state);
    bool damaged = step.left;
    while (step.left) {
        char *byte = buffer_bytes(&state) + input_number(&step, 2) % state.length;
        *byte = (char)(*byte ^ input_number(&step, 1));
    }
    forget_all();
    bool loaded = fs_load(&fs->device, &state, &fuzz_error) == 0;
    assert(loaded || damaged);
    buffer_free(&state);
    return loaded;
}

static void begin_run(void)
{
    shares->pruned = clock_ns(); /* so that no pruner is forked */
    shares_begin_run(shares, TEXTS("input"));
}

static void read_and_clear_history(void)
{
    for (const struct open_share *item = shares->items; item < shares->items + shares->count;
         item++) {
        AUTO_POOL struct pool pool = {0};

        if (item->history < 0)
            continue;

        struct steps steps = steps_load(&pool, history_path(&pool, item->fd, &fuzz_error), 0);
        FOR_EACH (step, steps)
            assert(!step->damage);
        fuzz_clear(item->history_path);
    }
}

static void clear_store(void)
{
    const struct held *store = &fs->shares[0].store;
    AUTO_FREE char *new = must_format("%s/.", fd_path(store->new).text);
    AUTO_FREE char *bases = must_format("%s/.", fd_path(store->bases).text);

    fuzz_clear(new);
    fuzz_clear(bases);
}

/* Of all that fill_workspace and add_repository make, or of their directories. */
static uint64_t stamp_workspace(void)
{
    static const char *const paths[] = {
        AT("ws"),      AT("ws/file"),      AT("ws/dir"),        AT("ws/dir/held"),
        AT("ws/.git"), AT("ws/.git/HEAD"), AT("ws/.git/config")};
    uint64_t sum = 0;

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        struct stat file = {0};

        lstat(paths[i], &file);
        sum += clock_ns_of(file.st_ctim) + file.st_mode + file.st_nlink + (uint64_t)file.st_size;
    }
    return sum;
}

static void send_and_watch(struct input step)
{
    uint64_t before = fs->shares[0].holds_all ? stamp_workspace() : 0;

    send_request(step);
    assert(!before || stamp_workspace() == before);
}

void fuzz_one(struct input *script)
{
    struct input step;
    bool alive = true, is_first = true;

    id_count = 0;
    memset(ids, 0, sizeof(ids));
    fill_workspace();
    begin_run();
    guest_start(&fs->device);
    fs->shares[0].holds_all = false;
    for (char letter; alive && (letter = input_step(script, &step)); is_first = false) {
        if (letter == 'r')
            send_and_watch(step);
        else if (letter == 'v')
            fs->shares[0].holds_all |= is_first;
        else if (letter == 'q')
            ask_supervisor(step);
        else if (letter == 's')
            alive = save_and_load(step);
        else if (letter == 'g')
            add_repository();
        else if (letter == 'n')
            begin_run();
        else if (letter == 'p')
            shares_end_step(shares);
        else if (letter == 'h') /* the host is at work too */
            rename(step.left ? AT("ws/dir") : AT("ws/file"), AT("ws/moved"));
    }
    forget_all();
    guest_stop(&fs->device);
    read_and_clear_history();
    clear_store();
    for (size_t i = 0; i < ARRAY_SIZE(untouchable); i++)
        assert(fuzz_stamp(untouchable[i]) == stamps[i]);
}
