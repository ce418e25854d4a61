"""Tools run only by consent, and only as often as was announced."""

import json
import re
import uuid

import pytest

from mcpprobe.probes.catalogue import server_probes
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.probes.steps.calls import NEEDS_CALL, NEEDS_VARYING, Tool
from mcpprobe.runner.plan import plan_run
from mcpprobe.runner.server.consent import Consent, most_calls
from mcpprobe.targets.options import Options

from support.modern import Modern
from support.running import MCPPROBE, cli, entries, probe
from support.scripted import AnyVersion, Scripted, error
from support.sdks import listening

pytestmark = pytest.mark.slow

LEGACY, MODERN = "2025-06-18", "2026-07-28"
NUMBER = {"type": "integer"}
SQUARE = {
    "name": "square",
    "inputSchema": {"type": "object", "properties": {"n": NUMBER}, "required": ["n"]},
    "outputSchema": {"type": "object", "properties": {"square": NUMBER}, "required": ["square"]},
}
CANARY = {
    "name": "canary",
    "inputSchema": {"type": "object"},
    "annotations": {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True},
}


def squared(params):
    n = params.get("arguments", {}).get("n")
    if params.get("name") != "square":
        return error(-32602)
    if type(n) is not int:
        return {"result": {"content": [], "isError": True}}
    value = {"square": n * n if n >= 0 else "not yet"}
    return {
        "result": {
            "content": [{"type": "text", "text": json.dumps(value)}],
            "structuredContent": value,
        }
    }


class Squares(AnyVersion):
    tools = (CANARY, SQUARE)

    def answer(self, method, params):
        return squared(params) if method == "tools/call" else super().answer(method, params)


class ModernSquares(Modern):
    tools = (CANARY, SQUARE)

    def serve(self, method, params):
        return squared(params) if method == "tools/call" else super().serve(method, params)


def calls_to(server, tool):
    sent = [m for m in server.received if isinstance(m, dict) and m.get("method") == "tools/call"]
    return [m["params"].get("arguments") for m in sent if m["params"].get("name") == tool]


BOTH_ERAS = pytest.mark.parametrize(
    ("kind", "revision"), [(Squares, LEGACY), (ModernSquares, MODERN)]
)


@pytest.mark.parametrize("kind", [Squares, ModernSquares])
def test_no_listed_tool_runs_without_consent(kind):
    with kind() as server:
        probed = probe(server.url)
    assert "tools/call" in server.methods()  # made-up names are tried
    assert calls_to(server, "canary") == calls_to(server, "square") == []
    spoken = {
        r.revision for r in probed.records if r.probe == "revision.supported" and r.status.passed
    }
    locked = [
        r
        for r in probed.records
        if server_probes()[r.probe].needs == "call" and r.revision in spoken
    ]
    assert {(r.status, r.reason) for r in locked} == {("NOT_TESTED", NEEDS_CALL)}


@BOTH_ERAS
def test_a_named_tool_runs_three_times_with_exactly_its_arguments(kind, revision):
    with kind() as server:
        probed = probe(server.url, revision, calls=['square={"n": 3}'])
    assert calls_to(server, "square") == [{"n": 3}] * 3
    assert calls_to(server, "canary") == []
    assert probed["tools.structured-content-conforms"].status == "SUPPORTED"
    assert probed["tools.input-validated"].reason == NEEDS_VARYING


@BOTH_ERAS
def test_arguments_vary_only_when_that_is_allowed_too(kind, revision):
    with kind() as server:
        probed = probe(server.url, revision, calls=['square={"n": 3}'], vary_arguments=True)
    assert {} in calls_to(server, "square")
    assert calls_to(server, "canary") == []
    assert probed["tools.input-validated"].status == "SUPPORTED"


@BOTH_ERAS
def test_a_list_can_pass_while_one_call_fails_its_output_schema(kind, revision):
    with kind() as server:
        probed = probe(server.url, revision, calls=['square={"n": 3}', 'square={"n": -3}'])
    record = probed["tools.structured-content-conforms"]
    assert probed["tools.list-result"].status == "SUPPORTED"
    assert (record.status, record.violation, record.subjects) == (
        "PARTIALLY_SUPPORTED",
        "MUST",
        ["square"],
    )
    assert "not yet" not in record.observed


