"""Runs the probes that a whole run has once, since their tool calls must not be repeated."""

from dataclasses import replace

from mcpprobe.auth.token_provider import TokenProvider
from mcpprobe.probes.kit.finding import unknown
from mcpprobe.runner.deadline import Deadline
from mcpprobe.runner.pipeline import Findings, Notify
from mcpprobe.runner.plan import Plan
from mcpprobe.runner.server.revision import RevisionRun
from mcpprobe.session.connector import Connector
from mcpprobe.wire.exchange import Exchange


async def run_once(
    plan: Plan,
    connector: Connector,
    tokens: TokenProvider,
    revision: str,
    deadline: Deadline,
    notify: Notify,
) -> tuple[list[Exchange], Findings]:
    """On a new connection, at a revision that is recorded as spoken already."""
    own = replace(plan, probes=[plan.probes[0], *plan.once])
    run = RevisionRun(own, connector, tokens, revision, notify)
    await deadline.run(run.open())
    await deadline.run(run.probe())
    exchanges = await connector.end_revision()
    if deadline.cut:
        run.break_off(exchanges, deadline.cut)
    (_, opening), *findings = run.conclude(exchanges, deadline.cut)
    if opening.status.present:
        return exchanges, findings
    reason = f"no new connection was made: {opening.reason or opening.observed}"
    lost = unknown(reason, *opening.exchanges).noting(lost=opening.facts.get("lost", "refused"))
    return exchanges, [(probe, lost) for probe in plan.once]
