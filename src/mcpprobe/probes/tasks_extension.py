"""The Tasks extension: the server decides on a task, and the client polls it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from mcpprobe.probes.calls import (
    CALLS,
    Tool,
    capable,
    capable_calls,
    send_with_input,
    task_id,
    use,
)
from mcpprobe.probes.fixture import Hold, fixture_tool
from mcpprobe.probes.headers import Named
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.connection import Connection, Lost, Stage, declares, step
from mcpprobe.probes.kit.expect import describe, member_problem
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    absent,
    check,
    combine,
    supported,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import HTTP, MAY, MUST, SHOULD, Where, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.polling import (
    INVENTED_KEY,
    TERMINAL,
    cancel_task,
    follow_task,
    get_task,
    has_ended,
)
from mcpprobe.probes.subscriptions import Subscription, listen
from mcpprobe.probes.tasks import (
    AS_TASK,
    NO_SUCH_TASK,
    created_task,
    histories,
    refuses_unknown_task,
    task_params,
    task_problem,
    unguessable_ids,
)
from mcpprobe.spec import names
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import Object, as_object, dig, same

_PAGE = "ext-tasks:specification/draft/tasks"
_NEGOTIATION = f"{_PAGE}#capability-negotiation"
_ERRORS = f"{_PAGE}#protocol-errors"
_UPDATES = f"{_PAGE}#task-update-requests"
_NOTIFICATIONS = f"{_PAGE}#task-status-notifications"
_COMPATIBILITY = "seps:2663-tasks-extension#backward-compatibility"
_ADVERTISED = Where(since="2026-07-28", needs=f"capability:{names.TASKS_EXTENSION}")


@step(Stage.CAPABLE)
async def first_task(server: Connection) -> tuple[Tool, str]:
    """A tool that has started a task, and that task, which has been seen to its end."""
    for called in await server.once(capable_calls):
        if task := task_id(called.rounds[-1]):
            return called.tool, task
    raise Untestable("no named tool started a task")


async def _some_task(server: Connection) -> tuple[str, bool]:
    """The id of one of mcpprobe's own tasks or else a made-up one, and whether it is real."""
    with suppress(Untestable, Lost):
        return (await server.once(first_task))[1], True
    return NO_SUCH_TASK, False


@step(Stage.CAPABLE)
async def fixture_tasks(server: Connection) -> None:
    """Tasks that fail in each way, and one that asks twice."""
    tools = [await fixture_tool(server, "fail", crash=crash) for crash in (False, True)]
    await server.once(first_task)
    for tool in (*tools, await fixture_tool(server, "interview")):
        await use(capable(server), tool)


async def _live_task(server: Connection, meta: Object | None = None) -> tuple[str, Hold | None]:
    tool, _ = await server.once(first_task)
    hold = await Hold.new(server) if server.setting.fixture else None
    rounds = await send_with_input(capable(server), (hold.tool if hold else tool).request(meta))
    if (task := task_id(rounds[-1])) is None:
        raise Untestable("the tool did not start a task again")
    return task, hold


@step(Stage.CAPABLE)
async def cancelled_task(server: Connection) -> tuple[Exchange, Exchange]:
    task, _ = await _live_task(server)
    client = capable(server)
    before = await get_task(client, task)
    return await cancel_task(client, task), before


@dataclass(frozen=True)
class Watched:
    subscription: Subscription
    changed: bool  # the task was live when the subscription began, and has ended since


@step(Stage.CAPABLE)
async def watched_task(server: Connection) -> Watched:
    task, hold = await _live_task(server, {"progressToken": "task", names.LOG_LEVEL: "debug"})
    client = capable(server)
    subscription = await listen(client, {"taskIds": [task]})
    try:
        before = await get_task(client, task)
        if hold:
            await hold.release()
        changed = has_ended((await follow_task(client, task))[-1]) and not has_ended(before)
        await client.settle()
    finally:
        await client.cancel(subscription.exchange)
    return Watched(subscription, changed)


def _traced(needs: str = "call") -> Where:
    return Where(since="2026-07-28", needs=needs, after=[*CALLS, fixture_tasks, cancelled_task])


