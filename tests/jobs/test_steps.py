"""Steps: calls with effects, which run once and in order."""

import asyncio
import json
from types import SimpleNamespace

import pytest

import mcpprobe
from mcpprobe import UsageError
from mcpprobe.pytest_plugin import Prober

from support.tool_server import ToolServer, refusal, structured, text, tool

pytestmark = pytest.mark.slow

CREATE = {"call": "create", "arguments": {"title": "a"}, "save": {"id": "note.id"}}
READ = {"call": "read", "arguments": {"id": "${id}"}}
DELETE = {"call": "delete", "arguments": {"id": "${id}"}, "cleanup": True}


class Notes(ToolServer):
    tools = tuple(map(tool, ("create", "read", "delete", "echo", "hang")))

    def __init__(self, **attributes):
        super().__init__(notes={}, **attributes)

    def run(self, name, arguments):
        if name == "create":
            self.notes[7] = {"id": 7, "title": arguments["title"], "tags": ["x", "y"]}
            return structured({"note": self.notes[7]})
        if name == "echo":
            return text(arguments["text"])
        if name == "hang":
            self.stopping.wait()
        if arguments.get("id") not in self.notes:
            return refusal("no such note")
        return structured((self.notes.get if name == "read" else self.notes.pop)(arguments["id"]))


@pytest.fixture
def server():
    with Notes() as server:
        yield server


def run(server, *steps, **options):
    return mcpprobe.probe(server.url, steps=steps, **{"only": "tools.steps"} | options)


def test_create_use_and_delete_run_once_at_the_newest_revision(server):
    read = READ | {"expect": {"structured": {"title": "a", "id": "${id}"}, "text": "tags"}}
    report = run(server, CREATE, read, DELETE, READ | {"expect": "tool-error"}, only="tools.*")
    assert server.calls() == [{"title": "a"}, *[{"id": 7}] * 3]
    assert [(c["step"], c["revision"], c["passed"]) for c in report.calls] == [
        (number, "2025-11-25", True) for number in (1, 2, 3, 4)
    ]
    assert [r.status for r in report.records if r.probe == "tools.steps"] == ["SUPPORTED"]
    assert "as expected: no such note" in str(report)


@pytest.mark.parametrize(
    ("change", "detail"),
    [
        ({"expect": "tool-error"}, "the outcome was ok, not tool-error"),
        ({"expect": {"text": "zebra"}}, '"zebra" is not in'),
        ({"expect": {"structured": {"tags": ["x", "z"]}}}, '$.tags[1] is "y", not "z"'),
        ({"expect": {"structured": {"id": "7"}}}, '$.id is 7, not "7"'),
        ({"expect": {"structured": {"size": 1}}}, "$.size is missing"),
        ({"save": {"tag": "tags[2]"}}, "$.tags[2] is not in"),
        ({"arguments": {"id": 8}}, "no such note"),
        ({"call": "raed"}, "did you mean read?"),
    ],
)
def test_after_a_failure_only_the_clean_up_runs(server, change, detail):
    report = run(server, CREATE, READ | change, CREATE, DELETE)
    (finding,) = report.findings
    assert detail in finding["detail"]
    assert (finding["impact"], finding["violation"], report.exit_code()) == ("breaks", None, 1)
    assert [(call["step"], call["passed"]) for call in report.calls] == [
        (1, True),
        (2, False),
        (4, True),
    ]
    assert server.notes == {}


def test_a_step_that_fails_still_saves_for_the_clean_up(server):
    assert run(server, CREATE | {"expect": {"text": "zebra"}}, DELETE).exit_code() == 1
    assert server.notes == {}


def test_a_clean_up_is_not_sent_with_a_value_that_was_never_saved(server):
    report = run(server, {"call": "read", "save": {"id": "id"}}, DELETE)
    assert server.calls("delete") == []
    assert "not run: id was not saved" in str(report)


def test_the_clean_up_runs_after_a_timeout(server):
    report = run(server, CREATE, {"call": "hang"}, DELETE, timeout=2, revisions="2025-11-25")
    assert [call["outcome"] for call in report.calls] == ["ok", "no-answer", "ok"]
    assert (server.notes, len(server.calls("hang"))) == ({}, 1)


