"""A host as the source of a run. Each host has a run of its own, as each tap has."""

import asyncio
import os
import shlex
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from mcpprobe.auth.credentials import Credentials
from mcpprobe.auth.token_provider import TokenProvider
from mcpprobe.evidence.models import Diagnosis, Record
from mcpprobe.evidence.recorder import RunHeader
from mcpprobe.evidence.redaction.exchanges import ExchangeCodec, stderr_end
from mcpprobe.probes.hosts import host_probe
from mcpprobe.probes.kit.finding import Finding, unknown
from mcpprobe.reference.hosting import serving
from mcpprobe.runner.deadline import Deadline
from mcpprobe.runner.hosts.host import InstalledHost
from mcpprobe.runner.hosts.known import as_named, install_command
from mcpprobe.runner.hosts.taps import HostTap, HttpHostTap, StdioHostTap
from mcpprobe.runner.hosts.tool_lists import tool_lists, visit
from mcpprobe.runner.hosts.trial import HostTrial, version_of
from mcpprobe.runner.hosts.verdict import HostVerdict
from mcpprobe.runner.pipeline import Findings, Gathered, Notify, Progress, Source
from mcpprobe.runner.plan import Plan
from mcpprobe.runner.repeat import repeat_hosts
from mcpprobe.runner.server.diagnosis import diagnose
from mcpprobe.runner.server.source import connected
from mcpprobe.runner.tap.relay import local_path
from mcpprobe.runner.tap.verdicts import TapVerdicts
from mcpprobe.session.connector import Connector
from mcpprobe.session.discovery import discover_authority
from mcpprobe.spec.terms import REVISION_PROBE, Status, Transport
from mcpprobe.targets.calls import Call
from mcpprobe.transports.stdio import StdioCommand
from mcpprobe.wire.exchange import Failure

_CONTROL = "plain"
_CONTROL_CALL = Call("plain", {"word": "control"})