@probe("tasks.ext.advertised", MAY, spec=_NEGOTIATION, since="2026-07-28")
async def advertised(server: Connection) -> Finding:
    """The server advertises the Tasks extension."""
    if declares(server.capabilities, names.TASKS_EXTENSION):
        return supported("it is among capabilities.extensions", server.opening)
    return absent("it is not among capabilities.extensions", server.opening)


@probe("tasks.ext.no-legacy-capability", MUST, spec=_COMPATIBILITY, **_ADVERTISED)
async def no_legacy_capability(server: Connection) -> Finding:
    """A server with the extension does not advertise the older capabilities.tasks."""
    old = declares(server.capabilities, "tasks")
    return verdict(
        not old, f"capabilities.tasks is {'present' if old else 'absent'}", server.opening
    )


@probe(
    "tasks.ext.removed-methods", MUST, spec=_COMPATIBILITY, stage=Stage.DISRUPTIVE, **_ADVERTISED
)
async def removed_methods(server: Connection) -> Finding:
    """`tasks/result` is gone, and gets error -32601."""
    headers = {names.NAME_HEADER: NO_SUCH_TASK}
    client = capable(server)
    reply = await client.request(
        "tasks/result", {"taskId": NO_SUCH_TASK}, headers=headers, provokes=True
    )
    return expect.error(reply, names.METHOD_NOT_FOUND)


@rule(
    "tasks.ext.inactive-on-legacy",
    MUST,
    spec=_COMPATIBILITY,
    since="2025-11-25",
    until="2025-11-25",
    needs="call",
    of="call with the extension declared",
    after=[capable_calls],
)
def inactive_on_legacy(traffic: Traffic) -> Iterator[Check]:
    """Declaring the extension in a 2025-11-25 session starts no task."""
    for exchange in traffic.results("tools/call"):
        if declares(exchange.declared, names.TASKS_EXTENSION):
            yield check(exchange, created_task(exchange, modern=True) is None, "it got a task")


@step(Stage.CAPABLE)
async def called_without_extension(server: Connection) -> None:
    """After a call with the extension, and with the opt-in of 2025-11-25."""
    tool, _ = await server.once(first_task)
    await server.send(tool.request(task=AS_TASK))


@rule(
    "tasks.ext.only-when-declared",
    MUST,
    spec=_NEGOTIATION,
    of="call without the extension declared",
    **_traced() | {"after": [*CALLS, called_without_extension]},
)
def only_when_declared(traffic: Traffic) -> Iterator[Check]:
    """A request that does not itself declare the extension gets a plain result or error -32021,
    never a task."""
    if not declares(traffic.capabilities, names.TASKS_EXTENSION) and not any(histories(traffic)):
        raise Untestable("the server neither advertises the extension nor created a task")
    for exchange in traffic.sent("tools/call"):
        if exchange.request.runs_tool and not declares(exchange.declared, names.TASKS_EXTENSION):
            yield check(exchange, created_task(exchange, modern=True) is None, "it got a task")


@probe("tasks.ext.methods-need-capability", MUST, spec=_ERRORS, stage=Stage.CAPABLE, **_ADVERTISED)
async def methods_need_capability(server: Connection) -> Finding:
    """`tasks/get`, `tasks/update` and `tasks/cancel` get error -32021, with HTTP status 400, from a
    request that does not declare the extension."""
    task, real = await _some_task(server)
    parts = {}
    for method in ("tasks/get", "tasks/update", "tasks/cancel"):
        reply = await server.request(method, task_params(method, task), provokes=True)
        parts[method] = expect.error(reply, names.MISSING_CAPABILITY, status=400)
        if reply.code == names.INVALID_PARAMS and not (real and server.setting.fixture):
            parts[method] = unknown("it got error -32602, as an unknown or expired task may", reply)
    return combine(parts)


@probe(
    "tasks.ext.listen-needs-capability", MUST, spec=_NOTIFICATIONS, stage=Stage.SOLO, **_ADVERTISED
)
async def listen_needs_capability(server: Connection) -> Finding:
    """Subscribing to tasks without declaring the extension gets error -32021."""
    subscription = await listen(server, {"taskIds": [NO_SUCH_TASK]})
    reply = subscription.exchange
    await server.cancel(reply)
    if reply.code == names.METHOD_NOT_FOUND:
        raise Untestable("the server has no subscriptions")
    if subscription.acknowledgment:
        return violated("the subscription was acknowledged", reply).expecting("error -32021")
    return expect.error(reply, names.MISSING_CAPABILITY)


