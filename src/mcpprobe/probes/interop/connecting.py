"""What stops a client before it gets to any tool: a process that exits, a stream it cannot read."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from urllib.parse import urljoin

from mcpprobe.probes.basic.jsonrpc import unknown_method, unknown_notification
from mcpprobe.probes.basic.versioning import dual_era
from mcpprobe.probes.interop.kit import hurts, interop_probe
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, absent, supported
from mcpprobe.probes.kit.registry import HTTP, MAY, SSE, STDIO, Fix, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import chatty_calls
from mcpprobe.probes.steps.content import SURVEY
from mcpprobe.spec.revisions import MODERN, Era
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.frames import Frame
from mcpprobe.wire.quoting import quoted
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import version_in

_LONGEST_INSTRUCTIONS = 4096
_OLDEST_ASKED_FOR = "2025-06-18"  # by any measured host


@interop_probe(
    "interop.serves-initialize",
    Stage.SEPARATE,
    since="2026-07-28",
    fix=Fix(
        "Serve the handshake era too: answer initialize, at 2025-06-18 and 2025-11-25.",
        why="Most hosts open with initialize and know no other way to begin.",
    ),
)
async def serves_initialize(server: Connection) -> Finding:
    """A server of the modern era can also be used by a host that knows only `initialize`."""
    return await dual_era(server)


@interop_probe(
    "interop.older-revision",
    Stage.SEPARATE,
    since="2025-11-25",
    until="2025-11-25",
    fix=Fix(
        f"Serve {_OLDEST_ASKED_FOR} too: when initialize asks for it, answer with that version.",
        why="A host hangs up when it is offered a revision that is newer than any it knows.",
    ),
)
async def older_revision(server: Connection) -> Finding:
    """Asked for 2025-06-18, the server agrees to it or to an earlier revision."""
    reply = await server.handshake(Era.HANDSHAKE, _OLDEST_ASKED_FOR)
    if doubt := expect.outage(reply):
        return doubt
    offered = version_in(reply.result.get("protocolVersion"))
    observed = f"initialize for {_OLDEST_ASKED_FOR} got {offered or describe(reply)}"
    return (supported if offered and offered <= _OLDEST_ASKED_FOR else absent)(observed, reply)


@interop_probe(
    "interop.streamable-http",
    on=SSE,
    fix=Fix(
        "Serve Streamable HTTP at /mcp as well, and give users that URL.",
        why="HTTP+SSE is deprecated, and not every host has it.",
        python='Run the server with transport="streamable-http".',
    ),
)
async def streamable_http(server: Connection) -> Finding:
    """Beside its HTTP+SSE endpoint, a server has one for Streamable HTTP: itself, or `mcp`."""
    parent = server.url.partition("?")[0].rstrip("/")
    tried = []
    for url in dict.fromkeys([server.url, urljoin(parent, "mcp"), urljoin(parent, "/mcp")]):
        tried.append(reply := await server.fetch(url, "POST"))
        if reply.status in (406, 415) or any(b'"jsonrpc"' in f.raw for f in reply.frames):
            return supported(f"an empty POST got {describe(reply)}, as from an endpoint", reply)
    if any(reply.status not in (404, 405) for reply in tried):
        raise Untestable("the replies to empty POSTs do not show whether there is an endpoint")
    return absent("neither this URL nor mcp beside it takes a POST", *tried)


@interop_probe(
    "interop.instructions-length",
    fix=Fix(
        "Shorten the instructions, and put what a tool needs into its description.",
        why="A host may cut long instructions, or not pass them on at all.",
    ),
)
async def instructions_length(server: Connection) -> Finding:
    """The server's instructions have no more than 4,096 characters."""
    if not isinstance(words := server.opening.result.get("instructions"), str):
        raise Untestable("the server gives no instructions")
    judged = absent if len(words) > _LONGEST_INSTRUCTIONS else supported
    return judged(f"the instructions have {len(words):,} characters", server.opening)


