"""Behaviour that is legal, and that some clients cannot live with."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from mcpprobe.reference.asking import ask_form
from mcpprobe.reference.awkward import PICTURE, SOUND, filled
from mcpprobe.reference.faults.auth import edit_authority, edit_resource
from mcpprobe.reference.faults.kit import (
    Edit,
    edit_profile,
    edit_result,
    edit_tool,
    fault,
    intercept,
    when,
)
from mcpprobe.reference.guard import MCP_PATH
from mcpprobe.reference.protocol import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    META,
    Call,
    Handler,
    Object,
    RpcError,
    member,
    page,
)
from mcpprobe.reference.resources import WELCOME_URI
from mcpprobe.reference.stdio import Stdio
from mcpprobe.reference.toolbox import INTEGER, STRING, Tool, Workshop, structured, text
from mcpprobe.reference.tools import Tools
from mcpprobe.reference.web import Web


def _add_parameters(probe: str, parameters: Object) -> None:
    edit_tool(probe, "echo", lambda t: t["inputSchema"]["properties"].update(parameters))


def _add_tools(probe: str, *names: str) -> None:
    @intercept(probe, "tools/list")
    async def adding(call: Call, handle: Handler) -> Object:
        result = await handle(call)
        for name in () if "cursor" in call.params else names:
            result["tools"].append({"name": name, "inputSchema": {"type": "object"}})
        return result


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
_add_tools("interop.tool-name-hyphens", "notes-get")
edit_tool(
    "interop.open-parameters", "echo", lambda t: t["inputSchema"].update(additionalProperties=True)
)
edit_result(
    "interop.instructions-length",
    "initialize server/discover",
    lambda r: r.update(instructions=filled("Echoes and adds.", 5000)),
)
edit_result(
    "interop.result-length", "tools/call:echo", lambda r: r.update(text(filled("Echo.", 15_000)))
)
_LINK = {"type": "resource_link", "uri": WELCOME_URI, "name": "welcome"}


def _edit_echo(probe: str, since: str, edit: Edit) -> None:
    @intercept(probe, "tools/call:echo")
    async def editing(call: Call, handle: Handler) -> Object:
        result = await handle(call)
        if call.revision >= since and not result.get("isError"):
            edit(result)
        return result


_edit_echo("interop.media-with-text", "2025-03-26", lambda r: r.update(content=[SOUND]))
_edit_echo("interop.image-with-text", "2024-11-05", lambda r: r.update(content=[PICTURE]))
_edit_echo("interop.json-text-is-object", "2024-11-05", lambda r: r.update(text("[1, 2]")))
_edit_echo("interop.links-in-text", "2025-06-18", lambda r: r["content"].append(_LINK))


@fault("interop.elicitation-optional", "apps")
class AsksBeforeItEchoes(Tools):
    def find(self, call: Call) -> Tool:
        usual = super().find(call)

        async def run(shop: Workshop, call: Call, arguments: Object) -> Object:
            await ask_form(call, "confirm", "Go ahead?")
            return await usual.run(shop, call, arguments)

        return replace(usual, run=run) if call.params["name"] == "echo" else usual


@fault("interop.tools-listed-up-front")
class ListsAddOnceEchoHasRun(Tools):
    has_echoed = False

    async def listing(self, call: Call) -> Object:
        result = await super().listing(call)
        listed = (t for t in result["tools"] if self.has_echoed or t["name"] != "add")
        return result | {"tools": list(listed)}

    async def call(self, call: Call) -> Object:
        if call.params.get("name") == "echo" and not self.has_echoed:
            self.has_echoed = True
            self.workshop.changes.list_changed("tools")
        return await super().call(call)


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


def _before_each_message(probe: str, lines: bytes) -> None:
    """In the streams of either era, where each event is sent by itself."""

    @fault(probe)
    class AddsLines(Web):
        async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
            async def adding(message: Message) -> None:
                body = message.get("body", b"")
                is_message = message.get("more_body") and b"data: {" in body
                if is_message and scope["path"] == MCP_PATH:
                    message["body"] = lines + body
                await send(message)

            await super().__call__(scope, receive, adding)


_before_each_message("interop.event-names", b"event: response\n")
_before_each_message("interop.event-data", b"data: working\n\n")
edit_profile("interop.serves-initialize", handshake_revisions=(), modern=True)
edit_profile("interop.older-revision", handshake_revisions=("2025-11-25",), modern=False)


@intercept("interop.host-requests", "initialize server/discover")
async def knows_only_name_and_version(call: Call, handle: Handler) -> Object:
    client = call.params.get("clientInfo") or member(call.params, "_meta", META + "clientInfo")
    if isinstance(client, dict) and (unknown := client.keys() - {"name", "version"}):
        raise RpcError(INVALID_PARAMS, f"clientInfo has the unknown member {min(unknown)}")
    return await handle(call)


@fault("interop.streamable-http")
class HasOnlyTheOldTransport(Web):
    async def streamable(self, request: Request) -> Response:
        return Response(status_code=404)


edit_resource(
    "interop.resource-is-endpoint", lambda d: d.update(resource=d["resource"].removesuffix("/mcp"))
)
edit_authority(
    "interop.client-registration",
    lambda d: [d.pop("registration_endpoint"), d.pop("client_id_metadata_document_supported")],
)
