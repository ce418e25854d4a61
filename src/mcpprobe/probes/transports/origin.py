"""The Origin header, which guards a local server against DNS rebinding."""

from contextlib import suppress
from dataclasses import replace

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Finding, Untestable, partly, supported, unknown, violated
from mcpprobe.probes.kit.registry import HTTP, MUST, SSE, Fix, probe
from mcpprobe.spec.terms import Status, Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import Request

_WARNING = "basic/transports#security-warning"
_FOREIGN = {"Origin": "https://mcpprobe.invalid"}


async def _from_foreign_origin(server: Connection) -> Exchange:
    if (await server.send(server.noop_request)).http_error:
        raise Untestable(f"the server refuses {server.noop_request.method} from any origin")
    try:
        return await server.send(replace(server.noop_request, headers=_FOREIGN, off_revision=True))
    except NoResponse as lost:
        if lost.exchange and lost.gated:
            return lost.exchange
        raise


async def _with_guards(server: Connection, finding: Finding) -> Finding:
    """A web page is still kept out if it can neither rebind its name nor pass the preflight."""
    if not finding.violates or finding.status is Status.PARTIALLY_SUPPORTED:
        return finding.noting(guarded=finding.violates or None)
    rebound = {"Host": "mcpprobe.invalid", "Origin": "http://mcpprobe.invalid"}
    asking = {**_FOREIGN, "Access-Control-Request-Method": "POST"}
    with suppress(NoResponse):
        if server.transport is Transport.HTTP:
            by_host = await server.send(
                replace(server.noop_request, headers=rebound, off_revision=True)
            )
        else:
            by_host = await server.peek(Request(verb="GET", headers=rebound))
        preflight = await server.peek(Request(verb="OPTIONS", headers=asking))
        allowed = preflight.header("access-control-allow-origin") in ("*", _FOREIGN["Origin"])
        if by_host.http_error and not allowed:
            observed = f"{finding.observed}; a foreign Host and a browser's preflight are refused"
            return replace(finding, observed=observed).noting(guarded=True)
    return finding


def _judge(server: Connection, reply: Exchange, status: int | None = None) -> Finding:
    observed = f"a foreign Origin got {describe(reply)}"
    if reply.status == 403:
        return supported(observed, reply)
    if reply.status is None or reply.status == 401 or reply.status >= 500:
        return unknown(f"{observed}, which does not show whether it was checked", reply)
    if reply.http_error or reply.is_error:
        return (supported if status is None else partly)(observed, reply)
    if server.traits.loopback and not server.traits.authenticated:
        return violated(observed, reply)
    return unknown(f"{observed}, but a public or protected server may allow every origin", reply)


@probe(
    "http.origin-validated",
    MUST,
    spec=_WARNING,
    since="2025-03-26",
    until="2025-06-18",
    on=HTTP,
    answers=Answers("Origin|DNS rebinding", unless="metadata", outcome="refused", names="Origin"),
    exposes=True,
    cause="origin",
    fix=Fix(
        "Compare the Origin header with a list of the origins that you allow, and answer HTTP "
        "403 to any other. Let requests without the header through.",
        why="Otherwise a web page that the user visits can call the server through DNS rebinding.",
        python="Pass transport_security=TransportSecuritySettings(allowed_hosts=[...], "
        "allowed_origins=[...]) to FastMCP() in 1.x, or to streamable_http_app() in "
        "2.x. Both switch it on by themselves only when host is a loopback "
        "address.",
        typescript="In 1.x, pass enableDnsRebindingProtection: true and allowedOrigins: [...] "
        "to StreamableHTTPServerTransport; createMcpExpressApp() checks only Host. "
        "In 2.x, guard each request with localhostOriginValidation() or "
        "originValidation([...]) from @modelcontextprotocol/node.",
    ),
)
async def origin_validated(server: Connection) -> Finding:
    """A local server refuses a request from a foreign Origin."""
    return await _with_guards(server, _judge(server, await _from_foreign_origin(server)))


@probe(
    "http.origin-403",
    MUST,
    spec="basic/transports/streamable-http#security-%26-endpoint",
    since="2025-11-25",
    on=HTTP,
    answers=Answers("Origin|DNS rebinding", unless="metadata", statuses=(403,), names="Origin"),
    exposes=True,
    cause="origin",
    fix=Fix(
        "Compare the Origin header with a list of the origins that you allow, and answer HTTP "
        "403 to any other. Let requests without the header through.",
        why="Otherwise a web page that the user visits can call the server through DNS rebinding.",
        python="Pass transport_security=TransportSecuritySettings(allowed_hosts=[...], "
        "allowed_origins=[...]) to FastMCP() in 1.x, or to streamable_http_app() in "
        "2.x. Both switch it on by themselves only when host is a loopback "
        "address.",
        typescript="In 1.x, pass enableDnsRebindingProtection: true and allowedOrigins: [...] "
        "to StreamableHTTPServerTransport; createMcpExpressApp() checks only Host. "
        "In 2.x, guard each request with localhostOriginValidation() or "
        "originValidation([...]) from @modelcontextprotocol/node.",
    ),
)
async def origin_403(server: Connection) -> Finding:
    """A request from an Origin that the server does not accept gets HTTP 403."""
    finding = _judge(server, await _from_foreign_origin(server), 403).expecting("HTTP 403")
    return await _with_guards(server, finding)


@probe(
    "sse.origin-validated",
    MUST,
    spec=_WARNING,
    until="2024-11-05",
    on=SSE,
    stage=Stage.SEPARATE,
    answers=Answers("Origin|DNS rebinding", unless="metadata", outcome="refused", names="Origin"),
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
    """A local server refuses to open a stream for a foreign Origin."""
    finding = _judge(server, await server.peek(Request(verb="GET", headers=_FOREIGN)))
    return await _with_guards(server, finding)
