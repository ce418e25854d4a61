"""The contract in a baseline, and what an upgrade of mcpprobe does to one."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpprobe.errors import UsageError
from mcpprobe.evidence.baseline.contract import contract_changes
from mcpprobe.evidence.baseline.toml_file import BaselineFile, parse_baseline, write_baseline
from mcpprobe.probes.catalogue import server_probes

from support.scripted import error
from support.tool_server import ToolServer, refusal, text, tool

pytestmark = pytest.mark.slow

STRING = {"type": "string"}
TOOLS = (
    tool("search", ["query"], query=STRING, description="Finds notes."),
    tool("purge"),
    tool("stats"),
)


@pytest.fixture
def server(project):
    with ToolServer(
        tools=TOOLS,
        capabilities={"tools": {}, "prompts": {}, "resources": {}},
        prompts=[{"name": "review", "arguments": [{"name": "note"}]}],
        templates=[{"name": "note", "uriTemplate": "notes://{id}"}],
    ) as server:
        project.configure(f"""
            [targets.notes]
            url = "{server.url}"
            revisions = ["2025-06-18", "2025-11-25"]
            only = ["tools.call-result", "*s.list-result", "resources.templates-list-result"]
            skip = ["resources.list-result"]
            calls.stats = {{}}
        """)
        assert project.in_process("check", "--update", "--record").returncode == 0
        yield server


def checked(project):
    done = project.in_process("check", "--format", "json")
    found = json.loads(done.stdout)["differences"]
    return done.returncode, [(d["kind"], d.get("name") or d["probe"], d["fails"]) for d in found]


def test_the_changes_that_once_went_unseen(project, server):
    assert checked(project) == (0, [])
    server.tools = (tool("search", ["q", "limit"], q=STRING, limit={}), tool("stats"))
    server.run = lambda *_: refusal("the database is locked")
    server.prompts = [{"name": "review", "arguments": [{"name": "note", "required": True}]}]
    server.templates = []
    assert checked(project) == (
        1,
        [
            ("breaking-tool-change", "purge", True),
            ("breaking-tool-change", "search", True),
            ("breaking-tool-change", "review", True),
            ("breaking-tool-change", "notes://{id}", True),
            ("changed-outcome", "stats", True),
        ],
    )
    said = project.in_process("check").stdout
    for words in ("query was removed", "limit is now required", "the database is locked"):
        assert words in said
    junit = project.in_process("check", "--format", "junit").stdout
    assert 'failures="5"' in junit

    assert project.in_process("check", "--update").returncode == 0
    server.run = lambda *_: text("mended")
    assert checked(project) == (0, [("changed-outcome", "stats", False)])


def test_what_breaks_no_caller_is_only_shown(project, server):
    described = "Finds notes. " + "It searches titles and bodies. " * 4 + "Always call it first."
    server.tools = (tool("search", query=STRING, description=described), *TOOLS[1:], tool("new"))
    assert checked(project) == (
        0,
        [("tool-change", "new", False), ("tool-change", "search", False)],
    )
    assert "Always call it first." in " ".join(project.in_process("check").stdout.split())


def test_diff_fails_on_a_break_only_when_asked(project, server):
    def diff(*flags):
        return project.in_process("diff", "notes~1", "notes", *flags)

    server.tools = (*TOOLS, tool("new"))
    project.in_process("run", "notes")
    assert diff("--fail-on", "breaks").returncode == 0
    server.tools = (tool("search", ["query"], query={**STRING, "maxLength": 5}), *TOOLS[1:])
    project.in_process("run", "notes")
    assert (diff().returncode, diff("--fail-on", "breaks").returncode) == (0, 1)
    assert "argument query now has maxLength 5" in diff().stdout
    (comparison,) = json.loads(diff("--format", "json").stdout)["comparisons"]
    assert comparison["breaks"]
    assert [change["name"] for change in comparison["contract"]] == ["new", "search"]


def test_diff_fails_on_a_list_that_now_only_gets_errors(project, server):
    answer = server.answer
    server.answer = lambda method, *rest: (
        error(-32603) if method == "prompts/list" else answer(method, *rest)
    )
    project.in_process("run", "notes")
    done = project.in_process("diff", "notes~1", "notes", "--fail-on", "breaks")
    assert done.returncode == 1
    assert "list prompts/list · 2025-06-18, 2025-11-25" in done.stdout
    assert project.in_process("diff", "notes", "notes~1", "--fail-on", "breaks").returncode == 0


def test_a_quick_check_makes_the_named_calls(project, server):
    project.configure(f"""
        [targets.notes]
        url = "{server.url}"
        revisions = ["2025-11-25"]
        quick = true
        calls.stats = {{}}
    """)
    project.in_process("check", "--update")
    server.run = lambda *_: refusal("it is locked")
    code, found = checked(project)
    assert code == 1
    assert ("changed-outcome", "stats", True) in found
    assert (
        "leaves out tools.call-result"
        in project.in_process("run", "notes", "--skip", "tools.call-result").stderr
    )


def test_diff_does_not_pass_what_it_could_not_compare(project, server):
    for _ in range(2):
        project.in_process("run", server.url, "--name", "bare", "--only", "ping.*")
    assert project.in_process("diff", "bare~1", "bare", "--fail-on", "breaks").returncode == 3


def test_a_server_that_drops_its_tools_capability(project, server):
    server.capabilities = {"prompts": {}, "resources": {}}
    project.in_process("run", "notes")
    assert project.in_process("diff", "notes~1", "notes", "--fail-on", "breaks").returncode == 1


def test_update_keeps_comments(project, server):
    path = project.path / "baselines/notes.toml"
    plain = path.read_text()
    commented = (
        plain.replace("[tools.search]", "# Ask Kim first.\n[tools.search]  # public")
        .replace("[tools.purge]", "# To go in May.\n[tools.purge]")
        .replace('"tools.list-result" = "SUPPORTED"', '"tools.list-result" = "SUPPORTED"  # why')
    )
    path.write_text(commented := f"# Ours.\n{commented}\n# The end.\n")
    project.in_process("check", "--update")
    assert path.read_text() == commented

    server.tools = (TOOLS[0], TOOLS[2], tool("archive"))
    for _ in range(2):
        project.in_process("check", "--update")
        assert "# Ask Kim first.\n[tools.search]  # public" in path.read_text()
        assert path.read_text().endswith("# On tools.purge, which is gone:\n# To go in May.\n")


def changes(old, new):
    found = contract_changes(*({"tools": {"2025-11-25": {"t": each}}} for each in (old, new)))
    return [(change.kind, change.breaks) for change in found]


@pytest.mark.parametrize(
    "damage",
    [
        '<<<<<<< HEAD\n# one\n"a" = "SUPPORTED"\n=======\n"a" = "PARTIAL"  # two\n>>>>>>> next\n',
        '# one\n"a" = "nonsense"  # two\n',
        '# one\n"a" = = "SUPPORTED"  # two\n',
    ],
)
def test_update_keeps_the_comments_of_a_damaged_baseline(project, server, damage):
    path = project.path / "baselines/notes.toml"
    path.write_text(path.read_text().replace("[2025-11-25]\n", f"[2025-11-25]\n{damage}"))
    assert project.in_process("check").returncode == 2
    assert project.in_process("check", "--update").returncode == 0
    assert [path.read_text().count(words) for words in ("# one", "# two", "# Known")] == [1, 1, 1]
    assert checked(project) == (0, [])


def test_order_and_definitions_are_no_change():
    flat = {"properties": {"a": {"enum": [1, 2]}, "b": STRING}, "required": ["a", "b"]}
    split = {
        "required": ["b", "a"],
        "properties": {"b": STRING, "a": {"$ref": "#/$defs/A"}},
        "$defs": {"A": {"enum": [2, 1]}},
    }
    assert changes({"inputSchema": flat}, {"inputSchema": split}) == []


@pytest.mark.parametrize(
    ("was", "now", "breaks"),
    [
        ({"readOnlyHint": True}, {}, True),
        ({"destructiveHint": False}, {"destructiveHint": True}, True),
        ({}, {"destructiveHint": True}, True),
        ({"readOnlyHint": True}, {"destructiveHint": False}, False),
        ({"destructiveHint": True}, {"readOnlyHint": True}, False),
    ],
)
def test_annotations(was, now, breaks):
    ((_, found),) = changes({"annotations": was}, {"annotations": now})
    assert bool(found) == breaks


def test_a_change_at_one_revision_only():
    old = {"tools": {"2025-06-18": {"t": {}}, "2026-07-28": {"t": {}}}}
    (change,) = contract_changes(old, {"tools": {"2025-06-18": {}, "2026-07-28": {"t": {}}}})
    assert (change.fails, change.revisions) == (True, ("2025-06-18",))


texts = st.text(max_size=8) | st.sampled_from(["'''", '"""', "a\\", "x'", "\n#\r", "\x7f\u2028"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts | st.just("\ud800" + "long " * 30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
entries = st.fixed_dictionaries({}, optional={"description": texts, "inputSchema": values})
lists = st.dictionaries(texts | st.just("2025-06-18"), entries, max_size=2)


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from(["2025-06-18", "2026-07-28"]), lists, min_size=1))
def test_any_contract_is_read_as_it_was_written(tmp_path_factory, tools):
    path = tmp_path_factory.getbasetemp() / "contract.toml"
    write_baseline(path, BaselineFile(contract={"tools": tools}))
    path.write_text(f"# mine\n{path.read_text('utf-8')}", "utf-8")
    read = parse_baseline(written := path.read_text("utf-8"), path)
    assert read.contract == {"tools": tools}
    write_baseline(path, read)
    assert path.read_text("utf-8") == written


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("[tools.a]", "at which revisions the tools were read"),
        ("[contract]\ntools = 3", "not a list of revisions"),
        ('[contract]\ntools = ["2025-11-25"]\n[tools.a]\ninputSchema = "{"', "is not JSON"),
        ('[contract]\ntools = ["2025-11-25"]\n[tools.a]\ntitle = 3', "is not text"),
        ('[contract]\ncalls = ["2025-11-25"]\n[calls.a]', "has no outcome"),
        ('[contract]\ncalls = ["2025-11-25"]\n[calls.a]\noutcome = "OK"', "has no outcome"),
        ('[probes]\n"a.b" = "new"', "has no version"),
    ],
)
def test_a_damaged_contract_is_named(tables, message):
    with pytest.raises(UsageError, match=message):
        parse_baseline(f"format = 1\n{tables}", Path("b.toml"))


