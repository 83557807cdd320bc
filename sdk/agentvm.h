/*
 * libagentvm: Linux sandboxes for programs. Build with `pkg-config --cflags --libs agentvm`.
 *
 * Threads. Any call may be made from any thread, and none is a cancellation point. The library
 * keeps no global state. It never exits, prints or installs a signal handler, raises no SIGPIPE,
 * leaves no child to wait for, and opens every descriptor close-on-exec. It reads no config file.
 *
 * Failure. A call that fails returns -1 or NULL and fills `error`, which may be NULL. That includes
 * a null or invalid argument, and running out of memory.
 *
 * Sandboxes are known by name, and are the ones that the command `agentvm-kvm` sees.
 *
 * Options are those of `agentvm-kvm --help`, without the dashes, in an array that ends with NULL:
 *     (const char *[]){"workspace=.", "memory=1G", "allow=example.com", "entrypoint", NULL}
 *
 * Trust. Every argument is taken as the user's own word. Whatever comes back from a sandbox, be it
 * output, a file, a log or a name in an event, is the guest's, and may be hostile.
 */
#ifndef AGENTVM_H
#define AGENTVM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* What a program can do about a failure. */
enum agentvm_error_kind {
    AGENTVM_HOST_FAILURE, /* the host or the guest failed at something that was rightly asked */
    AGENTVM_USAGE,        /* an argument or an option is wrong */
    AGENTVM_NOT_FOUND,    /* no such sandbox, snapshot, image or rule */
    AGENTVM_EXISTS,       /* the name is taken */
    AGENTVM_WRONG_STATE,  /* it would work if the sandbox were running, or stopped */
    AGENTVM_REFUSED,      /* it would lose work, or needs the user's own word */
};

/* Its content means something only after a failure. */
struct agentvm_error {
    /*
     * EINVAL: a bad argument. ENOENT: no such sandbox. ESRCH: it is not running, or has died.
     * EAGAIN: nothing came in time. ENOMEM. Otherwise the errno behind the failure, or 0.
     */
    int code;
    char message[1020]; /* one line of UTF-8, safe to print */
    enum agentvm_error_kind kind;
};

/* The library's version, such as "0.2.0". */
const char *agentvm_version(void);

/* ---- Lifecycle ---- */

/* The ownership of a running sandbox. */
struct agentvm_sandbox;

/*
 * Starts a sandbox that runs until agentvm_release, or until this process ends in any way.
 *
 * name      NULL for a throwaway sandbox. With a name, its root is kept for the next launch, and
 *           the call fails while it runs. Nothing else is remembered: no mount, and no rule.
 * options   Those of `agentvm-kvm create`, or NULL. Relative paths start at the working directory.
 *           With "spare=TIME" a throwaway comes from the pool of agentvm_pool_resize, if that has
 *           one, and its release adds one that waits so long.
 * Returns   The sandbox, ready for commands.
 * Security  The options are the whole policy. "mount", "kernel" and "env-file" name the host's
 *           files and "env=NAME" copies its variable, so build none from untrusted text.
 */
struct agentvm_sandbox *agentvm_launch(const char *name, const char *const *options,
                                       struct agentvm_error *error);

/*
 * Starts or ends spares until `count` of them wait. A spare is a throwaway that has run nothing. It
 * serves one agentvm_launch with these options, from any of the user's processes, or else ends by
 * itself after its time. It does not end with this process: a count of 0 empties the pool.
 *
 * options   As for agentvm_launch, with "spare=TIME". Variables, rules, ports, labels and the
 *           directory do not matter: a spare gets those of the launch that claims it.
 * count     Up to 1,000.
 * Security  As for agentvm_launch.
 */
int agentvm_pool_resize(const char *const *options, size_t count, struct agentvm_error *error);

/*
 * sandbox   From agentvm_launch.
 * Returns   The name that the other calls take, valid until agentvm_release. NULL gives NULL.
 */
const char *agentvm_name(const struct agentvm_sandbox *sandbox);

/*
 * Removes a throwaway sandbox or stops a named one, waits for that, and frees `sandbox`.
 *
 * sandbox   From agentvm_launch, or NULL.
 */
