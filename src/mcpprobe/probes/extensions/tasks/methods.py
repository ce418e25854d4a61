"""The requests that both designs of Tasks have."""

from mcpprobe.probes.basic.jsonrpc import unknown_method
from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Finding, absent, combine, supported, unknown
from mcpprobe.probes.kit.registry import MAY, probe
from mcpprobe.session.answers import TASKS_CLIENT
from mcpprobe.spec import names
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import Object

NO_SUCH_TASK = "mcpprobe-no-such-task"
AS_TASK = {"ttl": 60_000}  # the task parameter of 2025-11-25


@probe(
    "tasks.get-method",
    MAY,
    spec="ext-tasks:specification/2026-07-28/tasks#protocol-errors",
    since="2025-11-25",
    stage=Stage.UNUSUAL,
    answers=Answers(unknown="task|taskId", codes=(-32602,)),
)
async def get_method(server: Connection) -> Finding:
    """The server has `tasks/get`: an unknown task gets error -32602, and an unknown method does
    not."""
    meta = {names.CLIENT_CAPABILITIES: TASKS_CLIENT} if server.modern else {}
    reply = await server.request("tasks/get", {"taskId": NO_SUCH_TASK}, meta=meta, provokes=True)
    if reply.code == names.METHOD_NOT_FOUND:
        return absent(describe(reply), reply)
    if reply.code != names.INVALID_PARAMS:
        return unknown(
            f"{describe(reply)} shows neither that it exists nor that it does not", reply
        )
    control = await server.once(unknown_method)
    if control.code == names.INVALID_PARAMS:
        return unknown("an unknown method gets error -32602 as well", reply, control)
    return supported(f"{describe(reply)} for an unknown task", reply, control)


def task_params(method: str, task: str) -> Object:
    return {"taskId": task, **({"inputResponses": {}} if method == "tasks/update" else {})}


async def refuses_unknown_task(client: Connection, *methods: str) -> Finding:
    replies = {
        m: await client.request(m, task_params(m, NO_SUCH_TASK), provokes=True) for m in methods
    }
    return combine({m: expect.error(reply, names.INVALID_PARAMS) for m, reply in replies.items()})
