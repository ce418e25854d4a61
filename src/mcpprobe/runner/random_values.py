"""Seeded random values for JSON Schemas, drawn by Hypothesis in a process of its own.

There it cannot stall the run on a hard schema, leave its cache in the user's folder, or share its
global state with the user's own tests.
"""

import asyncio
import json
import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import platformdirs

from mcpprobe.probes.tool_tests.arguments import FORMATS, farthest
from mcpprobe.spec.schemas.alternatives import BOUNDS, bound_of
from mcpprobe.spec.schemas.dialects import walk
from mcpprobe.wire.values import as_list

_SECONDS_A_SCHEMA = 90
_LONGEST_LINE = 64 * 2**20


async def draw(seed: int, count: int, schemas: Sequence[Any]) -> list[list[Any]]:
    """A schema that takes too long, or that the library cannot follow, gets no values."""
    # Hypothesis takes seconds to build its tables of Unicode, and keeps them here.
    cache = platformdirs.user_cache_path("mcpprobe", appauthor=False) / "hypothesis"
    drawn: list[list[Any]] = []
    while len(drawn) < len(schemas):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "mcpprobe.runner.random_values_process", cache),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            limit=_LONGEST_LINE,
        )
        assert process.stdin and process.stdout
        try:
            for schema in schemas[len(drawn) :]:
                asked = [_tamed(schema), seed, count, FORMATS]
                process.stdin.write(json.dumps(asked).encode() + b"\n")
                line = await asyncio.wait_for(process.stdout.readline(), _SECONDS_A_SCHEMA)
                drawn.append(json.loads(line))
        except (TimeoutError, ValueError):
            drawn.append([])
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    return drawn


def _tamed(schema: Any) -> Any:
    """With no huge numbers, and no members that the schema does not name."""
    schema = json.loads(json.dumps(schema))
    for _, node in walk(schema):
        kinds = as_list(node.get("type")) or [node.get("type")]
        if "integer" in kinds or "number" in kinds:
            for side, (keyword, _) in BOUNDS.items():
                if bound_of(node, side, "number")[0] == math.inf:
                    node[keyword] = side * farthest(node, side)
        is_whole = not node.keys() & {"allOf", "anyOf", "oneOf", "patternProperties"}
        if is_whole and (node is schema or node.get("properties")):
            node.setdefault("additionalProperties", False)
        if node.get("format") in tuple(FORMATS):
            node.pop("pattern", None)
    return schema
