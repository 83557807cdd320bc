"""#include lines point one way between the product's folders."""

import os
import re
from pathlib import Path

from tests.harness.host import CHECKOUT

# A folder may include its own headers, and those of the lines above its own.
ORDER = [
    "base",
    "proto seccomp virtio",
    "boot netstack",
    "spec",
    "wire",
    "guard history image",
    "core devices guest-init keys proxy supervisor vmm",
    "cli oci sdk",
    "packaging",
]
RANKS = {folder: rank for rank, line in enumerate(ORDER) for folder in line.split()}
NOT_THE_PRODUCT = {"bench", "build", "examples", "tests"}


def sources(root):
    for top in sorted(root.iterdir()):
        if top.name not in NOT_THE_PRODUCT and not top.name.startswith("."):
            yield from sorted(top.rglob("*.[ch]"))


def included_folders(root, file):
    """However a line spells the path. Headers of the system and generated ones are in none."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.M):
        for start in file.parent, root:
            header = Path(os.path.normpath(start / name))
            if header.is_file() and header.is_relative_to(root):
                yield header.relative_to(root).parts[0]
                break


def faults(root):
    for file in sources(root):
        name = file.relative_to(root)
        own = name.parts[0]
        if own not in RANKS:
            yield f"{name} is in a folder that has no place in the order"
            continue
        for folder in included_folders(root, file):
            if folder != own and RANKS.get(folder, len(ORDER)) >= RANKS[own]:
                yield f"{name} includes from {folder}"


def test_includes_point_one_way():
    assert {file.relative_to(CHECKOUT).parts[0] for file in sources(CHECKOUT)} >= set(RANKS)
    assert list(faults(CHECKOUT)) == []


def test_an_include_that_points_up_across_or_out_is_found(tmp_path):
    files = {
        "base/a.h": "#include <stdio.h>",
        "cli/a.h": '#include "core/a.h"',
        "core/a.h": '#include "base/a.h"\n#include "cli/a.h"',
        "core/deep/b.c": '#include "core/a.h"\n#include "../../supervisor/a.h"',
        "new/a.c": "",
        "supervisor/a.h": "# include <tests/a.h>",
        "tests/a.h": '#include "cli/a.h"',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(faults(tmp_path)) == [
        "core/a.h includes from cli",
        "core/deep/b.c includes from supervisor",
        "new/a.c is in a folder that has no place in the order",
        "supervisor/a.h includes from tests",
    ]
