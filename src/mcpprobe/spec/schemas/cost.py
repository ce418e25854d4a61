"""An upper bound on the work of an evaluation, which cannot be interrupted once it has begun.

Every branch counts as taken. The unit is roughly one byte read or copied.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from mcpprobe.spec.schemas.dialects import DEPENDENT, IN_PLACE, ON_ITEMS, UNEVALUATED, subschemas
from mcpprobe.spec.schemas.flatten import Flattened
from mcpprobe.spec.schemas.problem import Unjudgeable
from mcpprobe.spec.schemas.standins import everything_in

MAX_COST = 500_000_000
MAX_STEPS = 1_000_000
# Schemas applied within one another, which the library does on the native stack.
MAX_DEPTH = 520
MAX_DEPTH_UNDER_UNEVALUATED = 20
MAX_PATTERN_STATES = 100_000

_VISIT = 200
_TOO_COSTLY = "evaluating the schema could take too long"
_TOO_DEEP = "evaluating the schema would nest too deeply"
_TOKEN = re.compile(r"\\[pP]|\\.|\{(\d{1,9})(?:,(\d{0,9}))?\}|.", re.DOTALL)


def evaluation_cost(flat: Flattened, value: Any) -> int:
    """Raises `Unjudgeable` for a cycle, and for work beyond the limits."""
    meter = _Meter(flat)
    # Compiling follows references too, whichever parts of the schema the value reaches.
    compiling = 0
    for node in flat.nodes:
        cost, height = meter.measure(node, None)
        compiling += cost
        if UNEVALUATED & node.keys() and height > MAX_DEPTH_UNDER_UNEVALUATED:
            raise Unjudgeable(_TOO_DEEP)
    if compiling > MAX_COST // 10:
        raise Unjudgeable(_TOO_COSTLY)
    return meter.measure(flat.root, value)[0]


def require_few_wide_integers(value: Any) -> None:
    """`uniqueItems` compares integers that one float stands for pair by pair."""
    widths = [item.bit_length() for item in everything_in(value) if isinstance(item, int)]
    wide = [width for width in widths if width > 53]
    if len(wide) * sum(wide) > 20_000_000:
        raise Unjudgeable("there are too many very large integers to compare")


def size_of(value: Any) -> int:
    return sum(map(_own_size, everything_in(value)))


def _own_size(value: Any) -> int:
    if isinstance(value, int):
        return 8 + value.bit_length() + value.bit_length() ** 2 // 500
    return 8 + len(value) if isinstance(value, str) else 8


def _states(pattern: str) -> int:
    """About how many states the pattern has once its counted repeats are written out."""
    groups, last, in_class = [0], 0, False
    for token in _TOKEN.finditer(pattern):
        text = token[0]
        if token[1] and not in_class:
            groups[-1] += last * max(int(token[1]), int(token[2] or 0))
            last = groups[-1]
        elif text == "(" and not in_class:
            groups.append(0)
        elif text == ")" and not in_class and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        else:
            added = 100 if text in (r"\p", r"\P") else 1
            groups[-1] += added
            last = max(last, added) if in_class else added
            in_class = text != "]" if in_class else text == "["
        if groups[-1] > MAX_PATTERN_STATES:
            break
    return sum(groups)


class _Meter:
    def __init__(self, flat: Flattened) -> None:
        self._flat = flat
        self._steps = 0
        self._sizes: dict[int, int] = {}
        # By the identities of a schema and a value; None while that pair is being measured.
        self._costs: dict[tuple[int, int], tuple[int, int] | None] = {}
        self._weights = {id(node): self._weigh(node) for node in flat.nodes}
        patterns = {pattern for node in flat.nodes for pattern in _patterns(node)}
        if sum(map(_states, patterns)) > MAX_PATTERN_STATES:
            raise Unjudgeable("the schema's patterns are too large to compile")

    def measure(self, node: Any, value: Any, depth: int = 0) -> tuple[int, int]:
        """The cost of applying `node` to `value`, and how many levels that descends."""
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Unjudgeable(_TOO_COSTLY)
        if depth > MAX_DEPTH:
            raise Unjudgeable(_TOO_DEEP)
        if not isinstance(node, dict):
            return _VISIT + self._size(value), 0
        key = id(node), id(value)
        if key in self._costs:
            if (known := self._costs[key]) is None:
                raise Unjudgeable("the schema has a $ref that leads back to itself")
            return known
        self._costs[key] = None
        fixed, per_byte = self._weights.get(id(node), (_VISIT, 1))
        total = fixed + per_byte * self._size(value)
        height = 0
        for child, part in self._applied(node, value):
            cost, below = self.measure(child, part, depth + 1)
            total, height = total + cost, max(height, below + 1)
        if height > MAX_DEPTH:
            raise Unjudgeable(_TOO_DEEP)
        if UNEVALUATED & node.keys():
            total *= 2  # these evaluate their neighbours a second time
        if total > MAX_COST:
            raise Unjudgeable(_TOO_COSTLY)
        self._costs[key] = total, height
        return total, height

    def _weigh(self, node: dict[str, Any]) -> tuple[int, int]:
        """The cost of one visit: a fixed part, and a part for each byte of the value."""
        data = ("enum", "const", "required", "dependentRequired", "dependencies", "multipleOf")
        fixed = _VISIT + sum(size_of(node[keyword]) for keyword in data if keyword in node)
        fixed += 8 * len(node.get("properties", ())) + 2_000 * ("multipleOf" in node)
        return fixed, 1 + sum(map(_states, _patterns(node)))

    def _size(self, value: Any) -> int:
        if not isinstance(value, dict | list):
            return _own_size(value)
        if id(value) not in self._sizes:
            inside = chain(value, value.values()) if isinstance(value, dict) else value
            self._sizes[id(value)] = 8 + sum(map(self._size, inside))
        return self._sizes[id(value)]

    def _applied(self, node: dict[str, Any], value: Any) -> Iterator[tuple[Any, Any]]:
        if "$ref" in node:
            yield self._flat.target(node), value
        for child in subschemas(node, IN_PLACE | DEPENDENT):
            yield child, value
        if isinstance(value, list):
            for keyword in ON_ITEMS & node.keys():
                if isinstance(held := node[keyword], list):
                    yield from zip(held, value, strict=False)
                else:
                    yield from ((held, item) for item in value)
        elif isinstance(value, dict):
            named = node.get("properties", {})
            matched = list(node.get("patternProperties", {}).values())
            others = subschemas(node, frozenset({"additionalProperties", "unevaluatedProperties"}))
            self._steps += len(value) // 8
            for name, item in value.items():
                for child in matched + ([named[name]] if name in named else others):
                    yield child, item
                if "propertyNames" in node:
                    yield node["propertyNames"], name


def _patterns(node: dict[str, Any]) -> list[str]:
    return [*node.get("patternProperties", ()), *([node["pattern"]] if "pattern" in node else ())]
