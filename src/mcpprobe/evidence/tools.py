"""The tools that a run saw listed, and how two such lists differ."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcpprobe.evidence.models import ExchangeEntry, Part, Record
from mcpprobe.wire.values import Object, as_list, as_object, dig

LIST_PROBE = "tools.list-result"


class NoToolList(Exception):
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


def listed_tools(record: Record, exchanges: dict[int, ExchangeEntry]) -> dict[str, Object]:
    """By name, from every page. Part of a list is never returned, lest the rest seem removed.

    A record names only some of its pages, so they are followed by cursor through the run's traffic.
    """
    own = [exchanges[index] for index in record.exchanges if index in exchanges]
    if not record.status.is_verdict or not own:
        raise NoToolList(record.reason or f"{LIST_PROBE} is {record.status}")
    pages: dict[str | None, Object] = {}
    for exchange in (*own, *(e for e in exchanges.values() if e.connection == own[0].connection)):
        request = _message(exchange.request.body)
        cursor = dig(request, "params", "cursor")
        if request.get("method") == "tools/list" and isinstance(cursor, str | None):
            results = (as_object(_message(part).get("result")) for part in exchange.reply.parts)
            if page := next((r for r in results if isinstance(r.get("tools"), list)), None):
                pages.setdefault(cursor, page)

    tools: dict[str, Object] = {}
    cursor = None
    while page := pages.pop(cursor, None):
        for tool in map(as_object, as_list(page["tools"])):
            if isinstance(name := tool.get("name"), str):
                tools[_unused(name, tools)] = tool
        cursor = page.get("nextCursor")
        if not isinstance(cursor, str) or (cursor == "" and cursor not in pages):
            return tools
    raise NoToolList("the run does not hold the whole list")


def tool_changes(a: dict[str, Object], b: dict[str, Object]) -> ToolChanges:
    edits = {name: list(_edits([], a[name], b[name])) for name in sorted(a.keys() & b.keys())}
    changed = {name: found for name, found in edits.items() if found}
    return ToolChanges(sorted(b.keys() - a.keys()), sorted(a.keys() - b.keys()), changed)


def _message(part: Part | None) -> Object:
    try:
        return as_object(json.loads((part and part.text) or "", parse_constant=str))
    except (ValueError, RecursionError):
        return {}


def _unused(name: str, tools: dict[str, Object]) -> str:
    """A server may list one name twice."""
    return name if name not in tools else f"{name} (entry {len(tools) + 1})"


def _edits(path: list[str], a: Any, b: Any) -> Iterator[Edit]:
    if isinstance(a, dict) and isinstance(b, dict):
        for key in sorted(a.keys() | b.keys()):
            if key in a and key in b:
                yield from _edits([*path, key], a[key], b[key])
            else:
                yield Edit([*path, key], "added" if key in b else "removed", a.get(key), b.get(key))
    elif json.dumps(a, sort_keys=True) != json.dumps(b, sort_keys=True):  # to Python, 1 == True
        yield Edit(path, "changed", a, b)
