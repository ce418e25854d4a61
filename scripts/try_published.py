"""Has each official SDK client use one published server, and prints which steps failed.

It must be run in a network with only loopback, as tests/support/published.py does.
"""

import asyncio
import json
import sys
from contextlib import nullcontext

from errands import SDKS, sdk_client

from mcpprobe.runner.jobs import launch_plan, prepare_named
from mcpprobe.targets.config import read_config

from support.published import CONFIG, FOLDER


async def failures(name: str) -> dict[str, list[str]]:
    plan, launch = launch_plan(prepare_named(read_config(CONFIG), name, {}))
    target = plan.target.url or ["env", "-C", str(FOLDER), *plan.target.command]
    steps: dict[str, tuple[str, dict[str, object]]] = {"tools": ("tools/list", {})}
    for call in plan.traits.calls:
        steps[call.tool] = "tools/call", {"name": call.tool, "arguments": call.arguments}
    failed = {}
    async with launch.running(asyncio.Event()) if launch else nullcontext():
        for sdk in SDKS:
            async with sdk_client(sdk) as client:
                outcomes = await client.errand(target, 60, steps) or {}
            failed[sdk] = [step for step in ("connect", *steps) if not worked(outcomes.get(step))]
    return failed


def worked(outcome: dict[str, object] | None) -> bool:
    if outcome is None or "error" in outcome:
        return False
    return not (isinstance(value := outcome["value"], dict) and value["isError"])


if __name__ == "__main__":
    print(json.dumps(asyncio.run(failures(sys.argv[1]))))
