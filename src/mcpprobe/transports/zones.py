"""How near to this machine an address is."""

import asyncio
import ipaddress
import socket
from contextlib import suppress
from enum import IntEnum, auto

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
