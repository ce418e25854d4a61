"""The token that a run presents: getting it, and keeping it current."""

import asyncio
from collections.abc import Coroutine, Mapping
from typing import TYPE_CHECKING, Any

from mcpprobe.auth.authority import Authority, NoToken, choose_authority
from mcpprobe.auth.challenge import authorization_in
from mcpprobe.auth.discovery import document_in
from mcpprobe.auth.grant import Grant
from mcpprobe.auth.spare import Spare
from mcpprobe.auth.store import DamagedStore, Store
from mcpprobe.auth.urls import origin_of
from mcpprobe.engine.knocking import first_challenge
from mcpprobe.engine.plan import Plan
from mcpprobe.probes.kit.connection import Lost
from mcpprobe.transports.log import Log
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import AUTO

if TYPE_CHECKING:
    from mcpprobe.auth.oauth import TokenClient
    from mcpprobe.engine.dialer import Dialer

_FIXTURE_TOKENS = "/fixture/tokens"
_LOG_IN_AGAIN = "Run `mcpprobe login` for it again, or probe it with --anonymous."


class Access:
    """Requests to a token endpoint stay out of the evidence."""

    def __init__(self, plan: Plan, dialer: "Dialer") -> None:
        self.headers = dict(plan.credentials.headers)  # read anew for each request
        self.spares = dict(plan.credentials.spares)
        self.failure: NoToken | None = None  # why there is no token, or no fresh one
        self._plan, self._dialer = plan, dialer
        self._grant: Grant | None = None
        self._lock = asyncio.Lock()
        self._was_refused = False

    async def begin(self) -> Lost | None:
        """Says why the run cannot be made as the user asked."""
        credentials = self._plan.credentials
        try:
            if credentials.client:
                await self._as_client(credentials.client.id, credentials.client.secret)
            elif credentials.login:
                self._present(credentials.login)
                await self.renew()
                if self.failure and credentials.login.has_expired:
                    raise self.failure
            elif credentials.minted:
                await self._from_fixture()
        except NoToken as failure:
            self.failure = failure
            return Lost("no-token", f"no access token was obtained: {failure.cause}")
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
            if refused == self.headers["Authorization"] and not self._was_refused:
                self._was_refused = True
                await self._replace(self._grant)
        return refused != self.headers["Authorization"]

    async def authority(self) -> Authority:
        try:
            challenge = await first_challenge(self._dialer)
            url, issuer = self._dialer.url, self._plan.options.issuer
            return await choose_authority(self._dialer.fetch, url, challenge, issuer)
        except Lost as lost:
            advice = lost.exchange and lost.exchange.advice
            cause = f"the server did not answer ({lost.cause})"
            raise NoToken(cause, advice or "Try again later.") from lost

    def tokens(self) -> "TokenClient":
        from mcpprobe.auth.oauth import TokenClient

        async def post(url: str, headers: Mapping[str, str], body: bytes) -> Exchange:
            return await self._dialer.outside.request(Log(), "POST", url, headers, body)

        return TokenClient(post, self._plan.redactor)

    async def _as_client(self, id_: str, secret: str | None) -> None:
        from mcpprobe.auth.oauth import blank_grant, known_client

        authority = await self.authority()
        authority.check_secret_may_go(self._dialer.url)
        scope = self._plan.options.scope or authority.scope
        blank = blank_grant(authority, known_client(authority, id_, secret), scope)
        self._present(await self.tokens().as_client(blank))

    async def _replace(self, grant: Grant) -> None:
        if self.failure:
            return
        try:
            if self._plan.credentials.client:
                self._present(await self.tokens().as_client(grant))
            else:
                await self._refresh(grant)
        except NoToken as failure:
            self.failure = failure

    async def _refresh(self, stale: Grant) -> None:
        store = Store(self._dialer.url)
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
            fresh = await self.tokens().refresh(grant)
        except NoToken as failure:
            advice = _LOG_IN_AGAIN if failure.code else failure.advice
            raise NoToken(f"the login was not refreshed, as {failure.cause}", advice) from failure
        store.write([fresh if other is grant else other for other in grants])
        self._present(fresh)

    async def _from_fixture(self) -> None:
        url = f"{origin_of(self._dialer.url)}{_FIXTURE_TOKENS}"
        reply = await self._dialer.outside.request(Log(), "GET", url)
        if (minted := document_in(reply)) is None:
            raise NoToken("the fixture minted none", "Try again, with a longer --timeout.")
        for token in minted.values():
            self._plan.redactor.hunt(token)
        self.headers["Authorization"] = f"Bearer {minted['access_token']}"
        self.spares = {spare: minted[spare] for spare in Spare} | self.spares

    def _present(self, grant: Grant) -> None:
        for secret in grant.secrets:
            self._plan.redactor.hunt(secret)
        self._grant, self.headers["Authorization"] = grant, f"Bearer {grant.access_token}"


async def _to_its_end(work: Coroutine[Any, Any, None]) -> None:
    """A refresh token may work only once, so an interrupt waits until its successor is stored."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    finally:
        await asyncio.gather(task, return_exceptions=True)
