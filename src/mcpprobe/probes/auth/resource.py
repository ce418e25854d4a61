"""The protected resource metadata, by which a client learns where to get a token."""

from urllib.parse import parse_qs, urlsplit

from mcpprobe.auth.discovery import document_in, is_doubtful, issuers_in
from mcpprobe.auth.urls import covers, origin_of
from mcpprobe.probes.auth.binding import DISCOVERY, WITH_METADATA, oauth_probe
from mcpprobe.probes.auth.published import (
    describe_fetch,
    doubted,
    final_url,
    media_problem,
    named_metadata,
    resource_document,
    resource_metadata,
)
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.expect import first_problem, member_problem
from mcpprobe.probes.kit.finding import Finding, Untestable, supported, unknown, violated
from mcpprobe.probes.kit.registry import MUST, Fix
from mcpprobe.targets.target import is_loopback
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import Object, dig

_LOCATION = f"{DISCOVERY}#authorization-server-location"


@oauth_probe(
    "auth.resource-metadata-discovery",
    MUST,
    version=2,
    spec=f"{DISCOVERY}#protected-resource-metadata-discovery-requirements",
    since="2025-11-25",
    answers=Answers(
        (
            "protected resource metadata|9728|which authorization server",
            "where|find|locate|discover",
        ),
        names="resource_metadata|WWW-Authenticate|oauth-protected-resource",
        says="well-known",
    ),
    fix=Fix(
        "Serve the metadata at /.well-known/oauth-protected-resource followed by the "
        "endpoint's path, and name that URL as resource_metadata in the 401's challenge.",
        why="A client that cannot find it cannot start the login.",
        python="In 1.x and 2.x, set resource_server_url and issuer_url in AuthSettings, "
        "and the SDK serves the metadata.",
        typescript="In 1.x, mount mcpAuthMetadataRouter() ahead of requireBearerAuth(). In "
        "2.x, answer with oauthMetadataResponse() before checking the token.",
    ),
)
async def discovery(server: Connection) -> Finding:
    """The protected resource metadata is at the URL that the challenge names, at the well-known URL
    for the endpoint's path, or at the one for the origin."""
    published, named = await server.once(resource_metadata), await named_metadata(server)
    if published.document:
        way = "the URL in the challenge" if published.tried[-1].url == named else "a well-known URL"
        return supported(f"it is at {way}", published.tried[-1])
    if doubt := published.doubt or _behind_gateway(server, published.tried[0]):
        return doubted(doubt)
    replies = ", ".join(map(describe_fetch, published.tried))
    return violated(f"it is in none of its places: {replies}", *published.tried)


@oauth_probe(
    "auth.resource-metadata",
    MUST,
    version=2,
    spec=_LOCATION,
    since=WITH_METADATA,
    answers=Answers(
        "protected resource metadata|9728|which authorization server",
        names="authorization_servers|oauth-protected-resource",
        says="9728|protected resource metadata",
    ),
    fix=Fix(
        "Serve the protected resource metadata without asking for credentials, as a JSON "
        "object with resource and at least one issuer URL in authorization_servers.",
        why="A client reads it before it has a token, to learn where to get one.",
        python="In 1.x and 2.x, set resource_server_url and issuer_url in AuthSettings, "
        "and the SDK serves the metadata.",
        typescript="In 1.x, mount mcpAuthMetadataRouter() ahead of requireBearerAuth(). In "
        "2.x, answer with oauthMetadataResponse() before checking the token.",
    ),
)
async def metadata(server: Connection) -> Finding:
    """The metadata URL gives, without credentials, an application/json object with resource and
    with at least one issuer in authorization_servers."""
    named = await named_metadata(server)
    if named is None:
        reply = (await resource_document(server)).tried[-1]
    else:
        reply = (await server.once(resource_metadata)).tried[0]
        if origin_of(named) is None:
            return violated("resource_metadata is not an absolute http or https URL")
    if is_doubtful(reply) or _behind_gateway(server, reply):
        return doubted(reply)
    if (document := document_in(reply)) is None:
        return violated(f"the URL in the challenge gave {describe_fetch(reply)}", reply)
    if problem := _problem(document) or media_problem(reply):
        return violated(problem, reply)
    return supported("it has resource and an authorization server", reply)


def _behind_gateway(server: Connection, reply: Exchange) -> Exchange | None:
    """A 401 that may be about the user's other credentials, which no such fetch carries."""
    return reply if reply.status == 401 and not server.traits.can_withhold else None


def _problem(document: Object) -> str | None:
    return first_problem(
        member_problem(document, "resource", str),
        None if document.get("resource") else "resource is empty",
        member_problem(document, "authorization_servers", list),
        None if issuers_in(document) else "authorization_servers has no issuer's URL",
    )


@oauth_probe(
    "auth.resource-metadata-resource-match",
    MUST,
    version=2,
    spec=_LOCATION,
    since=WITH_METADATA,
    answers=Answers(
        ("protected resource metadata", "resource field|resource value"),
        says="canonical|server URL|endpoint URL|server URI",
    ),
    fix=Fix(
        "Set resource in the metadata to the URL that clients connect to. Behind a proxy, use "
        "the public scheme, host and path.",
        why="A client refuses metadata that describes another server.",
        python="In 1.x and 2.x, set resource_server_url in AuthSettings to the endpoint's "
        "public URL.",
    ),
)
async def resource_match(server: Connection) -> Finding:
    """The metadata's resource is the MCP endpoint's URL, or a path above it on its origin."""
    published = await resource_document(server)
    resource, reply = dig(published.document, "resource"), published.tried[-1]
    if not isinstance(resource, str):
        raise Untestable("the metadata has no resource")
    urls = (server.url, await final_url(server))
    if any(covers(resource, url) for url in urls):
        if all(_contradicts_query(resource, url) for url in urls):
            return violated("resource has another query", reply)
        return supported("resource identifies the endpoint", reply)
    if origin_of(resource) == origin_of(server.url):
        return violated("resource has another path", reply)
    if origin_of(resource) and _same_place(resource, server.url):
        return unknown("resource has another name for loopback; probe it by that name", reply)
    return violated("resource is not on the endpoint's origin", reply)


def _contradicts_query(resource: str, url: str) -> bool:
    theirs, ours = (parse_qs(urlsplit(each).query) for each in (resource, url))
    return any(theirs[name] != ours[name] for name in theirs.keys() & ours.keys())


def _same_place(*urls: str) -> bool:
    parts = [urlsplit(url) for url in urls]
    on_loopback = all(is_loopback(part.hostname or "") for part in parts)
    return on_loopback and len({(part.scheme, part.port) for part in parts}) == 1
