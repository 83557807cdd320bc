/*
 * The bundle's seccomp profile, which is for the container's processes in the guest and not for
 * ours. Compiling an engine's default takes longer than starting the VM, so filters are cached.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <seccomp.h>
#include <sys/mman.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/paths.h"
#include "base/text.h"
#include "oci/plan.h"
#include "proto/json.h"

#define FILTER_MAX (64 * KIB) /* the kernel takes 4,096 steps */
#define ARGUMENTS 6

struct condition {
    uint64_t index, value, value_two;
    unsigned comparison;
};

struct rule_set {
    struct texts names;
    const char *action;
    const int64_t *code;
    struct LIST_OF(const struct condition) conditions;
};

struct profile {
    const char *action;
    const int64_t *code;
    struct texts architectures;
    struct LIST_OF(const struct rule_set) sets;
};

/* In the order of enum scmp_compare, from SCMP_CMP_NE. */
static const char *const comparisons[] = {"SCMP_CMP_NE",        "SCMP_CMP_LT", "SCMP_CMP_LE",
                                          "SCMP_CMP_EQ",        "SCMP_CMP_GE", "SCMP_CMP_GT",
                                          "SCMP_CMP_MASKED_EQ", NULL};
static const struct shape comparison_shape = SHAPE_OF_WORDS(comparisons);

/* clang-format off */
static const struct shape condition_shape = SHAPE(condition,
    MEMBER(condition, index, "index", MEMBER_REQUIRED),
    MEMBER_AS(condition, value, "value", shape_bits, 0),
    MEMBER_AS(condition, value_two, "valueTwo", shape_bits, 0),
    MEMBER_AS(condition, comparison, "op", comparison_shape, MEMBER_REQUIRED));

static const struct shape set_shape = SHAPE(rule_set,
    MEMBER(rule_set, names, "names", MEMBER_REQUIRED),
    MEMBER(rule_set, action, "action", MEMBER_REQUIRED),
    MEMBER_AS(rule_set, code, "errnoRet", shape_integer, 0),
    MEMBER_AS(rule_set, conditions, "args", condition_shape, MEMBER_LIST));

static const struct shape profile_shape = SHAPE(profile,
    MEMBER(profile, action, "defaultAction", MEMBER_REQUIRED),
    MEMBER_AS(profile, code, "defaultErrnoRet", shape_integer, 0),
    MEMBER(profile, architectures, "architectures", 0),
    MEMBER_AS(profile, sets, "syscalls", set_shape, MEMBER_LIST));
/* clang-format on */

static int read_action(const char *name, const int64_t *code, uint32_t *action, struct error *err)
{
    uint32_t number = code ? (uint32_t)*code : EPERM;
    const struct {
        const char *name;
        uint32_t value;
    } actions[] = {
        {"SCMP_ACT_ALLOW", SCMP_ACT_ALLOW}, {"SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(number)},
        {"SCMP_ACT_KILL", SCMP_ACT_KILL},   {"SCMP_ACT_KILL_THREAD", SCMP_ACT_KILL_THREAD},
        {"SCMP_ACT_TRAP", SCMP_ACT_TRAP},   {"SCMP_ACT_KILL_PROCESS", SCMP_ACT_KILL_PROCESS},
        {"SCMP_ACT_LOG", SCMP_ACT_LOG},     {"SCMP_ACT_TRACE", SCMP_ACT_TRACE(number)},
    };

    for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
        if (strcmp(actions[i].name, name) == 0) {
            *action = actions[i].value;
            return 0;
        }
    }
    return error_of(err, ERROR_REFUSED, "a container in a VM cannot have the action %s", name);
}

/* Conditions must all hold; but where two are about one argument, any may. */
static int add_rule(scmp_filter_ctx filter, uint32_t action, int call, const struct rule_set *set)
{
    AUTO_FREE struct scmp_arg_cmp *all = must_alloc((set->conditions.count + 1) * sizeof(*all));
    unsigned count = 0, seen = 0;
    bool repeats = false;

    FOR_EACH (given, set->conditions) {
        if (given->index >= ARGUMENTS)
            return -EINVAL;
        repeats |= seen & BIT(given->index);
        seen |= BIT(given->index);
        all[count++] =
            (struct scmp_arg_cmp){(unsigned)given->index, SCMP_CMP_NE + given->comparison,
                                  given->value, given->value_two};
    }
    if (!repeats)
        return seccomp_rule_add_array(filter, action, call, count, all);

    int result = 0;
    while (count && result == 0)
        result = seccomp_rule_add_array(filter, action, call, 1, &all[--count]);
    return result;
}

static int add_rules(scmp_filter_ctx filter, const struct profile *profile, uint32_t otherwise,
                     struct error *err)
{
    uint32_t action;

    if (texts_have(profile->architectures, "SCMP_ARCH_X86")) /* the guest's kernel has no x32 */
        seccomp_arch_add(filter, SCMP_ARCH_X86);
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    FOR_EACH (set, profile->sets) {
        if (read_action(set->action, set->code, &action, err) < 0)
            return -1;
        FOR_EACH (name, set->names) {
            int call = seccomp_syscall_resolve_name(name);
            int result = call == __NR_SCMP_ERROR || action == otherwise
                             ? 0
                             : add_rule(filter, action, call, set);

            if (result < 0 && result != -EEXIST)
                return error_code(err, -result, "the rule for %s", name);
        }
    }
    return 0;
}

static char *compile(struct pool *pool, const json_t *json, struct error *err)
{
    const struct profile *profile = shape_read(&profile_shape, json, pool, err);
    AUTO_CLOSE int file = memfd_create("filter", MFD_CLOEXEC);
    uint32_t otherwise;
    size_t size;

    if (!profile || read_action(profile->action, profile->code, &otherwise, err) < 0)
        return NULL;

    scmp_filter_ctx filter = seccomp_init(otherwise);
    int result = add_rules(filter, profile, otherwise, err);
    if (result == 0 && (result = seccomp_export_bpf(filter, file)) < 0)
        error_code(err, -result, "cannot compile it");
    seccomp_release(filter);

    AUTO_FREE char *steps =
        result < 0 ? NULL : file_read(AT_FDCWD, fd_path(file).text, FILTER_MAX, &size, err);
    return steps ? base64url_encode(steps, size) : NULL;
}

int plan_filter(struct pool *pool, const struct bundle *bundle, struct plan *plan,
                struct error *err)
{
    const json_t *json = json_object_get(json_object_get(bundle->json, "linux"), "seccomp");

    if (!json || json_is_null(json))
        return 0;

    AUTO_FREE char *text = json_to_text(json, JSON_COMPACT | JSON_ENCODE_ANY);
    AUTO_CLOSE int cache = paths_open_user(PATHS_RUNTIME, "filters/" AGENTVM_VERSION, err);
    const char *name = pool_format(pool, "%016" PRIx64, hash_bytes(HASH_START, text, strlen(text)));
    char *filter = file_read(cache, name, 2 * FILTER_MAX, NULL, err);

    if (!filter && (filter = compile(pool, json, err)))
        file_replace(cache, name, filter, strlen(filter), err);
    plan->container.seccomp = pool_adopt(pool, filter);
    return filter ? 0 : error_wrap(err, "the seccomp profile");
}
