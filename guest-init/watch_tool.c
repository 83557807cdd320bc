#include "guest-init/watch_tool.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "proto/json.h"

#define APPEARS (IN_CREATE | IN_MOVED_TO)
#define GOES (IN_DELETE | IN_MOVED_FROM)
#define WATCHED (APPEARS | GOES | IN_MODIFY | IN_ATTRIB | IN_ONLYDIR)

struct watcher {
    int inotify;
    char **directories; /* by watch descriptor: a path from the top with a slash after it, or "" */
    size_t count;
};

static void tell(const char *change, const char *path)
{
    json_auto_t *line = json_pack("{ss so}", "change", change, "path", json_from_bytes(path));

    json_dumpf(line, stdout, JSON_COMPACT);
    putchar('\n');
}

static void remember(struct watcher *watcher, size_t watch, const char *directory)
{
    for (; watcher->count <= watch; watcher->count++) {
        watcher->directories =
            must_realloc(watcher->directories, (watcher->count + 1) * sizeof(char *));
        watcher->directories[watcher->count] = NULL;
    }
    free(watcher->directories[watch]);
    watcher->directories[watch] = must_format("%s", directory);
}

/*
 * What a new directory got before it was watched is told as created. One that is gone, closed to
 * this user or no directory is passed over.
 */
static int watch_tree(struct watcher *watcher, const char *path, bool is_new, struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    const char *prefix = *path ? pool_format(&pool, "%s/", path) : "";
    int watch = inotify_add_watch(watcher->inotify, *path ? path : ".", WATCHED | IN_DONT_FOLLOW);
    struct texts names = {0};

    if (watch < 0 && (errno == ENOSPC || errno == ENOMEM || !*path))
        return error_errno(err, "cannot watch ./%s", path);
    if (watch < 0)
        return 0;
    remember(watcher, (size_t)watch, prefix);
    file_list(&pool, AT_FDCWD, *path ? path : ".", &names, &(struct error){0});
    FOR_EACH (name, names) {
        const char *below = pool_format(&pool, "%s%s", prefix, name);

        if (is_new)
            tell("created", below);
        if (watch_tree(watcher, below, is_new, err) < 0)
            return -1;
    }
    return 0;
}

/* A directory that is moved keeps its watches, wherever it goes. They are made anew if it stays. */
static void forget_tree(struct watcher *watcher, const char *path)
{
    AUTO_FREE char *prefix = must_format("%s/", path);

    for (size_t i = 0; i < watcher->count; i++) {
        if (watcher->directories[i] && text_begins(watcher->directories[i], prefix)) {
            inotify_rm_watch(watcher->inotify, (int)i);
            free(TAKE(watcher->directories[i]));
        }
    }
}

static int take_event(struct watcher *watcher, const struct inotify_event *event, struct error *err)
{
    if (event->mask & IN_Q_OVERFLOW)
        return error_set(err, "changes came faster than they were read, and some are lost");
    if (!event->len || (size_t)event->wd >= watcher->count || !watcher->directories[event->wd])
        return 0;

    AUTO_FREE char *path = must_format("%s%s", watcher->directories[event->wd], event->name);
    if (event->mask & APPEARS) {
        tell("created", path);
        return event->mask & IN_ISDIR ? watch_tree(watcher, path, true, err) : 0;
    }
    tell(event->mask & GOES ? "removed" : "modified", path);
    if (event->mask & GOES && event->mask & IN_ISDIR)
        forget_tree(watcher, path);
    return 0;
}

static int watch(const char *top, struct error *err)
{
    static char events[64 * KIB] __attribute__((aligned(__alignof__(struct inotify_event))));
    static struct watcher watcher;

    if (chdir(top) < 0 || (watcher.inotify = inotify_init()) < 0)
        return error_errno(err, "cannot watch %s", top);
    if (watch_tree(&watcher, "", false, err) < 0)
        return -1;
    tell("ready", "");
    for (ssize_t size;
         fflush(stdout) == 0 && (size = read(watcher.inotify, events, sizeof(events))) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;

            if (take_event(&watcher, event, err) < 0)
                return -1;
            at += sizeof(*event) + event->len;
        }
    }
    return error_errno(err, "cannot go on watching %s", top);
}

int tool_watch(int argc, char **argv)
{
    struct error err;

    return argc != 2 ? TOOL_USAGE : tool_conclude(watch(argv[1], &err), &err);
}
