#include "oci/bundle.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"

#define CONFIG_MAX (16 * MIB)

/* clang-format off */
static const struct shape user_shape = SHAPE(oci_user,
    MEMBER(oci_user, uid, "uid", 0),
    MEMBER(oci_user, gid, "gid", 0),
    MEMBER_AS(oci_user, umask, "umask", shape_integer, 0),
    MEMBER_AS(oci_user, groups, "additionalGids", shape_integer, MEMBER_LIST));

static const struct shape capabilities_shape = SHAPE(oci_capabilities,
    MEMBER(oci_capabilities, bounding, "bounding", 0),
    MEMBER(oci_capabilities, effective, "effective", 0),
    MEMBER(oci_capabilities, permitted, "permitted", 0),
    MEMBER(oci_capabilities, inheritable, "inheritable", 0),
    MEMBER(oci_capabilities, ambient, "ambient", 0));

static const struct shape rlimit_shape = SHAPE(oci_rlimit,
    MEMBER(oci_rlimit, type, "type", MEMBER_REQUIRED),
    MEMBER_AS(oci_rlimit, soft, "soft", shape_bits, MEMBER_REQUIRED),
    MEMBER_AS(oci_rlimit, hard, "hard", shape_bits, MEMBER_REQUIRED));

static const struct shape box_shape = SHAPE(oci_box,
    MEMBER(oci_box, height, "height", 0),
    MEMBER(oci_box, width, "width", 0));

static const struct shape process_shape = SHAPE(oci_process,
    MEMBER(oci_process, terminal, "terminal", 0),
    MEMBER(oci_process, no_new_privileges, "noNewPrivileges", 0),
    MEMBER_AS(oci_process, console_size, "consoleSize", box_shape, 0),
    MEMBER_AS(oci_process, user, "user", user_shape, 0),
    MEMBER(oci_process, args, "args", MEMBER_REQUIRED),
    MEMBER(oci_process, env, "env", 0),
    MEMBER(oci_process, cwd, "cwd", MEMBER_REQUIRED),
    MEMBER_AS(oci_process, capabilities, "capabilities", capabilities_shape, 0),
    MEMBER_AS(oci_process, rlimits, "rlimits", rlimit_shape, MEMBER_LIST),
    MEMBER_AS(oci_process, oom_score, "oomScoreAdj", shape_integer, 0));

static const struct shape root_shape = SHAPE(oci_root,
    MEMBER(oci_root, path, "path", MEMBER_REQUIRED),
    MEMBER(oci_root, read_only, "readonly", 0));

static const struct shape mount_shape = SHAPE(oci_mount,
    MEMBER(oci_mount, destination, "destination", MEMBER_REQUIRED),
    MEMBER(oci_mount, type, "type", 0),
    MEMBER(oci_mount, source, "source", 0),
    MEMBER(oci_mount, options, "options", 0));

static const struct shape item_shape = SHAPE(oci_item,
    MEMBER(oci_item, type, "type", MEMBER_REQUIRED),
    MEMBER(oci_item, path, "path", 0));

static const struct shape controller_shape = SHAPE(oci_controller,
    MEMBER_AS(oci_controller, limit, "limit", shape_bits, 0),
    MEMBER_AS(oci_controller, quota, "quota", shape_bits, 0),
    MEMBER_AS(oci_controller, period, "period", shape_bits, 0),
    MEMBER(oci_controller, cpus, "cpus", 0));

static const struct shape resources_shape = SHAPE(oci_resources,
    MEMBER_AS(oci_resources, memory, "memory", controller_shape, 0),
    MEMBER_AS(oci_resources, cpu, "cpu", controller_shape, 0),
    MEMBER_AS(oci_resources, pids, "pids", controller_shape, 0),
    MEMBER_AS(oci_resources, unified, "unified", shape_pairs, 0));

static const struct shape linux_shape = SHAPE(oci_linux,
    MEMBER_AS(oci_linux, namespaces, "namespaces", item_shape, MEMBER_LIST),
    MEMBER_AS(oci_linux, devices, "devices", item_shape, MEMBER_LIST),
    MEMBER_AS(oci_linux, resources, "resources", resources_shape, 0),
    MEMBER_AS(oci_linux, sysctls, "sysctl", shape_pairs, 0),
    MEMBER(oci_linux, masked_paths, "maskedPaths", 0),
    MEMBER(oci_linux, read_only_paths, "readonlyPaths", 0));

static const struct shape bundle_shape = SHAPE(bundle,
    MEMBER(bundle, version, "ociVersion", MEMBER_REQUIRED),
    MEMBER(bundle, hostname, "hostname", 0),
    MEMBER(bundle, domainname, "domainname", 0),
    MEMBER_AS(bundle, root, "root", root_shape, MEMBER_REQUIRED),
    MEMBER_AS(bundle, process, "process", process_shape, MEMBER_REQUIRED),
    MEMBER_AS(bundle, mounts, "mounts", mount_shape, MEMBER_LIST),
    MEMBER_AS(bundle, annotations, "annotations", shape_pairs, 0),
    MEMBER_AS(bundle, linux_part, "linux", linux_shape, MEMBER_REQUIRED));
/* clang-format on */

/*
 * "Unlimited" is written as 2^64 - 1, which jansson refuses. Such a number becomes the negative one
 * with the same bits, in place: it has 19 digits or more, and that has no more with its sign.
 */
