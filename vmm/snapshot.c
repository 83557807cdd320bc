#include "vmm/snapshot.h"

#include <string.h>

#include "base/fd.h"
#include "boot/layout.h"
#include "virtio/vhost_user.h"
#include "vmm/snapshot_ram.h"

#define MAGIC "agentvm snapshot"
#define FORMAT 2   /* of the file, and of the link to the init that is saved in it */
#define IRQCHIPS 3 /* two PICs and the I/O APIC */

/* Follows the image of RAM. After the vCPUs come the extents, then the devices' own states. */
struct machine_state {
    struct kvm_irqchip irqchips[IRQCHIPS];
    struct kvm_clock_data clock;
    struct bus_state bus;
    struct serial_state serial;
    uint64_t tsc_khz;
    uint64_t at_ready_point;
    struct vcpu_state vcpus[];
};

/* Ends the file, so that one that was cut short has none. */
struct trailer {
    char magic[16];
    char version[16];
    uint32_t format, cpus;
    uint64_t memory, shape, extent_count;
    struct cpuid_identity cpu;
    uint64_t checksum; /* of all between the image and this trailer */
};

static size_t state_size(const struct vm *vm)
{
    return sizeof(struct machine_state) + vm->vcpus.count * sizeof(struct vcpu_state);
}

/* FNV-1a by words: it is there to catch damage, on the start path. */
static uint64_t checksum(const void *bytes, size_t size)
{
    uint64_t sum = UINT64_C(0xcbf29ce484222325), word;

    /* The last word may overlap the one before it. */
    for (size_t at = 0; at < size; at += sizeof(word)) {
        memcpy(&word, (const char *)bytes + MIN(at, size - sizeof(word)), sizeof(word));
        sum = (sum ^ word) * UINT64_C(0x100000001b3);
        sum ^= sum >> 32;
    }
    return sum;
}

static struct trailer trailer_of(const struct vm *vm)
{
    struct trailer trailer = {.version = AGENTVM_VERSION,
                              .format = FORMAT,
                              .cpus = vm->vcpus.count,
                              .memory = vm->ram.size,
                              .shape = vm->shape,
                              .cpu = vm->vcpus.identity};

    memcpy(trailer.magic, MAGIC, sizeof(trailer.magic));
    return trailer;
}

static int read_kvm_state(struct vm *vm, struct machine_state *state, struct error *err)
{
    for (unsigned i = 0; i < IRQCHIPS; i++) {
        state->irqchips[i].chip_id = i;
        if (kvm_call(vm->fd, KVM_GET_IRQCHIP, &state->irqchips[i], err) < 0)
            return -1;
    }
    for (unsigned i = 0; i < vm->vcpus.count; i++)
        if (vcpu_state_save(vm->vcpus.items[i].fd, &vm->msr_list, &state->vcpus[i], err) < 0)
            return -1;

    int khz = kvm_call(vm->vcpus.items[0].fd, KVM_GET_TSC_KHZ, 0, err);
    state->tsc_khz = (uint64_t)khz;
    return khz < 0 ? -1 : kvm_call(vm->fd, KVM_GET_CLOCK, &state->clock, err);
}

static int write_ram(const struct vm *vm, int fd, struct buffer *extents, struct error *err)
{
    struct buffer lent = {0};

    if (vm->paravirt.at_ready_point)
        bus_list_lent(&vm->bus, &vm->ram, &lent);

    int result = snapshot_ram_save(&vm->paravirt, &lent, fd, extents, err);
    buffer_free(&lent);
    return result;
}

static int write_file(struct vm *vm, int fd, const struct machine_state *state,
                      const struct buffer *devices, struct buffer *tail, struct error *err)
{
    struct trailer trailer = trailer_of(vm);

    buffer_append(tail, state, state_size(vm));
    if (write_ram(vm, fd, tail, err) < 0)
        return -1;
    trailer.extent_count = (tail->length - state_size(vm)) / sizeof(struct snapshot_extent);
    buffer_append(tail, buffer_bytes(devices), devices->length);
    trailer.shape = state->at_ready_point ? 0 : vm->shape; /* that one serves any */
    trailer.checksum = checksum(buffer_bytes(tail), tail->length);
    buffer_append(tail, &trailer, sizeof(trailer));
    if (lseek(fd, (off_t)vm->ram.size, SEEK_SET) < 0 ||
        fd_write_all(fd, buffer_bytes(tail), tail->length) < 0)
        return error_errno(err, "cannot write the guest's state");
    return 0;
}

