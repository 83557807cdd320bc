"""Review mode: nothing reaches the host but through `apply`."""

import functools
import json
import os
import resource
import shutil
import subprocess

import pytest

from tests.harness.review import REVIEW, GIT, apply, changes, commit, refused, review, sh, tree
from tests.harness.wait import wait_for

FILES = """
    mkdir -p moved/deep gone to-file; echo one >edited; echo m >moved/deep/m; echo g >gone/g
    echo t >to-file/t; echo d >to-dir; echo s >same; echo x >tool; ln -s edited link
"""
CHANGES = r"""
    echo two >>edited; mv moved renamed; rm -r gone to-file to-dir; echo f >to-file
    mkdir to-dir; echo i >to-dir/i; touch same; chmod +x tool; ln -sfn same link
    printf '\0\1\2' >binary; echo n >"$(printf 'odd "name"\n\377')"; echo '* -diff' >.gitattributes
"""


@pytest.fixture(scope="module")
def sandbox(module_agentvm):
    module_agentvm.run("create", "box", "--workspace", ".", "--hide", "secret", *REVIEW)
    yield module_agentvm
    module_agentvm.run("destroy", "--force")


def in_guest(sandbox, script):
    return sandbox.run("--name", "box", "--", "sh", "-ec", script).stdout


def test_the_patch_and_apply_both_give_what_the_guest_made(agentvm, tmp_path):
    sh(agentvm.cwd, FILES)
    before = tree(agentvm.cwd)
    expected, patched = tmp_path / "expected", tmp_path / "patched"
    shutil.copytree(agentvm.cwd, expected, symlinks=True)
    shutil.copytree(agentvm.cwd, patched, symlinks=True)
    sh(expected, CHANGES)

    agentvm.run(*REVIEW, "--", "sh", "-ec", CHANGES)
    assert tree(agentvm.cwd) == before
    agentvm.run("start")
    assert b"--force" in agentvm.run("destroy", check=False).stderr

    patch = agentvm.run("diff").stdout
    assert b"--- a/edited\n+++ b/edited\n@@ -1 +1,2 @@\n one\n+two\n" in patch
    subprocess.run(["git", "apply"], input=patch, cwd=patched, check=True)
    assert tree(patched) == tree(expected)
    listed = changes(agentvm)
    assert "same" not in listed and listed["binary"]["binary"]
    assert (listed["edited"]["insertions"], listed["gone/g"]["status"]) == (1, "deleted")
    assert b"rename from moved/deep/m\nrename to renamed/deep/m\n" in patch
    assert listed["renamed/deep/m"]["renamed-from"] == "moved/deep/m"

    # The move's two halves can be applied apart, in the order that would lose the file.
    agentvm.run("apply", "--", "moved", "./edited")
    assert sorted(set(listed) - set(changes(agentvm))) == ["edited", "moved/deep/m"]
    agentvm.run("stop")
    agentvm.run("apply")
    assert tree(agentvm.cwd) == tree(expected)
    assert not (agentvm.cwd / "gone").exists()
    assert json.loads(agentvm.run("list", "--json").stdout) == []


def test_the_hosts_own_changes_are_not_overwritten(sandbox):
    in_guest(sandbox, "echo guest >both; echo guest >ours")
    (sandbox.cwd / "both").write_text("host\n")
    assert changes(sandbox)["both"]["conflict"]
    result = sandbox.run("apply", "--json", check=False)
    assert result.returncode == 125
    assert json.loads(result.stdout)["applied"] == ["ours"] and b"notes" not in result.stdout
    assert (sandbox.cwd / "both").read_text() == "host\n"

    in_guest(sandbox, "echo again >ours")
    assert (
        "since the last `diff`" in apply(sandbox, "--force", "--", "ours")["refused"][0]["reason"]
    )
    sandbox.run("diff", "--", "ours")
    sandbox.run("apply", "--", "ours")
    assert (sandbox.cwd / "ours").read_text() == "again\n"
    (sandbox.cwd / "ours").write_text("host\n")
    assert list(changes(sandbox)) == ["both"] and in_guest(sandbox, "cat ours") == b"host\n"
    sandbox.run("apply", "--force")
    assert (sandbox.cwd / "both").read_text() == "guest\n"