static void fold_large_numbers(char *text)
{
    for (char *at = text; *at; at++) {
        if (*at == '"') {
            for (at++; *at && *at != '"'; at += at[0] == '\\' && at[1] ? 2 : 1)
                continue;
            at -= !*at;
        } else if (isdigit(*at)) {
            char *end, folded[24];
            uint64_t number = strtoull(at, &end, 10);
            int width = (int)(end - at);

            if (number > INT64_MAX && width < (int)sizeof(folded) &&
                snprintf(folded, sizeof(folded), "%*" PRId64, width, (int64_t)number) == width)
                memcpy(at, folded, (size_t)width);
            at = end - 1;
        }
    }
}

static json_t *load_json(const char *path, struct error *err)
{
    AUTO_FREE char *text = file_read_text(AT_FDCWD, path, CONFIG_MAX, err);
    json_error_t problem;

    if (!text)
        return NULL;
    fold_large_numbers(text);

    json_t *json = json_loads(text, 0, &problem);
    if (!json)
        error_usage(err, "%s is not JSON: line %d: %s", path, problem.line, problem.text);
    return json;
}

static int check_process(const struct oci_process *process, struct error *err)
{
    if (!process->args.count || !**process->args.items)
        return error_usage(err, "\"args\" names no command");
    if (*process->cwd != '/')
        return error_usage(err, "\"cwd\" must be an absolute path");
    FOR_EACH (variable, process->env)
        if (*variable == '=' || !strchr(variable, '='))
            return error_usage(err, "\"env\" has an item that is not NAME=VALUE");
    return 0;
}

struct oci_process *bundle_load_process(struct pool *pool, const char *path, const char *key,
                                        struct error *err)
{
    json_auto_t *json = load_json(path, err);

    if (!json)
        return NULL;

    struct oci_process *process =
        shape_read(&process_shape, key ? json_object_get(json, key) : json, pool, err);
    if (!process || check_process(process, err) < 0)
        return AS_NULL(error_wrap(err, "%s", path));
    return process;
}

const struct oci_item *bundle_namespace(const struct bundle *bundle, const char *type)
{
    FOR_EACH (item, bundle->linux_part->namespaces)
        if (strcmp(item->type, type) == 0)
            return item;
    return NULL;
}

bool bundle_is_bind(const struct oci_mount *mount)
{
    return text_equals(mount->type, "bind") || texts_have(mount->options, "bind") ||
           texts_have(mount->options, "rbind");
}

/* Podman marks its own only for `kube play`, but always runs the same in it. */
bool bundle_is_pod_holder(const struct bundle *bundle)
{
    struct texts args = bundle->process->args;

    return (args.count == 2 && text_equals(args.items[0], "/catatonit") &&
            text_equals(args.items[1], "-P")) ||
           texts_have(bundle->annotations, "io.kubernetes.cri.container-type=sandbox") ||
           texts_have(bundle->annotations, "io.kubernetes.cri-o.ContainerType=sandbox");
}

static int refuse(const char *what, struct error *err)
{
    return error_of(err, ERROR_REFUSED,
                    "a container in a VM cannot have %s: run this one under crun or runc", what);
}

static int check_possible(const struct bundle *bundle, struct error *err)
{
    const struct oci_item *pid = bundle_namespace(bundle, "pid");
    const struct oci_item *mount = bundle_namespace(bundle, "mount");
    const json_t *hooks = json_object_get(bundle->json, "hooks");

    if (!pid)
        return refuse("the host's PID namespace", err);
    if (pid->path && *pid->path)
        return refuse("another container's PID namespace", err);
    if (!mount || (mount->path && *mount->path))
        return refuse("a mount namespace that is not its own", err);
    if (!bundle_namespace(bundle, "ipc"))
        return refuse("the host's IPC namespace", err);
    if (json_array_size(json_object_get(hooks, "startContainer")))
        return refuse("a startContainer hook, which would run a program of its root on the host",
                      err);
    if (json_object_size(json_object_get(json_object_get(bundle->json, "linux"), "netDevices")))
        return refuse("a network device of the host's", err);
    return 0;
}

static const char *absolute(struct pool *pool, const struct bundle *bundle, const char *path)
{
    return *path == '/' ? path : pool_format(pool, "%s/%s", bundle->path, path);
}

struct bundle *bundle_load(struct pool *pool, const char *directory, struct error *err)
{
    const char *path = pool_adopt(pool, realpath(directory, NULL));

    if (!path)
        return AS_NULL(error_errno(err, "cannot open the bundle %s", directory));

    const char *config = pool_format(pool, "%s/" BUNDLE_CONFIG, path);
    json_t *json = load_json(config, err);
    if (!json)
        return NULL;

    struct bundle *bundle = shape_read(&bundle_shape, json, pool, err);
    if (!bundle || check_process(bundle->process, err) < 0)
        return AS_NULL(error_wrap(err, "%s", config));
    if (!text_begins(bundle->version, "1."))
        return AS_NULL(error_usage(err, "%s is for version %s of the specification, and not for 1",
                                   config, bundle->version));
    bundle->path = path;
    bundle->json = json;
    bundle->root->path = absolute(pool, bundle, bundle->root->path);
    FOR_EACH (mount, bundle->mounts)
        if (bundle_is_bind(mount))
            mount->source = absolute(pool, bundle, mount->source ?: "");
    return check_possible(bundle, err) < 0 ? NULL : bundle;
}
