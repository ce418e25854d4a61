"""Sends what real hosts were recorded to send: their ids, `_meta`, headers and order of requests.

`host_requests.json` is written by scripts/host_table.py. mcpprobe keeps its own name in them, and
the call is for a tool that no server has.
"""

import json
from contextlib import suppress
from functools import cache, reduce
from importlib.resources import files

from mcpprobe.probes.basic.lifecycle import MADE_UP_VERSION
from mcpprobe.probes.interop.kit import hurts, interop_probe
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Check, Finding, Untestable
from mcpprobe.probes.kit.registry import Fix
from mcpprobe.probes.server.tool_errors import ignores_tool_names
from mcpprobe.spec import names
from mcpprobe.spec.revisions import MODERN, Era
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.quoting import error_words, quoted
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import AUTO, OMIT, Request, made_up
from mcpprobe.wire.values import Object, declares

_EFFECTS = {"tools/list": "gets none of the tools", "tools/call": "fails every tool call"}


@cache
def recordings() -> list[Object]:
    loaded: list[Object] = json.loads((files(__package__) / "host_requests.json").read_bytes())
    return loaded


@interop_probe(
    "interop.host-requests",
    Stage.SEPARATE,
    cause="strict-requests",
    fix=Fix(
        "Ignore members that you do not know, take 0 as an id and a number as a progress token, "
        "and do not insist on a header or on the order of the types in Accept.",
        why="Hosts word the same request in different ways, and a test client uses only one.",
    ),
)
async def host_requests(server: Connection) -> Finding:
    """A request that is served as mcpprobe words it is also served as each host words it."""
    hosts = [host for host in recordings() if await _would_negotiate(server, host)]
    if len(hosts) > 1:  # a session for each is opened only to learn which of them is refused
        pairs = await _replayed(server, _as_one(hosts))
        if all(_is_served(*pair) for pair in pairs):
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


def _as_one(hosts: list[Object]) -> Object:
    """A host that opens with all that any of these sends, and then makes the requests of each."""
    openings = [host["requests"][0] for host in hosts]
    opening = reduce(_merged, openings) | {
        "id": min((each["id"] for each in openings), key=lambda id_: id_ != 0),
        "accept": max(each["accept"] for each in openings),  # the unusual order sorts last
    }
    requests = [opening]
    for request in (request for host in hosts for request in host["requests"][1:]):
        if request not in requests:
            is_taken = any(request["id"] == earlier["id"] for earlier in requests)
            requests.append(request | {"id": AUTO} if is_taken else request)
    capabilities = reduce(_merged, (host["capabilities"] for host in hosts))
    return {"capabilities": capabilities, "requests": requests}


def _merged(first: Object, second: Object) -> Object:
    both = (key for key in first if isinstance(first[key], dict) and key in second)
    return first | second | {key: _merged(first[key], second[key]) for key in both}


async def _would_negotiate(server: Connection, host: Object) -> bool:
    if host["revision"] in MODERN or host["revision"] <= server.revision:
        return bool(host["revision"] == server.revision)
    counter_offer = await server.handshake(Era.HANDSHAKE, MADE_UP_VERSION)
    return counter_offer.result.get("protocolVersion") == server.revision


async def _replayed(server: Connection, host: Object) -> list[tuple[Exchange, Exchange]]:
    """Each reply that the host depends on, beside the reply to mcpprobe's own wording."""
    opening, *later = (_request(server, recorded) for recorded in host["requests"])
    if declares(server.capabilities, "tools") and await ignores_tool_names(server):
        later = [request for request in later if request.method != "tools/call"]
    pairs = []
    async with server.declaring(host["capabilities"]).fresh(opening=opening) as session:
        pairs.append((session.opening, server.opening))
        if session.opening.is_result:
            await session.listener()  # a server may ask for the roots there, or ping
        for request in later if session.opening.is_result else ():
            method = str(request.method)
            if not declares(server.capabilities, method.partition("/")[0]):
                continue
            if method not in _EFFECTS:  # a host does without it, unless it upsets the server
                with suppress(NoResponse):
                    await session.send(request)
                continue
            reply = plain = await session.send(request)
            if not reply.is_result:
                plain = await session.send(Request(method, request.params or None, provokes=True))
            pairs.append((reply, plain))
    return pairs


def _request(server: Connection, recorded: Object) -> Request:
    params = recorded.get("params")
    if recorded["method"] == "initialize":
        params = recorded["params"] | {"protocolVersion": server.revision}
    elif recorded["method"] == "tools/call":
        params = {"name": made_up("tool"), "arguments": {}}
    headers: Object = {}
    if server.transport is Transport.HTTP:
        headers["Accept"] = recorded["accept"]
        if not (recorded["has_version_header"] or recorded["method"] == "initialize"):
            headers[names.VERSION_HEADER] = OMIT
    return Request(
        recorded["method"],
        params,
        id=recorded["id"],
        meta=recorded.get("meta", {}),
        headers=headers,
        provokes=True,
        off_revision=names.VERSION_HEADER in headers,
    )
