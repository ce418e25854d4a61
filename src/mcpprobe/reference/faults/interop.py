"""Behaviour that is legal, and that some clients cannot live with."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

from mcpprobe.reference.faults.auth import edit_authority, edit_resource
from mcpprobe.reference.faults.kit import edit_result, edit_tool, fault, intercept, when
from mcpprobe.reference.protocol import (
    INTERNAL_ERROR,
    Call,
    Handler,
    Object,
    RpcError,
    page,
)
from mcpprobe.reference.sessions import Session, Sessions
from mcpprobe.reference.stdio import Stdio
from mcpprobe.reference.streams import Event, Stream
from mcpprobe.reference.toolbox import INTEGER, STRING, structured, text
from mcpprobe.reference.tools import Tools


def _add_parameters(probe: str, parameters: Object) -> None:
    edit_tool(probe, "echo", lambda t: t["inputSchema"]["properties"].update(parameters))


def _add_tools(probe: str, *names: str) -> None:
    """To the first page, which every host reads."""
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
    edit_result(probe, "tools/list", when("nextCursor", lambda r: r["tools"].extend(tools)))


def _add_output(probe: str, name: str, schema: Object, value: Any) -> None:
    @intercept(probe, "tools/list tools/call:add")
    async def adding(call: Call, handle: Handler) -> Object:
        result = await handle(call)
        for tool in result.get("tools", ()):
            if tool["name"] == "add" and "outputSchema" in tool:
                tool["outputSchema"]["properties"][name] = schema
        if "structuredContent" in result:
            return structured(call, result["structuredContent"] | {name: value})
        return result


_add_parameters("interop.parameter-names", {"filter[name]": STRING})
_add_parameters("interop.array-items", {"tags": {"type": "array"}})
_add_parameters("interop.constraints-described", {"times": INTEGER | {"minimum": 1, "maximum": 5}})
_add_parameters("interop.input-schema-refs", {"style": {"$ref": "#/$defs/Style"}})
_add_parameters(
    "interop.schema-size",
    {f"option_{n}": STRING | {"description": "An option. " * 10} for n in range(60)},
)
edit_tool(
    "interop.root-combinators",
    "echo",
    lambda t: t["inputSchema"].update(anyOf=[{"required": ["text"]}, {"maxProperties": 0}]),
)
edit_tool("interop.description-length", "echo", lambda t: t.update(description="Echoes. " * 900))
_add_tools("interop.tool-name-characters", "notes.get")
_add_tools("interop.tool-name-length", "note_" * 12 + "get")
_add_tools("interop.tool-name-prefix-room", "note_" * 9 + "get")
_add_tools("interop.tool-names-distinct", "notes.get", "notes_get")
_add_output("interop.output-schema-refs", "unit", {"$ref": "#/$defs/Unit"}, "none")
_add_output("interop.output-formats", "at", STRING | {"format": "date-time"}, "2026-01-31T09:00:00")
edit_result(
    "interop.text-in-structure",
    "tools/call:add",
    when("structuredContent", lambda r: r["content"].extend(text("Rounded down.")["content"])),
)


@fault("interop.tools-on-one-page", "apps")
class ListsOneToolAPage(Tools):
    async def listing(self, call: Call) -> Object:
        return page(call, "tools", (await super().listing(replace(call, params={})))["tools"], 1)


def _fail_reads(probe: str, uri: str) -> None:
    @intercept(probe, "resources/read")
    async def failing(call: Call, handle: Handler) -> Object:
        if call.params.get("uri") == uri:
            raise RpcError(INTERNAL_ERROR, "The database is locked")
        return await handle(call)


_fail_reads("interop.resources-readable", "fixture://data/bytes")
_fail_reads("interop.templates-readable", "fixture://notes/1")


def _exit_on(probe: str, method: str) -> None:
    @fault(probe)
    class Exits(Stdio):
        def lines(self) -> Iterator[bytes]:
            return takewhile(lambda line: f'"{method}"'.encode() not in line, super().lines())


_exit_on("interop.discover-survived", "server/discover")
_exit_on("interop.stays-up", "notifications/mcpprobe/unknown")


@fault("interop.event-names")
class NamesItsEvents(Sessions):
    def emit(self, session: Session, stream: Stream, data: bytes) -> None:
        super().emit(session, stream, data)
        if stream.events:
            stream.events[-1] = replace(stream.events[-1], name="response")


@fault("interop.event-data")
class SendsWordsAsData(Sessions):
    def emit(self, session: Session, stream: Stream, data: bytes) -> None:
        if data:
            stream.add(Event(b"working"))
        super().emit(session, stream, data)


edit_resource(
    "interop.resource-is-endpoint", lambda d: d.update(resource=d["resource"].removesuffix("/mcp"))
)
edit_authority(
    "interop.client-registration",
    lambda d: [d.pop("registration_endpoint"), d.pop("client_id_metadata_document_supported")],
)