int snapshot_save(struct vm *vm, int fd, struct error *err)
{
    AUTO_FREE struct machine_state *state = must_alloc(state_size(vm));
    struct buffer devices = {0}, tail = {0};
    int result = bus_save(&vm->bus, &state->bus, &devices, err);

    state->serial = vm->serial.state;
    state->at_ready_point = vm->paravirt.at_ready_point;
    if (result == 0 &&
        (read_kvm_state(vm, state, err) < 0 || write_file(vm, fd, state, &devices, &tail, err) < 0))
        result = 1;
    buffer_free(&devices);
    buffer_free(&tail);
    return result;
}

static int read_trailer(const struct vm *vm, int fd, struct trailer *found, size_t *tail_size,
                        struct error *err)
{
    struct trailer wanted = trailer_of(vm);
    off_t at = lseek(fd, -(off_t)sizeof(*found), SEEK_END);

    if (at < 0 || pread(fd, found, sizeof(*found), at) != sizeof(*found) ||
        memcmp(found->magic, wanted.magic, sizeof(wanted.magic)) != 0)
        return error_set(err, "it is truncated, or not a snapshot");
    if (found->format != FORMAT ||
        memcmp(found->version, wanted.version, sizeof(wanted.version)) != 0)
        return error_set(err, "another version of agentvm-kvm saved it");
    if (memcmp(&found->cpu, &wanted.cpu, sizeof(wanted.cpu)) != 0)
        return error_set(err, "it was saved on another CPU, or one with other features");
    if (found->cpus != wanted.cpus || found->memory != wanted.memory)
        return error_set(err, "it was saved with another --cpus or --memory");
    if (found->shape && found->shape != wanted.shape)
        return error_set(err, "it was saved with other shares or another kernel");

    size_t least = state_size(vm) + found->extent_count * sizeof(struct snapshot_extent);
    *tail_size = (uint64_t)at - wanted.memory;
    if (found->extent_count > wanted.memory / GUEST_PAGE ||
        *tail_size - least > VMM_DEVICES * VHOST_USER_STATE_MAX)
        return error_set(err, "it is damaged");
    return 0;
}

static bool sizes_add_up(const struct bus_state *bus, size_t total)
{
    for (unsigned i = 0; i < VMM_DEVICES; i++)
        if (__builtin_sub_overflow(total, bus->sizes[i], &total))
            return false;
    return total == 0;
}

/* The clock goes on from where it stood, so no timeout in the guest passes for the gap. */
static int write_kvm_state(struct vm *vm, const struct machine_state *state, struct error *err)
{
    struct kvm_clock_data clock = {.clock = state->clock.clock};

    for (unsigned i = 0; i < vm->vcpus.count; i++) {
        int vcpu = vm->vcpus.items[i].fd;

        if (kvm_call(vcpu, KVM_SET_TSC_KHZ, state->tsc_khz, err) < 0 ||
            (i == 0 && vcpu_state_unpin_tsc(vcpu, err) < 0) ||
            vcpu_state_restore(vcpu, &state->vcpus[i], err) < 0)
            return -1;
    }
    for (unsigned i = 0; i < IRQCHIPS; i++)
        if (kvm_call(vm->fd, KVM_SET_IRQCHIP, &state->irqchips[i], err) < 0)
            return -1;
    return kvm_call(vm->fd, KVM_SET_CLOCK, &clock, err);
}

enum snapshot_outcome snapshot_restore(struct vm *vm, int fd, struct error *err)
{
    struct trailer trailer;
    size_t size;

    if (read_trailer(vm, fd, &trailer, &size, err) < 0)
        return SNAPSHOT_REFUSED;

    AUTO_FREE struct machine_state *state = must_alloc(size);
    const struct snapshot_extent *extents = (void *)((char *)state + state_size(vm));
    const char *devices = (const char *)(extents + trailer.extent_count);
    if (pread(fd, state, size, (off_t)vm->ram.size) != (ssize_t)size ||
        checksum(state, size) != trailer.checksum ||
        !sizes_add_up(&state->bus, (size_t)((char *)state + size - devices)) ||
        !snapshot_ram_check(extents, trailer.extent_count, vm->ram.size)) {
        error_format(err, 0, "it is damaged");
        return SNAPSHOT_REFUSED;
    }
    vm->serial.state = state->serial;
    if (snapshot_ram_restore(&vm->paravirt, fd, extents, trailer.extent_count, err) < 0)
        return SNAPSHOT_FAILED;
    if (write_kvm_state(vm, state, err) < 0)
        return SNAPSHOT_REFUSED_BY_KVM;
    if (!state->at_ready_point)
        kvm_pulse(vm->fd, PARAVIRT_IRQ);
    if (bus_restore(&vm->bus, &state->bus, state->at_ready_point ? NULL : devices, err) < 0 ||
        bus_resume(&vm->bus, err) < 0)
        return SNAPSHOT_FAILED;
    return SNAPSHOT_RESTORED;
}
