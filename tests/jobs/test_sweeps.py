import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest

from mcpprobe.cli.batch import Batch
from mcpprobe.cli.common import ResultFormat
from mcpprobe.cli.output import OutputFile
from mcpprobe.cli.results import Results
from mcpprobe.errors import Exit, UnwritableEvidence
from mcpprobe.runner.batch import run_all
from mcpprobe.runner.jobs import prepare
from mcpprobe.runner.server.launch import free_port
from mcpprobe.targets.entries import TargetEntry

from support.running import MCPPROBE, cli
from support.scripted import Scripted

SWEEP = ("run", "--targets", "urls.txt", "--quick", "--revision", "2025-06-18")


class Counting(Scripted):
    """Many endpoints on one host."""

    def __init__(self, **attributes):
        super().__init__(**attributes)
        self.paths = Counter()

    def handle(self, http):
        self.paths[http.path] += 1
        return super().handle(http)


def write_urls(project, server, number, *more):
    urls = [f"{server.url}/{index}" for index in range(number)]
    project.write("urls.txt", "\n".join([*more, *urls]))
    return urls


def matrix_names(project):
    rows = json.loads((project.path / "matrix/conformance-matrix.json").read_text())["rows"]
    return sorted(row["target"]["name"] for row in rows)


def test_bad_targets_are_named_and_stop_no_other(project):
    dead = f"http://127.0.0.1:{free_port()}/mcp"
    with Counting() as server:
        urls = write_urls(project, server, 3, "not a url", dead)
        done = project(*SWEEP)
    assert done.returncode == 3
    assert done.stderr.startswith("Skipped line 1: ")
    assert f"{dead}  no verdict: the connection was refused" in done.stdout
    table = [line.split() for line in done.stdout.splitlines()]
    at = table.index(["revision.supported", "SUPPORTED", "UNKNOWN"])
    assert table[at + 1] == ["2025-06-18", "3", "1"]
    assert "4 targets probed, 1 skipped" in done.stdout
    assert matrix_names(project) == sorted([*urls, dead])
    assert project("verify").returncode == 0


def test_a_client_configuration_starts_its_stdio_servers(project):
    server = '{"command": PYTHON, "args": ["-m", "mcpprobe.reference", "dual"]}'
    project.write("mcp.json", f'{{"mcpServers": {{"ref": {server}}}}}')
    code, (output,) = project.json(*SWEEP[:2], "mcp.json", *SWEEP[3:])
    assert (code, output["target"]["name"], output["target"]["transport"]) == (0, "ref", "stdio")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*SWEEP, "--only", "nothing.*"), "No probe matches"),
        ((*SWEEP, "--shard", "0/2"), "I from 1 to N"),
        ((*SWEEP, "--resume", "--no-record"), "cannot have --no-record"),
        ((*SWEEP, "fixture:dual"), "give no other beside it"),
        (("run", "--targets", "absent.txt"), "Cannot read absent.txt"),
        (("run", "--targets", "empty.txt"), "no target that can be probed"),
        (("run", "--targets", "empty.txt", "--shard", "1/2"), "no target that can be probed"),
        ((*SWEEP, "--bearer-env", "UNSET"), "mcpprobe: --bearer-env"),
        ((*SWEEP, "--output", "urls.txt"), "would overwrite"),
        ((*SWEEP, "--output", "matrix/conformance-matrix.json"), "part of the evidence"),
        (("run", "fixture:dual", "--jobs", "2"), "--jobs applies to a sweep"),
    ],
)
def test_bad_usage_sends_and_writes_nothing(project, arguments, message):
    project.write("empty.txt", "# nothing yet")
    with Counting() as server:
        write_urls(project, server, 1)
        done = project(*arguments)
    assert (done.returncode, server.paths) == (2, {})
    assert message in done.stderr
    assert not (project.path / "evidence").exists()


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_resume_probes_only_what_was_left_and_reports_the_whole(project, blow):
    struck = threading.Event()

    class Striking(Counting):
        def handle(self, http):
            if http.path.endswith("/2") and not struck.is_set():
                struck.set()
                process.send_signal(blow)
                return self.stopping.wait()
            return super().handle(http)

    with Striking() as server:
        urls = write_urls(project, server, 4)
        command = [*MCPPROBE, *SWEEP, "--jobs", "1"]
        with subprocess.Popen(command, cwd=project.path, stdout=subprocess.PIPE) as process:
            said = process.stdout.read().decode()
        if blow == signal.SIGINT:
            assert process.returncode == 130
            assert "2 targets to go. Add --resume" in said
        server.paths.clear()
        code, outputs = project.json(*SWEEP, "--resume")
        assert set(server.paths) == {urlsplit(url).path for url in urls[2:]}
        assert (code, sorted(output["target"]["name"] for output in outputs)) == (0, urls)
        assert project("verify").returncode == 0

        server.paths.clear()
        key = lambda output: output["run"]  # noqa: E731
        assert sorted(project.json(*SWEEP, "--resume")[1], key=key) == sorted(outputs, key=key)
        assert not server.paths
        project(*SWEEP, "--resume", "--revision", "2025-11-25")  # other options, other work
        assert len(server.paths) == 4


