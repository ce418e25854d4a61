"""The Tasks extension: negotiating it, and getting, cancelling and watching a task."""

from collections.abc import Iterator

from mcpprobe.probes.extensions.tasks.ext_steps import (
    PAGE,
    cancelled_task,
    first_task,
    some_task,
    traced,
    watched_task,
)
from mcpprobe.probes.extensions.tasks.history import created_task, histories
from mcpprobe.probes.extensions.tasks.methods import (
    AS_TASK,
    NO_SUCH_TASK,
    refuses_unknown_task,
    task_params,
)
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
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
from mcpprobe.probes.kit.registry import HTTP, MAY, MUST, SHOULD, Fix, Where, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import CALLS, capable, capable_calls
from mcpprobe.probes.steps.listening import listen
from mcpprobe.probes.steps.polling import has_ended
from mcpprobe.probes.transports.name_header import Named
from mcpprobe.spec import names
from mcpprobe.wire.replies import describe
from mcpprobe.wire.request import Request
from mcpprobe.wire.values import declares, dig

_NEGOTIATION = f"{PAGE}#capability-negotiation"
_ERRORS = f"{PAGE}#protocol-errors"
_NOTIFICATIONS = f"{PAGE}#task-status-notifications"
_COMPATIBILITY = "seps:2663-tasks-extension#backward-compatibility"
_ADVERTISED = Where(since="2026-07-28", capability=names.TASKS_EXTENSION)


@probe(
    "tasks.ext.advertised",
    MAY,
    spec=_NEGOTIATION,
    since="2026-07-28",
    answers=Answers(
        ("tasks", "advertise|declare|negotiate", "how|where"),
        names="io.modelcontextprotocol/tasks|extensions",
        never="capabilities.tasks|taskSupport",
    ),
)
async def advertised(server: Connection) -> Finding:
    """The server advertises the Tasks extension."""
    if declares(server.capabilities, names.TASKS_EXTENSION):
        return supported("it is among capabilities.extensions", server.opening)
    return absent("it is not among capabilities.extensions", server.opening)


@probe(
    "tasks.ext.no-legacy-capability",
    MUST,
    spec=_COMPATIBILITY,
    fix=Fix(
        "In 2026-07-28, remove capabilities.tasks and advertise only "
        "io.modelcontextprotocol/tasks under capabilities.extensions.",
        why="The older capability promises methods that the extension does not have.",
    ),
    **_ADVERTISED,
)
async def no_legacy_capability(server: Connection) -> Finding:
    """A server with the extension does not advertise the older capabilities.tasks."""
    old = declares(server.capabilities, "tasks")
    return verdict(
        not old, f"capabilities.tasks is {'present' if old else 'absent'}", server.opening
    )


@probe(
    "tasks.ext.removed-methods",
    MUST,
    spec=_COMPATIBILITY,
    stage=Stage.DISRUPTIVE,
    answers=Answers("calls tasks/result|sends tasks/result", codes=(-32601,), says="removed"),
    fix=Fix(
        "In 2026-07-28, answer tasks/result with error -32601, and return the outcome from "
        "tasks/get.",
        why="The extension has no method that blocks until a task ends.",
    ),
    **_ADVERTISED,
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
    version=2,
    spec=_COMPATIBILITY,
    since="2025-11-25",
    until="2025-11-25",
    needs="call",
    of="call with the extension declared",
    after=[capable_calls],
    fix=Fix(
        "Ignore the io.modelcontextprotocol/tasks extension in a 2025-11-25 session, and "
        "return the plain result.",
        why="That revision has its own form of task, which differs.",
    ),
)
def inactive_on_legacy(traffic: Traffic) -> Iterator[Check]:
    """Declaring the extension in a 2025-11-25 session starts no task."""
    for exchange in traffic.results("tools/call"):
        if declares(exchange.declared, names.TASKS_EXTENSION):
            unasked = "content" not in exchange.result and not exchange.asks_for_task
            got_one = created_task(exchange, modern=True) or (unasked and "task" in exchange.result)
            yield check(exchange, not got_one, "it got a task")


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
    answers=Answers(
        "task",
        undeclared="extension|capability|tasks",
        unless="tasks/get|tasks/update|tasks/cancel|subscribe",
        says="synchronous|plain result|ordinary result|normal result|-32021|"
        "not return task|never task",
        never="anyway|CreateTaskResult",
    ),
    fix=Fix(
        "Start a task only if that very request declares the tasks extension. Otherwise run "
        "the call to its end, or answer error -32021.",
        why="A client without the extension cannot collect the result.",
    ),
    **traced() | {"after": [*CALLS, called_without_extension]},
)
def only_when_declared(traffic: Traffic) -> Iterator[Check]:
    """A request that does not itself declare the extension gets a plain result or error -32021,
    never a task."""
    if not declares(traffic.capabilities, names.TASKS_EXTENSION) and not any(histories(traffic)):
        raise Untestable("the server neither advertises the extension nor created a task")
    for exchange in traffic.sent("tools/call"):
        if exchange.request.runs_tool and not declares(exchange.declared, names.TASKS_EXTENSION):
            yield check(exchange, created_task(exchange, modern=True) is None, "it got a task")


