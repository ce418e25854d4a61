"""What is wrong with a value, in words that quote nothing of it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

MAX_PROBLEMS = 50

Path = tuple[str | int, ...]

_TYPE_WORDS = {
    "null": "null",
    "boolean": "a boolean",
    "integer": "an integer",
    "number": "a number",
    "string": "a string",
    "array": "an array",
    "object": "an object",
}
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array"}


class Unjudgeable(Exception):
    """No verdict can be given. The text says why, and quotes nothing of the server's."""


class Problem(NamedTuple):
    """`path` holds the real keys; `where` and `str()` show those the server chose as `*`."""

    path: Path = ()
    where: str = "$"
    fault: str = ""

    def __str__(self) -> str:
        return f"{self.where} {self.fault}"

    def under(self, step: str | int, *, chosen: bool = False) -> "Problem":
        """The same problem, seen from the array or object that holds its value at `step`."""
        shown = f"[{step}]" if isinstance(step, int) else ".*" if chosen else f".{step}"
        return Problem((step, *self.path), f"${shown}{self.where[1:]}", self.fault)


MISSING = Problem(fault="is missing")


def type_of(value: Any) -> str:
    return "null" if value is None else _TYPES.get(type(value), "object")


def either(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def wrong_type(value: Any, types: Iterable[str]) -> str:
    return f"is {_TYPE_WORDS[type_of(value)]}, not {either(_TYPE_WORDS[name] for name in types)}"
