"""Changes to a server's contract, as `check` and `diff` show them."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from mcpprobe.evidence.baseline.contract import ContractChange, Edit
from mcpprobe.report.view import Block
from mcpprobe.spec.terms import Level

_MOST_LINES = 8
_LONGEST_VALUE = 60
_LONGEST_DESCRIPTION = 1000


def change_block(change: ContractChange) -> Block:
    level = Level.MUST if change.fails else None
    return Block(change.kind.label, change.subject, change.revisions, change_details(change), level)


def change_details(change: ContractChange) -> tuple[tuple[str, str], ...]:
    """What breaks, or else what changed. A model reads descriptions, so each is always shown."""
    described = [edit for edit in change.edits if _is_description(edit)]
    others = [edit_words(edit) for edit in change.edits if not _is_description(edit)]
    lines = change.breaks or [*filter(None, [change.summary]), *others]
    if len(lines) > _MOST_LINES:
        more = f"and {len(lines) - _MOST_LINES:,} more (--format json has them)"
        lines = [*lines[:_MOST_LINES], more]
    label = "breaks" if change.fails else "changed"
    return (
        *((label, line) for line in lines),
        *(detail for edit in described for detail in _description(edit)),
    )


def change_json(change: ContractChange) -> dict[str, Any]:
    return {
        "kind": change.kind,
        "fails": change.fails,
        "section": change.section,
        "name": change.name,
        "revisions": change.revisions,
        "summary": change.summary or None,
        "breaks": change.breaks,
        "edits": list(map(asdict, change.edits)),
    }


def edit_words(edit: Edit) -> str:
    path = ".".join(edit.path)
    if edit.change != "changed":
        return f"{path} {edit.change}"
    a, b = _where_they_part(edit, _LONGEST_VALUE)
    return f"{path}: {a} → {b}"


def _is_description(edit: Edit) -> bool:
    return edit.path[-1] == "description" and isinstance(edit.a or edit.b, str)


def _description(edit: Edit) -> Iterator[tuple[str, str]]:
    yield "changed", ".".join(edit.path)
    a, b = _where_they_part(edit, _LONGEST_DESCRIPTION)
    yield from [("was", a)] * (edit.change != "added")
    yield "now", "none" if edit.change == "removed" else b


def _where_they_part(edit: Edit, longest: int) -> list[str]:
    """Long values are shown from just before their first difference."""
    texts = [json.dumps(value, ensure_ascii=False) for value in (edit.a, edit.b)]
    is_long = max(map(len, texts)) > longest
    common = next((i for i, (x, y) in enumerate(zip(*texts, strict=False)) if x != y), 0)
    start = max(0, common - longest // 3) if is_long else 0
    end = start + longest
    return ["…" * bool(start) + text[start:end] + "…" * (len(text) > end) for text in texts]