def test_commits_arrive_and_the_guard_holds(sandbox):
    in_guest(
        sandbox,
        f"""git init -q --template= repo; cd repo; echo a >a; git add a; {GIT} commit -qm made
        mkdir .git/hooks; echo evil >.git/hooks/pre-commit; echo new >../secret
        git init -q --template= ../bad; git -C ../bad config core.fsmonitor evil""",
    )
    report = json.loads(sandbox.run("apply", "--json", check=False).stdout)
    refused = {entry["path"] for entry in report["refused"]}
    assert refused >= {"repo/.git/hooks/pre-commit", "secret"}
    assert not (sandbox.cwd / "repo/.git/hooks/pre-commit").exists()
    assert not (sandbox.cwd / "secret").exists()
    assert b"evil" not in sh(sandbox.cwd / "bad", "git config core.fsmonitor || true").stdout
    assert b"made" in sh(sandbox.cwd / "repo", "git fsck && git log").stdout
    assert b"+evil" in sandbox.run("diff", "--", "repo").stdout
    sandbox.run("apply", "--", "repo")
    assert (sandbox.cwd / "repo/.git/hooks/pre-commit").read_text() == "evil\n"
    sandbox.run("discard", "--", ".")
    assert changes(sandbox) == {} and in_guest(sandbox, "ls secret || echo gone") == b"gone\n"


def test_apply_follows_no_link_of_the_hosts(sandbox, tmp_path):
    in_guest(sandbox, "mkdir door; echo x >door/file")
    (sandbox.cwd / "door").symlink_to(tmp_path)
    assert changes(sandbox)["door"]["conflict"]
    assert sandbox.run("apply", "--", "door", check=False).returncode == 125
    sandbox.run("apply", "--force", "--", "door")
    assert os.listdir(tmp_path) == [] and os.listdir(sandbox.cwd / "door") == ["file"]


def test_the_guest_follows_the_host_in_files_that_it_has_not_changed(sandbox):
    sh(sandbox.cwd, "mkdir live; echo old >live/saved; touch live/removed")
    assert in_guest(sandbox, "cat live/*") == b"old\n"
    sh(sandbox.cwd / "live", "echo new >draft; mv draft saved; rm removed")
    look = "cat live/saved; test -e live/removed || echo gone"
    wait_for(lambda: in_guest(sandbox, look) == b"new\ngone\n")


def test_the_next_command_follows_the_host_in_a_file_that_was_only_touched(sandbox):
    sh(sandbox.cwd, "echo old >touched")
    in_guest(sandbox, "touch touched")
    sh(sandbox.cwd, "echo new >touched")
    assert sandbox.run("exec", "box", "--", "cat", "touched").stdout == b"new\n"


def test_an_apply_that_is_killed_is_finished_by_the_next(sandbox):
    in_guest(sandbox, "mkdir many; for i in $(seq 200); do echo $i >many/$i; done")
    sandbox.run("diff")
    apply = sandbox.popen("apply", "--", "many")
    wait_for(lambda: (sandbox.cwd / "many/1").exists())
    apply.kill()
    apply.wait()
    sandbox.run("apply", "--", "/" + str(sandbox.cwd), check=False)
    found = {path.name: path.read_text() for path in (sandbox.cwd / "many").iterdir()}
    assert found == {str(i): f"{i}\n" for i in range(1, 201)}


def test_an_apply_is_one_step_that_undo_takes_back(agentvm):
    sh(agentvm.cwd, f"{FILES}\ngit init -q --template=; {commit('first')}")
    before = tree(agentvm.cwd)
    review(agentvm, f"{CHANGES}\n{commit('second')}")
    agentvm.run("apply")
    after = tree(agentvm.cwd)
    steps = json.loads(agentvm.run("history", "--json").stdout)
    assert [step["command"] for step in steps] == ["apply"]
    agentvm.run("undo")
    assert tree(agentvm.cwd) == before and not (agentvm.cwd / "renamed").exists()
    agentvm.run("undo")
    assert tree(agentvm.cwd) == after


