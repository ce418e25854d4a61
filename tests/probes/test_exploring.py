"""--explore: what it may call, what it finds, and what it leaves alone."""

import json
import os
import shlex
import subprocess
import sys

import jsonschema
import pytest

import mcpprobe
from mcpprobe.probes.tool_tests.arguments import Arguments
from mcpprobe.runner import plan, random_values

from support.running import PROJECT, in_process
from support.scripted import error
from support.scripted_stdio import OnStdio
from support.sdks import require
from support.tool_server import ToolServer, refusal, structured, text, tool

pytestmark = pytest.mark.slow

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
ID = {**INTEGER, "minimum": 1, "maximum": 3}
TITLED = {"type": "object", "properties": {"title": STRING}, "required": ["title"]}
TREE = {
    "type": "object",
    "properties": {"root": {"$ref": "#/$defs/Node"}},
    "required": ["root"],
    "$defs": {
        "Node": {
            "type": "object",
            "properties": {"below": {"type": "array", "items": {"$ref": "#/$defs/Node"}}},
            "required": ["below"],
        }
    },
}


@pytest.fixture(autouse=True)
def without_random_values(request, monkeypatch):
    """Drawing them starts a process, so only the tests that are marked for it do."""

    async def draw(_seed, _count, schemas):
        return [[{}] if schema.get("type") == "object" else [] for schema in schemas]

    if not {"process", "sdk"} & {mark.name for mark in request.node.iter_markers()}:
        monkeypatch.setattr(plan, "draw", draw)


class Validating(ToolServer):
    """It refuses what breaks the schema, and gives the rest to `work`."""

    def work(self, **_):
        return text("done")

    def run(self, name, arguments):
        (schema,) = [each["inputSchema"] for each in self.tools if each["name"] == name]
        is_valid = jsonschema.Draft202012Validator(schema).is_valid(arguments)
        return self.work(**arguments) if is_valid else refusal("invalid")


def explore(server, **options):
    usual = {"explore": "*", "only": "tools.explore-*", "revisions": "2025-11-25"}
    return mcpprobe.probe(server.target, **usual | options)


def found(definition, work, **options):
    with Validating(tools=[definition], work=work) as server:
        report = explore(server, **options)
    assert len(server.calls()) <= 25
    return [(finding["observed"], finding["arguments"]) for finding in report.findings]


def test_only_the_matching_tools_run_and_each_within_its_calls(tmp_path):
    many = dict.fromkeys("abc", STRING)
    tools = [tool("get_a", **many), tool("get_b", **many), tool("drop", **many)]
    with Validating(tools=tools) as server:
        flags = ("--explore", "get_*", "--max-calls", "7", "--quick", "--format", "findings")
        done = in_process("run", server.url, *flags, cwd=tmp_path)
    assert [len(server.calls(each["name"])) for each in tools] == [7, 7, 0]
    assert "matches 'get_*' at most 7 times" in done.stderr
    output = json.loads(done.stdout)
    assert [(each["tool"], each["calls"]) for each in output["explored"]] == [
        ("get_a", 7),
        ("get_b", 7),
    ]
    assert (done.returncode, output["findings"]) == (0, [])
    assert in_process("verify", cwd=tmp_path).returncode == 0


def test_a_destructive_tool_takes_a_further_flag():
    with Validating(tools=[tool("drop", annotations={"destructiveHint": True})]) as server:
        report = explore(server)
        assert (server.calls(), report.exit_code()) == ([], 3)
        assert "--explore-destructive" in str(report)
        assert explore(server, explore_destructive=True).exit_code() == 0
    assert server.calls() == [{}]


def test_a_glob_that_matches_nothing_is_no_pass():
    with Validating(tools=[tool("search")]) as server:
        report = explore(server, explore="serach")
    assert (server.calls(), report.exit_code()) == ([], 3)
    assert "did you mean search?" in str(report)


@pytest.mark.parametrize(
    "flags",
    [("--max-calls", "3"), ("--explore", "*", "--max-calls", "0"), ("--only", "tools.explore-*")],
)
def test_bad_usage(tmp_path, flags):
    assert in_process("run", "fixture:dual", *flags, cwd=tmp_path).returncode == 2


def test_each_finding_is_repeated_with_one_call(tmp_path):
    def work(id, note="", verbose=False):
        return structured({"title": None if id == 3 else "a"})

    definition = tool("get[1]", ["id"], TITLED, id=ID, note=STRING, verbose={"type": "boolean"})
    with Validating(tools=[definition], work=work) as server:
        (finding,) = explore(server).findings
        assert (finding["arguments"], finding["violation"]) == ({"id": 3}, "MUST")
        assert "$.structuredContent.title is null" in finding["detail"]
        server.received.clear()
        done = in_process(*shlex.split(finding["repeat"])[1:], cwd=tmp_path)
    assert (done.returncode, server.calls()) == (1, [{"id": 3}])


