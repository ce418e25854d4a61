"""Opens sessions with one target, finds its transport, and closes whatever is left."""

import asyncio
import copy
import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from mcpprobe.auth.token_provider import TokenProvider
from mcpprobe.auth.urls import origin_of
from mcpprobe.session.policy import RetryPolicy
from mcpprobe.session.session import Handshake, Services, Session, finish_all
from mcpprobe.spec import names
from mcpprobe.spec.revisions import HANDSHAKE, Era
from mcpprobe.spec.terms import Transport
from mcpprobe.transports.base import BaseTransport, TrafficLog
from mcpprobe.transports.http_client import HttpClient
from mcpprobe.transports.http_sse import HttpSseTransport
from mcpprobe.transports.ssrf import GuardedClient
from mcpprobe.transports.stdio import StdioCommand, StdioTransport
from mcpprobe.transports.streamable_http import StreamableHttpTransport
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.request import AUTO, ProtocolContext, Request
from mcpprobe.wire.values import Object

# How long a stream that might be HTTP+SSE gets to announce its endpoint.
_SNIFF_SECONDS = 3.0
# A heavier handshake is asked for again in a later revision, and not held in memory until then.
_HANDSHAKE_BYTES = 2**20

_Make = Callable[[TrafficLog, int, ProtocolContext], BaseTransport]


@dataclass(frozen=True)
class HttpEndpoint:
    client: HttpClient
    guarded: GuardedClient  # for the URLs that the server names
    transport: Transport | None  # None: find out


@dataclass
class _Known:
    """What is found out once for all revisions."""

    transport: Transport | None
    handshakes: dict[tuple[Era, str], Exchange] = field(default_factory=dict)
    fetched: dict[tuple[str, str], Exchange] = field(default_factory=dict)
    asking: defaultdict[tuple[object, str], asyncio.Lock] = field(
        default_factory=lambda: defaultdict(asyncio.Lock)
    )


