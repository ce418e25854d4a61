"""Tools that are legal and still trouble hosts, and the plain server that hosts are checked on.

Each tool is awkward in one way, so that one run of a host measures them all. What would cost the
other tools their place is a variant of its own.
"""

import json
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mcpprobe.reference.asking import ToolError, ask_form
from mcpprobe.reference.protocol import (
    HANDSHAKE_REVISIONS,
    INVALID_PARAMS,
    Call,
    Object,
    Profile,
    RpcError,
)
from mcpprobe.reference.resources import WELCOME_URI
from mcpprobe.reference.server import Parts, Server
from mcpprobe.reference.toolbox import INTEGER, STRING, text
from mcpprobe.reference.tools import Tools

T = TypeVar("T")

# A white pixel, and a WAV file of one sample.
_PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4//8/AAX+Av4N70a4AAAAAElFTkSuQmCC"
)
_WAV = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQIAAAAAAA=="
PICTURE = {"type": "image", "data": _PNG, "mimeType": "image/png"}
SOUND = {"type": "audio", "data": _WAV, "mimeType": "audio/wav"}
_MANY = 300


@dataclass(frozen=True)
class Oddity:
    description: str
    schema: Object = field(default_factory=lambda: _object())
    output: Object | None = None
    result: Object | None = None  # by default, a text that repeats the call


def _object(**properties: Any) -> Object:
    return {"type": "object", "properties": properties}


