"""Whom the OAuth rules bind. MCP's OAuth profile is a SHOULD, so an API key breaks none of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Unpack

from mcpprobe.auth.urls import origin_of
from mcpprobe.probes.auth.gate import find_gate
from mcpprobe.probes.auth.published import (
    is_a_neighbours,
    named_metadata,
    origin_metadata,
    resource_metadata,
)
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Finding
from mcpprobe.probes.kit.registry import HTTP, SSE, Asks, Declared, probe
from mcpprobe.spec.revisions import MODERN
from mcpprobe.spec.terms import Level
from mcpprobe.wire.challenge import bearer_challenge

FIRST = "2025-03-26"  # with authorization
WITH_METADATA = "2025-06-18"  # the first with protected resource metadata

INDEX = "basic/authorization/index"
DISCOVERY = "basic/authorization/authorization-server-discovery"
SECURITY = "basic/authorization/security-considerations"

NO_PROFILE = "the server shows no sign of MCP's OAuth profile, which it need not follow"
_UNSURE = "the server let no revision be negotiated, and not all that it may speak require this"


def oauth_probe(
    id: str, level: Level, *, spec: str, binds_from: str | None = None, **where: Unpack[Declared]
) -> Callable[[Asks], Asks]:
    """A probe whose violations count only against a server that the rule is sure to bind.

    `binds_from` is an earlier revision in which another rule forbids all that this one does.
    """
    since = where.setdefault("since", FIRST)
    where.setdefault("needs", "auth")
    where.setdefault("on", HTTP if since in MODERN else HTTP + SSE)
    lasts_from = None if "until" in where else binds_from or since

    def decorate(asks: Asks) -> Asks:
        @wraps(asks)
        async def excusing(server: Connection) -> Finding:
            finding = await asks(server)
            if finding.violates and (reason := await _excuse(server, lasts_from)):
                return replace(finding, violates=False, reason=reason)
            return finding

        probe(id, level, spec=spec, stage=Stage.SEPARATE, **where)(excusing)
        return asks

    return decorate


async def oldest_profile(server: Connection) -> str | None:
    """The oldest revision whose OAuth profile the server may be following. None: no such sign."""
    if await named_metadata(server):
        return WITH_METADATA
    if await is_a_neighbours(server):
        return FIRST if server.traits.by_oauth else None
    # A catch-all reply may have a `resource` too, as the path that was asked for.
    document = (await server.once(resource_metadata)).document or {}
    if "authorization_servers" in document or origin_of(str(document.get("resource"))):
        return WITH_METADATA
    # Metadata at the origin may belong to another application there.
    wants_bearer = bearer_challenge((await find_gate(server)).refusal) is not None
    if server.traits.by_oauth or (wants_bearer and (await server.once(origin_metadata)).document):
        return FIRST
    return None


async def _excuse(server: Connection, lasts_from: str | None) -> str | None:
    oldest = await oldest_profile(server)
    if oldest is None:
        return NO_PROFILE
    holds_in_all = lasts_from is not None and lasts_from <= oldest
    return _UNSURE if server.shut_out and not holds_in_all else None
