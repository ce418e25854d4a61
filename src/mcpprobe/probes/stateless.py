"""Statelessness: nothing depends on the connection, or on what came before on it."""

from dataclasses import dataclass

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.connection import Connection, Stage, declares, step
from mcpprobe.probes.kit.expect import describe
from mcpprobe.probes.kit.finding import Finding, Untestable, supported, unknown, violated
from mcpprobe.probes.kit.registry import MUST, SHOULD, probe
from mcpprobe.probes.listing import KINDS, Listing, walk
from mcpprobe.probes.meta import without_capabilities
from mcpprobe.spec import names
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import OMIT


@dataclass(frozen=True)
class Comparison:
    first: Exchange  # the very first request of a new connection
    stripped: Exchange  # the same again, without the client's capabilities
    used: dict[str, list[Listing]]  # for each kind, before and after the new connection's listing
    new: dict[str, Listing]


@step(Stage.SOLO)
async def second_connection(server: Connection) -> Comparison:
    kinds = [kind for kind in KINDS if declares(server.capabilities, kind)]
    before = {kind: await walk(server, f"{kind}/list") for kind in kinds}
    method = next((f"{k}/list" for k in kinds if not before[k].refusal), "server/discover")
    async with server.fresh(greet=False, alongside=True) as other:
        first = await other.request(method, provokes=True)
        new = {kind: await walk(other, f"{kind}/list") for kind in kinds}
        stripped = await other.request(
            method, meta={names.CLIENT_CAPABILITIES: OMIT}, provokes=True
        )
    used = {kind: [before[kind], await walk(server, f"{kind}/list")] for kind in kinds}
    return Comparison(first, stripped, used, new)


@probe(
    "stateless.no-prior-context",
    MUST,
    spec="basic/index#statelessness",
    since="2026-07-28",
    stage=Stage.SOLO,
)
async def no_prior_context(server: Connection) -> Finding:
    """A request needs no earlier one on its connection, and inherits nothing from one."""
    seen = await server.once(second_connection)
    if seen.first.method == "server/discover" and not server.opening.is_result:
        raise Untestable("the server serves neither a list nor server/discover")
    if not seen.first.is_result:
        refusal = f"{seen.first.method} as a connection's first request got {describe(seen.first)}"
        return expect.inconclusive(seen.first) or violated(refusal, seen.first)
    if not seen.stripped.is_result:
        observed = "a first request was served, and its capabilities did not carry over to the next"
        return supported(observed, seen.first, seen.stripped)
    if (await server.once(without_capabilities)).is_result:
        return unknown(
            "the server never asks for capabilities, so inheriting cannot show", seen.stripped
        )
    return violated("a request without capabilities was served after one with them", seen.stripped)


async def _listings(server: Connection, kind: str) -> tuple[Listing, Listing, Listing]:
    seen = await server.once(second_connection)
    before, after = seen.used[kind]
    if before.refusal or after.refusal or seen.new[kind].refusal:
        raise Untestable(f"{kind}/list was refused")
    return before, seen.new[kind], after


def _connection_independent(id_: str) -> None:
    kind = id_.partition(".")[0]

    @probe(
        id_,
        MUST,
        spec=f"server/{kind}#capabilities",
        since="2026-07-28",
        needs=f"capability:{kind}",
        stage=Stage.SOLO,
        claim=f"The set of {kind} is the same on a used connection and on a new one.",
    )
    async def independent(server: Connection) -> Finding:
        listings = await _listings(server, kind)
        before, new, after = (set(listing.names()) for listing in listings)
        pages = [listing.pages[-1] for listing in listings]
        if before != after:
            return unknown(f"the {kind} changed while they were being compared", *pages)
        if before != new:
            observed = f"a used connection lists {len(before)} both times, a new one {len(new)}"
            return violated(f"{observed}; they differ in {len(before ^ new)}", *pages)
        return supported(f"both connections list the same {len(new)}", *pages)


_connection_independent("tools.list-connection-independent")
_connection_independent("prompts.list-connection-independent")
_connection_independent("resources.list-connection-independent")


@probe(
    "tools.list-deterministic-order",
    SHOULD,
    spec="server/tools#capabilities",
    since="2026-07-28",
    needs="capability:tools",
    stage=Stage.SOLO,
)
async def deterministic_order(server: Connection) -> Finding:
    """The same tools are always listed in the same order."""
    first, *others = await _listings(server, "tools")
    alike = [other for other in others if sorted(other.names()) == sorted(first.names())]
    if len(first.names()) < 2 or not alike:
        raise Untestable("it takes two listings of the same two or more tools")
    for other in alike:
        if other.names() != first.names():
            return violated("the same tools came in another order", first.pages[0], other.pages[0])
    return supported(f"{len(alike) + 1} listings agree", *(x.pages[0] for x in (first, *alike)))
