"""Tasks of 2025-11-25: what a task shows from its creation to its end."""

from collections.abc import Iterator
from itertools import filterfalse

from mcpprobe.probes.basic.progress import PROGRESS
from mcpprobe.probes.extensions.tasks.history import (
    created_task,
    histories,
    task_problem,
    unguessable_ids,
)
from mcpprobe.probes.extensions.tasks.legacy_steps import FOR_CALLS, ISOLATION, PAGE, traced
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, check, supported, violated
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.polling import has_ended
from mcpprobe.spec import names
from mcpprobe.spec.names import FINAL_TASK_STATUSES
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import as_list, declares, dig, same


def _related_id(holder: object) -> object:
    return dig(holder, "_meta", names.RELATED_TASK, "taskId")


@rule(
    "tasks.legacy.capability-declared",
    MUST,
    spec=f"{PAGE}#capabilities",
    answers=Answers(
        ("tasks", "advertise|declare|negotiate", "how|where"),
        names="tasks.requests.tools.call|capabilities.tasks|taskSupport",
    ),
    fix=Fix(
        'Add "tasks": {"requests": {"tools": {"call": {}}}} to the server\'s capabilities.',
        why="A client asks for a task only when that is declared.",
    ),
    **traced(None),
)
def capability_declared(traffic: Traffic) -> Finding:
    """A server that runs tool calls as tasks declares tasks.requests.tools.call."""
    if declares(traffic.capabilities, FOR_CALLS):
        return supported(f"capabilities.{FOR_CALLS} is declared", traffic.opening)
    for task in histories(traffic):
        return violated(
            f"a task was created, but capabilities.{FOR_CALLS} is missing", task.creation
        )
    raise Untestable("the server neither declares nor created a task")


@rule(
    "tasks.legacy.create-result",
    MUST,
    spec=f"{PAGE}#result-retrieval",
    of="accepted call with a task",
    answers=Answers(
        ("creates task|starts task|as task|task handle|long-running", "return|result|resultType"),
        names="taskId|CreateTaskResult",
        says="working",
    ),
    fix=Fix(
        "Answer a call that has a task parameter at once, with a task object that has a new "
        "string taskId and the status working.",
        why="The client needs the id to poll for the result.",
    ),
    **traced(),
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
    version=2,
    spec=f"{PAGE}#ttl-and-resource-management",
    of="task object",
    answers=Answers(("task", "fields"), names="taskId|status|createdAt|lastUpdatedAt|ttl"),
    fix=Fix(
        "Give every task a taskId, a status, createdAt and lastUpdatedAt in ISO 8601, and a "
        "ttl, which may be null.",
        why="The client learns from them how the task stands and how long it is kept.",
    ),
    **traced(),
)
def task_fields(traffic: Traffic) -> Iterator[Check]:
    """A task has a taskId, a status, ISO 8601 times of creation and update, and a ttl."""
    for task in histories(traffic):
        yield Check(task.creation, task_problem(task.created, "ttl"))
        yield from (Check(poll, task_problem(poll.result, "ttl")) for poll in task.polls)
    for reply in traffic.results("tasks/cancel"):
        yield Check(reply, task_problem(reply.result, "ttl"))
    for page in traffic.results("tasks/list"):
        yield from (Check(page, task_problem(t, "ttl")) for t in as_list(page.result.get("tasks")))


@rule(
    "tasks.legacy.status-transitions",
    MUST,
    spec=f"{PAGE}#task-status-lifecycle",
    of="poll",
    answers=Answers(
        ("task", "terminal|final status|final state"),
        says="completed|failed|cancelled|never change",
        never="working|input_required",
    ),
    fix=Fix(
        "Ignore any change of status once a task is completed, failed or cancelled.",
        why="The client stops polling at the first of those.",
    ),
    **traced(),
)
def status_transitions(traffic: Traffic) -> Iterator[Check]:
    """A task that has completed, failed or been cancelled keeps that status."""
    for task in histories(traffic):
        for before, after, exchange in task.moves():
            yield check(
                exchange,
                before not in FINAL_TASK_STATUSES or after == before,
                f"a {before} task changed",
            )


@rule(
    "tasks.legacy.result-blocks",
    MUST,
    version=2,
    spec=f"{PAGE}#result-retrieval",
    of="tasks/result request",
    answers=Answers(
        ("task", "final result|retrieve|obtain|collect|outcome|poll"),
        unless="isError|cancel|input",
        names="tasks/result",
        says="block|wait",
    ),
    fix=Fix(
        "Hold the answer to tasks/result until the task ends, then return the result or error "
        "that the plain call would have given.",
        why="The client takes that answer as the outcome of its call.",
    ),
    **traced(),
)
def result_blocks(traffic: Traffic) -> Iterator[Check]:
    """`tasks/result` waits for the task to end, and gives what the plain call would have given."""
    for task in histories(traffic):
        for reply in filterfalse(expect.outage, task.replies("tasks/result")):
            after = next((poll for poll in task.polls if poll.order > reply.order), None)
            problem = None
            if after and not has_ended(after):
                problem = "it was answered before the task had ended"
            elif reply.is_result and "content" not in reply.result:
                problem = "its result is not the tool's"
            elif after and reply.is_error and after.result.get("status") == "completed":
                problem = f"a completed task gave {describe(reply)}"
            elif after and after.result.get("status") == "failed" and reply.is_result:
                problem = None if reply.is_tool_error else "a failed task gave a successful result"
            yield Check(reply, problem)


