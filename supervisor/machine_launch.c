#include "supervisor/machine_launch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/limits.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "proto/devices.h"
#include "proto/link.h"
#include "supervisor/machine_disk.h"

/*
 * Whoever runs in the guest is root there, so write-protecting its kernel buys nothing, and costs
 * RCU barriers. No device needs bounce buffers, and there is no PIT to check the timers against.
 * Nobody has asked for a dummy0.
 * Docker's old start script would move the controllers to cgroup v1, out of everyone else's reach.
 * The guest's KVM is to stay off until it has a VM: see vcpu_state_save.
 */
#define COMMAND_LINE                                                                               \
    "console=ttyS0 quiet panic=-1 rodata=off swiotlb=noforce no_timer_check "                      \
    "dummy.numdummies=0 cgroup_no_v1=all kvm.enable_virt_at_load=0"

/* For the device processes alone: their program, and their end of each vhost-user socket. */
struct device_parts {
    int backends[VMM_DEVICES];
    char *program;
};

static void close_device_parts(struct device_parts *parts)
{
    for (int i = 0; i < VMM_DEVICES; i++)
        fd_close(&parts->backends[i]);
    free(parts->program);
}

static int make_pair(int type, int *ours, int *theirs, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");
    *ours = ends[0];
    *theirs = ends[1];
    return 0;
}

static int check_size(const struct machine_config *config, struct error *err)
{
    if (config->spec->cpus < 1 || config->spec->cpus > VMM_CPUS_MAX)
        return error_set(err, "--cpus must be from 1 to %d", VMM_CPUS_MAX);
    if (config->spec->memory < VMM_MEMORY_MIN || config->spec->memory > VMM_MEMORY_MAX)
        return error_set(err, "--memory must be from %luM to %luG", VMM_MEMORY_MIN / MIB,
                         VMM_MEMORY_MAX / GIB);
    return 0;
}

/* Under either limit a start would hang, or the guest's writes would fail later. */
static int check_limits(const struct machine_config *config, struct error *err)
{
    struct stat disk;

    if (fstat(config->disk, &disk) < 0)
        return error_errno(err, "cannot examine the sandbox's disk");
    if (limits_check_file("the sandbox's disk", (uint64_t)disk.st_size, err) < 0 ||
        limits_check_file("the guest's memory", config->spec->memory, err) < 0)
        return -1;
    return limits_check_descriptors(err);
}

static int choose_vmm(struct machine_launch *launch, enum accel accel, struct device_parts *parts,
                      struct error *err)
{
    if (accel != ACCEL_EMULATE)
        launch->vmm_fds[VMM_FD_KVM] = vmm_open_kvm(accel == ACCEL_KVM ? err : &launch->why_not);
    launch->emulated = launch->vmm_fds[VMM_FD_KVM] < 0;
    if (launch->emulated && accel == ACCEL_KVM)
        return error_wrap(err, "--accel kvm");
    launch->vmm.name = launch->emulated ? "agentvm-emulator" : "agentvm-vmm";
    launch->vmm_program = paths_part(launch->vmm.name, err);
    parts->program = paths_part(launch->devices.name, err);
    return launch->vmm_program && parts->program ? 0 : -1;
}

static int open_files(struct machine_launch *launch, const char *kernel, struct error *err)
{
    AUTO_FREE char *initramfs = paths_part("initramfs", err);

    launch->kernel = kernel ? must_format("%s", kernel) : paths_part("vmlinux", err);
    if (!launch->kernel || !initramfs)
        return -1;
    launch->vmm_fds[VMM_FD_KERNEL] = open(launch->kernel, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (launch->vmm_fds[VMM_FD_KERNEL] < 0)
        return error_errno(err, "cannot open the kernel %s", launch->kernel);
    launch->vmm_fds[VMM_FD_INITRAMFS] = open(initramfs, O_RDONLY | O_CLOEXEC);
    if (launch->vmm_fds[VMM_FD_INITRAMFS] < 0)
        return error_errno(err, "cannot open %s", initramfs);
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
            return error_errno(err, "cannot make a pipe");
        *(stream == STDOUT_FILENO ? &launch->console : &launch->messages) = ends[0];
        launch->vmm_fds[stream] = ends[1];
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
    }
    return 0;
}

