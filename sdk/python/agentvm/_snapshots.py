"""A named sandbox's snapshots: of its disk, and of its memory unless it is stopped."""

import builtins
from typing import cast

from . import _library
from ._records import Snapshot


class Snapshots:
    def __init__(self, name: str):
        self._name = name

    def save(self, label: str | None = None) -> Snapshot:
        """With no label, one is made from the time."""
        return cast(Snapshot, _library.call_for_json("snapshot_save", self._name, label))

    def restore(self, label: str | None = None, *, force: bool = False) -> None:
        """With no label, the newest. Only `force` drops changes that are under review."""
        _library.call("snapshot_force_restore" if force else "snapshot_restore", self._name, label)

    def list(self) -> builtins.list[Snapshot]:
        return cast(list[Snapshot], _library.call_for_json("snapshot_list", self._name))

    def remove(self, label: str) -> None:
        _library.call("snapshot_remove", self._name, label)
