"""Signing in to a server through a browser, and out again."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Protocol
from urllib.parse import urlsplit

from mcpprobe.auth.authority import Authority, NoToken
from mcpprobe.auth.grant import Client, Grant
from mcpprobe.auth.oauth import Authorization, TokenClient, blank_grant, known_client
from mcpprobe.auth.redirect import Redirect
from mcpprobe.auth.store import DamagedStore, Store
from mcpprobe.auth.tokens import secret_in
from mcpprobe.engine.dialer import Dialer
from mcpprobe.engine.identity import check_issuer
from mcpprobe.engine.options import Options, check_seconds
from mcpprobe.engine.plan import Plan, plan_run
from mcpprobe.errors import UsageError
from mcpprobe.targets.target import FIXTURE_PREFIX


class Browser(Protocol):
    def visit(self, url: str, redirect: Redirect) -> None:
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


def plan_login(url: str, reach: Options) -> Plan:
    if url.startswith(FIXTURE_PREFIX):
        raise UsageError(
            "A fixture supplies its own tokens. To try this, give the URL that "
            "`mcpprobe serve fixture:oauth` prints."
        )
    plan = plan_run(url, replace(reach, anonymous=True, quick=True))
    if plan.target.user_info:
        raise UsageError(
            "A login takes the place of the user and password in the URL. Remove them."
        )
    return plan


async def log_in(plan: Plan, options: LoginOptions, browser: Browser) -> tuple[Grant, Store]:
    name = options.client_secret_env
    secret = None if name is None else secret_in(name, "--client-secret-env")
    plan.redactor.hunt(secret or "")
    store = Store(str(plan.target.url))
    store.prepare()  # before the user goes to any trouble
    async with (
        Redirect(options.port, browser.strayed) as redirect,
        _dialing(plan, options.issuer) as dialer,
    ):
        authority, tokens = await dialer.access.authority(), dialer.access.tokens()
        await _vet(authority, dialer)
        if secret:
            authority.check_secret_may_go(dialer.url)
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


async def log_out(plan: Plan, issuer: str | None) -> list[Removal]:
    """The tokens leave this machine whether or not they can be revoked."""
    store = Store(str(plan.target.url))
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
    return [await _revoke(plan, grant) for grant in leaving]


async def _revoke(plan: Plan, grant: Grant) -> Removal:
    if grant.revocation_endpoint is None:
        return Removal(grant.issuer, False, "the authorization server offers no revocation")
    for secret in grant.secrets:
        plan.redactor.hunt(secret)
    async with _dialing(plan, grant.issuer if grant.issuer_named else None) as dialer:
        try:
            await dialer.access.tokens().revoke(grant, grant.revocation_endpoint)
        except NoToken as failure:
            return Removal(grant.issuer, False, failure.cause)
    return Removal(grant.issuer, True)


@asynccontextmanager
async def _dialing(plan: Plan, issuer: str | None) -> AsyncIterator[Dialer]:
    plan = replace(plan, options=replace(plan.options, issuer=issuer))
    dialer = Dialer(plan, str(plan.target.url))
    try:
        yield dialer
    finally:
        await dialer.close()


async def _vet(authority: Authority, dialer: Dialer) -> None:
    for kind in ("authorization", "token"):
        if objection := await dialer.outside.objection(authority.require(kind)):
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