def test_old_files_in_a_directory_that_the_host_moved_are_the_hosts(agentvm):
    sh(agentvm.cwd, "mkdir src older lib photos scans; echo p >photos/p; echo s >scans/s")
    sh(agentvm.cwd, "echo base >src/s.c; echo older >older/s.c; echo base >lib/l.c")
    review(agentvm, "mkdir assets docs; touch assets/a docs/d; echo guest | tee src/s.c lib/l.c")
    sh(agentvm.cwd, "mkdir assets; mv photos assets; mv scans docs; touch docs/new lib/new")
    sh(agentvm.cwd, "mv src former; mv older src; touch src/new")
    assert refused(apply(agentvm)) == ["src/s.c"]
    assert sh(agentvm.cwd, "cat src/s.c lib/l.c").stdout == b"older\nguest\n"
    agentvm.run("apply", "--force")
    assert sh(agentvm.cwd, "cat assets/a assets/photos/p docs/s src/s.c").stdout == b"p\ns\nguest\n"


def leave_as_release_0_1(agentvm, script):
    """It had an overlay on the workspace, with the upper layer on the sandbox's disk."""
    layers = "lowerdir=/workspace,upperdir=/mnt/review/upper,workdir=/mnt/review/work"
    review(
        agentvm,
        f"""mount /dev/vdb /mnt; mkdir -p /mnt/review/upper /mnt/review/work
        mount -t overlay -o {layers},redirect_dir=on,uuid=null review /media; cd /media
        {script}""",
    )
    (store,) = agentvm.home.glob("state/sandboxes/*/held")
    shutil.rmtree(store)
    return store.parent


def test_the_changes_that_release_0_1_kept_are_all_there(agentvm, tmp_path):
    sh(agentvm.cwd, FILES)
    expected = tmp_path / "expected"
    shutil.copytree(agentvm.cwd, expected, symlinks=True)
    more = "\nrm -r to-dir; mkdir to-dir; echo anew >to-dir/j"
    sh(expected, CHANGES + more)
    leave_as_release_0_1(agentvm, CHANGES + more)
    assert b"--force" in agentvm.run("destroy", check=False).stderr
    review(agentvm, "echo later >>edited")
    sh(expected, "echo later >>edited")
    agentvm.run("apply")
    assert tree(agentvm.cwd) == tree(expected)


def test_what_the_host_did_beside_release_0_1_is_a_conflict(agentvm):
    sh(agentvm.cwd, "mkdir src older lib photos gone; touch src/s.c older/s.c lib/l.c photos/p")
    sh(agentvm.cwd, "touch both applied gone/a")
    script = "mkdir assets; echo guest | tee assets/a src/s.c lib/l.c both applied; rm -r gone"
    state = leave_as_release_0_1(agentvm, script)
    sh(agentvm.cwd, "mkdir assets; mv photos assets; mv src former; mv older src")
    sh(agentvm.cwd, "touch lib/new; echo host >both; echo earlier >applied")
    (state / "review").mkdir()
    note = {"guest": 1, "host": (agentvm.cwd / "applied").stat().st_ctime_ns}
    (state / "review/applied.json").write_text(json.dumps({"applied": note}))
    report = apply(agentvm)
    assert refused(report) == ["both", "src/s.c"]
    assert report["applied"] == ["applied", "assets/a", "gone/a", "lib/l.c"]
    agentvm.run("apply", "--force")
    assert os.listdir(agentvm.cwd / "assets/photos") == ["p"]


