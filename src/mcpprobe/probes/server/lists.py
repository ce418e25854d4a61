"""What the lists of tools, prompts and resources are all held to."""

from dataclasses import replace

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.expect import keeps_failing, member_problem, outage
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    absent,
    supported,
    tally,
    violated,
)
from mcpprobe.probes.steps.listing import MEMBERS, Listing, undeclared_lists
from mcpprobe.probes.steps.opening import require_declaration
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import as_list, declares


async def capability_is_declared(server: Connection, kind: str) -> Finding:
    require_declaration(server.opening)
    if declares(server.capabilities, kind):
        return supported(f"capabilities.{kind} is declared", server.opening)
    reply = (await server.once(undeclared_lists))[kind]
    if not as_list(reply.result.get(kind)):
        raise Untestable(f"the server neither declares nor lists any {kind}")
    return violated(
        f"{kind}/list has entries, but capabilities.{kind} is missing", reply, server.opening
    )


async def list_result(
    server: Connection, listing: Listing, noun: str, checks: list[Check]
) -> Finding:
    """The shape of a list. Only the modern era obliges a server to answer it."""
    if page := listing.refusal:
        observed = f"{listing.method} got {describe(page)}"
        finding = outage(page) or (violated if server.modern else absent)(observed, page)
        is_broken = await keeps_failing(server, page)
        return finding.noting(broken=f"{observed}, and again on a retry" if is_broken else None)
    for page in listing.pages:
        if problem := member_problem(page.result, MEMBERS[listing.method], list):
            return violated(problem, page)
    finding = tally(noun, checks) if checks else supported("an empty list")
    if not finding.violates:
        finding = replace(finding, exchanges=tuple(listing.pages))
    count = {f"{noun.replace(' ', '_')}_count": len(checks)}
    return finding.noting(**count, pages=len(listing.pages))
