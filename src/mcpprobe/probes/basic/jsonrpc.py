"""JSON-RPC itself: envelopes, ids and the standard errors."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from dataclasses import replace

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.expect import member_problem
from mcpprobe.probes.kit.finding import Check, Finding, check, combine, partly, tally
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import CALLS
from mcpprobe.probes.steps.opening import first_noop
from mcpprobe.session.answers import CAPABILITY
from mcpprobe.spec import names
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import AUTO, Request, notification
from mcpprobe.wire.values import Object, dig, is_integer, kind_of, same

_MESSAGES = "basic/index#messages"
_RESPONSES = "basic/index#responses"
_NOTIFICATIONS = "basic/index#notifications"
_ERRORS = "basic/index#error-responses"
_CODES = "basic/index#error-codes"
_ASKED_OF_CLIENTS = (
    *CAPABILITY,
    "ping",
    *(f"tasks/{verb}" for verb in ("get", "result", "list", "cancel")),
)


@step()
async def varied_ids(server: Connection) -> None:
    """Ids that a careless server turns into something else."""
    for id_ in ("1", 0):
        varied = replace(server.noop_request, id=id_)
        if not await _is_served(server.once(first_noop) if id_ else server.send(varied)):
            # Once more, between two with the usual ids.
            control = await server.send(server.noop_request)
            await _is_served(server.send(replace(varied, patience=1 + 4 * (control.elapsed or 0))))
            await server.send(server.noop_request)


async def _is_served(sending: Awaitable[Exchange]) -> bool:
    try:
        return (await sending).is_result
    except NoResponse as lost:
        if lost.kind is not Failure.TIMEOUT:
            raise
        return False


@step(Stage.SOLO)
async def non_ascii_id(server: Connection) -> None:
    """With the GET stream open, so that a response that goes there shows too."""
    await server.listener()
    await server.send(replace(server.noop_request, id="probe-é-世界"))


@step(Stage.UNUSUAL)
async def unknown_method(server: Connection) -> Exchange:
    return await server.request("mcpprobe/unknown-method", provokes=True)


@step(Stage.DISRUPTIVE)
async def unknown_notification(server: Connection) -> Exchange:
    sent = await server.send(notification("notifications/mcpprobe/unknown"))
    with suppress(NoResponse):  # a server that this kills has not answered it either
        await server.settle()
    return sent


@step(Stage.DISRUPTIVE)
async def truncated_json(server: Connection) -> Exchange:
    body = (
        b'{"jsonrpc":"2.0","method":"' + str(server.noop_request.method).encode() + b'","params":{'
    )
    return await server.send(
        Request(server.noop_request.method, body=body, provokes=True, malformed=True)
    )


@rule(
    "jsonrpc.version-field",
    MUST,
    version=2,
    spec=_MESSAGES,
    after=[unknown_method],
    tap="any-traffic",
    answers=Answers(
        "jsonrpc field|jsonrpc member|message format|wire format|RPC version",
        says="2.0",
        never="1.0|gRPC|REST|SOAP|GraphQL|XML",
    ),
    members=("jsonrpc",),
    fix=Fix(
        'Add "jsonrpc": "2.0" to every message, errors and notifications included.',
        why="A client may discard a message that lacks it.",
    ),
)
def version_field(traffic: Traffic) -> Iterator[Check]:
    """Every message has "jsonrpc": "2.0"."""
    for message, exchange in traffic.messages:
        problem = member_problem(message.body, "jsonrpc", str) or 'jsonrpc is not "2.0"'
        yield check(exchange, message.body.get("jsonrpc") == "2.0", problem)
    # On stdout such an object may be a line of a log. An event stream has no logs.
    for exchange in traffic.exchanges:
        for frame in exchange.frames if exchange.is_stream else ():
            if not frame.messages and isinstance(dig(frame.value, "method"), str):
                yield Check(exchange, "jsonrpc is missing")


def _turned_away(traffic: Traffic) -> Iterator[Check]:
    """Each id that twice kept a request from being served, while the usual ids did not."""
    plain = [
        exchange
        for exchange in traffic.exchanges
        if exchange.request == Request(exchange.method, provokes=True) and exchange.is_result
    ]
    attempts = defaultdict(list)
    for exchange in traffic.exchanges:
        if exchange.ids and exchange.request.id is not AUTO and not exchange.request.params:
            attempts[repr(exchange.request.id)].append(exchange)
    for id_, tried in attempts.items():
        last = tried[-1]
        controlled = any(e.method == last.method and e.order > last.order for e in plain)
        failed = all(
            e.failure is Failure.TIMEOUT or not (e.failure or e.is_result or expect.outage(e))
            for e in tried
        )
        if len(tried) > 1 and failed and controlled:
            got = "no response" if last.failure else describe(last)
            yield Check(last, f"the id {id_} twice got {got}, and other ids were served")


def _was_read(traffic: Traffic, refusal: Exchange) -> bool:
    """By its code. A gateway may give those for headers and versions without reading the body."""
    codes = (names.METHOD_NOT_FOUND, names.INVALID_PARAMS, names.MISSING_CAPABILITY)
    from_the_server = traffic.traits.loopback and refusal.code in names.MODERN_CODES
    return traffic.modern and (refusal.code in codes or from_the_server)


@rule(
    "jsonrpc.response-id-echo",
    MUST,
    version=2,
    spec=_RESPONSES,
    after=[varied_ids],
    tap="any-traffic",
    answers=Answers(
        ("response|reply", "match|correlate|pair|which request|id"),
        unless="notification|retry|parse|session|task|subscription",
        says="same id|id",
        never="order|timestamp|new id|method name",
    ),
    cause="error-id",
    members=("id",),
    fix=Fix(
        "Answer each request once, and copy its id unchanged: keep a string a string and a "
        "number a number, and treat 0 as an id.",
        why="The id is all that a client has to match a response to its request.",
    ),
)
def id_echo(traffic: Traffic) -> Finding:
    """A request gets one response, whose id has the value and the JSON type of the request's."""
    checks, fractional, unanswered = list(_turned_away(traffic)), [], []
    turned_away = {repr(item.exchange.request.id) for item in checks}
    for exchange in traffic.exchanges:
        if len(exchange.ids) != 1 or exchange.request.malformed:
            continue
        if repr(exchange.request.id) in turned_away:
            continue
        if exchange.response is None:
            if exchange.request.id is not AUTO and exchange.failure is Failure.TIMEOUT:
                unanswered.append(exchange)
            elif (
                exchange.status == 202
                and traffic.transport is Transport.HTTP
                and exchange.request.id is not AUTO
            ):
                checks.append(Check(exchange, f"the id {exchange.ids[0]!r} was taken for no id"))
            continue
        sent, returned = exchange.ids[0], exchange.response.id
        if returned is None and exchange.http_error and not _was_read(traffic, exchange):
            continue  # refused before the body was read
        if isinstance(returned, float) and same(sent, returned):
            fractional.append(exchange)
        if len(exchange.responses) > 1:
            checks.append(Check(exchange, "one request got several responses"))
        elif isinstance(sent, str) and not sent.isascii() and not exchange.response.frame.is_utf8:
            continue  # jsonrpc.utf8 reports it
        else:
            other = "another value" if kind_of(sent) == kind_of(returned) else kind_of(returned)
            problem = f"an id that was {kind_of(sent)} came back as {other}"
            checks.append(check(exchange, same(sent, returned), problem))
    finding = tally("response", checks)
    if unanswered and not finding.violates:
        raise NoResponse(
            Failure.TIMEOUT, f"the id {unanswered[0].ids[0]!r} got no response", unanswered[0]
        )
    if fractional and not finding.violates:
        return partly("integer ids came back with a fraction part", *fractional, violates=False)
    return finding


