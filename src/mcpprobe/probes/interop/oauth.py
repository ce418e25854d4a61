"""OAuth metadata that is valid, and that some clients cannot sign in with."""

from mcpprobe.auth.urls import covers
from mcpprobe.probes.auth.published import authorities, final_url, resource_document
from mcpprobe.probes.interop.kit import hurts, interop_probe
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check
from mcpprobe.probes.kit.registry import HTTP, Fix, Where
from mcpprobe.wire.quoting import quoted
from mcpprobe.wire.values import dig

_PROTECTED = Where(since="2025-06-18", needs="auth", on=HTTP)


@interop_probe(
    "interop.resource-is-endpoint",
    Stage.SEPARATE,
    fix=Fix(
        "Set resource in the metadata to the MCP endpoint's whole URL, with its path.",
        why="A client may compare the two exactly, and refuse to sign in when they differ.",
    ),
    **_PROTECTED,
)
async def resource_is_endpoint(server: Connection) -> Finding:
    """The metadata's resource is the MCP endpoint's own URL, and not a path above it."""
    published, urls = await resource_document(server), (server.url, await final_url(server))
    resource = dig(published.document, "resource")
    if not (isinstance(resource, str) and any(covers(resource, url) for url in urls)):
        raise Untestable("the resource is not the endpoint's; see the auth probes")
    is_above = not any(covers(url.partition("?")[0], resource) for url in urls)
    problem = "its resource is a path above the endpoint" if is_above else None
    quote = f"$.resource is {quoted(resource)}"
    return hurts("document", [Check(published.tried[-1], problem, None, quote)])


@interop_probe(
    "interop.client-registration",
    Stage.SEPARATE,
    fix=Fix(
        "Switch on client metadata documents or dynamic registration at the authorization server.",
        why="With neither, each user has to arrange a client id for each host.",
    ),
    **_PROTECTED | {"since": "2025-11-25"},
)
async def client_registration(server: Connection) -> Finding:
    """A client that the authorization server has never met has some way to register."""
    members = ("registration_endpoint", "client_id_metadata_document_supported")
    problem = "it has neither dynamic registration nor client metadata documents"
    checks = (
        check(lookup.tried[-1], any(map(lookup.document.get, members)), problem, issuer)
        for issuer, lookup in (await authorities(server)).items()
        if lookup.document and "authorization_endpoint" in lookup.document
    )
    return hurts("authorization server", checks)