@pytest.mark.parametrize("trouble", ["busy", "hang-up", "silence"])
def test_a_call_is_never_retried(trouble):
    class Troubled(Squares):
        def respond(self, http, request, response):
            if request.get("params", {}).get("name") != "square":
                super().respond(http, request, response)
            elif trouble == "busy":
                http.reply(503, headers={"Retry-After": 0})
            elif trouble == "silence":
                self.stopping.wait()
            else:
                http.close_connection = True

    with Troubled() as server:
        only = ["tools.call-result"]
        probed = probe(server.url, LEGACY, calls=['square={"n": 3}'], only=only, timeout=2)
    assert len(calls_to(server, "square")) == 1
    assert (probed["tools.call-result"].status, probed.exit) == ("UNKNOWN", 3)


class NeverSatisfied(Modern):
    tools = (SQUARE,)

    def serve(self, method, params):
        if params.get("name") != "square":
            return super().serve(method, params)
        return {
            "result": {
                "resultType": "input_required",
                "inputRequests": {"where": {"method": "roots/list"}},
                "requestState": "again",
            }
        }


def test_the_most_calls_is_printed_first_and_holds(tmp_path):
    with NeverSatisfied() as server:
        done = cli(
            "run",
            "--revision",
            MODERN,
            "--call",
            'square={"n": 1}',
            "--vary-arguments",
            server.url,
            cwd=tmp_path,
        )
    most = int(re.match(r"mcpprobe may call square at most (\d+) times", done.stderr)[1])
    assert 3 < len(calls_to(server, "square")) <= most


def test_the_gate_stops_a_probe_that_oversteps():
    setting = plan_run("http://127.0.0.1/mcp", Options(calls=('square={"n": 1}',))).traits
    consent = Consent(setting, LEGACY)
    for tool in (Tool("canary", {}), Tool("square", {"n": 2}), Tool("square", {"n": True})):
        with pytest.raises(PermissionError):
            consent.admit(tool.request())
    for _ in range(most_calls(LEGACY)):
        consent.admit(Tool("square", {"n": 1}).request())
    with pytest.raises(Untestable):
        consent.admit(Tool("square", {"n": 1}).request())


def test_a_misspelt_tool_is_pointed_out(tmp_path):
    with Squares() as server:
        done = cli("run", "--revision", LEGACY, "--call", "sqaure={}", server.url, cwd=tmp_path)
    assert re.search(r"sqaure not listed \(.*s\): .*you mean square", " ".join(done.stdout.split()))


def test_the_summary_counts_the_probes_that_need_a_tool(tmp_path):
    with Scripted() as server:
        done = cli("run", "--revision", LEGACY, server.url, cwd=tmp_path)
    locked = [
        p
        for p in server_probes().values()
        if p.needs == "call" and LEGACY in p.revisions and "http" in p.transports
    ]
    assert f"{len(locked)} probes need a tool to call: add --call" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--call", "square"], "TOOL=JSON"),
        (["--call", "={}"], "TOOL=JSON"),
        (["--call", "square={n: 3}"], "is not JSON"),
        (["--call", "square=[3]"], "not an array"),
        (["--call", 'square={"n": NaN}'], "NaN"),
        (["--call", 'square={"n": 1e999}'], "too large"),
        (["--call", 'square={"n": 1, "n": 2}'], "twice"),
        (["--call", "square={}", "--answer", "yes"], "--answer is not JSON"),
        (["--vary-arguments"], "--call"),
        (["--answer", "{}"], "--call"),
    ],
)
def test_bad_consent_is_refused_before_anything_is_sent(tmp_path, arguments, cause):
    with Squares() as server:
        done = cli("run", *arguments, server.url, cwd=tmp_path)
    assert (done.returncode, server.received, list(tmp_path.iterdir())) == (2, [], [])
    assert cause in done.stderr


@pytest.fixture(scope="module")
def served():
    """The reference server as a stranger: by its URL, so that its tools need consent."""
    with listening([*MCPPROBE, "serve", "fixture:dual"]) as url:
        yield url


