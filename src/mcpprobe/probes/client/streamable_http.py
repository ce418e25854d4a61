"""A client on Streamable HTTP: what it accepts, its sessions, and resuming a stream."""

from collections.abc import Iterator
from dataclasses import replace

from mcpprobe.probes.client.conduct import Conduct, Turn, Visit
from mcpprobe.probes.client.registry import HTTP_PAGE, SESSIONS, rule
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    absent,
    check,
    supported,
    tally,
    violated,
)
from mcpprobe.probes.kit.registry import HTTP, MUST, SHOULD, Where
from mcpprobe.spec.names import LAST_EVENT_HEADER, SESSION_HEADER

_SENDING = f"{HTTP_PAGE}#sending-messages"
_POLLING = "basic/transports#sending-messages-to-the-server"
_MANAGEMENT = "basic/transports#session-management"
_JSON, _EVENTS = "application/json", "text/event-stream"
_STREAMABLE = Where(since="2025-03-26", on=HTTP)
_POLLED = Where(since="2025-11-25", until="2025-11-25", on=HTTP)
_CLOCK_TOLERANCE = 0.9


def _accepts(turn: Turn, *wanted: str) -> Check:
    listed = [
        entry.partition(";")[0].strip().lower()
        for entry in (turn.sent_header("Accept") or "").split(",")
    ]
    missing = [media_type for media_type in wanted if media_type not in listed]
    return check(turn, not missing, f"Accept does not list {' or '.join(missing)}")


@rule("client.accept-post", MUST, spec=_SENDING, of="POST", **_STREAMABLE)
def accept_post(conduct: Conduct) -> Iterator[Check]:
    """A client's POST has an Accept header that lists application/json and text/event-stream."""
    return (_accepts(turn, _JSON, _EVENTS) for turn in conduct.posts())


@rule(
    "client.accept-get",
    MUST,
    spec="basic/transports#listening-for-messages-from-the-server",
    of="GET",
    scenario="dropped-stream",
    **SESSIONS,
)
def accept_get(conduct: Conduct) -> Iterator[Check]:
    """A client's GET has an Accept header that lists text/event-stream."""
    return (_accepts(turn, _EVENTS) for turn in conduct.turns if turn.verb == "GET")


@rule(
    "client.both-reply-types", MUST, spec=_SENDING, scenario="streams", staged=True, **_STREAMABLE
)
def both_reply_types(conduct: Conduct) -> Finding:
    """A client reads a response both as a JSON body and from an event stream."""
    plain, streams = conduct.visit("plain"), conduct.visit("streams")
    if plain.called and streams.called:
        return supported("it got as far as a call with either", streams.called, plain.called)
    stuck = streams if plain.called else plain
    answered = [turn for turn in stuck.turns if turn.is_result]
    if (plain.called or streams.called) and answered and stuck.gave_up():
        kind = "an event stream" if plain.called else "a JSON body"
        return violated(f"it stopped short of its call when given {kind}", answered[-1])
    raise Untestable("the client called no tool, whichever way the server replied")


@rule("client.session-id-echo", MUST, spec=_MANAGEMENT, of="request in a session", **SESSIONS)
def session_id_echo(conduct: Conduct) -> Iterator[Check]:
    """A client sends the Mcp-Session-Id that the server assigned with every later HTTP request."""
    for session in conduct.sessions:
        for turn in session.turns:
            if session.id and session.opening and turn.order > session.opening.replied:
                sent = turn.sent_header(SESSION_HEADER)
                problem = f"{SESSION_HEADER} is {'missing' if sent is None else 'another value'}"
                yield check(turn, sent == session.id, problem)
                if sent == session.id and (turn.status == 404 or turn.verb == "DELETE"):
                    break  # it is over, and the client is right to forget the id


def _expiries(conduct: Conduct) -> Iterator[tuple[Visit, Turn]]:
    """The first POST of each session to get 404. To a GET, that may only mean "no stream here"."""
    seen = set()
    for visit, turn in conduct.by_visit():
        in_session = turn.sent_header(SESSION_HEADER) and turn.verb == "POST"
        if in_session and turn.status == 404 and turn.session not in seen:
            seen.add(turn.session)
            yield visit, turn


