"""Which changes to a schema break a caller."""

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpprobe.spec.schemas.compatibility import input_breaks, output_breaks

STRING, INTEGER, NUMBER, NULL = ({"type": t} for t in ("string", "integer", "number", "null"))


def holding(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


CAT = holding(["kind", "name"], kind={"const": "cat"}, name=STRING)
DOG = holding(["kind", "age"], kind={"const": "dog"}, age=INTEGER)


def said(breaks):
    return [f"{path} {what}".strip() for path, what in breaks]


@pytest.mark.parametrize(
    ("wide", "narrow", "words"),
    [
        (NUMBER, INTEGER, ".x no longer takes a fraction"),
        ({"anyOf": [STRING, NULL]}, STRING, ".x no longer takes null"),
        ({"type": ["string", "integer"]}, STRING, ".x no longer takes an integer"),
        ({"enum": ["a", "b", "c"]}, {"enum": ["c", "a"]}, '.x no longer takes "b"'),
        ({"enum": ["a", "bb"]}, {"const": "a"}, '.x no longer takes "bb"'),
        (STRING, {**STRING, "enum": ["a"]}, '.x now has enum ["a"]'),
        ({**INTEGER, "maximum": 9}, {**INTEGER, "maximum": 5}, ".x maximum was 9, now 5"),
        (INTEGER, {**INTEGER, "minimum": 0}, ".x now has minimum 0"),
        (
            {**NUMBER, "minimum": 0},
            {**NUMBER, "exclusiveMinimum": 0},
            ".x now has exclusiveMinimum 0",
        ),
        (
            {**NUMBER, "multipleOf": 0.1},
            {**NUMBER, "multipleOf": 0.3},
            ".x multipleOf was 0.1, now 0.3",
        ),
        (STRING, {**STRING, "minLength": 1}, ".x now has minLength 1"),
        (STRING, {**STRING, "pattern": "^a"}, '.x now has pattern "^a"'),
        (STRING, {**STRING, "format": "date"}, '.x now has format "date"'),
        (STRING, {**STRING, "contentEncoding": "base64"}, '.x now has contentEncoding "base64"'),
        (
            {**INTEGER, "format": "int64"},
            {**INTEGER, "format": "uint32"},
            '.x format was "int64", now "uint32"',
        ),
        (
            {**STRING, "pattern": "b$"},
            {**STRING, "allOf": [{"pattern": "^a"}, {"pattern": "b$"}]},
            '.x pattern was "b$", now ["^a", "b$"]',
        ),
        (
            {"type": "array", "allOf": [{"items": NUMBER}, {"items": {"minimum": 0}}]},
            {"type": "array", "allOf": [{"items": INTEGER}, {"items": {"minimum": 0}}]},
            ".x[] no longer takes a fraction",
        ),
        (
            {"type": "array", "unevaluatedItems": NUMBER},
            {"type": "array", "unevaluatedItems": INTEGER},
            ".x[] no longer takes a fraction",
        ),
        ({"oneOf": [CAT, DOG]}, CAT, '.x.kind no longer takes "dog"'),
        (
            {"oneOf": [CAT, DOG]},
            {"oneOf": [CAT, {"allOf": [DOG, holding(age={"minimum": 0})]}]},
            ".x.age now has minimum 0",
        ),
        ({"type": "array"}, {"type": "array", "uniqueItems": True}, ".x now has uniqueItems true"),
        (
            {"type": "array", "items": NUMBER},
            {"type": "array", "items": INTEGER},
            ".x[] no longer takes a fraction",
        ),
        (
            {"type": "array", "items": [NUMBER]},
            {"type": "array", "prefixItems": [INTEGER]},
            ".x[0] no longer takes a fraction",
        ),
        (holding(y=STRING), holding(["y"], y=STRING), ".x.y is now required"),
        (
            {"type": "object", "additionalProperties": NUMBER},
            {"type": "object", "additionalProperties": INTEGER},
            ".x.* no longer takes a fraction",
        ),
        (
            {"allOf": [INTEGER, {"maximum": 9}]},
            {"allOf": [{**INTEGER, "maximum": 5}, {"maximum": 9}]},
            ".x maximum was 9, now 5",
        ),
        (
            {"oneOf": [holding(kind={"const": "a"}), holding(kind={"const": "b"})]},
            {"oneOf": [holding(kind={"const": "a"})]},
            '.x.kind no longer takes "b"',
        ),
    ],
)
def test_narrowing_breaks_input_and_loosening_breaks_output(wide, narrow, words):
    wide, narrow = holding(x=wide), holding(x=narrow)
    assert said(input_breaks(wide, narrow)) == [words]
    assert input_breaks(narrow, wide) == []
    assert len(output_breaks(narrow, wide)) == 1
    assert output_breaks(wide, narrow) == []


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ({"anyOf": [STRING, NULL]}, {"type": ["null", "string"]}),
        ({"const": "a"}, {**STRING, "enum": ["a"]}),
        ({"anyOf": [{"not": {}}, STRING]}, STRING),
        (STRING, {**STRING, "format": "password"}),
        ({"oneOf": [CAT, DOG]}, {"anyOf": [DOG, CAT]}),
        ({"anyOf": [{"const": "a"}, {"const": "b"}]}, {"enum": ["b", "a"]}),
        ({**INTEGER, "exclusiveMinimum": 0}, {**INTEGER, "minimum": 1}),
        ({**INTEGER, "minimum": 1, "maximum": 3}, {"enum": [1, 2, 3]}),
        (INTEGER, {**INTEGER, "minimum": -(2**53 - 1), "maximum": 2**53 - 1}),
        (STRING, {**STRING, "minLength": 0, "title": "X", "default": "a"}),
        (holding(["a", "b"]), {"allOf": [holding(["b"]), holding(["a"])]}),
    ],
)
def test_another_spelling_breaks_nothing(a, b):
    a, b = holding(x=a), holding(x=b)
    assert input_breaks(a, b) == input_breaks(b, a) == output_breaks(a, b) == []


