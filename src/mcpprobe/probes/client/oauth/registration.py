"""How a client comes by its id, and proves it at the token endpoint."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from mcpprobe.probes.client.oauth.flow import (
    PAGE,
    REGISTRATION,
    SECURITY,
    Flow,
    basic_credentials,
    client_id,
    flows,
    form,
    oauth_rule,
    path,
    query,
    redirect,
    served,
)
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, supported, violated
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.values import as_list, dig

_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")


def _is_document(id_: str) -> bool:
    return bool(re.fullmatch(r"https://[^/]+/.+", id_))


@oauth_rule(
    "client.oauth-metadata-document",
    SHOULD,
    f"{REGISTRATION}#client-id-metadata-documents",
    scenario="oauth-metadata-document",
    since="2025-11-25",
    answers=Answers(
        ("client ID metadata|CIMD", "client_id|client id"),
        says="URL",
        never="UUID|random|secret|issued by",
    ),
    fix=Fix(
        "Publish a client metadata document at an https URL with a path, and send that URL as "
        "client_id when the metadata has client_id_metadata_document_supported.",
        why="An authorization server need not offer dynamic registration.",
        python="Pass client_metadata_url to BrowserAuth in 2.x, or to OAuthClientProvider in 1.x.",
        typescript="Give your OAuthClientProvider a clientMetadataUrl.",
    ),
)
def metadata_document(traffic: ClientTraffic) -> Finding:
    """A client uses the URL of a Client ID Metadata Document as its id, where the authorization
    server supports that."""
    flow = Flow(traffic.scenario_run("oauth-metadata-document"))
    for request in flow.authorizations:
        if _is_document(client_id(request)):
            return supported("its client_id is an https URL with a path", request)
        if "code" in redirect(request):
            raise Untestable("the client has pre-registered credentials, which come first")
        return violated("its client_id is no https URL with a path", request)
    if (read := flow.serving("issuer")) and flow.run.gave_up():
        return violated("it asked for no code where it could not register", read[0])
    raise Untestable("the client was not seen to read the metadata and decide")


@oauth_rule(
    "client.oauth-metadata-document-checked",
    SHOULD,
    f"{REGISTRATION}#advertising-cimd-support",
    of="authorization request of a client with a metadata document",
    scenario="oauth-public",
    since="2025-11-25",
    formerly={"2025-11-25": "basic/authorization#discovery"},
    fix=Fix(
        "Send a URL as client_id only when the metadata has "
        "client_id_metadata_document_supported. Otherwise register.",
        why="Other authorization servers refuse such an id.",
    ),
)
def metadata_document_checked(traffic: ClientTraffic) -> Iterator[Check]:
    """A client uses a metadata document only with an authorization server that announces
    support for it."""
    if any(_is_document(client_id(e)) for flow in flows(traffic) for e in flow.authorizations):
        for flow in flows(traffic, "oauth-public"):
            for request in flow.authorizations:
                problem = "it sent the URL to a server that announces no support"
                yield check(request, not _is_document(client_id(request)), problem)


@oauth_rule(
    "client.oauth-preregistered",
    SHOULD,
    f"{REGISTRATION}#pre-registration",
    scenario="oauth-preregistered",
    since="2025-11-25",
    formerly={"2025-11-25": "basic/authorization#preregistration"},
    answers=Answers(
        ("pre-registered|preregistered|registered beforehand", "client"),
        names="client_id|client_secret",
        says="static|configured",
    ),
    fix=Fix(
        "Let the user give a client id and secret, and present both at the token endpoint.",
        why="Many authorization servers register clients only by hand.",
    ),
)
def preregistered(traffic: ClientTraffic) -> Finding:
    """A client can log in with an id and a secret that were registered beforehand."""
    flow = Flow(traffic.scenario_run("oauth-preregistered"))
    if granted := flow.serving("access_token"):
        return supported("it got a token with them", granted[0])
    for request in flow.redemptions:
        if served(request, "error") == "invalid_client":
            return violated("it used the id, but did not present its secret", request)
    raise Untestable(
        "the client did not use the credentials in MCPPROBE_CLIENT_ID and MCPPROBE_CLIENT_SECRET"
    )


def _methods_used(request: ClientExchange) -> str:
    used = {
        "client_secret_basic": basic_credentials(request),
        "client_secret_post": "client_secret" in form(request),
    }
    return " and ".join(method for method, is_used in used.items() if is_used) or "none"


@oauth_rule(
    "client.oauth-token-endpoint-auth",
    MUST,
    f"{PAGE}#standards-compliance",
    of="token request of a registered client",
    scenario="oauth-public",
    since="2025-03-26",
    formerly={
        "2025-03-26": "basic/authorization#overview",
        "2025-11-25": "basic/authorization#standards-compliance",
    },
    fix=Fix(
        "At the token endpoint, use the token_endpoint_auth_method from the registration's "
        "response, and no other beside it (OAuth 2.1, section 2.4).",
        why="The authorization server may assign another method than you asked for.",
    ),
)
def token_endpoint_auth(traffic: ClientTraffic) -> Iterator[Check]:
    """A client authenticates at the token endpoint by the one method that it was registered
    with: client_secret_basic, client_secret_post or none."""
    for flow in flows(traffic, "oauth-public"):
        for registration in flow.serving("client_id")[:1]:
            method = served(registration, "token_endpoint_auth_method")
            for request in flow.token_requests:
                if (used := _methods_used(request)) != method:
                    yield Check(request, f"it used {used}, and was registered with {method}")
                else:
                    known = served(request, "error") != "invalid_client"
                    yield check(request, known, f"its credentials for {method} are wrong")


@oauth_rule(
    "client.oauth-application-type",
    MUST,
    f"{REGISTRATION}#application-type-and-redirect-uri-constraints",
    of="registration",
    scenario="oauth-public",
    since="2026-07-28",
    answers=Answers(
        (
            "dynamic client registration|DCR|register dynamically",
            "native|desktop|CLI|OpenID|OIDC|redirect",
        ),
        names="application_type",
        says="native",
    ),
    fix=Fix(
        'Register with application_type: "native" for a program on the user\'s machine, or "web" '
        "for one on a remote host.",
        why='OpenID Connect assumes "web", and may then refuse a redirect to loopback.',
    ),
)
def application_type(traffic: ClientTraffic) -> Iterator[Check]:
    """A client that registers dynamically gives its application_type."""
    for flow in flows(traffic):
        for request in flow.registrations:
            given = dig(request.sent, "application_type")
            problem = "is missing" if given is None else "is neither native nor web"
            yield check(request, given in ("native", "web"), f"application_type {problem}")


def _is_protected(uri: object) -> bool:
    try:
        parts = urlsplit(str(uri))
    except ValueError:
        return False
    return parts.scheme == "https" or bool(_LOOPBACK.fullmatch(parts.hostname or ""))


@oauth_rule(
    "client.oauth-redirect-uri",
    MUST,
    f"{SECURITY}#communication-security",
    of="redirect URI",
    since="2025-03-26",
    answers=Answers(
        ("redirect URI|redirect_uri", "allowed|may|must|valid|scheme|acceptable"),
        unless="exact|attacker|consent",
        says="localhost|HTTPS|loopback",
        never="wildcard|plain HTTP|any URL",
    ),
    fix=Fix(
        "Use a redirect URI on localhost, or one with https.",
        why="The code could otherwise be read on its way, or by another application.",
    ),
)
def redirect_uri(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's redirect URIs are on localhost or use HTTPS."""
    for flow in flows(traffic):
        named = [
            (e, uri) for e in flow.registrations for uri in as_list(dig(e.sent, "redirect_uris"))
        ]
        named += [(e, uri) for e in flow.authorizations if (uri := query(e).get("redirect_uri"))]
        for request, uri in named:
            yield check(request, _is_protected(uri), "it is neither on localhost nor https")


