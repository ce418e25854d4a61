"""The methods, headers, fields, codes and behaviours of each revision, and what replaced them."""

from dataclasses import dataclass
from enum import StrEnum

from mcpprobe.spec import names
from mcpprobe.spec.revisions import PROTOCOL, spec_url

_FIRST, _MAR_2025, _JUN_2025, _NOV_2025, _JUL_2026 = PROTOCOL[:5]


class FeatureKind(StrEnum):
    METHOD = "method"
    HEADER = "header"
    FIELD = "field"
    ERROR_CODE = "error code"
    BEHAVIOUR = "behaviour"


@dataclass(frozen=True)
class Replacement:
    """What holds from the revision that dropped a feature."""

    revision: str
    now: str
    section: str  # as that revision names it
    successors: tuple[str, ...] = ()  # the names and codes that a right answer has now

    @property
    def url(self) -> str | None:
        return spec_url(self.section, self.revision, self.revision)


@dataclass(frozen=True)
class Feature:
    kind: FeatureKind
    name: str  # as the specification spells it; an error code as its number
    revisions: tuple[str, ...]  # none, for what only a release candidate had
    change: Replacement | None = None
    # A behaviour has no one name. These phrases, with `|` between them, describe it...
    words: str = ""
    context: str = ""  # ...in a text that has one of these too
    unless: str = ""

    def __str__(self) -> str:
        return self.name if self.kind is FeatureKind.BEHAVIOUR else f"the {self.kind} {self.name}"


def _span(since: str, change: Replacement | None) -> tuple[str, ...]:
    return tuple(r for r in PROTOCOL if since <= r and not (change and r >= change.revision))


def _named(
    kind: FeatureKind, *spelt: object, since: str = _FIRST, change: Replacement | None = None
) -> list[Feature]:
    return [Feature(kind, str(name), _span(since, change), change) for name in spelt]


def _behaviour(
    name: str, since: str, change: Replacement, words: str, context: str = "", unless: str = ""
) -> Feature:
    return Feature(
        FeatureKind.BEHAVIOUR, name, _span(since, change), change, words, context, unless
    )


def _modern(now: str, section: str, *successors: object) -> Replacement:
    return Replacement(_JUL_2026, now, section, tuple(map(str, successors)))


_HTTP = "basic/transports/streamable-http"
_TASKS = "ext-tasks:specification/2026-07-28/tasks"

_NO_HANDSHAKE = _modern(
    "each request states its version and capabilities in _meta, and server/discover gives the "
    "server's",
    "basic/versioning",
    "clientCapabilities",
    "server/discover",
    "_meta",
)
_NO_SESSIONS = _modern(
    "there are no sessions, and state travels in handles that tools take as arguments",
    _HTTP,
    "explicit handle",
    "state handle",
    "server-minted",
)
_NO_RESUMING = _modern(
    "a broken stream loses its request, which the client sends again with a new id", _HTTP
)
_NO_PING = _modern("there is no ping, and nothing takes its place", "changelog")
_LISTEN = _modern(
    "a client gets changes on the stream of a subscriptions/listen request",
    "basic/patterns/subscriptions",
    "subscriptions/listen",
)
_LOG_LEVEL = _modern(
    f"each request asks for logs with {names.LOG_LEVEL} in _meta",
    "server/utilities/logging",
    "logLevel",
)
_ASKED_IN_RESULT = _modern(
    "a server asks for input in an input_required result, and the client retries with the answers",
    "basic/patterns/mrtr",
    "inputRequests",
    "input_required",
    "InputRequiredResult",
    "inputResponses",
    "MRTR",
    "requestState",
)
_POLLED = _modern("tasks/get carries the result, and tasks are not listed", _TASKS, "tasks/get")
_TASK_EXTENSION = _modern(
    f"a client declares the extension {names.TASKS_EXTENSION}, and the server chooses when to "
    "make a task",
    _TASKS,
    names.TASKS_EXTENSION,
)
_TASK_PUSH = _modern(
    "a task's state comes as notifications/tasks, on a subscription", _TASKS, "notifications/tasks"
)
_IN_MS = _modern("a task has ttlMs and pollIntervalMs", _TASKS, "pollIntervalMs")
_NOT_FOUND = _modern(
    "a resource that does not exist gets error -32602",
    "server/resources#error-handling",
    names.INVALID_PARAMS,
)
_CANCELS = _modern("closing a request's stream cancels the request", _HTTP)
_ANY_VALUE = _modern("structured output may be any JSON value", "server/tools#structured-content")
_CLIENT_METADATA = Replacement(
    _NOV_2025,
    "Client ID Metadata Documents come first, and dynamic registration is optional",
    "basic/authorization#client-id-metadata-documents",
    ("client_id_metadata_document_supported", "CIMD"),
)
_NO_BATCHES = Replacement(_JUN_2025, "each message is sent by itself", "changelog")
_STREAMABLE = Replacement(
    _MAR_2025,
    "Streamable HTTP has one endpoint, and HTTP+SSE is deprecated",
    "basic/transports#streamable-http",
    ("Streamable",),
)
_RESOURCE_METADATA = Replacement(
    _JUN_2025,
    "the server's protected resource metadata names its authorization servers",
    "basic/authorization#authorization-server-discovery",
    ("9728", "protected resource metadata", "authorization_servers"),
)
_EITHER_SIDE = (
    "both client and server|both server and client|either client or server|either side|both sides"
    "|either party|both parties|both directions|either direction|bidirectional|bidirectionally"
)
_NOT_MCPS = "A2A|ACP|TLS|TCP|WebSocket|database|pool|cookie|login|browser|Redis"


