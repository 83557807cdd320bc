/*
 * The file server in a snapshot: the ids that the guest holds, and the names behind them. Nothing
 * is looked up on loading but open files, and one that has gone fails alone. The state comes from a
 * server with the same shares, though perhaps in another order if some were added while it ran. So
 * the nodes that the setup has made are found by their paths, and take their saved ids.
 *
 * Locks are not saved. Nothing could tell who has held one since, so the supervisor, which hears of
 * them before the state is written, keeps no such snapshot.
 */
#include <fcntl.h>
#include <string.h>

#include "base/hash.h"
#include "devices/fs/server.h"

/* Then a saved_share for each, the devices, a saved_node for each slot, the names in order, and a
 * saved_handle for each. */
struct saved_server {
    uint32_t uid, gid, takes_notices;
    uint32_t share_count, device_count, node_end, handle_end;
};

struct saved_share {
    uint64_t label;
    uint32_t anchor; /* of its top; 0 if it is gone */
    uint32_t device; /* of its top; FS_DEVICES_MAX for a single file */
};

/* From the saved server's numbers to this one's. */
struct renumbering {
    uint32_t share_count, device_count;
    uint8_t shares[FS_SHARES_MAX];
    uint16_t devices[FS_DEVICES_MAX];
    bool has_device[FS_DEVICES_MAX];
    struct id_table made; /* by the setup, and not yet met */
};

struct saved_node {
    uint64_t inode, shown, lookups;
    uint32_t generation, birth, version;
    uint16_t device, mode;
    uint8_t used, share, indexed, removed, watched, unsynced, filesystem_unsynced;
    uint8_t held, is_listed_by_hash, padding[3];
    uint32_t anchor; /* 0 unless a setup has made it */
};

struct saved_name {
    uint64_t parent; /* 0 if there is no name */
    uint64_t length;
};

struct saved_handle {
    uint64_t node; /* 0 if the slot is vacant */
    uint32_t generation, writable;
};

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, strlen(text) + 1);
}

static uint32_t anchor_of(const struct fs *fs, const struct node *node)
{
    const struct fs_share *share = &fs->shares[node->share];

    if (node->role == NODE_ROOT)
        return 1;
    if (node->role == NODE_HOST && node != share->node)
        return 0;

    uint64_t hash = hash_text(hash_text(HASH_START, share->root.guest), node->held ? "store" : "");
    for (const struct fs_mount_point *point = fs->mount_points;
         point < fs->mount_points + fs->mount_point_count; point++)
        if (point->node == node)
            hash = hash_text(hash_text(hash, point->directory), point->name);
    return (uint32_t)(hash >> 32) | 2;
}

/* NULL for a node of a share that is gone. */
static const struct node *node_in(const struct fs *fs, const struct id_slot *slot)
{
    const struct node *node = slot->item;

    return node && (node->role == NODE_ROOT || !fs->shares[node->share].is_gone) ? node : NULL;
}

static struct saved_node describe_node(const struct fs *fs, const struct id_slot *slot)
{
    const struct node *node = node_in(fs, slot);

    if (!node)
        return (struct saved_node){.generation = slot->generation + !!slot->item};
    return (struct saved_node){.anchor = anchor_of(fs, node),
                               .inode = node->inode.key,
                               .shown = node->shown,
                               .lookups = node->lookups,
                               .held = node->held,
                               .is_listed_by_hash = node->is_listed_by_hash,
                               .generation = slot->generation,
                               .birth = node->birth,
                               .version = node->version,
                               .device = node->device,
                               .mode = node->mode,
                               .used = true,
                               .share = node->share,
                               .indexed = node->indexed,
                               .removed = node->removed,
                               .watched = node->watch != NULL,
                               .unsynced = node->unsynced,
                               .filesystem_unsynced = node->filesystem_unsynced};
}

static void save_name(const struct node *node, struct buffer *state)
{
    struct saved_name name = {0};

    if (node && node->parent)
        name = (struct saved_name){node->parent->id, strlen(node->name)};
    buffer_append(state, &name, sizeof(name));
    if (name.parent)
        buffer_append(state, node->name, name.length);
}

