"""Statelessness: nothing depends on the connection, or on what came before on it."""

from typing import NamedTuple

from mcpprobe.probes.basic.meta import without_capabilities
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Finding, Untestable, supported, unknown, violated
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe
from mcpprobe.probes.steps.listing import LISTED, Listing, walk
from mcpprobe.probes.steps.opening import plain_noop
from mcpprobe.spec import names
from mcpprobe.spec.names import LIST_KINDS
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import describe
from mcpprobe.wire.request import OMIT
from mcpprobe.wire.values import declares

# Time for a new process to finish registering what it offers.
_WARM_UP_SECONDS = 1.5


class ListComparison(NamedTuple):
    first: Exchange  # the very first request of a new connection
    stripped: Exchange  # the same again, without the client's capabilities
    # For each kind: on a used connection, on a new one, and on a used one again.
    listings: dict[str, list[Listing]]


@step(Stage.SOLO)
async def second_connection(server: Connection) -> ListComparison:
    if server.conditions.one_at_a_time and server.transport is Transport.STDIO:
        raise Untestable("the run starts no second process beside the first")
    kinds = [kind for kind in LIST_KINDS if declares(server.capabilities, kind)]
    served = [kind for kind in kinds if not (await server.once(LISTED[kind])).refusal]
    method = f"{served[0]}/list" if served else "server/discover"
    async with server.fresh(initialize=False, alongside=True) as other:

        async def on_a_new_one(method: str) -> Listing:
            """Other probes' requests may soon change a connection, and on HTTP one costs little."""
            if server.transport is Transport.STDIO:
                return await walk(other, method)
            async with server.fresh(initialize=False, alongside=True) as new:
                return await walk(new, method)

        first = await other.request(method, provokes=True)
        if first.failure:
            raise Untestable("a second process cannot run beside the first")
        listings = {kind: [await server.once(LISTED[kind])] for kind in served}
        for number, kind in enumerate(served):
            new = on_a_new_one(f"{kind}/list") if number else walk(other, method, first=first)
            listings[kind].append(await new)
        # Of requests that go side by side, any may happen to get a TCP connection that is new.
        is_pooled = server.transport is Transport.HTTP and not server.traits.runs_tools
        used = other if is_pooled else server
        await (other.send(other.noop_request) if is_pooled else plain_noop(server))
        for kind in served:
            listings[kind].append(await walk(used, f"{kind}/list"))
        differing = [k for k in served if len({frozenset(x.names()) for x in listings[k]}) > 1]
        if differing:
            await server.pause(_WARM_UP_SECONDS)
        for kind in differing:
            again = f"{kind}/list"
            listings[kind] = [await walk(used, again), await on_a_new_one(again)]
            listings[kind].append(await walk(used, again))
        meta = {names.CLIENT_CAPABILITIES: OMIT}
        return ListComparison(
            first, await other.request(method, meta=meta, provokes=True), listings
        )


@probe(
    "stateless.no-prior-context",
    MUST,
    spec="basic/index#statelessness",
    since="2026-07-28",
    stage=Stage.SOLO,
    answers=Answers(
        "stateless|earlier request|previous request|prior request|"
        "same connection|load balancer|replica|first request",
        unless="handle|task|requestState",
        names="_meta",
        says="every request|each request|self-contained|any instance|any replica|"
        "independent|no handshake",
        never="sticky|session affinity|remember|initialize|Mcp-Session-Id|inherit",
    ),
    fix=Fix(
        "Take the version and the capabilities from each request's own _meta, and keep "
        "nothing from earlier requests on the connection.",
        why="Any request may be the first that this process sees.",
    ),
)
async def no_prior_context(server: Connection) -> Finding:
    """A request needs no earlier one on its connection, and inherits nothing from one."""
    seen = await server.once(second_connection)
    if seen.first.method == "server/discover" and not server.opening.is_result:
        raise Untestable("the server serves neither a list nor server/discover")
    if not seen.first.is_result:
        refusal = f"{seen.first.method} as a connection's first request got {describe(seen.first)}"
        return expect.outage(seen.first) or violated(refusal, seen.first)
    if not seen.stripped.is_result:
        observed = "a first request was served, and its capabilities did not carry over to the next"
        return expect.inconclusive(seen.stripped) or supported(observed, seen.first, seen.stripped)
    control = next(iter((await server.once(without_capabilities)).values()))
    if doubt := expect.inconclusive(control):
        return doubt
    if control.is_result:
        return unknown(
            "the server never asks for capabilities, so inheriting cannot show", seen.stripped
        )
    return violated("a request without capabilities was served after one with them", seen.stripped)


