/*
 * Syscall policies, as tables. libseccomp turns them into filters when the product is built
 * (seccomp/compile.c), which keeps its compiler off the start path.
 */
#pragma once

#include <errno.h>
#include <seccomp.h>

#include "base/util.h"

struct policy_rule {
    int syscall;
    uint32_t action;
    struct scmp_arg_cmp conditions[3]; /* all must hold. One whose `op` is 0 ends the list */
};

struct policy {
    const struct policy_rule *rules;
    size_t count;
    int otherwise_errno; /* if not 0, what no rule names fails with it, and the process lives */
};

/* clang-format off */
#define ALLOW(name) {.syscall = SCMP_SYS(name), .action = SCMP_ACT_ALLOW}
#define ALLOW_IF(name, ...) {SCMP_SYS(name), SCMP_ACT_ALLOW, {__VA_ARGS__}}
/* Fails with that errno, for a caller that copes. */
#define REFUSE(name, code) {.syscall = SCMP_SYS(name), .action = SCMP_ACT_ERRNO(code)}
/* Ends the process, with a line in the log. So does what no rule names, but for `otherwise_errno`. */
#define TRAP(name) {.syscall = SCMP_SYS(name), .action = SCMP_ACT_TRAP}

#define ARG_IS(index, value) {index, SCMP_CMP_EQ, (scmp_datum_t)(value), 0}
#define ARG_BITS(index, mask, value) {index, SCMP_CMP_MASKED_EQ, mask, value}
/* For an argument of type int, of which the kernel ignores the upper half. */
#define ARG_INT_IS(index, value) ARG_BITS(index, UINT32_MAX, (uint32_t)(value))

#define POLICY(rules) {rules, ARRAY_SIZE(rules), 0}
/* clang-format on */

extern const struct policy policy_runtime, policy_vdso, policy_devices, policy_fs, policy_owners,
    policy_net, policy_vmm, policy_emulator, policy_proxy, policy_deputy;
