"""`mcpprobe diff`."""

import pytest
from report.made_up import NEW, OLD, OPENING, SPOKEN, UNKNOWN_METHOD, add_run, as_json, printed

from mcpprobe.errors import UsageError

from support.running import probe
from support.scripted import Scripted, error


def result(root, name, day, status, **options):
    return add_run(root, name, day, SPOKEN | {UNKNOWN_METHOD: status}, **options)


def changes(root, *arguments):
    return [
        [(c["probe"], c["a"]["status"], c["b"]["status"]) for c in comparison["changes"]]
        for comparison in as_json(root, "diff", *arguments)["comparisons"]
    ]


def test_every_way_to_name_a_side(root):
    first = result(root, "notes", 1, "UNKNOWN").header.run
    result(root, "notes", 3, "DEGRADED")
    last = result(root, "notes", 5, "SUPPORTED").header.run
    for a in (first, "notes~2", "notes@2026-12-01", "notes@2026-12-02", "notes@2026-12-04~1"):
        assert changes(root, a, "notes") == [[(UNKNOWN_METHOD, "UNKNOWN", "SUPPORTED")]]
    assert changes(root, "notes~1", last) == [[(UNKNOWN_METHOD, "DEGRADED", "SUPPORTED")]]
    assert printed(root, "diff", last, "notes").endswith("core: 2 the same\nNo status differs.\n")


def test_two_servers_on_different_transports(root):
    result(root, "one", 1, "SUPPORTED", transport="stdio")
    broken = result(root, "two", 2, "NOT_SUPPORTED SHOULD", server="2.0").records[1]
    text = printed(root, "diff", "one", "two")
    assert text.startswith("A  one · local · stdio\n   made-up 1.0 · 2026-12-01 12:00 UTC")
    assert f"  B  NOT_SUPPORTED, a SHOULD violation: seen on day 2\n     {broken.id}\n" in text


def test_a_violation_alone_is_a_difference(root):
    result(root, "notes", 1, "NOT_SUPPORTED")
    result(root, "notes", 2, "NOT_SUPPORTED MUST")
    assert len(changes(root, "notes~1", "notes")[0]) == 1


def test_like_is_compared_with_like(root):
    for day, status in ((1, "SUPPORTED"), (2, "UNKNOWN")):
        result(root, "notes", day, status, auth="bearer")
        result(root, "notes", day, "AUTH_REQUIRED")
    result(root, "notes", 2, "SUPPORTED", transport="stdio")
    assert changes(root, "notes~1", "notes") == [[(UNKNOWN_METHOD, "SUPPORTED", "UNKNOWN")], []]
    assert "only B has it: notes · local · stdio" in printed(root, "diff", "notes~1", "notes")
    assert changes(root, "notes@http@none", "notes@bearer") == [
        [(UNKNOWN_METHOD, "AUTH_REQUIRED", "UNKNOWN")]
    ]
    result(root, "old", 1, "SUPPORTED", transport="sse")
    with pytest.raises(UsageError, match="Name one of each: old@sse@none, notes@http@bearer"):
        changes(root, "old", "notes")


def test_a_partial_run_leaves_the_other_results_standing(root):
    result(root, "notes", 1, "SUPPORTED")
    partial = add_run(root, "notes", 2, SPOKEN | {"tasks.new": "SUPPORTED"}).header.run
    text = printed(root, "diff", "notes~1", "notes")
    assert "core: 2 the same\nextension: 1 only in B\n" in text
    assert "core: 1 the same, 1 only in A\n" in printed(root, "diff", "notes~1", partial)


def test_results_do_not_outlive_their_revision(root):
    result(root, "notes", 1, "SUPPORTED")
    result(root, "notes", 1, "SUPPORTED", revision=OLD)
    add_run(root, "notes", 2, {OPENING: "NOT_SUPPORTED"})
    (found,) = as_json(root, "diff", "notes@2026-12-01", "notes")["comparisons"]
    assert [(c["probe"], c["revision"]) for c in found["only_a"]] == [(UNKNOWN_METHOD, NEW)]
    assert changes(root, "notes@2026-12-01", "notes", "--revision", OLD) == [[]]


def test_a_revision_that_one_side_lacks_is_told_once(root):
    result(root, "one", 1, "SUPPORTED")
    add_run(root, "two", 1, {OPENING: "NOT_SUPPORTED", UNKNOWN_METHOD: "NOT_TESTED"})
    text = printed(root, "diff", "one", "two")
    assert f"{NEW}: 1 more core result, since B was not seen to speak it" in text
    assert UNKNOWN_METHOD not in text


def test_an_unknown_run(root):
    result(root, "notes", 1, "SUPPORTED")
    with pytest.raises(UsageError, match="There is no run 20200101-0123456789"):
        changes(root, "20200101-0123456789", "notes")


class OneToAPage(Scripted):
    fails_at = None

    def answer(self, method, params):
        if method != "tools/list":
            return super().answer(method, params)
        page = int(params.get("cursor", 0))
        more = {"nextCursor": str(page + 1)} if page + 1 < len(self.tools) else {}
        listed = {"result": {"tools": [self.tools[page]], **more}}
        return error(-32603) if page == self.fails_at else listed


def tool(name, description="Does it.", **properties):
    schema = {"type": "object", "properties": properties}
    return {"name": name, "description": description, "inputSchema": schema}


def tools_between(root, *servers):
    for server in servers:
        with server:
            probe(server.url, server.revision, root=root.path, quick=True, name="notes")
    (found,) = as_json(root, "diff", "notes~1", "notes")["comparisons"][0]["tools"]
    return found, printed(root, "diff", "notes~1", "notes")


def test_tools_are_compared_through_every_page(root):
    """There are more pages than a record names, and large ones, and one tool is malformed."""
    steady = [tool(f"steady-{number}", "long " * 200) for number in range(14)]
    before = [*steady, tool("gone"), tool("find", "x" * 99, limit={"default": 1}, old={})]
    after = [{"name": "new\x1b[2J"}, *steady, tool("find", "x" * 99 + "!", limit={"default": True})]
    found, text = tools_between(root, OneToAPage(tools=before), OneToAPage(tools=after))
    assert (found["added"], found["removed"]) == (["new\x1b[2J"], ["gone"])
    ((name, edits),) = [change.values() for change in found["changed"]]
    assert (name, [(edit["path"][-1], edit["change"]) for edit in edits]) == (
        "find",
        [("description", "changed"), ("default", "changed"), ("old", "removed")],
    )
    assert "  added     new\\x1b[2J\n  removed   gone\n  changed   find\n" in text
    assert "inputSchema.properties.limit.default: 1 → true" in text
    assert 'xx!"' in text


def test_order_is_no_change(root):
    tools = [tool("a", x={}, y={}), tool("b")]
    _, text = tools_between(
        root, Scripted(tools=tools), Scripted(tools=[tools[1], tool("a", y={}, x={})])
    )
    assert "tools · 2025-06-18\n  the same\n" in text


def test_half_a_list_removes_no_tool(root):
    tools = [tool("a"), tool("b")]
    found, text = tools_between(root, OneToAPage(tools=tools), OneToAPage(tools=tools, fails_at=1))
    assert (found["removed"], found["not_compared"][:5]) == ([], "in B,")
    assert "not compared: in B," in text
