"""The authorization server, as far as its metadata shows it. No client is registered."""

from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlsplit

from mcpprobe.auth.discovery import RFC_8414, Lookup, is_doubtful, issuers_in
from mcpprobe.auth.urls import origin_of
from mcpprobe.probes.auth.binding import (
    DISCOVERY,
    FIRST,
    INDEX,
    NO_PROFILE,
    SECURITY,
    WITH_METADATA,
    oauth_probe,
    oldest_profile,
)
from mcpprobe.probes.auth.published import (
    authorities,
    describe_fetch,
    doubted,
    listed_authorities,
    media_problem,
    origin_metadata,
    resource_metadata,
)
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.expect import first_problem, member_problem
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    check,
    supported,
    tally,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import MAY, MUST, SHOULD, Fix, Where
from mcpprobe.targets.target import is_loopback
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.values import Object, as_list

_REGISTRATION = "basic/authorization/client-registration"
_METADATA = f"{DISCOVERY}#authorization-server-metadata-discovery"
_NOUN = "authorization server"
_ONLY_FIRST = Where(until=FIRST)
_CONTENTS = (
    "Send it as application/json, with issuer, authorization_endpoint, token_endpoint and "
    "response_types_supported."
)
_LATER_PROFILE = "the server leaves authorization to another origin, as later revisions have it"


def _document_problem(lookup: Lookup) -> str | None:
    """What RFC 8414 requires depends on the grants, which are by default those for users."""
    document = lookup.document or {}
    grants = as_list(document.get("grant_types_supported")) or ["authorization_code"]
    for_users = "authorization_code" in grants or "implicit" in grants
    urls = ["issuer", *["authorization_endpoint"] * for_users]
    urls += ["token_endpoint"] * (grants != ["implicit"])
    lacking = [name for name in urls if not origin_of(str(document.get(name)))]
    return first_problem(
        f"its metadata has no URL for {' or '.join(lacking)}" if lacking else None,
        member_problem(document, "response_types_supported", list, optional=not for_users),
        "response_types_supported is empty"
        if for_users and not any(as_list(document.get("response_types_supported")))
        else None,
        media_problem(lookup.tried[-1]),
    )


@oauth_probe(
    "auth.as-metadata-at-origin",
    SHOULD,
    version=2,
    spec="basic/authorization#server-metadata-discovery",
    answers=Answers(
        "authorization server metadata|authorization server endpoints|"
        "authorization server discovery",
        names="oauth-authorization-server",
        says="8414|origin|base URL",
        actor="authorization server",
    ),
    cause="authority-metadata",
    fix=Fix(
        "Serve the authorization server's metadata at /.well-known/oauth-authorization-server "
        "on the MCP server's own origin. " + _CONTENTS,
        why="A client of 2025-03-26 looks for it nowhere else.",
    ),
    **_ONLY_FIRST,
)
async def metadata_at_origin(server: Connection) -> Finding:
    """The server's own origin has authorization server metadata at RFC 8414's well-known URL."""
    own = await server.once(origin_metadata)
    if own.doubt:
        return doubted(own.doubt)
    problem = _document_problem(own) if own.document else describe_fetch(own.tried[0])
    return verdict(not problem, problem or "it is there", *own.tried)


