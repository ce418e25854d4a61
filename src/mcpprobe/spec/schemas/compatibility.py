"""Whether a new schema breaks those who relied on the old one.

One schema says what is sent, and the other what is taken. Callers send what the old input schema
allowed, and take what the old output schema promised.
"""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice, product
from typing import Any, NamedTuple

from mcpprobe.spec.schemas.problem import Unjudgeable, either, type_of
from mcpprobe.spec.schemas.references import inlined, resolve
from mcpprobe.spec.schemas.tool_schemas import instance_problems

Schema = dict[str, Any]

_TYPES = ("string", "number", "boolean", "array", "object", "null")
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}
_BOUNDS = {-1: ("minimum", "exclusiveMinimum"), 1: ("maximum", "exclusiveMaximum")}
# Zod writes this bound on every integer, and JSON has no exact ones beyond it.
LARGEST_INTEGER = 2**53 - 1
# No order is known among the values of these, so any new one may refuse something.
_OPAQUE = {
    "": ("$ref", "not", "if", "then", "else"),
    "string": ("pattern", "format"),
    "array": ("uniqueItems", "contains", "minContains", "maxContains"),
    "object": (
        *("patternProperties", "propertyNames"),
        *("dependentRequired", "dependentSchemas", "dependencies"),
    ),
}
_WORDS = ("title", "description", "default", "examples", "$comment")
_OF_SCALARS = ("enum", "pattern", "multipleOf", "minLength", "maxLength", *_BOUNDS[-1], *_BOUNDS[1])
_MOST_CHOICES = 200
_MOST_BREAKS = 20
_DEEPEST = 40


class Break(NamedTuple):
    path: str  # within the value, as in `.filter.tags[]`
    what: str

    def under(self, step: str) -> "Break":
        return Break(step + self.path, self.what)


def input_breaks(old: Any, new: Any) -> list[Break]:
    """How arguments that were valid may now be refused or ignored."""
    is_object = {"type": "object"}
    return _Comparison(old, new, is_output=False).between(
        {"allOf": [is_object, old]}, {"allOf": [is_object, new]}
    )


def output_breaks(old: Any, new: Any) -> list[Break]:
    """How a result may now lack what was promised. A further member breaks nothing."""
    return _Comparison(new, old, is_output=True).between(new, old)


class _Comparison:
    def __init__(self, sent: Any, taken: Any, is_output: bool) -> None:
        self._sent_root, self._taken_root, self._is_output = sent, taken, is_output
        self._known: dict[str, list[Break]] = {}
        self._depth = 0

    def between(self, sent: Any, taken: Any) -> list[Break]:
        key = json.dumps([sent, taken], sort_keys=True)
        if key not in self._known and self._depth < _DEEPEST:
            self._known[key] = []  # a recursive schema meets itself, and adds nothing new
            self._depth += 1
            self._known[key] = list(dict.fromkeys(self._breaks(sent, taken)))[:_MOST_BREAKS]
            self._depth -= 1
        return self._known.get(key, [])

    def _breaks(self, sent: Any, taken: Any) -> Iterator[Break]:
        takers, refused = _typed(taken, self._taken_root), []
        for choice in _typed(sent, self._sent_root):
            kind = choice["type"]
            fitting = [taker for taker in takers if _common_type(kind, taker["type"]) == kind]
            if (values := _values(choice, any("enum" in taker for taker in fitting))) is not None:
                refused += [_shown(v) for v in values if not any(_takes(t, v) for t in takers)]
            elif fitting:
                yield from min((list(self._of_type(choice, taker)) for taker in fitting), key=len)
            elif kind == "number" and any(taker["type"] == "integer" for taker in takers):
                refused.append("a fraction")
            else:
                refused.append(f"{'an' if kind[0] in 'aio' else 'a'} {kind}")
        if refused := list(dict.fromkeys(refused)):
            named = either([*refused[:6], *[f"{len(refused) - 6} more"] * (len(refused) > 6)])
            yield Break("", f"{'may now be' if self._is_output else 'no longer takes'} {named}")

    def _of_type(self, sent: Schema, taken: Schema) -> Iterator[Break]:
        kind = sent["type"]
        for keyword in self._stricter(sent, taken):
            was, now = (taken, sent) if self._is_output else (sent, taken)
            if keyword not in was:
                yield Break("", f"now has {keyword} {_shown(now[keyword])}")
            elif keyword not in now:
                yield Break("", f"no longer has {keyword} {_shown(was[keyword])}")
            else:
                yield Break("", f"{keyword} was {_shown(was[keyword])}, now {_shown(now[keyword])}")
        if kind == "object":
            yield from self._of_objects(sent, taken)
        elif kind == "array":
            (first, rest), (taken_first, taken_rest) = _items(sent), _items(taken)
            for index in range(max(len(first), len(taken_first))):
                item = first[index] if index < len(first) else rest
                taker = taken_first[index] if index < len(taken_first) else taken_rest
                yield from (each.under(f"[{index}]") for each in self.between(item, taker))
            if _number(sent, "maxItems", math.inf) > len(first):
                yield from (each.under("[]") for each in self.between(rest, taken_rest))

    def _stricter(self, sent: Schema, taken: Schema) -> Iterator[str]:
        """The keywords by which `taken` refuses some of what `sent` allows."""
        kind = sent["type"]
        if "enum" in taken:
            yield "enum"
        if size := _SIZES.get(kind):
            if _number(taken, f"min{size}", 0) > _number(sent, f"min{size}", 0):
                yield f"min{size}"
            if _number(taken, f"max{size}", math.inf) < _number(sent, f"max{size}", math.inf):
                yield f"max{size}"
        if kind in ("number", "integer"):
            for side in _BOUNDS:
                if (bound := _bound(taken, side, kind))[:2] < _bound(sent, side, kind)[:2]:
                    yield bound[2]
            step = _number(taken, "multipleOf", 0)
            own = _number(sent, "multipleOf", int(kind == "integer"))
            if step > 0 and (not own or Fraction(str(own)) % Fraction(str(step))):
                yield "multipleOf"
        for keyword in (*_OPAQUE[""], *_OPAQUE.get(kind, ())):
            theirs = _meaning(taken, keyword, self._taken_root)
            if theirs and theirs != _meaning(sent, keyword, self._sent_root):
                yield keyword

    def _of_objects(self, sent: Schema, taken: Schema) -> Iterator[Break]:
        ours, theirs = _properties(sent), _properties(taken)
        old, new = (theirs, ours) if self._is_output else (ours, theirs)
        removed = old.keys() - new.keys()
        yield from (Break(f".{name}", "was removed") for name in sorted(removed))
        for name in sorted(_required(taken) - _required(sent) - removed):
            yield Break(f".{name}", "may now be absent" if self._is_output else "is now required")
        for name in sorted(ours.keys() & theirs.keys()):
            yield from (each.under(f".{name}") for each in self.between(ours[name], theirs[name]))
        others, taken_others = _others(sent), _others(taken)
        if taken_others is not False:
            yield from (each.under(".*") for each in self.between(others, taken_others))
        elif others is not False and not self._is_output:
            yield Break("", "no longer takes other members")


