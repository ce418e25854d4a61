"""Signing in to a server through a browser, and out again."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import parse_qsl, urlsplit

from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from mcpprobe.auth.credentials import check_issuer, secret_in
from mcpprobe.auth.discovery import Authority, NoToken
from mcpprobe.auth.grant import Client, Grant
from mcpprobe.auth.oauth import Authorization, TokenClient, blank_grant, known_client
from mcpprobe.auth.store import DamagedStore, Store
from mcpprobe.errors import UsageError
from mcpprobe.evidence.redaction.redactor import Redactor
from mcpprobe.loopback import listening
from mcpprobe.targets.options import check_seconds
from mcpprobe.wire.exchange import Exchange


class Network(Protocol):
    """How a login reaches one server, and the URLs that it names."""

    async def discover(self) -> Authority: ...

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Exchange: ...

    async def objection(self, url: str) -> str | None:
        """Why the user's browser is not to be sent there, if there is a reason."""


# Takes the issuer that the user named.
Connect = Callable[[str | None], AbstractAsyncContextManager[Network]]


class Browser(Protocol):
    def visit(self, url: str, redirect: "Redirect") -> None:
        """Have the user open the URL. It returns at once."""

    def strayed(self) -> None:
        """Something came to the redirect URI that is not this login's response."""


@dataclass(frozen=True)
class LoginOptions:
    """What `login` was asked, beyond how to reach the server."""

    client_id: str | None = None
    client_secret_env: str | None = None
    client_metadata_url: str | None = None
    issuer: str | None = None
    scope: str | None = None
    port: int = 0
    wait: float = 300

    def __post_init__(self) -> None:
        check_issuer(self.issuer)
        if self.client_secret_env is not None and not self.client_id:
            raise UsageError("--client-secret-env goes with --client-id.")
        if self.client_metadata_url is not None and not _has_path(self.client_metadata_url):
            raise UsageError("--client-metadata-url takes an https URL with a path.")
        check_seconds("--wait", self.wait)


@dataclass(frozen=True)
class Removal:
    issuer: str
    revoked: bool
    reason: str | None = None  # why not


async def sign_in(
    url: str, redactor: Redactor, connect: Connect, options: LoginOptions, browser: Browser
) -> tuple[Grant, Store]:
    name = options.client_secret_env
    secret = None if name is None else secret_in(name, "--client-secret-env")
    redactor.add_secret(secret or "")
    store = Store(url)
    store.prepare()  # before the user goes to any trouble
    async with (
        Redirect(browser.strayed).served(options.port) as redirect,
        connect(options.issuer) as network,
    ):
        authority, tokens = await network.discover(), TokenClient(network.post, redactor)
        await _vet(authority, network)
        if secret:
            authority.check_secret_may_go(url)
        scope = options.scope or _usual_scope(authority)
        client = await _client(authority, options, secret, tokens, redirect.uri, scope)
        authorization = Authorization(
            authority, blank_grant(authority, client, scope), redirect.uri
        )
        arrival = redirect.expect(authorization.state)
        browser.visit(authorization.url, redirect)
        try:
            response = await asyncio.wait_for(arrival, options.wait)
        except TimeoutError:
            advice = (
                f"If the page refused the redirect URI, register {redirect.uri} and fix --port."
            )
            raise NoToken(f"no answer came within --wait {options.wait:g}", advice) from None
        grant = await tokens.redeem(authorization, authorization.code_in(response))
    async with store.locked():
        others = []
        with suppress(DamagedStore):
            others = [other for other in store.grants() if other.issuer != grant.issuer]
        store.write([*others, grant])
    return grant, store


async def sign_out(
    url: str, redactor: Redactor, connect: Connect, issuer: str | None
) -> list[Removal]:
    """The tokens leave this machine whether or not they can be revoked."""
    store = Store(url)
    if not store.path.exists():
        return []
    async with store.locked():
        try:
            grants = store.grants()
        except DamagedStore:
            store.write([])
            return [Removal("an unknown issuer", False, "the stored login was damaged")]
        leaving = [grant for grant in grants if issuer in (None, grant.issuer)]
        store.write([grant for grant in grants if grant not in leaving])
    return [await _revoke(redactor, connect, grant) for grant in leaving]