@oauth_probe(
    "auth.default-endpoints",
    MUST,
    spec="basic/authorization#fallbacks-for-servers-without-metadata-discovery",
    answers=Answers("authorization", missing="metadata", names="/authorize|/token", says="default"),
    fix=Fix(
        "Serve /.well-known/oauth-authorization-server on the MCP server's origin, or else "
        "answer at /authorize and /token there.",
        why="A client of 2025-03-26 that finds no metadata tries those two paths.",
    ),
    **_ONLY_FIRST,
)
async def default_endpoints(server: Connection) -> Finding:
    """A server with no metadata at its origin has /authorize and /token there."""
    if await oldest_profile(server) is None:
        raise Untestable(NO_PROFILE)
    if server.shut_out:
        raise NoResponse.of(server.shut_out)
    origin, own = origin_of(server.url), await server.once(origin_metadata)
    replies = {
        "/authorize": await server.fetch(f"{origin}/authorize"),
        "/token": await server.fetch(f"{origin}/token", "POST"),
    }
    missing = " and ".join(path for path, reply in replies.items() if reply.status == 404)
    doubt = next((r for r in replies.values() if is_doubtful(r) and not r.redirects), None)
    if not (missing or doubt):
        return supported("/authorize and /token both answer", *replies.values())
    if own.document:
        raise Untestable("the origin has metadata, which takes the place of the default paths")
    if doubt := own.doubt or (None if missing else doubt):
        return doubted(doubt)
    finding = violated(f"{missing} gave HTTP 404", *replies.values())
    issuers = issuers_in((await server.once(resource_metadata)).document)
    if issuers and origin not in map(origin_of, issuers):
        return replace(finding, violates=False, reason=_LATER_PROFILE)
    return finding


def _over(found: dict[str, Lookup], checks: list[Check]) -> Finding:
    """Says why there is nothing to judge, when that is for want of a document."""
    doubts = [lookup.doubt for lookup in found.values() if lookup.doubt]
    if checks:
        unjudged = f"{len(doubts)} of the {len(found)} listed went unjudged, for want of metadata"
        return replace(tally(_NOUN, checks), reason=unjudged if doubts else None)
    if doubts:
        return doubted(doubts[0])
    if any(lookup.document for lookup in found.values()):
        raise Untestable("the authorization server has no authorization endpoint")
    raise Untestable("no authorization server metadata was found")


@oauth_probe(
    "auth.as-metadata-rfc8414",
    MUST,
    version=2,
    spec="basic/authorization#overview",
    since=WITH_METADATA,
    until=WITH_METADATA,
    answers=Answers(
        "authorization server metadata|authorization server endpoints|"
        "authorization server discovery",
        names="oauth-authorization-server",
        says="8414",
        actor="authorization server",
    ),
    cause="authority-metadata",
    fix=Fix(
        "Publish the authorization server's metadata at "
        "/.well-known/oauth-authorization-server, followed by the issuer's path if it has "
        "one. " + _CONTENTS,
        why="A client of 2025-06-18 finds the login and token endpoints there.",
    ),
)
async def metadata_rfc8414(server: Connection) -> Finding:
    """Each listed authorization server has metadata at RFC 8414's well-known URL."""
    firsts = {
        issuer: Lookup(lookup.tried[:1], lookup.document if len(lookup.tried) == 1 else None)
        for issuer, lookup in (await server.once(listed_authorities)).items()
    }
    return _published(firsts, f"it has nothing at {RFC_8414}")


@oauth_probe(
    "auth.as-metadata-rfc8414-or-oidc",
    MUST,
    version=2,
    spec=_METADATA,
    since="2025-11-25",
    binds_from=WITH_METADATA,
    answers=Answers(
        "authorization server metadata|authorization server endpoints|"
        "authorization server discovery",
        names="oauth-authorization-server|openid-configuration",
        says="8414|OpenID|OIDC",
        actor="authorization server",
    ),
    cause="authority-metadata",
    fix=Fix(
        "Check each URL in authorization_servers, and have that issuer publish "
        "/.well-known/oauth-authorization-server or /.well-known/openid-configuration. "
        + _CONTENTS,
        why="Without metadata a client cannot find the login and token endpoints.",
    ),
)
async def metadata_anywhere(server: Connection) -> Finding:
    """Each listed authorization server has metadata at RFC 8414's well-known URL or at one of
    OpenID Connect's."""
    return _published(await server.once(listed_authorities), "it has metadata at none of them")


def _published(found: dict[str, Lookup], problem: str) -> Finding:
    sure = {issuer: lookup for issuer, lookup in found.items() if not lookup.doubt}
    checks = [
        Check(at.tried[-1], _document_problem(at) if at.document else problem, issuer)
        for issuer, at in sure.items()
    ]
    return _over(found, checks)