def _typed(node: Any, root: Any) -> list[Schema]:
    """What a schema allows, as alternatives that each have one type and no combinator."""
    return [
        {**choice, "type": kind}
        for choice in _choices(node, root, ())
        for kind in choice.get("type", _TYPES)
    ]


def _choices(node: Any, root: Any, trail: tuple[int, ...]) -> list[Schema]:
    if not isinstance(node, dict) or id(node) in trail or len(trail) > _DEEPEST:
        return [] if node is False else [{}]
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
            both[key] = [kind for x in a[key] for y in b[key] if (kind := _common_type(x, y))]
        elif key == "enum":
            both[key] = [value for value in a[key] if value in b[key]]
        elif key == "required":
            both[key] = sorted(_required(a) | _required(b))
        elif key == "properties":
            ours, theirs = _properties(a), _properties(b)
            shared = {name: {"allOf": [ours[name], theirs[name]]} for name in {*ours} & {*theirs}}
            both[key] = ours | theirs | shared
        elif key.removeprefix("exclusive").lower().startswith(("min", "max")):
            tighter = max if "min" in key.lower() else min
            both[key] = tighter(_number(a, key, 0), _number(b, key, 0))
    return both


def _common_type(a: str, b: str) -> str | None:
    return a if a == b else "integer" if {a, b} == {"integer", "number"} else None


def _values(choice: Schema, counts: bool) -> list[Any] | None:
    """All that it allows, where those are few. With `counts`, a short range of integers is too."""
    kind = choice["type"]
    values = choice.get("enum", {"null": [None], "boolean": [True, False]}.get(kind))
    if values is None and counts and kind == "integer":
        low, high = -_bound(choice, -1, kind)[0], _bound(choice, 1, kind)[0]
        values = range(int(low), int(high) + 1) if high - low < _MOST_CHOICES else None
    plain = {key: value for key, value in choice.items() if key != "enum"}
    return None if values is None else [value for value in values if _takes(plain, value)]


def _takes(choice: Schema, value: Any) -> bool:
    if not _common_type(type_of(value), choice["type"]):
        return False
    with suppress(Unjudgeable):
        plain = {key: choice[key] for key in ("type", *_OF_SCALARS) if key in choice}
        return not instance_problems(plain, value)
    return value in choice.get("enum", [value])


def _bound(choice: Schema, side: int, kind: str) -> tuple[float, bool, str]:
    """How far it reaches towards `side`, whether that value is included, and by which keyword."""
    found = [(math.inf, True, "")]
    for keyword, included in zip(_BOUNDS[side], (True, False), strict=True):
        if abs(limit := side * _number(choice, keyword, math.inf)) < LARGEST_INTEGER:
            if kind == "integer":
                limit, included = math.floor(limit) if included else math.ceil(limit) - 1, True
            found.append((limit, included, keyword))
    return min(found)


def _meaning(choice: Schema, keyword: str, root: Any) -> Any:
    """A keyword's value, whatever it refers to by `$ref` and however it is described."""
    if keyword not in choice or (keyword, choice[keyword]) == ("propertyNames", {"type": "string"}):
        return None
    definitions = {key: root[key] for key in ("$defs", "definitions") if key in root}
    return inlined(
        {**definitions, keyword: choice[keyword]},
        {},
        edit=lambda node: {key: value for key, value in node.items() if key not in _WORDS},
    ).get(keyword)


def _items(choice: Schema) -> tuple[list[Any], Any]:
    if isinstance(items := choice.get("items", True), list):
        return items, choice.get("additionalItems", True)
    return _listed(choice.get("prefixItems")), items


def _others(choice: Schema) -> Any:
    return choice.get("additionalProperties", choice.get("unevaluatedProperties", True))


def _properties(choice: Schema) -> Schema:
    return found if isinstance(found := choice.get("properties"), dict) else {}


def _required(choice: Schema) -> set[str]:
    return {name for name in _listed(choice.get("required")) if isinstance(name, str)}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _number(choice: Schema, keyword: str, otherwise: float) -> float:
    value: Any = choice.get(keyword)
    return value if type(value) in (int, float) and abs(value) != math.inf else otherwise


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:80]}…"
