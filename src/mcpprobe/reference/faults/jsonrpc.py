"""Faults in JSON-RPC itself."""

import itertools
import json
from contextlib import suppress
from typing import Any

from mcpprobe.reference.faults.kit import edit_messages, fault, when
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
    member,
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
edit_messages("jsonrpc.notification-no-id", when("method", lambda m: m.setdefault("id", None)))


@fault("jsonrpc.notification-no-response")
class AnswersUnknownNotifications(Server):
    def notified(self, method: str, params: Object, peer: Peer) -> Object | None:
        if method in ("notifications/initialized", "notifications/cancelled"):
            return super().notified(method, params, peer)
        return {"jsonrpc": "2.0", "id": "notification", "result": {}}


@fault("jsonrpc.unknown-method")
class WrongCodeForUnknownMethods(Server):
    async def unknown_method(self, call: Call) -> Object:
        is_invented = call.method.partition("/")[0] not in _FAMILIES
        raise RpcError(INVALID_PARAMS if is_invented else METHOD_NOT_FOUND, "Method not found")


_FAMILIES = ("initialize", "ping", "logging", "resources", "prompts", "completion", "tasks")


@fault("jsonrpc.parse-error")
class SwallowsUnreadableInput(Server):
    def parse(self, raw: bytes) -> Any:
        with suppress(RpcError):
            return super().parse(raw)
        return {"jsonrpc": "2.0", "id": "unreadable", "result": {}}  # as if a stray response


@fault("jsonrpc.invalid-request")
class IgnoresTheVersionField(Server):
    def validate(self, value: Any) -> None:
        super().validate({**value, "jsonrpc": "2.0"} if isinstance(value, dict) else value)


@fault("jsonrpc.unreadable-id-null jsonrpc.unreadable-id-optional")
class InventsAnId(Server):
    def refusal(self, error: RpcError) -> Object:
        return error.response(None if error.code == INVALID_REQUEST else "server-error")


@fault("jsonrpc.utf8")
class WritesIdsInLatin1(Server):
    def encode(self, message: Any) -> bytes:
        id_ = json.dumps(member(message, "id"), ensure_ascii=False)
        return super().encode(message).replace(id_.encode(), id_.encode("latin-1", "replace"), 1)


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


@fault("batch.receive")
class RefusesBatches(Server):
    async def receive_batch(self, batch: list[Any], peer: Peer, send: Send) -> Any:
        return RpcError(INVALID_REQUEST, "Batches are not served").response()


@fault("batch.response-per-request")
class StopsAtANotification(Server):
    async def receive_batch(self, batch: list[Any], peer: Peer, send: Send) -> Any:
        requests = itertools.takewhile(lambda value: member(value, "id") is not None, batch)
        return await super().receive_batch(list(requests), peer, send)


@fault("batch.notifications-only")
class AnswersWithAnEmptyArray(Server):
    async def receive_batch(self, batch: list[Any], peer: Peer, send: Send) -> Any:
        return await super().receive_batch(batch, peer, send) or []


@fault("batch.empty-array")
class EchoesAnEmptyArray(Server):
    async def receive(self, value: Any, peer: Peer, send: Send, drop: Drop = None) -> Any:
        return [] if value == [] else await super().receive(value, peer, send, drop)


@fault("batch.not-sent")
class WrapsListsInArrays(Server):
    def encode(self, message: Any) -> bytes:
        is_list = member(message, "result", "resources") is not None
        return super().encode([message] if is_list else message)