class Connector:
    def __init__(
        self,
        endpoint: HttpEndpoint | StdioCommand,
        tokens: TokenProvider,
        policy: RetryPolicy,
        answer: Object | None = None,
    ) -> None:
        self._log = TrafficLog()
        self._endpoint, self.policy = endpoint, policy
        self._services = Services(self._log, policy, tokens, answer, self._remember)
        is_http = isinstance(endpoint, HttpEndpoint)
        self._known = _Known(self._http.transport if is_http else Transport.STDIO)
        self._sessions: list[Session] = []
        self._extra_clients: list[HttpClient] = []
        self._numbers = itertools.count(1)

    def branch(self) -> "Connector":
        """For one revision: the same target, with sessions and traffic of its own."""
        branch = copy.copy(self)
        branch._log, branch._sessions, branch._extra_clients = TrafficLog(), [], []
        branch._services = replace(self._services, log=branch._log, open_circuits={})
        return branch

    @property
    def weight(self) -> int:
        """About how many bytes of memory its traffic takes."""
        return self._log.weight

    @property
    def proxy(self) -> str | None:
        return self._http.client.proxy if isinstance(self._endpoint, HttpEndpoint) else None

    @property
    def url(self) -> str:
        return self._http.client.url

    @property
    def transport(self) -> Transport:
        return self._known.transport or Transport.HTTP

    @property
    def exchanges(self) -> list[Exchange]:
        """Of this revision so far."""
        return self._log.exchanges

    def replaces_sessions(self, era: Era) -> bool:
        """Whether a new session or process ends the others."""
        is_single = self.policy.conditions.one_at_a_time and era is Era.HANDSHAKE
        return is_single or self.transport is Transport.STDIO

    async def use_one_connection(self) -> None:
        await self._http.client.use_one_connection()

    def session(
        self,
        protocol: ProtocolContext,
        revision: str | None,
        handshake: Handshake = Handshake.FULL,
        alongside: bool = False,
        make: _Make | None = None,
    ) -> Session:
        """It connects on first use, which may end the others, unless it is `alongside`."""

        async def new_transport(protocol: ProtocolContext) -> BaseTransport:
            if self.replaces_sessions(protocol.era) and not alongside:
                await finish_all(session.disconnect() for session in self._sessions)
            return (make or self._maker(alongside))(self._log, next(self._numbers), protocol)

        def remember(protocol: ProtocolContext, opening: Exchange) -> None:
            if opening.is_result or not alongside:  # or the other one may be why it failed
                self._remember(protocol, opening)

        services = replace(self._services, on_handshake=remember)
        self._sessions.append(Session(services, new_transport, protocol, revision, handshake))
        return self._sessions[-1]

    async def open(self, session: Session, probe: str | None) -> Exchange:
        """Connect a session now. The first to be opened settles which HTTP transport it is."""
        opening = await session.open(probe)
        if self._known.transport is None and session.protocol.bearer is AUTO:
            self._known.transport = Transport.HTTP
            if _rejects_posts(opening) and await self._is_http_sse(session, probe):
                opening.mark(revision=None)
                self._known.transport = Transport.SSE
                self._known.handshakes.clear()
                return await session.open(probe)
        return opening

    async def open_main(self, session: Session, probe: str | None) -> None:
        """Whoever wants the same handshake meanwhile waits for this one."""
        async with self._known.asking[session.protocol.era, session.protocol.version]:
            await self.open(session, probe)

    async def handshake(
        self, era: Era, version: str, probe: str | None, alongside: bool = False
    ) -> Exchange:
        """How the server answers an opening request for `version`. An answer is asked for once."""
        async with self._known.asking[era, version]:
            opening = self._known.handshakes.get((era, version))
            if opening is None or opening.overloaded or self.policy.overload.is_learnt(opening):
                protocol = ProtocolContext(era, version, {})
                session = self.session(protocol, None, Handshake.INITIALIZE, alongside)
                opening = await self.open(session, probe)
                if alongside and opening.response:
                    session.leave()  # the others need not wait for it to exit
                else:
                    await session.disconnect()
                is_doubtful = opening.failure is Failure.CLOSED and opening.url is not None
                if not (opening.response is None and (alongside or opening.busy or is_doubtful)):
                    self._known.handshakes[era, version] = opening
            return opening

    async def peek(
        self, url: str, protocol: ProtocolContext, request: Request, probe: str | None
    ) -> Exchange:
        """One HTTP request to a URL of the target's origin, outside any connection."""
        make = partial(StreamableHttpTransport, client=self._http.client, url=url)
        session = self.session(protocol, None, Handshake.NONE, make=make)
        reply = await session.send_once(request, probe, _SNIFF_SECONDS)
        await session.disconnect()
        return reply

    async def fetch(self, url: str, probe: str | None = None, verb: str = "GET") -> Exchange:
        """A request without credentials or body, once a run, to a URL that a server named."""
        async with self._known.asking[verb, url]:
            if (verb, url) not in self._known.fetched:
                is_own = origin_of(url) == origin_of(self.url)
                pace = self.policy.pace_at(None if is_own else origin_of(url))
                await pace.wait_for_turn()
                form = (
                    {"Content-Type": "application/x-www-form-urlencoded"} if verb == "POST" else {}
                )
                reply = await self._http.guarded.request(
                    verb, url, form, log=self._log, probe=probe
                )
                self._known.fetched[verb, url] = reply
                if reply.busy:
                    pace.honour_retry_after(reply)
        return self._known.fetched[verb, url]

    async def end_revision(self) -> list[Exchange]:
        """Close every session, and hand over the revision's traffic."""
        await self.close()
        self._services.open_circuits.clear()
        self._known.handshakes = {
            key: opening
            for key, opening in self._known.handshakes.items()
            if sum(frame.weight for frame in opening.frames) < _HANDSHAKE_BYTES
        }
        return self._log.drain()

    async def close(self) -> None:
        try:
            await finish_all(session.disconnect() for session in self._sessions)
        finally:
            self._sessions.clear()
            while self._extra_clients:
                await self._extra_clients.pop().close()

    @property
    def _http(self) -> HttpEndpoint:
        assert isinstance(self._endpoint, HttpEndpoint)
        return self._endpoint

    def _maker(self, apart: bool) -> _Make:
        if isinstance(self._endpoint, StdioCommand):
            return partial(StdioTransport, command=self._endpoint)
        client = self._endpoint.client
        if apart:
            self._extra_clients.append(client := client.apart())
        if self._known.transport is Transport.SSE:
            return partial(HttpSseTransport, client=client)
        return partial(StreamableHttpTransport, client=client)

    def _remember(self, protocol: ProtocolContext, opening: Exchange) -> None:
        if opening.response is None:
            # The server may have gone since it answered in the other era, so that proves nothing.
            self._known.handshakes = {
                k: v for k, v in self._known.handshakes.items() if k[0] is protocol.era
            }
        is_passing = opening.busy or (opening.failure is Failure.CLOSED and opening.url)
        if not (protocol.capabilities or is_passing):
            self._known.handshakes.setdefault((protocol.era, protocol.version), opening)

    async def _is_http_sse(self, session: Session, probe: str | None) -> bool:
        """The specification's fallback: when POSTing `initialize` fails, try GET."""
        await session.disconnect()
        if session.protocol.era is Era.MODERN and not _rejects_posts(
            await self.handshake(Era.HANDSHAKE, HANDSHAKE[-1], probe)
        ):
            return False
        make = partial(HttpSseTransport, client=self._http.client)
        trial = self.session(session.protocol, None, Handshake.NONE, make=make)
        stream = await trial.open(probe, _SNIFF_SECONDS)
        await trial.disconnect()
        return stream.endpoint is not None or stream.gated


def _rejects_posts(opening: Exchange) -> bool:
    is_modern = opening.code in names.MODERN_CODES
    return opening.endpoint is not None or (opening.status in (400, 404, 405) and not is_modern)
