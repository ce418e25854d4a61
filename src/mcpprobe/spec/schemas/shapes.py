"""Builders for JSON Schemas that differ by revision, and the reasons why a value fails one."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import jsonschema_rs

from mcpprobe.spec.schemas.problem import MAX_PROBLEMS, MISSING, Problem, either, wrong_type
from mcpprobe.spec.schemas.standins import portable


class RevisionSchema:
    """One revision's schema for one value. Its subschemas are of this class too."""

    def __init__(self, **keywords: Any) -> None:
        self.keywords = keywords

    @cached_property
    def fits(self) -> Callable[[Any], bool]:
        schema = json.dumps(self, default=lambda rule: rule.keywords)
        return jsonschema_rs.Draft202012Validator(schema, offline=True).is_valid

    def problems(self, value: Any) -> list[Problem]:
        return list(islice(self._explain(value, portable(value)), MAX_PROBLEMS))

    def _explain(self, value: Any, held: Any) -> Iterator[Problem]:
        """`held` is `value` as the library can hold it.

        The library gives every verdict, but not the list of errors: it builds all of them before
        yielding one, and its paths drop empty keys and turn keys of digits into indexes.
        """
        if self.fits(held):
            return
        rule = self.keywords
        if "anyOf" in rule:
            tries = [list(islice(r._explain(value, held), MAX_PROBLEMS)) for r in rule["anyOf"]]
            yield from min(tries, key=lambda found: sum(p.fault == MISSING.fault for p in found))
        elif "allOf" in rule:
            for part in rule["allOf"]:
                yield from part._explain(value, held)
        elif "if" in rule:
            yield from rule["then" if rule["if"].fits(held) else "else"]._explain(value, held)
        elif "enum" in rule:
            yield Problem(fault=f"is not {either(map(json.dumps, rule['enum']))}")
        elif isinstance(value, dict) and "object" in rule["type"]:
            yield from (MISSING.under(n) for n in rule.get("required", ()) if n not in value)
            named = rule.get("properties", {})
            for key, held_item in zip(value, held.values(), strict=False):
                if member := named.get(key, rule.get("additionalProperties")):
                    for problem in member._explain(value[key], held_item):
                        yield problem.under(key, chosen=key not in named)
        elif isinstance(value, list) and "array" in rule["type"]:
            if len(value) > rule.get("maxItems", len(value)):
                yield Problem(fault=f"has more than {rule['maxItems']} items")
            for index, item in enumerate(value):
                yield from (p.under(index) for p in rule["items"]._explain(item, held[index]))
        elif type(held) in (int, float) and held < rule.get("minimum", held):
            yield Problem(fault=f"is less than {rule['minimum']}")
        elif type(held) in (int, float) and held > rule.get("maximum", held):
            yield Problem(fault=f"is more than {rule['maximum']}")
        else:
            yield Problem(fault=wrong_type(value, rule["type"]))


# A revision's rule, or None in a revision that lacks the member or the message.
Shape = Callable[[str], RevisionSchema | None]
# A name that ends in "?" is optional.
Members = Mapping[str, Shape]


def since(first: str, shape: Shape, before: Shape | None = None) -> Shape:
    """A shape that appears in revision `first`, in place of `before` if that is given."""
    return lambda revision: shape(revision) if revision >= first else before and before(revision)


def gone(first: str, shape: Shape) -> Shape:
    """A shape that revision `first` removes."""
    return lambda revision: shape(revision) if revision < first else None


def plain(*types: str, **limits: int) -> Shape:
    rule = RevisionSchema(type=types, **limits)
    return lambda _: rule


def one_of(*values: str) -> Shape:
    rule = RevisionSchema(enum=values)
    return lambda _: rule


def anything(_: str) -> RevisionSchema:
    return RevisionSchema()


def array(item: Shape, **limits: int) -> Shape:
    return lambda revision: RevisionSchema(type=["array"], items=item(revision), **limits)


def mapping(item: Shape) -> Shape:
    """An object whose keys the server chooses."""
    return lambda revision: RevisionSchema(type=["object"], additionalProperties=item(revision))


def obj(members: Members) -> Shape:
    def build(revision: str) -> RevisionSchema:
        rules = _present(members, revision)
        return RevisionSchema(
            type=["object"],
            properties={name.removesuffix("?"): rule for name, rule in rules.items()},
            required=[name for name in rules if not name.endswith("?")],
        )

    return build


def any_of(*shapes: Shape) -> Shape:
    """Choices with no tag. The one with the fewest members missing explains a misfit."""
    return lambda revision: RevisionSchema(
        anyOf=[rule for shape in shapes if (rule := shape(revision))]
    )


def one_or_many(item: Shape) -> Shape:
    return lambda revision: _when(
        RevisionSchema(type=["array"]), array(item)(revision), item(revision)
    )


def both(first: Shape, second: Shape) -> Shape:
    return lambda revision: RevisionSchema(allOf=[first(revision), second(revision)])


def tagged(tag: str, choices: Members, *, default: str | None = None) -> Shape:
    """An object whose member `tag` says which shape it has; `default` stands for an absent tag."""

    def build(revision: str) -> RevisionSchema | None:
        rules = _present(choices, revision)
        rule = obj({tag: one_of(*rules)})(revision)
        for name, choice in rules.items():
            test = obj({f"{tag}?" if name == default else tag: one_of(name)})
            rule = _when(test(revision), choice, rule)
        return rule

    return build


def _when(
    test: RevisionSchema | None, then: RevisionSchema | None, otherwise: RevisionSchema | None
) -> RevisionSchema:
    return RevisionSchema(**{"if": test, "then": then, "else": otherwise})


def _present(shapes: Members, revision: str) -> dict[str, RevisionSchema]:
    return {name: rule for name, shape in shapes.items() if (rule := shape(revision))}
