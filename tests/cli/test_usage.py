import os
import re

import pytest

from mcpprobe import __version__
from mcpprobe.spec.revisions import TRACKED

from support.running import cli
from support.scripted import Scripted

URL = object()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run"], "Name a server"),
        (["run", "--"], "after --"),
        (["run", URL, "--", "server"], "not both"),
        (["run", URL, "localhost:1/mcp"], "Did you mean http://localhost:1/mcp?"),
        (["run", URL, "server.py"], "after --"),
        (["run", URL, "fixture:nope"], "dual"),
        (["run", URL, "--revision", "2025-01-01"], ", ".join(TRACKED)),
        (["run", URL, "--only", "nope.*"], "No probe matches 'nope.*'"),
        (["run", URL, "--skip", "*"], "No probe is left"),
        (["run", URL, "--timeout", "nan"], "--timeout"),
        (["run", URL, "--format", "yaml"], "--format"),
        (["run", URL, "--transport", "stdio"], "needs a command"),
        (["run", URL, "--header", "X-Key: ${MCPPROBE_UNSET}"], "MCPPROBE_UNSET, which is not set"),
        (["run", URL, "--header", "Accept: */*"], "sets the Accept header itself"),
        (["run", URL, "--bearer-env", "MCPPROBE_UNSET"], "MCPPROBE_UNSET, which is not set"),
        (["run", URL, "--env", "A=b"], "use --header"),
        (["run", URL, URL, "--name", "one"], "several"),
        (["run", URL, "--output", "absent/out.json"], "does not exist"),
        (["run", URL, "--output", "-"], "Leave it out"),
        (["run", URL, "--output", "notes.toml"], "a configuration or a baseline"),
        (["run", URL, "--header", "Authorization: Bearer $PATH"], "with braces: ${PATH}"),
        (["run", URL, os.fsdecode(b"http://127.0.0.1:1/\xff")], "not a valid URL"),
        (["probes", "jsonrpc"], "Did you mean 'jsonrpc.*'?"),
        (["verify"], "no evidence"),
        (["matrix", "rebuild"], "no evidence"),
        (["show", "x", "--root", "absent"], "no evidence"),
        (["serve", "fixture:nope"], "dual"),
        (["nope"], "No such command"),
    ],
)
def test_bad_usage_exits_2_with_its_cause_and_sends_and_writes_nothing(tmp_path, arguments, cause):
    with Scripted() as server:
        done = cli(*(server.url if word is URL else word for word in arguments), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert (server.received, list(tmp_path.iterdir())) == ([], [])


def test_version(tmp_path):
    done = cli("--version", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, f"mcpprobe {__version__}\n")


def test_help_sums_up_each_command_in_full_and_fits_80_columns(tmp_path):
    overview = cli("--help", cwd=tmp_path, env={"COLUMNS": "80"}).stdout
    summaries = dict(
        re.findall(r"^  (\w+) +(.+)", overview.partition("Commands:")[2], re.MULTILINE)
    )
    assert {"run", "probes", "show", "verify", "matrix", "serve"} <= summaries.keys()
    assert [text for text in summaries.values() if text.endswith("...")] == []
    options = cli("run", "-h", cwd=tmp_path, env={"COLUMNS": "80"}).stdout
    assert max(map(len, (overview + options).splitlines())) <= 80


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ver", "verify"),
        ("run fixture:du", "fixture:dual"),
        ("run --revision 2026", "2026-07-28"),
        ("run --only jsonrpc.unknown-m", "jsonrpc.unknown-method"),
        ("matrix re", "rebuild"),
    ],
)
def test_shell_completion(tmp_path, typed, offered):
    words = {"COMP_WORDS": f"mcpprobe {typed}", "COMP_CWORD": str(len(typed.split()))}
    done = cli(cwd=tmp_path, env={"_MCPPROBE_COMPLETE": "complete_bash", **words})
    assert offered in done.stdout.split()
