"""Both designs of Tasks: that of 2025-11-25, and the extension that replaced it."""

import asyncio
import secrets
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from mcpprobe.reference.asking import ask_form
from mcpprobe.reference.changes import Changes
from mcpprobe.reference.protocol import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    META,
    METHOD_NOT_FOUND,
    TASKS,
    Ask,
    Call,
    Handler,
    Object,
    Peer,
    RpcError,
    Send,
    missing_capability,
    page,
)
from mcpprobe.reference.tools import Tools

RELATED = META + "related-task"
TERMINAL = ("completed", "failed", "cancelled")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(eq=False)
class Task:
    id: str
    owner: Peer
    user: str | None
    status: str = "working"
    created: str = field(default_factory=_now)
    updated: str = field(default_factory=_now)
    result: Object | None = None
    error: RpcError | None = None
    worker: "asyncio.Task[None] | None" = None
    # Requests for input by key, each with the future that takes its answer.
    questions: dict[str, tuple[Object, "asyncio.Future[Object]"]] = field(default_factory=dict)


class Tasks:
    """What the designs share."""

    def __init__(self, tools: Tools) -> None:
        self.tools = tools
        self.tasks: dict[str, Task] = {}

    def new_id(self) -> str:
        return secrets.token_urlsafe(18)

    def create(self, call: Call) -> Task:
        task = Task(self.new_id(), call.peer, call.user)
        self.tasks[task.id] = task
        return task

    def begin(self, task: Task, call: Call, asker: Ask) -> None:
        """Run the call in the background, where its progress and logs have nowhere to go."""

        async def run() -> None:
            try:
                task.result = await self.tools.call(replace(call, send=lambda _: None, asker=asker))
            except RpcError as error:
                task.error = error
            self.move(task, self.final_status(task))

        task.worker = asyncio.create_task(run())

    def final_status(self, task: Task) -> str:
        return "failed" if task.error else "completed"

    def move(self, task: Task, status: str) -> None:
        if task.status not in TERMINAL:
            task.status, task.updated = status, _now()

    def stop(self, task: Task) -> None:
        self.move(task, "cancelled")
        if task.worker:
            task.worker.cancel()

    def may_see(self, call: Call, task: Task) -> bool:
        return task.user == call.user

    def find(self, call: Call) -> Task:
        task = self.tasks.get(call.text("taskId"))
        if task is None or not self.may_see(call, task):
            raise RpcError(INVALID_PARAMS, "Unknown task")
        return task

    def describe(self, task: Task) -> Object:
        why = {"statusMessage": "The tool failed"} if task.status == "failed" else {}
        times = {"createdAt": task.created, "lastUpdatedAt": task.updated}
        return {"taskId": task.id, "status": task.status, **times, **why}


class LegacyTasks(Tasks):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        # A task reaches its client over the stream of a `tasks/result` that is waiting for it.
        self._streams: dict[str, asyncio.Queue[Send]] = {}

    def handlers(self) -> dict[str, Handler]:
        return {
            "tools/call": self.call,
            "tasks/get": self.get,
            "tasks/result": self.result,
            "tasks/list": self.listing,
            "tasks/cancel": self.cancel,
        }

    async def call(self, call: Call) -> Object:
        support = self.tools.find(call).task_support
        if "task" not in call.params:
            if support == "required":
                raise RpcError(METHOD_NOT_FOUND, "This tool runs only as a task")
            return await self.tools.call(call)
        if support is None:
            raise RpcError(METHOD_NOT_FOUND, "This tool does not run as a task")
        task = self.create(call)
        streams = self._streams[task.id] = asyncio.Queue()

        async def ask(_call: Call, _key: str, method: str, params: Object) -> Object:
            self.move(task, "input_required")
            streams.put_nowait(send := await streams.get())
            answer = await call.peer.request(send, method, self.related(task, params))
            self.move(task, "working")
            return answer

        self.begin(task, call, ask)
        return {"task": self.describe(task)}

    def related(self, task: Task, value: Object) -> Object:
        return {**value, "_meta": {RELATED: {"taskId": task.id}}}

    def final_status(self, task: Task) -> str:
        return "failed" if task.error or (task.result or {}).get("isError") else "completed"

    def may_see(self, call: Call, task: Task) -> bool:
        return super().may_see(call, task) and task.owner is call.peer

    def describe(self, task: Task) -> Object:
        return super().describe(task) | {"ttl": None, "pollInterval": 10}

    async def get(self, call: Call) -> Object:
        return self.describe(self.find(call))

    async def result(self, call: Call) -> Object:
        task = self.find(call)
        self._streams[task.id].put_nowait(call.send)
        if task.worker:
            await asyncio.wait([task.worker])
        if task.result is None:
            raise task.error or RpcError(INTERNAL_ERROR, "The task was cancelled")
        return self.related(task, task.result)

    async def listing(self, call: Call) -> Object:
        own = [self.describe(task) for task in self.tasks.values() if self.may_see(call, task)]
        return page(call, "tasks", own, 5)

    async def cancel(self, call: Call) -> Object:
        task = self.find(call)
        if task.status in TERMINAL:
            raise RpcError(INVALID_PARAMS, "The task has already ended")
        self.stop(task)
        return self.describe(task)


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
