"""OAuth discovery: finding the metadata, and choosing the authorization server to use."""

import shlex
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from mcpprobe.auth.urls import canonical, covers, origin_of
from mcpprobe.errors import ProbeError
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
    base, (_, _, path, query, _) = f"{origin_of(url)}{RFC_9728}", urlsplit(url)
    own = base + path * (path != "/")
    places = [query and f"{own}?{query}", own, base + path.rstrip("/"), base]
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


_ASK_THE_OPERATOR = (
    "`mcpprobe run --anonymous --only 'auth.*' URL` shows what the server publishes."
)


class NoToken(ProbeError):
    """`cause` is in mcpprobe's own words, and so fit for a record. `advice` may quote a server."""

    def __init__(self, cause: str, advice: str = _ASK_THE_OPERATOR, code: str = "") -> None:
        super().__init__(f"{cause[0].upper()}{cause[1:]}. {advice}")
        self.cause, self.advice, self.code = cause, advice, code


class Authority(NamedTuple):
    issuer: str
    issuer_named: bool  # by the user, and not only by the server
    metadata: Object
    resource: str  # the MCP server's identifier
    scope: str | None  # what that server asks for

    def endpoint(self, kind: str) -> str | None:
        url = self.metadata.get(f"{kind}_endpoint")
        return url if isinstance(url, str) else None

    def require(self, kind: str) -> str:
        if url := self.endpoint(kind):
            return url
        raise NoToken(f"the authorization server's metadata has no {kind}_endpoint")

    def lists(self, member: str, value: str) -> bool:
        return value in as_list(self.metadata.get(f"{member}_supported"))

    def check_secret_may_go(self, url: str) -> None:
        """Or else any MCP server could have a client's secret sent to a place of its choosing."""
        places = filter(None, (self.issuer, self.endpoint("token"), self.endpoint("revocation")))
        if not self.issuer_named and set(map(origin_of, places)) != {origin_of(url)}:
            raise NoToken(
                "the client's secret was not sent to an authorization server on another origin",
                f"If the client belongs to it, add --issuer {shlex.quote(self.issuer)}",
            )


async def choose_authority(
    fetch: Fetch, url: str, challenge: dict[str, str] | None, issuer: str | None
) -> Authority:
    """`challenge` is None when the server asked for nothing. `issuer` is the user's choice."""
    asked = challenge or {}
    published = await find_resource(fetch, url, asked.get("resource_metadata"))
    if issuer is None and ("resource_metadata" in asked or await _is_hidden(fetch, url, published)):
        _require(published, "the protected resource metadata")
    document = published.document or {}
    resource = document.get("resource", canonical(url))
    if not (isinstance(resource, str) and covers(resource, url)):
        raise NoToken(
            "the protected resource metadata is about another resource",
            f"If {str(resource)[:200]} is this server, use that URL.",
        )
    supported = [s for s in as_list(document.get("scopes_supported")) if isinstance(s, str)]
    scope = asked.get("scope") or " ".join(supported) or None
    listed = issuers_in(document)
    if issuer and listed and issuer.rstrip("/") not in [other.rstrip("/") for other in listed]:
        raise NoToken(
            "the server does not list the authorization server given with --issuer",
            f"It lists {', '.join(listed[:5])}.",
        )
    if chosen := issuer or next(iter(listed), None):
        metadata = _require(
            await find_authority(fetch, chosen), "the authorization server metadata"
        )
    elif document:
        raise NoToken("the protected resource metadata lists no authorization server")
    else:
        chosen, metadata = await _at_origin(fetch, str(origin_of(url)), challenge is not None)
    if metadata.get("issuer") != chosen:
        raise NoToken(
            "the authorization server metadata names another issuer than it was fetched for",
            f"It was fetched for {chosen} and names {str(metadata.get('issuer'))[:200]}; "
            "--issuer takes the exact one.",
        )
    return Authority(chosen, issuer is not None, metadata, resource, scope)


async def _is_hidden(fetch: Fetch, url: str, published: Lookup) -> bool:
    """Whether resource metadata may be there unseen. A server of 2025-03-26 has none, and may
    answer a path that it lacks with 403 or a redirect."""
    if published.doubt and all(300 <= (reply.status or 0) <= 404 for reply in published.tried):
        return (await find_authority(fetch, str(origin_of(url)))).document is None
    return published.doubt is not None


async def _at_origin(fetch: Fetch, origin: str, challenged: bool) -> tuple[str, Object]:
    """In 2025-03-26 the MCP server is its own authorization server, with or without metadata."""
    own = await find_authority(fetch, origin)
    if own.document:
        return origin + "/" * (own.document.get("issuer") == f"{origin}/"), own.document
    if not challenged:
        raise NoToken(
            "the server neither asks for a token nor publishes OAuth metadata",
            "Check the URL. An open server needs no credentials.",
        )
    defaults: Object = {
        "issuer": origin,
        "authorization_endpoint": f"{origin}/authorize",
        "token_endpoint": f"{origin}/token",
        "registration_endpoint": f"{origin}/register",
        "code_challenge_methods_supported": ["S256"],  # that revision requires PKCE of everyone
    }
    if (await fetch(defaults["authorization_endpoint"])).status in (None, 401, 404, 405):
        raise NoToken(
            "the server asks for credentials but shows no sign of OAuth",
            "If it takes an API key, give that to `run` with --bearer-env or --header.",
        )
    return origin, defaults


def _require(lookup: Lookup, what: str) -> Object:
    if lookup.document:
        return lookup.document
    reply = lookup.doubt or lookup.tried[0]
    outcome = reply.cause or f"HTTP {reply.status}" + ", without it" * (reply.status == 200)
    raise NoToken(f"{what} could not be had ({outcome})", reply.advice or _ASK_THE_OPERATOR)
