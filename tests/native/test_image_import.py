"""From tarballs and OCI layouts to ext4. e2fsck checks every image that is made."""

import bz2
import gzip
import json
import lzma
import os
import random
import resource
import signal
import stat
import struct
import subprocess
import tarfile

import pytest

from tests.harness.host import BUILD
from tests.harness.wait import wait_for
from tests.images.make import MANIFEST, Layout, directory, file, hardlink, on, symlink, tar, xattrs
from tests.images.make import digest_of
from tests.images.store import Image, Store

NOISE = random.Random(1).randbytes(300_000)
CAPABILITY = struct.pack("<5I", 0x2000001, 1 << 13, 0, 0, 0)
SIMPLE = tar(file("hello", b"world"), file("noise", NOISE))


@pytest.fixture
def store(agentvm):
    return Store(agentvm)


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "layout")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def zstd(data):
    return run("zstd", "-c", input=data)


def in_two(compress):
    return lambda data: compress(data[:5000]) + compress(data[5000:])


def test_base_is_clean_and_has_its_tools():
    base = Image(BUILD / "images/names/base:latest")
    tools = "apt git curl wget python3 pip gcc make sudo ssh ps less update-ca-certificates"
    assert set(tools.split()) <= {*base.list("/usr/bin"), *base.list("/usr/sbin")}
    assert base.list("/usr/bin")["sudo"].mode & stat.S_ISUID
    assert all(
        url.encode() in base.read("/etc/apt/sources.list") for url in base.record["apt-sources"]
    )


def test_owners_modes_times_and_attributes_reach_the_inodes(store):
    attributes = {"security.capability": CAPABILITY, "user.long": b"x" * 3000}
    dropped = {"trusted.overlay.opaque": b"y", "com.apple.quarantine": b"1"}
    image = store.add(
        tar(
            file("owned", uid=4_000_000_000, gid=70_000, mode=0o6751, mtime=5_000_000_000),
            file("ping", b"x", pax_headers=xattrs(attributes | dropped)),
            file("disk", type=tarfile.BLKTYPE, devmajor=259, devminor=70_000),
            file("fifo", type=tarfile.FIFOTYPE),
            symlink("far", "t" * 200),
            file("名前, with\udcff spaces"),
        )
    )
    top = image.list()
    owned = top["owned"]
    assert (owned.uid, owned.gid, owned.mode) == (4_000_000_000, 70_000, stat.S_IFREG | 0o6751)
    assert "mtime: 0x2a05f200:00000001" in image.stat("owned")
    assert {name: image.xattr("ping", name) for name in attributes} == attributes
    assert not any(name in image.stat("ping") for name in dropped)
    assert "259:70000" in image.stat("disk") and stat.S_ISFIFO(top["fifo"].mode)
    assert image.read("far") == b"t" * 200
    assert "名前, with\udcff spaces" in top


def test_access_control_lists_in_text_become_attributes(store):
    acl = "user::rw-\nuser:1234:r--\ngroup::---\nmask::r--\nother::---\n"
    image = store.add(tar(file("shared", mode=0o640, pax_headers={"SCHILY.acl.access": acl})))
    assert struct.pack("<HHI", 2, 4, 1234) in image.xattr("shared", "system.posix_acl_access")
    assert image.list()["shared"].mode & 0o777 == 0o640


@pytest.mark.parametrize("count, length", [(30, 200), (100_000, 6), (12_000, 250)])
def test_large_directories_are_indexed(store, count, length):
    names = {f"{i}é".rjust(length, "n") for i in range(count)}
    image = store.add(tar(*(file(f"many/{name}") for name in names)))
    assert set(image.list("many")) == names
    assert "Flags: 0x81000" in image.stat("many")


