"""The authorization server of a protected fixture. It approves every request that is in order."""

import base64
import hashlib
import re
import secrets
import time
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from mcpprobe.reference.protocol import Object, member

SCOPE = "mcp"  # what the MCP endpoints ask for
CLIENT_ID, CLIENT_SECRET = "fixture-client", "fixture-password"  # registered beforehand
METADATA_PATH = "/.well-known/oauth-authorization-server"
SAMPLES_PATH = "/fixture/tokens"

_SCOPES = (SCOPE, "profile", "offline_access")
_LIFETIME = 3600
_LOOPBACK = re.compile(r"(http://(?:localhost|127\.0\.0\.1|\[::1\]))(?::\d+)?(?=/|$)")

Form = dict[str, str]


def origin_of(request: Request) -> str:
    """As the client wrote it, so that the fixture also works behind a relay."""
    return f"{request.url.scheme}://{request.url.netloc}"


class Denied(Exception):
    def __init__(self, error: str, why: str) -> None:
        self.fields = {"error": error, "error_description": why}


@dataclass(frozen=True)
class Client:
    id: str
    secret: str | None = None
    redirects: tuple[str, ...] | None = None  # None: any on loopback

    def may_return_to(self, uri: str) -> bool:
        """A native client chooses its loopback port anew each time."""
        if self.redirects is None:
            return bool(_LOOPBACK.match(uri))
        return _LOOPBACK.sub(r"\1", uri) in [_LOOPBACK.sub(r"\1", own) for own in self.redirects]


@dataclass(frozen=True)
class Grant:
    client: str
    user: str
    audience: str
    scope: str
    expires: float = 0


