"""Opens connections to one target, finds its transport, and closes whatever is left."""

import asyncio
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mcpprobe.auth.urls import origin_of
from mcpprobe.engine.access import Access
from mcpprobe.engine.health import Health
from mcpprobe.engine.link import Link
from mcpprobe.engine.plan import Plan
from mcpprobe.engine.retries import Retries
from mcpprobe.spec import names
from mcpprobe.spec.revisions import HANDSHAKE, Era
from mcpprobe.spec.terms import Transport
from mcpprobe.transports.channel import Channel
from mcpprobe.transports.log import Log
from mcpprobe.transports.network import proxy_for
from mcpprobe.transports.old_sse import OldSseChannel
from mcpprobe.transports.stdio import StdioChannel
from mcpprobe.transports.streamable import StreamableChannel
from mcpprobe.transports.web import Web
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import AUTO, Dialect, Request

if TYPE_CHECKING:
    from mcpprobe.transports.outside import Outside

# How long a stream that might be HTTP+SSE gets to announce its endpoint.
_SNIFF_SECONDS = 3.0
# A heavier greeting is asked for again in a later revision, and not held in memory until then.
_GREETING_BYTES = 2**20


class Dialer:
    def __init__(self, plan: Plan, address: str | Sequence[str]) -> None:
        """`address` is a URL or a command."""
        self.log = Log()
        self.health = Health(plan.options)
        self.access = Access(plan, self)
        self.retries = Retries(self.health, plan.options.deadline, self.access.recover)
        self._plan, self._address = plan, address
        self._transport = plan.transport
        self._links: list[Link] = []
        self._numbers = itertools.count(1)
        self._greetings: dict[tuple[Era, str], Exchange] = {}
        self._fetched: dict[tuple[str, str], Exchange] = {}
        self._outside: Outside | None = None
        self.web: Web | None = None
        self._other_webs: list[Web] = []
        if isinstance(address, str):
            proxy = None if plan.target.fixture else proxy_for(address)
            slots, tls = plan.options.slots, plan.credentials.tls
            self.web = Web(self.log, address, self.access.headers, proxy, slots, tls)
            self.web.off_loopback = plan.options.off_loopback and not proxy

    @property
    def url(self) -> str:
        assert self.web is not None
        return self.web.url

    @property
    def outside(self) -> "Outside":
        from mcpprobe.transports.outside import Outside

        assert self.web is not None
        if self._outside is None:
            options, credentials = self._plan.options, self._plan.credentials
            login = credentials.login
            issuer = login.issuer if login and login.issuer_named else options.issuer
            self._outside = Outside(self.web, credentials.tls, options.timeout, issuer)
        return self._outside

    @property
    def transport(self) -> Transport:
        return self._transport or Transport.HTTP

    async def connect(
        self,
        dialect: Dialect,
        revision: str | None,
        probe: str | None,
        *,
        greet: bool = True,
        alongside: bool = False,
    ) -> Link:
        """A link whose `opening` says how it went. `revision` is the one its traffic counts for."""
        if self.transport is Transport.STDIO and not alongside:
            await self.close_links()
        if hopeless := self.health.obstacle(dialect.era):
            link = self._link(dialect, revision)
            link.opening, link.channel.broken = hopeless, True
            return link
        await self.access.renew()
        link = await self._dial(dialect, revision, probe, greet, alongside)
        if dialect.bearer is not AUTO:  # how a stranger fares says nothing of the user's chances
            return link
        if self._transport is None:
            self._transport = Transport.HTTP
            if await self._is_old_sse(link, probe):
                self._transport = Transport.SSE
                self._greetings.clear()
                link = await self._dial(dialect, revision, probe, greet)
        if greet:
            self._remember(dialect, link.opening)
        return link

    async def greeting(self, era: Era, version: str, probe: str | None) -> Exchange:
        """How the server answers an opening request for `version`. It is asked only once."""
        if (era, version) not in self._greetings:
            link = await self.connect(Dialect(era, version, {}), None, probe)
            await link.close()
            self._greetings[era, version] = link.opening
        return self._greetings[era, version]

    async def peek(
        self,
        url: str,
        dialect: Dialect,
        request: Request,
        probe: str | None,
        within: float = _SNIFF_SECONDS,
    ) -> Exchange:
        """One HTTP request to a URL of the target's origin, outside any connection."""
        assert self.web is not None
        link = self._link(dialect, None, StreamableChannel(self.log, self.web, url))
        reply = await link.finish(await link.start(request, probe, within))
        await link.close()
        return reply

    async def fetch(self, url: str, probe: str | None = None, verb: str = "GET") -> Exchange:
        """A request without credentials or body, once a run, to a URL that a server named."""
        if (verb, url) not in self._fetched:
            elsewhere = None if origin_of(url) == origin_of(self.url) else origin_of(url)
            await self.retries.honour_retry_after(elsewhere)
            form = {"Content-Type": "application/x-www-form-urlencoded"} if verb == "POST" else {}
            reply = self._fetched[verb, url] = await self.outside.request(self.log, verb, url, form)
            reply.probe = probe
            self.retries.note(reply, elsewhere)
        return self._fetched[verb, url]

    async def end_revision(self) -> list[Exchange]:
        """Close every connection, and hand over the revision's traffic."""
        await self.close_links()
        self.health.next_revision()
        self._greetings = {
            key: greeting
            for key, greeting in self._greetings.items()
            if sum(frame.weight for frame in greeting.frames) < _GREETING_BYTES
        }
        return self.log.drain()

    async def close_links(self) -> None:
        """All are closed, even when a bug of ours makes one raise."""
        closings = (link.close() for link in self._links)
        outcomes = await asyncio.gather(*closings, return_exceptions=True)
        self._links.clear()
        while self._other_webs:
            await self._other_webs.pop().close()
        if crash := next(filter(None, outcomes), None):
            raise crash

    async def close(self) -> None:
        try:
            await self.close_links()
        finally:
            if self._outside:
                await self._outside.close()
            if self.web:
                await self.web.close()

    async def _dial(
        self,
        dialect: Dialect,
        revision: str | None,
        probe: str | None,
        greet: bool,
        apart: bool = False,
    ) -> Link:
        links: list[Link] = []

        async def attempt() -> Exchange:
            if links:
                await links[-1].close()
            links.append(link := self._link(dialect, revision, self._channel(apart)))
            if await link.open(probe) and greet:
                await link.greet(probe)
            return link.opening

        await self.retries.run(attempt)
        return links[-1]

    def _remember(self, dialect: Dialect, opening: Exchange) -> None:
        self.health.note_opening(dialect, opening)
        if opening.response is None:
            # The server may have gone since it answered in the other era, so that proves nothing.
            self._greetings = {k: v for k, v in self._greetings.items() if k[0] is dialect.era}
        if not dialect.capabilities:
            self._greetings.setdefault((dialect.era, dialect.version), opening)

    def _channel(self, apart: bool = False) -> Channel:
        if self.web is None:
            return StdioChannel(self.log, self._address, self._plan.env, self._plan.options.cwd)
        kind = OldSseChannel if self._transport is Transport.SSE else StreamableChannel
        if apart:
            self._other_webs.append(self.web.apart())
        return kind(self.log, self._other_webs[-1] if apart else self.web)

    def _link(self, dialect: Dialect, revision: str | None, channel: Channel | None = None) -> Link:
        channel = channel or self._channel()
        link = Link(channel, dialect, revision, next(self._numbers), self.health, self.retries)
        link.answer = self._plan.setting.answer
        self._links.append(link)
        return link

    async def _is_old_sse(self, link: Link, probe: str | None) -> bool:
        """The specification's fallback: when POSTing `initialize` fails, try GET."""
        if not self.web or not _rejects_posts(link.opening):
            return False
        await link.close()
        if link.dialect.era is Era.MODERN:
            handshake = await self.greeting(Era.HANDSHAKE, HANDSHAKE[-1], probe)
            if not _rejects_posts(handshake):
                return False
        trial = self._link(link.dialect, None, OldSseChannel(self.log, self.web))
        await trial.open(probe, _SNIFF_SECONDS)
        await trial.close()
        found = trial.opening.endpoint is not None or trial.opening.gated
        if found:
            link.opening.revision = None
        return found


def _rejects_posts(opening: Exchange) -> bool:
    is_modern = opening.code in names.MODERN_CODES
    return opening.endpoint is not None or (opening.status in (400, 404, 405) and not is_modern)
