"""Paths, wording and the choice of definition."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpprobe.spec.revisions import PROTOCOL
from mcpprobe.spec.schemas.messages import message_problems, result_problems

OLD, NEW = "2025-11-25", "2026-07-28"
TOOL = {"name": "add", "inputSchema": {"type": "object"}}
TASK = {"taskId": "t", "status": "working", "createdAt": "then", "lastUpdatedAt": "now"}
DEEP = json.loads("[" * 126 + "]" * 126)


def result(*arguments, **options):
    return [str(problem) for problem in result_problems(*arguments, **options)]


def message(*arguments):
    return [str(problem) for problem in message_problems(*arguments)]


def test_problems_name_the_member_and_the_fault():
    tools = [TOOL, {"name": "x", "inputSchema": {"type": "array"}}]
    page = {"resultType": "complete", "cacheScope": "all", "nextCursor": None, "tools": tools}
    assert result(NEW, "tools/list", page) == [
        "$.ttlMs is missing",
        '$.cacheScope is not "public" or "private"',
        "$.nextCursor is null, not a string",
        '$.tools[1].inputSchema.type is not "object"',
    ]
    assert [problem.path for problem in result_problems(NEW, "tools/list", page)][::3] == [
        ("ttlMs",),
        ("tools", 1, "inputSchema", "type"),
    ]


@pytest.mark.parametrize("key", ["name", "", "007", "\ud800"])
def test_a_key_that_the_server_chose_is_in_the_path_but_not_in_the_text(key):
    tool = {"name": "x", "inputSchema": {"type": "object", "properties": {key: "prose"}}}
    (problem,) = result_problems(OLD, "tools/list", {"tools": [tool]})
    assert problem.path == ("tools", 0, "inputSchema", "properties", key)
    assert str(problem) == "$.tools[0].inputSchema.properties.* is a string, not an object"


@pytest.mark.parametrize(
    ("block", "text"),
    [
        ({"type": "image", "data": ""}, ".mimeType is missing"),
        ({"text": ""}, ".type is missing"),
        ({"type": "audio"}, '.type is not "text", "image" or "resource"'),
        ("text", " is a string, not an object"),
        (
            {"type": "resource", "resource": {"uri": "", "blob": 1}},
            ".resource.blob is a number, not a string",
        ),
        (
            {"type": "text", "text": "", "annotations": {"priority": 2}},
            ".annotations.priority is more than 1",
        ),
    ],
)
def test_a_content_block_is_judged_as_its_type(block, text):
    assert result("2024-11-05", "tools/call", {"content": [block]}) == ["$.content[0]" + text]


def test_an_elicitation_is_judged_as_its_mode():
    by_url = {"mode": "url", "message": "", "url": "format is not asserted"}
    assert message(OLD, "elicitation/create", by_url) == ["$.elicitationId is missing"]
    assert message(NEW, "elicitation/create", by_url) == []
    assert message(NEW, "elicitation/create", {"message": ""}) == ["$.requestedSchema is missing"]


@pytest.mark.parametrize(
    ("method", "value", "texts"),
    [
        ("tools/call", {"resultType": "complete", "requestState": ""}, ["$.content is missing"]),
        ("tools/call", {}, ["$.resultType is missing", "$.content is missing"]),
        ("tools/call", {"resultType": "input_required", "requestState": ""}, []),
        ("tools/call", {"resultType": "task", **TASK}, ["$.ttlMs is missing"]),
        ("tools/call", {"resultType": "task", **TASK, "ttlMs": None}, []),
        ("tools/call", {"resultType": "other", "content": 1}, []),
        ("tools/call", {"resultType": []}, ["$.resultType is an array, not a string"]),
        ("tools/call", None, ["$ is null, not an object"]),
        ("other/method", {"resultType": "task"}, []),
        ("tasks/cancel", {"resultType": "complete"}, []),
        ("tasks/update", {}, ["$.resultType is missing"]),
        ("tasks/get", 1, ["$ is a number, not an object"]),
        (
            "prompts/get",
            {"resultType": "input_required", "inputRequests": {"k": {"method": "ping"}}},
            [
                '$.inputRequests.*.method is not "elicitation/create", '
                '"sampling/createMessage" or "roots/list"'
            ],
        ),
    ],
)
def test_method_and_result_type_pick_the_definition(method, value, texts):
    assert result(NEW, method, value) == texts


@pytest.mark.parametrize(
    ("status", "name", "detail"),
    [
        ("completed", "result", {}),
        ("failed", "error", {"code": -32603, "message": ""}),
        ("input_required", "inputRequests", {"k": {"method": "roots/list"}}),
    ],
)
def test_a_task_of_the_extension_carries_what_its_status_needs(status, name, detail):
    task = {**TASK, "resultType": "complete", "status": status, "ttlMs": 1}
    for judge, method in (result, "tasks/get"), (message, "notifications/tasks"):
        assert judge(NEW, method, task) == [f"$.{name} is missing"]
        assert judge(NEW, method, {**task, name: detail}) == []


def test_as_task_asks_for_a_created_task():
    assert result(OLD, "tools/call", {"task": TASK}, as_task=True) == ["$.task.ttl is missing"]
    assert result(OLD, "tools/call", {"task": TASK}) == ["$.content is missing"]


def test_params_may_be_absent_only_where_the_method_allows():
    assert message(OLD, "notifications/progress", None) == ["$ is missing"]
    assert message(OLD, "notifications/tools/list_changed", None) == []
    assert message(OLD, "other/method", None) == []
    assert message(OLD, "other/method", []) == ["$ is an array, not an object"]


@pytest.mark.parametrize(
    ("ttl", "texts"),
    [
        (1e999, []),
        (10**400, []),
        (3.0, []),
        (-1e999, ["$.ttlMs is less than 0"]),
        (0.5, ["$.ttlMs is a number, not an integer"]),
        (False, ["$.ttlMs is a boolean, not an integer"]),
        (DEEP, ["$.ttlMs is an array, not an integer"]),
    ],
    ids=range(7),
)
def test_extreme_values_are_judged_like_any_other(ttl, texts):
    tool = {**TOOL, "description": "\ud800", "\udfff": DEEP}
    page = {"resultType": "complete", "cacheScope": "public", "ttlMs": ttl, "tools": [tool]}
    assert result(NEW, "tools/list", page) == texts


def test_problems_are_capped():
    assert len(result(OLD, "tools/list", {"tools": [{}] * 10_000})) == 50


def test_a_date_that_is_no_protocol_revision_has_no_schema():
    with pytest.raises(ValueError, match="no protocol revision"):
        result_problems("2025-12-11", "tools/list", {})


NAMES = st.sampled_from(["content", "type", "text", "resource", "_meta", "annotations", "QUOTED"])
VALUES = st.recursive(
    st.none() | st.floats(allow_nan=False) | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
)


@given(st.sampled_from(PROTOCOL), VALUES)
def test_no_value_is_quoted(revision, value):
    texts = result(revision, "tools/call", {"content": [value], "isError": "QUOTED"})
    assert texts
    assert "QUOTED" not in "".join(texts)
