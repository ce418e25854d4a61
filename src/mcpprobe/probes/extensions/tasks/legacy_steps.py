"""Running tasks as 2025-11-25 has them: the client asks for one, and fetches its result."""

import secrets

from mcpprobe.probes.extensions.tasks.methods import AS_TASK
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.probes.kit.registry import Need, Where
from mcpprobe.probes.steps.calls import Tool, allowed_tools, capable, for_each
from mcpprobe.probes.steps.fixture import Hold, fixture_tool
from mcpprobe.probes.steps.polling import get_task, poll
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import Request
from mcpprobe.wire.values import dig

PAGE = "basic/utilities/tasks"
ISOLATION = f"{PAGE}#task-isolation-and-access-control"
FOR_CALLS = "tasks.requests.tools.call"


def when(needs: Need | None) -> Where:
    return Where(since="2025-11-25", until="2025-11-25", needs=needs)


def declaring(capability: str) -> Where:
    return when(None) | {"capability": capability}


def task_support(tool: Tool) -> object:
    return dig(tool.definition, "execution", "taskSupport")


async def _task_tools(server: Connection) -> list[Tool]:
    if not server.traits.runs_tools:
        raise Untestable("it takes a fixture, or a --call of a tool that runs as a task")
    tools = [
        t for t in await server.once(allowed_tools) if task_support(t) in ("optional", "required")
    ]
    if not tools:
        raise Untestable("no named tool runs as a task")
    return tools


async def _create(client: Connection, tool: Tool) -> str:
    reply = await client.send(tool.request({"progressToken": secrets.token_hex(4)}, task=AS_TASK))
    if not isinstance(task := dig(reply.result, "task", "taskId"), str):
        raise Untestable(f"a call with a task got {describe(reply)}, and no task")
    return task


async def live_task(server: Connection) -> str:
    """A new task. On a fixture it runs until it is cancelled."""
    tool = (await _task_tools(server))[0]
    return await _create(
        capable(server), (await Hold.new(server)).tool if server.traits.fixture else tool
    )


async def _collect(client: Connection, task: str) -> None:
    """Wait for the result, then look at the task twice."""
    # It has to block, so running out of time here says nothing against the server.
    waiting = Request(
        "tasks/result", {"taskId": task}, provokes=True, patience=client.traits.timeout
    )
    try:
        await client.send(waiting)
    except NoResponse as lost:
        if lost.kind is not Failure.TIMEOUT:
            raise
        raise Untestable("the task did not end within --timeout") from lost
    for _ in range(2):
        await get_task(client, task)


@step(Stage.CAPABLE)
async def tasks_run(server: Connection) -> list[str]:
    """Each tool twice: polled first, and with its result asked for at once."""
    client = capable(server)
    tools = await _task_tools(server)
    if server.traits.fixture:
        tools.append(await fixture_tool(server, "fail"))
    await client.listener()

    async def waits_for_input(latest: Exchange) -> bool:
        return latest.result.get("status") == "input_required"

    async def run(tool: Tool) -> str:
        polled = await _create(client, tool)
        await poll(
            client,
            polled,
            0.5 if server.traits.fixture else server.traits.timeout / 2,
            waits_for_input,
        )
        await _collect(client, polled)
        await _collect(client, task := await _create(client, tool))
        return task

    return await for_each(tools, run)


def traced(needs: Need | None = "call") -> Where:
    return when(needs) | {"after": [tasks_run]}