@oauth_rule(
    "client.oauth-issuer-binding",
    MUST,
    f"{REGISTRATION}#authorization-server-binding",
    scenario="oauth-issuer-changed",
    since="2026-07-28",
    answers=Answers(
        (
            "credentials|client_id|client id|registration",
            "another authorization server|different authorization server"
            "|new authorization server|authorization server changes|issuer changes",
        ),
        says="re-register|register again|register anew|new registration|issuer",
        never="reuse|same credentials|same client_id",
    ),
    fix=Fix(
        "Store client credentials and tokens under their issuer, and register again when the "
        "protected resource metadata names another.",
        why="The new authorization server would otherwise learn the old one's secrets.",
    ),
)
def issuer_binding(traffic: ClientTraffic) -> Finding:
    """When a server moves to another authorization server, a client registers there anew and
    does not send it the old credentials."""
    flow = Flow(traffic.scenario_run("oauth-issuer-changed"))
    # An issuer's endpoints differ only in their last segment.
    issuers = {
        served(e, "client_id"): path(e).rpartition("/")[0] for e in flow.serving("client_id")
    }
    for request in (*flow.authorizations, *flow.token_requests):
        issuer = path(request).rpartition("/")[0]
        if issuers.get(client_id(request), issuer) != issuer:
            return violated("it sent the old client_id to the new issuer", request)
    if len(set(issuers.values())) > 1:
        return supported("it registered with the new issuer", flow.serving("client_id")[-1])
    raise Untestable("the client did not go to the new authorization server")