def test_a_rename_survives_a_kill_and_the_hosts_new_files(agentvm):
    sh(agentvm.cwd, "mkdir old junk; for i in $(seq 300); do echo $i >old/$i; done; echo a >a")
    sh(agentvm.cwd, "echo taken >x; cd junk; touch $(seq 20)")
    review(agentvm, "mv old new; mv a b; echo more >>b; mv x y; rm -r junk")
    sh(agentvm.cwd, "echo host >y; echo u >old/unrelated")
    first = agentvm.popen("apply")
    wait_for(lambda: (agentvm.cwd / "new/1").exists())
    first.kill()
    first.wait()
    assert refused(apply(agentvm)) == ["x", "y"]
    assert sorted(os.listdir(agentvm.cwd)) == ["b", "new", "old", "x", "y"]
    assert os.listdir(agentvm.cwd / "old") == ["unrelated"]
    assert len(os.listdir(agentvm.cwd / "new")) == 300


def test_a_hosts_removal_is_a_conflict_and_its_hard_links_are_none(agentvm):
    sh(agentvm.cwd, "echo base >removed; echo base >one; ln one two")
    review(agentvm, "for file in removed one two; do echo guest >>$file; done")
    (agentvm.cwd / "removed").unlink()
    assert refused(apply(agentvm)) == ["removed"]


def test_diff_shows_modes_and_nothing_that_is_hidden(agentvm):
    sh(agentvm.cwd, "echo password >secret; echo key >key; chmod 600 key")
    review(agentvm, "echo guess >secret; chmod 666 key", "--hide", "secret")
    patch = agentvm.run("diff").stdout
    assert b"password" not in patch and b"+guess" in patch
    assert b"mode change 600 => 666 key\n" in patch
    assert b"mode change 600 => 666 key" in agentvm.run("diff", "--stat").stderr


def test_conflicts_are_judged_by_content_and_text_is_merged(agentvm):
    sh(agentvm.cwd, "for name in far near touched early mode; do seq 30 >$name; done")
    review(agentvm, "sed -i 1s/.*/guest/ far near touched mode; : >>early")
    sh(agentvm.cwd, "sed -i 30s/.*/host/ far early; sed -i 1s/.*/host/ near; chmod 600 mode")
    sh(agentvm.cwd, "cp touched copy; mv copy touched")
    review(agentvm, "sed -i 29s/.*/guest/ early")
    listed = changes(agentvm)
    assert [path for path in listed if listed[path]["conflict"]] == ["near"]
    assert listed["far"]["merged"] and listed["far"]["insertions"] == 1
    report = apply(agentvm)
    assert (refused(report), report["merged"]) == (["near"], ["far"])
    assert (
        sh(agentvm.cwd, "sed -n '1p;$p' far; tail -2 early").stdout == b"guest\nhost\nguest\nhost\n"
    )
    assert sh(agentvm.cwd, "head -1 mode; stat -c %a mode").stdout == b"guest\n600\n"


def test_a_file_rewritten_from_an_older_reading_is_a_conflict(agentvm):
    sh(agentvm.cwd, "echo base | tee stale fresh touched")
    review(agentvm, "cp stale fresh touched /root")
    sh(agentvm.cwd, "echo host | tee -a stale fresh; cp touched copy; mv copy touched")
    review(agentvm, "cp fresh /root; echo guest | tee -a /root/*; cp /root/* .")
    assert refused(apply(agentvm)) == ["stale"]


def test_holes_and_the_modes_of_directories_arrive(agentvm):
    sh(agentvm.cwd, "mkdir old")
    script = "truncate -s 100G big; echo end >>big; mkdir -p cache/in; touch cache/in/f"
    review(agentvm, f"{script}; chmod 555 cache/in cache; chmod 700 old; mkdir -m 1777 tmp")
    assert b"mode change 755 => 700 old" in agentvm.run("diff", "--", "old").stdout
    agentvm.run("apply")
    assert sh(agentvm.cwd, "stat -c %a cache cache/in old tmp").stdout == b"555\n555\n700\n1777\n"
    big = (agentvm.cwd / "big").stat()
    assert big.st_size == (100 << 30) + 4 and big.st_blocks < 1000
    assert json.loads(agentvm.run("list", "--json").stdout) == []
    sh(agentvm.cwd, "chmod -R u+w cache")


