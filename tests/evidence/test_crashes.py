"""Whatever happens to one run, earlier evidence is unharmed and the next run tidies up."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest
from evidence.kills import after_each_kill
from evidence.stored import edited, lines_of, problems, record_run, rows, snapshot

from mcpprobe.errors import UnwritableEvidence
from mcpprobe.evidence.models import Observation
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store import matrix, writer
from mcpprobe.evidence.store.runs import Run
from mcpprobe.evidence.store.writer import RunWriter

from support.running import MCPPROBE, cli, entries, probe
from support.scripted import Scripted

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(os.name != "posix", reason="needs fork and signals"),
]


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """A killed process loses nothing that it has written, so these tests can do without fsync."""
    monkeypatch.setattr(os, "fsync", lambda _descriptor: None)


@pytest.fixture(scope="module")
def model(recorded):
    return Run.read(recorded.run_files()[0])


def write_run(root, model):
    """A short run: two of the model's records, one for each revision."""
    brief = {"expected": "", "observed": None, "facts": {}, "spec_url": None}
    with closing(RunWriter(root, "again")) as run:
        run.begin(model.header.model_copy(update={"run": run.run_id, "options": {}}))
        for record in (model.records[0], model.records[-1]):
            run.add_record(Observation(**record.model_dump() | brief))
        return run.seal("complete")


def repair(root):
    with root.lock():
        writer.repair(root)


def assert_whole(root, recorded):
    for path in recorded.run_files():
        assert (root.path / recorded.relative(path)).read_bytes() == path.read_bytes()
    assert rows(root)[:3] == rows(recorded)
    assert problems(root) == []
    assert list(root.pending.iterdir()) == []
    assert list(root.matrix.parent.iterdir()) == [root.matrix]


def leave_pending(root, content=None):
    """Turns the newest run into one that died. Returns its pending file."""
    final = root.run_files()[-1]
    pending = final.rename(root.pending / f"{final.parent.name}_{final.name}")
    if content is not None:
        pending.write_bytes(content)
    return pending


def test_a_kill_at_each_step_of_writing(recorded, model, tmp_path):
    states = set()
    for root in after_each_kill(recorded, tmp_path, lambda root: write_run(root, model)):
        assert {kind for kind, _ in problems(root)} <= {"unfinished"}
        repair(root)
        assert_whole(root, recorded)
        states |= {entries(path)[-1]["state"] for path in root.run_files()[2:]}
    assert states == {"interrupted", "complete"}


@pytest.mark.parametrize("died", ["in an entry", "in the matrix", "before the rename"])
def test_a_kill_at_each_step_of_repair(recorded, root, model, tmp_path, died):
    content = write_run(root, model).read_bytes()
    leave_pending(root, content[:-300] if died == "in an entry" else content)
    if died == "in an entry":
        shutil.copy(recorded.matrix, root.matrix)
    elif died == "in the matrix":
        root.matrix.write_bytes(root.matrix.read_bytes()[:-50])
    for killed in after_each_kill(root, tmp_path, repair):
        repair(killed)
        assert_whole(killed, recorded)
        assert len(killed.run_files()) == 3


def test_every_cut_of_a_pending_file(tmp_path, model):
    root = Root(tmp_path)
    root.prepare()
    repair(root)
    empty = root.matrix.read_bytes()
    final = write_run(root, model)
    content, pending = final.read_bytes(), leave_pending(root)
    for size in range(len(content)):
        final.unlink(missing_ok=True)
        pending.write_bytes(content[:size])
        root.matrix.write_bytes(empty)
        writer.repair(root)
        whole_lines = content[: content.rfind(b"\n", 0, size) + 1]
        assert not pending.exists()
        if whole_lines:
            assert final.read_bytes().startswith(whole_lines)
            assert entries(final)[-1]["state"] == "interrupted"
        assert (final.exists(), problems(root)) == (bool(whole_lines), [])


def test_every_cut_of_an_append_to_the_matrix(tmp_path, model):
    root = Root(tmp_path)
    write_run(root, model)
    before = root.matrix.read_bytes()
    final = write_run(root, model)
    after = root.matrix.read_bytes()
    for size in range(len(before) - 3, len(after)):
        final.rename(root.pending / f"{final.parent.name}_{final.name}")
        root.matrix.write_bytes(after[:size] + before[size:])
        writer.repair(root)
        assert (root.matrix.read_bytes(), final.exists()) == (after, True)


def test_rebuild_finishes_a_run_that_died_before_its_rename(root, recorded, model):
    write_run(root, model)
    leave_pending(root)
    assert problems(root) == [("unfinished", None)]
    assert cli("matrix", "rebuild", cwd=root.path).returncode == 0
    assert_whole(root, recorded)


def test_a_stale_pending_copy_never_replaces_its_sealed_run(root, recorded):
    final = root.run_files()[0]
    (root.pending / f"{final.parent.name}_{final.name}").write_bytes(b"".join(lines_of(final)[:3]))
    repair(root)
    assert_whole(root, recorded)


def test_repair_leaves_alone_what_it_does_not_understand(root):
    newer = edited(lines_of(root.run_files()[0])[0], True, format=2) + b"half a li"
    (root.pending / "2030-01-01_x-0123456789.jsonl").write_bytes(newer)
    (root.pending / "my_notes.jsonl").write_text("{}")
    before = snapshot(root.path)
    repair(root)
    assert snapshot(root.path) == before


