"""The messages that a client sends: envelopes, ids and params."""

from collections.abc import Iterator

from mcpprobe.probes.client.conduct import Conduct
from mcpprobe.probes.client.registry import HANDSHAKE_ERA, HTTP_PAGE, MODERN_ERA, rule
from mcpprobe.probes.kit.expect import first_problem, member_problem
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.formats import is_meta_key
from mcpprobe.probes.kit.registry import MUST, SHOULD, STDIO
from mcpprobe.spec import names
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.frames import Message
from mcpprobe.wire.values import Object, is_integer, kind_of

_REQUESTS = "basic/index#requests"
_META = "basic/index#meta"

# Every request of the core protocol, with the params that it requires in every revision.
REQUIRED: dict[str, dict[str, type]] = {
    "initialize": {},
    "server/discover": {},
    "ping": {},
    "tools/list": {},
    "tools/call": {"name": str},
    "prompts/list": {},
    "prompts/get": {"name": str},
    "resources/list": {},
    "resources/templates/list": {},
    "resources/read": {"uri": str},
    "resources/subscribe": {"uri": str},
    "resources/unsubscribe": {"uri": str},
    "subscriptions/listen": {"notifications": dict},
    "completion/complete": {"ref": dict, "argument": dict},
    "logging/setLevel": {"level": str},
}
_OPTIONAL = {"arguments": dict, "cursor": str, "_meta": dict}


def is_id(value: object) -> bool:
    return isinstance(value, str) or is_integer(value)


def _envelope_problem(message: Message) -> str | None:
    body = message.body
    if body.get("jsonrpc") != "2.0":
        return member_problem(body, "jsonrpc", str) or 'jsonrpc is not "2.0"'
    if message.frame.has_nan:
        return "it has NaN or Infinity, which JSON does not allow"
    if "method" not in body:
        has_one = len({"result", "error"} & body.keys()) == 1
        return None if has_one else "it has no method, and not just one of result and error"
    return member_problem(body, "method", str) or member_problem(body, "params", dict, True)


@rule("client.jsonrpc-valid", MUST, spec="basic/index#messages")
def jsonrpc_valid(conduct: Conduct) -> Iterator[Check]:
    """Whatever a client sends is a JSON-RPC 2.0 request, notification or response."""
    for turn in conduct.turns:
        said = turn.said
        if said is None or said.limit:
            continue
        yield from (Check(turn, _envelope_problem(message)) for message in said.messages)
        if not said.messages and conduct.transport is not Transport.STDIO:
            yield Check(turn, 'it has no "jsonrpc" member' if said.is_json else "it is not JSON")


@rule("client.stdin-only-messages", MUST, spec="basic/transports/stdio", on=STDIO, of="line")
def only_messages(conduct: Conduct) -> Iterator[Check]:
    """A client writes nothing to the server's stdin but MCP messages, one to a line."""
    for turn in conduct.turns:
        if turn.said and not turn.said.limit:
            if turn.said.misframed:
                yield Check(turn, f"a message is {turn.said.misframed}")
            else:
                yield check(turn, turn.said.messages, "it is no JSON-RPC message")


@rule("client.utf8", MUST, spec="basic/transports/index#messages", since="2025-03-26")
def utf8(conduct: Conduct) -> Iterator[Check]:
    """A client encodes every message as UTF-8."""
    for message, turn in conduct.messages():
        yield check(turn, message.frame.is_utf8, "its bytes are not UTF-8")


@rule("client.request-id", MUST, spec=_REQUESTS, of="request")
def request_id(conduct: Conduct) -> Iterator[Check]:
    """A client's request has a string or integer id, never null."""
    for message, turn in conduct.messages():
        if message.is_request:
            yield check(turn, is_id(message.id), f"the id is {kind_of(message.id)}")
        elif message.is_notification and message.method in REQUIRED:
            yield Check(turn, f"{message.method} has no id")


@rule("client.request-id-unique", MUST, spec=_REQUESTS, of="request", **HANDSHAKE_ERA)
def request_id_unique(conduct: Conduct) -> Iterator[Check]:
    """A client never uses a request id twice in one session."""
    for session in (session for session in conduct.sessions if session.whole):
        used = set()
        # A refused request never joined the session.
        for turn in (turn for turn in session.turns if not turn.http_error):
            for id_ in filter(is_id, turn.ids):
                yield check(turn, id_ not in used, "an id was used again")
                used.add(id_)


@rule("client.notification-no-id", MUST, spec="basic/index#notifications", of="notification")
def notification_no_id(conduct: Conduct) -> Iterator[Check]:
    """A client's notification has no id."""
    for message, turn in conduct.messages():
        if message.is_notification and message.method not in REQUIRED:
            yield check(turn, "id" not in message.body, "it has an id")


