"""A target with a command to start and a URL to wait for."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import mcpprobe

from support.running import MCPPROBE, PROJECT, entries
from support.scripted import Scripted

pytestmark = pytest.mark.process

SERVER = f"""
    import os, subprocess, sys, threading
    sys.path.insert(0, {str(PROJECT / "tests")!r})
    from support import scripted

    class Server(scripted.Scripted):
        knocks = 0

        def handle(self, http):
            if http.command == "OPTIONS" and http.path == "/mcp":  # a gateway routes no other
                self.knocks += 1
            if self.knocks < 3:  # as a gateway does before the server behind it is up
                return http.reply(503)
            return super().handle(http)

        def answer(self, method, params):
            if method == "tools/list" and "CRASH" in os.environ:
                print("giving up with", os.environ["API_KEY"], flush=True)
                os._exit(7)
            return super().answer(method, params)

    child = subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(600)"])
    open("pids", "w").write(f"{{os.getpid()}} {{child.pid}}")
    with Server(port=int(os.environ["PORT"])):
        threading.Event().wait()
"""


def configure(project, start='[PYTHON, "server.py"]', more=""):
    project.write("app/server.py", SERVER)
    project.configure(f"""
        [targets.notes]
        start = {start}
        url = "http://127.0.0.1:{{port}}/mcp"
        cwd = "app"
        env = {{ PORT = "{{port}}", API_KEY = "${{NOTES_KEY}}" }}
        revisions = 2025-06-18
        quick = true
        {more}
    """)


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("NOTES_KEY", "marker-0123456789")


def is_running(pid):
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False


def assert_all_ended(project):
    pids = [int(word) for word in (project.path / "app/pids").read_text().split()]
    end = time.monotonic() + 60
    while any(map(is_running, pids)) and time.monotonic() < end:
        time.sleep(0.05)
    assert not any(map(is_running, pids))


def test_it_is_started_awaited_probed_and_ended_with_its_children(project):
    configure(project)
    code, (output,) = project.json("run", "notes")
    assert code == 0
    assert {r["status"] for r in output["records"]} == {"SUPPORTED"}
    assert_all_ended(project)


def test_a_crash_is_reported_with_its_last_words_and_without_its_secrets(project):
    configure(project)
    done = project("run", "notes", "--env", "CRASH=1")
    assert done.returncode == 3
    assert "exited with code 7 while it was probed" in done.stdout
    assert "giving up with" in done.stdout
    assert "marker-" not in done.stdout + done.stderr + project.runs()[0].read_text()
    assert_all_ended(project)


@pytest.mark.parametrize(
    ("start", "more", "cause"),
    [
        ("[PYTHON, '-Sc', 'raise SystemExit(4)']", "", "exited with code 4 before its URL"),
        ("['no-such-program']", "", "the start command was not found"),
        ("[PYTHON, '-Sc', 'input()']", "start_timeout = 0.2", "did not answer within 0.2 s"),
    ],
)
def test_a_server_that_never_comes_up_has_no_verdict(project, start, more, cause):
    configure(project, start, more)
    code, (output,) = project.json("run", "notes")
    assert code == 3
    assert cause in output["trouble"]["cause"]
    assert entries(project.runs()[0])[-1]["state"] == "complete"


def test_a_start_command_written_for_a_shell_is_explained(project):
    configure(project, "'PORT=1 node server.js'", "")
    _, (output,) = project.json("run", "notes")
    assert "No shell runs it" in output["trouble"]["next_step"]


def test_a_server_that_holds_the_port_already_is_not_probed_in_its_place(project):
    with Scripted() as other:
        project.configure(f"""
            [targets.taken]
            start = [PYTHON, "-Sc", "open('started', 'w')"]
            url = "{other.url}"
            [targets.next]
            fixture = "modern"
            quick = true
        """)
        done = project("check", "--update")
    assert (done.returncode, other.received) == (3, [])
    assert "Something already listens" in done.stderr
    assert not (project.path / "started").exists()
    assert [path.name for path in project.path.glob("baselines/*")] == ["next.toml"]


HUNG = """
    import os, time
    open("draft", "w").write(str(os.getpid()))
    os.rename("draft", "pids")
    time.sleep(600)
"""
STARTED = 'start = [PYTHON, "-S", "hung.py"]\nurl = "http://127.0.0.1:{port}/mcp"'
PIPED = 'command = [PYTHON, "-S", "hung.py"]'


def configure_hung(project, kind):
    project.write("app/hung.py", HUNG)
    project.configure(f'[targets.notes]\ncwd = "app"\n{kind}')
    return project.path / "app/pids"


@pytest.mark.parametrize("kind", [STARTED, PIPED], ids=["start", "stdio"])
async def test_cancelling_again_and_again_leaves_no_process_and_seals_the_run(
    project, monkeypatch, kind
):
    monkeypatch.chdir(project.path)
    pids = configure_hung(project, kind)
    task = asyncio.create_task(mcpprobe.probe_async("notes", root="."))
    while not (pids.exists() or task.done()):
        await asyncio.sleep(0.02)
    while task.cancel():  # as a cancel scope of anyio does
        await asyncio.sleep(0)
    assert task.cancelled()
    assert_all_ended(project)
    assert entries(project.runs()[0])[-1]["state"] == "interrupted"


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ([*MCPPROBE, "check", "--update"], 130),
        ([sys.executable, "-c", "import mcpprobe; mcpprobe.probe('notes')"], -signal.SIGTERM),
    ],
    ids=["command", "api"],
)
def test_sigterm_leaves_no_process(project, command, code):
    pids = configure_hung(project, STARTED)
    with subprocess.Popen(command, cwd=project.path, stdout=subprocess.DEVNULL) as process:
        while not pids.exists() and process.poll() is None:
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == code
    assert_all_ended(project)


def test_a_target_that_cannot_start_hides_no_violation_and_stops_no_other(project):
    with Scripted() as other, Scripted(tools=[{"name": "x"}]) as faulty:
        project.configure(f'[targets.taken]\nstart = "x"\nurl = "{other.url}"')
        code, outputs = project.json("run", faulty.url, "taken", other.url, "--quick")
    assert (code, len(outputs)) == (1, 2)