async def _listings(server: Connection, kind: str) -> list[Listing]:
    listings = (await server.once(second_connection)).listings.get(kind, [])
    if not listings or any(listing.refusal for listing in listings):
        raise Untestable(f"{kind}/list was refused")
    return listings


def _connection_independent(id_: str) -> None:
    kind = id_.partition(".")[0]

    @probe(
        id_,
        MUST,
        spec=f"server/{kind}#capabilities",
        since="2026-07-28",
        version=2,
        capability=kind,
        stage=Stage.SOLO,
        fix=Fix(
            f"Build the list of {kind} from the server's own state and the caller's credentials, "
            "not from earlier requests on the connection.",
            why="Any request may arrive on a new connection or at another replica.",
        ),
        claim=f"The set of {kind} is the same on a used connection and on a new one.",
        answers=Answers(
            (f"{kind}/list|set of {kind}|{kind} list", "connection|session"),
            says="same|not vary|authorization",
            never="per connection|per session",
        ),
    )
    async def independent(server: Connection) -> Finding:
        listings = await _listings(server, kind)
        before, new, after = (set(listing.names()) for listing in listings)
        pages = [listing.pages[-1] for listing in listings]
        if before != after:
            return unknown(f"the {kind} changed while they were being compared", *pages)
        if before != new and not server.traits.loopback:
            return unknown("they differ, as they may between replicas during an update", *pages)
        if before != new:
            observed = f"a used connection lists {len(before)} both times, a new one {len(new)}"
            return violated(f"{observed}; they differ in {len(before ^ new)}", *pages)
        if not new:
            raise Untestable(f"the server lists no {kind} to compare")
        return supported(f"both connections list the same {len(new)}", *pages)


_connection_independent("tools.list-connection-independent")
_connection_independent("prompts.list-connection-independent")
_connection_independent("resources.list-connection-independent")


@probe(
    "tools.list-deterministic-order",
    SHOULD,
    spec="server/tools#capabilities",
    since="2026-07-28",
    capability="tools",
    stage=Stage.UNUSUAL,  # by then, other probes have listed the tools too
    after=[second_connection],
    answers=Answers(
        ("tools/list|tools", "order"),
        says="deterministic|same order|stable|cache",
        never="random|alphabetical|shuffle",
    ),
    fix=Fix(
        "Sort the tools, for instance by name, before you return them.",
        why="A changed order defeats the client's cache and the model's prompt cache.",
    ),
)
async def deterministic_order(server: Connection) -> Finding:
    """The same tools are always listed in the same order."""
    first, *others = await _listings(server, "tools")
    alike = [other for other in others if sorted(other.names()) == sorted(first.names())]
    if len(first.names()) < 2 or not alike:
        raise Untestable("it takes two listings of the same two or more tools")
    pairs = [(first, other) for other in alike]
    first_page = Listing(first.method, first.pages[:1])
    for exchange in server.exchanges():
        if exchange.method == first.method and exchange.is_result and not exchange.request.params:
            pairs.append((first_page, Listing(first.method, [exchange])))
    for one, other in pairs:
        if one.names() != other.names() and sorted(one.names()) == sorted(other.names()):
            return violated("the same tools came in another order", one.pages[0], other.pages[0])
    return supported(f"{len(alike) + 1} listings agree", *(x.pages[0] for x in (first, *alike)))
