"""A command on a pseudo-terminal of its own, driven as a person would."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Callable
from typing import Any

from tests.harness.wait import PATIENCE_S


class Terminal:
    """`popen` starts the command, given Popen's keyword arguments."""

    def __init__(self, popen: Callable[..., subprocess.Popen[bytes]], rows: int, columns: int):
        # The slave stays open here, so that its modes can be read after the command has ended.
        self.master, self.slave = os.openpty()
        self.unread = b""
        self.resize(rows, columns)
        self.initial_modes = self.modes()
        self.process = popen(
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def modes(self) -> list[Any]:
        return termios.tcgetattr(self.slave)

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def send(self, keys: str | bytes) -> None:
        os.write(self.master, os.fsencode(keys))

    def expect(self, pattern: str | bytes, timeout: float = PATIENCE_S) -> re.Match[bytes]:
        """Consumes output up to the end of the regular expression's first match."""
        deadline = time.monotonic() + timeout
        while not (match := re.search(os.fsencode(pattern), self.unread)):
            running = self._read(deadline)
            assert running, f"the command ended with no {pattern!r} in {self.unread!r}"
        self.unread = self.unread[match.end() :]
        return match

    def wait(self, timeout: float = PATIENCE_S) -> int:
        """The exit status. The last output is left in `unread`."""
        deadline = time.monotonic() + timeout
        while self._read(deadline):
            pass
        return self.process.returncode

    def close(self) -> None:
        os.close(self.master)
        os.close(self.slave)

    def _read(self, deadline: float) -> bool:
        """False once the command has ended and its output is drained."""
        assert time.monotonic() < deadline, f"timed out after the output {self.unread!r}"
        running = self.process.poll() is None
        if select.select([self.master], [], [], 0.05)[0]:
            self.unread += os.read(self.master, 65536)
            return True
        return running
