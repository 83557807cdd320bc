#include "guest-init/ready.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest-init/configure.h"
#include "guest-init/preload.h"
#include "guest-init/root.h"
#include "proto/link.h"

/* Reads as 1 if a snapshot is wanted, and takes it inside a write. Other kernels lack it. */
#define READY_FILE "/sys/kernel/ready"
#define PRELOAD_MEMORY_MIN (192 * MIB) /* a clone never gets back what that takes */

/*
 * The snapshot is kept only if what the mount changes still waits in memory: see
 * supervisor/machine_disk.h. A disk with no share of the dirty pages is written after 5 s, not 30.
 */
static bool mount_ahead(void)
{
    AUTO_CLOSE int share = open("/sys/block/vdb/bdi/min_ratio", O_WRONLY | O_CLOEXEC);

    fd_write_all(share, "10", 2);
    return configure_ahead();
}

static void preload(int ready, const char *root_path)
{
    AUTO_CLOSE int root = open(root_path, O_PATH | O_CLOEXEC);

    preload_names(root);
    fd_write_all(ready, "fence", strlen("fence")); /* keeps the files apart from what is written */
    preload_files(root);
}

void ready_pass(void)
{
    AUTO_CLOSE int ready = open(READY_FILE, O_RDWR | O_CLOEXEC);
    char wanted;

    if (ready < 0 || read(ready, &wanted, 1) != 1 || wanted != '1')
        return;

    bool has_new_disk = getenv(LINK_NEW_DISK_VARIABLE);
    if (has_new_disk && !mount_ahead())
        return; /* the start fails, with the reason, once the supervisor is there to hear it */
    if ((uint64_t)get_phys_pages() * (uint64_t)getpagesize() >= PRELOAD_MEMORY_MIN)
        preload(ready, has_new_disk ? "/" : ROOT_IMAGE);
    fd_write_all(ready, "save", strlen("save"));
}