@probe("tasks.ext.get-unknown-id", MUST, spec=_ERRORS, **_ADVERTISED)
async def get_unknown_id(server: Connection) -> Finding:
    """`tasks/get` for an unknown task gets error -32602."""
    return await refuses_unknown_task(capable(server), "tasks/get")


@probe("tasks.ext.update-cancel-unknown-id", SHOULD, spec=_ERRORS, **_ADVERTISED)
async def update_cancel_unknown_id(server: Connection) -> Finding:
    """`tasks/update` and `tasks/cancel` for an unknown task get error -32602."""
    return await refuses_unknown_task(capable(server), "tasks/update", "tasks/cancel")


@probe(
    "tasks.ext.name-header-mismatch",
    MUST,
    spec=f"{_PAGE}#streamable-http-routing-headers",
    stage=Stage.CAPABLE,
    **_ADVERTISED | {"on": HTTP},
)
async def name_header_mismatch(server: Connection) -> Finding:
    """A `tasks/get` whose Mcp-Name is not its taskId gets HTTP 400 with error -32020."""
    subject = Named("tasks/get", "taskId", *await _some_task(server))
    return subject.refusal(await subject.send(capable(server), "mcpprobe-another-task"))


@rule(
    "tasks.ext.create-result", MUST, spec=f"{_PAGE}#task-creation", of="created task", **_traced()
)
def create_result(traffic: Traffic) -> Iterator[Check]:
    """A new task is a flat result with resultType task, a taskId, a status, ISO 8601 times and a
    ttlMs."""
    for exchange in traffic.results("tools/call"):
        if (task := created_task(exchange, modern=True)) is not None:
            yield Check(exchange, task_problem(task, "ttlMs"))


@rule(
    "tasks.ext.durable-on-create",
    MUST,
    spec=f"{_PAGE}#task-creation",
    of="created task",
    **_traced(),
)
def durable_on_create(traffic: Traffic) -> Iterator[Check]:
    """`tasks/get` finds a task from the moment that its id is returned."""
    for task in histories(traffic):
        for first in task.replies("tasks/get")[:1]:
            if first.is_result or first.code == names.INVALID_PARAMS:
                yield check(first, first.is_result, f"the first tasks/get got {describe(first)}")


_PAYLOADS = {"input_required": "inputRequests", "completed": "result", "failed": "error"}


@rule("tasks.ext.get-result", MUST, spec=f"{_PAGE}#task-polling", of="poll", **_traced())
def get_result(traffic: Traffic) -> Iterator[Check]:
    """`tasks/get` gives a complete result with the task's fields, and the inputRequests, result or
    error that its status calls for."""
    for task in histories(traffic):
        for poll in task.polls:
            payload = _PAYLOADS.get(str(poll.result.get("status")))
            problem = task_problem(poll.result, "ttlMs") or (
                payload and member_problem(poll.result, payload, dict)
            )
            is_complete = poll.result.get("resultType", "complete") == "complete"
            yield Check(poll, problem or (None if is_complete else 'resultType is not "complete"'))


@rule(
    "tasks.ext.terminal-is-final",
    SHOULD,
    spec=f"{_PAGE}#task-status",
    of="poll of an ended task",
    **_traced(),
)
def terminal_is_final(traffic: Traffic) -> Iterator[Check]:
    """A task that has completed, failed or been cancelled keeps that status."""
    for task in histories(traffic):
        for before, after, poll in task.moves():
            if before in TERMINAL:
                yield check(poll, after == before, f"a {before} task changed")


@rule(
    "tasks.ext.tool-error-completed",
    MUST,
    spec=f"{_PAGE}#task-execution-errors",
    of="task with an isError result",
    **_traced("fixture"),
)
def tool_error_completed(traffic: Traffic) -> Iterator[Check]:
    """A task whose tool gives a result with isError is completed. Failed is for JSON-RPC errors."""
    for task in histories(traffic):
        for last in task.polls[-1:]:
            if dig(last.result, "result", "isError") is True:
                yield check(last, last.result.get("status") == "completed", "it is not completed")