@pytest.mark.parametrize(
    ("schema", "fails", "smallest"),
    [
        (INTEGER, lambda x: x > 100, 101),
        ({"type": "number"}, lambda x: x < 0, -1),
        ({**STRING, "maxLength": 64}, lambda x: len(x) > 30, "x" * 31),
        (STRING, lambda x: not x.isascii(), "é"),
        (STRING, lambda x: "%" in x, "%"),
        ({"enum": ["good", "best", "safe"]}, lambda x: x == "best", "best"),
        ({"type": "array", "items": ID}, lambda x: 3 in x, [3]),
        ({"anyOf": [STRING, {"type": "null"}]}, lambda x: x is None, None),
        ({**STRING, "examples": ["a", "magic"]}, lambda x: x == "magic", "magic"),
    ],
)
def test_the_smallest_arguments_that_fail(schema, fails, smallest):
    def work(x, **_):
        return error(-32603) if fails(x) else text("done")

    definition = tool("t", ["x"], x=schema, other=STRING)
    assert found(definition, work) == [("valid arguments got a JSON-RPC error", {"x": smallest})]


def test_a_refusal_of_one_value_hides_no_other():
    def work(title, size):
        return refusal("no title") if not title else error(-32603) if size == 0 else text("done")

    definition = tool("t", ["title", "size"], title=STRING, size=INTEGER)
    assert [arguments["size"] for _, arguments in found(definition, work)] == [0]


def test_a_named_call_is_where_the_others_start():
    def work(id, depth=1):
        return refusal("unknown id") if id != "n-42" else text("done") if depth else error(-32603)

    definition = tool("t", ["id"], id=STRING, depth=INTEGER)
    assert found(definition, work) == []
    ((_, arguments),) = found(definition, work, calls={"t": {"id": "n-42"}})
    assert arguments == {"id": "n-42", "depth": 0}


@pytest.mark.parametrize(
    ("words", "bug"),
    [
        ("Error executing tool t", "exception"),
        ("Error executing tool t: list index out of range", "exception"),
        ("Error executing tool t: 'colour'", "exception"),
        ("Error calling tool 't': 'NoneType' object has no attribute 'lower'", "exception"),
        ("TypeError: Cannot read properties of undefined (reading 'a')", "exception"),
        ("rows.map is not a function", "exception"),
        ("Error executing tool t: ", "exception"),
        ("Error executing tool t: range() arg 3 must not be zero", "exception"),
        ("Error executing tool t: can't compare offset-naive and offset-aware", "exception"),
        ('The value of "size" is out of range. It must be >= 0', "exception"),
        ("Invalid regular expression: /(/: Unterminated group", None),
        ("Output validation error: None is not of type 'string'", "SDK"),
        ("Error executing tool t: 1 validation error for Note\ntitle", "SDK"),
        ("Error executing tool t: 1 validation error for tArguments\nx", None),
        ("Error executing tool t: No such note", None),
        ("Cannot divide by zero", None),
        ("division by zero", None),
        ("example is not defined", None),
        ("Bad page: invalid literal for int() with base 10", None),
    ],
)
def test_what_an_sdk_wrapped_in_is_error(words, bug):
    definition = tool("t", ["x"], TITLED | {"title": "Note"}, x=STRING)
    findings = found(definition, lambda x: refusal(words), max_calls=1)
    assert [bug in observed for observed, _ in findings] == [True] * bool(bug)


def test_a_tool_that_always_refuses_is_not_hidden():
    with Validating(tools=[tool("t", x=ID)], work=lambda **_: refusal("it is locked")) as server:
        report = explore(server)
    assert report.findings == ()
    assert "1 tool failed when called" in str(report)
    assert "it is locked" in " ".join(str(report).split())
    assert report.record("tools.explore-validation", "2025-11-25").status == "NOT_TESTED"


def test_a_short_refusal_hides_no_other_error():
    def work(x):
        return refusal("the disk is full" if len(x) > 100 else f"There is no note {x!r}.")

    with Validating(tools=[tool("t", ["x"], x=STRING)], work=work) as server:
        said = " ".join(str(explore(server)).split())
    assert (said.count("There is no note"), said.count("the disk is full")) == (1, 1)


