"""Runs the probes of one revision: gating, order, and a finding for each whatever happens."""

import asyncio
from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcpprobe.auth.token_provider import TokenProvider
from mcpprobe.probes.basic.jsonrpc import unknown_method
from mcpprobe.probes.hosts import UNOBSERVED
from mcpprobe.probes.kit.connection import Stage, Step, TargetTraits
from mcpprobe.probes.kit.expect import inconclusive
from mcpprobe.probes.kit.finding import Finding, Untestable, untested
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import NEEDS_CALL
from mcpprobe.probes.steps.checkup import checkup, short_checkup
from mcpprobe.probes.steps.listing import listed_tools
from mcpprobe.probes.steps.opening import offered_capabilities
from mcpprobe.runner.pipeline import Findings, Notify, Progress, own_failure
from mcpprobe.runner.plan import Plan
from mcpprobe.runner.server import order
from mcpprobe.runner.server.confirmation import confirmed, is_in_doubt
from mcpprobe.runner.server.consent import Consent
from mcpprobe.runner.server.context import CachedStep, ProbeContext, RevisionState
from mcpprobe.runner.server.order import ProbeTask
from mcpprobe.session.conditions import Conditions
from mcpprobe.session.connector import Connector
from mcpprobe.spec.revisions import REVISIONS, Era
from mcpprobe.spec.terms import REVISION_PROBE, Scope, Status, Transport
from mcpprobe.transports.slots import GOES_FIRST
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.request import ProtocolContext
from mcpprobe.wire.values import Object, declares

TakeTurn = Callable[[bool], Awaitable[None]]  # waits until a task, disruptive or not, may run

# From this round trip on, disruptive messages go side by side. Nearer, it would save no time, and
# one that ends a server would cost the others their verdicts.
_FAR_SECONDS = 0.05
_COOPERATION = "; it takes a fixture, or a --call that brings one about"
_NEEDS_TOKEN = "it needs credentials, and the run has none"


async def _at_once(_disrupts: bool) -> None:
    pass


