/*
 * agentvm-emulator: takes the VMM's place where KVM cannot run Linux. It confines itself, then
 * becomes QEMU's microvm, with a software CPU, in front of the same device process.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <x86intrin.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "boot/kernel_file.h"
#include "proto/fs.h"
#include "proto/net.h"
#include "proto/vmm.h"
#include "seccomp/confine.h"

#define ARGUMENTS_MAX 64
#define CALIBRATION_NS (2 * NS_PER_MS)

static const struct {
    const char *path;
    enum confine_access access;
} system_files[] = {
    {"/usr", CONFINE_READ_EXECUTE},     {"/lib", CONFINE_READ_EXECUTE},
    {"/lib64", CONFINE_READ_EXECUTE},   {"/bin", CONFINE_READ_EXECUTE},
    {"/etc/ld.so.cache", CONFINE_READ}, {"/dev/urandom", CONFINE_READ},
    {"/dev/null", CONFINE_READ_WRITE},
};

static const char *const device_options[VMM_DEVICES] = {
    [VMM_IMAGE] = "-device vhost-user-blk,num-queues=1,chardev=",
    [VMM_DISK] = "-device vhost-user-blk,num-queues=1,chardev=",
    [VMM_FS] = ("-device vhost-user-fs-device,tag=" FS_TAG ",chardev="),
    [VMM_NET] = "-netdev vhost-user,id=net,chardev=",
    [VMM_VSOCK] = "-device vhost-user-vsock-device,chardev=",
};

static struct confine_grants grants;

__attribute__((noreturn)) static void fail(enum vmm_event_kind kind, const struct error *err)
{
    vmm_send_event(kind, 0, err->text);
    exit(EXIT_FAILURE);
}

/* The two clocks at one instant: the tightest of several tries, as we may be preempted. */
static void read_clocks(uint64_t *ticks, uint64_t *time)
{
    uint64_t best = UINT64_MAX;

    for (int try = 0; try < 8; try++) {
        uint64_t before = __rdtsc(), now = clock_ns(), spread = __rdtsc() - before;

        if (spread < best) {
            best = spread;
            *ticks = before + spread / 2;
            *time = now;
        }
    }
}

/* QEMU passes the host's TSC on. A guest that is not told its rate measures it, slowly and badly.
 */
static uint64_t tsc_khz(void)
{
    uint64_t ticks[2] = {0}, times[2] = {0};

    read_clocks(&ticks[0], &times[0]);
    nanosleep(&(struct timespec){.tv_nsec = CALIBRATION_NS}, NULL);
    read_clocks(&ticks[1], &times[1]);
    return (ticks[1] - ticks[0]) * NS_PER_MS / (times[1] - times[0]);
}

/* No value in these has a space, or comes from a user. */
static char *machine_options(const struct vmm_setup *setup)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    fprintf(
        out,
        "-nodefaults -no-user-config -display none -no-reboot "
        "-chardev file,id=log,path=/proc/self/fd/1,append=on -serial chardev:log "
        "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny "
        "-M microvm,acpi=off,rtc=on,memory-backend=ram -accel tcg,tb-size=256 -cpu max%s -smp %u "
        "-m %luM -object memory-backend-memfd,id=ram,share=on,size=%lu "
        "-kernel /proc/self/fd/%d -initrd /proc/self/fd/%d "
        "-global virtio-mmio.force-legacy=false",
        setup->nested ? "" : ",-svm", setup->cpus, setup->memory / MIB, setup->memory,
        VMM_FD_KERNEL, VMM_FD_INITRAMFS);
    for (int i = 0; i < VMM_DEVICES; i++) {
        if (i == VMM_NET)
            fprintf(out, " -chardev socket,id=c%d,path=/dev/stdin", i);
        else
            fprintf(out, " -chardev socket,id=c%d,fd=%d", i, VMM_FD_DEVICES + i);
        fprintf(out, " %sc%d", device_options[i], i);
    }
    fprintf(out, " -device virtio-net-device,netdev=net,host_mtu=%d", NET_MTU);
    fclose(out);
    return text;
}

static int confine_for_qemu(const struct vmm_setup *setup, struct error *err)
{
    grants.without_landlock = setup->without_landlock;
    if (confine_grant(&grants, VMM_FD_KERNEL, CONFINE_READ, err) < 0 ||
        confine_grant(&grants, VMM_FD_INITRAMFS, CONFINE_READ, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(system_files); i++) {
        int fd = open(system_files[i].path, O_PATH | O_CLOEXEC);

        if (fd >= 0 && confine_grant(&grants, fd, system_files[i].access, err) < 0)
            return -1;
    }
    return confine(CONFINE_EMULATOR, &grants, err);
}

int main(void)
{
    char *arguments[ARGUMENTS_MAX] = {VMM_EMULATOR, "-append"};
    struct vmm_setup setup;
    struct kernel_file kernel;
    struct error err;

    /* A supervisor that died before this has closed the socket, so the send below fails. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    closefrom(VMM_FD_KVM);
    if (fd_receive(VMM_FD_CONTROL, &setup, sizeof(setup), NULL, 0) != sizeof(setup)) {
        log_line("no machine came: agentvm-kvm starts this program itself");
        return EXIT_FAILURE;
    }
    /*
     * For a network device, QEMU takes only a socket that it has connected to a path itself. It
     * may make none, so its filter lets socket and connect do nothing and return 0: this one.
     */
    dup2(VMM_FD_DEVICES + VMM_NET, STDIN_FILENO);
    close(VMM_FD_DEVICES + VMM_NET);
    /* All of QEMU's CPUs read one counter, which it never lets go back, whatever the host's does.
     */
    arguments[2] =
        must_format("reboot=t tsc=reliable tsc_early_khz=%lu %s", tsc_khz(), setup.command_line);
    arguments[3] = strtok(machine_options(&setup), " ");
    for (size_t i = 4; arguments[i - 1]; i++)
        arguments[i] = strtok(NULL, " ");
    if (confine_for_qemu(&setup, &err) < 0)
        fail(VMM_FAILED, &err);
    if (kernel_file_read(VMM_FD_KERNEL, &kernel, &err) < 0)
        fail(VMM_BAD_KERNEL, &err);
    if (vmm_send_event(VMM_BOOTED, 0, "") < 0)
        return EXIT_FAILURE;
    execvpe(VMM_EMULATOR, arguments, (char *[]){NULL});
    error_format(&err, errno,
                 "emulation needs " VMM_EMULATOR " under /usr (package "
                 "qemu-system-x86)");
    fail(VMM_FAILED, &err);
}
