"""Whether a new schema breaks those who relied on the old one.

One schema says what is sent, and the other what is taken. Callers send what the old input schema
allowed, and take what the old output schema promised.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

from mcpprobe.spec.schemas.alternatives import (
    BOUNDS,
    Schema,
    alternatives,
    bound_of,
    common_type,
    items_of,
    number_at,
    others_of,
    patterns_of,
    properties_of,
    required_of,
)
from mcpprobe.spec.schemas.problem import Unjudgeable, either, type_of
from mcpprobe.spec.schemas.references import inlined
from mcpprobe.spec.schemas.tool_schemas import instance_problems

_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}
# No order is known among the values of these, so any new one may refuse something.
_OPAQUE = {
    "": ("$ref", "not", "if", "then", "else"),
    "string": ("contentEncoding",),
    "array": ("uniqueItems", "contains", "minContains", "maxContains"),
    "object": (
        *("patternProperties", "propertyNames"),
        *("dependentRequired", "dependentSchemas", "dependencies"),
    ),
}
# These tell a form how to show a text, and refuse none.
_OF_DISPLAY = ("password", "textarea", "multiline", "text", "markdown")
_SIZED_INTEGER = re.compile(r"(u?)int(8|16|32|64)")  # formats of Rust, Go and OpenAPI generators
_WORDS = ("title", "description", "default", "examples", "$comment")
_OF_SCALARS = (
    *("enum", "pattern", "format", "multipleOf", "minLength", "maxLength"),
    *(*BOUNDS[-1], *BOUNDS[1]),
)
_MOST_COUNTED = 200
_MOST_BREAKS = 20
_DEEPEST = 40


class BreakingChange(NamedTuple):
    path: str  # within the value, as in `.filter.tags[]`
    what: str

    def under(self, step: str) -> "BreakingChange":
        return BreakingChange(step + self.path, self.what)


def input_breaks(old: Any, new: Any) -> list[BreakingChange]:
    """How arguments that were valid may now be refused or ignored."""
    is_object = {"type": "object"}
    return _Comparison(old, new, is_output=False).between(
        {"allOf": [is_object, old]}, {"allOf": [is_object, new]}
    )


def output_breaks(old: Any, new: Any) -> list[BreakingChange]:
    """How a result may now lack what was promised. A further member breaks nothing."""
    return _Comparison(new, old, is_output=True).between(new, old)


class _Comparison:
    def __init__(self, sent: Any, taken: Any, is_output: bool) -> None:
        self._sent_root, self._taken_root, self._is_output = sent, taken, is_output
        self._known: dict[str, list[BreakingChange]] = {}
        self._depth = 0

    def between(self, sent: Any, taken: Any) -> list[BreakingChange]:
        key = json.dumps([sent, taken], sort_keys=True)
        if key not in self._known and self._depth < _DEEPEST:
            self._known[key] = []  # a recursive schema meets itself, and adds nothing new
            self._depth += 1
            self._known[key] = list(dict.fromkeys(self._breaks(sent, taken)))[:_MOST_BREAKS]
            self._depth -= 1
        return self._known.get(key, [])

    def _breaks(self, sent: Any, taken: Any) -> Iterator[BreakingChange]:
        takers, refused = alternatives(taken, self._taken_root), []
        choices = alternatives(sent, self._sent_root)
        is_union = sum(choice["type"] == "object" for choice in choices) > 1
        for choice in choices:
            kind = choice["type"]
            fitting = [taker for taker in takers if common_type(kind, taker["type"]) == kind]
            if (values := _values(choice, any("enum" in taker for taker in fitting))) is not None:
                refused += [_shown(v) for v in values if not any(_takes(t, v) for t in takers)]
            elif fitting:
                yield from self._of_nearest(choice, fitting, is_union)
            elif kind == "number" and any(taker["type"] == "integer" for taker in takers):
                refused.append("a fraction")
            else:
                refused.append(f"{'an' if kind[0] in 'aio' else 'a'} {kind}")
        if refused := list(dict.fromkeys(refused)):
            named = either([*refused[:6], *[f"{len(refused) - 6} more"] * (len(refused) > 6)])
            yield BreakingChange(
                "", f"{'may now be' if self._is_output else 'no longer takes'} {named}"
            )

    def _of_nearest(
        self, sent: Schema, takers: list[Schema], is_union: bool
    ) -> list[BreakingChange]:
        """A union's variant is compared with the one of its tag. Without one, that is the break."""
        tags = [self._other_tag(sent, taker) for taker in takers]
        alike = [taker for taker, tag in zip(takers, tags, strict=True) if not tag]
        if is_union and not alike:
            return tags[0]
        return min((list(self._of_type(sent, taker)) for taker in alike or takers), key=len)

    def _other_tag(self, sent: Schema, taken: Schema) -> list[BreakingChange]:
        """The refusal of a member that has only one value."""
        ours, theirs = properties_of(sent), properties_of(taken)
        for name in sorted(ours.keys() & theirs.keys()):
            own = alternatives(ours[name], self._sent_root)
            is_tag = bool(own) and all(len(choice.get("enum", ())) == 1 for choice in own)
            if is_tag and (found := self.between(ours[name], theirs[name])):
                return [each.under(f".{name}") for each in found]
        return []

    def _of_type(self, sent: Schema, taken: Schema) -> Iterator[BreakingChange]:
        kind = sent["type"]
        for keyword in self._stricter(sent, taken):
            was, now = (taken, sent) if self._is_output else (sent, taken)
            if keyword == "pattern":
                was, now = _with_patterns(was), _with_patterns(now)
            if keyword not in was:
                yield BreakingChange("", f"now has {keyword} {_shown(now[keyword])}")
            elif keyword not in now:
                yield BreakingChange("", f"no longer has {keyword} {_shown(was[keyword])}")
            else:
                yield BreakingChange(
                    "", f"{keyword} was {_shown(was[keyword])}, now {_shown(now[keyword])}"
                )
        if kind == "object":
            yield from self._of_objects(sent, taken)
        elif kind == "array":
            (first, rest), (taken_first, taken_rest) = items_of(sent), items_of(taken)
            for index in range(max(len(first), len(taken_first))):
                item = first[index] if index < len(first) else rest
                taker = taken_first[index] if index < len(taken_first) else taken_rest
                yield from (each.under(f"[{index}]") for each in self.between(item, taker))
            if number_at(sent, "maxItems", math.inf) > len(first):
                yield from (each.under("[]") for each in self.between(rest, taken_rest))

    def _stricter(self, sent: Schema, taken: Schema) -> Iterator[str]:
        """The keywords by which `taken` refuses some of what `sent` allows."""
        kind = sent["type"]
        if "enum" in taken:
            yield "enum"
        if size := _SIZES.get(kind):
            if number_at(taken, f"min{size}", 0) > number_at(sent, f"min{size}", 0):
                yield f"min{size}"
            if number_at(taken, f"max{size}", math.inf) < number_at(sent, f"max{size}", math.inf):
                yield f"max{size}"
        if kind in ("number", "integer"):
            for side in BOUNDS:
                if (bound := bound_of(taken, side, kind))[:2] < bound_of(sent, side, kind)[:2]:
                    yield bound[2]
            step = number_at(taken, "multipleOf", 0)
            own = number_at(sent, "multipleOf", int(kind == "integer"))
            if step > 0 and (not own or Fraction(str(own)) % Fraction(str(step))):
                yield "multipleOf"
        if kind == "string" and patterns_of(taken) - patterns_of(sent):
            yield "pattern"
        if _is_stricter_format(sent, taken):
            yield "format"
        for keyword in (*_OPAQUE[""], *_OPAQUE.get(kind, ())):
            theirs = _meaning(taken, keyword, self._taken_root)
            if theirs and theirs != _meaning(sent, keyword, self._sent_root):
                yield keyword

    def _of_objects(self, sent: Schema, taken: Schema) -> Iterator[BreakingChange]:
        ours, theirs = properties_of(sent), properties_of(taken)
        old, new = (theirs, ours) if self._is_output else (ours, theirs)
        others, taken_others = others_of(sent), others_of(taken)
        # An argument with no `properties` is a map, whose members mean something. At the top,
        # such a schema is that of a tool with no arguments.
        is_map, takes_map = (
            each is not False
            and (each not in (True, {}) or ("properties" not in node and self._depth > 1))
            for node, each in ((sent, others), (taken, taken_others))
        )
        removed = set() if takes_map and not self._is_output else old.keys() - new.keys()
        yield from (BreakingChange(f".{name}", "was removed") for name in sorted(removed))
        for name in sorted(required_of(taken) - required_of(sent) - removed):
            yield BreakingChange(
                f".{name}", "may now be absent" if self._is_output else "is now required"
            )
        for name in sorted((ours.keys() | theirs.keys()) - removed):
            if (name in ours or is_map) and (name in theirs or takes_map):
                found = self.between(ours.get(name, others), theirs.get(name, taken_others))
                yield from (each.under(f".{name}") for each in found)
        if taken_others is not False:
            yield from (each.under(".*") for each in self.between(others, taken_others))
        elif others is not False and not self._is_output:
            yield BreakingChange("", "no longer takes other members")