def test_a_large_sparse_file_keeps_its_holes(store, tmp_path):
    with open(tmp_path / "sparse", "wb") as sparse:
        sparse.seek(5 << 30)
        sparse.write(b"the end")
    image = store.add(run("tar", "-S", "-C", tmp_path, "-c", "sparse"))
    last = int(image.ask(f"bmap sparse {(5 << 30) // 4096}"))
    with open(image.root, "rb") as root:
        assert os.pread(root.fileno(), 8, last * 4096) == b"the end\0"
    assert image.root.stat().st_blocks * 512 < 1 << 20


@pytest.mark.parametrize(
    "compress",
    [in_two(gzip.compress), in_two(zstd), lzma.compress, bz2.compress],
    ids=["gzip members", "zstd frames", "xz", "bzip2"],
)
def test_compression_changes_nothing(store, layout, compress):
    assert store.add(compress(SIMPLE)).digest == store.add(SIMPLE).digest
    assert store.add(layout.tag(layout.image([SIMPLE], compress))).read("noise") == NOISE


def test_a_pipe_is_imported(store):
    digest = store.ask("import", "-", "piped", input=gzip.compress(SIMPLE))["digest"]
    assert store.image(digest).read("hello") == b"world"


def test_whiteouts_hide_lower_layers_only_wherever_they_stand(store, layout):
    lower = tar(
        *(file(name, NOISE) for name in ["gone", "again", "dir/old", "dir/sub/old", "stays"])
    )
    upper = tar(
        file("again", b"new"),
        file(".wh.again"),
        file(".wh.gone"),
        file("dir/sub/before"),
        file("dir/.wh..wh..opq"),
        file("dir/after"),
        file("missing/.wh.nothing"),
    )
    image = store.add(layout.tag(layout.image([lower, upper])))
    assert set(image.tree()) == {"again", "stays", "dir", "dir/sub", "dir/sub/before", "dir/after"}
    assert image.read("again") == b"new"
    assert image.root.stat().st_blocks * 512 < 2 * len(NOISE), "hidden data takes no space"


def test_links_resolve_inside_the_image(store, layout, tmp_path):
    lower = tar(
        file("usr/lib/first", b"1"),
        symlink("lib", "/usr/lib"),
        symlink("up", "../../.."),
        symlink("host", str(tmp_path)),
        symlink("replaced", "usr/lib/first"),
    )
    upper = tar(
        hardlink("lib/second", "lib/first"),
        file("up/top"),
        file("host/planted"),
        file("replaced", b"2"),
    )
    image = store.add(layout.tag(layout.image([lower, upper])))
    tree = image.tree()
    assert tree["usr/lib/second"].inode == tree["usr/lib/first"].inode
    assert "top" in tree and f"{tmp_path}/planted"[1:] in tree
    assert not (tmp_path / "planted").exists()
    assert (image.read("replaced"), image.read("usr/lib/first")) == (b"2", b"1")


