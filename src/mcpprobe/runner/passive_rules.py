"""Judging traffic that others sent: a finding for each rule, whatever the rule comes to."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.finding import Finding, Untestable, unknown, untested
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.runner.pipeline import own_failure
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.replies import NoResponse


def concluded(probe: Probe, judge: Callable[[], Finding]) -> Finding:
    try:
        return judge()
    except Untestable as error:
        return untested(str(error))
    except NoResponse as lost:
        return unknown(lost.cause, *filter(None, [lost.exchange])).noting(lost=str(lost.kind))
    except Exception as error:
        return own_failure(probe, error)


def judge_client(probe: Probe, traffic: ClientTraffic) -> Finding:
    assert probe.judges_client is not None
    finding = concluded(probe, partial(probe.judges_client, traffic))
    shown = next(
        (exchange for exchange in finding.exchanges if isinstance(exchange, ClientExchange)), None
    )
    if shown is None:
        return finding
    facts = {"scenario": shown.scenario, "client_info": client_named(shown, traffic.exchanges)}
    return replace(finding, facts=facts | finding.facts)


def client_named(
    exchange: ClientExchange, exchanges: list[ClientExchange]
) -> dict[str, str] | None:
    """The name and version that the client gave with this request, or the nearest one."""
    for candidate in (
        exchange,
        *(exchange.session.exchanges if exchange.session else ()),
        *exchanges,
    ):
        given = {key: candidate.client_info.get(key) for key in ("name", "version")}
        if named := {key: value[:200] for key, value in given.items() if isinstance(value, str)}:
            return named
    return None
