"""An OAuth client's messages. Authlib writes them, and the caller brings the network."""

import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import get_args

from authlib.common.security import generate_token
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7009 import prepare_revoke_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from mcpprobe.auth.discovery import Authority, NoToken
from mcpprobe.auth.grant import AuthMethod, Client, Grant, is_bearer_token
from mcpprobe.evidence.redaction.redactor import Redactor
from mcpprobe.evidence.redaction.secrets import ISSUED_SECRETS
from mcpprobe.version import __version__
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import Object, as_object, encode

Post = Callable[[str, Mapping[str, str], bytes], Awaitable[Exchange]]

_FORM = "application/x-www-form-urlencoded"
_METHODS: tuple[AuthMethod, ...] = get_args(AuthMethod)
_ADVICE = {
    "invalid_client": "Check the client's id and secret.",
    "unauthorized_client": "Allow that grant type for this client.",
    "invalid_scope": "Name other scopes with --scope.",
    "invalid_target": "The authorization server must know the MCP server as a resource.",
}
_CODES = (
    *_ADVICE,
    "access_denied",
    "invalid_client_metadata",
    "invalid_grant",
    "invalid_redirect_uri",
    "invalid_request",
    "server_error",
    "temporarily_unavailable",
    "unsupported_grant_type",
    "unsupported_response_type",
)


def known_client(authority: Authority, id_: str, secret: str | None) -> Client:
    posts = authority.lists("token_endpoint_auth_methods", "client_secret_post")
    basic = authority.lists("token_endpoint_auth_methods", "client_secret_basic") or not posts
    method: AuthMethod = "client_secret_basic" if basic else "client_secret_post"
    return Client(id_, secret, method) if secret else Client(id_)


def blank_grant(authority: Authority, client: Client, scope: str | None) -> Grant:
    endpoints = authority.require("token"), authority.endpoint("revocation")
    return Grant(
        authority.issuer, authority.issuer_named, authority.resource, client, *endpoints, scope
    )


@dataclass(frozen=True)
class Authorization:
    """One round of the authorization code flow."""

    authority: Authority
    grant: Grant  # still without tokens
    redirect_uri: str
    state: str = field(default_factory=partial(generate_token, 32), repr=False)
    verifier: str = field(default_factory=partial(generate_token, 64), repr=False)

    @property
    def url(self) -> str:
        offline = "offline_access" in (self.grant.scope or "").split()
        url: str = prepare_grant_uri(
            self.authority.require("authorization"),
            self.grant.client.id,
            "code",
            self.redirect_uri,
            self.grant.scope,
            self.state,
            code_challenge=create_s256_code_challenge(self.verifier),  # type: ignore[no-untyped-call]
            code_challenge_method="S256",
            resource=self.grant.resource,
            prompt="consent" if offline else None,  # or an OpenID provider ignores that scope
        )
        return url

    def code_in(self, response: Mapping[str, str]) -> str:
        """For a response with the right state. Nothing in it is believed before its issuer."""
        promised = self.authority.metadata.get("authorization_response_iss_parameter_supported")
        if (
            response.get("iss", None if promised is True else self.grant.issuer)
            != self.grant.issuer
        ):
            how = "names another issuer" if "iss" in response else "lacks the promised iss"
            raise NoToken(f"the authorization response {how}", "Its code was not used.")
        if "error" in response or not response.get("code"):
            raise _refusal("the authorization request", dict(response), "no code")
        return response["code"]


