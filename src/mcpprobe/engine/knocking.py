"""Asking a server what it wants of a client that has no token yet."""

from dataclasses import replace
from typing import TYPE_CHECKING

from mcpprobe.auth.challenge import bearer_challenge
from mcpprobe.engine.link import Link
from mcpprobe.probes.kit.connection import Lost
from mcpprobe.probes.kit.expect import version_in
from mcpprobe.probes.steps.content import made_up, missing_uri
from mcpprobe.spec.revisions import HANDSHAKE, MODERN, Era
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import OMIT, Dialect, Request

if TYPE_CHECKING:
    from mcpprobe.engine.dialer import Dialer


async def first_challenge(dialer: "Dialer") -> dict[str, str] | None:
    """Its Bearer parameters, or None when nothing is challenged. Raises Lost without a reply."""
    dialect = Dialect(Era.HANDSHAKE, HANDSHAKE[-1], {}, bearer=OMIT)
    opening, refusal = await _knock(dialer, dialect)
    if not refusal and (opening.failure or opening.busy):
        raise Lost.of(opening)
    if not refusal and opening.status in (404, 405):  # HTTP+SSE
        stream = await dialer.peek(dialer.url, dialect, Request(verb="GET"), None)
        refusal = stream if stream.gated else None
    if not (refusal or opening.is_result):
        _, refusal = await _knock(dialer, replace(dialect, era=Era.MODERN, version=MODERN[-1]))
    return (bearer_challenge(refusal) or {}) if refusal else None


async def _knock(dialer: "Dialer", dialect: Dialect) -> tuple[Exchange, Exchange | None]:
    """A connection's opening, and the first of its requests that is challenged."""
    link = await dialer.connect(dialect, None, None)
    try:
        if link.opening.is_result:
            return link.opening, await _past_the_opening(link)
        return link.opening, link.opening if link.opening.gated else None
    finally:
        await link.close()


async def _past_the_opening(link: Link) -> Exchange | None:
    """Gating is per method. The names are made up, so nothing runs."""
    if link.dialect.era is Era.HANDSHAKE:
        agreed = version_in(link.opening.result.get("protocolVersion"))
        link.dialect = replace(link.dialect, version=agreed or link.dialect.version)
        if (confirmation := await link.confirm(None)).gated:
            return confirmation
    for request in (
        Request("tools/call", {"name": made_up("tool"), "arguments": {}}),
        Request("tools/list"),
        Request("resources/read", {"uri": missing_uri()}),
        Request("prompts/get", {"name": made_up("prompt")}),
    ):
        reply = await link.perform(request, None)
        if reply.gated or reply.failure:
            return reply if reply.gated else None
    return None
