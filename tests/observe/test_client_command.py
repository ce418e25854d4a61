"""`mcpprobe client`: its output, its manners towards the client, and waiting for a host."""

import asyncio
import json
import re
import shlex
import socket
import subprocess
import sys

import pytest

from mcpprobe.errors import UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.verify import verify
from mcpprobe.runner.client.source import ClientSource, WaitingClientSource
from mcpprobe.runner.pipeline import run_source
from mcpprobe.runner.plan import plan_client
from mcpprobe.spec.terms import Status
from mcpprobe.targets.options import Options

from support.clients import SAMPLE, interrupt, judge, sample, waiting
from support.running import PROJECT, cli, entries

LEGACY, MODERN = "2025-11-25", "2026-07-28"
PAGE = (PROJECT / "docs/clients.md").read_text(encoding="utf-8")


def python(code):
    return [sys.executable, "-I", "-S", "-c", code, "{url}"]


def test_a_finding_is_explained_recorded_and_can_be_repeated(tmp_path):
    words = "--revision", MODERN, "--scenario", "server-requests", "--", *sample("mrtr-new-id")
    done = cli("client", "--timeout", 120, *words, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stdout.startswith("sample 1.0 · ")
    assert re.search(rf"^{MODERN} +yes +\d+ +1 MUST", done.stdout, re.MULTILINE)
    assert "client.mrtr-new-id · MUST" in done.stdout
    assert "scenario  server-requests" in done.stdout
    assert verify(Root(tmp_path)).problems == []

    repeat = re.search(r"repeat +mcpprobe (.*)", done.stdout)[1]
    home = str(tmp_path.home())
    again = cli(*(re.sub("^~", home, word) for word in shlex.split(repeat)), cwd=tmp_path)
    assert (again.returncode, again.stdout.count(" · MUST")) == (1, 1)
    shown = cli("show", re.search(r"record +(\S+)", done.stdout)[1], cwd=tmp_path).stdout
    assert "requestState" in shown


def test_a_finding_on_stdio_is_recorded_and_verbose_adds_its_rule(tmp_path):
    words = "--revision", LEGACY, "--only", "client.ping-answered", "--timeout", 120
    command = sample("ping-answered", transport="stdio")
    done = cli("client", *words, "--verbose", "--", *command, cwd=tmp_path)
    assert done.returncode == 1
    assert re.search(r"spec +https://\S+/basic/utilities/ping", done.stdout)
    assert "{command}" in re.search(r"repeat +mcpprobe (.*)", done.stdout)[1]
    assert verify(Root(tmp_path)).problems == []
    shown = cli("show", re.search(r"record +(\S+)", done.stdout)[1], cwd=tmp_path).stdout
    assert "pong" in shown


def test_a_client_that_does_not_start_the_server_is_told_how():
    judged = judge([sys.executable, "-I", "-S", "-c", "pass", "{command}"])
    assert judged.output.trouble.cause == "the client exited with code 0 before it sent anything"
    assert "path of a stdio server" in judged.output.trouble.next_step


def test_the_manuals_first_command_works(tmp_path):
    (tmp_path / "client.py").write_bytes((PROJECT / "tests/support/sample_client.py").read_bytes())
    words = shlex.split(re.search(r"^mcpprobe (client .* -- .*)", PAGE, re.MULTILINE)[1])
    words = [sys.executable if word == "python" else word for word in words]
    done = cli(words[0], "--format", "json", "--timeout", 120, *words[1:], cwd=tmp_path)
    output = json.loads(done.stdout)
    assert done.returncode == 0
    assert {record["status"] for record in output["records"]} == {"SUPPORTED"}
    assert len(output["records"]) == 4


@pytest.mark.slow
def test_a_servers_run_neither_yields_nor_imports_the_rules_for_clients(tmp_path):
    code = (
        "import sys; from support.running import probe; "
        "ids = [r.probe for r in probe('fixture:dual', '2025-11-25').records]; "
        "print(len(ids) > 50, [name for name in (*ids, *sys.modules) "
        "if name.startswith(('client.', 'mcpprobe.observe', 'mcpprobe.probes.client.'))])"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=PROJECT / "tests", capture_output=True)
    assert done.stdout.strip() == b"True []", done.stderr


@pytest.mark.parametrize(
    ("command", "options", "scenarios", "message"),
    [
        (["node", "client.js"], {}, (), r"Put \{url\} where"),
        ([*sample(), "{command}"], {}, (), r"or else \{command\} where"),
        (sample(transport="stdio"), {}, ("oauth",), "only over HTTP"),
        (sample(), {}, ("legacy-invalid-params",), "only on stdio"),
        ([], {}, (), "Give the client's command"),
        (sample(), {"only": ("tools.*",)}, (), "only probes of servers"),
        (sample(), {"only": ("client.accept-pots",)}, (), "Did you mean 'client.accept-post'"),
        (sample(), {"named_revisions": ("2025-12-11",)}, (), "no protocol revision"),
        (sample(), {}, ("page",), "Did you mean 'pages'"),
        (sample(), {"named_revisions": (MODERN,)}, ("dropped-stream",), "only at 2025-11-25"),
        (None, {}, ("pages", "oauth"), "name one --scenario"),
        (None, {"env": ("A=1",)}, (), "there is none"),
    ],
)
def test_bad_usage_names_its_cause(command, options, scenarios, message):
    with pytest.raises(UsageError, match=message):
        plan = plan_client(command, Options(**options))
        ClientSource(plan, scenarios) if command else WaitingClientSource(plan, scenarios, 0, print)


def test_the_url_can_go_in_a_variable(tmp_path):
    code = "import os, runpy, sys; sys.argv[1:] = [os.environ['SERVER']]; "
    code += f"runpy.run_path({SAMPLE[-1]!r}, run_name='__main__')"
    judged = judge(python(code)[:-1], MODERN, env=["SERVER={url}"], only=["client.accept-post"])
    assert judged["client.accept-post"].status is Status.SUPPORTED


def test_a_client_that_sends_nothing_is_run_once_and_its_stderr_shown(tmp_path):
    code = "import sys; open('runs', 'a').write('x'); sys.exit('no module named mcp')"
    judged = judge(python(code), cwd=tmp_path)
    assert (tmp_path / "runs").read_text() == "x"
    assert judged.output.trouble.cause == "the client exited with code 1 before it sent anything"
    assert "no module named mcp" in judged.output.trouble.stderr_end
    assert (judged.exit, judged.violations()) == (3, set())
    assert not [record for record in judged.records if record.status.is_verdict]


def test_a_command_that_is_not_there_is_said_to_be():
    judged = judge(["no-such-client-anywhere", "{url}"])
    assert (judged.exit, judged.output.trouble.cause) == (3, "the command was not found")


def test_a_client_that_never_starts_is_stopped():
    judged = judge(python("import time; time.sleep(600)"), start_timeout=0.2)
    assert (judged.exit, judged.output.trouble.cause) == (3, "the client sent nothing for 0.2 s")


POST = """
import json, sys, time, urllib.request as web
def post(message, session=None):
    headers = {"Accept": "application/json, text/event-stream"}
    headers |= {"Mcp-Session-Id": session, "MCP-Protocol-Version": "2025-11-25"} if session else {}
    is_raw = isinstance(message, bytes)
    body = message if is_raw else json.dumps({"jsonrpc": "2.0", **message}).encode()
    return web.build_opener(web.ProxyHandler({})).open(web.Request(sys.argv[1], body, headers))
"""


def test_what_is_not_json_is_a_violation_though_no_revision_is_agreed():
    judged = judge(python(POST + "post(b'hello')"), LEGACY)
    assert judged.violations() == {"client.jsonrpc-valid"}
    assert judged["client.revision-supported"].status is Status.UNKNOWN


@pytest.mark.slow
def test_a_client_that_is_stopped_is_not_accused_of_what_it_left_undone():
    code = POST + (
        "info = {'name': 'slow', 'version': '1'}\n"
        "params = {'protocolVersion': '2025-11-25', 'capabilities': {}, 'clientInfo': info}\n"
        "opened = post({'id': 1, 'method': 'initialize', 'params': params})\n"
        "session = opened.headers['mcp-session-id']\n"
        "post({'method': 'notifications/initialized'}, session)\n"
        "post({'id': 2, 'method': 'tools/list'}, session); time.sleep(600)"
    )
    judged = judge(python(code), LEGACY, only=["client.pagination-followed"], timeout=0.5)
    assert judged["client.pagination-followed"].status in (Status.UNKNOWN, Status.NOT_TESTED)
    assert judged.violations() == set()


@pytest.mark.slow
def test_a_client_that_lingers_is_ended_with_all_that_it_started(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # The grandchild holds a connection, which ends only when the grandchild does.
        hold = f"import socket; s = socket.create_connection({listener.getsockname()}); "
        hold += "print(flush=True); s.recv(1)"
        code = f"import subprocess as s, sys; c = s.Popen([sys.executable, '-c', {hold!r}], "
        code += f"stdout=-1); c.stdout.readline(); s.run([*{SAMPLE}, sys.argv[1]]); c.wait()"
        judged = judge(python(code), MODERN, only=["client.accept-post"], timeout=1)
        connection, _ = listener.accept()
        with connection:
            connection.settimeout(120)
            assert connection.recv(1) == b""
    assert (judged["client.accept-post"].status, judged.exit) == (Status.SUPPORTED, 0)


async def test_an_interrupted_run_is_sealed(tmp_path):
    stop = asyncio.Event()
    plan = plan_client(python("import time; time.sleep(600)"), Options())
    result = await run_source(
        ClientSource(plan), Root(tmp_path), stop, lambda _progress: stop.set()
    )
    assert (result.output.interrupted, result.output.trouble) == (True, None)
    assert entries(tmp_path / result.output.path)[-1]["state"] == "interrupted"


def test_no_token_code_or_session_id_is_stored(tmp_path):
    judged = judge(sample("oauth-token-not-in-url"), LEGACY, root=tmp_path, scenarios=["oauth"])
    stored = (tmp_path / judged.output.path).read_text(encoding="utf-8")
    assert judged.violations() == {"client.oauth-token-not-in-url"}
    assert "code=[redacted]&code_verifier=[redacted]" in stored
    assert "access_token=[redacted]" in stored
    without_hashes = re.sub(r"\b[0-9a-f]{64}\b", "", stored)
    # The fixture's tokens, codes and session ids have 32 characters.
    found = re.findall(r"(?<![\w-])[\w-]{32}(?![\w-])", without_hashes)
    assert [word for word in found if not re.fullmatch(r"[a-z_-]+", word)] == []


@pytest.mark.slow
def test_with_no_command_it_waits_for_a_host(tmp_path):
    words = shlex.split(re.search(r"^mcpprobe (client --name .*) --port", PAGE, re.MULTILINE)[1])
    with waiting(*words, "--revision", LEGACY, "--format", "json", cwd=tmp_path) as process:
        subprocess.run([*SAMPLE, process.url, "accept-post", "session-delete"], check=True)
        output = json.loads(interrupt(process))
    assert (process.returncode, output["target"]["name"]) == (1, "my-desktop-app")
    assert [r["probe"] for r in output["records"] if r["violation"]] == ["client.accept-post"]
    assert verify(Root(tmp_path)).problems == []


@pytest.mark.slow
def test_waiting_in_vain_gives_no_verdict(tmp_path):
    with waiting("client", cwd=tmp_path) as process:
        printed = interrupt(process)
    assert process.returncode == 3
    assert printed.startswith(f"{process.url}\n")
    assert "No verdict: no client sent an MCP request." in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "fault", "code", "shown"),
    [
        (
            ("--revision", LEGACY, "--scenario", "unknown-version", "--fail-on", "should"),
            "unknown-version-disconnect",
            1,
            "client.unknown-version-disconnect · SHOULD",
        ),
        (("--revision", LEGACY), "legacy-fallback", 3, f"the client asked for {MODERN}"),
    ],
)
def test_a_host_that_came_is_not_said_to_have_stayed_away(words, fault, code, shown, tmp_path):
    with waiting("client", *words, cwd=tmp_path) as process:
        subprocess.run([*SAMPLE, process.url, fault], capture_output=True)
        printed = interrupt(process)
    assert process.returncode == code
    assert shown in printed


def test_a_port_in_use_is_bad_usage(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("client", "--port", taken.getsockname()[1], cwd=tmp_path)
    assert (done.returncode, Root(tmp_path).run_files()) == (2, [])
    assert "--port" in done.stderr
