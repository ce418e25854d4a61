"""The messages that a client sends: envelopes, ids and params."""

from collections.abc import Iterator

from mcpprobe.probes.client.registry import HANDSHAKE_ERA, HTTP_PAGE, MODERN_ERA, rule
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.expect import first_problem, member_problem
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.formats import is_meta_key
from mcpprobe.probes.kit.registry import MUST, SHOULD, STDIO, Fix
from mcpprobe.spec import names
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.frames import Message
from mcpprobe.wire.values import Object, is_id, kind_of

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


@rule(
    "client.jsonrpc-valid",
    MUST,
    spec="basic/index#messages",
    answers=Answers(("JSON-RPC 2.0", "client sends"), says="request notification response"),
    fix=Fix(
        'Give every message "jsonrpc": "2.0" and exactly one of method, result and error.',
        why="A server may discard anything else without a reply.",
    ),
)
def jsonrpc_valid(traffic: ClientTraffic) -> Iterator[Check]:
    """Whatever a client sends is a JSON-RPC 2.0 request, notification or response."""
    for exchange in traffic.exchanges:
        said = exchange.said
        if said is None or said.limit:
            continue
        yield from (Check(exchange, _envelope_problem(message)) for message in said.messages)
        if not said.messages and traffic.transport is not Transport.STDIO:
            yield Check(
                exchange, 'it has no "jsonrpc" member' if said.is_json else "it is not JSON"
            )


@rule(
    "client.stdin-only-messages",
    MUST,
    spec="basic/transports/stdio",
    on=STDIO,
    of="line",
    answers=Answers(("stdin", "client write"), says="only MCP messages|only valid"),
    fix=Fix(
        "Write only JSON-RPC messages to the server's stdin, each as compact JSON on one line.",
        why="The server parses every line as a message.",
    ),
)
def only_messages(traffic: ClientTraffic) -> Iterator[Check]:
    """A client writes nothing to the server's stdin but MCP messages, one to a line."""
    for exchange in traffic.exchanges:
        if exchange.said and not exchange.said.limit:
            if exchange.said.misframed:
                yield Check(exchange, f"a message is {exchange.said.misframed}")
            else:
                yield check(exchange, exchange.said.messages, "it is no JSON-RPC message")


@rule(
    "client.utf8",
    MUST,
    spec="basic/transports/index#messages",
    since="2025-03-26",
    answers=Answers(
        ("encoding|encoded|charset", "message|JSON-RPC"),
        unless="header|binary|Base64",
        says="UTF-8",
        never="UTF-16|ASCII|Latin-1|Base64|protobuf",
    ),
    fix=Fix(
        "Encode every message as UTF-8, whatever the locale.",
        why="Text in any other encoding arrives garbled or fails to parse.",
    ),
)
def utf8(traffic: ClientTraffic) -> Iterator[Check]:
    """A client encodes every message as UTF-8."""
    for message, exchange in traffic.messages():
        yield check(exchange, message.frame.is_utf8, "its bytes are not UTF-8")


