"""Listing and calling tools."""

from copy import deepcopy
from typing import Any

from mcpprobe.reference.asking import ToolError
from mcpprobe.reference.changes import Changes
from mcpprobe.reference.protocol import (
    APPS,
    INVALID_PARAMS,
    Call,
    Handler,
    Object,
    Profile,
    RpcError,
    page,
)
from mcpprobe.reference.toolbox import TOOLS, Tool, Workshop, text
from mcpprobe.reference.upstream import Upstream


class Tools:
    def __init__(self, profile: Profile, changes: Changes, upstream: Upstream) -> None:
        self.profile, self.workshop = profile, Workshop(changes, upstream)

    def handlers(self) -> dict[str, Handler]:
        return {"tools/list": self.listing, "tools/call": self.call}

    def offered(self, revision: str) -> dict[str, Tool]:
        return {
            name: tool
            for name, tool in TOOLS.items()
            if revision >= tool.since
            and (name == "echo" or (tool.ui is not None) == self.profile.app)
            and (tool.task_support != "required" or self.profile.has_tasks(revision))
            and (name != "forecast" or self.profile.protected)
        }

    def describe(self, name: str, tool: Tool, call: Call) -> Object:
        schema = {"type": "object", "properties": {**tool.required, **tool.optional}}
        entry: Object = {
            "name": name,
            "description": f"{tool.run.__doc__} (edition {self.workshop.changes.edition})",
            "inputSchema": schema | ({"required": [*tool.required]} if tool.required else {}),
        }
        if tool.output and call.revision >= "2025-06-18":
            entry["outputSchema"] = tool.output
        if tool.task_support and self.profile.has_tasks(call.revision) and not call.modern:
            entry["execution"] = {"taskSupport": tool.task_support}
        if tool.ui and call.declares("extensions", APPS):
            entry["_meta"] = {"ui": tool.ui}
        return deepcopy(entry)

    async def listing(self, call: Call) -> Object:
        tools = [
            self.describe(name, tool, call) for name, tool in self.offered(call.revision).items()
        ]
        return page(call, "tools", tools, self.profile.tools_per_page)

    def find(self, call: Call) -> Tool:
        tool = self.offered(call.revision).get(call.text("name"))
        if tool is None:
            raise RpcError(INVALID_PARAMS, "Unknown tool")
        if not isinstance(call.params.get("arguments", {}), dict):
            raise RpcError(INVALID_PARAMS, "arguments must be an object")
        return tool

    async def call(self, call: Call) -> Object:
        tool = self.find(call)
        try:
            arguments = self.checked(tool, call.params.get("arguments", {}))
            return await tool.run(self.workshop, call, arguments)
        except ToolError as error:
            return text(str(error)) | {"isError": True}

    def checked(self, tool: Tool, arguments: Object) -> Object:
        for name, schema in {**tool.required, **tool.optional}.items():
            if name in tool.required and name not in arguments:
                raise ToolError(f"{name} is required")
            if name in arguments and not _has_type(arguments[name], schema["type"]):
                raise ToolError(f"{name} must be of type {schema['type']}")
        return arguments


def _has_type(value: Any, name: str) -> bool:
    if name == "integer":
        return type(value) is int or (type(value) is float and value.is_integer())
    return type(value) is {"string": str, "boolean": bool}[name]
