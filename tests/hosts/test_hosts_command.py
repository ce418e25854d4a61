"""`mcpprobe hosts`, with a small host of our own that can be made to misbehave."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.running import MCPPROBE, in_process
from support.scripted import Scripted, error
from support.scripted_stdio import OnStdio, is_running, note
from support.sdks import listening

pytestmark = pytest.mark.process

WORD = ("--call", 'plain={"word": "hello"}')
ECHO = ("--call", "echo={}")
TOKEN = "a-token-that-the-host-must-not-see"


class Echoing(Scripted):
    def answer(self, method, params):
        if method == "tools/call":
            return {"result": {"content": [{"type": "text", "text": "a private answer"}]}}
        return super().answer(method, params)


def outcomes(record):
    return [call["outcome"] for call in record["facts"]["calls"]]


def verdict(sample, record):
    return record["status"], sample.done.returncode


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_host_that_works(sample, transport):
    record = sample("--transport", transport, *WORD, "fixture:plain")
    assert verdict(sample, record) == ("SUPPORTED", 0)
    assert (record["probe"], record["revision"]) == ("host.opencode", "2025-06-18")
    facts = record["facts"]
    assert (facts["host_version"], facts["model"]) == ("9.8.7", "stand-in")
    assert facts["tools"] == [{"name": "plain", "offered_as": "plain", "changes": []}]
    assert facts["calls"] == [
        {"tool": "plain", "outcome": "ok", "model_saw": ["text"], "arguments": "unchanged"}
    ]
    statuses = {each["probe"]: each["status"] for each in sample.run["records"]}
    assert statuses["client.initialize-first"] == "SUPPORTED"
    assert sample.run["target"]["transport"] == transport
    assert sample.command("verify").returncode == 0


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_tools_on_a_page_that_the_host_never_read_are_lost(sample, transport):
    call = ("--call", "second_page={}", "--call", "nothing={}")
    record = sample("--transport", transport, *call, "fixture:awkward", one_page=True)
    assert verdict(sample, record) == ("PARTIALLY_SUPPORTED", 1)
    assert record["facts"]["tools"][-1] == {
        "name": "second_page",
        "offered_as": None,
        "changes": ["dropped"],
    }
    assert outcomes(record) == ["not-offered", "not-listed"]
    assert sample.noted("asked") == []
    passed = {r["probe"] for r in sample.run["records"] if r["status"] == "SUPPORTED"}
    assert not [probe for probe in passed if probe.startswith("tools.")]


def test_no_tool_runs_unless_it_is_named(sample):
    with Echoing() as server:
        assert verdict(sample, sample(server.url)) == ("SUPPORTED", 0)
    assert "tools/call" not in server.methods()
    assert sample.noted("asked") == []


class Twins(Echoing):
    tools = tuple(
        {"name": name, "description": f"Is {name}.", "inputSchema": {"type": "object"}}
        for name in ("notes.get", "notes_get", "get_best_price")
    )


@pytest.mark.parametrize("serve", [lambda: Twins(), lambda: OnStdio(Twins)], ids=["http", "stdio"])
def test_a_call_that_the_host_routes_to_another_tool_never_arrives(sample, serve):
    with serve() as server:
        where = [server.target] if isinstance(server.target, str) else ["--", *server.target]
        record = sample("--call", "notes.get={}", "--call", "own_shell={}", *where)
        assert "tools/call" not in server.methods()
    assert outcomes(record) == ["misrouted", "not-listed"]
    assert [(tool["name"], tool["changes"]) for tool in record["facts"]["tools"]] == [
        ("notes.get", ["renamed"]),
        ("notes_get", ["dropped", "merged"]),
        ("get_best_price", []),
    ]
    assert "own_shell" not in sample.noted("asked")


def test_changed_arguments_are_recorded(sample):
    record = sample(*WORD, "fixture:plain", adds={"extra": True})
    assert record["facts"]["calls"][0]["arguments"] == "changed"


def test_the_host_gets_nothing_of_the_users_and_leaves_nothing(sample):
    class Guarded(Echoing):
        def handle(self, http):
            assert "X-Mcpprobe-Tap" not in http.headers
            known = http.headers.get("Authorization") == f"Bearer {TOKEN}"
            return super().handle(http) if known else http.reply(401)

    env = {"TOKEN": TOKEN, "OPENAI_API_KEY": "the-users-own-key"}
    with Guarded() as server:
        record = sample("--bearer-env", "TOKEN", *ECHO, server.url, env=env)
    assert verdict(sample, record) == ("SUPPORTED", 0)
    assert server.methods().count("tools/call") == 1
    (given,) = sample.noted("env")
    for private in (*env.values(), server.origin):
        assert private not in sample.journal.read_text()
    assert given["HOME"] != str(Path.home())
    assert not Path(given["HOME"]).exists()
    assert given["HTTPS_PROXY"].startswith("http://127.0.0.1:")
    for private in (TOKEN, "a private answer", "own system prompt", "own_shell"):
        assert private not in sample.evidence() + sample.done.stdout


def test_the_tap_serves_nobody_without_its_key(sample):
    with Echoing() as server:
        record = sample(server.url, forgets_headers=True)
    assert set(sample.noted("status")) == {404}
    assert not [m for m in server.received if "sample" in json.dumps(m)]
    assert record["status"] == "UNKNOWN"


def test_a_stored_login_is_added_by_the_tap(sample):
    with listening([*MCPPROBE, "serve", "fixture:oauth"]) as url:
        gated = sample(url)
        assert verdict(sample, gated) == ("AUTH_REQUIRED", 3)
        assert "mcpprobe login" in sample.run["trouble"]["next_step"]
        assert 401 not in sample.noted("status")  # or the host would begin a login of its own
        visit = (
            f"{sys.executable} -c 'import sys,httpx; httpx.get(sys.argv[1], follow_redirects=1)'"
        )
        assert sample.command("login", url, env={"BROWSER": f"{visit} %s &"}).returncode == 0
        record = sample("--call", 'add={"a": 1, "b": 2}', url)
    assert verdict(sample, record) == ("SUPPORTED", 0)
    assert sample.run["target"]["auth"] == "login"


class Inquiring(Echoing):
    def starting(self):
        note(given=[os.environ.get(name) for name in ("USUAL", "GIVEN", "HTTPS_PROXY")])

    def finishing(self):
        time.sleep(600)


def test_a_stdio_server_has_its_usual_environment_and_is_ended(sample):
    with OnStdio(Inquiring) as server:
        record = sample("--env", "GIVEN=two", *ECHO, "--", *server.target, env={"USUAL": "one"})
        assert (server.noted("given"), server.survivors()) == ([["one", "two", None]], [])
    assert verdict(sample, record) == ("SUPPORTED", 0)
    assert not {"USUAL", "GIVEN"} & sample.noted("env")[0].keys()


def test_a_redirect_within_the_server_stays_on_the_tap(sample):
    class Moving(Echoing):
        def handle(self, http):
            if http.path == "/mcp":
                return http.reply(307, headers={"Location": f"{self.origin}/mcp/"})
            return super().handle(http)

    with Moving() as server:
        assert outcomes(sample(*ECHO, server.url)) == ["ok"]


@pytest.mark.parametrize("habit", ["crashes", "denies"])
def test_a_host_that_cannot_be_driven_is_not_the_servers_fault(sample, habit):
    record = sample(*WORD, "fixture:plain", **{habit: True})
    assert verdict(sample, record) == ("UNKNOWN", 3)
    assert "control server" in record["reason"]
    assert (record["facts"]["host_version"], record["facts"]["tools"]) == ("9.8.7", [])
    assert habit == "denies" or "left-pad" in sample.run["trouble"]["stderr_end"]
    assert "UNKNOWN" not in [each["status"] for each in sample.run["records"][1:]]


def test_a_host_that_passes_the_control_and_offers_nothing(sample):
    with Echoing() as server:
        record = sample(server.url, drops=["echo"])
    assert verdict(sample, record) == ("NOT_SUPPORTED", 1)
    assert len(sample.noted("config")) == 2


def test_a_host_that_cannot_connect_has_the_revision_that_it_asked_for(sample):
    record = sample("fixture:modern")
    assert (*verdict(sample, record), record["revision"]) == ("NOT_SUPPORTED", 1, "2025-06-18")
    assert "did not connect" in record["observed"]
    assert {tool["offered_as"] for tool in record["facts"]["tools"]} == {None}


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (error(-32603, "the database is locked"), "protocol-error"),
        (
            {"result": {"isError": True, "content": [{"type": "text", "text": "it is locked"}]}},
            "tool-error",
        ),
    ],
)
def test_a_call_that_fails_is_told_in_the_servers_words(sample, reply, outcome):
    class Failing(Scripted):
        def answer(self, method, params):
            return reply if method == "tools/call" else super().answer(method, params)

    with Failing() as server:
        record = sample(*ECHO, server.url)
        assert (*verdict(sample, record), *outcomes(record)) == ("PARTIALLY_SUPPORTED", 1, outcome)
        assert "is locked" not in json.dumps(record)
        shown = sample.command("hosts", sample.flag, *ECHO, server.url).stdout
    assert "is locked" in " ".join(shown.split())


class Dying(Scripted):
    def answer(self, method, params):
        if method == "tools/call":
            sys.exit("out of memory")
        return super().answer(method, params)


def test_a_server_that_dies_in_a_call_fails_it(sample):
    with OnStdio(Dying) as server:
        done = sample.command("hosts", sample.flag, *ECHO, "--", *server.target)
    assert done.returncode == 1
    assert "the server gave no answer" in done.stdout
    assert "out of memory" in done.stdout


class Slow(Echoing):
    slow = "tools/call"

    def answer(self, method, params):
        time.sleep(30 * (method == self.slow))
        return super().answer(method, params)


def test_time_running_out_is_no_verdict(sample):
    with OnStdio(Slow) as server:
        record = sample("--timeout", "1", *ECHO, "--", *server.target)
        assert verdict(sample, record) == ("UNKNOWN", 3)
        assert "--timeout" in sample.run["trouble"]["next_step"]
        assert server.survivors() == []
    with OnStdio(Slow, slow="initialize") as server:
        record = sample("--", *server.target, impatient=True)
        assert verdict(sample, record) == ("UNKNOWN", 3)
        assert "did not wait" in record["reason"]


def test_a_host_that_hangs_is_ended_with_all_that_it_started(sample):
    record = sample("--start-timeout", "3", "fixture:plain", hangs=True)
    assert verdict(sample, record) == ("UNKNOWN", 3)
    assert not any(map(is_running, sample.noted("pid")))


def test_an_interruption_leaves_nothing_behind(sample):
    sample.behave(hangs=True)
    command = [*MCPPROBE, "hosts", sample.flag, "fixture:plain"]
    with subprocess.Popen(command, cwd=sample.folder, stdout=subprocess.PIPE, text=True) as running:
        while len(sample.noted("pid")) < 2 and running.poll() is None:
            time.sleep(0.05)
        running.send_signal(signal.SIGINT)
        assert "Interrupted" in running.communicate()[0]
    assert running.returncode == 130
    assert not any(map(is_running, sample.noted("pid")))
    assert not Path(sample.noted("env")[0]["HOME"]).exists()
    assert sample.command("verify").returncode == 0


class Limited(Scripted):
    def handle(self, http):
        http.reply(429, headers={"Retry-After": "0"})


class Lost(Scripted):
    def handle(self, http):
        http.reply(404)


@pytest.mark.parametrize("server", [Limited(), Lost(), Scripted(tools=())])
def test_a_server_with_nothing_to_judge_gets_no_verdict(sample, server):
    with server:
        assert verdict(sample, sample(server.url)) == ("UNKNOWN", 3)


def test_a_server_that_is_not_there_gets_no_verdict(sample):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        record = sample(f"http://127.0.0.1:{closed.getsockname()[1]}/mcp")
    assert verdict(sample, record) == ("UNKNOWN", 3)
    assert "refused" in record["reason"]
    assert "not found" in sample("--", "no-such-server")["reason"]
    record = sample("--", sys.executable, "-c", "exit('no API key is set')")
    assert verdict(sample, record) == ("UNKNOWN", 3)
    assert "no API key is set" in sample.run["trouble"]["stderr_end"]


class Locked(Echoing):
    def starting(self):
        if self.launches == 1:
            sys.exit("the port is taken")


def test_a_server_that_could_not_start_beside_others_is_tried_alone(sample):
    with OnStdio(Locked) as server:
        assert verdict(sample, sample("--jobs", "2", "--", *server.target)) == ("SUPPORTED", 0)


def test_each_format(sample):
    def shown(format):
        call = ("--call", "text_and_structure={}")
        done = sample.command("hosts", sample.flag, *call, "--format", format, "fixture:awkward")
        assert (done.returncode, done.stderr.splitlines()[-1]) == (
            1,
            "opencode: PARTIALLY_SUPPORTED",
        )
        return done.stdout

    text = shown("text")
    assert max(map(len, text.splitlines())) <= 80
    assert ["twin_name", "MERGED"] in [line.split() for line in text.splitlines()]
    assert "notes.get: renamed to notes_get" in text
    assert "the model saw the text, not the structure" in text
    assert "| tool | opencode |" in shown("markdown")
    assert ElementTree.fromstring(shown("junit")).get("failures") == "1"
    assert "BREAKS  interop.tool-names-distinct" in text
    document = json.loads(shown("findings"))
    assert [(f["probe"], f["impact"], f["subjects"]) for f in document["findings"]] == [
        ("host.opencode", "breaks", ["twin_name"]),
        ("host.opencode", "degrades", ["notes.get", "twin.name", "text_and_structure"]),
    ]
    assert [(call["host"], call["outcome"]) for call in document["calls"]] == [("opencode", "ok")]
    again = sample.command(*shlex.split(document["findings"][0]["repeat"])[1:], "--no-record")
    assert again.stdout.splitlines()[:20] == text.splitlines()[:20]


def test_the_default_is_each_host_on_path(sample, tmp_path):
    (folder := tmp_path / "bin").mkdir()
    env = {"PATH": str(folder)}
    done = sample.command("hosts", "fixture:plain", env=env)
    assert (done.returncode, "--list" in done.stderr) == (2, True)
    (folder / "opencode").symlink_to(sample.program)
    assert "Works in opencode." in sample.command("hosts", "fixture:plain", env=env).stdout
    rows = [line.split() for line in sample.command("hosts", "--list", env=env).stdout.splitlines()]
    assert ["opencode", "yes", "npm", "install", "--global", "opencode-ai"] in rows
    assert ["codex", "no", "npm", "install", "--global", "@openai/codex"] in rows


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--host", "claude", "fixture:plain"], "Did you mean claude-code?"),
        (["--host", "claude-desktop", "fixture:plain"], "mcpprobe tap --host claude-desktop"),
        (["--host", "codex", "fixture:plain"], "npm install --global @openai/codex"),
        (["--host", "codex=./nothing", "fixture:plain"], "not an executable file"),
        (["--host", "codex=/bin/sh", "--host", "codex=/bin/ls", "fixture:plain"], "named twice"),
        (["--call", "add", "fixture:plain"], "TOOL=JSON"),
        (["--list", "fixture:plain"], "takes no server"),
        (["fixture:awkward+nothing"], "awkward+many-tools"),
        ([], "Name one server"),
    ],
)
def test_bad_usage(tmp_path, arguments, said):
    done = in_process("hosts", *arguments, cwd=tmp_path, env={"PATH": str(tmp_path)})
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert not list(tmp_path.iterdir())
