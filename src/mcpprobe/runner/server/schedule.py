"""Which revisions of a server are probed when: side by side, unless the server needs otherwise."""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Sequence

from mcpprobe.runner.plan import Plan
from mcpprobe.runner.server.revision import RevisionRun
from mcpprobe.session.connector import Connector
from mcpprobe.session.policy import RetryPolicy
from mcpprobe.spec.revisions import HANDSHAKE, MODERN, PROTOCOL, Era
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.options import Options

# A server whose first replies take more memory than this has one revision held at a time.
HEAVY_BYTES = 4 * 2**20
_REQUESTS_PER_REVISION = 60  # about, for a small server
_NOTED_SECONDS = 30


def in_order(revisions: Sequence[str]) -> list[str]:
    """Newest first, after the newest with a handshake, which is the likeliest to be spoken."""
    newest = sorted(revisions, key=lambda r: (r in PROTOCOL, r), reverse=True)
    lead = next((r for r in newest if r in HANDSHAKE), newest[0])
    return [lead, *(r for r in newest if r != lead)]


def tell_of_delays(options: Options, policy: RetryPolicy, tell: Callable[[str], None]) -> None:
    """Says that the server is limiting requests, and once how long a slow rate will take."""

    def tell_time(rate: float) -> None:
        requests = _REQUESTS_PER_REVISION * len(set(options.revisions) & set(PROTOCOL))
        seconds = (requests - policy.conditions.requests) / rate
        if seconds > _NOTED_SECONDS and not (options.quick or options.only):
            policy.pace.on_rate = lambda _rate: None
            tell(
                f"At {rate:.2g} requests a second, the rest takes about {seconds:.0f} s. "
                f"--deadline is {options.deadline:g} s, and the weightiest probes go first."
            )

    policy.pace.on_news, policy.pace.on_rate = tell, tell_time
    if options.rate:
        tell_time(options.rate)


class Schedule:
    """Revisions are probed in waves. All traffic of a wave is recorded before the next begins."""

    def __init__(
        self, plan: Plan, connector: Connector, new_run: Callable[[str], RevisionRun]
    ) -> None:
        self.waiting = deque(in_order(plan.options.revisions))
        self.wave: list[RevisionRun] = []
        self._plan, self._connector, self._new_run = plan, connector, new_run
        self._conditions = connector.policy.conditions
        self._led: dict[Era | None, str] = {}
        self._is_heavy = False

    def next_wave(self) -> None:
        self.wave = [self._new_run(self.waiting.popleft())]

    async def probe(self) -> None:
        """The wave's first revision shows whether the others can join it."""
        first = self.wave[0]
        await self._open(first)
        self._is_heavy |= first.connector.weight > HEAVY_BYTES
        if not (first.is_spoken and first.is_connected and self._can_overlap()):
            return await first.probe()
        self.wave += [self._new_run(self.waiting.popleft()) for _ in range(len(self.waiting))]
        is_stdio = self._connector.transport is Transport.STDIO
        most = min(self._plan.options.in_flight, (os.cpu_count() or 1) + 1)
        lanes = asyncio.Semaphore(most if is_stdio else len(self.wave))

        async def follow(run: RevisionRun) -> None:
            async with lanes:
                if run is not first:
                    await self._open(run)
                await run.probe(lambda disrupts: self._take_turn(run, disrupts and not is_stdio))
                await run.connector.close()

        async with asyncio.TaskGroup() as group:
            for run in self.wave:
                group.create_task(follow(run))
        return None

    async def _open(self, run: RevisionRun) -> None:
        await run.open()
        if run.is_spoken:
            run.lead = self._led.setdefault(run.era, run.revision)
            await run.check_up(needed=bool(self.waiting))

    def _can_overlap(self) -> bool:
        """A tool's effects, or a fixture's, would show at the other revisions."""
        traits, conditions = self._plan.traits, self._conditions
        is_single = conditions.one_at_a_time or self._plan.options.in_flight == 1
        return not (traits.runs_tools or is_single or conditions.loses_sessions or self._is_heavy)

    async def _take_turn(self, run: RevisionRun, disrupts: bool) -> None:
        """Scarce requests go to the newest revisions. What may break a server goes last."""

        def may_go() -> bool:
            if self._conditions.is_rate_limited or self._plan.options.rate:
                ahead = self.wave[: self.wave.index(run)]
                return run.revision in MODERN or all(other.is_done for other in ahead)
            return not disrupts or all(other.only_disrupts for other in self.wave)

        while not may_go():
            await asyncio.sleep(0.01)
