"""The engines that tests/engines/fetch unpacks, as the lab's root runs them."""

import contextlib
import subprocess
from pathlib import Path

from tests.harness.host import BUILD, SYSTEM_PATH
from tests.harness.podman import require_lab

ENGINES = BUILD / "test-packages/engines"
PATIENCE_S = 1800  # large Go programs, on a software processor


class Daemons(contextlib.ExitStack):
    def __init__(self, directory: Path):
        super().__init__()
        require_lab()
        self.directory = directory
        self.env = {"PATH": f"{ENGINES}/bin:{ENGINES}/npm/node_modules/.bin:{SYSTEM_PATH}"}

    def start(self, line: str) -> None:
        """As systemd would: with no HOME. The end of its log is shown if a test fails."""
        words = line.split()
        log = self.directory / f"{words[0]}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                words, env=self.env, cwd=self.directory, stdout=file, stderr=file
            )
        self.callback(lambda: print(words[0], *log.read_text().splitlines()[-15:], sep="\n"))
        self.callback(process.wait)
        self.callback(process.kill)

    def attempt(self, *words: Path | str, input: str = "") -> subprocess.CompletedProcess[str]:
        env = self.env | {"HOME": str(self.directory)}
        return subprocess.run(
            words,
            env=env,
            cwd=self.directory,
            input=input,
            text=True,
            capture_output=True,
            timeout=PATIENCE_S,
        )

    def __call__(self, *words: Path | str, input: str = "") -> str:
        done = self.attempt(*words, input=input)
        assert done.returncode == 0, f"{words} gave {done.returncode}: {done.stdout} {done.stderr}"
        return done.stdout
