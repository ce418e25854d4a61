"""Following the `$ref`s that stay within a schema."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from mcpprobe.spec.schemas.dialects import walk

_DEFINITIONS = ("$defs", "definitions")
_MAPS = ("properties", "patternProperties", "dependentSchemas")
_DATA = ("const", "enum", "default", "examples", "example")
_MOST_REFERENCES = 2_000


def resolve(root: Any, reference: Any) -> Any:
    """The subschema that a JSON pointer, an anchor or an `$id` names, or None."""
    if not isinstance(reference, str):
        return None
    if reference != "#" and not reference.startswith("#/"):
        named = (n for _, n in walk(root) if reference in (n.get("$id"), f"#{n.get('$anchor')}"))
        return next(named, None)
    node = root
    for step in unquote(reference).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        try:
            node = node[int(key) if isinstance(node, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
    return node if isinstance(node, dict | bool) else None


def inlined(root: Any, cut: Any, repeats: int = 1, edit: Callable[[Any], Any] = dict) -> Any:
    """With each `$ref` replaced by its target, and `edit` applied to each subschema.

    A recursive target is nested in itself `repeats` times, and then `cut` stands for it.
    """
    left = _MOST_REFERENCES

    def copy(node: Any, trail: tuple[int, ...]) -> Any:
        nonlocal left
        if isinstance(node, list):
            return [copy(item, trail) for item in node]
        if not isinstance(node, dict):
            return node
        trail, own = (*trail, id(node)), {}
        for key, value in node.items():
            if key in _MAPS and isinstance(value, dict):
                own[key] = {name: copy(inner, trail) for name, inner in value.items()}
            elif key not in _DEFINITIONS:
                own[key] = value if key in _DATA else copy(value, trail)
        if (target := resolve(root, own.get("$ref"))) is None:
            return edit(own)
        del own["$ref"]
        left -= 1
        if left < 0 or trail.count(id(target)) >= repeats:
            return cut
        inner = copy(target, trail)
        return edit(inner | own) if isinstance(inner, dict) else inner and edit(own)

    return copy(root, ())
