"""What real hosts were recorded to send: their ids, `_meta` and headers.

`host_wording.json` is written by scripts/host_table.py. mcpprobe keeps its own name in them, and
the call is for a tool that no server has.
"""

import json
from functools import cache, reduce
from importlib.resources import files
from typing import Any

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.spec import names
from mcpprobe.spec.revisions import MADE_UP, MODERN, Era
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.request import AUTO, OMIT, Request, made_up
from mcpprobe.wire.values import Object


@cache
def _recordings() -> list[Object]:
    loaded: list[Object] = json.loads((files(__package__) / "host_wording.json").read_bytes())
    return loaded


async def hosts_of(server: Connection) -> list[Object]:
    """The recordings of those that would end up at this revision with the server."""
    return [host for host in _recordings() if await _would_negotiate(server, host)]


async def _would_negotiate(server: Connection, host: Object) -> bool:
    if host["revision"] in MODERN or host["revision"] <= server.revision:
        return bool(host["revision"] == server.revision)
    counter_offer = await server.handshake(Era.HANDSHAKE, MADE_UP[Era.HANDSHAKE])
    return counter_offer.result.get("protocolVersion") == server.revision


def as_one(hosts: list[Object]) -> Object:
    """A host that sends all that any of these does, in as few requests as can hold it."""
    opening = reduce(_joined, (host["requests"][0] for host in hosts))
    later: list[Object] = []
    for request in (request for host in hosts for request in host["requests"][1:]):
        twin = next((earlier for earlier in later if _can_join(earlier, request)), None)
        if twin:
            twin |= _joined(twin, request)
        else:
            later.append(dict(request))
    taken = {opening["id"]}
    for request in later:
        request["id"] = AUTO if request["id"] in taken else request["id"]
        taken.add(request["id"])
    capabilities = reduce(merged, (host["capabilities"] for host in hosts))
    return {"capabilities": capabilities, "requests": [opening, *later]}


def _can_join(one: Object, other: Object) -> bool:
    """Where both have a value, one stands for the other only if it is of the same kind."""

    def kind(value: Any) -> tuple[type, bool]:
        return type(value), bool(value)

    shared = one["meta"].keys() & other["meta"].keys()
    return all(one[key] == other[key] for key in ("method", "has_version_header")) and all(
        kind(one["meta"][key]) == kind(other["meta"][key]) for key in shared
    )


def _joined(one: Object, other: Object) -> Object:
    return merged(one, other) | {
        "id": min(one["id"], other["id"], key=lambda id_: id_ != 0),
        "accept": max(one["accept"], other["accept"]),  # the unusual order sorts last
    }


def merged(first: Object, second: Object) -> Object:
    both = (k for k in first if isinstance(first[k], dict) and isinstance(second.get(k), dict))
    return first | second | {key: merged(first[key], second[key]) for key in both}


def worded(server: Connection, recorded: Object) -> Request:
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
