import json
import shutil

import pytest
from evidence.stored import commit, git, lines_of, problems, record_run, rows, snapshot

from mcpprobe.evidence.history.changes import newest_record
from mcpprobe.evidence.history.timeline import Timeline
from mcpprobe.evidence.root import Root
from mcpprobe.spec.revisions import TRACKED

from support.running import cli, entries, probe
from support.scripted import Scripted


def test_a_row_for_each_run_and_revision_each_on_a_line(recorded):
    matrix = json.loads(recorded.matrix.read_bytes())
    assert (matrix["format"], matrix["revisions"]) == (1, list(TRACKED))
    assert [json.loads(line.strip(b",")) for line in lines_of(recorded.matrix)[1:-1]] == rows(
        recorded
    )
    header, *body, seal = entries(recorded.run_files()[0])
    for row, revision in zip(rows(recorded)[:2], ["2025-11-25", "2026-07-28"], strict=True):
        statuses = {e["probe"]: e["status"] for e in body if e.get("revision") == revision}
        assert (row["run"], row["seal"], row["revision"]) == (header["run"], seal["hash"], revision)
        assert (row["target"], row["core"]) == (header["target"], statuses)


def test_show_has_the_newest_row_of_each_target_and_revision(root):
    newest = record_run(root, name="first").output.run
    shown = json.loads(cli("matrix", "show", "--format", "json", cwd=root.path).stdout)["rows"]
    before = rows(root)
    assert [row["run"] for row in shown] == [before[0]["run"], newest, before[2]["run"]]
    text = cli("matrix", cwd=root.path).stdout
    assert "second · reference · Streamable HTTP" in text
    assert max(map(len, text.splitlines())) <= 80


def test_an_old_pass_does_not_hide_a_newer_recheck_without_a_verdict(tmp_path):
    with Scripted() as server:
        probe(server.url, server.revision, root=tmp_path, quick=True)
        server.handle = lambda http: http.reply(401)
        probe(server.url, server.revision, root=tmp_path, quick=True)
    _, record = newest_record(Timeline(Root(tmp_path)).find(server.url), "tools.list-result", None)
    assert record.status == "AUTH_REQUIRED"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text,
        lambda text: "",
        lambda text: text[:-200],
        lambda text: text.replace(':"SUPPORTED"', ':"UNKNOWN"'),
        lambda text: json.dumps(json.loads(text), indent=2),
    ],
)
def test_rebuild_derives_the_same_rows(root, spoil):
    original = root.matrix.read_text()
    root.matrix.write_text(spoil(original))
    done = cli("matrix", "rebuild", "--format", "json", cwd=root.path)
    assert (done.returncode, json.loads(done.stdout)["rows"]) == (0, 3)
    assert root.matrix.read_text() == original


@pytest.mark.slow
@pytest.mark.parametrize("style", ["merge", "diff3"])
@pytest.mark.parametrize("common_runs", [True, False])
def test_rebuild_settles_a_git_conflict(root, style, common_runs):
    if not common_runs:
        shutil.rmtree(root.runs)
        root.matrix.unlink()
    commit(root.path)
    git(root.path, "branch", "other")
    for branch in ("other", "main"):
        git(root.path, "switch", branch)
        record_run(root, name=branch)
        commit(root.path)
    git(root.path, "-c", f"merge.conflictStyle={style}", "merge", "other", check=False)
    assert "<<<<<<<" in root.matrix.read_text()
    assert problems(root) == [("matrix-damaged", None)]
    assert cli("matrix", "rebuild", cwd=root.path).returncode == 0
    assert {"main", "other"} <= {row["target"]["name"] for row in rows(root)}
    assert problems(root, "main") == problems(root, "other") == []


def test_rebuild_refuses_to_drop_a_row(root):
    run_id = root.run_id(root.run_files()[0])
    root.run_files()[0].unlink()
    before = snapshot(root.path)
    done = cli("matrix", "rebuild", cwd=root.path)
    assert (done.returncode, snapshot(root.path)) == (1, before)
    assert run_id in done.stderr


def test_a_run_does_not_erase_the_sign_of_a_deleted_one(root):
    root.run_files()[0].unlink()
    root.matrix.write_bytes(root.matrix.read_bytes()[:-2])
    record_run(root)
    assert problems(root) == [("missing-run", None)]


def test_a_reader_of_a_torn_matrix_is_told_to_rebuild(root):
    root.matrix.write_bytes(root.matrix.read_bytes()[:-30])
    done = cli("matrix", cwd=root.path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "matrix rebuild" in done.stderr


@pytest.mark.parametrize(
    "command", [["verify"], ["matrix"], ["matrix", "rebuild"], ["run", "--quick", "fixture:dual"]]
)
def test_a_matrix_of_a_newer_format_is_left_alone(root, command):
    root.matrix.write_bytes(root.matrix.read_bytes().replace(b'"format":1', b'"format":2'))
    before = snapshot(root.path)
    done = cli(*command, cwd=root.path)
    assert (done.returncode, snapshot(root.path)) == (2, before)
    assert "Upgrade mcpprobe" in done.stderr


def test_what_is_being_written_is_ignored_by_git(tmp_path):
    root = Root(tmp_path)
    (tmp_path / "evidence").mkdir()
    (tmp_path / "evidence" / ".gitignore").write_text("notes.txt")
    path = record_run(root).output.path
    (root.pending / "half.jsonl").touch()
    (tmp_path / "evidence" / "notes.txt").touch()
    commit(tmp_path)
    tracked = git(tmp_path, "ls-files").stdout.split()
    assert tracked == ["evidence/.gitignore", path, "matrix/conformance-matrix.json"]
