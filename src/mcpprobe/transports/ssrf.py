"""SSRF guard: requests to URLs that a server named go only to addresses that it may name."""

import asyncio
import ipaddress
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from enum import IntEnum, auto
from weakref import WeakValueDictionary

import httpx

from mcpprobe.auth.credentials import Tls
from mcpprobe.auth.urls import origin_of
from mcpprobe.targets.target import is_loopback
from mcpprobe.transports.base import TrafficLog
from mcpprobe.transports.http_client import BlockedUrl, HttpClient, addressing
from mcpprobe.transports.network import explain, proxy_for
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.request import Request

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Zone(IntEnum):
    """A server may send mcpprobe to its own zone, and to those before it."""

    PUBLIC = auto()
    PRIVATE = auto()
    LOOPBACK = auto()
    LINK_LOCAL = auto()  # where clouds keep their credentials; no server may point there


def zone_of(text: str) -> Zone:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    if address.is_loopback or address.is_unspecified:
        return Zone.LOOPBACK
    if address.is_link_local:
        return Zone.LINK_LOCAL
    site_local = isinstance(address, ipaddress.IPv6Address) and address.is_site_local
    special = address.is_multicast or address.is_reserved or site_local
    return Zone.PUBLIC if address.is_global and not special else Zone.PRIVATE


async def addresses_of(host: str) -> list[str]:
    with suppress(ValueError):
        return [str(ipaddress.ip_address(host))]
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


# The targets of a sweep may all name one authorization server. By event loop and host.
_SLOTS: "WeakValueDictionary[tuple[object, bytes], asyncio.Semaphore]" = WeakValueDictionary()


class _OnLoopback(BlockedUrl):
    advice = "Add that flag if the listing is your own."


async def addresses_off_loopback(url: str) -> list[str]:
    """For a target from a listing of public servers."""
    addresses = await addresses_of(httpx.URL(url).raw_host.decode("ascii"))
    if max(map(zone_of, addresses)) >= Zone.LOOPBACK:
        raise _OnLoopback(
            "its host name leads to a loopback or link-local address, "
            "and --allow-loopback is not given"
        )
    return addresses


class GuardedClient:
    """Its requests never carry the target's credentials."""

    def __init__(self, target: HttpClient, tls: Tls, timeout: float, issuer: str | None) -> None:
        """`issuer` was named by the user, and so may be at any address."""
        self._target, self._tls, self._timeout = target, tls, timeout
        self._origin, self._issuer = origin_of(target.url), issuer and origin_of(issuer)
        self._clients: dict[str, HttpClient] = {}  # by origin

    async def request(
        self,
        verb: str,
        url: str,
        headers: Mapping[str, str] = {},
        body: bytes = b"",
        log: TrafficLog | None = None,
        probe: str | None = None,
    ) -> Exchange:
        """One with a body may hold a secret, and so needs TLS even on the target's origin.

        Without a `log`, the exchange stays out of the evidence.
        """
        where = addressing(url, {"Accept": "application/json"}, headers)
        request = Request(verb=verb, off_revision=True)
        exchange = Exchange(request, body, probe=probe, timeout=self._timeout, **where)
        try:
            async with asyncio.timeout(self._timeout):
                client = await self._client_for(url, confidential=bool(body))
        except BlockedUrl as blocked:
            exchange.fail(Failure.BLOCKED, f"mcpprobe does not contact a URL that {blocked}")
        except TimeoutError:
            exchange.time_out(self._timeout)
        except OSError as error:
            exchange.fail(*explain(error))
        else:
            host = (asyncio.get_running_loop(), httpx.URL(url).raw_host)
            async with _SLOTS.setdefault(host, asyncio.Semaphore(limits.HOST_SLOTS)):
                await client.fetch(log or TrafficLog(), exchange)
        return exchange

    async def objection(self, url: str) -> str | None:
        """Why the user's browser is not to be sent there, if there is a reason."""
        try:
            await self._client_for(url, confidential=True)
        except BlockedUrl as blocked:
            return str(blocked)
        except OSError:
            return "has a host name that does not resolve"
        return None

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()

    async def _client_for(self, url: str, confidential: bool) -> HttpClient:
        try:
            parsed, origin = httpx.URL(url), origin_of(url)
            host = parsed.raw_host.decode("ascii")
            host.encode("idna")  # as the resolver will
        except (httpx.InvalidURL, ValueError):
            origin = None
        if origin is None or not host:
            raise BlockedUrl("is not a valid http or https URL")
        if parsed.userinfo:
            raise BlockedUrl("has a user name or password in it")
        plain = parsed.scheme == "http" and not is_loopback(host)
        if plain and (confidential or origin != self._origin):
            raise BlockedUrl("uses plain http off loopback")
        if origin == self._origin:
            return self._target
        if origin not in self._clients:
            proxy, by_user = None if is_loopback(host) else proxy_for(url), origin == self._issuer
            addresses = [] if by_user else await self._vetted(host, parsed.scheme, bool(proxy))
            tls = self._tls if by_user else replace(self._tls, client_cert=None, client_key=None)

            async def look_up() -> list[str]:
                return [] if proxy else addresses

            self._clients[origin] = HttpClient(url, proxy, 1, tls, look_up)
        return self._clients[origin]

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
            raise BlockedUrl("leads to a link-local address")
        if zone is not Zone.PUBLIC and zone > await self._own_zone():
            raise BlockedUrl(f"leads to a {zone.name.lower()} address when the target does not")
        if scheme == "http" and min(map(zone_of, addresses)) is not Zone.LOOPBACK:
            raise BlockedUrl("uses plain http off loopback")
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
