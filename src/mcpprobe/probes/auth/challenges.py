"""How a server turns away a request that has no token, or a made-up one."""

import base64

from mcpprobe.auth.urls import origin_of
from mcpprobe.probes.auth.attempts import attempt, sent_as
from mcpprobe.probes.auth.binding import FIRST, INDEX, WITH_METADATA, oauth_probe
from mcpprobe.probes.auth.gate import find_gate, gate_for_tokens, without_credentials
from mcpprobe.probes.auth.published import challenge_of, resource_metadata
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import (
    Finding,
    Untestable,
    absent,
    partly,
    supported,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import HTTP, MAY, MUST, SHOULD, SSE, Fix, probe
from mcpprobe.wire.challenge import bearer_challenge, challenge_error
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.values import as_list, dig

TOKEN_HANDLING, ERROR_HANDLING = f"{INDEX}#token-handling", f"{INDEX}#error-handling"

# Shaped as a JWT, so that a server has no cause to call it malformed. Nobody signed it.
_MADE_UP_TOKEN = ".".join(
    base64.urlsafe_b64encode(part).decode().rstrip("=")
    for part in (
        b'{"alg":"RS256","typ":"at+jwt","kid":"mcpprobe"}',
        b'{"iss":"https://mcpprobe.invalid","sub":"mcpprobe","exp":4102444800}',
        bytes(range(256)),
    )
)
_MALFORMED_TOKEN = "mcpprobe-malformed.token"


@probe(
    "auth.protected",
    MAY,
    spec=f"{INDEX}#protocol-requirements",
    since=FIRST,
    on=HTTP + SSE,
    stage=Stage.SEPARATE,
    at_gate=True,
)
async def protected(server: Connection) -> Finding:
    """The server refuses some request that comes without credentials."""
    gate, reply = await server.once(without_credentials)
    if gate is None:
        return absent("no request without credentials was challenged", reply)
    return supported(sent_as("without credentials", reply), reply)


@oauth_probe(
    "auth.unauthenticated-401",
    MUST,
    spec=ERROR_HANDLING,
    answers=Answers(
        "protected|authorization|authorized|OAuth|unauthenticated|requires token",
        missing="token|credentials|Authorization header",
        unless="progress|metadata|well-known|scope|not protected|public",
        statuses=(401,),
        names="WWW-Authenticate|resource_metadata",
    ),
    fix=Fix(
        "Answer a request that has no token with HTTP 401 and a WWW-Authenticate: Bearer "
        "header, in place of a 403, a redirect or a JSON-RPC error.",
        why="The 401 is what makes a client start the login.",
    ),
)
async def unauthenticated_401(server: Connection) -> Finding:
    """A protected request without a token gets HTTP 401."""
    gate = await find_gate(server)
    refusal = gate.refusal
    observed = sent_as("without credentials", refusal)
    if gate.needs_headers and not refusal.gated:
        return unknown(f"{observed}, which may be for want of a --header and not a token", refusal)
    return verdict(refusal.status == 401, observed, refusal).expecting("HTTP 401")


def refuses_token(reply: Exchange, who: str) -> Finding:
    """For a protected request whose token is not valid here."""
    observed = sent_as(who, reply)
    if reply.status == 401:
        finding = supported(observed, reply)
    elif reply.gated or (reply.http_error and challenge_error(reply) == "invalid_token"):
        finding = partly(observed, reply).noting(guarded=True)
    elif reply.http_error or reply.failure or reply.from_gateway:
        finding = unknown(f"{observed}, which may have another cause than the token", reply)
    else:
        finding = violated(observed, reply)
    return finding.expecting("HTTP 401")


@step(Stage.SEPARATE)
async def with_made_up_token(server: Connection) -> Exchange:
    gate = await gate_for_tokens(server)
    if gate.refusal is server.shut_out and not server.opening.gated:
        raise NoResponse.of(gate.refusal)  # it is the other era's opening that is protected
    return await attempt(server, _MADE_UP_TOKEN, gate.requests)


@oauth_probe(
    "auth.invalid-token-401",
    MUST,
    spec=TOKEN_HANDLING,
    answers=Answers(
        invalid="token",
        unknown="token",
        unless="refresh|progress|token endpoint|scope|upstream",
        statuses=(401,),
    ),
    exposes=True,
    fix=Fix(
        "Verify each token's signature, issuer and expiry before handling the request, and "
        "answer HTTP 401 when any check fails.",
        why="An unchecked token lets anyone in, and only a 401 makes a client fetch a new one.",
        typescript="In 1.x, throw InvalidTokenError from verifyAccessToken(); "
        "requireBearerAuth() answers a plain Error with HTTP 500.",
    ),
)
async def invalid_token_401(server: Connection) -> Finding:
    """A protected request with a made-up bearer token gets HTTP 401."""
    return refuses_token(await server.once(with_made_up_token), "with a made-up token")


@oauth_probe(
    "auth.invalid-token-challenge",
    MUST,
    spec=TOKEN_HANDLING,
    answers=Answers(
        invalid="token",
        unknown="token",
        unless="refresh|progress|token endpoint|scope|upstream",
        statuses=(401,),
        names="WWW-Authenticate|invalid_token",
    ),
    fix=Fix(
        'Send WWW-Authenticate: Bearer error="invalid_token" with the 401 for a token that '
        "you refuse.",
        why="The challenge tells the client to renew its token.",
    ),
)
async def invalid_token_challenge(server: Connection) -> Finding:
    """The refusal of a made-up token has a Bearer challenge in WWW-Authenticate."""
    reply = await server.once(with_made_up_token)
    if not reply.gated:
        raise Untestable("the made-up token did not get HTTP 401")
    has_one = bearer_challenge(reply) is not None
    observed = f"HTTP {reply.status} with {'a' if has_one else 'no'} Bearer challenge"
    return verdict(has_one, observed, reply)


@oauth_probe(
    "auth.malformed-token-refused",
    MUST,
    spec=ERROR_HANDLING,
    answers=Answers("malformed token|malformed authorization", statuses=(401, 400)),
    exposes=True,
    fix=Fix(
        "Catch the failure to parse a token, and answer HTTP 401 as for any other invalid one.",
        why="Only a 401 makes a client replace a damaged token, and an unread one must not let "
        "anyone in.",
        typescript="In 1.x, throw InvalidTokenError from verifyAccessToken(); "
        "requireBearerAuth() answers a plain Error with HTTP 500.",
    ),
)
async def malformed_token(server: Connection) -> Finding:
    """A protected request whose bearer token is no JWT, nor any token that was issued, gets HTTP
    401 or 400."""
    if not (await server.once(with_made_up_token)).gated:
        raise Untestable("a well-formed made-up token is not refused; see auth.invalid-token-401")
    requests, who = (await gate_for_tokens(server)).requests, "with a malformed token"
    reply = await attempt(server, _MALFORMED_TOKEN, requests)
    if reply.status == 400:
        return supported(sent_as(who, reply), reply)
    if reply.status == 500:  # a passing failure would not spare the request in between
        control = await attempt(server, _MADE_UP_TOKEN, requests)
        again = await attempt(server, _MALFORMED_TOKEN, requests)
        if control.gated and again.status == 500:
            finding = violated(f"{sent_as(who, again)}, twice", again, control)
            return finding.expecting("HTTP 401 or 400").noting(guarded=True)
    return refuses_token(reply, who).expecting("HTTP 401 or 400")


async def _challenge_has(server: Connection, parameter: str) -> Finding:
    refusal = (await find_gate(server)).refusal
    if refusal.status != 401:
        raise Untestable("no request without credentials got HTTP 401")
    challenge = bearer_challenge(refusal)
    if challenge is None:
        return violated("the 401 has no Bearer challenge", refusal)
    given = challenge.get(parameter)
    return verdict(given, f"the 401's challenge has {'' if given else 'no '}{parameter}", refusal)


@oauth_probe(
    "auth.challenge-resource-metadata",
    MUST,
    version=2,
    spec="basic/authorization#authorization-server-location",
    since=WITH_METADATA,
    until=WITH_METADATA,
    answers=Answers(("401|challenge", "metadata"), names="resource_metadata|WWW-Authenticate"),
    fix=Fix(
        'Add resource_metadata="URL" to the Bearer challenge in the 401\'s WWW-Authenticate '
        "header, with the URL of your protected resource metadata.",
        why="It is the client's first step towards finding where to log in.",
        python="In 1.x and 2.x, set resource_server_url in AuthSettings.",
        typescript="In 1.x and 2.x, pass resourceMetadataUrl to requireBearerAuth().",
    ),
)
async def challenge_resource_metadata(server: Connection) -> Finding:
    """A 401's challenge gives the URL of the protected resource metadata in resource_metadata."""
    finding = await _challenge_has(server, "resource_metadata")
    if finding.status.passed:
        refusal = finding.exchanges[0]
        if not origin_of((bearer_challenge(refusal) or {})["resource_metadata"]):
            return violated("resource_metadata is not an absolute http or https URL", refusal)
    return finding


@oauth_probe(
    "auth.challenge-scope",
    SHOULD,
    spec=f"{INDEX}#scope-selection-strategy",
    since="2025-11-25",
    answers=Answers(
        ("401|challenge", "scope"),
        unless="403|insufficient",
        names="WWW-Authenticate",
        says="scope parameter|challenge",
    ),
    fix=Fix(
        'Add scope="..." to the Bearer challenge in the 401\'s WWW-Authenticate header, with '
        "the scopes that the request needs.",
        why="Without it a client may ask the user for every scope there is.",
        python="In 2.x, set scopes_supported in AuthSettings.",
        typescript="In 1.x, pass requiredScopes to requireBearerAuth().",
    ),
)
async def challenge_scope(server: Connection) -> Finding:
    """A 401's challenge says in scope which scopes to ask for."""
    return await _challenge_has(server, "scope")


@oauth_probe(
    "auth.no-offline-access",
    SHOULD,
    spec=f"{INDEX}#refresh-tokens",
    since="2026-07-28",
    answers=Answers("offline_access", says="omit|leave out", never="include|advertise|require"),
    fix=Fix(
        "Remove offline_access from the challenge's scope and from scopes_supported in the "
        "resource metadata.",
        why="Refresh tokens are a matter between the client and the authorization server.",
    ),
)
async def no_offline_access(server: Connection) -> Finding:
    """Neither the challenge's scope nor the resource's scopes_supported has offline_access."""
    published = await server.once(resource_metadata)
    places = {
        "the challenge's scope": (await challenge_of(server)).get("scope", "").split(),
        "scopes_supported": as_list(dig(published.document, "scopes_supported")),
    }
    if not any(places.values()):
        raise Untestable("the server names no scope")
    faulty = [place for place, scopes in places.items() if "offline_access" in scopes]
    where = " and ".join(faulty or (place for place, scopes in places.items() if scopes))
    observed = f"offline_access is {'in' if faulty else 'absent from'} {where}"
    return verdict(not faulty, observed, (await find_gate(server)).refusal, *published.tried[-1:])
