"""Reading `initialize` and `server/discover`, for the probes that build on them."""

from contextlib import suppress
from dataclasses import replace

from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.spec.names import LIST_KINDS
from mcpprobe.spec.revisions import HANDSHAKE, Era
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.values import Object, as_list, dig


async def offered_capabilities(server: Connection) -> Object:
    """Those that the server declares. One that gave no declaration at all is asked for each list,
    so that a half-migrated server still has its lists and results judged."""
    if isinstance(declared := server.opening.result.get("capabilities"), dict):
        return declared
    served: Object = {}
    for kind in LIST_KINDS:
        with suppress(NoResponse):
            if (await server.request(f"{kind}/list", provokes=True)).is_result:
                served[kind] = {}
    return served


def require_declaration(opening: Exchange) -> None:
    if not isinstance(opening.result.get("capabilities"), dict):
        raise Untestable("the server gave no declaration of its capabilities")


def require_discovery(server: Connection) -> None:
    """Probes that read or vary `server/discover` need it to work when nothing is wrong with it."""
    if not server.opening.is_result:
        raise Untestable("server/discover gave no result; see discover.implemented")


@step()
async def first_noop(server: Connection) -> Exchange:
    """Its id is a string of digits, which a careless server turns into a number."""
    return await server.send(replace(server.noop_request, id="1"))


async def plain_noop(server: Connection) -> Exchange:
    """One to compare with. Probes share it, unless it was not served."""
    with suppress(NoResponse):
        if (shared := await server.once(first_noop)).is_result:
            return shared
    return await server.send(server.noop_request)


@step(Stage.SEPARATE)
async def old_handshake(server: Connection) -> Exchange:
    """An `initialize` that succeeds if any does, or else the refusal of the newest."""
    reply = await server.handshake(Era.HANDSHAKE, HANDSHAKE[-1])
    exited = reply.failure is Failure.CLOSED and server.transport is Transport.STDIO
    if reply.gated or reply.busy or (reply.failure and not exited):
        raise NoResponse.of(reply)
    offers = as_list(dig(reply.error_data, "supported"))
    older = [version for version in HANDSHAKE if version in offers]
    return await server.handshake(Era.HANDSHAKE, older[-1]) if older else reply


def accepts(opening: Exchange, version: str) -> bool:
    """Whether an opening request of either era was answered under `version`."""
    listed = as_list(opening.result.get("supportedVersions"))
    return version in (opening.result.get("protocolVersion"), *listed)


def has_handshake(opening: Exchange) -> bool:
    return isinstance(opening.result.get("protocolVersion"), str)
