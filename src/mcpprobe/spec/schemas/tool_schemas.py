"""Checks of a server's own JSON Schemas, and of values against them. Nothing is ever fetched.

They use jsonschema-rs for its speed: a server may list a thousand tools at each revision.
"""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

import jsonschema_rs
from jsonschema_rs import ValidationError

from mcpprobe.spec.schemas.cost import evaluation_cost, require_few_wide_integers, size_of
from mcpprobe.spec.schemas.dialects import (
    MAPS,
    VOCABULARY,
    Dialect,
    dialect_of,
    require_one_dialect,
    walk,
)
from mcpprobe.spec.schemas.flatten import Flattened, Unresolved
from mcpprobe.spec.schemas.problem import (
    MAX_PROBLEMS,
    MISSING,
    Path,
    Problem,
    Unjudgeable,
    wrong_type,
)
from mcpprobe.spec.schemas.standins import everything_in, portable

# The library builds every error, each with a copy of its value, before it yields the first.
# Beyond these, a misfit is reported without its place.
_MAX_EXPLAINED_SIZE = 50_000
_MAX_EXPLAINED_COST = 10_000_000

_INVALID = "the schema is not valid in its dialect"
_SURROGATE = re.compile("[\ud800-\udfff]")
# Outside RFC 6570's `ucschar` and `iprivate`, which the library does not check.
_NO_LITERAL = re.compile(
    "[\x80-\x9f\ud800-\udfff\ufdd0-\ufdef\ufff0-\uffff\U000e0000-\U000e0fff"
    + "".join(chr(plane << 16 | end) for plane in range(1, 17) for end in (0xFFFE, 0xFFFF))
    + "]"
)
_FAULTS = {
    "falseSchema": "is not allowed",
    "oneOfNotValid": "fails oneOf",
    "oneOfMultipleValid": "fails oneOf",
}


def schema_problem(schema: Any) -> str | None:
    problem = metaschema_problem(schema)
    return str(problem) if problem else None


def metaschema_problem(schema: Any) -> Problem | None:
    """What the metaschema of the schema's dialect finds wrong with it, or None."""
    with _contained():
        dialect, held = dialect_of(schema), portable(schema)
        require_few_wide_integers(held)
        if _metaschema(dialect).is_valid(held):
            return None
        require_one_dialect(schema, dialect)
        if size_of(held) <= _MAX_EXPLAINED_SIZE:
            try:
                _metaschema(dialect).validate(held)
            except ValidationError as error:
                return _describe(_deepest(error), schema)
        return Problem(fault="does not fit the metaschema")


def instance_problems(schema: Any, value: Any, formats: bool = False) -> list[Problem]:
    """Where `value` breaks `schema`. Every key is the server's choice, so each prints as `*`."""
    if schema_problem(schema):
        raise Unjudgeable(_INVALID)
    with _contained():
        dialect, held = dialect_of(schema), portable(value)
        require_one_dialect(schema, dialect)
        kept = replace(dialect, keywords=dialect.keywords | {"format"}) if formats else dialect
        flat = Flattened(portable(schema), kept)
        # A `$ref` can lead into a member that the metaschema did not look at.
        if not _metaschema(dialect).is_valid(flat.schema):
            raise Unjudgeable(_INVALID)
        used = {keyword for node in flat.nodes for keyword in node}
        if "uniqueItems" in used:
            require_few_wide_integers(held)
        cost = evaluation_cost(flat, held)
        validator = _compile(flat, dialect, formats)
        if validator.is_valid(held):
            return []
        _require_exact(schema, value, used)
        if cost * _most_required(flat) > _MAX_EXPLAINED_COST:
            return [Problem(fault="does not fit the schema")]
        errors = islice(validator.iter_errors(held), MAX_PROBLEMS)
        return list(dict.fromkeys(_problem(error, value) for error in errors))


def format_problems(schema: Any, value: Any) -> list[Problem]:
    """Where a value that is otherwise valid lacks the `format` that the schema names."""
    if instance_problems(schema, value):
        raise Unjudgeable("the value does not fit the schema")
    return instance_problems(schema, value, formats=True)


def dangling_references(schema: Any) -> list[tuple[Path, str]]:
    """Each place that has the first `$ref` which points to nothing within the schema."""
    references = [(path, node["$ref"]) for path, node in walk(schema) if "$ref" in node]
    try:
        with _contained():
            if references:
                Flattened(schema, dialect_of(schema))
    except Unresolved as error:
        is_metaschema = "://json-schema.org/" in error.reference  # validators carry those
        return [pair for pair in references if pair[1] == error.reference and not is_metaschema]
    except Unjudgeable:
        pass
    return []


def is_uri(text: Any) -> bool:
    """Whether `text` is a URI with a scheme, by RFC 3986."""
    return isinstance(text, str) and text.isascii() and _format("uri").is_valid(text)


def is_uri_template(text: Any) -> bool:
    """Whether `text` is a URI template, by RFC 6570."""
    if not isinstance(text, str) or _NO_LITERAL.search(text):
        return False
    return _format("uri-template").is_valid(text)


