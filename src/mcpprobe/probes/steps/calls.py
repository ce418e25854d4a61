"""Calling the tools that the user named, or a fixture's."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.probes.kit.formats import is_token
from mcpprobe.probes.kit.registry import Where
from mcpprobe.probes.steps.listening import LISTEN
from mcpprobe.probes.steps.listing import entries_of, listed_tools
from mcpprobe.probes.steps.polling import follow_task
from mcpprobe.session.answers import CAPABILITY, answers_to
from mcpprobe.spec import names
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.frames import Message
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.request import Request, header_value
from mcpprobe.wire.values import Object, as_object, declares, dig, is_integer

T = TypeVar("T")

NEEDS_CALL = "it needs a tool to call: add --call 'TOOL={…}'"
NEEDS_VARYING = "it alters a tool's arguments: add --vary-arguments"

APP_MIME_TYPE = "text/html;profile=mcp-app"

MOST_ROUNDS = 4

# The reference server's tools that stand in for `--call`.
_FIXTURE_CALLS: dict[str, Object] = {
    "echo": {"text": "hello"},
    "add": {"a": 1, "b": 2},
    "locate": {"region": "north", "floor": 42},
    "squares": {},
    "confirm": {},
    "consult": {},
    "report": {},
    "show_clock": {},
}


@dataclass(frozen=True, eq=False)
class Tool:
    """A tool that may run, with the arguments that it may run with."""

    name: str
    arguments: Object
    definition: Object = field(default_factory=dict)  # empty when the server does not list it

    def mirrored(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """The header and the path of each argument that the schema wants repeated."""
        for path, schema in _properties(self.definition.get("inputSchema"), ()):
            suffix = schema.get("x-mcp-header")
            if isinstance(suffix, str) and is_token(suffix):
                yield names.PARAM_HEADER + suffix, path

    def request(self, meta: Object | None = None, **params: Any) -> Request:
        values = {header: dig(self.arguments, *path) for header, path in self.mirrored()}
        return Request(
            "tools/call",
            {"name": self.name, "arguments": self.arguments, **params},
            meta=meta or {},
            param_headers={h: header_value(as_text(v)) for h, v in values.items() if v is not None},
            provokes=True,
            runs_tool=True,
        )


@dataclass(frozen=True)
class Called:
    """One use of a tool: the first request, each retry with input, and the polls of its task."""

    tool: Tool
    rounds: list[Exchange]
    polls: list[Exchange]
    heard: list[Message]
    lost_after: NoResponse | None = None  # the request that followed it got no answer
    set_level: Exchange | None = None  # the `logging/setLevel` that came before it

    @property
    def first(self) -> Exchange:
        return self.rounds[0]

    @property
    def last(self) -> Exchange:
        return (self.polls or self.rounds)[-1]

    @property
    def result(self) -> Any:
        """The tool's own result, or None when it never gave one."""
        if self.polls:
            return self.last.result.get("result")
        response = self.last.response
        return response.body["result"] if response and self.last.is_complete else None

    @property
    def seconds(self) -> float:
        return self.last.started_at + (self.last.elapsed or 0) - self.first.started_at

    @property
    def asks_client(self) -> bool:
        """With a request of its own, as the handshake era does."""
        return any(message.is_request and message.method != "ping" for message in self.heard)

    @property
    def asked(self) -> list[str]:
        """The methods of what it asked of the client, in either era."""
        embedded = [dig(r, "method") for each in self.rounds for r in each.input_requests.values()]
        own = [message.method for message in self.heard if message.is_request]
        return [method for method in (*embedded, *own) if isinstance(method, str)]

    @property
    def succeeded(self) -> bool:
        return isinstance(self.result, dict) and self.result.get("isError") is not True


def capable(server: Connection) -> Connection:
    return server.declaring(every_capability(server.revision))


def every_capability(revision: str) -> Object:
    """Forms but no URLs, and sampling but no tools in it, so that overstepping either shows."""
    extensions = {names.TASKS_EXTENSION: {}, names.APPS_EXTENSION: {"mimeTypes": [APP_MIME_TYPE]}}
    forms: Object = {"elicitation": {}} if revision >= "2025-06-18" else {}
    return {**forms, "sampling": {}, "roots": {}, "extensions": extensions}


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value)) if is_integer(value) else str(value)


def _properties(schema: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Object]]:
    for name, inner in as_object(dig(schema, "properties")).items():
        yield (*path, name), as_object(inner)
        yield from _properties(inner, (*path, name))


@step()
async def allowed_tools(server: Connection) -> list[Tool]:
    traits = server.traits
    if not traits.runs_tools:
        raise Untestable(NEEDS_CALL)
    listed = {str(tool.get("name")): tool for tool in await entries_of(server, listed_tools)}
    calls = [(call.tool, call.arguments) for call in traits.calls]
    calls += [call for call in _FIXTURE_CALLS.items() if traits.fixture and call[0] in listed]
    if not calls:
        raise Untestable("the fixture lists no tool")
    return [Tool(name, arguments, listed.get(name, {})) for name, arguments in calls]


async def call_to_spoil(server: Connection) -> Request | None:
    """A call of a listed tool that may be sent with a wrong header, if the user allowed any."""
    with suppress(Untestable):
        tools = await server.once(allowed_tools) if server.traits.vary_arguments else []
        return next((tool.request() for tool in tools if tool.definition), None)
    return None


