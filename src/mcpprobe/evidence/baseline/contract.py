"""A server's contract with its callers, and which changes to it break them.

The contract is its tools, prompts and resource templates, and what came of calling the tools.
"""

import json
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any, NamedTuple

from mcpprobe.evidence.baseline.verdicts import DifferenceKind
from mcpprobe.evidence.models import ExchangeEntry, Part, Record
from mcpprobe.evidence.redaction.redactor import storable
from mcpprobe.spec.names import METHOD_NOT_FOUND
from mcpprobe.spec.schemas.compatibility import input_breaks, output_breaks
from mcpprobe.spec.schemas.references import inlined
from mcpprobe.spec.terms import CALLS_PROBE
from mcpprobe.wire.values import Object, as_list, as_object, dig

# By section, revision and name. A revision is absent where that section was not read.
Contract = dict[str, dict[str, dict[str, Object]]]

SECTIONS = ("tools", "prompts", "templates", "calls", "explored")
TEXT_MEMBERS = ("name", "title", "description", "mimeType", "outcome")
JSON_MEMBERS = ("annotations", "execution", "arguments", "inputSchema", "outputSchema")
_OUTCOMES = {"calls": CALLS_PROBE, "explored": "tools.explore-crashes"}  # by probe
_SCHEMAS = ("inputSchema", "outputSchema")
_SETS = ("required", "enum", "type", "anyOf", "oneOf", "allOf")  # their order means nothing
# The outcomes that show no bug in the server.
WORKING = ("ok", "tool-error", "skipped")


class ListKind(NamedTuple):
    probe: str
    method: str
    member: str  # of a page
    key: str  # by which a caller names an entry


TOOLS = ListKind("tools.list-result", "tools/list", "tools", "name")
PROMPTS = ListKind("prompts.list-result", "prompts/list", "prompts", "name")
TEMPLATES = ListKind(
    "resources.templates-list-result",
    "resources/templates/list",
    "resourceTemplates",
    "uriTemplate",
)


class NoList(Exception):
    """The message says why."""


@dataclass(frozen=True)
class Edit:
    """One member of a tool's definition. Where it is absent, its value is None."""

    path: list[str]
    change: str  # added, removed or changed
    a: Any
    b: Any


@dataclass(frozen=True)
class ToolChanges:
    added: list[str]
    removed: list[str]
    changed: dict[str, list[Edit]]


def listed(
    record: Record, exchanges: dict[int, ExchangeEntry], kind: ListKind = TOOLS
) -> dict[str, Object]:
    """By name, from every page. Part of a list is never returned, lest the rest seem removed.

    A record names only some of its pages, so they are followed by cursor through the run's traffic.
    """
    is_undeclared = (record.reason or "").startswith("the server does not declare")
    if is_undeclared or record.facts.get("error_code") == METHOD_NOT_FOUND:
        return {}
    own = [exchanges[index] for index in record.exchanges if index in exchanges]
    if not record.status.is_verdict or not own:
        raise NoList(record.reason or f"{kind.probe} is {record.status}")
    pages: dict[str | None, Object] = {}
    for exchange in (*own, *(e for e in exchanges.values() if e.connection == own[0].connection)):
        request = _message(exchange.request.body)
        cursor = dig(request, "params", "cursor")
        if request.get("method") == kind.method and isinstance(cursor, str | None):
            results = (as_object(_message(part).get("result")) for part in exchange.reply.parts)
            if page := next((r for r in results if isinstance(r.get(kind.member), list)), None):
                pages.setdefault(cursor, page)

    entries: dict[str, Object] = {}
    cursor = None
    while page := pages.pop(cursor, None):
        for entry in map(as_object, as_list(page[kind.member])):
            if isinstance(name := entry.get(kind.key), str):
                entries[numbered(name, entries)] = entry
        cursor = page.get("nextCursor")
        if not isinstance(cursor, str) or (cursor == "" and cursor not in pages):
            return entries
    raise NoList("the run does not hold the whole list")


def tool_changes(a: dict[str, Object], b: dict[str, Object]) -> ToolChanges:
    edits = {
        name: list(edits_between([], a[name], b[name])) for name in sorted(a.keys() & b.keys())
    }
    changed = {name: found for name, found in edits.items() if found}
    return ToolChanges(sorted(b.keys() - a.keys()), sorted(a.keys() - b.keys()), changed)


def _message(part: Part | None) -> Object:
    try:
        return as_object(json.loads((part and part.text) or "", parse_constant=str))
    except (ValueError, RecursionError):
        return {}


