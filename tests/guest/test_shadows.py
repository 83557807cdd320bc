"""A shadow lies on the sandbox's disk, and comes and goes as any directory does."""

import pytest

from tests.fs.box import on_host, running
from tests.harness.kept import SMALL

SHADOWS = ["--shadow", "**/node_modules", "--shadow", "**/.venv"]
ON_DISK = "ext2/ext3\n"


@pytest.fixture(scope="module")
def root(module_agentvm):
    on_host(module_agentvm.cwd, "mkdir build app; touch build/hosts")
    paths = ["--shadow", "build", "--shadow", "app/out"]
    with running(module_agentvm, *SMALL, *SHADOWS, *paths) as box:
        yield box


@pytest.fixture
def box(root, request):
    return root.below(request.node.originalname)


def test_it_is_made_listed_and_removed_at_any_depth_and_the_hosts_stays(box):
    box.host(
        "mkdir -p node_modules a/b/node_modules .venv; touch node_modules/x a/b/node_modules/x"
    )
    assert box.guest("test ! -d .venv; find . | sort").split() == [".", "./a", "./a/b"]
    script = """for round in 1 2; do
            rm -rf node_modules a/b/node_modules; test ! -e node_modules
            mkdir -p node_modules/p a/b/node_modules; echo $round >node_modules/p/file
        done
        fails rmdir node_modules; fails rmdir a/b; fails mkdir node_modules
        cat node_modules/p/file; ls . a/b; stat -fc %T a/b/node_modules"""
    assert box.guest(script) == "2\n.:\na\nnode_modules\n\na/b:\nnode_modules\n" + ON_DISK
    assert box.guest("rm -r a; ls; mkdir a; find a") == "node_modules\na\n"
    assert box.host("find . -type f | sort") == "./a/b/node_modules/x\n./node_modules/x\n"


def test_it_moves_with_its_directory_and_mv_moves_it_alone(box):
    script = """mkdir -p a/b/node_modules c made; echo 1 >a/b/node_modules/file; echo 2 >made/file
        mv a/b c/d; ls a; cat c/d/node_modules/file; mv made .venv; stat -fc %T .venv
        mv c/d/node_modules old; ls c/d"""
    assert box.guest(script) == "1\n" + ON_DISK
    assert box.host("find . -type f") == "./old/file\n"


def test_git_cleans_and_stashes_it_and_keeps_what_it_tracks(box):
    box.host(
        """git init -q; mkdir -p fixture/node_modules; echo 1 >fixture/node_modules/tracked
        echo 3.13 >.venv; git add .; git commit -qm first
        mkdir node_modules; touch node_modules/x"""
    )
    script = """git status -s; mkdir node_modules; echo 2 >node_modules/file
        git stash -qu; test ! -e node_modules; git stash pop >/dev/null; cat node_modules/file .venv
        git clean -qfdx; test ! -e node_modules; git branch node_modules/x
        rm -r fixture; git checkout -q .; git status -s"""
    assert box.guest(script) == "2\n3.13\n"
    assert box.host("git status -s; git branch -l 'n*'") == "?? node_modules/\n  node_modules/x\n"


def test_a_user_owns_what_it_makes_and_another_namespace_sees_it(box):
    box.guest("chmod 777 .")
    script = f"cd {box.directory}; mkdir -m 700 .venv; touch .venv/file; stat -c %u:%a .venv"
    assert (
        box.agentvm.run("exec", "box", "-u", "77", "--", "sh", "-ec", script).stdout == b"77:700\n"
    )
    assert box.guest("unshare -m sh -c 'mkdir node_modules; touch node_modules/x'; ls *") == "x\n"


def test_it_outlasts_a_restart_and_so_does_its_removal(root):
    script = """ls -A build; rmdir build; test ! -e app/out
        mkdir -p app/out deep/er/node_modules; echo kept >app/out/a >deep/er/node_modules/a
        mv deep moved"""
    assert root.guest(script) == ""
    root.agentvm.run("stop", "box")
    root.agentvm.run("start", "box")
    script = "test ! -e build; ls app/out; cat moved/er/*/a; stat -fc %T app/out"
    assert root.guest(script) == "a\nkept\n" + ON_DISK
    assert root.host("find app build moved | sort").split() == [
        *("app", "build", "build/hosts", "moved", "moved/er")
    ]


def test_it_is_no_change_under_review_and_writable_in_a_read_only_workspace(agentvm):
    run = [*SMALL, "--workspace", ".", *SHADOWS, "--workspace-mode"]
    script = "mkdir -p a/node_modules; touch a/node_modules/x a/file; mv a b; ls b/node_modules"
    assert agentvm.run(*run, "review", "--", "sh", "-ec", script).stdout == b"x\n"
    assert agentvm.run("apply").stdout.split()[-1:] == [b"b/file"]
    agentvm.run(*run, "ro", "--", "touch", "node_modules/x")
    assert on_host(agentvm.cwd, "find . | sort").split() == [".", "./b", "./b/file"]