def test_shards_join_by_copying_their_evidence(project):
    with Counting() as server:
        urls = write_urls(project, server, 8)
        for index in (1, 2, 3):
            assert project(*SWEEP, "--shard", f"{index}/3", "--root", f"s{index}").returncode == 0
    for index in (1, 2, 3):
        shutil.copytree(
            project.path / f"s{index}/evidence", project.path / "evidence", dirs_exist_ok=True
        )
    assert project("matrix", "rebuild").returncode == 0
    assert project("verify").returncode == 0
    assert matrix_names(project) == urls


def test_two_branches_that_each_added_runs_merge(project):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.run(["git", *identity, *words], cwd=project.path, capture_output=True)

    def commit(*shard):
        assert project(*SWEEP, *shard).returncode == 0
        git("add", "--all")
        assert git("commit", "--message", "Add runs").returncode == 0

    git("init", "--initial-branch", "trunk")
    with Counting() as server:
        urls = write_urls(project, server, 2)
        commit()
        git("switch", "--create", "side")
        commit()
        git("switch", "trunk")
        commit()
    git("merge", "side")
    conflicted = git("diff", "--name-only", "--diff-filter=U").stdout.split()
    assert conflicted == [b"matrix/conformance-matrix.json"]
    assert project("verify").returncode == 1
    assert project("matrix", "rebuild").returncode == 0
    assert git("commit", "--all", "--no-edit").returncode == 0
    assert matrix_names(project) == sorted(urls * 3)
    for parent in ("HEAD^1", "HEAD^2"):
        assert project("verify", "--against", parent).returncode == 0
    assert b".sweeps" not in git("ls-files").stdout


def test_no_more_than_four_requests_await_one_host(project):
    lock, waiting, peaks = threading.Lock(), [], []

    class Watching(Scripted):
        def handle(self, http):
            with lock:
                waiting.append(http)
                peaks.append(len(waiting))
            self.stopping.wait(0.01)
            with lock:
                waiting.remove(http)
            return super().handle(http)

    with Watching() as server:
        write_urls(project, server, 24)
        assert project(*SWEEP, "--jobs", "24", "--no-record").returncode == 0
    assert max(peaks) <= 4


def jobs_on(*hosts, quick=True):
    return [prepare(TargetEntry(f"https://{h}/{n}"), {"quick": quick}) for n, h in enumerate(hosts)]


async def pooled(jobs, most, work=None):
    """The hosts in flight each time a job began, and the failures. Nothing is sent."""
    flying, seen, failures = [], [], []

    async def fly(job):
        flying.append(host := urlsplit(job.url).hostname)
        seen.append((Counter(flying), job.options.slots))
        await asyncio.sleep(0)
        flying.remove(host)
        if work:
            work(job)

    await run_all(jobs, most, asyncio.Event(), fly, lambda job, why: failures.append(why))
    return seen, failures


async def test_a_busy_host_holds_up_no_other():
    seen, _ = await pooled(jobs_on(*["a.example"] * 9, "A.example:8443", "b.example"), 16)
    assert len(seen) == 11
    assert seen[4] == ({"a.example": 4, "b.example": 1}, 1)
    assert max(flying["a.example"] for flying, _ in seen) == 4


async def test_a_full_run_has_its_host_to_itself_and_jobs_bounds_the_rest():
    seen, _ = await pooled(jobs_on(*(f"{c}.example" for c in "aabcde"), quick=False), 3)
    assert {(max(flying.values()), slots) for flying, slots in seen} == {(1, 4)}
    assert max(flying.total() for flying, _ in seen) == 3


async def test_a_bug_costs_one_target_and_a_full_disk_ends_the_sweep():
    def raising(error):
        def work(job):
            if job.url.endswith("/0"):
                raise error

        return work

    jobs = jobs_on("a.example", "b.example")
    seen, failures = await pooled(jobs, 1, raising(KeyError()))
    assert (len(seen), len(failures)) == (2, 1)
    with pytest.raises(UnwritableEvidence):
        await pooled(jobs, 1, raising(UnwritableEvidence()))


def test_an_unwritable_root_is_found_before_anything_is_sent(project):
    project.write("file", "")
    with Counting() as server:
        write_urls(project, server, 2)
        done = cli(*SWEEP, "--root", "file/below", cwd=project.path)
    assert (done.returncode, server.paths) == (3, {})
    assert "Cannot write evidence" in done.stderr


