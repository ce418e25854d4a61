"""The work that keeps a large root cheap is counted here. benchmarks/large_root.py times it."""

from contextlib import ExitStack, closing

import pytest
from evidence.stored import problems, record_run

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence.store import matrix, writer
from mcpprobe.evidence.store.archive import Archive
from mcpprobe.evidence.store.runs import Run
from mcpprobe.evidence.store.writer import RunWriter


def calls_of(monkeypatch, module, name):
    calls, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or original(*given))
    return calls


def test_a_writer_tries_no_lock_of_its_own_process(root, monkeypatch):
    header, locks = Run.read(root.run_files()[0]).header, calls_of(monkeypatch, writer, "_lock_for")
    with ExitStack() as stack:
        runs = [stack.enter_context(closing(RunWriter(root, "many"))) for _ in range(5)]
        assert len(locks) == 5
        for run in runs:
            run.begin(header.model_copy(update={"run": run.run_id}))
        runs[0].close()
        stack.enter_context(closing(RunWriter(root, "next")))
        assert Run.find(root, runs[0].run_id).seal.state == "interrupted"
        assert [run.seal("complete").exists() for run in runs[1:]] == [True] * 4
    assert problems(root) == []


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_reader_keeps_no_run_waiting_and_sees_the_rows_of_its_moment(root, line_end):
    root.matrix.write_bytes(root.matrix.read_bytes().replace(b"\n", line_end))
    rows = matrix.read_rows(root)
    with root.lock().acquire(blocking=False):
        pass
    record_run(root)
    assert len(list(rows)) == 3
    assert len(list(matrix.read_rows(root))) == 4


def test_only_the_rows_that_are_asked_for_are_parsed(root, monkeypatch):
    archive, parsed = Archive(root), calls_of(monkeypatch, matrix, "parsed")
    assert archive.read(root.run_id(root.run_files()[1])).header.target.name == "second"
    assert [row.target.name for row in archive.rows_at("2025-11-25")] == ["first"]
    assert len(parsed) == 2


def test_a_conflict_in_the_matrix_is_still_noticed(root):
    root.matrix.write_bytes(root.matrix.read_bytes().replace(b"\n,", b"\n=======\n,", 1))
    with pytest.raises(DamagedEvidence, match="matrix rebuild"):
        Archive(root).rows_at("2024-11-05")


def test_an_archive_finds_a_run_that_came_after_it_looked(root):
    archive = Archive(root)
    archive.read(root.run_id(root.run_files()[0]))
    assert archive.read(record_run(root, name="late").output.run).header.target.name == "late"
