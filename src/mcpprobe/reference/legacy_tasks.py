"""Tasks as 2025-11-25 has them."""

import asyncio

from mcpprobe.reference.protocol import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    META,
    METHOD_NOT_FOUND,
    Call,
    Handler,
    Object,
    RpcError,
    Send,
    page,
)
from mcpprobe.reference.tasks import TERMINAL, Task, Tasks
from mcpprobe.reference.tools import Tools

RELATED = META + "related-task"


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

        def report(message: Object) -> None:
            if message["method"] == "notifications/progress":
                call.peer.send(message)

        self.begin(task, call, ask, report)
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
