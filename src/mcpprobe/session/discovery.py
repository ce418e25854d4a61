"""Asking a server what it wants of a client that has no token yet."""

from dataclasses import replace

from mcpprobe.auth.discovery import Authority, NoToken, choose_authority
from mcpprobe.session.connector import Connector
from mcpprobe.spec.revisions import HANDSHAKE, MODERN, Era
from mcpprobe.wire.challenge import bearer_challenge
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.request import OMIT, ProtocolContext, Request, made_up, missing_uri


async def discover_authority(connector: Connector, issuer: str | None) -> Authority:
    """`issuer` is the user's choice. Raises NoToken."""
    try:
        challenge = await _first_challenge(connector)
        return await choose_authority(connector.fetch, connector.url, challenge, issuer)
    except NoResponse as silence:
        advice = silence.exchange and silence.exchange.advice
        cause = f"the server did not answer ({silence.cause})"
        raise NoToken(cause, advice or "Try again later.") from silence


async def _first_challenge(connector: Connector) -> dict[str, str] | None:
    """Its Bearer parameters, or None when nothing is challenged."""
    protocol = ProtocolContext(Era.HANDSHAKE, HANDSHAKE[-1], {}, bearer=OMIT)
    opening, refusal = await _try_without_token(connector, protocol)
    if not refusal and (opening.failure or opening.busy):
        raise NoResponse.of(opening)
    if not refusal and opening.status in (404, 405):  # HTTP+SSE
        stream = await connector.peek(connector.url, protocol, Request(verb="GET"), None)
        refusal = stream if stream.gated else None
    if not (refusal or opening.is_result):
        modern = replace(protocol, era=Era.MODERN, version=MODERN[-1])
        _, refusal = await _try_without_token(connector, modern)
    return (bearer_challenge(refusal) or {}) if refusal else None


async def _try_without_token(
    connector: Connector, protocol: ProtocolContext
) -> tuple[Exchange, Exchange | None]:
    """A session's opening, and the first of its requests that is challenged."""
    session = connector.session(protocol, None)
    try:
        reply = opening = await session.open(None)
        for request in _may_be_gated() if opening.is_result else ():
            reply = await session.send_once(request, None)
            if reply.gated or reply.failure:
                break
    except NoResponse as silence:
        if not silence.gated:
            raise
        return session.opening, silence.exchange
    finally:
        await session.disconnect()
    return opening, reply if reply.gated else None


def _may_be_gated() -> list[Request]:
    """Gating is per method. The names are made up, so nothing runs."""
    return [
        Request("tools/call", {"name": made_up("tool"), "arguments": {}}),
        Request("tools/list"),
        Request("resources/read", {"uri": missing_uri()}),
        Request("prompts/get", {"name": made_up("prompt")}),
    ]
