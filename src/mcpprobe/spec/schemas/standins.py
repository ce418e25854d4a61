"""Stand-ins for the legal JSON that jsonschema-rs cannot hold.

It raises on a lone surrogate, and takes the infinity that `1e999` parses to for no number.
"""

import json
import math
from collections.abc import Iterator
from typing import Any

# The end of the last private use plane, so that lengths and differences survive.
_SURROGATES = {code: code - 0xD800 + 0x10F000 for code in range(0xD800, 0xE000)}
_BEYOND_FLOATS = 10**309


def portable(value: Any) -> Any:
    """`value` itself when the library can hold it, else a copy with stand-ins."""
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        return _replaced(value)
    return value


def _replaced(value: Any) -> Any:
    if isinstance(value, dict):
        return {_replaced(key): _replaced(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item) for item in value]
    if isinstance(value, str):
        return value if value.isascii() else value.translate(_SURROGATES)
    if isinstance(value, float) and not math.isfinite(value):
        return -_BEYOND_FLOATS if value < 0 else _BEYOND_FLOATS
    return value


def everything_in(value: Any) -> Iterator[Any]:
    """The value and every key and value inside it."""
    pending = [value]
    while pending:
        value = pending.pop()
        yield value
        if isinstance(value, dict):
            pending += value.values()
        if isinstance(value, dict | list):
            pending += value
