"""JSON and YAML as one kind of tree, whose nodes know their place in the text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from mcpprobe.exam.banks.model import BankText, StringStyle
from mcpprobe.wire.limits import JSON_DEPTH

ALIASED_SIZE = 5_000_000
_TOO_DEEP = f"this is nested beyond the limit of {JSON_DEPTH} levels."
_TOKEN = re.compile(
    r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|`(?:[^`\\]++|\\.)*+`"""
    r"""|//[^\r\n]*|/\*.*?\*/|[\[\]{}]|[^\s,:\[\]{}"'`/]+""",
    re.S,
)
_ASSIGNMENT = re.compile(r"^(?:export default|\w[^\r\n=(]{0,200}=)\s*+(?=[\[{])", re.M)
_ESCAPE = re.compile(r"(?:\\u[\da-fA-F]{4})+|\\.", re.S)
_VISIBLE = re.compile(r"\S")
_YAML_PROPERTIES = re.compile(r"(?:[&!]\S*\s*)*")
_YAML_STYLES = {
    '"': StringStyle.YAML_DOUBLE,
    "'": StringStyle.YAML_SINGLE,
    "|": StringStyle.YAML_BLOCK,
    ">": StringStyle.YAML_BLOCK,
}


@dataclass(slots=True)
class Node:
    """A scalar keeps its text: `no` and `1.10` are options here, not a boolean and a number."""

    kind: str  # scalar, list or map
    start: int
    end: int
    text: str = ""
    style: StringStyle = StringStyle.JSON
    bare: bool = False  # a scalar without quotes, or a collection without brackets
    alias: bool = False
    children: list["Node"] = field(default_factory=list)  # of a map: key, value, key, value
    size: int = 1

    @property
    def is_null(self) -> bool:
        return self.kind == "scalar" and self.bare and self.text in ("", "~", "null", "Null")

    def pairs(self) -> Iterator[tuple["Node", "Node"]]:
        return zip(self.children[::2], self.children[1::2], strict=True)


def json_documents(source: BankText) -> list[Node]:
    """One, or one to a line. Comments and trailing commas are taken as JSON5 takes them."""
    decoder, text = json.JSONDecoder(parse_int=str, strict=False), source.text
    starts, at = [], 0
    try:
        while found := _VISIBLE.search(text, at):
            starts.append(found.start())
            at = decoder.raw_decode(text, found.start())[1]
    except json.JSONDecodeError as error:
        if not _is_json5(text):
            raise source.error(
                error.pos, f"this is not valid JSON: {error.msg} (column {error.colno})."
            ) from None
        starts = [0]
    except RecursionError:
        raise source.error(0, _TOO_DEEP) from None
    return [literal_at(source, start) for start in starts]


def script_literals(source: BankText) -> list[Node]:
    """Each list or object that a JavaScript module assigns or exports at its top level."""
    return [literal_at(source, match.end()) for match in _ASSIGNMENT.finditer(source.text)]


def _is_json5(text: str) -> bool:
    import json5

    try:
        json5.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def literal_at(source: BankText, at: int) -> Node:
    """The JSON value, or the JavaScript literal, that begins here."""
    stack = [Node("list", 0, 0)]
    for match in _TOKEN.finditer(source.text, at):
        token, (start, end) = match[0], match.span()
        if token in "]}":
            if len(stack) < 2 or (stack[-1].kind == "map" and len(stack[-1].children) % 2):
                break
            stack.pop().end = end
        elif token in "[{":
            _open(source, stack, Node("list" if token == "[" else "map", start, end))
        elif token[0] != "/":
            bare = token[0] not in "\"'`"
            style = StringStyle.SCRIPT_SINGLE if token[0] == "'" else StringStyle.JSON
            text = token if bare else _ESCAPE.sub(_unescaped, token[1:-1])
            stack[-1].children.append(Node("scalar", start, end, text, style, bare))
        if len(stack) == 1 and stack[0].children:
            return stack[0].children[0]
    raise source.error(at, "this is not a plain list or object of text. Write its values out.")


def _unescaped(match: re.Match[str]) -> str:
    if len(match[0]) == 2 and match[0][1] not in "bfnrt":
        return match[0][1]
    return str(json.loads(f'"{match[0]}"'))


def _open(source: BankText, stack: list[Node], node: Node) -> None:
    if len(stack) > JSON_DEPTH:
        raise source.error(node.start, _TOO_DEEP)
    stack[-1].children.append(node)
    stack.append(node)


def yaml_documents(source: BankText) -> list[Node]:
    try:
        return _compose(source)
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark.index if error.problem_mark else 0
        raise source.error(at, f"this is not valid YAML: {error.problem}.") from None
    except yaml.reader.ReaderError as error:
        at = max(0, source.text.find(chr(error.character)))
        raise source.error(at, "YAML allows no control character. Remove it.") from None


def _compose(source: BankText) -> list[Node]:
    """Builds the tree from parser events, so that aliases are measured and never expanded."""
    stack, aliased = [Node("list", 0, 0)], 0
    anchors: dict[str, Node] = {}
    pending: list[str | None] = []
    events: Iterator[Any] = yaml.parse(source.text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    for event in events:
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.CollectionStartEvent):
            kind = "map" if isinstance(event, yaml.MappingStartEvent) else "list"
            block = not event.flow_style
            _open(source, stack, Node(kind, start, end, style=StringStyle.YAML_PLAIN, bare=block))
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


def _scalar(source: BankText, event: yaml.ScalarEvent, start: int, end: int) -> Node:
    if (event.anchor or event.tag) and (skip := _YAML_PROPERTIES.match(source.text, start, end)):
        start = skip.end()
    style = _YAML_STYLES.get(event.style or "", StringStyle.YAML_PLAIN)
    if style is StringStyle.YAML_BLOCK:
        end = start + len(source.text[start:end].rstrip())
    bare = style is StringStyle.YAML_PLAIN
    return Node("scalar", start, end, event.value, style, bare, size=len(event.value) + 1)