@rule(
    "tasks.legacy.related-task-meta",
    MUST,
    spec=f"{PAGE}#related-task-metadata",
    of="message about a task",
    answers=Answers(
        ("task", "associate|related|belong"), names="io.modelcontextprotocol/related-task|_meta"
    ),
    fix=Fix(
        'Add "io.modelcontextprotocol/related-task": {"taskId": "..."} to the _meta of the '
        "tasks/result result, and of each request made for the task.",
        why="Nothing else in those messages says which task they belong to.",
    ),
    **traced(),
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
    spec=f"{PAGE}#associating-task-related-messages",
    of="task report",
    fix=Fix(
        "Leave io.modelcontextprotocol/related-task out of status notifications and of the "
        "results of tasks/get, tasks/list and tasks/cancel.",
        why="They already name the task, and two copies can disagree.",
    ),
    **traced(),
)
def no_redundant_related_task(traffic: Traffic) -> Iterator[Check]:
    """A report of a task's status, which has its id anyway, does not repeat it in `_meta`."""
    for exchange in traffic.results("tasks/get", "tasks/list", "tasks/cancel"):
        yield check(exchange, _related_id(exchange.result) is None, f"{exchange.method} repeats it")
    for message, exchange in traffic.notifications("notifications/tasks/status"):
        yield check(exchange, _related_id(message.params) is None, "a notification repeats it")


@rule(
    "tasks.legacy.tool-error-failed",
    SHOULD,
    spec=f"{PAGE}#task-execution-errors",
    of="task with a failed call",
    answers=Answers(("task", "isError"), says="failed", never="completed"),
    fix=Fix(
        "In 2025-11-25, mark a task failed when its tool returns isError, and say why in "
        "statusMessage.",
        why="A client that only polls would otherwise report a success.",
    ),
    **traced("fixture"),
)
def tool_error_failed(traffic: Traffic) -> Iterator[Check]:
    """A task whose call ends in isError is failed, and has a statusMessage."""
    for task in histories(traffic):
        failed = any(reply.is_tool_error for reply in task.replies("tasks/result"))
        if failed and task.polls and has_ended(last := task.polls[-1]):
            problem = "its status is not failed" if last.result.get("status") != "failed" else None
            yield Check(last, problem or expect.member_problem(last.result, "statusMessage", str))


@rule(
    "tasks.legacy.input-required",
    SHOULD,
    spec=f"{PAGE}#input-required-status",
    of="task that asked for input",
    answers=Answers(
        ("task", "input_required|needs input|inputRequests"), names="input_required|tasks/result"
    ),
    fix=Fix(
        "Set the task's status to input_required while it waits for the client, and back to "
        "working once it has the answer.",
        why="That status tells the client to call tasks/result and receive the question.",
    ),
    **traced("fixture"),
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
        elif was_polled_first and traffic.traits.fixture:  # elsewhere the polls may have missed it
            yield Check(task.creation, "it never showed input_required")


@rule(
    "tasks.legacy.id-unguessable",
    MUST,
    version=2,
    spec=ISOLATION,
    answers=Answers(
        ("task id|task ids", "guess|generate|entropy|sequential"),
        says="unguessable|entropy|random|cryptographically",
        never="sequential|counter",
    ),
    fix=Fix(
        "Make each task id from a cryptographic random source, for instance as a version 4 UUID.",
        why="Without authorization, the id is all that keeps others from the task's result.",
    ),
    **traced(),
)
def id_unguessable(traffic: Traffic) -> Finding:
    """Where no authorization ties a task to its owner, its id is not short or sequential."""
    if traffic.traits.authenticated:
        raise Untestable("the server may tie tasks to the credentials instead")
    return unguessable_ids(traffic)


@rule(
    "tasks.legacy.progress-stops",
    MUST,
    spec="basic/utilities/progress#behavior-requirements",
    of="progress notification of a task",
    answers=Answers(
        ("task", "progress", "terminal|final status|until|how long"),
        says="stop|terminal|same token",
        never="CreateTaskResult",
    ),
    fix=Fix(
        "Stop a task's progress timer before you mark it completed, failed or cancelled.",
        why="The client forgets the progress token once the task has ended.",
    ),
    **traced(),
)
def progress_stops(traffic: Traffic) -> Iterator[Check]:
    """No progress is reported for a task once it has been seen to end."""
    for task in histories(traffic):
        token = dig(task.creation.sent, "params", "_meta", "progressToken")
        looks = (*task.polls, *task.replies("tasks/cancel"))
        ends = [look.response for look in looks if has_ended(look) and look.response]
        for message, exchange in traffic.notifications(PROGRESS):
            if token is None or not same(message.params.get("progressToken"), token):
                continue
            earlier = sum(end.frame.order < message.frame.order for end in ends)
            # Two HTTP streams have no order between them, so there it takes a round trip more.
            on_other_stream = traffic.transport is Transport.HTTP and exchange not in task.polls
            was_held = exchange.method == "tasks/result"  # which hands over what was queued
            was_held |= on_other_stream and not traffic.traits.loopback  # by a proxy, perhaps
            if earlier <= on_other_stream or not was_held:
                yield check(
                    exchange, earlier <= on_other_stream, "it came after the task had ended"
                )
