"""Running one target in a directory: seeds/ and corpus/ are its inputs, and a fault adds a file."""

import subprocess
from pathlib import Path

from tests.fuzz.seeds import SEEDS
from tests.harness.host import BUILD
from tests.harness.wait import PATIENCE_S

# The last closes the product's own log. Run a fault's file alone to see that.
FLAGS = f"-timeout={PATIENCE_S} -handle_xfsz=0 -print_final_stats=1 -print_funcs=0 -close_fd_mask=2"


def prepare(target: str, directory: Path) -> list[str]:
    """Writes the seeds, and returns the command. Anyone may write: root's runs are nobody's."""
    for path in directory, directory / "seeds", directory / "corpus":
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o777)
    for index, seed in enumerate(SEEDS[target]()):
        (directory / "seeds" / str(index)).write_bytes(seed)
    return [str(BUILD / "fuzz" / target), *FLAGS.split(), "corpus", "seeds"]


def run(command: list[str], directory: Path) -> tuple[bool, str]:
    """Whether it found nothing, and its log."""
    with (directory / "log").open("wb") as log:
        status = subprocess.run(command, cwd=directory, stdout=log, stderr=log).returncode
    return status == 0, (directory / "log").read_text(errors="replace")
