"""Requests to URLs that a server named. They never carry the target's credentials."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from weakref import WeakValueDictionary

import httpx

from mcpprobe.auth.credentials import Tls
from mcpprobe.auth.urls import origin_of
from mcpprobe.targets.target import is_loopback
from mcpprobe.transports.log import Log
from mcpprobe.transports.network import explain, proxy_for
from mcpprobe.transports.web import Web
from mcpprobe.transports.zones import Zone, addresses_of, zone_of
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.request import Request

# The targets of a sweep may all name one authorization server. By event loop and host.
_TURNS: "WeakValueDictionary[tuple[object, bytes], asyncio.Semaphore]" = WeakValueDictionary()


class Barred(Exception):
    """The message says what is wrong with the URL."""


class Outside:
    def __init__(self, target: Web, tls: Tls, timeout: float, issuer: str | None) -> None:
        """`issuer` was named by the user, and so may be at any address."""
        self._target, self._tls, self._timeout = target, tls, timeout
        self._origin, self._issuer = origin_of(target.url), issuer and origin_of(issuer)
        self._webs: dict[str, Web] = {}  # by origin

    async def request(
        self, log: Log, verb: str, url: str, headers: Mapping[str, str] = {}, body: bytes = b""
    ) -> Exchange:
        """One with a body may hold a secret, and so needs TLS even on the target's origin."""
        fields = {"Accept": "application/json", **headers}
        request = Request(verb=verb, off_revision=True)
        exchange = Exchange(request, body, url, fields, timeout=self._timeout)
        try:
            async with asyncio.timeout(self._timeout):
                web = (await self._web_for(url, confidential=bool(body))).anonymous(log)
        except Barred as barred:
            exchange.fail(Failure.BARRED, f"mcpprobe does not contact a URL that {barred}")
        except TimeoutError:
            exchange.time_out(self._timeout)
        except OSError as error:
            exchange.fail(*explain(error))
        else:
            host = (asyncio.get_running_loop(), httpx.URL(url).raw_host)
            async with _TURNS.setdefault(host, asyncio.Semaphore(limits.HOST_SLOTS)):
                await web.fetch(exchange)
        return exchange

    async def objection(self, url: str) -> str | None:
        """Why the user's browser is not to be sent there, if there is a reason."""
        try:
            await self._web_for(url, confidential=True)
        except Barred as barred:
            return str(barred)
        except OSError:
            return "has a host name that does not resolve"
        return None

    async def close(self) -> None:
        while self._webs:
            await self._webs.popitem()[1].close()

    async def _web_for(self, url: str, confidential: bool) -> Web:
        try:
            parsed, origin = httpx.URL(url), origin_of(url)
            host = parsed.raw_host.decode("ascii")
            host.encode("idna")  # as the resolver will
        except (httpx.InvalidURL, ValueError):
            origin = None
        if origin is None or not host:
            raise Barred("is not a valid http or https URL")
        if parsed.userinfo:
            raise Barred("has a user name or password in it")
        plain = parsed.scheme == "http" and not is_loopback(host)
        if plain and (confidential or origin != self._origin):
            raise Barred("uses plain http off loopback")
        if origin == self._origin:
            return self._target
        if origin not in self._webs:
            proxy, by_user = None if is_loopback(host) else proxy_for(url), origin == self._issuer
            addresses = [] if by_user else await self._vetted(host, parsed.scheme, bool(proxy))
            tls = self._tls if by_user else replace(self._tls, client_cert=None, client_key=None)
            self._webs[origin] = Web(Log(), url, {}, proxy, 1, tls, [] if proxy else addresses)
        return self._webs[origin]

    async def _vetted(self, host: str, scheme: str, proxied: bool) -> list[str]:
        """The connection goes to these very addresses, so a second lookup cannot change them."""
        try:
            addresses = await addresses_of(host)
        except OSError:
            if not proxied:
                raise
            return []  # only the proxy can resolve it
        zone = max(map(zone_of, addresses))
        if zone is Zone.LINK_LOCAL:
            raise Barred("leads to a link-local address")
        if zone is not Zone.PUBLIC and zone > await self._own_zone():
            raise Barred(f"leads to a {zone.name.lower()} address when the target does not")
        if scheme == "http" and min(map(zone_of, addresses)) is not Zone.LOOPBACK:
            raise Barred("uses plain http off loopback")
        return addresses

    async def _own_zone(self) -> Zone:
        """A stranger's name that resolves to this machine gains nothing by that."""
        host = httpx.URL(self._target.url).raw_host.decode("ascii")
        if is_loopback(host):
            return Zone.LOOPBACK
        try:
            return min(
                Zone.PRIVATE, *map(zone_of, [*await addresses_of(host), *self._target.peers])
            )
        except OSError:
            return Zone.PUBLIC
