"""Running tasks under the extension: the server decides on one, and the client polls it."""

from contextlib import suppress
from typing import NamedTuple

from mcpprobe.probes.extensions.tasks.methods import NO_SUCH_TASK
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.probes.kit.registry import Need, Where
from mcpprobe.probes.steps.calls import (
    CALLS,
    Tool,
    capable,
    capable_calls,
    send_with_input,
    task_id,
    use,
)
from mcpprobe.probes.steps.fixture import Hold, fixture_tool
from mcpprobe.probes.steps.listening import Subscription, listen
from mcpprobe.probes.steps.polling import cancel_task, follow_task, get_task, has_ended
from mcpprobe.spec import names
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.values import Object

PAGE = "ext-tasks:specification/2026-07-28/tasks"


@step(Stage.CAPABLE)
async def first_task(server: Connection) -> tuple[Tool, str]:
    """A tool that has started a task, and that task, which has been seen to its end."""
    for called in await server.once(capable_calls):
        if task := task_id(called.rounds[-1]):
            return called.tool, task
    raise Untestable("no named tool started a task")


async def some_task(server: Connection) -> tuple[str, bool]:
    """The id of one of mcpprobe's own tasks or else a made-up one, and whether it is real."""
    with suppress(Untestable, NoResponse):
        return (await server.once(first_task))[1], True
    return NO_SUCH_TASK, False


@step(Stage.CAPABLE)
async def fixture_tasks(server: Connection) -> None:
    """Tasks that fail in each way, and one that asks twice."""
    tools = [await fixture_tool(server, "fail", crash=crash) for crash in (False, True)]
    await server.once(first_task)
    for tool in (*tools, await fixture_tool(server, "interview")):
        await use(capable(server), tool)


async def _live_task(server: Connection, meta: Object | None = None) -> tuple[str, Hold | None]:
    tool, _ = await server.once(first_task)
    hold = await Hold.new(server) if server.traits.fixture else None
    rounds = await send_with_input(capable(server), (hold.tool if hold else tool).request(meta))
    if (task := task_id(rounds[-1])) is None:
        raise Untestable("the tool did not start a task again")
    return task, hold


@step(Stage.CAPABLE)
async def cancelled_task(server: Connection) -> tuple[Exchange, Exchange]:
    task, _ = await _live_task(server)
    client = capable(server)
    before = await get_task(client, task)
    return await cancel_task(client, task), before


class Watched(NamedTuple):
    subscription: Subscription
    changed: bool  # the task was live when the subscription began, and has ended since


@step(Stage.CAPABLE)
async def watched_task(server: Connection) -> Watched:
    task, hold = await _live_task(server, {"progressToken": "task", names.LOG_LEVEL: "debug"})
    client = capable(server)
    subscription = await listen(client, {"taskIds": [task]})
    try:
        before = await get_task(client, task)
        if hold:
            await hold.release()
        changed = has_ended((await follow_task(client, task))[-1]) and not has_ended(before)
        await client.settle()
    finally:
        await client.cancel(subscription.exchange)
    return Watched(subscription, changed)


def traced(needs: Need = "call") -> Where:
    return Where(since="2026-07-28", needs=needs, after=[*CALLS, fixture_tasks, cancelled_task])
