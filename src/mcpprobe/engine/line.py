"""A connection that outlives its links: it reopens when broken, and gives up on a dead server."""

import asyncio

from mcpprobe.engine.dialer import Dialer
from mcpprobe.engine.link import Link
from mcpprobe.engine.retries import session_expired
from mcpprobe.probes.kit.connection import Lost
from mcpprobe.probes.kit.expect import describe
from mcpprobe.spec.revisions import Era
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.request import Dialect

# Reconnections in a row, with no probe's request answered in between, before giving up.
_MOST_REVIVALS = 2


class Line:
    opening: Exchange  # the first link's

    def __init__(self, dialer: Dialer, dialect: Dialect, revision: str) -> None:
        self.dialect = dialect
        self._dialer, self._revision = dialer, revision
        self._link: Link | None = None
        self._lock = asyncio.Lock()
        self._suspect = False
        self._revivals = 0
        self._dead: Lost | None = None

    @property
    def link(self) -> Link | None:
        """The latest link, working or not."""
        return self._link

    async def open(
        self, probe: str, *, greet: bool = True, confirm: bool = True, alongside: bool = False
    ) -> Link:
        first = self._link is None
        link = self._link = await self._dialer.connect(
            self.dialect, self._revision, probe, greet=greet, alongside=alongside
        )
        if first:
            self.opening = link.opening
        agreed = link.opening.result.get("protocolVersion", self._revision) == self._revision
        if link.opening.is_result and agreed and confirm:
            await link.confirm(probe)
        return link

    async def ready(self, probe: str) -> Link:
        """A working link. Raises Lost when there can be none."""
        async with self._lock:
            if self._dead is None and (self._suspect or not (self._link and self._link.usable)):
                await self._reopen(probe)
            if self._dead or self._link is None:
                raise self._dead or AssertionError
            return self._link

    def note(self, link: Link, exchange: Exchange) -> None:
        """Learn from how a probe's request went."""
        stalled = exchange.failure in (Failure.TIMEOUT, Failure.UNREACHABLE) or exchange.busy
        stalled &= exchange.request.patience is None
        if link is self._link and (stalled or (session_expired(exchange) and exchange.ids)):
            self._suspect = True
        elif exchange.response:
            self._revivals = 0

    async def check(self, probe: str) -> None:
        """After a disruptive probe: if it broke the stream, let no later probe take the blame."""
        link = self._link
        if link and link.usable and link.channel.shared and not self._suspect:
            self._suspect = (
                await link.perform(self.dialect.heartbeat(), probe)
            ).failure is not None

    async def close(self) -> None:
        if self._link:
            await self._link.close()

    async def _reopen(self, probe: str) -> None:
        suspect, self._suspect = self._suspect, False
        self._revivals += suspect
        if self._revivals > _MOST_REVIVALS:
            self._dead = Lost("dead", "the server stopped answering")
            return
        if self._link and self._link.channel.shared:
            await self._link.close()  # on HTTP, other probes may still be using the old session
        link = await self.open(probe)
        proof = link.opening
        if self.dialect.era is Era.MODERN:
            alive = proof.response is not None and not proof.busy
        else:
            alive = proof.is_result
            if alive and suspect:
                proof = await link.perform(self.dialect.heartbeat(), probe)
                alive = proof.failure is None and not proof.busy
        if not alive:
            self._dead = Lost("dead", f"the server stopped answering: {describe(proof)}", proof)
