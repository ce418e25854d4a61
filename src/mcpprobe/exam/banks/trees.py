"""JSON and YAML as one kind of tree, whose nodes know their place in the text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from mcpprobe.exam.banks.model import Style
from mcpprobe.exam.banks.source import Source
from mcpprobe.wire.limits import JSON_DEPTH

ALIASED_SIZE = 5_000_000
_TOO_DEEP = f"this is nested beyond the limit of {JSON_DEPTH} levels."
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|[^\s,:\[\]{}"]+')
_YAML_PROPERTIES = re.compile(r"(?:[&!]\S*\s*)*")
_YAML_STYLES = {
    '"': Style.YAML_DOUBLE,
    "'": Style.YAML_SINGLE,
    "|": Style.YAML_BLOCK,
    ">": Style.YAML_BLOCK,
}


@dataclass(slots=True)
class Node:
    """A scalar keeps its text: `no` and `1.10` are options here, not a boolean and a number."""

    kind: str  # scalar, list or map
    start: int
    end: int
    text: str = ""
    style: Style = Style.JSON
    bare: bool = False  # a scalar without quotes, or a collection without brackets
    alias: bool = False
    children: list["Node"] = field(default_factory=list)  # of a map: key, value, key, value
    size: int = 1

    @property
    def is_null(self) -> bool:
        return self.kind == "scalar" and self.bare and self.text in ("", "~", "null", "Null")

    def pairs(self) -> Iterator[tuple["Node", "Node"]]:
        return zip(self.children[::2], self.children[1::2], strict=True)


def json_tree(source: Source) -> Node:
    try:
        json.loads(source.text, parse_int=str, strict=False)
    except json.JSONDecodeError as error:
        raise source.error(
            error.pos, f"this is not valid JSON: {error.msg} (column {error.colno})."
        ) from None
    except RecursionError:
        raise source.error(0, _TOO_DEEP) from None
    stack = [Node("list", 0, 0)]
    for match in _JSON_TOKEN.finditer(source.text):
        token, (start, end) = match[0], match.span()
        if token in "]}":
            stack.pop().end = end
        elif token in "[{":
            _open(source, stack, Node("list" if token == "[" else "map", start, end))
        else:
            bare = token[0] != '"'
            text = token if bare else token[1:-1]
            if "\\" in text:
                text = json.loads(token, strict=False)
            stack[-1].children.append(Node("scalar", start, end, text, bare=bare))
    return stack[0].children[0]


def _open(source: Source, stack: list[Node], node: Node) -> None:
    if len(stack) > JSON_DEPTH:
        raise source.error(node.start, _TOO_DEEP)
    stack[-1].children.append(node)
    stack.append(node)


def yaml_documents(source: Source) -> list[Node]:
    try:
        return _compose(source)
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark.index if error.problem_mark else 0
        raise source.error(at, f"this is not valid YAML: {error.problem}.") from None
    except yaml.reader.ReaderError as error:
        at = max(0, source.text.find(chr(error.character)))
        raise source.error(at, "YAML allows no control character. Remove it.") from None


def _compose(source: Source) -> list[Node]:
    """From events, so that an alias is weighed but never expanded."""
    stack, aliased = [Node("list", 0, 0)], 0
    anchors: dict[str, Node] = {}
    pending: list[str | None] = []
    events: Iterator[Any] = yaml.parse(source.text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    for event in events:
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.CollectionStartEvent):
            kind = "map" if isinstance(event, yaml.MappingStartEvent) else "list"
            block = not event.flow_style
            _open(source, stack, Node(kind, start, end, style=Style.YAML_PLAIN, bare=block))
            pending.append(event.anchor)
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            node, anchor = stack.pop(), pending.pop()
            node.end = node.children[-1].end if node.bare else end
        elif isinstance(event, yaml.ScalarEvent):
            node, anchor = _scalar(source, event, start, end), event.anchor
            stack[-1].children.append(node)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise source.error(start, f"the alias *{event.anchor} names no finished anchor.")
            node, anchor = replace(anchors[event.anchor], start=start, end=end, alias=True), None
            aliased += node.size
            if aliased > ALIASED_SIZE:
                raise source.error(
                    start,
                    f"the YAML aliases expand beyond the limit of {ALIASED_SIZE:,} characters. "
                    "Write the values out.",
                )
            stack[-1].children.append(node)
        else:
            continue
        stack[-1].size += node.size
        if anchor:
            anchors[anchor] = node
    return stack[0].children


def _scalar(source: Source, event: yaml.ScalarEvent, start: int, end: int) -> Node:
    if (event.anchor or event.tag) and (skip := _YAML_PROPERTIES.match(source.text, start, end)):
        start = skip.end()
    style = _YAML_STYLES.get(event.style or "", Style.YAML_PLAIN)
    if style is Style.YAML_BLOCK:
        end = start + len(source.text[start:end].rstrip())
    bare = style is Style.YAML_PLAIN
    return Node("scalar", start, end, event.value, style, bare, size=len(event.value) + 1)
