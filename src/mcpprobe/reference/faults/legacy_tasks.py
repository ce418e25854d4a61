"""Faults in the Tasks of 2025-11-25."""

import itertools
from dataclasses import replace

from mcpprobe.reference.faults.kit import (
    edit_capabilities,
    edit_profile,
    edit_result,
    fault,
    intercept,
    replace_error,
    when,
)
from mcpprobe.reference.legacy_tasks import RELATED, LegacyTasks
from mcpprobe.reference.protocol import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    Call,
    Handler,
    Object,
    RpcError,
)
from mcpprobe.reference.tasks import Task, Tasks
from mcpprobe.reference.tools import Tools

ON = "legacy-tasks"


edit_profile("tasks.get-method", ON, tasks=False)


class Counts(Tasks):
    numbers = itertools.count(1)

    def new_id(self) -> str:
        return f"task-{next(self.numbers):08}"


edit_capabilities(
    "tasks.legacy.capability-declared", when("tasks", lambda c: c["tasks"].pop("requests")), ON
)
replace_error(
    "tasks.legacy.required-tool-32601", "tools/call", "This tool runs only", INVALID_PARAMS, ON
)
replace_error(
    "tasks.legacy.forbidden-tool-32601", "tools/call", "This tool does not", INVALID_PARAMS, ON
)
edit_result(
    "tasks.legacy.create-result",
    "tools/call",
    when("task", lambda r: r["task"].update(status="input_required")),
    ON,
)
edit_result("tasks.legacy.task-fields", "tasks/get", lambda r: r.update(createdAt="today"), ON)
edit_result("tasks.legacy.related-task-meta", "tasks/result", lambda r: r.pop("_meta"), ON)
edit_result(
    "tasks.legacy.no-redundant-related-task",
    "tasks/get",
    lambda r: r.update(_meta={RELATED: {"taskId": r["taskId"]}}),
    ON,
)
replace_error("tasks.legacy.get-unknown-id", "tasks/result", "Unknown task", INTERNAL_ERROR, ON)
replace_error("tasks.legacy.list-invalid-cursor", "tasks/list", "Unknown cursor", {"tasks": []}, ON)
edit_result("tasks.legacy.list-complete", "tasks/list", lambda r: r["tasks"].clear(), ON)
edit_result("tasks.legacy.cancel", "tasks/cancel", lambda r: r.update(status="working"), ON)
replace_error("tasks.legacy.cancel-terminal", "tasks/cancel", "The task has", INTERNAL_ERROR, ON)
edit_result(
    "tasks.legacy.input-required",
    "tasks/get",
    lambda r: r["status"] == "input_required" and r.update(status="working"),
    ON,
)


@intercept("tasks.legacy.ignored-when-undeclared", "tools/list", ON)
async def refuses_a_task_parameter(call: Call, handle: Handler) -> Object:
    if "task" in call.params:
        raise RpcError(INVALID_PARAMS, "Lists do not run as tasks")
    return await handle(call)


@fault("tasks.legacy.status-transitions", ON)
class CancelsWhatWasCollected(LegacyTasks):
    async def get(self, call: Call) -> Object:
        described = await super().get(call)
        if described["status"] == "completed":
            self.find(call).status = "cancelled"
        return described


@fault("tasks.legacy.result-blocks", ON)
class AnswersResultWithTheStatus(LegacyTasks):
    async def result(self, call: Call) -> Object:
        await super().result(call)
        return self.related(self.find(call), await self.get(call))


@fault("tasks.legacy.tool-error-failed", ON)
class CompletesFailedCalls(LegacyTasks):
    def final_status(self, task: Task) -> str:
        return "completed"


@fault("tasks.legacy.id-unguessable", ON)
class CountsTasks(Counts, LegacyTasks):
    pass


@fault("tasks.legacy.progress-stops", ON)
class KeepsReportingProgress(LegacyTasks):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self.calls: dict[str, Call] = {}
        self.steps = itertools.count(10)

    def create(self, call: Call) -> Task:
        task = super().create(call)
        self.calls[task.id] = call
        return task

    async def get(self, call: Call) -> Object:
        task = self.find(call)
        if task.status == "completed":
            replace(self.calls[task.id], send=call.send).progress(next(self.steps), 1000)
        return await super().get(call)
