"""The token that a run presents: getting it, and keeping it current."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial
from typing import Any, Protocol

from mcpprobe.auth.credentials import Credentials, withheld
from mcpprobe.auth.discovery import Authority, NoToken, document_in
from mcpprobe.auth.grant import Client, Grant
from mcpprobe.auth.store import DamagedStore, Store
from mcpprobe.auth.urls import origin_of
from mcpprobe.evidence.redaction.redactor import Redactor
from mcpprobe.targets.options import ExtraToken
from mcpprobe.wire.challenge import authorization_in
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.request import AUTO, Bearer

_FIXTURE_TOKENS = "/fixture/tokens"
_LOG_IN_AGAIN = "Run `mcpprobe login` for it again, or probe it with --anonymous."


class Send(Protocol):
    """A request to a URL that a server named. It stays out of the evidence."""

    async def __call__(
        self, verb: str, url: str, headers: Mapping[str, str] = ..., body: bytes = ...
    ) -> Exchange: ...


class TokenProvider:
    def __init__(
        self, credentials: Credentials, redactor: Redactor, url: str = "", send: Send | None = None
    ) -> None:
        """A stdio server has no `url`, and nothing to `send` with."""
        self.extra_tokens = dict(credentials.extra_tokens)
        self.failure: NoToken | None = None  # why there is no token, or no fresh one
        self._credentials, self._redactor, self._url, self._send = credentials, redactor, url, send
        self._headers = dict(credentials.headers)
        self._grant: Grant | None = None
        self._lock = asyncio.Lock()
        self._was_refused = False

    def headers_for(self, bearer: Bearer) -> Mapping[str, str]:
        if bearer is AUTO:
            return self._headers
        token = {"Authorization": f"Bearer {bearer}"} if isinstance(bearer, str) else {}
        return withheld(self._headers) | token

    async def begin(
        self, discover: Callable[[], Awaitable[Authority]], scope: str | None
    ) -> NoResponse | None:
        """Says why the run cannot be made as the user asked."""
        credentials = self._credentials
        try:
            if credentials.client:
                await self._as_client(credentials.client, await discover(), scope)
            elif credentials.login:
                self._present(credentials.login)
                await self.renew()
                if self.failure and credentials.login.has_expired:
                    raise self.failure
            elif credentials.minted:
                await self._from_fixture()
        except NoToken as failure:
            self.failure = failure
            return NoResponse("no-token", f"no access token was obtained: {failure.cause}")
        return None

    async def renew(self) -> None:
        """Replace a token that is about to expire."""
        async with self._lock:
            if self._grant and self._grant.is_due:
                await self._replace(self._grant)

    async def recover(self, reply: Exchange) -> bool:
        """Whether the run's token was refused and there is a newer one. It gets one once a run."""
        if self._grant is None or reply.status != 401 or reply.bearer is not AUTO:
            return False
        refused = authorization_in(reply.sent_headers)
        async with self._lock:
            if refused == self._headers["Authorization"] and not self._was_refused:
                self._was_refused = True
                await self._replace(self._grant)
        return refused != self._headers["Authorization"]

    async def _as_client(self, client: Client, authority: Authority, scope: str | None) -> None:
        from mcpprobe.auth.oauth import blank_grant, known_client

        authority.check_secret_may_go(self._url)
        known = known_client(authority, client.id, client.secret)
        self._present(await self._obtain(blank_grant(authority, known, scope or authority.scope)))

    async def _obtain(self, grant: Grant) -> Grant:
        """The next access token: as the client, or by the login's refresh token."""
        from mcpprobe.auth.oauth import TokenClient  # Authlib is slow to import

        assert self._send is not None
        endpoint = TokenClient(partial(self._send, "POST"), self._redactor)
        return await (endpoint.as_client if self._credentials.client else endpoint.refresh)(grant)

    async def _replace(self, grant: Grant) -> None:
        if self.failure:
            return
        try:
            if self._credentials.client:
                self._present(await self._obtain(grant))
            else:
                await self._refresh(grant)
        except NoToken as failure:
            self.failure = failure

    async def _refresh(self, stale: Grant) -> None:
        store = Store(self._url)
        try:
            async with store.locked():
                grants = store.grants()
                stored = next((g for g in grants if g.issuer == stale.issuer), None)
                if stored is None:
                    raise NoToken("the login was removed", _LOG_IN_AGAIN)
                self._present(stored)  # another run may have refreshed it
                if stored.access_token == stale.access_token or stored.is_due:
                    await _to_its_end(self._rotate(store, grants, stored))
        except (OSError, DamagedStore) as error:
            raise NoToken("the stored login cannot be updated", f"Check {store.path}.") from error

    async def _rotate(self, store: Store, grants: list[Grant], grant: Grant) -> None:
        if grant.refresh_token is None:
            raise NoToken("the login has ended, and has no refresh token", _LOG_IN_AGAIN)
        try:
            fresh = await self._obtain(grant)
        except NoToken as failure:
            advice = _LOG_IN_AGAIN if failure.code else failure.advice
            raise NoToken(f"the login was not refreshed, as {failure.cause}", advice) from failure
        store.write([fresh if other is grant else other for other in grants])
        self._present(fresh)

    async def _from_fixture(self) -> None:
        url = f"{origin_of(self._url)}{_FIXTURE_TOKENS}"
        assert self._send is not None
        reply = await self._send("GET", url)
        if (minted := document_in(reply)) is None:
            raise NoToken("the fixture minted none", "Try again, with a longer --timeout.")
        for token in minted.values():
            self._redactor.add_secret(token)
        self._headers["Authorization"] = f"Bearer {minted['access_token']}"
        self.extra_tokens = {
            extra_token: minted[extra_token] for extra_token in ExtraToken
        } | self.extra_tokens

    def _present(self, grant: Grant) -> None:
        for secret in grant.secrets:
            self._redactor.add_secret(secret)
        self._grant, self._headers["Authorization"] = grant, f"Bearer {grant.access_token}"


async def _to_its_end(work: Coroutine[Any, Any, None]) -> None:
    """A refresh token may work only once, so an interrupt waits until its successor is stored."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    finally:
        await asyncio.gather(task, return_exceptions=True)
