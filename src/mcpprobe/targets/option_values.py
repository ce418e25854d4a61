"""Reading the value of an option as TOML or Python gives it. A TypeError says what it takes."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import date, time
from pathlib import Path
from typing import Any

from mcpprobe.spec.revisions import TRACKED
from mcpprobe.spec.terms import Transport

# Probes set, vary and leave out these headers; a fixed value would falsify their verdicts.
RESERVED_HEADER = re.compile(
    r"accept|content-type|content-length|transfer-encoding|last-event-id"
    r"|mcp-(protocol-version|session-id|method|name|param-.*)",
    re.IGNORECASE,
)


def read_text_value(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise TypeError("text in quotes")
    return value


def read_texts(value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in values):
        raise TypeError("a list of texts in quotes")
    return tuple(values)


def read_revisions(value: Any) -> tuple[str, ...]:
    """Without its quotes, a revision is a TOML date."""
    values = value if isinstance(value, list) else [value]
    revisions = read_texts([v.isoformat() if isinstance(v, date) else v for v in values])
    if not revisions:
        raise TypeError("at least one revision; leave it out for all")
    if not set(revisions) <= set(TRACKED):
        raise TypeError(f"only the tracked revisions, which are {', '.join(TRACKED)}")
    return revisions


def read_flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError("true or false, without quotes")
    return value


def read_seconds(value: Any) -> float:
    if type(value) not in (int, float) or not 0 < value < 1e7:
        raise TypeError("a number of seconds above 0, without quotes")
    return float(value)


def read_integer(value: Any) -> int:
    if type(value) is not int:
        raise TypeError("a whole number, without quotes")
    return value


def read_rate(value: Any) -> float:
    if type(value) not in (int, float) or not 0 < value < 1e7:
        raise TypeError("a number above 0, without quotes")
    return float(value)


def read_path(value: Any) -> Path:
    return Path(read_text_value(value)).expanduser()


def read_transport(value: Any) -> Transport | None:
    if value not in ("auto", *Transport):
        raise TypeError('"auto", "http", "sse" or "stdio"')
    return None if value == "auto" else Transport(value)


def read_json(value: Any) -> str:
    if not isinstance(value, str | dict):
        raise TypeError("a table, or a JSON object in quotes")
    return value if isinstance(value, str) else json.dumps(value, default=_date)


def _date(value: Any) -> str:
    if not isinstance(value, date | time):
        raise TypeError("only values that JSON has")
    return value.isoformat()


def read_calls(value: Any) -> tuple[str, ...]:
    if not isinstance(value, dict):
        return read_texts(value)
    return tuple(f"{tool}={read_json(arguments)}" for tool, arguments in value.items())


def read_pairs(separator: str) -> Callable[[Any], tuple[str, ...]]:
    return lambda value: (
        pairs_of(value, separator) if isinstance(value, dict) else read_texts(value)
    )


def pairs_of(table: Mapping[str, Any], separator: str) -> tuple[str, ...]:
    """Headers or variables as the command line spells them."""
    if not all(isinstance(value, str | int | float) for value in table.values()):
        raise TypeError("a table of names and texts")
    return tuple(
        name + separator + (value if isinstance(value, str) else json.dumps(value))
        for name, value in table.items()
    )
