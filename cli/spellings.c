#include "cli/spellings.h"

#include "base/text.h"

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/* SOURCE:GUEST[:FLAG,...]. Labels for SELinux and hints for macOS mean nothing to a share. */
static const char *translate_volume(struct pool *pool, const char *value, struct error *err)
{
    char *mount = pool_format(pool, "%s", value), *flags = strrchr(mount, ':');
    const char *mode = "";

    if (!flags || !strchr("/.~", *mount))
        return AS_NULL(error_usage(
            err,
            "'%s' is one of Docker's own volumes, and there are none here: write ./DIR:GUEST to "
            "share a directory, or give --name to keep the sandbox's disk",
            value));
    if (flags[1] == '/')
        return mount;
    *flags++ = '\0';
    for (const char *flag; (flag = strsep(&flags, ","));) {
        if (strcmp(flag, "ro") == 0)
            mode = ":ro";
        else if (!texts_have(TEXTS("rw", "z", "Z", "cached", "delegated", "consistent"), flag))
            return value; /* which --mount refuses */
    }
    return pool_format(pool, "%s%s", mount, mode);
}

static const char *translate_network(struct pool *pool, const char *value, struct error *err)
{
    (void)pool;
    if (strcmp(value, "host") == 0)
        return AS_NULL(error_usage(err, "a sandbox has a network of its own: -p PORT leads into "
                                        "it, and --host-port PORT out to the host's loopback"));
    if (strcmp(value, "bridge") == 0 || strcmp(value, "default") == 0)
        return AS_NULL(error_usage(err, "a sandbox is behind a NAT already: --allow HOST opens a "
                                        "host, and --net open all public ones"));
    return value;
}

#define IS_ROOT "a sandbox has a kernel of its own, in which root may do anything: leave it out"
#define NO_TAG "an image gets its name from `image import FILE NAME` or `image build -t NAME`"
#define NO_PUSH "images stay on this machine, and `agentvm-kvm image export` writes a root as a tar"
#define AS_JSON "--json prints all fields"
#define FIXED_GRACE "`stop` gives processes 5 s, and `kill` none"
#define SIGNALS "`agentvm-kvm exec NAME kill -s SIGNAL PID` signals a process"
#define UNDATED "the log has no dates, and --tail N gives its end"

/* clang-format off */
const struct spelling command_spellings[] = {
    {"ls", "list"},
    {"unpause", "resume"},
    {"port", "forward list"},
    {"images", "image list"},
    {"image ls", "image list"},
    {"rmi", "image remove"},
    {"image rm", "image remove"},
    {"build", "image build"},
    {"pull", "image pull"},
    {"import", "image import"},
    {"export", "image export"},
    {"snapshot ls", "snapshot list"},
    {"snapshot rm", "snapshot remove"},
    {"net ls", "net list"},
    {"net rm", "net remove"},
    {"forward ls", "forward list"},
    {"forward rm", "forward remove"},
    {"mount rm", "mount remove"},
    {"container", .advice = "leave that word out, as in `agentvm-kvm ps`"},
    {"tag", .advice = NO_TAG},
    {"image tag", .advice = NO_TAG},
    {"push", .advice = NO_PUSH},
    {"image push", .advice = NO_PUSH},
    {"image inspect", .advice = "`agentvm-kvm image list --json` describes the images"},
    {"commit", .advice = "`agentvm-kvm image export NAME | agentvm-kvm image import - IMAGE` makes an image of a sandbox"},
    {"load", .advice = "`agentvm-kvm image import FILE` stores what `docker save` wrote"},
    {"save", .advice = "`agentvm-kvm image export NAME` writes a sandbox's root, and `snapshot save` keeps its state"},
    {"login", .advice = "pulls use the logins in ~/.docker/config.json, and `agentvm-kvm agent login` is for agents"},
    {"network", .advice = "`agentvm-kvm net` changes a sandbox's firewall"},
    {"volume", .advice = "--mount shares a directory, and --name keeps a sandbox's own disk"},
    {"system", .advice = "`agentvm-kvm prune` and `agentvm-kvm image prune` free space"},
    {"info", .advice = "`agentvm-kvm doctor` checks this machine"},
    {"top", .advice = "`agentvm-kvm exec NAME ps ax` lists a sandbox's processes"},
    {"stats", .advice = "`agentvm-kvm status NAME` describes a sandbox"},
    {"wait", .advice = "`agentvm-kvm events NAME` tells when a job or the sandbox ends"},
    {"rename", .advice = "`agentvm-kvm fork NAME NEW` makes a copy under another name"},
    {"compose", .advice = "Docker's own can start sandboxes, through the OCI runtime: see engines.md in the manual"},
    {NULL},
};

