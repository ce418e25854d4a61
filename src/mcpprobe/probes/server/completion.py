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
from mcpprobe.probes.steps.content import uri_templates
from mcpprobe.probes.steps.listing import entries_of, listed_prompts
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


async def _real_params(server: Connection) -> list[Object]:
    """For an argument of a prompt and for one of a template, where the server lists any."""
    of_prompts = [
        _params({"type": "ref/prompt", "name": prompt["name"]}, argument["name"])
        for prompt in await entries_of(server, listed_prompts)
        for argument in as_list(prompt.get("arguments"))
        if isinstance(prompt.get("name"), str) and isinstance(dig(argument, "name"), str)
    ]
    of_templates = [
        _params({"type": "ref/resource", "uri": template}, variable[1])
        for template in await uri_templates(server)
        if (variable := re.search(r"\{\W?(\w+)", template))
    ]
    return of_prompts[:1] + of_templates[:1]


@step(Stage.UNUSUAL)
async def completed(server: Connection) -> tuple[list[Exchange], bool]:
    """The replies, and whether the arguments were real ones."""
    real, replies = await _real_params(server), []
    for params in real or [_made_up_params()]:
        replies.append(await server.request(_METHOD, params, provokes=True))
        if replies[-1].code == names.METHOD_NOT_FOUND or replies[-1].failure:
            break
    return replies, bool(real)


def _offering(replies: list[Exchange]) -> Exchange | None:
    return next((r for r in replies if as_list(dig(r.result, "completion", "values"))), None)


@probe(
    "completion.capability-declared",
    MUST,
    version=2,
    spec=f"{_PAGE}#capabilities",
    since="2025-03-26",
    stage=Stage.UNUSUAL,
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
    replies, _ = await server.once(completed)
    if (reply := _offering(replies)) is None:
        raise Untestable("the server neither declares nor offers completions")
    return violated(
        "it offers values, but capabilities.completions is missing", reply, server.opening
    )


@probe(
    "completion.result",
    MUST,
    version=2,
    spec=f"{_PAGE}#completeresult",
    capability=_COMPLETIONS,
    stage=Stage.UNUSUAL,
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
    replies, real = await server.once(completed)
    parts = {
        str(dig(reply.request.params, "ref", "type")): _well_formed(server, reply)
        for reply in replies
        if reply.is_complete
    }
    if parts:
        return combine(parts)
    if not real or not declares(server.capabilities, "completions"):
        raise Untestable("the server completes no listed argument")
    return unknown(f"completing a listed argument got {describe(replies[0])}", replies[0])


def _well_formed(server: Connection, reply: Exchange) -> Finding:
    problems = result_problems(server.revision, _METHOD, reply.result)
    problem = next((str(p) for p in problems if p.path[:1] == ("completion",)), None)
    count = len(as_list(dig(reply.result, "completion", "values")))
    return verdict(not problem and count <= 100, problem or f"it has {count} values", reply)


@probe(
    "completion.unsupported-32601",
    SHOULD,
    spec=f"{_PAGE}#error-handling",
    since="2025-03-26",
    stage=Stage.UNUSUAL,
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
    replies, _ = await server.once(completed)
    if _offering(replies):
        raise Untestable("the server does offer completions; see completion.capability-declared")
    return expect.error(replies[0], names.METHOD_NOT_FOUND)


@probe(
    "completion.invalid-params",
    SHOULD,
    version=2,
    spec=f"{_PAGE}#error-handling",
    since="2025-03-26",
    capability=_COMPLETIONS,
    stage=Stage.UNUSUAL,
    answers=Answers("completion|completing", unknown="prompt", codes=(-32602,)),
    fix=Fix(
        "Answer completion/complete with error -32602 when the prompt is unknown or argument "
        "is missing.",
        why="The client can then tell its own mistake from having no suggestions.",
    ),
)
async def invalid_params(server: Connection) -> Finding:
    """Completing for an unknown prompt, or without an argument, gets error -32602."""
    controls, real = await server.once(completed)
    ref = dig(controls[0].request.params, "ref")
    cases = {"an unknown prompt": _made_up_params(), "no argument": {"ref": ref}}
    parts = {}
    for label, params in cases.items():
        reply = await server.request(_METHOD, params, provokes=True)
        finding = expect.error(reply, names.INVALID_PARAMS)
        parts[label] = expect.unless_refused_anyway(finding, *controls * real)
    return combine(parts)