def filled(start: str, length: int) -> str:
    """Numbered, so that no part of it repeats another."""
    words = start + "".join(f" Sentence {number} fills space." for number in range(length // 20))
    return words[: length - 1] + "."


def _block(description: str, **block: Any) -> Oddity:
    return Oddity(description, result={"content": [block]})


def _structure(description: str, words: str | None, schema: Object, value: Object) -> Oddity:
    content = {"content": []} if words is None else text(words)
    return Oddity(description, output=schema, result=content | {"structuredContent": value})


_PLAIN = {"plain": Oddity("Has nothing awkward about it.", _object(word=STRING))}
_BOUNDS = _object(
    count={**INTEGER, "minimum": 1, "maximum": 9, "default": 3},
    code={**STRING, "pattern": "^[a-z]+$"},
    day={**STRING, "format": "date"},
)
_EITHER = [{"required": ["id"]}, {"required": ["title"]}]
_TREE = _object(label=STRING, children={"type": "array", "items": {"$ref": "#/$defs/tree"}})
_NO_ZONE = {"at": "2026-01-02T03:04:05"}

_ODDITIES = _PLAIN | {
    "notes.get": Oddity("Has a dot in its name."),
    "twin.name": Oddity("Differs from the next tool only by a dot."),
    "twin_name": Oddity("Differs from the last tool only by an underscore."),
    "long_name_".ljust(91, "x") + "_end": Oddity("Has a name of 95 characters."),
    "2fa-Check": Oddity("Has a name with a leading digit, a hyphen and a capital."),
    "long_description": Oddity(filled("Has a description of 7,503 characters.", 7503)),
    "bracket_parameter": Oddity("Has brackets in a name.", _object(**{"filter[name]": STRING})),
    "dollar_parameter": Oddity("Has a dollar sign in a name.", _object(**{"$top": INTEGER})),
    "bounds": Oddity("Has bounds, a pattern, a format and a default.", _BOUNDS),
    "choices": Oddity("Has enum and const.", _object(size={"enum": [1, 2]}, kind={"const": "a"})),
    "bare_array": Oddity("Has an array with no items.", _object(values={"type": "array"})),
    "nullable": Oddity("Has a list of types.", _object(note={"type": ["string", "null"]})),
    "one_of": Oddity("Has oneOf in a parameter.", _object(key={"oneOf": [STRING, INTEGER]})),
    "root_any_of": Oddity(
        "Has anyOf at the root.", _object(id=INTEGER, title=STRING) | {"anyOf": _EITHER}
    ),
    "recursive": Oddity(
        "Has a $ref that leads back to itself.",
        _object(root={"$ref": "#/$defs/tree"}) | {"$defs": {"tree": _TREE}},
    ),
    "open_object": Oddity("Takes any parameters.", _object() | {"additionalProperties": True}),
    "large_schema": Oddity(
        "Has a schema of 12 kB.",
        _object(**{f"p{n}": {**STRING, "description": filled(f"P{n}.", 260)} for n in range(40)}),
    ),
    "add_tool": Oddity("Adds a tool to the list, and says that the list changed."),
    "text_and_structure": _structure(
        "Returns a text, and a structure that says something else.",
        "Seven notes were found.",
        _object(total=INTEGER),
        {"total": 7},
    ),
    "structure_only": _structure("Returns no text.", None, _object(total=INTEGER), {"total": 8}),
    "local_time": _structure(
        "Returns a date-time with no zone.",
        json.dumps(_NO_ZONE),
        _object(at={**STRING, "format": "date-time"}),
        _NO_ZONE,
    ),
    "image": _block("Returns an image.", **PICTURE),
    "audio": _block("Returns a sound.", **SOUND),
    "link": _block("Returns a link.", type="resource_link", uri=WELCOME_URI, name="welcome"),
    "embedded": _block(
        "Returns an embedded resource.",
        type="resource",
        resource={"uri": "fixture://memo", "mimeType": "text/plain", "text": "A short memo."},
    ),
    "long_result": Oddity("Returns 60,000 characters.", result=text(filled("Long.", 60_000))),
    "tool_error": Oddity("Fails.", result=text("The shelf is empty.") | {"isError": True}),
    "no_meta": Oddity("Refuses a call that has _meta, which no server should."),
    "elicit": Oddity("Asks the user a question."),
}
_SECOND_PAGE = {"second_page": Oddity("Is listed on the second page.")}
_ADDED = {"added_later": Oddity("Is listed once add_tool has been called.")}


class PlainTools(Tools):
    """One tool on one page."""

    def pages(self) -> list[dict[str, Oddity]]:
        return [_PLAIN]

    async def listing(self, call: Call) -> Object:
        pages = self.pages()
        cursors = [None, *(f"page-{number}" for number in range(1, len(pages)))]
        if call.params.get("cursor") not in cursors:
            raise RpcError(INVALID_PARAMS, "Unknown cursor")
        number = cursors.index(call.params.get("cursor"))
        tools = [
            {"name": name, "description": tool.description, "inputSchema": tool.schema}
            | ({"outputSchema": tool.output} if tool.output else {})
            for name, tool in pages[number].items()
        ]
        more = {"nextCursor": cursors[number + 1]} if number + 1 < len(pages) else {}
        return {"tools": tools, **more}

    async def call(self, call: Call) -> Object:
        name = call.text("name")
        if (tool := next((page[name] for page in self.pages() if name in page), None)) is None:
            raise RpcError(INVALID_PARAMS, "Unknown tool")
        return tool.result or text(f"{name} got {json.dumps(call.params.get('arguments', {}))}")


class AwkwardTools(PlainTools):
    def pages(self) -> list[dict[str, Oddity]]:
        return [_ODDITIES | (_ADDED if self.workshop.changes.edition > 1 else {}), _SECOND_PAGE]

    async def call(self, call: Call) -> Object:
        name = call.text("name")
        if name == "no_meta" and "_meta" in call.params:
            raise RpcError(INVALID_PARAMS, "Unknown member _meta")
        if name == "add_tool":
            self.workshop.changes.edition += 1
            self.workshop.changes.list_changed("tools")
        if name == "elicit":
            try:
                answer = await ask_form(call, "confirm", "Go ahead?")
            except ToolError as error:
                return text(str(error)) | {"isError": True}
            return text("The user declined." if answer is None else "The user answered.")
        return await super().call(call)


class ManyTools(PlainTools):
    def pages(self) -> list[dict[str, Oddity]]:
        return [_PLAIN | {f"tool_{n}": Oddity(f"Is number {n}.") for n in range(2, _MANY + 1)}]


class UntypedRoot(PlainTools):
    """Not legal, but common."""

    def pages(self) -> list[dict[str, Oddity]]:
        return [_PLAIN | {"untyped": Oddity("Has no type at the root.", {"properties": {}})}]


class NullCursor(PlainTools):
    """Not legal, but common."""

    async def listing(self, call: Call) -> Object:
        return await super().listing(call) | {"nextCursor": None}


class Talkative(Server):
    async def initialize(self, call: Call) -> Object:
        instructions = filled("These instructions have 5,000 characters.", 5000)
        return await super().initialize(call) | {"instructions": instructions}


HOST_FIXTURES: dict[str, tuple[type, ...]] = {
    "plain": (PlainTools,),
    "awkward": (AwkwardTools, Talkative),
    "awkward+many-tools": (ManyTools,),
    "awkward+untyped-root": (UntypedRoot,),
    "awkward+null-cursor": (NullCursor,),
}


class HostFixture(Parts):
    def __init__(self, name: str) -> None:
        super().__init__(Profile(name.partition("+")[0], HANDSHAKE_REVISIONS, modern=False))
        self._own = HOST_FIXTURES[name]

    def __getitem__(self, part: type[T]) -> type[T]:
        return next((own for own in self._own if issubclass(own, part)), part)
