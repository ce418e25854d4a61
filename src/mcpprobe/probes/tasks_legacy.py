"""Tasks as 2025-11-25 has them: the client asks for one, and fetches its result."""

from collections.abc import Iterator

from mcpprobe.probes.calls import Tool, allowed_tools, capable, for_each, plain_calls
from mcpprobe.probes.content import made_up
from mcpprobe.probes.fixture import Hold, fixture_tool
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.connection import Connection, Lost, Stage, declares, step
from mcpprobe.probes.kit.expect import describe
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    check,
    supported,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import MUST, SHOULD, Where, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.listing import walk
from mcpprobe.probes.polling import TERMINAL, cancel_task, get_task, has_ended, poll
from mcpprobe.probes.tasks import (
    AS_TASK,
    created_task,
    histories,
    refuses_unknown_task,
    task_problem,
    unguessable_ids,
)
from mcpprobe.spec import names
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.request import Request
from mcpprobe.wire.values import dig

_PAGE = "basic/utilities/tasks"
_ERRORS = f"{_PAGE}#protocol-errors"
_ISOLATION = f"{_PAGE}#task-isolation-and-access-control"
_FOR_CALLS = "tasks.requests.tools.call"


def _when(needs: str) -> Where:
    return Where(since="2025-11-25", until="2025-11-25", needs=needs)


def _support(tool: Tool) -> object:
    return dig(tool.definition, "execution", "taskSupport")


def _related_id(holder: object) -> object:
    return dig(holder, "_meta", names.RELATED_TASK, "taskId")


async def _task_tools(server: Connection) -> list[Tool]:
    if not (server.setting.calls or server.setting.fixture):
        raise Untestable("it takes a fixture, or a --call of a tool that runs as a task")
    tools = [t for t in await server.once(allowed_tools) if _support(t) in ("optional", "required")]
    if not tools:
        raise Untestable("no named tool runs as a task")
    return tools


async def _create(client: Connection, tool: Tool) -> str:
    reply = await client.send(tool.request(task=AS_TASK))
    if not isinstance(task := dig(reply.result, "task", "taskId"), str):
        raise Untestable(f"a call with a task got {describe(reply)}, and no task")
    return task


async def live_task(server: Connection) -> str:
    """A new task. On a fixture it runs until it is cancelled."""
    tool = (await _task_tools(server))[0]
    return await _create(
        capable(server), (await Hold.new(server)).tool if server.setting.fixture else tool
    )


async def _collect(client: Connection, task: str) -> None:
    """Wait for the result, then look at the task twice."""
    # It has to block, so running out of time here says nothing against the server.
    waiting = Request(
        "tasks/result", {"taskId": task}, provokes=True, patience=client.setting.timeout
    )
    try:
        await client.send(waiting)
    except Lost as lost:
        if lost.kind is not Failure.TIMEOUT:
            raise
        raise Untestable("the task did not end within --timeout") from lost
    for _ in range(2):
        await get_task(client, task)


@step(Stage.CAPABLE)
async def tasks_run(server: Connection) -> list[str]:
    """Each tool twice: polled first, and with its result asked for at once."""
    client = capable(server)
    tools = await _task_tools(server)
    if server.setting.fixture:
        tools.append(await fixture_tool(server, "fail"))
    await client.listener()

    async def waits_for_input(latest: Exchange) -> bool:
        return latest.result.get("status") == "input_required"

    async def run(tool: Tool) -> str:
        polled = await _create(client, tool)
        await poll(
            client,
            polled,
            0.5 if server.setting.fixture else server.setting.timeout / 2,
            waits_for_input,
        )
        await _collect(client, polled)
        await _collect(client, task := await _create(client, tool))
        return task

    return await for_each(tools, run)


def _traced(needs: str = "call") -> Where:
    return _when(needs) | {"after": [tasks_run]}


@rule("tasks.legacy.capability-declared", MUST, spec=f"{_PAGE}#capabilities", **_traced("none"))
def capability_declared(traffic: Traffic) -> Finding:
    """A server that runs tool calls as tasks declares tasks.requests.tools.call."""
    if declares(traffic.capabilities, _FOR_CALLS):
        return supported(f"capabilities.{_FOR_CALLS} is declared", traffic.opening)
    for task in histories(traffic):
        return violated(
            f"a task was created, but capabilities.{_FOR_CALLS} is missing", task.creation
        )
    raise Untestable("the server neither declares nor created a task")


@probe(
    "tasks.legacy.ignored-when-undeclared",
    MUST,
    spec=f"{_PAGE}#task-support-and-handling",
    stage=Stage.DISRUPTIVE,
    **_when("capability:tasks"),
)
async def ignored_when_undeclared(server: Connection) -> Finding:
    """A task parameter is ignored on a kind of request that the server does not run as a task."""
    method = "tools/list" if declares(server.capabilities, "tools") else "ping"
    reply = await server.request(method, {"task": AS_TASK}, provokes=True)
    return (
        violated(f"{method} created a task", reply)
        if "task" in reply.result
        else expect.result(reply)
    )


