"""What a schema allows, as plain alternatives whose keywords can be read one by one."""

import math
from itertools import islice, product
from typing import Any

from mcpprobe.spec.schemas.references import resolve

Schema = dict[str, Any]

BOUNDS = {-1: ("minimum", "exclusiveMinimum"), 1: ("maximum", "exclusiveMaximum")}

_TYPES = ("string", "number", "boolean", "array", "object", "null")
# Zod writes this bound on every integer, and JSON has no exact ones beyond it. It counts as none.
_LARGEST_INTEGER = 2**53 - 1
_PATTERNS = "all patterns"  # no keyword: an alternative may have to match several
_MOST_CHOICES = 200
_DEEPEST = 40


def alternatives(node: Any, root: Any) -> list[Schema]:
    """Each has one type, and no `$ref` or combinator at its top."""
    return [
        {**choice, "type": kind}
        for choice in _choices(node, root, ())
        for kind in choice.get("type", _TYPES)
    ]


def _choices(node: Any, root: Any, trail: tuple[int, ...]) -> list[Schema]:
    if not isinstance(node, dict) or id(node) in trail or len(trail) > _DEEPEST:
        return [] if node is False else [{}]
    if node.get("not") in ({}, True):  # Zod 3 writes this for `undefined`
        return []
    trail, own = (*trail, id(node)), dict(node)
    if "const" in own:
        own["enum"] = [own.pop("const")]
    if not isinstance(own.get("enum", []), list):
        del own["enum"]
    named = own.pop("type", None)
    if kinds := [kind for kind in _listed(named) or [named] if kind in (*_TYPES, "integer")]:
        own["type"] = kinds
    parts = [[part] for part in _listed(own.pop("allOf", None))]
    parts += filter(None, (_listed(own.pop(keyword, None)) for keyword in ("anyOf", "oneOf")))
    if (target := resolve(root, own.get("$ref"))) is not None:
        del own["$ref"]
        parts.append([target])
    choices = [own]
    for part in parts:
        options = [choice for option in part for choice in _choices(option, root, trail)]
        most = max(_MOST_CHOICES, len(options))
        choices = [_merged(*pair) for pair in islice(product(choices, options), most)]
    return choices


def _merged(a: Schema, b: Schema) -> Schema:
    both = a | b
    for key in a.keys() & b.keys():
        if key == "type":
            both[key] = [kind for x in a[key] for y in b[key] if (kind := common_type(x, y))]
        elif key == "enum":
            both[key] = [value for value in a[key] if value in b[key]]
        elif key == "required":
            both[key] = sorted(required_of(a) | required_of(b))
        elif key == "properties":
            ours, theirs = properties_of(a), properties_of(b)
            shared = {name: {"allOf": [ours[name], theirs[name]]} for name in {*ours} & {*theirs}}
            both[key] = ours | theirs | shared
        elif key in ("items", "additionalProperties") and {type(a[key]), type(b[key])} == {dict}:
            both[key] = {"allOf": [a[key], b[key]]}
        elif key == "pattern":
            both[_PATTERNS] = sorted(patterns_of(a) | patterns_of(b))
        elif key.removeprefix("exclusive").lower().startswith(("min", "max")):
            tighter = max if "min" in key.lower() else min
            both[key] = tighter(number_at(a, key, 0), number_at(b, key, 0))
    return both


def common_type(a: str, b: str) -> str | None:
    return a if a == b else "integer" if {a, b} == {"integer", "number"} else None


def bound_of(choice: Schema, side: int, kind: str) -> tuple[float, bool, str]:
    """How far it reaches towards `side`, whether that value is included, and by which keyword."""
    found = [(math.inf, True, "")]
    for keyword, included in zip(BOUNDS[side], (True, False), strict=True):
        if abs(limit := side * number_at(choice, keyword, math.inf)) < _LARGEST_INTEGER:
            if kind == "integer":
                limit, included = math.floor(limit) if included else math.ceil(limit) - 1, True
            found.append((limit, included, keyword))
    return min(found)


def items_of(choice: Schema) -> tuple[list[Any], Any]:
    if isinstance(items := choice.get("items", True), list):
        return items, choice.get("additionalItems", True)
    rest = items if "items" in choice else choice.get("unevaluatedItems", True)
    return _listed(choice.get("prefixItems")), rest


def patterns_of(choice: Schema) -> set[str]:
    patterns = (choice.get("pattern"), *_listed(choice.get(_PATTERNS)))
    return {pattern for pattern in patterns if isinstance(pattern, str)}


def others_of(choice: Schema) -> Any:
    return choice.get("additionalProperties", choice.get("unevaluatedProperties", True))


def properties_of(choice: Schema) -> Schema:
    return found if isinstance(found := choice.get("properties"), dict) else {}


def required_of(choice: Schema) -> set[str]:
    return {name for name in _listed(choice.get("required")) if isinstance(name, str)}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def number_at(choice: Schema, keyword: str, otherwise: float) -> float:
    value: Any = choice.get(keyword)
    return value if type(value) in (int, float) and abs(value) != math.inf else otherwise
