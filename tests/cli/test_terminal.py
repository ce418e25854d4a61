import os
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from mcpprobe.report.text import table

from support.running import MCPPROBE, cli, probe
from support.scripted import Scripted
from support.sdks import listening

pty = pytest.importorskip("pty")

QUICK = ["run", "--quick", "--revision", Scripted.revision]
NASTY = "\x1b]0;title\x07\x9b2J[bold]x[/nope] :smile:\r\u202e"
# What is meant to be copied, and the traffic itself, stay on one line.
UNWRAPPED = re.compile(r"  (spec|repeat|record) |Recorded in |[<>] |\S+$")


def on_a_terminal(*arguments, cwd):
    """All that the command writes to a terminal of 80 columns."""
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "80"}
    shown = b""
    with subprocess.Popen([*MCPPROBE, *arguments], cwd=cwd, env=env, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with suppress(OSError):  # how Linux says that the other end is closed
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return shown.decode()


def too_wide(text):
    return [line for line in text.splitlines() if len(line) > 80 and not UNWRAPPED.match(line)]


@pytest.mark.slow
def test_progress_is_shown_on_a_terminal_and_nowhere_else(tmp_path):
    shown = on_a_terminal(*QUICK, "fixture:dual", cwd=tmp_path)
    progress, _, report = shown.partition("\x1b[?25h")  # the cursor comes back
    assert re.search(r"2025-06-18.*\d+/\d+", progress)
    assert "Recorded in" in report
    piped = cli(*QUICK, "fixture:dual", cwd=tmp_path)
    assert piped.stderr == ""
    assert "\x1b" not in piped.stdout


@pytest.mark.slow
def test_a_servers_escape_codes_and_markup_stay_text(tmp_path):
    class Nasty(Scripted):
        tools = ({"name": NASTY},)

        def answer(self, method, params):
            outcome = super().answer(method, params)
            if method == "initialize":
                outcome["result"]["serverInfo"]["name"] = NASTY
            return outcome

    with Nasty() as server:
        screens = [on_a_terminal(*QUICK, server.url, cwd=tmp_path)]
    dies = [sys.executable, "-c", f"print({NASTY!a}); raise SystemExit({NASTY!a})"]
    screens.append(on_a_terminal(*QUICK, "--name", "[bold]dies", "--", *dies, cwd=tmp_path))
    screens.append(on_a_terminal("show", server.url, "tools.list-result", cwd=tmp_path))
    with Scripted(handle=lambda http: http.reply(200, NASTY.encode())) as server:
        record = probe(server.url, server.revision, root=tmp_path, quick=True).records[0]
    screens.append(on_a_terminal("show", record.id, cwd=tmp_path))
    for screen in screens:
        assert r"\x1b]0;title\x07\x9b2J[bold]x[/nope] :smile:" in screen
        assert not re.search("\x1b]|[\x07\x9b\u202e]", screen)
    assert "[bold]dies" in on_a_terminal("matrix", cwd=tmp_path)


def test_output_fits_80_columns(tmp_path):
    with Scripted(tools=[{"name": f"tool-number-{n}"} for n in range(20)]) as server:
        report = cli("run", "--quick", server.url, cwd=tmp_path).stdout
    run = probe("fixture:dual", "2026-07-28", root=tmp_path, quick=True, name="a long name " * 6)
    outputs = [report, cli("probes", cwd=tmp_path).stdout, cli("matrix", cwd=tmp_path).stdout]
    outputs.append(cli("show", server.url, "tools.list-result", cwd=tmp_path).stdout)
    (tmp_path / run.output.path).unlink()
    outputs.append(cli("verify", cwd=tmp_path).stdout)
    assert all(outputs)
    assert too_wide("".join(outputs)) == []


def test_a_long_last_cell_wraps_under_itself():
    lines = table(["a", "b", "c"], [["one", "two", "three"], ["four", "word " * 20]])
    assert lines[1:] == [
        "one   two  three",
        "four  " + " ".join(["word"] * 15),
        "      " + " ".join(["word"] * 5),
    ]


@pytest.mark.process
def test_a_terminal_without_unicode_still_gets_its_report(tmp_path):
    done = cli(*QUICK, "fixture:dual", cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert done.stdout.isascii()
    assert "Recorded in" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["probes"],
        ["probes", "--format", "json"],
        [*QUICK, "fixture:dual"],
        [*QUICK, "--format", "json", "fixture:dual"],
    ],
)
def test_a_reader_that_leaves_early_does_not_change_the_exit_code(tmp_path, arguments):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [*MCPPROBE, *arguments], cwd=tmp_path, stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_gated_run_shows_what_was_judged_without_credentials(tmp_path):
    with listening([*MCPPROBE, "serve", "fixture:oauth+auth.invalid-token-challenge"]) as url:
        done = cli("run", "--revision", "2025-11-25", "--no-record", url, cwd=tmp_path)
    assert "No verdict: " in done.stdout
    assert "auth.invalid-token-challenge · MUST" in done.stdout
    assert re.search(r"Judged without credentials: \d+ auth probes passed, and 1 did", done.stdout)
