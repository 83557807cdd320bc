#include "core/launch.h"

#include <ctype.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "core/dockerfile/build.h"
#include "core/review/review.h"
#include "core/settings.h"
#include "proto/image_path.h"
#include "spec/state.h"

#define RETRY_US 5000 /* while another process starts, stops or removes the same sandbox */

enum {
    DONE,
    AGAIN
};

const char *launch_name_for(struct pool *pool, const char *workspace)
{
    uint64_t hash = hash_bytes(HASH_START, workspace, strlen(workspace));
    char stem[33] = "";
    size_t length = 0;

    for (const char *at = basename(workspace); *at && length < sizeof(stem) - 1; at++)
        if (isascii(*at) && (isalnum(*at) || (length && strchr("-_", *at))))
            stem[length++] = *at;
    return pool_format(pool, "%s-%010llx", length ? stem : "sandbox",
                       (unsigned long long)hash >> 24);
}

struct options *launch_inherit(struct pool *pool, const struct options *options)
{
    struct texts inherited = TEXTS("cpus", "memory", "accel", "kernel", "without-landlock", "cold",
                                   "net", "allow", "drop-preset", "rate-limit", "host-port");
    struct options users = *options, *chosen = pool_alloc(pool, sizeof(*chosen));

    FOR_EACH (name, inherited)
        options_move(options_find(name), &users, chosen);
    OPTION_SET(chosen, spec.user, "0");
    return chosen;
}

const struct command *launch_command(struct pool *pool, const struct options *options,
                                     struct texts argv)
{
    struct command command = {argv, .timeout = options->timeout,
                              .entrypoint = options->spec.entrypoint};

    return argv.count || command.entrypoint ? POOL_COPY(pool, command) : NULL;
}

int launch_await(struct caller *caller, struct connection *connection, struct lease *lease,
                 struct error *err)
{
    for (;;) {
        AUTO_POOL struct pool pool = {0};
        const struct reply *reply = connection_answer(connection, &pool, err);

        if (!reply)
            return -1;
        if (reply->name) {
            lease->phases = reply->phases ? *reply->phases : (struct phases){0};
            lease->is_ready = true;
            return DONE;
        }
        if (reply->notice)
            caller_notice(caller, "%s", reply->notice);
        if (reply->output && !caller->quiet)
            caller_show(caller, reply->output);
    }
}

static int await_offer(struct caller *caller, struct connection *connection, struct error *err)
{
    const struct reply *reply;

    while ((reply = connection_answer(connection, caller->pool, err)) && reply->notice)
        continue;
    return reply ? 0 : -1;
}

static int spawn_supervisor(const struct caller *caller, struct lease *lease, struct error *err)
{
    AUTO_FREE char *program = paths_part(MESSAGE_SUPERVISOR, err);
    bool as_daemon = lease->mode != LAUNCH_THROWAWAY || !caller->reaps;
    int ends[2];

    if (!program)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket for the supervisor");
    lease->owner.fd = ends[0];

    AUTO_CLOSE int theirs = ends[1];
    struct spawn spawn = {
        .argv = WORDS(program, as_daemon ? "--daemon" : NULL),
        .fds = (int[]){-1, -1, caller_is_silent(caller) ? -1 : STDERR_FILENO, theirs},
        .fd_count = MESSAGE_OWNER_FD + 1,
        .new_session = true};
    pid_t pid = spawn_start(&spawn, err);
    if (pid > 0 && as_daemon)
        spawn_wait(pid); /* it has forked */
    else
        lease->supervisor = pid;
    return pid < 0 ? -1 : 0;
}

static int report_taken(const char *name, struct error *err)
{
    return error_of(err, ERROR_EXISTS, "there is already a sandbox named %s", name);
}

static bool needs_existing(enum launch_mode mode)
{
    return mode == LAUNCH_START || mode == LAUNCH_UPDATE || mode == LAUNCH_INSPECT;
}

