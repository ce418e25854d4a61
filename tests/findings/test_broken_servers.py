"""Servers that fail their users while breaking few rules or none, and what is said of each."""

import json
import re
import sys
from xml.etree import ElementTree

import pytest

import mcpprobe
from mcpprobe.evidence.store.runs import Run
from mcpprobe.findings.derive import of_run

from support.running import cli
from support.scripted import Scripted, error, event

pytestmark = pytest.mark.slow

AT = ("--revision", "2025-06-18")
OBJECT = {"type": "object"}
CALL = ("--call", "echo={}")


def text(words, **more):
    return {"result": {"content": [{"type": "text", "text": words}], **more}}


class Answers(Scripted):
    """`replies` maps a method to its reply, or to a function of its params."""

    replies = {}  # noqa: RUF012

    def answer(self, method, params):
        reply = self.replies.get(method)
        is_ours = method != "tools/call" or any(t["name"] == params.get("name") for t in self.tools)
        if reply is None or not is_ours or "cursor" in params:
            return super().answer(method, params)
        return reply(params) if callable(reply) else reply


def with_tool(**members):
    return Answers(tools=({"name": "search", "inputSchema": OBJECT, **members},))


@pytest.mark.parametrize("kind", ["tools", "prompts", "resources"])
def test_a_declared_list_that_only_fails_comes_first_with_its_message(findings, kind):
    replies = {f"{kind}/list": error(-32603, "Date cannot be represented")}
    with Answers(capabilities={kind: {}}, replies=replies) as server:
        found = findings(*AT, server.url)
        exits = [findings(*AT, "--fail-on", on, server.url).exit for on in ("breaks", "never")]
    first = found.findings[0]
    assert (first["probe"], first["impact"], first["violation"]) == (
        f"{kind}.list-result",
        "breaks",
        None,
    )
    assert "Date cannot be represented" in first["detail"]
    assert [found.exit, *exits] == [1, 1, 0]


def test_a_list_that_fails_once_or_under_a_rate_limit_is_not_called_broken(findings):
    replies = iter([error(-32603)])
    listed = {"result": {"tools": []}}
    limited = dict.fromkeys(["tools/list", "ping"], error(-32000, "Rate limit exceeded"))
    for behaviour in ({"tools/list": lambda _: next(replies, listed)}, limited):
        with Answers(replies=behaviour) as server:
            found = findings(*AT, "--only", "tools.list-result", "--start-timeout=1", server.url)
        assert (found.exit, found.findings) == (3 * (behaviour is limited), [])


def test_one_error_for_every_request_is_one_finding(findings):
    class Lost(Scripted):
        def answer(self, method, params):
            usual = super().answer(method, params)
            return usual if method == "initialize" else error(-32600, "no such toolset")

    with Lost(capabilities={"tools": {}, "prompts": {}}) as server:
        found = findings(*AT, server.url)
    (finding,) = (each for each in found.findings if "no such toolset" in each["detail"])
    assert (finding["probe"], finding["impact"], found.exit) == ("tools.list-result", "breaks", 1)
    assert {"prompts.list-result", "ping.empty-result"} <= {*finding["also"]}


def test_a_result_of_null_is_one_finding(findings):
    with Answers(replies={"tools/list": {"result": None}}) as server:
        found = findings(*AT, "--only", "tools.list-result", "--only", "schema.*", server.url)
    (finding,) = found.findings
    assert (finding["probe"], finding["also"]) == ("tools.list-result", ["schema.message-valid"])
    assert "is null" in finding["detail"]


def test_failing_templates_alone_do_not_fail_the_run(findings):
    replies = {"resources/list": {"result": {"resources": []}}}
    with Answers(capabilities={"resources": {}}, replies=replies) as server:
        assert findings(*AT, "--only", "resources.*list-result", server.url).exit == 0


@pytest.mark.parametrize(
    ("reply", "call", "outcome", "said", "code"),
    [
        (text("hello"), "echo={}", "ok", None, 0),
        (text("the database is locked", isError=True), "echo={}", "tool-error", "is locked", 0),
        (error(-32600, "no back-channel"), "echo={}", "protocol-error", "no back-channel", 1),
        (error(-32602, "bad n"), 'echo={"n": "x"}', "protocol-error", "$.n is a string", 0),
        ({"result": {"content": "hi"}}, "echo={}", "invalid-result", "$.content is a string", 1),
        (text("hello"), "ecko={}", "not-listed", "did you mean echo?", 0),
    ],
)
def test_each_call_has_its_outcome(findings, reply, call, outcome, said, code):
    tool = {"name": "echo", "inputSchema": OBJECT | {"properties": {"n": {"type": "integer"}}}}
    with Answers(tools=(tool,), replies={"tools/call": reply}) as server:
        found = findings(*AT, "--call", call, server.url)
    (made,) = found.calls
    assert (made["outcome"], made["revision"], found.exit) == (outcome, AT[1], code)
    assert said in made["detail"] if said else made["detail"] is None