@rule(
    "client.request-id",
    MUST,
    spec=_REQUESTS,
    of="request",
    answers=Answers(
        "request id|id of request|id null|null id",
        unless="retry|notification|parse|session|subscription|cancel",
        says="string|integer|not null|never null",
        never="null|boolean|object|array|true",
    ),
    fix=Fix(
        "Give each request a string or integer id, never null or a fraction.",
        why="The id is all that ties a response to its request.",
    ),
)
def request_id(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's request has a string or integer id, never null."""
    for message, exchange in traffic.messages():
        if message.is_request:
            yield check(exchange, is_id(message.id), f"the id is {kind_of(message.id)}")
        elif message.is_notification and message.method in REQUIRED:
            yield Check(exchange, f"{message.method} has no id")


@rule(
    "client.request-id-unique",
    MUST,
    spec=_REQUESTS,
    of="request",
    answers=Answers(
        ("request id|request ids", "reuse|twice|unique|same"),
        unless="retry",
        says="unique|never|not reuse",
    ),
    fix=Fix(
        "Take request ids from a counter that lasts for the whole session.",
        why="Responses to two requests with one id cannot be told apart.",
    ),
    **HANDSHAKE_ERA,
)
def request_id_unique(traffic: ClientTraffic) -> Iterator[Check]:
    """A client never uses a request id twice in one session."""
    for session in (session for session in traffic.sessions if session.whole):
        used = set()
        # A refused request never joined the session.
        for exchange in (exchange for exchange in session.exchanges if not exchange.http_error):
            for id_ in filter(is_id, exchange.ids):
                yield check(exchange, id_ not in used, "an id was used again")
                used.add(id_)


@rule(
    "client.notification-no-id",
    MUST,
    spec="basic/index#notifications",
    of="notification",
    answers=Answers(
        ("notification", "id|distinguish|differ"),
        unless="subscription|progress|cancel|task|HTTP",
        says="no id|without id|omit id|lacks id|not include id|not carry id|absence of id",
        never="null id|id null|unique id",
    ),
    fix=Fix(
        "Leave id out of notifications altogether, even as null.",
        why="A message with an id is a request, which the server tries to answer.",
    ),
)
def notification_no_id(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's notification has no id."""
    for message, exchange in traffic.messages():
        if message.is_notification and message.method not in REQUIRED:
            yield check(exchange, "id" not in message.body, "it has an id")


@rule(
    "client.no-batch",
    MUST,
    spec=f"{HTTP_PAGE}#sending-messages",
    since="2025-06-18",
    answers=Answers(
        "batch|batching|array of requests",
        says="removed|by itself|single message|one message|separate|individually|"
        "not supported|own POST",
        never="array of responses",
    ),
    fix=Fix(
        "Send each message by itself, never inside an array.",
        why="Batches were removed in 2025-06-18, so a server need not read one.",
    ),
)
def no_batch(traffic: ClientTraffic) -> Iterator[Check]:
    """A client sends each message by itself, never in a JSON-RPC batch."""
    for message, exchange in traffic.messages():
        yield check(exchange, not isinstance(message.frame.value, list), "it is in a batch")


@rule(
    "client.no-responses",
    MUST,
    spec=f"{HTTP_PAGE}#sending-messages",
    answers=Answers(
        ("client", "JSON-RPC response|JSON-RPC responses|message types|kinds of message"),
        unless="server responds|result|error",
        says="only requests|requests notifications|never response",
    ),
    fix=Fix(
        "In 2026-07-28, send no JSON-RPC responses. Give input by retrying the request with "
        "inputResponses.",
        why="A server of this revision sends no requests to answer.",
    ),
    **MODERN_ERA,
)
def no_responses(traffic: ClientTraffic) -> Iterator[Check]:
    """A client sends only requests and notifications, never a JSON-RPC response."""
    for message, exchange in traffic.messages():
        yield check(exchange, not message.is_response, "it is a response")


@rule(
    "client.params-valid",
    MUST,
    spec="basic/index#schema",
    of="request",
    fix=Fix(
        "Give the parameter that the finding names the type that its method requires, and "
        "leave optional ones out in place of sending null.",
        why="A server that validates requests refuses one that does not fit.",
    ),
)
def params_valid(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's request has the params that its method requires, of the right types. An optional
    one is left out rather than null."""
    for exchange in traffic.requests(*REQUIRED):
        params, required = exchange.params, REQUIRED[str(exchange.method)]
        problem = first_problem(
            *(member_problem(params, name, kind) for name, kind in required.items()),
            *(member_problem(params, name, kind, True) for name, kind in _OPTIONAL.items()),
        )
        yield Check(exchange, problem and f"{exchange.method}: {problem}")


def implementation_problem(owner: Object, name: str) -> str | None:
    """What is wrong with the member in which a client names itself."""
    if problem := member_problem(owner, name, dict):
        return problem
    problem = first_problem(*(member_problem(owner[name], key, str) for key in ("name", "version")))
    return problem and f"in clientInfo, {problem}"


@rule(
    "client.meta-required",
    MUST,
    spec=_META,
    of="request",
    answers=Answers(
        (
            "protocol version|client capabilities|_meta",
            "every request|each request|where|required|carry|convey",
        ),
        unless="header|mismatch|log|progress|trace",
        names="_meta|protocolVersion|clientCapabilities",
        never="initialize|handshake|session",
    ),
    fix=Fix(
        "Add io.modelcontextprotocol/protocolVersion and "
        "io.modelcontextprotocol/clientCapabilities to the _meta of every request.",
        why="A server of 2026-07-28 has to refuse a request without them.",
    ),
    **MODERN_ERA,
)
def meta_required(traffic: ClientTraffic) -> Iterator[Check]:
    """Every request of a client has its protocol version and its capabilities in `_meta`."""
    for exchange in traffic.requests():
        problem = first_problem(
            member_problem(exchange.params, "_meta", dict),
            member_problem(exchange.meta, names.PROTOCOL_VERSION, str),
            member_problem(exchange.meta, names.CLIENT_CAPABILITIES, dict),
        )
        yield Check(exchange, problem, exchange.method)


@rule(
    "client.meta-client-info",
    SHOULD,
    spec=_META,
    of="request",
    answers=Answers(
        ("client identify|clientInfo|client name", "where|how"),
        names="clientInfo|_meta",
        never="initialize|User-Agent",
    ),
    fix=Fix(
        "Add io.modelcontextprotocol/clientInfo, with a name and a version, to the _meta of "
        "every request.",
        why="With no handshake, this is how a server learns which client is calling.",
    ),
    **MODERN_ERA,
)
def meta_client_info(traffic: ClientTraffic) -> Iterator[Check]:
    """Every request of a client has its name and version in `_meta`, as clientInfo."""
    for exchange in traffic.requests():
        if exchange.meta:
            yield Check(
                exchange, implementation_problem(exchange.meta, names.CLIENT_INFO), exchange.method
            )


@rule(
    "client.meta-key-format",
    MUST,
    spec=_META,
    since="2025-06-18",
    of="_meta key",
    answers=Answers(("_meta", "key name|key format|prefix|reserved"), says="prefix|reverse|slash"),
    fix=Fix(
        "Rename the _meta key to the form com.example/name, with a name that begins and ends "
        "with a letter or digit.",
        why="A fixed form keeps the keys of different authors from colliding.",
    ),
)
def meta_key_format(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's `_meta` key is an optional dotted prefix with a slash, then a name that begins
    and ends with a letter or digit."""
    keys = {key: exchange for exchange in traffic.exchanges for key in exchange.meta}
    return (check(t, is_meta_key(key), "it is not of that form", key) for key, t in keys.items())


@rule(
    "client.progress-token",
    MUST,
    spec="basic/patterns/progress",
    of="progress token",
    answers=Answers(
        ("progressToken|progress token", "type|unique"),
        says="string|integer|unique",
        never="boolean|object",
    ),
    fix=Fix(
        "Make progressToken a string or an integer, or leave it out.",
        why="A server may refuse the whole request for any other type.",
    ),
)
def progress_token(traffic: ClientTraffic) -> Iterator[Check]:
    """A progress token that a client sends is a string or an integer."""
    for exchange in traffic.requests():
        if "progressToken" in exchange.meta:
            token = exchange.meta["progressToken"]
            yield check(exchange, is_id(token), f"it is {kind_of(token)}, and no integer")


@rule(
    "client.cancel-own-request",
    MUST,
    spec="basic/patterns/cancellation#behavior-requirements",
    of="cancellation",
    answers=Answers(
        ("cancel|cancellation", "which request|initialize"),
        says="initialize|in progress|previously issued",
    ),
    fix=Fix(
        "Send notifications/cancelled only with the id of a request that you sent. To give up "
        "on initialize, close the connection.",
        why="The server cannot act on any other cancellation.",
    ),
)
def cancel_own_request(traffic: ClientTraffic) -> Iterator[Check]:
    """A client cancels only a request that it has sent, and never `initialize`."""
    for scenario_run in traffic.scenario_runs:
        # A cancellation can overtake its request, or be for one that tried the other era.
        methods: dict[object, set[str | None]] = {}
        for request in scenario_run.exchanges:
            for id_ in filter(is_id, request.ids):
                methods.setdefault(id_, set()).add(request.method)
        for exchange in scenario_run.exchanges:
            binds = exchange.revision == traffic.revision and exchange.in_whole_session
            if (
                binds
                and exchange.method == "notifications/cancelled"
                and "requestId" in exchange.params
            ):
                id_ = exchange.params["requestId"]
                named = methods.get(id_, set()) if is_id(id_) else set()
                problem = "it cancels initialize" if named else "it names no request that was sent"
                yield check(exchange, named - {"initialize"}, problem)