void agentvm_release(struct agentvm_sandbox *sandbox);

/*
 * Makes a kept sandbox, which is stopped, and outlives this process.
 *
 * name      Up to 63 letters, digits, dots, dashes and underscores. It must be free.
 * options   As for agentvm_launch. They are stored.
 * argv      A command for each start to run, ended by NULL; or NULL.
 * Security  As for agentvm_launch. The values of variables are stored in the user's state.
 */
int agentvm_create(const char *name, const char *const *options, const char *const *argv,
                   struct agentvm_error *error);

/*
 * Changes what is stored of a kept sandbox. One that runs takes only the options that are live.
 *
 * name      A kept sandbox.
 * options   As for agentvm_create, and "remove=OPTION[=ITEM]"; or NULL. Lists are joined.
 * argv      A new command for each start to run, or NULL to keep the one that it has.
 * Security  As for agentvm_create.
 */
int agentvm_update(const char *name, const char *const *options, const char *const *argv,
                   struct agentvm_error *error);

/*
 * Start, stop and destroy return when they are done, and succeed if there was nothing to do. Stop
 * ends the guest's processes and syncs its disk. Destroy removes that disk. Pause freezes it.
 * Suspend, which needs KVM, moves its memory to the disk. Resume undoes either, and a command wakes
 * a sandbox that is suspended. Suspend fails while the guest holds a lock on a shared file.
 *
 * name      A sandbox.
 * Security  Destroy fails with AGENTVM_REFUSED where work would be lost: changes in review mode, or
 *           a ticket's that are not pushed. Force drops those. Both leave the shared directories as
 *           they are, with whatever the guest wrote there.
 */
int agentvm_start(const char *name, struct agentvm_error *error);
int agentvm_stop(const char *name, struct agentvm_error *error);
int agentvm_destroy(const char *name, struct agentvm_error *error);
int agentvm_force_destroy(const char *name, struct agentvm_error *error);
int agentvm_pause(const char *name, struct agentvm_error *error);
int agentvm_suspend(const char *name, struct agentvm_error *error);
int agentvm_resume(const char *name, struct agentvm_error *error);

/*
 * name      A sandbox, running or not.
 * Returns   JSON to free(), as from `agentvm-kvm status --json`: its state, options and forwards.
 * Security  The values of variables are left out.
 */
char *agentvm_inspect(const char *name, struct agentvm_error *error);

/* Returns   JSON to free(): an array of what agentvm_inspect gives. */
char *agentvm_list(struct agentvm_error *error);

/*
 * Removes what crashes have left behind, and no kept sandbox.
 *
 * Returns   JSON to free(): an array of the names.
 */
char *agentvm_prune(struct agentvm_error *error);

/*
 * Reads the guest kernel's log, and the output of detached commands.
 *
 * name      A sandbox, running or not.
 * size      Gets the number of bytes. May be NULL.
 * Returns   The bytes and a NUL, to free().
 * Security  They are raw, and can drive a terminal.
 */
char *agentvm_logs(const char *name, size_t *size, struct agentvm_error *error);

/* ---- Snapshots: of the disk, and of the memory unless the sandbox is stopped ---- */

/*
 * name      A kept sandbox. If it runs, it must be on KVM, and is frozen meanwhile. While
 *           it holds a lock on a shared file, only its disk is saved.
 * label     As a sandbox's name, and not yet in use; or NULL for one made from the time.
 * Returns   JSON to free(), as from `agentvm-kvm snapshot save --json`. List gives an array of it.
 * Security  A snapshot holds whatever the guest knew, and nothing of its live shares.
 */
char *agentvm_snapshot_save(const char *name, const char *label, struct agentvm_error *error);
char *agentvm_snapshot_list(const char *name, struct agentvm_error *error);

/*
 * Restore kills the guest, and starts it again if it ran or if the snapshot has memory.
 *
 * name      A kept sandbox. One that agentvm_launch gave is no longer held afterwards.
 * label     Of one of its snapshots. To restore, NULL is the newest.
 * Security  Restore fails with AGENTVM_REFUSED while there are changes in review mode, which force
 *           drops. Options and rules stay as they are now.
 */
