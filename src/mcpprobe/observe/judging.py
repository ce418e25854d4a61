"""A finding for each rule, whatever the rule comes to."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mcpprobe.engine.findings import own_failure
from mcpprobe.probes.client.conduct import Conduct, Turn
from mcpprobe.probes.kit.connection import Lost
from mcpprobe.probes.kit.finding import Finding, Untestable, unknown, untested
from mcpprobe.probes.kit.registry import Probe


def concluded(probe: Probe, judge: Callable[[], Finding]) -> Finding:
    try:
        return judge()
    except Untestable as error:
        return untested(str(error))
    except Lost as lost:
        return unknown(lost.cause, *filter(None, [lost.exchange])).noting(lost=str(lost.kind))
    except Exception as error:
        return own_failure(probe, error)


def judge_client(probe: Probe, conduct: Conduct) -> Finding:
    assert probe.judges_client is not None
    finding = concluded(probe, partial(probe.judges_client, conduct))
    shown = next((turn for turn in finding.exchanges if isinstance(turn, Turn)), None)
    if shown is None:
        return finding
    facts = {"scenario": shown.scenario, "client_info": client_named(shown, conduct.turns)}
    return replace(finding, facts=facts | finding.facts)


def client_named(turn: Turn, turns: list[Turn]) -> dict[str, str] | None:
    """The name and version that the client gave: with this turn, or else as near to it as any."""
    for candidate in (turn, *(turn.session.turns if turn.session else ()), *turns):
        given = {key: candidate.client_info.get(key) for key in ("name", "version")}
        if named := {key: value[:200] for key, value in given.items() if isinstance(value, str)}:
            return named
    return None
