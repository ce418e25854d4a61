"""Completion of prompt and template arguments."""

import re

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import (
    Finding,
    Untestable,
    combine,
    supported,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe
from mcpprobe.probes.steps.listing import entries_of, listed_prompts, listed_templates
from mcpprobe.probes.steps.opening import require_declaration
from mcpprobe.spec import names
from mcpprobe.spec.schemas.messages import result_problems
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import describe
from mcpprobe.wire.request import made_up
from mcpprobe.wire.values import Object, as_list, declares, dig

_PAGE = "server/utilities/completion"
_METHOD = "completion/complete"
_COMPLETIONS = "completions"


def _params(ref: Object, argument: str) -> Object:
    return {"ref": ref, "argument": {"name": argument, "value": ""}}


def _made_up_params() -> Object:
    return _params({"type": "ref/prompt", "name": made_up("prompt")}, "argument")


async def _real_params(server: Connection) -> Object | None:
    for prompt in await entries_of(server, listed_prompts):
        for argument in as_list(prompt.get("arguments")):
            if isinstance(prompt.get("name"), str) and isinstance(dig(argument, "name"), str):
                return _params({"type": "ref/prompt", "name": prompt["name"]}, argument["name"])
    for template in await entries_of(server, listed_templates):
        if variable := re.search(r"\{\W?(\w+)", str(template.get("uriTemplate"))):
            return _params({"type": "ref/resource", "uri": template["uriTemplate"]}, variable[1])
    return None


@step(Stage.DISRUPTIVE)
async def completed(server: Connection) -> tuple[Exchange, bool]:
    """The reply, and whether the argument was a real one."""
    params = await _real_params(server)
    return await server.request(_METHOD, params or _made_up_params(), provokes=True), bool(params)


@probe(
    "completion.capability-declared",
    MUST,
    spec=f"{_PAGE}#capabilities",
    since="2025-03-26",
    stage=Stage.DISRUPTIVE,
    answers=Answers(("completion|autocomplete", "capability"), names="completions"),
    fix=Fix(
        'Add "completions": {} to the server\'s capabilities.',
        why="A client asks for completions only when they are declared.",
    ),
)
async def capability_declared(server: Connection) -> Finding:
    """A server that completes arguments declares the completions capability."""
    require_declaration(server.opening)
    if declares(server.capabilities, "completions"):
        return supported("capabilities.completions is declared", server.opening)
    reply, _ = await server.once(completed)
    if not as_list(dig(reply.result, "completion", "values")):
        raise Untestable("the server neither declares nor offers completions")
    return violated(
        "it offers values, but capabilities.completions is missing", reply, server.opening
    )


@probe(
    "completion.result",
    MUST,
    spec=f"{_PAGE}#completeresult",
    capability=_COMPLETIONS,
    stage=Stage.DISRUPTIVE,
    answers=Answers(
        ("completion|autocomplete", "how many|maximum|at most|values|result"),
        unless="sampling",
        names="values|total|hasMore",
        says="100",
        never="nextCursor|cursor|unlimited",
    ),
    members=("completion",),
    fix=Fix(
        "Return completion.values as an array of at most 100 strings. If you send total and "
        "hasMore, make them an integer and a boolean.",
        why="The client shows these values while the user types.",
    ),
)
async def completion_result(server: Connection) -> Finding:
    """A completion has at most 100 string values, and an integer total and boolean hasMore if
    any."""
    reply, real = await server.once(completed)
    if not reply.is_complete:
        if not real or not declares(server.capabilities, "completions"):
            raise Untestable("the server completes no listed argument")
        return unknown(f"completing a listed argument got {describe(reply)}", reply)
    problems = result_problems(server.revision, _METHOD, reply.result)
    problem = next((str(p) for p in problems if p.path[:1] == ("completion",)), None)
    count = len(as_list(dig(reply.result, "completion", "values")))
    return verdict(not problem and count <= 100, problem or f"it has {count} values", reply)


@probe(
    "completion.unsupported-32601",
    SHOULD,
    spec=f"{_PAGE}#error-handling",
    since="2025-03-26",
    stage=Stage.DISRUPTIVE,
    fixture="apps",
    answers=Answers(
        "completion", undeclared="completions|capability", missing="completions", codes=(-32601,)
    ),
    fix=Fix(
        "Answer completion/complete with error -32601 if you offer no completions.",
        why="It tells the client to stop asking.",
    ),
)
async def unsupported(server: Connection) -> Finding:
    """A server without completions answers `completion/complete` with error -32601."""
    require_declaration(server.opening)
    if declares(server.capabilities, "completions"):
        raise Untestable("it binds only a server that declares no completions")
    reply, _ = await server.once(completed)
    if as_list(dig(reply.result, "completion", "values")):
        raise Untestable("the server does offer completions; see completion.capability-declared")
    return expect.error(reply, names.METHOD_NOT_FOUND)


@probe(
    "completion.invalid-params",
    SHOULD,
    spec=f"{_PAGE}#error-handling",
    since="2025-03-26",
    capability=_COMPLETIONS,
    stage=Stage.DISRUPTIVE,
    answers=Answers("completion|completing", unknown="prompt", codes=(-32602,)),
    fix=Fix(
        "Answer completion/complete with error -32602 when the prompt is unknown or argument "
        "is missing.",
        why="The client can then tell its own mistake from having no suggestions.",
    ),
)
async def invalid_params(server: Connection) -> Finding:
    """Completing for an unknown prompt, or without an argument, gets error -32602."""
    ref = (await _real_params(server) or _made_up_params())["ref"]
    cases = {"an unknown prompt": _made_up_params(), "no argument": {"ref": ref}}
    replies = {
        k: await server.request(_METHOD, params, provokes=True) for k, params in cases.items()
    }
    return combine({k: expect.error(reply, names.INVALID_PARAMS) for k, reply in replies.items()})
