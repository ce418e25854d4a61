"""Rewrites a server's schema with only local `$ref`s, so the validator never sees its URLs."""

from heapq import nlargest
from typing import Any
from urllib.parse import unquote, urljoin

from mcpprobe.spec.schemas.dialects import (
    APPLICATORS,
    MAPS,
    REFERENCES,
    UNEVALUATED,
    Dialect,
    subschemas,
)
from mcpprobe.spec.schemas.problem import Unjudgeable

MAX_SUBSCHEMAS = 10_000
# The library compiles by recursion on the native stack, some 3 KB a level, and follows several
# references in one descent. The depths of that many definitions together must fit in 1 MiB.
MAX_COMPILED_DEPTH = 200
_REFERENCES_PER_DESCENT = 10

_PREFIX = "#/definitions/"
_NO_BASE = "https://schema.invalid/root"
_UNRESOLVED = "the schema has a $ref that does not resolve within it, and none is ever fetched"
_TOO_LARGE = "the schema is too large to evaluate"


class Unresolved(Unjudgeable):
    def __init__(self, reference: str) -> None:
        super().__init__(_UNRESOLVED)
        self.reference = reference


class Flattened:
    """Only keywords that bind a value remain, and each `$ref` names an entry of `definitions`."""

    def __init__(self, source: Any, dialect: Dialect) -> None:
        self._dialect = dialect
        self._named: dict[tuple[str, str], list[Any]] = {}
        self._bases: dict[int, str] = {}
        self._index(source, _NO_BASE, root=True)
        self._resources = len({base for base, _ in self._named})
        self._targets: list[tuple[Any, str]] = []
        self._numbers: dict[int, int] = {}
        self.nodes: list[dict[str, Any]] = []
        self.root = self._refer(source, _NO_BASE)
        self._definitions: dict[str, Any] = {}
        for number, (target, base) in enumerate(self._targets):  # grows as it is read
            self._definitions[str(number)] = self._copy(target, base)
        depths = nlargest(_REFERENCES_PER_DESCENT, map(_depth, self._definitions.values()))
        if sum(depths) > MAX_COMPILED_DEPTH:
            raise Unjudgeable(_TOO_LARGE)
        self.schema = {**self.root, "definitions": self._definitions}

    def target(self, node: dict[str, Any]) -> Any:
        return self._definitions[node["$ref"].removeprefix(_PREFIX)]

    def _index(self, node: Any, base: str, *, root: bool = False) -> None:
        if not isinstance(node, dict):
            return
        names = [node.get("$anchor"), node.get("$dynamicAnchor")]
        own = node.get(self._dialect.id_keyword)
        if isinstance(own, str) and (root or not self._hidden(node)):
            address, _, anchor = own.partition("#")
            names.append(anchor or None)
            root, base = root or bool(address), _join(base, address)
        for name in {name for name in [*names, "" if root else None] if isinstance(name, str)}:
            self._named.setdefault((base, name), []).append(node)
        self._bases[id(node)] = base
        for child in subschemas(node):
            self._index(child, base)

    def _hidden(self, node: dict[str, Any]) -> bool:
        return self._dialect.ref_hides and "$ref" in node

    def _copy(self, node: Any, base: str) -> Any:
        if isinstance(node, list):
            return [self._copy(item, base) for item in node]
        if not isinstance(node, dict):
            return node
        base = self._bases.get(id(node), base)
        copy: dict[str, Any] = {}
        self.nodes.append(copy)
        if len(self.nodes) > MAX_SUBSCHEMAS:
            raise Unjudgeable(_TOO_LARGE)
        for keyword in ["$ref"] if self._hidden(node) else node:
            held = node[keyword]
            if keyword not in self._dialect.keywords:
                continue
            if keyword in REFERENCES:
                if "$ref" in copy or (keyword != "$ref" and self._resources > 1):
                    raise Unjudgeable("the schema has a dynamic reference with several meanings")
                copy |= self._resolve(held, base)
            elif keyword in MAPS and isinstance(held, dict):
                copy[keyword] = {name: self._copy(item, base) for name, item in held.items()}
            else:
                copy[keyword] = self._copy(held, base) if keyword in APPLICATORS else held
        return copy

    def _resolve(self, reference: Any, base: str) -> dict[str, str]:
        if not isinstance(reference, str):
            raise Unjudgeable(_UNRESOLVED)
        address, _, fragment = reference.partition("#")
        base, fragment = _join(base, address), unquote(fragment)
        anchor, *steps = fragment.split("/")
        found = self._named.get((base, anchor), [])
        if len(found) != 1 or (anchor and steps):
            raise Unresolved(reference)
        node = found[0]
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            try:
                node = node[int(key) if isinstance(node, list) and key.isdigit() else key]
            except (LookupError, TypeError, ValueError):
                raise Unresolved(reference) from None
            base = self._bases.get(id(node), base)
        if not isinstance(node, dict | bool):
            raise Unresolved(reference)
        return self._refer(node, base)

    def _refer(self, node: Any, base: str) -> dict[str, str]:
        if id(node) not in self._numbers:
            self._numbers[id(node)] = len(self._targets)
            self._targets.append((node, base))
        return {"$ref": f"{_PREFIX}{self._numbers[id(node)]}"}


def _join(base: str, address: str) -> str:
    if len(address) + len(base) > 4096:
        raise Unjudgeable(_TOO_LARGE)
    try:
        return urljoin(base, address) if address else base
    except ValueError:
        raise Unjudgeable(_UNRESOLVED) from None


def _depth(node: Any) -> int:
    level = 4 if isinstance(node, dict) and UNEVALUATED & node.keys() else 1
    return level + max(map(_depth, subschemas(node)), default=0)
