"""Streamable HTTP in the modern era: no sessions, and headers that repeat the body."""

import asyncio
import base64
import re
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response

from mcpprobe.reference.protocol import (
    HEADER_MISMATCH,
    INTERNAL_ERROR,
    META,
    METHOD_NOT_FOUND,
    Object,
    Peer,
    RpcError,
    member,
)
from mcpprobe.reference.server import Server
from mcpprobe.reference.streams import Event, Stream, StreamResponse

_NAME_SOURCES = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAME_SOURCES |= dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId")


def json_response(server: Server, message: Any, status: int = 200) -> Response:
    return Response(server.encode(message), status, media_type="application/json")


class Stateless:
    def __init__(self, server: Server) -> None:
        self.server = server
        self._workers: set[asyncio.Task[Any]] = set()

    async def post(self, request: Request, value: Any) -> Response:
        if isinstance(member(value, "method"), str) and "id" in value:
            try:
                self.check_headers(request.headers, value)
            except RpcError as error:
                return self.whole_reply(error.response(value["id"]))
        stream = Stream()

        def send(message: Object) -> None:
            stream.add(Event(self.server.encode(message)))

        async def work() -> Any:
            try:
                response = await self.server.receive(value, Peer(send, request.client), send)
                if response is not None and stream.events:
                    send(response)
                return response
            finally:
                stream.close()

        worker = asyncio.create_task(work())
        self._workers.add(worker)
        worker.add_done_callback(self._workers.discard)
        await stream.changed.wait()
        if stream.events:
            return StreamResponse(stream, on_disconnect=lambda: self.disconnected(worker))
        response = await worker
        return Response(status_code=202) if response is None else self.whole_reply(response)

    def disconnected(self, worker: "asyncio.Task[Any]") -> None:
        worker.cancel()

    def whole_reply(self, response: Object) -> Response:
        code = member(response, "error", "code")
        status = {None: 200, INTERNAL_ERROR: 200, METHOD_NOT_FOUND: 404}.get(code, 400)
        return json_response(self.server, response, status)

    def check_headers(self, headers: Headers, request: Object) -> None:
        version = member(request, "params", "_meta", META + "protocolVersion")
        if version is None:
            return  # the server refuses it for that
        method, params = request["method"], request["params"]
        self.compare("MCP-Protocol-Version", headers.get("mcp-protocol-version"), version)
        self.compare("Mcp-Method", headers.get("mcp-method"), method)
        source = _NAME_SOURCES.get(method, "")
        if isinstance(params.get(source), str):
            self.compare("Mcp-Name", self.decode(headers.get("mcp-name")), params[source])
        tools = self.server.tools.offered(str(version))
        if method == "tools/call" and (tool := tools.get(str(params.get("name")))):
            for argument, schema in {**tool.required, **tool.optional}.items():
                if suffix := schema.get("x-mcp-header"):
                    name = f"Mcp-Param-{suffix}"
                    self.compare_param(
                        name, headers.get(name), member(params, "arguments", argument)
                    )

    def compare_param(self, name: str, header: str | None, argument: Any) -> None:
        if isinstance(argument, float) and argument.is_integer():
            argument = int(argument)
        self.compare(name, self.decode(header), None if argument is None else str(argument))

    def compare(self, name: str, header: str | None, body: Any) -> None:
        if header != body:
            problem = "is missing" if header is None else "does not match the body"
            raise RpcError(HEADER_MISMATCH, f"The {name} header {problem}")

    def decode(self, header: str | None) -> str | None:
        if header is not None and not re.fullmatch(r"[\t -~]*", header):
            raise RpcError(HEADER_MISMATCH, "A header has characters that are not allowed")
        wrapped = re.fullmatch(r"=\?base64\?(.*)\?=", header or "")
        try:
            return base64.b64decode(wrapped[1], validate=True).decode() if wrapped else header
        except ValueError:
            raise RpcError(HEADER_MISMATCH, "A header is not the Base64 that it claims") from None
