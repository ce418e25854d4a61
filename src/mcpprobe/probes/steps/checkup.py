"""Finds out, before anything else is asked, whether the server can be asked two things at once."""

from typing import NamedTuple

from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.spec import names
from mcpprobe.spec.revisions import MADE_UP, Era
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange, Failure

_AT_ONCE = 3
_TRIES = 4  # these no-ops get no retry from the session, and a network may drop any of them
_TO_CONFIRM = 8  # enough to reach the first replica again, of up to eight that take turns


class Checkup(NamedTuple):
    noops: list[Exchange]  # sent at once, in the main session
    lost: list[Exchange]  # of those, the ones that reached a replica without the session
    stalled: list[Exchange]  # and the ones that waited for another connection to close
    second: Exchange | None = None  # the opening of a second session or process
    refused: bool = False  # that opening fails for as long as the first session lives
    displaced: Exchange | None = None  # a no-op of the first, which the second put out of service
    leak: Exchange | None = None  # a stream of the second, with a reply that was for the first
    watched: Exchange | None = None  # the no-op whose reply could have gone astray


@step(Stage.CHECKUP)
async def checkup(server: Connection) -> Checkup:
    """What it finds is put in the conditions, which the rest of the run adapts to."""
    return await _check(server, listens=True)


@step(Stage.CHECKUP)
async def short_checkup(server: Connection) -> Checkup:
    """For a run that only needs to know whether its revisions can overlap."""
    return await _check(server, listens=False)


async def _check(server: Connection, listens: bool) -> Checkup:
    found, conditions = await _side_by_side(server), server.conditions
    conditions.one_at_a_time |= bool(found.noops) and all(e.failure for e in found.noops)
    if not (found.lost or found.stalled or conditions.one_at_a_time):
        found = await _second_session(server, found, listens)
    conditions.loses_sessions |= bool(found.lost)
    conditions.displaces_sessions |= bool(found.displaced)
    conditions.one_connection |= bool(found.stalled)
    if found.stalled or found.refused or found.displaced or found.leak:
        conditions.one_at_a_time = True
    if found.refused and found.second and found.second.url:
        conditions.second_refusal = found.second
    return found


async def _side_by_side(server: Connection) -> Checkup:
    if server.transport is not Transport.HTTP:
        return Checkup([], [], [])
    for _ in range(_TRIES):
        first = await server.noops(_AT_ONCE)
        if sum(map(_is_dropped, first)) < 2 or all(e.failure for e in first):
            break
    if all(map(_is_stalled, first)):  # the connection that is served may have been busy just then
        first += await server.noops(1)
    has_session = server.opening.header(names.SESSION_HEADER) is not None
    is_odd = any(_is_stalled(e) or (has_session and _is_lost(e)) for e in first)
    if not is_odd or all(e.failure for e in first):
        return Checkup(first, [], [])
    again = await server.noops(_TO_CONFIRM)
    if not any(map(_is_served, again)):
        return Checkup(first + again, [], [])
    lost = [e for e in again if has_session and _is_lost(e)]
    return Checkup(first + again, lost, list(filter(_is_stalled, again)))


async def _second_session(server: Connection, found: Checkup, listens: bool) -> Checkup:
    if server.transport is Transport.STDIO:
        # Other probes need this very process, so it costs no start.
        era = Era.MODERN if server.modern else Era.HANDSHAKE
        if (opening := await server.handshake(era, MADE_UP[era], alongside=True)).response:
            return found._replace(second=opening)
    elif server.modern:
        return found
    for _ in range(2):
        async with server.beside(send_initialized=listens) as other:
            found = found._replace(second=other.opening)
            if _is_served(other.opening) and (other.opening.is_result or server.modern):
                found = await _watch(server, other, found, listens)
                server.conditions.takes_many_sessions = not (found.displaced or found.leak)
                return found
    is_alive = any(map(_is_served, await server.noops(1)))
    return found._replace(
        refused=is_alive and not (other.opening.gated or other.opening.is_limited)
    )


async def _watch(server: Connection, other: Connection, found: Checkup, listens: bool) -> Checkup:
    if server.transport is Transport.STDIO:
        return found
    stream = await other.listener() if listens else None
    (noop,) = await server.noops(1)
    if not (_is_served(noop) or noop.busy):
        for _ in range(_TRIES - 1):
            (noop,) = await server.noops(1)
            if noop.failure is not Failure.CLOSED:
                break
    elif not listens and server.transport is Transport.HTTP:
        return found
    (own,) = await other.noops(1)
    stray = any(m.is_response and noop.asked(m) for m in other.heard())
    was_served = any(map(_is_served, found.noops or [server.opening]))
    is_displaced = was_served and _is_served(own) and not (_is_served(noop) or noop.busy)
    return found._replace(
        watched=noop,
        leak=(stream or other.opening) if stray else None,
        displaced=noop if is_displaced and not stray else None,
    )


def _is_served(exchange: Exchange) -> bool:
    """An error under a good status counts: a server need not know `ping` to find its session."""
    return exchange.response is not None and not (exchange.http_error or exchange.busy)


def _is_lost(exchange: Exchange) -> bool:
    return exchange.status in (400, 404) and not exchange.busy


def _is_dropped(exchange: Exchange) -> bool:
    return exchange.failure is Failure.CLOSED or (exchange.busy and not exchange.is_limited)


def _is_stalled(exchange: Exchange) -> bool:
    return exchange.failure is Failure.TIMEOUT and exchange.status is None
