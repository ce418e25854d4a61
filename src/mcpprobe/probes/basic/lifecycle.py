"""The `initialize` handshake."""

from contextlib import suppress

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.expect import member_problem
from mcpprobe.probes.kit.finding import (
    Finding,
    Untestable,
    partly,
    supported,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe
from mcpprobe.probes.steps.calls import capable
from mcpprobe.probes.steps.opening import accepts, has_handshake
from mcpprobe.probes.steps.second_client import like_hosts
from mcpprobe.spec.names import INVALID_PARAMS
from mcpprobe.spec.revisions import HANDSHAKE, MADE_UP, Era
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.values import version_in

_NEGOTIATION = "basic/lifecycle#version-negotiation"
MADE_UP_VERSION = MADE_UP[Era.HANDSHAKE]


@probe(
    "lifecycle.initialize-result",
    MUST,
    spec="basic/lifecycle#initialization",
    until="2025-11-25",
    quick=True,
    answers=Answers(
        "initialize result|initialize response|answer initialize",
        names="protocolVersion|capabilities|serverInfo",
    ),
    members=("protocolVersion", "capabilities", "serverInfo"),
    fix=Fix(
        "Return protocolVersion, a capabilities object, and serverInfo with a name and a "
        "version as strings from initialize.",
        why="A client that cannot parse this result does not connect.",
    ),
)
async def initialize_result(server: Connection) -> Finding:
    """The `initialize` result has a protocolVersion, capabilities, and serverInfo with a name and
    a version."""
    result, info = server.opening.result, server.opening.result.get("serverInfo")
    problems = [
        member_problem(result, "protocolVersion", str),
        member_problem(result, "capabilities", dict),
        member_problem(result, "serverInfo", dict),
    ]
    if isinstance(info, dict):
        inner = (member_problem(info, name, str) for name in ("name", "version"))
        problems += [f"serverInfo.{problem}" for problem in inner if problem]
    if any(problems):
        finding = partly("; ".join(filter(None, problems)), server.opening)
    else:
        finding = supported(f"{describe(server.opening)} that has them all", server.opening)
    return finding.noting(protocol_version=version_in(result.get("protocolVersion")))


@probe(
    "lifecycle.version-echo",
    MUST,
    spec=_NEGOTIATION,
    until="2025-11-25",
    stage=Stage.SEPARATE,
    answers=Answers(
        ("initialize", "supports version|supported version"),
        says="same version|echo",
        never="latest|newest",
    ),
    fix=Fix(
        "When initialize asks for a version that you support, return that same version.",
        why="A client may disconnect when it is offered another.",
    ),
)
async def version_echo(server: Connection) -> Finding:
    """Asked for a version that it supports, the server answers with that same version."""
    counter_offer = await server.handshake(Era.HANDSHAKE, MADE_UP_VERSION)
    offered = version_in(counter_offer.result.get("protocolVersion"))
    if offered is None or offered == MADE_UP_VERSION:
        offered = server.revision
    reply = await _greeted(server, offered)
    answered = version_in(reply.result.get("protocolVersion"))
    if not has_handshake(reply):
        return unknown(f"initialize for {offered} got {describe(reply)}", reply)
    observed = f"asked for {offered}, which it had offered, it answered {answered or 'another'}"
    finding = verdict(answered == offered, observed, reply, counter_offer)
    return finding.noting(protocol_version=answered)


@probe(
    "lifecycle.version-counter-offer",
    MUST,
    version=2,
    spec=_NEGOTIATION,
    until="2025-11-25",
    stage=Stage.SEPARATE,
    answers=Answers(
        unknown="version|revision",
        says="another version|version it supports|counter|offer|latest",
        never="silently|disconnect",
    ),
    fix=Fix(
        "When initialize asks for a version that you lack, answer with the newest one that "
        "you support. Do not echo the client's.",
        why="The client can then decide whether to go on in that version.",
    ),
)
async def counter_offer(server: Connection) -> Finding:
    """Asked for a version that it lacks, the server offers another. Error -32602 passes too,
    because the specification shows it as an example."""
    reply = await _greeted(server, MADE_UP_VERSION)
    if not reply.is_result:
        return expect.error(reply, INVALID_PARAMS).expecting("another version, or error -32602")
    if not has_handshake(reply):
        return unknown("the result names no version", reply)
    if accepts(reply, MADE_UP_VERSION):
        return violated(f"the made-up version {MADE_UP_VERSION} was echoed", reply)
    offered = version_in(reply.result["protocolVersion"])
    if offered is None:
        return violated(
            f"asked for {MADE_UP_VERSION}, it offered something that is no version", reply
        )
    observed = f"asked for {MADE_UP_VERSION}, the server offered {offered}"
    return supported(observed, reply).noting(protocol_version=offered)


@probe(
    "lifecycle.version-counter-offer-latest",
    SHOULD,
    spec=_NEGOTIATION,
    until="2025-11-25",
    stage=Stage.SEPARATE,
    answers=Answers(unknown="version|revision", says="latest|newest", never="oldest"),
    fix=Fix(
        "Offer the newest handshake version that you support when you do not know the one "
        "asked for.",
        why="A newer client otherwise loses features that both sides have.",
    ),
)
async def counter_offer_is_latest(server: Connection) -> Finding:
    """The version that the server offers is the newest that it accepts in a handshake."""
    reply = await _greeted(server, MADE_UP_VERSION)
    offered = version_in(reply.result.get("protocolVersion"))
    if offered is None or offered == MADE_UP_VERSION:
        raise Untestable("the server offered no version in place of a made-up one")
    for newer in (version for version in reversed(HANDSHAKE) if version > offered):
        if accepts(other := await _greeted(server, newer), newer):
            return violated(f"it offered {offered}, though it accepts {newer}", reply, other)
    return supported(f"it offered {offered}, and accepts nothing newer", reply)


async def _greeted(server: Connection, version: str) -> Exchange:
    return NoResponse.unless_answered(await server.handshake(Era.HANDSHAKE, version))


@probe(
    "lifecycle.no-early-requests",
    SHOULD,
    spec="basic/lifecycle#initialization",
    until="2025-11-25",
    stage=Stage.HANDSHAKE,
    answers=Answers(
        ("server", "before initialized|until initialized"), names="ping", says="logging"
    ),
    fix=Fix(
        "Wait for notifications/initialized before sending any request other than ping.",
        why="The client may not be ready to answer until then.",
    ),
)
async def no_early_requests(server: Connection) -> Finding:
    """Until `notifications/initialized`, the server sends no request but `ping`."""
    if shared := await like_hosts(server):
        with suppress(NoResponse):
            if (finding := await _without_initialized(shared)).status.is_verdict:
                return finding
        server.used.clear()  # that is for interop.host-requests to judge
    return await _without_initialized(capable(server))


async def _without_initialized(client: Connection) -> Finding:
    async with client.before_initialized() as waiting:
        if not waiting.opening.is_result:
            return unknown(f"a second initialize got {describe(waiting.opening)}")
        # A server may hold back even a ping until the handshake is complete.
        with suppress(NoResponse):
            if await waiting.listener():
                await waiting.send(waiting.noop_request)
            await waiting.settle()
        early = [m for m in waiting.heard() if m.is_request and m.method != "ping"]
    if early:
        return violated("it sent a request before the handshake was complete")
    return supported("it sent no request while `initialized` was held back")
