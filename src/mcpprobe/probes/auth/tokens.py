"""What a server does with valid tokens: another audience's, a weak one, and its client's own."""

import hashlib
from contextlib import suppress
from dataclasses import replace

from mcpprobe.auth.discovery import document_in
from mcpprobe.auth.urls import origin_of
from mcpprobe.probes.auth.attempts import attempt, denies, outcome, sent_as, spare_token
from mcpprobe.probes.auth.binding import INDEX, SECURITY, WITH_METADATA, oauth_probe
from mcpprobe.probes.auth.challenges import ERROR_HANDLING, TOKEN_HANDLING, refuses_token
from mcpprobe.probes.auth.gate import find_gate, gate_for_tokens, protectable
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import (
    Finding,
    Untestable,
    partly,
    supported,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import HTTP, MUST, SHOULD, Fix
from mcpprobe.probes.steps.fixture import call_fixture, require_fixture
from mcpprobe.probes.transports.streamable_http import glance
from mcpprobe.spec.names import SESSION_HEADER
from mcpprobe.targets.options import ExtraToken
from mcpprobe.wire.challenge import authorization_in, bearer_challenge, challenge_error
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import OMIT, Request
from mcpprobe.wire.values import as_list, dig

_UPSTREAM_LOG = "/upstream/seen"  # where the fixture's upstream API lists digests of its tokens


@oauth_probe(
    "auth.audience",
    MUST,
    spec=TOKEN_HANDLING,
    since=WITH_METADATA,
    needs="token",
    answers=Answers(
        (
            "token",
            "audience|aud|another resource|different resource|another server|"
            "different server|other server|another service|different service|"
            "different API",
        ),
        unless="upstream|downstream|token endpoint|resource parameter",
        statuses=(401,),
        says="audience|issued for",
        never="forward",
    ),
    exposes=True,
    fix=Fix(
        "Compare each token's audience with this server's own URL, and answer HTTP 401 when "
        "they differ.",
        why="Otherwise a token that was given to another service opens this one too.",
        python="In 1.30 and 2.x, set validate_token_resource=True in AuthSettings, and "
        "have your verifier put the audience in AccessToken.resource.",
        typescript="In 1.32 and 2.x, pass expectedResource to requireBearerAuth(), and have "
        "your verifier put the audience in AuthInfo.resource.",
    ),
)
async def audience(server: Connection) -> Finding:
    """A valid token that was issued for another resource gets HTTP 401."""
    token = spare_token(server, ExtraToken.OTHER_AUDIENCE, "a valid token for another server")
    reply = await attempt(server, token, (await gate_for_tokens(server)).requests)
    return refuses_token(reply, "with another audience's token")


@oauth_probe(
    "auth.expired-token-401",
    MUST,
    spec=TOKEN_HANDLING,
    needs="token",
    answers=Answers(
        "expired token|token expired|token has expired|expired access token",
        unless="refresh token|progress|token endpoint|upstream",
        statuses=(401,),
    ),
    exposes=True,
    fix=Fix(
        "Compare each token's expiry with the clock, and answer HTTP 401 once it has passed.",
        why="Otherwise a token that leaked works for ever, and the client never renews its own.",
        python="In 1.x and 2.x, have your verifier set AccessToken.expires_at.",
    ),
)
async def expired_token(server: Connection) -> Finding:
    """A token that the server once accepted, and that has expired, gets HTTP 401."""
    token = spare_token(server, ExtraToken.EXPIRED, "a token for this server that has expired")
    reply = await attempt(server, token, (await gate_for_tokens(server)).requests)
    return refuses_token(reply, "with an expired token")


@oauth_probe(
    "auth.token-on-every-request",
    MUST,
    version=2,
    spec="basic/authorization#token-requirements",
    until="2025-11-25",
    on=HTTP,
    needs="token",
    answers=Answers(
        "session",
        missing="token|credentials|Authorization header",
        unless="progress|metadata|well-known|scope|not protected|public",
        statuses=(401,),
    ),
    exposes=True,
    fix=Fix(
        "Check the bearer token on every HTTP request, also when it has a known session id.",
        why="Otherwise anyone who learns a session id can act as its user.",
    ),
)
async def token_on_every_request(server: Connection) -> Finding:
    """In an authorized session, a protected request without the token gets HTTP 401, whatever its
    verb."""
    gate = await gate_for_tokens(server)
    if server.opening.header(SESSION_HEADER) is None:
        raise Untestable("the server has no sessions")
    request = next(iter(gate.requests or await server.once(protectable)), server.noop_request)
    async with server.fresh() as own:
        reply = await outcome(own.send(replace(request, bearer=OMIT, provokes=True)))
        # Where only some methods are protected, a session's stream and its end need not be.
        for verb in ("GET", "DELETE") if denies(reply) and not gate.requests else ():
            with suppress(NoResponse):
                other = await glance(own, Request(verb=verb, bearer=OMIT, provokes=True))
                succeeded = other.status in (200, 202, 204) and not other.redirects
                if succeeded and (verb == "DELETE" or other.is_stream):
                    return partly(f"a {verb} with only the session id got {describe(other)}", other)
    finding = refuses_token(reply, "with only the session id")
    if reply.status == gate.refusal.status and denies(reply):
        return replace(finding, violates=False)  # auth.unauthenticated-401 judges that status
    return finding


@step(Stage.SEPARATE)
async def with_too_little_scope(server: Connection) -> Exchange:
    token = spare_token(server, ExtraToken.LOW_SCOPE, "a valid token with too little scope")
    await gate_for_tokens(server)
    reply = await attempt(server, token, await server.once(protectable))
    if not denies(reply):
        raise Untestable("the token sufficed for every request; --call a tool that needs more")
    return reply


@oauth_probe(
    "auth.insufficient-scope-403",
    MUST,
    spec=ERROR_HANDLING,
    needs="token",
    answers=Answers(
        "token|request",
        missing="scope|permission",
        invalid="scope",
        unless="authorization server|expired|token endpoint",
        statuses=(403,),
        names="insufficient_scope",
    ),
    fix=Fix(
        "Answer HTTP 403 when the token is valid and lacks a scope. Keep 401 for tokens that "
        "are missing or invalid.",
        why="A 401 makes the client log in again for the same scopes.",
        python="In 1.x and 2.x, set required_scopes in AuthSettings, and have your "
        "verifier return the token with its scopes in place of refusing it.",
        typescript="In 1.x and 2.x, pass requiredScopes to requireBearerAuth().",
    ),
)
async def insufficient_scope_403(server: Connection) -> Finding:
    """A valid token with too little scope gets HTTP 403."""
    reply = await server.once(with_too_little_scope)
    observed = sent_as("with too little scope", reply)
    if reply.status in (401, 403) or challenge_error(reply) == "insufficient_scope":
        return verdict(reply.status == 403, observed, reply).expecting("HTTP 403")
    return unknown(f"{observed}, which may have another cause than the scope", reply)


@oauth_probe(
    "auth.insufficient-scope-challenge",
    SHOULD,
    spec=f"{INDEX}#runtime-insufficient-scope-errors",
    since="2025-11-25",
    needs="token",
    answers=Answers(
        "token|request",
        missing="scope|permission",
        invalid="scope",
        unless="authorization server|expired|token endpoint",
        statuses=(403,),
        names="insufficient_scope|WWW-Authenticate|resource_metadata",
        never="invalid_token",
    ),
    fix=Fix(
        'Send WWW-Authenticate: Bearer error="insufficient_scope", scope="...", '
        'resource_metadata="..." with the 403.',
        why="It tells the client which scope to ask the user for next.",
        typescript="In 1.x, pass both requiredScopes and resourceMetadataUrl to "
        "requireBearerAuth().",
    ),
)
async def insufficient_scope_challenge(server: Connection) -> Finding:
    """The 403 for too little scope has a Bearer challenge with the error insufficient_scope, the
    scope needed and resource_metadata."""
    reply = await server.once(with_too_little_scope)
    if reply.status != 403:
        raise Untestable("the token with too little scope did not get HTTP 403")
    if (challenge := bearer_challenge(reply)) is None:
        return violated("the 403 has no Bearer challenge", reply)
    missing = ['error="insufficient_scope"'] * (challenge.get("error") != "insufficient_scope")
    missing += [name for name in ("scope", "resource_metadata") if not challenge.get(name)]
    if missing:
        return partly(f"the 403's challenge lacks {' and '.join(missing)}", reply)
    return supported("the 403's challenge has all three", reply)


@oauth_probe(
    "auth.no-token-passthrough",
    MUST,
    spec=f"{SECURITY}#access-token-privilege-restriction",
    since=WITH_METADATA,
    needs="fixture",
    answers=Answers(
        ("token", "upstream|downstream|passthrough|third-party API"),
        says="separate token|own token|own credential|different token|new token|"
        "forbid|prohibit|exchange|forbidden|not allowed|anti-pattern",
        never="forward|pass through|reuse|relay|same token|acceptable|fine|recommended",
    ),
    exposes=True,
    fix=Fix(
        "Obtain a separate token for the upstream API, and never forward the Authorization "
        "header that you received.",
        why="A forwarded token lets the upstream API act as the user on your server.",
    ),
)
async def no_token_passthrough(server: Connection) -> Finding:
    """A server calls an upstream API with a token of its own, never with its client's."""
    require_fixture(server)
    await find_gate(server)
    call = await call_fixture(server, "forecast")
    # A URL is fetched only once in a run, so each revision has its own.
    log = await server.fetch(f"{origin_of(server.url)}{_UPSTREAM_LOG}?{server.revision}")
    seen = as_list(dig(document_in(log), "sha256"))
    if not seen:
        raise Untestable("no request reached the upstream API")
    sent = authorization_in(call.sent_headers)
    passed_on = hashlib.sha256(sent.removeprefix("Bearer ").encode()).hexdigest() in seen
    which = "the client's token" if passed_on else "another token, and never the client's"
    return verdict(not passed_on, f"the upstream API received {which}", call, log)