def test_a_newer_matrix_is_refused_once(project):
    project.write("matrix/conformance-matrix.json", '{"format": 99, "rows": []}')
    with Counting() as server:
        write_urls(project, server, 3)
        done = project(*SWEEP)
    assert (done.returncode, server.paths, len(done.stderr.splitlines())) == (2, {}, 1)


def test_resume_goes_by_the_address_and_not_only_by_the_name(project):
    with Counting() as server:
        for last in ("old", "new"):
            server.paths.clear()
            project.write("urls.txt", f"name,url\na,{server.origin}/same\na,{server.origin}/{last}")
            code, outputs = project.json(*SWEEP, "--resume", "--header", f"Token: {last}")
    assert (code, len(outputs), set(server.paths)) == (0, 2, {"/new"})


def test_an_entry_that_cannot_be_used_is_an_error_for_ci_too(project):
    with Counting() as server:
        write_urls(project, server, 1, "not a url")
        done = project(*SWEEP, "--format", "junit", GITHUB_ACTIONS="true")
    assert (done.returncode, ElementTree.fromstring(done.stdout).get("errors")) == (3, "1")
    assert "::error title=line 1" in done.stderr


@pytest.mark.parametrize(
    ("first", "disk_fills", "code"),
    [(Exit.FAILED, True, 1), (Exit.OK, True, 3), (Exit.OK, False, 130)],
)
def test_a_batch_that_stops_early_says_so_and_keeps_a_failure(tmp_path, first, disk_fills, code):
    async def work(job, stop):
        batch.codes.add(first)
        if disk_fills:
            raise UnwritableEvidence("full")
        stop.set()

    with Results(ResultFormat.JUNIT, OutputFile(tmp_path / "out.xml", False)) as shown:
        batch = Batch(shown)
        batch.run(jobs_on("a.example", "b.example"), 1, work)
    assert batch.code == code
    assert ElementTree.parse(tmp_path / "out.xml").getroot().get("errors") == "1"


async def test_look_ups_that_hang_hold_up_no_other(monkeypatch):
    jobs = jobs_on(*(f"{number}.example" for number in range(40)))
    all_asked, failures = threading.Barrier(len(jobs), timeout=60), []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: all_asked.wait())

    async def work(job):
        await asyncio.get_running_loop().getaddrinfo(job.name, 443)

    await run_all(jobs, len(jobs), asyncio.Event(), work, lambda job, why: failures.append(why))
    assert failures == []


@pytest.mark.slow
def test_on_a_terminal_the_results_stay_whole_above_the_bar(project):
    ours, theirs = pytest.importorskip("pty").openpty()
    with Counting() as server, os.fdopen(ours, "rb", buffering=0) as terminal:
        write_urls(project, server, 2)
        command, env = [*MCPPROBE, *SWEEP, "--format", "json"], {**os.environ, "TERM": "xterm"}
        with subprocess.Popen(command, cwd=project.path, env=env, stdout=theirs, stderr=theirs):
            os.close(theirs)
            shown = b""
            with suppress(OSError):  # how Linux says that the other end is closed
                while data := terminal.read(2**16):
                    shown += data
    lines = [line.rpartition(b"\x1b[2K")[2] for line in shown.split(b"\r\n")]
    assert len([json.loads(line) for line in lines if line.startswith(b"{")]) == 2
    assert b"2/2" in shown


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
@pytest.mark.parametrize("format", ["text", "markdown"])
def test_results_that_cannot_be_written_stop_the_sweep(project, format):
    with Counting() as server:
        write_urls(project, server, 3)
        done = project(*SWEEP, "--jobs", "1", "--format", format, "--output", "/dev/full")
    assert (done.returncode, len(server.paths)) == (3, 1)
    assert done.stderr.count("Cannot write the results to /dev/full: No space") == 1


@pytest.mark.parametrize(
    "text",
    [
        "env:\n  DB: marker-value\nargs:\n  - --password\n  - marker-value\n",
        'PASS = "marker-value"\nmarker-value.2\n',
        '"mcpServers": {"a": {"env": {\n"K": "marker-value"}}}',
        '["--password", "marker-value"]',
        "name,address\nnotes,marker-value\n",
    ],
    ids=["yaml", "variables", "part of a client's file", "arguments", "table"],
)
def test_a_file_of_another_kind_is_not_quoted(project, tmp_path, text):
    (tmp_path / "other").write_text(text)
    done = project("run", "--targets", str(tmp_path / "other"))
    assert done.returncode == 2
    assert "does not begin with http://" in done.stderr
    assert "marker" not in done.stdout + done.stderr
