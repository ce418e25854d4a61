"""Cancellation by notification."""

from collections.abc import Iterator

from mcpprobe.probes.basic.subscriptions import watched_changes
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.expect import inconclusive, outage
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    check,
    combine,
    supported,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import MUST, SHOULD, STDIO, Fix, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import CALLS
from mcpprobe.probes.steps.fixture import Hold
from mcpprobe.probes.steps.listening import LISTEN
from mcpprobe.probes.steps.opening import plain_noop
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import describe
from mcpprobe.wire.request import AUTO, OMIT, Request, notification
from mcpprobe.wire.values import same

CANCELLED = "notifications/cancelled"
_INVALID = {"unknown": "mcpprobe-never-sent", "finished": AUTO, "malformed": OMIT}


@probe(
    "cancellation.invalid-ignored",
    SHOULD,
    spec="basic/patterns/cancellation#error-handling",
    stage=Stage.CANCELLING,
    fixture_on=STDIO,
    answers=Answers(
        ("cancel|cancellation", "unknown|already|finished|malformed|completed|late"),
        unless="task",
        outcome="ignored",
    ),
    fix=Fix(
        "Ignore a notifications/cancelled whose requestId is missing, unknown or already answered.",
        why="A cancellation often arrives just after the work has finished.",
    ),
)
async def invalid_ignored(server: Connection) -> Finding:
    """A cancellation that is malformed, or names an unknown or finished request, has no effect."""
    if server.modern and server.transport is Transport.HTTP:
        raise Untestable("on Streamable HTTP this revision cancels by closing the stream")
    if server.transport is Transport.HTTP and (after := await _withstood_all(server)):
        return supported(f"after all three, the next request got {describe(after)}", after)
    parts: dict[str, Finding] = {}
    latest = None
    for label, named in _INVALID.items():
        parts[label] = await _effect(server, named, latest)
        latest = parts[label].exchanges[0] if parts[label].status.passed else None
        if parts[label].violates:
            break  # it may cost a restart, and one is enough
    return combine(parts)


async def _withstood_all(server: Connection) -> Exchange | None:
    """One no-op after all three spares round trips, where none of them has an effect."""
    before = await plain_noop(server)
    await server.send_all(_cancellation(named, before) for named in _INVALID.values())
    after = await server.send(server.noop_request)
    is_same = after.connection == before.connection and before.is_result and after.is_result
    return after if is_same else None


def _cancellation(named: object, finished: Exchange) -> Request:
    params = {} if named is OMIT else {"requestId": finished.ids[0] if named is AUTO else named}
    return notification(CANCELLED, params)


async def _effect(server: Connection, named: object, latest: Exchange | None) -> Finding:
    """`latest` is a no-op that was just answered."""
    for _ in range(2):  # only what breaks a connection twice has shown that it did
        before, latest = latest or await server.send(server.noop_request), None
        if doubt := outage(before):
            return doubt
        await server.send(_cancellation(named, before))
        after = await server.send(server.noop_request)
        if after.connection == before.connection and after.response and not outage(after):
            unchanged = (after.is_result, after.code) == (before.is_result, before.code)
            return verdict(unchanged, f"the next request got {describe(after)}", after)
    return inconclusive(after) or violated("the connection did not survive it", after)


async def _cancelled_call(server: Connection) -> tuple[Exchange, int, Exchange]:
    """The call, how many messages came for it afterwards, and the release that ended the wait."""
    hold = await Hold.new(server)
    running = await hold.begin()
    await server.send(notification(CANCELLED, {"requestId": running.ids[0]}))
    _, look = await hold.release(only_look=True)
    await hold.release()
    await server.settle()
    await server.until(lambda: running.ended or server.transport is not Transport.HTTP, 0.5)
    await server.hang_up(running)
    later = [m for m in server.heard(look) if m.params.get("progressToken") == hold.key]
    return running, len(later) + len(running.responses), look


@probe(
    "cancellation.no-response",
    SHOULD,
    spec="basic/utilities/cancellation#behavior-requirements",
    until="2025-11-25",
    needs="fixture",
    stage=Stage.SOLO,
    answers=Answers(
        ("cancel|cancellation", "receive|after"),
        unless="task|unknown|already|subscription",
        says="stop|nothing|no response|not respond",
        never="final response|error response|acknowledge",
    ),
    fix=Fix(
        "Stop the work on notifications/cancelled, and send neither a result nor an error for "
        "that request.",
        why="The client no longer waits for that id.",
    ),
)
async def no_response(server: Connection) -> Finding:
    """A request that was cancelled in time gets no response."""
    running, _, look = await _cancelled_call(server)
    if running.response:
        return violated(f"the cancelled call got {describe(running)}", running, look)
    return supported("the cancelled call got no response", running, look)


@probe(
    "cancellation.no-further-messages",
    MUST,
    spec="basic/transports/stdio#cancellation",
    since="2026-07-28",
    on=STDIO,
    needs="fixture",
    stage=Stage.SOLO,
    fixture_on=STDIO,
    answers=Answers(
        ("cancel|cancellation", "receive|after"),
        unless="task|unknown|already|subscription",
        says="stop|no further|nothing|no response",
        never="final response|error response|acknowledge",
    ),
    fix=Fix(
        "Stop the work on notifications/cancelled, and drop any progress or response that is "
        "still due for that request.",
        why="The client has already forgotten the request.",
    ),
)
async def no_further_messages(server: Connection) -> Finding:
    """After a cancellation, nothing more is sent for that request."""
    running, later, look = await _cancelled_call(server)
    return verdict(
        not later, f"{later or 'no'} more messages came for the cancelled call", running, look
    )


@rule(
    "cancellation.server-sent-only-for-listen",
    MUST,
    spec="basic/patterns/cancellation#behavior-requirements",
    since="2026-07-28",
    of="cancellation from the server",
    after=[watched_changes, *CALLS],
    fixture_on=STDIO,
    answers=Answers(
        "server sends notifications/cancelled|server send notifications/cancelled",
        names="subscriptions/listen",
        says="subscription",
        never="any request",
    ),
    fix=Fix(
        "Send notifications/cancelled only with the id of a subscriptions/listen request. End "
        "any other request with an error response.",
        why="In 2026-07-28 a subscription is the only thing that a server can cancel.",
    ),
)
def only_for_listen(traffic: Traffic) -> Iterator[Check]:
    """The server sends `notifications/cancelled` only to end a subscription."""
    subscriptions = [e.ids[0] for e in traffic.exchanges if e.method == LISTEN]
    for message, exchange in traffic.notifications(CANCELLED):
        named = message.params.get("requestId")
        yield check(
            exchange, any(same(named, id_) for id_ in subscriptions), "it names no subscription"
        )
