"""Faults in listing and calling tools."""

import itertools
from typing import Any

from mcpprobe.reference.faults.kit import (
    edit_capabilities,
    edit_params,
    edit_result,
    edit_tool,
    fault,
    intercept,
    refuse,
    replace_error,
    when,
)
from mcpprobe.reference.protocol import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    Call,
    Drop,
    Handler,
    Object,
    Peer,
    RpcError,
    Send,
    member,
    notification,
)
from mcpprobe.reference.server import Server
from mcpprobe.reference.toolbox import Tool, text
from mcpprobe.reference.tools import Tools

_FAILED = text("Failed") | {"isError": True}
_listings = itertools.count()


def _add_tool(probe: str, tool: Object) -> None:
    edit_result(probe, "tools/list", lambda r: "nextCursor" not in r and r["tools"].append(tool))


def _edit_argument(probe: str, tool: str, argument: str, change: Object) -> None:
    edit_tool(probe, tool, lambda t: t["inputSchema"]["properties"][argument].update(change))


edit_capabilities("tools.capability-declared", lambda c: c.pop("tools"))
_add_tool("tools.list-result", {"name": "bare"})
edit_tool("tools.input-schema-object", "touch", lambda t: t["inputSchema"].pop("type"))
_edit_argument("tools.schemas-valid", "release", "key", {"minLength": "one"})
edit_tool(
    "tools.output-schema-object",
    "add",
    when("outputSchema", lambda t: t["outputSchema"].pop("type")),
)
edit_tool("tools.output-schema-any-root", "squares", lambda t: t.pop("outputSchema"))
_add_tool("tools.name-format", {"name": "two words", "inputSchema": {"type": "object"}})
_add_tool("tools.name-unique", {"name": "touch", "inputSchema": {"type": "object"}})
edit_result(
    "tools.list-deterministic-order",
    "tools/list",
    when("nextCursor", lambda r: next(_listings) % 2 and r["tools"].reverse()),
)
_edit_argument("headers.param-annotation-name", "release", "key", {"x-mcp-header": "Two Words"})
edit_tool(
    "headers.param-annotation-placement",
    "touch",
    lambda t: t["inputSchema"]["properties"].update(
        weight={"type": "number", "x-mcp-header": "Weight"}
    ),
)

replace_error("tools.unknown-tool-error", "tools/call", "Unknown tool", _FAILED)
replace_error("tools.malformed-call-error", "tools/call", "name must be", _FAILED)
edit_result(
    "tools.call-result",
    "tools/call:echo",
    lambda r: r["content"].append({"type": "image", "mimeType": "image/png", "data": "?"}),
)
refuse("tools.execution-error-in-result", "tools/call:fail", INTERNAL_ERROR)
edit_result(
    "tools.structured-content-conforms",
    "tools/call:add",
    lambda r: r.pop("structuredContent", None),
)
edit_result(
    "tools.structured-content-object",
    "tools/call:echo",
    lambda r: r.update(text("[1]"), structuredContent=[1]),
)
edit_result(
    "tools.structured-content-text-copy",
    "tools/call:add",
    when("structuredContent", lambda r: r.update(text("Done."))),
)


@fault("tools.embedded-resource-capability")
class HasNoResources(Server):
    def capabilities(self, revision: str) -> Object:
        return {k: v for k, v in super().capabilities(revision).items() if k != "resources"}

    def handler(self, call: Call) -> Handler:
        return (
            self.unknown_method if call.method.startswith("resources/") else super().handler(call)
        )


@fault("tools.input-validated")
class FillsInMissingArguments(Tools):
    def checked(self, tool: Tool, arguments: Object) -> Object:
        defaults = {name: 0 if s["type"] == "integer" else "" for name, s in tool.required.items()}
        return super().checked(tool, defaults | arguments)


@intercept("tools.invalid-arguments-is-error", "tools/call:add")
async def refuses_bad_values(call: Call, handle: Handler) -> Object:
    result = await handle(call)
    if result.get("isError"):
        raise RpcError(INVALID_REQUEST if call.modern else INVALID_PARAMS, "Bad arguments")
    return result


@intercept("meta.accepted", "tools/call:echo tools/call:add")
async def refuses_meta(call: Call, handle: Handler) -> Object:
    if "_meta" in call.params and not call.modern:
        raise RpcError(INVALID_PARAMS, "Unexpected member _meta")
    return await handle(call)


_PROGRESS = "notifications/progress"

edit_params(
    "progress.token-matches", _PROGRESS, lambda p: p.update(progressToken=str(p["progressToken"]))
)
edit_params("progress.increasing", _PROGRESS, lambda p: p.update(progress=1))


@intercept("progress.emitted", "tools/call")
async def never_reports_progress(call: Call, handle: Handler) -> Object:
    send = call.send
    working = notification("notifications/fixture/working")
    call.send = lambda message: send(working if message["method"] == _PROGRESS else message)
    return await handle(call)


@fault("progress.stops-after-completion")
class ReportsProgressLate(Server):
    async def receive(self, value: Any, peer: Peer, send: Send, drop: Drop = None) -> Any:
        response = await super().receive(value, peer, send, drop)
        token = member(value, "params", "_meta", "progressToken")
        if token is None or member(value, "params", "name") != "echo":
            return response
        send(response)
        return notification(_PROGRESS, {"progressToken": token, "progress": 1})
