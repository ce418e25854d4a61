"""The user's consent to run a tool."""

import json
import math
from dataclasses import dataclass
from typing import Any, NoReturn

from mcpprobe.errors import UsageError
from mcpprobe.wire.values import Object, kind_of


@dataclass(frozen=True, eq=False)
class Call:
    tool: str
    arguments: Object


def parse_call(text: str) -> Call:
    tool, equals, arguments = text.partition("=")
    if not tool.strip() or not equals:
        raise UsageError(
            "--call takes TOOL=JSON, as in --call 'add={\"a\": 1}' or --call 'now={}'."
        )
    return Call(tool.strip(), parse_object(arguments, f"--call {tool.strip()}"))


def parse_object(text: str, flag: str) -> Object:
    def refuse(constant: str) -> NoReturn:
        raise UsageError(f"{flag} has {constant}, which is not JSON.")

    def number(digits: str) -> float:
        if math.isinf(value := float(digits)):
            raise UsageError(f"{flag} has a number that is too large.")
        return value

    def members(pairs: list[tuple[str, Any]]) -> Object:
        if len(dict(pairs)) < len(pairs):
            raise UsageError(f"{flag} gives the same member twice.")
        return dict(pairs)

    try:
        value = json.loads(
            text, parse_constant=refuse, parse_float=number, object_pairs_hook=members
        )
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{flag} is not JSON: {error.msg.lower()} at character {error.pos + 1}. "
            "Put single quotes around the whole value, and double quotes inside it."
        ) from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{flag} is too large or too deeply nested.") from error
    if not isinstance(value, dict):
        raise UsageError(f"{flag} takes a JSON object, not {kind_of(value)}.")
    return value
