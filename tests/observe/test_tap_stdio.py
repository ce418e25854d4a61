"""The tap between a host and a stdio server."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.runs import Run
from mcpprobe.evidence.verify import verify
from mcpprobe.spec.terms import Status

from support.running import MCPPROBE, PROJECT, cli

pytestmark = pytest.mark.process

FIXTURE = [sys.executable, "-m", "mcpprobe.reference"]
INFO = {"name": "a-host", "version": "3"}


def line(method, params=None, id=None):
    message = {"jsonrpc": "2.0", "method": method, "params": params or {}}
    return json.dumps(message | ({} if id is None else {"id": id})).encode() + b"\n"


OPENING = line(
    "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": INFO}, 1
)
CALL = line("tools/call", {"name": "echo", "arguments": {"text": "my private note"}}, "2")


@contextmanager
def tapping(folder, *server, words=("tap", "--host", "codex", "--")):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*MCPPROBE, *words, *server]
    with subprocess.Popen(command, cwd=folder, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def ask(process, request, before=b""):
    process.stdin.write(before + request)
    process.stdin.flush()
    while b'"jsonrpc"' not in (reply := process.stdout.readline()):
        assert reply, process.stderr.read()
    return json.loads(reply)


def converse(process, before=b""):
    """Each reply has to come while stdin is open, so nothing is held back."""
    assert "result" in ask(process, OPENING, before)
    assert "result" in ask(process, CALL, line("notifications/initialized"))


def recorded(folder):
    assert verify(Root(folder)).problems == []
    (path,) = Root(folder).run_files()
    return {record.probe: record for record in Run.read(path).records}


def violations(records):
    return {probe for probe, record in records.items() if record.violation}


def test_every_byte_passes_unchanged_and_the_exit_code_too(tmp_path):
    echo = "import sys; d = sys.stdin.buffer.read(); sys.stdout.buffer.write(d); "
    echo += "sys.stderr.write('its log\\n'); sys.exit(7)"
    sent = b'{ "jsonrpc" : "2.0" }\r\n\xff\x00\n' + bytes(range(256)) * 2000 + b"no newline"
    with tapping(tmp_path, sys.executable, "-c", echo) as process:
        out, errors = process.communicate(sent, timeout=120)
    assert (out == sent, process.returncode) == (True, 7)
    assert errors.startswith(b"its log\n")


def test_the_host_gets_a_status_from_what_was_seen(tmp_path):
    with tapping(tmp_path, *FIXTURE, "dual") as process:
        converse(process)
        out, errors = process.communicate(timeout=120)
    records = recorded(tmp_path)
    host = records["host.codex"]
    assert (out, process.returncode, violations(records)) == (b"", 0, set())
    assert (host.status, host.revision, host.scope) == (Status.SUPPORTED, "2025-11-25", "host")
    assert host.facts["operations"] == {"initialize": 1, "tools/call": 1}
    assert host.facts["client_info"] == INFO
    assert "the host's name is the user's claim" in host.reason
    assert [probe for probe in records if probe.startswith("host.")] == ["host.codex"]
    for probe in ("client.stdin-only-messages", "client.initialized-sent", "schema.message-valid"):
        assert records[probe].status is Status.SUPPORTED
    assert records["client.cursor-opaque"].status is Status.NOT_TESTED
    assert b"SUPPORTED  host.codex" in errors
    assert b"my private note" not in Root(tmp_path).run_files()[0].read_bytes()


@pytest.mark.parametrize(
    ("fault", "before"),
    [
        ("stdio.stdout-only-messages", b""),
        ("jsonrpc.response-id-echo", b""),
        ("client.stdin-only-messages", b"Connecting...\n"),
    ],
)
def test_both_sides_are_judged(tmp_path, fault, before):
    with tapping(tmp_path, *FIXTURE, "dual" if before else f"dual+{fault}") as process:
        process.stdin.write(before + OPENING + line("notifications/initialized") + CALL)
        process.stdin.flush()
        while not re.search(rb'"id": ?"?2', reply := process.stdout.readline()):
            assert reply
        process.communicate(timeout=120)
    assert (violations(recorded(tmp_path)), process.returncode) == ({fault}, 1)


@pytest.mark.parametrize(
    ("fixture", "status"), [("dual", Status.UNKNOWN), ("modern", Status.NOT_SUPPORTED)]
)
def test_a_handshake_alone_does_not_show_that_a_host_works(tmp_path, fixture, status):
    with tapping(tmp_path, *FIXTURE, fixture) as process:
        ask(process, OPENING)
        process.communicate(timeout=120)
    records = recorded(tmp_path)
    assert (records["host.codex"].status, violations(records)) == (status, set())


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_host_that_kills_the_tap_leaves_evidence_and_no_server(tmp_path, name):
    os.mkfifo(tmp_path / "alive")
    alive = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)
    # This server would outlast the end of its input, and holds the FIFO for as long as it lives.
    stubborn = "sh", "-c", 'exec 9>alive; "$@"; exec sleep 600', "sh", *FIXTURE, "dual"
    with tapping(tmp_path, *stubborn) as process:
        converse(process)
        os.killpg(process.pid, getattr(signal, name))
        process.stderr.read()  # the keeper holds it too
    assert recorded(tmp_path)["host.codex"].status is Status.SUPPORTED
    os.set_blocking(alive, True)
    assert os.read(alive, 1) == b""
    os.close(alive)


def test_a_server_that_cannot_start_gives_no_verdict(tmp_path):
    done = cli("tap", "--host", "codex", "--", "no-such-server-anywhere", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (3, "")
    assert "the command was not found" in done.stderr


def test_nothing_is_started_when_the_evidence_cannot_be_written(tmp_path):
    (tmp_path / "evidence").touch()
    server = sys.executable, "-c", "open('started', 'w')"
    done = cli("tap", "--host", "codex", "--", *server, cwd=tmp_path)
    assert (done.returncode, (tmp_path / "started").exists()) == (3, False)
    assert "Cannot write evidence" in done.stderr


def test_the_manuals_configuration_works(tmp_path):
    page = (PROJECT / "docs/tap.md").read_text(encoding="utf-8")
    (configuration,) = re.findall(r"(?ms)^```json\n(.*?)^```", page)
    words = json.loads(configuration)["mcpServers"]["notes"]["args"]
    words = [word.replace("/home/me/notes", str(tmp_path / "notes")) for word in words[:-2]]
    with tapping(tmp_path, *FIXTURE, "dual", words=words) as process:
        converse(process)
        process.communicate(timeout=120)
    assert recorded(tmp_path / "notes")["host.claude-desktop"].status is Status.SUPPORTED


LATE_FAULT = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    result = {"content": [] if asked.get("id", 0) < 9_990 else "malformed"}
    if asked["method"] == "initialize":
        info = {"name": "s", "version": "1"}
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
        result["serverInfo"] = info
    if asked["method"] == "resources/read":
        result = {"contents": [{"uri": asked["params"]["uri"], "text": "x" * int(sys.argv[1])}]}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


def test_a_long_tap_rolls_over_and_still_sees_the_last_replies(tmp_path):
    words = ("tap", "--host", "codex", "--format", "json", "--output", "out.jsonl", "--")
    with tapping(tmp_path, sys.executable, "-c", LATE_FAULT, words=words) as process:
        ask(process, OPENING)
        process.stdin.write(line("notifications/initialized"))
        for id_ in range(2, 10_002):
            ask(process, line("tools/call", {"name": "echo", "arguments": {"n": "x" * 500}}, id_))
        _, said = process.communicate()
    assert process.returncode == 1
    assert b"The tap made 2 runs, and 1 did not pass." in said
    assert verify(Root(tmp_path)).problems == []
    runs = [json.loads(text) for text in (tmp_path / "out.jsonl").read_text().splitlines()]
    first, last = ({r["probe"]: r for r in run["records"]} for run in runs)
    assert (violations_in(first), violations_in(last)) == (set(), {"schema.message-valid"})
    calls = [run["host.codex"]["facts"]["operations"]["tools/call"] for run in (first, last)]
    assert sum(calls) == 10_000


def violations_in(records):
    return {probe for probe, record in records.items() if record["violation"]}


@pytest.mark.parametrize(("size", "code"), [(10, 0), (17 * 2**20, 3)])
def test_a_message_that_went_by_unread_is_told_and_a_password_in_a_uri_is_not(tmp_path, size, code):
    uri = "postgres://ann:opensesame@db/notes"
    with tapping(tmp_path, sys.executable, "-c", LATE_FAULT, str(size)) as process:
        ask(process, OPENING)
        ask(process, line("resources/read", {"uri": uri}, 2), line("notifications/initialized"))
        _, said = process.communicate()
    assert (process.returncode == 3, b"without reading" in said) == (code == 3, code == 3)
    (path,) = Root(tmp_path).run_files()
    assert "postgres://ann:[redacted]@db/notes" in path.read_text()
    assert "opensesame" not in path.read_text() + said.decode()