def test_one_tool_that_fails_is_not_hidden_by_one_that_works(findings, tmp_path):
    def call(params):
        return text("fine") if params["name"] == "get" else error(-32603, "KeyError: 'id'")

    tools = [{"name": name, "inputSchema": OBJECT} for name in ("get", "close")]
    calls = ("--call", "get={}", "--call", "close={}")
    with Answers(tools=tools, replies={"tools/call": call}) as server:
        found = findings(*AT, *calls, server.url)
        printed = cli("run", "--no-record", *AT, *calls, server.url, cwd=tmp_path).stdout
    assert (found.exit, found.findings[0]["impact"]) == (1, "breaks")
    assert found.findings[0]["subjects"] == ["close"]
    assert re.search(r"get +ok.*\n  close +protocol error.*-32603: KeyError", printed)


def test_a_tools_error_is_shown_redacted_and_never_recorded(tmp_path):
    key = "kq81Lm0zPw77vXa2"
    reply = text(f"\x1b[31mno account for {key}, dear Ingeborg", isError=True)
    with Answers(replies={"tools/call": reply}) as server:
        done = cli("run", *AT, *CALL, "--header", f"X-Key: {key}", server.url, cwd=tmp_path)
    assert "dear Ingeborg" in " ".join(done.stdout.split())
    assert key not in done.stdout
    assert "\x1b" not in done.stdout
    assert not any("Ingeborg" in path.read_text() for path in tmp_path.rglob("*.json*"))


@pytest.mark.parametrize("method", ["tools/call", "tools/list"])
@pytest.mark.parametrize("call", [CALL, ()])
def test_refusing_meta_is_a_violation(findings, method, call):
    class Strict(Answers):
        def answer(self, asked, params):
            if asked == method and "_meta" in params:
                return error(-32602, "unknown field `_meta`")
            return super().answer(asked, params)

    with Strict(replies={"tools/call": text("hello")}) as server:
        finding = findings(*AT, *call, server.url).of["meta.accepted"]
    assert (finding["violation"], finding["impact"]) == ("MUST", "breaks")
    assert "unknown field `_meta`" in finding["detail"]


def test_a_tool_that_works_only_once_is_not_accused_of_refusing_meta(findings):
    replies = iter([text("created")])
    with Answers(
        replies={"tools/call": lambda _: next(replies, error(-32602, "exists"))}
    ) as server:
        assert findings(*AT, *CALL, server.url).exit == 0


def schema(**properties):
    return OBJECT | {"properties": properties}


@pytest.mark.parametrize(
    ("probe", "members", "detail"),
    [
        (
            "interop.output-schema-refs",
            {"outputSchema": schema(hit={"$ref": "#/$defs/Hit"})},
            'search: $.outputSchema.properties.hit.$ref is "#/$defs/Hit"',
        ),
        (
            "interop.array-items",
            {"inputSchema": schema(by=schema(tags={"anyOf": [{"type": ["array", "null"]}]}))},
            "search: $.inputSchema.properties.by.properties.tags.anyOf[0] is an array",
        ),
        (
            "interop.parameter-names",
            {"inputSchema": schema(**{"$filter": {}})},
            "search: $.inputSchema.properties.$filter is",
        ),
        (
            "schema.message-valid",
            {"inputSchema": schema(limit=True)},
            "search: $.inputSchema.properties.limit is a boolean, not an object: true",
        ),
        ("schema.message-valid", {"description": None}, "search: $.description is null"),
        ("tools.input-schema-object", {"inputSchema": {}}, "search: $.inputSchema.type is missing"),
    ],
)
def test_the_tool_and_the_property_are_named(findings, probe, members, detail):
    with with_tool(**members) as server:
        (finding,) = [
            f
            for f in findings(*AT, server.url).findings
            if f["probe"] != "pagination.invalid-cursor"
        ]
    assert (finding["probe"], finding["detail"][: len(detail)]) == (probe, detail)
    assert (finding["violation"] is None) == probe.startswith("interop.")
    assert finding["fix"]


def test_what_only_looks_like_a_limit_draws_nothing(findings):
    inputs = schema(
        type={"const": {"type": "array"}},
        pair={"type": "array", "prefixItems": [{}]},
        node={"$ref": "#/$defs/a~1b"},
        n={"minimum": 1, "description": "From 1."},
    )
    with with_tool(inputSchema=inputs | {"$defs": {"a/b": {}}}) as server:
        assert findings(*AT, "--only", "interop.*", server.url).findings == []


