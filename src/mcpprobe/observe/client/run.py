"""Judging one client from start to finish."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing

from mcpprobe.engine.cuts import is_interruption
from mcpprobe.engine.ledger import Ledger
from mcpprobe.engine.outcome import Result
from mcpprobe.engine.schedule import Progress
from mcpprobe.evidence.exchanges import stderr_end
from mcpprobe.evidence.models import Trouble
from mcpprobe.evidence.root import Root
from mcpprobe.observe.client.plan import URL_MARK, ClientPlan, scenario_of
from mcpprobe.observe.client.scenarios import PLAIN, SCENARIOS
from mcpprobe.observe.client.visiting import Visits
from mcpprobe.observe.judging import judge_client
from mcpprobe.observe.privacy import ObservedCodec
from mcpprobe.probes.client.conduct import Conduct, Turn, Visit
from mcpprobe.probes.kit.connection import Lost
from mcpprobe.probes.kit.expect import version_in
from mcpprobe.probes.kit.finding import Finding, untested
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.terms import CLIENT_REVISION_PROBE, Status, Transport

Unplayed = dict[str | None, Finding]  # for each scenario that was not played, why not

_RUN_IT = (
    f"Run the command by hand against `mcpprobe serve fixture:dual`, and check that it takes "
    f"{URL_MARK} for a Streamable HTTP server."
)


async def run_client(
    plan: ClientPlan,
    root: Root | None,
    stop: asyncio.Event | None = None,
    notify: Callable[[Progress], None] = lambda _progress: None,
) -> Result:
    """Run the plan's command. Setting `stop` ends the run early, sealed as interrupted."""
    began, visits = time.monotonic(), Visits(plan, stop or asyncio.Event())
    trouble: Trouble | None = None
    with closing(_ledger(plan, root)) as ledger:
        for revision in plan.revisions:
            conduct, turns, unplayed = await _play(plan, visits, revision, notify)
            ledger.add(Transport.HTTP, revision, turns, _findings(plan, conduct, unplayed))
            if visits.failed_start and revision == plan.revisions[0]:
                trouble = _trouble(plan, visits.failed_start)
        return _result(plan, ledger, began, is_interruption(visits.cut), trouble)


async def _play(
    plan: ClientPlan, visits: Visits, revision: str, notify: Callable[[Progress], None]
) -> tuple[Conduct, list[Turn], Unplayed]:
    """The turns include one for each process."""
    played: list[Visit] = []
    turns: list[Turn] = []
    unplayed: Unplayed = {}
    scenarios = plan.scenarios_at(revision)
    for done, scenario in enumerate(scenarios):
        so_far = Conduct(revision, Transport.HTTP, list(played))
        if visits.cut:
            unplayed[scenario.name] = _lost(visits.cut)
        elif played and not judge_client(plan.probes[0], so_far).status.present:
            unplayed[scenario.name] = untested(f"see {CLIENT_REVISION_PROBE}")
        elif obstacle := scenario.obstacle(so_far):
            unplayed[scenario.name] = untested(obstacle)
        else:
            notify(Progress(revision, scenario.name, done, len(scenarios)))
            process, visit = await visits.play(scenario, revision)
            played.append(visit)
            turns += [process, *visit.turns]
    return Conduct(revision, Transport.HTTP, played), turns, unplayed


async def await_client(
    plan: ClientPlan,
    root: Root | None,
    stop: asyncio.Event,
    port: int,
    announce: Callable[[str], None],
) -> Result:
    """Serve one scenario until `stop` is set, which is how it is meant to end."""
    began, scenario = time.monotonic(), SCENARIOS[(*plan.named_scenarios, PLAIN)[0]]
    with closing(_ledger(plan, root)) as ledger:
        visit = await Visits(plan, stop).wait(scenario, port, announce)
        ledger.add_exchanges(Transport.HTTP, visit.turns)
        seen = [revision for revision in plan.revisions if visit.tried(revision)]
        trouble = None if seen else _waited_in_vain(visit)
        unplayed: Unplayed = {PLAIN: _lost(Lost("no-client", trouble.cause))} if trouble else {}
        for revision in plan.revisions if plan.options.named_revisions or not seen else seen:
            conduct = Conduct(revision, Transport.HTTP, [visit] if seen else [])
            ledger.add(Transport.HTTP, revision, [], _findings(plan, conduct, unplayed))
        return _result(plan, ledger, began, False, trouble)


def _waited_in_vain(visit: Visit) -> Trouble:
    if asking := next((turn for turn in visit.turns if turn.version is not None), None):
        return Trouble(
            cause=f"the client asked for {version_in(asking.version) or 'another version'}, "
            "and went on under no revision that was served",
            next_step="Leave out --revision and --scenario to serve every revision.",
        )
    advice = "Give the URL to the client as a Streamable HTTP server, and call a tool there."
    return Trouble(cause="no client sent an MCP request", next_step=advice)


def _result(
    plan: ClientPlan, ledger: Ledger, began: float, interrupted: bool, trouble: Trouble | None
) -> Result:
    output, named = ledger.finish(interrupted, trouble), plan.options.named_revisions
    return Result(output, time.monotonic() - began, ledger.unrecorded, named, plan.repeat)


def _ledger(plan: ClientPlan, root: Root | None) -> Ledger:
    codec = ObservedCodec(plan.redactor, plan.options.keep_content, keep_forms=True)
    return Ledger(plan.heading, plan.redactor, codec, root)


def _lost(cause: Lost) -> Finding:
    return untested(cause.cause).noting(lost=str(cause.kind))


def _findings(
    plan: ClientPlan, conduct: Conduct, unplayed: Unplayed
) -> list[tuple[Probe, Finding]]:
    opening, *rules = plan.probes_at(conduct.revision)
    spoken = unplayed.get(PLAIN) or judge_client(opening, conduct)
    findings = [(opening, spoken)]
    for rule in rules:
        if spoken.status is Status.NOT_SUPPORTED:
            finding = untested(f"the client does not speak {conduct.revision}")
        elif not any(visit.tried(conduct.revision) for visit in conduct.visits):
            finding = untested(f"nothing was sent at {conduct.revision}; see {opening.id}")
        else:
            finding = judge_client(rule, conduct)
            if finding.status is Status.NOT_TESTED:
                finding = unplayed.get(scenario_of(rule), finding)
        findings.append((rule, finding))
    return findings


def _trouble(plan: ClientPlan, lost: Lost) -> Trouble:
    assert lost.exchange is not None and lost.exchange.process is not None
    said = stderr_end(lost.exchange.process, plan.redactor)
    return Trouble(
        cause=lost.cause, next_step=lost.exchange.advice or _RUN_IT, stderr_end=said or None
    )
