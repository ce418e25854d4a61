"""A client resuming a stream that the server closed before its response."""

from collections.abc import Iterator

from mcpprobe.probes.client.registry import rule
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic, ScenarioRun
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.registry import HTTP, MUST, SHOULD, Fix, Where
from mcpprobe.spec.names import LAST_EVENT_HEADER
from mcpprobe.wire.client_exchange import ClientExchange

_POLLING = "basic/transports#sending-messages-to-the-server"
_POLLED = Where(since="2025-11-25", until="2025-11-25", on=HTTP)
_CLOCK_TOLERANCE = 0.9


def _interruptions(
    traffic: ClientTraffic,
) -> Iterator[tuple[ScenarioRun, ClientExchange, list[ClientExchange]]]:
    """Each request whose stream the server left to be resumed, and the session's later GETs."""
    for scenario_run, exchange in traffic.by_scenario_run():
        cut_short = exchange.ended and not any(message.is_response for message in exchange.messages)
        if exchange.ids and cut_short and any(frame.event_id for frame in exchange.frames):
            later = scenario_run.after(exchange, exchange.frames[-1])
            gets = (t for t in later if t.verb == "GET" and t.session is exchange.session)
            yield (
                scenario_run,
                exchange,
                [get for get in gets if get.sent_header(LAST_EVENT_HEADER)],
            )


def _resumption(stream: ClientExchange, gets: list[ClientExchange]) -> ClientExchange | None:
    last = [frame.event_id for frame in stream.frames if frame.event_id][-1]
    return next((get for get in gets if get.sent_header(LAST_EVENT_HEADER) == last), None)


@rule(
    "client.resume-last-event-id",
    SHOULD,
    spec="basic/transports#resumability-and-redelivery",
    of="interrupted stream",
    scenario="dropped-stream",
    answers=Answers(
        ("resume|resumability|redelivery|reconnect", "stream|SSE"), names="Last-Event-ID|GET"
    ),
    fix=Fix(
        "Remember the last event id of each stream. If it closes before the response, send a "
        "GET with that id in Last-Event-ID.",
        why="A server may close the stream on purpose and deliver the response later.",
    ),
    **_POLLED,
)
def resume(traffic: ClientTraffic) -> Iterator[Check]:
    """When a stream closes before its response, a client resumes it with a GET whose
    Last-Event-ID is the last event id that it received."""
    for scenario_run, stream, gets in _interruptions(traffic):
        if resumed := _resumption(stream, gets):
            yield Check(resumed, None)
        elif gets and scenario_run.scripted:
            yield Check(gets[0], f"{LAST_EVENT_HEADER} is not the stream's last event id")
        elif scenario_run.gave_up():
            yield Check(stream, f"no GET with {LAST_EVENT_HEADER} followed")


@rule(
    "client.resume-retry-wait",
    MUST,
    spec=_POLLING,
    of="resumption after a retry field",
    scenario="dropped-stream",
    answers=Answers("retry field", says="wait|respect", never="immediately|ignore"),
    fix=Fix(
        "Read the stream's retry field, and wait that many milliseconds before reconnecting.",
        why="The server uses it to pace clients that poll.",
    ),
    **_POLLED,
)
def retry_wait(traffic: ClientTraffic) -> Iterator[Check]:
    """A client waits for as long as the stream's retry field says before it reconnects."""
    for _, stream, gets in _interruptions(traffic):
        asked = [frame.retry for frame in stream.frames if frame.retry is not None]
        if asked and stream.last_event_at and (resumed := _resumption(stream, gets)):
            waited = (resumed.started_at - stream.last_event_at) * 1000
            problem = f"it reconnected sooner than the {asked[-1]:,} ms that were asked for"
            yield check(resumed, waited >= asked[-1] * _CLOCK_TOLERANCE, problem)
