"""HTTP as both HTTP transports need it: a limit on requests in flight, redirects and reads."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import httpx

from mcpprobe.auth.credentials import Tls
from mcpprobe.transports.base import TrafficLog
from mcpprobe.transports.network import explain, tls_context
from mcpprobe.transports.slots import Slots
from mcpprobe.version import __version__
from mcpprobe.wire.events import Failed, ResponseBody, ResponseEnd, ResponseStart
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.frames import Frame

_MOST_REDIRECTS = 5


class BlockedUrl(Exception):
    """The message says what is wrong with the URL."""

    advice = ""


def addressing(url: str, *headers: Mapping[str, str]) -> dict[str, Any]:
    """The fields of an exchange that say where it goes. Of two headers, the later stands."""
    own = {"User-Agent": f"mcpprobe/{__version__}", "Accept-Encoding": "identity"}
    pairs = {name.lower(): (name, value) for h in (own, *headers) for name, value in h.items()}
    return {"url": url, "sent_headers": dict(pairs.values())}


class HttpClient:
    """The HTTP client of one origin. It sends nothing outside it."""

    def __init__(
        self,
        url: str,
        proxy: str | None,
        slots: int,
        tls: Tls | None = None,
        look_up: Callable[[], Awaitable[Sequence[str]]] | None = None,
    ) -> None:
        """At most `slots` requests await their headers at once.

        `look_up` stands in for DNS, and is asked once, so a second answer cannot change its first.
        """
        self.url, self.proxy = url, proxy
        self.peers: set[str] = set()  # the addresses that have answered
        self.is_apart = False
        self._look_up = look_up
        self._addresses: Sequence[str] = ()
        self._slots = Slots(slots)
        self._origin = _origin(httpx.URL(url))
        # Not an httpx client, whose cookies, redirects and log of URLs are all unwanted here.
        self._new_pool = partial(
            httpx.AsyncHTTPTransport,
            verify=tls_context(self._origin[0], tls),
            proxy=proxy,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=2 * slots + 4),
        )
        self._pool = self._new_pool()

    def apart(self) -> "HttpClient":
        """The same origin over TCP connections that nothing has used. Close it too."""
        other = copy.copy(self)
        other._pool, other.is_apart = self._new_pool(), True
        return other

    async def use_one_connection(self) -> None:
        """From now on one request at a time. The connections that were kept are closed."""
        self._slots = Slots(1)
        earlier, self._pool = self._pool, self._new_pool()
        await earlier.aclose()

    def resolve(self, base: str, reference: str) -> str | None:
        """The URL that a server named, or None when it lies outside the origin."""
        try:
            url = httpx.URL(base).join(reference)
        except (httpx.InvalidURL, ValueError):
            return None
        return str(url) if _origin(url) == self._origin and not url.userinfo else None

    async def send(self, log: TrafficLog, exchange: Exchange) -> httpx.Response | None:
        """Send the request and read the reply's headers. None when the exchange failed."""
        patience = min(exchange.request.patience or exchange.timeout, exchange.timeout)
        async with self._slots.taken():
            log.begin(exchange, log.now())
            try:
                async with asyncio.timeout(patience):
                    return await self._follow(log, exchange)
            except TimeoutError:
                exchange.time_out(patience)
            except BlockedUrl as blocked:
                exchange.fail(Failure.BLOCKED, str(blocked), blocked.advice)
            except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
                exchange.fail(*explain(error))
        return None

    async def read(
        self,
        log: TrafficLog,
        exchange: Exchange,
        response: httpx.Response,
        take: Callable[[Frame], bool],
    ) -> None:
        """Give each frame of the body to `take`, until the body ends or `take` returns False."""
        try:
            async for chunk in response.aiter_raw():
                frames = log.read(exchange, ResponseBody(log.now(), chunk))
                if not all(map(take, frames)) or exchange.failure is Failure.LIMIT:
                    return
                await asyncio.sleep(0)  # a body that never pauses must not starve the timers
            all(map(take, log.read(exchange, ResponseEnd(log.now(), whole=True))))
        except (httpx.HTTPError, OSError):
            log.read(exchange, Failed(Failure.CLOSED, "the reply broke off"))
        finally:
            await response.aclose()
            log.changed()

    async def fetch(self, log: TrafficLog, exchange: Exchange) -> None:
        """Send a request that is not MCP's, and read all of the reply within its timeout."""
        response = await self.send(log, exchange)
        if response and exchange.is_stream:
            await response.aclose()
        elif response:
            try:
                async with asyncio.timeout(exchange.timeout - log.age(exchange)):
                    await self.read(
                        log, exchange, response, lambda f: log.add(exchange, f, log.now())
                    )
            except TimeoutError:
                exchange.time_out(exchange.timeout)
        exchange.stop_clock(log.now())

    async def close(self) -> None:
        await self._pool.aclose()

    async def _transmit(self, request: httpx.Request) -> httpx.Response:
        url = request.url  # its Host header is already made
        if self._look_up and not self._addresses:
            self._addresses = await self._look_up()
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
        request.url = url
        return response

    async def _follow(self, log: TrafficLog, exchange: Exchange) -> httpx.Response | None:
        url = exchange.url or self.url
        headers = [(k.encode(), v.encode("latin-1")) for k, v in exchange.sent_headers.items()]
        while True:
            verb, body = exchange.request.verb, exchange.body or None
            request = httpx.Request(verb, url, headers=headers, content=body)
            response = await self._transmit(request)
            response.request = request
            log.read(exchange, ResponseStart(response.status_code, response.headers.raw))
            location = exchange.header("location")
            if location is None or not 300 <= response.status_code < 400:
                return response
            await response.aclose()
            exchange.redirect(location)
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
