"""The tools, prompts and templates that a run saw listed, and how two definitions differ."""

import json
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, NamedTuple

from mcpprobe.evidence.models import ExchangeEntry, Part, Record
from mcpprobe.spec.names import METHOD_NOT_FOUND
from mcpprobe.wire.values import Object, as_list, as_object, dig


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