def _renumbered(old: int, new: int, context: str) -> Feature:
    """Servers may still use the old number for purposes of their own."""
    change = _modern(f"that error is {new}", "basic/index#error-codes", new)
    name = f"the release candidate's error code {old}"
    return Feature(FeatureKind.BEHAVIOUR, name, (), change, str(old), context)


_ALL = [
    *_named(
        FeatureKind.METHOD,
        "completion/complete",
        "notifications/cancelled",
        "notifications/message",
        "notifications/progress",
        "notifications/prompts/list_changed",
        "notifications/resources/list_changed",
        "notifications/resources/updated",
        "notifications/tools/list_changed",
        "prompts/get",
        "prompts/list",
        "resources/list",
        "resources/read",
        "resources/templates/list",
        "roots/list",
        "sampling/createMessage",
        "tools/call",
        "tools/list",
    ),
    *_named(FeatureKind.METHOD, "initialize", "notifications/initialized", change=_NO_HANDSHAKE),
    *_named(FeatureKind.METHOD, "logging/setLevel", change=_LOG_LEVEL),
    *_named(FeatureKind.METHOD, "notifications/roots/list_changed", change=_ASKED_IN_RESULT),
    *_named(FeatureKind.METHOD, "ping", change=_NO_PING),
    *_named(FeatureKind.METHOD, "resources/subscribe", "resources/unsubscribe", change=_LISTEN),
    *_named(FeatureKind.METHOD, "elicitation/create", since=_JUN_2025),
    *_named(FeatureKind.METHOD, "tasks/cancel", "tasks/get", since=_NOV_2025),
    *_named(FeatureKind.METHOD, "tasks/list", "tasks/result", since=_NOV_2025, change=_POLLED),
    *_named(FeatureKind.METHOD, "notifications/tasks/status", since=_NOV_2025, change=_TASK_PUSH),
    *_named(
        FeatureKind.METHOD,
        "notifications/elicitation/complete",
        since=_NOV_2025,
        change=_ASKED_IN_RESULT,
    ),
    *_named(
        FeatureKind.METHOD,
        "notifications/subscriptions/acknowledged",
        "notifications/tasks",
        "resources/directory/read",
        "server/discover",
        "skills/get",
        "skills/list",
        "subscriptions/listen",
        "tasks/update",
        since=_JUL_2026,
    ),
    *_named(FeatureKind.HEADER, names.SESSION_HEADER, since=_MAR_2025, change=_NO_SESSIONS),
    *_named(FeatureKind.HEADER, names.LAST_EVENT_HEADER, since=_MAR_2025, change=_NO_RESUMING),
    # 2025-03-26 has both, though the first only for metadata discovery and the second by OAuth.
    *_named(FeatureKind.HEADER, names.VERSION_HEADER, "WWW-Authenticate", since=_MAR_2025),
    *_named(
        FeatureKind.HEADER,
        names.METHOD_HEADER,
        names.NAME_HEADER,
        names.PARAM_HEADER.rstrip("-"),
        "X-Accel-Buffering",
        since=_JUL_2026,
    ),
    *_named(
        FeatureKind.ERROR_CODE,
        names.PARSE_ERROR,
        names.INVALID_REQUEST,
        names.METHOD_NOT_FOUND,
        names.INVALID_PARAMS,
        names.INTERNAL_ERROR,
    ),
    *_named(FeatureKind.ERROR_CODE, names.RESOURCE_NOT_FOUND, change=_NOT_FOUND),
    *_named(
        FeatureKind.ERROR_CODE,
        names.URL_ELICITATION_REQUIRED,
        since=_NOV_2025,
        change=_ASKED_IN_RESULT,
    ),
    *_named(FeatureKind.ERROR_CODE, *names.MODERN_CODES, since=_JUL_2026),
    *_named(
        FeatureKind.FIELD,
        "destructiveHint",
        "idempotentHint",
        "openWorldHint",
        "readOnlyHint",
        since=_MAR_2025,
    ),
    *_named(
        FeatureKind.FIELD, "outputSchema", "requestedSchema", "structuredContent", since=_JUN_2025
    ),
    *_named(FeatureKind.FIELD, "taskId", "toolChoice", "websiteUrl", since=_NOV_2025),
    *_named(FeatureKind.FIELD, "elicitationId", since=_NOV_2025, change=_ASKED_IN_RESULT),
    *_named(FeatureKind.FIELD, "taskSupport", since=_NOV_2025, change=_TASK_EXTENSION),
    *_named(FeatureKind.FIELD, "pollInterval", since=_NOV_2025, change=_IN_MS),
    *_named(
        FeatureKind.FIELD,
        "cacheScope",
        "inputRequests",
        "inputResponses",
        "pollIntervalMs",
        "requestState",
        "requiredCapabilities",
        "resourceSubscriptions",
        "resultType",
        "subscriptionId",
        "supportedVersions",
        "ttlMs",
        since=_JUL_2026,
    ),
    _behaviour(
        "the opening handshake",
        _FIRST,
        _NO_HANDSHAKE,
        "handshake|initialization phase"
        "|initialization request|initialization response|initialization result"
        "|response to initialize|initialize again|re-initialize|reinitialize"
        "|initialize exchange|initialized notification|negotiated once|once per connection"
        "|negotiate at connection|negotiated at startup|initialize connection",
        unless=f"{_NOT_MCPS}|OAuth|iframe|ui/initialize|postMessage",
    ),
    _behaviour(
        "a connection's initialization",
        _FIRST,
        _NO_HANDSHAKE,
        "during initialization|at initialization|in initialization|after initialization"
        "|before initialization|after initializing|successful initialization",
        "client|protocol|connection|capabilities|notification|session|message|MCP",
        f"{_NOT_MCPS}|OAuth|iframe|ui/initialize|postMessage|SDK|constructor|class|filter",
    ),
    _behaviour(
        "negotiating once for a connection",
        _FIRST,
        _NO_HANDSHAKE,
        "initialization|exchange once|declared once|connection set up|connection setup"
        "|connection established|start of session|start of connection|session start|at startup"
        "|beginning of connection|beginning of session|when connecting|on connecting"
        "|connection time|first connect|connection first set up|session begins|session starts"
        "|whole session|entire session|lifetime of session"
        "|duration of session|duration of connection|lifetime of connection|rest of session",
        "capabilities|negotiate|lifecycle|protocol version|phases|what they support",
        f"{_NOT_MCPS}|iframe|ui/initialize|SDK|cache|server/discover",
    ),
    _behaviour(
        "a stateful protocol",
        _FIRST,
        _NO_HANDSHAKE,
        "stateful",
        "stateless|MCP connection|base protocol|MCP is stateful|MCP protocol|MCP client"
        "|long-lived|MCP transport|Streamable",
        "handle|tool|application|A2A|ACP",
    ),
    _behaviour(
        "the counter-offer of another version",
        _FIRST,
        _modern(
            "an unsupported version gets error -32022, which lists those that the server has",
            "basic/versioning",
            names.UNSUPPORTED_VERSION,
            "UnsupportedProtocolVersionError",
        ),
        "counter-offer|answer with another version|respond with another version"
        "|reply with another version|respond with different version|respond with its latest version"
        "|respond with version it supports|reply with version it supports|propose another version",
        "version",
        "error|400|server/discover",
    ),
    _behaviour(
        "Dynamic Client Registration as the first choice",
        _MAR_2025,
        _CLIENT_METADATA,
        "dynamic client registration|DCR|7591",
        "recommended|preferred|should support|SHOULD level|first choice|primary",
        "application_type|metadata document|CIMD|fallback",
    ),
    _behaviour(
        "the protocol's session",
        _MAR_2025,
        _NO_SESSIONS,
        "session id|session identifier|session header|stateful session|stateful protocol"
        "|stateful connection|session expired|expired session|terminate session"
        "|terminated session|ended session|end session|new session|long-lived session"
        "|persistent session|one session per|1:1 session|optional session|session token"
        "|session persistence|session across requests|stateful HTTP|stateful mode"
        "|stateful transport|require session|maintain session|track session",
        "MCP|HTTP|protocol|server|404|DELETE|client|unique|characters|contain|status|header",
        f"{_NOT_MCPS}|hijack|chat|conversation",
    ),
    _behaviour(
        "routing each session to one instance",
        _MAR_2025,
        _NO_SESSIONS,
        "sticky routing|sticky session|session affinity|shared session store",
        "MCP|Streamable|replica|instance|balancer",
        "round-robin|any replica|any instance|A2A|ACP|WebSocket",
    ),
    _behaviour(
        "HTTP 404 for an ended session", _MAR_2025, _NO_SESSIONS, "404", "session", "-32601"
    ),
    _behaviour("ending a session with DELETE", _MAR_2025, _NO_SESSIONS, "DELETE", "session", "405"),
    _behaviour(
        "resuming a stream",
        _MAR_2025,
        _NO_RESUMING,
        "resume stream|resumable|resumability|replay missed|replay events|replay messages"
        "|replay reconnect|resume connection|redelivery|redeliver|event id|retry field"
        "|id of last event|replay rest",
        "SSE|stream",
        "task|cursor",
    ),
    _behaviour(
        "the GET stream",
        _MAR_2025,
        _LISTEN,
        "GET",
        "SSE|stream|server-initiated|MCP endpoint",
        "405|well-known|metadata|REST|HTTP+SSE",
    ),
    _behaviour(
        "a request from server to client",
        _FIRST,
        _ASKED_IN_RESULT,
        "send sampling/createMessage|send elicitation/create|send roots/list"
        "|issue sampling/createMessage|issue elicitation/create|server calls roots/list"
        "|server calls sampling/createMessage|server calls elicitation/create"
        "|server-initiated request|both sides send requests|either side send requests"
        "|either party send requests|both send requests|server sends request to client"
        "|both initiate requests|either side initiate requests|each initiate requests"
        "|server initiate requests|requests in both directions|requests in either direction"
        "|bidirectional requests|server sends sampling request|server sends elicitation request"
        "|sampling/createMessage request own id|elicitation/create request own id"
        "|server-to-client requests|server to client calls|server-initiated messages"
        "|send elicitation request to client|send sampling request to client"
        "|server sends to client as request|server sends as JSON-RPC request"
        "|sends its own request to client",
    ),
    _behaviour(
        "requests from either side",
        _FIRST,
        _ASKED_IN_RESULT,
        _EITHER_SIDE,
        "who send requests|who initiate requests|side send requests|party send requests"
        "|side initiate requests|party initiate requests|direction requests",
        "notifications|in JSON-RPC",
    ),
    _behaviour(
        "progress that a client reports",
        _FIRST,
        _modern("only a server sends progress", "basic/patterns/progress"),
        _EITHER_SIDE,
        "progress notification|notifications/progress|send progress|report progress",
        "transport|stream|cancel|logging",
    ),
    _behaviour(
        "cancelling by a notification on HTTP",
        _FIRST,
        _CANCELS,
        "POST notifications/cancelled|send notifications/cancelled|POST cancellation notification"
        "|send cancellation notification|CancelledNotification",
        "Streamable|over HTTP|on HTTP",
        "stdio|subscriptions/listen|subscription|close stream|task",
    ),
    _behaviour(
        "telling a server that the roots changed",
        _FIRST,
        _ASKED_IN_RESULT,
        "roots list changed notification|roots changed notification|roots.listChanged"
        "|notify server roots change",
    ),
    _behaviour(
        "a request that subscribes to one resource",
        _FIRST,
        _LISTEN,
        "subscribe request|unsubscribe request",
        "resource",
        "listen|resourceSubscriptions",
    ),
    _behaviour(
        "a log level that is set for a connection",
        _FIRST,
        _LOG_LEVEL,
        "setLevel|set level request",
        "log|logging",
        "Python|logger",
    ),
    _behaviour(
        "asking for a task in a request's params",
        _NOV_2025,
        _TASK_EXTENSION,
        "task parameter|task field|params.task|task-augmented|capabilities.tasks",
        "request|call|capability",
        "A2A|ACP|taskId",
    ),
    _behaviour(
        "a disconnection that cancels nothing",
        _MAR_2025,
        _CANCELS,
        "not as cancellation|not interpreted as cancel|not treated as cancel|not cancellation",
        "disconnect|disconnection|connection drops|dropped connection",
        "task",
    ),
    _behaviour(
        "structured output that must be an object",
        _JUN_2025,
        _ANY_VALUE,
        "must be object|only object|always object|restricted to object|type object",
        "structuredContent|outputSchema",
        "inputSchema",
    ),
    _behaviour(
        "authorization endpoints at the MCP server's own origin",
        _MAR_2025,
        _RESOURCE_METADATA,
        "authorization base URL|default endpoints|MCP server own origin"
        "|MCP server acts as authorization server|MCP server issues tokens",
        "authorization|OAuth|oauth-authorization-server",
    ),
    _behaviour(
        "JSON-RPC batching",
        _MAR_2025,
        _NO_BATCHES,
        "JSON-RPC batch|batch array|array of requests|batch requests|batched requests|batching",
        "JSON-RPC|POST",
        "in JSON-RPC|plain JSON-RPC",  # which still has batches
    ),
    _behaviour(
        "the HTTP+SSE transport",
        _FIRST,
        _STREAMABLE,
        "HTTP+SSE|HTTP with SSE|HTTP with Server-Sent Events|stdio and SSE|SSE transport"
        "|endpoint event|stdio and Server-Sent Events",
        "transport|endpoint",
        "A2A|ACP",
    ),
    _behaviour(
        "SSE as the transport of remote servers",
        _FIRST,
        _STREAMABLE,
        "SSE|Server-Sent Events",
        "which transport|what transport|two transports|standard transports|two endpoints"
        "|how many endpoints",
        "Streamable|optional|A2A|ACP",
    ),
    _renumbered(-32001, names.HEADER_MISMATCH, "header|HeaderMismatch"),
    _renumbered(-32003, names.MISSING_CAPABILITY, "capability|extension"),
    _renumbered(-32004, names.UNSUPPORTED_VERSION, "version"),
]

