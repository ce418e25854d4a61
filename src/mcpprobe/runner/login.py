"""Gives `login` and `logout` their way to a server."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

from mcpprobe.auth.discovery import Authority
from mcpprobe.auth.grant import Grant
from mcpprobe.auth.login import Browser, LoginOptions, Network, Removal, sign_in, sign_out
from mcpprobe.auth.store import Store
from mcpprobe.errors import UsageError
from mcpprobe.runner.plan import Plan, plan_run
from mcpprobe.runner.server.source import connected
from mcpprobe.session.connector import Connector
from mcpprobe.session.discovery import discover_authority
from mcpprobe.targets.options import Options
from mcpprobe.targets.target import FIXTURE_PREFIX
from mcpprobe.transports.ssrf import GuardedClient
from mcpprobe.wire.exchange import Exchange


@dataclass(frozen=True)
class _Network:
    connector: Connector
    guarded: GuardedClient
    issuer: str | None

    async def discover(self) -> Authority:
        return await discover_authority(self.connector, self.issuer)

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Exchange:
        return await self.guarded.request("POST", url, headers, body)

    async def objection(self, url: str) -> str | None:
        return await self.guarded.objection(url)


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
    return await sign_in(
        str(plan.target.url), plan.redactor, partial(_network, plan), options, browser
    )


async def log_out(plan: Plan, issuer: str | None) -> list[Removal]:
    return await sign_out(str(plan.target.url), plan.redactor, partial(_network, plan), issuer)


@asynccontextmanager
async def _network(plan: Plan, issuer: str | None) -> AsyncIterator[Network]:
    plan = replace(plan, options=replace(plan.options, issuer=issuer))
    async with connected(plan, str(plan.target.url)) as (connector, _, guarded):
        assert guarded is not None
        yield _Network(connector, guarded, issuer)
