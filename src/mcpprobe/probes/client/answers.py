"""How a client answers what a server asks of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcpprobe.probes.client.mrtr import retries
from mcpprobe.probes.client.registry import HANDSHAKE_ERA, rule
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic, ScenarioRun
from mcpprobe.probes.kit.expect import first_problem, member_problem
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix
from mcpprobe.spec import names
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.frames import Message
from mcpprobe.wire.values import as_list, as_object, dig, is_integer

UNKNOWN_METHOD = "mcpprobe/unknown-method"


@dataclass(frozen=True)
class _Question:
    scenario_run: ScenarioRun
    asked: Message
    stream: ClientExchange  # on whose reply it came
    answer: Message | None
    exchange: ClientExchange  # the answer's, or else the stream's


def _key(exchange: ClientExchange, message: Message) -> tuple[object, str]:
    return exchange.session, repr(int(message.id) if is_integer(message.id) else message.id)


def _questions(traffic: ClientTraffic, *methods: str) -> Iterator[_Question]:
    answers = {_key(t, m): (m, t) for m, t in traffic.messages() if m.is_response}
    for scenario_run, stream in traffic.by_scenario_run():
        for asked in stream.messages:
            if asked.is_request and (not methods or asked.method in methods):
                answer, exchange = answers.get(_key(stream, asked), (None, stream))
                yield _Question(scenario_run, asked, stream, answer, exchange)


@rule(
    "client.response-id",
    MUST,
    spec="basic/index#responses",
    of="response",
    scenario="server-requests",
    fix=Fix(
        "Copy the id of the server's request into your response with its type unchanged, and "
        "never answer a notification.",
        why="The server otherwise goes on waiting for its answer.",
    ),
    **HANDSHAKE_ERA,
)
def response_id(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's response has the id of a request from the server. A notification gets none."""
    asked = {_key(question.stream, question.asked) for question in _questions(traffic)}
    for message, exchange in traffic.messages():
        unreadable = message.id is None and message.code in (
            names.PARSE_ERROR,
            names.INVALID_REQUEST,
        )
        if message.is_response and not unreadable and exchange.in_whole_session:
            yield check(exchange, _key(exchange, message) in asked, "its id is that of no request")


@rule(
    "client.ping-answered",
    MUST,
    spec="basic/utilities/ping#behavior-requirements",
    of="ping",
    scenario="server-requests",
    answers=Answers("ping", outcome="empty", never="pong|timestamp"),
    fix=Fix(
        'Answer the server\'s ping with "result": {}, also while one of your own requests is '
        "waiting.",
        why="A server may close a connection whose pings fail.",
    ),
    **HANDSHAKE_ERA,
)
def ping_answered(traffic: ClientTraffic) -> Iterator[Check]:
    """A client answers the server's ping with an empty result."""
    for question in _questions(traffic, "ping"):
        if answer := question.answer:
            empty = answer.body.get("result") in ({}, {"_meta": answer.result.get("_meta")})
            problem = "its result is not empty" if answer.is_result else "it got an error"
            yield check(question.exchange, empty, problem)
        elif question.stream.response and question.scenario_run.gave_up():
            yield Check(question.exchange, "it got no response")


@rule(
    "client.unknown-method",
    SHOULD,
    spec="basic/index#messages",
    of="request for an unknown method",
    staged=True,
    scenario="server-requests",
    answers=Answers("client receives|server sends", unknown="method", codes=(-32601,)),
    fix=Fix(
        "Answer a request for a method that you do not implement with error -32601.",
        why="The server can then tell a missing feature from a failure.",
    ),
    **HANDSHAKE_ERA,
)
def unknown_method(traffic: ClientTraffic) -> Iterator[Check]:
    """A client answers a request for a method that it lacks with error -32601."""
    for question in _questions(traffic, UNKNOWN_METHOD):
        if answer := question.answer:
            got = f"error {answer.code}" if answer.code is not None else "no error code"
            yield check(question.exchange, answer.code == names.METHOD_NOT_FOUND, f"it got {got}")
        elif question.stream.response and question.scenario_run.gave_up():
            yield Check(question.exchange, "it got no response")


def _results(traffic: ClientTraffic, method: str) -> Iterator[tuple[Any, ClientExchange]]:
    """What the client answered to one kind of question, in either era."""
    for question in _questions(traffic, method):
        if question.answer and question.answer.is_result:
            yield question.answer.body["result"], question.exchange
    for interim, retry in retries(traffic):
        for key, result in as_object(retry.params.get("inputResponses")).items():
            if dig(interim.result, "inputRequests", key, "method") == method:
                yield result, retry


@rule(
    "client.elicitation-result",
    MUST,
    spec="client/elicitation#response-actions",
    since="2025-06-18",
    of="answer to an elicitation",
    scenario="server-requests",
    answers=Answers(
        ("elicitation", "action|actions|dismiss|decline"),
        names="accept|decline|cancel",
        never="reject|deny|approve|submit",
    ),
    fix=Fix(
        'Answer an elicitation with action set to "accept", "decline" or "cancel".',
        why="The server decides by that word whether to go on.",
    ),
)
def elicitation_result(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's answer to an elicitation has the action accept, decline or cancel."""
    for result, exchange in _results(traffic, "elicitation/create"):
        known = dig(result, "action") in ("accept", "decline", "cancel")
        yield check(
            exchange, known, member_problem(result, "action", str) or "it is another action"
        )


@rule(
    "client.roots-result",
    MUST,
    spec="client/roots#root",
    of="list of roots",
    scenario="server-requests",
    answers=Answers(
        ("roots|root", "URI|scheme|return"), names="file://|roots/list", never="https://"
    ),
    fix=Fix(
        "Answer roots/list with a roots array in which each uri begins with file://.",
        why="A server may reject a bare path or another scheme.",
    ),
)
def roots_result(traffic: ClientTraffic) -> Iterator[Check]:
    """A client answers `roots/list` with an array of roots, each with a file:// URI."""
    for result, exchange in _results(traffic, "roots/list"):
        uris = (dig(root, "uri") for root in as_list(dig(result, "roots")))
        are_files = all(isinstance(uri, str) and uri.startswith("file://") for uri in uris)
        problem = None if are_files else "a root has no file:// URI"
        yield Check(exchange, first_problem(member_problem(result, "roots", list), problem))
