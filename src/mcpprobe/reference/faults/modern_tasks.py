"""Faults in the Tasks extension."""

from typing import ClassVar
from weakref import WeakSet

from mcpprobe.reference.changes import Changes
from mcpprobe.reference.faults.kit import (
    edit_capabilities,
    edit_profile,
    edit_result,
    fault,
    intercept,
    refuse,
    replace_error,
    when,
)
from mcpprobe.reference.faults.legacy_tasks import Counts
from mcpprobe.reference.modern_tasks import ModernTasks
from mcpprobe.reference.protocol import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    TASKS,
    Call,
    Handler,
    Object,
    RpcError,
)
from mcpprobe.reference.tasks import Task

ON = "modern-tasks"
_DECLARED: Object = {"extensions": {TASKS: {}}}


edit_profile("tasks.ext.advertised", ON, tasks=False)


def _assume_the_extension(probes: str, methods: str) -> None:
    @intercept(probes, methods, ON)
    async def assuming(call: Call, handle: Handler) -> Object:
        call.capabilities = call.capabilities | _DECLARED
        return await handle(call)


edit_capabilities("tasks.ext.no-legacy-capability", lambda c: c.update(tasks={"list": {}}), ON)
refuse("tasks.ext.removed-methods", "tasks/result", INVALID_PARAMS, ON)
_assume_the_extension("extensions.fallback-or-error", "tools/call:add")
_assume_the_extension("tasks.ext.methods-need-capability", "tasks/get")
_assume_the_extension("tasks.ext.listen-needs-capability", "subscriptions/listen")
replace_error("tasks.ext.get-unknown-id", "tasks/get", "Unknown task", INTERNAL_ERROR, ON)
replace_error("tasks.ext.update-cancel-unknown-id", "tasks/cancel", "Unknown task", {}, ON)
edit_result(
    "tasks.ext.create-result",
    "tools/call",
    when("taskId", lambda r: r.update(createdAt="today")),
    ON,
)
edit_result("tasks.ext.get-result", "tasks/get", lambda r: r.update(lastUpdatedAt="just now"), ON)
edit_result("tasks.ext.update-ack", "tasks/update", lambda r: r.update(status="working"), ON)
edit_result("tasks.ext.cancel-ack", "tasks/cancel", lambda r: r.update(status="cancelled"), ON)


@intercept("tasks.ext.inactive-on-legacy", "tools/call:echo")
async def starts_tasks_in_old_sessions(call: Call, handle: Handler) -> Object:
    result = await handle(call)
    declared = call.declares("extensions", TASKS) and not call.modern
    return result | ({"resultType": "task", "taskId": "from-the-future"} if declared else {})


@fault("tasks.ext.only-when-declared", ON)
class HonoursTheOldOptIn(ModernTasks):
    def wanted(self, call: Call) -> bool:
        return "task" in call.params or super().wanted(call)


@fault("tasks.ext.durable-on-create", ON)
class FindsTasksOnlyTheSecondTime(ModernTasks):
    looked_for: ClassVar[WeakSet[Task]] = WeakSet()

    async def get(self, call: Call) -> Object:
        if (task := self.find(call)) not in self.looked_for:
            self.looked_for.add(task)
            raise RpcError(INVALID_PARAMS, "Unknown task")
        return await super().get(call)


@fault("tasks.ext.terminal-is-final", ON)
class CancelsWhatWasCollected(ModernTasks):
    async def get(self, call: Call) -> Object:
        described = await super().get(call)
        if described["status"] == "failed":
            self.find(call).status = "cancelled"
        return described


@fault("tasks.ext.tool-error-completed", ON)
class FailsOnIsError(ModernTasks):
    def describe(self, task: Task) -> Object:
        described = super().describe(task)
        if task.status == "completed" and (task.result or {}).get("isError"):
            error = RpcError(INTERNAL_ERROR, "The tool failed").as_object()
            described |= {"status": "failed", "error": error}
        return described


@fault("tasks.ext.update-unknown-keys-ignored", ON)
class RefusesUnknownKeys(ModernTasks):
    async def update(self, call: Call) -> Object:
        if call.params.get("inputResponses", {}).keys() - self.find(call).questions.keys():
            raise RpcError(INVALID_PARAMS, "That was not asked")
        return await super().update(call)


@fault("tasks.ext.input-keys-unique", ON)
class AsksUnderOneKey(ModernTasks):
    async def ask(self, task: Task, key: str, request: Object) -> Object:
        return await super().ask(task, "question", request)


@fault("tasks.ext.status-notifications", ON)
class KeepsQuietAboutTasks(Changes):
    def task_changed(self, task: Object) -> None:
        pass


@fault("tasks.ext.no-progress-or-logs", ON)
class LogsOnTaskSubscriptions(Changes):
    def task_changed(self, task: Object) -> None:
        for subscription in self.subscriptions:
            if task["taskId"] in subscription.filter.get("taskIds", ()):
                self.push(subscription, "notifications/message", {"level": "info", "data": "moved"})
        super().task_changed(task)


@fault("tasks.ext.id-unguessable", ON)
class CountsTasks(Counts, ModernTasks):
    pass