FEATURES = {feature.name: feature for feature in _ALL}

# The names that the schemas and the official SDKs give to errors and messages.
ALIASES = {
    alias: FEATURES[str(name)]
    for alias, name in {
        "ParseError": names.PARSE_ERROR,
        "InvalidRequest": names.INVALID_REQUEST,
        "MethodNotFound": names.METHOD_NOT_FOUND,
        "InvalidParams": names.INVALID_PARAMS,
        "InternalError": names.INTERNAL_ERROR,
        "URLElicitationRequired": names.URL_ELICITATION_REQUIRED,
        "HeaderMismatch": names.HEADER_MISMATCH,
        "MissingRequiredClientCapability": names.MISSING_CAPABILITY,
        "UnsupportedProtocolVersion": names.UNSUPPORTED_VERSION,
        "InitializeRequest": "initialize",
        "InitializeResult": "initialize",
        "InitializedNotification": "notifications/initialized",
        "RootsListChangedNotification": "notifications/roots/list_changed",
        "sendRootsListChanged": "notifications/roots/list_changed",
        "send_roots_list_changed": "notifications/roots/list_changed",
        "SetLevelRequest": "logging/setLevel",
        "setLoggingLevel": "logging/setLevel",
        "set_logging_level": "logging/setLevel",
        "PingRequest": "ping",
        "send_ping": "ping",
        "SubscribeRequest": "resources/subscribe",
        "subscribeResource": "resources/subscribe",
        "subscribe_resource": "resources/subscribe",
        "UnsubscribeRequest": "resources/unsubscribe",
    }.items()
}