def numbered(name: str, taken: Container[str]) -> str:
    """A server may list one name twice, and a user may call one tool twice."""
    names = chain([name], (f"{name} (entry {number})" for number in count(2)))
    return next(each for each in names if each not in taken)


def edits_between(path: list[str], a: Any, b: Any) -> Iterator[Edit]:
    if isinstance(a, dict) and isinstance(b, dict):
        for key in sorted(a.keys() | b.keys()):
            if key in a and key in b:
                yield from edits_between([*path, key], a[key], b[key])
            else:
                yield Edit([*path, key], "added" if key in b else "removed", a.get(key), b.get(key))
    elif json.dumps(a, sort_keys=True) != json.dumps(b, sort_keys=True):  # to Python, 1 == True
        yield Edit(path, "changed", a, b)


_LISTS = {"tools": TOOLS, "prompts": PROMPTS, "templates": TEMPLATES}


@dataclass(frozen=True)
class ContractChange:
    kind: DifferenceKind
    section: str
    name: str | None  # None: the baseline does not hold this section
    summary: str = ""
    breaks: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    revisions: tuple[str, ...] = ()

    @property
    def fails(self) -> bool:
        return bool(self.breaks)

    @property
    def subject(self) -> str:
        return (
            self.section if self.name is None else f"{self.section.removesuffix('s')} {self.name}"
        )


def contract_of(
    records: Iterable[Record], traffic: Callable[[Record], dict[int, ExchangeEntry]]
) -> Contract:
    contract: Contract = {}
    for record in records:
        for section, entries in _sections(record, traffic):
            contract.setdefault(section, {})[record.revision] = entries
    return contract


def _sections(
    record: Record, traffic: Callable[[Record], dict[int, ExchangeEntry]]
) -> Iterator[tuple[str, dict[str, Object]]]:
    for section, kind in _LISTS.items():
        if record.probe == kind.probe:
            with suppress(NoList):
                found = listed(record, traffic(record), kind)
                yield section, {storable(n): _kept(e, kind.key) for n, e in found.items()}
    for section, probe in _OUTCOMES.items():
        is_partial = section == "explored" and "lost" in record.facts
        if record.probe == probe and section in record.facts and not is_partial:
            outcomes: dict[str, Object] = {}
            for call in record.facts[section]:
                outcomes[numbered(call["tool"], outcomes)] = {"outcome": call["outcome"]}
            yield section, outcomes


def _kept(entry: Object, key: str) -> Object:
    texts = (m for m in TEXT_MEMBERS if m not in (key, "outcome") and isinstance(entry.get(m), str))
    values = {m: entry[m] for m in JSON_MEMBERS if entry.get(m) not in (None, [])}
    return {member: storable(entry[member]) for member in texts} | values


def contract_changes(
    old: Contract, new: Contract, new_probes: Container[str] = ()
) -> list[ContractChange]:
    """Those that break a caller come first. One that several revisions share is given once."""
    merged: dict[str, ContractChange] = {}
    for section in (section for section in SECTIONS if section in new):
        for revision, change in _of_section(section, old.get(section), new[section]):
            if section in old and _OUTCOMES.get(section, "") in new_probes:
                change = replace(change, kind=DifferenceKind.NEW_PROBE, breaks=[])
            earlier = merged.get(repr(change), change).revisions
            merged[repr(change)] = replace(change, revisions=(*earlier, revision))
    return sorted(merged.values(), key=lambda change: not change.fails)


def failed_steps(records: Iterable[Record]) -> Iterator[ContractChange]:
    """Each step states its own expected outcome, so a failure is never kept in a baseline."""
    for record in (record for record in records if record.facts.get("broken")):
        for number, step in enumerate(record.facts.get("steps", ()), 1):
            if problem := step["problem"]:
                name, revisions = f"{number}, {step['tool']}", (record.revision,)
                yield ContractChange(
                    DifferenceKind.CHANGED_OUTCOME, "steps", name, problem, [problem], [], revisions
                )


def new_failures(old: Collection[Record], new: Collection[Record]) -> Iterator[ContractChange]:
    """Of two runs: the steps and the lists that worked, and now fail."""
    if any(record.status.passed and "steps" in record.facts for record in old):
        yield from failed_steps(new)
    worked = {(record.probe, record.revision) for record in old if record.status.present}
    for kind in _LISTS.values():
        own = (r for r in new if r.probe == kind.probe and (r.probe, r.revision) in worked)
        if revisions := tuple(sorted(r.revision for r in own if r.facts.get("broken"))):
            words = "now only gets errors"
            yield ContractChange(
                DifferenceKind.BREAKING_TOOL_CHANGE,
                "lists",
                kind.method,
                words,
                [words],
                [],
                revisions,
            )