int agentvm_snapshot_restore(const char *name, const char *label, struct agentvm_error *error);
int agentvm_snapshot_force_restore(const char *name, const char *label,
                                   struct agentvm_error *error);
int agentvm_snapshot_remove(const char *name, const char *label, struct agentvm_error *error);

/*
 * Makes a kept sandbox that is a copy of another, and runs unless that one is stopped.
 *
 * name      As for agentvm_snapshot_save.
 * clone     The new one's name, which must be free.
 * Security  It gets all that the guest knew, its rules and its live shares, but no forwarded port.
 */
int agentvm_fork(const char *name, const char *clone, struct agentvm_error *error);

/* ---- Commands ---- */

#define AGENTVM_OUTPUT_MAX ((size_t)64 << 20) /* of each stream, with no agentvm_capture */

/* What a command reads, and how much of each output to keep. The rest is read and counted. */
struct agentvm_capture {
    const void *input;
    size_t input_size;
    size_t head, tail; /* so many bytes from the start, and so many from the end */
};

struct agentvm_output {
    char *bytes; /* with a NUL after them; NULL where nothing was captured */
    size_t size;
    uint64_t omitted; /* the bytes that were left out after the head */
};

/* Free its content with agentvm_result_free. After a failure there is nothing to free. */
struct agentvm_result {
    /* The command's; 128+N after signal N; 124 on a timeout; 126 or 127 if it could not start. */
    int status;
    int timed_out;
    char *reason;  /* why it could not start, or NULL */
    char *denials; /* a JSON array of what the firewall refused meanwhile, or NULL */
    struct agentvm_output out, err;
};

/* result    Filled by a call, or zeroed, or NULL. It is left zeroed. */
void agentvm_result_free(struct agentvm_result *result);

/*
 * Runs a command to its end. A status other than 0 is no failure; a sandbox that dies is one.
 *
 * name      A running sandbox.
 * argv      The program and its arguments, ended by NULL. No shell reads them, unless asked.
 * options   Of "user", "workdir", "env", "env-file", "timeout", "detach", "entrypoint"; or NULL.
 *           With "shell", argv is one script, for bash or else /bin/sh. It may be several MiB long.
 *           With "no-input", or no input in `capture`, standard input is /dev/null.
 * capture   NULL for no input, and the first AGENTVM_OUTPUT_MAX bytes of each output.
 * result    Gets the status and the output, byte for byte.
 * Security  Without a timeout, the guest decides how long this takes.
 */
int agentvm_exec(const char *name, const char *const *argv, const char *const *options,
                 const struct agentvm_capture *capture, struct agentvm_result *result,
                 struct agentvm_error *error);

/*
 * A command under way. One thread may wait for it while others write to it, signal it, resize it or
 * kill it. Closing it must come after all of those.
 */
struct agentvm_command;

struct agentvm_terminal {
    unsigned short rows, columns;
};

/*
 * Starts a command, whose streams the caller then has.
 *
 * name, argv, options  As for agentvm_exec.
 * terminal  The size of a pty for it, on which all output is AGENTVM_STDOUT; or NULL for pipes.
 * Returns   The command, to close. If it cannot start, its result says so.
 * Security  A pty's output that is passed to a real terminal can drive that terminal.
 */
struct agentvm_command *agentvm_spawn(const char *name, const char *const *argv,
                                      const char *const *options,
                                      const struct agentvm_terminal *terminal,
                                      struct agentvm_error *error);

/*
 * Returns to a command on a pty that its client has left, and replays its latest output.
 *
 * name      A running kept sandbox.
 * terminal  The new size.
 * Returns   As agentvm_spawn, with the same note on security.
 */
struct agentvm_command *agentvm_attach(const char *name, const struct agentvm_terminal *terminal,
                                       struct agentvm_error *error);

enum agentvm_stream {
    AGENTVM_STDIN, /* send() with MSG_NOSIGNAL, and end it with shutdown(SHUT_WR) */
    AGENTVM_STDOUT,
    AGENTVM_STDERR,
    AGENTVM_OUTCOME, /* only to poll: once it is readable, try agentvm_command_wait */
};

