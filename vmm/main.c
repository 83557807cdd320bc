/*
 * agentvm-vmm: one virtual machine on KVM. It trusts the supervisor, and neither the guest, the
 * device process, the kernel's file nor a snapshot: it is confined before it reads any of them.
 */
#include <signal.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "seccomp/confine.h"
#include "vmm/snapshot.h"
#include "vmm/working_set.h"

static struct vm vm;
static struct confine_grants no_files;
static uint64_t built;

static void report(enum vmm_event_kind kind, const char *text)
{
    vmm_send_event(kind, built, text);
    if (kind >= VMM_RESET)
        _exit(kind == VMM_RESET ? EXIT_SUCCESS : EXIT_FAILURE);
}

static enum vmm_event_kind fill(const struct vmm_setup *setup, struct error *err)
{
    if (setup->start != VMM_BOOT) {
        switch (snapshot_restore(&vm, VMM_FD_SNAPSHOT, err)) {
        case SNAPSHOT_RESTORED:
            working_set_map(&vm.ram, vm.vcpus.items[0].fd, VMM_FD_WORKING_SET);
            return VMM_RESTORED;
        case SNAPSHOT_REFUSED:
            break;
        case SNAPSHOT_REFUSED_BY_KVM:
            return VMM_STATE_REFUSED;
        case SNAPSHOT_FAILED:
            return VMM_BAD_SNAPSHOT;
        }
        vm.paravirt.wants_ready = setup->start == VMM_RESTORE_OR_PREPARE;
    }
    if (vm_load(&vm, VMM_FD_KERNEL, VMM_FD_INITRAMFS, setup->command_line, err) < 0)
        return VMM_BAD_KERNEL;
    return VMM_BOOTED;
}

static void save(int file)
{
    struct error err = {0};

    vcpus_pause(&vm.vcpus);

    int failed = snapshot_save(&vm, file, &err);
    fd_close(&file);
    report(failed < 0 ? VMM_FAILED : failed ? VMM_NOT_SAVED : VMM_SAVED, err.text);
}

static void serve(void)
{
    struct fd_list files;
    struct error err;
    struct vmm_request request;

    while (fd_receive(VMM_FD_CONTROL, &request, sizeof(request), &files, 0) > 0) {
        if (request.kind == VMM_SAVE)
            vm.shape = request.shape;
        if (request.kind == VMM_SAVE && files.count)
            save(files.fds[0]);
        else if (request.kind == VMM_PAUSE)
            vcpus_pause(&vm.vcpus);
        else if (request.kind == VMM_RESUME && vm_resume(&vm, &err) < 0)
            report(VMM_FAILED, err.text);
    }
}

int main(void)
{
    struct vmm_setup setup;
    struct error err = {0};

    closefrom(VMM_FDS);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (fd_receive(VMM_FD_CONTROL, &setup, sizeof(setup), NULL, 0) != sizeof(setup)) {
        log_line("no machine came: agentvm-kvm starts this program itself");
        return EXIT_FAILURE;
    }
    vm.report = report;
    if (vm_create(&vm, VMM_FD_KVM, &setup, &err) < 0)
        report(VMM_FAILED, err.text);
    close(VMM_FD_KVM);
    no_files.without_landlock = setup.without_landlock;
    if (confine(CONFINE_VMM, &no_files, &err) < 0)
        report(VMM_FAILED, err.text);

    built = clock_ns();

    enum vmm_event_kind outcome = fill(&setup, &err);
    close(VMM_FD_KERNEL);
    close(VMM_FD_INITRAMFS);
    close(VMM_FD_SNAPSHOT);
    close(VMM_FD_WORKING_SET);
    report(outcome, err.text);
    struct vmm_request request;
    if (setup.start == VMM_RESTORE_AND_WAIT &&
        fd_receive(VMM_FD_CONTROL, &request, sizeof(request), NULL, 0) <= 0)
        return EXIT_SUCCESS;
    if (vm_start(&vm, &err) < 0)
        report(VMM_FAILED, err.text);
    serve();
    _exit(EXIT_SUCCESS);
}
