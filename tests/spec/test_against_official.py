"""Our verdicts against those of the official schemas, which `jsonschema` evaluates."""

import copy
import json
import random
from functools import cache

import pytest
from jsonschema import Draft202012Validator

from mcpprobe.spec.revisions import PROTOCOL
from mcpprobe.spec.schemas.messages import message_problems, result_problems

from support.running import SHARED, needs_shared

pytestmark = needs_shared

MUTATIONS = 60
ODD_VALUES = [None, True, "other", -1, 0.5, 2, [], [None], {}, {"other": None}]

RESULTS = {
    "InitializeResult": "initialize",
    "DiscoverResult": "server/discover",
    "ListToolsResult": "tools/list",
    "CallToolResult": "tools/call",
    "ListPromptsResult": "prompts/list",
    "GetPromptResult": "prompts/get",
    "ListResourcesResult": "resources/list",
    "ListResourceTemplatesResult": "resources/templates/list",
    "ReadResourceResult": "resources/read",
    "CompleteResult": "completion/complete",
    "SubscriptionsListenResult": "subscriptions/listen",
    "InputRequiredResult": "tools/call",
    "CreateTaskResult": "tools/call",
    "GetTaskResult": "tasks/get",
    "GetTaskPayloadResult": "tasks/result",
    "CancelTaskResult": "tasks/cancel",
    "ListTasksResult": "tasks/list",
    "EmptyResult": "other/method",
}


def read(name):
    return json.loads((SHARED / "spec/schema" / name).read_text("utf-8"))


@cache
def official(revision):
    document = json.dumps(read(f"{revision}.json")).replace("#/definitions/", "#/$defs/")
    document = json.loads(document)
    return document.get("$defs") or document["definitions"]


def places(value, path=()):
    yield path, value
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[step], (*path, step))


def named(node):
    return node["$ref"].rpartition("/")[2]


# The deliberate differences, each as the edit that makes the official schema agree with ours.


def json_value_is_any_value(definitions):
    """schema.ts admits null and fractions there."""
    definitions["JSONValue"] = {}


def counts_are_any_number(definitions):
    """They are `number` in schema.ts. Ids and `ttlMs` stay integers, as the prose demands."""
    counts = {"size", "total", "maxTokens", "ttl", "pollInterval"}
    counts |= {"minLength", "maxLength", "minItems", "maxItems"}
    for path, node in places(definitions):
        if len(path) > 2 and path[-2] == "properties" and path[-1] in counts:
            node["type"] = ["number", "null"] if "null" in node["type"] else "number"


def old_params_keep_the_envelopes_meta(definitions):
    """schema.json demands an object for the envelope, but omits that from most methods."""
    if "NotificationParams" in definitions:
        return
    for union, envelope in ("ServerNotification", "Notification"), ("ServerRequest", "Request"):
        meta = definitions[envelope]["properties"]["params"]["properties"]["_meta"]
        for choice in definitions[union]["anyOf"]:
            definitions[named(choice)]["properties"]["params"]["properties"]["_meta"] = meta


DIFFERENCES = {
    json_value_is_any_value: (
        "2026-07-28",
        "CreateMessageRequest",
        {"messages": [], "maxTokens": 1, "metadata": {"a": None, "b": 0.5}},
    ),
    counts_are_any_number: (
        "2025-11-25",
        "ListResourcesResult",
        {"resources": [{"uri": "a:b", "name": "n", "size": 0.5}]},
    ),
    old_params_keep_the_envelopes_meta: (
        "2025-06-18",
        "ResourceUpdatedNotification",
        {"uri": "a:b", "_meta": None},
    ),
}


@cache
def amended(revision):
    definitions = copy.deepcopy(official(revision))
    for difference in DIFFERENCES:
        difference(definitions)
    return definitions


def kinds(revision):
    """The name of every definition of something that a server sends."""
    definitions = official(revision)
    unions = [
        u for u in ("ServerNotification", "ServerRequest", "InputRequest") if u in definitions
    ]
    messages = [named(choice) for union in unions for choice in definitions[union]["anyOf"]]
    return [name for name in RESULTS if name in definitions] + messages


def payload_schema(definitions, name):
    return definitions[name] if name in RESULTS else definitions[name]["properties"]["params"]


def theirs(definitions, name, value):
    if value is None and name not in RESULTS:
        return "params" not in definitions[name]["required"]
    schema = {**payload_schema(definitions, name), "$defs": definitions}
    return Draft202012Validator(schema).is_valid(value)


def ours(revision, name, value):
    if name in RESULTS:
        return result_problems(revision, RESULTS[name], value, as_task=name == "CreateTaskResult")
    method = official(revision)[name]["properties"]["method"]["const"]
    return message_problems(revision, method, value)


@cache
def member_names():
    nodes = (place for revision in PROTOCOL for place in places(official(revision)))
    return sorted({path[-1] for path, _ in nodes if path[-2:-1] == ("properties",)})


