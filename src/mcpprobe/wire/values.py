"""Reading JSON that may have any shape."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeGuard

Object = dict[str, Any]

_DECODER = json.JSONDecoder()
_MEMBER_START = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')


def dig(value: Any, *path: str) -> Any:
    """The member at `path`, or None when any step is absent or not an object."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def as_object(value: Any) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_integer(value: Any) -> TypeGuard[int]:
    """As in JSON Schema: 3.0 counts, and true does not."""
    return is_number(value) and (isinstance(value, int) or value.is_integer())


def is_strings(value: Any) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def same(left: Any, right: Any) -> bool:
    """Equality as JSON has it: 1 equals 1.0, and differs from true and "1"."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return kind_of(left) == kind_of(right) and bool(left == right)


def kind_of(value: Any) -> str:
    """The JSON type in words, for describing a value without quoting it."""
    if value is None:
        return "null"
    if is_number(value):
        return "a number"
    return {bool: "a boolean", str: "a string", list: "an array"}.get(type(value), "an object")


def encode(value: Any) -> bytes:
    # A lone surrogate has no UTF-8 form, and its backslash form is the JSON escape for it.
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode("utf-8", "backslashreplace")


def member_span(text: str, name: str) -> tuple[int, int] | None:
    """Where the value of a top-level member lies in the text of a JSON object."""
    position = 0
    try:
        while member := _MEMBER_START.match(text, position):
            _, position = _DECODER.raw_decode(text, member.end())
            if json.loads(member[1]) == name:
                return member.end(), position
    except (ValueError, RecursionError):
        pass
    return None


def is_id(value: object) -> bool:
    return isinstance(value, str) or is_integer(value)


def version_in(value: Any) -> str | None:
    """A protocol version that is fit to repeat in a record."""
    return value if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value) else None


def declares(capabilities: Object, name: str) -> bool:
    """`name` is a dotted path, or an extension's identifier."""
    value = dig(capabilities, *(("extensions", name) if "/" in name else name.split(".")))
    return value is not None and value is not False


def strings_in(value: Any) -> Iterator[str]:
    """Every string value, at any depth. Keys are left out."""
    if isinstance(value, str):
        yield value
    for member in (*as_object(value).values(), *as_list(value)):
        yield from strings_in(member)