RELEASED = """
    format = 1
    [2025-11-25]
    "revision.supported" = "SUPPORTED"
    "session.terminated-404" = "SUPPORTED"
    "tools.list-result" = "SUPPORTED"
"""


def configure(project, fixture):
    project.configure(f"""
        [targets.notes]
        fixture = "{fixture}"
        revisions = ["2025-11-25"]
        only = ["session.terminated-404", "tools.list-result", "meta.accepted"]
    """)


def test_a_probe_that_the_release_lacked_fails_only_after_an_update(project):
    path = project.write("baselines/notes.toml", RELEASED)
    configure(project, "dual+meta.accepted")
    assert checked(project) == (
        0,
        [("new-probe", "meta.accepted", False), ("tool-change", None, False)],
    )
    said = " ".join(project.in_process("check").stdout.split())
    assert "find fault at meta.accepted" in said
    assert "It also has 1 new probe. To keep" in said

    configure(project, "dual")
    project.in_process("check", "--update")
    assert '"meta.accepted" = ' in path.read_text().partition("[probes]")[2]
    configure(project, "dual+meta.accepted")
    assert checked(project) == (1, [("new-violation", "meta.accepted", True)])


def test_the_calls_that_a_quick_run_did_not_make_before(project, server):
    project.write("baselines/notes.toml", RELEASED.replace('"session.', '# "session.'))
    project.configure(f"""
        [targets.notes]
        url = "{server.url}"
        revisions = ["2025-11-25"]
        quick = true
        only = ["tools.*"]
        calls.stats = {{}}
    """)
    server.run = lambda *_: {"result": {"content": "none"}}
    code, found = checked(project)
    assert code == 0
    assert ("new-probe", "tools.call-result", False) in found


def test_a_corrected_probe_is_no_regression(project, monkeypatch):
    configure(project, "dual")
    project.in_process("check", "--update")
    configure(project, "dual+session.terminated-404")
    assert checked(project)[0] == 1
    entry = server_probes()["session.terminated-404"]
    monkeypatch.setitem(server_probes(), entry.id, replace(entry, version=entry.version + 1))
    assert checked(project) == (0, [("new-probe", entry.id, False)])


def test_a_baseline_from_a_later_release_loses_no_verdict(project):
    configure(project, "dual")
    later = '"later.probe" = "SUPPORTED"\n[probes]\n"later.probe" = 1'
    project.write("baselines/notes.toml", RELEASED + later)
    code, found = checked(project)
    assert code == 0
    assert ("new-probe", "later.probe", False) in found
