"""What a host did to each of the server's tools before its model saw them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mcpprobe.evidence.redaction.redactor import ChosenName
from mcpprobe.runner.hosts.model_apis import OfferedTool
from mcpprobe.runner.hosts.tool_names import comes_out_as, common_start, pair_tools
from mcpprobe.wire.values import Object, as_object, dig, same

_MOST_EDITS = 12
_CONSTRAINTS = frozenset(
    {
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
        *("minLength", "maxLength", "pattern", "format", "default", "enum", "const", "type"),
        *("minItems", "maxItems", "uniqueItems", "contains", "items", "prefixItems"),
        *("required", "minProperties", "maxProperties", "additionalProperties", "propertyNames"),
        *("patternProperties", "dependentRequired", "dependentSchemas", "unevaluatedProperties"),
        *("anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
    }
)
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_RESPELLED = {"const": "enum", "oneOf": "anyOf", "anyOf": "oneOf"}
_UNSAID = ("$schema", "$id", "$comment", "title", "x-mcp-header")  # they tell a model nothing


class SchemaEdit(NamedTuple):
    path: str  # to the schema that was edited
    keyword: str  # "" for all of that schema
    change: str  # added, removed, changed, or moved into the description

    @property
    def kind(self) -> str:
        if self.keyword == "description" and self.change != "added":
            return "description-cut"
        is_lost = self.keyword in _CONSTRAINTS and self.change == "removed"
        return "constraints-dropped" if is_lost else "schema-changed"


def tool_facts(listed: Sequence[Object], offered: Mapping[str, OfferedTool]) -> list[Object]:
    """One entry for each listed tool, as a record's facts have it."""
    pairs = pair_tools(listed, offered)
    return [
        _offered(tool, pairs[place], offered[pairs[place]])
        if place in pairs
        else _dropped(tool, {name: listed[other]["name"] for other, name in pairs.items()})
        for place, tool in enumerate(listed)
    ]


def _dropped(tool: Object, owners: Mapping[str, str]) -> Object:
    facts = {"name": ChosenName(tool["name"]), "offered_as": None, "changes": ["dropped"]}
    visibility = dig(tool, "_meta", "ui", "visibility")
    if isinstance(visibility, list) and "model" not in visibility:
        return facts | {"app_only": True}
    for name, owner in owners.items():
        if comes_out_as(tool["name"], name):
            return facts | {"changes": ["dropped", "merged"], "merged_with": ChosenName(owner)}
    return facts


def _offered(tool: Object, name: str, offered: OfferedTool) -> Object:
    changes, more = ["renamed"] * (name != tool["name"]), dict[str, Any]()
    description = str(tool.get("description") or "").strip()
    if description not in offered.description:
        start = offered.description.find(description[:40])
        kept = common_start(description, offered.description[max(start, 0) :])
        changes.append("description-cut")
        more["description"] = {"length": len(description), "kept": kept}
    elif description and description != offered.description.strip():
        changes.append("description-extended")
    if edits := list(schema_edits(tool.get("inputSchema"), offered.schema)):
        changes += sorted({edit.kind for edit in edits} - {*changes})
        # One of each sort comes first, so that a long list loses only repeats.
        firsts = {(edit.keyword, edit.change): edit for edit in reversed(edits)}.values()
        shown = list(dict.fromkeys([*sorted(firsts, key=edits.index), *edits]))
        more["edits"] = [
            {"path": ChosenName(path), "keyword": ChosenName(keyword), "change": change}
            for path, keyword, change in shown[: max(_MOST_EDITS, len(firsts))]
        ]
    named = {"name": ChosenName(tool["name"]), "offered_as": ChosenName(name)}
    return {**named, "changes": changes, **more}


def schema_edits(listed: Any, offered: Any, path: str = "$") -> Iterator[SchemaEdit]:
    if not (isinstance(listed, dict) and isinstance(offered, dict)):
        yield from [SchemaEdit(path, "", "changed")] * (not same(listed, offered))
        return
    gone = listed.keys() - offered.keys() - {*_UNSAID}
    for keyword in dict.fromkeys([*listed, *offered]):
        was, now = listed.get(keyword), offered.get(keyword)
        if keyword in _UNSAID or (keyword in listed and keyword in offered and same(was, now)):
            continue
        if keyword in _BY_NAME:
            yield from _named_edits(as_object(was), as_object(now), f"{path}.{keyword}")
        elif keyword == "required" and _names(was) == _names(now):
            continue
        elif keyword not in offered:
            yield SchemaEdit(path, keyword, _fate(keyword, listed, offered))
        elif keyword not in listed:
            is_moved = keyword == "description" and any(key in str(now) for key in gone)
            yield from [SchemaEdit(path, keyword, "added")] * (not is_moved)
        elif keyword == "description" and str(was).strip() in str(now):
            continue
        elif keyword in _NESTED and isinstance(was, dict) and isinstance(now, dict):
            yield from schema_edits(was, now, f"{path}.{keyword}")
        elif keyword in _NESTED and _are_as_long(was, now):
            for number, pair in enumerate(zip(listed[keyword], offered[keyword], strict=True)):
                yield from schema_edits(*pair, f"{path}.{keyword}[{number}]")
        else:
            yield SchemaEdit(path, keyword, "changed")


def _named_edits(listed: Object, offered: Object, path: str) -> Iterator[SchemaEdit]:
    for name in dict.fromkeys([*listed, *offered]):
        if name in listed and name in offered:
            yield from schema_edits(listed[name], offered[name], f"{path}.{name}")
        else:
            yield SchemaEdit(f"{path}.{name}", "", "added" if name in offered else "removed")


def _fate(keyword: str, listed: Object, offered: Object) -> str:
    if _RESPELLED.get(keyword) in offered.keys() - listed.keys():
        return "changed"
    said, says = (str(schema.get("description", "")) for schema in (listed, offered))
    return "moved" if says.count(keyword) > said.count(keyword) else "removed"


def _names(value: Any) -> Any:
    return sorted(map(str, value)) if isinstance(value, list) else value or []


def _are_as_long(was: Any, now: Any) -> bool:
    return isinstance(was, list) and isinstance(now, list) and len(was) == len(now)
