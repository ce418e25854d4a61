"""The reference server's own reading of the protocol's basic terms."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

Object = dict[str, Any]
Send = Callable[[Object], None]
Drop = Callable[[], None] | None  # closes the connection of a stream that can be resumed

HANDSHAKE_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_REVISIONS = ("2026-07-28",)
MODERN_REVISION = MODERN_REVISIONS[-1]

META = "io.modelcontextprotocol/"
TASKS = META + "tasks"
APPS = META + "ui"
SKILLS = META + "skills"

LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data

    def as_object(self) -> Object:
        extra = {} if self.data is None else {"data": self.data}
        return {"code": self.code, "message": self.message, **extra}

    def response(self, id_: Any = None) -> Object:
        return {"jsonrpc": "2.0", "id": id_, "error": self.as_object()}


def missing_capability(capabilities: Object) -> RpcError:
    message = "The request must declare more capabilities"
    return RpcError(MISSING_CAPABILITY, message, {"requiredCapabilities": capabilities})


def notification(method: str, params: Object | None = None) -> Object:
    return {"jsonrpc": "2.0", "method": method, **({"params": params} if params else {})}


def member(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


@dataclass(frozen=True)
class Profile:
    """What one fixture speaks and offers."""

    name: str
    handshake_revisions: tuple[str, ...]
    modern: bool
    tasks: bool = False
    app: bool = False  # an MCP App, in place of the usual tools, prompts and completions
    skills: bool = False
    always_stream: bool = False  # in the handshake era, stream even a lone response
    tools_per_page: int = 8
    protected: bool = False  # by OAuth, except on stdio

    def has_tasks(self, revision: str) -> bool:
        return self.tasks and revision >= "2025-11-25"


@dataclass(frozen=True)
class Caller:
    """Whom an HTTP request's token stands for."""

    user: str
    token: str
    served_at: tuple[str, int]


# Set for each HTTP request, and so inherited by the tasks that serve it.
CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)


@dataclass(eq=False)
class Peer:
    """One client: a stdio process's parent, an HTTP session, or a single stateless request."""

    send: Send  # for messages that belong to no request
    connection: object = None  # for a stateless request, the client's address and port
    revision: str | None = None  # set by `initialize`
    capabilities: Object = field(default_factory=dict)
    log_level: str | None = None
    subscribed: set[str] = field(default_factory=set)
    running: dict[Any, "asyncio.Task[Any]"] = field(default_factory=dict)
    awaiting: dict[Any, "asyncio.Future[Object]"] = field(default_factory=dict)
    request_ids: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    async def request(self, send: Send, method: str, params: Object) -> Object:
        """Ask the client something, as the handshake era does. An error gives an empty result."""
        id_ = next(self.request_ids)
        answer = self.awaiting[id_] = asyncio.get_running_loop().create_future()
        send({**notification(method, params), "id": id_})
        try:
            result = (await answer).get("result")
        finally:
            self.awaiting.pop(id_, None)
        return result if isinstance(result, dict) else {}


Ask = Callable[["Call", str, str, Object], Awaitable[Object]]


async def ask_directly(call: "Call", _key: str, method: str, params: Object) -> Object:
    return await call.peer.request(call.send, method, params)


@dataclass(eq=False)
class Call:
    """A request that is being served."""

    id: str | int
    method: str
    params: Object
    peer: Peer
    send: Send  # for messages that belong to this request
    revision: str
    capabilities: Object
    log_level: str | None
    drop_connection: Drop = None
    asker: Ask = ask_directly
    caller: Caller | None = field(default_factory=CALLER.get)

    @property
    def user(self) -> str | None:
        return self.caller.user if self.caller else None

    @property
    def modern(self) -> bool:
        return self.revision not in HANDSHAKE_REVISIONS

    def declares(self, *path: str) -> bool:
        return member(self.capabilities, *path) is not None

    def text(self, name: str) -> str:
        """A required string parameter."""
        value = self.params.get(name)
        if not isinstance(value, str):
            raise RpcError(INVALID_PARAMS, f"{name} must be a string")
        return value

    def progress(self, done: int, total: int) -> None:
        token = member(self.params, "_meta", "progressToken")
        if token is not None:
            params = {"progressToken": token, "progress": done, "total": total}
            self.send(notification("notifications/progress", params))

    def log(self, level: str, text: str) -> None:
        if self.log_level and LEVELS.index(level) >= LEVELS.index(self.log_level):
            self.send(notification("notifications/message", {"level": level, "data": text}))

    async def ask(self, key: str, method: str, params: Object) -> Object:
        return await self.asker(self, key, method, params)


Handler = Callable[[Call], Awaitable[Object]]


def page(call: Call, name: str, items: list[Object], size: int) -> Object:
    starts = {f"from-{start}": start for start in range(size, len(items), size)}
    cursor = call.params.get("cursor")
    if cursor is not None and not (isinstance(cursor, str) and cursor in starts):
        raise RpcError(INVALID_PARAMS, "Unknown cursor")
    start = starts[cursor] if cursor else 0
    more = {"nextCursor": f"from-{start + size}"} if start + size < len(items) else {}
    return {name: items[start : start + size], **more}
