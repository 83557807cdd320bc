"""The guest's files. An image needs no program for any of this."""

import builtins
import ctypes
from typing import cast

from . import _library
from ._errors import NotFoundError, UsageError
from ._events import Watch
from ._library import StrPath
from ._options import as_bytes
from ._records import FileChange, FileEntry
from ._streams import Stream

READ_MAX = 256 << 20  # the guest chooses a file's size


class Files:
    """A relative path starts where commands do. One where nothing is raises NotFoundError."""

    def __init__(self, name: str):
        self._name = name

    def read_bytes(self, path: StrPath, offset: int = 0, size: int | None = None) -> bytes:
        """Up to `size` bytes of a regular file; or all of it, if that is at most 256 MiB."""
        limit = _library.number("size", READ_MAX + 1 if size is None else size)
        content = _library.call_for_bytes(
            "read_file", self._name, path, _library.number("offset", offset), limit
        )
        if size is None and len(content) > READ_MAX:
            raise UsageError(f"{path} is over 256 MiB: give a size, or use download()")
        return content

    def read_text(self, path: StrPath, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self.read_bytes(path).decode(encoding, errors)

    def write(self, path: StrPath, content: str | bytes) -> None:
        """Makes the directories above it too."""
        data = as_bytes("content", content)
        size = _library.number("size", len(data))
        _library.call("write_file", self._name, path, ctypes.c_char_p(data), size)

    def list(self, path: StrPath = ".") -> builtins.list[FileEntry]:
        """What a directory holds, in the order of the names."""
        entries: builtins.list[FileEntry] = _library.call_for_json("list_files", self._name, path)
        return entries

    def stat(self, path: StrPath) -> FileEntry:
        if (entry := _library.call_for_json("stat_file", self._name, path)) is None:
            raise NotFoundError(f"there is nothing at {path}")
        return cast(FileEntry, entry)

    def exists(self, path: StrPath) -> bool:
        return _library.call_for_json("stat_file", self._name, path) is not None

    def mkdir(self, path: StrPath) -> None:
        """As `mkdir -p`."""
        _library.call("make_directory", self._name, path)

    def remove(self, path: StrPath) -> None:
        """As `rm -r`."""
        _library.call("remove_file", self._name, path)

    def rename(self, path: StrPath, new_path: StrPath) -> None:
        _library.call("rename_file", self._name, path, new_path)

    def upload(self, host_path: StrPath, guest_path: StrPath) -> None:
        """Copies a file or a tree of any size in, as `cp -r` does."""
        _library.call("copy_in", self._name, host_path, guest_path)

    def download(self, guest_path: StrPath, host_path: StrPath) -> None:
        """The same, out. It writes only at and below `host_path`, but may write links there."""
        _library.call("copy_out", self._name, guest_path, host_path)

    def watch(self, path: StrPath = ".") -> Stream[FileChange]:
        """Every change below a directory, from the moment that this returns."""
        changes = Stream(Watch(self._name, path))
        changes.next()
        return changes