GOES_DOWN = """
import json, os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        schema = {"type": "object", "properties": {"x": {"enum": [1, 2, 3]}}}
        result = {
            "protocolVersion": "2025-11-25", "serverInfo": {"name": "s", "version": "1"},
            "capabilities": {"tools": {}}, "tools": [{"name": "t", "inputSchema": schema}],
            "content": [],
        }
        body = json.dumps({"jsonrpc": "2.0", "id": sent.get("id"), "result": result}).encode()
        self.send_response(200 if "id" in sent else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body) * ("id" in sent))
        self.end_headers()
        self.wfile.write(body * ("id" in sent))
        if sent.get("params", {}).get("arguments") == {"x": 2}:
            os._exit(1)

HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


class Careless(ToolServer):
    """With x = 2 its tool does what `slip` names, and answers as usual."""

    tools = (
        {"name": "t", "inputSchema": {"type": "object", "properties": {"x": {"enum": [1, 2, 3]}}}},
    )
    slip, seen = "", ()

    def answer(self, method, params):
        if (self.slip, self.seen[-1:]) == ("exit", (2,)) or (self.slip == "wear" and self.seen[2:]):
            os._exit(7)
        return super().answer(method, params)

    def run(self, name, arguments):
        self.seen += (arguments.get("x"),)
        if (self.slip, self.seen[-1]) == ("print", 2):
            print("looking for 2", flush=True)
        return {"result": {"content": [], "isError": self.seen[-1] not in (None, 1, 2, 3)}}


@pytest.mark.parametrize(
    ("slip", "detail", "violation"),
    [
        ("print", "t: stdout: looking for 2", "MUST"),
        ("exit", "t: it answered, and then the server process", None),
    ],
)
def test_what_a_tool_does_beside_its_answer(slip, detail, violation):
    with OnStdio(Careless, slip=slip) as server:
        report = explore(server)
    (finding,) = report.findings
    assert (finding["arguments"], finding["violation"]) == ({"x": 2}, violation)
    assert finding["detail"].startswith(detail)
    assert report.exit_code() == 1


def test_a_local_http_server_that_goes_down_after_it_answers(tmp_path):
    (tmp_path / "server.py").write_text(GOES_DOWN)
    (tmp_path / "mcpprobe.toml").write_text(
        f"[targets.t]\nstart = {json.dumps([sys.executable, 'server.py', '{port}'])}\n"
        'url = "http://127.0.0.1:{port}/mcp"\nrevisions = "2025-11-25"\nexplore = "t"'
    )
    done = in_process("run", "t", "--only", "tools.explore-*", "--format", "findings", cwd=tmp_path)
    (finding,) = json.loads(done.stdout)["findings"]
    assert finding["arguments"] == {"x": 2}


def test_a_crash_that_its_arguments_do_not_explain():
    with OnStdio(Careless, slip="wear") as server:
        (finding,) = explore(server, max_calls=4).findings
    assert "an earlier call may be the cause" in finding["detail"]


def test_invalid_arguments_that_are_accepted():
    with ToolServer(tools=[tool("t", ["x"], x=ID)]) as server:
        server.run = lambda _, given: text("done") if given.get("x") in (1, 2, 3, 4) else error(-1)
        report = explore(server)
    assert [(f["arguments"], f["violation"]) for f in report.findings] == [({"x": 4}, "MUST")]
    assert "$.x" in report.findings[0]["detail"]
    assert report.exit_code() == 1


@pytest.mark.parametrize(("hangs", "findings"), [(1, []), (9, [({"x": 3}, None)])])
def test_a_hang_counts_only_if_it_recurs(hangs, findings):
    def work(x):
        if x == 3 and server.calls().count({"x": 3}) <= hangs:
            server.stopping.wait()
        return text("done")

    with Validating(tools=[tool("t", ["x"], x=ID)], work=work) as server:
        report = explore(server, timeout=2)
    assert [(f["arguments"], f["violation"]) for f in report.findings] == findings


@pytest.mark.parametrize("in_result", [False, True])
def test_a_rate_limit_ends_it_and_accuses_no_one(in_result):
    class Limited(Validating):
        def respond(self, http, request, response):
            if len(self.calls()) < 3 or request["method"] != "tools/call":
                return http.reply(200, response)
            limited = {"jsonrpc": "2.0", "id": request["id"], **error(-32000, "Rate limit hit")}
            return http.reply(200, limited) if in_result else http.reply(429)

    with Limited(tools=[tool("t", x=STRING)]) as server:
        report = explore(server)
    assert (report.findings, report.exit_code(), len(server.calls())) == ((), 3, 3)


def test_check_knows_each_explored_tool(tmp_path):
    def check(*flags):
        return in_process("check", *flags, cwd=tmp_path)

    tools = [tool("old", x=ID), tool("new", y=ID)]
    with Validating(tools=tools, work=lambda x=1, y=1: error(-1) if x == 3 else text("")) as server:
        target = f'[targets.a]\nurl = "{server.url}"\nquick = true\nexplore = "*"'
        (tmp_path / "mcpprobe.toml").write_text(target)
        assert "1 with a known bug" in " ".join(check("--update").stdout.split())
        assert check().returncode == 0
        server.work = lambda x=1, y=1: error(-1) if 3 in (x, y) else text("")
        done = check()
    assert done.returncode == 1
    assert "was ok, now protocol-error" in done.stdout
    assert """--call 'new={"y": 3}'""" in done.stdout


@pytest.mark.parametrize(
    "schema",
    [
        TREE,
        {"properties": {"self": {"$ref": "#"}, "n": {"exclusiveMinimum": 0, "multipleOf": 0.25}}},
        {"properties": {"pair": {"type": "array", "prefixItems": [ID, STRING], "items": False}}},
        {"properties": {"map": {"type": "object", "additionalProperties": ID}, "any": True}},
        {"properties": {"a": {"type": "array", "uniqueItems": True, "items": ID, "minItems": 2}}},
        {"oneOf": [{"required": ["a"], "properties": {"a": ID}}, {"required": ["b"]}]},
        {"properties": {"n": {"type": "number", "minimum": -1e308, "maximum": 1.7e308}}},
        {"properties": {"n": {"type": "number", "minimum": 1e20, "multipleOf": 1e-320}, "m": ID}},
        {"properties": {"mail": {**STRING, "format": "email", "pattern": "^(?!\\.).+@.+$"}}},
    ],
)
def test_another_validator_agrees_on_what_is_valid(schema):
    arguments, validator = Arguments(schema), jsonschema.Draft202012Validator(schema)
    usual = arguments.usual()[0]
    valid = list(filter(arguments.fits, (usual | row for row in arguments.edges())))
    assert valid
    assert all(map(validator.is_valid, [usual, *valid]))
    assert not any(map(validator.is_valid, arguments.invalid(usual)))


@pytest.mark.process
async def test_random_values_follow_the_seed_and_leave_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stamp = INTEGER | {"minimum": 1_700_000_000}
    numbers = {"type": "object", "properties": {"n": stamp}, "required": ["n"]}
    schemas = [numbers, {"type": "nonsense"}, Arguments(TREE).schema]
    first, again, other = [await random_values.draw(seed, 8, schemas) for seed in (1, 1, 2)]
    assert first == again != other
    assert [bool(values) for values in first] == [True, False, True]
    assert all(map(jsonschema.Draft202012Validator(TREE).is_valid, first[2]))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.process
def test_a_value_that_only_a_pattern_describes():
    definition = tool("t", ["key"], key={**STRING, "pattern": "^[A-Z]{3}-\\d+$"})
    ((_, arguments),) = found(definition, lambda key: error(-32603))
    assert jsonschema.Draft202012Validator(definition["inputSchema"]).is_valid(arguments)


def test_no_value_is_guessed_for_a_pattern_that_cannot_be_checked():
    definition = tool("t", ["x"], x=STRING | {"pattern": "^(?=.*\\d).{8,}$"})
    with ToolServer(tools=[definition], run=lambda *_: error(-32602)) as server:
        report = explore(server)
    assert (report.findings, server.calls(), report.exit_code()) == ((), [], 3)


def test_required_members_of_a_map_have_its_type():
    record = {"type": "object", "additionalProperties": INTEGER, "required": ["a"]}
    assert Arguments(tool("t", ["x"], x=record)["inputSchema"]).usual() == [{"x": {"a": 1}}]


@pytest.mark.process
def test_hypothesis_is_not_imported_by_a_run():
    code = "import sys, mcpprobe; mcpprobe.probe('fixture:modern', quick=True); print(*sys.modules)"
    assert b"hypothesis" not in subprocess.check_output([sys.executable, "-c", code])


@pytest.mark.sdk
@pytest.mark.parametrize("sound", [False, True])
@pytest.mark.parametrize("sdk", ["python-sdk-2", "typescript-sdk-2"])
def test_a_sample_of_the_planted_bugs(sdk, sound):
    require(sdk)
    command = {
        "python-sdk-2": [sys.executable, PROJECT / "fixtures/python/planted.py"],
        "typescript-sdk-2": ["node", PROJECT / "fixtures/typescript/planted.js", "2"],
    }[sdk]
    bugs = {"get_note": {"id": 3}, "nth_title": {"position": 3}, "list_notes": {"limit": 0}}
    report = mcpprobe.probe(
        command + ["sound"] * sound, revisions="2026-07-28", quick=True, explore=list(bugs)
    )
    findings = {finding["subjects"][0]: finding["arguments"] for finding in report.findings}
    assert (findings, report.exit_code()) == (({}, 0) if sound else (bugs, 1))