@rule(
    "jsonrpc.result-xor-error",
    MUST,
    spec=_RESPONSES,
    of="response",
    after=[unknown_method],
    tap="any-traffic",
    answers=Answers(
        ("response", "result and error|result and an error|both"),
        unless="isError",
        says="exactly one|never both|not both|either|invalid",
        never="both allowed|precedence",
    ),
    fix=Fix(
        "Send either result or error in a response, and leave the other out in place of "
        "setting it to null.",
        why="The client tells success from failure by which one is there.",
    ),
)
def result_xor_error(traffic: Traffic) -> Iterator[Check]:
    """A response has a result or an error, and never both."""
    for message, exchange in traffic.responses():
        count = len({"result", "error"} & message.body.keys())
        problem = "both result and error are present" if count else "neither is present"
        yield check(exchange, count == 1, problem)


@rule(
    "jsonrpc.error-shape",
    MUST,
    spec=_ERRORS,
    of="error",
    after=[unknown_method],
    tap="any-traffic",
    answers=Answers(
        ("error object|error response", "member|field|contain|code"),
        says="integer|code and message|data",
        never="string code",
    ),
    members=("error",),
    fix=Fix(
        "Send error as an object with an integer code and a string message, and put anything "
        "else in data.",
        why="A client may fail to parse any other shape, and lose the message.",
    ),
)
def error_shape(traffic: Traffic) -> Iterator[Check]:
    """An error is an object with an integer code and a string message."""
    for message, exchange in traffic.errors():
        error = message.body["error"]
        problem = member_problem(message.body, "error", dict)
        if not problem and not is_integer(dig(error, "code")):
            problem = "code is not an integer" if "code" in error else "code is missing"
        yield Check(exchange, problem or member_problem(error, "message", str))


