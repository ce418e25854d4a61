"""The Tasks extension."""

import asyncio

from mcpprobe.reference.asking import ask_form
from mcpprobe.reference.changes import Changes
from mcpprobe.reference.protocol import TASKS, Call, Handler, Object, missing_capability
from mcpprobe.reference.tasks import Task, Tasks
from mcpprobe.reference.tools import Tools


class ModernTasks(Tasks):
    def __init__(self, tools: Tools, changes: Changes) -> None:
        super().__init__(tools)
        self.changes = changes

    def handlers(self) -> dict[str, Handler]:
        return {
            "tools/call": self.call,
            "tasks/get": self.get,
            "tasks/update": self.update,
            "tasks/cancel": self.cancel,
        }

    def wanted(self, call: Call) -> bool:
        return call.declares("extensions", TASKS)

    async def call(self, call: Call) -> Object:
        support = self.tools.find(call).task_support
        if support == "required" and not self.wanted(call):
            raise missing_capability({"extensions": {TASKS: {}}})
        if support is None or not self.wanted(call):
            return await self.tools.call(call)
        asks_first = call.params["name"] == "confirm"  # and only then becomes a task
        if asks_first:
            await ask_form(call, "confirm", "Go ahead?")
        task = self.create(call)

        async def ask(_call: Call, key: str, method: str, params: Object) -> Object:
            return await self.ask(task, key, {"method": method, "params": params})

        self.begin(task, call, call.asker if asks_first else ask)
        return {"resultType": "task", **self.describe(task)}

    async def ask(self, task: Task, key: str, request: Object) -> Object:
        answer: asyncio.Future[Object] = asyncio.get_running_loop().create_future()
        task.questions[key] = (request, answer)
        self.move(task, "input_required")
        return await answer

    def move(self, task: Task, status: str) -> None:
        super().move(task, status)
        self.changes.task_changed(self.describe(task))

    def find(self, call: Call) -> Task:
        if not call.declares("extensions", TASKS):
            raise missing_capability({"extensions": {TASKS: {}}})
        return super().find(call)

    def describe(self, task: Task) -> Object:
        described = super().describe(task) | {"ttlMs": None, "pollIntervalMs": 10}
        if task.status == "input_required":
            described["inputRequests"] = {key: asked[0] for key, asked in task.questions.items()}
        elif task.status == "completed":
            described["result"] = {"resultType": "complete", **(task.result or {})}
        elif task.status == "failed" and task.error:
            described["error"] = task.error.as_object()
        return described

    async def get(self, call: Call) -> Object:
        return self.describe(self.find(call))

    async def update(self, call: Call) -> Object:
        task = self.find(call)
        for key, answer in call.params.get("inputResponses", {}).items():
            if key in task.questions and task.status == "input_required":
                task.questions.pop(key)[1].set_result(answer)
                self.move(task, "working")
        return {}

    async def cancel(self, call: Call) -> Object:
        self.stop(self.find(call))
        return {}
