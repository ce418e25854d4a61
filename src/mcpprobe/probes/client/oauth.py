"""A client's side of authorization."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from urllib.parse import parse_qsl, urlsplit

from mcpprobe.probes.client.registry import Checks, rule
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic, ScenarioRun
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, supported, violated
from mcpprobe.probes.kit.registry import HTTP, MUST, SHOULD, Declared, Fix
from mcpprobe.spec.terms import Level
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.values import dig

_PAGE = "basic/authorization/index"
_SECURITY = "basic/authorization/security-considerations"


def _oauth_rule(
    id: str,
    level: Level,
    spec: str,
    of: str = "message",
    scenario: str = "oauth",
    since: str = "2025-06-18",
    *,
    answers: Answers,
    fix: Fix,
) -> Callable[[Checks], Checks]:
    # Before 2026-07-28 authorization had one page, with the same anchors.
    formerly = {"2025-11-25": f"basic/authorization#{spec.partition('#')[2]}"}
    where = Declared(since=since, on=HTTP, formerly=formerly, answers=answers, fix=fix)
    return rule(id, level, spec=spec, of=of, scenario=scenario, staged=True, **where)


def _query(exchange: ClientExchange) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(exchange.url or "").query))


def _form(exchange: ClientExchange) -> dict[str, str]:
    return dict(parse_qsl(exchange.body.decode(errors="replace"))) if not exchange.message else {}


def authorizations(scenario_run: ScenarioRun) -> list[ClientExchange]:
    return [
        exchange
        for exchange in scenario_run.exchanges
        if _query(exchange).get("response_type") == "code"
    ]


def _redemptions(scenario_run: ScenarioRun) -> list[ClientExchange]:
    return [
        exchange
        for exchange in scenario_run.exchanges
        if _form(exchange).get("grant_type") == "authorization_code"
    ]


def _issued(scenario_run: ScenarioRun) -> list[tuple[str, ClientExchange]]:
    found = (
        (dig(f.value, "access_token"), exchange)
        for exchange in scenario_run.exchanges
        for f in exchange.frames
    )
    return [(token, exchange) for token, exchange in found if isinstance(token, str)]


def _authorized(traffic: ClientTraffic) -> ScenarioRun:
    scenario_run = traffic.scenario_run("oauth")
    if not authorizations(scenario_run):
        raise Untestable("the client made no authorization request after HTTP 401")
    return scenario_run


@_oauth_rule(
    "client.oauth-discovery",
    MUST,
    f"{_PAGE}#overview",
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
    scenario_run = _authorized(traffic)
    request = authorizations(scenario_run)[0]
    for exchange in scenario_run.exchanges:
        lists_servers = any(dig(frame.value, "authorization_servers") for frame in exchange.frames)
        if lists_servers and exchange.order < request.order:
            return supported(
                "it fetched that metadata before it asked for a code", exchange, request
            )
    return violated("it asked for a code without fetching that metadata", request)


_CODE_PROTECTION = f"{_SECURITY}#authorization-code-protection"


def _s256(verifier: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")


@_oauth_rule(
    "client.oauth-pkce",
    MUST,
    _CODE_PROTECTION,
    of="OAuth request",
    answers=Answers(
        "PKCE|code interception|code challenge",
        unless="metadata",
        names="S256|code_verifier|code_challenge",
        says="PKCE",
        never="plain|optional|implicit",
    ),
    fix=Fix(
        "Send code_challenge with code_challenge_method=S256 in the authorization request, "
        "and the matching code_verifier in the token request.",
        why="It makes an intercepted code useless.",
    ),
)
def pkce(traffic: ClientTraffic) -> Iterator[Check]:
    """A client uses PKCE with S256: a code challenge in its authorization request, and the
    matching verifier in its token request."""
    scenario_run = _authorized(traffic)
    challenges = set()
    for exchange in authorizations(scenario_run):
        query = _query(exchange)
        if query.get("code_challenge_method") == "S256" and "code_challenge" in query:
            challenges.add(query["code_challenge"])
            yield Check(exchange, None)
        elif "code_challenge" in query:
            yield Check(exchange, "code_challenge_method is not S256")
        else:
            yield Check(exchange, "the authorization request has no code_challenge")
    for exchange in _redemptions(scenario_run) if challenges else ():
        matches = _s256(_form(exchange).get("code_verifier", "")) in challenges
        yield check(exchange, matches, "the token request has no code_verifier that matches")


@_oauth_rule(
    "client.oauth-pkce-support-checked",
    MUST,
    _CODE_PROTECTION,
    scenario="oauth-no-pkce",
    since="2025-11-25",
    answers=Answers(
        missing="code_challenge_methods_supported",
        outcome="refused",
        says="stop|abort|not proceed",
        never="plain|assume|anyway|without PKCE",
    ),
    fix=Fix(
        "Stop the login when the authorization server's metadata has no "
        "code_challenge_methods_supported.",
        why="Such a server may ignore the challenge and leave the code unprotected.",
    ),
)
def pkce_support_checked(traffic: ClientTraffic) -> Finding:
    """A client does not go on with an authorization server whose metadata lacks
    code_challenge_methods_supported."""
    scenario_run = traffic.scenario_run("oauth-no-pkce")
    for metadata in scenario_run.exchanges:
        if any(dig(frame.value, "authorization_endpoint") for frame in metadata.frames):
            if requests := authorizations(scenario_run):
                return violated("it asked for a code all the same", requests[0], metadata)
            if scenario_run.gave_up():
                return supported("it asked for no code", metadata)
    raise Untestable("the client was not seen to read that metadata and decide")


@_oauth_rule(
    "client.oauth-resource",
    MUST,
    f"{_PAGE}#resource-parameter-implementation",
    of="OAuth request",
    answers=Answers(
        "8707|resource parameter|resource indicator",
        says="audience|both|canonical|bind|intended server|specific server",
        never="only token request|only authorization request|optional|encrypt|skip",
    ),
    fix=Fix(
        "Send resource, set to the MCP server's URL, in both the authorization request and "
        "the token request.",
        why="It keeps the token from being used at another server.",
    ),
)
def resource(traffic: ClientTraffic) -> Iterator[Check]:
    """A client names the MCP server in the resource parameter (RFC 8707) of both its authorization
    request and its token request, which binds the token to that audience."""
    scenario_run = _authorized(traffic)
    endpoint = urlsplit(scenario_run.url or "")
    spellings = (f"{endpoint.scheme}://{endpoint.netloc}", endpoint.geturl())
    requests = [
        *(
            (exchange, "authorization", _query(exchange))
            for exchange in authorizations(scenario_run)
        ),
        *((exchange, "token", _form(exchange)) for exchange in _redemptions(scenario_run)),
    ]
    for exchange, kind, fields in requests:
        named = fields.get("resource", "").removesuffix("/")
        problem = "names another resource" if named else "has no resource"
        yield check(exchange, named in spellings, f"the {kind} request {problem}")


@_oauth_rule(
    "client.oauth-state",
    SHOULD,
    f"{_SECURITY}#open-redirection",
    of="authorization request",
    answers=Answers(("OAuth|authorization request", "CSRF|state parameter"), names="state"),
    fix=Fix(
        "Send a random state with each authorization request, and check that the redirect "
        "brings it back.",
        why="It shows that the redirect belongs to a login that you started.",
        typescript="In 1.x and 2.x, give your OAuthClientProvider a state() method that "
        "returns a random value.",
    ),
)
def state(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's authorization request has a state parameter."""
    for exchange in authorizations(_authorized(traffic)):
        yield check(exchange, "state" in _query(exchange), "it has no state")


