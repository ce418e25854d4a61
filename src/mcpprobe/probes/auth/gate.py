"""Finding the request that a server protects."""

from contextlib import suppress
from typing import NamedTuple

from mcpprobe.probes.auth.attempts import OPENING, USES, attempt, denies
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.probes.server.tool_errors import unknown_tool_called
from mcpprobe.probes.steps.calls import allowed_tools, plain_calls
from mcpprobe.probes.steps.content import prompts_got, resources_read
from mcpprobe.probes.steps.listing import LISTED
from mcpprobe.wire.challenge import authorization_in
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import AUTO, OMIT, Request
from mcpprobe.wire.values import declares

_REPEATABLE = ("notifications/initialized", *(f"{kind}/list" for kind in LISTED), *USES)
_READS = (resources_read, prompts_got)
_OPEN = "no request was asked for credentials; if only some tool is protected, name it with --call"


class Gate(NamedTuple):
    refusal: Exchange  # of a request without credentials
    # The run has headers but no token, and a request without them fails in some other way. They
    # may route it or get it past a gateway, so how a stranger fares says nothing about tokens.
    needs_headers: bool = False

    @property
    def requests(self) -> list[Request]:
        """What to send on a new connection in order to meet it again."""
        return [] if self.refusal.method in OPENING else [self.refusal.request]


@step(Stage.SEPARATE)
async def protectable(server: Connection) -> list[Request]:
    """What a server may protect and mcpprobe may ask for, the least intrusive first."""
    requests = []
    for listed in LISTED.values():
        with suppress(Untestable, NoResponse):
            if (first := (await server.once(listed)).pages[0]).is_result:
                requests.append(first.request)
    for reading in _READS:
        with suppress(Untestable, NoResponse):
            requests += [r.request for r in (await server.once(reading))[:1] if r.is_result]
    if declares(server.capabilities, "tools"):
        with suppress(NoResponse):
            if not denies(made_up := await server.once(unknown_tool_called)):
                requests.append(made_up.request)
        with suppress(Untestable, NoResponse):
            requests += [tool.request() for tool in await server.once(allowed_tools)]
    return requests


@step(Stage.SEPARATE)
async def without_credentials(server: Connection) -> tuple[Gate | None, Exchange]:
    """The gate if there is one, and the reply that shows it or that was served."""
    if not server.traits.authenticated:
        return await _as_anonymous_user(server)
    requests, own = await server.once(protectable), _own_refusal(server)
    if own and not own.request.runs_tool:  # the run's credentials may be stale, or too weak
        requests = sorted([*requests, *Gate(own).requests], key=lambda request: request.runs_tool)
    reply = await attempt(server, OMIT, requests)
    if reply.gated:
        return Gate(reply), reply
    has_token = bool(authorization_in(server.opening.sent_headers))
    if own and not has_token:
        return Gate(own, needs_headers=True), own
    if server.shut_out:
        raise NoResponse.of(server.shut_out)
    if not denies(reply):
        if not server.traits.can_withhold:
            raise Untestable("not all of the run's credentials can be left out of a request")
        return None, reply
    if (reply.status or 0) >= 500:
        raise Untestable(f"without credentials it got {describe(reply)}, which may be an outage")
    if denies(await attempt(server, AUTO, Gate(reply).requests)):
        raise Untestable(f"{reply.method or 'the stream'} is refused with credentials as well")
    return Gate(reply, needs_headers=not has_token), reply


async def _as_anonymous_user(server: Connection) -> tuple[Gate | None, Exchange]:
    """Other probes send all this anyway, so an open server gets no request for it."""
    calls = (unknown_tool_called, plain_calls) if declares(server.capabilities, "tools") else ()
    for shared in () if server.shut_out else (*LISTED.values(), *_READS, *calls):
        with suppress(Untestable, NoResponse):
            await server.once(shared)
    refusal = _own_refusal(server)
    return (Gate(refusal), refusal) if refusal else (None, server.opening)


def _own_refusal(server: Connection) -> Exchange | None:
    """The challenge to one of the run's own valid requests, a tool's only if there is no other."""
    ordinary = [
        reply
        for reply in server.exchanges()
        if reply.gated
        and reply.method in (*OPENING[1:], *_REPEATABLE)
        and not (reply.request.headers or reply.request.malformed)
    ]
    return server.shut_out or min(ordinary, key=lambda reply: reply.request.runs_tool, default=None)


async def find_gate(server: Connection) -> Gate:
    gate, _ = await server.once(without_credentials)
    if gate is None:
        raise Untestable(_OPEN)
    return gate


async def gate_for_tokens(server: Connection) -> Gate:
    """A gate at which another token can be tried."""
    gate = await find_gate(server)
    if gate.needs_headers:
        raise Untestable("a request needs the run's --header; give a token that works beside it")
    return gate
