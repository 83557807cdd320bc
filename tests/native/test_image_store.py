"""Names, removal and pinning in the store of images."""

import fcntl
import json
import shutil
import threading

import pytest

from tests.images.make import file, tar
from tests.images.store import Store

ONE, TWO = tar(file("one")), tar(file("two"))


@pytest.fixture
def store(agentvm):
    return Store(agentvm)


def record_of(store, name):
    return store.agentvm.home / "state/sandboxes" / name / "sandbox.json"


def keep_sandbox(store, name, image):
    record_of(store, name).parent.mkdir(parents=True)
    record_of(store, name).write_text(json.dumps({"image-digest": image.digest}))


def test_the_list_has_base_and_the_users_images(store, agentvm):
    image = store.add(ONE, "docker.io/me/app")
    base, own = store.ask("list")
    assert (base["names"], base["built-in"]) == (["base:latest"], True)
    assert (own["names"], own["digest"], own["damaged"]) == (["me/app:latest"], image.digest, False)
    assert own["size"] == image.root.stat().st_blocks * 512
    table = agentvm.run("image", "list").stdout.decode().splitlines()
    assert table[2].split()[:2] == ["me/app:latest", image.digest[7:19]]


def test_an_image_goes_with_its_last_name(store):
    image = store.add(ONE, "first")
    store.add(ONE, "second")
    store.ask("remove", "first")
    assert store.names() == {"second:latest": image.digest}
    store.ask("remove", "second:latest")
    assert not store.contents()


@pytest.mark.parametrize("spelling", [slice(None), slice(7, 19)])
def test_a_digest_removes_every_name(store, spelling):
    store.add(ONE, "first")
    store.ask("remove", store.add(ONE, "second").digest[spelling])
    assert not store.contents()


def test_bad_requests_are_explained(store):
    assert "no such image" in store.refuses("remove", "missing")
    assert "built in" in store.refuses("remove", "base")
    assert "not an image's name" in store.refuses("import", store.as_path(ONE), "../Name")
    assert "not an image's name" in store.refuses("pull", "two words")


def test_prune_takes_unnamed_images_unless_told_to_take_all(store):
    old, new = store.add(ONE), store.add(TWO)
    assert [row["digest"] for row in store.ask("prune")] == [old.digest]
    assert [row["digest"] for row in store.ask("prune", "--all")] == [new.digest]
    assert not store.contents()


def test_an_image_under_a_sandbox_is_never_removed_or_changed(store):
    image = store.add(ONE)
    before = image.root.stat()
    keep_sandbox(store, "box", image)
    assert "the sandbox box stands on it" in store.refuses("remove", "test")
    store.add(ONE)
    store.add(TWO)
    assert image.digest not in [row["digest"] for row in store.ask("prune", "--all")]
    assert (image.root.stat().st_ino, image.root.stat().st_ctime_ns) == (
        before.st_ino,
        before.st_ctime_ns,
    )
    assert store.ask("list")[1]["sandboxes"] == ["box"]

    record_of(store, "box").write_text("{")
    assert "sandbox.json is damaged" in store.refuses("prune")
    shutil.rmtree(record_of(store, "box").parent)
    assert len(store.ask("prune")) == 1


def test_an_open_image_is_not_removed(store):
    with open(store.add(ONE).root) as root:
        fcntl.flock(root, fcntl.LOCK_SH)
        assert "is using it" in store.refuses("remove", "test")


def test_a_removal_waits_for_a_sandbox_that_is_ending(store):
    with open(store.add(ONE).root) as root:
        fcntl.flock(root, fcntl.LOCK_SH)
        ending = threading.Timer(0.3, fcntl.flock, [root, fcntl.LOCK_UN])
        ending.start()
        store.ask("remove", "test")
        ending.join()
    assert not store.contents()


@pytest.mark.parametrize(
    "part, content", [("image.json", "{"), ("image.json", "{}"), ("root.ext4", "")]
)
def test_a_damaged_image_is_reported_and_mended_by_an_import(store, agentvm, part, content):
    damaged = store.add(ONE).root.with_name(part)
    damaged.unlink()
    damaged.write_text(content)
    assert store.ask("list")[1]["damaged"]
    done = agentvm.run("--image", "test", "--", "true", check=False)
    assert done.returncode == 125 and b"is damaged; pull or import it again" in done.stderr
    assert set(store.add(ONE).tree()) == {"one"}


def test_a_later_format_is_refused(store, agentvm):
    image = store.add(ONE)
    image.root.with_name("image.json").write_text(json.dumps({**image.record, "format": 2}))
    assert b"format 2; upgrade" in agentvm.run("--image", "test", "--", "true", check=False).stderr
