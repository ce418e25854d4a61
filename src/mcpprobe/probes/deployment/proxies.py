"""What middleware and proxies do to a server's replies: buffering, and CORS."""

from contextlib import suppress
from dataclasses import replace

from mcpprobe.probes.interop.kit import interop_probe
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Finding, Untestable, absent, supported
from mcpprobe.probes.kit.registry import HTTP, Fix
from mcpprobe.probes.steps.calls import chatty_calls
from mcpprobe.probes.steps.listening import LISTEN
from mcpprobe.spec import names
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.request import OMIT, Request

_ORIGIN = "http://localhost:6274"  # the MCP Inspector's
_SLOW_CALL_SECONDS = 0.5
_SAME_MOMENT = 0.02  # of a call's duration


@interop_probe(
    "deployment.stream-buffering",
    Stage.CAPABLE,
    on=HTTP,
    since="2025-03-26",
    per_era=True,
    fix=Fix(
        "Leave text/event-stream out of compression and buffering. With nginx, take it out of "
        "gzip_types, and send X-Accel-Buffering: no or set proxy_buffering off.",
        why="Progress otherwise comes only with the result, and a question to the user never does.",
    ),
)
async def stream_buffering(server: Connection) -> Finding:
    """Events reach a client that accepts compression when they are sent, and not when their
    stream ends."""
    findings = [await _of_open_stream(server), await _of_progress(server)]
    if held := server.conditions.held_stream:
        findings.append(absent("a compressed stream brought no event in time", held))
    if not (found := list(filter(None, findings))):
        raise Untestable("no stream had an early event; --call a tool that reports progress")
    return min(found, key=lambda finding: finding.status.passed)


async def _of_open_stream(server: Connection) -> Finding | None:
    """The same stream as real clients ask for it, and if that is silent, uncompressed."""
    known = None if server.modern else server.conditions.uncompressed_stream
    compressed = known or await _first_event(server, names.CLIENTS_ENCODINGS)
    if compressed.frames and compressed.is_stream:
        return supported("the first event of an open stream came at once", compressed)
    if compressed.status and not (compressed.is_stream and compressed.header("content-encoding")):
        return None
    plain = await _first_event(server, "identity")
    if plain.is_stream and (plain.frames or compressed.status is None):
        return absent(
            "an open stream is held back unless compression is refused", compressed, plain
        )
    if server.modern and compressed.failure is plain.failure is Failure.TIMEOUT:
        return absent("not even the headers of an open stream arrive", compressed, plain)
    return None


async def _first_event(server: Connection, encodings: str) -> Exchange:
    patience = (2 if server.modern else 0.5) + 4 * min(server.opening.elapsed or 0, 1)
    listen = Request(LISTEN, {"notifications": {"toolsListChanged": True}})
    request = replace(
        listen if server.modern else Request(verb="GET"),
        headers={"Accept-Encoding": encodings},
        patience=patience,
        off_revision=True,
    )

    def has_shown(stream: Exchange) -> object:
        may_be_held = server.modern or (stream.is_stream and stream.header("content-encoding"))
        return stream.frames or not may_be_held

    async with server.fresh(initialize=not server.modern) as own:
        stream = await own.start(request, until=has_shown)
        await own.hang_up(stream)
    return stream


async def _of_progress(server: Connection) -> Finding | None:
    with suppress(Untestable, NoResponse):
        for call in (called.first for called in await server.once(chatty_calls)):
            reports = [m.frame.at for m in call.messages if m.method == "notifications/progress"]
            took = call.elapsed or 0
            if len(reports) < 2 or took < _SLOW_CALL_SECONDS or call.response is None:
                continue
            if call.response.frame.at - reports[0] < _SAME_MOMENT * took:
                return absent("all progress of a slow call came together with its result", call)
            return supported("a call's progress came before its result", call)
    return None


@interop_probe(
    "deployment.cors",
    on=HTTP,
    since="2025-03-26",
    per_era=True,
    fix=Fix(
        "List the MCP headers in Access-Control-Allow-Headers, and Mcp-Session-Id in "
        "Access-Control-Expose-Headers.",
        why="A client in a browser cannot send or read any other header.",
        python='Give CORSMiddleware allow_headers=["*"] and expose_headers=["Mcp-Session-Id"].',
        typescript='Give cors() exposedHeaders: ["Mcp-Session-Id"].',
    ),
)
async def cors(server: Connection) -> Finding:
    """A server that lets a browser's page in lets it send and read the headers that MCP needs."""
    has_session = server.opening.header(names.SESSION_HEADER) is not None
    needed = ["Content-Type", names.VERSION_HEADER]
    needed += [names.SESSION_HEADER] * has_session
    needed += [names.METHOD_HEADER, names.NAME_HEADER] * server.modern
    asking = {
        "Origin": _ORIGIN,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": ",".join(needed).lower(),
        names.SESSION_HEADER: OMIT,
    }
    preflight = await server.peek(Request(verb="OPTIONS", headers=asking, off_revision=True))
    if preflight.header("access-control-allow-origin") not in ("*", _ORIGIN):
        raise Untestable(f"CORS is off for the origin {_ORIGIN}")
    if barred := _unlisted(preflight, "access-control-allow-headers", needed):
        return absent(f"Access-Control-Allow-Headers lacks {', '.join(barred)}", preflight)
    noop = replace(server.noop_request, headers={"Origin": _ORIGIN}, off_revision=True)
    reply = await server.send(replace(noop, provokes=True))
    if reply.http_error:
        raise Untestable(f"a request from the origin {_ORIGIN} is refused")
    if has_session and _unlisted(reply, "access-control-expose-headers", [names.SESSION_HEADER]):
        return absent(f"Access-Control-Expose-Headers lacks {names.SESSION_HEADER}", reply)
    return supported("a page may send and read each header", preflight, reply)


def _unlisted(reply: Exchange, header: str, needed: list[str]) -> list[str]:
    listed = {name.strip().lower() for name in (reply.header(header) or "").split(",")}
    return [name for name in needed if not {name.lower(), "*"} & listed]
