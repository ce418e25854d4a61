"""Streamable HTTP: methods, statuses and media types."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mcpprobe.probes.basic.jsonrpc import unknown_method, unknown_notification
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    absent,
    check,
    combine,
    partly,
    supported,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import HTTP, MUST, SHOULD, Fix, Where, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.content import SURVEY
from mcpprobe.probes.steps.opening import accepts, old_handshake, require_discovery
from mcpprobe.spec import names
from mcpprobe.spec.revisions import MADE_UP, Era
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import OMIT, Request
from mcpprobe.wire.values import Object, dig

_PAGE = "basic/transports/streamable-http"
_SENDING = f"{_PAGE}#sending-messages"
_EARLIER = f"{_PAGE}#earlier-streamable-http-revisions"
_VERSION_HEADER = "basic/transports#protocol-version-header"

SESSION_ERA = Where(since="2025-03-26", until="2025-11-25", on=HTTP)
MODERN_HTTP = Where(since="2026-07-28", on=HTTP)


def _is_accepted_or_refused(exchange: Exchange) -> bool:
    return exchange.http_error or (exchange.status == 202 and not exchange.frames)


async def glance(server: Connection, request: Request) -> Exchange:
    """The status and headers for a GET or a DELETE. A stream that opens is closed at once."""
    reply = await server.start(replace(request, patience=1 + 4 * (server.opening.elapsed or 0)))
    await server.hang_up(reply)
    return reply


async def stream_despite(server: Connection, headers: Object) -> Exchange | None:
    """A GET with these headers, if it opens a stream. Any refusal may have another cause."""
    with suppress(NoResponse):
        reply = await glance(server, Request(verb="GET", headers=headers, off_revision=True))
        if reply.status == 200 and reply.is_stream:
            return reply
    return None


async def also_on_get(server: Connection, finding: Finding, headers: Object) -> Finding:
    """A rule that a POST with these headers has passed binds a GET too."""
    if finding.status.passed and (stream := await stream_despite(server, headers)):
        both = partly(f"a POST is refused, but a GET got {describe(stream)}", stream)
        return replace(both, expected=finding.expected)
    return finding


@rule(
    "http.request-content-type",
    MUST,
    version=2,
    spec=_SENDING,
    since="2025-03-26",
    on=HTTP,
    of="reply",
    after=SURVEY,
    tap="any-traffic",
    answers=Answers(
        ("POST", "content type|reply form|response form|respond with|reply with|answer with"),
        unless="notification",
        names="application/json|text/event-stream",
        says="JSON|SSE",
        never="WebSocket",
    ),
    fix=Fix(
        "Answer a request with Content-Type: application/json and one JSON object, or with "
        "Content-Type: text/event-stream.",
        why="The client chooses how to read the reply by that header.",
    ),
)
def request_content_type(traffic: Traffic) -> Iterator[Check]:
    """A request is answered with one JSON object as application/json, or with an event stream."""
    for exchange in traffic.exchanges:
        valid = exchange.ids and not exchange.request.malformed
        is_json = exchange.media_type == "application/json"
        # A subscription never ends, so its media type is judged by the head of the reply alone.
        is_mislabelled = exchange.status == 200 and not (is_json or exchange.is_stream)
        is_cut = exchange.failure or exchange.abandoned
        if not valid or exchange.http_error or (is_cut and not is_mislabelled):
            continue
        if is_json:
            one_object = [isinstance(f.value, dict) and not f.event for f in exchange.frames] == [
                True
            ]
            yield check(exchange, one_object, "the body is not one JSON object")
        else:
            problem = "it has another media type" if exchange.media_type else "it has no media type"
            yield check(exchange, exchange.is_stream, problem)


@rule(
    "http.notification-202",
    MUST,
    spec=_SENDING,
    since="2025-03-26",
    on=HTTP,
    of="notification",
    after=[unknown_notification],
    tap="any-traffic",
    answers=Answers(
        ("notification", "POST|HTTP|status"),
        unless="batch|progress",
        statuses=(202,),
        any_error_status=True,
        says="no body",
    ),
    cause="answered-notification",
    fix=Fix(
        "Answer a POST that holds a notification with HTTP 202 and an empty body, not with "
        "200 or 204.",
        why="A client may try to parse any other reply, and fail in the handshake.",
    ),
)
def notification_202(traffic: Traffic) -> Iterator[Check]:
    """A notification gets HTTP 202 with no body, or else an error status."""
    for exchange in traffic.exchanges:
        if dig(exchange.sent, "method") and not exchange.ids and not exchange.failure:
            yield check(exchange, _is_accepted_or_refused(exchange), f"it got {describe(exchange)}")


@probe(
    "http.client-response-202",
    MUST,
    spec="basic/transports#sending-messages-to-the-server",
    stage=Stage.DISRUPTIVE,
    answers=Answers(
        "client POSTs response|client sends response|POST JSON-RPC response",
        statuses=(202,),
        any_error_status=True,
        says="no body",
    ),
    fix=Fix(
        "Answer a POST that holds a JSON-RPC response with HTTP 202 and an empty body.",
        why="A response needs no answer, and the client may try to parse one.",
    ),
    **SESSION_ERA,
)
async def client_response_202(server: Connection) -> Finding:
    """A response from the client gets HTTP 202 with no body, or else an error status."""
    reply = await server.send(Request(id="never-asked", members={"result": {}}, provokes=True))
    finding = verdict(_is_accepted_or_refused(reply), describe(reply), reply)
    return expect.inconclusive(reply) or finding


@probe(
    "http.get-stream-or-405",
    MUST,
    spec="basic/transports#listening-for-messages-from-the-server",
    stage=Stage.SOLO,
    answers=Answers(
        ("GET", "endpoint|HTTP|server"),
        statuses=(200, 405),
        names="text/event-stream",
        says="SSE|stream",
    ),
    fix=Fix(
        "Answer a GET on the endpoint with a text/event-stream, or with HTTP 405 if you offer "
        "none.",
        why="A client takes 405 to mean that there is no stream, and any other status for a "
        "failure.",
    ),
    **SESSION_ERA,
)
async def get_stream_or_405(server: Connection) -> Finding:
    """A GET on the endpoint opens an event stream, or gets HTTP 405."""
    reply = await server.listener()
    if reply is None:
        raise Untestable("an open stream would take the one connection that the server serves")
    if (
        reply.status == 404
        and (await server.send(server.noop_request)).connection != reply.connection
    ):
        reply = await server.listener() or reply  # the session had ended; this is a new one
    if reply.is_stream and reply.status == 200:
        return supported("HTTP 200 with an event stream", reply)
    if reply.gated or reply.busy:
        raise NoResponse.of(reply)
    if reply.status is None and reply.failure is Failure.TIMEOUT:
        return unknown("no headers came, as from a stream that has had nothing to say yet", reply)
    if reply.status is None or reply.failure is Failure.REDIRECT:
        return unknown(reply.cause, reply)
    return expect.status(reply, 405).expecting("an event stream, or HTTP 405")


@probe(
    "http.protocol-version-invalid-400",
    MUST,
    version=2,
    spec=_VERSION_HEADER,
    since="2025-06-18",
    until="2025-11-25",
    on=HTTP,
    answers=Answers(
        "MCP-Protocol-Version|version header",
        unknown="version|revision",
        invalid="MCP-Protocol-Version|version header|version",
        statuses=(400,),
    ),
    fix=Fix(
        "Answer HTTP 400 when MCP-Protocol-Version names a version that you do not support.",
        why="The client otherwise goes on in a version that the server does not follow.",
    ),
)
async def version_invalid(server: Connection) -> Finding:
    """A request whose MCP-Protocol-Version the server does not support gets HTTP 400."""
    parts = {}
    for label, era in (("a future version", Era.MODERN), ("a past version", Era.HANDSHAKE)):
        headers = {names.VERSION_HEADER: MADE_UP[era]}
        reply = await server.send(replace(server.noop_request, headers=headers, off_revision=True))
        parts[label] = expect.status(reply, 400)
    return await also_on_get(server, combine(parts), headers)


@probe(
    "http.protocol-version-absent-default",
    SHOULD,
    spec=_VERSION_HEADER,
    since="2025-06-18",
    until="2025-11-25",
    on=HTTP,
    answers=Answers(
        missing="MCP-Protocol-Version|version header",
        outcome="served",
        says="2025-03-26|negotiated",
        never="latest|2024-11-05",
    ),
    fix=Fix(
        "When MCP-Protocol-Version is missing, use the session's version, or 2025-03-26 if "
        "there is no session.",
        why="Clients of 2025-03-26 do not send that header.",
    ),
)
async def version_absent(server: Connection) -> Finding:
    """Without MCP-Protocol-Version, the server uses the negotiated version or assumes
    2025-03-26."""
    headers = {names.VERSION_HEADER: OMIT}
    reply = await server.send(replace(server.noop_request, headers=headers, off_revision=True))
    if not reply.http_error:
        return supported(describe(reply), reply)
    if accepts(await server.handshake(Era.HANDSHAKE, "2025-03-26"), "2025-03-26"):
        return expect.inconclusive(reply) or violated(describe(reply), reply)
    return absent(f"{describe(reply)}, from a server that does not speak 2025-03-26", reply)


@probe(
    "http.method-not-found-404",
    MUST,
    spec=f"{_PAGE}#protocol-version-header",
    stage=Stage.UNUSUAL,
    answers=Answers(unknown="method", codes=(-32601,), statuses=(404,)),
    fix=Fix(
        "Send error -32601 with HTTP status 404.",
        why="The status and code together let a client tell a missing method from a wrong URL.",
    ),
    **MODERN_HTTP,
)
async def method_not_found(server: Connection) -> Finding:
    """A method that the server lacks gets HTTP 404 with error -32601."""
    return expect.error(await server.once(unknown_method), names.METHOD_NOT_FOUND, status=404)


async def _require_modern_only(server: Connection) -> None:
    handshake = await server.once(old_handshake)
    binds = "it binds only a server that speaks no earlier revision"
    if handshake.is_result:
        raise Untestable(binds)
    if expect.outage(handshake):
        raise Untestable(f"{binds}, and initialize got {describe(handshake)}")


@probe(
    "http.get-delete-405",
    SHOULD,
    spec=_EARLIER,
    stage=Stage.SEPARATE,
    fixture="modern",
    answers=Answers(("GET|DELETE", "endpoint|HTTP|server"), statuses=(405,)),
    fix=Fix(
        "Answer GET and DELETE on the endpoint with HTTP 405.",
        why="It tells an older client that there is no stream and no session.",
    ),
    **MODERN_HTTP,
)
async def get_delete_405(server: Connection) -> Finding:
    """A server of the modern era alone answers GET and DELETE with HTTP 405."""
    await _require_modern_only(server)
    parts = {}
    for verb in ("GET", "DELETE"):
        reply = await glance(server, Request(verb=verb))
        parts[verb] = unknown(reply.cause, reply) if reply.failure else expect.status(reply, 405)
    return combine(parts)


async def _with_stray_header(server: Connection, name: str) -> Exchange:
    await _require_modern_only(server)
    require_discovery(server)
    return await server.send(replace(server.noop_request, headers={name: "mcpprobe-made-up"}))


@probe(
    "http.session-header-ignored",
    SHOULD,
    spec=_EARLIER,
    stage=Stage.SEPARATE,
    fixture="modern",
    answers=Answers(
        "sends Mcp-Session-Id|carries Mcp-Session-Id|includes Mcp-Session-Id|"
        "with Mcp-Session-Id|receives Mcp-Session-Id",
        outcome="ignored",
        never="echo|mint|resume",
    ),
    fix=Fix(
        "Ignore an incoming Mcp-Session-Id, and stop sending one.",
        why="There are no sessions in 2026-07-28.",
    ),
    **MODERN_HTTP,
)
async def session_header_ignored(server: Connection) -> Finding:
    """A server of the modern era alone ignores Mcp-Session-Id, and never sends one."""
    reply = await _with_stray_header(server, names.SESSION_HEADER)
    for exchange in (reply, server.opening):
        if exchange.header(names.SESSION_HEADER) is not None:
            return violated("the reply has an Mcp-Session-Id", exchange)
    return expect.result(reply)


@probe(
    "http.last-event-id-ignored",
    SHOULD,
    spec=_EARLIER,
    stage=Stage.SEPARATE,
    fixture="modern",
    answers=Answers(
        "Last-Event-ID",
        outcome="ignored",
        says="not resumable|re-issue|new request",
        never="replay|resume",
    ),
    fix=Fix(
        "Serve a request that has a Last-Event-ID header as if it had none.",
        why="Streams cannot be resumed in 2026-07-28, but an older client may still send it.",
    ),
    **MODERN_HTTP,
)
async def last_event_id_ignored(server: Connection) -> Finding:
    """A server of the modern era alone ignores Last-Event-ID."""
    return expect.result(await _with_stray_header(server, names.LAST_EVENT_HEADER))
