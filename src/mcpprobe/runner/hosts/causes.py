"""Why a host lost or changed something: the probes whose limits account for what it did.

A probe is named only when the server's own tool or result is past its limit, and the host did what
that limit predicts. So the fix that is shown is for something that happened.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from mcpprobe.evidence.host_facts import lost_tools
from mcpprobe.evidence.redaction.redactor import ChosenName
from mcpprobe.probes.interop.limits import RESULT_LIMITS, TOOL_LIMITS
from mcpprobe.runner.hosts.tool_lists import ToolList
from mcpprobe.spec.schemas.problem import Unjudgeable
from mcpprobe.wire.values import Object, as_list, dig

Causes = Iterator[tuple[str, str]]  # a probe's id, and a tool's name

# An edit that adds a keyword takes nothing from the model, unless it guesses an array's items.
_GUESSED = "items"


def by_probe(causes: Causes) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for probe, tool in dict.fromkeys(causes):
        found.setdefault(probe, []).append(ChosenName(tool))
    return found


def of_tools(tools: Sequence[Object], listed: Mapping[str, Object], read: set[str]) -> Causes:
    """`tools` are as a record has them. `read` are the names on the pages that the host read."""
    found = []
    for tool in (tool for tool in tools if not tool.get("app_only")):
        name, symptoms = tool["name"], set(_symptoms(tool))
        if name not in read:
            found += [("interop.tools-on-one-page", name)] * bool(read)
        elif "merged" in symptoms:
            found.append(("interop.tool-names-distinct", name))
        else:
            found += [
                (probe, name)
                for probe, limit in TOOL_LIMITS.items()
                if limit.predicts & symptoms and any(limit.finds(listed[name]))
            ]
    # A host that refuses the whole list drops a tool whatever its definition.
    lost = set(lost_tools({"tools": tools}))
    if any(tool["offered_as"] for tool in tools) or lost <= {name for _, name in found}:
        yield from found


def of_refused_list(listed: ToolList) -> dict[str, list[str]]:
    """The two violations for which hosts are known to offer no tool at all."""
    untyped = (t["name"] for t in listed.tools if dig(t, "inputSchema", "type") != "object")
    found = by_probe(("tools.input-schema-object", name) for name in untyped)
    has_null = any(page.result.get("nextCursor", "") is None for page in listed.pages)
    return found | {"pagination.next-cursor": []} if has_null else found


def _symptoms(tool: Object) -> Iterator[str]:
    yield from tool["changes"]
    for edit in tool.get("edits", ()):
        if edit["change"] != "added" or edit["keyword"] == _GUESSED:
            yield edit["keyword"]
    if (offered := tool["offered_as"]) is not None:
        gone = {mark for mark in tool["name"] if not (mark.isascii() and mark.isalnum())}
        gone -= {*offered, "_"}
        yield from ["hyphen-replaced"] * ("-" in gone)
        yield from ["character-replaced"] * bool(gone - {"-"})
        yield from ["shortened"] * (len(offered) < len(tool["name"]))


def of_call(call: Object, definition: Object, result: Object) -> Causes:
    """`call` is as a record has it, and `result` is what the server answered."""
    symptoms = {call["outcome"], *call.get("model_missed", ()), *["cut"] * ("cut" in call)}
    if call["outcome"] == "stale-list":
        yield "interop.tools-listed-up-front", call["tool"]
    if "structured" in symptoms and not as_list(result.get("content")):
        yield "tools.structured-content-text-copy", call["tool"]
    for probe, limit in RESULT_LIMITS.items() if call["outcome"] != "tool-error" else ():
        with suppress(Unjudgeable):
            if limit.predicts & symptoms and any(limit.finds(definition, result)):
                yield probe, call["tool"]
