"""Arguments that follow from a tool's inputSchema: usual ones, its edges, and invalid ones."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, zip_longest
from typing import Any, TypeVar

from mcpprobe.spec.schemas.alternatives import (
    Schema,
    alternatives,
    bound_of,
    items_of,
    number_at,
    others_of,
    properties_of,
    required_of,
)
from mcpprobe.spec.schemas.dialects import walk
from mcpprobe.spec.schemas.problem import Unjudgeable
from mcpprobe.spec.schemas.references import inlined
from mcpprobe.spec.schemas.tool_schemas import instance_problems
from mcpprobe.wire.quoting import located
from mcpprobe.wire.values import Object, as_list

T = TypeVar("T")

# Where a schema sets no bound. A tool may spend time or memory in proportion to a number.
_LARGE = 1_000_000
_LONG_TEXT, _LONGEST_TEXT, _LONGEST_ARRAY = 1_000, 10_000, 100
_COUNTED = 12  # a range of up to so many integers is tried whole
_MOST_VALUES = 60

_TEXTS = ("", "é東😀 Ñß", " ", 'it\'s "a" 5% (b [c {d} \\', "two\nlines", "0", "A", "example two")
# Names and addresses are reserved ones, so that a tool which fetches them reaches no one.
FORMATS = {
    "date": ("2024-01-15", "2024-02-29", "1969-12-31", "2023-12-31"),
    "date-time": ("2024-01-15T10:30:00Z", "2024-02-29T23:59:59.999Z", "1969-12-31T00:00:00-08:00"),
    "time": ("10:30:00Z", "00:00:00+05:30"),
    "duration": ("PT1H", "P0D"),
    "uuid": ("123e4567-e89b-42d3-a456-426614174000", "00000000-0000-0000-0000-000000000000"),
    "ipv4": ("192.0.2.1",),
    "ipv6": ("2001:db8::1",),
    **dict.fromkeys(("email", "idn-email"), ("user@example.com", "first.last+tag@example.com")),
    **dict.fromkeys(("hostname", "idn-hostname"), ("example.invalid",)),
    **dict.fromkeys(
        ("uri", "url", "iri", "uri-reference", "iri-reference", "uri-template"),
        (
            "https://example.invalid/a",
            "https://example.invalid",
            "http://example.invalid:81/?q=%20#c",
        ),
    ),
}
_BACKTRACKS = re.compile(r"\(\?<?[=!]|\\[1-9k]")
_DRAFT_7 = "http://json-schema.org/draft-07/schema#"


class Arguments:
    """Raises Unjudgeable for a schema against which no value can be checked."""

    def __init__(self, schema: Any) -> None:
        if not isinstance(schema, dict):
            raise Unjudgeable("it is not an object")
        # Our validator runs no pattern that backtracks. Such a value is only ever taken from
        # the schema's examples, its format, or a generator that follows the pattern.
        self._checked = json.loads(json.dumps(schema))
        for _, node in walk(self._checked):
            if _backtracks(node):
                del node["pattern"]
        instance_problems(self._checked, {})
        # A recursive definition is nested in itself once, and below that nothing fits it.
        self.schema = {**inlined(schema, False, repeats=2, edit=_as_draft_7), "type": "object"}
        self.matches: Mapping[str, list[Any]] = {}  # random values, by `key` of a patterned schema

    @property
    def patterned(self) -> list[Schema]:
        """The string schemas for which no value can be told from the keywords alone."""
        nodes = (node for _, node in walk(self.schema) if isinstance(node.get("pattern"), str))
        return list({key(_of_text(node)): _of_text(node) for node in nodes}.values())

    def fits(self, arguments: Any) -> bool:
        with suppress(Unjudgeable):
            return isinstance(arguments, dict) and not instance_problems(
                self._checked, arguments, formats=True
            )
        return False

    def misfit(self, arguments: Any) -> str:
        """What is invalid, if anything. A format is an annotation that a server need not check."""
        with suppress(Unjudgeable):
            for problem in instance_problems(self._checked, arguments):
                return located(arguments, problem, "the arguments")
        return ""

    def example(self) -> Object:
        """For a person to edit. It has each required argument, whether or not that fits."""
        root = next(iter(alternatives(self.schema, None)), {})
        return self._least(root, {n: values or [""] for n, values in self._members(root).items()})

    def usual(self) -> list[Object]:
        """The schema's own examples, the fewest arguments, and all of them."""
        found = [*as_list(self.schema.get("examples"))]
        for root in alternatives(self.schema, None):
            members = self._members(root)
            found += [self._least(root, members), {n: v[0] for n, v in members.items() if v}]
        return distinct(filter(self.fits, found))

    def edges(self) -> list[Object]:
        """Rows of changes. The first has each argument's first unusual value, and so on."""
        roots = alternatives(self.schema, None)
        return list(interleaved(*(_rows(self._members(root)) for root in roots)))

    def invalid(self, valid: Object) -> list[Object]:
        """Arguments that differ from `valid` in one thing, which no server can convert."""
        found = (self._spoiled_object(root, valid) for root in alternatives(self.schema, None))
        return distinct(filter(self.misfit, interleaved(*found)))

    def _values(self, node: Any) -> list[Any]:
        """The first is the most usual."""
        choices = alternatives(node, None)
        given = (
            value
            for choice in choices
            for value in (
                *as_list(choice.get("examples")),
                *(choice[keyword] for keyword in ("example", "default") if keyword in choice),
            )
        )
        made = interleaved(*(c["enum"] if "enum" in c else self._of_type(c) for c in choices))
        values = [
            value
            for value in distinct(chain(given, made))[: 4 * _MOST_VALUES]
            if _fits(node, value)
        ]
        if None in values[:1]:
            values[:2] = values[:2][::-1]
        return values[:_MOST_VALUES]

    def _of_type(self, choice: Schema) -> Iterable[Any]:
        match choice["type"]:
            case "string":
                return _strings(choice, self.matches.get(key(_of_text(choice)), []))
            case "integer" | "number":
                return _numbers(choice)
            case "array":
                return self._arrays(choice)
            case "object":
                return self._objects(choice)
            case "boolean":
                return (False, True)
        return (None,)

    def _arrays(self, choice: Schema) -> Iterator[list[Any]]:
        first, rest = items_of(choice)
        start = [values[0] for values in map(self._values, first) if values]
        items = self._values(rest) if rest not in (True, {}) else ["example", 1, None]
        least = int(min(number_at(choice, "minItems", 0), _LONGEST_ARRAY))
        most = int(min(number_at(choice, "maxItems", max(least, 20)), _LONGEST_ARRAY))

        def sized(size: int, skip: int = 0) -> list[Any]:
            turned = items[skip:] + items[:skip]
            return [*start, *turned * size][: max(size, len(start))]

        yield from (sized(max(least, 1)), sized(least), sized(most))
        yield from (start[:size] for size in range(least, len(start)))
        yield [*start, *items[:1] * max(least, 2)]
        yield from (sized(max(least, 1), skip) for skip in range(1, len(items)))

    def _objects(self, choice: Schema) -> Iterator[Object]:
        members = self._members(choice)
        if not members and (others := others_of(choice)) is not False:
            values = self._values(others) if others not in (True, {}) else ["example", 1, None]
            yield from [{"key": value} for value in values[:1]]
            yield from ({}, *({"é key": value} for value in values[1:]))
        yield (least := self._least(choice, members))
        yield {name: values[0] for name, values in members.items() if values}
        yield from (least | row for row in _rows(members))

    def _members(self, choice: Schema) -> dict[str, list[Any]]:
        others = others_of(choice)
        other = others if isinstance(others, dict) and others else {"type": "string"}
        undeclared = dict.fromkeys(sorted(required_of(choice)), other)
        nodes = properties_of(choice) | undeclared | properties_of(choice)
        return {name: self._values(node) for name, node in nodes.items()}

    @staticmethod
    def _least(choice: Schema, members: dict[str, list[Any]]) -> Object:
        required = required_of(choice)
        return {name: values[0] for name, values in members.items() if values and name in required}

    def _spoiled_object(self, choice: Schema, valid: Object) -> Iterator[Object]:
        """Servers mostly check types and presence, so values out of range get the most turns."""
        nodes = properties_of(choice)
        beyond = interleaved(
            *(
                [valid | {name: value} for value in self._beyond(node)]
                for name, node in nodes.items()
            )
        )
        required = sorted(required_of(choice))
        missing = ({k: v for k, v in valid.items() if k != name} for name in required)
        mistyped = (valid | {name: _mistyped(node)} for name, node in nodes.items())
        return interleaved(beyond, beyond, interleaved(missing, mistyped))

    def _beyond(self, node: Any) -> Iterator[Any]:
        for choice in alternatives(node, None):
            kind = choice["type"]
            if "enum" in choice and kind == "string":
                yield "not-a-choice"
            elif kind in ("integer", "number"):
                for side in (1, -1):
                    if (reach := bound_of(choice, side, kind)[0]) < math.inf:
                        yield side * (math.floor(reach) + 1)
            elif kind == "string":
                yield from ("x" * size for size in _sizes_beyond(choice, "Length", _LONGEST_TEXT))
                yield from ["not the pattern"] * ("pattern" in choice)
            elif kind == "array" and (item := items_of(choice)[1]) not in (True, {}):
                usual = self._values(item)[:1]
                yield from (usual * size for size in _sizes_beyond(choice, "Items", _LONGEST_ARRAY))
                yield from ([value] for value in self._beyond(item))
            elif kind == "object" and properties_of(choice):
                yield from self._spoiled_object(choice, self._least(choice, self._members(choice)))


