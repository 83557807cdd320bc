"""What the guest has changed in a share: showing it, taking it back, and letting it through."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from . import _library
from ._errors import NotFoundError, UsageError
from ._library import StrPath
from ._records import Applied, Change, Info, Step, Undone


class Place(NamedTuple):
    where: str  # for the library: a sandbox's name, or a directory
    top: str
    is_under_review: bool = False

    def paths(self, paths: Sequence[StrPath]) -> Any:
        """Absolute, as the library would start a relative one at the working directory."""
        if isinstance(paths, str | os.PathLike):
            raise UsageError("paths must be a list")
        return _library.texts([os.path.join(self.top, path) for path in paths])


class Workspace:
    """A sandbox's `workspace`; or Workspace(directory), for any directory that has been shared.

    All of this works after the sandbox has ended too. Paths count from the top of the directory,
    and none means all.
    """

    def __init__(self, directory: StrPath | None, *, _sandbox: str | None = None):
        self._directory = None if directory is None else os.path.realpath(directory)
        self._sandbox = _sandbox

    def history(self) -> list[Step]:
        """The steps that undo can go back to, oldest first."""
        return cast(list[Step], _library.call_for_json("history", self._place().where))

    def changes(self, paths: Sequence[StrPath] = (), *, since: str | None = None) -> list[Change]:
        """The last command's changes, and those that wait for apply; or all from a step on."""
        parts = self._gather(_library.call_for_json, "changes", paths, since)
        return [change for part in parts for change in part]

    def diff(self, paths: Sequence[StrPath] = (), *, since: str | None = None) -> str:
        """The same, as a patch. os.fsencode gives its exact bytes."""
        return os.fsdecode(b"".join(self._gather(_library.call_for_bytes, "diff", paths, since)))

    def undo(self, paths: Sequence[StrPath] = (), *, to: str | None = None) -> Undone:
        """Takes back the last command's changes, or goes back to just before a step."""
        place = self._place()
        return cast(Undone, _library.call_for_json("undo", place.where, to, place.paths(paths)))

    def apply(self, paths: Sequence[StrPath] = (), *, force: bool = False) -> Applied:
        """Writes the changes that are under review or held back. `force` overwrites the host's."""
        place, flag = self._place(), _library.number("force", bool(force))
        return cast(Applied, _library.call_for_json("apply", place.where, place.paths(paths), flag))

    def discard(self, paths: Sequence[StrPath]) -> list[str]:
        """Drops such changes for good, and returns their paths. ["."] is all of them."""
        place = self._place()
        answer = _library.call_for_json("discard", place.where, place.paths(paths))
        return cast(list[str], answer["discarded"])

    def _gather(
        self, call: Callable[..., Any], name: str, paths: Sequence[StrPath], since: str | None
    ) -> list[Any]:
        place = self._place()
        if since is not None:
            return [call(f"history_{name}", place.where, since, place.paths(paths))]
        waiting = call(name, place.where, place.paths(paths))
        if place.is_under_review:
            return [waiting]
        try:
            return [call(f"history_{name}", place.where, None, place.paths(paths)), waiting]
        except NotFoundError:  # nothing has changed yet
            return [waiting]

    def _place(self) -> Place:
        """A throwaway's name goes with it, and the directory's history stays."""
        info = describe(self._sandbox) if self._sandbox else Info()
        if top := info.get("workspace"):
            return Place(info["name"], top, info["options"].get("workspace-mode") == "review")
        if self._directory:
            return Place(self._directory, self._directory)
        raise UsageError("the sandbox has no workspace: use agentvm.Workspace(directory)")


def describe(name: str) -> Info:
    try:
        return cast(Info, _library.call_for_json("inspect", name))
    except NotFoundError:
        return {"name": name, "state": "absent"}
