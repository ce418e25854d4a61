"""A short way to write a fault in the HTTP layer."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response

from mcpprobe.reference.faults.kit import fault
from mcpprobe.reference.protocol import member
from mcpprobe.reference.web import SPELLINGS, Web


@dataclass(frozen=True)
class Incoming:
    """A request whose headers and body can be changed before the server sees them."""

    verb: str
    headers: MutableHeaders
    body: Any
    spellings: list[bytes]  # the header names as the client wrote them
    proceed: Callable[[], Awaitable[Response]]

    @property
    def method(self) -> Any:
        return member(self.body, "method")


Middleware = Callable[[Incoming], Awaitable[Response]]


def middleware(probes: str, on: str = "dual") -> Callable[[Middleware], Middleware]:
    def register(function: Middleware) -> Middleware:
        @fault(probes, on)
        class Wrapped(Web):
            async def handle(self, request: Request) -> Response:
                raw, body, usual = await request.body(), None, super().handle
                with suppress(ValueError):
                    body = await request.json()

                async def replay() -> dict[str, Any]:
                    return {
                        "type": "http.request",
                        "body": raw if body is None else json.dumps(body).encode(),
                    }

                def proceed() -> Awaitable[Response]:
                    return usual(Request(request.scope, replay))

                headers = MutableHeaders(scope=request.scope)
                return await function(
                    Incoming(
                        request.method, headers, body, request.scope.get(SPELLINGS, []), proceed
                    )
                )

        return function

    return register


def change_status(
    probes: str, applies: Callable[[Incoming], object], old: int, new: int, on: str = "dual"
) -> None:
    @middleware(probes, on)
    async def changing(request: Incoming) -> Response:
        response = await request.proceed()
        if response.status_code == old and applies(request):
            response.status_code = new
        return response
