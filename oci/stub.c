/* agentvm-oci-stub. Its root is the guest's to write, so it opens nothing, and gives up the means.
 */
#include "oci/stub.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/status.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW(name)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1),                                         \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

/* clang-format off */
static struct sock_filter steps[] = {
    LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0), KILL,
    LOAD(nr), ALLOW(read), ALLOW(sendto), ALLOW(pause), ALLOW(rt_sigreturn), ALLOW(exit_group), KILL,
};
/* clang-format on */

/* If the keeper has gone, the read in main tells. */
static void pass_on(int signal)
{
    send(STUB_SOCKET, &(unsigned char){(unsigned char)signal}, 1, MSG_NOSIGNAL);
}

static void leave(int signal)
{
    if (signal == SIGINT || signal == SIGTERM)
        _exit(0);
}

int main(int argc, char **argv)
{
    struct sigaction action = {.sa_handler = argc > 1 ? leave : pass_on, .sa_flags = SA_RESTART};
    struct sock_fprog filter = {sizeof(steps) / sizeof(*steps), steps};
    unsigned char status;

    (void)argv;
    sigfillset(&action.sa_mask);
    for (int signal = 1; signal < NSIG; signal++)
        sigaction(signal, &action, NULL);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
        return STATUS_OUR_FAILURE;
    if (argc > 1)
        for (;;)
            pause();
    pass_on(0);
    _exit(read(STUB_SOCKET, &status, 1) == 1 ? status : STATUS_OUR_FAILURE);
}
