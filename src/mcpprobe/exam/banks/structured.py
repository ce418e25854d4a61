"""Questions in a JSON or YAML tree."""

from collections.abc import Iterator

from mcpprobe.exam.banks import names
from mcpprobe.exam.banks.keys import Entry, Key
from mcpprobe.exam.banks.model import Slot, Style, one_line
from mcpprobe.exam.banks.source import Source
from mcpprobe.exam.banks.trees import Node

_OPTION_TEXT = ("text", "option", "choice", "answer", "content", "value", "label")
_OPTION_MARK = ("correct", "iscorrect")
_READ = {*names.ID, *names.STEM, *names.OPTIONS, *names.KEY, *names.RATIONALE}

Fields = dict[str, Node]


def tree_entries(source: Source, documents: list[Node]) -> list[Entry]:
    found = [node for document in documents for node in _questions(source, document)]
    used = {name for node in found for name in _fields(source, node)}
    usual = "explanation" if found and found[0].style is Style.JSON else "rationale"
    rationale_name = next((name for name in names.RATIONALE if name in used), usual)
    return [_entry(source, node, rationale_name) for node in found]


def _fields(source: Source, node: Node) -> Fields:
    own: Fields = {}
    merged: Fields = {}
    for key, value in node.pairs():
        name = names.plain(key.text)
        if key.text == "<<":
            for parent in value.children if value.kind == "list" else [value]:
                if parent.kind == "map":
                    merged = _fields(source, parent) | merged
        elif name in own and name in _READ:
            raise source.error(
                key.start, f"`{key.text}` appears twice in one question. Remove one, or split it."
            )
        else:
            own[name] = value
    return merged | own


def _first(fields: Fields, wanted: tuple[str, ...], other_than: str = "") -> str:
    """The name of the field to read: one that is filled in, if there is a choice."""
    present = [name for name in wanted if name in fields and name != other_than]
    filled = [name for name in present if fields[name].children or _text(fields[name])]
    return next(iter(filled or present), "")


def _text(node: Node | None) -> str:
    return "" if node is None or node.is_null else one_line(node.text)


def _is_question(source: Source, node: Node) -> bool:
    if node.kind != "map":
        return False
    fields = _fields(source, node)
    if "questions" in fields:
        return False
    signs = [bool(_first(fields, group)) for group in (names.STEM, names.OPTIONS, names.KEY)]
    return signs[0] and (signs[1] or signs[2])


def _questions(source: Source, node: Node, listed: bool = False) -> Iterator[Node]:
    """At any depth. Whatever stands in a list of questions has to be one."""
    if _is_question(source, node):
        yield node
    elif node.kind == "map":
        for key, value in node.pairs():
            yield from _questions(source, value, names.plain(key.text) == "questions")
    elif node.kind == "list":
        listed = listed or any(_is_question(source, child) for child in node.children)
        for child in node.children:
            inner = list(_questions(source, child))
            if inner or not listed or child.is_null:
                yield from inner
            elif child.kind == "map":
                yield child
            else:
                raise source.error(
                    child.start, "this entry is not a question with its options and key."
                )


def _entry(source: Source, node: Node, rationale_name: str) -> Entry:
    fields = _fields(source, node)
    options_name = _first(fields, names.OPTIONS)
    key_name = _first(fields, names.KEY, other_than=options_name)
    if options_name and fields[options_name].kind != "scalar":
        labelled, marked = _options(source, fields[options_name])
    else:
        spread = {names.option_label(name): value for name, value in fields.items()}
        labelled = [(k, _text(v)) for k, v in spread.items() if k and _text(v)]
        marked = ()
    labels = [label.casefold() for label, _ in labelled]
    keys = []
    for key in _scalars(source, fields.get(key_name), "key"):
        text = one_line(key.text)
        if text.casefold() in labels:
            index = labels.index(text.casefold())
            text = f"{chr(ord('A') + index)}) {labelled[index][1]}"
        if text:
            keys.append(Key(text, key.start, quoted=not key.bare))
    rationale = fields.get(_first(fields, names.RATIONALE))
    tags = fields.get(_first(fields, names.LABELS))
    return Entry(
        id=_text(fields.get(_first(fields, names.ID))),
        start=node.start,
        end=node.end,
        stem=_text(fields.get(_first(fields, names.STEM))),
        options=[text for _, text in labelled],
        keys=keys,
        rationale=" ".join(_text(leaf) for leaf in _leaves(rationale)),
        slot=_slot(source, rationale) if rationale else _new_field(source, node, rationale_name),
        marked=marked,
        base=_base(key_name, node),
        heading=" ".join(f"[{tag.text}]" for tag in _leaves(tags)),
    )