@probe(
    "tasks.legacy.required-tool-32601",
    MUST,
    spec=f"{_PAGE}#tool-level-negotiation",
    stage=Stage.SOLO,
    **_when("call"),
)
async def required_tool(server: Connection) -> Finding:
    """A plain call of a tool that runs only as a task gets error -32601."""
    for called in await server.once(plain_calls):
        if _support(called.tool) == "required" and declares(server.capabilities, _FOR_CALLS):
            return expect.error(called.first, names.METHOD_NOT_FOUND, also=[names.INVALID_REQUEST])
    raise Untestable("no named tool runs only as a task")


@probe(
    "tasks.legacy.forbidden-tool-32601",
    SHOULD,
    spec=f"{_PAGE}#tool-level-negotiation",
    stage=Stage.SOLO,
    **_when("call"),
)
async def forbidden_tool(server: Connection) -> Finding:
    """Asking for a task from a tool that does not run as one gets error -32601."""
    if not declares(server.capabilities, _FOR_CALLS):
        raise Untestable("the server does not run tool calls as tasks")
    for tool in await server.once(allowed_tools):
        if tool.definition and _support(tool) in (None, "forbidden"):
            return expect.error(
                await server.send(tool.request(task=AS_TASK)), names.METHOD_NOT_FOUND
            )
    raise Untestable("every named tool runs as a task")


@rule(
    "tasks.legacy.create-result",
    MUST,
    spec=f"{_PAGE}#result-retrieval",
    of="accepted call with a task",
    **_traced(),
)
def create_result(traffic: Traffic) -> Iterator[Check]:
    """A call that asks for a task gets one, with a new string taskId and the status working."""
    seen = set()
    for exchange in traffic.results("tools/call"):
        task = created_task(exchange, modern=False)
        if task is not None:
            problem = expect.member_problem(task, "taskId", str)
            if not problem and task["taskId"] in seen:
                problem = "its taskId was used before"
            seen.add(str(task.get("taskId")))
            yield Check(
                exchange,
                problem
                or (None if task.get("status") == "working" else "its status is not working"),
            )


@rule(
    "tasks.legacy.task-fields",
    MUST,
    spec=f"{_PAGE}#ttl-and-resource-management",
    of="task object",
    **_traced(),
)
def task_fields(traffic: Traffic) -> Iterator[Check]:
    """A task has a taskId, a status, ISO 8601 times of creation and update, and a ttl."""
    for task in histories(traffic):
        yield Check(task.creation, task_problem(task.created, "ttl"))
        yield from (Check(poll, task_problem(poll.result, "ttl")) for poll in task.polls)


@rule(
    "tasks.legacy.status-transitions",
    MUST,
    spec=f"{_PAGE}#task-status-lifecycle",
    of="poll",
    **_traced(),
)
def status_transitions(traffic: Traffic) -> Iterator[Check]:
    """A task that has completed, failed or been cancelled keeps that status."""
    for task in histories(traffic):
        for before, after, exchange in task.moves():
            yield check(
                exchange, before not in TERMINAL or after == before, f"a {before} task changed"
            )


@rule(
    "tasks.legacy.result-blocks",
    MUST,
    spec=f"{_PAGE}#result-retrieval",
    of="tasks/result request",
    **_traced(),
)
def result_blocks(traffic: Traffic) -> Iterator[Check]:
    """`tasks/result` waits for the task to end, and gives what the plain call would have given."""
    for task in histories(traffic):
        for reply in task.replies("tasks/result"):
            after = next((poll for poll in task.polls if poll.order > reply.order), None)
            problem = None
            if after and not has_ended(after):
                problem = "it was answered before the task had ended"
            elif reply.is_result and "content" not in reply.result:
                problem = "its result is not the tool's"
            elif after and reply.is_error and after.result.get("status") == "completed":
                problem = f"a completed task gave {describe(reply)}"
            yield Check(reply, problem)


@rule(
    "tasks.legacy.related-task-meta",
    MUST,
    spec=f"{_PAGE}#related-task-metadata",
    of="message about a task",
    **_traced(),
)
def related_task_meta(traffic: Traffic) -> Iterator[Check]:
    """A task's result, and each request made on its behalf, names the task in `_meta`."""
    for task in histories(traffic):
        for reply in task.replies("tasks/result"):
            if reply.is_result:
                yield check(
                    reply, _related_id(reply.result) == task.id, "the result does not name it"
                )
            for request in (
                m
                for m in reply.messages
                if m.is_request and m.method in ("elicitation/create", "sampling/createMessage")
            ):
                yield check(
                    reply, _related_id(request.params) == task.id, "a request does not name it"
                )