static void find_working_set(struct machine_launch *launch)
{
    struct stat snapshot;

    if (fstat(launch->vmm_fds[VMM_FD_SNAPSHOT], &snapshot) < 0)
        return;
    launch->start_snapshot = snapshot.st_ino;
    launch->working_set = launch->cache;
    machine_cache_add_file(&launch->working_set, &snapshot);
    launch->vmm_fds[VMM_FD_WORKING_SET] = machine_cache_find(&launch->working_set);
    launch->lacks_working_set = launch->vmm_fds[VMM_FD_WORKING_SET] < 0;
}

static void allow_mount_ahead(struct machine_launch *launch, int disk)
{
    char superblock[MACHINE_DISK_SUPERBLOCK_SIZE];

    if (!machine_disk_identify(disk, superblock) ||
        (launch->new_disk = fcntl(disk, F_DUPFD_CLOEXEC, 0)) < 0)
        return;
    machine_cache_add(&launch->cache, superblock, sizeof(superblock));
    strcpy(launch->setup.command_line, COMMAND_LINE " " LINK_NEW_DISK_VARIABLE "=1");
}

/* A run that cannot use the cache only starts more slowly. */
static void find_start_snapshot(struct machine_launch *launch, const struct machine_config *config,
                                const struct device_parts *parts)
{
    struct machine_cache *cache = &launch->cache;
    struct vmm_setup *setup = &launch->setup;
    struct stat files[5], disk;
    struct error ignored;

    if (fstat(launch->vmm_fds[VMM_FD_KERNEL], &files[0]) < 0 ||
        fstat(launch->vmm_fds[VMM_FD_INITRAMFS], &files[1]) < 0 ||
        fstat(config->image, &files[2]) < 0 || stat(launch->vmm_program, &files[3]) < 0 ||
        stat(parts->program, &files[4]) < 0 || fstat(config->disk, &disk) < 0 ||
        machine_cache_open(cache, &ignored) < 0)
        return;

    uint64_t shape[] = {setup->cpus, setup->memory, (uint64_t)disk.st_size, config->throwaway,
                        setup->nested};
    if (config->throwaway)
        allow_mount_ahead(launch, config->disk);
    machine_cache_add(cache, shape, sizeof(shape));
    machine_cache_add(cache, setup->command_line, sizeof(setup->command_line));
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        machine_cache_add_file(cache, &files[i]);
    launch->vmm_fds[VMM_FD_SNAPSHOT] = machine_cache_find(cache);
    find_working_set(launch);
    setup->start = VMM_RESTORE_OR_PREPARE;
}

/* Its socket already holds what it needs to begin, so that it never waits for us. */
static int spawn(struct machine_process *process, const char *path, const int *fds, unsigned count,
                 struct error *err)
{
    struct spawn spawn = {.argv = (const char *[]){process->name, NULL},
                          .program = path,
                          .env = (const char *[]){NULL},
                          .fds = fds,
                          .fd_count = count,
                          .new_session = true};
    pid_t pid = spawn_start(&spawn, err);

    process->pid = MAX(pid, 0);
    return pid < 0 ? -1 : 0;
}

static int connect_devices(struct machine_launch *launch, struct device_parts *parts,
                           struct error *err)
{
    for (int i = 0; i < VMM_DEVICES; i++)
        if (make_pair(SOCK_STREAM, &launch->vmm_fds[VMM_FD_DEVICES + i], &parts->backends[i], err) <
            0)
            return -1;
    return 0;
}

static int start_vmm(struct machine_launch *launch, struct error *err)
{
    struct machine_process *vmm = &launch->vmm;
    int *control = &launch->vmm_fds[VMM_FD_CONTROL];

    if (make_pair(SOCK_SEQPACKET, &vmm->socket, control, err) < 0)
        return -1;
    if (fd_send(vmm->socket, &launch->setup, sizeof(launch->setup), NULL, 0, 0) < 0)
        return error_errno(err, "cannot describe the machine");

    int result = spawn(vmm, launch->vmm_program, launch->vmm_fds, VMM_FDS, err);
    fd_close(control);
    return result;
}

struct device_order {
    struct devices_attach attach;
    int fd;
    struct machine_process *process;
};

static int start_device_process(const struct machine_launch *launch,
                                struct machine_process *process,
                                const struct device_order orders[VMM_DEVICES],
                                const struct device_parts *parts, struct error *err)
{
    AUTO_CLOSE int setup = -1;

    if (make_pair(SOCK_SEQPACKET, &process->socket, &setup, err) < 0)
        return -1;
    for (int i = 0; i < VMM_DEVICES; i++)
        if (orders[i].process == process &&
            fd_send(process->socket, &orders[i].attach, sizeof(orders[i].attach),
                    (int[]){parts->backends[i], orders[i].fd}, 2, 0) < 0)
            return error_errno(err, "cannot describe the devices");

    int fds[] = {-1, -1, launch->vmm_fds[STDERR_FILENO], [DEVICES_SETUP_FD] = setup};
    return spawn(process, parts->program, fds, ARRAY_SIZE(fds), err);
}