async def for_each(tools: list[Tool], use: Callable[[Tool], Awaitable[T]]) -> list[T]:
    """One tool that fails does not cost the others their verdicts."""
    done, failures = [], []
    for tool in tools:
        try:
            done.append(await use(tool))
        except (NoResponse, Untestable) as failure:
            failures.append(failure)
    if failures and not done:
        raise failures[0]
    return done


def with_input(request: Request, interim: Exchange, responses: Any) -> Request:
    """The retry of `request` after an `input_required` result."""
    state = {key: interim.result[key] for key in interim.result.keys() & {"requestState"}}
    given = {"inputResponses": responses} if "inputRequests" in interim.result else {}
    return replace(request, params={**as_object(request.params), **given, **state})


def needs_input(exchange: Exchange) -> bool:
    return exchange.result.get("resultType") == "input_required"


def task_id(exchange: Exchange) -> str | None:
    """Of the task that a call created under the Tasks extension."""
    id_ = exchange.result.get("taskId") if exchange.result.get("resultType") == "task" else None
    return id_ if isinstance(id_, str) else None


async def send_with_input(server: Connection, request: Request) -> list[Exchange]:
    rounds = [await server.send(request)]
    while server.modern and needs_input(rounds[-1]) and len(rounds) < MOST_ROUNDS:
        asked = rounds[-1].input_requests
        responses = answers_to(asked, server.traits.answer)
        if len(responses) < len(asked) or not (asked or "requestState" in rounds[-1].result):
            break
        retry = with_input(request, rounds[-1], responses)
        if token := retry.meta.get("progressToken"):  # a retry is a new request
            fresh = token + (f"-{len(rounds)}" if isinstance(token, str) else 1000 * len(rounds))
            retry = replace(retry, meta={**retry.meta, "progressToken": fresh})
        rounds.append(await server.send(retry))
    return rounds


async def use(server: Connection, tool: Tool, meta: Object | None = None) -> Called:
    """Call a tool and see it through: answer what it asks, and follow the task that it starts."""
    rounds = await send_with_input(server, tool.request(meta))
    id_ = task_id(rounds[-1]) if server.modern else None
    polls = await follow_task(capable(server), id_) if id_ else []
    try:
        await server.settle()
    except NoResponse as lost:
        return Called(tool, rounds, polls, server.heard(rounds[0]), lost_after=lost)
    return Called(tool, rounds, polls, server.heard(rounds[0]))


async def _use_all(server: Connection, level: str, token: Callable[[int], Any]) -> list[Called]:
    tools = await server.once(allowed_tools)
    await server.listener()  # a server may put its requests and logs there
    set_level = None
    if not server.modern and declares(server.capabilities, "logging"):
        set_level = await server.request("logging/setLevel", {"level": level}, provokes=True)
    logged = {names.LOG_LEVEL: level} if server.modern else {}
    calls = await for_each(
        tools, lambda tool: use(server, tool, {**logged, "progressToken": token(tools.index(tool))})
    )
    return [replace(called, set_level=set_level) for called in calls]


@step(Stage.SOLO)
async def plain_calls(server: Connection) -> list[Called]:
    """As a client with no capabilities, asking for neither progress nor logs."""
    return await for_each(await server.once(allowed_tools), lambda tool: use(server, tool))


@step(Stage.SOLO)
async def chatty_calls(server: Connection) -> list[Called]:
    """The same client, asking for progress and every log message, with a subscription open."""
    await server.once(allowed_tools)
    listen = Request(LISTEN, {"notifications": {"toolsListChanged": True}})
    subscription = None
    if server.modern:
        with suppress(NoResponse):
            subscription = await server.start(replace(listen, patience=1.0), lambda s: s.frames)
    try:
        return await _use_all(server, "debug", lambda number: f"call-{number}")
    finally:
        if subscription:
            await server.cancel(subscription)


@step(Stage.CAPABLE)
async def capable_calls(server: Connection) -> list[Called]:
    """As a client with every capability, with an integer progress token and almost no logs."""
    return await _use_all(capable(server), "emergency", lambda number: number + 1)


# All that `capable` leaves out of elicitation and sampling, apart from context.
_FULLY_CAPABLE: Object = {
    "elicitation": {"form": {}, "url": {}},
    "sampling": {"tools": {}},
    "roots": {},
}


def fully_capable(server: Connection) -> Connection:
    return server.declaring(_FULLY_CAPABLE)


def _too_little_for(called: Called) -> Object | None:
    """Capabilities that come close to what a tool asked for, and fall short of it."""
    kinds = [CAPABILITY[method] for method in called.asked if method in CAPABILITY]
    if len(set(kinds)) > 1:
        return {kinds[0]: {}}
    return {"elicitation": {"url": {}}} if "elicitation" in kinds else None


@step(Stage.SEPARATE)
async def barely_capable_calls(server: Connection) -> None:
    """Each tool that asks for input, once more for a client that has only a part of what it needs.

    That shows a server that takes one capability, or one mode of elicitation, for another.
    """
    for called in await server.once(capable_calls):
        declared = _too_little_for(called)
        if declared and (server.revision >= "2025-11-25" or not declared.get("elicitation")):
            with suppress(NoResponse):
                await send_with_input(server.declaring(declared), called.tool.request())


CALLS = (plain_calls, chatty_calls, capable_calls)
CALLED = Where(needs="call", after=CALLS)


async def every_call(server: Connection) -> list[Called]:
    calls: list[Called] = []
    failures = []
    for kind in CALLS:
        try:
            calls += await server.once(kind)
        except NoResponse as failure:
            failures.append(failure)
    if failures and not calls:
        raise failures[0]
    return calls