@probe(
    "tasks.ext.methods-need-capability",
    MUST,
    spec=_ERRORS,
    stage=Stage.CAPABLE,
    answers=Answers(
        "tasks/get|tasks/update|tasks/cancel",
        undeclared="extension|capability",
        codes=(-32021,),
        statuses=(400,),
    ),
    fix=Fix(
        "Answer tasks/get, tasks/update and tasks/cancel with error -32021, and HTTP 400, "
        "when the request does not declare the tasks extension.",
        why="These methods exist only where both sides have the extension.",
    ),
    **_ADVERTISED,
)
async def methods_need_capability(server: Connection) -> Finding:
    """`tasks/get`, `tasks/update` and `tasks/cancel` get error -32021, with HTTP status 400, from a
    request that does not declare the extension."""
    task, real = await some_task(server)
    parts = {}
    for method in ("tasks/get", "tasks/update", "tasks/cancel"):
        reply = await server.request(method, task_params(method, task), provokes=True)
        parts[method] = expect.error(reply, names.MISSING_CAPABILITY, status=400)
        if reply.code == names.INVALID_PARAMS and not (real and server.traits.fixture):
            parts[method] = unknown("it got error -32602, as an unknown or expired task may", reply)
    return combine(parts)


@probe(
    "tasks.ext.listen-needs-capability",
    MUST,
    spec=_NOTIFICATIONS,
    stage=Stage.SOLO,
    answers=Answers(
        ("subscribe|subscriptions/listen", "task"),
        undeclared="extension|capability",
        codes=(-32021,),
    ),
    fix=Fix(
        "Answer error -32021 when subscriptions/listen has taskIds and the request does not "
        "declare the tasks extension.",
        why="A client without the extension cannot read task notifications.",
    ),
    **_ADVERTISED,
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


@probe(
    "tasks.ext.get-unknown-id",
    MUST,
    spec=_ERRORS,
    answers=Answers(unknown="task|taskId", codes=(-32602,)),
    fix=Fix(
        "Answer tasks/get with error -32602 when no task has that id.",
        why="It tells the client to stop polling.",
    ),
    **_ADVERTISED,
)
async def get_unknown_id(server: Connection) -> Finding:
    """`tasks/get` for an unknown task gets error -32602."""
    return await refuses_unknown_task(capable(server), "tasks/get")


@probe(
    "tasks.ext.update-cancel-unknown-id",
    SHOULD,
    spec=_ERRORS,
    answers=Answers("tasks/update|tasks/cancel", unknown="task|taskId", codes=(-32602,)),
    fix=Fix(
        "Answer tasks/update and tasks/cancel with error -32602 when no task has that id.",
        why="A success would hide that nothing happened.",
    ),
    **_ADVERTISED,
)
async def update_cancel_unknown_id(server: Connection) -> Finding:
    """`tasks/update` and `tasks/cancel` for an unknown task get error -32602."""
    return await refuses_unknown_task(capable(server), "tasks/update", "tasks/cancel")


@probe(
    "tasks.ext.name-header-mismatch",
    MUST,
    version=2,
    spec=f"{PAGE}#streamable-http-routing-headers",
    stage=Stage.CAPABLE,
    answers=Answers("task", mismatched="Mcp-Name", codes=(-32020,), statuses=(400,)),
    fix=Fix(
        "Compare Mcp-Name with params.taskId on task requests, and answer HTTP 400 with error "
        "-32020 when they differ.",
        why="A gateway routes by that header to the replica that holds the task.",
    ),
    **_ADVERTISED | {"on": HTTP},
)
async def name_header_mismatch(server: Connection) -> Finding:
    """A `tasks/get`, `tasks/update` or `tasks/cancel` whose Mcp-Name is not its taskId gets HTTP
    400 with error -32020."""
    task, real = await some_task(server)
    parts = {}
    for method in ("tasks/get", "tasks/update", "tasks/cancel"):
        subject = Named(Request(method, task_params(method, task)), "taskId", real)
        parts[method] = await subject.refusal(capable(server), "mcpprobe-another-task")
        if method != "tasks/get" and parts[method].exchanges[0].code == names.INVALID_PARAMS:
            del parts[method]  # the task has ended, which may be looked at first
    return combine(parts)


@probe(
    "tasks.ext.cancel-ack",
    MUST,
    spec=f"{PAGE}#task-cancellation",
    stage=Stage.CAPABLE,
    answers=Answers(
        ("task", "cancel|stop|abort"),
        unless="already|unknown",
        names="tasks/cancel",
        says="empty|acknowledge|cooperative",
        never="notifications/cancelled|guarantee",
    ),
    fix=Fix(
        'Answer tasks/cancel with a result that has only "resultType": "complete", and report '
        "the status through tasks/get.",
        why="The task may still be running when the cancellation is acknowledged.",
    ),
    **traced(),
)
async def cancel_ack(server: Connection) -> Finding:
    """A successful `tasks/cancel` is answered with an empty result."""
    reply, before = await server.once(cancelled_task)
    if not reply.is_result and (has_ended(before) or not server.traits.fixture):
        return unknown(
            f"it got {describe(reply)}, and the task may have ended by then", reply, before
        )
    return expect.empty_result(reply)


@probe(
    "tasks.ext.status-notifications",
    MAY,
    spec=_NOTIFICATIONS,
    stage=Stage.CAPABLE,
    answers=Answers(
        ("task", "push|notification|without polling"),
        names="notifications/tasks|subscriptions/listen",
        never="notifications/progress",
    ),
    **traced(),
)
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


@probe(
    "tasks.ext.no-progress-or-logs",
    MUST,
    spec=_NOTIFICATIONS,
    stage=Stage.CAPABLE,
    answers=Answers(
        ("task", "notifications/progress|notifications/message|progress notification"),
        says="not supported|not send|statusMessage|none",
    ),
    fix=Fix(
        "Report a task's progress in its statusMessage, and send only notifications/tasks on "
        "its subscription.",
        why="Progress and logs belong to a request, and the task's request has ended.",
    ),
    **traced(),
)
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
