"""A probe that accuses the server, or that lost its reply, is run a second time."""

from dataclasses import replace

from mcpprobe.probes.kit.connection import Stage
from mcpprobe.probes.kit.finding import Finding
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.terms import Status
from mcpprobe.wire.exchange import Exchange, Failure


def is_in_doubt(probe: Probe, finding: Finding, used: list[Exchange]) -> bool:
    """A tool is never run again for this, nor one that may answer to a made-up name."""
    calls = (e for e in used if e.method == "tools/call" and e.is_result and not e.is_tool_error)
    has_run = any(calls) or any(e.request.runs_tool for e in used)
    if probe.stage is Stage.OPENING or probe.per_era or has_run or finding.repeated:
        return False
    is_lost = finding.status is Status.UNKNOWN and any(map(_may_pass, finding.exchanges))
    return finding.violates or is_lost


def confirmed(first: Finding, again: Finding) -> Finding:
    """A server that cannot be asked again is still shown what it did the first time."""
    if not first.violates:
        return again if again.status.is_verdict and not again.violates else first
    if not again.status.passed:
        return first
    reason = f"intermittent: {first.observed}, and the probe passed when it was repeated"
    both = (*first.exchanges, *again.exchanges)
    passing = replace(first, status=Status.DEGRADED, violates=False, reason=reason, exchanges=both)
    return replace(passing, observed=reason).noting(intermittent=True)


def _may_pass(exchange: Exchange) -> bool:
    """A failure on the way that has had no retry."""
    is_cut = exchange.failure is Failure.CLOSED and exchange.url is not None
    is_gateway = exchange.from_gateway and (exchange.status or 0) >= 500
    return (is_cut or is_gateway) and not (exchange.retried and exchange.request.verb == "POST")
