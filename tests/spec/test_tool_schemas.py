"""Servers' own schemas: verdicts, and the guards around the validator."""

import json
import socket
import subprocess
import sys

import jsonschema
import pytest

from mcpprobe.spec.schemas.problem import Unjudgeable
from mcpprobe.spec.schemas.tool_schemas import (
    instance_problems,
    is_uri,
    is_uri_template,
    schema_problem,
)

DRAFT_4, DRAFT_6, DRAFT_7 = (f"http://json-schema.org/draft-0{n}/schema#" for n in "467")
DRAFT_2019, DRAFT_2020 = (
    f"https://json-schema.org/draft/{date}/schema" for date in ("2019-09", "2020-12")
)
DIALECTS = [DRAFT_4, DRAFT_6, DRAFT_7, DRAFT_2019, DRAFT_2020]
TEXT = {"type": "string"}


def texts(schema, value):
    return [str(problem) for problem in instance_problems(schema, value)]


def nest(levels, wrap, core):
    for _ in range(levels):
        core = wrap(core)
    return core


def chain(links, wrap):
    definitions = {str(n): wrap({"$ref": f"#/$defs/{n + 1}"}) for n in range(links)}
    return {"$ref": "#/$defs/0", "$defs": {**definitions, str(links): TEXT}}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "schema",
    [
        {"type": "text"},
        {"items": [TEXT]},
        {"properties": {"a": True}},
        {"properties": {"a": {"required": True}}},
        {"minimum": 0, "exclusiveMinimum": True},
        {"exclusiveMinimum": 0},
        {"pattern": "(?=a)"},
        {"pattern": "["},
        {"$ref": "elsewhere.json#/a b"},
        {"maximum": 1e999, "minLength": 10**400, "title": "\ud800"},
    ],
)
def test_schemas_are_judged_as_the_oracle_judges_them(dialect, schema):
    schema = {"$schema": dialect, **schema}
    oracle = jsonschema.validators.validator_for(schema)
    assert (schema_problem(schema) is None) == oracle(oracle.META_SCHEMA).is_valid(schema)


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"items": []}, "$.items is an array, not a boolean or an object"),
        ({"$schema": "https://json-schema.org/draft-07/schema", "items": [TEXT]}, None),
        ({"$schema": 7}, "$.$schema is a number, not a string"),
        (
            {"properties": {"title": {"type": "prose"}}},
            "$.properties.*.type has a value that the dialect does not allow",
        ),
        ({"$schema": DRAFT_7, "items": {"title": 1}}, "$.items.title is a number, not a string"),
        ({"required": [1] * 10_000}, "$ does not fit the metaschema"),
        (nest(127, lambda inner: {"not": inner}, {}), None),
    ],
)
def test_a_schemas_fault_is_placed_without_quoting_it(schema, text):
    assert schema_problem(schema) == text


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"$schema": "urn:other"}, "does not know"),
        ({"$defs": {"a": {"$id": "a", "$schema": DRAFT_7, "items": [TEXT]}}}, "mixes dialects"),
        ({"required": [10**30 + n for n in range(2000)]}, "very large integers"),
    ],
)
def test_some_schemas_get_no_verdict(schema, reason):
    with pytest.raises(Unjudgeable, match=reason):
        schema_problem(schema)


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": TEXT}},
        {"$ref": "#/other/0", "other": [TEXT]},
        {"$ref": "#a", "$defs": {"a": {"$anchor": "a", **TEXT}}},
        {"$id": "urn:a", "$ref": "urn:a#/$defs/a", "$defs": {"a": TEXT}},
        {
            "$ref": "b",
            "$defs": {"a": {}, "b": {"$id": "b", "$ref": "#/$defs/a", "$defs": {"a": TEXT}}},
        },
        {"$dynamicAnchor": "a", "type": "array", "items": {"$dynamicRef": "#a"}},
        {"$schema": DRAFT_2019, "type": "array", "items": {"$recursiveRef": "#"}},
        {"$schema": DRAFT_7, "$ref": "#/definitions/a", "maxLength": 0, "definitions": {"a": TEXT}},
        {"$ref": "#/$defs/a", "maxLength": 0, "$defs": {"a": {}}},
        {"$schema": DRAFT_4, "items": {"$ref": "#a"}, "definitions": {"a": {"id": "#a", **TEXT}}},
        {"$schema": DRAFT_7, "contentEncoding": "base64", "format": "email", **TEXT},
        {"$schema": DRAFT_7, "dependencies": {"a": ["b"]}},
        {"dependencies": {"a": ["b"]}, **TEXT},
        {
            "$ref": "#/$defs/a",
            "unevaluatedProperties": False,
            "$defs": {"a": {"properties": {"a": {}}}},
        },
        {"const": {"$ref": "#"}},
        {"properties": {"$ref": False}, "$defs": {"unused": {"$ref": "elsewhere"}}},
        {"prefixItems": [TEXT], "items": False},
        {"if": TEXT, "then": {"pattern": "^(a+)+$"}},
    ],
)
def test_values_are_judged_as_the_oracle_judges_them(schema):
    values = ["a", "!", 1, [], [[]], [1], ["a"], {"a": 1}, {"$ref": "#"}]
    oracle = jsonschema.validators.validator_for(schema)(schema)
    verdicts = [not instance_problems(schema, value) for value in values]
    assert verdicts == [oracle.is_valid(value) for value in values]
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize("key", ["prose", "", "007", "3", "\ud800"])
def test_paths_are_real_and_texts_quote_nothing(key):
    schema = {"additionalProperties": {"items": {"type": "object", "required": ["prose"]}}}
    problems = instance_problems(schema, {key: [{}, "prose"]})
    assert [(problem.path, str(problem)) for problem in problems] == [
        ((key, 0, "prose"), "$.*[0].* is missing"),
        ((key, 1), "$.*[1] is a string, not an object"),
    ]


