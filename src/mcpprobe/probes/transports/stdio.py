"""The stdio transport."""

from collections.abc import Iterator
from itertools import groupby

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Check, Finding, absent, check, supported, verdict
from mcpprobe.probes.kit.registry import MAY, MUST, SHOULD, STDIO, Fix, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import CALLS
from mcpprobe.probes.steps.content import SURVEY
from mcpprobe.wire.frames import decode
from mcpprobe.wire.lines import SPREAD

_PAGE = "basic/transports/stdio"
_EXIT_SECONDS = 5.0


@rule(
    "stdio.stdout-only-messages",
    MUST,
    spec=_PAGE,
    on=STDIO,
    of="line on stdout",
    after=[*SURVEY, *CALLS],
    tap="any-traffic",
    answers=Answers(
        ("stdio|stdout|stderr", "log|debug|print|banner|diagnostic|write"),
        says="stderr|standard error|only MCP messages|only valid|corrupt|reserved",
        never="stdout|standard output",
    ),
    fix=Fix(
        "Send banners, logs and debugging output to stderr, including those of libraries and "
        "child processes.",
        why="The client parses every line of stdout as a message.",
        python="In 1.x, replace print(...) with print(..., file=sys.stderr) or the logging module.",
        typescript="In 1.x and 2.x, replace console.log() with console.error().",
    ),
)
def only_messages(traffic: Traffic) -> Iterator[Check]:
    """The server writes nothing to stdout but MCP messages: no banner and no log line."""
    for exchange in traffic.exchanges:
        for frame in exchange.frames:
            if not frame.limit and not (exchange.request.malformed and frame.value == []):
                problem = (
                    "it is JSON, but no JSON-RPC message" if frame.is_json else "it is not JSON"
                )
                yield check(exchange, frame.messages, problem)


@rule(
    "stdio.newline-framing",
    MUST,
    version=2,
    spec=_PAGE,
    on=STDIO,
    after=SURVEY,
    tap="any-traffic",
    answers=Answers(
        ("stdio", "delimit|frame|framing|newline|separate|pretty-print|boundary"),
        says="newline|one line|single line",
        never="Content-Length|length prefix|null byte|NUL|blank line",
    ),
    fix=Fix(
        "Write each message as compact JSON on one line, follow it with a newline, and flush. "
        "Send no Content-Length header.",
        why="The client splits stdout into messages at each newline.",
    ),
)
def newline_framing(traffic: Traffic) -> Iterator[Check]:
    """Each message is one line, ended by a newline."""
    for message, exchange in traffic.messages:
        yield check(exchange, not message.frame.misframed, f"it is {message.frame.misframed}")
    lines = sorted(((f, e) for e in traffic.exchanges for f in e.frames), key=lambda p: p[0].order)
    for is_json, run in groupby(lines, lambda pair: pair[0].is_json):
        pieces = [] if is_json else list(run)
        if pieces and decode(b"".join(frame.raw for frame, _ in pieces)).messages:
            yield Check(pieces[0][1], f"it is {SPREAD}")


@rule(
    "stdio.stderr-logging",
    MAY,
    spec=_PAGE,
    on=STDIO,
    tap="any-traffic",
    answers=Answers(
        ("stdio|stdout|stderr", "log|debug|print|banner|diagnostic|write"),
        says="stderr|standard error",
        never="stdout|standard output",
    ),
)
def stderr_logging(traffic: Traffic) -> Finding:
    """The server logs to stderr, which is no sign of a fault."""
    processes = [exchange for exchange in traffic.exchanges if exchange.process]
    for exchange in processes:
        if exchange.process and exchange.process.stderr_bytes:
            return supported("it wrote to stderr", exchange)
    return absent("it wrote nothing to stderr", *processes)


@probe(
    "stdio.exit-on-eof",
    SHOULD,
    spec=f"{_PAGE}#shutdown",
    since="2026-07-28",
    on=STDIO,
    stage=Stage.SEPARATE,
    answers=Answers(
        ("stdio|stdin", "shut down|shutdown|EOF|close stdin|stdin closed|closes input"),
        says="exit|close stdin|close input|stdin",
        never="shutdown request|keep running",
    ),
    fix=Fix(
        "Exit when stdin reaches its end, after stopping timers and background threads.",
        why="Otherwise the client has to kill the process, or leaves it running.",
    ),
)
async def exit_on_eof(server: Connection) -> Finding:
    """The process ends soon after its stdin is closed."""
    async with server.fresh() as process:
        ended = await process.close_input(_EXIT_SECONDS)
    return verdict(ended, "it exited" if ended else f"it still ran {_EXIT_SECONDS:g} s later")
