/* `create`: plans the container, has the lower runtime make it, and leaves the keeper beside it. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/hash.h"
#include "core/engines.h"
#include "core/launch.h"
#include "oci/attend.h"
#include "oci/detach.h"
#include "oci/lower.h"
#include "oci/place.h"
#include "oci/process.h"

struct keeper {
    struct detachment detachment;
    struct attendance attendance;
    struct oci_record *record;
    struct plan plan;
    struct command *command;
    pid_t stub;
    struct lease lease;
};

static int make_plan(struct pool *pool, const struct bundle *bundle, struct keeper *keeper,
                     struct error *err)
{
    static plan_step *const steps[] = {plan_annotation, plan_resources, plan_mounts, plan_filter};
    const struct oci_item *network = bundle_namespace(bundle, "network");
    struct plan *plan = &keeper->plan;

    plan->container =
        (struct container){.hostname = bundle->hostname,
                           .domainname = bundle->domainname,
                           .masked_paths = bundle->linux_part->masked_paths,
                           .read_only_paths = bundle->linux_part->read_only_paths,
                           .sysctls = bundle->linux_part->sysctls,
                           .owns_network = network && !(network->path && *network->path)};
    APPEND(pool, &plan->options.spec.labels, pool_format(pool, "container=%s", keeper->record->id));
    for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
        if (steps[i](pool, bundle, plan, err) < 0)
            return -1;
    if (!(keeper->command = process_plan(pool, bundle->process, plan->secret_names, err)))
        return -1;
    keeper->command->first = true;
    return 0;
}

/* The sandbox gets none of the engine's variables, such as its proxy. */
static void leave_engine(const struct keeper *keeper)
{
    const int64_t *score = keeper->command->privileges->oom_score;
    AUTO_FREE char *text = must_format("%" PRId64, score ? *score : 0);

    clearenv();
    FOR_EACH (variable, keeper->record->environment)
        putenv((char *)variable);
    file_set(AT_FDCWD, "/proc/self/oom_score_adj", text);
    close(keeper->record->dir); /* with `create`'s lock */
}

static int start_sandbox(struct detachment *detachment, struct error *err)
{
    struct keeper *keeper = container_of(detachment, struct keeper, detachment);
    struct container *container = &keeper->plan.container;
    static char hostname[HOST_NAME_MAX + 1];

    if (oci_record_keep(keeper->record, err) < 0)
        return -1;
    leave_engine(keeper);
    if (chdir("/") < 0 || place_join(keeper->stub, err) < 0)
        return -1;
    gethostname(hostname, sizeof(hostname));
    container->hostname = hostname;

    struct launch launch = {LAUNCH_THROWAWAY, keeper->record->sandbox,
                            .change.flags = &keeper->plan.options, .container = container,
                            .secret_values = keeper->plan.secret_values};
    if (launch_sandbox(keeper->attendance.caller, &launch, &keeper->lease, err) < 0)
        return -1;
    if (attend_start(&keeper->attendance, keeper->lease.name, keeper->command, err) == 0)
        return 0;
    launch_release(&keeper->lease, &(struct error){0});
    return -1;
}

/* The sandbox goes before the stub, so that an engine which sees the end finds the ports free. */
static int keep(struct detachment *detachment)
{
    struct keeper *keeper = container_of(detachment, struct keeper, detachment);
    struct outcome outcome = attend(&keeper->attendance);

    launch_release(&keeper->lease, &(struct error){0});
    if (outcome.out_of_memory)
        place_run_out_of_memory(detachment->cgroup);
    fd_write_all(keeper->attendance.stub, &(uint8_t){(uint8_t)outcome.status}, 1);
    return EXIT_SUCCESS;
}

/* An id may be long, and be used under another --root too. */
static const char *name_sandbox(struct pool *pool, const struct oci_record *record)
{
    uint64_t hash = hash_bytes(HASH_START, record->path, strlen(record->path));

    return pool_format(pool, "oci-%.*s-%08x", (int)MIN(strcspn(record->id, "+"), 12), record->id,
                       (uint32_t)(hash >> 32));
}

static int create(const struct invocation *invocation, struct oci_record *record, struct error *err)
{
    struct pool *pool = invocation->pool;
    struct keeper keeper = {{.prepare = start_sandbox, .serve = keep},
                            {.caller = invocation->caller},
                            .record = record};
    const struct bundle *bundle = bundle_load(pool, invocation->bundle ?: ".", err);
    int ends[2];

    if (!bundle || make_plan(pool, bundle, &keeper, err) < 0 ||
        !(record->lower = engines_find_lower(pool, err)))
        return -1;
    record->bundle = bundle->path;
    record->secrets = keeper.plan.secret_names;
    record->sandbox = bundle_is_pod_holder(bundle) ? NULL : name_sandbox(pool, record);
    if (oci_record_store(record, err) < 0 || place_prepare(err) < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");
    keeper.stub = lower_create(invocation, record, bundle, &keeper.plan, ends[1], err);
    close(ends[1]);
    if (keeper.stub < 0)
        return -1;

    AUTO_CLOSE int cgroup = place_open_cgroup(keeper.stub);
    keeper.attendance.stub = ends[0];
    keeper.detachment.cgroup = cgroup;
    keeper.detachment.terminal = keeper.command->terminal;
    if (record->sandbox && detach(invocation, &keeper.detachment, err) < 0)
        return -1;
    return detach_tell_pid(invocation, keeper.stub, err);
}

int oci_create(const struct invocation *invocation, struct error *err)
{
    struct oci_record *record = oci_record_begin(invocation, err);
    struct invocation forced = *invocation;

    if (!record)
        return -1;
    if (create(invocation, record, err) == 0)
        return EXIT_SUCCESS;
    close(record->dir);
    forced.force = true;
    oci_delete(&forced, &(struct error){0});
    return -1;
}
