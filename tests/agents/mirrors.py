"""Stand-ins for Debian's mirror, the npm registry and nodejs.org, from what `fetch` has stored."""

import http.server
import json
import shutil
import urllib.parse
from pathlib import Path
from typing import Any

from tests.harness.host import BUILD
from tests.harness.world import LONE, World

PACKAGES = BUILD / "test-packages"
BASE = BUILD / "images/names/base:latest"


def npm_registry() -> urllib.parse.SplitResult:
    return urllib.parse.urlsplit((PACKAGES / "npm/default-registry").read_text().strip())


def debian_mirrors() -> set[urllib.parse.SplitResult]:
    sources = json.loads((BASE / "image.json").read_text())["apt-sources"]
    return set(map(urllib.parse.urlsplit, sources))


def stored_file(name: str) -> Path | None:
    if name.endswith(".deb"):  # apt's own name for it has the epoch too
        package, _, rest = name.partition("_")
        debian = PACKAGES / f"debian-{BASE.resolve().name[:12]}"
        return next(debian.glob(f"{package}_*{rest}"), None)
    return next(PACKAGES.glob(f"n*/{name}"), None) if "." in name else None


def packument(name: str) -> dict[str, Any] | None:
    versions = {
        manifest["version"]: manifest | {"dist": {"tarball": f"{npm_registry().geturl()}-/{file}"}}
        for file, manifest in json.loads((PACKAGES / "npm/manifests.json").read_text()).items()
        if manifest["name"] == name
    }
    tags = {"latest": min(versions, key=len, default="")}
    return {"name": name, "dist-tags": tags, "versions": versions} if versions else None


class Mirror(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def begin(self, status: int, size: int) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def do_GET(self) -> None:
        path = urllib.parse.unquote(self.path)
        if file := stored_file(path.rpartition("/")[2]):
            self.begin(200, file.stat().st_size)
            with file.open("rb") as content:
                shutil.copyfileobj(content, self.wfile)
        else:
            found = packument(path.removeprefix(npm_registry().path))
            body = json.dumps(found or {}).encode()
            self.begin(200 if found else 404, len(body))
            self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


def name_in(world: World, address: str, names: set[str]) -> None:
    with (world.directory / "hosts").open("a") as hosts:
        hosts.writelines(f"{address} {name}\n" for name in names)


def serve_debian(world: World) -> None:
    name_in(world, LONE, {str(mirror.hostname) for mirror in debian_mirrors()})
    for port in {mirror.port or 80 for mirror in debian_mirrors()}:
        world.remote.serve(world.remote.listen(LONE, port), Mirror)


def serve_node(world: World) -> Path:
    """Returns the certificate for npm's `cafile`."""
    names = {str(npm_registry().hostname), "nodejs.org"}
    tls, certificate = world.certify(*sorted(names))
    name_in(world, LONE, names)
    world.remote.serve(world.remote.listen(LONE, 443), Mirror, tls)
    return certificate
