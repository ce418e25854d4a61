"""Polling a task, in either design, at the pace that the server asks for."""

from collections.abc import Awaitable, Callable

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.session.answers import answers_to
from mcpprobe.spec.names import FINAL_TASK_STATUSES
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import encode, is_number

INVENTED_KEY = "mcpprobe-invented-key"

_MOST_POLLS = 60


def has_ended(poll: Exchange) -> bool:
    return poll.result.get("status") in FINAL_TASK_STATUSES


async def get_task(server: Connection, task: str) -> Exchange:
    return await server.request("tasks/get", {"taskId": task}, provokes=True)


async def cancel_task(server: Connection, task: str) -> Exchange:
    return await server.request("tasks/cancel", {"taskId": task}, provokes=True)


async def poll(
    server: Connection, task: str, seconds: float, stop: Callable[[Exchange], Awaitable[bool]]
) -> list[Exchange]:
    """Until the task ends, `stop` says so, or the time is up. A first refusal gets a second try."""
    polls = [await get_task(server, task)]
    while not has_ended(polls[-1]) and len(polls) < _MOST_POLLS:
        latest = polls[-1]
        if (len(polls) > 1 and not latest.is_result) or await stop(latest):
            break
        asked = latest.result.get("pollIntervalMs", latest.result.get("pollInterval"))
        interval = max(
            min(max(asked, 0), 10**9) / 1000 if is_number(asked) else 0.05, 0.01 * len(polls)
        )
        seconds -= interval
        if seconds < 0:
            break
        await server.pause(interval)
        polls.append(await get_task(server, task))
    return polls


async def follow_task(server: Connection, task: str) -> list[Exchange]:
    """See a task of the extension to its end, answering what it asks, for up to the timeout."""
    answered: set[bytes] = set()

    async def answer(latest: Exchange) -> bool:
        asked = latest.input_requests
        new = {
            key: request for key, request in asked.items() if encode([key, request]) not in answered
        }
        if new and not answered:
            await _update(server, task, {INVENTED_KEY: {"action": "decline"}})
        if new:
            await _update(server, task, answers_to(new, server.traits.answer))
            answered.update(encode([key, request]) for key, request in new.items())
        return False

    polls = await poll(server, task, server.traits.timeout, answer)
    if has_ended(polls[-1]):
        await get_task(server, task)  # to see that it stays ended
    return polls


async def _update(server: Connection, task: str, responses: object) -> None:
    params = {"taskId": task, "inputResponses": responses}
    await server.request("tasks/update", params, provokes=True)
