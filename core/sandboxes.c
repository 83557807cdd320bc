#include "core/sandboxes.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/paths.h"
#include "core/history/history.h"
#include "spec/state.h"
#include "wire/connection.h"

#define STATUS_PATIENCE_S 10

/* clang-format off */
static const struct shape details_shape = SHAPE(details,
    MEMBER(details, kept, "kept", 0),
    MEMBER(details, created, "created", 0),
    MEMBER(details, spec.workspace, "workspace", 0),
    MEMBER(details, spec.image, "image", 0),
    MEMBER(details, image_digest, "image-digest", 0),
    MEMBER_AS(details, spec.labels, "labels", shape_pairs, 0),
    MEMBER(details, disk_used, "disk-used", 0),
    MEMBER(details, history_used, "history-used", MEMBER_SPARSE),
    MEMBER_AS(details, options, "options", options_shape, 0),
    MEMBER_AS(details, until_stop, "until-stop", options_shape, MEMBER_SPARSE),
    MEMBER_AS(details, command, "command", command_shape, MEMBER_SPARSE));

const struct shape description_shape = SHAPE(description,
    MEMBER(description, name, "name", 0),
    MEMBER_AS(description, status, NULL, status_shape, MEMBER_INLINE),
    MEMBER(description, error, "error", MEMBER_SPARSE),
    MEMBER_AS(description, details, NULL, details_shape, MEMBER_INLINE),
    MEMBER_AS(description, work, NULL, work_summary_shape, MEMBER_INLINE));
/* clang-format on */

int sandboxes_names(struct pool *pool, struct texts *names, struct error *err)
{
    const char *path = state_path(pool, "", err);

    return !path || (file_list(pool, AT_FDCWD, path, names, err) < 0 && err->code != ENOENT) ? -1
                                                                                             : 0;
}

const struct record *sandboxes_record(struct pool *pool, const char *name, struct error *err)
{
    AUTO_CLOSE int dir = state_open(name, err);
    struct record *record = dir < 0 ? NULL : state_read_record(pool, dir, name, err);

    if (!record || state_is_locked(dir) || state_has_memory(dir))
        return record;
    if (!record->kept)
        return AS_NULL(error_of(err, ERROR_NOT_FOUND, "the throwaway sandbox %s has ended", name));
    record->layers.of[LAYER_UNTIL_STOP] = NULL;
    return record;
}

bool sandboxes_is_running(const char *name)
{
    AUTO_CLOSE int dir = state_open(name, &(struct error){0});

    return dir >= 0 && state_is_locked(dir);
}

static struct status ask_status(struct pool *pool, int dir, const char *name)
{
    AUTO_DISCONNECT struct connection connection = CONNECTION_CLOSED;
    const struct timeval patience = {.tv_sec = STATUS_PATIENCE_S};
    const struct reply *reply = NULL;
    struct error err;

    if (!state_is_locked(dir)) {
        bool has_guest = state_has_memory(dir);

        return (struct status){has_guest ? SANDBOX_SUSPENDED : SANDBOX_STOPPED,
                               .jobs = jobs_load(pool, dir, has_guest)};
    }
    if (connection_open_at(&connection, dir, name, &err) < 0)
        return (struct status){.state = SANDBOX_STARTING};
    setsockopt(connection.fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    if (connection_request(&connection, &(struct request){.kind = REQUEST_STATUS}, NULL, &err) == 0)
        reply = connection_answer(&connection, pool, &err);
    return reply ? *reply->status
                 : (struct status){.state = err.code == EAGAIN ? SANDBOX_STUCK : SANDBOX_STOPPING};
}

struct description *sandboxes_describe(struct pool *pool, const char *name, bool with_work,
                                       struct error *err)
{
    static const struct status damaged = {.state = SANDBOX_DAMAGED};
    AUTO_CLOSE int dir = state_open(name, err);
    const struct record *record = dir < 0 ? NULL : sandboxes_record(pool, name, err);
    struct description description = {name, &damaged, .error = NULL};
    struct stat disk = {0};

    if (!record && (err->kind == ERROR_NOT_FOUND || err->kind == ERROR_USAGE))
        return NULL;
    if (!record) {
        description.error = pool_format(pool, "%s", err->text);
        return POOL_COPY(pool, description);
    }

    struct options *options = layers_resolve(pool, &record->layers);
    options->spec.env.count = 0;
    fstatat(dir, STATE_DISK, &disk, 0);
    description.status = POOL_COPY(pool, ask_status(pool, dir, name));
    description.details =
        POOL_COPY(pool, (struct details){
                            .kept = record->kept,
                            .created = record->created,
                            .disk_used = (uint64_t)disk.st_blocks * S_BLKSIZE,
                            .history_used = with_work && options->spec.workspace
                                                ? history_size(pool, options->spec.workspace)
                                                : 0,
                            .image_digest = record->image_digest,
                            .options = options,
                            .until_stop = record->layers.of[LAYER_UNTIL_STOP],
                            .spec = options->spec,
                            .command = record->command,
                        });
    if (with_work && work_summarize(pool, name, &description.work, err) < 0)
        return NULL;
    return POOL_COPY(pool, description);
}

static bool is_chosen(const struct description *description, const struct options *chosen)
{
    FOR_EACH (label, chosen->spec.labels)
        if (!description->details || !texts_have(description->details->spec.labels, label))
            return false;
    return !chosen->name || strcmp(chosen->name, description->name) == 0;
}

int sandboxes_list(struct pool *pool, const struct options *chosen, struct descriptions *list,
                   struct error *err)
{
    struct texts names = {0};

    if (sandboxes_names(pool, &names, err) < 0)
        return -1;
    FOR_EACH (name, names) {
        const struct description *description = sandboxes_describe(pool, name, false, err);

        if (description && (!chosen || is_chosen(description, chosen)))
            APPEND(pool, list, description);
    }
    return 0;
}

int sandboxes_of_directory(struct pool *pool, const char *path, bool exactly, struct texts *names,
                           struct error *err)
{
    struct texts all = {0};
    size_t best = exactly ? strlen(path) : 1;

    if (sandboxes_names(pool, &all, err) < 0)
        return -1;
    FOR_EACH (name, all) {
        const struct record *record = sandboxes_record(pool, name, err);
        const char *workspace =
            record && !record->is_spare ? record_spec(pool, record)->workspace : NULL;
        size_t depth = workspace && paths_is_within(path, workspace) ? strlen(workspace) : 0;

        if (depth > best)
            *names = (struct texts){0};
        if (depth >= best)
            APPEND(pool, names, name);
        best = MAX(best, depth);
    }
    return 0;
}

const char *sandboxes_here(struct pool *pool, struct error *err)
{
    const char *here = pool_adopt(pool, getcwd(NULL, 0));
    struct texts names = {0};

    if (sandboxes_of_directory(pool, here ?: "", false, &names, err) < 0)
        return NULL;
    if (names.count > 1)
        return AS_NULL(error_usage(err, "this directory has several sandboxes; name one of:%s",
                                   texts_join(pool, names, " ", "")));
    if (!names.count)
        return AS_NULL(
            error_of(err, ERROR_NOT_FOUND,
                     "this directory has no sandbox: name one that `agentvm-kvm list` shows"));
    return *names.items;
}