@contextmanager
def _contained() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise Unjudgeable("the schema or the value is nested too deeply") from None
    except (ValueError, RuntimeError, jsonschema_rs.ReferencingError):
        # A panic inside the library arrives as a RuntimeError.
        raise Unjudgeable("the validator cannot take the schema or the value") from None


@cache
def _format(name: str) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for({"format": name}, validate_formats=True, offline=True)


@cache
def _metaschema(dialect: Dialect) -> jsonschema_rs.Validator:
    # The library carries the metaschemas. Its own `meta` asserts `format` in the older drafts.
    return dialect.validator({"$ref": dialect.uri}, validate_formats=False, offline=True)


def _compile(flat: Flattened, dialect: Dialect, formats: bool) -> jsonschema_rs.Validator:
    linear = jsonschema_rs.RegexOptions()
    try:
        return dialect.validator(
            flat.schema, validate_formats=formats, offline=True, pattern_options=linear
        )
    except ValidationError as error:
        if error.kind.name in ("format", "propertyNames"):
            raise Unjudgeable("the schema has a pattern that cannot run in linear time") from None
        raise


def _most_required(flat: Flattened) -> int:
    """The most errors that one visit can add for missing members, in tens."""
    keywords = ("required", "dependentRequired", "dependencies")
    lists = ([node.get(keyword) for keyword in keywords] for node in flat.nodes)
    return 1 + max((sum(1 for _ in everything_in(held)) for held in lists), default=0) // 10


def _require_exact(schema: Any, value: Any, used: set[str]) -> None:
    """Refuses a misfit that may be the doing of a stand-in."""
    ours, theirs = list(everything_in(schema)), list(everything_in(value))
    if used & {"pattern", "patternProperties"} and any(
        isinstance(item, str) and _SURROGATE.search(item) for item in ours + theirs
    ):
        raise Unjudgeable("a pattern cannot be matched against a lone surrogate")
    if any(isinstance(item, float) and math.isinf(item) for item in ours + theirs) and (
        used & {"multipleOf", "uniqueItems"} or (_has_vast(ours) and _has_vast(theirs))
    ):
        raise Unjudgeable("a number is too large to compare exactly")


def _has_vast(items: list[Any]) -> bool:
    return any(isinstance(item, int | float) and abs(item) > 1e308 for item in items)


def _deepest(error: ValidationError) -> ValidationError:
    """The metaschemas' choices hide the real fault: follow the one that gets furthest."""
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.AnyOf):
        inner = (_deepest(choice[0]) for choice in error.kind.context if choice)
        return max([error, *inner], key=lambda found: len(found.instance_path))
    return error


def _describe(error: ValidationError, schema: Any) -> Problem:
    path, value = _locate(error, schema)
    where, in_map = "$", False
    for step in path:
        keyword = not in_map and step in VOCABULARY
        where += f"[{step}]" if isinstance(step, int) else f".{step}" if keyword else ".*"
        in_map = keyword and (step in MAPS or step in ("dependentRequired", "$vocabulary"))
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Type):
        return Problem(path, where, wrong_type(value, error.kind.types))
    return Problem(path, where, "has a value that the dialect does not allow")


def _problem(error: ValidationError, value: Any) -> Problem:
    path, part = _locate(error, value)
    kind = error.kind
    if isinstance(kind, jsonschema_rs.ValidationErrorKind.Required):
        problem = MISSING.under(kind.property, chosen=True)
    elif isinstance(kind, jsonschema_rs.ValidationErrorKind.Type):
        problem = Problem(fault=wrong_type(part, kind.types))
    elif isinstance(kind, jsonschema_rs.ValidationErrorKind.Format):
        problem = Problem(fault=f"is not a valid {kind.format}")  # it checks only formats it knows
    else:
        problem = Problem(fault=_FAULTS.get(kind.name, f"fails {kind.name}"))
    for step in reversed(path):
        problem = problem.under(step, chosen=True)
    return problem


def _locate(error: ValidationError, value: Any) -> tuple[Path, Any]:
    """The real path and value: the library drops empty keys, and reads digits as an index."""
    path: list[str | int] = []
    steps = list(error.instance_path)
    while isinstance(value, dict | list):
        key = _key(value, steps[0]) if steps else None
        if key is not None:
            del steps[0]
        elif (
            isinstance(value, dict) and "" in value and (steps or portable(value) != error.instance)
        ):
            key = ""
        else:
            break
        path.append(key)
        value = value[key]
    return tuple(path), value


def _key(value: dict[str, Any] | list[Any], step: str | int) -> Any:
    if isinstance(value, list):
        return step if isinstance(step, int) and step < len(value) else None
    if str(step) in value:
        return str(step)
    if isinstance(step, int):
        return next((key for key in value if re.fullmatch(rf"\+?0*{step}", key)), None)
    return next((key for key in value if not key.isascii() and portable(key) == step), None)
