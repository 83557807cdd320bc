/*
 * agentvm-vmm: one virtual machine on KVM. It trusts the supervisor, and neither the guest, the
 * device process, the kernel's file nor a snapshot: it is confined before it reads any of them.
 */
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "seccomp/confine.h"
#include "vmm/snapshot.h"

static struct vm vm;
static struct confine_grants no_files;

static void send_event(const struct vmm_event *event)
{
    fd_send(VMM_FD_CONTROL, event, sizeof(*event), NULL, 0, 0);
}

static void report(enum vmm_event_kind kind, const char *text)
{
    struct vmm_event event = {.kind = kind};

    snprintf(event.text, sizeof(event.text), "%.*s", (int)sizeof(event.text) - 1, text);
    send_event(&event);
    if (kind >= VMM_RESET)
        _exit(kind == VMM_RESET ? EXIT_SUCCESS : EXIT_FAILURE);
}

static enum vmm_event_kind fill(const struct vmm_setup *setup, struct error *err)
{
    if (setup->start != VMM_BOOT) {
        int refused = snapshot_restore(&vm, VMM_FD_SNAPSHOT, err);

        if (!refused)
            return VMM_RESTORED;
        if (refused < 0 || setup->start == VMM_RESTORE)
            return VMM_BAD_SNAPSHOT;
        vm.paravirt.wants_ready = true;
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
    uint32_t request;

    while (fd_receive(VMM_FD_CONTROL, &request, sizeof(request), &files, 0) > 0) {
        if (request == VMM_SAVE && files.count) {
            save(files.fds[0]);
        } else if (request == VMM_PAUSE) {
            vcpus_pause(&vm.vcpus);
        } else if (request == VMM_RESUME) {
            paravirt_resume(&vm.paravirt);
            vcpus_resume(&vm.vcpus);
        }
    }
}

int main(void)
{
    struct vmm_setup setup;
    struct vmm_event started = {0};
    struct error err;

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

    started.built = clock_ns();
    started.kind = fill(&setup, &err);
    if (started.kind >= VMM_RESET)
        report(started.kind, err.text);
    close(VMM_FD_KERNEL);
    close(VMM_FD_INITRAMFS);
    close(VMM_FD_SNAPSHOT);
    started.entered = clock_ns();
    send_event(&started);
    if (vm_start(&vm, &err) < 0)
        report(VMM_FAILED, err.text);
    serve();
    _exit(EXIT_SUCCESS);
}
