"""Whether a revision is spoken at all. Every other probe depends on the answer."""

from dataclasses import replace

from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Finding, absent, combine, partly, supported, unknown
from mcpprobe.probes.kit.registry import MAY, probe
from mcpprobe.probes.steps.opening import accepts, has_handshake
from mcpprobe.spec import names
from mcpprobe.spec.revisions import HANDSHAKE, MADE_UP, MODERN, REVISIONS, Era
from mcpprobe.spec.terms import Status, Transport
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.values import dig, version_in


@probe(
    "revision.supported",
    MAY,
    spec="basic/versioning#protocol-version-negotiation",
    stage=Stage.OPENING,
    quick=True,
)
async def revision_is_spoken(server: Connection) -> Finding:
    """The server speaks this revision: `initialize` answers with the version that was asked for,
    or `server/discover` succeeds and lists it."""
    if note := REVISIONS[server.revision].note:
        return replace(await _in_both_eras(server), reason=note)
    return await (_by_discovery if server.modern else _by_handshake)(server, server.opening)


def is_plainly_modern(exchange: Exchange) -> bool:
    modern_members = {"resultType", "supportedVersions"} & exchange.result.keys()
    return bool(modern_members) or exchange.code in names.MODERN_CODES


async def _by_handshake(server: Connection, opening: Exchange) -> Finding:
    if opening.failure is Failure.CLOSED and server.transport is Transport.STDIO:
        # A server of the modern era alone may exit on any `initialize`.
        newest = await server.handshake(Era.HANDSHAKE, HANDSHAKE[-1])
        if newest.failure is Failure.CLOSED:
            discovery = await server.handshake(Era.MODERN, MODERN[-1])
            if is_plainly_modern(discovery) and not _lists_a_handshake(discovery):
                return absent(f"on initialize, {describe(opening)}", opening, discovery)
    NoResponse.unless_answered(opening)
    if has_handshake(opening):
        offered = version_in(opening.result["protocolVersion"])
        if offered == server.revision:
            finding = supported(f"initialize was answered with {offered}", opening)
        else:
            finding = absent(f"the server offered {offered or 'another version'}", opening)
        return finding.noting(protocol_version=offered)
    if {"serverInfo", "capabilities"} & opening.result.keys():
        return partly("initialize succeeded but named no version", opening, violates=False)
    refusal = f"initialize got {describe(opening)}"
    if _refuses_version(opening):
        return absent(refusal, opening)
    if not opening.from_gateway:
        discovery = await server.handshake(Era.MODERN, MODERN[-1])
        if is_plainly_modern(discovery):
            return absent(refusal, opening, discovery)
        if accepted := await _any_handshake(server, opening):
            return absent(refusal, opening, accepted)
    raise _not_mcp(opening)


async def _by_discovery(server: Connection, opening: Exchange) -> Finding:
    if accepts(opening, server.revision) and "supportedVersions" in opening.result:
        listed = supported(f"server/discover lists {server.revision}", opening)
        return listed.noting(protocol_version=server.revision)
    if opening.code == names.UNSUPPORTED_VERSION:
        return absent(f"server/discover got {describe(opening)}", opening)
    if not _hung_up(server, opening):
        NoResponse.unless_answered(opening)
        if sign := await _modern_sign(server, opening):
            how = "does not list this revision" if opening.is_result else f"got {describe(opening)}"
            observed = f"server/discover {how}, yet the server's replies are of this era"
            return partly(observed, opening, sign, violates=False)
    handshake = await server.handshake(Era.HANDSHAKE, HANDSHAKE[-1])
    handshake = await _any_handshake(server, handshake) or handshake
    if has_handshake(handshake):
        offered = version_in(handshake.result["protocolVersion"])
        observed = f"the server offered {offered or 'another version'}"
        return absent(observed, opening, handshake).noting(handshake_version=offered)
    NoResponse.unless_answered(opening)
    if _refuses_version(handshake):
        return absent(f"server/discover got {describe(opening)}", opening, handshake)
    NoResponse.unless_answered(handshake)
    raise _not_mcp(opening)


def _hung_up(server: Connection, discovery: Exchange) -> bool:
    """Where all replies share one stream, a handshake-era server may fall silent or exit."""
    is_shared = server.transport is not Transport.HTTP
    return is_shared and discovery.failure in (Failure.TIMEOUT, Failure.CLOSED)


async def _any_handshake(server: Connection, refusal: Exchange) -> Exchange | None:
    """An `initialize` that succeeds, which shows that `refusal` was one of its version."""
    for version in reversed(HANDSHAKE) if refusal.is_error or refusal.status == 400 else ():
        if has_handshake(other := await server.handshake(Era.HANDSHAKE, version)):
            return other
    return None


def _lists_a_handshake(discovery: Exchange) -> bool:
    return any(accepts(discovery, version) for version in HANDSHAKE)


async def _modern_sign(server: Connection, opening: Exchange) -> Exchange | None:
    """A reply that only a server of the modern era gives."""
    if is_plainly_modern(opening):
        return opening
    mismatch = [{names.METHOD_HEADER: "prompts/list"}] if server.transport is Transport.HTTP else []
    for headers in ({}, *mismatch):
        try:
            reply = await server.request("tools/list", headers=headers, provokes=True)
        except NoResponse:
            return None
        if is_plainly_modern(reply):
            return reply
    return None


async def _in_both_eras(server: Connection) -> Finding:
    """For a date that is no revision, and so belongs to neither era."""
    parts = {"initialize": await _by_handshake(server, server.opening)}
    discovery = await server.handshake(Era.MODERN, server.revision)
    if not _hung_up(server, discovery):
        NoResponse.unless_answered(discovery)
    if discovery.is_result and accepts(discovery, server.revision):
        parts["server/discover"] = supported("it is listed", discovery)
    else:
        parts["server/discover"] = absent(describe(discovery), discovery)
    for era, part in zip(Era, parts.values(), strict=True):
        if part.status is Status.SUPPORTED:
            control = NoResponse.unless_answered(await server.handshake(era, MADE_UP[era]))
            if not accepts(control, MADE_UP[era]):
                return part
            doubt = unknown("", *part.exchanges, control)
            return replace(doubt, observed=f"it is accepted, and so is the made-up {MADE_UP[era]}")
    return replace(combine(parts), status=Status.NOT_SUPPORTED)


def _refuses_version(handshake: Exchange) -> bool:
    offers = dig(handshake.error_data, "supported") is not None
    return offers or handshake.code in (names.INVALID_PARAMS, *names.MODERN_CODES)


def _not_mcp(opening: Exchange) -> NoResponse:
    asked = opening.method or "the GET for the event stream"
    return NoResponse(
        "not-mcp", f"no MCP server answered: {asked} got {describe(opening)}", opening
    )