@rule(
    "tasks.legacy.no-redundant-related-task",
    SHOULD,
    spec=f"{_PAGE}#associating-task-related-messages",
    of="task report",
    **_traced(),
)
def no_redundant_related_task(traffic: Traffic) -> Iterator[Check]:
    """A report of a task's status, which has its id anyway, does not repeat it in `_meta`."""
    for exchange in traffic.results("tasks/get", "tasks/list", "tasks/cancel"):
        yield check(exchange, _related_id(exchange.result) is None, f"{exchange.method} repeats it")
    for message, exchange in traffic.notifications("notifications/tasks/status"):
        yield check(exchange, _related_id(message.params) is None, "a notification repeats it")


@probe(
    "tasks.legacy.get-unknown-id",
    MUST,
    spec=_ERRORS,
    stage=Stage.DISRUPTIVE,
    **_when("capability:tasks"),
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
    **_when("capability:tasks.list"),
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
    spec=f"{_PAGE}#task-listing",
    stage=Stage.CAPABLE,
    **_when("call"),
)
async def list_complete(server: Connection) -> Finding:
    """A task that `tasks/get` finds is also in `tasks/list`."""
    client, task = await _own_task(server, "tasks.list")
    listing = await walk(client, "tasks/list")
    if not (found := await get_task(client, task)).is_result:
        raise Untestable("the task was gone by then")
    listed = task in listing.names()
    return verdict(
        listed, f"the task is {'' if listed else 'not '}listed", listing.pages[-1], found
    )


@probe(
    "tasks.legacy.list-needs-identity", SHOULD, spec=_ISOLATION, **_when("capability:tasks.list")
)
async def list_needs_identity(server: Connection) -> Finding:
    """A server that cannot tell its callers apart does not declare tasks.list."""
    has_session = server.opening.header(names.SESSION_HEADER) is not None
    if server.transport is not Transport.HTTP or has_session or server.setting.authenticated:
        return supported(
            "callers are told apart by connection, session or credentials", server.opening
        )
    return violated("it declares tasks.list with neither sessions nor credentials", server.opening)


@probe(
    "tasks.legacy.cancel",
    MUST,
    spec=f"{_PAGE}#task-cancellation",
    stage=Stage.CAPABLE,
    **_when("fixture"),
)
async def cancel(server: Connection) -> Finding:
    """`tasks/cancel` returns a live task as cancelled, and it stays so until it is deleted."""
    client, _ = await _own_task(server, "tasks.cancel")
    task = await live_task(server)
    reply = await cancel_task(client, task)
    later = await get_task(client, task)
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
    spec=f"{_PAGE}#task-cancellation",
    stage=Stage.CAPABLE,
    **_when("call"),
)
async def cancel_terminal(server: Connection) -> Finding:
    """Cancelling a task that has ended gets error -32602."""
    client, task = await _own_task(server, "tasks.cancel")
    if not has_ended(await get_task(client, task)):
        raise Untestable("no task of mcpprobe's has ended")
    return expect.error(await cancel_task(client, task), names.INVALID_PARAMS)


@rule(
    "tasks.legacy.tool-error-failed",
    SHOULD,
    spec=f"{_PAGE}#task-execution-errors",
    of="task with a failed call",
    **_traced("fixture"),
)
def tool_error_failed(traffic: Traffic) -> Iterator[Check]:
    """A task whose call ends in isError is failed, and has a statusMessage."""
    for task in histories(traffic):
        failed = any(reply.result.get("isError") is True for reply in task.replies("tasks/result"))
        if failed and task.polls and has_ended(last := task.polls[-1]):
            problem = "its status is not failed" if last.result.get("status") != "failed" else None
            yield Check(last, problem or expect.member_problem(last.result, "statusMessage", str))


@rule(
    "tasks.legacy.input-required",
    SHOULD,
    spec=f"{_PAGE}#input-required-status",
    of="task that asked for input",
    **_traced("fixture"),
)
def input_required(traffic: Traffic) -> Iterator[Check]:
    """A task that waits for the client shows input_required, and leaves it once answered."""
    asking = [_related_id(message.params) for message, _ in traffic.requests()]
    for task in (task for task in histories(traffic) if task.id in asking):
        statuses = [poll.result.get("status") for poll in task.polls]
        was_polled_first = task.later[0].method == "tasks/get" if task.later else False
        if "input_required" in statuses:
            yield check(
                task.polls[-1], statuses[-1] != "input_required", "it still shows input_required"
            )
        elif was_polled_first and traffic.setting.fixture:  # elsewhere the polls may have missed it
            yield Check(task.creation, "it never showed input_required")


@rule("tasks.legacy.id-unguessable", MUST, spec=_ISOLATION, **_traced())
def id_unguessable(traffic: Traffic) -> Finding:
    """Where no authorization ties a task to its owner, its id is not short or sequential."""
    if traffic.setting.authenticated:
        raise Untestable("the server may tie tasks to the credentials instead")
    return unguessable_ids(traffic)
