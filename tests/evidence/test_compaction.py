"""`mcpprobe compact` loses nothing, and changes no command's answer."""

import json
import lzma
import os
import shutil
from datetime import date

import pytest
from evidence.kills import after_each_kill
from evidence.stored import (
    commit,
    edited,
    git,
    lines_of,
    problems,
    rechained,
    record_run,
    rows,
    snapshot,
)
from filelock import FileLock
from report.made_up import NEW, OLD, SPOKEN, UNKNOWN_METHOD, add_run

from mcpprobe import files
from mcpprobe.evidence import root as root_module
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store import compacted_rows, compaction, matrix
from mcpprobe.evidence.store.archive import Archive
from mcpprobe.evidence.store.chain import compacted_path, content_of
from mcpprobe.evidence.store.compaction import compact
from mcpprobe.evidence.store.runs import Run
from mcpprobe.evidence.store.writer import adopt

from support.running import PROJECT, in_process

pytestmark = pytest.mark.slow

EVER = date(2999, 1, 1)
THE_FOURTH = date(2026, 12, 4)


@pytest.fixture
def nights(tmp_path):
    """Four nights of one target, which breaks a rule on the third."""
    root = Root(tmp_path / "nights")
    for day, status in enumerate(["SUPPORTED"] * 2 + ["NOT_SUPPORTED MUST"] * 2, 1):
        add_run(root, "notes", day, SPOKEN | {UNKNOWN_METHOD: status}, server=f"1.{day}")
    add_run(root, "once", 1, SPOKEN | {"interop.x": "SUPPORTED"}, revision=OLD)
    return root


def said(root, *arguments, code=0):
    done = in_process(*arguments, "--root", root.path, cwd=root.path)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def contents(root):
    return {root.run_id(path): content_of(path) for path in root.run_files()}


def test_older_runs_become_xz_files_and_their_rows_leave_the_main_matrix(nights):
    before = {path: path.read_bytes() for path in nights.run_files()}
    done = json.loads(said(nights, "compact", "--before", "2026-12-04", "--format", "json"))
    assert (done["runs"], done["rows"], done["skipped"]) == (4, 4, {})
    *old, newest = before
    assert nights.run_files() == [*map(compacted_path, old), newest]
    assert all(lzma.decompress(compacted_path(p).read_bytes()) == before[p] for p in old)
    assert [row["run"] for row in rows(nights)] == [nights.run_id(newest)]
    assert problems(nights) == []
    stored = snapshot(nights.path)
    assert "No run from before 2026-12-04 is left" in said(
        nights, "compact", "--before", THE_FOURTH
    )
    assert snapshot(nights.path) == stored


def test_a_full_run_shrinks_to_a_tenth(tmp_path):
    root = Root(tmp_path)
    adopt(root, Run.find(Root(PROJECT), "20261225-b16e658419"))
    done = compact(root, EVER)
    assert done.bytes_after == root.run_files()[0].stat().st_size < done.bytes_before / 10


def test_every_command_gives_the_same_answer(nights):
    record = record_run(nights, name="real")[UNKNOWN_METHOD].id
    commands = [
        ("show", record),
        ("show", "notes@2026-12-02", UNKNOWN_METHOD),
        ("matrix", "--format", "json"),
        ("history", "notes", "--format", "json"),
        ("history", "notes", UNKNOWN_METHOD),
        ("diff", "notes~2", "notes"),
        ("diff", nights.run_id(nights.run_files()[0]), "notes"),
        ("cite", record),
        ("cite", UNKNOWN_METHOD, "--revision", NEW, "--target", "real"),
        ("report", "--format", "json"),
        ("report", "--format", "html"),
        ("verify",),
    ]
    before = [said(nights, *command) for command in commands]
    for day in (date(2026, 12, 2), EVER):
        assert compact(nights, day).runs
        assert [said(nights, *command) for command in commands] == before