def random_layer(rng, made):
    """Members that change the tree `made`, a map from path to type, as a container's run would."""
    members = []
    for victim in rng.sample(sorted(made), len(made) // 12):
        if victim in made:
            parent, _, name = victim.rpartition("/")
            members.append(file(f"{parent}/.wh.{name}"))
            for path in [path for path in made if f"{path}/".startswith(f"{victim}/")]:
                del made[path]
    for _ in range(60):
        parent = rng.choice([".", *(path for path in made if made[path] == tarfile.DIRTYPE)])
        path = f"{parent}/n{rng.randrange(10**9)}"
        files = [other for other in made if made[other] == tarfile.REGTYPE]
        owner = {"uid": rng.choice([0, 1000, 70_000]), "gid": rng.choice([0, 50])}
        note = {"pax_headers": xattrs({"user.note": path.encode()})}
        content = rng.randbytes(rng.choice([0, 1, 4096, 70_001]))
        choices = [
            directory(path, mode=rng.choice([0o755, 0o1777, 0o700]), **owner, **note),
            file(path, content, mode=rng.choice([0o644, 0o755, 0o4711]), **owner, **note),
            file(rng.choice(files or [path]), content),
            symlink(path, "x" * rng.choice([5, 59, 60, 200])),
            hardlink(path, rng.choice(files)) if files else file(path),
        ]
        members.append(rng.choice(choices))
        made[members[-1][0].name] = members[-1][0].type
    return tar(*members)


def rootless_owner(path):
    """umoci, without root, keeps owners in an attribute, as two protobuf varints."""
    fields = [0, 0]
    if "user.rootlesscontainers" in os.listxattr(path, follow_symlinks=False):
        data = iter(os.getxattr(path, "user.rootlesscontainers"))
        for key in data:
            value = shift = 0
            for byte in data:
                value, shift = value | (byte & 0x7F) << shift, shift + 7
                if byte < 0x80:
                    break
            fields[(key >> 3) - 1] = value % (2**32 - 1)
    return tuple(fields)


def test_the_flattened_tree_is_what_umoci_unpacks(store, tmp_path):
    rng, made, name = random.Random(4), {}, f"{tmp_path}/oci:latest"
    run("umoci", "init", "--layout", tmp_path / "oci")
    run("umoci", "new", "--image", name)
    for _ in range(4):
        (tmp_path / "layer.tar").write_bytes(random_layer(rng, made))
        run("umoci", "raw", "add-layer", "--image", name, tmp_path / "layer.tar")
    run("umoci", "unpack", "--rootless", "--image", name, tmp_path / "bundle")
    theirs = tmp_path / "bundle/rootfs"

    image = store.add(tmp_path / "oci")
    tree, inodes = image.tree(), set()
    assert set(tree) == {str(path.relative_to(theirs)) for path in theirs.rglob("*")}
    for path, node in tree.items():
        status = (theirs / path).lstat()
        assert (node.mode, node.uid, node.gid) == (status.st_mode, *rootless_owner(theirs / path))
        inodes.add((node.inode, status.st_ino))
        if "user.note" in os.listxattr(theirs / path, follow_symlinks=False):
            assert image.xattr(path, "user.note") == os.getxattr(theirs / path, "user.note")
    assert len(inodes) == len(dict(inodes)) == len({other for _, other in inodes}) < len(tree)
    (tmp_path / "ours").mkdir()
    image.ask(f"rdump / {tmp_path}/ours")
    run("diff", "-r", "--no-dereference", "--exclude=lost+found", tmp_path / "ours", theirs)


@pytest.mark.parametrize("kind", ["docker-archive", "oci-archive"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_skopeo_archives_give_the_same_tree_and_config(store, layout, tmp_path, kind, compress):
    config = {
        "Env": ["A=b"],
        "User": "app:app",
        "WorkingDir": "/srv",
        "Entrypoint": ["/x"],
        "Cmd": ["y"],
    }
    layers = [SIMPLE, tar(file(".wh.hello")), SIMPLE, tar(file(".wh.noise"))]
    layout.tag(layout.image(layers, config=config | {"Labels": {"a": "b"}}))
    run(
        "skopeo", "copy", "-q", f"oci:{layout.path}", f"{kind}:{tmp_path}/saved:docker.io/me/app:v1"
    )
    answer = store.ask("import", store.as_path(compress((tmp_path / "saved").read_bytes())))
    image = store.image(answer["digest"])
    assert store.names() == {"me/app:v1": image.digest}
    assert set(image.tree()) == {"hello"} and image.record["config"] == config


@pytest.mark.parametrize("tool", ["crane", "jib"])
def test_the_manifest_makes_an_archive_an_image_whatever_its_blobs_are_called(store, tool):
    rootfs = {"type": "layers", "diff_ids": [digest_of(SIMPLE)]}
    config = json.dumps({"config": {"Env": ["A=b"]}, "rootfs": rootfs}).encode()
    layer = gzip.compress(SIMPLE)
    config_name = {"crane": digest_of(config), "jib": "config.json"}[tool]
    layer_name = digest_of(layer).removeprefix("sha256:") + ".tar.gz"
    manifest = json.dumps([{"Config": config_name, "RepoTags": None, "Layers": [layer_name]}])
    blobs = [file(config_name, config), file(layer_name, layer)]
    image = store.add(tar(*blobs, file("manifest.json", manifest.encode())))
    assert (image.digest, image.record["config"]) == (digest_of(config), {"Env": ["A=b"]})
    assert set(image.tree()) == {"hello", "noise"}
    assert "manifest.json" in store.refuses_import(tar(*blobs, file("manifest.json", b"[{")))


def test_a_root_may_have_a_manifest_of_its_own(store):
    root = tar(file("manifest.json", b'{"name": "app"}'), file("index.json", b"[]"))
    assert set(store.add(root).tree()) == {"manifest.json", "index.json"}


def test_the_name_picks_one_of_several_images(store, layout):
    layout.tag(layout.image([tar(file("one"))]), "v1")
    layout.tag(layout.image([tar(file("two"))]), "v2")
    assert set(store.add(layout.path, "app:v2").tree()) == {"two"}
    assert (
        "several images; import it under one of these names or tags: v1 v2"
        in store.refuses_import(layout.path)
    )


def test_nested_indexes_lead_to_plain_amd64(store, layout):
    def for_platform(platform):
        return on(platform, layout.image([tar(file(platform.replace("/", "-")))]))

    platforms = ["unknown/unknown", "linux/arm64", "linux/amd64/v3", "linux/amd64", "windows/amd64"]
    layout.tag(layout.index(layout.index(*map(for_platform, platforms))))
    assert set(store.add(layout.path).tree()) == {"linux-amd64"}
    layout.tag(layout.index(*map(for_platform, platforms[:2])))
    assert store.refuses_import(layout.path).endswith("linux/amd64, only for linux/arm64\n")


def test_an_entry_of_an_unknown_type_in_an_index_is_ignored(store, layout):
    notes = layout.add("application/xml", b"<notes/>")
    layout.tag(notes, "notes")
    layout.tag(layout.index(notes, layout.image([tar(file("ours"))])), "v1")
    assert set(store.add(layout.path).tree()) == {"ours"}


def huge(size):
    info = tarfile.TarInfo("huge")
    info.size = size
    return info.tobuf(tarfile.PAX_FORMAT) + bytes(2048)


BAD_TARBALLS = {
    "cut in a file": (SIMPLE[:100_000], "runcated"),
    "cut between files": (SIMPLE[:1024], "truncated"),
    "cut gzip": (gzip.compress(SIMPLE)[:-3000], "runcated"),
    "no bytes": (b"", "truncated|empty"),
    "no files": (tar(), "empty"),
    "not a tar": (NOISE, "Unrecognized archive format"),
    "escape": (tar(file("a/../../b")), "escapes the image's root"),
    "hard link out": (tar(hardlink("a", "../etc/passwd")), "escapes the image's root"),
    "hard link to nothing": (tar(hardlink("a", "b")), "hard link to b"),
    "link loop": (tar(symlink("a", "a"), file("a/b")), "Too many levels"),
    "file as parent": (tar(file("a"), file("a/b")), "Not a directory"),
    "file as root": (tar(file(".")), "only a directory"),
    "long name": (tar(file("n" * 256)), "limit of 255 bytes"),
    "deep": (tar(file("d/" * 1025 + "f")), "limit of 1024"),
    "expansion": (huge(65 << 30), "limit of 64 GiB"),
    "owner": (tar(file("a", uid=2**32)), "32 bits"),
    "attributes": (tar(file("a", pax_headers=xattrs({"user.a": bytes(5000)}))), "ext4's limit"),
    "terminal codes": (tar(file("../\x1b[2J")), r"\x1b[2J"),
}


@pytest.mark.parametrize("case", BAD_TARBALLS)
def test_a_bad_tarball_gets_one_line_and_leaves_nothing(store, case):
    content, causes = BAD_TARBALLS[case]
    message = store.refuses_import(content)
    assert "root.tar" in message and any(cause in message for cause in causes.split("|"))


def test_too_many_files_are_refused(store):
    deep_paths = (file(f"{i}/" + "d/" * 1000 + "f") for i in range(4000))
    assert "limit of 4000000 files" in store.refuses_import(tar(*deep_paths))


def test_too_much_text_is_refused(store):
    links = gzip.compress(tar(*[symlink("a", "t" * 4000)] * 1000)[:-1024])
    assert "limit of 256 MiB" in store.refuses_import(links * 70)


def test_too_many_members_are_refused(store):
    assert "limit of 16384" in store.refuses_import(
        tar(*(file(f"blobs/{i}") for i in range(16385)))
    )


def nested(layout, depth):
    return layout.index(nested(layout, depth - 1)) if depth else layout.image([SIMPLE])


BAD_LAYOUTS = {
    "wrong architecture: the image is for linux/arm64": lambda to: to.image(
        [SIMPLE], architecture="arm64"
    ),
    "layer 2 of 2: ../up: the path escapes": lambda to: to.image([SIMPLE, tar(file("../up"))]),
    "layer 1 of 1: wrong digest": lambda to: to.image([SIMPLE], lambda _: tar(file("other"))),
    "does not list its layers": lambda to: to.image([SIMPLE], rootfs={}),
    "Env is not a list of strings": lambda to: to.image([SIMPLE], config={"Env": [1]}),
    "limit of 512 layers": lambda to: to.image([tar()] * 513),
    "limit of 4 MiB": lambda to: to.image([SIMPLE], history="x" * (4 << 20)),
    "indexes nest deeper": lambda to: nested(to, 4),
    "bad JSON": lambda to: to.add(MANIFEST, b"{"),
    "where a SHA-256 digest should be": lambda to: {"digest": "sha256:../../../etc/passwd"},
    "No such file": lambda to: {"digest": "sha256:" + "0" * 64},
}


@pytest.mark.parametrize("cause", BAD_LAYOUTS)
def test_a_bad_layout_gets_one_line_and_leaves_nothing(store, layout, cause):
    assert cause in store.refuses_import(layout.tag(BAD_LAYOUTS[cause](layout)))


@pytest.mark.parametrize("part", ["manifest", "config", "layer"])
def test_a_changed_blob_has_the_wrong_digest(store, layout, part):
    layout.tag(layout.image([SIMPLE]))
    manifest = layout.manifest()
    parts = {
        "manifest": layout.tags["latest"],
        "config": manifest["config"],
        "layer": manifest["layers"][0],
    }
    blob = layout.blob(parts[part]["digest"])
    blob.write_bytes(blob.read_bytes()[:20] + b"!" + blob.read_bytes()[21:])
    message = store.refuses_import(layout.path)
    assert part in message and "wrong digest" in message and parts[part]["digest"] in message


def test_what_is_no_image_is_named(store, tmp_path):
    assert "No such file" in store.refuses_import(tmp_path / "missing")
    assert "must be an OCI layout" in store.refuses_import(tmp_path)


@pytest.mark.parametrize("room", [100_000, 1 << 20], ids=["for data", "for metadata"])
def test_a_failed_write_leaves_nothing(store, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    assert "File too large" in store.refuses_import(SIMPLE, preexec_fn=limit)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_import_leaves_nothing(store, agentvm, number):
    process = agentvm.popen("image", "import", "-", "never", start_new_session=True)
    process.stdin.write(SIMPLE)
    process.stdin.flush()
    assert store.contents()
    os.killpg(process.pid, number)
    wait_for(lambda: not agentvm.processes())
    if number == signal.SIGKILL:
        store.ask("prune")
    assert not store.contents()


def test_imports_at_once_agree(store, agentvm):
    path = store.as_path(SIMPLE)
    processes = [agentvm.popen("image", "import", "--json", path, f"n{i}") for i in range(6)]
    digests = {json.loads(process.communicate()[0])["digest"] for process in processes}
    assert len(digests) == 1 and store.names() == dict.fromkeys(
        [f"n{i}:latest" for i in range(6)], *digests
    )
    assert store.image(*digests).read("noise") == NOISE