def generate(definitions, node, chance, extras=()):
    """A value with every optional member, and null for those `extras` that its type lacks."""

    def inner(child):
        return generate(definitions, child, chance, extras)

    if "$ref" in node:
        return inner(definitions[named(node)])
    if "anyOf" in node:
        return inner(chance.choice(node["anyOf"]))
    if "allOf" in node:
        parts = [generate(definitions, part, chance) for part in node["allOf"]]
        return {key: item for part in parts for key, item in part.items()}
    if "const" in node or "enum" in node:
        return chance.choice(node.get("enum") or [node["const"]])
    kind = node.get("type", "string")
    kind = chance.choice(kind) if isinstance(kind, list) else kind
    if kind == "array":
        return [inner(node["items"])]
    if kind == "object" and node.get("additionalProperties") not in (None, True, {}):
        return {"key": inner(node["additionalProperties"])}
    if kind == "object":
        members = {name: inner(child) for name, child in node.get("properties", {}).items()}
        return dict.fromkeys(extras if members else ()) | members
    return {"string": "text", "integer": 1, "number": 0.5, "boolean": True, "null": None}[kind]


def generated(revision, name, chance, extras=()):
    definitions = amended(revision)
    value = generate(definitions, payload_schema(definitions, name), chance, extras)
    if name in RESULTS and "resultType" in value:
        value["resultType"] = "input_required" if name == "InputRequiredResult" else "complete"
    return value


@cache
def examples(name):
    """The official examples of a result or of params, with those of their parts put in place."""
    every = {kind: list(found.values()) for kind, found in read("2026-07-28.examples.json").items()}
    found = every.get(name, [])
    if name in RESULTS:
        found = found + [response["result"] for response in every.get(f"{name}Response", [])]
    else:
        found = [message.get("params") for message in found]
        for suffix in "Params", "FormParams", "URLParams":
            found += every.get(name + suffix, [])
    blocks = ["TextContent", "ImageContent", "AudioContent", "ResourceLink", "EmbeddedResource"]
    fields = [kind for kind in every if kind.endswith("Schema")]
    parts, holder = {
        "ListToolsResult": (["Tool"], lambda part: {"tools": [part]}),
        "ListResourcesResult": (["Resource"], lambda part: {"resources": [part]}),
        "CallToolResult": (blocks, lambda part: {"content": [part]}),
        "DiscoverResult": (["ServerCapabilities"], lambda part: {"capabilities": part}),
        "CreateMessageRequest": (["SamplingMessage"], lambda part: {"messages": [part]}),
        "ElicitRequest": (
            fields,
            lambda part: {"requestedSchema": {"type": "object", "properties": {"key": part}}},
        ),
    }.get(name, ([], None))
    return found + [found[0] | holder(part) for kind in parts for part in every[kind]]


def mutated(value, chance):
    box = [copy.deepcopy(value)]
    *above, last = chance.choice([path for path, _ in places(box) if path])
    holder = box
    for step in above:
        holder = holder[step]
    if above and chance.random() < 0.3:
        del holder[last]
    else:
        holder[last] = chance.choice(ODD_VALUES)
    return box[0]


def picks_another_definition(revision, name, value):
    """The choice by `resultType` has tests of its own."""
    if revision < "2026-07-28" or name not in RESULTS or not isinstance(value, dict):
        return False
    expected = "input_required" if name == "InputRequiredResult" else "complete"
    return value.get("resultType", "complete") != expected


@pytest.mark.slow
@pytest.mark.parametrize("revision", PROTOCOL)
def test_verdicts_agree_on_examples_and_mutations(revision):
    disagreements, verdicts = [], []
    for name in kinds(revision):
        chance = random.Random(f"{revision} {name}")
        seeds = [generated(revision, name, chance) for _ in range(1 + MUTATIONS // 6)]
        seeds += examples(name)
        values = seeds + [mutated(chance.choice(seeds), chance) for _ in range(MUTATIONS)]
        values += [
            generated(revision, name, chance, member_names()) for _ in range(MUTATIONS // 12)
        ]
        values += [generated(r, name, chance) for r in PROTOCOL if name in kinds(r)]
        for value in [*values, None, {}]:
            if picks_another_definition(revision, name, value):
                continue
            problems = ours(revision, name, value)
            verdicts.append(theirs(amended(revision), name, value))
            if verdicts[-1] == bool(problems):
                disagreements.append((name, list(map(str, problems)), value))
    assert disagreements == []
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8


def test_official_examples_pass_unless_the_official_schema_refuses_them():
    revision = "2026-07-28"
    cases = [(name, value) for name in kinds(revision) for value in examples(name)]
    valid = [case for case in cases if theirs(official(revision), *case)]
    assert len(valid) > 60
    assert [case for case in cases if not ours(revision, *case)] == valid


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_each_deliberate_difference_changes_a_verdict(difference):
    revision, name, value = DIFFERENCES[difference]
    edited = copy.deepcopy(official(revision))
    difference(edited)
    fits = not ours(revision, name, value)
    assert theirs(edited, name, value) == fits
    assert theirs(official(revision), name, value) != fits


@pytest.mark.parametrize("revision", PROTOCOL)
def test_every_official_result_is_compared(revision):
    results = {named(choice) for choice in official(revision)["ServerResult"]["anyOf"]}
    assert results - {"Result"} <= set(kinds(revision))