void fs_save(struct device *device, struct buffer *state)
{
    struct fs *fs = container_of(device, struct fs, device);
    struct saved_server server = {fs->uid,         fs->gid,          fs->watcher.enabled,
                                  fs->share_count, fs->device_count, fs->nodes.end,
                                  fs->handles.end};

    locks_report_now(fs);
    buffer_append(state, &server, sizeof(server));
    for (const struct fs_share *share = fs->shares; share < fs->shares + fs->share_count; share++) {
        struct saved_share saved = {share->label, share->is_gone ? 0 : anchor_of(fs, share->node),
                                    share->root.fd < 0 ? FS_DEVICES_MAX : share->node->device};

        buffer_append(state, &saved, sizeof(saved));
    }
    buffer_append(state, fs->devices, fs->device_count * sizeof(*fs->devices));
    for (uint32_t i = 1; i < fs->nodes.end; i++) {
        struct saved_node saved = describe_node(fs, &fs->nodes.slots[i]);

        buffer_append(state, &saved, sizeof(saved));
    }
    for (uint32_t i = 1; i < fs->nodes.end; i++)
        save_name(node_in(fs, &fs->nodes.slots[i]), state);
    for (uint32_t i = 1; i < fs->handles.end; i++) {
        const struct handle *handle = fs->handles.slots[i].item;
        struct saved_handle saved = {handle ? handle->node->id : 0, fs->handles.slots[i].generation,
                                     handle && handle->writable};

        buffer_append(state, &saved, sizeof(saved));
    }
}

static bool take(struct buffer *state, void *to, size_t size)
{
    if (size > state->length)
        return false;
    if (size)
        memcpy(to, buffer_bytes(state), size);
    buffer_drop(state, size);
    return true;
}

/* A share's filesystem keeps the number that the host gives it now. */
static bool load_shares(struct fs *fs, struct buffer *state, struct renumbering *numbers)
{
    for (uint32_t i = 0; i < numbers->share_count; i++) {
        struct saved_share saved;
        unsigned index = 0;

        if (i == FS_SHARES_MAX || !take(state, &saved, sizeof(saved)))
            return false;
        if (!saved.anchor)
            continue;
        while (index < fs->share_count && anchor_of(fs, fs->shares[index].node) != saved.anchor)
            index++;
        if (index == fs->share_count)
            return false;
        numbers->shares[i] = (uint8_t)index;
        fs->shares[index].label = saved.label;
        if (saved.device < FS_DEVICES_MAX) {
            numbers->devices[saved.device] = fs->shares[index].node->device;
            numbers->has_device[saved.device] = true;
        }
    }
    return true;
}

static bool load_devices(struct fs *fs, struct buffer *state, struct renumbering *numbers)
{
    for (uint32_t i = 0; i < numbers->device_count; i++) {
        uint64_t number;

        if (i == FS_DEVICES_MAX || !take(state, &number, sizeof(number)))
            return false;

        int index = numbers->has_device[i] ? numbers->devices[i] : node_device_index(fs, number);
        if (index < 0)
            return false;
        numbers->devices[i] = (uint16_t)index;
    }
    return true;
}

/* The slot stays vacant if this setup has made no such node. */
static void load_anchored(struct fs *fs, struct renumbering *numbers,
                          const struct saved_node *saved)
{
    for (uint32_t i = 1; i < numbers->made.end; i++) {
        struct node *node = numbers->made.slots[i].item;

        if (node && anchor_of(fs, node) == saved->anchor) {
            numbers->made.slots[i].item = NULL;
            node->id = id_table_append(&fs->nodes, node, saved->generation);
            node->shown = saved->shown;
            node->is_listed_by_hash = saved->is_listed_by_hash;
            return;
        }
    }
    id_table_append(&fs->nodes, NULL, saved->generation + 1);
}

/* What is done to a node once all have their names. */
struct later_steps {
    bool watch, sync, sync_filesystem;
};

static bool load_node(struct fs *fs, struct buffer *state, struct renumbering *numbers,
                      struct later_steps *steps)
{
    struct saved_node saved;

    if (!take(state, &saved, sizeof(saved)))
        return false;
    *steps = (struct later_steps){saved.watched, saved.unsynced, saved.filesystem_unsynced};
    if (saved.anchor) {
        load_anchored(fs, numbers, &saved);
        return true;
    }
    if (!saved.used) {
        id_table_append(&fs->nodes, NULL, saved.generation);
        return true;
    }
    if (saved.share >= numbers->share_count || saved.device >= numbers->device_count)
        return false;
    saved.share = numbers->shares[saved.share];
    saved.device = numbers->devices[saved.device];
    if (saved.share >= fs->share_count || (saved.held && fs->shares[saved.share].store.top < 0))
        return false;

    struct node *node = must_alloc(sizeof(*node));
    *node = (struct node){.id = id_table_append(&fs->nodes, node, saved.generation),
                          .inode.key = saved.inode,
                          .shown = saved.shown,
                          .lookups = saved.lookups,
                          .held = saved.held,
                          .is_listed_by_hash = saved.is_listed_by_hash,
                          .birth = saved.birth,
                          .version = saved.version,
                          .device = saved.device,
                          .mode = saved.mode,
                          .share = saved.share,
                          .indexed = saved.indexed && !saved.held, /* view_find_again */
                          .removed = saved.removed};
    if (node->indexed)
        hash_table_add(&fs->inodes, &node->inode);
    return true;
}