def test_two_faults_in_one_list_stay_two_findings(findings):
    with with_tool(inputSchema={}, description=None) as server:
        found = findings(*AT, server.url).of
    assert found["schema.message-valid"]["detail"] == "search: $.description is null, not a string"
    assert "description" not in found["tools.input-schema-object"]["detail"]


@pytest.mark.parametrize(
    ("reply", "hurts"),
    [
        *((text(words), True) for words in ("[1, 2]", "5", "null", '"five"')),
        *((text(words), False) for words in ('{"sum": 5}', "five", "NaN", "[" * 100_000)),
        (text("5", structuredContent={"sum": 5}), False),
    ],
    ids=range(9),
)
def test_a_text_that_gemini_takes_for_the_structure(findings, reply, hurts):
    with Answers(replies={"tools/call": reply}) as server:
        found = findings(*AT, *CALL, "--only", "interop.json-text-is-object", server.url).findings
    assert [each["client"] for f in found for each in f["affects"]] == ["gemini-cli"] * hurts


def test_a_value_that_fails_its_format(findings):
    value = {"hits": [{"at": "2026-01-31 09:00"}]}
    hits = {"type": "array", "items": schema(at={"type": "string", "format": "date-time"})}
    tool = {"name": "echo", "inputSchema": OBJECT, "outputSchema": schema(hits=hits)}
    reply = text(json.dumps(value), structuredContent=value)
    with Answers(tools=(tool,), replies={"tools/call": reply}) as server:
        found = findings(*AT, *CALL, server.url)
    finding = found.of["interop.output-formats"]
    assert finding["detail"] == (
        'echo: $.structuredContent.hits[0].at is not a valid date-time: "2026-01-31 09:00"'
    )
    assert (finding["impact"], found.exit) == ("breaks", 0)
    assert "typescript-sdk" in {affected["client"] for affected in finding["affects"]}


@pytest.mark.parametrize(
    ("probe", "frame"),
    [
        ("interop.event-names", lambda message: event(message, event="response")),
        ("interop.event-data", lambda message: b"data: connected\n\n" + event(message)),
    ],
)
def test_a_stream_that_the_python_client_cannot_read(findings, probe, frame):
    class Streams(Scripted):
        def respond(self, http, request, response):
            http.reply(200, frame(response), {"Content-Type": "text/event-stream"})

    with Streams() as server:
        found = findings(*AT, "--fail-on", "breaks", server.url)
    assert (found.of[probe]["impact"], found.exit) == ("breaks", 1)
    assert "python-sdk" in {affected["client"] for affected in found.of[probe]["affects"]}


def test_resources_and_templates_that_always_fail(findings):
    def read(params):
        if params["uri"] == "notes://a":
            return {"result": {"contents": [{"uri": "notes://a", "text": "A"}]}}
        return error(0, "no such note") if "notes" in params["uri"] else error(-32603, "KeyError")

    uris, patterns = ("notes://a", "stats://today"), ("notes://{id}", "stats://{day}")
    templates = [{"name": pattern, "uriTemplate": pattern} for pattern in patterns]
    replies = {
        "resources/list": {"result": {"resources": [{"uri": uri, "name": uri} for uri in uris]}},
        "resources/templates/list": {"result": {"resourceTemplates": templates}},
        "resources/read": read,
    }
    with Answers(capabilities={"resources": {}}, replies=replies) as server:
        found = findings(*AT, "--only", "interop.*", server.url)
    assert [(f["impact"], f["detail"]) for f in found.findings] == [
        ("breaks", "stats://today: KeyError"),
        ("unmeasured", "stats://{day}: KeyError"),
    ]


_EXITS = """
import json, sys
for line in sys.stdin:
    if sys.argv[1] in line:
        sys.exit("panic: unexpected input")
    try:
        message = json.loads(line)
        id_, method = message["id"], message["method"]
    except (ValueError, KeyError, TypeError):
        continue
    info = {"serverInfo": {"name": "exits", "version": "1"}}
    results = {
        "initialize": {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, **info},
        "tools/list": {"tools": []},
        "ping": {},
    }
    unknown = {"error": {"code": -32601, "message": "no"}}
    reply = {"result": results[method]} if method in results else unknown
    print(json.dumps({"jsonrpc": "2.0", "id": id_, **reply}), flush=True)
"""


