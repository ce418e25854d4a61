"""Sends what real hosts were recorded to send, and names those that are refused."""

from contextlib import suppress

from mcpprobe.probes.interop.kit import hurts, interop_probe
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Check, Finding, Untestable
from mcpprobe.probes.kit.registry import Fix
from mcpprobe.probes.server.tool_errors import ignores_tool_names
from mcpprobe.probes.steps.host_wording import as_one, hosts_of, worded
from mcpprobe.probes.steps.listing import LISTED
from mcpprobe.probes.steps.second_client import like_hosts
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.quoting import error_words, quoted
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import Request
from mcpprobe.wire.values import Object, declares

_Pair = tuple[Exchange, Exchange]  # the reply to a host, and that to mcpprobe's own wording
_EFFECTS = {"tools/list": "gets none of the tools", "tools/call": "fails every tool call"}


@interop_probe(
    "interop.host-requests",
    Stage.AS_HOSTS,
    cause="strict-requests",
    fix=Fix(
        "Ignore members that you do not know, take 0 as an id and a number as a progress token, "
        "and do not insist on a header or on the order of the types in Accept.",
        why="Hosts word the same request in different ways, and a test client uses only one.",
    ),
)
async def host_requests(server: Connection) -> Finding:
    """A request that is served as mcpprobe words it is also served as each host words it."""
    hosts = await hosts_of(server)
    pairs = await _all_at_once(server, hosts)
    if pairs and all(_is_served(*pair) for pair in pairs):
        return hurts("request", [Check(reply, None) for reply, _ in pairs])
    checks, refused = [], []
    for host in hosts:
        for reply, plain in await _replayed(server, host):
            is_served = _is_served(reply, plain)
            if not is_served and (doubt := expect.inconclusive(reply) or expect.outage(plain)):
                return doubt
            problem = f"{reply.method} as {host['client']} sends it got {describe(reply)}"
            quote = f"the server said {quoted(error_words(reply))} to {quoted(reply.sent)}"
            checks.append(Check(reply, None if is_served else problem, None, quote))
            if not is_served:
                effect = _EFFECTS.get(str(reply.method), "cannot connect")
                refused.append({key: host[key] for key in ("client", "version", "measured")})
                refused[-1]["effect"] = effect
                break
    if not checks:
        raise Untestable("no recorded host would use this revision with the server")
    return hurts("request", checks).noting(hosts_refused=refused or None)


def _is_served(reply: Exchange, plain: Exchange) -> bool:
    return reply.is_result or expect.alike(reply, plain)


async def _all_at_once(server: Connection, hosts: list[Object]) -> list[_Pair]:
    """A session for each host is opened only to learn which of them is refused."""
    if (shared := await like_hosts(server)) and shared.is_connected:
        return await _sent_in(shared, server, as_one(hosts))
    return await _replayed(server, as_one(hosts)) if len(hosts) > 1 else []


async def _replayed(server: Connection, host: Object) -> list[_Pair]:
    opening = worded(server, host["requests"][0])
    async with server.declaring(host["capabilities"]).fresh(opening=opening) as session:
        return await _sent_in(session, server, host)


async def _sent_in(session: Connection, server: Connection, host: Object) -> list[_Pair]:
    pairs = [(session.opening, server.opening)]
    if not session.opening.is_result:
        return pairs
    await session.listener()  # a server may ask for the roots there, or ping
    later = [worded(server, recorded) for recorded in host["requests"][1:]]
    for request in [request for request in later if await _is_needed(server, request)]:
        if request.method not in _EFFECTS:
            with suppress(NoResponse):
                await session.send(request)
            continue
        reply = plain = await session.send(request)
        if not reply.is_result:
            own_words = Request(request.method, request.params or None, provokes=True)
            plain = await session.send(own_words)
        pairs.append((reply, plain))
    return pairs


async def _is_needed(server: Connection, request: Request) -> bool:
    kind = str(request.method).partition("/")[0]
    if not declares(server.capabilities, kind):
        return False
    if request.method in _EFFECTS:
        return request.method != "tools/call" or not await ignores_tool_names(server)
    # A host does without any other list, so that matters only if its failure upsets the server.
    with suppress(NoResponse):
        return kind not in LISTED or (await server.once(LISTED[kind])).refusal is not None
    return True