def test_runs_are_recorded_and_read_while_it_works(nights):
    archive = Archive(nights)
    held = archive.read(record_run(nights, name="real").output.run)
    exchanges, oldest = held.exchanges(), nights.run_id(nights.run_files()[0])

    def track(paths):
        for path in paths:
            yield path
            add_run(nights, "meanwhile", 9, SPOKEN)
            assert problems(nights) == []

    assert compact(nights, EVER, track).runs == 6
    assert held.exchanges() == exchanges
    assert archive.read(oldest).path.suffix == ".xz"
    assert [row["target"]["name"] for row in rows(nights)] == ["meanwhile"] * 6


@pytest.mark.process
@pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
def test_a_kill_at_each_step_loses_nothing(nights, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _descriptor: None)
    compact(nights, date(2026, 12, 3))  # so that a month's file is replaced, and not only made
    runs, listed, states = contents(nights), Archive(nights).rows, set()
    modules = compaction, compacted_rows, matrix, root_module, files
    for root in after_each_kill(nights, tmp_path, lambda root: compact(root, EVER), modules):
        states.add((len(list(root.runs.glob("*/*"))), len(list(matrix.read_rows(root)))))
        assert (problems(root), contents(root), Archive(root).rows) == ([], runs, listed)
        assert compact(root, EVER).skipped == {}
        assert (problems(root), contents(root), Archive(root).rows) == ([], runs, listed)
        assert [path.suffix for path in root.runs.glob("*/*")] == [".xz"] * 5
        assert rows(root) == []
    assert states == {(5, 5), (6, 5), (5, 7)}  # a run in both forms, and rows in both places


def test_a_full_disk_loses_nothing(nights, monkeypatch):
    def refuse(_descriptor):
        raise OSError(28, "No space left on device")

    runs = contents(nights)
    monkeypatch.setattr(os, "fsync", refuse)
    assert "No space left" in said(nights, "compact", "--before", EVER, code=3)
    assert (problems(nights), contents(nights)) == ([], runs)


def test_a_damaged_run_is_left_as_it_is(nights):
    path = nights.run_files()[2]
    lines = lines_of(path)
    path.write_bytes(
        forged := b"".join(rechained([lines[0], edited(lines[1], True, reason="x"), *lines[2:]]))
    )
    assert path.name in said(nights, "compact", "--before", EVER, code=1)
    assert path.read_bytes() == forged
    assert len(rows(nights)) == 1


def test_a_compressed_copy_that_differs_is_not_replaced(nights):
    copy = compacted_path(nights.run_files()[0])
    copy.write_bytes(other := lzma.compress(b"another run"))
    assert "Delete the wrong one" in " ".join(
        said(nights, "compact", "--before", EVER, code=1).split()
    )
    assert copy.read_bytes() == other


def test_bad_usage_changes_nothing(nights):
    runs = nights.run_files()
    assert "such as 2026-12-25" in said(nights, "compact", "--before", "last week", code=2)
    with FileLock(nights.pending / "compaction.lock"):
        assert "is at work" in said(nights, "compact", "--before", EVER, code=2)
    nights.matrix.write_bytes(nights.matrix.read_bytes().replace(b"\n,", b"\n=======\n,", 1))
    assert "matrix rebuild" in said(nights, "compact", "--before", EVER, code=1)
    assert nights.run_files() == runs


@pytest.mark.parametrize(
    ("damage", "kind"),
    [
        (lambda data: data[:-20], "unreadable"),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "unreadable"),
        (lambda data: lzma.compress(lzma.decompress(data).replace(b"seen", b"said", 1)), "edited"),
    ],
)
def test_damage_to_a_compacted_run_is_found(nights, damage, kind):
    compact(nights, EVER)
    path = nights.run_files()[-1]
    path.write_bytes(damage(path.read_bytes()))
    assert [found for found, _ in problems(nights)] == [kind]
    assert "is damaged" in said(nights, "report", code=1)


