"""Registries on the loopback: Debian's real one, and a stand-in that can be told to misbehave."""

import contextlib
import json
import re
import subprocess
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from tests.harness.wait import wait_for
from tests.images.make import Json, Layout


@contextlib.contextmanager
def docker_registry(
    directory: Path, auth: Json | None = None, tls: Json | None = None
) -> Iterator[str]:
    """Yields its address. Its log is `directory`/log."""
    directory.mkdir()
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(directory)}},
        "http": {"addr": "127.0.0.1:0", "secret": "none", "tls": tls or {}},
        **({"auth": auth} if auth else {}),
    }
    (directory / "settings").write_text(json.dumps(settings))
    log = directory / "log"
    command: list[str | Path] = ["docker-registry", "serve", directory / "settings"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            found = wait_for(lambda: re.findall(r"listening on ([\d.:]+)", log.read_text()))
            yield found[0]
        finally:
            server.kill()


class Request(BaseHTTPRequestHandler):
    server: "StandIn"
    form = ""

    def reply(
        self, status: int, body: bytes = b"", cut_at: int | None = None, **headers: str
    ) -> bool:
        self.send_response(status)
        for name, value in {"Content_Length": str(len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body[:cut_at])
        return True

    def content(self) -> bytes:
        name = self.path.rpartition("/")[2]
        layout = self.server.layout
        return layout.blob(
            layout.tags[name]["digest"] if name in layout.tags else name
        ).read_bytes()

    def is_for_layer(self) -> bool:
        layers = self.server.layout.manifest().get("layers", [])
        return any(self.path.endswith(layer["digest"]) for layer in layers)

    def do_GET(self) -> None:
        self.server.requests.append(self)
        if not self.server.intercept(self):
            self.reply(200, self.content())

    def do_POST(self) -> None:
        self.form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.do_GET()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class StandIn(ThreadingHTTPServer):
    """Serves `layout` as every repository, unless `intercept` has replied."""

    def __init__(self, layout: Layout):
        super().__init__(("127.0.0.1", 0), Request)
        self.layout = layout
        self.address = f"127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.intercept: Callable[[Request], object] = lambda request: False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()
