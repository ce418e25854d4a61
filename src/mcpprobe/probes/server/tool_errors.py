"""Calling tools: the two ways to report a failure."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Finding, Untestable, check, supported, tally, verdict
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe
from mcpprobe.probes.steps.calls import NEEDS_VARYING, Called, Tool, for_each, plain_calls, use
from mcpprobe.probes.steps.fixture import call_fixture
from mcpprobe.spec import names
from mcpprobe.spec.schemas.problem import Unjudgeable
from mcpprobe.spec.schemas.tool_schemas import instance_problems
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import describe
from mcpprobe.wire.request import made_up
from mcpprobe.wire.values import as_list, as_object, dig, is_number

_ERRORS = "server/tools#error-handling"


@step()
async def unknown_tool_called(server: Connection) -> Exchange:
    params = {"name": made_up("tool"), "arguments": {}}
    return await server.request("tools/call", params, provokes=True)


async def ignores_tool_names(server: Connection) -> bool:
    """Then a call of a made-up tool runs a real one, and no other such call may be sent."""
    reply = await server.once(unknown_tool_called)
    return reply.is_result and not reply.is_tool_error


@probe(
    "tools.unknown-tool-error",
    SHOULD,
    spec=_ERRORS,
    capability="tools",
    answers=Answers(unknown="tool", codes=(-32602,), any_code=True),
    fix=Fix(
        "Answer tools/call with JSON-RPC error -32602 when no tool has that name, in place of "
        "a result with isError.",
        why="The client can then tell a stale list from a tool that ran and failed.",
    ),
)
async def unknown_tool(server: Connection) -> Finding:
    """A call of a tool that does not exist gets a JSON-RPC error, not a result with isError."""
    return expect.error(await server.once(unknown_tool_called))


@probe(
    "tools.malformed-call-error",
    SHOULD,
    spec=_ERRORS,
    since="2025-11-25",
    capability="tools",
    stage=Stage.UNUSUAL,
    answers=Answers(
        "tools/call",
        missing="name|tool name",
        unless="Mcp-Name|header",
        codes=(-32602, -32600),
        any_code=True,
    ),
    fix=Fix(
        "Answer tools/call with error -32602 when params.name is missing.",
        why="A broken request is the client's to fix, not the model's.",
    ),
)
async def malformed_call(server: Connection) -> Finding:
    """A `tools/call` that names no tool gets a JSON-RPC error, not a result with isError."""
    if await ignores_tool_names(server):
        raise Untestable("a made-up name succeeded, so the server may run a tool whatever is named")
    return expect.error(
        await server.request("tools/call", {"arguments": {}}, provokes=True), bare=True
    )


async def _variable_tools(server: Connection) -> list[Tool]:
    """Those that worked as given, so that a refusal can only be about what was altered."""
    if not server.traits.vary_arguments:
        raise Untestable(NEEDS_VARYING)
    return [called.tool for called in await server.once(plain_calls) if called.succeeded]


def _breaks_schema(tool: Tool) -> bool:
    with suppress(Unjudgeable):
        return bool(instance_problems(tool.definition.get("inputSchema", {}), tool.arguments))
    return False


@step(Stage.SOLO)
async def required_left_out(server: Connection) -> list[Called]:
    varied = []
    for tool in await _variable_tools(server):
        required = as_list(dig(tool.definition, "inputSchema", "required"))
        for name in required[:1] + required[1:][-1:]:  # the first and the last
            varied.append(
                replace(tool, arguments={k: v for k, v in tool.arguments.items() if k != name})
            )
    return await for_each(varied, lambda tool: use(server, tool))


def _bad_values(schema: Any) -> Iterator[Any]:
    """A value out of range where there is a range, and else one that no server can convert."""
    for bound, offset in (("minimum", -1), ("maximum", 1)):
        if is_number(dig(schema, bound)) and abs(schema[bound]) < 2**53:
            yield schema[bound] + offset
    yield "mcpprobe-not-a-value"
    yield {"mcpprobe": "not-a-value"}


@step(Stage.SOLO)
async def value_spoiled(server: Connection) -> list[Called]:
    varied = []
    for tool in await _variable_tools(server):
        mirrored = {path[0] for _, path in tool.mirrored()}
        candidates = (
            replace(tool, arguments={**tool.arguments, name: value})
            for name, schema in as_object(dig(tool.definition, "inputSchema", "properties")).items()
            if name in tool.arguments and name not in mirrored
            for value in _bad_values(schema)
        )
        if not _breaks_schema(tool) and (spoiled := next(filter(_breaks_schema, candidates), None)):
            varied.append(spoiled)
    return await for_each(varied, lambda tool: use(server, tool))


@probe(
    "tools.input-validated",
    MUST,
    version=2,
    spec="server/tools#security-considerations",
    needs="call",
    stage=Stage.SOLO,
    answers=Answers("tool", missing="required argument", says="isError|error|validate"),
    fix=Fix(
        "Validate the arguments against inputSchema before the tool runs, or take an argument "
        "out of required if the tool can do without it.",
        why="Models do leave arguments out, and the tool then acts on a guess.",
        python="In 1.x, leave validate_input=True on call_tool() of the low-level Server.",
    ),
)
async def input_validated(server: Connection) -> Finding:
    """A call that leaves out a required argument ends in an error, or in a result with isError."""
    checks = [
        check(called.last, not called.succeeded, "it succeeded", called.tool.name)
        for called in await server.once(required_left_out)
        if called.result is not None or called.last.is_error
    ]
    return tally("call without a required argument", checks)


@probe(
    "tools.invalid-arguments-is-error",
    SHOULD,
    spec=_ERRORS,
    since="2025-11-25",
    needs="call",
    stage=Stage.SOLO,
    answers=Answers(
        "tool",
        invalid="argument|value|input|date",
        missing="argument",
        unless="prompt|header|_meta",
        outcome="tool-error",
        says="self-correct",
    ),
    fix=Fix(
        'Answer an unacceptable argument with a result that has "isError": true and says '
        "which argument is wrong and why.",
        why="The model can read such a result and correct its call.",
    ),
)
async def invalid_arguments(server: Connection) -> Finding:
    """An unacceptable argument is reported in a result with isError, where the model can read
    it."""
    checks = [
        check(c.last, dig(c.result, "isError") is True, f"it got {describe(c.last)}", c.tool.name)
        for c in await server.once(value_spoiled)
        # The schema of the modern era lists invalid arguments under -32602 as well.
        if not (server.modern and c.last.code == names.INVALID_PARAMS)
    ]
    return expect.tally_conclusive("call with an unacceptable value", checks, expect.inconclusive)


@probe(
    "tools.execution-error-in-result",
    SHOULD,
    spec="schema#calltoolresult",
    needs="fixture",
    stage=Stage.SOLO,
    answers=Answers(
        (
            "tool",
            "API fails|upstream fails|database fails|logic fails|execution fails|"
            "handler throws|tool fails|tool throws|raises|is down|times out|"
            "business logic|rate limit|outage|execution error|execution failure",
        ),
        unless="task",
        outcome="tool-error",
    ),
    fix=Fix(
        'Catch failures inside the tool, and return a result with "isError": true and a text '
        "block that says what went wrong.",
        why="The model can read such a result and try something else.",
        python="In 2.x, raise ToolError in the tool; an MCPError becomes a JSON-RPC error.",
    ),
)
async def execution_error(server: Connection) -> Finding:
    """A failure inside a tool is reported in a result with isError, not as a JSON-RPC error."""
    if not server.traits.fixture and server.traits.calls:
        for called in await server.once(plain_calls):
            if dig(called.result, "isError") is True and called.tool.definition:
                return supported(describe(called.last), called.last)
    reply = await call_fixture(server, "fail")
    return verdict(reply.is_tool_error, describe(reply), reply)
