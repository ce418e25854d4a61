"""The OAuth metadata that a protected server publishes or points to."""

from urllib.parse import urljoin

from mcpprobe.auth.discovery import RFC_9728, Lookup, find_authority, find_resource, issuers_in
from mcpprobe.auth.urls import covers, origin_of
from mcpprobe.probes.auth.gate import find_gate
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Finding, Untestable, unknown
from mcpprobe.spec.terms import Transport
from mcpprobe.wire import limits
from mcpprobe.wire.challenge import bearer_challenge
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.values import dig


async def challenge_of(server: Connection) -> dict[str, str]:
    return bearer_challenge((await find_gate(server)).refusal) or {}


async def named_metadata(server: Connection) -> str | None:
    return (await challenge_of(server)).get("resource_metadata") or None


async def final_url(server: Connection) -> str:
    """The MCP endpoint, after the redirects that were followed."""
    url, refusal = server.url, (await find_gate(server)).refusal
    if server.transport is Transport.HTTP and refusal.failure is None:
        for _, location in refusal.redirects:
            url = urljoin(url, location)
    return url


@step(Stage.SEPARATE)
async def resource_metadata(server: Connection) -> Lookup:
    return await find_resource(server.fetch, await final_url(server), await named_metadata(server))


@step(Stage.SEPARATE)
async def origin_metadata(server: Connection) -> Lookup:
    """Where 2025-03-26 has the authorization server's."""
    await find_gate(server)
    return await find_authority(server.fetch, str(origin_of(server.url)), openid=False)


async def is_a_neighbours(server: Connection) -> bool:
    """Whether only the origin's metadata was found, and is about another path there."""
    published, url = await server.once(resource_metadata), await final_url(server)
    resource, origin = dig(published.document, "resource"), origin_of(url)
    at_root = published.tried[-1].url == f"{origin}{RFC_9728}" and not covers(url, str(origin))
    beside = isinstance(resource, str) and origin_of(resource) == origin
    return at_root and beside and not any(covers(resource, own) for own in (url, server.url))


async def resource_document(server: Connection) -> Lookup:
    """Raises Untestable unless it was found."""
    published = await server.once(resource_metadata)
    if published.document is None:
        raise Untestable("no protected resource metadata was found")
    return published


@step(Stage.SEPARATE)
async def listed_authorities(server: Connection) -> dict[str, Lookup]:
    """By issuer."""
    issuers = issuers_in((await resource_document(server)).document)
    if not issuers:
        raise Untestable("the protected resource metadata lists no authorization server")
    most = issuers[: limits.AUTHORIZATION_SERVERS]
    return {issuer: await find_authority(server.fetch, issuer) for issuer in most}


async def authorities(server: Connection) -> dict[str, Lookup]:
    """Those that a client of this revision would use, or else any that the server has."""
    lists_any = issuers_in((await server.once(resource_metadata)).document)
    if server.revision == "2025-03-26" or not lists_any:
        if (own := await server.once(origin_metadata)).document:
            return {str(origin_of(server.url)): own}
        if not lists_any:
            raise Untestable("no authorization server is named, and the origin has no metadata")
    return await server.once(listed_authorities)


def media_problem(reply: Exchange) -> str | None:
    """RFC 8414, RFC 9728 and OpenID Connect all demand this one type."""
    return None if reply.media_type == "application/json" else "it is not sent as application/json"


def describe_fetch(reply: Exchange) -> str:
    if reply.failure:
        return reply.cause
    return f"HTTP {reply.status}" + " without such a document" * (reply.status == 200)


def doubted(reply: Exchange) -> Finding:
    """For a fetch that leaves open whether the document is there."""
    if reply.failure is Failure.BLOCKED:
        raise Untestable(reply.cause)
    if reply.busy or reply.failure not in (None, Failure.REDIRECT):
        raise NoResponse(
            reply.failure or "busy", f"fetching metadata failed: {describe(reply)}", reply
        )
    return unknown(f"{describe_fetch(reply)}, which does not show whether it is there", reply)
