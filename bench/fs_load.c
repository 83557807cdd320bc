/*
 * Usage: fs-load device|undo|socket PATH
 *
 * Sends one request at a time, as a guest's process does, to our file server on the directory PATH
 * (with `undo`, keeping a history) or to the back end listening at PATH. Prints a rate for each
 * load. bench/fs.py makes the files.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "devices/fs/notices.h"
#include "tests/fs/served.h"

#define FILES 5000
#define LARGE_MIB 128
#define LISTING_SIZE 4096 /* what Linux asks for */

static struct served served;
static struct client *const client = &served.client;
static uint64_t root, created[FILES];

static int64_t checked(int64_t result)
{
    if (result < 0)
        driver_fail("a request failed: %s", strerror((int)-result));
    return result;
}

static uint64_t find(uint64_t directory, const char *name)
{
    return (uint64_t)checked(client_lookup(client, directory, name) ?: -ENOENT);
}

static const char *name_of(unsigned number)
{
    static char name[16];

    snprintf(name, sizeof(name), "%u", number);
    return name;
}

static unsigned look_up(void)
{
    uint64_t directory = find(root, "flat");

    for (unsigned i = 0; i < FILES; i++)
        find(directory, name_of(i));
    return FILES;
}

static unsigned create(void)
{
    uint64_t directory = find(root, "empty");
    struct client_file file;

    for (unsigned i = 0; i < FILES; i++) {
        checked(client_create(client, directory, name_of(i), &file));
        checked(client_release(client, file));
        created[i] = file.node;
    }
    return FILES;
}

static unsigned unlink_created(void)
{
    uint64_t directory = find(root, "empty");

    for (unsigned i = 0; i < FILES; i++) {
        checked(client_call(client, FUSE_UNLINK, directory, NULL, 0, name_of(i), NULL));
        client_forget(client, created[i], 1);
    }
    return FILES;
}

/* Like Linux, it stops opening directories once the server has said that it need not. */
static unsigned walk_from(uint64_t directory)
{
    static bool opens = true;
    struct fuse_open_in open = {0};
    struct fuse_read_in read = {.size = LISTING_SIZE};
    uint64_t entries[LISTING_SIZE / sizeof(uint64_t)];
    unsigned count = 0;

    if (opens)
        opens = client_call(client, FUSE_OPENDIR, directory, &open, sizeof(open), NULL, NULL) > 0;
    if (opens)
        read.fh = ((const struct fuse_open_out *)client->data)->fh;
    for (size_t size; (size = (size_t)checked(client_call(client, FUSE_READDIRPLUS, directory,
                                                          &read, sizeof(read), NULL, NULL)));) {
        const char *at = memcpy(entries, client->data, size), *end = at + size;

        while (at < end) {
            const struct fuse_direntplus *entry = (const struct fuse_direntplus *)at;

            at += FUSE_DIRENTPLUS_SIZE(entry);
            read.offset = entry->dirent.off;
            if (entry->dirent.name[0] != '.')
                count += entry->dirent.type == DT_DIR ? walk_from(entry->entry_out.nodeid) : 1;
        }
    }

    struct fuse_release_in release = {.fh = read.fh};
    if (opens)
        client_call(client, FUSE_RELEASEDIR, directory, &release, sizeof(release), NULL, NULL);
    return count;
}

static unsigned walk(void)
{
    return walk_from(find(root, "tree"));
}

static unsigned transfer(int (*move)(struct client *, struct client_file, uint64_t, uint32_t))
{
    struct client_file file;

    checked(client_open_file(client, find(root, "large"), O_RDWR, &file));
    for (uint64_t i = 0; i < LARGE_MIB; i++)
        checked(move(client, file, i * MIB, MIB) == MIB ? 0 : -EIO);
    checked(client_release(client, file));
    return LARGE_MIB;
}

static unsigned read_large(void)
{
    return transfer(client_read);
}

static unsigned write_large(void)
{
    return transfer(client_write);
}

static unsigned measure(const char *name, unsigned (*load)(void))
{
    uint64_t start = clock_ns();
    unsigned count = load();

    printf("%s %f\n", name, (double)count * NS_PER_S / (double)(clock_ns() - start));
    return count;
}

/* Our server's own memory, in bytes. */
static double resident(void)
{
    AUTO_FREE char *path = must_format("/proc/%d/smaps_rollup", served.pid);
    FILE *lines = fopen(path, "r");
    char line[256];

    while (lines && fgets(line, sizeof(line), lines)) {
        if (!strncmp(line, "Anonymous:", strlen("Anonymous:"))) {
            fclose(lines);
            return strtod(line + strlen("Anonymous:"), NULL) * KIB;
        }
    }
    driver_fail("cannot read %s", path);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        driver_fail("bench/fs.py runs this program");

    const struct spec spec = {.workspace = argv[2], .undo_limit = GIB};
    if (strcmp(argv[1], "device") == 0)
        served_start(&served, &spec, FUSE_HOST_NOTICES);
    else if (strcmp(argv[1], "undo") == 0)
        served_start_with_history(&served, &spec, FUSE_HOST_NOTICES);
    else
        client_open(client, driver_connect(argv[2]), 0);
    root = find(FUSE_ROOT_ID, "0");
    measure("lookup", look_up);
    measure("create", create);
    measure("unlink", unlink_created);

    double before = served.pid ? resident() : 0;
    unsigned known = measure("walk", walk);
    if (served.pid)
        printf("memory %f\n", (resident() - before) / known);
    measure("read", read_large);
    measure("write", write_large);
    driver_close(&client->driver);
    return EXIT_SUCCESS;
}
