/*
 * Plays the guest's FUSE client over the driver, one request at a time. Results are negative
 * errnos, and nothing that is sent is checked: a test may be as hostile as it likes.
 */
#pragma once

#include <linux/fuse.h>

#include "tests/driver/driver.h"

#define CLIENT_QUEUE 1
#define CLIENT_DATA_SIZE (1 * MIB)

struct client {
    struct driver driver;
    uint32_t pid;
    char *request;
    struct fuse_out_header *reply;
    char *data;     /* in guest memory: what follows the header of each reply */
    char *outgoing; /* likewise, for client_write */
};

/* `flags` are offered in FUSE_INIT, beside the usual ones. */
void client_open(struct client *client, int socket, uint64_t flags);

/* Sends the arguments, then each string that is not NULL. Gives the size of the reply. */
int client_call(struct client *client, uint32_t opcode, uint64_t node, const void *in, size_t size,
                const char *first, const char *second);
/* Queues a FUSE_FORGET, and waits for none unless the queue is full. */
void client_forget(struct client *client, uint64_t node, uint64_t lookups);

/* Gives the node, or 0 if the name is absent, or an error. */
int64_t client_lookup(struct client *client, uint64_t directory, const char *name);

struct client_file {
    uint64_t node, handle;
    uint32_t flags;
};

int client_create(struct client *client, uint64_t directory, const char *name,
                  struct client_file *file);
int client_open_file(struct client *client, uint64_t node, uint32_t flags,
                     struct client_file *file);
int client_release(struct client *client, struct client_file file);
int client_read(struct client *client, struct client_file file, uint64_t offset, uint32_t size);
/* Writes the start of `outgoing`. */
int client_write(struct client *client, struct client_file file, uint64_t offset, uint32_t size);