static void finish_node(struct fs *fs, struct node *node, struct later_steps steps)
{
    if (steps.watch && fs->watcher.enabled)
        watch_add(fs, node);
    if (steps.sync)
        sync_note(fs, node);
    if (steps.sync_filesystem && (node->role == NODE_HOST || node->held))
        sync_note_filesystem(fs, node);
}

static bool load_name(struct fs *fs, struct buffer *state, struct node *node)
{
    char text[NAME_MAX + 1] = "";
    struct saved_name name;

    if (!take(state, &name, sizeof(name)) || name.length > NAME_MAX ||
        !take(state, text, name.length))
        return false;
    if (!name.parent)
        return true;

    struct node *parent = id_table_find(&fs->nodes, name.parent);
    return node && parent && node != parent && node_rename(fs, node, parent, text) >= 0;
}

/* A handler, so that a mode in the way is lifted: git writes to files that it made read-only. */
static int reopen(struct fs_request *request)
{
    struct handle *handle = request->handle;
    int kind = handle->writable ? policy_may_change(request->fs, request->node, true) : GUARD_FREE;
    struct statx file;

    if (kind < 0)
        return kind;
    handle->kind = kind;
    handle->fd = node_open(request->fs, request->node, handle->writable ? O_RDWR : O_RDONLY, &file);
    return MIN(handle->fd, 0);
}

static bool load_handle(struct fs *fs, struct buffer *state)
{
    struct fs_request request; /* large, and only the fields below are read */
    struct saved_handle saved;

    if (!take(state, &saved, sizeof(saved)))
        return false;

    struct node *node = id_table_find(&fs->nodes, saved.node);
    struct handle model = {.node = node, .holders = 1, .writable = saved.writable};
    request.fs = fs;
    request.node = node;
    request.handle = &model;
    if (node)
        node->holders++; /* at once: the guest may have forgotten a node that it has open */
    if (!node || fs_run_as_root(&request, reopen, true) < 0) {
        id_table_append(&fs->handles, NULL, saved.generation + 1);
        if (node)
            node_drop_holder(fs, node);
        return true;
    }

    struct handle *handle = memcpy(must_alloc(sizeof(model)), &model, sizeof(model));
    handle->id = id_table_append(&fs->handles, handle, saved.generation);
    LIST_INSERT_HEAD(&node->handles, handle, siblings);
    return true;
}

static void find_held_again(struct fs *fs)
{
    for (uint32_t i = 1; i < fs->nodes.end; i++) {
        struct node *node = fs->nodes.slots[i].item;

        if (node && node->held && node->parent)
            view_find_again(fs, node);
    }
}

static bool load_nodes(struct fs *fs, struct buffer *state, const struct saved_server *server,
                       struct later_steps *steps)
{
    AUTO_FREE struct renumbering *numbers = must_alloc(sizeof(*numbers));

    numbers->share_count = server->share_count;
    numbers->device_count = server->device_count;
    if (!load_shares(fs, state, numbers) || !load_devices(fs, state, numbers))
        return false;
    numbers->made = fs->nodes;
    fs->nodes = (struct id_table){0};

    bool is_whole = true;
    for (uint32_t i = 1; i < server->node_end && is_whole; i++)
        is_whole = load_node(fs, state, numbers, &steps[i]);
    for (uint32_t i = 1; i < numbers->made.end; i++) {
        struct node *node = numbers->made.slots[i].item;

        if (node)
            node->id = id_table_append(&fs->nodes, node, 0);
    }
    free(numbers->made.slots);
    return is_whole;
}

static bool load(struct fs *fs, struct buffer *state)
{
    struct saved_server server;

    if (!take(state, &server, sizeof(server)) || server.node_end > FS_NODES_MAX + 1)
        return false;
    fs->uid = server.uid;
    fs->gid = server.gid;
    watch_restart(fs, server.takes_notices);

    AUTO_FREE struct later_steps *steps = must_alloc((server.node_end + 1) * sizeof(*steps));
    if (!load_nodes(fs, state, &server, steps))
        return false;
    for (uint32_t i = 1; i < server.node_end; i++)
        if (!load_name(fs, state, fs->nodes.slots[i].item))
            return false;
    find_held_again(fs);
    for (uint32_t i = 1; i < server.node_end; i++)
        if (fs->nodes.slots[i].item)
            finish_node(fs, fs->nodes.slots[i].item, steps[i]);
    for (uint32_t i = 1; i < server.handle_end; i++)
        if (!load_handle(fs, state))
            return false;
    fs->watcher.sweep = 1; /* the host may have changed anything since */
    return state->length == 0;
}

int fs_load(struct device *device, struct buffer *state, struct error *err)
{
    if (!load(container_of(device, struct fs, device), state))
        return error_set(err, "the saved state is damaged");
    return 0;
}