/* The supervisor can pull or import a new sandbox's image, but not build it. */
static int build_root(struct caller *caller, struct launch_order *order, struct error *err)
{
    const struct record *record = order->record;

    if (order->root || !reference_is_dockerfile(record_spec(caller->pool, record)->image))
        return 0;
    order->root =
        dockerfile_resolve_image(caller, layers_resolve(caller->pool, &record->layers), err);
    return order->root ? 0 : -1;
}

/* The lock is ours, so the sandbox is stopped, suspended or new. The lock goes to its supervisor.
 */
static int start_stopped(struct caller *caller, const struct launch *launch, struct lease *lease,
                         int dir, int *lock, struct error *err)
{
    enum launch_mode mode = launch->mode;
    struct record *stored = state_read_record(caller->pool, dir, lease->name, err);
    bool is_suspended = stored && state_has_memory(dir);

    if (!stored && (err->kind != ERROR_NOT_FOUND || needs_existing(mode)))
        return -1;
    if (stored && !stored->kept) /* left by a crash */
        return state_remove(lease->name, err) < 0 ? -1 : AGAIN;
    if (stored && mode == LAUNCH_CREATE)
        return report_taken(lease->name, err);
    if (is_suspended && mode == LAUNCH_HELD)
        return error_of(err, ERROR_WRONG_STATE,
                        "the sandbox %s is suspended: resume it, or stop it", lease->name);
    if (stored && !is_suspended)
        stored->layers.of[LAYER_UNTIL_STOP] = NULL;

    bool is_inspected = mode == LAUNCH_INSPECT && !is_suspended;
    struct launch_order order = {
        .record = settings_apply(caller, stored, launch, lease->name, is_suspended, NULL, err),
        .root = launch->root,
        .boots = mode != LAUNCH_CREATE,
        .is_held =
            (mode == LAUNCH_THROWAWAY && !launch->spare) || mode == LAUNCH_HELD || is_inspected,
        .is_inspected = is_inspected,
        .quiet = caller_is_silent(caller),
        .spare = launch->spare,
        .container = launch->container,
        .secret_values = launch->secret_values};
    if (!order.record)
        return -1;

    const struct option_row *refit =
        is_suspended ? record_find_refit(caller->pool, stored, order.record) : NULL;
    if (refit)
        return error_of(
            err, ERROR_WRONG_STATE,
            "the sandbox %s is suspended with another --%s: `agentvm-kvm resume %s` first",
            lease->name, refit->name, lease->name);
    order.record->is_spare = launch->spare;
    if (mode == LAUNCH_UPDATE)
        return state_write_record(dir, order.record, err);
    if ((!stored && build_root(caller, &order, err) < 0) ||
        spawn_supervisor(caller, lease, err) < 0 ||
        connection_request(&lease->owner, &(struct request){REQUEST_LAUNCH, .launch = &order},
                           &(struct fd_list){2, {dir, *lock}}, err) < 0)
        return -1;
    fd_close(lock);
    if (launch->waits_for == LAUNCH_UNTIL_OFFERED && await_offer(caller, &lease->owner, err) < 0)
        return -1;
    if (launch->waits_for == LAUNCH_UNTIL_READY &&
        launch_await(caller, &lease->owner, lease, err) < 0)
        return -1;
    if (!order.is_held)
        connection_close(&lease->owner);
    return DONE;
}

static struct texts names_of_secrets(struct pool *pool, const struct options *options)
{
    struct texts names = {0};

    FOR_EACH (secret, options->spec.secrets)
        if (secret->name)
            APPEND(pool, &names, secret->name);
    return names;
}

/* By name. A running supervisor has the environment of its own start, which may lack them. */
static struct texts list_new_secrets(struct pool *pool, const struct record *before,
                                     const struct record *after)
{
    return names_of_secrets(pool, options_without(pool, layers_resolve(pool, &after->layers),
                                                  layers_resolve(pool, &before->layers)));
}