def test_a_compacted_run_that_is_gone_is_missed(nights):
    compact(nights, EVER)
    nights.run_files()[0].unlink()
    assert problems(nights) == [("missing-run", None)]
    assert "matrix/compacted/" in said(nights, "matrix", "rebuild", code=1)
    (nights.compacted_rows / "2026-12.json.xz").unlink()
    assert "4 rows" in said(nights, "matrix", "rebuild")
    assert problems(nights) == []


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        (b'"NOT_SUPPORTED"', b'"SUPPORTED"', "matrix-mismatch"),
        (b"{", b"[", "matrix-damaged"),
        (b",0,0,0]", b",0,0,99]", "matrix-damaged"),
    ],
)
def test_damage_to_compacted_rows_is_found_and_mended(nights, old, new, kind):
    compact(nights, THE_FOURTH)
    listed, path = Archive(nights).rows, nights.compacted_rows / "2026-12.json.xz"
    path.write_bytes(lzma.compress(lzma.decompress(path.read_bytes()).replace(old, new, 1)))
    assert problems(nights) == [(kind, None)]
    assert "mcpprobe" in said(nights, "diff", "notes~1", "notes", code=1)
    said(nights, "matrix", "rebuild")
    assert (problems(nights), Archive(nights).rows, len(rows(nights))) == ([], listed, 1)


def test_a_month_of_a_later_format_is_refused_and_left_alone(nights):
    compact(nights, EVER)
    (path := nights.compacted_rows / "2026-12.json.xz").write_bytes(lzma.compress(b'{"format":2}'))
    for command in (("verify",), ("matrix", "rebuild"), ("history", "notes")):
        assert "Upgrade mcpprobe" in said(nights, *command, code=2)
    assert lzma.decompress(path.read_bytes()) == b'{"format":2}'


def test_mending_the_main_matrix_does_not_bring_old_rows_back(nights):
    compact(nights, THE_FOURTH)
    nights.matrix.unlink()
    record_run(nights)
    assert (len(rows(nights)), problems(nights)) == (2, [])


def test_decompressing_and_rebuilding_undoes_it(nights):
    before = sorted(map(str, rows(nights)))
    compact(nights, EVER)
    for path in nights.run_files():
        path.with_suffix("").write_bytes(lzma.decompress(path.read_bytes()))
        path.unlink()
    said(nights, "matrix", "rebuild")
    assert (sorted(map(str, rows(nights))), compacted_rows.month_files(nights)) == (before, [])


def test_against_a_commit_from_either_side_of_it(nights):
    commit(nights.path)
    compact(nights, THE_FOURTH)
    commit(nights.path)
    assert problems(nights, "HEAD~1") == problems(nights, "HEAD") == []
    first, second, *_ = nights.run_files()
    lines = lzma.decompress(first.read_bytes()).splitlines(keepends=True)
    lines = rechained([lines[0], edited(lines[1], True, reason="x"), *lines[2:]])
    first.write_bytes(lzma.compress(b"".join(lines)))
    second.unlink()
    shutil.rmtree(nights.compacted_rows)
    said(nights, "matrix", "rebuild")
    assert problems(nights) == []
    for ref in ("HEAD~1", "HEAD"):
        assert problems(nights, ref) == [("changed", None), ("deleted", None)]


def test_git_keeps_the_files_whatever_the_repository_says_of_archives(nights, tmp_path):
    (nights.path / ".gitignore").write_text("*.xz\n")
    (nights.path / ".gitattributes").write_text("* text eol=crlf\n")
    compact(nights, THE_FOURTH)
    commit(nights.path)
    git(tmp_path, "clone", nights.path, "clone")
    clone = Root(tmp_path / "clone")
    assert (problems(clone, "HEAD"), contents(clone)) == ([], contents(nights))


def test_branches_that_both_compacted_merge_by_a_rebuild(nights):
    commit(nights.path)
    for branch, day in (("other", date(2026, 12, 3)), ("main", EVER)):
        git(nights.path, "switch", "--force-create", branch, "main")
        add_run(nights, branch, 2, SPOKEN)
        compact(nights, day)
        commit(nights.path)
    assert "CONFLICT" in git(nights.path, "merge", "other", check=False).stdout
    assert "7 rows" in said(nights, "matrix", "rebuild")
    assert problems(nights, "other") == problems(nights, "main") == []