@interop_probe(
    "interop.discover-survived",
    Stage.SEPARATE,
    until="2025-11-25",
    on=STDIO,
    fix=Fix(
        "Answer any request that comes before initialize with a JSON-RPC error, and keep reading.",
        why="A client of both eras asks server/discover first, and then falls back to initialize "
        "on the same process.",
    ),
)
async def discover_survived(server: Connection) -> Finding:
    """A server does not exit when its first request is `server/discover`."""
    reply = await server.handshake(Era.MODERN, MODERN[-1])
    if reply.failure is Failure.CLOSED:
        return absent(f"on server/discover, {reply.cause}", reply)
    if reply.failure:
        raise Untestable(f"on server/discover, {reply.cause}")
    return supported(f"server/discover got {describe(reply)}", reply)


def _kind_of_input(exchange: Exchange) -> str:
    if isinstance(exchange.sent, list):
        return "a batch" if exchange.ids else "a batch of notifications"
    return "malformed input" if exchange.request.malformed else exchange.method or "a response"


@rule(
    "interop.stays-up",
    MAY,
    spec=None,
    on=STDIO,
    after=[*SURVEY, unknown_method, unknown_notification],
    fix=Fix(
        "Catch the error that the end of its stderr shows, answer with a JSON-RPC error, and keep "
        "reading.",
        why="When the process exits, the user loses every tool until the host starts it again.",
    ),
)
def stays_up(traffic: Traffic) -> Finding:
    """The server's process does not exit while its input is open."""
    checks, is_everyday = [], False
    for process in (exchange for exchange in traffic.exchanges if exchange.process):
        sent = [e for e in traffic.exchanges if e.connection == process.connection and e.body]
        cut = next((e for e in sent if e.failure is Failure.CLOSED), None)
        if cut is None:
            checks.append(Check(process, None))
            continue
        # A notification gets no answer, so it is the next request that finds the server gone.
        before = sent[sent.index(cut) - 1]
        follows = cut.method in ("ping", "server/discover") and before.probe == cut.probe
        fatal = before if follows and not before.responses else cut
        is_everyday |= fatal.request.runs_tool or not (
            fatal.request.provokes or fatal.request.malformed
        )
        checks += [Check(e, f"on {_kind_of_input(fatal)}, {cut.cause}") for e in (fatal, process)]
    finding = hurts("process", checks)
    if problems := finding.facts.get("problems"):
        finding = replace(finding, observed="; ".join(problems))
    return finding.noting(broken=finding.observed) if is_everyday else finding


# In the modern era a reply may be a stream only when it reports progress, so the rules need calls.
def _events(traffic: Traffic, fault: Callable[[Frame], str | None], problem: str) -> Finding:
    def checks() -> Iterator[Check]:
        for exchange in traffic.exchanges:
            for frame in exchange.frames if exchange.is_stream and exchange.ids else ():
                quote = fault(frame)
                yield Check(exchange, problem if quote else None, None, quote)

    return hurts("event", checks())


@rule(
    "interop.event-names",
    MAY,
    spec=None,
    since="2025-03-26",
    on=HTTP,
    after=[*SURVEY, chatty_calls],
    fix=Fix(
        'Send each message as "event: message", or leave the event line out.',
        why="Clients pass over an event of any other name, and wait for a reply that never comes.",
    ),
)
def event_names(traffic: Traffic) -> Finding:
    """Every event that holds a JSON-RPC message is named `message`, or has no name."""

    def fault(frame: Frame) -> str | None:
        is_odd = frame.messages and frame.event not in (None, "", "message")
        return f"a message came as event: {frame.event}" if is_odd else None

    return _events(traffic, fault, "it has another name")


@rule(
    "interop.event-data",
    MAY,
    spec=None,
    since="2025-03-26",
    on=HTTP,
    after=[*SURVEY, chatty_calls],
    fix=Fix(
        'Keep a stream alive with a comment line, such as ": ping", and put only JSON-RPC in data.',
        why="A client parses the data of every message event, and may give the request up.",
    ),
)
def event_data(traffic: Traffic) -> Finding:
    """The data of every `message` event is JSON, or empty."""

    def fault(frame: Frame) -> str | None:
        is_odd = (
            frame.event == "message" and frame.raw.strip() and not (frame.is_json or frame.limit)
        )
        return (
            f"an event's data is {quoted(frame.raw.decode(errors='replace'))}" if is_odd else None
        )

    return _events(traffic, fault, "its data is not JSON")