def _of_section(
    section: str, old: dict[str, dict[str, Object]] | None, new: dict[str, dict[str, Object]]
) -> Iterator[tuple[str, ContractChange]]:
    if not old:
        unheld = ContractChange(DifferenceKind.TOOL_CHANGE, section, None, "not compared before")
        yield from ((revision, unheld) for revision in sorted(new) if new[revision])
        return
    shared = [(revision, revision) for revision in sorted(old.keys() & new.keys())]
    compare = _of_entry if section in _LISTS else _of_outcome
    known: dict[str, ContractChange | None] = {}  # most revisions have the same entries
    for before, revision in shared or [(max(old), max(new))]:
        for name in sorted(old[before].keys() | new[revision].keys()):
            pair = old[before].get(name), new[revision].get(name)
            was, now = (json.dumps(side, sort_keys=True) for side in pair)
            if (key := name + was + now) not in known:
                known[key] = None if was == now else compare(section, name, *pair)
            if change := known[key]:
                yield revision, change


def _of_outcome(section: str, name: str, a: Object | None, b: Object | None) -> ContractChange:
    was, now = dig(a, "outcome"), dig(b, "outcome")
    if was is None or now is None:
        summary = f"is new: {now}" if now else "is no longer made"
        # A new tool that fails is like a new violation. A new call is only the user's question.
        is_worse = section == "explored" and now not in (None, *WORKING)
    else:
        summary = f"was {was}, now {now}"
        fewer = set(now.split(", ")) < set(was.split(", "))
        is_worse = was == "ok" or not (now in WORKING or fewer)
    return ContractChange(
        DifferenceKind.CHANGED_OUTCOME, section, name, summary, [summary] * is_worse
    )


def _of_entry(section: str, name: str, a: Object | None, b: Object | None) -> ContractChange | None:
    if a is None:
        return ContractChange(DifferenceKind.TOOL_CHANGE, section, name, "was added")
    if b is None:
        gone = "was removed or renamed"
        return ContractChange(DifferenceKind.BREAKING_TOOL_CHANGE, section, name, gone, [gone])
    breaks, edits = list(_breaks(a, b)), list(edits_between([], _comparable(a), _comparable(b)))
    kind = DifferenceKind.BREAKING_TOOL_CHANGE if breaks else DifferenceKind.TOOL_CHANGE
    return ContractChange(kind, section, name, "", breaks, edits) if breaks or edits else None


def _breaks(a: Object, b: Object) -> Iterator[str]:
    for path, what in input_breaks(_input_schema(a), _input_schema(b)):
        yield f"argument {path[1:]} {what}" if path else f"the input {what}"
    if "outputSchema" in a and "outputSchema" not in b:
        yield "it no longer has an outputSchema"
    elif "outputSchema" in a:
        yield from (
            f"result{p} {w}" for p, w in output_breaks(a["outputSchema"], b["outputSchema"])
        )
    if _harm(b) > _harm(a):
        yield "it is now marked destructive" if _harm(b) > 1 else "it now counts as destructive"
    if dig(b, "execution", "taskSupport") == "required" != dig(a, "execution", "taskSupport"):
        yield "it now runs only as a task"
    if "mimeType" in a and b.get("mimeType", a["mimeType"]) != a["mimeType"]:
        yield f"its mimeType was {a['mimeType']}, now {b['mimeType']}"


def _input_schema(entry: Object) -> Any:
    """A tool's, or a prompt's arguments as one."""
    arguments = _arguments(entry)
    required = [name for name, argument in arguments.items() if argument.get("required") is True]
    as_schema = {"properties": dict.fromkeys(arguments, True), "required": required}
    return entry.get("inputSchema", as_schema)


def _arguments(prompt: Object) -> dict[str, Object]:
    return {str(dig(each, "name")): as_object(each) for each in as_list(prompt.get("arguments"))}


def _harm(tool: Object) -> int:
    """2 for a tool that is marked destructive, and 1 for one that is so by the defaults."""
    hints = as_object(tool.get("annotations"))
    if hints.get("readOnlyHint") is True or hints.get("destructiveHint") is False:
        return 0
    return 2 if hints.get("destructiveHint") is True else 1


def _comparable(entry: Object) -> Object:
    """The same however its schemas are ordered, or split into definitions."""

    def ordered(node: Object) -> Object:
        sets = (key for key in _SETS if isinstance(node.get(key), list))
        return node | {key: sorted(node[key], key=_canonical) for key in sets}

    schemas = {key: inlined(entry[key], "…", edit=ordered) for key in _SCHEMAS if key in entry}
    return entry | schemas | {"arguments": _arguments(entry)}


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
