/* Runs in a guest, and uses one part of its kernel. Static, for any image. */
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <linux/landlock.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/util.h"

#define PAGE 4096

static int must(long result, const char *what)
{
    if (result >= 0)
        return (int)result;
    perror(what);
    exit(EXIT_FAILURE);
}
#define MUST(call) must((long)(call), #call)

static void landlock(void)
{
    struct landlock_ruleset_attr rules = {.handled_access_fs = LANDLOCK_ACCESS_FS_READ_FILE};
    int ruleset = MUST(syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0));

    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(syscall(SYS_landlock_restrict_self, ruleset, 0));
    puts(open("/etc/passwd", O_RDONLY) < 0 ? "confined" : "free");
}

static void fanotify(void)
{
    int events = MUST(fanotify_init(FAN_CLASS_NOTIF, O_RDONLY));
    struct fanotify_event_metadata event;

    MUST(fanotify_mark(events, FAN_MARK_ADD, FAN_OPEN, AT_FDCWD, "/etc/passwd"));
    MUST(open("/etc/passwd", O_RDONLY));
    MUST(read(events, &event, sizeof(event)));
    puts(event.mask == FAN_OPEN ? "opened" : "something else");
}

static void bind_port_80(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(80)};

    MUST(bind(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof(address)));
    puts("bound");
}

static void on_alarm(int signal)
{
    (void)signal;
}

/* The machine spins, so a turn ends only if this kernel takes an interrupt that comes in it. */
static void run_until_interrupted(int vcpu, int turns)
{
    struct timeval period = {.tv_usec = 10000};

    signal(SIGALRM, on_alarm);
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
    while (turns--)
        MUST(ioctl(vcpu, KVM_RUN, 0) < 0 && errno == EINTR ? 0 : -1);
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));
}

/* A machine that is interrupted, and then computes 6 * 7. It lasts until standard input ends. */
static void run_vm(void)
{
    static const uint8_t code[] = {
        0xeb, 0xfe, /* jmp $ */
        0xb0, 6,    /* mov al, 6 */
        0xb3, 7,    /* mov bl, 7 */
        0xf6, 0xe3, /* mul bl */
        0xe6, 0x80, /* out 0x80, al */
    };
    static uint8_t memory[PAGE] __attribute__((aligned(PAGE)));
    struct kvm_userspace_memory_region region = {.memory_size = PAGE,
                                                 .userspace_addr = (uintptr_t)memory};
    int vm = MUST(ioctl(MUST(open("/dev/kvm", O_RDWR)), KVM_CREATE_VM, 0));
    int vcpu = MUST(ioctl(vm, KVM_CREATE_VCPU, 0));
    struct kvm_run *run = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu, 0);
    struct kvm_sregs special;

    memcpy(memory, code, sizeof(code));
    MUST(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region));
    MUST(ioctl(vcpu, KVM_GET_SREGS, &special));
    special.cs.base = special.cs.selector = 0;
    MUST(ioctl(vcpu, KVM_SET_SREGS, &special));
    MUST(ioctl(vcpu, KVM_SET_REGS, &(struct kvm_regs){.rflags = 2}));
    run_until_interrupted(vcpu, 10);
    MUST(ioctl(vcpu, KVM_SET_REGS, &(struct kvm_regs){.rip = 2, .rflags = 2}));
    MUST(ioctl(vcpu, KVM_RUN, 0));
    if (run->exit_reason == KVM_EXIT_IO)
        dprintf(STDOUT_FILENO, "%d\n", ((uint8_t *)run)[run->io.data_offset]);
    else
        dprintf(STDOUT_FILENO, "exit %u\n", run->exit_reason);
    while (getchar() != EOF)
        continue;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } probes[] = {
        {"landlock", landlock}, {"fanotify", fanotify}, {"port-80", bind_port_80}, {"vm", run_vm}};

    for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(probes); i++) {
        if (strcmp(argv[1], probes[i].name) == 0) {
            probes[i].run();
            return EXIT_SUCCESS;
        }
    }
    return EXIT_FAILURE;
}
