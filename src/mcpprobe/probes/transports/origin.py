"""The Origin header, which guards a local server against DNS rebinding."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.expect import alike
from mcpprobe.probes.kit.finding import Finding, Untestable, partly, supported, unknown, violated
from mcpprobe.probes.kit.registry import HTTP, MUST, SSE, Fix, probe
from mcpprobe.probes.steps.opening import plain_noop
from mcpprobe.probes.transports.streamable_http import stream_despite
from mcpprobe.spec.names import SESSION_HEADER
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import Request
from mcpprobe.wire.values import Object

_WARNING = "basic/transports#security-warning"
_FOREIGN = {"Origin": "https://mcpprobe.invalid"}
# It gets past a check that looks for a local name at the start of the origin, or anywhere in it.
_LOOKALIKE = {"Origin": "http://localhost.127.0.0.1.mcpprobe.invalid"}


def _rebound(server: Connection) -> Object:
    """What a browser sends once a page's own name has been pointed at the server."""
    address = urlsplit(server.url)
    host = "mcpprobe.invalid" + (f":{address.port}" if address.port else "")
    return {"Host": host, "Origin": f"{address.scheme}://{host}"}


async def _post(server: Connection, headers: Object) -> Exchange:
    try:
        return await server.send(replace(server.noop_request, headers=headers, off_revision=True))
    except NoResponse as lost:
        if lost.exchange and lost.gated:
            return lost.exchange
        raise


async def _open(server: Connection, headers: Object) -> Exchange:
    """The request with which a client of this transport begins."""
    if server.transport is Transport.HTTP:
        return await _post(server, headers)
    return await server.peek(Request(verb="GET", headers=headers))


def _is_local(server: Connection) -> bool:
    """Only there is it certain that no web page has any business with the server."""
    return server.traits.loopback and not server.traits.authenticated


async def _judge(server: Connection, status: int | None = None) -> Finding:
    control = await plain_noop(server)
    if control.http_error:
        raise Untestable(f"the server refuses {server.noop_request.method} from any origin")

    def is_served(reply: Exchange) -> bool:
        """An error is no refusal of the Origin if it comes without one too."""
        answered = reply.status is not None and reply.status < 300
        return answered and (not reply.is_error or alike(reply, control))

    reply = await _open(server, _FOREIGN)
    observed = f"a foreign Origin got {describe(reply)}"
    if is_served(reply):
        if _is_local(server):
            return await _with_guards(server, violated(observed, reply), _FOREIGN)
        return unknown(
            f"{observed}, but a public or protected server may allow every origin", reply
        )
    if (
        reply.status == 401
        or (reply.status or 0) >= 500
        or not (reply.is_error or reply.http_error)
    ):
        return unknown(f"{observed}, which does not show whether it was checked", reply)
    if _is_local(server) and (gap := await _gap(server, is_served)):
        return gap
    if status in (None, reply.status):
        return supported(observed, reply)
    return partly(observed, reply).noting(guarded=True)


async def _gap(server: Connection, is_served: Callable[[Exchange], bool]) -> Finding | None:
    """Another way past a server that refuses a plainly foreign Origin."""
    with suppress(NoResponse):
        if is_served(reply := await _open(server, _rebound(server))):
            what = "a foreign Origin with a Host to match, as DNS rebinding sends it,"
            return violated(f"{what} got {describe(reply)}", reply)
        if is_served(reply := await _open(server, _LOOKALIKE)):
            observed = f"a foreign Origin that begins with localhost got {describe(reply)}"
            return await _with_guards(server, violated(observed, reply), _LOOKALIKE)
        if server.transport is Transport.SSE:
            other = await _post(server, _FOREIGN)
            served = other if is_served(other) else None
        else:
            served = None if server.modern else await stream_despite(server, _FOREIGN)
        if served:  # a page that cannot open a session has no use for its other requests
            observed = f"a {served.request.verb} with a foreign Origin got {describe(served)}"
            in_session = server.transport is Transport.SSE or SESSION_HEADER in served.sent_headers
            return partly(observed, served).noting(guarded=in_session or None)
    return None


