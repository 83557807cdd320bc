/*
 * It is the bundle's own, with the stub for its process. The mounts stay, for an engine that copies
 * files looks into the stub's mount namespace, and they leave their mount points in the root.
 */
#include "oci/lower_config.h"

#include <linux/major.h>

#include "base/text.h"
#include "oci/stub.h"
#include "proto/credentials.h"
#include "proto/json.h"

#define KVM_MINOR 232

static json_t *process_for_stub(const struct bundle *bundle)
{
    const struct oci_user *user = bundle->process->user ?: &(struct oci_user){0};
    const int64_t *score = bundle->process->oom_score;

    /* Without a HOME, the lower runtime would read the root's /etc/passwd. */
    return json_pack("{s[ss*] s[s] so s{sIsI} s{} sb so*}", "args", STUB_PATH,
                     bundle_is_pod_holder(bundle) ? STUB_HOLD : NULL, "env", "HOME=/", "cwd",
                     json_from_bytes(bundle->process->cwd), "user", "uid", (json_int_t)user->uid,
                     "gid", (json_int_t)user->gid, "capabilities", "noNewPrivileges", true,
                     "oomScoreAdj", score ? json_integer(*score) : NULL);
}

static json_t *mount_of(const char *destination, const char *type, const char *source,
                        const char *option)
{
    return json_pack("{ss ss so s[sss]}", "destination", destination, "type", type, "source",
                     json_from_bytes(source), "options", "nosuid", "nodev", option);
}

/* Ours come last, so that none of the bundle's covers them. */
static json_t *mounts_for_stub(const struct bundle *bundle, const struct plan *plan,
                               const char *stub)
{
    json_t *mounts = json_array(), *program = mount_of(STUB_PATH, "bind", stub, "bind");

    for (size_t i = 0; i < bundle->mounts.count; i++) {
        const struct oci_mount *given = bundle->mounts.items[i];
        json_t *json = json_array_get(json_object_get(bundle->json, "mounts"), i);

        if (bundle_is_bind(given))
            json_object_set_new(json, "source", json_from_bytes(given->source));
        if (!plan_is_kernels(given->destination))
            json_array_append(mounts, json);
    }
    json_array_append_new(json_object_get(program, "options"), json_string("ro"));
    if (plan->secret_names.count)
        json_array_append_new(mounts, mount_of(CREDENTIALS_DIR, "tmpfs", "tmpfs", "size=4k"));
    json_array_append_new(mounts, mount_of("/proc", "proc", "proc", "noexec"));
    json_array_append_new(mounts, mount_of("/sys", "tmpfs", "tmpfs", "size=4k"));
    json_array_append_new(mounts,
                          json_pack("{ss ss ss s[ss]}", "destination", "/dev", "type", "tmpfs",
                                    "source", "tmpfs", "options", "nosuid", "size=64k"));
    json_array_append_new(mounts, program);
    return mounts;
}

/* The guest counts the container's memory and processes. Here ours are counted too. */
static void adjust_resources(json_t *resources, const struct plan *plan)
{
    json_t *unified = json_object_get(resources, "unified"),
           *devices = json_object_get(resources, "devices");
    json_t *memory = json_object_get(resources, "memory");
    json_int_t limit = json_get_number(memory, "limit"), swap = json_get_number(memory, "swap");
    json_int_t ours = (json_int_t)plan->host_memory;

    json_object_del(resources, "pids");
    FOR_EACH (name, TEXTS("memory.max", "memory.high", "pids.max"))
        json_object_del(unified, name);
    if (ours)
        json_object_set_new(
            resources, "memory",
            json_pack("{sI so*}", "limit", ours, "swap",
                      !swap ? NULL : json_integer(swap < 0 ? swap : ours + MAX(swap - limit, 0))));
    if (json_array_size(devices))
        json_array_append_new(devices,
                              json_pack("{sb ss si si ss}", "allow", true, "type", "c", "major",
                                        MISC_MAJOR, "minor", KVM_MINOR, "access", "rw"));
}

const char *lower_config(struct pool *pool, const struct bundle *bundle, const struct plan *plan,
                         const char *stub)
{
    json_t *config = bundle->json, *linux_part = json_object_get(config, "linux");

    json_object_set_new(config, "process", process_for_stub(bundle));
    json_object_set_new(config, "mounts", mounts_for_stub(bundle, plan, stub));
    json_object_set_new(json_object_get(config, "root"), "path",
                        json_from_bytes(bundle->root->path));
    FOR_EACH (name, TEXTS("seccomp", "devices", "maskedPaths", "readonlyPaths", "personality"))
        json_object_del(linux_part, name);
    adjust_resources(json_object_get(linux_part, "resources"), plan);
    return pool_adopt(pool, json_to_text(config, JSON_COMPACT));
}
