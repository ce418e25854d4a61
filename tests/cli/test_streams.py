"""The command's output and exit code, with the standard streams that a parent may hand over."""

import json
import os
import select
import subprocess
import sys
import time

import pytest

from support.running import MCPPROBE, cli

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and a shell"),
]

QUICK = ["run", "--quick", "--revision", "2026-07-28", "fixture:modern"]
FULL = "/dev/full"


@pytest.fixture(params=["", "1"], ids=["buffered", "unbuffered"])
def buffering(request, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", request.param)


def redirected(redirection, *arguments, cwd):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *MCPPROBE, *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=60)


def test_a_slow_reader_of_a_non_blocking_pipe_gets_everything(tmp_path, buffering):
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    command = [*MCPPROBE, "probes", "--format", "json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=theirs) as process:
        os.close(theirs)
        select.select([ours], [], [], 60)
        time.sleep(0.2)
        with os.fdopen(ours, "rb") as pipe:
            written = pipe.read()
    assert len(written) > 2**16  # what a pipe holds
    assert json.loads(written)
    assert process.returncode == 0


@pytest.mark.parametrize("arguments", [QUICK, ["--version"], ["probes"]], ids=lambda a: a[0])
def test_a_full_stdout_exits_3_with_one_message(tmp_path, buffering, arguments):
    done = redirected(f">{FULL}", *arguments, cwd=tmp_path)
    assert done.returncode == 3
    (message,) = done.stderr.splitlines()
    assert "stdout: No space left on device" in message


@pytest.mark.parametrize("redirection", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_changes_no_run(tmp_path, redirection):
    done = redirected(redirection, *QUICK, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert cli("verify", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("arguments", [["run", "nope"], ["run", "--nope"]], ids=lambda a: a[1])
def test_a_message_that_cannot_be_written_keeps_the_exit_code(tmp_path, arguments):
    done = redirected(f"2>{FULL}", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize(("arguments", "code"), [(["--help"], 0), (["run", "nope"], 2)])
def test_a_reader_that_has_left_keeps_the_exit_code(tmp_path, arguments, code):
    ours, theirs = os.pipe()
    os.close(ours)
    done = subprocess.run([*MCPPROBE, *arguments], cwd=tmp_path, stdout=theirs, stderr=theirs)
    os.close(theirs)
    assert done.returncode == code


def test_forced_colour_reaches_stdout_and_not_the_file_of_output(tmp_path):
    forced = {"FORCE_COLOR": "1", "TERM": "xterm"}
    assert "\x1b[" in cli(*QUICK, cwd=tmp_path, env=forced).stdout
    cli(*QUICK, "--output", "out.txt", cwd=tmp_path, env=forced)
    assert (tmp_path / "out.txt").read_text().startswith("mcpprobe-modern")


def test_ctrl_c_while_the_command_loads_shows_no_traceback(tmp_path):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt")  # -m looks here first
    done = cli("--version", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (130, "")