/*
 * command   From agentvm_spawn or agentvm_attach.
 * stream    Which one.
 * Returns   A stream socket, which stays the command's to close; or -1. It may be made
 *           non-blocking. A command whose output is not read waits.
 */
int agentvm_command_fd(const struct agentvm_command *command, enum agentvm_stream stream);

/*
 * Signal sends a signal to the command's process group, and kill ends it and all its descendants.
 * Each succeeds on a command that has ended.
 *
 * command   From agentvm_spawn or agentvm_attach.
 * number    A Linux signal.
 * terminal  The pty's new size.
 */
int agentvm_command_signal(struct agentvm_command *command, int number,
                           struct agentvm_error *error);
int agentvm_command_kill(struct agentvm_command *command, struct agentvm_error *error);
int agentvm_command_resize(struct agentvm_command *command, const struct agentvm_terminal *terminal,
                           struct agentvm_error *error);

/*
 * Waits for the end, which comes only as the caller reads the output. It may be called again.
 *
 * command     From agentvm_spawn or agentvm_attach.
 * timeout_ms  After which it fails with EAGAIN, and the command goes on. Negative for no limit.
 * result      Gets the status, and no output.
 */
int agentvm_command_wait(struct agentvm_command *command, int timeout_ms,
                         struct agentvm_result *result, struct agentvm_error *error);

/*
 * Sends the input and its end, reads the output and waits: the rest of what agentvm_exec does.
 *
 * command          From agentvm_spawn or agentvm_attach.
 * capture, result  As for agentvm_exec.
 */
int agentvm_command_collect(struct agentvm_command *command, const struct agentvm_capture *capture,
                            struct agentvm_result *result, struct agentvm_error *error);

/*
 * Frees a command. If it still runs it is killed, except on a pty in a kept sandbox, where it goes
 * on for agentvm_attach.
 *
 * command   From agentvm_spawn or agentvm_attach, or NULL.
 */
void agentvm_command_close(struct agentvm_command *command);

/* ---- Files. A relative path in the guest starts where its commands do. ---- */

/*
 * Reads a regular file, with the rights of the sandbox's user. One that is not there is
 * AGENTVM_NOT_FOUND, here and in the calls that follow.
 *
 * name      A running sandbox.
 * path      In the guest.
 * offset    Where to begin.
 * limit     The most to read.
 * size      Gets the number of bytes. May be NULL.
 * Returns   The bytes and a NUL, to free().
 * Security  The guest resolves the path, so it cannot lead to a file that is not shared.
 */
char *agentvm_read_file(const char *name, const char *path, uint64_t offset, size_t limit,
                        size_t *size, struct agentvm_error *error);

/*
 * Writes a regular file and makes the directories above it, with the rights of the sandbox's user.
 *
 * name, path   As for agentvm_read_file, with the same note on security.
 * bytes, size  The new content.
 */
int agentvm_write_file(const char *name, const char *path, const void *bytes, size_t size,
                       struct agentvm_error *error);

/*
 * List describes what a directory holds, by name, and stat one path. Neither follows a last link,
 * but for the directory that is listed.
 *
 * name, path  As for agentvm_read_file.
 * Returns     JSON to free(): an array of entries; or one entry, or null if nothing is there. Each
 *             has "name", "type" (file, directory, link or other), "size", "mode", "uid", "gid",
 *             "modified" in seconds since 1970, and a link's "target".
 * Security    The guest chooses the names, so one may hold a slash or be "..".
 */
char *agentvm_list_files(const char *name, const char *path, struct agentvm_error *error);
char *agentvm_stat_file(const char *name, const char *path, struct agentvm_error *error);

/*
 * These act as `mkdir -p`, `rm -r` and rename(2) do, with the rights of the sandbox's user.
 *
 * name, path, new_path  As for agentvm_read_file, with the same note on security.
 */
int agentvm_make_directory(const char *name, const char *path, struct agentvm_error *error);
int agentvm_remove_file(const char *name, const char *path, struct agentvm_error *error);
int agentvm_rename_file(const char *name, const char *path, const char *new_path,
                        struct agentvm_error *error);

