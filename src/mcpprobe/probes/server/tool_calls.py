"""Calling tools: their results."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.expect import first_problem
from mcpprobe.probes.kit.finding import Check, Finding, check, tally, unknown
from mcpprobe.probes.kit.registry import MUST, SHOULD, probe
from mcpprobe.probes.server.blocks import binary_problem
from mcpprobe.probes.steps.calls import CALLED, Called, every_call
from mcpprobe.spec.schemas.messages import result_problems
from mcpprobe.spec.schemas.problem import Unjudgeable
from mcpprobe.spec.schemas.tool_schemas import instance_problems
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import Object, as_list, as_object, declares, dig, kind_of, same

_STRUCTURED = "server/tools#structured-content"


async def _finished(server: Connection) -> list[Called]:
    return [called for called in await every_call(server) if called.result is not None]


@probe(
    "tools.call-result",
    MUST,
    spec="schema#calltoolresult",
    stage=Stage.CAPABLE,
    advice="Check the --call",
    answers=Answers(
        ("tools/call|tool result|tool call", "contain|field|shape|content types"),
        unless="error|structured|header|_meta",
        names="content|isError",
    ),
    **CALLED,
)
async def call_result(server: Connection) -> Finding:
    """A finished call has a content array of well-formed blocks, and a boolean isError if any."""
    checks = []
    for called in await _finished(server):
        problems = result_problems(server.revision, "tools/call", called.result)
        own = (str(p) for p in problems if p.path[:1] in ((), ("content",), ("isError",)))
        problem = first_problem(*own, *map(binary_problem, as_list(dig(called.result, "content"))))
        checks.append(Check(called.last, problem, called.tool.name))
    if not checks:
        called = (await every_call(server))[0]
        unlisted = "" if called.tool.definition else ", and the server does not list that tool"
        return unknown(f"no call finished: it got {describe(called.last)}{unlisted}", called.last)
    return tally("result", checks)


async def _structured(server: Connection) -> Iterator[tuple[Called, Any]]:
    calls = await _finished(server)
    return (
        (c, c.result["structuredContent"])
        for c in calls
        if "structuredContent" in as_object(c.result)
    )


@probe(
    "tools.structured-content-conforms",
    MUST,
    spec="server/tools#output-schema",
    stage=Stage.CAPABLE,
    answers=Answers(
        ("outputSchema", "result|return|conform"),
        names="structuredContent",
        says="conform|valid",
        never="advisory|ignore",
    ),
    **CALLED | {"since": "2025-06-18"},
)
async def structured_conforms(server: Connection) -> Finding:
    """A tool with an outputSchema returns structuredContent that is valid against it."""
    checks, doubt = [], None
    for called in await _finished(server):
        schema = called.tool.definition.get("outputSchema")
        if not (called.succeeded and isinstance(schema, dict)):
            continue
        problem: str | None = "structuredContent is missing"
        try:
            if "structuredContent" in called.result:
                problems = instance_problems(schema, called.result["structuredContent"])
                problem = f"structuredContent: {problems[0]}" if problems else None
            checks.append(Check(called.last, problem, called.tool.name))
        except Unjudgeable as error:
            doubt = unknown(str(error), called.last)
    return (
        doubt
        if doubt and not checks
        else tally("successful call of a tool with an outputSchema", checks)
    )


@probe(
    "tools.structured-content-object",
    MUST,
    spec=_STRUCTURED,
    stage=Stage.CAPABLE,
    answers=Answers(
        ("outputSchema|structuredContent", "root|array|JSON value|type"),
        says="object",
        never="any JSON|array",
    ),
    **CALLED | {"since": "2025-06-18", "until": "2025-11-25"},
)
async def structured_object(server: Connection) -> Finding:
    """structuredContent is an object."""
    checks = [
        check(called.last, isinstance(value, dict), f"it is {kind_of(value)}", called.tool.name)
        for called, value in await _structured(server)
    ]
    return tally("result with structuredContent", checks)


def _has_text_copy(result: Object) -> bool:
    for block in as_list(result.get("content")):
        with suppress(TypeError, ValueError, RecursionError):
            if same(json.loads(dig(block, "text")), result["structuredContent"]):
                return True
    return False


@probe(
    "tools.structured-content-text-copy",
    SHOULD,
    spec=_STRUCTURED,
    stage=Stage.CAPABLE,
    answers=Answers(
        ("structuredContent", "backward|compatibility|older|also|text"),
        says="text|serialized",
        never="nothing|omit",
    ),
    **CALLED | {"since": "2025-06-18"},
)
async def text_copy(server: Connection) -> Finding:
    """A result with structuredContent repeats it as JSON in a text block."""
    checks = [
        check(
            called.last, _has_text_copy(called.result), "no text block repeats it", called.tool.name
        )
        for called, value in await _structured(server)
        if value is not None or server.modern
    ]
    return tally("result with structuredContent", checks)


@probe(
    "tools.embedded-resource-capability",
    SHOULD,
    spec="server/tools#embedded-resources",
    stage=Stage.CAPABLE,
    **CALLED | {"since": "2025-06-18"},
)
async def embedded_resource(server: Connection) -> Finding:
    """A server whose tools embed resources declares the resources capability."""
    declared = declares(server.capabilities, "resources")
    checks = [
        check(called.last, declared, "the server does not declare resources", called.tool.name)
        for called in await _finished(server)
        if any(dig(block, "type") == "resource" for block in as_list(dig(called.result, "content")))
    ]
    return tally("result with an embedded resource", checks)
