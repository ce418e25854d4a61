"""A server as the source of a run: it is probed at each revision."""

import asyncio
import gc
import shlex
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from mcpprobe.auth.token_provider import TokenProvider
from mcpprobe.evidence.models import Diagnosis, Record
from mcpprobe.evidence.recorder import RunHeader
from mcpprobe.evidence.redaction.exchanges import ExchangeCodec
from mcpprobe.runner.deadline import Deadline
from mcpprobe.runner.pipeline import Findings, Gathered, Notify, Progress, Source
from mcpprobe.runner.plan import Plan
from mcpprobe.runner.repeat import repeat_command
from mcpprobe.runner.server.diagnosis import diagnose, usual_endpoint
from mcpprobe.runner.server.launch import Launch
from mcpprobe.runner.server.revision import RevisionRun
from mcpprobe.runner.server.schedule import HEAVY_BYTES, Schedule, tell_of_delays
from mcpprobe.runner.server.tool_tests import run_once
from mcpprobe.session.connector import Connector, HttpEndpoint
from mcpprobe.session.discovery import discover_authority
from mcpprobe.session.policy import RetryPolicy
from mcpprobe.session.session import finish_all
from mcpprobe.spec.revisions import PROTOCOL
from mcpprobe.spec.terms import Status, Transport
from mcpprobe.transports.http_client import HttpClient
from mcpprobe.transports.network import proxy_for
from mcpprobe.transports.ssrf import GuardedClient, addresses_off_loopback
from mcpprobe.transports.stdio import StdioCommand
from mcpprobe.wire.exchange import Exchange


class ServerSource(Source):
    def __init__(self, plan: Plan, launch: Launch | None = None) -> None:
        """`launch` starts the server that the plan's URL leads to."""
        keep_content = plan.options.keep_content or plan.target.fixture is not None
        super().__init__(plan, ExchangeCodec(plan.redactor, plan.credentials.headers, keep_content))
        self._launch = launch
        self._address: str | Sequence[str] = plan.target.url or plan.target.command
        self._transport = Transport.HTTP
        self._findings: dict[str, Findings] = {}  # by revision, until they are recorded
        self._opened: dict[str, Status] = {}  # whether each revision is spoken
        self._diagnosis: Diagnosis | None = None

    @asynccontextmanager
    async def started(self, stop: asyncio.Event) -> AsyncIterator[None]:
        fixture, transport = self.plan.target.fixture, self.plan.transport
        async with AsyncExitStack() as stack:
            if self._launch:
                await stack.enter_async_context(self._launch.running(stop))
            elif fixture is not None and transport is Transport.STDIO:
                self._address = [sys.executable, "-P", "-m", "mcpprobe.reference", fixture]
            elif fixture is not None:
                from mcpprobe.reference.hosting import serving

                self._address = await stack.enter_async_context(serving(fixture, str(transport)))
            yield

    async def gather(self, deadline: Deadline, notify: Notify) -> AsyncGenerator[Gathered, None]:
        plan, options = self.plan, self.plan.options
        async with connected(plan, self._address) as (connector, tokens, _):
            discover = partial(discover_authority, connector, options.issuer)
            no_token = await deadline.run(tokens.begin(discover, options.scope))
            deadline.cut = deadline.cut or no_token
            tell_of_delays(options, connector.policy, lambda n: notify(Progress("", "", 0, 0, n)))
            schedule = Schedule(
                plan, connector, lambda r: RevisionRun(plan, connector.branch(), tokens, r, notify)
            )
            exchanges = await connector.end_revision()
            while schedule.waiting:
                schedule.next_wave()
                first, hint = schedule.wave[0], None
                try:
                    await deadline.run(schedule.probe())
                    if first.found_no_server and not self._opened:
                        hint = await deadline.run(usual_endpoint(first.connector))
                finally:
                    await finish_all(run.connector.close() for run in schedule.wave)
                for run in schedule.wave:
                    exchanges += await self._conclude(run, deadline)
                self._transport, spoken = connector.transport, self._findings[first.revision][0][1]
                if any(status.is_verdict for status in self._opened.values()):
                    self._diagnosis = None
                elif len(self._opened) == 1:
                    self._diagnosis = diagnose(
                        plan, connector, spoken, exchanges, hint, tokens.failure
                    )
                yield Gathered(exchanges, sorted(self._findings))
                is_heavy = sum(f.weight for e in exchanges for f in e.frames) > HEAVY_BYTES
                schedule.wave, exchanges = [], []
                del first, run, spoken
                if is_heavy:
                    gc.collect()  # traffic is full of cycles, and would outlast the next revision
            usable = [r for r, status in self._opened.items() if status.present and r in PROTOCOL]
            if plan.once and usable:
                newest = max(usable)
                exchanges, found = await run_once(plan, connector, tokens, newest, deadline, notify)
                self._findings[newest] = found
                yield Gathered(exchanges, [newest])

    def judge(self, revision: str) -> Findings:
        return self._findings.pop(revision)

    async def _conclude(self, run: RevisionRun, deadline: Deadline) -> list[Exchange]:
        exchanges = await run.connector.end_revision()
        if deadline.cut:
            run.break_off(exchanges, deadline.cut)
        self._findings[run.revision] = findings = run.conclude(exchanges, deadline.cut)
        self._opened[run.revision] = findings[0][1].status
        return exchanges

    def header(self) -> RunHeader:
        """Of tools and headers, only the names."""
        options, credentials = self.plan.options, self.plan.credentials
        stored = {
            "revisions": options.revisions,
            "transport": options.transport or "auto",
            "calls": [call.tool for call in self.plan.traits.calls],
            "answered": options.answer is not None,
            "headers": list(credentials.headers),
            **credentials.described,
        }
        return self.plan.header(self._transport, credentials.method, stored)

    def diagnosis(self) -> Diagnosis | None:
        return (self._launch.diagnosis() if self._launch else None) or self._diagnosis

    def repeat(self, record: Record) -> str:
        target = self.plan.target
        ending = f"-- {target.address}" if target.command else shlex.quote(target.address)
        return repeat_command(self.plan, record, self.plan.options.given, ending)


@asynccontextmanager
async def connected(
    plan: Plan, address: str | Sequence[str]
) -> AsyncIterator[tuple[Connector, TokenProvider, GuardedClient | None]]:
    """All that it takes to reach a URL or a command."""
    options, credentials = plan.options, plan.credentials
    endpoint: HttpEndpoint | StdioCommand
    async with AsyncExitStack() as stack:
        if isinstance(address, str):
            proxy = None if plan.target.fixture else proxy_for(address)
            look_up = (
                partial(addresses_off_loopback, address)
                if options.off_loopback and not proxy
                else None
            )
            client = HttpClient(address, proxy, options.in_flight, credentials.tls, look_up)
            login = credentials.login
            issuer = login.issuer if login and login.issuer_named else options.issuer
            guarded = GuardedClient(client, credentials.tls, options.timeout, issuer)
            stack.push_async_callback(client.close)
            stack.push_async_callback(guarded.close)
            endpoint = HttpEndpoint(client, guarded, plan.transport)
            tokens = TokenProvider(credentials, plan.redactor, address, guarded.request)
        else:
            endpoint, guarded = StdioCommand(address, plan.env, options.cwd), None
            tokens = TokenProvider(credentials, plan.redactor)
        connector = Connector(endpoint, tokens, RetryPolicy(options), plan.traits.answer)
        stack.push_async_callback(connector.close)
        yield connector, tokens, guarded
