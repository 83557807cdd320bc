/*
 * A value lives in this process and in the helper, which gets it over a socket. The helper starts
 * with the first connection that needs it, and again if it has ended. A stored value does not pass
 * through here: the helper asks agentvm-keys, which starts and ends with it.
 */
#include "supervisor/net/secrets.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/certificates.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "base/text.h"
#include "proto/keys.h"
#include "proto/proxy.h"
#include "spec/state.h"

#define RETIRED_MAX 4 /* helpers of earlier changes, which serve only their old connections */
#define KEY_BEGINS "-----BEGIN PRIVATE KEY"

/* A secret, for one of its hosts. */
struct bound_secret {
    const struct secret *secret;
    const char *host;
    uint64_t port;
    const char *value, *placeholder; /* NULL for one that is stored */
};

struct retired_helper {
    pid_t pid;
    int channel;
};

/* clang-format off */
static const struct shape entry_shape = SHAPE(bound_secret,
    MEMBER_AS(bound_secret, secret, NULL, secret_object_shape, MEMBER_INLINE),
    MEMBER(bound_secret, host, "host", 0),
    MEMBER(bound_secret, port, "port", 0),
    MEMBER(bound_secret, value, "value", MEMBER_SPARSE),
    MEMBER(bound_secret, placeholder, "placeholder", MEMBER_SPARSE));

static const struct shape setup_shape = SHAPE(secret_store,
    MEMBER_AS(secret_store, entries, "secrets", entry_shape, MEMBER_LIST),
    MEMBER(secret_store, without_landlock, "without-landlock", 0));
/* clang-format on */

/* The file is where `agent login` leaves a value, for starts from any terminal. */
static char *read_value(const struct spec *spec, const char *name, struct error *err)
{
    const char *exported = texts_value(spec->secret_values, name, '=') ?: getenv(name);

    if (exported && *exported)
        return must_format("%s", exported);

    AUTO_FREE char *relative = must_format("secrets/%s", name);
    AUTO_FREE char *path = paths_user(PATHS_STATE, relative, err);
    char *value = path ? file_read(AT_FDCWD, path, SECRET_SIZE_MAX, NULL, err) : NULL;
    if (!value && path && err->code == ENOENT)
        error_set(err,
                  "the secret %s has no value: export it, put it in %s, or drop it from a kept "
                  "sandbox with `agentvm-kvm update --remove secret=%s`",
                  name, path, name);
    return value;
}

/* A runner's key was given its hosts by a base URL, so under another it may be another party's. */
static int check_expected(struct pool *pool, const struct secret *secret, struct error *err)
{
    FOR_EACH (pair, secret->expects) {
        const char *variable = pool_format(pool, "%.*s", (int)strcspn(pair, "="), pair);

        if (strcmp(getenv(variable) ?: "", strchr(pair, '=') + 1) != 0)
            return error_of(err, ERROR_REFUSED,
                            "%s has changed since %s was bound to %s: start the sandbox with "
                            "`agentvm-kvm agent`",
                            variable, secret->name, secret->hosts);
    }
    return 0;
}

static int take_value(struct secret_store *store, const struct spec *spec,
                      struct bound_secret *entry, struct error *err)
{
    struct pool *pool = &store->pool;
    const char *name = entry->secret->name;
    char *raw = check_expected(pool, entry->secret, err) < 0 ? NULL : read_value(spec, name, err);

    if (!raw)
        return -1;
    entry->value = text_trim(pool_adopt(pool, raw));
    if (!secret_fits_in_header(entry->value))
        return error_usage(err,
                           "the secret %s cannot go in a header: it must be one line of ASCII, "
                           "of up to %d KiB",
                           name, (int)(SECRET_SIZE_MAX / KIB));
    if (!texts_value(store->placeholders, name, '=')) {
        AUTO_FREE char *made =
            secret_placeholder(entry->value, (uint64_t)arc4random() << 32 | arc4random());

        APPEND(pool, &store->placeholders, pool_format(pool, "%s=%s", name, made));
    }
    entry->placeholder = texts_value(store->placeholders, name, '=');
    return 0;
}

/* The helper needs no variable but the one that names the trusted certificates. */
static pid_t start_helper(const char *job, const int *fds, unsigned count, struct error *err)
{
    const char *trusted = getenv(CERTIFICATES_VARIABLE);
    AUTO_FREE char *variable = trusted ? must_format(CERTIFICATES_VARIABLE "=%s", trusted) : NULL;
    AUTO_FREE char *program = paths_part("agentvm-proxy", err);
    struct spawn spawn = {(const char *[]){program, job, NULL}, (const char *[]){variable, NULL},
                          fds, count, .new_session = true};

    return program ? spawn_start(&spawn, err) : -1;
}

