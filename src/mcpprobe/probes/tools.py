"""Listing tools."""

from dataclasses import replace

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.expect import describe, member_problem
from mcpprobe.probes.kit.finding import Check, Finding, absent, supported, tally, violated
from mcpprobe.probes.kit.registry import MUST, probe
from mcpprobe.probes.listing import listed_tools
from mcpprobe.wire.values import dig


@probe("tools.list-result", MUST, spec="server/tools#capabilities", needs="capability:tools")
async def list_result(server: Connection) -> Finding:
    """Every page of `tools/list` has a tools array whose entries have a name and an inputSchema."""
    listing = await server.once(listed_tools)
    if page := listing.refusal:
        return (violated if server.modern else absent)(f"tools/list got {describe(page)}", page)
    for page in listing.pages:
        if problem := member_problem(page.result, "tools", list):
            return violated(problem, page)
    checks = [
        Check(
            page,
            member_problem(tool, "name", str) or member_problem(tool, "inputSchema", dict),
            dig(tool, "name"),
        )
        for tool, page in listing.entries()
    ]
    finding = tally("tool", checks) if checks else supported("an empty list")
    if not finding.violates:
        finding = replace(finding, exchanges=tuple(listing.pages))
    return finding.noting(tool_count=len(checks), pages=len(listing.pages))