async def _revoke(redactor: Redactor, connect: Connect, grant: Grant) -> Removal:
    if grant.revocation_endpoint is None:
        return Removal(grant.issuer, False, "the authorization server offers no revocation")
    for secret in grant.secrets:
        redactor.add_secret(secret)
    async with connect(grant.issuer if grant.issuer_named else None) as network:
        try:
            await TokenClient(network.post, redactor).revoke(grant, grant.revocation_endpoint)
        except NoToken as failure:
            return Removal(grant.issuer, False, failure.cause)
    return Removal(grant.issuer, True)


async def _vet(authority: Authority, network: Network) -> None:
    for kind in ("authorization", "token"):
        if objection := await network.objection(authority.require(kind)):
            raise NoToken(f"the {kind} endpoint {objection}", "Nothing was sent there.")
    if not authority.lists("code_challenge_methods", "S256"):
        raise NoToken(
            "the authorization server does not list PKCE with S256, and a client may not go on",
            "Get a token in another way, and give it to `run` with --bearer-env.",
        )


def _usual_scope(authority: Authority) -> str | None:
    """With a refresh token where there is one. Asking for that alone would drop the defaults."""
    scopes = (authority.scope or "").split()
    if scopes and authority.lists("scopes", "offline_access"):
        scopes.append("offline_access")
    return " ".join(dict.fromkeys(scopes)) or None


async def _client(
    authority: Authority,
    options: LoginOptions,
    secret: str | None,
    tokens: TokenClient,
    redirect_uri: str,
    scope: str | None,
) -> Client:
    """An earlier registration is not used again: if it were forgotten, no error would come back."""
    if options.client_id:
        return known_client(authority, options.client_id, secret)
    takes_urls = authority.metadata.get("client_id_metadata_document_supported") is True
    if options.client_metadata_url and takes_urls:
        return Client(options.client_metadata_url)
    if authority.endpoint("registration"):
        return await tokens.register(authority, redirect_uri, scope)
    raise NoToken(
        "the authorization server does not register clients by itself",
        "Register one whose redirect URI is http://127.0.0.1:PORT/callback, and give --client-id "
        + ("and --port, or a --client-metadata-url." if takes_urls else "and --port."),
    )


def _has_path(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.scheme == "https" and bool(parts.hostname and parts.path.strip("/"))
    return False


_PATH = "/callback"
_PAGES = {
    200: "mcpprobe has the answer. Close this page, and return to the terminal.",
    400: "This is not the answer to the login that mcpprobe is waiting for.",
    404: "There is nothing here.",
}


class Redirect:
    """Any program or web page can reach it, so what lacks the state is discarded."""

    uri: str

    def __init__(self, on_stray: Callable[[], None]) -> None:
        self._on_stray = on_stray
        self._state: str | None = None
        self._response: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()

    @asynccontextmanager
    async def served(self, port: int) -> AsyncIterator["Redirect"]:
        async with listening(self._serve, port) as origin:
            self.uri = origin + _PATH
            yield self

    def expect(self, state: str) -> "asyncio.Future[dict[str, str]]":
        self._state = state
        return self._response

    def take(self, address: str) -> int:
        """The HTTP status for a visit to this URL or path."""
        path, _, query = address.partition("#")[0].partition("?")
        if path not in (_PATH, self.uri):
            return 404
        pairs = parse_qsl(query, keep_blank_values=True)
        response = dict(pairs)
        state = response.get("state", "").encode(errors="replace")
        expected = self._state is not None and hmac.compare_digest(state, self._state.encode())
        if not expected or len(response) != len(pairs):
            self._on_stray()
            return 400
        if not self._response.done():
            self._response.set_result(response)
        return 200

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        address = f"{scope['path']}?{scope['query_string'].decode('latin-1')}"
        status = self.take(address) if scope["method"] == "GET" else 404
        page = PlainTextResponse(_PAGES[status], status, {"Cache-Control": "no-store"})
        await page(scope, receive, send)