def answers(url, revision, root, tool, **options):
    """All that mcpprobe sent, and the texts of the tool's results."""
    only = ["tools.call-result"]
    probed = probe(url, revision, root=root, calls=[f"{tool}={{}}"], only=only, **options)
    stored = [e for e in entries(root / probed.output.path) if e["kind"] == "exchange"]
    sent = " ".join(e["request"].get("body", {}).get("text", "") for e in stored)
    received = " ".join(
        part.get("text", "") for e in stored for part in e["reply"].get("parts", [])
    )
    return sent, received


@pytest.mark.parametrize("revision", ["2025-11-25", MODERN])
def test_elicitation_is_declined_unless_the_user_gave_an_answer(served, tmp_path, revision):
    sent, received = answers(served, revision, tmp_path, "confirm", keep_content=True)
    assert '"action":"decline"' in sent
    assert '"accept"' not in sent
    assert '"declined"' in received

    given = {"answer": '{"answer": "by all means"}'}
    _, received = answers(served, revision, tmp_path, "confirm", keep_content=True, **given)
    assert "answered by all means" in received

    sent, received = answers(served, revision, tmp_path, "confirm", **given)
    assert '"action":"accept"' in sent
    assert "by all means" not in sent + received


@pytest.mark.parametrize(
    ("revision", "refusal"), [("2025-11-25", '"code":-1'), (MODERN, '"stopReason":"refusal"')]
)
def test_roots_are_empty_and_sampling_is_declined(served, tmp_path, revision, refusal):
    sent, received = answers(served, revision, tmp_path, "consult", keep_content=True)
    assert '"roots":[]' in sent
    assert refusal in sent
    assert "roots: True" in received


def test_a_server_that_runs_its_tool_under_any_name_is_tried_only_once():
    class HasOneTool(Modern):
        def serve(self, method, params):
            ran = {"result": {"content": []}}
            return ran if method == "tools/call" else super().serve(method, params)

    with HasOneTool() as server:
        probed = probe(server.url, MODERN)
    assert server.methods().count("tools/call") == 1
    assert probed["tools.unknown-tool-error"].violation == "SHOULD"


class NeverFinishes(Scripted):
    """Its tasks run until they are cancelled."""

    revision = "2025-11-25"
    capabilities = {  # noqa: RUF012
        "tools": {},
        "tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}},
    }
    tools = ({**SQUARE, "execution": {"taskSupport": "required"}},)

    def answer(self, method, params):
        task = params.get("taskId")
        if method == "tools/call" and params.get("name") == "square":
            if "task" not in params:
                return error(-32601)
            self.live.add(task := uuid.uuid4().hex)
        elif task not in self.live:
            return error(-32602) if task else super().answer(method, params)
        elif method == "tasks/result":
            self.stopping.wait()
        elif method == "tasks/cancel":
            self.live.remove(task)
        moment = "2026-01-01T00:00:00Z"
        state = {"taskId": task, "status": "working", "createdAt": moment, "lastUpdatedAt": moment}
        state |= {"ttl": None, "pollInterval": 10**400}
        return {"result": {"task": state} if method == "tools/call" else state}


def test_a_task_that_outlasts_the_timeout_is_cancelled_and_costs_no_verdict():
    with NeverFinishes(live=set()) as server:
        probed = probe(
            server.url, "2025-11-25", calls=['square={"n": 1}'], only=["tasks.*"], timeout=2
        )
    assert ("tasks/result" in server.methods(), server.live) == (True, set())
    assert (probed["tasks.legacy.task-fields"].status, probed.exit) == ("SUPPORTED", 0)


def test_every_task_that_a_retry_starts_is_ended(tmp_path):
    with listening([*MCPPROBE, "serve", "fixture:modern-tasks"]) as url:
        probed = probe(url, MODERN, root=tmp_path, calls=["confirm={}"], only=["mrtr.*"])
    stored = [e for e in entries(tmp_path / probed.output.path) if e["kind"] == "exchange"]
    sent = " ".join(e["request"].get("body", {}).get("text", "") for e in stored)
    received = " ".join(part["text"] for e in stored for part in e["reply"].get("parts", []))
    tasks = set(re.findall(r'"resultType": "task", "taskId": "([^"]+)"', received))
    assert len(tasks) > 1
    assert all(f'"taskId":"{task}"' in sent for task in tasks)