async def test_the_clean_up_runs_when_the_run_is_cancelled(server):
    steps = [CREATE, {"call": "hang"}, DELETE]
    work = asyncio.create_task(mcpprobe.probe_async(server.url, steps=steps, only="tools.steps"))
    while not server.calls("hang"):
        await asyncio.sleep(0.01)
    work.cancel()
    await asyncio.wait([work])
    assert server.notes == {}


def test_values_from_text_and_from_the_environment(server, monkeypatch, tmp_path):
    monkeypatch.setenv("NOTES_KEY", secret := "k3y-0f-the-n0tes")
    report = run(
        server,
        {"call": "echo", "arguments": {"text": '[{"a b": 1}]'}, "save": {"n": '[-1]["a b"]'}},
        {"call": "echo", "arguments": {"text": "n=${n} $${n}"}, "save": {"all": "$"}},
        {"call": "echo", "arguments": {"text": "${all} ${NOTES_KEY}"}, "expect": {"text": "?"}},
        root=tmp_path,
    )
    assert server.calls()[-1] == {"text": f"n=1 ${{n}} {secret}"}
    assert secret not in str(report) + report.path.read_text() + json.dumps(report.findings)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({}, "In number 1, call is the name of a tool"),
        ({"tool": "read"}, "no key 'tool'; write call"),
        ({"call": "read", "expect": "Shopping"}, "write expect.text"),
        ({"call": "read", "expect": {"txt": "a"}}, "write text"),
        ({"call": "read", "arguments": [1]}, "arguments takes a table"),
        ({"call": "read", "save": "id"}, "save is a table"),
        ({"call": "read", "save": {"id": "a[b]"}}, "save.id is a path"),
        ({"call": "read", "cleanup": "yes"}, "true or false"),
        (READ, "No earlier step saves id"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(server, step, message):
    with pytest.raises(UsageError, match=message):
        run(server, step)
    assert server.received == []


def configure(project, server):
    project.configure(f"""
        [targets.notes]
        url = "{server.url}"
        quick = true

        [[targets.notes.steps]]
        call = "create"
        arguments.title = "a"
        save.id = "note.id"

        [[targets.notes.steps]]
        call = "delete"
        arguments = {{ id = "${{id}}" }}
        expect.structured.title = "a"
    """)


def test_a_failed_step_fails_check_and_is_never_known(project, server):
    configure(project, server)
    done = project.in_process("check", "--update")
    assert (done.returncode, done.stderr) == (0, "mcpprobe will run 2 steps, once.\n")
    assert project.in_process("check").returncode == 0
    server.run = lambda *_: refusal("the database is locked")
    for flags in ((), ("--update",), ()):
        done = project.in_process("check", *flags)
        assert done.returncode == 1
        assert "changed outcome  step 1, create" in done.stdout
        assert "the database is locked" in done.stdout


def test_diff_fails_on_a_step_that_passed_before(project, server):
    configure(project, server)
    project.in_process("run", "notes")
    server.run = lambda *_: refusal("the database is locked")
    project.in_process("run", "notes")
    done = project.in_process("diff", "notes~1", "notes", "--fail-on", "breaks")
    assert (done.returncode, "changed outcome  step 1, create" in done.stdout) == (1, True)
    assert project.in_process("diff", "notes", "notes", "--fail-on", "breaks").returncode == 0


def test_choosing_other_probes_runs_no_step_and_says_so(project, server):
    configure(project, server)
    done = project.in_process("run", "notes", "--only", "tools.list-result")
    assert (server.calls(), done.stderr) == ([], "--only or --skip leaves out the steps.\n")


def test_the_fixture_asserts_against_the_baseline(project, server):
    configure(project, server)
    project.in_process("check", "--update")
    test = SimpleNamespace(path=project.path / "test_notes.py")
    prober = Prober(test)
    assert [call["passed"] for call in prober.check("notes").calls] == [True, True]
    server.tools = server.tools[:-1]
    with pytest.raises(AssertionError, match="breaking tool change  tool hang"):
        prober.check("notes")
    with pytest.raises(UsageError, match="Did you mean 'notes'"):
        prober.check("note")
