"""How a client answers what a server asks of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcpprobe.probes.client.mrtr import retries
from mcpprobe.probes.client.registry import HANDSHAKE_ERA, rule
from mcpprobe.probes.client.tasks import tasks
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic, ScenarioRun
from mcpprobe.probes.kit.expect import first_problem, member_problem
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, absent, check, supported
from mcpprobe.probes.kit.registry import MAY, MUST, SHOULD, Fix
from mcpprobe.spec import names
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.frames import Message
from mcpprobe.wire.values import Object, as_list, as_object, dig, is_integer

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


def _results(traffic: ClientTraffic, method: str) -> Iterator[tuple[Object, Any, ClientExchange]]:
    """The params of each question of one kind and the client's answer, however it was asked."""
    for question in _questions(traffic, method):
        if question.answer and question.answer.is_result:
            yield question.asked.params, question.answer.body["result"], question.exchange
    rounds = [(as_object(asks.result.get("inputRequests")), to) for asks, to in retries(traffic)]
    for _, _, later in tasks(traffic):
        asked = {k: v for e in later for k, v in as_object(e.result.get("inputRequests")).items()}
        rounds += [(asked, exchange) for exchange in later]
    for asked, exchange in rounds:
        for key, result in as_object(exchange.params.get("inputResponses")).items():
            if dig(asked, key, "method") == method:
                yield as_object(asked[key].get("params")), result, exchange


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
    for _, result, exchange in _results(traffic, "elicitation/create"):
        known = dig(result, "action") in ("accept", "decline", "cancel")
        yield check(
            exchange, known, member_problem(result, "action", str) or "it is another action"
        )


def _forms(traffic: ClientTraffic) -> Iterator[tuple[Object, Object, ClientExchange]]:
    """The schema and the content of each form that the client accepted."""
    for params, result, exchange in _results(traffic, "elicitation/create"):
        schema = as_object(params.get("requestedSchema"))
        if schema and dig(result, "action") == "accept":
            yield schema, as_object(result.get("content")), exchange


def _fits(value: Any, field: Any) -> bool:
    kinds = {
        "string": isinstance(value, str),
        "boolean": isinstance(value, bool),
        "integer": is_integer(value),
        "number": type(value) in (int, float),
        "array": isinstance(value, list),
    }
    choices = as_list(dig(field, "enum")) or [value]
    return kinds.get(str(dig(field, "type")), True) and value in choices


@rule(
    "client.elicitation-content",
    SHOULD,
    spec="client/elicitation#form-mode-security",
    formerly={"2025-06-18": "client/elicitation#security-considerations"},
    since="2025-06-18",
    of="accepted form",
    scenario="server-requests",
    fix=Fix(
        "Validate content against requestedSchema before you accept a form.",
        why="The server may refuse an answer that does not fit what it asked.",
    ),
)
def elicitation_content(traffic: ClientTraffic) -> Iterator[Check]:
    """The content of a form that a client accepts has each required field, and values of the types
    and choices that were asked for."""
    for schema, content, exchange in _forms(traffic):
        fields = as_object(schema.get("properties"))
        if any(str(name) not in content for name in as_list(schema.get("required"))):
            yield Check(exchange, "a required field is missing")
        elif content:
            wrong = [name for name, value in content.items() if not _fits(value, fields.get(name))]
            yield check(exchange, not wrong, "a value does not fit its field", *wrong[:1])


@rule(
    "client.elicitation-defaults",
    MAY,
    spec="client/elicitation#requested-schema",
    since="2025-11-25",
    scenario="server-requests",
    staged=True,
)
def elicitation_defaults(traffic: ClientTraffic) -> Finding:
    """A client fills a form's fields with their defaults, so that an accepted form has them."""
    for schema, content, exchange in _forms(traffic):
        fields = as_object(schema.get("properties"))
        preset = {name: field["default"] for name, field in fields.items() if "default" in field}
        if left_out := len(preset.keys() - content.keys()):
            return absent(f"it left out {left_out} of {len(preset)} defaults", exchange)
        if any(content[name] != default for name, default in preset.items()):
            raise Untestable("the form was filled in with other values than its defaults")
        return supported("it sent every default", exchange)
    raise Untestable("the client accepted no form")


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
    for _, result, exchange in _results(traffic, "roots/list"):
        uris = (dig(root, "uri") for root in as_list(dig(result, "roots")))
        are_files = all(isinstance(uri, str) and uri.startswith("file://") for uri in uris)
        problem = None if are_files else "a root has no file:// URI"
        yield Check(exchange, first_problem(member_problem(result, "roots", list), problem))
