"""Messages in, messages out, whatever the transport."""

import asyncio
import json
from typing import Any, TypeVar

from mcpprobe.reference.changes import Changes
from mcpprobe.reference.inputs import Inputs
from mcpprobe.reference.legacy_tasks import LegacyTasks
from mcpprobe.reference.modern_tasks import ModernTasks
from mcpprobe.reference.prompts import Prompts
from mcpprobe.reference.protocol import (
    APPS,
    INVALID_PARAMS,
    INVALID_REQUEST,
    LEVELS,
    META,
    METHOD_NOT_FOUND,
    MODERN_REVISIONS,
    PARSE_ERROR,
    SKILLS,
    TASKS,
    UNSUPPORTED_VERSION,
    Call,
    Drop,
    Handler,
    Object,
    Peer,
    Profile,
    RpcError,
    Send,
    member,
)
from mcpprobe.reference.resources import Resources
from mcpprobe.reference.skills import Skills
from mcpprobe.reference.tools import Tools
from mcpprobe.reference.upstream import Upstream

T = TypeVar("T")

_INSTRUCTIONS = "A fixture for testing MCP software. Its tools change nothing outside it."


class Parts:
    """Chooses the class for each part of the server. A fault is a subclass of one of them."""

    def __init__(self, profile: Profile, fault: type | None = None) -> None:
        self.profile, self._fault = profile, fault

    def __getitem__(self, part: type[T]) -> type[T]:
        return self._fault if self._fault and issubclass(self._fault, part) else part

    def server(self) -> "Server":
        return self[Server](self)