def test_no_reference_is_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema"
        for schema in {"$ref": url}, {"$dynamicRef": url}, {"$id": url, "$ref": "other"}:
            assert schema_problem(schema) is None
            with pytest.raises(Unjudgeable, match="none is ever fetched"):
                instance_problems(schema, 1)
        with pytest.raises(Unjudgeable, match="does not know"):
            instance_problems({"$schema": url}, 1)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_no_file_is_opened(tmp_path):
    (tmp_path / "schema.json").write_text("true")
    with pytest.raises(Unjudgeable, match="none is ever fetched"):
        instance_problems({"$ref": (tmp_path / "schema.json").as_uri()}, 1)


@pytest.mark.parametrize(
    ("schema", "value", "reason"),
    [
        ({"type": "text"}, 1, "not valid"),
        ({"$ref": "#/other", "other": {"properties": 1}}, {}, "not valid"),
        ({"$ref": "#/$defs/absent"}, 1, "does not resolve"),
        ({"$ref": "#"}, 1, "back to itself"),
        ({"properties": {"a": {"not": {"$ref": "#/properties/a"}}}}, 1, "back to itself"),
        ({"$dynamicRef": "#a", "$defs": {"a": {"$id": "a"}}}, 1, "several meanings"),
        ({"pattern": "(?=a)"}, "a", "linear time"),
        ({"patternProperties": {r"(a)\1": {}}}, {}, "linear time"),
        ({"pattern": "(a{1000}){1000}"}, "a", "too large to compile"),
        ({"pattern": "a[ab]{2000}c"}, "ab" * 500_000, "too long"),
        (chain(40, lambda ref: {"anyOf": [ref, ref]}), 1, "too long"),
        (
            {"items": {"allOf": [{"$ref": "#"}, {"$ref": "#"}]}},
            nest(60, lambda inner: [inner], 1),
            "too long",
        ),
        (chain(2000, lambda ref: ref), 1, "too deeply"),
        ({**chain(240, lambda ref: {"allOf": [ref]}), "unevaluatedItems": False}, 1, "too deeply"),
        (chain(8, lambda ref: nest(120, lambda s: {"items": s}, ref)), 1, "too large"),
        ({"uniqueItems": True}, [10**30 + n for n in range(2000)], "very large integers"),
        ({"multipleOf": 3}, 3e999, "exactly"),
        ({"exclusiveMaximum": 2e999}, 1e999, "exactly"),
        ({"pattern": "^[\\u0000-\\uffff]$"}, "\ud800", "surrogate"),
    ],
    ids=lambda argument: argument if isinstance(argument, str) and len(argument) < 30 else "",
)
def test_some_values_get_no_verdict(schema, value, reason):
    with pytest.raises(Unjudgeable, match=reason):
        instance_problems(schema, value)


