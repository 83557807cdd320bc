#include "vmm/vm.h"

#include <stdio.h>
#include <string.h>

#include "boot/layout.h"
#include "boot/loader.h"
#include "vmm/exit_report.h"

/* The keyboard controller's one duty: `reboot=k` tells a reset from a triple fault. */
#define RESET_PORT 0x64
#define RESET_COMMAND 0xfe

/*
 * The host may reject its TSC at any time, and a saved guest may go on under another verdict. So
 * the guest keeps time by kvm-clock alone. That is the TSC, read without a system call, for as long
 * as KVM marks it as stable, and is guarded against going back from the moment that KVM does not.
 */
#define CLOCK_WORD "tsc=unstable"

#define PAGE_STRUCTURE_SHARE 64 /* Linux has 64 bytes for each page */
#define EARLY_TABLES (4 * MIB)  /* and a block of hash tables, and one of per-CPU data */

/* The order is that of speed: a change to KVM's buses may wait out an SRCU grace period. */
int vm_create(struct vm *vm, int kvm, const struct vmm_setup *setup, struct error *err)
{
    uint64_t identity_map = LAYOUT_IDENTITY_MAP;

    pthread_mutex_init(&vm->port_lock, NULL);
    vm->shape = setup->shape;
    vm->serial.output = STDOUT_FILENO;
    vm->paravirt.ram = &vm->ram;
    vm->fd = kvm_call(kvm, KVM_CREATE_VM, 0, err);
    if (vm->fd < 0 && errno == EBUSY)
        return error_wrap(err, "another hypervisor, such as VirtualBox, holds the CPU");
    if (vm->fd < 0 || vcpu_state_list_msrs(kvm, &vm->msr_list, err) < 0 ||
        kvm_call(vm->fd, KVM_SET_IDENTITY_MAP_ADDR, &identity_map, err) < 0 ||
        kvm_call(vm->fd, KVM_SET_TSS_ADDR, LAYOUT_TSS, err) < 0 ||
        ram_create(&vm->ram, vm->fd, setup->memory, err) < 0 ||
        kvm_call(vm->fd, KVM_CREATE_IRQCHIP, 0, err) < 0 ||
        vcpus_create(&vm->vcpus, kvm, vm->fd, setup, err) < 0)
        return -1;
    return bus_create(&vm->bus, vm->fd, &vm->ram, VMM_FD_DEVICES, err);
}

static int set_entry(struct vm *vm, const struct kernel_file *kernel, struct error *err)
{
    int first = vm->vcpus.items[0].fd;
    struct kvm_regs registers;
    struct kvm_sregs special;

    for (unsigned i = 0; i < vm->vcpus.count; i++)
        if (vcpu_state_init(vm->vcpus.items[i].fd, err) < 0)
            return -1;
    if (kvm_call(first, KVM_GET_SREGS, &special, err) < 0)
        return -1;
    loader_set_registers(kernel, &registers, &special);
    if (kvm_call(first, KVM_SET_SREGS, &special, err) < 0)
        return -1;
    return kvm_call(first, KVM_SET_REGS, &registers, err);
}

int vm_load(struct vm *vm, int kernel_fd, int initramfs, const char *command_line,
            struct error *err)
{
    struct kernel_file kernel;
    char words[1024];
    struct loader loader = {&vm->ram.memory, vm->vcpus.count, words, &kernel, kernel_fd, initramfs};
    uint64_t tables = vm->ram.size / PAGE_STRUCTURE_SHARE + EARLY_TABLES;

    if (kernel_file_read(kernel_fd, &kernel, err) < 0)
        return -1;
    snprintf(words, sizeof(words), "reboot=k " CLOCK_WORD " " PARAVIRT_WORD " %s", command_line);
    bus_describe(words, sizeof(words));
    /* Linux puts its first tables at the top of RAM, before it can tell us of that. */
    ram_make_huge(&vm->ram, (struct ram_range){vm->ram.size - tables, tables});
    ram_make_huge(&vm->ram, (struct ram_range){kernel.start, kernel.end - kernel.start});
    return loader_load(&loader, err) < 0 ? -1 : set_entry(vm, &kernel, err);
}

static void access_byte_port(struct vm *vm, uint16_t port, uint8_t *data, bool write)
{
    unsigned offset = port - SERIAL_PORT;

    if (offset < SERIAL_PORTS && !write) {
        *data = serial_read(&vm->serial, offset);
    } else if (offset < SERIAL_PORTS) {
        if (serial_write(&vm->serial, offset, *data))
            kvm_pulse(vm->fd, SERIAL_IRQ);
    } else if (!write) {
        *data = port == RESET_PORT ? 0 : 0xff;
    } else if (port == RESET_PORT && *data == RESET_COMMAND) {
        serial_flush(&vm->serial);
        vm->report(VMM_RESET, "");
    }
}

static void access_paravirt(struct vm *vm, uint16_t port, uint32_t *data, uint32_t count,
                            bool write)
{
    if (!write) {
        paravirt_read(&vm->paravirt, port, data, count);
    } else if (paravirt_write(&vm->paravirt, port, *data)) {
        vcpus_interrupt(&vm->vcpus);
        vm->report(VMM_READY, "");
    }
}

static void access_port(struct vm *vm, struct kvm_run *run)
{
    void *data = (char *)run + run->io.data_offset;
    bool write = run->io.direction == KVM_EXIT_IO_OUT;
    uint16_t port = run->io.port;

    /* This may wait for the host to compact its memory, and touches nothing that the lock guards.
     */
    if (write && port == PARAVIRT_IN_USE && run->io.size == sizeof(uint32_t))
        return paravirt_use_block(&vm->paravirt, *(uint32_t *)data);
    pthread_mutex_lock(&vm->port_lock);
    if (run->io.size == sizeof(uint8_t))
        for (uint32_t i = 0; i < run->io.count; i++)
            access_byte_port(vm, port, (uint8_t *)data + i, write);
    else if (run->io.size == sizeof(uint32_t) && port >= PARAVIRT_FIRST && port < PARAVIRT_END)
        access_paravirt(vm, port, data, run->io.count, write);
    else
        memset(data, 0xff, (size_t)run->io.size * run->io.count);
    pthread_mutex_unlock(&vm->port_lock);
}

static int exited(struct vcpus *vcpus, struct kvm_run *run, struct error *err)
{
    struct vm *vm = container_of(vcpus, struct vm, vcpus);

    switch (run->exit_reason) {
    case KVM_EXIT_IO:
        access_port(vm, run);
        return 0;
    case KVM_EXIT_MMIO:
        return bus_access(&vm->bus, run->mmio.phys_addr, run->mmio.data, run->mmio.len,
                          run->mmio.is_write, err);
    default:
        return exit_report(run, err);
    }
}

static void failed(struct vcpus *vcpus, const struct error *err)
{
    container_of(vcpus, struct vm, vcpus)->report(VMM_FAILED, err->text);
}

int vm_start(struct vm *vm, struct error *err)
{
    vm->vcpus.exited = exited;
    vm->vcpus.failed = failed;
    return vcpus_start(&vm->vcpus, err);
}

int vm_resume(struct vm *vm, struct error *err)
{
    if (bus_resume(&vm->bus, err) < 0)
        return -1;
    paravirt_resume(&vm->paravirt);
    vcpus_resume(&vm->vcpus);
    return 0;
}