@oauth_probe(
    "auth.as-issuer-match",
    MUST,
    spec=_METADATA,
    since=WITH_METADATA,
    answers=Answers(
        ("issuer", "metadata"),
        mismatched="issuer",
        says="identical|reject|not use|exact",
        never="normalize|accept|proceed",
        actor="authorization server",
    ),
    fix=Fix(
        "Copy the issuer from the authorization server's metadata into authorization_servers "
        "exactly, with or without its final slash.",
        why="A client compares the two strings to detect metadata from an impostor.",
    ),
)
async def issuer_match(server: Connection) -> Finding:
    """The issuer in an authorization server's metadata is, character for character, the one that
    the resource lists."""
    found, checks = await server.once(listed_authorities), []
    for issuer, lookup in found.items():
        if lookup.document:
            own = lookup.document.get("issuer")
            nearly = isinstance(own, str) and own.rstrip("/") == issuer.rstrip("/")
            problem = "its issuer differs" + " by a final slash" * nearly
            checks.append(check(lookup.tried[-1], own == issuer, problem, issuer))
    return _over(found, checks)


@oauth_probe(
    "auth.as-https",
    MUST,
    spec=f"{SECURITY}#communication-security",
    answers=Answers(
        ("authorization server", "endpoint", "HTTPS|TLS|scheme|HTTP"),
        says="HTTPS|TLS",
        never="plain HTTP",
        actor="authorization server",
    ),
    fix=Fix(
        "Serve the issuer and every endpoint in its metadata over https. Behind a proxy, set "
        "the public https URL as the issuer.",
        why="Codes and tokens sent over plain HTTP can be read on the way.",
    ),
)
async def https(server: Connection) -> Finding:
    """Every endpoint of an authorization server uses https, unless it and the target are both on
    loopback."""
    found, checks, excused = await authorities(server), [], 0
    listing = (await server.once(resource_metadata)).tried[-1]
    for issuer, lookup in found.items():
        urls = {"the issuer": issuer} | _endpoints(lookup.document or {})
        plain = {name: url for name, url in urls.items() if (origin_of(url) or "")[:5] == "http:"}
        exposed = [
            name
            for name, url in plain.items()
            if not (server.traits.loopback and is_loopback(urlsplit(url).hostname or ""))
        ]
        excused += len(plain) - len(exposed)
        if lookup.document or exposed:
            source = lookup.tried[-1] if lookup.document else listing
            problem = f"plain http for {', '.join(dict.fromkeys(exposed))}"
            checks.append(check(source, not exposed, problem, issuer))
    finding = _over(found, checks)
    if excused and finding.status.passed:
        finding = replace(finding, observed=f"{excused} URLs use plain http, all on loopback")
    return finding.noting(plain_http_on_loopback=excused)


def _endpoints(document: Object) -> dict[str, str]:
    kinds = ("authorization", "token", "registration", "revocation", "introspection", "userinfo")
    names = (*(f"{kind}_endpoint" for kind in (*kinds, "device_authorization")), "jwks_uri")
    return {name: document[name] for name in names if isinstance(document.get(name), str)}


async def _each(
    server: Connection, holds: Callable[[Object], object], problem: str, with_users: bool = False
) -> Finding:
    """`with_users` passes over a server that issues tokens to machines alone."""
    found = await authorities(server)
    checks = [
        check(lookup.tried[-1], holds(lookup.document), problem, issuer)
        for issuer, lookup in found.items()
        if lookup.document and (not with_users or "authorization_endpoint" in lookup.document)
    ]
    return _over(found, checks)


