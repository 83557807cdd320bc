#include "oci/record.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "proto/shape.h"
#include "spec/state.h"

#define RECORD "container.json"
#define KEEPER "keeper"
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."

static const char *const places[] = {"HOME",           "AGENTVM_HOME",  "XDG_CONFIG_HOME",
                                     "XDG_STATE_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME",
                                     "XDG_RUNTIME_DIR"};

/* clang-format off */
static const struct shape stored_shape = SHAPE(oci_record,
    MEMBER(oci_record, bundle, "bundle", MEMBER_REQUIRED),
    MEMBER(oci_record, lower, "lower", MEMBER_REQUIRED),
    MEMBER(oci_record, sandbox, "sandbox", MEMBER_SPARSE),
    MEMBER(oci_record, secrets, "secrets", MEMBER_SPARSE),
    MEMBER(oci_record, environment, "environment", 0));
/* clang-format on */

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static const char *root_of(const struct invocation *invocation)
{
    return invocation->root
               ?: pool_format(invocation->pool, "%s/agentvm-oci",
                              variable("XDG_RUNTIME_DIR") ?: "/run");
}

static int check_id(const char *id, struct error *err)
{
    if (!*id || *id == '.' || strlen(id) > NAME_MAX || id[strspn(id, ID_CHARACTERS)])
        return error_usage(err, "'%.100s' cannot be a container's id: use letters, digits and _+-.",
                           id);
    return 0;
}

static void adopt_environment(const struct oci_record *record)
{
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        const char *value = texts_value(record->environment, places[i], '=');

        if (value)
            setenv(places[i], value, true);
        else
            unsetenv(places[i]);
    }
}

/* A daemon has neither a home nor a runtime directory, and gets root's usual ones. */
static struct texts choose_environment(struct pool *pool)
{
    struct texts environment = {0};

    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        if (variable(places[i]))
            APPEND(pool, &environment, pool_format(pool, "%s=%s", places[i], variable(places[i])));
    if (!variable("HOME") && geteuid() == 0)
        APPEND(pool, &environment, "HOME=/root");
    if (!variable("XDG_RUNTIME_DIR") && access("/run", W_OK) == 0)
        APPEND(pool, &environment, "XDG_RUNTIME_DIR=/run");
    return environment;
}

struct oci_record *oci_record_begin(const struct invocation *invocation, struct error *err)
{
    struct pool *pool = invocation->pool;
    const char *id = invocation->id, *root = root_of(invocation);
    AUTO_CLOSE int parent = check_id(id, err) < 0 ? -1 : file_open_dir(root, err);

    if (parent < 0)
        return NULL;
    if (mkdirat(parent, id, S_IRWXU) < 0)
        return AS_NULL(errno == EEXIST
                           ? error_of(err, ERROR_EXISTS, "container %s already exists", id)
                           : error_errno(err, "cannot make %s/%s", root, id));

    struct oci_record record = {
        .id = id,
        .path = pool_adopt(pool, realpath(pool_format(pool, "%s/%s", root, id), NULL)),
        .dir = openat(parent, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
        .environment = choose_environment(pool)};
    if (!record.path || flock(record.dir, LOCK_EX) < 0)
        return AS_NULL(error_errno(err, "cannot open %s/%s", root, id));
    adopt_environment(&record);
    return POOL_COPY(pool, record);
}

/* It need not outlast the host, as the container does not. */
int oci_record_store(const struct oci_record *record, struct error *err)
{
    AUTO_POOL struct pool pool = {0};

    return state_write_volatile(record->dir, RECORD, shape_print(&stored_shape, record, 0, &pool),
                                err);
}

struct oci_record *oci_record_open(const struct invocation *invocation, struct error *err)
{
    struct pool *pool = invocation->pool;
    const char *path = pool_format(pool, "%s/%s", root_of(invocation), invocation->id);

    if (check_id(invocation->id, err) < 0)
        return NULL;

    int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 && errno == ENOENT)
        return AS_NULL(
            error_of(err, ERROR_NOT_FOUND, "container %s does not exist", invocation->id));
    if (dir < 0)
        return AS_NULL(error_errno(err, "cannot open %s", path));

    struct oci_record *record = shape_load(&stored_shape, dir, RECORD, pool, err);
    if (record)
        adopt_environment(record);
    else
        record = pool_alloc(pool, sizeof(*record));
    record->id = invocation->id;
    record->path = path;
    record->dir = dir;
    return record;
}

bool oci_record_is_being_made(const struct oci_record *record)
{
    return flock(record->dir, LOCK_SH | LOCK_NB) < 0;
}

void oci_record_await(const struct oci_record *record)
{
    flock(record->dir, LOCK_SH);
}

/* A lock of this kind tells whose it is, and goes with its process. */
int oci_record_keep(const struct oci_record *record, struct error *err)
{
    int file = openat(record->dir, KEEPER, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);

    if (file < 0 || fcntl(file, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return error_errno(err, "cannot lock %s/" KEEPER, record->path);
    return 0;
}

pid_t oci_record_keeper(const struct oci_record *record)
{
    AUTO_CLOSE int file = openat(record->dir, KEEPER, O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK};

    return fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}
