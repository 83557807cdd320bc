#include "oci/process.h"

#include <sys/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define DEFAULT_UMASK 022
#define ID_MAX (UINT32_MAX - 1)

#define LIMIT(name) [RLIMIT_##name] = "RLIMIT_" #name
static const char *const limit_names[RLIMIT_NLIMITS] = {
    LIMIT(AS),      LIMIT(CORE),     LIMIT(CPU),   LIMIT(DATA),       LIMIT(FSIZE), LIMIT(LOCKS),
    LIMIT(MEMLOCK), LIMIT(MSGQUEUE), LIMIT(NICE),  LIMIT(NOFILE),     LIMIT(NPROC), LIMIT(RSS),
    LIMIT(RTPRIO),  LIMIT(RTTIME),   LIMIT(STACK), LIMIT(SIGPENDING),
};

/* The specification has an unknown name passed over. */
static uint64_t mask_of(struct texts names)
{
    uint64_t mask = 0;
    cap_value_t number;

    FOR_EACH (name, names)
        if (cap_from_name(name, &number) == 0 && number < 63)
            mask |= BIT(number);
    return mask;
}

static int add_limit(struct pool *pool, struct privileges *privileges,
                     const struct oci_rlimit *given, struct error *err)
{
    struct resource_limit limit = {0, given->soft, given->hard};

    while (limit.resource < RLIMIT_NLIMITS && strcmp(limit_names[limit.resource], given->type) != 0)
        limit.resource++;
    if (limit.resource == RLIMIT_NLIMITS)
        return error_usage(err, "\"rlimits\": there is no %s", given->type);
    APPEND(pool, &privileges->limits, POOL_COPY(pool, limit));
    return 0;
}

static struct privileges *plan_privileges(struct pool *pool, const struct oci_process *process,
                                          struct error *err)
{
    const struct oci_capabilities *sets = process->capabilities ?: &(struct oci_capabilities){0};
    const struct oci_user *user = process->user ?: &(struct oci_user){0};
    struct privileges privileges = {
        .uid = user->uid,
        .gid = user->gid,
        .umask = user->umask ? (uint64_t)*user->umask & ACCESSPERMS : DEFAULT_UMASK,
        .bounding = mask_of(sets->bounding),
        .effective = mask_of(sets->effective),
        .permitted = mask_of(sets->permitted),
        .inheritable = mask_of(sets->inheritable),
        .ambient = mask_of(sets->ambient),
        .oom_score = process->oom_score,
        .no_new_privileges = process->no_new_privileges,
    };
    uint64_t highest = MAX(user->uid, user->gid);

    FOR_EACH (group, user->groups) {
        highest = MAX(highest, (uint64_t)*group);
        APPEND(pool, &privileges.groups, group);
    }
    if (highest > ID_MAX)
        return AS_NULL(error_usage(err, "\"user\" has an id that is out of range"));
    FOR_EACH (limit, process->rlimits)
        if (add_limit(pool, &privileges, limit, err) < 0)
            return NULL;
    return POOL_COPY(pool, privileges);
}

struct command *process_plan(struct pool *pool, const struct oci_process *process,
                             struct texts secrets, struct error *err)
{
    const struct oci_box *size = process->console_size ?: &(struct oci_box){0};
    struct terminal terminal = {.rows = size->height, .columns = size->width};
    struct command command = {.argv = process->args,
                              .workdir = process->cwd,
                              .terminal = process->terminal ? POOL_COPY(pool, terminal) : NULL,
                              .privileges = plan_privileges(pool, process, err)};

    FOR_EACH (variable, process->env)
        if (!texts_have(secrets, pool_format(pool, "%.*s", (int)strcspn(variable, "="), variable)))
            APPEND(pool, &command.env, variable);
    return command.privileges ? POOL_COPY(pool, command) : NULL;
}