@rule(
    "jsonrpc.notification-no-response",
    MUST,
    version=2,
    spec=_NOTIFICATIONS,
    of="notification to the server",
    after=[unknown_notification],
    answers=Answers(
        ("notification", "respond|response|reply|send back|answer"),
        unless="HTTP|POST|progress|cancel|subscription|log|changed",
        says="nothing|no response|no reply|not respond|not reply|never",
        never="acknowledge|empty result|error response",
    ),
    cause="answered-notification",
    fix=Fix(
        "Send nothing in reply to a message that has no id, even if you do not know its method.",
        why="The client has no request to match such a reply to.",
    ),
)
def notification_no_response(traffic: Traffic) -> Iterator[Check]:
    """A notification, known or not, gets no response. An HTTP refusal may have an error body."""
    for exchange in traffic.exchanges:
        is_notification = dig(exchange.sent, "method") is not None and not exchange.ids
        if is_notification and not exchange.request.malformed and not exchange.failure:
            silent = not exchange.responses or (exchange.http_error and not exchange.is_result)
            yield check(exchange, silent, f"it was answered: {describe(exchange)}")


@rule(
    "jsonrpc.notification-no-id",
    MUST,
    spec=_NOTIFICATIONS,
    of="notification from the server",
    after=CALLS,
    tap="any-traffic",
    answers=Answers(
        ("notification", "id|distinguish|differ"),
        unless="subscription|progress|cancel|task|HTTP",
        says="no id|without id|omit id|lacks id|not include id|not carry id|absence of id",
        never="null id|id null|unique id",
    ),
    fix=Fix(
        "Leave id out of notifications altogether, even as null.",
        why="A message with an id is a request, which the client tries to answer.",
    ),
)
def notification_no_id(traffic: Traffic) -> Iterator[Check]:
    """A notification from the server has no id."""
    for message, exchange in traffic.notifications():
        yield check(exchange, "id" not in message.body, "it has an id")


@probe(
    "jsonrpc.unknown-method",
    SHOULD,
    spec=_MESSAGES,
    stage=Stage.UNUSUAL,
    quick=True,
    answers=Answers(unknown="method", codes=(-32601,)),
    fix=Fix(
        "Answer a method that you do not implement with error -32601.",
        why="Clients use that code to detect a missing feature and fall back.",
    ),
)
async def unknown_method_error(server: Connection) -> Finding:
    """A request for a method that the server lacks gets error -32601."""
    return expect.error(await server.once(unknown_method), names.METHOD_NOT_FOUND)


