"""What the two designs of Tasks share."""

import asyncio
import secrets
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from mcpprobe.reference.protocol import INVALID_PARAMS, Ask, Call, Object, Peer, RpcError, Send
from mcpprobe.reference.tools import Tools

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
    def __init__(self, tools: Tools) -> None:
        self.tools = tools
        self.tasks: dict[str, Task] = {}

    def new_id(self) -> str:
        return secrets.token_urlsafe(18)

    def create(self, call: Call) -> Task:
        task = Task(self.new_id(), call.peer, call.user)
        self.tasks[task.id] = task
        return task

    def begin(self, task: Task, call: Call, asker: Ask, send: Send = lambda _: None) -> None:
        """Run the call in the background. Its progress and logs go to `send`."""

        async def run() -> None:
            try:
                task.result = await self.tools.call(replace(call, send=send, asker=asker))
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
