"""A client's sessions on Streamable HTTP: keeping one, losing one and ending one."""

from collections.abc import Iterator
from dataclasses import replace

from mcpprobe.probes.client.conduct import Conduct, Turn, Visit
from mcpprobe.probes.client.registry import SESSIONS, rule
from mcpprobe.probes.kit.finding import Check, Finding, check, tally
from mcpprobe.probes.kit.registry import MUST, SHOULD
from mcpprobe.spec.names import METHOD_NOT_FOUND, SESSION_HEADER

_MANAGEMENT = "basic/transports#session-management"
# A request that reaches loopback this long after a 404 was not already on its way.
_NOTICE_SECONDS = 5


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


def _is_gone(turn: Turn) -> bool:
    return turn.status == 404 and turn.code != METHOD_NOT_FOUND


def _expiries(conduct: Conduct) -> Iterator[tuple[Visit, Turn]]:
    """The first POST of each session to get 404. To a GET, that may only mean "no stream here"."""
    seen = set()
    for visit, turn in conduct.by_visit():
        in_session = turn.sent_header(SESSION_HEADER) and turn.verb == "POST"
        if in_session and _is_gone(turn) and turn.session not in seen:
            seen.add(turn.session)
            yield visit, turn


def _reaction(visit: Visit, expiry: Turn) -> Check | None:
    later = [turn for turn in visit.after(expiry) if turn.method]
    opening = expiry.session.opening if expiry.session else None
    # On a shared endpoint an `initialize` may be another client's.
    own = (t for t in later if not opening or t.client_info == opening.client_info)
    fresh = next((turn for turn in own if turn.method == "initialize"), None)
    if fresh and fresh.sent_header(SESSION_HEADER) is not None:
        return Check(fresh, "the new initialize has a session id")

    def knew_better(turn: Turn) -> bool:
        """A request that was already on its way is no sign that the client missed the 404."""
        if turn.ids and expiry.ended_at and turn.started_at > expiry.ended_at + _NOTICE_SECONDS:
            return True
        is_next_step = turn.method in (expiry.method, "notifications/initialized")
        return visit.scripted and is_next_step and (not fresh or turn.order > fresh.replied)

    for turn in later:
        if turn.session is expiry.session and _is_gone(turn) and knew_better(turn):
            return Check(turn, "it went on using the id of the ended session")
    if fresh:
        return Check(fresh, None)
    return Check(expiry, "it exited without starting a new session") if visit.gave_up() else None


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
    expiries = list(_expiries(conduct))
    finding = tally("reaction to HTTP 404", filter(None, (_reaction(*pair) for pair in expiries)))
    return replace(finding, exchanges=(*finding.exchanges, *(turn for _, turn in expiries)))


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
