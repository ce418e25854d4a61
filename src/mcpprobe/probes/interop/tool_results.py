"""Results that are valid, and that clients refuse or show only in part."""

import json
from contextlib import suppress
from typing import Any

from mcpprobe.probes.interop.kit import hurts, interop_probe
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Check, Finding
from mcpprobe.probes.kit.registry import Fix
from mcpprobe.probes.steps.calls import CALLED, Called, every_call
from mcpprobe.spec.schemas.problem import Problem, Unjudgeable
from mcpprobe.spec.schemas.tool_schemas import format_problems
from mcpprobe.wire.quoting import located, quoted
from mcpprobe.wire.values import as_list, dig, same

_STRUCTURED = CALLED | {"since": "2025-06-18"}


async def _structured(server: Connection) -> list[tuple[Called, Any]]:
    calls = (called for called in await every_call(server) if called.succeeded)
    return [(c, c.result["structuredContent"]) for c in calls if "structuredContent" in c.result]


@interop_probe(
    "interop.output-formats",
    Stage.CAPABLE,
    fix=Fix(
        "Return the value in the format that the outputSchema names, or take that format out. A "
        "date-time needs its zone, as in 2026-01-31T09:00:00Z.",
        why="JSON Schema only notes a format, but some clients enforce it and fail the call.",
    ),
    **_STRUCTURED,
)
async def output_formats(server: Connection) -> Finding:
    """Each value in structuredContent has the format that the outputSchema names for it."""
    checks = []
    for called, value in await _structured(server):
        name, schema = called.tool.name, called.tool.definition.get("outputSchema")
        with suppress(Unjudgeable):
            problems: list[Problem] = format_problems(schema, value) if schema else []
            quotes = (located(called.result, p.under("structuredContent"), name) for p in problems)
            problem = f"structuredContent: {problems[0]}" if problems else None
            checks.append(Check(called.last, problem, name, next(quotes, None)))
    return hurts("result with structuredContent", checks)


def _repeats(text: str, structure: Any) -> bool:
    """Whether the text is the structure, or one value of it."""
    values, parsed = [structure], text
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text)
    for value in values:  # it grows as it is read
        if same(value, text) or same(value, parsed):
            return True
        values += value.values() if isinstance(value, dict) else as_list(value)
    return False


@interop_probe(
    "interop.text-in-structure",
    Stage.CAPABLE,
    fix=Fix(
        "Put all that the model needs into structuredContent, and repeat that as the text.",
        why="Given both, some hosts show their model only the structure, and others only the text.",
    ),
    **_STRUCTURED,
)
async def text_in_structure(server: Connection) -> Finding:
    """Beside structuredContent, a result's text says nothing that the structure does not."""
    checks = []
    for called, value in await _structured(server):
        texts = (dig(block, "text") for block in as_list(called.result.get("content")))
        own = [text for text in texts if isinstance(text, str) and not _repeats(text, value)]
        quote = f"{called.tool.name}: only the text says {quoted(own[0])}" if own else None
        problem = "its text is not in the structure" if own else None
        checks.append(Check(called.last, problem, called.tool.name, quote))
    return hurts("result with structuredContent", checks)
