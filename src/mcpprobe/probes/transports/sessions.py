"""Streamable HTTP sessions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    absent,
    check,
    partly,
    supported,
    verdict,
)
from mcpprobe.probes.kit.formats import weakness
from mcpprobe.probes.kit.registry import MAY, MUST, SHOULD, Fix, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.second_client import second_client
from mcpprobe.probes.transports.streamable_http import (
    SESSION_ERA,
    also_on_get,
    glance,
    stream_despite,
)
from mcpprobe.spec.names import SESSION_HEADER
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import OMIT, Request

_SECTION = "basic/transports#session-management"


def _session_id(server: Connection | Traffic) -> str:
    if not (session_id := server.opening.header(SESSION_HEADER)):
        raise Untestable("the server issues no session id")
    return session_id


@probe(
    "session.id-assigned",
    MAY,
    version=2,
    spec=_SECTION,
    answers=Answers(
        ("session", "assign|establish|header|identify|issue"),
        unless="ended|expired|terminated",
        names="Mcp-Session-Id",
        says="initialize|initialization",
        never="cookie",
    ),
    **SESSION_ERA,
)
async def id_assigned(server: Connection) -> Finding:
    """The reply to `initialize` opens a session with an Mcp-Session-Id header."""
    if not server.opening.header(SESSION_HEADER):
        return absent("the reply has no Mcp-Session-Id", server.opening)
    return supported("the reply has an Mcp-Session-Id", server.opening)


@rule(
    "session.id-visible-ascii",
    MUST,
    version=2,
    of="session id",
    spec=_SECTION,
    answers=Answers(("session id", "characters"), says="visible ASCII|0x21", never="Unicode|UTF-8"),
    fix=Fix(
        "Build session ids from visible ASCII only, with no spaces, for instance as a UUID or "
        "hex digits.",
        why="The id has to survive being sent back in an HTTP header.",
        typescript="In 1.x and 2.x, pass sessionIdGenerator: () => randomUUID() to the "
        "Streamable HTTP transport.",
    ),
    **SESSION_ERA,
)
def id_visible_ascii(traffic: Traffic) -> Iterator[Check]:
    """A session id has only visible ASCII characters, 0x21 to 0x7E."""
    _session_id(traffic)
    for exchange in dict.fromkeys((traffic.opening, *traffic.exchanges)):
        # A header that was sent twice reads as a list, which is no fault of the id's.
        ids = {value for name, value in exchange.headers if name.lower() == SESSION_HEADER.lower()}
        if new := ids - {exchange.sent_headers.get(SESSION_HEADER)}:
            visible = all(re.fullmatch(r"[!-~]*", id_) for id_ in new)
            yield check(exchange, visible, "it has another character")


class Ending(NamedTuple):
    opening: Exchange
    deletion: Exchange
    afterwards: Exchange | None


@step(Stage.ENDING)
async def ended_session(server: Connection) -> Ending:
    _session_id(server)
    used = await second_client(server)
    for _ in range(4):
        # A session in which tools ran may have tasks, which have to be cancelled first.
        is_spare = used.is_connected and not server.traits.runs_tools
        async with used.last_use() if is_spare else server.fresh() as session:
            _session_id(session)
            deletion = await session.send(Request(verb="DELETE", provokes=True))
            if not deletion.http_error:
                afterwards = await session.send(session.noop_request)
                if afterwards.connection == session.opening.connection:  # a retry may reconnect
                    return Ending(session.opening, deletion, afterwards)
            elif not deletion.retried:
                return Ending(session.opening, deletion, None)
    cause = "a reply was lost while the session was ended, and a retry shows nothing of the first"
    raise NoResponse("closed", cause, deletion)


@probe(
    "session.id-unique",
    SHOULD,
    version=2,
    spec=_SECTION,
    stage=Stage.ENDING,
    answers=Answers(
        ("session id", "generate|secure|guess|unique"),
        says="random|unique|UUID|cryptographically",
        never="sequential|counter",
    ),
    fix=Fix(
        "Make each session id from a cryptographic random source, for instance as a version 4 "
        "UUID.",
        why="Anyone who can guess an id can join that session.",
        typescript="In 1.x and 2.x, pass sessionIdGenerator: () => randomUUID() to the "
        "Streamable HTTP transport.",
    ),
    **SESSION_ERA,
)
async def id_unique(server: Connection) -> Finding:
    """Session ids do not repeat, and are not short or sequential."""
    openings = [server.opening, (await server.once(ended_session)).opening]
    problem = weakness([opening.header(SESSION_HEADER) or "" for opening in openings])
    return verdict(not problem, problem or "two sessions got unrelated ids", *openings)


@probe(
    "session.missing-id-400",
    SHOULD,
    version=2,
    spec=_SECTION,
    answers=Answers("require|stateful", missing="session id|its id", statuses=(400,)),
    fix=Fix(
        "Answer HTTP 400 when a request other than initialize has no Mcp-Session-Id.",
        why="It tells a missing id apart from an expired session, which gets 404.",
    ),
    **SESSION_ERA,
)
async def missing_id(server: Connection) -> Finding:
    """A server that requires a session answers a request without its id with HTTP 400."""
    _session_id(server)
    reply = await server.send(replace(server.noop_request, headers={SESSION_HEADER: OMIT}))
    if reply.is_result:
        raise Untestable("the server issues session ids, but does not require them")
    return await also_on_get(server, expect.status(reply, 400), {SESSION_HEADER: OMIT})


@probe(
    "session.delete",
    MAY,
    spec=_SECTION,
    stage=Stage.ENDING,
    answers=Answers(
        ("session", "client end|client terminate|no longer needs|explicitly"),
        names="DELETE",
        never="shutdown|session/close",
    ),
    **SESSION_ERA,
)
async def delete(server: Connection) -> Finding:
    """The client can end its session with DELETE."""
    deletion = (await server.once(ended_session)).deletion
    found = (absent if deletion.http_error else supported)(describe(deletion), deletion)
    return expect.outage(deletion) or found


@probe(
    "session.terminated-404",
    MUST,
    version=2,
    spec=_SECTION,
    stage=Stage.ENDING,
    answers=Answers(
        "session ended|ended session|session expired|expired session|"
        "session terminated|terminated session|terminates session|"
        "unknown session|stale session|session deleted|session that server ended",
        unless="token",
        statuses=(404,),
    ),
    fix=Fix(
        "Forget a session when it is deleted, and answer HTTP 404, not 400, to any id that "
        "you do not know.",
        why="The 404 is what makes a client open a new session, as after a restart.",
    ),
    **SESSION_ERA,
)
async def terminated_404(server: Connection) -> Finding:
    """A request with the id of an ended session gets HTTP 404."""
    ending = await server.once(ended_session)
    if ending.afterwards is None:
        raise Untestable("the server does not let a client end its session")
    finding = expect.status(ending.afterwards, 404)
    finding = replace(finding, exchanges=(ending.afterwards, ending.deletion))
    if not finding.status.passed:
        return finding
    ended = {SESSION_HEADER: ending.opening.header(SESSION_HEADER)}
    with suppress(NoResponse):
        got = await glance(server, Request(verb="GET", headers=ended, off_revision=True))
        # A 400 is for the session only if the GET of a live one opens a stream.
        is_misnamed = got.status == 400 and await stream_despite(server, {})
        if is_misnamed or (got.status == 200 and got.is_stream):
            both = partly(f"a POST gets HTTP 404, but a GET got {describe(got)}", got)
            return replace(both, expected=finding.expected)
    return finding