/* The supervisor owns the record, and makes the change again. It is not asked for nothing. */
static int extend_running(struct caller *caller, const struct launch *launch, const char *name,
                          int dir, struct error *err)
{
    struct pool *pool = caller->pool;
    const struct record *stored = state_read_record(pool, dir, name, err);
    struct change change;

    if (stored && !stored->kept && launch->mode != LAUNCH_UPDATE)
        return error_of(err, ERROR_WRONG_STATE, "%s is a throwaway sandbox: use exec to reach it",
                        name);
    if (!stored || launch->mode == LAUNCH_START)
        return stored ? DONE : -1;

    const struct record *wanted = settings_apply(caller, stored, launch, name, true, &change, err);
    if (!wanted)
        return -1;
    if (stored->format < RECORD_FORMAT &&
        options_difference(layers_resolve(pool, &stored->layers),
                           layers_resolve(pool, &wanted->layers), OPTION_SANDBOX, 0))
        return error_of(err, ERROR_WRONG_STATE,
                        "an earlier release runs the sandbox %s, and cannot take the change: "
                        "`agentvm-kvm stop %s` first",
                        name, name);

    struct texts secrets = list_new_secrets(pool, stored, wanted), values = {0};
    struct texts renewed = launch->mode == LAUNCH_UPDATE
                               ? names_of_secrets(pool, launch->change.flags)
                               : (struct texts){0};
    if (stored->format < RECORD_FORMAT ||
        (!renewed.count && strcmp(shape_print(&record_shape, stored, 0, pool),
                                  shape_print(&record_shape, wanted, 0, pool)) == 0))
        return DONE;

    struct texts named = texts_concat(pool, secrets, renewed);
    FOR_EACH (secret, named)
        if (getenv(secret))
            APPEND(pool, &values, pool_format(pool, "%s=%s", secret, getenv(secret)));
        else if (!texts_have(secrets, secret)) /* one that gains a host keeps its value */
            APPEND(pool, &values, secret);
    if (!connection_call(
            pool, name, &(struct request){REQUEST_EXTEND, .change = &change, .environment = values},
            err))
        return -1;
    if (secrets.count && launch->mode == LAUNCH_UPDATE)
        caller_notice(caller, "only commands that start from now on have the variable%s:%s",
                      secrets.count == 1 ? "" : "s", texts_join(pool, secrets, " ", ""));
    return DONE;
}

static int join_running(struct caller *caller, const struct launch *launch, struct lease *lease,
                        int dir, struct error *err)
{
    AUTO_DISCONNECT struct connection connection = CONNECTION_CLOSED;

    if (launch->mode == LAUNCH_THROWAWAY)
        return launch->container ? report_taken(lease->name, err) : AGAIN;
    if (connection_open_at(&connection, dir, lease->name, err) < 0)
        return err->code == ESRCH ? AGAIN : -1;
    if (launch->mode == LAUNCH_CREATE)
        return report_taken(lease->name, err);
    if (launch->mode == LAUNCH_UPDATE && state_has_memory(dir)) /* no need to wake it */
        return extend_running(caller, launch, lease->name, dir, err);
    if (connection_request(&connection, &(struct request){.kind = REQUEST_WAIT}, NULL, err) < 0)
        return -1;
    if (launch_await(caller, &connection, lease, err) < 0) /* it is ending: we get our own try */
        return err->code == ESRCH ? AGAIN : -1;
    if (launch->mode == LAUNCH_HELD)
        return error_of(err, ERROR_WRONG_STATE, "the sandbox %s is in use", lease->name);
    return launch->mode == LAUNCH_INSPECT ? DONE
                                          : extend_running(caller, launch, lease->name, dir, err);
}

/* Between opening the directory and locking it, another process may have removed it. */
static bool is_still_named(int dir, const char *path)
{
    struct stat opened, named;

    return fstat(dir, &opened) == 0 && stat(path, &named) == 0 && opened.st_ino == named.st_ino;
}

