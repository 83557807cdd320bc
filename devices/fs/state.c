/*
 * The file server in a snapshot: the ids that the guest holds, and the names behind them. Nothing
 * is looked up on loading but open files, and one that has gone fails alone. The state comes from a
 * server with the same shares, so the nodes that the setup makes have the same ids.
 *
 * Locks are not saved. Nothing could tell who has held one since, so the supervisor, which hears of
 * them before the state is written, keeps no such snapshot.
 */
#include <fcntl.h>
#include <string.h>

#include "devices/fs/server.h"

/* Then the devices, a saved_node for each slot, the names in order, and a saved_handle for each. */
struct saved_server {
    uint32_t uid, gid, takes_notices;
    uint32_t device_count, node_end, handle_end;
};

struct saved_node {
    uint64_t inode, shown, lookups;
    uint32_t generation, birth, version;
    uint16_t device, mode;
    uint8_t used, share, indexed, removed, watched, unsynced, filesystem_unsynced;
    uint8_t held, is_listed_by_hash, padding[7];
};

struct saved_name {
    uint64_t parent; /* 0 if there is no name */
    uint64_t length;
};

struct saved_handle {
    uint64_t node; /* 0 if the slot is vacant */
    uint32_t generation, writable;
};

static struct saved_node describe_node(const struct id_slot *slot)
{
    const struct node *node = slot->item;

    if (!node)
        return (struct saved_node){.generation = slot->generation};
    return (struct saved_node){.inode = node->inode.key,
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
    struct saved_server server = {fs->uid,          fs->gid,       fs->watcher.enabled,
                                  fs->device_count, fs->nodes.end, fs->handles.end};

    locks_report_now(fs);
    buffer_append(state, &server, sizeof(server));
    buffer_append(state, fs->devices, fs->device_count * sizeof(*fs->devices));
    for (uint32_t i = 1; i < fs->nodes.end; i++) {
        struct saved_node saved = describe_node(&fs->nodes.slots[i]);

        buffer_append(state, &saved, sizeof(saved));
    }
    for (uint32_t i = 1; i < fs->nodes.end; i++)
        save_name(fs->nodes.slots[i].item, state);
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

/* The shares' own come first, and keep the numbers that the host gives them now. */
static bool load_devices(struct fs *fs, struct buffer *state, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        uint64_t number;

        if (i == FS_DEVICES_MAX || !take(state, &number, sizeof(number)))
            return false;
        if (i == fs->device_count)
            fs->devices[fs->device_count++] = number;
    }
    return true;
}

/* What is done to a node once all have their names. */
struct later_steps {
    bool watch, sync, sync_filesystem;
};

static bool load_node(struct fs *fs, struct buffer *state, uint32_t slot, struct later_steps *steps)
{
    struct saved_node saved;

    if (!take(state, &saved, sizeof(saved)))
        return false;
    *steps = (struct later_steps){saved.watched, saved.unsynced, saved.filesystem_unsynced};
    if (slot < fs->nodes.end) {
        ((struct node *)fs->nodes.slots[slot].item)->is_listed_by_hash = saved.is_listed_by_hash;
        return true;
    }
    if (!saved.used) {
        id_table_append(&fs->nodes, NULL, saved.generation);
        return true;
    }
    if (saved.share >= fs->share_count || saved.device >= fs->device_count ||
        (saved.held && fs->shares[saved.share].store.top < 0))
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

static bool load(struct fs *fs, struct buffer *state)
{
    struct saved_server server;

    if (!take(state, &server, sizeof(server)) || server.node_end > FS_NODES_MAX + 1 ||
        !load_devices(fs, state, server.device_count))
        return false;
    fs->uid = server.uid;
    fs->gid = server.gid;
    watch_restart(fs, server.takes_notices);

    AUTO_FREE struct later_steps *steps = must_alloc((server.node_end + 1) * sizeof(*steps));
    for (uint32_t i = 1; i < server.node_end; i++)
        if (!load_node(fs, state, i, &steps[i]))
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
