"""The images that sandboxes stand on. Sandbox.create pulls one by itself when it must."""

import builtins
from typing import cast

from . import _library
from ._library import StrPath
from ._records import Image


def pull(reference: str) -> Image:
    """With the user's logins to registries, and past any firewall."""
    return cast(Image, _library.call_for_json("image_pull", reference))


def load(path: StrPath, name: str | None = None) -> Image:
    """Stores a root tarball, an OCI layout or an archive of `docker save`."""
    return cast(Image, _library.call_for_json("image_import", path, name))


def list() -> builtins.list[Image]:
    return cast(builtins.list[Image], _library.call_for_json("image_list"))


def remove(reference: str) -> None:
    """Raises RefusedError if a sandbox stands on it."""
    _library.call("image_remove", reference)


def prune(*, all: bool = False) -> None:
    """Removes the unused images that have no name, or with `all` every unused one."""
    _library.call_for_json("image_prune", _library.number("all", bool(all)))