/*
 * Watches a directory and all below it, as the guest's inotify sees them.
 *
 * name, path  As for agentvm_read_file.
 * Returns     A command, to close. Each line of its AGENTVM_STDOUT is a JSON object with a "path"
 *             from that directory and a "change": first "ready", and then "created", "modified" or
 *             "removed". It ends only on a failure, whose reason is on AGENTVM_STDERR.
 * Security    The guest chooses every byte of that output.
 */
struct agentvm_command *agentvm_watch_files(const char *name, const char *path,
                                            struct agentvm_error *error);

/*
 * Copy a file or a tree, as `cp -r` does: into the destination, if that is a directory.
 *
 * name        A sandbox. One that is stopped boots for this alone, and runs nothing else.
 * host_path   To copy a link there in is refused; links within a tree stay links.
 * guest_path  It is reached as root. What goes in belongs to the sandbox's user.
 * Security    What comes out is written only at and below host_path, and holds no device or setuid
 *             file. It may hold links to anywhere, and may be of any size.
 */
int agentvm_copy_in(const char *name, const char *host_path, const char *guest_path,
                    struct agentvm_error *error);
int agentvm_copy_out(const char *name, const char *guest_path, const char *host_path,
                     struct agentvm_error *error);

/*
 * Writes the sandbox's root, without its shares, as a tar that the option "image" takes.
 *
 * name      A sandbox, as for agentvm_copy_out.
 * fd        Where it goes. It stays open.
 * Security  The guest makes the archive: do not unpack it on the host.
 */
int agentvm_export(const char *name, int fd, struct agentvm_error *error);

/* ---- Review mode, and what a live share holds back. These run the host's git. ---- */

/*
 * Changes lists what the guest has changed in the workspace, and diff gives that as a patch.
 *
 * name      A sandbox with the option "workspace-mode=review". For the files that a live share
 *           holds back, it is another sandbox's, or the share's directory with a slash in it.
 * paths     Ended by NULL; or NULL for all. A relative one starts at the working directory if that
 *           is in the workspace, and else at its top, as those in the results do.
 * size      Gets the number of bytes. May be NULL.
 * Returns   JSON to free(), as from `agentvm-kvm diff --json`; or the patch and a NUL, to free().
 * Security  The patch is raw, and can drive a terminal.
 */
char *agentvm_changes(const char *name, const char *const *paths, struct agentvm_error *error);
char *agentvm_diff(const char *name, const char *const *paths, size_t *size,
                   struct agentvm_error *error);

/*
 * Writes the changes into the workspace. It is no failure that some are refused.
 *
 * name, paths  As for agentvm_diff.
 * force        Whether to overwrite what has changed on the host too.
 * Returns      JSON to free(), as from `agentvm-kvm apply --json`.
 * Security     What a live share's guard would refuse is refused here too. So is a git hook that
 *              agentvm_diff has not given, and whatever has changed since the last of those two.
 */
char *agentvm_apply(const char *name, const char *const *paths, int force,
                    struct agentvm_error *error);

/*
 * Drops changes for good, so that the guest sees the host's files again.
 *
 * name, paths  As for agentvm_diff, but there must be a path. "." is all of the workspace.
 * Returns      JSON to free(), as from `agentvm-kvm discard --json`.
 */
char *agentvm_discard(const char *name, const char *const *paths, struct agentvm_error *error);

/* ---- Undo: what guests have changed in a live share. These need no sandbox to be there. ---- */

/*
 * History lists the steps. Changes lists the files of some, diff gives those as a patch, and undo
 * takes them back, as a further step.
 *
 * where     The share's directory, with a slash in it; or the name of a sandbox, for its workspace.
 * step      From the list: that one and all later ones. NULL for the last run with a change.
 * paths     Files or directories of the share, ended by NULL; or NULL for all.
 * size      Gets the number of bytes. May be NULL.
 * Returns   JSON to free(), as from `agentvm-kvm history`, `diff` and `undo` with --json; or the
 *           patch and a NUL, to free(). It is no failure that undo leaves some paths.
 * Security  The patch is raw, and can drive a terminal.
 */
char *agentvm_history(const char *where, struct agentvm_error *error);
char *agentvm_history_changes(const char *where, const char *step, const char *const *paths,
                              struct agentvm_error *error);
