"""Calling tools: their results."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcpprobe.evidence.redaction.redactor import ChosenName
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Check, Finding, check, tally, unknown
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe
from mcpprobe.probes.server.call_outcomes import outcomes, shape_problem
from mcpprobe.probes.steps.calls import CALLED, Called, every_call
from mcpprobe.spec.schemas.problem import Unjudgeable
from mcpprobe.spec.schemas.tool_schemas import instance_problems
from mcpprobe.wire.quoting import located
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.values import Object, as_list, as_object, declares, dig, kind_of, same

_STRUCTURED = "server/tools#structured-content"


async def _finished(server: Connection) -> list[Called]:
    return [called for called in await every_call(server) if called.result is not None]


@probe(
    "tools.call-result",
    MUST,
    version=2,
    spec="schema#calltoolresult",
    stage=Stage.CAPABLE,
    answers=Answers(
        ("tools/call|tool result|tool call", "contain|field|shape|content types"),
        unless="error|structured|header|_meta",
        names="content|isError",
    ),
    members=("content", "isError"),
    fix=Fix(
        'Return a content array of typed blocks, such as [{"type": "text", "text": "..."}], '
        "with plain Base64 for binary data. Make isError a boolean or leave it out.",
        why="A client may reject the whole result, so that the model never sees it.",
        if_broken="Mend the error that is quoted here, and report a failure of the tool "
        "itself in a result with isError. At 2026-07-28 a tool cannot send the "
        "client a request, as ctx.elicit does: return an input_required result.",
    ),
    **CALLED,
)
async def call_result(server: Connection) -> Finding:
    """A finished call has a content array of well-formed blocks, and a boolean isError if any."""
    calls = await outcomes(server)
    try:
        finding = await _well_formed(server)
    except NoResponse as lost:
        if lost.gated or not lost.exchange:
            raise
        finding = unknown(lost.cause, lost.exchange).noting(lost=str(lost.kind))
    if refused := [call for call in calls if call.is_servers_fault]:
        words = f"a call with valid arguments only got {describe(refused[0].exchange)}"
        cited = (*finding.exchanges, *(call.exchange for call in refused))
        finding = replace(finding, exchanges=cited).noting(broken=words)
    if not calls:
        return finding
    asks = any(call.asks_client for call in calls)
    return replace(finding, quotes=tuple(call.quote for call in calls)).noting(
        calls=[
            {
                "tool": ChosenName(call.tool),
                "outcome": call.outcome,
                "seconds": call.seconds and round(call.seconds, 3),
            }
            for call in calls
        ],
        asks_client=asks or None,
    )


async def _well_formed(server: Connection) -> Finding:
    checks = [
        Check(called.last, shape_problem(server.revision, called), called.tool.name)
        for called in await _finished(server)
    ]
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
    fix=Fix(
        "Return structuredContent that matches outputSchema from every successful call, or "
        "change the schema to match what you return.",
        why="A client that validates the result fails the call.",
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
        quote = None
        try:
            if "structuredContent" in called.result:
                problems = instance_problems(schema, called.result["structuredContent"])
                problem = f"structuredContent: {problems[0]}" if problems else None
                if problems:
                    place = problems[0].under("structuredContent")
                    quote = located(called.result, place, called.tool.name)
            checks.append(Check(called.last, problem, called.tool.name, quote))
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
    members=("structuredContent",),
    fix=Fix(
        'Wrap the value in an object, such as {"result": ...}, or leave structuredContent out.',
        why="Before 2026-07-28 a client may reject a result with any other value there.",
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


def _lacking(structure: Any) -> str:
    is_wrapped = as_object(structure).keys() == {"result"}
    return "no text block repeats it" + " with its result wrapper" * is_wrapped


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
    fix=Fix(
        "Add a text block to content that holds structuredContent serialised as JSON.",
        why="A client that reads only content would otherwise miss the data.",
        python="In 1.x and 2.x, return a Pydantic model or a TypedDict. A bare string, "
        'number or list is wrapped as {"result": ...} in structuredContent but not '
        "in the text; @server.tool(structured_output=False) sends the text alone.",
        typescript='In 1.x and 2.x, return content: [{ type: "text", text: '
        "JSON.stringify(value) }] beside structuredContent: value.",
    ),
    **CALLED | {"since": "2025-06-18"},
)
async def text_copy(server: Connection) -> Finding:
    """A result with structuredContent repeats it as JSON in a text block."""
    checks = [
        check(called.last, _has_text_copy(called.result), _lacking(value), called.tool.name)
        for called, value in await _structured(server)
        if value is not None or server.modern
    ]
    return tally("result with structuredContent", checks)


@probe(
    "tools.embedded-resource-capability",
    SHOULD,
    spec="server/tools#embedded-resources",
    stage=Stage.CAPABLE,
    fix=Fix(
        "Declare and implement the resources capability, or return the data as a text block.",
        why="A client may want to read an embedded resource again by its URI.",
    ),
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
