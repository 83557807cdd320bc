"""System calls that fail, for a program and all that it starts."""

import ctypes
from collections.abc import Callable

ALLOW, ERRNO = 0x7FFF0000, 0x00050000  # of seccomp.h


def failing(code: int, *calls: str) -> Callable[[], None]:
    """A preexec_fn, after which those of `calls` that exist fail with the errno `code`."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p

    def install() -> None:
        rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
        for number in (seccomp.seccomp_syscall_resolve_name(call.encode()) for call in calls):
            assert number < 0 or seccomp.seccomp_rule_add(rules, ERRNO | code, number, 0) == 0
        assert seccomp.seccomp_load(rules) == 0

    return install