def _base(key_name: str, question: Node) -> int | None:
    """`correct` counts from 0 in the lesson and assessment formats, which are JSON."""
    if key_name in names.ZERO_BASED or (key_name == "correct" and question.style is Style.JSON):
        return 0
    return 1 if key_name in names.ONE_BASED else None


def _leaves(node: Node | None) -> list[Node]:
    if node is None or node.kind == "scalar":
        return [node] if node else []
    values = node.children if node.kind == "list" else node.children[1::2]
    return [leaf for value in values for leaf in _leaves(value)]


def _scalars(source: Source, node: Node | None, what: str) -> list[Node]:
    if node is None or node.is_null:
        return []
    found = node.children if node.kind == "list" else [node]
    if any(item.kind != "scalar" for item in found):
        raise source.error(node.start, f"the {what} is not text or a number. Put it in quotes.")
    return found


def _options(source: Source, node: Node) -> tuple[list[tuple[str, str]], tuple[int, ...]]:
    """Each option's own label and text, and the positions of those marked as correct."""
    if node.kind == "map":
        given = [(key.text, value) for key, value in node.pairs()]
    else:
        given = [("", child) for child in node.children]
    options, marked = [], []
    for index, (label, option) in enumerate(given):
        if option.kind != "scalar":
            fields = _fields(source, option) if option.kind == "map" else {}
            if not (name := _first(fields, _OPTION_TEXT)):
                raise source.error(option.start, "this option is not text. Put it in quotes.")
            if _text(fields.get(_first(fields, _OPTION_MARK))).lower() in ("true", "yes", "1"):
                marked.append(index)
            label = label or _text(fields.get(_first(fields, ("id", "key", "label"), name)))
            option = fields[name]
        options.append((label, one_line(option.text)))
    return options, tuple(marked)


def _slot(source: Source, node: Node) -> Slot | None:
    if node.kind != "scalar" or node.alias:
        return None
    if node.is_null:
        style = Style.JSON if node.style is Style.JSON else Style.YAML_DOUBLE
        gap = " " if node.start == node.end and source.text[node.start - 1] != " " else ""
        return Slot(style, node.start, node.end, f'{gap}"', '"')
    if node.style is Style.YAML_BLOCK:
        header_end = source.line_end(node.start)
        if node.text.strip():
            return Slot(node.style, header_end, node.end)
        indent = " " * (node.start - source.line_start(node.start))
        return Slot(node.style, header_end, header_end, source.newline(header_end) + indent)
    if node.bare:
        return Slot(node.style, node.start, node.end) if node.style is not Style.JSON else None
    return Slot(node.style, node.start + 1, node.end - 1)


def _new_field(source: Source, node: Node, name: str) -> Slot | None:
    """After the question's last field, and laid out like it."""
    if node.alias:
        return None
    key, value = node.children[-2:]
    lead, newline = source.text[source.line_start(key.start) : key.start], source.newline(value.end)
    if node.bare:
        at = source.line_end(value.end)
        return Slot(Style.YAML_DOUBLE, at, at, f'{newline}{" " * len(lead)}{name}: "', '"')
    gap = " " if lead.strip() else newline + lead
    if node.style is Style.JSON:
        return Slot(Style.JSON, value.end, value.end, f',{gap}"{name}": "', '"')
    return Slot(Style.YAML_DOUBLE, value.end, value.end, f',{gap}{name}: "', '"')
