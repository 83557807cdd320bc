/* Runs during the build: prints each policy's filter, and the names of all syscalls, as C. */
#include <linux/filter.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "seccomp/confine.h"
#include "seccomp/policy.h"

#define SYSCALL_NUMBERS 512 /* x86-64 has none above */

/* The first part says what becomes of a call that no rule names. */
static const struct policy *const parts[CONFINE_POLICIES][6] = {
    [CONFINE_VMM] = {&policy_vmm, &policy_runtime, &policy_vdso},
    [CONFINE_EMULATOR] = {&policy_emulator, &policy_vdso},
    [CONFINE_DEVICES] = {&policy_devices, &policy_fs, &policy_runtime, &policy_vdso},
    [CONFINE_OWNING_DEVICES] = {&policy_devices, &policy_owners, &policy_fs, &policy_runtime,
                                &policy_vdso},
    [CONFINE_DEPUTY] = {&policy_deputy, &policy_fs, &policy_runtime, &policy_vdso},
    [CONFINE_NET] = {&policy_devices, &policy_net, &policy_runtime, &policy_vdso},
    [CONFINE_PROXY] = {&policy_proxy, &policy_runtime, &policy_vdso},
};

static void check(int result, const char *what)
{
    if (result < 0) {
        log_line("%s: %s", what, strerror(-result));
        exit(EXIT_FAILURE);
    }
}

static void add_rule(scmp_filter_ctx filter, const struct policy_rule *rule)
{
    unsigned count = 0;

    while (count < ARRAY_SIZE(rule->conditions) && rule->conditions[count].op)
        count++;
    check(seccomp_rule_add_array(filter, rule->action, rule->syscall, count, rule->conditions),
          "cannot add a rule");
}

static void print_filter(const struct policy *const *part)
{
    int code = (*part)->otherwise_errno;
    uint32_t otherwise = code ? SCMP_ACT_ERRNO(code) : SCMP_ACT_TRAP;
    scmp_filter_ctx filter = seccomp_init(otherwise);
    int program = memfd_create("filter", 0);
    struct sock_filter step;

    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS), "other ABIs");
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2), "a binary tree");
    for (; *part; part++)
        for (size_t i = 0; i < (*part)->count; i++)
            if ((*part)->rules[i].action != otherwise) /* libseccomp refuses such a rule */
                add_rule(filter, &(*part)->rules[i]);
    check(seccomp_export_bpf(filter, program), "cannot compile");
    seccomp_release(filter);

    printf("    {%zu, (struct sock_filter[]){\n", lseek(program, 0, SEEK_CUR) / sizeof(step));
    for (off_t at = 0; pread(program, &step, sizeof(step), at) > 0; at += sizeof(step))
        printf("        {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    puts("    }},");
    close(program);
}

int main(void)
{
    puts("static const struct sock_fprog filters[] = {");
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        print_filter(parts[i]);
    puts("};\n\nstatic const char syscall_names[][28] = {");
    for (int number = 0; number < SYSCALL_NUMBERS; number++) {
        AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);

        printf("    \"%s\",\n", name ? name : "unknown");
    }
    puts("};");
    return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