def _with_patterns(choice: Schema) -> Schema:
    patterns = sorted(patterns_of(choice))
    return choice | {"pattern": patterns} if len(patterns) > 1 else choice


def _is_stricter_format(sent: Schema, taken: Schema) -> bool:
    own, theirs = sent.get("format"), taken.get("format")
    if sent["type"] == "string":
        return theirs not in (own, None, *_OF_DISPLAY)
    if not (all(sizes := [_SIZED_INTEGER.fullmatch(str(each)) for each in (own, theirs)])):
        return False
    (is_unsigned, bits), (takes_unsigned, taken_bits) = (
        (bool(size[1]), int(size[2]) - (not size[1])) for size in sizes if size
    )
    is_negative = not is_unsigned and bound_of(sent, -1, "integer")[0] > 0
    is_large = bits > taken_bits and bound_of(sent, 1, "integer")[0] >= 2**taken_bits
    return is_large or (is_negative and takes_unsigned)


def _values(choice: Schema, counts: bool) -> list[Any] | None:
    """All that it allows, where those are few. With `counts`, a short range of integers is too."""
    kind = choice["type"]
    values = choice.get("enum", {"null": [None], "boolean": [True, False]}.get(kind))
    if values is None and counts and kind == "integer":
        low, high = -bound_of(choice, -1, kind)[0], bound_of(choice, 1, kind)[0]
        values = range(int(low), int(high) + 1) if high - low < _MOST_COUNTED else None
    plain = {key: value for key, value in choice.items() if key != "enum"}
    return None if values is None else [value for value in values if _takes(plain, value)]


def _takes(choice: Schema, value: Any) -> bool:
    if not common_type(type_of(value), choice["type"]):
        return False
    with suppress(Unjudgeable):
        plain = {key: choice[key] for key in ("type", *_OF_SCALARS) if key in choice}
        return not instance_problems(plain, value, formats=True)
    return value in choice.get("enum", [value])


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


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:80]}…"