def test_changes_are_discarded_by_path_and_chosen_by_hunk(agentvm):
    sh(agentvm.cwd, "seq 30 >text; mkdir gone; echo a >gone/a; echo b >gone/b")
    review(agentvm, "sed -i '1s/.*/first/;30s/.*/last/' text; rm -r gone; echo n >new")
    assert b"needs paths" in agentvm.run("discard", check=False).stderr
    assert b"at 'typo'" in agentvm.run("discard", "--", "new", "typo", check=False).stderr
    assert agentvm.run("discard", "--", "gone/a").stdout.split() == [b"discarded", b"gone/a"]
    review(agentvm, "test $(ls gone) = a && echo unseen | tee u v")
    assert b"needs a terminal" in agentvm.run("apply", "--patch", check=False).stderr

    terminal = agentvm.terminal("apply", "--patch")
    dialogue = [("Remove this", "d"), ("Add this", "y"), ("first", "?"), ("q - leave", "n")]
    for shown, answer in *dialogue, ("last", "a"), ("unseen", "q"):
        terminal.expect(rf"(?s){shown}.*?\[y,N,a,d,q,\?\] ")
        terminal.send(answer + "\n")
    assert terminal.wait() == 0
    assert sh(agentvm.cwd, "cat new gone/b; sed -n '1p;$p' text").stdout == b"n\nb\n1\nlast\n"
    assert {path: entry["insertions"] for path, entry in changes(agentvm).items()} == {
        "gone/b": 0,
        "text": 1,
        "u": 1,
        "v": 1,
    }


def test_more_changes_than_descriptors_are_applied(agentvm):
    sh(agentvm.cwd, "mkdir old; for i in $(seq 600); do echo $i >old/$i; done")
    review(agentvm, "mv old new")
    sh(agentvm.cwd, "touch old/*")
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, (100, 100))
    assert b"600 files changed" in agentvm.run("diff", "--stat", preexec_fn=limit).stdout
    agentvm.run("apply", preexec_fn=limit)
    assert os.listdir(agentvm.cwd) == ["new"]


def test_a_renamed_workspace_is_pointed_at_again(agentvm):
    sh(agentvm.cwd, "mkdir before other; echo base >before/file")
    agentvm.run(*REVIEW, "--", "sh", "-c", "echo guest >>file", cwd=agentvm.cwd / "before")
    (name,) = [entry["name"] for entry in json.loads(agentvm.run("list", "--json").stdout)]
    assert agentvm.run("update", name, "--workspace", "other", check=False).returncode == 125
    after = (agentvm.cwd / "before").rename(agentvm.cwd / "after")
    assert (
        f"update {name} --workspace .".encode()
        in agentvm.run("diff", cwd=after, check=False).stderr
    )
    agentvm.run("update", name, "--workspace", ".", cwd=after)
    agentvm.run(*REVIEW, "--", "sh", "-c", "echo more >>file", cwd=after)
    agentvm.run("apply", cwd=after)
    assert (after / "file").read_text() == "base\nguest\nmore\n"


def test_a_running_guest_keeps_its_directory_and_its_open_file_through_an_apply(sandbox):
    script = """mkdir made; cd made; exec 3>log; echo one >&3; read line
        echo two >&3; echo more >other; pwd -P"""
    guest = sandbox.popen("--name", "box", "--", "sh", "-ec", script, stdin=subprocess.PIPE)
    wait_for(lambda: changes(sandbox).get("made/log", {}).get("insertions"))
    sandbox.run("apply", "--", "made")
    assert guest.communicate(b"\n")[0] == b"/workspace/made\n"
    assert not changes(sandbox)["made/log"]["conflict"]
    sandbox.run("apply", "--", "made")
    assert sh(sandbox.cwd, "cat made/log made/other").stdout == b"one\ntwo\nmore\n"
