"""The fixture's tools. Each exists to bring about one kind of traffic."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mcpprobe.reference.asking import ToolError, ask_form, ask_model, ask_roots, ask_to_visit
from mcpprobe.reference.changes import Changes
from mcpprobe.reference.protocol import INTERNAL_ERROR, Call, Object, RpcError
from mcpprobe.reference.resources import APP_URI, WELCOME_URI
from mcpprobe.reference.upstream import Upstream

_LONGEST_HOLD_SECONDS = 30

STRING, INTEGER, BOOLEAN = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


@dataclass
class Workshop:
    """What the tools share."""

    changes: Changes
    upstream: Upstream
    releases: dict[str, asyncio.Event] = field(default_factory=dict)
    holds: dict[str, str] = field(default_factory=dict)  # running, finished or cancelled


Run = Callable[[Workshop, Call, Object], Awaitable[Object]]


@dataclass(frozen=True)
class Tool:
    run: Run
    required: Object
    optional: Object
    output: Object | None
    task_support: str | None  # optional or required, where the fixture has Tasks
    since: str
    ui: Object | None


TOOLS: dict[str, Tool] = {}


def tool(
    required: Object | None = None,
    optional: Object | None = None,
    *,
    output: Object | None = None,
    task: str | None = None,
    since: str = "",
    ui: Object | None = None,
) -> Callable[[Run], Run]:
    def register(run: Run) -> Run:
        TOOLS[run.__name__] = Tool(run, required or {}, optional or {}, output, task, since, ui)
        return run

    return register


def text(words: str) -> Object:
    return {"content": [{"type": "text", "text": words}]}


def structured(call: Call, value: Any) -> Object:
    extra = {"structuredContent": value} if call.revision >= "2025-06-18" else {}
    return text(json.dumps(value)) | extra


@tool(optional={"text": STRING})
async def echo(_shop: Workshop, _call: Call, arguments: Object) -> Object:
    """Repeats the text."""
    return text(arguments.get("text", ""))


@tool(
    {"a": INTEGER, "b": INTEGER},
    output={"type": "object", "properties": {"sum": INTEGER}, "required": ["sum"]},
    task="optional",
)
async def add(_shop: Workshop, call: Call, arguments: Object) -> Object:
    """Adds two integers, with progress reports and log messages."""
    call.log("debug", "adding")
    call.progress(1, 2)
    call.log("emergency", "nearly done")
    call.progress(2, 2)
    return structured(call, {"sum": arguments["a"] + arguments["b"]})


@tool(
    {"region": {**STRING, "x-mcp-header": "Region"}},
    {"floor": {**INTEGER, "x-mcp-header": "Floor"}},
)
async def locate(_shop: Workshop, _call: Call, arguments: Object) -> Object:
    """Returns an embedded resource. Over HTTP its arguments are repeated in headers."""
    resource = {"uri": "fixture://map", "mimeType": "text/plain", "text": arguments["region"]}
    return {"content": [{"type": "resource", "resource": resource}]}


@tool(output={"type": "array", "items": INTEGER}, since="2026-07-28")
async def squares(_shop: Workshop, call: Call, _arguments: Object) -> Object:
    """Returns an array as its structured result."""
    return structured(call, [1, 4, 9])


@tool(optional={"crash": BOOLEAN}, task="optional")
async def fail(_shop: Workshop, _call: Call, arguments: Object) -> Object:
    """Fails inside the tool or, with crash, as a protocol error."""
    if arguments.get("crash"):
        raise RpcError(INTERNAL_ERROR, "Crashed on request")
    raise ToolError("Failed on request")


@tool({"key": STRING}, task="optional")
async def hold(shop: Workshop, call: Call, arguments: Object) -> Object:
    """Reports progress, then runs until release is called with the same key."""
    key = arguments["key"]
    released, shop.holds[key] = shop.releases.setdefault(key, asyncio.Event()), "running"
    call.progress(1, 2)
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(released.wait(), _LONGEST_HOLD_SECONDS)
        shop.holds[key] = "finished"
    except asyncio.CancelledError:
        shop.holds[key] = "cancelled"
        raise
    finally:
        shop.releases.pop(key, None)
    call.progress(2, 2)
    return text("released")


@tool({"key": STRING}, {"only_look": BOOLEAN})
async def release(shop: Workshop, _call: Call, arguments: Object) -> Object:
    """Says whether a hold is running, finished or cancelled, and lets it finish."""
    if not arguments.get("only_look"):
        shop.releases.setdefault(arguments["key"], asyncio.Event()).set()
    return text(shop.holds.get(arguments["key"], "unknown"))


@tool()
async def touch(shop: Workshop, _call: Call, _arguments: Object) -> Object:
    """Changes every list, and the welcome note."""
    shop.changes.change_everything(WELCOME_URI)
    return text("touched")


@tool(optional={"subject": STRING}, task="optional", since="2025-06-18")
async def confirm(_shop: Workshop, call: Call, _arguments: Object) -> Object:
    """Needs elicitation: asks the user one question."""
    answer = await ask_form(call, "confirm", "Go ahead?")
    return text("declined" if answer is None else f"answered {answer}")


@tool(task="optional", since="2025-06-18")
async def interview(_shop: Workshop, call: Call, _arguments: Object) -> Object:
    """Asks the user two questions, one after the other."""
    answers = [await ask_form(call, key, f"Your {key}?") for key in ("name", "town")]
    return text(f"{sum(answer is not None for answer in answers)} answered")


@tool(optional={"as_error": BOOLEAN}, since="2025-11-25")
async def sign_in(_shop: Workshop, call: Call, arguments: Object) -> Object:
    """Asks the user to visit a URL."""
    agreed = await ask_to_visit(call, arguments.get("as_error", False))
    return text("signed in" if agreed else "declined")


@tool()
async def consult(_shop: Workshop, call: Call, _arguments: Object) -> Object:
    """Asks the client for its roots, and then for a completion."""
    roots = (await ask_roots(call)).get("roots")
    sampled = await ask_model(call, "Say hello.")
    return text(f"roots: {isinstance(roots, list)}, completion: {'content' in sampled}")


@tool(since="2025-11-25")
async def step_out(_shop: Workshop, call: Call, _arguments: Object) -> Object:
    """Closes the connection before it answers, where the client can resume the stream."""
    if call.drop_connection:
        call.drop_connection()
    return text("back")


@tool(since="2026-07-28")
async def end_subscriptions(shop: Workshop, _call: Call, _arguments: Object) -> Object:
    """Ends every subscription, as a server does when it shuts down."""
    shop.changes.end_subscriptions()
    return text("ended")


@tool(task="required")
async def report(_shop: Workshop, _call: Call, _arguments: Object) -> Object:
    """Runs only as a task."""
    await asyncio.sleep(0.03)
    return text("reported")


@tool()
async def forecast(shop: Workshop, call: Call, _arguments: Object) -> Object:
    """Asks an upstream API, which takes a token of its own."""
    answer = await shop.upstream.forecast(call.caller) if call.caller else None
    if answer is None:
        raise ToolError("The upstream API gave no forecast")
    return text(answer)


@tool(ui={"resourceUri": APP_URI, "visibility": ["model", "app"]})
async def show_clock(_shop: Workshop, _call: Call, _arguments: Object) -> Object:
    """Shows a stopped clock, as an app or as text."""
    return text("The clock says 12:00.")
