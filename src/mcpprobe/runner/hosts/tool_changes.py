"""Pairs the tools that a model was offered with the server's, and finds what the host changed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from os.path import commonprefix
from typing import Any, NamedTuple

from mcpprobe.evidence.redaction.redactor import ChosenName
from mcpprobe.runner.hosts.model_apis import OfferedTool
from mcpprobe.wire.values import Object, as_object, dig, same

_HASH = re.compile(r"[_-]+(?:[0-9a-f]{6,}|[0-9a-z]{6,8}|\d+)$")
_SHORTEST_CUT = 40  # no host cuts a name to less
_STEM = 10  # letters at the start of a name that outlast any cut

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


def pair_tools(listed: Sequence[Object], offered: Mapping[str, OfferedTool]) -> dict[int, str]:
    """The offered name of each listed tool that has one, by the tool's place in the list."""
    places: defaultdict[str, list[int]] = defaultdict(list)
    for place, tool in enumerate(listed):
        places[_stem(tool["name"])].append(place)
    candidates = [
        (_likeness(listed[place], name, tool), -place, name)
        for name, tool in offered.items()
        for stem in {_stem(name), _stem(_HASH.sub("", name))}
        for place in places[stem]
        if _may_stand_for(name, listed[place]["name"])
    ]
    pairs: dict[int, str] = {}
    taken: set[str] = set()
    for _, place, name in sorted(candidates, reverse=True):
        if -place not in pairs and name not in taken:
            pairs[-place] = name
            taken.add(name)
    # A name that was changed beyond recognition may still have its own description.
    for name in offered.keys() - taken:
        alike = [
            place
            for place, tool in enumerate(listed)
            if place not in pairs and tool.get("description")
            if tool["description"] == offered[name].description
        ]
        pairs |= {alike[0]: name} if len(alike) == 1 else {}
    return pairs


def _may_stand_for(offered: str, name: str) -> bool:
    """Hosts replace punctuation, cut a long name at its end or in its middle, and add hashes."""
    whole = _letters(name)
    if whole in (_letters(offered), _letters(_HASH.sub("", offered))):
        return True
    return len(name) > _SHORTEST_CUT and _stem(name) == _stem(offered)


def comes_out_as(name: str, offered: str) -> bool:
    """Whether a host that made `offered` of another name would make it of this one too."""
    start, mark, end = offered.partition("...")
    if mark and len(name) > len(offered):
        return _letters(name).startswith(_letters(start)) and _letters(name).endswith(_letters(end))
    forms = (name, re.sub(r"[^\w-]", "_", name, flags=re.ASCII), re.sub(r"[^\w-]", "-", name))
    return any(form[: max(len(offered), _SHORTEST_CUT)] == offered for form in forms)


def common_start(a: str, b: str) -> int:
    return len(commonprefix([a, b]))  # noqa: RUF071 - these are not paths


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _stem(name: str) -> str:
    return _letters(name)[:_STEM]


def _likeness(tool: Object, name: str, offered: OfferedTool) -> tuple[Any, ...]:
    """Where two names come out the same, only the rest tells whose definition the host kept."""
    description = str(tool.get("description") or "").strip()
    parameters = as_object(dig(tool, "inputSchema", "properties")).keys()
    own, other = _letters(tool["name"]), _letters(name)
    return (
        description[:500] in offered.description,
        own == other,
        common_start(own, other) + common_start(own[::-1], other[::-1]),
        -len(parameters ^ as_object(dig(offered.schema, "properties")).keys()),
        description == offered.description,
        tool["name"] == name,
    )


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
