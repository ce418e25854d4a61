"""The scenarios for a client. Each is the reference server with one thing changed."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, ClassVar, TypeVar

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from mcpprobe.errors import UsageError
from mcpprobe.probes.client.answers import UNKNOWN_METHOD
from mcpprobe.probes.client.oauth import authorizations
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.reference.authority import Authority
from mcpprobe.reference.protocol import (
    INVALID_PARAMS,
    MODERN_REVISION,
    UNSUPPORTED_VERSION,
    Call,
    Object,
    Profile,
    RpcError,
    member,
)
from mcpprobe.reference.server import Parts, Server
from mcpprobe.reference.sessions import Sessions
from mcpprobe.reference.stateless import Stateless
from mcpprobe.reference.streams import Event, Stream, StreamResponse
from mcpprobe.reference.toolbox import text
from mcpprobe.reference.tools import Tools
from mcpprobe.reference.web import Web
from mcpprobe.spec.revisions import HANDSHAKE, MADE_UP, MODERN, PROTOCOL, Era

T = TypeVar("T")


def tool(name: str, **properties: Object) -> Object:
    return {
        "name": name,
        "description": "Says hello. It needs no arguments and changes nothing.",
        "inputSchema": {"type": "object", "properties": properties},
    }


class ScenarioParts(Parts):
    """Each change is a subclass of one part, and `patience` is how long one may wait."""

    def __init__(self, profile: Profile, changes: Sequence[type], patience: float) -> None:
        super().__init__(profile)
        self.patience = patience
        self._replacements = (*changes, StagedServer, StagedTools, StagedWeb, StagedStateless)

    def __getitem__(self, part: type[T]) -> type[T]:
        return next((change for change in self._replacements if issubclass(change, part)), part)


class StagedServer(Server):
    def __init__(self, parts: ScenarioParts) -> None:
        super().__init__(parts)
        self.patience = parts.patience

    def capabilities(self, revision: str) -> Object:
        return {"tools": {}}

    def handlers(self, call: Call) -> dict[str, Any]:
        kept = ("tools/", "initialize", "ping", "server/discover", "subscriptions/")
        return {name: run for name, run in super().handlers(call).items() if name.startswith(kept)}


class StagedTools(Tools):
    """Its tools take any arguments, since a client may call the first one with none."""

    listed: Sequence[Object] = (tool("hello"),)

    async def listing(self, call: Call) -> Object:
        return {"tools": list(self.listed)}

    async def call(self, call: Call) -> Object:
        if call.text("name") not in [entry["name"] for entry in self.listed]:
            raise RpcError(INVALID_PARAMS, "Unknown tool")
        return text("Hello.")


class StagedWeb(Web):
    async def handle(self, request: Request) -> Response:
        await request.body()  # so that it is seen even when the request is refused unread
        return await super().handle(request)


class StagedStateless(Stateless):
    def check_headers(self, headers: Headers, request: Object) -> None:
        """The rules judge the headers. A refusal would hide all that the client does next."""


# Each changes when it is trimmed, decoded, or parsed and written again.
_CURSOR = " eyJwYWdlIjogMn0= %2F+é "
_STATE = ' {"round": 1.0,  "note": "\\u00e9 é %2F+="} '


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
        questions = [("ping", {}), (UNKNOWN_METHOD, {}), *_questions(call).values()]
        with suppress(TimeoutError):
            async with asyncio.timeout(self.patience):
                await asyncio.gather(*(call.ask("", *question) for question in questions))
        return await super().serve(call)

    def _interim(self, call: Call) -> Object | None:
        """First with a state, then without one. Whatever comes back is for the rules to judge."""
        asked = {key: {"method": m, "params": p} for key, (m, p) in _questions(call).items()}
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


def _questions(call: Call) -> dict[str, tuple[str, Object]]:
    questions: dict[str, tuple[str, Object]] = {}
    modes = member(call.capabilities, "elicitation")
    has_forms = isinstance(modes, dict) and ("form" in modes or "url" not in modes)
    if has_forms and call.revision >= "2025-06-18":
        schema = {"type": "object", "properties": {"answer": {"type": "string"}}}
        params = {"message": "This is a test. Any answer will do.", "requestedSchema": schema}
        questions["question"] = ("elicitation/create", params)
    if call.declares("roots"):
        questions["roots"] = ("roots/list", {})
    return questions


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


class InvalidTool(StagedTools):
    listed = (
        tool("invalid", region={"type": "string", "x-mcp-header": "Two Words"}),
        tool("hello"),
    )


class NoPkce(Authority):
    def metadata(self, origin: str) -> Object:
        metadata = super().metadata(origin)
        del metadata["code_challenge_methods_supported"]
        return metadata


class WrongIssuer(Authority):
    _authorizing = False

    def issuer(self, origin: str) -> str:
        return "https://elsewhere.invalid" if self._authorizing else super().issuer(origin)

    async def authorize(self, request: Request) -> Response:
        self._authorizing = True
        try:
            return await super().authorize(request)
        finally:
            self._authorizing = False


PLAIN = "plain"


def _not_asked_for(traffic: ClientTraffic) -> str | None:
    """No version is agreed in that scenario, so the one that the client asks for binds it."""
    if any(exchange.version == traffic.revision for exchange in traffic.requests("initialize")):
        return None
    return "this is judged at the revision that the client asks for"


def _no_oauth(traffic: ClientTraffic) -> str | None:
    tried = [
        scenario_run for scenario_run in traffic.scenario_runs if scenario_run.scenario == "oauth"
    ]
    if tried and not authorizations(tried[0]):
        return "the client made no authorization request after HTTP 401"
    return None


@dataclass(frozen=True)
class Scenario:
    name: str
    changes: tuple[type, ...] = ()
    revisions: Sequence[str] = PROTOCOL
    streams: bool = False
    protected: bool = False
    legacy: bool = False  # the server speaks the handshake era, whatever the revision
    # Why it would show nothing, to judge by the scenarios so far.
    skip_reason: Callable[[ClientTraffic], str | None] = lambda _conduct: None

    def app(self, revisions: Sequence[str], patience: float) -> ASGIApp:
        spoken = HANDSHAKE[-1:] if self.legacy else revisions
        profile = Profile(
            self.name,
            tuple(revision for revision in spoken if revision in HANDSHAKE),
            modern=any(revision in MODERN for revision in spoken),
            always_stream=self.streams,
            protected=self.protected,
        )
        parts = ScenarioParts(profile, self.changes, patience)
        return parts[Web](parts)


def _since(first: str, last: str = PROTOCOL[-1]) -> list[str]:
    return [revision for revision in PROTOCOL if first <= revision <= last]


SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        Scenario(PLAIN),
        Scenario("streams", (StreamedReplies,), _since("2025-03-26"), streams=True),
        Scenario("pages", (Pages,)),
        Scenario("server-requests", (Asking,)),
        Scenario("unknown-version", (UnknownVersion,), HANDSHAKE, skip_reason=_not_asked_for),
        Scenario("expired-session", (ExpiredSession,), _since("2025-03-26", HANDSHAKE[-1])),
        Scenario("dropped-stream", (DroppedStream, DroppingTools), ["2025-11-25"]),
        Scenario("version-refused", (VersionRefused,), MODERN),
        Scenario("legacy-server", (), MODERN, legacy=True),
        Scenario("param-headers", (MirroredTools,), MODERN),
        Scenario("invalid-tool", (InvalidTool,), MODERN),
        Scenario("oauth", (), _since("2025-06-18"), protected=True),
        Scenario(
            "oauth-no-pkce",
            (NoPkce,),
            _since("2025-11-25"),
            protected=True,
            skip_reason=_no_oauth,
        ),
        Scenario(
            "oauth-wrong-issuer", (WrongIssuer,), MODERN, protected=True, skip_reason=_no_oauth
        ),
    )
}


def check_scenario(name: str, revisions: Sequence[str]) -> None:
    if name not in SCENARIOS:
        close = get_close_matches(name, SCENARIOS, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(SCENARIOS)}."
        raise UsageError(f"There is no scenario {name!r}. {advice}")
    if not set(revisions) & set(SCENARIOS[name].revisions):
        only = ", ".join(SCENARIOS[name].revisions)
        raise UsageError(f"The scenario {name} exists only at {only}. Change --revision.")