def test_extreme_values_get_a_verdict():
    assert texts({"type": "integer", "minimum": 0}, 1e999) == []
    assert texts({"maximum": 5}, 1e999) == ["$ fails maximum"]
    assert texts({"maximum": 10**400}, 10**400 + 1) == ["$ fails maximum"]
    assert texts({"const": "\ud800", "maxLength": 1}, "\ud800") == []
    assert texts({"const": "\ud800"}, "\ud801") == ["$ fails const"]
    assert texts({"pattern": "^(a+)+$"}, "a" * 5000 + "b") == ["$ fails pattern"]
    tree = {"anyOf": [TEXT, {"type": "array", "items": {"$ref": "#"}}]}
    assert texts(tree, nest(128, lambda inner: [inner], "a")) == []


def test_a_panic_in_the_library_is_no_verdict(monkeypatch):
    def panic():
        raise RuntimeError("Validation panicked")

    monkeypatch.setattr("jsonschema_rs.RegexOptions", panic)
    with pytest.raises(Unjudgeable, match="cannot take"):
        instance_problems(TEXT, "a")


def test_many_misfits_are_capped():
    assert len(texts({"items": TEXT}, [1] * 100)) == 50
    assert texts({"items": TEXT}, [1] * 60_000) == ["$ does not fit the schema"]


ON_A_SMALL_STACK = """
import json, sys, threading
from mcpprobe.spec.schemas.tool_schemas import instance_problems

def judge():
    print([bool(instance_problems(*case)) for case in json.load(sys.stdin)])

threading.stack_size(1 << 20)
threading.Thread(target=judge).start()
"""


@pytest.mark.slow
def test_the_deepest_schemas_allowed_fit_the_smallest_usual_stack():
    def closed(inner):
        return {"properties": {"a": inner}, "additionalProperties": False}

    def unevaluated(inner):
        return {**nest(14, lambda s: {"allOf": [s]}, closed(inner)), "unevaluatedProperties": False}

    deep = nest(127, lambda inner: [inner], 1)
    cases = [
        (chain(3, lambda ref: nest(62, closed, ref)), {"b": 1}),
        (chain(300, lambda ref: nest(19, closed, ref)), {"b": 1}),
        (nest(48, lambda inner: {"unevaluatedProperties": inner}, TEXT), {"a": 1}),
        (chain(250, lambda ref: {"anyOf": [ref, False]}), 1),
        (chain(100, unevaluated), {"b": 1}),
        ({"anyOf": [TEXT, {"type": "array", "items": {"$ref": "#"}}]}, deep),
        ({"$schema": DRAFT_7, **nest(127, lambda inner: {"items": inner}, TEXT)}, deep),
    ]
    done = subprocess.run(
        [sys.executable, "-c", ON_A_SMALL_STACK],
        input=json.dumps(cases),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.strip() == str([True, True, False, True, True, True, True])


def test_uris():
    valid = ["file:///a", "ui://a/b#c", "urn:a:b", "a:", "x://[::1]:1/%20?q"]
    invalid = ["", "/a", "a b:c", "a:b c", "a:%zz", "a:é", "a:b\n", "a:\ud800", "a:{b}", None]
    assert [text for text in valid + invalid if is_uri(text)] == valid


def test_uri_templates():
    valid = ["", "a/{b}", "{+a:3}{?b,c*}", "{a.b}", "é{%41}"]
    invalid = ["{}", "{a", "a}", "{a-b}", "{a:0}", "a b", "%zz", "\x80", "\ud800", None]
    assert [text for text in valid + invalid if is_uri_template(text)] == valid
