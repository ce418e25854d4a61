"""A connection that outlives its links: it reopens when broken, and gives up on a dead server."""

import asyncio
from dataclasses import replace

from mcpprobe.engine.dialer import Dialer
from mcpprobe.engine.link import Link
from mcpprobe.probes.kit.connection import Lost, declares
from mcpprobe.probes.kit.expect import describe
from mcpprobe.probes.steps.listing import KINDS
from mcpprobe.spec.revisions import Era
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.request import AUTO, Dialect
from mcpprobe.wire.values import as_object

# Requests in a row that may go unserved, by a server that is otherwise alive, before giving up.
_MOST_STALLS = 10


class Line:
    opening: Exchange  # the first link's

    def __init__(
        self,
        dialer: Dialer,
        dialect: Dialect,
        revision: str,
        *,
        greet: bool = True,
        confirm: bool = True,
        alongside: bool = False,
    ) -> None:
        """Each of its links is opened in the same way, so that a retry meets the same state."""
        self.dialect = dialect
        self._dialer, self._revision = dialer, revision
        self._greet, self._confirm, self._alongside = greet, greet and confirm, alongside
        self._link: Link | None = None
        self._lock = asyncio.Lock()
        self._suspect = False  # the next link has to prove that it works
        self._stalls = 0
        self._dead: Lost | None = None

    @property
    def link(self) -> Link | None:
        """The latest link, working or not."""
        return self._link

    async def open(self, probe: str) -> Link:
        first = self._link is None
        link = self._link = await self._dialer.connect(
            self.dialect, self._revision, probe, greet=self._greet, alongside=self._alongside
        )
        if first:
            self.opening = link.opening
        agreed = link.opening.result.get("protocolVersion", self._revision) == self._revision
        has_handshake = self.dialect.era is Era.HANDSHAKE and link.opening.is_result
        if self._confirm and has_handshake and agreed:
            confirmation = await link.confirm(probe)
            if confirmation.busy or confirmation.gated:
                # The server may rightly refuse whatever follows, so nothing is to be judged by it.
                self._dead = Lost.of(confirmation)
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
        cut_off = exchange.failure is Failure.CLOSED and link.channel.shared
        if link is self._link and (stalled or cut_off or exchange.session_expired):
            self._suspect = True
        if stalled:
            self._stalls += 1
        elif exchange.response:
            self._stalls = 0

    async def check(self, probe: str) -> None:
        """After a disruptive probe: if it broke the stream, let no later probe take the blame."""
        link = self._link
        if link and link.usable and link.channel.shared and not (self._suspect or self._dead):
            reply = await link.perform(self.dialect.heartbeat(), probe)
            self._suspect = reply.failure is not None

    async def close(self) -> None:
        if self._link:
            await self._link.close()

    async def _reopen(self, probe: str) -> None:
        suspect, self._suspect = self._suspect, False
        if self._stalls >= _MOST_STALLS:
            self._dead = Lost("dead", f"the server left {_MOST_STALLS} requests in a row unserved")
            return
        failed = await self._try_new_link(probe, suspect)
        if failed and failed.method == "ping" and (pulse := self._other_pulse()):
            self.dialect = replace(self.dialect, pulse=pulse)
            failed = await self._try_new_link(probe, suspect)
        if failed is None or self._dead:
            return
        how = "" if failed.failure is Failure.LIMIT else "the server stopped answering: "
        self._dead = Lost("dead", how + describe(failed), failed)
        # A server may fail only for a client that has capabilities, or for a stranger.
        if not self.dialect.capabilities and self.dialect.bearer is AUTO:
            self._dialer.health.give_up(self.dialect.era, failed)

    async def _try_new_link(self, probe: str, prove: bool) -> Exchange | None:
        """The exchange that shows that it does not work, if any."""
        if self._link and self._link.channel.shared:
            await self._link.close()  # on HTTP, other probes may still be using the old session
        link = await self.open(probe)
        refused = self._greet and self.dialect.era is Era.HANDSHAKE and not link.opening.is_result
        if refused or _unserved(link.opening):
            return link.opening
        if not (prove and self._confirm and self.dialect.era is Era.HANDSHAKE) or self._dead:
            return None
        proof = await self._dialer.retries.run(
            lambda: link.perform(self.dialect.heartbeat(), probe)
        )
        return proof if _unserved(proof) else None

    def _other_pulse(self) -> str | None:
        """A server that ignores `ping`, or dies of it, may still serve what it declares."""
        capabilities = as_object(self.opening.result.get("capabilities"))
        return next((f"{kind}/list" for kind in KINDS if declares(capabilities, kind)), None)


def _unserved(exchange: Exchange) -> bool:
    return exchange.failure is not None or exchange.busy or exchange.session_expired