/* The network has a process of its own, so that a fault in its stack reaches no file. */
static int start_devices(struct machine_launch *launch, const struct machine_config *config,
                         const struct device_parts *parts, struct error *err)
{
    uint32_t last = DEVICES_LAST | (config->spec->without_landlock ? DEVICES_WITHOUT_LANDLOCK : 0);
    uint32_t throwaway = config->throwaway ? DEVICES_THROWAWAY : 0;
    const struct device_order orders[VMM_DEVICES] = {
        [VMM_IMAGE] = {{DEVICES_BLK, 0}, config->image, &launch->devices},
        [VMM_DISK] = {{DEVICES_BLK, throwaway}, config->disk, &launch->devices},
        [VMM_FS] = {{DEVICES_FS, last}, config->fs, &launch->devices},
        [VMM_NET] = {{DEVICES_NET, 0}, config->net, &launch->net},
        [VMM_VSOCK] = {{DEVICES_VSOCK, last}, config->vsock, &launch->net},
    };

    if (start_device_process(launch, &launch->devices, orders, parts, err) < 0)
        return -1;
    return start_device_process(launch, &launch->net, orders, parts, err);
}

int machine_launch(struct machine_launch *launch, const struct machine_config *config,
                   struct error *err)
{
    __attribute__((cleanup(close_device_parts))) struct device_parts parts = {
        .backends = {[0 ... VMM_DEVICES - 1] = -1}};

    *launch = (struct machine_launch){
        .vmm = {.socket = -1},
        .devices = {.name = "agentvm-devices", .socket = -1},
        .net = {.name = "agentvm-net", .socket = -1},
        .console = -1,
        .messages = -1,
        .cache = {.dir = -1},
        .new_disk = -1,
        .setup = {.memory = roundup(config->spec->memory, VMM_MEMORY_UNIT),
                  .shape = config->shape,
                  .cpus = (uint32_t)config->spec->cpus,
                  .nested = config->spec->nested,
                  .without_landlock = config->spec->without_landlock,
                  .command_line = COMMAND_LINE},
        .vmm_fds = {[0 ... VMM_FDS - 1] = -1},
    };
    if (check_size(config, err) < 0 || check_limits(config, err) < 0 ||
        choose_vmm(launch, config->spec->accel, &parts, err) < 0 ||
        open_files(launch, config->spec->kernel, err) < 0)
        return -1;
    if (config->snapshot && launch->emulated)
        return error_set(err, "a suspended guest needs KVM to go on: `agentvm-kvm stop` drops its "
                              "memory, and keeps its disk");
    if (config->snapshot) {
        launch->vmm_fds[VMM_FD_SNAPSHOT] = fcntl(*config->snapshot, F_DUPFD_CLOEXEC, 0);
        launch->setup.start = VMM_RESTORE_AND_WAIT;
    }
    /* Another kernel has no ready point, and would leave it to the workload to claim one. */
    if (!config->snapshot && !launch->emulated && !config->spec->cold && !config->spec->kernel)
        find_start_snapshot(launch, config, &parts);
    if (connect_devices(launch, &parts, err) < 0 || start_vmm(launch, err) < 0)
        return -1;
    return start_devices(launch, config, &parts, err);
}

int machine_launch_without_snapshot(struct machine_launch *launch, struct error *err)
{
    fd_close(&launch->vmm.socket);
    fd_close(&launch->vmm_fds[VMM_FD_SNAPSHOT]);
    return start_vmm(launch, err);
}

void machine_launch_settle(struct machine_launch *launch)
{
    for (int i = STDOUT_FILENO; i < VMM_FDS; i++)
        fd_close(&launch->vmm_fds[i]);
}

static void end_process(struct machine_process *process)
{
    if (process->pid)
        kill(process->pid, SIGKILL);
    fd_close(&process->socket);
}

void machine_launch_end(struct machine_launch *launch)
{
    end_process(&launch->devices);
    end_process(&launch->net);
    end_process(&launch->vmm);
    machine_launch_settle(launch);
    fd_close(&launch->console);
    fd_close(&launch->messages);
    fd_close(&launch->cache.dir);
    fd_close(&launch->new_disk);
    free(launch->kernel);
    free(launch->vmm_program);
}
