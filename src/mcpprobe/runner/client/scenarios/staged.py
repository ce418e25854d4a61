"""The reference server as every scenario has it: one tool, and little refused."""

from collections.abc import Sequence
from typing import Any, TypeVar

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response

from mcpprobe.reference.protocol import (
    INVALID_PARAMS,
    Call,
    Object,
    Profile,
    RpcError,
)
from mcpprobe.reference.server import Parts, Server
from mcpprobe.reference.stateless import Stateless
from mcpprobe.reference.toolbox import text
from mcpprobe.reference.tools import Tools
from mcpprobe.reference.web import Web

T = TypeVar("T")


def tool(name: str, **properties: Object) -> Object:
    return {
        "name": name,
        "description": "Says hello. It needs no arguments and changes nothing.",
        "inputSchema": {"type": "object", "properties": properties},
    }


class ScenarioParts(Parts):
    """Each change is a subclass of one part, and `patience` is how long one may wait."""

    def __init__(self, profile: Profile, changes: Sequence[type], patience: float) -> None:
        super().__init__(profile)
        self.patience = patience
        self._replacements = (*changes, StagedServer, StagedTools, StagedWeb, StagedStateless)

    def __getitem__(self, part: type[T]) -> type[T]:
        return next((change for change in self._replacements if issubclass(change, part)), part)


class StagedServer(Server):
    def __init__(self, parts: ScenarioParts) -> None:
        super().__init__(parts)
        self.patience = parts.patience

    def capabilities(self, revision: str) -> Object:
        return {"tools": {}}

    def handlers(self, call: Call) -> dict[str, Any]:
        kept = ("tools/", "initialize", "ping", "server/discover", "subscriptions/")
        return {name: run for name, run in super().handlers(call).items() if name.startswith(kept)}


class StagedTools(Tools):
    """Its tools take any arguments, since a client may call the first one with none."""

    listed: Sequence[Object] = (tool("hello"),)

    async def listing(self, call: Call) -> Object:
        return {"tools": list(self.listed)}

    async def call(self, call: Call) -> Object:
        if call.text("name") not in [entry["name"] for entry in self.listed]:
            raise RpcError(INVALID_PARAMS, "Unknown tool")
        return text("Hello.")


class StagedWeb(Web):
    async def handle(self, request: Request) -> Response:
        await request.body()  # so that it is seen even when the request is refused unread
        return await super().handle(request)


class StagedStateless(Stateless):
    def check_headers(self, headers: Headers, request: Object) -> None:
        """The rules judge the headers. A refusal would hide all that the client does next."""