@rule(
    "client.session-404-reinitialize",
    MUST,
    spec=_MANAGEMENT,
    scenario="expired-session",
    **SESSIONS,
)
def reinitialize(conduct: Conduct) -> Finding:
    """After HTTP 404 for its session, a client starts a new session by sending a fresh
    `initialize` without a session id."""
    checks, abandoned = [], []
    for visit, expiry in _expiries(conduct):
        later = [turn for turn in visit.after(expiry) if turn.ids]
        # Requests that were already on their way are no sign that it missed the 404.
        stale = [t for t in later if t.session is expiry.session and t.method == expiry.method]
        if fresh := next((turn for turn in later if turn.method == "initialize"), None):
            kept = fresh.sent_header(SESSION_HEADER) is not None
            checks.append(check(fresh, not kept, "the new initialize has a session id"))
        elif stale and visit.gave_up():
            checks.append(Check(stale[0], "it sent the request again in the ended session"))
        elif visit.gave_up():
            abandoned.append(expiry)
    if abandoned and not checks:
        return absent("it left without using the ended session or starting another", *abandoned)
    finding = tally("reaction to HTTP 404", checks)
    return replace(finding, exchanges=(*finding.exchanges, *(t for _, t in _expiries(conduct))))


@rule("client.session-delete", SHOULD, spec=_MANAGEMENT, of="session", **SESSIONS)
def session_delete(conduct: Conduct) -> Iterator[Check]:
    """A client ends a session that it no longer needs with an HTTP DELETE."""
    for visit, turn in conduct.by_visit():
        session = turn.session
        if session and session.id and turn is session.opening:
            if deletion := next((t for t in session.turns if t.verb == "DELETE"), None):
                yield Check(deletion, None)
            # In another scenario it may have left in a hurry.
            elif visit.scenario == "plain" and visit.called and visit.ran_its_course:
                yield Check(turn, "the client exited and left it open")


def _interruptions(conduct: Conduct) -> Iterator[tuple[Visit, Turn, list[Turn]]]:
    """Each request whose stream the server left to be resumed, and the session's later GETs."""
    for visit, turn in conduct.by_visit():
        cut_short = turn.ended and not any(message.is_response for message in turn.messages)
        if turn.ids and cut_short and any(frame.event_id for frame in turn.frames):
            later = visit.after(turn, turn.frames[-1])
            gets = (t for t in later if t.verb == "GET" and t.session is turn.session)
            yield visit, turn, [get for get in gets if get.sent_header(LAST_EVENT_HEADER)]


def _resumption(stream: Turn, gets: list[Turn]) -> Turn | None:
    last = [frame.event_id for frame in stream.frames if frame.event_id][-1]
    return next((get for get in gets if get.sent_header(LAST_EVENT_HEADER) == last), None)


@rule(
    "client.resume-last-event-id",
    SHOULD,
    spec="basic/transports#resumability-and-redelivery",
    of="interrupted stream",
    scenario="dropped-stream",
    **_POLLED,
)
def resume(conduct: Conduct) -> Iterator[Check]:
    """When a stream closes before its response, a client resumes it with a GET whose
    Last-Event-ID is the last event id that it received."""
    for visit, stream, gets in _interruptions(conduct):
        if resumed := _resumption(stream, gets):
            yield Check(resumed, None)
        elif gets and visit.scripted:
            yield Check(gets[0], f"{LAST_EVENT_HEADER} is not the stream's last event id")
        elif visit.gave_up():
            yield Check(stream, f"no GET with {LAST_EVENT_HEADER} followed")


@rule(
    "client.resume-retry-wait",
    MUST,
    spec=_POLLING,
    of="resumption after a retry field",
    scenario="dropped-stream",
    **_POLLED,
)
def retry_wait(conduct: Conduct) -> Iterator[Check]:
    """A client waits for as long as the stream's retry field says before it reconnects."""
    for _, stream, gets in _interruptions(conduct):
        asked = [frame.retry for frame in stream.frames if frame.retry is not None]
        if asked and stream.last_event_at and (resumed := _resumption(stream, gets)):
            waited = (resumed.started_at - stream.last_event_at) * 1000
            problem = f"it reconnected sooner than the {asked[-1]:,} ms that were asked for"
            yield check(resumed, waited >= asked[-1] * _CLOCK_TOLERANCE, problem)
