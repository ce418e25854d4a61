"""All that was said about each task, in either design, read back from the traffic."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from mcpprobe.probes.kit.expect import member_problem
from mcpprobe.probes.kit.finding import Finding, Untestable, verdict
from mcpprobe.probes.kit.formats import is_timestamp, weakness
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.spec.names import FINAL_TASK_STATUSES
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import Object, as_object, dig, is_integer

STATUSES = ("working", "input_required", *FINAL_TASK_STATUSES)


def task_problem(task: Any, ttl: str) -> str | None:
    """What is wrong with the fields that both designs give a task. `ttl` names its lifetime."""
    if problem := member_problem(task, "taskId", str):
        return problem
    if task.get("status") not in STATUSES:
        return "status is not one of the five"
    for moment in ("createdAt", "lastUpdatedAt"):
        if not is_timestamp(task.get(moment)):
            return f"{moment} is not an ISO 8601 timestamp"
    if ttl not in task or not (task[ttl] is None or is_integer(task[ttl])):
        return f"{ttl} is missing, or neither an integer nor null"
    return None


class TaskHistory(NamedTuple):
    """A task that mcpprobe created, and all that was said about it afterwards."""

    id: str
    creation: Exchange
    created: Object
    later: list[Exchange]

    def replies(self, method: str) -> list[Exchange]:
        return [exchange for exchange in self.later if exchange.method == method]

    @property
    def polls(self) -> list[Exchange]:
        return [exchange for exchange in self.replies("tasks/get") if exchange.is_result]

    def moves(self) -> Iterator[tuple[Any, Any, Exchange]]:
        """Each status that was seen, with the one before it."""
        before = self.created.get("status")
        for poll in self.polls:
            yield before, poll.result.get("status"), poll
            before = poll.result.get("status")


def created_task(exchange: Exchange, modern: bool) -> Object | None:
    if modern:
        return exchange.result if exchange.result.get("resultType") == "task" else None
    return as_object(exchange.result["task"]) if "task" in exchange.result else None


def histories(traffic: Traffic) -> Iterator[TaskHistory]:
    creations = list(traffic.results("tools/call"))
    for creation in creations:
        task = created_task(creation, traffic.modern)
        if task and isinstance(id_ := task.get("taskId"), str):
            reissued = (
                e.order for e in creations if dig(created_task(e, traffic.modern), "taskId") == id_
            )
            end = min((order for order in reissued if order > creation.order), default=float("inf"))
            later = [
                exchange
                for exchange in traffic.sent()
                if dig(exchange.request.params, "taskId") == id_
                and creation.order < exchange.order < end
                if not exchange.request.headers and (exchange.declared or not traffic.modern)
            ]
            yield TaskHistory(id_, creation, task, later)


def unguessable_ids(traffic: Traffic) -> Finding:
    """A repeated id is left to other rules: a server may hand out a live task a second time."""
    tasks = list({task.id: task for task in histories(traffic)}.values())
    if len(tasks) < 2:
        raise Untestable("fewer than two tasks were created")
    problem = weakness([task.id for task in tasks])
    observed = problem or f"{len(tasks)} tasks got long, unrelated ids"
    return verdict(not problem, observed, *(task.creation for task in tasks[:3]))
