"""Versions in the modern era, and what a client of the older era is told."""

import json
from dataclasses import replace

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.expect import member_problem
from mcpprobe.probes.kit.finding import (
    Finding,
    Untestable,
    absent,
    combine,
    supported,
    unknown,
    verdict,
)
from mcpprobe.probes.kit.registry import MAY, MUST, SHOULD, Fix, probe
from mcpprobe.probes.steps.listing import plain_requests
from mcpprobe.probes.steps.opening import old_handshake
from mcpprobe.spec import names
from mcpprobe.spec.revisions import HANDSHAKE, MADE_UP, Era
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import as_list, is_strings

_COMPATIBILITY = "basic/versioning#backward-compatibility-with-initialization-based-versions"
_MADE_UP = MADE_UP[Era.MODERN]


@step()
async def made_up_version(server: Connection) -> dict[str, Exchange]:
    """By method. The version goes in the header too, so that only one thing is wrong."""
    meta, headers = {names.PROTOCOL_VERSION: _MADE_UP}, {names.VERSION_HEADER: _MADE_UP}
    requests = await plain_requests(server)
    if server.transport is Transport.STDIO:  # the process may be new, and these are not to be first
        await server.send_all(requests.values())
    return {
        method: await server.send(replace(request, meta=meta, headers=headers))
        for method, request in requests.items()
    }


@probe(
    "version.unsupported-error",
    MUST,
    version=2,
    spec="basic/versioning#protocol-version-negotiation",
    since="2026-07-28",
    stage=Stage.SEPARATE,
    answers=Answers(
        unknown="version|revision",
        codes=(-32022,),
        statuses=(400,),
        never="counter-offer|silently|downgrade",
    ),
    fix=Fix(
        "Check the version in the _meta of every request, and answer error -32022, with HTTP "
        "400, when you do not support it.",
        why="That code is what makes a client retry in another version.",
    ),
)
async def unsupported_version(server: Connection) -> Finding:
    """A request in a version that the server lacks gets error -32022, with HTTP status 400."""
    replies = dict(await server.once(made_up_version))
    if server.transport is Transport.STDIO:  # some servers check only a process's first request
        first = await server.handshake(Era.MODERN, _MADE_UP)
        replies |= {"as the first request": first} if first.response else {}
    parts = {k: expect.error(v, names.UNSUPPORTED_VERSION, status=400) for k, v in replies.items()}
    return combine(parts)


@probe(
    "version.unsupported-error-data",
    MUST,
    version=2,
    spec="schema#unsupportedprotocolversionerror",
    since="2026-07-28",
    stage=Stage.SEPARATE,
    answers=Answers(unknown="version|revision", codes=(-32022,), names="supported|requested"),
    fix=Fix(
        'Add "data": {"supported": [...], "requested": "..."} to error -32022, with your '
        "versions and the one that was asked for.",
        why="The client picks the version for its retry from that list.",
    ),
)
async def unsupported_version_data(server: Connection) -> Finding:
    """Error -32022 lists the server's versions in data.supported and repeats the one asked for in
    data.requested."""
    reply = next(iter((await server.once(made_up_version)).values()))
    if reply.code != names.UNSUPPORTED_VERSION:
        reply = await server.handshake(Era.MODERN, _MADE_UP)
    if reply.code != names.UNSUPPORTED_VERSION:
        raise Untestable("no -32022 error was seen; see version.unsupported-error")
    data = reply.error_data
    problem = member_problem(data, "supported", list) or member_problem(data, "requested", str)
    if not problem and not is_strings(data["supported"]):
        problem = "supported has an entry that is not a string"
    if not problem and server.revision not in data["supported"]:
        problem = f"supported lacks {server.revision}, which the server speaks"
    if not problem and data["requested"] != _MADE_UP:
        problem = "requested is not the version that was asked for"
    return verdict(not problem, f"data.{problem}" if problem else "data has both", reply)


@probe(
    "version.initialize-names-versions",
    SHOULD,
    spec=_COMPATIBILITY,
    since="2026-07-28",
    stage=Stage.SEPARATE,
    fixture="modern",
    answers=Answers(
        ("initialize", "modern-only|only modern|only 2026-07-28"),
        outcome="refused",
        says="supported versions|versions it supports",
    ),
    fix=Fix(
        "Name the versions that you support in the error with which you refuse initialize.",
        why="That message may be all that the user of an older client sees.",
    ),
)
async def initialize_names_versions(server: Connection) -> Finding:
    """A server of the modern era alone names its versions when it refuses `initialize`."""
    reply = await server.once(old_handshake)
    if reply.is_result:
        raise Untestable("the server accepts initialize, and this binds only those that do not")
    if reply.response is None:
        return unknown(f"initialize got no JSON-RPC error to read: {describe(reply)}", reply)
    text = json.dumps(reply.response.body.get("error"))
    versions = [server.revision, *as_list(server.opening.result.get("supportedVersions"))]
    named = any(isinstance(version, str) and version in text for version in versions)
    observed = f"{describe(reply)}, naming {'a' if named else 'no'} supported version"
    return expect.outage(reply) or verdict(named, observed, reply)


@probe(
    "version.dual-era",
    MAY,
    spec=_COMPATIBILITY,
    since="2026-07-28",
    stage=Stage.SEPARATE,
    answers=Answers(("dual-era|both eras", "server"), names="initialize|_meta"),
)
async def dual_era(server: Connection) -> Finding:
    """The server also serves clients that open with `initialize`."""
    reply = await server.once(old_handshake)
    if (offered := reply.result.get("protocolVersion")) in HANDSHAKE:
        observed = f"initialize was answered with {offered}"
        return supported(observed, reply, server.opening).noting(protocol_version=offered)
    return expect.inconclusive(reply) or absent(f"initialize got {describe(reply)}", reply)
