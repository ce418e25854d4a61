"""Runs the probes of one revision: gating, order, and a finding for each whatever happens."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from mcpprobe.engine import findings
from mcpprobe.engine.connection import Common, ProbeConnection
from mcpprobe.engine.consent import Consent
from mcpprobe.engine.dialer import Dialer
from mcpprobe.engine.line import Line
from mcpprobe.engine.plan import Plan
from mcpprobe.probes.auth.gate import is_public
from mcpprobe.probes.hosts import UNOBSERVED
from mcpprobe.probes.kit.connection import Lost, Stage, Step
from mcpprobe.probes.kit.expect import inconclusive
from mcpprobe.probes.kit.finding import Finding, Untestable, untested
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.opening import offered_capabilities
from mcpprobe.spec.revisions import REVISIONS, Era
from mcpprobe.spec.terms import REVISION_PROBE, Scope, Status, Transport
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.request import Dialect

Job = tuple[Probe, Step[Any] | None]  # a probe, or a step on a rule's behalf


class Progress(NamedTuple):
    revision: str
    probe: str
    done: int
    total: int


class RevisionRun:
    def __init__(
        self, plan: Plan, dialer: Dialer, revision: str, notify: Callable[[Progress], None]
    ) -> None:
        self.revision = revision
        self._plan, self._dialer, self._notify = plan, dialer, notify
        self._era = REVISIONS[revision].era
        main = Line(dialer, Dialect(self._era or Era.HANDSHAKE, revision, {}), revision)
        self._common = Common(dialer, revision, plan.setting, main, Consent(plan.setting, revision))
        self._total = len(self.probes)
        self._findings: dict[str, Finding] = {}
        self._connections: dict[str, ProbeConnection] = {}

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
            if probe.id == REVISION_PROBE
            or (self.revision in probe.revisions and self._dialer.transport in probe.transports)
        ]

    async def probe(self) -> None:
        """Send everything. It may be cancelled at any point; `conclude` still works."""
        await self._run((self._plan.probes[0], None))
        if (spoken := self._findings[REVISION_PROBE]).status is Status.AUTH_REQUIRED:
            self._common.shut_out = spoken.exchanges[0]
            await self._work(((p, None) for p in self.probes if is_public(p)), Stage.SEPARATE)
        if not self._is_spoken():
            return
        server = replace(self._connection(self._plan.probes[0]), used=[])
        self._common.capabilities.update(await offered_capabilities(server))
        jobs = list(self._jobs())
        self._total = len(self.probes)
        stages = [Stage.ORDINARY, Stage.SOLO, Stage.CAPABLE, Stage.SEPARATE, Stage.DISRUPTIVE]
        if self._dialer.transport is Transport.STDIO:
            stages.sort()  # there, a new connection ends the main process
        for stage in stages:
            queue = (job for job in jobs if (job[1] or job[0]).stage is stage)
            side_by_side = stage is Stage.ORDINARY and self._dialer.transport is Transport.HTTP
            async with asyncio.TaskGroup() as workers:
                for _ in range(self._plan.options.slots if side_by_side else 1):
                    workers.create_task(self._work(queue, stage))

    def conclude(self, exchanges: list[Exchange], cut: Lost | None) -> list[tuple[Probe, Finding]]:
        """Judge the traffic, and account for each probe that did not finish because of `cut`."""
        if cut:
            self._break_off(exchanges, cut)
        traffic = self._traffic(exchanges) if self._is_spoken() else None
        results = []
        for probe in self.probes:
            finding = self._findings.get(probe.id)
            if probe.scope is Scope.HOST:
                finding = untested(UNOBSERVED)
            elif finding is None and traffic is None:
                finding = self._blocked(probe, cut)
            elif finding is None and traffic and probe.judges:
                finding = self._judge(probe, traffic, cut)
            results.append((probe, finding or self._lost(probe, cut)))
        return results

    def _break_off(self, exchanges: list[Exchange], cut: Lost) -> None:
        """A request still in flight was sent, and its missing reply is not to be judged."""
        for exchange in exchanges:
            if exchange.elapsed is None and exchange.request.verb != "GET":
                exchange.fail(Failure.TIMEOUT, cut.cause)
                if server := self._connections.get(exchange.probe or ""):
                    server.used.append(exchange)

    def _is_spoken(self) -> bool:
        spoken = self._findings.get(REVISION_PROBE)
        return self._era is not None and spoken is not None and spoken.status.present

    def _jobs(self) -> Iterator[Job]:
        for probe in self.probes[1:]:
            if reason := findings.obstacle(
                probe, self._plan.setting, self.revision, self._common.capabilities
            ):
                self._findings[probe.id] = untested(reason)
            elif probe.asks:
                yield probe, None
        steps = {s: p for p in reversed(self.probes) if p.id not in self._findings for s in p.after}
        yield from ((probe, step) for step, probe in reversed(steps.items()))

    async def _work(self, queue: Iterator[Job], stage: Stage) -> None:
        for job in queue:
            sent = len(self._dialer.log.exchanges)
            await self._run(job)
            if stage is Stage.DISRUPTIVE and len(self._dialer.log.exchanges) > sent:
                with suppress(Lost):
                    await self._common.main.check(job[0].id)

    async def _run(self, job: Job) -> None:
        probe, step = job
        server = self._connection(probe)
        server = replace(server, used=[]) if step else server
        self._notify(Progress(self.revision, probe.id, len(self._findings), self._total))
        try:
            if probe.stage is Stage.OPENING:
                await server.line.open(probe.id)
            if step:
                await server.once(step)
            elif probe.asks:
                finding, slow = await probe.asks(server), self._plan.options.slow
                self._findings[probe.id] = findings.completed(finding, server.used, slow)
        except Exception as error:
            if not step:  # a rule learns of its steps' errors when it is judged
                self._findings[probe.id] = self._lost(probe, error)

    def _connection(self, probe: Probe) -> ProbeConnection:
        fresh = ProbeConnection(self._common, probe.id, self._common.main)
        return self._connections.setdefault(probe.id, fresh)

    def _traffic(self, exchanges: list[Exchange]) -> Traffic:
        binding = [
            e
            for e in exchanges
            if e.revision == self.revision and not e.gated and not inconclusive(e)
        ]
        return Traffic(
            self.revision,
            self._era is Era.MODERN,
            self._dialer.transport,
            self._plan.setting,
            self._common.main.opening,
            self._common.capabilities,
            binding,
        )

    def _judge(self, probe: Probe, traffic: Traffic, cut: Lost | None) -> Finding:
        assert probe.judges is not None
        outcomes = [self._common.steps.get(step) for step in probe.after]
        errors = [o.error if o and o.done else cut for o in outcomes]
        missed = next((e for e in errors if e and not isinstance(e, Untestable)), None)
        if missed and not isinstance(missed, Lost):
            return self._lost(probe, missed)
        self._connection(probe).used.extend(e for o in outcomes if o for e in o.used)
        try:
            return probe.judges(traffic)
        except Untestable as error:
            return self._lost(probe, missed or error)
        except Exception as error:
            return self._lost(probe, error)

    def _blocked(self, probe: Probe, cut: Lost | None) -> Finding:
        """For a probe whose revision was not shown to be spoken."""
        spoken = self._findings.get(REVISION_PROBE)
        if spoken is None or (self._common.shut_out and is_public(probe)):
            return self._lost(probe, cut)
        if spoken.status is Status.AUTH_REQUIRED:
            return spoken
        if spoken.status is Status.NOT_SUPPORTED:
            return untested(f"the server does not speak {self.revision}")
        return untested(f"no connection at {self.revision} was made; see {REVISION_PROBE}")

    def _lost(self, probe: Probe, error: Exception | None) -> Finding:
        used = tuple(self._connection(probe).used)
        return findings.lost(probe, error, used, self._plan.setting, self.revision)
