"""Multi round-trip requests."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.expect import first_problem
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    check,
    supported,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.formats import from_base64
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, Where, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import (
    CALLS,
    NEEDS_VARYING,
    Tool,
    barely_capable_calls,
    capable,
    capable_calls,
    needs_input,
    with_input,
)
from mcpprobe.probes.steps.content import SURVEY
from mcpprobe.probes.steps.polling import INVENTED_KEY
from mcpprobe.session.answers import CAPABILITY, ELICIT, answers_to
from mcpprobe.spec.names import MISSING_CAPABILITY
from mcpprobe.spec.schemas.messages import message_problems, result_problems
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.frames import decode
from mcpprobe.wire.quoting import error_words
from mcpprobe.wire.replies import describe
from mcpprobe.wire.request import Request
from mcpprobe.wire.values import Object, as_object, dig

_PAGE = "basic/patterns/mrtr"
_REQUIREMENTS = f"{_PAGE}#server-requirements-basic-workflow"
_ERRORS = f"{_PAGE}#error-handling"
_WHEN_ASKED = Where(since="2026-07-28", needs="fixture", after=CALLS)
_MAY_ASK = ("tools/call", "prompts/get", "resources/read")
_URL_SAFE = str.maketrans("-_", "+/")
_THREE_SPACES = "ICAg"  # one whole group of Base64, so what follows it decodes as before


@rule(
    "mrtr.supported-methods-only",
    MUST,
    spec=f"{_PAGE}#supported-requests",
    since="2026-07-28",
    of="result of another method",
    after=SURVEY,
    tap="any-traffic",
    answers=Answers(
        (
            "input_required|InputRequiredResult",
            "which requests|which methods|which request|tools/list",
        ),
        names="tools/call|prompts/get|resources/read",
        never="tools/list|any request|server/discover",
    ),
    fix=Fix(
        "Return input_required only from tools/call, prompts/get and resources/read.",
        why="A client is not prepared to retry any other method with input.",
    ),
)
def supported_methods_only(traffic: Traffic) -> Iterator[Check]:
    """Only a call, a prompt or a read is answered with input_required."""
    for exchange in traffic.results():
        if exchange.method not in _MAY_ASK:
            yield check(exchange, not needs_input(exchange), f"{exchange.method} asked for input")


@rule(
    "mrtr.result-shape",
    MUST,
    version=2,
    spec=_REQUIREMENTS,
    of="input_required result",
    tap="any-traffic",
    answers=Answers(
        (
            "input_required|InputRequiredResult|needs input|needs confirmation|more input",
            "contain|include|carry|return|field",
        ),
        unless="task|retry",
        outcome="input-required",
        names="inputRequests|requestState",
        says="at least one",
    ),
    fix=Fix(
        "Put inputRequests, a requestState string or both in every input_required result.",
        why="With neither, the client has nothing to add to its retry.",
    ),
    **_WHEN_ASKED,
)
def result_shape(traffic: Traffic) -> Iterator[Check]:
    """An input_required result has a request in inputRequests, a requestState string, or both."""
    for exchange in filter(needs_input, traffic.results()):
        result = exchange.result
        is_hollow = "requestState" not in result and result.get("inputRequests", {}) == {}
        problem = expect.member_problem(result, "requestState", str, optional=True)
        yield Check(exchange, "it has neither a request nor a state" if is_hollow else problem)


def _repeats_a_key(exchange: Exchange) -> bool:
    """Parsing keeps only the last of two equal keys, so this reads the bytes again."""
    repeated = []

    def members(pairs: list[tuple[str, Any]]) -> Object:
        if len(merged := dict(pairs)) < len(pairs):
            repeated.append(merged)
        return merged

    assert exchange.response is not None
    text = exchange.response.frame.raw.decode("utf-8-sig", "replace")
    requests = dig(json.loads(text, object_pairs_hook=members), "result", "inputRequests")
    return any(requests is merged for merged in repeated)


@rule(
    "mrtr.input-request-types",
    MUST,
    spec=_REQUIREMENTS,
    of="result with inputRequests",
    tap="any-traffic",
    answers=Answers(
        ("inputRequests", "kind|type|contain|which requests"),
        names="elicitation/create|sampling/createMessage|roots/list",
        says="elicitation|sampling|roots",
        never="tools/call|ping",
    ),
    members=("inputRequests",),
    fix=Fix(
        "Make inputRequests an object with unique keys, each holding the method and params of "
        "elicitation/create, sampling/createMessage or roots/list.",
        why="The client knows how to answer only those three.",
    ),
    **_WHEN_ASKED,
)
def input_request_types(traffic: Traffic) -> Iterator[Check]:
    """inputRequests maps unique keys to well-formed elicitation, sampling or roots requests."""

    def problem_of(request: Any) -> str | None:
        method = dig(request, "method")
        if not isinstance(method, str) or method not in CAPABILITY:
            return "a request has another method"
        problems = message_problems(traffic.revision, method, request.get("params"))
        return f"{method}: {problems[0]}" if problems else None

    for exchange in filter(needs_input, traffic.results()):
        if "inputRequests" in exchange.result:
            yield Check(
                exchange,
                first_problem(
                    expect.member_problem(exchange.result, "inputRequests", dict),
                    "a key is used twice" if _repeats_a_key(exchange) else None,
                    *map(problem_of, as_object(exchange.result["inputRequests"]).values()),
                ),
            )


@rule(
    "mrtr.declared-capabilities-only",
    MUST,
    version=2,
    spec=_REQUIREMENTS,
    of="call that needed input",
    tap="any-traffic",
    answers=Answers(
        "inputRequests|input_required",
        undeclared="capability|elicitation|sampling|roots",
        says="not include|not send|not ask|-32021",
        never="anyway",
    ),
    fix=Fix(
        "Check the client capabilities in the request's _meta before adding to inputRequests. "
        "Answer error -32021 if you cannot do without one.",
        why="A client cannot give a kind of input that it lacks.",
    ),
    **_WHEN_ASKED | {"needs": "call", "after": [*CALLS, barely_capable_calls]},
)
def declared_capabilities_only(traffic: Traffic) -> Iterator[Check]:
    """The server asks for no kind of input that the request did not declare."""
    for exchange in traffic.sent(*_MAY_ASK):
        if needs_input(exchange) or exchange.code == MISSING_CAPABILITY:
            asked = [dig(r, "method") for r in exchange.input_requests.values()]
            undeclared = [
                m for m in CAPABILITY if m in asked and CAPABILITY[m] not in exchange.declared
            ]
            yield check(exchange, not undeclared, f"it asked for {' and '.join(undeclared)}")


@step(Stage.CAPABLE)
async def asking_tool(server: Connection) -> Tool:
    for called in await server.once(capable_calls):
        asked = called.first.input_requests
        if needs_input(called.first) and asked and len(answers_to(asked, None)) == len(asked):
            return called.tool
    raise Untestable("no named tool asks for input")


async def retried(
    server: Connection, change: Callable[[Request], Request], alters_state: bool = False
) -> tuple[Exchange, Exchange]:
    """A new first round, since a state may be good for one use, and its altered retry.

    The retry always declines, so that nothing comes of it that the user did not ask for.
    """
    if not server.traits.fixture and not server.traits.calls:
        raise Untestable("it takes a fixture, or a --call of a tool that asks for input")
    request = (await server.once(asking_tool)).request()
    if alters_state and not server.traits.vary_arguments:
        raise Untestable(NEEDS_VARYING)
    client = capable(server)
    interim = await client.send(request)
    if not needs_input(interim):
        raise Untestable("the tool did not ask for input again")
    if alters_state and not dig(interim.result, "requestState"):
        raise Untestable("the server keeps no requestState")
    declined = answers_to(interim.result.get("inputRequests"), None)
    return await client.send(change(with_input(request, interim, declined))), interim


def _with(**params: Callable[[Any], Any]) -> Callable[[Request], Request]:
    def change(request: Request) -> Request:
        given = as_object(request.params)
        return replace(
            request, params=given | {key: alter(given.get(key)) for key, alter in params.items()}
        )

    return change


@step(Stage.CAPABLE)
async def declined(server: Connection) -> tuple[Exchange, Exchange]:
    return await retried(server, lambda request: request)


def _is_refusal(reply: Exchange) -> bool:
    return reply.is_error or reply.is_tool_error


async def _is_for_the_change(server: Connection, reply: Exchange) -> bool:
    """A tool may answer a declined retry with an error too, and then only its words differ."""
    control, _ = await server.once(declined)
    return not expect.alike(reply, control) or error_words(reply) != error_words(control)


async def state_is_refused(
    server: Connection, reply: Exchange, interim: Exchange, matters: bool
) -> Finding:
    if doubt := expect.inconclusive(reply):
        return doubt
    if _is_refusal(reply):
        if await _is_for_the_change(server, reply):
            return supported(describe(reply), reply, interim)
        if not matters:
            return unknown(f"an unchanged retry gets {describe(reply)} as well", reply, interim)
    elif needs_input(reply):
        return unknown("it asked again, and may have set the state aside", reply, interim)
    if matters:
        return violated(f"it was accepted: {describe(reply)}", reply, interim)
    return unknown("it was not refused, which is allowed if nothing depends on it", reply, interim)


def _tampered(state: Any) -> str:
    """Any JSON in it, bare or in Base64, only gains spaces before it. Garbled, it would be refused
    even if nothing protected it."""
    text, middle = str(state), len(str(state)) // 2
    if isinstance(decode(text.encode(errors="replace")).value, dict):
        return f" {text}"
    for part in text.split("."):
        if isinstance(decode(from_base64(part.translate(_URL_SAFE)) or b"").value, dict):
            return text.replace(part, _THREE_SPACES + part, 1)
    return text[:middle] + ("A" if text[middle] != "A" else "B") + text[middle + 1 :]


@step(Stage.CAPABLE)
async def tampered(server: Connection) -> Finding:
    """Only on a fixture is it known that the state matters."""
    reply, interim = await retried(server, _with(requestState=_tampered), True)
    return await state_is_refused(server, reply, interim, server.traits.fixture)


async def state_matters(server: Connection) -> bool:
    """A server that protects its state has shown that something depends on it."""
    return server.traits.fixture or (await server.once(tampered)).status.passed


@probe(
    "mrtr.state-integrity",
    MUST,
    version=2,
    spec=_REQUIREMENTS,
    stage=Stage.CAPABLE,
    answers=Answers(
        ("requestState", "alter|tamper|modify|protect|integrity|trust|forge"),
        says="HMAC|AEAD|integrity|sign|reject|attacker-controlled|verify",
        never="Base64|trust",
    ),
    exposes=True,
    fix=Fix(
        "Sign or encrypt requestState with a key that only the server has, and refuse one "
        "that fails the check.",
        why="The state passes through the client, which can change it.",
        python="In 2.x, MCPServer seals the state by itself. With several workers, pass "
        "request_state_security=RequestStateSecurity(keys=[...]).",
        typescript="In 2.x, make the state with mint() of createRequestStateCodec({ key }), "
        "and pass the codec's verify as requestState.verify in the server's "
        "options.",
    ),
    **_WHEN_ASKED,
)
async def state_integrity(server: Connection) -> Finding:
    """A requestState that was altered is refused."""
    return await server.once(tampered)


@probe(
    "mrtr.state-binding",
    SHOULD,
    version=2,
    spec=_REQUIREMENTS,
    stage=Stage.CAPABLE,
    answers=Answers(
        (
            "requestState",
            "replay|another request|different request|reuse",
        ),
        outcome="refused",
        says="bind|principal|expiry",
    ),
    fix=Fix(
        "Put the method, the name and a digest of the arguments inside the signed "
        "requestState, and refuse a retry that differs.",
        why="Otherwise a confirmation for one call can be replayed on another.",
    ),
    **_WHEN_ASKED,
)
async def state_binding(server: Connection) -> Finding:
    """A requestState is refused on a request other than the one that it was issued for."""
    other = _with(arguments=lambda arguments: {**arguments, "mcpprobe": "another request"})
    reply, interim = await retried(server, other, True)
    if _is_refusal(reply):  # perhaps for the added argument
        control = await capable(server).send(other(interim.request))
        if not needs_input(control):
            reason = f"the other request gets {describe(control)} without any state"
            return unknown(reason, reply, control)
    return await state_is_refused(server, reply, interim, await state_matters(server))


@probe(
    "mrtr.missing-input-asked-again",
    SHOULD,
    spec=_ERRORS,
    stage=Stage.CAPABLE,
    answers=Answers(
        "retry|retries",
        missing="answer|inputResponses|information",
        outcome="input-required",
        says="again",
    ),
    fix=Fix(
        "Return input_required again for an answer that is still missing, in place of an error.",
        why="The client can then finish the call without starting over.",
    ),
    **_WHEN_ASKED,
)
async def missing_input(server: Connection) -> Finding:
    """A retry that lacks a needed answer is asked for it again, not refused."""
    reply, interim = await retried(server, _with(inputResponses=lambda _: {}))
    if needs_input(reply):
        return supported("it was asked again", reply, interim)
    if reply.is_result and not reply.is_tool_error:
        raise Untestable("the tool does without the answer")
    return expect.inconclusive(reply) or violated(describe(reply), reply, interim)


@probe(
    "mrtr.extra-input-ignored",
    SHOULD,
    spec=_ERRORS,
    stage=Stage.CAPABLE,
    answers=Answers(
        ("inputResponses|retry", "extra|unexpected|unrecognized|not asked"),
        unless="task",
        outcome="ignored",
    ),
    fix=Fix(
        "Read only the keys of inputResponses that you asked for, and ignore the rest.",
        why="A client may send answers left over from an earlier round.",
    ),
    **_WHEN_ASKED,
)
async def extra_input(server: Connection) -> Finding:
    """An answer that was not asked for makes no difference."""
    control, _ = await server.once(declined)
    extra = _with(inputResponses=lambda given: {**given, INVENTED_KEY: {"action": "decline"}})
    reply, _ = await retried(server, extra)
    alike = describe(reply) == describe(control) and needs_input(reply) == needs_input(control)
    observed = f"{describe(reply)}, {'as' if alike else 'unlike'} the retry without it"
    return (
        expect.outage(control)
        or expect.inconclusive(reply)
        or verdict(alike, observed, reply, control)
    )


@probe(
    "mrtr.invalid-input-error",
    SHOULD,
    version=2,
    spec=_ERRORS,
    stage=Stage.CAPABLE,
    answers=Answers(invalid="inputResponses", outcome="error"),
    fix=Fix(
        "Answer error -32602 when inputResponses is not an object.",
        why="Asking again would hide the client's mistake and may loop.",
    ),
    **_WHEN_ASKED,
)
async def invalid_input(server: Connection) -> Finding:
    """inputResponses that is not an object gets a JSON-RPC error."""
    reply, _ = await retried(server, _with(inputResponses=lambda _: 7))
    if reply.is_error and not await _is_for_the_change(server, reply):
        return unknown(f"a well-formed retry gets {describe(reply)} as well", reply)
    return expect.error(reply)


@probe(
    "elicitation.decline-handled",
    MUST,
    spec="client/elicitation#error-handling",
    stage=Stage.CAPABLE,
    fix=Fix(
        "Check action before reading the answer's content, and return a normal result or an "
        "error for decline and cancel.",
        why="The user may always refuse, and the call still has to end.",
    ),
    **_WHEN_ASKED,
)
async def decline_handled(server: Connection) -> Finding:
    """The server copes with a declined elicitation, in any well-formed way."""
    reply, interim = await server.once(declined)
    if ELICIT not in [dig(r, "method") for r in interim.input_requests.values()]:
        raise Untestable("the tool asks for input, but not by elicitation")
    if reply.response is None:
        return expect.inconclusive(reply) or violated(describe(reply), reply, interim)
    problems = (
        result_problems(server.revision, "tools/call", reply.result) if reply.is_result else []
    )
    broken = next((str(p) for p in problems if p.path[:1] in ((), ("content",))), None)
    return verdict(not broken, broken or describe(reply), reply, interim)