class HostPool:
    """What hosts that run side by side share: the cores, and who has passed the control."""

    def __init__(self, size: int | None = None) -> None:
        self.size = size or os.cpu_count() or 1
        self.proven: set[tuple[InstalledHost, bool]] = set()  # with whether that was on stdio
        self.places = asyncio.Semaphore(self.size)
        self.clearing = asyncio.Lock()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Waits until no other host is running. The caller must hold one of the `places`."""
        self.places.release()
        async with self.clearing:
            for _ in range(self.size):
                await self.places.acquire()
        try:
            yield
        finally:
            for _ in range(self.size - 1):
                self.places.release()


class HostSource(Source):
    def __init__(self, plan: Plan, installed: InstalledHost, pool: HostPool) -> None:
        plan = replace(plan, command="hosts", probes=[host_probe(installed.host.name)])
        keep_content = plan.options.keep_content or plan.target.fixture is not None
        super().__init__(plan, ExchangeCodec(plan.redactor, plan.credentials.headers, keep_content))
        self._installed, self._pool, self._name = installed, pool, installed.host.name
        self._address: str | Sequence[str] = ""
        self._transport = plan.transport or Transport.HTTP
        self._diagnosis: Diagnosis | None = None

    @asynccontextmanager
    async def started(self, stop: asyncio.Event) -> AsyncIterator[None]:
        target = self.plan.target
        if target.fixture is None:
            self._address = target.url or target.command
            yield
        else:
            async with _fixture(target.fixture, self._transport) as self._address:
                yield

    async def gather(self, deadline: Deadline, notify: Notify) -> AsyncGenerator[Gathered, None]:
        def tell(stage: str) -> None:
            notify(Progress(self._name, stage, 0, 0))

        tell("running")
        async with connected(self.plan, self._address) as (connector, tokens, _):
            await self._prepare(connector, tokens, deadline)
            self.verdict = verdict = await self._try(tokens, deadline)
            control = None
            if verdict.needs_control:
                tell("checking the host on a control server")
                control = await self._failed_control(deadline)
            if not (control or verdict.obstacle or verdict.listed.is_whole):
                own = await deadline.run(visit(connector, self.plan.probes[0].id, verdict.served))
                self.verdict = verdict = HostVerdict(verdict.trial, own)
            version = verdict.trial.model.version or await deadline.run(version_of(self._installed))
            own_traffic = await connector.end_revision()
            who = f"{self._installed.host.title} {version or ''}".strip()
            finding = verdict.finding(who)
            if deadline.cut and not verdict.obstacle:
                finding = unknown(deadline.cut.cause).noting(lost=str(deadline.cut.kind))
            elif control:
                finding = unknown(f"{who} failed against mcpprobe's own control server too")
                finding = finding.noting(lost="control", tools=[], calls=[], causes={})
            if not finding.status.is_verdict:
                self._diagnosis = self._explain(finding, control, connector, tokens)
        facts = {"host": self._name, "host_version": version, **verdict.facts(), **finding.facts}
        self._finding = replace(finding, facts=facts, quotes=verdict.quotes)
        yield Gathered([*verdict.exchanges, *own_traffic], [verdict.revision])

    def judge(self, revision: str) -> Findings:
        """The server and the client are judged as a tap judges them, by what went by."""
        seen = replace(self.plan, traits=replace(self.plan.traits, fixture=False, calls=()))
        rules = TapVerdicts(seen, self._transport, self.verdict.exchanges).rules_at(revision)
        # What a host never asked for must not pass for what the server lacks, or has mended.
        read_all = any(each.is_whole for each in tool_lists(self.verdict.exchanges))
        kept = (
            (probe, finding)
            for probe, finding in rules
            if read_all
            or probe.of_client
            or finding.violates
            or (probe.id == REVISION_PROBE and finding.status.passed)
        )
        return [(self.plan.probes[0], self._finding), *kept]

    def header(self) -> RunHeader:
        credentials = self.plan.credentials
        stored = {
            "command": "hosts",
            "host": self._name,
            "calls": [call.tool for call in self.plan.traits.calls],
            "headers": list(credentials.headers),
        }
        return self.plan.header(self._transport, credentials.method, stored)

    def diagnosis(self) -> Diagnosis | None:
        return self._diagnosis

    def repeat(self, record: Record) -> str:
        target = self.plan.target
        ending = f"-- {target.address}" if target.command else shlex.quote(target.address)
        return repeat_hosts(self.plan, as_named(self._installed), self.plan.options.given, ending)

    async def _prepare(
        self, connector: Connector, tokens: TokenProvider, deadline: Deadline
    ) -> None:
        """Get a token that works, and find out which HTTP transport to tell the host."""
        options = self.plan.options
        discover = partial(discover_authority, connector, options.issuer)
        no_token = await deadline.run(tokens.begin(discover, options.scope))
        deadline.cut = deadline.cut or no_token
        if self.plan.target.url:
            await deadline.run(visit(connector, self.plan.probes[0].id, lists=False))
            await connector.close()
        self._transport = connector.transport

    async def _try(self, tokens: TokenProvider, deadline: Deadline) -> HostVerdict:
        plan = self.plan

        def tap() -> HostTap:
            if not isinstance(self._address, str):
                return StdioHostTap(StdioCommand(self._address, plan.env, plan.options.cwd))
            path = "/sse" if plan.target.fixture and self._transport is Transport.SSE else None
            return HttpHostTap(
                self._address,
                path or local_path(plan),
                self._transport,
                tokens,
                plan.credentials.tls,
            )

        verdict = await self._trial(tap, plan.traits.calls, deadline)
        # A server that takes a port or a lock cannot start while another host has a copy of it.
        if verdict.crashed and not (verdict.served or verdict.obstacle) and self._pool.size > 1:
            async with self._pool.alone():
                verdict = await self._trial(tap, plan.traits.calls, deadline)
        return verdict

    async def _trial(
        self, tap: Callable[[], HostTap], calls: Sequence[Call], deadline: Deadline
    ) -> HostVerdict:
        trial = HostTrial(self._installed, tap(), calls, self.plan.options)
        await trial.run(deadline)
        return HostVerdict(trial)

    async def _failed_control(self, deadline: Deadline) -> HostTrial | None:
        """HTTP+SSE is checked on Streamable HTTP, since a host may lack it and still be driven."""
        on_stdio = self._transport is Transport.STDIO
        if (self._installed, on_stdio) in self._pool.proven:
            return None
        async with _fixture(_CONTROL, Transport.STDIO if on_stdio else Transport.HTTP) as address:

            def tap() -> HostTap:
                if not isinstance(address, str):
                    return StdioHostTap(StdioCommand(address, {}, None))
                none = Credentials()
                tokens = TokenProvider(none, self.plan.redactor)
                return HttpHostTap(address, "/mcp", Transport.HTTP, tokens, none.tls)

            control = await self._trial(tap, [_CONTROL_CALL], deadline)
        if control.finding("").status is not Status.SUPPORTED:
            return control.trial
        self._pool.proven.add((self._installed, on_stdio))
        return None

    def _explain(
        self,
        finding: Finding,
        control: HostTrial | None,
        connector: Connector,
        tokens: TokenProvider,
    ) -> Diagnosis:
        redactor, lost = self.plan.redactor, finding.facts.get("lost")
        trial, cause = control or self.verdict.trial, redactor.text(finding.reason or "")
        if control or (lost == Failure.UNREACHABLE and not finding.exchanges):
            advice = (
                f"This says nothing about the server. Check that "
                f"`{shlex.quote(str(self._installed.program))} --version` works with an empty "
                f"environment, or install the host again: {install_command(self._installed.host)}"
            )
        elif lost == Failure.TIMEOUT and any(e.method == "tools/call" for e in finding.exchanges):
            return Diagnosis(cause=cause, next_step="If the tool is only slow, raise --timeout.")
        elif lost == Failure.TIMEOUT:
            advice = (
                "If the host or the server is only slow, raise --start-timeout, or use --jobs 1."
            )
        elif lost == "redirect":
            advice = "Give the URL that the server redirects to."
        elif lost or finding.status is Status.AUTH_REQUIRED:
            traffic = [*self.verdict.exchanges, *finding.exchanges]
            found = diagnose(self.plan, connector, finding, traffic, None, tokens.failure)
            return found.model_copy(update={"stderr_end": found.stderr_end or self.server_said})
        else:
            advice = "Hosts are compared by the tools that they offer. See `mcpprobe run` for more."
            return Diagnosis(cause=cause, next_step=advice)
        said = stderr_end(trial.output, redactor).strip() or None
        return Diagnosis(cause=cause, next_step=redactor.text(advice, home="~"), stderr_end=said)

    @property
    def server_said(self) -> str | None:
        """The end of the stderr of a stdio server that failed."""
        failed = self.verdict.crashed
        return (failed and stderr_end(failed, self.plan.redactor).strip()) or None


@asynccontextmanager
async def _fixture(name: str, transport: Transport) -> AsyncIterator[str | Sequence[str]]:
    if transport is Transport.STDIO:
        yield [sys.executable, "-P", "-m", "mcpprobe.reference", name]
    else:
        async with serving(name, str(transport)) as url:
            yield url
