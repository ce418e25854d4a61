"""Changes to the type, the caching hints and the schemas of results."""

import asyncio
from datetime import UTC, datetime
from typing import ClassVar

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from mcpprobe.probes.client.results import SCHEMA_PATH
from mcpprobe.reference.authority import origin_of
from mcpprobe.reference.protocol import INVALID_PARAMS, TASKS, Call, Object, RpcError, member
from mcpprobe.reference.toolbox import text
from mcpprobe.runner.client.scenarios.messages import questions
from mcpprobe.runner.client.scenarios.staged import StagedServer, StagedTools, StagedWeb, tool


class NoResultType(StagedServer):
    async def serve(self, call: Call) -> Object:
        result = await super().serve(call)
        if call.method == "tools/list":
            del result["resultType"]
        return result


class UnknownResultType(StagedTools):
    """The tool has a name of its own, which only this result can have told the client."""

    listed = (tool("draft"),)

    async def listing(self, call: Call) -> Object:
        hints = {"ttlMs": 0, "cacheScope": "public"}
        return await super().listing(call) | hints | {"resultType": "org.example/draft"}


class LongLived(StagedServer):
    ttl_ms = 3_600_000

    async def serve(self, call: Call) -> Object:
        result = await super().serve(call)
        return result | {"ttlMs": self.ttl_ms} if call.method == "tools/list" else result


class ShortLived(LongLived):
    """The list goes stale a dozen times while the call is under way."""

    ttl_ms = 50

    async def serve(self, call: Call) -> Object:
        if call.method == "tools/call":
            await asyncio.sleep(min(12 * self.ttl_ms / 1000, self.patience))
        return await super().serve(call)


class ReferringTools(StagedTools):
    async def call(self, call: Call) -> Object:
        return await super().call(call) | {"structuredContent": {"note": "Hello."}}


class NetworkRef(StagedWeb):
    """Both schemas of the tool refer to one that this same server would hand out."""

    async def handle(self, request: Request) -> Response:
        if request.url.path == SCHEMA_PATH:
            return JSONResponse({"type": "string"})
        referring = tool("hello", note={"$ref": origin_of(request) + SCHEMA_PATH})
        assert isinstance(self.server.tools, StagedTools)
        self.server.tools.listed = [referring | {"outputSchema": referring["inputSchema"]}]
        return await super().handle(request)


class Tasks(StagedServer):
    """A call becomes a task. It works for one poll, waits for its answers, and completes."""

    poll_ms: ClassVar[int] = 300
    _id = "task-1"
    _polls = 0
    _cancelled = False
    _asking: Object

    def capabilities(self, revision: str) -> Object:
        return super().capabilities(revision) | {"extensions": {TASKS: {}}}

    def handlers(self, call: Call) -> Object:
        own = {"tasks/get": self._get, "tasks/update": self._update, "tasks/cancel": self._cancel}
        if call.declares("extensions", TASKS):
            own["tools/call"] = self._create
        return super().handlers(call) | own

    async def serve(self, call: Call) -> Object:
        if call.method.startswith("tasks/"):
            if not hasattr(self, "_asking") or call.text("taskId") != self._id:
                raise RpcError(INVALID_PARAMS, "Unknown task")
            return {"resultType": "complete", **await self.handler(call)(call)}
        return await super().serve(call)

    def _task(self, status: str, **more: object) -> Object:
        times = {"createdAt": self._created, "lastUpdatedAt": datetime.now(UTC).isoformat()}
        pace = {"ttlMs": None, "pollIntervalMs": self.poll_ms}
        return {"taskId": self._id, "status": status, **times, **pace, **more}

    async def _create(self, call: Call) -> Object:
        self._asking = {k: {"method": m, "params": p} for k, (m, p) in questions(call).items()}
        self._polls, self._created = 0, datetime.now(UTC).isoformat()
        return self._task("working", resultType="task")

    async def _get(self, call: Call) -> Object:
        self._polls += 1
        if self._cancelled or self._polls == 1:
            return self._task("cancelled" if self._cancelled else "working")
        if self._asking:
            return self._task("input_required", inputRequests=dict(self._asking))
        return self._task("completed", result={"resultType": "complete", **text("Hello.")})

    async def _update(self, call: Call) -> Object:
        for key in member(call.params, "inputResponses") or ():
            self._asking.pop(str(key), None)
        return {}

    async def _cancel(self, call: Call) -> Object:
        self._cancelled = True
        return {}
