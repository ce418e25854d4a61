"""A client's sessions on Streamable HTTP: keeping one, losing one and ending one."""

from collections.abc import Iterator
from dataclasses import replace

from mcpprobe.probes.client.registry import SESSIONS, rule
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic, ScenarioRun
from mcpprobe.probes.kit.finding import Check, Finding, check, tally
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix
from mcpprobe.spec.names import METHOD_NOT_FOUND, SESSION_HEADER
from mcpprobe.wire.client_exchange import ClientExchange

_MANAGEMENT = "basic/transports#session-management"
# A request that reaches loopback this long after a 404 was not already on its way.
_NOTICE_SECONDS = 5


@rule(
    "client.session-id-echo",
    MUST,
    spec=_MANAGEMENT,
    of="request in a session",
    answers=Answers(
        ("session id", "client", "later|subsequent|after"),
        unless="404",
        names="Mcp-Session-Id",
        says="every|all subsequent",
        never="cookie|query|body",
    ),
    fix=Fix(
        "Keep the Mcp-Session-Id from the reply to initialize, and send it with every later "
        "POST, GET and DELETE.",
        why="The server cannot find your session without it.",
    ),
    **SESSIONS,
)
def session_id_echo(traffic: ClientTraffic) -> Iterator[Check]:
    """A client sends the Mcp-Session-Id that the server assigned with every later HTTP request."""
    for session in traffic.sessions:
        for exchange in session.exchanges:
            if session.id and session.opening and exchange.order > session.opening.replied:
                sent = exchange.sent_header(SESSION_HEADER)
                problem = f"{SESSION_HEADER} is {'missing' if sent is None else 'another value'}"
                yield check(exchange, sent == session.id, problem)
                if sent == session.id and (exchange.status == 404 or exchange.verb == "DELETE"):
                    break  # it is over, and the client is right to forget the id


def _is_gone(exchange: ClientExchange) -> bool:
    return exchange.status == 404 and exchange.code != METHOD_NOT_FOUND


def _expiries(traffic: ClientTraffic) -> Iterator[tuple[ScenarioRun, ClientExchange]]:
    """The first POST of each session to get 404. To a GET, that may only mean "no stream here"."""
    seen = set()
    for scenario_run, exchange in traffic.by_scenario_run():
        in_session = exchange.sent_header(SESSION_HEADER) and exchange.verb == "POST"
        if in_session and _is_gone(exchange) and exchange.session not in seen:
            seen.add(exchange.session)
            yield scenario_run, exchange


def _reaction(scenario_run: ScenarioRun, expiry: ClientExchange) -> Check | None:
    later = [exchange for exchange in scenario_run.after(expiry) if exchange.method]
    opening = expiry.session.opening if expiry.session else None
    # On a shared endpoint an `initialize` may be another client's.
    own = (t for t in later if not opening or t.client_info == opening.client_info)
    fresh = next((exchange for exchange in own if exchange.method == "initialize"), None)
    if fresh and fresh.sent_header(SESSION_HEADER) is not None:
        return Check(fresh, "the new initialize has a session id")

    def knew_better(exchange: ClientExchange) -> bool:
        """A request that was already on its way is no sign that the client missed the 404."""
        if (
            exchange.ids
            and expiry.ended_at
            and exchange.started_at > expiry.ended_at + _NOTICE_SECONDS
        ):
            return True
        is_next_step = exchange.method in (expiry.method, "notifications/initialized")
        return (
            scenario_run.scripted and is_next_step and (not fresh or exchange.order > fresh.replied)
        )

    for exchange in later:
        if exchange.session is expiry.session and _is_gone(exchange) and knew_better(exchange):
            return Check(exchange, "it went on using the id of the ended session")
    if fresh:
        return Check(fresh, None)
    return (
        Check(expiry, "it exited without starting a new session")
        if scenario_run.gave_up()
        else None
    )


@rule(
    "client.session-404-reinitialize",
    MUST,
    spec=_MANAGEMENT,
    scenario="expired-session",
    answers=Answers(
        ("session", "404", "client"),
        names="initialize|InitializeRequest",
        says="new session|re-initialize",
        never="same session|same id|give up",
    ),
    fix=Fix(
        "On HTTP 404 for a request with a session id, drop the id and send a new initialize "
        "without it.",
        why="Sessions end when a server restarts, and every later call would fail.",
    ),
    **SESSIONS,
)
def reinitialize(traffic: ClientTraffic) -> Finding:
    """After HTTP 404 for its session, a client starts a new session by sending a fresh
    `initialize` without a session id."""
    expiries = list(_expiries(traffic))
    finding = tally("reaction to HTTP 404", filter(None, (_reaction(*pair) for pair in expiries)))
    return replace(finding, exchanges=(*finding.exchanges, *(exchange for _, exchange in expiries)))


@rule(
    "client.session-delete",
    SHOULD,
    spec=_MANAGEMENT,
    of="session",
    answers=Answers(
        ("session", "client end|client terminate|no longer needs|explicitly"),
        names="DELETE",
        never="shutdown|session/close",
    ),
    fix=Fix(
        "Send an HTTP DELETE with the Mcp-Session-Id when you close the connection.",
        why="The server otherwise keeps the session until it expires.",
        python="In 1.x and 2.x, leave terminate_on_close=True on streamable_http_client().",
        typescript="In 1.x and 2.x, call transport.terminateSession() before client.close().",
    ),
    **SESSIONS,
)
def session_delete(traffic: ClientTraffic) -> Iterator[Check]:
    """A client ends a session that it no longer needs with an HTTP DELETE."""
    for scenario_run, exchange in traffic.by_scenario_run():
        session = exchange.session
        if session and session.id and exchange is session.opening:
            if deletion := next((t for t in session.exchanges if t.verb == "DELETE"), None):
                yield Check(deletion, None)
            # In another scenario it may have left in a hurry.
            elif (
                scenario_run.scenario == "plain"
                and scenario_run.called
                and scenario_run.ran_its_course
            ):
                yield Check(exchange, "the client exited and left it open")