static int attempt(struct caller *caller, const struct launch *launch, struct lease *lease,
                   struct error *err)
{
    AUTO_POOL struct pool pool = {0};

    if (launch->mode == LAUNCH_THROWAWAY && !launch->container) {
        uint32_t number;

        if (getrandom(&number, sizeof(number), 0) < 0)
            return error_errno(err, "cannot name the sandbox");
        snprintf(lease->name, sizeof(lease->name), "run-%08x", number);
    }

    const char *path = state_path(&pool, lease->name, err);
    if (!path)
        return -1;

    AUTO_CLOSE int dir =
        needs_existing(launch->mode) ? state_open(lease->name, err) : file_open_dir(path, err);
    if (dir < 0)
        return -1;

    AUTO_CLOSE int lock = state_lock(dir, err);
    if (lock < 0 && err->code == EAGAIN)
        return join_running(caller, launch, lease, dir, err);
    if (!is_still_named(dir, path))
        return AGAIN;

    int result = lock < 0 ? -1 : start_stopped(caller, launch, lease, dir, &lock, err);
    if (result < 0 && lock >= 0 && faccessat(dir, STATE_RECORD, F_OK, 0) < 0 && errno == ENOENT)
        state_remove(lease->name, &(struct error){0}); /* what was begun of a new one */
    return result;
}

int launch_sandbox(struct caller *caller, const struct launch *launch, struct lease *lease,
                   struct error *err)
{
    int result;

    *lease = (struct lease){.mode = launch->mode, .owner = CONNECTION_CLOSED};
    if (launch->mode != LAUNCH_THROWAWAY || launch->container) {
        if (record_check_name(launch->name, err) < 0)
            return -1;
        snprintf(lease->name, sizeof(lease->name), "%s", launch->name);
    }
    if (launch->mode != LAUNCH_THROWAWAY && launch->mode != LAUNCH_INSPECT)
        review_prepare_run(caller->pool, launch->name);
    while ((result = attempt(caller, launch, lease, err)) == AGAIN)
        usleep(RETRY_US);
    if (result < 0)
        launch_release(lease, &(struct error){0});
    return result;
}

int launch_release(struct lease *lease, struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    const struct reply *last = NULL;
    struct error ignored;

    if (lease->owner.fd < 0)
        return 0;
    /* A kept one stays connected while it stops, and the connection's end tells that it has. */
    if (lease->mode != LAUNCH_THROWAWAY && lease->is_ready)
        connection_follow_up(&lease->owner, &(struct follow_up){.stop = true}, &ignored);
    else
        shutdown(lease->owner.fd, SHUT_WR);
    for (const struct reply *reply; (reply = connection_receive(&lease->owner, &pool, &ignored));)
        last = reply;
    connection_close(&lease->owner);
    /* A supervisor that was killed has not removed its directory. */
    if (lease->mode == LAUNCH_THROWAWAY &&
        (lease->supervisor <= 0 || spawn_wait(lease->supervisor)))
        state_remove(lease->name, &ignored);
    return last && last->unsynced ? error_set(err, "%s", last->error) : 0;
}

void launch_abandon(struct lease *lease)
{
    connection_close(&lease->owner);
}

int launch_kept(struct caller *caller, const struct launch *launch, struct error *err)
{
    AUTO_LEASE struct lease lease = LEASE_NONE;

    return launch_sandbox(caller, launch, &lease, err);
}

int launch_start(struct caller *caller, const char *name, struct error *err)
{
    return launch_kept(caller, &(struct launch){LAUNCH_START, .name = name}, err);
}

/* Even one whose supervisor has stayed: after an upgrade that one ends, and makes way. */
int launch_if_suspended(struct caller *caller, const char *name, struct error *err)
{
    AUTO_CLOSE int dir = state_open(name, err);

    if (dir < 0)
        return -1;
    return state_has_memory(dir) ? launch_start(caller, name, err) : 0;
}