class Server:
    def __init__(self, parts: Parts) -> None:
        self.profile = profile = parts.profile
        self.info = {"name": f"mcpprobe-{profile.name}", "version": "1.0.0"}
        self.changes = parts[Changes]()
        self.inputs = parts[Inputs]()
        self.upstream = parts[Upstream]()
        self.tools = parts[Tools](profile, self.changes, self.upstream)
        self.resources = parts[Resources](profile, self.changes)
        self.prompts = parts[Prompts](self.changes)
        self.skills = parts[Skills](self.resources)
        self.legacy_tasks = parts[LegacyTasks](self.tools)
        self.modern_tasks = parts[ModernTasks](self.tools, self.changes)

    def parse(self, raw: bytes) -> Any:
        try:
            return json.loads(raw)
        except (ValueError, RecursionError):
            raise RpcError(PARSE_ERROR, "The input is not JSON") from None

    def encode(self, message: Any) -> bytes:
        return json.dumps(message, ensure_ascii=False).encode(errors="backslashreplace")

    def refusal(self, error: RpcError) -> Object:
        """The response to input that has no usable id."""
        return error.response()

    async def receive(self, value: Any, peer: Peer, send: Send, drop: Drop = None) -> Any:
        """The response to a message or a batch, or None when there is none to give."""
        if isinstance(value, list) and value and peer.revision == "2025-03-26":
            return await self.receive_batch(value, peer, send)
        try:
            self.validate(value)
        except RpcError as error:
            return self.refusal(error)
        if "method" not in value:
            if (answer := peer.awaiting.get(value["id"])) and not answer.done():
                answer.set_result(value)
            return None
        if "id" not in value:
            return self.notified(value["method"], value.get("params", {}), peer)
        try:
            call = self.accept(value, peer, send, drop)
            return {"jsonrpc": "2.0", "id": value["id"], "result": await self.run(call)}
        except RpcError as error:
            return error.response(value["id"])
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return None  # the client cancelled it

    async def receive_batch(self, batch: list[Any], peer: Peer, send: Send) -> Any:
        members = (None if isinstance(value, list) else value for value in batch)
        responses = await asyncio.gather(*(self.receive(value, peer, send) for value in members))
        return [response for response in responses if response] or None

    def validate(self, value: Any) -> None:
        if not isinstance(value, dict) or value.get("jsonrpc") != "2.0":
            raise RpcError(INVALID_REQUEST, "This is not a JSON-RPC 2.0 message")
        is_response = "method" not in value and "id" in value and {"result", "error"} & set(value)
        if not is_response and not isinstance(value.get("method"), str):
            raise RpcError(INVALID_REQUEST, "method must be a string")
        if type(value.get("id", 0)) not in (str, int) or type(value.get("params", {})) is not dict:
            raise RpcError(INVALID_REQUEST, "id or params has the wrong type")

    def notified(self, method: str, params: Object, peer: Peer) -> Object | None:
        id_ = params.get("requestId")
        if method == "notifications/cancelled" and type(id_) in (str, int) and id_ in peer.running:
            peer.running[id_].cancel()
        return None

    def is_modern(self, request: Any, peer: Peer) -> bool:
        if not (self.profile.modern and self.profile.handshake_revisions):
            return self.profile.modern
        if member(request, "params", "_meta", META + "protocolVersion") is not None:
            return True
        return peer.revision is None and member(request, "method") not in ("initialize", "ping")

    def accept(self, request: Object, peer: Peer, send: Send, drop: Drop) -> Call:
        method, params = request["method"], request.get("params", {})
        if self.is_modern(request, peer):
            revision, capabilities, level = self.read_meta(method, params.get("_meta"))
        elif peer.revision is None and method not in ("initialize", "ping"):
            raise RpcError(INVALID_REQUEST, "Send initialize first")
        else:
            revision = peer.revision or self.profile.handshake_revisions[-1]
            capabilities, level = peer.capabilities, peer.log_level
        return Call(request["id"], method, params, peer, send, revision, capabilities, level, drop)

    def read_meta(self, method: str, meta: Any) -> tuple[str, Object, str | None]:
        """The version, capabilities and log level of a modern request."""
        version, capabilities, level = (
            member(meta, META + key)
            for key in ("protocolVersion", "clientCapabilities", "logLevel")
        )
        if version is None and method == "initialize":
            raise RpcError(
                METHOD_NOT_FOUND, f"This server speaks only {', '.join(MODERN_REVISIONS)}"
            )
        if not isinstance(version, str) or not isinstance(capabilities, dict):
            raise RpcError(INVALID_PARAMS, "_meta needs protocolVersion and clientCapabilities")
        if version not in MODERN_REVISIONS:
            data = {"supported": [*MODERN_REVISIONS], "requested": version}
            raise RpcError(UNSUPPORTED_VERSION, "This version is not served", data)
        if level is not None and level not in LEVELS:
            raise RpcError(INVALID_PARAMS, "Unknown log level")
        return version, capabilities, level

    async def run(self, call: Call) -> Object:
        """Serve a call as a task of its own, which a client's cancellation can end."""
        task = asyncio.create_task(self.serve(call))
        call.peer.running[call.id] = task
        try:
            return await task
        finally:
            call.peer.running.pop(call.id, None)

    async def serve(self, call: Call) -> Object:
        handler = self.handler(call)
        if not call.modern:
            return await handler(call)
        result = {"resultType": "complete", **await self.inputs.serve(call, handler)}
        result["_meta"] = {**result.get("_meta", {}), META + "serverInfo": dict(self.info)}
        if isinstance(trace := member(call.params, "_meta", "traceparent"), str):
            result["_meta"]["traceparent"] = trace
        cacheable = call.method.endswith(("/list", "/discover", "/read"))
        if cacheable and result["resultType"] == "complete":
            result |= {"ttlMs": 0, "cacheScope": "private" if call.caller else "public"}
        return result

    def handler(self, call: Call) -> Handler:
        return self.handlers(call).get(call.method, self.unknown_method)

    async def unknown_method(self, call: Call) -> Object:
        raise RpcError(METHOD_NOT_FOUND, "Method not found")

    def handlers(self, call: Call) -> dict[str, Handler]:
        found = {**self.tools.handlers(), **self.resources.handlers()}
        if not self.profile.app:
            found |= self.prompts.handlers()
        if call.modern:
            found |= {"server/discover": self.discover, "subscriptions/listen": self.changes.listen}
            found |= self.skills.handlers() if self.profile.skills else {}
            return found | (self.modern_tasks.handlers() if self.profile.tasks else {})
        found |= {
            "initialize": self.initialize,
            "ping": self.ping,
            "logging/setLevel": self.set_level,
            "resources/subscribe": self.changes.subscribe,
            "resources/unsubscribe": self.changes.unsubscribe,
        }
        has_tasks = self.profile.has_tasks(call.revision)
        return found | (self.legacy_tasks.handlers() if has_tasks else {})

    def capabilities(self, revision: str) -> Object:
        offered: Object = {
            "tools": {"listChanged": True},
            "resources": {"listChanged": True, "subscribe": True},
            "logging": {},
        }
        if self.profile.app:
            return offered | ({"extensions": {APPS: {}}} if revision in MODERN_REVISIONS else {})
        offered["prompts"] = {"listChanged": True}
        if revision >= "2025-03-26":
            offered["completions"] = {}
        if self.profile.skills:
            offered["extensions"] = {SKILLS: {"directoryRead": True}}
        if self.profile.tasks and revision in MODERN_REVISIONS:
            offered["extensions"] = {TASKS: {}}
        elif self.profile.has_tasks(revision):
            offered["tasks"] = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}
        return offered

    def negotiate(self, asked: str) -> str:
        spoken = self.profile.handshake_revisions
        return asked if asked in spoken else spoken[-1]

    async def initialize(self, call: Call) -> Object:
        revision = self.negotiate(call.text("protocolVersion"))
        if not isinstance(capabilities := call.params.get("capabilities"), dict):
            raise RpcError(INVALID_PARAMS, "capabilities must be an object")
        call.peer.revision, call.peer.capabilities = revision, capabilities
        self.changes.peers.add(call.peer)
        return {
            "protocolVersion": revision,
            "capabilities": self.capabilities(revision),
            "serverInfo": dict(self.info),
            "instructions": _INSTRUCTIONS,
        }

    async def discover(self, call: Call) -> Object:
        return {
            "supportedVersions": [*MODERN_REVISIONS],
            "capabilities": self.capabilities(call.revision),
            "instructions": _INSTRUCTIONS,
        }

    async def ping(self, call: Call) -> Object:
        return {}

    async def set_level(self, call: Call) -> Object:
        if call.text("level") not in LEVELS:
            raise RpcError(INVALID_PARAMS, "Unknown log level")
        call.peer.log_level = call.text("level")
        return {}
