"""Comparing what the interop probes predict of a server's tools with what hosts did to them."""

from mcpprobe.evidence.host_facts import lost_tools
from mcpprobe.findings.hosts import is_in_part, shared_edits

# For each probe, the hosts that have its limit. It is written out, and not read from the `causes`
# of their records, since those come from the same tests as the probes.
LIMITS = {
    "interop.parameter-names": {"claude-code"},
    "interop.tools-on-one-page": {"gemini-cli"},
    "interop.tool-name-characters": {"claude-code", "codex", "copilot-cli", "opencode"},
    "interop.tool-name-hyphens": {"codex"},
    "interop.tool-name-length": {"copilot-cli", "gemini-cli"},
    "interop.description-length": {"claude-code"},
    "interop.constraints-described": {"codex", "copilot-cli"},
    "interop.array-items": {"codex", "copilot-cli"},
    "interop.root-combinators": {"claude-code", "copilot-cli"},
    "interop.schema-size": {"codex"},
    "interop.open-parameters": {"opencode"},
    "interop.json-text-is-object": {"gemini-cli"},
    "interop.output-formats": {"gemini-cli", "opencode"},
    "interop.text-in-structure": {"claude-code", "codex", "gemini-cli", "opencode"},
    "interop.result-length": {"claude-code", "codex", "copilot-cli", "gemini-cli", "opencode"},
    "interop.links-in-text": {"copilot-cli", "opencode"},
    "interop.elicitation-optional": {"gemini-cli", "opencode"},
    "interop.tools-listed-up-front": {"codex"},
}

# A host spells these in another way that means the same.
_RESPELLED = {"type", "nullable", "const", "enum"}


def predicted(records):
    """The tools that each probe objects to."""
    found = {}
    for record in records:
        if record["status"] in ("NOT_SUPPORTED", "PARTIALLY_SUPPORTED"):
            found.setdefault(record["probe"], set()).update(record["subjects"])
    return found


def harmed(facts):
    """The tools of which a host's model got less than the server gave."""
    habits = shared_edits(facts)
    names = {*lost_tools(facts)}
    for tool in facts["tools"]:
        edits = [e for e in tool.get("edits", ()) if e not in habits]
        is_edited = any(
            e["keyword"] not in _RESPELLED and (e["change"] != "added" or e["keyword"] == "items")
            for e in edits
        )
        if is_edited or {"renamed", "description-cut"} & {*tool["changes"]}:
            names.add(tool["name"])
    return names | {c["tool"] for c in facts["calls"] if c["outcome"] != "ok" or is_in_part(c)}


def plainly_harmed(facts):
    """Without two losses that the probes allow: a keyword of a parameter that has a description,
    and the text or the structure of a result in which both say the same."""
    changed = (t for t in facts["tools"] if {"renamed", "description-cut"} & {*t["changes"]})
    spoilt = (c for c in facts["calls"] if c["outcome"] != "ok" or c.get("cut"))
    return {*lost_tools(facts), *(t["name"] for t in changed), *(c["tool"] for c in spoilt)}


def expected_of(host, predictions):
    """The tools that the probes say this host will harm."""
    limits = (probe for probe, having in LIMITS.items() if host in having)
    return {name for probe in limits for name in predictions.get(probe, ())}
