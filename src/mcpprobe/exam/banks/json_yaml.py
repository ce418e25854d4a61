"""Questions in a JSON or YAML tree."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks import field_names as names
from mcpprobe.exam.banks.keys import Key, Part, RawQuestion, joined, keys_feedback, keys_of
from mcpprobe.exam.banks.model import (
    NOTHING_TO_CITE,
    BankText,
    Slot,
    StringStyle,
    Unreadable,
    one_line,
)
from mcpprobe.exam.banks.syntax_tree import Node

_OPTION_TEXT = (
    "text",
    "option",
    "choice",
    "answer",
    "content",
    "value",
    "label",
    "answertext",
    "optiontext",
    "body",
    "t",
)
_OPTION_MARK = ("correct", "iscorrect", "isanswer", "right", "isright")
_TRUE = ("true", "yes", "1")
_READ = {*names.ID, *names.STEM, *names.OPTIONS, *names.KEY, *names.RATIONALE}
_LANGUAGE = re.compile(
    "(en|ar|cs|da|de|es|fi|fr|he|hi|it|ja|ko|nl|pl|pt|ro|ru|sv|th|tr|uk|vi|zh)(?:[-_][a-z]+)?", re.I
)
_IN_ENGLISH = re.compile(r"(.+?)(?:[_-](?:en|EN)|En)")

Fields = dict[str, Node]


def tree_entries(source: BankText, documents: list[Node]) -> list[RawQuestion]:
    found = [each for document in documents for each in _questions(source, document)]
    for part, paths in source.options.fields.items():
        for path in paths:
            if not any(_at(node, path) for node, _ in found):
                raise UsageError(
                    f"{source.path}: no question was found with --field {part}={path}. Check the "
                    "name, and name the stem, the options and the key if they are unusual too."
                )
    used = {name for node, _ in found for name in _fields(node)}
    usual = "explanation" if found and found[0][0].style is StringStyle.JSON else "rationale"
    named = source.options.fields.get("rationale", ())
    name = next(iter(named or [n for n in (*names.RATIONALE, "x") if n in used]), usual)
    entries = []
    for node, scenario in found:
        try:
            entries.append(_entry(source, node, scenario, name))
        except Unreadable as problem:
            id_ = _text(next(iter(_part(source, node, "id")), None))
            entries.append(RawQuestion(id_, node.start, node.end, problem=problem))
    return entries


def _fields(node: Node) -> Fields:
    own: Fields = {}
    merged: Fields = {}
    for key, value in node.pairs() if node.kind == "map" else ():
        if key.text == "<<":
            for parent in value.children if value.kind == "list" else [value]:
                merged = _fields(parent) | merged
        else:
            own[names.plain(key.text)] = value
            if key.text == "en":  # a translation of several fields at once
                merged |= _fields(value)
            if english := _IN_ENGLISH.fullmatch(key.text):
                merged[names.plain(english[1])] = value
    return merged | own


def _in_one_language(node: Node) -> Node:
    """English, or else the first."""
    if node.kind != "map" or not node.children:
        return node
    languages = [_LANGUAGE.fullmatch(key.text) for key in node.children[::2]]
    english = [at for at, code in enumerate(languages) if code and code[1].lower() == "en"]
    if all(languages) or (english and all(len(key.text) == 2 for key in node.children[::2])):
        return node.children[2 * next(iter(english), 0) + 1]
    return node


def _first(fields: Fields, wanted: tuple[str, ...], other_than: Node | None = None) -> str:
    """The name of the field to read: one that is filled in, if there is a choice."""
    present = [name for name in wanted if name in fields and fields[name] is not other_than]
    filled = [name for name in present if fields[name].children or _text(fields[name])]
    return next(iter(filled or present), "")


def _at(node: Node, path: str) -> Node | None:
    """What `a.b` names. Through a list, it is that field of each member."""
    if not path:
        return node
    if node.kind == "list":
        found = [_at(child, path) for child in node.children]
        absent = Node("scalar", node.start, node.start, bare=True, alias=True)
        return replace(node, children=[each or absent for each in found]) if any(found) else None
    name, _, rest = path.partition(".")
    field = _fields(node).get(names.plain(name))
    return field and _at(field, rest)


def _part(source: BankText, node: Node, part: str, fields: Fields | None = None) -> list[Node]:
    """The fields that the user names for a part, or else the usual one."""
    if paths := source.options.fields.get(part):
        return [found for path in paths if (found := _at(node, path))]
    fields, options = fields or _fields(node), None
    short: tuple[str, ...] = names.SHORT.get(part, ())
    if part == "options":
        short = tuple(n for n in short if n in fields and _in_one_language(fields[n]).children)
    elif short:
        options = next(iter(_part(source, node, "options", fields)), None)
        short = short if options else ()
    name = _first(fields, names.BY_PART[part], options) or _first(fields, short, options)
    return [fields[name]] if name else []


def _text(node: Node | None) -> str:
    if node and node.kind != "scalar":
        return one_line(" ".join(map(_text, _leaves(node))))
    return "" if node is None or node.is_null else one_line(node.text)


def _leaves(node: Node) -> list[Node]:
    node = _in_one_language(node)
    if node.kind == "scalar":
        return [node]
    values = node.children if node.kind == "list" else node.children[1::2]
    return [leaf for value in values for leaf in _leaves(value)]


def _is_question(source: BankText, node: Node) -> bool:
    fields = _fields(node)
    if not fields or "questions" in fields or not (stem := _part(source, node, "stem", fields)):
        return False
    if any(_is_question(source, inner) for each in stem for inner in (each, *each.children)):
        return False
    is_option = stem[0] is fields.get("text") and "correct" in fields
    has_key = _part(source, node, "key", fields) and not is_option
    return bool(has_key or _part(source, node, "options", fields))


def _questions(
    source: BankText, node: Node, listed: bool = False, scenario: str = ""
) -> Iterator[tuple[Node, str]]:
    """Each question at any depth, with its scenario. All members of a list of them count."""
    if _is_question(source, node):
        yield node, scenario
    elif node.kind == "map":
        fields = _fields(node)
        shared = [_in_one_language(fields[n]) for n in names.SHARED_SCENARIO if n in fields]
        scenario = " ".join([scenario, *(_text(n) for n in shared if n.kind == "scalar")])
        for key, value in node.pairs():
            yield from _questions(source, value, names.plain(key.text) == "questions", scenario)
    elif node.kind == "list":
        listed = listed or any(_is_question(source, child) for child in node.children)
        for child in node.children:
            inner = list(_questions(source, child, scenario=scenario))
            yield from inner if inner or not listed or child.is_null else [(child, scenario)]


def _check(source: BankText, node: Node) -> None:
    if node.kind != "map" or not node.children:
        raise source.error(node.start, "this entry is not a question with its options and key.")
    seen = set()
    for key in node.children[::2]:
        if (name := names.plain(key.text)) in seen and name in _READ:
            raise source.error(
                key.start, f"`{key.text}` appears twice in one question. Remove one, or split it."
            )
        seen.add(name)


def _entry(source: BankText, node: Node, scenario: str, rationale_name: str) -> RawQuestion:
    _check(source, node)
    fields = _fields(node)
    parts = {part: _part(source, node, part, fields) for part in names.BY_PART}
    taken = {id(each) for nodes in parts.values() for each in nodes}
    taken |= {
        id(fields.get(names.plain(path.partition(".")[0])))
        for paths in source.options.fields.values()
        for path in paths
    }
    rest = {name: value for name, value in fields.items() if id(value) not in taken}

    def take(wanted: tuple[str, ...]) -> list[Node]:
        return [rest.pop(name) for name in list(rest) if name in wanted]

    stem = [*take(names.SCENARIO), *parts["stem"], *take(names.EXHIBIT + names.STEM)]
    if not parts["stem"]:
        stem, scenario = [], ""
    given = [_in_one_language(each) for each in parts["options"]]
    key_name = next((n for n, v in fields.items() if parts["key"] and v is parts["key"][0]), "")
    keys = _scalars(source, parts["key"])
    if len(given) == 1 and given[0].kind != "scalar":
        entry, feedback = with_options(source, given[0], keys)
    elif len(given) > 1:
        entry, feedback = with_options(source, replace(node, kind="list", children=given), keys)
    elif wrong := take(names.DISTRACTORS):
        listed = replace(node, kind="list", children=[*keys, *_leaves(wrong[0])])
        entry, feedback = with_options(source, listed, [])
        entry = replace(entry, marked=tuple(range(len(keys))))
    else:
        spread = [(names.option_label(name), name) for name in rest if _text(rest[name])]
        pairs = [
            n
            for label, name in spread
            if label
            for n in (Node("scalar", 0, 0, label), rest.pop(name))
        ]
        entry, feedback = with_options(source, replace(node, children=pairs), keys)
    marked = _text(rest.pop("nothingtocite", None)).lower() in _TRUE
    tags = [f"[{tag.text}]" for each in parts["labels"] for tag in _leaves(each)]
    entry = replace(
        entry,
        id=" ".join(map(_text, parts["id"])),
        start=node.start,
        end=node.end,
        stem=" ".join([scenario, *dict.fromkeys(map(_text, stem))]),
        base=_base(key_name, node),
        heading=" ".join(tags + [NOTHING_TO_CITE] * marked),
    )
    more = take(tuple(n for n in rest if names.explains(n) and not n.endswith(("url", "id"))))
    found = [_passage(source, each) for each in parts["rationale"] or more[:1]]
    if not any(text for text, _ in found):
        with suppress(Unreadable):  # it is reported when the keys are resolved
            from_keys = keys_feedback(feedback, keys_of(source, entry, source.options.keys_from))
            found = [from_keys] if from_keys else found
    found = found or [("", _new_field(source, node, rationale_name))]
    found += [(_text(each), None) for each in more[not parts["rationale"] :]]
    rationale, slot = joined(found)
    for key, value in node.pairs():
        name = names.plain(key.text)
        is_merged = key.text == "<<" or ("en" in fields and _LANGUAGE.fullmatch(key.text))
        if name in rest and not is_merged and names.may_be_missed(name, _text(value)):
            source.unread_fields[key.text] = None
    return replace(entry, rationale=rationale, slot=slot)


def _passage(source: BankText, node: Node) -> Part:
    """A list of paragraphs takes new text at its end, and a map in its first member."""
    node = _in_one_language(node)
    parts = [(_text(leaf), _slot(source, leaf)) for leaf in _leaves(node)]
    if not parts or (node.alias and node.kind != "scalar"):
        return _text(node), None
    return joined(parts, len(parts) - 1 if node.kind == "list" else 0)


def _base(key_name: str, question: Node) -> int | None:
    """`correct` counts from 0 in the lesson and assessment formats, which are JSON."""
    if key_name in names.ZERO_BASED or (
        key_name in ("correct", "c") and question.style is StringStyle.JSON
    ):
        return 0
    return 1 if key_name in names.ONE_BASED else None


def _scalars(source: BankText, nodes: list[Node]) -> list[Node]:
    nodes = [_in_one_language(node) for node in nodes]
    found = [each for node in nodes for each in (node.children if node.kind == "list" else [node])]
    if any(item.kind != "scalar" for item in found):
        raise source.error(nodes[0].start, "the key is not text or a number. Put it in quotes.")
    return found


def with_options(
    source: BankText, node: Node, given_keys: list[Node]
) -> tuple[RawQuestion, list[Part]]:
    """An entry that has only its options and keys, and the feedback on each option."""
    if node.kind == "map":
        given = [(key.text, value) for key, value in node.pairs()]
    else:
        given = [("", child) for child in node.children]
    labels, options, marked = [], [], []
    feedback: list[Part] = []
    for index, (label, option) in enumerate(given):
        option = _in_one_language(option)
        fields = _fields(option)
        if option.kind != "scalar":
            if len(fields) == 1 and len(letter := next(iter(fields))) == 1:  # `- A: text`
                label, option = letter, fields[letter]
                if names.option_label(letter) != chr(ord("a") + index):
                    raise source.error(option.start, "this option is not text. Put it in quotes.")
            elif name := _first(fields, _OPTION_TEXT):
                option = fields[name]
                label = label or _text(
                    fields.get(_first(fields, ("id", "key", "label", "letter", "value"), option))
                )
            else:
                raise source.error(option.start, "this option is not text. Put it in quotes.")
        if _text(fields.get(_first(fields, _OPTION_MARK))).lower() in _TRUE:
            marked.append(index)
        why = fields.get(_first(fields, names.RATIONALE))
        feedback.append(_passage(source, why) if why else ("", None))
        labels.append(label.casefold())
        options.append(one_line(option.text) if option.kind == "scalar" else _text(option))
    texts = [_text(key) for key in given_keys]
    if len(texts) == len(options) > 1 and {t.lower() for t in texts} <= {"true", "false", ""}:
        marked, texts = [i for i, text in enumerate(texts) if text.lower() == "true"], []
    keys = []
    for key, text in zip(given_keys, texts, strict=False):
        if text and text.casefold() in labels:
            index = labels.index(text.casefold())
            text = f"{chr(ord('A') + index)}) {options[index]}"
        if text or (not key.is_null and key.text):
            keys.append(Key(text, key.start, quoted=not key.bare))
    entry = RawQuestion(
        "",
        node.start,
        node.end,
        options=options,
        keys=keys,
        marked=tuple(marked),
        feedback=tuple(text for text, _ in feedback),
    )
    return entry, feedback


def _slot(source: BankText, node: Node) -> Slot | None:
    if node.kind != "scalar" or node.alias:
        return None
    if node.is_null:
        style = StringStyle.JSON if node.style is StringStyle.JSON else StringStyle.YAML_DOUBLE
        gap = " " if node.start == node.end and source.text[node.start - 1] != " " else ""
        return Slot(style, node.start, node.end, f'{gap}"', '"')
    if node.style is StringStyle.YAML_BLOCK:
        header_end = source.line_end(node.start)
        if node.text.strip():
            return Slot(node.style, header_end, node.end)
        indent = " " * (node.start - source.line_start(node.start))
        return Slot(node.style, header_end, header_end, source.newline(header_end) + indent)
    if node.bare:
        return (
            Slot(node.style, node.start, node.end) if node.style is not StringStyle.JSON else None
        )
    if source.text[node.start] == "`":
        return None
    return Slot(node.style, node.start + 1, node.end - 1)


def _new_field(source: BankText, node: Node, name: str) -> Slot | None:
    """After the question's last field, and laid out like it."""
    if node.alias or "." in name:
        return None
    key, value = node.children[-2:]
    lead, newline = source.text[source.line_start(key.start) : key.start], source.newline(value.end)
    if node.bare:
        at = source.line_end(value.end)
        return Slot(StringStyle.YAML_DOUBLE, at, at, f'{newline}{" " * len(lead)}{name}: "', '"')
    gap = " " if lead.strip() else newline + lead
    if node.style is StringStyle.JSON:
        return Slot(StringStyle.JSON, value.end, value.end, f',{gap}"{name}": "', '"')
    return Slot(StringStyle.YAML_DOUBLE, value.end, value.end, f',{gap}{name}: "', '"')