@probe(
    "jsonrpc.parse-error",
    SHOULD,
    spec=_CODES,
    stage=Stage.DISRUPTIVE,
    malformed=True,
    answers=Answers(
        "not JSON|not valid JSON|invalid JSON|malformed JSON|truncated JSON|"
        "unparseable|not parse|cannot parse|not be parsed",
        unless="schema",
        codes=(-32700,),
        any_error_status=True,
    ),
    fix=Fix(
        'Catch JSON parse failures, answer error -32700 with "id": null, and go on reading.',
        why="The sender otherwise never learns that its message was lost.",
    ),
)
async def parse_error(server: Connection) -> Finding:
    """Input that is not JSON gets error -32700, or an HTTP error status."""
    return _refusal(await server.once(truncated_json), names.PARSE_ERROR)


@probe(
    "jsonrpc.invalid-request",
    SHOULD,
    version=2,
    spec=_CODES,
    stage=Stage.DISRUPTIVE,
    malformed=True,
    answers=Answers(
        "not a request|not a valid request|invalid request|not valid JSON-RPC|no method member",
        codes=(-32600,),
        any_error_status=True,
    ),
    fix=Fix(
        'Check that jsonrpc is "2.0" and that method is a string, and answer error -32600 if not.',
        why="The sender otherwise waits for a reply that never comes.",
    ),
)
async def invalid_request(server: Connection) -> Finding:
    """JSON that is not a request gets error -32600, or an HTTP error status."""
    cases: dict[str, Object] = {
        'jsonrpc "1.0"': {"jsonrpc": "1.0"},
        "a number as the method": {"method": 7},
    }
    requests = []
    for members in cases.values():
        # The header keeps agreeing with the body, so that only one thing is wrong.
        renames = server.modern and "method" in members
        headers = {names.METHOD_HEADER: str(members["method"])} if renames else {}
        requests += [replace(server.noop_request, members=members, headers=headers, malformed=True)]
    replies = zip(cases, await server.send_all(requests), strict=True)
    return combine({label: _refusal(reply, names.INVALID_REQUEST) for label, reply in replies})


def _refusal(reply: Exchange, code: int) -> Finding:
    """An HTTP error status passes whatever its body, since it would pass with none."""
    other = [reply.code] if reply.http_error and reply.code else []
    return expect.error(reply, code, also=other, bare=True)


def _unreadable_ids(traffic: Traffic, may_omit: bool) -> Iterator[Check]:
    for exchange in traffic.exchanges:
        if exchange.request.malformed and exchange.sent is None and exchange.response:
            body = exchange.response.body
            if "id" in body:
                yield check(exchange, body["id"] is None, f"the id is {kind_of(body['id'])}")
            else:
                yield check(exchange, may_omit or exchange.http_error, "the id is missing")
        elif exchange.request.malformed and isinstance(exchange.sent, dict) and exchange.response:
            id_ = exchange.response.id  # an invalid request's own id may be read, or not
            if exchange.status is not None and not (
                id_ is None or exchange.asked(exchange.response)
            ):
                yield Check(exchange, f"the id is {kind_of(id_)}")


@rule(
    "jsonrpc.unreadable-id-null",
    MUST,
    version=2,
    spec=_RESPONSES,
    until="2025-06-18",
    of="JSON-RPC reply to unreadable input",
    after=[truncated_json],
    malformed=True,
    answers=Answers(
        ("id", "parse error|unreadable|cannot be read|not be read|malformed"),
        says="null",
        never="invent|generate|zero",
    ),
    cause="error-id",
    members=("id",),
    fix=Fix(
        'Set "id": null in the error for a message whose id you could not read.',
        why="An invented id may be taken for that of another request.",
    ),
)
def unreadable_id_null(traffic: Traffic) -> Iterator[Check]:
    """The error for input with no readable id has a null id, or none under an HTTP error status."""
    return _unreadable_ids(traffic, may_omit=False)