const struct spelling option_spellings[] = {
    {"-v", "mount", .translate = translate_volume},
    {"--volume", "mount", .translate = translate_volume},
    {"--network", "net", .translate = translate_network},
    {"-f", "follow"},
    {"-f", "file"},
    {"-t", "tag"},
    {"--privileged", .advice = IS_ROOT},
    {"--cap-add", .advice = IS_ROOT},
    {"--security-opt", .advice = IS_ROOT},
    {"--init", .advice = "every sandbox has an init that reaps and passes signals on: leave it out"},
    {"--platform", .advice = "guests are linux/amd64: leave it out"},
    {"--pull", .advice = "`agentvm-kvm pull IMAGE` fetches the newest"},
    {"--format", .advice = AS_JSON},
    {"-f", .advice = AS_JSON, .of = "inspect"},
    {"-f", .advice = "nothing is asked, so leave it out", .of = "prune,image prune"},
    {"-f", .advice = "first `rm` the sandboxes that stand on the image", .of = "image remove"},
    {"-v", .advice = "a sandbox's disk always goes with it: leave it out", .of = "rm"},
    {"-a", .advice = "`agentvm-kvm logs -f NAME` follows its main command", .of = "start"},
    {"-t", .advice = FIXED_GRACE, .of = "stop,restart"},
    {"--time", .advice = FIXED_GRACE},
    {"-t", .advice = UNDATED, .of = "logs"},
    {"--since", .advice = UNDATED, .of = "logs"},
    {"--timestamps", .advice = UNDATED},
    {"--shm-size", .advice = "/dev/shm can take half of --memory"},
    {"--ulimit", .advice = "root in the guest can raise any limit, with `ulimit`"},
    {"--dns", .advice = "the guest's names are looked up with the host's settings"},
    {"--filter", .advice = "--label KEY=VALUE and --name choose sandboxes"},
    {"--hostname", .advice = "the guest has the sandbox's name, which --name sets"},
    {"--add-host", .advice = "--host-port PORT shows a port of the host on the guest's loopback"},
    {"--expose", .advice = "-p PORT forwards a port"},
    {"--publish-all", .advice = "-p 0:PORT forwards a port that is picked for you"},
    {"-P", .advice = "-p 0:PORT forwards a port that is picked for you"},
    {"--read-only", .advice = "a run's root is thrown away, and --workspace-mode ro protects the workspace"},
    {"--tmpfs", .advice = "--on-start 'mount -t tmpfs tmpfs DIR' mounts one"},
    {"--restart", .advice = "nothing starts a sandbox by itself: run `agentvm-kvm start NAME` from a service"},
    {"--signal", .advice = SIGNALS},
    {"-s", .advice = SIGNALS, .of = "kill,stop"},
    {"--gpus", .advice = "a guest has no GPU"},
    {"--device", .advice = "a guest gets none of the host's devices"},
    {NULL},
};
/* clang-format on */

const char *spellings_of(struct pool *pool, const struct spelling *table, const char *ours)
{
    struct texts found = {0};

    FOR_SPELLINGS (row, table)
        if (text_equals(row->ours, ours))
            APPEND(pool, &found, row->theirs);
    return texts_join(pool, found, ", ", "");
}
