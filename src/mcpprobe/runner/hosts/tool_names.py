"""Which of the server's tools each offered tool stands for, whatever the host did to its name."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import Any

from mcpprobe.runner.hosts.model_apis import OfferedTool
from mcpprobe.wire.values import Object, as_object, dig

_HASH = re.compile(r"[_-]+(?:[0-9a-f]{6,}|[0-9a-z]{6,8}|\d+)$")
_SHORTEST_CUT = 40  # no host cuts a name to less
_STEM = 10  # letters at the start of a name that outlast any cut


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
