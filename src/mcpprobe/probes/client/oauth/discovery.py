"""How a client finds the authorization server, and checks what it finds."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from mcpprobe.probes.client.oauth.flow import (
    DISCOVERY,
    PAGE,
    Flow,
    authorized,
    flows,
    oauth_rule,
    path,
    query,
    served,
)
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, absent, supported, violated
from mcpprobe.probes.kit.registry import MUST, Fix
from mcpprobe.wire.challenge import bearer_challenge

_RESOURCE = "/.well-known/oauth-protected-resource"
_AUTHORITY = "/.well-known/oauth-authorization-server"
_OPENID = "/.well-known/openid-configuration"


@oauth_rule(
    "client.oauth-discovery",
    MUST,
    f"{PAGE}#overview",
    answers=Answers(
        ("client", "authorization server", "find|discover|locate|learn"),
        names="resource_metadata|authorization_servers|oauth-protected-resource|WWW-Authenticate",
        says="protected resource metadata|9728",
        never="hard-code|DNS|server/discover",
    ),
    fix=Fix(
        "After a 401, fetch the protected resource metadata from the challenge's "
        "resource_metadata or the well-known URL, and use an issuer from "
        "authorization_servers.",
        why="The authorization server is often on another origin than the MCP server.",
    ),
)
def discovery(traffic: ClientTraffic) -> Finding:
    """A client finds the authorization server through the protected resource metadata."""
    flow = authorized(traffic)
    request = flow.authorizations[0]
    for exchange in flow.serving("authorization_servers"):
        if exchange.order < request.order:
            return supported(
                "it fetched that metadata before it asked for a code", exchange, request
            )
    return violated("it asked for a code without fetching that metadata", request)


def _looked_up(flow: Flow, *wanted: str) -> Check:
    """Whether it asked for these paths in this order, of which only the last is served."""
    if not flow.challenges:
        raise Untestable("the client sent nothing that was challenged")
    tried = {path(e): e for e in reversed(flow.run.exchanges) if e.verb == "GET"}
    if missed := [each for each in wanted if each not in tried]:
        # Each step of a login comes after discovery, so it shows that discovery is over.
        later = [*flow.registrations, *flow.authorizations]
        if not (later or flow.run.gave_up()):
            raise Untestable("the client was not seen to finish looking")
        return Check((later or flow.challenges)[0], f"it never asked for {missed[0]}")
    asked = sorted(wanted, key=lambda each: tried[each].order)
    early = next((a for a, w in zip(asked, wanted, strict=True) if a != w), None)
    return Check(tried[early or wanted[-1]], early and f"it asked for {early} out of turn")


@oauth_rule(
    "client.oauth-challenge-followed",
    MUST,
    f"{DISCOVERY}#protected-resource-metadata-discovery-requirements",
    of="challenge",
    scenario="oauth-metadata-elsewhere",
    formerly={
        "2025-06-18": "basic/authorization#authorization-server-location",
        "2025-11-25": "basic/authorization#protected-resource-metadata-discovery-requirements",
    },
    answers=Answers(
        ("resource_metadata", "client"),
        unless="attack|malicious|SSRF",
        says="fetch|follow|protected resource metadata",
        never="ignore|token endpoint|guess",
    ),
    fix=Fix(
        "Read resource_metadata from the WWW-Authenticate header of a 401, and fetch that URL.",
        why="A server behind a gateway often cannot use the well-known path.",
    ),
)
def challenge_followed(traffic: ClientTraffic) -> Iterator[Check]:
    """A client fetches the protected resource metadata from the URL in the challenge."""
    for flow in flows(traffic, "oauth-metadata-elsewhere"):
        for challenge in flow.challenges[:1]:
            named = (bearer_challenge(challenge) or {})["resource_metadata"]
            yield _looked_up(flow, urlsplit(named).path)


@oauth_rule(
    "client.oauth-well-known-fallback",
    MUST,
    f"{DISCOVERY}#protected-resource-metadata-discovery-requirements",
    of="search for the metadata",
    scenario="oauth-well-known",
    since="2025-11-25",
    answers=Answers(
        ("401|challenge|WWW-Authenticate", "client"),
        missing="resource_metadata",
        names="oauth-protected-resource",
        says="well-known",
        never="give up|abort|ask user",
    ),
    fix=Fix(
        f"When a 401 has no resource_metadata, try {_RESOURCE} followed by the endpoint's path, "
        "and then without it.",
        why="A server need not name its metadata in the challenge.",
    ),
)
def well_known_fallback(traffic: ClientTraffic) -> Iterator[Check]:
    """When the challenge names no metadata, a client tries the well-known URL for the endpoint's
    path, and then the one at the root."""
    for flow in flows(traffic, "oauth-well-known"):
        yield _looked_up(flow, _RESOURCE + urlsplit(flow.run.url or "").path, _RESOURCE)


@oauth_rule(
    "client.oauth-discovery-order",
    MUST,
    f"{DISCOVERY}#authorization-server-metadata-discovery",
    of="search for the metadata",
    scenario="oauth-issuer-path",
    since="2025-11-25",
    answers=Answers(
        ("well-known|discovery", "authorization server|issuer", "order|first"),
        names="oauth-authorization-server",
        says="8414|OAuth first",
    ),
    fix=Fix(
        f"Try {_AUTHORITY} and then {_OPENID}, each followed by the issuer's path. For an issuer "
        f"with a path, try ISSUER{_OPENID} last.",
        why="Many authorization servers publish only one of these.",
    ),
)
def discovery_order(traffic: ClientTraffic) -> Iterator[Check]:
    """A client tries each well-known URL of an authorization server's metadata in turn: OAuth's
    first, and then those of OpenID Connect."""
    for flow in flows(traffic, "oauth-issuer-path"):
        for resource in flow.serving("authorization_servers")[:1]:
            tenant = urlsplit(served(resource, "authorization_servers")[0]).path
            wanted = dict.fromkeys([_AUTHORITY + tenant, _OPENID + tenant, tenant + _OPENID])
            yield _looked_up(flow, *wanted)


def _in_each(traffic: ClientTraffic, scenario: str, judge: Callable[[Flow], Finding]) -> Finding:
    """The gravest finding in a scenario and its variants."""
    findings = [judge(Flow(traffic.scenario_run(scenario)))]
    for flow in flows(traffic, scenario):
        with suppress(Untestable):
            findings.append(judge(flow))
    return min(findings, key=lambda finding: (not finding.violates, finding.status.passed))


@oauth_rule(
    "client.oauth-resource-checked",
    MUST,
    f"{PAGE}#overview",
    scenario="oauth-wrong-resource",
    answers=Answers(
        ("protected resource metadata", "client", "another resource|different resource|not match"),
        says="reject|not use|abort",
        never="proceed|anyway",
    ),
    fix=Fix(
        "Stop the login when resource in the protected resource metadata is not the MCP server "
        "that you connect to (RFC 9728, section 3.3).",
        why="A server could otherwise collect a token that is meant for another.",
    ),
)
def resource_checked(traffic: ClientTraffic) -> Finding:
    """A client does not use protected resource metadata that describes another resource."""
    return _in_each(traffic, "oauth-wrong-resource", partial(_resource_refused, traffic))


def _resource_refused(traffic: ClientTraffic, flow: Flow) -> Finding:
    for metadata in flow.serving("authorization_servers")[:1]:
        for request in flow.authorizations:
            if query(request).get("resource") == served(metadata, "resource"):
                return violated("it asked for a code for that other resource", request, metadata)
        # Earlier revisions say whom a token is for, and leave the checking of metadata to the RFC.
        for request in flow.authorizations:
            found = violated if traffic.modern else absent
            return found("it went on, though without naming that resource", request, metadata)
    return flow.refusal_of("authorization_servers")


@oauth_rule(
    "client.oauth-metadata-issuer-checked",
    MUST,
    f"{DISCOVERY}#authorization-server-metadata-discovery",
    scenario="oauth-metadata-issuer",
    since="2026-07-28",
    answers=Answers(
        ("issuer", "metadata", "client"),
        mismatched="issuer",
        says="reject|not use|abort|discard",
        never="normalize|accept|proceed",
    ),
    fix=Fix(
        "Stop the login when issuer in the authorization server's metadata is not exactly the "
        "issuer whose metadata you asked for.",
        why="One authorization server could otherwise pass itself off as another.",
    ),
)
def metadata_issuer_checked(traffic: ClientTraffic) -> Finding:
    """A client does not use authorization server metadata that names another issuer."""
    return _in_each(traffic, "oauth-metadata-issuer", _issuer_refused)


def _issuer_refused(flow: Flow) -> Finding:
    for used in (*flow.registrations, *flow.authorizations):
        return violated("it used an endpoint from it", used, *flow.serving("issuer")[:1])
    return flow.refusal_of("issuer")


def _at_the_origin(traffic: ClientTraffic, scenario: str) -> Finding:
    """Authorization comes before a version is agreed, so only the one asked for binds a client."""
    flow = Flow(traffic.scenario_run(scenario))
    looked = [e for e in flow.run.exchanges if path(e) == _AUTHORITY]
    asked = [e for e in flow.authorizations if path(e) == "/authorize"]
    if looked and asked and looked[0].order < asked[0].order:
        return supported(
            "it looked for the metadata, and then asked for a code", asked[0], looked[0]
        )
    if not flow.challenges or not (flow.authorizations or flow.run.gave_up()):
        raise Untestable("the client was not seen to finish looking")
    observed = (
        "it asked /authorize for no code" if looked else f"it did not first ask for {_AUTHORITY}"
    )
    if any(exchange.version == traffic.revision for exchange in flow.run.exchanges):
        return violated(observed, *looked[:1], flow.challenges[0])
    return absent(f"{observed}, but it prefers a later revision", *looked[:1], flow.challenges[0])


@oauth_rule(
    "client.oauth-metadata-at-origin",
    MUST,
    "basic/authorization#authorization-base-url",
    scenario="oauth-origin-only",
    since="2025-03-26",
    until="2025-03-26",
    fix=Fix(
        f"After a 401, fetch {_AUTHORITY} at the MCP server's origin.",
        why="A server of this revision has no protected resource metadata.",
    ),
)
def metadata_at_origin(traffic: ClientTraffic) -> Finding:
    """A client looks for the authorization server's metadata at the MCP server's origin."""
    return _at_the_origin(traffic, "oauth-origin-only")


@oauth_rule(
    "client.oauth-default-endpoints",
    MUST,
    "basic/authorization#fallbacks-for-servers-without-metadata-discovery",
    scenario="oauth-no-metadata",
    since="2025-03-26",
    until="2025-03-26",
    fix=Fix(
        "When the origin has no authorization server metadata, use /register, /authorize and "
        "/token there.",
        why="A server of this revision need not publish any.",
    ),
)
def default_endpoints(traffic: ClientTraffic) -> Finding:
    """When it finds no metadata, a client uses the default endpoints at the server's origin."""
    return _at_the_origin(traffic, "oauth-no-metadata")
