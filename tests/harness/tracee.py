"""Making system calls from inside one of the test's own processes, as a debugger would.

The calls meet that process's real seccomp filter, Landlock domain and rings.
"""

import contextlib
import ctypes
import mmap
import os
import re
import signal
import struct
from collections.abc import Iterator
from pathlib import Path

PTRACE = {"SINGLESTEP": 9, "GETREGS": 12, "SETREGS": 13, "DETACH": 17}
PTRACE |= {"SEIZE": 0x4206, "INTERRUPT": 0x4207}
WAIT_FOR_THREADS = 0x40000000
SYSCALL_INSTRUCTION = b"\x0f\x05"
REGISTERS = """r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp
    ss fs_base gs_base ds es fs gs""".split()
SYSCALLS = {
    name: int(number)
    for name, number in re.findall(
        r"__NR_(\w+) (\d+)", Path("/usr/include/x86_64-linux-gnu/asm/unistd_64.h").read_text()
    )
}
TRAPPED = "trapped by seccomp"

libc = ctypes.CDLL(None, use_errno=True)


class Registers(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in REGISTERS]


def syscall(name: str, *arguments: int) -> int:
    """Made by this process."""
    result: int = libc.syscall(*map(ctypes.c_long, [SYSCALLS[name], *arguments]))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


class Tracee:
    """One stopped thread."""

    def __init__(self, tid: int):
        self.tid = tid
        self.saved = Registers()
        self.ptrace("SEIZE")
        self.ptrace("INTERRUPT")
        os.waitpid(tid, WAIT_FOR_THREADS)
        self.ptrace("GETREGS", ctypes.addressof(self.saved))
        self.memory = os.open(f"/proc/{tid}/mem", os.O_RDWR)
        vdso = re.search(r"^(\w+)-(\w+).*\[vdso\]", Path(f"/proc/{tid}/maps").read_text(), re.M)
        assert vdso
        start, end = int(vdso[1], 16), int(vdso[2], 16)
        self.gate = start + os.pread(self.memory, end - start, start).index(SYSCALL_INSTRUCTION)

    def ptrace(self, request: str, data: int = 0) -> None:
        syscall("ptrace", PTRACE[request], self.tid, 0, data)

    def call(self, name: str, *arguments: int | bytes | Path) -> int | str:
        """The result, a negative errno, or TRAPPED. Bytes and paths go below the stack."""
        registers = Registers.from_buffer_copy(self.saved)
        registers.rip, registers.rax, registers.orig_rax = self.gate, SYSCALLS[name], -1
        for index, register in enumerate(["rdi", "rsi", "rdx", "r10", "r8", "r9"]):
            value = arguments[index] if index < len(arguments) else 0
            if not isinstance(value, int):
                address = self.saved.rsp - 512 * (index + 1)
                os.pwrite(self.memory, os.fsencode(value) + b"\0", address)
                value = address
            setattr(registers, register, value)
        self.ptrace("SETREGS", ctypes.addressof(registers))
        stops = []
        while signal.SIGTRAP not in stops:
            self.ptrace("SINGLESTEP")
            stops.append(os.WSTOPSIG(os.waitpid(self.tid, WAIT_FOR_THREADS)[1]))
        self.ptrace("GETREGS", ctypes.addressof(registers))
        return TRAPPED if signal.SIGSYS in stops else int(registers.rax)

    def close(self) -> None:
        os.close(self.memory)
        try:
            self.ptrace("SETREGS", ctypes.addressof(self.saved))
            self.ptrace("DETACH")
        except ProcessLookupError:  # a thread that was let go has ended the process
            os.waitpid(self.tid, WAIT_FOR_THREADS)


def is_kernels(task: Path) -> bool:
    """Whether it is one of the kernel's workers, which come and go."""
    try:
        return (task / "comm").read_text().startswith(("iou-", "kvm-"))
    except (FileNotFoundError, ProcessLookupError):
        return True


@contextlib.contextmanager
def every_thread(pid: int) -> Iterator[list[Tracee]]:
    """Leaves out the kernel's own workers, which run no code of the process's."""
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(contextlib.closing(Tracee(int(task.name))))
            for task in Path(f"/proc/{pid}/task").iterdir()
            if not is_kernels(task)
        ]


class Ring:
    """Another process's io_uring, mapped here. Its owner must not use it again."""

    SQES_OFFSET = 0x10000000
    SETUP_CQSIZE = 1 << 3
    ENTER_GETEVENTS = 1
    MARK = 0x7E57

    def __init__(self, pid: int, fd: int):
        self.fd = fd
        info = Path(f"/proc/{pid}/fdinfo/{fd}").read_text()
        self.sq_size, self.cq_size = (int(n, 16) + 1 for n in re.findall(r"qMask:\s*(\w+)", info))

        # A ring of the same sizes has the same layout: see struct io_uring_params.
        params = (ctypes.c_uint32 * 30)(0, self.cq_size, self.SETUP_CQSIZE)
        os.close(syscall("io_uring_setup", self.sq_size, ctypes.addressof(params)))
        self.sq_tail, self.sq_array = params[11] // 4, params[16] // 4
        self.cq_tail, self.cqes = params[21] // 4, params[25]

        pidfd = os.pidfd_open(pid)
        copy = syscall("pidfd_getfd", pidfd, fd, 0)
        self.rings = mmap.mmap(copy, 4 * (self.sq_array + self.sq_size))
        self.sqes = mmap.mmap(copy, 64 * self.sq_size, offset=self.SQES_OFFSET)
        os.close(copy)
        os.close(pidfd)

    def submit(self, threads: list[Tracee], opcode: int) -> int:
        """The result of an operation on no descriptor. Only one of `threads` may submit it."""
        words = memoryview(self.rings).cast("I")
        slot = words[self.sq_tail] % self.sq_size
        struct.pack_into("B3xi24xQ24x", self.sqes, 64 * slot, opcode, -1, self.MARK + opcode)
        words[self.sq_array + slot] = slot
        words[self.sq_tail] += 1
        before = words[self.cq_tail]
        for thread in threads:
            thread.call("io_uring_enter", self.fd, self.sq_size, 0, self.ENTER_GETEVENTS)
        entries = (
            struct.unpack_from("Qi", self.rings, self.cqes + 16 * (index % self.cq_size))
            for index in range(before, words[self.cq_tail])
        )
        return int({mark: result for mark, result in entries}[self.MARK + opcode])


def rings_of(pid: int) -> list[Ring]:
    descriptors = Path(f"/proc/{pid}/fd").iterdir()
    return [Ring(pid, int(fd.name)) for fd in descriptors if "io_uring" in os.readlink(fd)]
