/*
 * The VMM over a KVM that agrees to everything: the guest's accesses to registers and ports, the
 * answers of a device process that lies, kernel files, and snapshots whose checksum is right.
 */
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "tests/fuzz/fuzz.h"
#include "vmm/snapshot.c" // NOLINT(bugprone-suspicious-include): for its trailer and checksum

#define MEMORY_SIZE (8 * MIB)
#define RUN_SIZE (2 * GUEST_PAGE)

#define MSR_TSC 0x10
#define TSC_HZ UINT64_C(3000000000)
#define YOUNG_TSC (TSC_HZ / 20)

static struct vm vm, fresh;
static uint64_t tsc;

/* See --wrap in build.mk. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __wrap_vcpus_start(void) __attribute__((alias("succeed")));
int __wrap_vcpus_interrupt(void) __attribute__((alias("succeed")));
int __wrap_madvise(void) __attribute__((alias("succeed")));
int __wrap_ioctl(int fd, unsigned long request, void *argument) __attribute__((alias("kvm")));
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

__attribute__((used)) static int succeed(void)
{
    return 0;
}

/* As before Linux 6.7, a TSC within a second of the present one is taken to be that. */
static int access_msrs(struct kvm_msrs *msrs, bool write)
{
    for (struct kvm_msr_entry *msr = msrs->entries; msr < msrs->entries + msrs->nmsrs; msr++)
        if (msr->index == MSR_TSC && !write)
            msr->data = tsc;
        else if (msr->index == MSR_TSC && msr->data - tsc + TSC_HZ > 2 * TSC_HZ)
            tsc = msr->data;
    return (int)msrs->nmsrs;
}

__attribute__((used)) static int kvm(int fd, unsigned long request, void *argument)
{
    static const char blank[RUN_SIZE];

    (void)fd;
    switch (request) {
    case KVM_GET_VCPU_MMAP_SIZE:
        return RUN_SIZE;
    case KVM_CREATE_VCPU:
        return fuzz_file(blank, sizeof(blank));
    case KVM_GET_SUPPORTED_CPUID:
    case KVM_GET_MSR_INDEX_LIST: /* one entry */
        memcpy(argument, (uint32_t[16]){1, MSR_TSC}, sizeof(uint32_t[16]));
        return 0;
    case KVM_GET_MSRS:
    case KVM_SET_MSRS:
        return access_msrs(argument, request == KVM_SET_MSRS);
    default:
        return 0;
    }
}

static void reported(enum vmm_event_kind kind, const char *text)
{
    (void)kind, (void)text;
}

void fuzz_setup(void)
{
    vm.report = reported;
    require(!vm_create(&vm, -1, &(struct vmm_setup){MEMORY_SIZE, .cpus = 2}, &fuzz_error));
    require(vm_start(&vm, &fuzz_error) == 0);
    vm.serial.output = STDERR_FILENO;
    vm.paravirt.wants_ready = true;
    fresh = vm;
}

static void empty_memory(void)
{
    require(mmap(vm.ram.host, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                 vm.ram.fd, 0) == vm.ram.host);
    ram_discard(&vm.ram, (struct ram_range){0, MEMORY_SIZE});
}

/* A step is any number of accesses: the place, the width and direction, and the value. */
static int access_all(bool ports, struct input step)
{
    struct kvm_run *run = vm.vcpus.items[0].run;
    int result = 0;

    while (step.left && result == 0) {
        uint16_t place = input_number(&step, 2);
        uint8_t how = input_number(&step, 1);
        bool write = how & 0x80;

        run->exit_reason = ports ? KVM_EXIT_IO : KVM_EXIT_MMIO;
        if (ports)
            run->io =
                (typeof(run->io)){write, 1 << how % 4 % 3, place, 1 + (how >> 2 & 31), GUEST_PAGE};
        else
            run->mmio = (typeof(run->mmio)){LAYOUT_VIRTIO + place, {0}, 1 << how % 4, write};
        input_fill(&step, ports ? (uint8_t *)run + GUEST_PAGE : run->mmio.data, sizeof(uint32_t));
        result = vm.vcpus.exited(&vm.vcpus, run, &fuzz_error);
    }
    return result;
}

/* The step is a list of distances from the file's end, each with the bits to flip there. */
static void damage(int fd, struct input step)
{
    size_t size = (size_t)lseek(fd, 0, SEEK_END) - MEMORY_SIZE;
    AUTO_FREE uint8_t *tail = must_alloc(size);
    uint8_t *sum = tail + size - sizeof(struct trailer) + offsetof(struct trailer, checksum);

    require(pread(fd, tail, size, MEMORY_SIZE) == (ssize_t)size);
    while (step.left) {
        uint8_t *byte = &tail[size - 1 - input_number(&step, 2) % size];
        *byte ^= input_number(&step, 1);
    }
    memcpy(sum, &(uint64_t){checksum(tail, size - sizeof(struct trailer))}, sizeof(uint64_t));
    require(pwrite(fd, tail, size, MEMORY_SIZE) == (ssize_t)size);
}

static void replace_machine(int devices)
{
    vm = fresh;
    tsc = 0;
    for (unsigned i = 0; i < VMM_DEVICES; i++)
        vm.bus.remotes[i].frontend.socket = devices;
    empty_memory();
}

static int save_and_restore(struct input step, int devices)
{
    AUTO_CLOSE int fd = fuzz_file("", 0);

    tsc = YOUNG_TSC;
    if (snapshot_save(&vm, fd, &fuzz_error) != 0)
        return -1;
    damage(fd, step);
    replace_machine(devices);
    int refused = snapshot_restore(&vm, fd, &fuzz_error);
    assert(step.left || (refused <= 0 && tsc == YOUNG_TSC));
    return refused ?: vm_resume(&vm, &fuzz_error);
}

static int take_step(char letter, struct input step, int devices)
{
    if (letter == 'm' || letter == 'p')
        return access_all(letter == 'p', step);
    if (letter == 's')
        return save_and_restore(step, devices);
    if (letter == 'w') {
        size_t address = input_number(&step, 2);
        memcpy(vm.ram.host + address, step.at, step.left);
    } else if (letter == 'k') { /* the file goes on with zeros, so that the step can be short */
        AUTO_CLOSE int fd = fuzz_file(step.at, step.left);
        require(ftruncate(fd, (off_t)(step.left + 2 * GUEST_PAGE)) == 0);
        return vm_load(&vm, fd, fd, "quiet", &fuzz_error);
    }
    return 0;
}

/* The first step is all that the devices will say. Any error ends the VMM. */
void fuzz_one(struct input *script)
{
    struct input step;
    int ends[2];

    fuzz_socket_pair(SOCK_STREAM, ends);
    input_step(script, &step);
    require(send(ends[1], step.at, step.left, 0) >= 0 && shutdown(ends[1], SHUT_WR) == 0);
    replace_machine(ends[0]);
    for (char letter; (letter = input_step(script, &step)); fuzz_drain(ends[1]))
        if (take_step(letter, step, ends[0]) != 0)
            break;
    close(ends[0]);
    close(ends[1]);
}
