"""A client's side of the Tasks extension."""

from collections.abc import Iterator
from itertools import pairwise

from mcpprobe.probes.client.headers import mirror_problem
from mcpprobe.probes.client.registry import MODERN_ERA, MODERN_HTTP, rule
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic, ScenarioRun
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix
from mcpprobe.spec import names
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.values import as_list, as_object, dig, is_integer

_PAGE = "ext-tasks:specification/2026-07-28/tasks"
_METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
_CLOCK_TOLERANCE = 0.9


def declares_tasks(exchange: ClientExchange) -> bool:
    return dig(exchange.declared, "extensions", names.TASKS_EXTENSION) is not None


def _is_about(exchange: ClientExchange, task: object) -> bool:
    if exchange.method == "subscriptions/listen":
        return task in as_list(dig(exchange.params, "notifications", "taskIds"))
    return exchange.method in _METHODS and exchange.params.get("taskId") == task


def tasks(
    traffic: ClientTraffic,
) -> Iterator[tuple[ScenarioRun, ClientExchange, list[ClientExchange]]]:
    """Each request that became a task, with the client's later requests about that task."""
    for run, created in traffic.by_scenario_run():
        if created.result.get("resultType") == "task" and declares_tasks(created):
            task = created.result.get("taskId")
            yield run, created, [each for each in run.after(created) if _is_about(each, task)]


def _sent(requests: list[ClientExchange], method: str) -> list[ClientExchange]:
    return [request for request in requests if request.method == method]


@rule(
    "client.tasks-handled",
    MUST,
    spec=f"{_PAGE}#capability-negotiation",
    of="task",
    scenario="tasks",
    fix=Fix(
        'When a call\'s resultType is "task", follow its taskId with tasks/get. Otherwise do not '
        "declare the extension.",
        why="The server decides which calls become tasks, and the result comes no other way.",
    ),
    **MODERN_ERA,
)
def handled(traffic: ClientTraffic) -> Iterator[Check]:
    """A client that declares the Tasks extension takes up a task that it gets for a call."""
    for run, created, later in tasks(traffic):
        if later or run.gave_up():
            yield check(created, later, "it sent no request about the task")


@rule(
    "client.tasks-polled-to-the-end",
    SHOULD,
    spec=f"{_PAGE}#task-polling",
    of="polled task",
    scenario="tasks",
    fix=Fix(
        "Repeat tasks/get until the status is completed, failed or cancelled, or cancel the task.",
        why="The work otherwise goes on, and nobody collects its result.",
    ),
    **MODERN_ERA,
)
def polled_to_the_end(traffic: ClientTraffic) -> Iterator[Check]:
    """A client goes on polling a task until it ends, unless the client cancels it."""
    for run, _, later in tasks(traffic):
        for last in _sent(later, "tasks/get")[-1:]:
            status = last.result.get("status")
            if status in names.FINAL_TASK_STATUSES or _sent(later, "tasks/cancel"):
                yield Check(last, None)
            # client.tasks-input-answered judges a client that stops at the questions.
            elif (status == "working" or _sent(later, "tasks/update")) and run.gave_up():
                yield Check(last, "it stopped before the task had ended")


@rule(
    "client.tasks-poll-interval",
    SHOULD,
    spec=f"{_PAGE}#task-polling",
    of="poll after another",
    scenario="tasks",
    answers=Answers(
        ("task|tasks/get", "how often|interval|frequency|how long wait|between polls"),
        names="pollIntervalMs",
        never="ttlMs|Retry-After|fast",
    ),
    fix=Fix(
        "Wait for the latest pollIntervalMs between two tasks/get requests.",
        why="A server may rate-limit a client that polls faster.",
    ),
    **MODERN_ERA,
)
def poll_interval(traffic: ClientTraffic) -> Iterator[Check]:
    """A client waits for a task's pollIntervalMs between two polls."""
    for _, _, later in tasks(traffic):
        for poll, following in pairwise(later):
            asked = poll.result.get("pollIntervalMs")
            if poll.method == following.method == "tasks/get" and is_integer(asked):
                waited = (following.started_at - poll.started_at) * 1000
                problem = f"it polled again sooner than the {asked:,.0f} ms that were asked for"
                yield check(following, waited >= asked * _CLOCK_TOLERANCE, problem)


@rule(
    "client.tasks-input-answered",
    SHOULD,
    spec=f"{_PAGE}#task-update-requests",
    of="task that asked for input",
    scenario="tasks",
    answers=Answers(
        ("task", "input_required|needs input|inputRequests"),
        names="tasks/update|inputResponses",
        never="tasks/result|retry original",
    ),
    fix=Fix(
        "Answer each of a task's inputRequests once, under its key, with tasks/update.",
        why="The task waits until then.",
    ),
    **MODERN_ERA,
)
def input_answered(traffic: ClientTraffic) -> Iterator[Check]:
    """A client answers each of a task's inputRequests with `tasks/update`, and only once."""
    for run, _, later in tasks(traffic):
        asked = {key: e for e in later for key in as_object(e.result.get("inputRequests"))}
        updates = [update for update in _sent(later, "tasks/update") if update.is_result]
        answered = [key for e in updates for key in as_object(e.params.get("inputResponses"))]
        if not asked or _sent(later, "tasks/cancel"):
            continue
        if len(answered) > len(set(answered)):
            yield Check(updates[-1], "it answered a request twice")
        elif not (open_keys := sorted(asked.keys() - set(answered))):
            yield Check(updates[-1], None)
        elif run.gave_up():
            yield Check(asked[open_keys[0]], "a request for input got no answer")


@rule(
    "client.tasks-name-header",
    MUST,
    spec=f"{_PAGE}#streamable-http-routing-headers",
    of="request about a task",
    scenario="tasks",
    answers=Answers(
        ("tasks/get|tasks/update|tasks/cancel", "Mcp-Name|header"),
        unless="mismatch|differ",
        names="Mcp-Name|taskId",
        says="task id",
        never="tool name",
    ),
    fix=Fix(
        "Send params.taskId in an Mcp-Name header with tasks/get, tasks/update and tasks/cancel.",
        why="A load balancer finds the instance that holds the task by it.",
    ),
    **MODERN_HTTP,
)
def name_header(traffic: ClientTraffic) -> Iterator[Check]:
    """A client repeats the task's id in the Mcp-Name header of each request about it."""
    for exchange in traffic.requests(*_METHODS):
        if isinstance(task := exchange.params.get("taskId"), str):
            problem = mirror_problem(exchange, names.NAME_HEADER, task, names.NAME_HEADER)
            yield Check(exchange, problem, exchange.method)
