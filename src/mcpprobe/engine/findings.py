"""What the engine itself says of a probe: that it could not run, was lost, or was slow."""

import logging
from dataclasses import replace

from mcpprobe.probes.kit.connection import Lost, Setting, Stage, declares
from mcpprobe.probes.kit.finding import Finding, Untestable, untested
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.probes.steps.calls import NEEDS_CALL
from mcpprobe.spec.terms import Status
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import Object

logger = logging.getLogger(__name__)

_COOPERATION = "; it takes a fixture, or a --call that brings one about"
_NEEDS_TOKEN = "it needs credentials, and the run has none"


def obstacle(probe: Probe, setting: Setting, revision: str, capabilities: Object) -> str | None:
    kind, _, name = probe.needs.partition(":")
    if kind == "call" and not (setting.calls or setting.fixture):
        return NEEDS_CALL
    if kind == "token" and not (setting.authenticated or setting.keys):
        return _NEEDS_TOKEN
    # 2024-11-05 has completions, but no capability for them.
    if kind != "capability" or (name == "completions" and revision == "2024-11-05"):
        return None
    if not declares(capabilities, name):
        return f"the server does not declare the {name} capability"
    return None


def completed(finding: Finding, used: list[Exchange], slow: float) -> Finding:
    finding = replace(finding, exchanges=finding.exchanges or tuple(used))
    if finding.status is not Status.SUPPORTED:
        return finding
    for exchange in finding.exchanges:
        if exchange.retried:
            return replace(finding, status=Status.DEGRADED, reason="it took a retry")
        if (exchange.elapsed or 0) > slow and not exchange.includes_startup:
            reason = f"the reply took {exchange.elapsed:.2f} s, more than --slow {slow:g}"
            return replace(finding, status=Status.DEGRADED, reason=reason)
    return finding


def lost(
    probe: Probe,
    error: Exception | None,
    used: tuple[Exchange, ...],
    setting: Setting,
    revision: str,
) -> Finding:
    if isinstance(error, Untestable):
        lacks_help = probe.needs == "fixture" and not setting.fixture
        return untested(str(error) + _COOPERATION * (lacks_help and probe.judges is not None))
    if not isinstance(error, Lost):
        return own_failure(probe, error, used)
    exchanges = (error.exchange,) if error.exchange else used
    if error.gated:
        reason = "the server asks for credentials; use `mcpprobe login`, --bearer-env or --header"
        if setting.authenticated:
            reason = "the server asks for other credentials, or for more scope"
        return Finding(Status.AUTH_REQUIRED, error.cause, reason=reason, exchanges=exchanges)
    was_sent = bool(used) or (probe.stage is Stage.OPENING and error.exchange is not None)
    status = Status.UNKNOWN if was_sent else Status.NOT_TESTED
    facts, reason = {"lost": str(error.kind)}, error.cause
    if error.exchange and error.exchange.revision not in (None, revision):
        reason = f"at {error.exchange.revision} {reason}, so it was not tried again"
    return Finding(status, reason=reason, facts=facts, exchanges=exchanges * was_sent)


def own_failure(probe: Probe, error: Exception | None, used: tuple[Exchange, ...] = ()) -> Finding:
    logger.debug("%s failed", probe.id, exc_info=error)
    reason = f"mcpprobe itself failed ({type(error).__name__}); --debug shows where"
    return Finding(Status.UNKNOWN, reason=reason, facts={"lost": "bug"}, exchanges=used)