@rule(
    "jsonrpc.unreadable-id-optional",
    MUST,
    version=2,
    spec=_ERRORS,
    since="2025-11-25",
    of="JSON-RPC reply to unreadable input",
    after=[truncated_json],
    malformed=True,
    answers=Answers(
        ("id", "parse error|unreadable|cannot be read|not be read|malformed"),
        says="null|omit|no id",
        never="invent|generate|zero",
    ),
    cause="error-id",
    members=("id",),
    fix=Fix(
        "Set id to null, or leave it out, in the error for a message whose id you could not read.",
        why="An invented id may be taken for that of another request.",
    ),
)
def unreadable_id_optional(traffic: Traffic) -> Iterator[Check]:
    """The error for input with no readable id has a null id or none, never an invented one."""
    return _unreadable_ids(traffic, may_omit=True)


@rule(
    "jsonrpc.utf8",
    MUST,
    spec="basic/transports/index#messages",
    since="2025-03-26",
    after=[non_ascii_id],
    tap="any-traffic",
    answers=Answers(
        ("encoding|encoded|charset", "message|JSON-RPC"),
        unless="header|binary|Base64",
        says="UTF-8",
        never="UTF-16|ASCII|Latin-1|Base64|protobuf",
    ),
    fix=Fix(
        "Encode every message as UTF-8. On stdio, set the encoding of stdout yourself and do "
        "not rely on the locale.",
        why="Text in any other encoding arrives garbled or fails to parse.",
    ),
)
def utf8(traffic: Traffic) -> Iterator[Check]:
    """Every message is encoded as UTF-8."""
    for message, exchange in traffic.messages:
        yield check(exchange, message.frame.is_utf8, "its bytes are not UTF-8")


@rule(
    "jsonrpc.server-request-id",
    MUST,
    version=2,
    spec="basic/index#requests",
    until="2025-11-25",
    needs="fixture",
    of="request from the server",
    after=CALLS,
    tap="whole-session",
    answers=Answers(
        "request id|id of request|id null|null id",
        unless="retry|notification|parse|session|subscription|cancel",
        says="string|integer",
        never="null",
    ),
    fix=Fix(
        "Give each request that you send a string or integer id, from a counter that lasts "
        "for the whole session.",
        why="Answers to two requests with one id cannot be told apart.",
    ),
)
def server_request_id(traffic: Traffic) -> Iterator[Check]:
    """A request from the server has a string or integer id that is new to the session."""
    for message, exchange in traffic.notifications(*_ASKED_OF_CLIENTS):
        yield Check(exchange, f"{message.method} has no id")
    used: Counter[tuple[int, str]] = Counter()
    for message, exchange in traffic.requests():
        if not isinstance(message.id, str) and not is_integer(message.id):
            yield Check(exchange, f"the id is {kind_of(message.id)}")
            continue
        # Without a session id, nothing ties one POST's stream to another's.
        sessionless = exchange.is_stream and exchange.request.verb == "POST"
        sessionless &= names.SESSION_HEADER not in exchange.sent_headers
        key = (id(exchange) if sessionless else exchange.connection, repr(message.id))
        used[key] += 1
        yield check(exchange, used[key] == 1, "an id was used again")


@rule(
    "jsonrpc.no-server-requests",
    MUST,
    spec="basic/patterns/index",
    since="2026-07-28",
    after=CALLS,
    tap="any-traffic",
    answers=Answers(
        (
            "server",
            "server-initiated|own request|server send request|server initiate|"
            "needs input|ask user|ask client",
        ),
        names="InputRequiredResult|input_required|inputRequests",
        says="MRTR|multi round-trip|never",
        never="server sends request|open stream|callback|standalone request|own request",
    ),
    fix=Fix(
        "Stop sending requests, pings included, in 2026-07-28. Ask for input by returning an "
        "input_required result.",
        why="A client of this revision has no way to answer a request.",
    ),
)
def no_server_requests(traffic: Traffic) -> Iterator[Check]:
    """The server sends no JSON-RPC request of its own, not even a ping."""
    for message, exchange in traffic.messages:
        yield check(exchange, not message.is_request, "it is a request")