@oauth_probe(
    "auth.pkce-advertised",
    MUST,
    spec=f"{SECURITY}#authorization-code-protection",
    since="2025-11-25",
    answers=Answers(
        ("PKCE", "metadata|advertise|support"),
        names="code_challenge_methods_supported|S256",
        actor="authorization server",
    ),
    fix=Fix(
        'Support PKCE with S256, and add "code_challenge_methods_supported": ["S256"] to the '
        "authorization server's metadata.",
        why="A client has to stop the login when it cannot confirm PKCE.",
    ),
)
async def pkce_advertised(server: Connection) -> Finding:
    """An authorization server's metadata lists S256 in code_challenge_methods_supported."""
    member = "code_challenge_methods_supported"
    return await _each(
        server, lambda found: "S256" in as_list(found.get(member)), f"no S256 in {member}", True
    )


async def _registers(server: Connection) -> Finding:
    member = "registration_endpoint"
    return await _each(server, lambda found: origin_of(str(found.get(member))), f"no {member}")


@oauth_probe(
    "auth.dynamic-registration-should",
    SHOULD,
    version=2,
    spec="basic/authorization#dynamic-client-registration",
    until=WITH_METADATA,
    answers=Answers(
        "dynamic client registration|DCR|register dynamically",
        names="registration_endpoint",
        says="7591",
        actor="authorization server",
    ),
    fix=Fix(
        "Switch on dynamic client registration in the authorization server, and list it as "
        "registration_endpoint in the metadata.",
        why="Otherwise each user has to obtain a client id by hand.",
        python="In 1.x and 2.x, with your own auth_server_provider, set "
        "client_registration_options=ClientRegistrationOptions(enabled=True) in "
        "AuthSettings.",
        typescript="In 1.x, give the provider's clientsStore a registerClient method, and "
        "mcpAuthRouter() adds the endpoint.",
    ),
)
async def registration_should(server: Connection) -> Finding:
    """An authorization server's metadata has a registration_endpoint."""
    return await _registers(server)


@oauth_probe(
    "auth.dynamic-registration-may",
    MAY,
    version=2,
    spec=f"{_REGISTRATION}#dynamic-client-registration",
    since="2025-11-25",
    answers=Answers(
        "dynamic client registration|DCR|register dynamically",
        names="registration_endpoint",
        says="7591",
        actor="authorization server",
    ),
)
async def registration_may(server: Connection) -> Finding:
    """An authorization server's metadata has a registration_endpoint, which is now optional."""
    return replace(await _registers(server), violates=False)


async def _affirms(server: Connection, member: str) -> Finding:
    return await _each(
        server, lambda found: found.get(member) is True, f"{member} is not true", True
    )


@oauth_probe(
    "auth.client-id-metadata-documents",
    SHOULD,
    spec=f"{_REGISTRATION}#client-id-metadata-documents",
    since="2025-11-25",
    answers=Answers(
        "client ID metadata|CIMD|no prior relationship",
        names="client_id_metadata_document_supported",
        says="URL|metadata document|CIMD",
        actor="authorization server",
    ),
    fix=Fix(
        "Have the authorization server accept an https URL as a client id, and set "
        "client_id_metadata_document_supported to true in its metadata.",
        why="It lets a client log in without being registered beforehand.",
    ),
)
async def client_metadata_documents(server: Connection) -> Finding:
    """An authorization server's metadata says that a client's id may be the URL of its metadata."""
    return await _affirms(server, "client_id_metadata_document_supported")


@oauth_probe(
    "auth.iss-parameter",
    SHOULD,
    spec=f"{INDEX}#authorization-response-validation",
    since="2026-07-28",
    answers=Answers(
        ("authorization response|mix-up|9207", "authorization server"),
        names="iss|authorization_response_iss_parameter_supported",
        actor="authorization server",
    ),
    fix=Fix(
        "Have the authorization server add iss to its redirects, and set "
        "authorization_response_iss_parameter_supported to true in its metadata.",
        why="It lets a client notice a code that came from another authorization server.",
    ),
)
async def iss_parameter(server: Connection) -> Finding:
    """An authorization server's metadata says that its authorization responses carry iss."""
    return await _affirms(server, "authorization_response_iss_parameter_supported")
