#include "guest-init/defaults.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "guest-init/copy.h"
#include "guest-init/root.h"

static const struct {
    const char *path, *value;
} settings[] = {
    /* As in a container of Docker's: any user may bind port 80, and ping. */
    {"/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"},
    {"/proc/sys/net/ipv4/ping_group_range", "0 2147483647"},
    /* The kernel's own follow from the memory, and are too few for a large project or for Kind. */
    {"/proc/sys/fs/inotify/max_user_watches", "1048576"},
    {"/proc/sys/fs/inotify/max_user_instances", "8192"},
    /* As in Debian 13. Elasticsearch does not start with the kernel's own. */
    {"/proc/sys/vm/max_map_count", "1048576"},
    /* It would wake an idle guest twice a second. */
    {"/proc/sys/vm/compaction_proactiveness", "0"},
};

static const char *const open_devices[] = {"/dev/fuse", "/dev/net/tun", "/dev/kvm"};

/* An image's packages have made their directories there, and nothing will make them again. */
static void fill_run(void)
{
    AUTO_CLOSE int from =
        openat(root_image(), "run", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int to = open("/run", O_PATH | O_CLOEXEC);
    struct error err;

    if (from >= 0 && copy_entries(from, to, &err) < 0)
        log_line("cannot copy the image's /run: %s", err.text);
    if (mkdir("/run/lock", 0) == 0)
        chmod("/run/lock", 01777);
}

void defaults_apply(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
        AUTO_CLOSE int fd = open(settings[i].path, O_WRONLY | O_CLOEXEC);

        fd_write_all(fd, settings[i].value, strlen(settings[i].value));
    }
    for (size_t i = 0; i < ARRAY_SIZE(open_devices); i++)
        chmod(open_devices[i], 0666);
    fill_run();
}
