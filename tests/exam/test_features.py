"""The methods, headers and error codes of each revision."""

import json
import re

import pytest

from mcpprobe.exam.matching.phrases import passage
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.spec.features import FEATURES, FeatureKind
from mcpprobe.spec.revisions import MODERN, PROTOCOL

from support.running import SHARED, needs_shared


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Send tools/list, then `tools/call`.", ["tools/list", "tools/call"]),
        ("notifications/tools/list_changed", ["notifications/tools/list_changed"]),
        ("notifications/tasks/status", ["notifications/tasks/status"]),
        ("MCP-SESSION-ID or mcp-session-id", ["Mcp-Session-Id"]),
        ("Mcp-Param-Region: eu", ["Mcp-Param"]),
        ("\u221232601, or \u201332602", ["-32601", "-32602"]),
        ("an UnsupportedProtocolVersionError (-32022)", ["-32022"]),
        ("Send a ping after `initialize`", ["ping", "initialize"]),
        ("initialize", ["initialize"]),
        ("Servers initialize their caches while mapping paths", []),
        ("-326010, -32999, tools/listing, X-Mcp-Name, and/or", []),
    ],
)
def test_terms_are_found_once_and_in_order(text, names):
    assert [term.name for term in passage(text).features] == names


def test_every_method_that_a_claim_names_is_a_term():
    claims = " ".join(probe.claim for probe in catalogue().values())
    named = set(re.findall(r"`([a-z]+(?:/\w+)+)`", claims))
    assert named
    assert named <= set(FEATURES)


@needs_shared
@pytest.mark.parametrize("revision", PROTOCOL)
def test_the_methods_are_those_of_the_official_schema(revision):
    schema = json.loads((SHARED / f"spec/schema/{revision}.json").read_text("utf-8"))
    definitions = schema.get("definitions") or schema["$defs"]
    official = {
        d.get("properties", {}).get("method", {}).get("const") for d in definitions.values()
    }
    if revision in MODERN:  # extensions have schemas of their own
        official |= {"skills/list", "skills/get", "resources/directory/read"}
        official |= {"tasks/get", "tasks/update", "tasks/cancel", "notifications/tasks"}
    ours = {
        t.name
        for t in FEATURES.values()
        if t.kind is FeatureKind.METHOD and revision in t.revisions
    }
    assert ours == official - {None}


@needs_shared
@pytest.mark.parametrize("revision", PROTOCOL)
def test_each_code_that_the_official_schema_fixes_is_in_its_revision(revision):
    schema = (SHARED / f"spec/schema/{revision}.json").read_text("utf-8")
    fixed = set(re.findall(r'"const":\s*(-32\d{3})', schema))
    ours = {
        t.name
        for t in FEATURES.values()
        if t.kind is FeatureKind.ERROR_CODE and revision in t.revisions
    }
    # JSON-RPC's own codes hold in every revision, and -32002 is only in the prose.
    assert ours - {"-32700", "-32600", "-32601", "-32602", "-32603", "-32002"} <= fixed <= ours
