"""Finding the smallest arguments that still fail, in few calls.

Hypothesis shrinks with hundreds of attempts, and here each attempt runs a tool.
"""

import math
from collections.abc import Awaitable, Callable
from typing import Any

from mcpprobe.wire.values import as_object, same

Fails = Callable[[Any], Awaitable[bool]]


async def shrink(value: Any, usual: Any, fails: Fails) -> Any:
    """`usual` is a value that works. What equals it is not the cause, and is left as it is."""
    if same(value, usual):
        return value
    if isinstance(value, dict):
        return await _object(value, as_object(usual), fails)
    if isinstance(value, str | list):
        return await _sequence(value, usual, fails)
    if isinstance(value, int | float) and not isinstance(value, bool):
        if value != int(value) and not await fails(int(value)):
            return value
        sign = -1 if value < 0 else 1
        return sign * await _least(abs(int(value)), lambda size: fails(sign * size))
    return value


async def _object(value: dict[str, Any], usual: dict[str, Any], fails: Fails) -> dict[str, Any]:
    def without(names: list[str]) -> dict[str, Any]:
        kept = (name for name in value if name not in names or name in usual)
        return {name: usual[name] if name in names else value[name] for name in kept}

    odd = [name for name in value if name not in usual or not same(value[name], usual[name])]
    groups = [odd[: len(odd) // 2], odd[len(odd) // 2 :]]
    while groups:
        if (group := groups.pop(0)) and await fails(without(group)):
            value = without(group)
        elif len(group) > 1:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]

    async def smallest(name: str) -> Any:
        return await shrink(value[name], usual.get(name), lambda new: fails(value | {name: new}))

    for name in [name for name in odd if name in value]:
        value = value | {name: await smallest(name)}
    return value


async def _sequence(value: Any, usual: Any, fails: Fails) -> Any:
    start = value[: await _least(len(value), lambda size: fails(value[:size]))]
    # Its last item is now needed. That may be all that is.
    if len(start) > 1 and await fails(start[-1:]):
        start = start[-1:]
    if isinstance(start, list) and len(start) == 1:
        item = usual[0] if usual and isinstance(usual, list) else None
        return [await shrink(start[0], item, lambda each: fails([each]))]
    return start


async def _least(size: int, fails: Callable[[int], Awaitable[bool]]) -> int:
    """By bisection, first of the order of magnitude. `size` is known to fail."""
    works = 0  # zero is among the values that every exploration tries
    while size - works > 1:
        is_far = size > 4 * works
        middle = max(works + 1, math.isqrt(works * size)) if is_far else (works + size) // 2
        works, size = (works, middle) if await fails(middle) else (middle, size)
    return size
