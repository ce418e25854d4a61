"""Tasks of 2025-11-25: which calls become one, and getting, listing and cancelling them."""

from mcpprobe.probes.extensions.tasks.legacy_steps import (
    FOR_CALLS,
    ISOLATION,
    PAGE,
    declaring,
    live_task,
    task_support,
    tasks_run,
    when,
)
from mcpprobe.probes.extensions.tasks.methods import AS_TASK, refuses_unknown_task
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import (
    Finding,
    Untestable,
    combine,
    supported,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe
from mcpprobe.probes.steps.calls import allowed_tools, capable, plain_calls
from mcpprobe.probes.steps.listing import declared_listings, walk
from mcpprobe.probes.steps.polling import cancel_task, get_task, has_ended
from mcpprobe.spec import names
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.replies import describe
from mcpprobe.wire.request import made_up
from mcpprobe.wire.values import declares

_ERRORS = f"{PAGE}#protocol-errors"


@probe(
    "tasks.legacy.ignored-when-undeclared",
    MUST,
    version=2,
    spec=f"{PAGE}#task-support-and-handling",
    stage=Stage.DISRUPTIVE,
    answers=Answers("task", undeclared="extension|capability|tasks", outcome="ignored"),
    fix=Fix(
        "Ignore params.task on a kind of request for which you declare no task support, and "
        "answer it as usual.",
        why="A client may add the parameter where you did not offer it.",
    ),
    **declaring("tasks"),
)
async def ignored_when_undeclared(server: Connection) -> Finding:
    """A task parameter is ignored on a kind of request that the server does not run as a task."""
    parts = {}
    for method in [listing.method for listing in await declared_listings(server)] or ["ping"]:
        reply = await server.request(method, {"task": AS_TASK}, provokes=True)
        created = "task" in reply.result
        parts[method] = violated("it created a task", reply) if created else expect.result(reply)
    return combine(parts)


@probe(
    "tasks.legacy.required-tool-32601",
    MUST,
    spec=f"{PAGE}#tool-level-negotiation",
    stage=Stage.SOLO,
    answers=Answers("taskSupport required|only as task", codes=(-32601, -32600)),
    fix=Fix(
        "Answer error -32601 when a tool whose execution.taskSupport is required is called "
        "without a task parameter.",
        why="It tells the client that the tool cannot be called that way.",
    ),
    **when("call"),
)
async def required_tool(server: Connection) -> Finding:
    """A plain call of a tool that runs only as a task gets error -32601."""
    for called in await server.once(plain_calls):
        if task_support(called.tool) == "required" and declares(server.capabilities, FOR_CALLS):
            return expect.error(called.first, names.METHOD_NOT_FOUND, also=[names.INVALID_REQUEST])
    raise Untestable("no named tool runs only as a task")


@probe(
    "tasks.legacy.forbidden-tool-32601",
    SHOULD,
    spec=f"{PAGE}#tool-level-negotiation",
    stage=Stage.SOLO,
    answers=Answers(("task", "forbidden"), codes=(-32601,)),
    fix=Fix(
        "Answer error -32601 when a call asks for a task and the tool's execution.taskSupport "
        "is missing or forbidden.",
        why="The client expects a task, and would misread a plain result.",
    ),
    **when("call"),
)
async def forbidden_tool(server: Connection) -> Finding:
    """Asking for a task from a tool that does not run as one gets error -32601."""
    if not declares(server.capabilities, FOR_CALLS):
        raise Untestable("the server does not run tool calls as tasks")
    for tool in await server.once(allowed_tools):
        if tool.definition and task_support(tool) in (None, "forbidden"):
            return expect.error(
                await server.send(tool.request(task=AS_TASK)), names.METHOD_NOT_FOUND
            )
    raise Untestable("every named tool runs as a task")


@probe(
    "tasks.legacy.get-unknown-id",
    MUST,
    spec=_ERRORS,
    stage=Stage.DISRUPTIVE,
    answers=Answers(unknown="task|taskId", codes=(-32602,)),
    fix=Fix(
        "Answer tasks/get, tasks/result and tasks/cancel with error -32602 when no task has "
        "that id.",
        why="It tells the client to stop polling.",
    ),
    **declaring("tasks"),
)
async def get_unknown_id(server: Connection) -> Finding:
    """An unknown taskId gets error -32602 from `tasks/get`, `tasks/result` and `tasks/cancel`."""
    methods = [
        "tasks/get",
        "tasks/result",
        *["tasks/cancel"] * declares(server.capabilities, "tasks.cancel"),
    ]
    return await refuses_unknown_task(server, *methods)


@probe(
    "tasks.legacy.list-invalid-cursor",
    MUST,
    spec=_ERRORS,
    stage=Stage.DISRUPTIVE,
    answers=Answers("task", unknown="cursor", invalid="cursor", codes=(-32602,)),
    fix=Fix(
        "Answer tasks/list with error -32602 when you did not issue its cursor.",
        why="A client with a stale cursor otherwise takes the first page for a later one.",
    ),
    **declaring("tasks.list"),
)
async def list_invalid_cursor(server: Connection) -> Finding:
    """`tasks/list` with a cursor that was never issued gets error -32602."""
    reply = await server.request("tasks/list", {"cursor": made_up("cursor")}, provokes=True)
    return expect.error(reply, names.INVALID_PARAMS)


async def _own_task(server: Connection, capability: str) -> tuple[Connection, str]:
    if not declares(server.capabilities, capability):
        raise Untestable(f"the server does not declare the {capability} capability")
    return capable(server), (await server.once(tasks_run))[0]


@probe(
    "tasks.legacy.list-complete",
    MUST,
    spec=f"{PAGE}#task-listing",
    stage=Stage.CAPABLE,
    fix=Fix(
        "Build tasks/list from the same store as tasks/get, and page through all of the "
        "caller's tasks.",
        why="A client uses the list to find its tasks again.",
    ),
    **when("call"),
)
async def list_complete(server: Connection) -> Finding:
    """A task that `tasks/get` finds is also in `tasks/list`."""
    client, task = await _own_task(server, "tasks.list")
    listing = await walk(client, "tasks/list")
    if doubt := expect.outage(*listing.pages):
        return doubt
    if not (found := await get_task(client, task)).is_result:
        raise Untestable("the task was gone by then")
    listed = task in listing.names()
    return verdict(
        listed, f"the task is {'' if listed else 'not '}listed", listing.pages[-1], found
    )


@probe(
    "tasks.legacy.list-needs-identity",
    SHOULD,
    spec=ISOLATION,
    fix=Fix(
        "Remove list from capabilities.tasks unless you authenticate callers and filter the "
        "list by them.",
        why="Otherwise every caller sees the ids of everyone's tasks.",
    ),
    **declaring("tasks.list"),
)
async def list_needs_identity(server: Connection) -> Finding:
    """A server that cannot tell its callers apart does not declare tasks.list."""
    has_session = server.opening.header(names.SESSION_HEADER) is not None
    if server.transport is not Transport.HTTP or has_session or server.traits.authenticated:
        return supported(
            "callers are told apart by connection, session or credentials", server.opening
        )
    return violated("it declares tasks.list with neither sessions nor credentials", server.opening)


@probe(
    "tasks.legacy.cancel",
    MUST,
    spec=f"{PAGE}#task-cancellation",
    stage=Stage.CAPABLE,
    answers=Answers(
        ("task", "cancel|stop|abort"),
        unless="already|unknown",
        names="tasks/cancel",
        says="cancelled",
        never="notifications/cancelled",
    ),
    fix=Fix(
        "Set the status to cancelled before answering tasks/cancel with the task, and keep it "
        "so even if the work finishes.",
        why="The client takes the cancellation as final.",
    ),
    **when("fixture"),
)
async def cancel(server: Connection) -> Finding:
    """`tasks/cancel` returns a live task as cancelled, and it stays so until it is deleted."""
    client, _ = await _own_task(server, "tasks.cancel")
    task = await live_task(server)
    reply = await cancel_task(client, task)
    later = await get_task(client, task)
    if doubt := expect.outage(reply, later):
        return doubt
    if not reply.is_result:
        if has_ended(later) or not later.is_result:
            return unknown("the task ended before it could be cancelled", reply, later)
        return violated(f"cancelling a live task got {describe(reply)}", reply, later)
    if reply.result.get("status") != "cancelled":
        return violated("the task that came back is not cancelled", reply)
    stays = later.result.get("status") == "cancelled" or later.code == names.INVALID_PARAMS
    return verdict(
        stays,
        f"it came back cancelled, and {'stayed' if stays else 'did not stay'} so",
        reply,
        later,
    )


@probe(
    "tasks.legacy.cancel-terminal",
    MUST,
    version=2,
    spec=f"{PAGE}#task-cancellation",
    stage=Stage.CAPABLE,
    answers=Answers(("task", "cancel", "already|terminal|ended"), codes=(-32602,)),
    fix=Fix(
        "Answer tasks/cancel with error -32602 when the task is already completed, failed or "
        "cancelled.",
        why="The client then knows that it was too late.",
    ),
    **when("call"),
)
async def cancel_terminal(server: Connection) -> Finding:
    """Cancelling a task that has ended gets error -32602."""
    client, task = await _own_task(server, "tasks.cancel")
    if not has_ended(await get_task(client, task)):
        raise Untestable("no task of mcpprobe's has ended")
    parts = {"finished": expect.error(await cancel_task(client, task), names.INVALID_PARAMS)}
    if server.traits.fixture:
        live = await live_task(server)
        if (await cancel_task(client, live)).result.get("status") == "cancelled":
            parts["cancelled"] = expect.error(await cancel_task(client, live), names.INVALID_PARAMS)
    return combine(parts)
