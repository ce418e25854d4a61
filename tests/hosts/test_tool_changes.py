"""Telling what a host did to a tool, and to a result."""

import json

import pytest

from mcpprobe.evidence.host_facts import lost_tools
from mcpprobe.runner.hosts.call_results import result_parts
from mcpprobe.runner.hosts.model_apis import OfferedTool, ToolReply
from mcpprobe.runner.hosts.tool_changes import tool_facts

LONG = "search_the_whole_archive_for_" + "x" * 60
STRING = {"type": "string"}


def listed(name, description="", **more):
    return {"name": name, "description": description, "inputSchema": {}, **more}


def pairs(tools, **offered):
    offers = {name: OfferedTool(name, words, {}) for name, words in offered.items()}
    return [(tool["offered_as"], *tool["changes"]) for tool in tool_facts(tools, offers)]


@pytest.mark.parametrize(
    ("name", "offered"),
    [
        ("a.b", "a_b"),
        ("a/b c", "a-b-c"),
        ("get", "get_4abcae509e8a"),
        ("größe", "gr__e"),
        (LONG, LONG[:57]),
        (LONG, f"{LONG[:19]}...{LONG[-30:]}"),
        (LONG, f"{LONG[:40]}_0123456789ab"),
    ],
)
def test_a_renamed_tool_is_recognised(name, offered):
    tools = [listed("other"), listed(name)]
    assert pairs(tools, **{offered: "", "other": ""}) == [("other",), (offered, "renamed")]


@pytest.mark.parametrize(
    "names",
    [("tool_1", "tool"), ("get_status", "get"), ("list_issues", "list_issue"), (LONG, LONG + "y")],
)
def test_a_dropped_tool_does_not_take_a_like_ones_place(names):
    kept, lost = names
    facts = pairs([listed(lost, "Same."), listed(kept, "Same.")], **{kept: "Same."})
    assert (facts[0][:2], facts[1]) == ((None, "dropped"), (kept,))


def test_of_two_tools_with_one_name_the_definition_tells_which_was_kept():
    tools = [listed("a.b", "Reads."), listed("a_b", "Deletes.")]
    merged = (None, "dropped", "merged")
    assert pairs(tools, a_b="Reads.") == [("a_b", "renamed"), merged]
    assert pairs(tools, a_b="Deletes.") == [merged, ("a_b",)]


def test_a_tool_that_is_only_for_an_app_is_not_lost():
    tools = [listed("refresh", _meta={"ui": {"visibility": ["app"]}}), listed("show")]
    assert lost_tools({"tools": tool_facts(tools, {})}) == ["show"]


@pytest.mark.parametrize(
    ("was", "now", "changes"),
    [
        ({"title": "T", "$schema": "x", "required": []}, {"properties": {}}, []),
        ({"required": ["a", "b"], "minimum": 1}, {"required": ["b", "a"], "minimum": 1.0}, []),
        ({"required": ["a"]}, {}, ["constraints-dropped"]),
        ({"items": {**STRING, "maxLength": 3}}, {"items": STRING}, ["constraints-dropped"]),
        ({"anyOf": [{"minimum": 0}]}, {"anyOf": [{}]}, ["constraints-dropped"]),
        ({"properties": {"pattern": STRING}}, {"properties": {}}, ["schema-changed"]),
        ({"properties": {"title": STRING}}, {"properties": {}}, ["schema-changed"]),
        ({"const": "a"}, {"enum": ["a"]}, ["schema-changed"]),
        ({"maximum": 9}, {"description": "{maximum: 9}"}, ["schema-changed"]),
        ({"default": True}, {"default": 1}, ["schema-changed"]),
        (
            {"properties": {"a": {"description": "A."}}},
            {"properties": {"a": {}}},
            ["description-cut"],
        ),
        (None, {"type": "object"}, ["schema-changed"]),
    ],
)
def test_schema_changes(was, now, changes):
    (facts,) = tool_facts([listed("t", inputSchema=was)], {"t": OfferedTool("t", "", now)})
    assert facts["changes"] == changes


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


ESSAY = " ".join(f"Word{number}" for number in range(500))


@pytest.mark.parametrize(
    ("result", "shown", "parts"),
    [
        (text("5", structuredContent={"sum": 5}), '{"sum":5}', "text:missed structured:whole"),
        (text("5", structuredContent={"sum": 5}), "5", "text:whole structured:missed"),
        (text('{"a": 1}', structuredContent={"a": 1}), '{"a":1.0}', "text:whole structured:whole"),
        (text("Here it is:"), "Here it is:And more", "text:whole"),
        (text("ok"), "The token is broken", "text:missed"),
        (text('two\n"lines"'), json.dumps(text('two\n"lines"')["content"]), "text:whole"),
        (text(ESSAY), ESSAY[:200], "text:cut"),
        (text(ESSAY), ESSAY[-200:], "text:cut"),
        ({"structuredContent": {"a": ESSAY}}, json.dumps({"a": ESSAY})[:200], "structured:cut"),
        ({"content": [{"type": "image", "data": "QUJD"}]}, '{"data":"QUJD"}', "image:missed"),
    ],
)
def test_what_the_model_saw(result, shown, parts):
    found = result_parts(result, ToolReply(shown, frozenset()))
    assert " ".join(f"{kind}:{fate}" for kind, fate in found) == parts
