#include "guest-init/container.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "guest-init/container_network.h"
#include "guest-init/namespaces.h"
#include "guest-init/root.h"

#define CGROUPS "/sys/fs/cgroup"
#define CGROUP CGROUPS "/container"

static struct pool pool;
static const struct container *container;

static char *name_of(const char *pair)
{
    return pool_format(&pool, "%.*s", (int)strcspn(pair, "="), pair);
}

static int make_cgroup(struct error *err)
{
    if (file_set(AT_FDCWD, CGROUPS "/cgroup.subtree_control", "+memory +pids +cpu") < 0 ||
        mkdir(CGROUP, 0755) < 0)
        return error_errno(err, "cannot make the container's cgroup");
    FOR_EACH (pair, container->limits)
        if (file_set(AT_FDCWD, pool_format(&pool, CGROUP "/%s", name_of(pair)),
                     strchr(pair, '=') + 1) < 0)
            return error_errno(err, "cannot set %s in the guest's cgroup", pair);
    return 0;
}

static int set_sysctls(struct error *err)
{
    FOR_EACH (pair, container->sysctls) {
        char *name = name_of(pair);

        /* Where the first separator is a slash, a dot is part of a name. */
        for (char *at = name[strcspn(name, "./")] == '.' ? name : ""; (at = strchr(at, '.'));)
            *at = '/';
        if (file_set(AT_FDCWD, pool_format(&pool, "/proc/sys/%s", name), strchr(pair, '=') + 1) < 0)
            return error_errno(err, "cannot set the sysctl %s in the guest", pair);
    }
    return 0;
}

int container_configure(const json_t *configuration, struct error *err)
{
    const json_t *description = json_object_get(configuration, "container");

    if (!description || container)
        return 0;
    if (!(container = shape_read(&container_shape, description, &pool, err)))
        return -1;

    const char *domain = container->domainname;
    if (sethostname(container->hostname, strlen(container->hostname)) < 0 ||
        (domain && setdomainname(domain, strlen(domain)) < 0))
        return error_errno(err, "cannot set the container's host name");
    if (mknod(CONTAINER_RESOLVER, S_IFREG | 0644, 0) < 0)
        return error_errno(err, "cannot make " CONTAINER_RESOLVER);
    return make_cgroup(err) < 0 ? -1 : set_sysctls(err);
}

const struct container *container_get(void)
{
    return container;
}

int container_open_cgroup(void)
{
    return namespaces_first() ? namespaces_open_cgroup() : open(CGROUP, O_PATH | O_CLOEXEC);
}

int container_begin(struct link *link, const struct link_frame *frame, struct error *err)
{
    json_auto_t *json = json_loadb(frame->payload, frame->header.length, 0, NULL);
    const struct container_network *network =
        shape_read(&container_network_shape, json, &pool, err);

    if (!network)
        return -1;
    if (file_set(AT_FDCWD, CONTAINER_RESOLVER, network->resolver) < 0)
        return error_errno(err, "cannot write " CONTAINER_RESOLVER);
    if (container_network_connect(link, network, container->owns_network, err) < 0)
        return -1;
    kill(namespaces_first(), SIGCONT);
    return 0;
}

bool container_ran_out_of_memory(void)
{
    AUTO_FREE char *events =
        file_read(AT_FDCWD, CGROUP "/memory.events", KIB, NULL, &(struct error){0});

    return events && !strstr(events, "\noom_kill 0\n");
}