char *agentvm_history_diff(const char *where, const char *step, const char *const *paths,
                           size_t *size, struct agentvm_error *error);
char *agentvm_undo(const char *where, const char *step, const char *const *paths,
                   struct agentvm_error *error);

/* ---- Images. Each result is JSON to free(), as from `agentvm-kvm image ... --json`. ---- */

/*
 * Pull fetches an image from its registry. Import stores a root tarball, an OCI layout or an
 * archive of `docker save`.
 *
 * reference  As for the option "image".
 * path       On the host.
 * name       For the image, or NULL.
 * Security   A pull uses the user's logins to registries, and passes no firewall.
 */
char *agentvm_image_pull(const char *reference, struct agentvm_error *error);
char *agentvm_image_import(const char *path, const char *name, struct agentvm_error *error);
char *agentvm_image_list(struct agentvm_error *error);

/*
 * Remove fails with AGENTVM_REFUSED if a sandbox stands on the image. Prune removes unused ones.
 *
 * reference  A name or a digest.
 * all        Whether those that have a name go too.
 */
int agentvm_image_remove(const char *reference, struct agentvm_error *error);
char *agentvm_image_prune(int all, struct agentvm_error *error);

/* ---- The network. A kept sandbox remembers these changes. ---- */

/*
 * Allow and deny put a rule before all others, and open connections are judged again at once.
 *
 * name      A running sandbox.
 * rule      [in:]TARGET[:PORT[-PORT]][/tcp|/udp], as for --allow.
 * Security  Whatever the guest can read, it can send to a host that is allowed.
 */
int agentvm_allow(const char *name, const char *rule, struct agentvm_error *error);
int agentvm_deny(const char *name, const char *rule, struct agentvm_error *error);
int agentvm_remove_rule(const char *name, const char *rule, struct agentvm_error *error);

/*
 * name      A running sandbox.
 * on        0 ends every connection and refuses new ones; 1 puts the rules in force again.
 */
int agentvm_switch_network(const char *name, int on, struct agentvm_error *error);

/*
 * Forwards a port of the host to the guest.
 *
 * name      A running sandbox.
 * forward   [[BIND:]HOST:]GUEST[/udp], as for --publish. A HOST of 0 picks a port.
 * Returns   The host's port.
 * Security  Every user of the host reaches the loopback; another BIND lets the network in.
 */
int agentvm_add_forward(const char *name, const char *forward, struct agentvm_error *error);

/*
 * name      A running sandbox.
 * forward   The host's port, as text, with /tcp or /udp if both are in use.
 */
int agentvm_remove_forward(const char *name, const char *forward, struct agentvm_error *error);

/*
 * Makes any request of the control protocol that has one answer, such as "net-list".
 *
 * name      A running sandbox.
 * json      An object. The protocol's version is added.
 * Returns   The answer, as JSON to free(). One that reports an error is a failure.
 * Security  Requests can change the whole policy.
 */
char *agentvm_request(const char *name, const char *json, struct agentvm_error *error);

/* ---- Events ---- */

/* A subscription, for one thread at a time. */
struct agentvm_events;

/*
 * name      A sandbox that is running or starting.
 * Returns   The subscription, to close. Its first event is the present state.
 */
struct agentvm_events *agentvm_events_open(const char *name, struct agentvm_error *error);

/*
 * events    From agentvm_events_open.
 * Returns   A descriptor that is readable whenever an event waits; or -1. Only poll it.
 */
int agentvm_events_fd(const struct agentvm_events *events);

/*
 * events      From agentvm_events_open.
 * timeout_ms  After which it fails with EAGAIN. Negative for no limit.
 * Returns     A JSON object to free(), whose "event" is "state", "denial", "notice", "job" or,
 *             last, "ended". After that one it fails with ESRCH.
 * Security    The guest chooses the names in denials, and how many there are.
 */
char *agentvm_events_next(struct agentvm_events *events, int timeout_ms,
                          struct agentvm_error *error);

/* events    From agentvm_events_open, or NULL. */
void agentvm_events_close(struct agentvm_events *events);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