static int make_authority(struct secret_store *store, struct error *err)
{
    const char *draft = STATE_AUTHORITY ".new";
    AUTO_CLOSE int fd =
        openat(store->directory, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_errno(err, "cannot write %s", draft);
    pid_t pid = start_helper("make-authority", (int[]){-1, fd, STDERR_FILENO}, 3, err);
    if (pid < 0)
        return -1;
    if (spawn_wait(pid) != 0)
        return error_set(err, "agentvm-proxy could not make the sandbox's certificate authority");
    if (renameat(store->directory, draft, store->directory, STATE_AUTHORITY) < 0)
        return error_errno(err, "cannot write " STATE_AUTHORITY);
    return 0;
}

/* Leaves the certificate without the key. A crash may have emptied the file: it is not synced. */
static bool read_authority(struct secret_store *store, struct error *err)
{
    free(store->authority);
    store->authority = file_read(store->directory, STATE_AUTHORITY, 64 * KIB, NULL, err);
    char *key = store->authority ? strstr(store->authority, KEY_BEGINS) : NULL;

    if (key)
        explicit_bzero(key, strlen(key));
    else if (store->authority)
        error_set(err, STATE_AUTHORITY " holds no key");
    return key;
}

static int add_secret(struct secret_store *store, const struct spec *spec,
                      const struct secret *secret, struct error *err)
{
    struct pool *pool = &store->pool;
    struct bound_secret entry = {.secret = secret};
    struct servers servers = {0};

    if (secret_servers(pool, secret->hosts, &servers, err) < 0 ||
        (!secret->file && take_value(store, spec, &entry, err) < 0))
        return -1;
    FOR_EACH (server, servers) {
        entry.host = server->host;
        entry.port = server->port;
        APPEND(pool, &store->entries, POOL_COPY(pool, entry));
    }
    if (secret->name)
        APPEND(pool, &store->variables,
               pool_format(pool, "%s=%s", secret->name, entry.placeholder ?: secret->placeholder));
    return 0;
}

int secrets_open(struct secret_store *store, const struct spec *spec, int dir, struct error *err)
{
    store->directory = dir;
    store->channel = -1;
    store->without_landlock = spec->without_landlock;
    if (!spec->secrets.count)
        return 0;
    FOR_EACH (secret, spec->secrets)
        if (add_secret(store, spec, secret, err) < 0)
            return -1;
    FOR_EACH (secret, spec->secrets)
        if (secret->name && !spec->container)
            unsetenv(secret->name);
    /* The helper would say so only in the log, at the first connection. */
    if (!certificates_find(err))
        return error_wrap(err, "cannot verify the servers that get a secret");

    store->setup = shape_print(&setup_shape, store, JSON_COMPACT, &store->pool);
    if (strlen(store->setup) > PROXY_SETUP_MAX)
        return error_usage(err, "the secrets, counted once for each host, exceed %d KiB",
                           (int)(PROXY_SETUP_MAX / KIB));
    return read_authority(store, err) ||
                   (make_authority(store, err) == 0 && read_authority(store, err))
               ? 0
               : -1;
}

int secrets_prepare(struct secret_store *next, const struct secret_store *store,
                    const struct spec *spec, struct texts variables, struct error *err)
{
    struct pool *pool = &next->pool;
    struct spec own = {.without_landlock = spec->without_landlock};
    struct texts known = texts_concat(pool, (struct texts){0}, variables);

    FOR_EACH (entry, store->entries)
        if (entry->value && !texts_value(known, entry->secret->name, '=') &&
            !texts_have(variables, entry->secret->name))
            APPEND(pool, &known, pool_format(pool, "%s=%s", entry->secret->name, entry->value));
    FOR_EACH (placeholder, store->placeholders)
        APPEND(pool, &next->placeholders, pool_format(pool, "%s", placeholder));
    FOR_EACH (secret, spec->secrets) { /* the store outlasts the settings */
        json_auto_t *written = shape_write(&secret_object_shape, secret);
        const struct secret *copy = shape_read(&secret_object_shape, written, pool, err);

        if (!copy)
            return -1;
        APPEND(pool, &own.secrets, copy);
    }
    own.secret_values = known;
    return secrets_open(next, &own, store->directory, err);
}

void secrets_discard(struct secret_store *next)
{
    free(next->authority);
    pool_free(&next->pool);
}

static bool has_all_of(const struct secret_store *next, const struct secret_store *store)
{
    FOR_EACH (old, store->entries) {
        bool has_it = false;

        FOR_EACH (new, next->entries)
            has_it |=
                !strcmp(old->host, new->host) &&
                old->port == new->port &&text_equals(old->placeholder ?: old->secret->placeholder,
                                                     new->placeholder ?: new->secret->placeholder);
        if (!has_it)
            return false;
    }
    return true;
}

static void end_helper(struct retired_helper helper)
{
    kill(helper.pid, SIGKILL);
    spawn_wait(helper.pid);
    close(helper.channel);
}

/* One more secret must not cut off an answer that an agent is waiting for. */
void secrets_replace(struct secret_store *store, struct secret_store *next)
{
    bool keeps_connections = has_all_of(next, store);

    next->key_reader = store->key_reader;
    if (text_equals(next->setup, store->setup)) {
        next->helper = store->helper;
        next->channel = store->channel;
    } else if (store->helper > 0) {
        APPEND(&store->pool, &store->retired,
               POOL_COPY(&store->pool, (struct retired_helper){store->helper, store->channel}));
    }
    size_t left = store->retired.count;
    FOR_EACH (helper, store->retired) {
        if (left-- <= RETIRED_MAX && keeps_connections)
            APPEND(&next->pool, &next->retired, POOL_COPY(&next->pool, *helper));
        else
            end_helper(*helper);
    }
    secrets_discard(store);
    *store = *next;
}

/* Port 0 finds the host on any port. */
static bool have(const struct secret_store *store, const char *host, uint16_t port)
{
    FOR_EACH (entry, store->entries)
        if (!strcmp(entry->host, host) && (!port || !entry->port || entry->port == port))
            return true;
    return false;
}

bool secrets_have_name(const struct secret_store *store, const char *name)
{
    return have(store, name, 0);
}

static bool find_server(const struct secret_store *store, const struct remote *remote,
                        struct proxy_connection *server)
{
    *server = (struct proxy_connection){.port = remote->port};
    if (remote->name && have(store, remote->name, remote->port))
        memcpy(server->host, remote->name, strlen(remote->name));
    else
        address_format(remote->address, server->host);
    return have(store, server->host, remote->port);
}

bool secrets_apply_to(const struct secret_store *store, const struct remote *remote)
{
    struct proxy_connection server;

    return store->authority && remote->protocol == RULE_TCP && find_server(store, remote, &server);
}

static bool helper_runs(const struct secret_store *store)
{
    return store->helper > 0 && waitpid(store->helper, NULL, WNOHANG) == 0;
}

static bool any_is_stored(const struct secret_store *store)
{
    FOR_EACH (entry, store->entries)
        if (entry->secret->file)
            return true;
    return false;
}

/* Returns the proxy's end of its channel. It gets our environment, for the host's own proxy. */
static int start_key_reader(struct secret_store *store, struct error *err)
{
    AUTO_FREE char *program = paths_part("agentvm-keys", err);
    int ends[2];

    if (store->key_reader > 0)
        waitpid(store->key_reader, NULL, WNOHANG);
    if (!program)
        return -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start agentvm-keys");

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    struct spawn spawn = {(const char *[]){program, NULL}, NULL,
                          (int[]){-1, -1, STDERR_FILENO, theirs}, KEYS_CHANNEL_FD + 1,
                          .new_session = true};
    if (fd_send(ours, store->setup, strlen(store->setup), NULL, 0, MSG_DONTWAIT) < 0)
        return error_errno(err, "cannot give agentvm-keys its list");
    store->key_reader = spawn_start(&spawn, err);
    return store->key_reader < 0 ? -1 : fd_take(&ours);
}

static int start_serving(struct secret_store *store, struct error *err)
{
    AUTO_CLOSE int keys = openat(store->directory, STATE_AUTHORITY, O_RDONLY | O_CLOEXEC);
    int ends[2];

    store->helper = 0;
    fd_close(&store->channel);
    if (keys < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start agentvm-proxy");
    AUTO_CLOSE int theirs = ends[1];
    store->channel = ends[0];
    /* By default it holds fewer connections than may arrive while the helper starts. */
    setsockopt(store->channel, SOL_SOCKET, SO_SNDBUF, &(int){512 * KIB}, sizeof(int));
    if (fd_send(store->channel, store->setup, strlen(store->setup), NULL, 0, MSG_DONTWAIT) < 0)
        return error_errno(err, "cannot give agentvm-proxy its secrets");

    AUTO_CLOSE int stored = -1;
    if (any_is_stored(store) && (stored = start_key_reader(store, err)) < 0)
        return -1;
    store->helper = start_helper("serve", (int[]){keys, -1, STDERR_FILENO, theirs, stored},
                                 PROXY_KEYS_FD + 1, err);
    return store->helper < 0 ? -1 : 0;
}

static int hand_over(struct secret_store *store, const struct remote *remote, int server,
                     struct error *err)
{
    struct proxy_connection connection;
    int ends[2];

    if (!helper_runs(store) && start_serving(store, err) < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket for agentvm-proxy");

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    find_server(store, remote, &connection);
    if (fd_send(store->channel, &connection, sizeof(connection), (int[]){theirs, server}, 2,
                MSG_DONTWAIT) < 0)
        return error_errno(err, "cannot hand a connection to agentvm-proxy");
    return fd_take(&ours);
}

int secrets_intercept(struct secret_store *store, const struct remote *remote, int server)
{
    struct error err;
    int socket = hand_over(store, remote, server, &err);

    if (socket < 0)
        log_limited("%s", err.text);
    return socket;
}