class TokenClient:
    """Each secret that passes through here is told to the redactor."""

    def __init__(self, post: Post, redactor: Redactor) -> None:
        self._post, self._redactor = post, redactor

    async def register(self, authority: Authority, redirect_uri: str, scope: str | None) -> Client:
        offered = (m for m in _METHODS if authority.lists("token_endpoint_auth_methods", m))
        refreshes = authority.lists("grant_types", "refresh_token")
        refreshes |= "grant_types_supported" not in authority.metadata
        asked = {
            "client_name": "mcpprobe",
            "software_version": __version__,
            "application_type": "native",
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", *["refresh_token"] * refreshes],
            "response_types": ["code"],
            "token_endpoint_auth_method": next(offered, "none"),
        }
        send = partial(self._post, authority.require("registration"), _typed("application/json"))
        reply = await send(encode(asked | ({"scope": scope} if scope else {})))
        if scope and reply.status == 400:  # some know a resource's scopes only at authorization
            reply = await send(encode(asked))
        issued = self._accepted("the registration", reply)
        id_, secret = _text(issued, "client_id"), _text(issued, "client_secret")
        method = issued.get("token_endpoint_auth_method", asked["token_endpoint_auth_method"])
        if id_ is None or method not in _METHODS:
            raise NoToken("the registration gave no client that mcpprobe can act as")
        if secret and "token_endpoint_auth_method" not in issued and method == "none":
            return known_client(authority, id_, secret)
        return Client(id_, secret, method if secret else "none")

    async def redeem(self, authorization: Authorization, code: str) -> Grant:
        for secret in (code, authorization.verifier):
            self._redactor.add_secret(secret)
        return await self._token(
            authorization.grant,
            "authorization_code",
            code=code,
            code_verifier=authorization.verifier,
            redirect_uri=authorization.redirect_uri,
        )

    async def as_client(self, grant: Grant) -> Grant:
        return await self._token(grant, "client_credentials", scope=grant.scope)

    async def refresh(self, grant: Grant) -> Grant:
        return await self._token(grant, "refresh_token", refresh_token=grant.refresh_token)

    async def revoke(self, grant: Grant, endpoint: str) -> None:
        tokens = {"refresh_token": grant.refresh_token, "access_token": grant.access_token}
        forms = [prepare_revoke_token_request(t, hint)[0] for hint, t in tokens.items() if t]
        replies = [await self._as(grant.client, endpoint, form) for form in forms]
        # The first decides: a server need not revoke an access token, which runs out by itself.
        self._accepted("the revocation", replies[0])

    async def _token(self, grant: Grant, kind: str, **fields: str | None) -> Grant:
        body = prepare_token_request(kind, "", resource=grant.resource, **fields)
        began = time.time()
        reply = await self._as(grant.client, grant.token_endpoint, body)
        if grant.client.method == "client_secret_basic" and _rejects_client(reply):
            # A client is registered for one way to send its secret, and users seldom know which.
            posting = replace(grant.client, method="client_secret_post")
            second = await self._as(posting, grant.token_endpoint, body)
            if second.status == 200:
                grant, reply = replace(grant, client=posting), second
        issued = self._accepted("the token request", reply)
        token = _text(issued, "access_token")
        if token is None or not is_bearer_token(token):
            raise NoToken("the token endpoint's reply has no usable access token")
        if str(issued.get("token_type", "bearer")).lower() != "bearer":
            raise NoToken("the authorization server issued a token that is not a bearer token")
        lifetime = re.fullmatch(r"[1-9]\d{0,8}(\.\d*)?", str(issued.get("expires_in")), re.ASCII)
        return replace(
            grant,
            access_token=token,
            refresh_token=_text(issued, "refresh_token") or grant.refresh_token,
            scope=_text(issued, "scope") or grant.scope,
            issued_at=began,
            expires_at=began + float(lifetime[0]) if lifetime else None,
        )

    async def _as(self, client: Client, url: str, form: str) -> Exchange:
        signer = ClientAuth(client.id, client.secret, client.method)
        url, headers, body = signer.prepare("POST", url, _typed(_FORM), form)  # type: ignore[no-untyped-call]
        self._redactor.add_secret(headers.get("Authorization", "").removeprefix("Basic "))
        return await self._post(url, headers, body.encode())

    def _accepted(self, what: str, reply: Exchange) -> Object:
        if reply.failure:
            raise NoToken(f"{what} failed ({reply.cause})", reply.advice or "Try again later.")
        body = _body(reply)
        for name in ISSUED_SECRETS:
            self._redactor.add_secret(_text(body, name) or "")
        if reply.status not in (200, 201, 204) or body.get("error"):
            raise _refusal(what, body, f"HTTP {reply.status}", self._redactor)
        return body


def _body(reply: Exchange) -> Object:
    return as_object(reply.frames[0].value) if reply.frames else {}


def _rejects_client(reply: Exchange) -> bool:
    return reply.status == 401 or _body(reply).get("error") == "invalid_client"


def _typed(media_type: str) -> dict[str, str]:
    return {"Content-Type": media_type}


def _text(body: Object, name: str) -> str | None:
    value = body.get(name)
    return value if isinstance(value, str) and value else None


def _refusal(what: str, body: Object, otherwise: str, redactor: Redactor | None = None) -> NoToken:
    code = body["error"] if body.get("error") in _CODES else ""
    said = _text(body, "error_description") or ("" if code else _text(body, "error")) or ""
    quoted = (redactor or Redactor()).text(said, keep=slice(300))
    advice = [f"It says: {quoted.rstrip('.')}."] * bool(said) + [_ADVICE.get(code, "")]
    return NoToken(
        f"the authorization server refused {what} ({code or otherwise})",
        " ".join(advice).strip() or "Its log may say why.",
        code,
    )