def test_members_that_come_and_go():
    old = holding(["query"], query=STRING, page=INTEGER)
    new = holding(["q"], q=STRING, limit=INTEGER, page=INTEGER)
    assert said(input_breaks(old, new)) == [".query was removed", ".q is now required"]
    assert said(output_breaks(old, new)) == [".query was removed"]
    closed = {"additionalProperties": False}
    assert output_breaks(holding(a=STRING) | closed, holding(a=STRING, b=STRING) | closed) == []
    assert said(input_breaks(old, old | closed)) == ["no longer takes other members"]


def test_a_map_that_gets_named_members_and_back():
    texts, anything = ({"type": "object", "additionalProperties": each} for each in (STRING, True))
    assert said(input_breaks(holding(x=texts), holding(x=holding(a=INTEGER) | texts))) == [
        ".x.a no longer takes a string"
    ]
    assert input_breaks(holding(x=anything), holding(x=holding(a=STRING)))
    assert input_breaks(holding(x=holding(a=STRING)), holding(x=anything)) == []
    assert said(output_breaks(texts, holding(a=INTEGER) | texts)) == [".a may now be an integer"]
    # A tool's first argument, and its last.
    assert input_breaks(anything, holding(a=STRING)) == []
    assert said(input_breaks(holding(a=STRING), anything)) == [".a was removed"]


def test_choices_that_a_new_format_refuses():
    old, new = holding(x={"enum": ["today", "2024-01-01"]}), holding(x={"format": "date"})
    assert said(input_breaks(old, new)) == ['.x no longer takes "today"']


def tree(name, value):
    node = holding(value=value, children={"type": "array", "items": {"$ref": f"#/$defs/{name}"}})
    return holding(root={"$ref": f"#/$defs/{name}"}) | {"$defs": {name: node}}


def test_references_are_followed_even_in_circles():
    assert input_breaks(tree("Node", NUMBER), tree("Renamed", NUMBER)) == []
    found = input_breaks(tree("Node", NUMBER), tree("Node", INTEGER))
    assert said(found) == [".root.value no longer takes a fraction"]
    assert input_breaks({"$ref": "#"}, {"allOf": [{"$ref": "#"}]}) == []


def test_definitions_that_all_refer_to_each_other():
    def web(last):
        links = {f"d{n}": {"$ref": f"#/$defs/d{n}"} for n in range(15)}
        return {"$ref": "#/$defs/d0", "$defs": {d: holding(**links, v=last) for d in links}}

    assert input_breaks(web(NUMBER), web(NUMBER)) == []
    assert input_breaks(web(NUMBER), web(INTEGER))


small = st.integers(0, 3)
leaves = st.one_of(
    st.fixed_dictionaries(
        {"type": st.sampled_from(["integer", "number"])},
        optional={"minimum": small, "exclusiveMaximum": small, "multipleOf": st.integers(1, 3)},
    ),
    st.fixed_dictionaries({"type": st.just("string")}, optional={"maxLength": small}),
    st.fixed_dictionaries({"enum": st.lists(st.sampled_from([1, 2, "a", None]), min_size=1)}),
)
schemas = st.recursive(
    leaves,
    lambda inner: (
        st.fixed_dictionaries({"anyOf": st.lists(inner, min_size=1, max_size=2)})
        | st.fixed_dictionaries({"type": st.just("array"), "items": inner})
    ),
    max_leaves=3,
)
SCALARS = [-1, 0, 0.5, 1, 2, 2.5, 3, 4, "", "a", "abcd", None]
VALUES = [*SCALARS, [], *([value] for value in SCALARS)]


@pytest.mark.slow
@settings(max_examples=150)
@given(schemas, schemas)
def test_what_another_validator_now_refuses_is_a_break(old, new):
    before, after = (jsonschema.Draft202012Validator(schema) for schema in (old, new))
    if any(before.is_valid(value) and not after.is_valid(value) for value in VALUES):
        assert input_breaks(holding(x=old), holding(x=new))
    assert input_breaks(holding(x=old), holding(x=old)) == []


@pytest.mark.parametrize(
    "junk",
    [None, 3, "x", [], {"type": {}}, {"properties": [], "required": 1}, {"$ref": 3, "enum": 1}],
    ids=str,
)
def test_a_schema_that_is_none_is_survived(junk):
    assert input_breaks(junk, junk) == output_breaks(junk, junk) == []
    odd = holding(x={"not": junk, "items": junk, "maximum": junk, "propertyNames": junk})
    assert input_breaks(odd, odd) == output_breaks(odd, odd) == []