class RevisionRun:
    def __init__(
        self, plan: Plan, connector: Connector, tokens: TokenProvider, revision: str, notify: Notify
    ) -> None:
        self.revision = revision
        self._plan, self.connector, self._notify = plan, connector, notify
        self.era = REVISIONS[revision].era
        main = connector.session(ProtocolContext(self.era or Era.HANDSHAKE, revision, {}), revision)
        consent = Consent(plan.traits, revision)
        self._state = RevisionState(revision, plan.traits, tokens.extra_tokens, main, consent)
        self._main = main
        self.lead = revision  # the newest spoken revision of its era
        self.only_disrupts = self.is_done = False  # how far it has come
        self._conditions = connector.policy.conditions
        self._repeated: dict[Step[Any], CachedStep] = {}
        self._halted: NoResponse | None = None
        self._total = len(self.probes)
        self._findings: dict[str, Finding] = {}
        self._contexts: dict[str, ProbeContext] = {}

    @property
    def found_no_server(self) -> bool:
        """Something answered, and it was not MCP."""
        spoken = self._findings.get(REVISION_PROBE)
        return spoken is not None and spoken.facts.get("lost") == "not-mcp"

    @property
    def probes(self) -> list[Probe]:
        """Those that apply. The transport is known only once the first connection is open."""
        return [
            probe
            for probe in self._plan.probes
            if probe.id == REVISION_PROBE or probe.applies(self.revision, self.connector.transport)
        ]

    async def open(self) -> None:
        """Settle whether the revision is spoken."""
        await self._run(ProbeTask(self._plan.probes[0]))
        if (spoken := self._findings[REVISION_PROBE]).status is Status.AUTH_REQUIRED:
            self._state.shut_out = spoken.exchanges[0]
            await self._work((ProbeTask(p) for p in self.probes if p.at_gate), _at_once)
        if self.is_spoken:
            server = replace(self._context(self._plan.probes[0]), used=[])
            self._state.capabilities.update(await offered_capabilities(server))

    async def check_up(self, needed: bool) -> None:
        """`needed`: for the sake of other revisions, even if no probe asks for it."""
        asking = next((p for p in self.probes if checkup in p.after), None)
        if self.lead == self.revision and (asking or needed):
            await self._run(
                ProbeTask(asking, checkup)
                if asking
                else ProbeTask(self._plan.probes[0], short_checkup)
            )
            if self._conditions.displaces_sessions:
                await self._main.disconnect()
            if self._conditions.one_connection:
                await self.connector.use_one_connection()
            if asking and needed and declares(self._state.capabilities, "tools"):
                await self._run(
                    ProbeTask(asking, listed_tools)
                )  # its size limits what is held at once
        if self._conditions.loses_sessions and self.era is Era.HANDSHAKE:
            cause = "only some requests find their session; see deployment.session-affinity"
            self._halted = NoResponse("affinity", cause, self._main.opening)

    async def probe(self, take_turn: TakeTurn = _at_once) -> None:
        """Send the rest. It may be cancelled at any point; `conclude` still works."""
        tasks = list(self._tasks()) if self.is_spoken else []
        self._total = len(self.probes)
        if self._halted:
            tasks = [task for task in tasks if checkup in task.probe.after and not task.step]
        for chains, pool, workers in self._rounds(tasks):
            async with asyncio.TaskGroup() as group:
                for chain in chains:
                    group.create_task(self._work(chain, take_turn, first=True))
                for queue in [iter(pool)] * workers:
                    group.create_task(self._work(queue, take_turn))
        self.only_disrupts = self.is_done = True

    def conclude(self, exchanges: list[Exchange], cut: NoResponse | None) -> Findings:
        """Judge the traffic, and account for each probe that did not finish because of `cut`."""
        traffic = self._traffic(exchanges) if self.is_spoken else None
        results = []
        for probe in self.probes:
            finding = self._findings.get(probe.id)
            if probe.scope is Scope.HOST:
                finding = untested(UNOBSERVED)
            elif finding:
                finding = _with_delays(finding, self._plan.options.slow, self._conditions)
            elif self._halted:
                finding = self._failed(probe, self._halted)
                finding = replace(finding, status=Status.UNKNOWN, exchanges=(self._main.opening,))
            elif traffic is None:
                finding = self._blocked(probe, cut)
            elif probe.judges:
                finding = self._judge(probe, traffic, cut)
            results.append((probe, finding or self._failed(probe, cut)))
        return results

    def break_off(self, exchanges: list[Exchange], cut: NoResponse) -> None:
        """A request still in flight was sent, and its missing reply is not to be judged."""
        for exchange in exchanges:
            if exchange.elapsed is None and exchange.request.verb != "GET":
                exchange.fail(Failure.TIMEOUT, cut.cause)
                if server := self._contexts.get(exchange.probe or ""):
                    server.used.append(exchange)

    @property
    def is_connected(self) -> bool:
        return self._main.is_connected

    @property
    def is_spoken(self) -> bool:
        spoken = self._findings.get(REVISION_PROBE)
        return self.era is not None and spoken is not None and spoken.status.present

    def _tasks(self) -> Iterator[ProbeTask]:
        for probe in self.probes[1:]:
            if probe.per_era and self.lead != self.revision:
                self._findings[probe.id] = untested(f"it is probed at {self.lead} alone")
            elif reason := _skip_reason(
                probe, self._plan.traits, self.revision, self._state.capabilities
            ):
                self._findings[probe.id] = untested(reason)
            elif probe.asks:
                yield ProbeTask(probe)
        steps = {s: p for p in reversed(self.probes) if p.id not in self._findings for s in p.after}
        yield from (ProbeTask(probe, step) for step, probe in reversed(steps.items()))

    def _rounds(self, tasks: list[ProbeTask]) -> Iterator[order.Round]:
        slots = self._plan.options.in_flight if self.connector.transport is Transport.HTTP else 1
        if self.era and self.connector.replaces_sessions(self.era):
            return order.on_one_connection(tasks)
        if slots > 1 and not self._plan.traits.runs_tools:
            return order.side_by_side(tasks, slots, self._is_sturdy, self._is_far)
        return order.in_turn(tasks, slots)

    def _is_sturdy(self) -> bool:
        """It refused an unknown method at the first try, so such requests can go side by side."""
        sent = self._state.steps.get(unknown_method)
        is_refused = sent and sent.value and sent.value.is_error and not sent.value.retried
        return bool(is_refused) and self.is_connected

    def _is_far(self) -> bool:
        return all(
            e.elapsed > _FAR_SECONDS for e in self.connector.exchanges if e.ids and e.elapsed
        )

    async def _work(
        self, queue: Iterable[ProbeTask], take_turn: TakeTurn, first: bool = False
    ) -> None:
        GOES_FIRST.set(first)
        for task in queue:
            self.only_disrupts |= task.disrupts
            await take_turn(task.disrupts)
            sent = len(self.connector.exchanges)
            await self._run(task)
            if task.disrupts and len(self.connector.exchanges) > sent:
                with suppress(NoResponse):
                    await self._main.check(task.probe.id)

    async def _run(self, task: ProbeTask) -> None:
        probe, step = task
        server = self._context(probe)
        progress = Progress(self.revision, probe.id, len(self._findings), self._total)
        self._notify(progress)
        if step:
            with suppress(Exception):  # a rule learns of its steps' errors when it is judged
                await replace(server, used=[]).once(step)
            return
        finding = await self._ask(probe, server)
        if is_in_doubt(probe, finding, server.used) and not self._plan.traits.fixture:
            finding = await self._repeat(probe, server, finding)
        self._findings[probe.id] = finding
        if finding.violates or finding.facts.get("broken"):
            news = f"{self.revision} {probe.id}: {finding.observed}"
            self._notify(progress._replace(news=self._plan.redactor.statement(news)))

    async def _repeat(self, probe: Probe, server: ProbeContext, first: Finding) -> Finding:
        """The same accusation at another revision is a repeat already."""
        seen, accusation = self._conditions.accusations, (probe.id, first.observed)
        if first.violates and accusation in seen:
            return first
        seen.add(accusation)
        # A step that was served, and is not what the finding is about, is not sent again.
        served = {
            step: outcome
            for step, outcome in self._state.steps.items()
            if outcome.done
            and not outcome.error
            and all(e.is_result and e not in first.exchanges for e in outcome.used)
        }
        state = replace(self._state, steps=ChainMap(self._repeated, served))
        again = await self._ask(probe, replace(server, state=state, used=[]))
        if not again.violates:
            seen.discard(accusation)
        return confirmed(first, again)

    async def _ask(self, probe: Probe, server: ProbeContext) -> Finding:
        assert probe.asks is not None
        try:
            if probe.stage is Stage.OPENING:
                await self.connector.open_main(self._main, probe.id)
            finding = await probe.asks(server)
            return replace(finding, exchanges=finding.exchanges or tuple(server.used))
        except Exception as error:
            return _unfinished(probe, error, tuple(server.used), self._plan.traits, self.revision)

    def _context(self, probe: Probe) -> ProbeContext:
        fresh = ProbeContext(self._state, self.connector, self._main, probe.id)
        return self._contexts.setdefault(probe.id, fresh)

    def _traffic(self, exchanges: list[Exchange]) -> Traffic:
        binding = [
            e
            for e in exchanges
            if e.revision == self.revision and not e.gated and not inconclusive(e)
        ]
        return Traffic(
            self.revision,
            self.era is Era.MODERN,
            self.connector.transport,
            self._plan.traits,
            self._main.opening,
            self._state.capabilities,
            binding,
        )

    def _judge(self, probe: Probe, traffic: Traffic, cut: NoResponse | None) -> Finding:
        assert probe.judges is not None
        outcomes = [self._state.steps.get(step) for step in probe.after]
        errors = [o.error if o and o.done else cut for o in outcomes]
        missed = next((e for e in errors if e and not isinstance(e, Untestable)), None)
        if missed and not isinstance(missed, NoResponse):
            return self._failed(probe, missed)
        self._context(probe).used.extend(e for o in outcomes if o for e in o.used)
        try:
            return probe.judges(traffic)
        except Untestable as error:
            return self._failed(probe, missed or error)
        except Exception as error:
            return self._failed(probe, error)

    def _blocked(self, probe: Probe, cut: NoResponse | None) -> Finding:
        """For a probe whose revision was not shown to be spoken."""
        spoken = self._findings.get(REVISION_PROBE)
        if spoken is None or (self._state.shut_out and probe.at_gate):
            return self._failed(probe, cut)
        if spoken.status is Status.AUTH_REQUIRED:
            return spoken
        if spoken.status is Status.NOT_SUPPORTED:
            return untested(f"the server does not speak {self.revision}")
        return untested(f"no connection at {self.revision} was made; see {REVISION_PROBE}")

    def _failed(self, probe: Probe, error: Exception | None) -> Finding:
        used = tuple(self._context(probe).used)
        return _unfinished(probe, error, used, self._plan.traits, self.revision)