def _updates(traffic: Traffic, invented: bool) -> Iterator[Exchange]:
    for task in histories(traffic):
        for update in task.replies("tasks/update"):
            if (
                INVENTED_KEY in as_object(dig(update.request.params, "inputResponses"))
            ) == invented:
                yield update


@rule("tasks.ext.update-ack", MUST, spec=_UPDATES, of="accepted update", **_traced("fixture"))
def update_ack(traffic: Traffic) -> Iterator[Check]:
    """A successful `tasks/update` is answered with an empty result."""
    for update in _updates(traffic, invented=False):
        if update.is_result:
            finding = expect.empty_result(update)
            yield check(update, not finding.violates, str(finding.observed))


@rule(
    "tasks.ext.update-unknown-keys-ignored",
    SHOULD,
    spec=_UPDATES,
    of="update with an invented key",
    **_traced("fixture"),
)
def update_unknown_keys(traffic: Traffic) -> Iterator[Check]:
    """An answer to something that the task did not ask is ignored."""
    for update in _updates(traffic, invented=True):
        yield check(update, update.is_result, f"it got {describe(update)}")


@rule(
    "tasks.ext.input-keys-unique",
    MUST,
    spec=_UPDATES,
    of="task that asked for input",
    **_traced("fixture"),
)
def input_keys_unique(traffic: Traffic) -> Iterator[Check]:
    """In the life of a task, one key of inputRequests never stands for two requests."""
    for task in histories(traffic):
        asked: Object = {}
        reused = [
            poll
            for poll in task.polls
            for key, request in as_object(poll.result.get("inputRequests")).items()
            if not same(asked.setdefault(key, request), request)
        ]
        if asked:
            yield check(
                (reused or task.polls)[0], not reused, "a key came back with another request"
            )


@probe(
    "tasks.ext.cancel-ack",
    MUST,
    spec=f"{_PAGE}#task-cancellation",
    stage=Stage.CAPABLE,
    **_traced(),
)
async def cancel_ack(server: Connection) -> Finding:
    """A successful `tasks/cancel` is answered with an empty result."""
    reply, before = await server.once(cancelled_task)
    if not reply.is_result and (has_ended(before) or not server.setting.fixture):
        return unknown(
            f"it got {describe(reply)}, and the task may have ended by then", reply, before
        )
    return expect.empty_result(reply)


@probe("tasks.ext.status-notifications", MAY, spec=_NOTIFICATIONS, stage=Stage.CAPABLE, **_traced())
async def status_notifications(server: Connection) -> Finding:
    """The server pushes a task's state to a subscription that names the task."""
    watched = await server.once(watched_task)
    subscription = watched.subscription
    if "notifications/tasks" in subscription.methods:
        return supported("notifications/tasks came", subscription.exchange)
    agreed = subscription.acknowledgment and dig(
        subscription.acknowledgment.params, "notifications", "taskIds"
    )
    if agreed and not watched.changed:
        raise Untestable("the task did not change while it was being watched")
    return absent("no notifications/tasks came", subscription.exchange)


@probe("tasks.ext.no-progress-or-logs", MUST, spec=_NOTIFICATIONS, stage=Stage.CAPABLE, **_traced())
async def no_progress_or_logs(server: Connection) -> Finding:
    """A subscription to a task carries no progress and no log messages."""
    subscription = (await server.once(watched_task)).subscription
    if subscription.acknowledgment is None:
        raise Untestable("the server accepted no subscription to the task")
    carried = [
        m for m in ("notifications/progress", "notifications/message") if m in subscription.methods
    ]
    return verdict(
        not carried, f"it carried {' and '.join(carried) or 'neither'}", subscription.exchange
    )


@rule("tasks.ext.id-unguessable", MUST, spec=f"{_PAGE}#security-considerations", **_traced())
def id_unguessable(traffic: Traffic) -> Finding:
    """Task ids are not short or sequential."""
    return unguessable_ids(traffic)