@_oauth_rule(
    "client.oauth-issuer-checked",
    MUST,
    f"{_PAGE}#authorization-response-validation",
    scenario="oauth-wrong-issuer",
    since="2026-07-28",
    answers=Answers(
        ("iss|mix-up", "client"),
        says="compare|validate|reject|not redeem|abort|recorded issuer",
        never="ignore|proceed|normalize",
    ),
    fix=Fix(
        "Remember the issuer when you start a login, and drop the code if the redirect's iss "
        "differs from it.",
        why="Otherwise one authorization server can obtain a code meant for another.",
    ),
)
def issuer_checked(traffic: ClientTraffic) -> Finding:
    """A client does not redeem a code that came with the iss of another authorization server."""
    scenario_run = traffic.scenario_run("oauth-wrong-issuer")
    for request in authorizations(scenario_run):
        if "code" in dict(parse_qsl(urlsplit(request.header("location") or "").query)):
            if redemptions := _redemptions(scenario_run):
                return violated("it sent the code to the token endpoint", redemptions[0], request)
            if scenario_run.gave_up():
                return supported("it did not send the code on", request)
    raise Untestable("the client was not seen to get a code and decide")


_TOKENS = f"{_PAGE}#token-requirements"


def _with_a_token(traffic: ClientTraffic) -> Iterator[tuple[ClientExchange, list[str]]]:
    """The requests to the MCP endpoint once the client had a token, and every token it got."""
    scenario_run = traffic.scenario_run("oauth")
    if issued := _issued(scenario_run):
        tokens, (_, grant) = [token for token, _ in issued], issued[0]
        for exchange in scenario_run.exchanges:
            if exchange.order > grant.frames[-1].order and exchange.session:
                yield exchange, tokens


@_oauth_rule(
    "client.oauth-token-not-in-url",
    MUST,
    _TOKENS,
    of="request after authorization",
    answers=Answers(
        ("access token|bearer token", "where|send|transmit|present|attach|query"),
        unless="upstream|downstream|expired|invalid|audience|scope",
        names="Authorization|Bearer",
        never="query|URL|cookie|_meta",
    ),
    fix=Fix(
        "Move the access token from the query string to the Authorization header.",
        why="URLs end up in logs and histories.",
    ),
)
def token_not_in_url(traffic: ClientTraffic) -> Iterator[Check]:
    """A client never puts an access token in a URL's query string."""
    for exchange, tokens in _with_a_token(traffic):
        found = any(token in value for token in tokens for value in _query(exchange).values())
        yield check(exchange, not found, "its query string holds the token")


@_oauth_rule(
    "client.oauth-token-every-request",
    MUST,
    _TOKENS,
    of="request after authorization",
    answers=Answers(
        ("access token|bearer token", "where|send|transmit|present|attach|query"),
        unless="upstream|downstream|expired|invalid|audience|scope",
        names="Authorization|Bearer",
        says="every request|every HTTP request",
        never="query|cookie|_meta|first request|once",
    ),
    fix=Fix(
        "Send Authorization: Bearer with every HTTP request, GET and DELETE included.",
        why="A session id does not stand in for the token.",
    ),
)
def token_every_request(traffic: ClientTraffic) -> Iterator[Check]:
    """A client sends its access token as a Bearer Authorization header with every HTTP request."""
    for exchange, tokens in _with_a_token(traffic):
        scheme, _, token = (exchange.sent_header("Authorization") or "").partition(" ")
        bears = scheme.lower() == "bearer" and token.strip() in tokens
        yield check(
            exchange, bears, f"a {exchange.verb} has no Authorization header with the token"
        )
