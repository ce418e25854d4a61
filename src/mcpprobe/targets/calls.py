"""The tool calls that a user allows: `--call`, and steps, which run once and in order."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NoReturn

from mcpprobe.errors import UsageError
from mcpprobe.targets.option_values import read_json
from mcpprobe.wire.values import Object, kind_of, strings_in

OUTCOMES = ("ok", "tool-error", "protocol-error", "invalid-result", "no-answer", "not-listed")

Path = tuple[str | int, ...]

_KEYS = ("call", "arguments", "expect", "save", "cleanup")
_EXPECTED = ("outcome", "text", "structured")
_MEANT = {"tool": "call", "name": "call", "args": "arguments", "always": "cleanup"}
_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")  # a second $ makes it plain text
_PATH_STEP = re.compile(r'\.([^.\[\]]+)|\[(-?\d+)\]|\[("(?:[^"\\]|\\["\\])*")\]')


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


@dataclass(frozen=True)
class ToolStep:
    tool: str
    arguments: Object
    outcome: str = "ok"
    content: Object = field(default_factory=dict)  # what is expected as `text` and `structured`
    save: Mapping[str, Path] = field(default_factory=dict)
    cleanup: bool = False

    @property
    def uses(self) -> set[str]:
        """The names of the saved values and variables that it refers to."""
        found = (_REFERENCE.findall(text) for text in strings_in([self.arguments, self.content]))
        return {name for references in found for escaped, name in references if not escaped}


def filled(value: Any, known: Mapping[str, Any]) -> Any:
    """A text that is only a reference becomes the value itself, of whatever type."""

    def replacement(match: re.Match[str]) -> str:
        return match[0][1:] if match[1] else as_words(known[match[2]])

    if isinstance(value, dict):
        return {key: filled(member, known) for key, member in value.items()}
    if isinstance(value, list):
        return [filled(item, known) for item in value]
    if not isinstance(value, str):
        return value
    whole = _REFERENCE.fullmatch(value)
    return known[whole[2]] if whole and not whole[1] else _REFERENCE.sub(replacement, value)


def as_words(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def variables_of(steps: tuple[ToolStep, ...], look_up: Callable[[str, str], str]) -> Object:
    """A name that no earlier step saves is a variable of the environment."""
    saved, found = set[str](), {}
    for number, step in enumerate(steps, 1):
        for name in sorted(step.uses - saved):
            found[name] = look_up(name, f"No earlier step saves {name}, so step {number}")
        saved |= step.save.keys()
    return found


def read_steps(value: Any) -> tuple[ToolStep, ...]:
    if not isinstance(value, list) or not all(isinstance(table, dict) for table in value):
        raise TypeError("a list of tables: begin each with [[targets.NAME.steps]]")
    steps = []
    for number, table in enumerate(value, 1):
        try:
            steps.append(_step(table))
        except UsageError as error:
            raise TypeError(
                f"valid steps only. In number {number}, {str(error).rstrip('.')}"
            ) from None
    return tuple(steps)


def _step(table: Object) -> ToolStep:
    _check_keys(table, _KEYS, "a step")
    tool, expect, save = table.get("call"), table.get("expect", {}), table.get("save", {})
    if not (isinstance(tool, str) and tool.strip()):
        raise UsageError('call is the name of a tool, as in call = "search"')
    if not isinstance(cleanup := table.get("cleanup", False), bool):
        raise UsageError("cleanup is true or false, without quotes")
    expect = _object(expect if isinstance(expect, dict) else {"outcome": expect}, "expect")
    _check_keys(expect, _EXPECTED, "expect")
    if (outcome := expect.pop("outcome", "ok")) not in OUTCOMES:
        raise UsageError(
            f"the outcome to expect is one of {', '.join(OUTCOMES)}; "
            'for words in the result, write expect.text = "…"'
        )
    if not isinstance(expect.get("text", ""), str):
        raise UsageError("expect.text is a text in quotes")
    if not isinstance(save, dict) or not all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in save):
        raise UsageError('save is a table of plain names and paths, as in save.id = "note.id"')
    arguments = _object(table.get("arguments", {}), "arguments")
    paths = {name: _path(name, path) for name, path in save.items()}
    return ToolStep(tool.strip(), arguments, outcome, expect, paths, cleanup)


def _check_keys(table: Object, keys: tuple[str, ...], where: str) -> None:
    for key in (key for key in table if key not in keys):
        close = get_close_matches(_MEANT.get(key, key.lower()), keys, n=1)
        advice = f"write {close[0]}" if close else f"its keys are {', '.join(keys)}"
        raise UsageError(f"{where} has no key {key!r}; {advice}")


def _object(value: Any, key: str) -> Object:
    try:
        return parse_object(read_json(value), key)
    except TypeError as error:
        raise UsageError(f"{key} takes {error}") from None


def _path(name: str, given: Any) -> Path:
    text = given.strip() if isinstance(given, str) else ""
    rest = text[1:] if text[:1] == "$" else text if text[:1] == "[" else f".{text}"
    if _PATH_STEP.sub("", rest):
        raise UsageError(f'save.{name} is a path such as "notes[0].id", or "$" for the whole')
    found = _PATH_STEP.findall(rest)
    return tuple(
        int(index) if index else key or json.loads(quoted, strict=False)
        for key, index, quoted in found
    )
