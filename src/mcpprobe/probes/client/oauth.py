"""A client's side of authorization."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from urllib.parse import parse_qsl, urlsplit

from mcpprobe.probes.client.conduct import Conduct, Turn, Visit
from mcpprobe.probes.client.registry import Checks, rule
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, supported, violated
from mcpprobe.probes.kit.registry import HTTP, MUST, SHOULD, Where
from mcpprobe.spec.terms import Level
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
) -> Callable[[Checks], Checks]:
    # Before 2026-07-28 authorization had one page, with the same anchors.
    formerly = {"2025-11-25": f"basic/authorization#{spec.partition('#')[2]}"}
    where = Where(since=since, on=HTTP, formerly=formerly)
    return rule(id, level, spec=spec, of=of, scenario=scenario, staged=True, **where)


def _query(turn: Turn) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(turn.url or "").query))


def _form(turn: Turn) -> dict[str, str]:
    return dict(parse_qsl(turn.body.decode(errors="replace"))) if not turn.message else {}


def authorizations(visit: Visit) -> list[Turn]:
    return [turn for turn in visit.turns if _query(turn).get("response_type") == "code"]


def _redemptions(visit: Visit) -> list[Turn]:
    return [turn for turn in visit.turns if _form(turn).get("grant_type") == "authorization_code"]


def _issued(visit: Visit) -> list[tuple[str, Turn]]:
    found = ((dig(f.value, "access_token"), turn) for turn in visit.turns for f in turn.frames)
    return [(token, turn) for token, turn in found if isinstance(token, str)]


def _authorized(conduct: Conduct) -> Visit:
    visit = conduct.visit("oauth")
    if not authorizations(visit):
        raise Untestable("the client made no authorization request after HTTP 401")
    return visit


@_oauth_rule("client.oauth-discovery", MUST, f"{_PAGE}#overview")
def discovery(conduct: Conduct) -> Finding:
    """A client finds the authorization server through the protected resource metadata."""
    visit = _authorized(conduct)
    request = authorizations(visit)[0]
    for turn in visit.turns:
        lists_servers = any(dig(frame.value, "authorization_servers") for frame in turn.frames)
        if lists_servers and turn.order < request.order:
            return supported("it fetched that metadata before it asked for a code", turn, request)
    return violated("it asked for a code without fetching that metadata", request)


_CODE_PROTECTION = f"{_SECURITY}#authorization-code-protection"


def _s256(verifier: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")


@_oauth_rule("client.oauth-pkce", MUST, _CODE_PROTECTION, of="OAuth request")
def pkce(conduct: Conduct) -> Iterator[Check]:
    """A client uses PKCE with S256: a code challenge in its authorization request, and the
    matching verifier in its token request."""
    visit = _authorized(conduct)
    challenges = set()
    for turn in authorizations(visit):
        query = _query(turn)
        if query.get("code_challenge_method") == "S256" and "code_challenge" in query:
            challenges.add(query["code_challenge"])
            yield Check(turn, None)
        elif "code_challenge" in query:
            yield Check(turn, "code_challenge_method is not S256")
        else:
            yield Check(turn, "the authorization request has no code_challenge")
    for turn in _redemptions(visit) if challenges else ():
        matches = _s256(_form(turn).get("code_verifier", "")) in challenges
        yield check(turn, matches, "the token request has no code_verifier that matches")


@_oauth_rule(
    "client.oauth-pkce-support-checked",
    MUST,
    _CODE_PROTECTION,
    scenario="oauth-no-pkce",
    since="2025-11-25",
)
def pkce_support_checked(conduct: Conduct) -> Finding:
    """A client does not go on with an authorization server whose metadata lacks
    code_challenge_methods_supported."""
    visit = conduct.visit("oauth-no-pkce")
    for metadata in visit.turns:
        if any(dig(frame.value, "authorization_endpoint") for frame in metadata.frames):
            if requests := authorizations(visit):
                return violated("it asked for a code all the same", requests[0], metadata)
            if visit.gave_up():
                return supported("it asked for no code", metadata)
    raise Untestable("the client was not seen to read that metadata and decide")


@_oauth_rule(
    "client.oauth-resource", MUST, f"{_PAGE}#resource-parameter-implementation", of="OAuth request"
)
def resource(conduct: Conduct) -> Iterator[Check]:
    """A client names the MCP server in the resource parameter (RFC 8707) of both its authorization
    request and its token request, which binds the token to that audience."""
    visit = _authorized(conduct)
    endpoint = urlsplit(visit.url or "")
    spellings = (f"{endpoint.scheme}://{endpoint.netloc}", endpoint.geturl())
    requests = [
        *((turn, "authorization", _query(turn)) for turn in authorizations(visit)),
        *((turn, "token", _form(turn)) for turn in _redemptions(visit)),
    ]
    for turn, kind, fields in requests:
        named = fields.get("resource", "").removesuffix("/")
        problem = "names another resource" if named else "has no resource"
        yield check(turn, named in spellings, f"the {kind} request {problem}")


@_oauth_rule(
    "client.oauth-state", SHOULD, f"{_SECURITY}#open-redirection", of="authorization request"
)
def state(conduct: Conduct) -> Iterator[Check]:
    """A client's authorization request has a state parameter."""
    for turn in authorizations(_authorized(conduct)):
        yield check(turn, "state" in _query(turn), "it has no state")


@_oauth_rule(
    "client.oauth-issuer-checked",
    MUST,
    f"{_PAGE}#authorization-response-validation",
    scenario="oauth-wrong-issuer",
    since="2026-07-28",
)
def issuer_checked(conduct: Conduct) -> Finding:
    """A client does not redeem a code that came with the iss of another authorization server."""
    visit = conduct.visit("oauth-wrong-issuer")
    for request in authorizations(visit):
        if "code" in dict(parse_qsl(urlsplit(request.header("location") or "").query)):
            if redemptions := _redemptions(visit):
                return violated("it sent the code to the token endpoint", redemptions[0], request)
            if visit.gave_up():
                return supported("it did not send the code on", request)
    raise Untestable("the client was not seen to get a code and decide")


_TOKENS = f"{_PAGE}#token-requirements"


def _with_a_token(conduct: Conduct) -> Iterator[tuple[Turn, list[str]]]:
    """The requests to the MCP endpoint once the client had a token, and every token it got."""
    visit = conduct.visit("oauth")
    if issued := _issued(visit):
        tokens, (_, grant) = [token for token, _ in issued], issued[0]
        for turn in visit.turns:
            if turn.order > grant.frames[-1].order and turn.session:
                yield turn, tokens


@_oauth_rule("client.oauth-token-not-in-url", MUST, _TOKENS, of="request after authorization")
def token_not_in_url(conduct: Conduct) -> Iterator[Check]:
    """A client never puts an access token in a URL's query string."""
    for turn, tokens in _with_a_token(conduct):
        found = any(token in value for token in tokens for value in _query(turn).values())
        yield check(turn, not found, "its query string holds the token")


@_oauth_rule("client.oauth-token-every-request", MUST, _TOKENS, of="request after authorization")
def token_every_request(conduct: Conduct) -> Iterator[Check]:
    """A client sends its access token as a Bearer Authorization header with every HTTP request."""
    for turn, tokens in _with_a_token(conduct):
        scheme, _, token = (turn.sent_header("Authorization") or "").partition(" ")
        bears = scheme.lower() == "bearer" and token.strip() in tokens
        yield check(turn, bears, f"a {turn.verb} has no Authorization header with the token")
