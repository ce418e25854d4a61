"""Faults in JSON-RPC itself."""

import itertools
from contextlib import suppress
from typing import Any

from mcpprobe.reference.faults.kit import edit_messages, fault
from mcpprobe.reference.protocol import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    Call,
    Drop,
    Object,
    Peer,
    RpcError,
    Send,
    notification,
)
from mcpprobe.reference.server import Server


def _numeric_id(message: Object) -> None:
    if isinstance(message.get("id"), str) and message["id"].isdigit():
        message["id"] = int(message["id"])


edit_messages("jsonrpc.version-field", lambda m: "error" in m and m.update(jsonrpc="1.0"))
edit_messages("jsonrpc.response-id-echo", _numeric_id)
edit_messages("jsonrpc.result-xor-error", lambda m: "error" in m and m.update(result=None))
edit_messages("jsonrpc.error-shape", lambda m: "error" in m and m["error"].update(message=None))
edit_messages("jsonrpc.notification-no-id", lambda m: "method" in m and m.setdefault("id", None))


@fault("jsonrpc.notification-no-response")
class AnswersUnknownNotifications(Server):
    def notified(self, method: str, params: Object, peer: Peer) -> Object | None:
        if method in ("notifications/initialized", "notifications/cancelled"):
            return super().notified(method, params, peer)
        return {"jsonrpc": "2.0", "id": "notification", "result": {}}


@fault("jsonrpc.unknown-method")
class WrongCodeForUnknownMethods(Server):
    def unknown_method(self, call: Call) -> RpcError:
        is_invented = call.method.partition("/")[0] not in _FAMILIES
        return RpcError(INVALID_PARAMS if is_invented else METHOD_NOT_FOUND, "Method not found")


_FAMILIES = ("initialize", "ping", "logging", "resources", "prompts", "completion", "tasks")


@fault("jsonrpc.parse-error")
class SwallowsUnreadableInput(Server):
    def parse(self, raw: bytes) -> Any:
        with suppress(RpcError):
            return super().parse(raw)
        return notification("notifications/cancelled")


@fault("jsonrpc.invalid-request")
class IgnoresTheVersionField(Server):
    def validate(self, value: Any) -> None:
        super().validate({**value, "jsonrpc": "2.0"} if isinstance(value, dict) else value)


@fault("jsonrpc.unreadable-id-null", "jsonrpc.unreadable-id-optional")
class InventsAnId(Server):
    def refusal(self, error: RpcError) -> Object:
        return error.response(None if error.code == INVALID_REQUEST else "server-error")


@fault("jsonrpc.utf8")
class WritesLatin1(Server):
    def encode(self, message: Any) -> bytes:
        return super().encode(message).decode().encode("latin-1", "replace")


@fault("jsonrpc.server-request-id")
class ReusesRequestIds(Server):
    def accept(self, request: Object, peer: Peer, send: Send, drop: Drop) -> Call:
        peer.request_ids = itertools.repeat(1)
        return super().accept(request, peer, send, drop)


@fault("jsonrpc.no-server-requests")
class PingsModernClients(Server):
    async def serve(self, call: Call) -> Object:
        if call.modern and call.method == "tools/call" and call.params.get("name") == "echo":
            call.send({**notification("ping"), "id": "are-you-there"})
        return await super().serve(call)
