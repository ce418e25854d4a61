"""The Tasks extension: what a task shows from its creation to its end."""

from collections.abc import Iterator

from mcpprobe.probes.extensions.tasks.ext_steps import PAGE, traced
from mcpprobe.probes.extensions.tasks.history import (
    created_task,
    histories,
    task_problem,
    unguessable_ids,
)
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.expect import member_problem
from mcpprobe.probes.kit.finding import Check, Finding, check
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.polling import INVENTED_KEY
from mcpprobe.spec import names
from mcpprobe.spec.names import FINAL_TASK_STATUSES
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import Object, as_object, dig, same

_FAILING_CALL = {"name": "fail", "arguments": {"crash": False}}
_UPDATES = f"{PAGE}#task-update-requests"


@rule(
    "tasks.ext.create-result",
    MUST,
    spec=f"{PAGE}#task-creation",
    of="created task",
    answers=Answers(
        ("creates task|starts task|as task|task handle|long-running", "return|result|resultType"),
        outcome="task",
        names="taskId|ttlMs",
    ),
    fix=Fix(
        'Return "resultType": "task" with taskId, status, createdAt, lastUpdatedAt and ttlMs '
        "at the top of the result, not inside a task member. Write the times in ISO 8601.",
        why="The client needs these fields to begin polling.",
    ),
    **traced(),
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
    spec=f"{PAGE}#task-creation",
    of="created task",
    answers=Answers(
        ("task", "immediately|right after|durable|before returning"),
        says="durably|find|resolve|succeed",
        never="eventually",
    ),
    fix=Fix(
        "Store the task where every replica can read it before you return its id.",
        why="The client may poll at once.",
    ),
    **traced(),
)
def durable_on_create(traffic: Traffic) -> Iterator[Check]:
    """`tasks/get` finds a task from the moment that its id is returned."""
    for task in histories(traffic):
        for first in task.replies("tasks/get")[:1]:
            if first.is_result or first.code == names.INVALID_PARAMS:
                yield check(first, first.is_result, f"the first tasks/get got {describe(first)}")


_PAYLOADS = {"input_required": "inputRequests", "completed": "result", "failed": "error"}


@rule(
    "tasks.ext.get-result",
    MUST,
    spec=f"{PAGE}#task-polling",
    of="poll",
    answers=Answers(
        ("task", "final result|retrieve|obtain|collect|outcome|poll"),
        unless="isError|cancel|input",
        names="tasks/get",
        says="poll|inline",
        never="tasks/result|tasks/list|webhook|callback",
    ),
    fix=Fix(
        'Answer tasks/get with "resultType": "complete" and the task\'s fields. Add '
        "inputRequests, result or error when the status is input_required, completed or "
        "failed.",
        why="Polling is how the client gets the task's questions and its outcome.",
    ),
    **traced(),
)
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
    spec=f"{PAGE}#task-status",
    of="poll of an ended task",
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
def terminal_is_final(traffic: Traffic) -> Iterator[Check]:
    """A task that has completed, failed or been cancelled keeps that status."""
    for task in histories(traffic):
        for before, after, poll in task.moves():
            if before in FINAL_TASK_STATUSES:
                yield check(poll, after == before, f"a {before} task changed")


@rule(
    "tasks.ext.tool-error-completed",
    MUST,
    version=2,
    spec=f"{PAGE}#task-execution-errors",
    of="task with an isError result",
    answers=Answers(("task", "isError"), says="completed", never="failed"),
    fix=Fix(
        "Mark a task completed when its tool returns isError, and put that result in result. "
        "Use failed only for a JSON-RPC error.",
        why="The tool's own message has to reach the model as a result.",
    ),
    **traced("fixture"),
)
def tool_error_completed(traffic: Traffic) -> Iterator[Check]:
    """A task whose tool gives a result with isError is completed. Failed is for JSON-RPC errors."""
    for task in histories(traffic):
        params = task.creation.request.params
        # Only a fixture's tool is known to have given isError, once that result is left out.
        is_known = traffic.traits.fixture and params == _FAILING_CALL
        for last in task.polls[-1:]:
            if dig(last.result, "result", "isError") is True or (
                is_known and "error" in last.result
            ):
                yield check(last, last.result.get("status") == "completed", "it is not completed")


def _updates(traffic: Traffic, invented: bool) -> Iterator[Exchange]:
    for task in histories(traffic):
        for update in task.replies("tasks/update"):
            if (
                INVENTED_KEY in as_object(dig(update.request.params, "inputResponses"))
            ) == invented:
                yield update


@rule(
    "tasks.ext.update-ack",
    MUST,
    spec=_UPDATES,
    of="accepted update",
    answers=Answers(
        ("task", "input_required|needs input|inputRequests"),
        names="tasks/update|inputResponses",
        never="tasks/result|retry original",
    ),
    fix=Fix(
        'Answer tasks/update with a result that has only "resultType": "complete", and report '
        "the status through tasks/get.",
        why="The answers may not have taken effect when they are acknowledged.",
    ),
    **traced("fixture"),
)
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
    answers=Answers("tasks/update", unknown="key", outcome="ignored"),
    fix=Fix(
        "Skip any key of inputResponses that the task is not waiting for, and still "
        "acknowledge the update.",
        why="A client may repeat an answer that it has already sent.",
    ),
    **traced("fixture"),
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
    fix=Fix(
        "Use a new key in inputRequests for each question that a task asks, for instance from "
        "a counter.",
        why="The client takes a repeated key for a question that it has already answered.",
    ),
    **traced("fixture"),
)
def input_keys_unique(traffic: Traffic) -> Iterator[Check]:
    """In the life of a task, one key of inputRequests never stands for two requests."""
    for task in histories(traffic):
        asked: Object = {}
        reused = [
            poll
            for poll in task.polls
            for key, request in poll.input_requests.items()
            if not same(asked.setdefault(key, request), request)
        ]
        if asked:
            yield check(
                (reused or task.polls)[0], not reused, "a key came back with another request"
            )


@rule(
    "tasks.ext.id-unguessable",
    MUST,
    version=2,
    spec=f"{PAGE}#security-considerations",
    answers=Answers(
        ("task id|task ids", "guess|generate|entropy|sequential"),
        says="unguessable|entropy|random|cryptographically",
        never="sequential|counter",
    ),
    fix=Fix(
        "Make each task id from a cryptographic random source, for instance as a version 4 UUID.",
        why="The id may be all that keeps others from the task's result.",
    ),
    **traced(),
)
def id_unguessable(traffic: Traffic) -> Finding:
    """Task ids are not short or sequential."""
    return unguessable_ids(traffic)
