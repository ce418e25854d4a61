"""Changes to what the server lists, asks and answers."""

import asyncio
from contextlib import suppress
from typing import Any, ClassVar

from starlette.datastructures import Headers
from starlette.responses import Response

from mcpprobe.probes.client.answers import UNKNOWN_METHOD
from mcpprobe.reference.protocol import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    MODERN_REVISION,
    UNSUPPORTED_VERSION,
    Call,
    Drop,
    Object,
    Peer,
    RpcError,
    Send,
    member,
)
from mcpprobe.reference.sessions import Sessions
from mcpprobe.reference.streams import Event, Stream, StreamResponse
from mcpprobe.runner.client.scenarios.staged import (
    StagedServer,
    StagedStateless,
    StagedTools,
    tool,
)
from mcpprobe.spec.revisions import MADE_UP, Era

# Each changes when it is trimmed, decoded, or parsed and written again.
_CURSOR = " eyJwYWdlIjogMn0= %2F+é "
_STATE = ' {"round": 1.0,  "note": "\\u00e9 é %2F+="} '
_PRESET = {
    "room": {"type": "string", "default": "Library"},
    "guests": {"type": "integer", "default": 0},
    "hours": {"type": "number", "default": 1.5},
    "seating": {"type": "string", "enum": ["rows", "circle"], "default": "circle"},
    "catering": {"type": "boolean", "default": False},
}


class StreamedReplies(StagedStateless):
    def whole_reply(self, response: Object) -> Response:
        if "error" in response:
            return super().whole_reply(response)
        return StreamResponse(Stream([Event(self.server.encode(response))], closed=True))


class Pages(StagedTools):
    """The tool is on the last page. From 2026-07-28 the empty string is a cursor like any other."""

    async def listing(self, call: Call) -> Object:
        cursors = [None, _CURSOR, *[""] * call.modern]
        cursor = call.params.get("cursor")
        if cursor not in cursors:
            raise RpcError(INVALID_PARAMS, "Unknown cursor")
        following = cursors[cursors.index(cursor) + 1 :]
        return (
            {"tools": [], "nextCursor": following[0]} if following else await super().listing(call)
        )


class Asking(StagedServer):
    """A tool call asks the client for all that it has declared, and for a ping."""

    _rounds = 0

    async def serve(self, call: Call) -> Object:
        if call.method != "tools/call":
            return await super().serve(call)
        if call.modern:
            return self._interim(call) or await super().serve(call)
        asked = [("ping", {}), (UNKNOWN_METHOD, {}), *questions(call).values()]
        with suppress(TimeoutError):
            async with asyncio.timeout(self.patience):
                await asyncio.gather(*(call.ask("", *question) for question in asked))
        return await super().serve(call)

    def _interim(self, call: Call) -> Object | None:
        """First with a state, then without one. Whatever comes back is for the rules to judge."""
        asked = {key: {"method": m, "params": p} for key, (m, p) in questions(call).items()}
        requests = {"inputRequests": asked} if asked else {}
        rounds: list[Object] = [
            {**requests, "requestState": _STATE},
            *([requests] if asked else []),
        ]
        for name in ("requestState", "inputResponses"):
            call.params.pop(name, None)
        self._rounds = (self._rounds + 1) % (len(rounds) + 1)
        return (
            {"resultType": "input_required", **rounds[self._rounds - 1]} if self._rounds else None
        )


def questions(call: Call) -> dict[str, tuple[str, Object]]:
    asked: dict[str, tuple[str, Object]] = {}
    modes = member(call.capabilities, "elicitation")
    has_forms = isinstance(modes, dict) and ("form" in modes or "url" not in modes)
    if has_forms and call.revision >= "2025-06-18":
        fields = {
            "answer": {"type": "string"},
            **(_PRESET if call.revision >= "2025-11-25" else {}),
        }
        schema = {"type": "object", "properties": fields}
        params = {"message": "This is a test. Any answer will do.", "requestedSchema": schema}
        asked["question"] = ("elicitation/create", params)
    if call.declares("roots"):
        asked["roots"] = ("roots/list", {})
    return asked


class UnknownVersion(StagedServer):
    async def initialize(self, call: Call) -> Object:
        return await super().initialize(call) | {"protocolVersion": MADE_UP[Era.HANDSHAKE]}


class ExpiredSession(Sessions):
    _has_expired = False

    async def post(self, headers: Headers, value: Any) -> Response:
        if member(value, "method") == "tools/call" and not self._has_expired:
            self.delete(headers)
            self._has_expired = True
        return await super().post(headers, value)


class DroppedStream(Sessions):
    # Longer than the second that clients wait by default, which would otherwise pass for obedience.
    retry_ms: ClassVar[int] = 1200

    def parting_event(self) -> Event:
        return Event(retry=self.retry_ms, ends_connection=True)


class DroppingTools(StagedTools):
    async def call(self, call: Call) -> Object:
        if call.drop_connection:
            call.drop_connection()
        return await super().call(call)


class VersionRefused(StagedServer):
    """It refuses once, as a fleet does that is half way through an upgrade."""

    _has_refused = False

    def read_meta(self, method: str, meta: Any) -> tuple[str, Object, str | None]:
        read = super().read_meta(method, meta)
        if self._has_refused:
            return read
        self._has_refused = True
        data = {"supported": [MODERN_REVISION], "requested": read[0]}
        raise RpcError(UNSUPPORTED_VERSION, "This version is not served", data)


class LegacyUnknownMethod(StagedServer):
    """Servers of the handshake era differ in the error that they give before `initialize`."""

    code = METHOD_NOT_FOUND

    def accept(self, request: Object, peer: Peer, send: Send, drop: Drop) -> Call:
        try:
            return super().accept(request, peer, send, drop)
        except RpcError as error:
            raise RpcError(self.code, error.message) from None


class LegacyInvalidParams(LegacyUnknownMethod):
    code = INVALID_PARAMS


def _mirrored(header: str, default: Any) -> Object:
    kind = {str: "string", int: "integer", bool: "boolean"}[type(default)]
    return {"type": kind, "default": default, "x-mcp-header": header}


class MirroredTools(StagedTools):
    listed = (
        tool(
            "grüße",
            region=_mirrored("Region", "north-1"),
            floor=_mirrored("Floor", -7),
            urgent=_mirrored("Urgent", True),
            greeting=_mirrored("Greeting", "Grüße, 世界"),
            padded=_mirrored("Padded", " both ends "),
            lookalike=_mirrored("Lookalike", "=?base64?bm8=?="),
            unset={"type": "string", "x-mcp-header": "Unset"},
        ),
    )


def _annotating(header: str, kind: str = "string") -> Object:
    return {"type": kind, "x-mcp-header": header}


class InvalidTool(StagedTools):
    """Each tool but the last breaks one constraint on x-mcp-header, and is named for it."""

    listed = (
        tool("space-in-header", region=_annotating("Two Words")),
        tool("empty-header", region=_annotating("")),
        tool("non-ascii-header", region=_annotating("Région")),
        tool("newline-in-header", region=_annotating("Region\n")),
        tool("repeated-header", region=_annotating("Region"), zone=_annotating("REGION")),
        tool("header-on-number", ratio=_annotating("Ratio", "number")),
        tool("header-on-object", place=_annotating("Place", "object")),
        tool("header-in-array", regions={"type": "array", "items": _annotating("Region")}),
        tool("hello"),
    )
