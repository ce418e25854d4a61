"""The model that a host talks to. It asks for the named calls, one a turn, and for nothing else.

Of a host's requests it keeps only the server's tools and what became of each call.
"""

import json
import re
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from mcpprobe.loopback import listening
from mcpprobe.runner.hosts.host import Host
from mcpprobe.runner.hosts.model_apis import OfferedTool, ToolReply, ToolUse
from mcpprobe.runner.hosts.taps import HostTap
from mcpprobe.runner.hosts.tool_changes import pair_tools
from mcpprobe.runner.hosts.tool_lists import tool_lists
from mcpprobe.targets.calls import Call
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.frames import decode, next_in_order
from mcpprobe.wire.values import Object, as_object, strings_in

_OPENING_WORDS = 60  # characters of the instructions that show that they were passed on at all


@dataclass
class Attempt:
    """One named call, once its turn has come."""

    call: Call
    is_offered: bool
    began: int = field(default_factory=next_in_order)  # in the order of all traffic
    ended: int | None = None
    reply: ToolReply | None = None
    was_misrouted: bool = False

    def among(self, exchanges: Sequence[ClientExchange]) -> list[ClientExchange]:
        """What the host sent for it. There are several when the server asks for input."""
        since = (e for e in exchanges if e.order > self.began and self.is_offered)
        during = (e for e in since if self.ended is None or e.order < self.ended)
        return [e for e in during if e.method in ("tools/call", "tasks/result")]


class StandIn:
    def __init__(self, host: Host, calls: Sequence[Call], tap: HostTap) -> None:
        self.offered: dict[str, OfferedTool] = {}  # at any turn, by names without the prefix
        self.attempts: list[Attempt] = []
        self.first_turn: int | None = None  # where it falls in the order of all traffic
        self.has_finished = False
        self.instructions: str | None = None  # whole, cut or dropped, if the server gave any
        self.heard_at = time.monotonic()
        self._host, self._calls, self._tap = host, list(calls), tap
        self._key = secrets.token_hex(8)
        self._user_agent = ""

    @property
    def version(self) -> str | None:
        """The host's, as it gave it to the model or to the server."""
        given = (e.client_info for e in self._tap.exchanges if e.client_info)
        names = [self._user_agent, *(f"{info.get('name')}/{info.get('version')}" for info in given)]
        found = re.search(self._host.version, " ".join(names))
        return found[1][:40] if found else None

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        async with listening(self._serve) as origin:
            yield f"{origin}/{self._key}"

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, api = Request(scope, receive), self._host.api
        if not (scope["path"].startswith(f"/{self._key}/") and scope["path"].endswith(api.path)):
            return await Response(status_code=404)(scope, receive, send)
        try:
            body = as_object(decode(await request.body()).value)
        except ClientDisconnect:
            return None
        self.heard_at = time.monotonic()
        self._user_agent = request.headers.get("user-agent", "")
        stream = "".join(map(_framed, api.events(self._turn(body))))
        return await Response(stream, media_type="text/event-stream")(scope, receive, send)

    def _turn(self, request: Object) -> ToolUse | None:
        tools = list(self._host.api.tools(request))
        if not tools or self.has_finished:  # a host also asks for titles and summaries
            return None
        offered: dict[str, OfferedTool] = {}
        for tool in tools:
            if (name := self._host.own_name(tool)) is not None:
                offered.setdefault(name, tool)
        self.offered = offered | self.offered
        if self.first_turn is None:
            self.first_turn = next_in_order()
            self._find_instructions(request)
        if self.attempts and not self._take_reply(self.attempts[-1], request):
            return None
        use = self._next_use(offered)
        self.has_finished = use is None
        return use

    def _take_reply(self, attempt: Attempt, request: Object) -> bool:
        """False for a request without the call's result: a retry, or one for something else."""
        if reply := self._host.api.reply(request):
            attempt.reply = reply._replace(text=re.sub(self._host.wrapping, "", reply.text).strip())
            attempt.ended, attempt.was_misrouted = next_in_order(), self._tap.strays > 0
            self._tap.allowed, self._tap.strays = None, 0
        return reply is not None

    def _next_use(self, offered: dict[str, OfferedTool]) -> ToolUse | None:
        latest = {t["name"]: t for each in tool_lists(self._tap.exchanges) for t in each.tools}
        listed = list(latest.values())
        names = {listed[place]["name"]: name for place, name in pair_tools(listed, offered).items()}
        while self._calls:
            call = self._calls.pop(0)
            self.attempts.append(Attempt(call, call.tool in names))
            if call.tool in names:
                self._tap.allowed = call.tool
                use_id = f"call_{len(self.attempts)}"
                return ToolUse(use_id, offered[names[call.tool]], call.arguments)
        return None

    def _find_instructions(self, request: Object) -> None:
        given = (e.result.get("instructions") for e in reversed(self._tap.exchanges))
        if words := next((" ".join(text.split()) for text in given if isinstance(text, str)), ""):
            prompt = " ".join(" ".join(strings_in(request)).split())
            partly = "cut" if words[:_OPENING_WORDS] in prompt else "dropped"
            self.instructions = "whole" if words in prompt else partly


def _framed(event: Object) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    end = "data: [DONE]\n\n" if "choices" in event and "usage" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n{end}"
