/*
 * Between the supervisor and agentvm-vmm, on a SOCK_SEQPACKET socket. The supervisor sends one
 * vmm_setup, then requests. The VMM sends events, and ends when the socket closes.
 * agentvm-emulator is started in the same way, but only boots, and takes no request.
 */
#pragma once

#include "base/error.h"

#define VMM_EMULATOR "qemu-system-x86_64"

#define VMM_CPUS_MAX 64             /* the guest kernel's NR_CPUS */
#define VMM_MEMORY_MIN (64 * MIB)   /* the kernel and init need half of it */
#define VMM_MEMORY_MAX (1024 * GIB) /* few CPUs can address less */
#define VMM_MEMORY_UNIT (2 * MIB)   /* a huge page */

/* The vhost-user devices, in the order in which the guest finds them. */
enum vmm_device {
    VMM_IMAGE,
    VMM_DISK,
    VMM_FS,
    VMM_NET,
    VMM_VSOCK,
    VMM_DEVICES,
};

/* What the VMM is started with. Standard output takes the serial port. */
enum vmm_fd {
    VMM_FD_CONTROL = 3,
    VMM_FD_KERNEL,
    VMM_FD_INITRAMFS,
    VMM_FD_DEVICES, /* a vhost-user socket for each vmm_device */
    VMM_FD_KVM = VMM_FD_DEVICES + VMM_DEVICES,
    VMM_FD_SNAPSHOT,
    VMM_FD_WORKING_SET, /* of a start snapshot: vmm_page_runs, in ascending order */
    VMM_FDS,
};

#define VMM_WORKING_SET_MAX 2048 /* runs. A start has a tenth of that */

/* Pages that a start writes. The offset is that in the snapshot's image of RAM. */
struct vmm_page_run {
    uint64_t offset, size;
};

enum vmm_start {
    VMM_BOOT,
    /* Both of these boot if they must refuse the snapshot. */
    VMM_RESTORE_AND_WAIT,   /* either way, the guest first runs after VMM_RESUME */
    VMM_RESTORE_OR_PREPARE, /* a boot pauses at init's ready point */
};

struct vmm_setup {
    uint64_t memory;
    uint64_t shape; /* a snapshot is restored only under the one that it was saved with */
    uint32_t cpus;
    uint8_t start; /* enum vmm_start */
    bool nested;   /* the guest is offered VT-x or AMD-V */
    bool without_landlock;
    char command_line[512]; /* the VMM adds the words that describe its devices */
};

enum vmm_request_kind {
    VMM_PAUSE,
    VMM_RESUME,
    VMM_SAVE, /* comes with an empty file. The guest and its devices are left paused */
};

struct vmm_request {
    uint64_t kind;
    uint64_t shape; /* for VMM_SAVE: it may have changed since the setup */
};

enum vmm_event_kind {
    VMM_BOOTED, /* with text if it refused a snapshot */
    VMM_RESTORED,
    VMM_READY,     /* paused at the ready point */
    VMM_SAVED,     /* the VMM has closed the file */
    VMM_NOT_SAVED, /* with text. The guest can go on */
    /* After any of these the VMM ends. All but the first come with text. */
    VMM_RESET, /* the guest powered off, rebooted or panicked */
    VMM_BAD_KERNEL,
    VMM_BAD_SNAPSHOT,
    VMM_STATE_REFUSED, /* by KVM. The devices have heard nothing, so another VMM can use them */
    VMM_FAILED,
};

struct vmm_event {
    uint32_t kind;
    uint64_t built, sent; /* of clock_ns; 0 from the emulator */
    char text[256];
};

/* Fails with errno. */
int vmm_send_event(enum vmm_event_kind kind, uint64_t built, const char *text);

/*
 * Opens /dev/kvm, if it can run Linux: some hosts offer one on a CPU without VT-x or AMD-V. The
 * error says how to mend it.
 */
int vmm_open_kvm(struct error *err);
