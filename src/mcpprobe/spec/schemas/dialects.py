"""The JSON Schema dialects that can be judged, and the keywords that bind a value in each."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jsonschema_rs

from mcpprobe.spec.schemas.problem import Path, Unjudgeable

# Keywords by what they hold: a subschema or an array of them, a map of them, or plain data.
IN_PLACE = frozenset({"allOf", "anyOf", "oneOf", "not", "if", "then", "else"})
ON_ITEMS = frozenset({"items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"})
ON_MEMBERS = frozenset({"additionalProperties", "unevaluatedProperties", "propertyNames"})
UNEVALUATED = frozenset({"unevaluatedItems", "unevaluatedProperties"})
DEPENDENT = frozenset({"dependencies", "dependentSchemas"})
APPLICATORS = IN_PLACE | ON_ITEMS | ON_MEMBERS
MAPS = DEPENDENT | {"properties", "patternProperties", "$defs", "definitions"}
REFERENCES = frozenset({"$ref", "$dynamicRef", "$recursiveRef"})


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_DRAFT_4 = _words(
    "$ref type enum multipleOf minimum maximum exclusiveMinimum exclusiveMaximum minLength "
    "maxLength pattern items additionalItems minItems maxItems uniqueItems properties required "
    "patternProperties additionalProperties minProperties maxProperties dependencies allOf anyOf "
    "oneOf not"
)
_DRAFT_6 = _DRAFT_4 | _words("const contains propertyNames")
_DRAFT_7 = _DRAFT_6 | _words("if then else")
_DRAFT_2019 = (_DRAFT_7 - {"dependencies"}) | _words(
    "$recursiveRef dependentSchemas dependentRequired minContains maxContains unevaluatedItems "
    "unevaluatedProperties"
)
_DRAFT_2020 = (_DRAFT_2019 - {"$recursiveRef", "additionalItems"}) | {"$dynamicRef", "prefixItems"}

# Every word that a path into a schema may show.
VOCABULARY = (_DRAFT_7 | _DRAFT_2019 | _DRAFT_2020 | MAPS) | _words(
    "$schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment title description "
    "default examples deprecated readOnly writeOnly format contentEncoding contentMediaType "
    "contentSchema"
)


@dataclass(frozen=True)
class Dialect:
    uri: str
    validator: type[jsonschema_rs.Validator]
    keywords: frozenset[str]
    # Up to draft 7, a `$ref` hides the keywords beside it.
    ref_hides: bool = False
    id_keyword: str = "$id"


_OLD = "http://json-schema.org/draft-0{}/schema#"
_NEW = "https://json-schema.org/draft/{}/schema"
DEFAULT = Dialect(_NEW.format("2020-12"), jsonschema_rs.Draft202012Validator, _DRAFT_2020)
_DIALECTS = (
    Dialect(_OLD.format(4), jsonschema_rs.Draft4Validator, _DRAFT_4, True, "id"),
    Dialect(_OLD.format(6), jsonschema_rs.Draft6Validator, _DRAFT_6, True),
    Dialect(_OLD.format(7), jsonschema_rs.Draft7Validator, _DRAFT_7, True),
    Dialect(_NEW.format("2019-09"), jsonschema_rs.Draft201909Validator, _DRAFT_2019),
    DEFAULT,
)
_DECORATION = re.compile(r"^https?://|#\Z")
_BY_NAME = {_DECORATION.sub("", dialect.uri): dialect for dialect in _DIALECTS}


def dialect_of(schema: Any, default: Dialect = DEFAULT) -> Dialect:
    name = schema.get("$schema") if isinstance(schema, dict) else None
    if not isinstance(name, str):
        return default
    if dialect := _BY_NAME.get(_DECORATION.sub("", name)):
        return dialect
    raise Unjudgeable("the schema names a dialect that mcpprobe does not know")


def subschemas(schema: Any, keywords: frozenset[str] = APPLICATORS | MAPS) -> list[Any]:
    """The schemas directly under those of `keywords` that `schema` has."""
    found: list[Any] = []
    for keyword, held in schema.items() if isinstance(schema, dict) else ():
        if keyword not in keywords:
            continue
        if keyword in MAPS:
            found += held.values() if isinstance(held, dict) else ()
        else:
            found += held if isinstance(held, list) else [held]
    return [item for item in found if isinstance(item, dict | bool)]


def walk(schema: Any, path: Path = ()) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The schema and each one inside it, with its path."""
    pending = deque([(path, schema)])
    while pending:
        path, node = pending.popleft()
        if not isinstance(node, dict):
            continue
        yield path, node
        for keyword, held in node.items():
            if keyword in MAPS and isinstance(held, dict):
                pending.extend(((*path, keyword, name), item) for name, item in held.items())
            elif keyword in APPLICATORS and isinstance(held, list):
                pending.extend(((*path, keyword, n), item) for n, item in enumerate(held))
            elif keyword in APPLICATORS:
                pending.append(((*path, keyword), held))


def require_one_dialect(schema: Any, dialect: Dialect) -> None:
    pending = [schema]
    while pending:
        node = pending.pop()
        if dialect_of(node, dialect) is not dialect:
            raise Unjudgeable("the schema mixes dialects")
        pending += subschemas(node)