@pytest.mark.process
@pytest.mark.parametrize(
    ("fatal", "probe", "impact", "observed"),
    [
        ("server/discover", "interop.discover-survived", "breaks", "on server/discover"),
        ("tools/list", "interop.stays-up", "breaks", "on tools/list"),
        ("900006", "interop.stays-up", "unmeasured", "on a batch of notifications"),
    ],
)
def test_a_crash_is_always_told_with_its_last_words(
    findings, tmp_path, fatal, probe, impact, observed
):
    (tmp_path / "server.py").write_text(_EXITS)
    found = findings("--revision", "2025-03-26", "--", sys.executable, "server.py", fatal)
    assert (found.of[probe]["impact"], found.of[probe]["observed"][: len(observed)]) == (
        impact,
        observed,
    )
    assert "stderr: panic: unexpected input" in found.of[probe]["detail"]
    assert found.startup_seconds is not None


def test_a_low_rate_does_not_hide_how_long_a_start_takes(findings, tmp_path):
    (tmp_path / "server.py").write_text("import time; time.sleep(1)" + _EXITS)
    opening = "--revision", "2025-03-26", "--only", "revision.supported", "--rate", "0.8"
    found = findings(*opening, "--", sys.executable, "server.py", "never sent")
    assert found.startup_seconds > 0.5


@pytest.mark.parametrize(("checks_host", "impact"), [(False, "exposes"), (True, "unmeasured")])
def test_a_foreign_origin_exposes_unless_a_browser_is_kept_out_anyway(
    findings, checks_host, impact
):
    class Open(Scripted):
        def handle(self, http):
            if checks_host and not http.headers["Host"].startswith("127.0.0.1"):
                return http.reply(403)
            return self.post(http, http.message) if http.command == "POST" else http.reply(405)

    with Open() as server:
        found = findings(*AT, "--only", "http.origin-*", "--fail-on", "breaks", server.url)
    assert (found.findings[0]["impact"], found.exit) == (impact, int(not checks_host))


@pytest.mark.parametrize(
    ("status", "body"), [(421, "Invalid Host header"), (406, "Not Acceptable")]
)
def test_a_refused_header_is_quoted_and_the_url_is_not_blamed(tmp_path, status, body):
    class Refuses(Scripted):
        def handle(self, http):
            http.reply(status, body.encode(), {"Content-Type": "text/plain"})

    with Refuses() as server:
        printed = " ".join(cli("run", "--no-record", *AT, server.url, cwd=tmp_path).stdout.split())
    assert body in printed
    assert "Check that the URL" not in printed


def test_every_format_and_the_api_tell_the_same_finding(tmp_path):
    with with_tool(inputSchema={}) as server:
        report = mcpprobe.probe(server.url, revisions=[AT[1]], root=tmp_path)
        printed = {
            format: cli(
                "run", *AT, "--fail-on=breaks", "--format", format, server.url, cwd=tmp_path
            )
            for format in ("text", "markdown", "junit")
        }
    finding = report.findings[0]
    assert (finding["also"], report.exit_code("breaks")) == (["schema.message-valid"], 1)
    assert {done.returncode for done in printed.values()} == {1}
    assert "\n\n1 finding breaks clients." in printed["text"].stdout
    assert "**BREAKS** `tools.input-schema-object · MUST`" in printed["markdown"].stdout
    failure = ElementTree.fromstring(printed["junit"].stdout).find(
        ".//testcase[@name='tools.input-schema-object']/failure"
    )
    assert all(finding["fix"] in words for words in (printed["text"].stdout, failure.text))

    stored = of_run(Run.read(report.path)).findings[0].as_json()
    assert json.loads(json.dumps(stored)) == {**finding, "repeat": None}


def test_a_fault_at_a_revision_that_no_client_would_pick_breaks_nothing(findings):
    class TwoRevisions(Answers):
        def post(self, http, message):
            self.asked = http.headers.get("MCP-Protocol-Version")
            if isinstance(message, dict) and message.get("method") == "initialize":
                asked = message["params"]["protocolVersion"]
                self.revision = asked if asked in ("2024-11-05", AT[1]) else AT[1]
            return super().post(http, message)

        def answer(self, method, params):
            self.tools = ({"name": "echo", "inputSchema": OBJECT if self.asked else {}},)
            return super().answer(method, params)

    with TwoRevisions() as server:
        found = findings("--only", "tools.input-schema-object", server.url)
    assert [(f["revisions"], f["impact"]) for f in found.findings] == [
        (["2024-11-05"], "unmeasured")
    ]


def test_migration_steps_follow_what_the_server_uses(tmp_path):
    said = []
    for capabilities in ({"tools": {}}, {"logging": {}, "resources": {"subscribe": True}}):
        with Scripted(capabilities=capabilities) as server:
            done = cli("run", "--no-record", "--revision", "2026-07-28", server.url, cwd=tmp_path)
        said.append(
            [word in done.stdout for word in ("resultType", "setLevel", "resources/subscribe")]
        )
    assert said == [[True, False, False], [True, True, True]]
