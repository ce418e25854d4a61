"""Where OAuth metadata may be, and looking for it there. The caller brings the network."""

from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from mcpprobe.auth.urls import origin_of
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import Object, as_list, as_object

Fetch = Callable[[str], Awaitable[Exchange]]

RFC_8414 = "/.well-known/oauth-authorization-server"
_OPENID = "/.well-known/openid-configuration"
RFC_9728 = "/.well-known/oauth-protected-resource"


class Lookup(NamedTuple):
    """The places that were tried, in order. When one had the document, it is the last."""

    tried: tuple[Exchange, ...]
    document: Object | None

    @property
    def doubt(self) -> Exchange | None:
        """A place whose answer leaves open whether the document is there."""
        return next(filter(is_doubtful, self.tried), None) if self.document is None else None


def is_doubtful(reply: Exchange) -> bool:
    status = reply.status or 0
    return bool(reply.failure) or reply.busy or status in (403, 407) or status >= 500


def document_in(reply: Exchange) -> Object | None:
    value = reply.frames[0].value if reply.frames and reply.status == 200 else None
    return value if isinstance(value, dict) and not reply.failure else None


def issuers_in(document: Object | None) -> list[str]:
    listed = as_list(as_object(document).get("authorization_servers"))
    return list(dict.fromkeys(url for url in listed if isinstance(url, str) and origin_of(url)))


async def find_resource(fetch: Fetch, url: str, named: str | None) -> Lookup:
    """The metadata of the MCP endpoint at `url`. `named` is where its challenge says it is."""
    base, path = f"{origin_of(url)}{RFC_9728}", urlsplit(url).path
    places = [base + path * (path != "/"), base + path.rstrip("/"), base]
    return await _look_up(
        fetch, filter(None, [named, *places]), "resource", "authorization_servers"
    )


async def find_authority(fetch: Fetch, issuer: str, openid: bool = True) -> Lookup:
    origin, path = origin_of(issuer), urlsplit(issuer).path.rstrip("/")
    places = [f"{origin}{RFC_8414}{path}", f"{origin}{_OPENID}{path}", f"{origin}{path}{_OPENID}"]
    return await _look_up(fetch, places if openid else places[:1], "issuer", "token_endpoint")


async def _look_up(fetch: Fetch, places: Iterable[str], *marks: str) -> Lookup:
    """A server may answer any path with some JSON, so the document must have one of `marks`."""
    tried = []
    for place in dict.fromkeys(places):
        tried.append(reply := await fetch(place))
        if (document := document_in(reply)) and document.keys() & marks:
            return Lookup(tuple(tried), document)
    return Lookup(tuple(tried), None)