def key(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def distinct(values: Iterable[T]) -> list[T]:
    return list({key(value): value for value in values}.values())


def interleaved(*sources: Iterable[T]) -> Iterator[T]:
    gap: Any = object()
    return (
        item for turn in zip_longest(*sources, fillvalue=gap) for item in turn if item is not gap
    )


def _rows(members: dict[str, list[Any]]) -> Iterator[Object]:
    for rank in range(1, max(map(len, members.values()), default=0)):
        yield {name: values[rank] for name, values in members.items() if rank < len(values)}


def _strings(choice: Schema, matches: list[Any]) -> Iterable[Any]:
    if choice.get("format") in tuple(FORMATS):
        return FORMATS[choice["format"]]
    if _backtracks(choice):
        return matches
    least = int(min(number_at(choice, "minLength", 0), _LONGEST_TEXT))
    most = int(min(number_at(choice, "maxLength", max(least, _LONG_TEXT)), _LONGEST_TEXT))
    texts = ("example", *_TEXTS[:2], "x" * most, *_TEXTS[2:])
    return [*(text[:most].ljust(least, text[:1] or "a") for text in texts), *matches]


def farthest(choice: Schema, side: int) -> float:
    """How far numbers go towards a side that has no bound."""
    return max(_LARGE, _LARGE - bound_of(choice, -side, "number")[0])


def _numbers(choice: Schema) -> Iterator[Any]:
    kind = choice["type"]
    step = number_at(choice, "multipleOf", 0) or (1 if kind == "integer" else 0)
    ends = []
    for side in (-1, 1):
        reach, included, _ = bound_of(choice, side, kind)
        if reach == math.inf:
            reach = farthest(choice, side)
        elif not included:
            reach -= (step / 2) or 0.001
        is_countable = step and math.isfinite(reach / step)
        ends.append(side * (math.floor(reach / step) * step if is_countable else reach))
    (low, high), unit = ends, step or 1
    middle = (low + high) / 2 // unit * unit
    values = [unit if low <= unit <= high else low, 0, high, low, -unit, unit / 2, 2 * unit]
    values += [high - unit, low + unit, middle, (low + high) / 2, 100 * unit, -1.25]
    if step and (high - low) / step <= _COUNTED:
        values += [low + step * count for count in range(_COUNTED + 1)]
    finite = filter(math.isfinite, values)
    return (int(value) if value == int(value) else round(value, 9) for value in finite)


def _sizes_beyond(choice: Schema, noun: str, longest: int) -> Iterator[int]:
    sizes = number_at(choice, f"max{noun}", math.inf) + 1, number_at(choice, f"min{noun}", 0) - 1
    return (int(size) for size in sizes if 0 <= size <= longest)


def _mistyped(node: Any) -> Any:
    takes_text = any(choice["type"] == "string" for choice in alternatives(node, None))
    return {"not": "a string"} if takes_text else "not the type"


def _fits(node: Any, value: Any) -> bool:
    """Only a first sieve: the whole arguments are checked against the tool's own schema."""
    with suppress(Unjudgeable):
        return not instance_problems({"$schema": _DRAFT_7, "allOf": [node]}, value)
    return True


def _backtracks(node: Schema) -> bool:
    return isinstance(node.get("pattern"), str) and bool(_BACKTRACKS.search(node["pattern"]))


def _of_text(node: Schema) -> Schema:
    keywords = ("pattern", "minLength", "maxLength")
    return {"type": "string"} | {keyword: node[keyword] for keyword in keywords if keyword in node}


def _as_draft_7(node: Schema) -> Schema:
    """The dialect that hypothesis-jsonschema reads."""
    node = {keyword: value for keyword, value in node.items() if keyword not in ("$schema", "$id")}
    if "prefixItems" in node:
        node["additionalItems"], node["items"] = node.get("items", True), node.pop("prefixItems")
    return node
