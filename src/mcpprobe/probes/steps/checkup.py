"""Finds out, before anything else is asked, whether the server can be asked two things at once."""

from typing import NamedTuple

from mcpprobe.probes.kit.connection import Connection, Stage, Step, step
from mcpprobe.probes.steps.listing import LISTED, Listing
from mcpprobe.probes.steps.opening import accepts
from mcpprobe.session.overload import is_vague
from mcpprobe.spec import names
from mcpprobe.spec.revisions import HANDSHAKE, MADE_UP, Era
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.values import declares

_AT_ONCE = 3
_TRIES = 4  # these no-ops get no retry from the session, and a network may drop any of them
_LIMIT_SECONDS = 0.4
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
    conditions = server.conditions
    found = await _at_first_try(server, listens) or await _step_by_step(server, listens)
    conditions.one_at_a_time |= bool(found.noops) and all(e.failure for e in found.noops)
    conditions.loses_sessions |= bool(found.lost)
    conditions.displaces_sessions |= bool(found.displaced)
    conditions.one_connection |= bool(found.stalled)
    if found.stalled or found.refused or found.displaced or found.leak:
        conditions.one_at_a_time = True
    if found.refused and found.second and found.second.url:
        conditions.second_refusal = found.second
    return found


async def _at_first_try(server: Connection, listens: bool) -> Checkup | None:
    """Most servers open a second session at once, and then one round of no-ops shows the rest."""
    if server.transport is not Transport.HTTP or server.conditions.one_at_a_time:
        return None
    if server.modern:
        return await _with_lists(server) if listens else None
    # Other probes need the answer to a made-up version, and here it is all but sure to be this one.
    version = MADE_UP[Era.HANDSHAKE] if listens and server.revision == HANDSHAKE[-1] else None
    async with server.beside(version, briefly=True) as other:
        if not (_is_open(other) and (version is None or accepts(other.opening, server.revision))):
            return None
        if stream := await _listening(other) if listens else None:
            is_compressed = stream.is_stream and stream.header("content-encoding")
            if stream.status is None or stream.busy or is_compressed:
                return None  # it may be held back, and would not show a reply that went astray
            server.conditions.uncompressed_stream = stream
        return await _watch(server, other, listens)


async def _with_lists(server: Connection) -> Checkup | None:
    """They are wanted anyway, and can stand in for no-ops once it is known that none will stall."""
    pages = await _fetch_lists(server) if server.conditions.takes_many_sessions else []
    served = [page for page in pages if page and _is_served(page) and not page.retried]
    return Checkup(served, [], []) if len(served) > 1 else None


async def _step_by_step(server: Connection, listens: bool) -> Checkup:
    found = await _side_by_side(server)
    is_silent = found.noops and all(e.failure for e in found.noops)
    if found.lost or found.stalled or is_silent or server.conditions.one_at_a_time:
        return found
    return await _second_session(server, found, listens)


async def _side_by_side(server: Connection) -> Checkup:
    if server.transport is not Transport.HTTP:
        return Checkup([], [], [])
    for _ in range(_TRIES):
        first = await server.noops(_AT_ONCE)
        # A limit in unknown words is known for one only once a no-op has been served.
        if all(e.is_limited or is_vague(e) for e in first):
            await server.pause(_LIMIT_SECONDS)
        elif sum(map(_is_dropped, first)) < 2 or all(e.failure for e in first):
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
        async with server.beside() as other:
            found = found._replace(second=other.opening)
            if _is_open(other):
                if server.transport is Transport.STDIO:
                    return found
                if listens:
                    await other.send_initialized()
                return await _watch(server, other, listens)
    is_alive = any(map(_is_served, await server.noops(1)))
    return found._replace(
        refused=is_alive and not (other.opening.gated or other.opening.is_limited)
    )


async def _watch(server: Connection, other: Connection, listens: bool) -> Checkup:
    found = await _how_the_first_fares(server, other, listens)
    is_harmed = found.displaced or found.leak
    server.conditions.takes_many_sessions = bool(found.watched) and not is_harmed
    return found


async def _how_the_first_fares(server: Connection, other: Connection, listens: bool) -> Checkup:
    stream = await other.listener() if listens else None
    found = (await _side_by_side(server))._replace(second=other.opening)
    if found.lost or found.stalled:
        return found
    noop = await _one_that_arrived(server, found.noops)
    is_alive = _is_served(noop) or noop.busy
    if is_alive and not listens and server.transport is Transport.HTTP:
        return found._replace(watched=noop)
    # A reply that goes astray gets a round trip to arrive in. The lists are wanted next anyway.
    has_listed = is_alive and server.transport is Transport.HTTP and await _fetch_lists(server)
    own = [] if has_listed else await other.noops(1)
    stray = any(m.is_response and e.asked(m) for m in other.heard() for e in (noop, *found.noops))
    if stray:
        return found._replace(watched=noop, leak=stream or other.opening)
    if is_alive or not any(map(_is_served, own)):
        return found._replace(watched=noop)
    found = (await _side_by_side(other))._replace(second=other.opening, watched=noop)
    again = await _one_that_arrived(server, [])  # a limit on requests would have passed by now
    return found if _is_served(again) or again.busy else found._replace(displaced=noop)


async def _listening(other: Connection) -> Exchange | None:
    """The GET does not wait for `initialized`, unless the server refuses it for that."""
    await other.together(other.send_initialized(), other.listener(compressed=True))
    return await other.listener(compressed=True)


async def _one_that_arrived(server: Connection, sent: list[Exchange]) -> Exchange:
    """A no-op that was served, if any was, and else one that the network did not drop."""
    noops = list(sent)
    while all(e.failure is Failure.CLOSED for e in noops) and len(noops) < len(sent) + _TRIES:
        noops += await server.noops(1)
    return max(noops, key=lambda e: (_is_served(e), e.busy, e.failure is not Failure.CLOSED))


async def _fetch_lists(server: Connection) -> list[Exchange | None]:
    """Those that are declared, at once. Gives the first page of each, if it came."""
    pages: list[Exchange | None] = []

    async def fetch(listed: Step[Listing]) -> None:
        try:
            pages.append((await server.once(listed)).pages[0])
        except NoResponse:
            pages.append(None)

    await server.together(*(fetch(LISTED[k]) for k in LISTED if declares(server.capabilities, k)))
    return pages


def _is_open(other: Connection) -> bool:
    return _is_served(other.opening) and (other.opening.is_result or other.modern)


def _is_served(exchange: Exchange) -> bool:
    """An error under a good status counts: a server need not know `ping` to find its session."""
    return exchange.response is not None and not (exchange.http_error or exchange.busy)


def _is_lost(exchange: Exchange) -> bool:
    return exchange.status in (400, 404) and not exchange.busy


def _is_dropped(exchange: Exchange) -> bool:
    return exchange.failure is Failure.CLOSED or (exchange.busy and not exchange.is_limited)


def _is_stalled(exchange: Exchange) -> bool:
    return exchange.failure is Failure.TIMEOUT and exchange.status is None