@rule("client.no-batch", MUST, spec=f"{HTTP_PAGE}#sending-messages", since="2025-06-18")
def no_batch(conduct: Conduct) -> Iterator[Check]:
    """A client sends each message by itself, never in a JSON-RPC batch."""
    for message, turn in conduct.messages():
        yield check(turn, not isinstance(message.frame.value, list), "it is in a batch")


@rule("client.no-responses", MUST, spec=f"{HTTP_PAGE}#sending-messages", **MODERN_ERA)
def no_responses(conduct: Conduct) -> Iterator[Check]:
    """A client sends only requests and notifications, never a JSON-RPC response."""
    for message, turn in conduct.messages():
        yield check(turn, not message.is_response, "it is a response")


@rule("client.params-valid", MUST, spec="basic/index#schema", of="request")
def params_valid(conduct: Conduct) -> Iterator[Check]:
    """A client's request has the params that its method requires, of the right types. An optional
    one is left out rather than null."""
    for turn in conduct.requests(*REQUIRED):
        params, required = turn.params, REQUIRED[str(turn.method)]
        problem = first_problem(
            *(member_problem(params, name, kind) for name, kind in required.items()),
            *(member_problem(params, name, kind, True) for name, kind in _OPTIONAL.items()),
        )
        yield Check(turn, problem and f"{turn.method}: {problem}")


def implementation_problem(owner: Object, name: str) -> str | None:
    """What is wrong with the member in which a client names itself."""
    if problem := member_problem(owner, name, dict):
        return problem
    problem = first_problem(*(member_problem(owner[name], key, str) for key in ("name", "version")))
    return problem and f"in clientInfo, {problem}"


@rule("client.meta-required", MUST, spec=_META, of="request", **MODERN_ERA)
def meta_required(conduct: Conduct) -> Iterator[Check]:
    """Every request of a client has its protocol version and its capabilities in `_meta`."""
    for turn in conduct.requests():
        problem = first_problem(
            member_problem(turn.params, "_meta", dict),
            member_problem(turn.meta, names.PROTOCOL_VERSION, str),
            member_problem(turn.meta, names.CLIENT_CAPABILITIES, dict),
        )
        yield Check(turn, problem, turn.method)


@rule("client.meta-client-info", SHOULD, spec=_META, of="request", **MODERN_ERA)
def meta_client_info(conduct: Conduct) -> Iterator[Check]:
    """Every request of a client has its name and version in `_meta`, as clientInfo."""
    for turn in conduct.requests():
        if turn.meta:
            yield Check(turn, implementation_problem(turn.meta, names.CLIENT_INFO), turn.method)


@rule("client.meta-key-format", MUST, spec=_META, since="2025-06-18", of="_meta key")
def meta_key_format(conduct: Conduct) -> Iterator[Check]:
    """A client's `_meta` key is an optional dotted prefix with a slash, then a name that begins
    and ends with a letter or digit."""
    keys = {key: turn for turn in conduct.turns for key in turn.meta}
    return (check(t, is_meta_key(key), "it is not of that form", key) for key, t in keys.items())


@rule("client.progress-token", MUST, spec="basic/patterns/progress", of="progress token")
def progress_token(conduct: Conduct) -> Iterator[Check]:
    """A progress token that a client sends is a string or an integer."""
    for turn in conduct.requests():
        if "progressToken" in turn.meta:
            token = turn.meta["progressToken"]
            yield check(turn, is_id(token), f"it is {kind_of(token)}, and no integer")


@rule(
    "client.cancel-own-request",
    MUST,
    spec="basic/patterns/cancellation#behavior-requirements",
    of="cancellation",
)
def cancel_own_request(conduct: Conduct) -> Iterator[Check]:
    """A client cancels only a request that it has sent, and never `initialize`."""
    for visit in conduct.visits:
        # A cancellation can overtake its request, or be for one that tried the other era.
        methods: dict[object, set[str | None]] = {}
        for request in visit.turns:
            for id_ in filter(is_id, request.ids):
                methods.setdefault(id_, set()).add(request.method)
        for turn in visit.turns:
            binds = turn.revision == conduct.revision and turn.in_whole_session
            if binds and turn.method == "notifications/cancelled" and "requestId" in turn.params:
                id_ = turn.params["requestId"]
                named = methods.get(id_, set()) if is_id(id_) else set()
                problem = "it cancels initialize" if named else "it names no request that was sent"
                yield check(turn, named - {"initialize"}, problem)