class Authority:
    path = ""  # of the issuer

    def __init__(self) -> None:
        self.clients = {CLIENT_ID: Client(CLIENT_ID, CLIENT_SECRET)}
        self.codes: dict[str, tuple[Grant, Form]] = {}  # each with its authorization request
        self.access: dict[str, Grant] = {}
        self.refresh: dict[str, Grant] = {}

    def issuer(self, origin: str) -> str:
        return origin + self.path

    def metadata_paths(self) -> list[str]:
        return [METADATA_PATH + self.path]

    def metadata(self, origin: str) -> Object:
        issuer = self.issuer(origin)
        return {
            "issuer": issuer,
            "authorization_endpoint": f"{issuer}/authorize",
            "token_endpoint": f"{issuer}/token",
            "registration_endpoint": f"{issuer}/register",
            "revocation_endpoint": f"{issuer}/revoke",
            "scopes_supported": list(_SCOPES),
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
            "token_endpoint_auth_methods_supported": [
                "none",
                "client_secret_basic",
                "client_secret_post",
            ],
            "code_challenge_methods_supported": ["S256"],
            "client_id_metadata_document_supported": True,
            "authorization_response_iss_parameter_supported": True,
        }

    async def handle(self, request: Request) -> Response | None:
        """None for a request that is not the authorization server's."""
        path, origin = request.url.path, origin_of(request)
        if request.method == "GET" and path in self.metadata_paths():
            return JSONResponse(self.metadata(origin))
        if (request.method, path) == ("GET", SAMPLES_PATH):
            return JSONResponse(self.samples(origin))
        endpoint = {
            ("GET", f"{self.path}/authorize"): self.authorize,
            ("POST", f"{self.path}/token"): self.token,
            ("POST", f"{self.path}/register"): self.register,
            ("POST", f"{self.path}/revoke"): self.revoke,
        }.get((request.method, path))
        try:
            return await endpoint(request) if endpoint else None
        except Denied as denied:
            if denied.fields["error"] == "invalid_client":
                return JSONResponse(denied.fields, 401, {"WWW-Authenticate": 'Basic realm="token"'})
            return JSONResponse(denied.fields, 400)

    def samples(self, origin: str) -> Form:
        """A token that works, and one of each kind that a test of the token rules needs."""
        usual = Grant(CLIENT_ID, "alice", origin, SCOPE)
        return {
            "access_token": self.mint(usual),
            "other_audience": self.mint(replace(usual, audience="https://elsewhere.invalid/mcp")),
            "low_scope": self.mint(replace(usual, scope="profile")),
            "other_user": self.mint(replace(usual, user="bob")),
            "expired_token": self.mint(usual, lifetime=-_LIFETIME),
        }

    def mint(self, grant: Grant, lifetime: float = _LIFETIME) -> str:
        token = secrets.token_urlsafe(24)
        self.access[token] = replace(grant, expires=time.time() + lifetime)
        return token

    def look_up(self, token: str) -> Grant | None:
        grant = self.access.get(token)
        return grant if grant and grant.expires > time.time() else None

    def client(self, id_: str) -> Client | None:
        """The fixture fetches nothing, so a client metadata URL is taken at its word."""
        return Client(id_) if re.fullmatch(r"https://[^/]+/.+", id_) else self.clients.get(id_)

    async def register(self, request: Request) -> Response:
        try:
            asked = await request.json()
        except ValueError:
            raise Denied("invalid_client_metadata", "The body is not JSON") from None
        uris = member(asked, "redirect_uris")
        if not (uris and isinstance(uris, list) and all(isinstance(uri, str) for uri in uris)):
            raise Denied("invalid_redirect_uri", "redirect_uris must list a URI")
        if not all(uri.startswith("https://") or _LOOPBACK.match(uri) for uri in uris):
            raise Denied("invalid_redirect_uri", "A redirect URI is on loopback or uses https")
        method = self.auth_method(asked)
        secret = None if method == "none" else secrets.token_urlsafe(24)
        client = Client(f"client-{secrets.token_hex(8)}", secret, tuple(uris))
        self.clients[client.id] = client
        issued = {"client_secret": secret, "client_secret_expires_at": 0} if secret else {}
        return JSONResponse(
            {**asked, "client_id": client.id, "token_endpoint_auth_method": method, **issued}, 201
        )

    def auth_method(self, asked: Object) -> str:
        return asked.get("token_endpoint_auth_method") or "client_secret_basic"

    async def authorize(self, request: Request) -> Response:
        asked, origin = dict(request.query_params), origin_of(request)
        client, back = self.client(asked.get("client_id", "")), asked.get("redirect_uri", "")
        if client is None or not client.may_return_to(back):
            raise Denied("invalid_request", "The client or its redirect URI is not registered")
        try:
            answer = {"code": self.approve(client, asked, origin)}
        except Denied as denied:
            answer = denied.fields
        answer |= self.echoed(asked, origin)
        return RedirectResponse(
            back + ("&" if urlsplit(back).query else "?") + urlencode(answer), 302
        )

    def echoed(self, asked: Form, origin: str) -> Form:
        """What lets the client tell that a redirect answers its own request."""
        return {"iss": self.issuer(origin)} | {k: asked[k] for k in asked.keys() & {"state"}}

    def approve(self, client: Client, asked: Form, origin: str) -> str:
        if asked.get("response_type") != "code":
            raise Denied("unsupported_response_type", "response_type must be code")
        if asked.get("code_challenge_method") != "S256" or not asked.get("code_challenge"):
            raise Denied("invalid_request", "PKCE with S256 is required")
        code = secrets.token_urlsafe(24)
        self.codes[code] = (
            self.grant(client, asked.get("login_hint", "alice"), asked, origin),
            asked,
        )
        return code

    def grant(self, client: Client, user: str, asked: Form, origin: str) -> Grant:
        scope = asked.get("scope") or SCOPE
        if not set(scope.split()) <= set(_SCOPES):
            raise Denied("invalid_scope", f"The scopes are {', '.join(_SCOPES)}")
        return Grant(client.id, user, asked.get("resource") or origin, scope)

    async def token(self, request: Request) -> Response:
        client, form = await self.authenticate(request)
        kind = form.get("grant_type")
        grant: Grant | None
        if kind == "client_credentials" and client.secret:
            grant = self.grant(client, client.id, form, origin_of(request))
        elif kind == "authorization_code":
            grant = self.redeem(form)
        elif kind == "refresh_token":
            grant = self.refresh.pop(form.get("refresh_token", ""), None)  # each works once
        else:
            raise Denied("unsupported_grant_type", "This client has no such grant")
        if grant is None or grant.client != client.id:
            raise Denied("invalid_grant", "The grant is unknown, used up or another client's")
        if form.get("resource", grant.audience) != grant.audience:
            raise Denied("invalid_target", "The grant is for another resource")
        issued = {"access_token": self.mint(grant), "token_type": "Bearer", "scope": grant.scope}
        if kind != "client_credentials":
            issued["refresh_token"] = secrets.token_urlsafe(24)
            self.refresh[issued["refresh_token"]] = grant
        return JSONResponse({**issued, "expires_in": _LIFETIME}, 200, {"Cache-Control": "no-store"})

    def redeem(self, form: Form) -> Grant | None:
        grant, asked = self.codes.pop(form.get("code", ""), (None, {}))
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        proved = base64.urlsafe_b64encode(digest).decode().rstrip("=") == asked.get(
            "code_challenge"
        )
        back = asked.get("redirect_uri")
        return grant if proved and form.get("redirect_uri", back) == back else None

    async def revoke(self, request: Request) -> Response:
        client, form = await self.authenticate(request)
        for issued in (self.access, self.refresh):
            if (grant := issued.get(form.get("token", ""))) and grant.client == client.id:
                del issued[form["token"]]
        return Response()

    async def authenticate(self, request: Request) -> tuple[Client, Form]:
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        id_, secret = form.get("client_id", ""), form.get("client_secret")
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                id_, secret = map(unquote_plus, base64.b64decode(encoded).decode().split(":", 1))
            except ValueError:
                id_ = ""
        client = self.client(id_)
        if client is None or client.secret != (secret or None):
            raise Denied("invalid_client", "The client is unknown, or its secret is wrong")
        return client, form
