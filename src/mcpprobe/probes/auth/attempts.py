"""Sending requests as someone other than the user."""

from collections.abc import Awaitable, Sequence
from dataclasses import replace

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.spec.names import METHOD_NOT_FOUND
from mcpprobe.targets.options import ExtraToken
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import Bearer, Request

OPENING = (None, "initialize", "server/discover")  # None is the GET of HTTP+SSE
USES = ("tools/call", "resources/read", "prompts/get")


def denies(reply: Exchange) -> bool:
    """A call or a read may fail for reasons of its own, and a guest be offered fewer methods."""
    if reply.gated or reply.status == 403 or reply.failure is Failure.REDIRECT:
        return True
    unoffered = reply.code == METHOD_NOT_FOUND and reply.method not in OPENING
    return not (reply.is_result or reply.method in USES or unoffered)


async def outcome(sending: Awaitable[Exchange]) -> Exchange:
    """The reply, even when it is a refusal. Raises NoResponse when the server gave none."""
    try:
        return await sending
    except NoResponse as lost:
        reply = lost.exchange
        if reply is None or reply.busy or reply.failure not in (None, Failure.REDIRECT):
            raise
        return reply


async def attempt(server: Connection, bearer: Bearer, requests: Sequence[Request]) -> Exchange:
    """On a new connection: the first challenge, else the first denial, else the last reply."""

    async def go() -> Exchange:
        async with server.fresh(bearer=bearer) as other:
            reply = other.opening
            half_migrated = not (server.shut_out or server.opening.is_result)
            if denies(reply) and not (half_migrated and reply.status == server.opening.status):
                return reply
            replies = [await other.send(replace(request, provokes=True)) for request in requests]
            return next(filter(denies, replies), replies[-1] if replies else reply)

    return await outcome(go())  # a challenge ends `go` as Lost


def spare_token(server: Connection, kind: ExtraToken, what: str) -> str:
    if token := server.extra_token(kind):
        return token
    raise Untestable(f"it needs {what}: add {kind.flag} VAR")


def sent_as(who: str, reply: Exchange) -> str:
    """As in "tools/list without a token got HTTP 401 with no body"."""
    return f"{reply.method or 'the GET for the event stream'} {who} got {describe(reply)}"