def _skip_reason(
    probe: Probe, traits: TargetTraits, revision: str, capabilities: Object
) -> str | None:
    if probe.needs == "call" and not traits.runs_tools:
        return NEEDS_CALL
    if probe.needs == "token" and not (traits.authenticated or traits.keys):
        return _NEEDS_TOKEN
    # 2024-11-05 has completions, but no capability for them.
    name = probe.capability
    if name is None or (name == "completions" and revision == "2024-11-05"):
        return None
    if not declares(capabilities, name):
        return f"the server does not declare the {name} capability"
    return None


def _with_delays(finding: Finding, slow: float, conditions: Conditions) -> Finding:
    """Only at the end is it known whether a retry was for a rate limit."""
    if finding.status is not Status.SUPPORTED:
        return finding
    for exchange in finding.exchanges:
        if exchange.retried and not conditions.is_rate_limited:
            return replace(finding, status=Status.DEGRADED, reason="it took a retry")
        if (exchange.elapsed or 0) > slow and not exchange.includes_startup:
            reason = f"the reply took {exchange.elapsed:.2f} s, more than --slow {slow:g}"
            return replace(finding, status=Status.DEGRADED, reason=reason).noting(slow=True)
    return finding


def _unfinished(
    probe: Probe,
    error: Exception | None,
    used: tuple[Exchange, ...],
    traits: TargetTraits,
    revision: str,
) -> Finding:
    if isinstance(error, Untestable):
        lacks_help = probe.needs == "fixture" and not traits.fixture
        return untested(str(error) + _COOPERATION * (lacks_help and probe.judges is not None))
    if not isinstance(error, NoResponse):
        return own_failure(probe, error, used)
    exchanges = (error.exchange,) if error.exchange else used
    if error.gated:
        reason = "the server asks for credentials; use `mcpprobe login`, --bearer-env or --header"
        if traits.authenticated:
            reason = "the server asks for other credentials, or for more scope"
        return Finding(Status.AUTH_REQUIRED, error.cause, reason=reason, exchanges=exchanges)
    was_sent = bool(used) or (probe.stage is Stage.OPENING and error.exchange is not None)
    status = Status.UNKNOWN if was_sent else Status.NOT_TESTED
    facts, reason = {"lost": str(error.kind)}, error.cause
    if error.exchange and error.exchange.revision not in (None, revision):
        reason = f"at {error.exchange.revision} {reason}, so it was not tried again"
    return Finding(status, reason=reason, facts=facts, exchanges=exchanges * was_sent)