async def _with_guards(server: Connection, finding: Finding, origin: Object) -> Finding:
    """A web page is still kept out if it can neither rebind its name nor pass the preflight."""
    asking = {**origin, "Access-Control-Request-Method": "POST"}
    with suppress(NoResponse):
        host = origin["Origin"].partition("://")[2]
        by_host = await _open(server, {"Host": host, "Origin": f"http://{host}"})
        preflight = await server.peek(Request(verb="OPTIONS", headers=asking))
        allowed = preflight.header("access-control-allow-origin") in ("*", origin["Origin"])
        if by_host.http_error and not allowed:
            observed = f"{finding.observed}; a foreign Host and a browser's preflight are refused"
            return replace(finding, observed=observed).noting(guarded=True)
    return finding


_CHECK_ORIGIN = Fix(
    "Compare the Origin header with a list of the origins that you allow, and answer HTTP "
    "403 to any other. Compare whole origins, never with Host, and on every verb. Let "
    "requests without the header through.",
    why="Otherwise a web page that the user visits can call the server through DNS rebinding.",
    python="Pass transport_security=TransportSecuritySettings(allowed_hosts=[...], "
    "allowed_origins=[...]) to FastMCP() in 1.x, or to streamable_http_app() in "
    "2.x. Both switch it on by themselves only when host is a loopback "
    "address.",
    typescript="In 1.x, pass enableDnsRebindingProtection: true and allowedOrigins: [...] "
    "to StreamableHTTPServerTransport; createMcpExpressApp() checks only Host. "
    "In 2.x, guard each request with localhostOriginValidation() or "
    "originValidation([...]) from @modelcontextprotocol/node.",
)


@probe(
    "http.origin-validated",
    MUST,
    version=2,
    spec=_WARNING,
    since="2025-03-26",
    until="2025-06-18",
    on=HTTP,
    answers=Answers(
        "Origin|DNS rebinding", unless="metadata|origin server", outcome="refused", names="Origin"
    ),
    exposes=True,
    cause="origin",
    fix=_CHECK_ORIGIN,
)
async def origin_validated(server: Connection) -> Finding:
    """A local server refuses a request from a foreign Origin, whatever its Host and verb."""
    return await _judge(server)


@probe(
    "http.origin-403",
    MUST,
    version=2,
    spec="basic/transports/streamable-http#security-%26-endpoint",
    since="2025-11-25",
    on=HTTP,
    answers=Answers(
        "Origin|DNS rebinding", unless="metadata|origin server", statuses=(403,), names="Origin"
    ),
    exposes=True,
    cause="origin",
    fix=_CHECK_ORIGIN,
)
async def origin_403(server: Connection) -> Finding:
    """A request from an Origin that the server does not accept gets HTTP 403."""
    return (await _judge(server, 403)).expecting("HTTP 403")


@probe(
    "sse.origin-validated",
    MUST,
    version=2,
    spec=_WARNING,
    until="2024-11-05",
    on=SSE,
    stage=Stage.SEPARATE,
    answers=Answers(
        "Origin|DNS rebinding", unless="metadata|origin server", outcome="refused", names="Origin"
    ),
    exposes=True,
    fix=Fix(
        "Compare the Origin header with a list of the origins that you allow before opening a "
        "stream, and answer HTTP 403 to any other.",
        why="Otherwise a web page that the user visits can call the server through DNS rebinding.",
        python="Pass transport_security=TransportSecuritySettings(allowed_hosts=[...], "
        "allowed_origins=[...]) to FastMCP() in 1.x, or to sse_app() in 2.x.",
    ),
)
async def stream_origin_validated(server: Connection) -> Finding:
    """A local server refuses a stream and a POST from a foreign Origin, whatever its Host."""
    return await _judge(server)