def test_an_unsealed_file_among_the_runs_is_damage_and_stays_so(root):
    path = root.run_files()[0]
    path.write_bytes(b"".join(lines_of(path)[:5]))
    record_run(root)
    assert problems(root) == [("truncated", 5)]


class Stalls(Scripted):
    """Keeps a run waiting in its second revision."""

    def __init__(self):
        super().__init__(reached=threading.Event(), released=threading.Event())

    def post(self, http, message):
        if message.get("params", {}).get("protocolVersion") == "2025-03-26":
            self.reached.set()
            self.released.wait(60)
        return super().post(http, message)


@contextmanager
def stalled_run(root):
    options = ["--quick", "--timeout", "60", "--slow", "60", "--format", "json"]
    options += ["--revision", "2025-06-18", "--revision", "2025-03-26", "--single-instance"]
    with Stalls() as server:
        command = [*MCPPROBE, "run", *options, server.url]
        with subprocess.Popen(command, cwd=root.path, stdout=subprocess.PIPE) as process:
            try:
                assert server.reached.wait(60)
                yield process, server
            finally:
                process.kill()
                server.released.set()


def test_after_sigkill_the_next_run_keeps_what_was_observed(root, recorded):
    with stalled_run(root) as (process, _):
        process.kill()
    assert problems(root) == []
    record_run(root)
    assert_whole(root, recorded)
    killed = Run.read(root.run_files()[2])
    assert killed.seal.state == "interrupted"
    assert {(r.revision, r.status) for r in killed.records} == {("2025-06-18", "SUPPORTED")}


def test_repair_leaves_a_live_run_alone(root, recorded):
    with stalled_run(root) as (process, server):
        before = snapshot(root.pending)
        record_run(root)
        assert before
        assert snapshot(root.pending) == before
        server.released.set()
        output = json.loads(process.communicate(timeout=60)[0])
    assert entries(root.path / output["path"])[-1]["state"] == "complete"
    assert_whole(root, recorded)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupted_run_is_sealed_with_what_was_observed(root, recorded, name):
    with stalled_run(root) as (process, _):
        process.send_signal(getattr(signal, name))
        output = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, output["interrupted"]) == (130, True)
    run = Run.read(root.path / output["path"])
    assert run.seal.state == "interrupted"
    assert {r.status for r in run.records if r.revision == "2025-06-18"} == {"SUPPORTED"}
    assert not any(r.status.is_verdict for r in run.records if r.revision == "2025-03-26")
    assert_whole(root, recorded)


def test_parallel_commands_all_land_in_a_new_root(tmp_path):
    command = [*MCPPROBE, "run", "--quick", "--revision", "2025-06-18", "--format", "json"]
    with Scripted() as server:
        processes = [
            subprocess.Popen([*command, server.url], cwd=tmp_path, stdout=subprocess.PIPE)
            for _ in range(4)
        ]
        ids = [json.loads(process.communicate(timeout=120)[0])["run"] for process in processes]
    assert sorted(row["run"] for row in rows(Root(tmp_path))) == sorted(ids)
    assert problems(Root(tmp_path)) == []


def test_many_writers_and_a_reader_at_once(root, recorded, model):
    def write_several():
        for _ in range(10):
            write_run(root, model)

    writers = [threading.Thread(target=write_several) for _ in range(4)]
    for thread in writers:
        thread.start()
    while any(thread.is_alive() for thread in writers):
        assert len(list(matrix.read_rows(root))) >= 3
        assert problems(root) == []
    assert len(rows(root)) == 3 + 4 * 10 * 2
    assert_whole(root, recorded)


@pytest.mark.parametrize("full_in", ["the run file", "the matrix"])
def test_a_full_disk_harms_nothing_and_the_results_are_still_printed(
    root, recorded, model, full_in
):
    for _ in range(30):  # until the matrix is longer than a run
        write_run(root, model)
    before = root.matrix.read_bytes()
    limit = 2_000 if full_in == "the run file" else len(before) + 100
    limited = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}));"
        "from mcpprobe.cli.main import main; main()"
    )
    options = ["--quick", "--revision", "2026-07-28", "--format", "json", "fixture:dual"]
    command = [sys.executable, "-B", "-c", limited, "run", *options]
    done = subprocess.run(command, cwd=root.path, capture_output=True, text=True, timeout=120)
    output = json.loads(done.stdout)
    assert (done.returncode, output["run"], output["path"]) == (3, None, None)
    assert {(r["id"], r["status"]) for r in output["records"]} == {(None, "SUPPORTED")}
    assert os.strerror(errno.EFBIG) in done.stderr
    assert (root.matrix.read_bytes(), problems(root)) == (before, [])
    record_run(root)
    assert_whole(root, recorded)
    died = entries(root.run_files()[-2])[-1]
    assert died["state"] == ("interrupted" if full_in == "the run file" else "complete")


@pytest.mark.parametrize(
    "blocked", ["", "evidence", "evidence/runs", "evidence/.pending", "matrix"]
)
def test_an_unwritable_root_is_found_before_anything_is_sent(tmp_path, blocked):
    in_the_way = tmp_path / "root" / blocked
    in_the_way.parent.mkdir(parents=True, exist_ok=True)
    in_the_way.touch()
    with Scripted() as server, pytest.raises(UnwritableEvidence, match="--no-record"):
        probe(server.url, root=tmp_path / "root", quick=True)
    assert server.received == []
