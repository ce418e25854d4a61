"""What a probe wants sent, and the bytes and headers that it becomes in each era."""

import base64
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Final

from mcpprobe.spec import names
from mcpprobe.spec.revisions import Era
from mcpprobe.version import __version__
from mcpprobe.wire.values import Object, as_object, encode

CLIENT_INFO = {"name": "mcpprobe", "version": __version__}


class _Marker(Enum):
    AUTO = auto()
    OMIT = auto()


AUTO: Final = _Marker.AUTO  # as an id: the connection's next number
OMIT: Final = _Marker.OMIT  # as an id, `_meta` value, member or header: leave it out

# Who sends a request. AUTO: the user. OMIT: someone without credentials. Or a token's holder.
Bearer = str | _Marker

_NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}


@dataclass(frozen=True)
class Request:
    """By default a correct request. The other fields each break or vary one thing."""

    method: str | None = None
    params: Object | None = None
    id: Any = AUTO
    meta: Mapping[str, Any] = field(default_factory=dict)  # merged into `params._meta`
    members: Mapping[str, Any] = field(default_factory=dict)  # merged into the envelope
    headers: Mapping[str, Any] = field(default_factory=dict)  # merged into the HTTP headers
    param_headers: Mapping[str, str] = field(default_factory=dict)  # sent in the modern era only
    body: bytes | None = None  # sent in place of the encoded message
    verb: str = "POST"
    bearer: Bearer = field(default=AUTO, repr=False)  # AUTO: as the connection
    # Any refusal, even a bare HTTP status or hanging up, is the probe's to judge.
    provokes: bool = False
    # Not a valid request, so the server may answer without an id, or not at all.
    malformed: bool = False
    # The server may rightly answer under another revision's rules; traffic rules pass it over.
    off_revision: bool = False
    # It runs a tool, so it is sent once whatever happens.
    runs_tool: bool = False
    # Seconds to wait for a reply that a conforming server may hold back indefinitely.
    patience: float | None = None


def notification(method: str, params: Object | None = None) -> Request:
    return Request(method, params, id=OMIT, provokes=True)


@dataclass(frozen=True)
class ProtocolContext:
    """What a connection adds to each request."""

    era: Era
    version: str
    capabilities: Object
    session_id: str | None = None
    noop_method: str | None = None  # the no-op's method, for a server that fails the usual one
    bearer: Bearer = field(default=AUTO, repr=False)
    opening: Request | None = None  # in place of the usual one

    def handshake(self) -> Request:
        if self.opening:
            return self.opening
        if self.era is Era.MODERN:
            return Request("server/discover")
        params = {
            "protocolVersion": self.version,
            "capabilities": self.capabilities,
            "clientInfo": CLIENT_INFO,
        }
        return Request("initialize", params)

    def noop_request(self) -> Request:
        """The cheapest request that any server of this era answers."""
        usual = "server/discover" if self.era is Era.MODERN else "ping"
        return Request(self.noop_method or usual, provokes=True)

    def body(self, request: Request, number: int) -> bytes:
        if request.body is not None or request.verb != "POST":
            return request.body or b""
        message: Object = {"jsonrpc": "2.0", "id": number if request.id is AUTO else request.id}
        if request.method is not None:
            message["method"] = request.method
        params = dict(request.params or {})
        standard = self.meta() if request.id is not OMIT and request.method else {}
        if meta := _merged(standard, request.meta):
            params["_meta"] = meta
        if params or request.params is not None:
            message["params"] = params
        return encode(_merged(message, request.members))

    def headers(self, request: Request) -> dict[str, str]:
        """The Streamable HTTP headers."""
        headers = {"Accept": "application/json, text/event-stream"}
        if request.verb == "GET":
            headers["Accept"] = "text/event-stream"
        elif request.verb == "POST":
            headers["Content-Type"] = "application/json"
        if self.session_id is not None:
            headers[names.SESSION_HEADER] = self.session_id
        if self.era is Era.MODERN:
            headers[names.VERSION_HEADER] = self.version
            headers |= request.param_headers
            if request.method is not None:
                headers[names.METHOD_HEADER] = request.method
                name = as_object(request.params).get(_NAMED_BY.get(request.method, ""))
                if isinstance(name, str):
                    headers[names.NAME_HEADER] = header_value(name)
        elif self.version >= "2025-06-18" and request.method != "initialize":
            headers[names.VERSION_HEADER] = self.version
        return _merged(headers, request.headers)

    def meta(self) -> Object:
        if self.era is not Era.MODERN:
            return {}
        return {
            names.PROTOCOL_VERSION: self.version,
            names.CLIENT_INFO: CLIENT_INFO,
            names.CLIENT_CAPABILITIES: self.capabilities,
        }


def header_value(text: str) -> str:
    """`text` as an `Mcp-Name` or `Mcp-Param-*` value: itself where that is unambiguous."""
    plain = re.fullmatch(r"[!-~]([ -~]*[!-~])?", text) and not text.startswith("=?base64?")
    return text if plain else base64_value(text)


def base64_value(text: str) -> str:
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _merged(standard: Mapping[str, Any], changes: Mapping[str, Any]) -> Object:
    return {key: value for key, value in {**standard, **changes}.items() if value is not OMIT}


def made_up(kind: str) -> str:
    """A name that no server has."""
    return f"mcpprobe-no-such-{kind}-{secrets.token_hex(4)}"


def missing_uri() -> str:
    return f"mcpprobe-missing://{made_up('resource')}"
