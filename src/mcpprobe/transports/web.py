"""HTTP as both HTTP transports need it: politeness, redirects and bounded reads."""

import asyncio
import copy
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import httpx

from mcpprobe import __version__
from mcpprobe.auth.credentials import Tls, withheld
from mcpprobe.transports.log import Log
from mcpprobe.transports.network import explain, tls_context
from mcpprobe.transports.zones import Zone, addresses_of, zone_of
from mcpprobe.wire.body import BodyParser, Inflater
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.frames import Frame
from mcpprobe.wire.request import AUTO, Bearer
from mcpprobe.wire.sse import EventParser

_MOST_REDIRECTS = 5
_ON_LOOPBACK = (
    "its host name leads to a loopback or link-local address, and --allow-loopback is not given",
    "Add that flag if the listing is your own.",
)


class Web:
    """The HTTP client of one target. It sends nothing outside that target's origin."""

    def __init__(
        self,
        log: Log,
        url: str,
        credentials: Mapping[str, str],
        proxy: str | None,
        slots: int,
        tls: Tls | None = None,
        addresses: Sequence[str] = (),
    ) -> None:
        """At most `slots` requests await their headers at once. `addresses` stand in for DNS."""
        self.peers: set[str] = set()  # the addresses that have answered
        self._addresses = addresses
        self.off_loopback = False
        self.url, self.proxy = url, proxy
        self._log, self._credentials = log, credentials
        self._slots = asyncio.Semaphore(slots)
        self._origin = _origin(httpx.URL(url))
        # Not an httpx client, whose cookies, redirects and log of URLs are all unwanted here.
        self._new_pool = partial(
            httpx.AsyncHTTPTransport,
            verify=tls_context(self._origin[0], tls),
            proxy=proxy,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=8),
        )
        self._pool = self._new_pool()

    def apart(self) -> "Web":
        """The same target over TCP connections that nothing has used. Close it too."""
        other = copy.copy(self)
        other._pool = self._new_pool()
        return other

    def anonymous(self, log: Log) -> "Web":
        """The same connections, without the credentials and into another log. Do not close it."""
        other = copy.copy(self)
        other._log, other._credentials = log, {}
        return other

    def resolve(self, base: str, reference: str) -> str | None:
        """The URL that a server named, or None when it lies outside the target's origin."""
        try:
            url = httpx.URL(base).join(reference)
        except (httpx.InvalidURL, ValueError):
            return None
        return str(url) if _origin(url) == self._origin and not url.userinfo else None

    async def send(self, exchange: Exchange) -> httpx.Response | None:
        """Send the request and read the reply's headers. None when the exchange failed."""
        own = {"User-Agent": f"mcpprobe/{__version__}", "Accept-Encoding": "identity"}
        fields = {**own, **self._identity(exchange.bearer), **exchange.sent_headers}
        exchange.sent_headers = dict({k.lower(): (k, v) for k, v in fields.items()}.values())
        exchange.url = exchange.url or self.url
        patience = min(exchange.request.patience or exchange.timeout, exchange.timeout)
        async with self._slots:
            self._log.begin(exchange)
            try:
                async with asyncio.timeout(patience):
                    if self.off_loopback and not await self._pin_off_loopback():
                        exchange.fail(Failure.BARRED, *_ON_LOOPBACK)
                        return None
                    return await self._follow(exchange, exchange.url)
            except TimeoutError:
                exchange.time_out(patience)
            except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
                exchange.fail(*explain(error))
        return None

    async def read(
        self, exchange: Exchange, response: httpx.Response, take: Callable[[Frame], bool]
    ) -> None:
        """Give each frame of the body to `take`, until the body ends or `take` returns False."""
        parser = EventParser() if exchange.is_stream else BodyParser()
        inflater = Inflater(exchange.header("content-encoding") or "")
        try:
            async for chunk in response.aiter_raw():
                for piece in inflater.pieces(chunk):
                    if not all(map(take, parser.feed(piece))):
                        return
                    await asyncio.sleep(0)  # a body that never pauses must not starve the timers
            exchange.ended = all(map(take, parser.finish()))
        except zlib.error:
            if not exchange.answered:
                exchange.fail(Failure.CLOSED, "the reply's Content-Encoding could not be undone")
        except (httpx.HTTPError, OSError):
            if not exchange.answered:
                exchange.fail(Failure.CLOSED, "the reply broke off")
        finally:
            await response.aclose()
            self._log.changed()

    async def fetch(self, exchange: Exchange) -> None:
        """Send a request that is not MCP's, and read all of the reply within its timeout."""
        response = await self.send(exchange)
        if response and exchange.is_stream:
            await response.aclose()
        elif response:
            try:
                async with asyncio.timeout(exchange.timeout - self._log.age(exchange)):
                    await self.read(exchange, response, partial(self._log.attach, exchange))
            except TimeoutError:
                exchange.time_out(exchange.timeout)
        self._log.stop_clock(exchange)

    async def close(self) -> None:
        await self._pool.aclose()

    async def _pin_off_loopback(self) -> bool:
        """The connection goes to these very addresses, so a second lookup cannot change them."""
        addresses = self._addresses or await addresses_of(httpx.URL(self.url).raw_host.decode())
        self._addresses = addresses
        return max(map(zone_of, addresses)) < Zone.LOOPBACK

    def _identity(self, bearer: Bearer) -> Mapping[str, str]:
        if bearer is AUTO:
            return self._credentials
        token = {"Authorization": f"Bearer {bearer}"} if isinstance(bearer, str) else {}
        return withheld(self._credentials) | token

    async def _transmit(self, request: httpx.Request) -> httpx.Response:
        url = request.url  # its Host header is already made
        if self._addresses:
            request.extensions["sni_hostname"] = url.raw_host.decode("ascii")
            for address in self._addresses[:-1]:
                request.url = url.copy_with(host=address)
                with suppress(httpx.ConnectError):
                    return await self._pool.handle_async_request(request)
            request.url = url.copy_with(host=self._addresses[-1])
        response = await self._pool.handle_async_request(request)
        if not (self.proxy or self.peers) and (stream := response.extensions.get("network_stream")):
            with suppress(OSError, TypeError):  # it may be closed already
                self.peers.add(stream.get_extra_info("server_addr")[0])
        return response

    async def _follow(self, exchange: Exchange, url: str) -> httpx.Response | None:
        headers = [(k.encode(), v.encode("latin-1")) for k, v in exchange.sent_headers.items()]
        while True:
            verb, body = exchange.request.verb, exchange.body or None
            request = httpx.Request(verb, url, headers=headers, content=body)
            response = await self._transmit(request)
            response.request = request
            exchange.status = response.status_code
            exchange.headers = [(k.decode(), v.decode("latin-1")) for k, v in response.headers.raw]
            location = exchange.header("location")
            if location is None or not 300 <= exchange.status < 400:
                return response
            await response.aclose()
            exchange.redirects.append((exchange.status, location))
            destination = self.resolve(url, location)
            if destination is None:
                why = "to another origin"
            elif exchange.status not in (307, 308):
                why = "that does not keep the method and body"
            elif len(exchange.redirects) > _MOST_REDIRECTS:
                why = "in a chain that does not end"
            else:
                url = destination
                continue
            exchange.fail(
                Failure.REDIRECT,
                f"HTTP {exchange.status}, a redirect {why}, was not followed",
                "If that is the MCP endpoint, probe it directly.",
            )
            return None


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port
