"""A bank in the formats of exam programs: GIFT, Moodle XML, QTI, Anki and CSV."""

import csv
import io
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from html import escape
from itertools import zip_longest
from string import ascii_uppercase
from typing import TYPE_CHECKING, Literal
from xml.etree import ElementTree

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks import NOTHING_TO_CITE, Bank, Question
from mcpprobe.exam.banks.escaping import spelled
from mcpprobe.exam.banks.model import StringStyle, one_line

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

SUFFIXES = {
    "gift": (".gift", ".txt"),
    "moodle": (".xml",),
    "qti": (".zip",),
    "anki": (".apkg", ".txt", ".tsv"),
    "csv": (".csv",),
}
_ANKI_NOTE_TYPE = 1_766_700_117  # Anki knows a note type by this, so it never changes


@dataclass(frozen=True)
class Choice:
    html: str
    is_key: bool
    feedback: str


@dataclass(frozen=True)
class ExportItem:
    id: str
    stem: str
    choices: list[Choice]
    rationale: str
    tags: tuple[str, ...]

    @property
    def has_one_key(self) -> bool:
        return sum(choice.is_key for choice in self.choices) == 1


def item_of(question: Question) -> ExportItem:
    feedback = own_feedback(question)
    choices = [
        Choice(_html(option), index in question.keys, _html(feedback[index]))
        for index, option in enumerate(question.options)
    ]
    return ExportItem(
        question.id, _html(question.stem), choices, _html(rationale(question)), tags(question)
    )


def rationale(question: Question) -> str:
    return one_line(question.rationale.replace(NOTHING_TO_CITE, ""))


def tags(question: Question) -> tuple[str, ...]:
    return question.labels + (NOTHING_TO_CITE.strip("[]"),) * question.nothing_to_cite


def own_feedback(question: Question) -> list[str]:
    """On each option, unless it is the key's and already stands as the rationale."""
    given = question.feedback or [""] * len(question.options)
    return [
        "" if index in question.keys and text in question.rationale else text
        for index, text in enumerate(given)
    ]


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable(["backticks", "link", "emphasis"])


def _html(text: str) -> str:
    """Only code, links and `**bold**` are markup, so that `*/*`, `_meta` and `<T>` survive."""
    parts = []
    for token in _markdown().parseInline(text)[0].children or ():
        if token.type == "code_inline":
            parts.append(f"<code>{escape(token.content, False)}</code>")
        elif token.type == "link_open":
            parts.append(f'<a href="{escape(str(token.attrs["href"]))}">')
        elif token.type == "link_close" or token.markup == "**":
            parts.append(f"<{'/' * (token.nesting < 0)}{token.tag}>")
        else:
            parts.append(escape(token.content or token.markup, False))
    return "".join(c for c in "".join(parts) if c >= " ")  # XML can hold no control character


def exported(bank: Bank, format: str, suffix: str = "") -> bytes:
    writers: dict[str, Callable[[Bank], bytes]] = {
        "gift": _gift,
        "moodle": _moodle_xml,
        "qti": _qti,
        "anki": _anki_package if suffix == ".apkg" else _anki_text,
        "csv": _csv,
    }
    for question in bank.questions:
        if len(question.options) > len(ascii_uppercase):
            raise UsageError(
                f"{bank.path}, line {question.line}: an export takes 26 options at most."
            )
    return writers[format](bank)


def _items(bank: Bank) -> list[ExportItem]:
    return [item_of(question) for question in bank.questions]


def _percent(item: ExportItem, choice: Choice) -> str:
    """With several keys the wrong options cost marks, so that ticking everything earns none."""
    if item.has_one_key:
        return "100" if choice.is_key else "0"
    share = 100 / sum(other.is_key == choice.is_key for other in item.choices)
    return f"{share if choice.is_key else -share:.7g}"


def _gift(bank: Bank) -> bytes:
    def written(text: str) -> str:
        return spelled(StringStyle.GIFT, re.sub(r"^%", "&#37;", text))  # that would open a weight

    blocks = [f"// MCP revision: {bank.revision}"] if bank.revision else []
    for item in _items(bank):
        lines = ["// " + " ".join(f"[tag:{tag}]" for tag in item.tags)] if item.tags else []
        lines.append(f"::{written(item.id)}::[html]{written(item.stem)} {{")
        for choice in item.choices:
            mark = "~="[choice.is_key] if item.has_one_key else f"~%{_percent(item, choice)}%"
            feedback = f"#{written(choice.feedback)}" if choice.feedback else ""
            lines.append(f"{mark}{written(choice.html)}{feedback}")
        lines += [f"####{written(item.rationale)}"] if item.rationale else []
        blocks.append("\n".join([*lines, "}"]))
    return ("\n\n".join(blocks) + "\n").encode()


def _moodle_xml(bank: Bank) -> bytes:
    def add(
        parent: ElementTree.Element, name: str, text: str, **attributes: str
    ) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, name, attributes)
        ElementTree.SubElement(element, "text").text = text
        return element

    quiz = ElementTree.Element("quiz")
    if bank.revision:
        quiz.append(ElementTree.Comment(f" MCP revision: {bank.revision} "))
    for item in _items(bank):
        question = ElementTree.SubElement(quiz, "question", type="multichoice")
        add(question, "name", item.id)
        add(question, "questiontext", item.stem, format="html")
        add(question, "generalfeedback", item.rationale, format="html")
        settings = {
            "defaultgrade": "1",
            "penalty": "0",
            "single": str(item.has_one_key).lower(),
            "shuffleanswers": "false",  # a rationale may name options by their letters
            "answernumbering": "ABCD",
        }
        for name, value in settings.items():
            ElementTree.SubElement(question, name).text = value
        for choice in item.choices:
            answer = add(
                question, "answer", choice.html, fraction=_percent(item, choice), format="html"
            )
            add(answer, "feedback", choice.feedback, format="html")
        if item.tags:
            listed = ElementTree.SubElement(question, "tags")
            for tag in item.tags:
                add(listed, "tag", tag)
    ElementTree.indent(quiz)
    return bytes(ElementTree.tostring(quiz, "UTF-8", xml_declaration=True)) + b"\n"


def _qti(bank: Bank) -> bytes:
    """QTI 1.2 by text2qti, from HTML with nothing that it could take for its own markup."""
    from text2qti.config import Config
    from text2qti.err import Text2qtiError
    from text2qti.qti import QTI
    from text2qti.quiz import Quiz

    def inert(html: str) -> str:
        marks = r"(<[^>]*>|&\w+;)|[^\w\s,;?/]|_"
        return re.sub(
            marks, lambda m: m[1].replace("$", "%24") if m[1] else f"&#{ord(m[0])};", html
        )

    lines = [f"Quiz title: {bank.path.stem}"]
    for number, item in enumerate(_items(bank), 1):
        if len({choice.html for choice in item.choices}) < len(item.choices):
            raise UsageError(
                f"{bank.path}: question {item.id} has the same option twice. Change one."
            )
        # text2qti makes identifiers from the stem, so two that read alike have to differ.
        lines += [
            "",
            f"Title: {item.id}",
            f'{number}. <span id="q{number}">{inert(item.stem)}</span>',
        ]
        lines += [f"... {inert(item.rationale)}"] if item.rationale else []
        for letter, choice in zip(ascii_uppercase, item.choices, strict=False):
            star = "*" * choice.is_key
            label = f"{star}{letter})" if item.has_one_key else f"[{star or ' '}]"
            lines.append(f"{label} {inert(choice.html) or '&nbsp;'}")
            lines += [f"... {inert(choice.feedback)}"] if choice.feedback else []
    try:
        return bytes(QTI(Quiz("\n".join(lines) + "\n", config=Config())).zip_bytes())
    except Text2qtiError as error:
        raise UsageError(
            f"{bank.path} cannot be written as QTI: {str(error).splitlines()[-1]}"
        ) from None


def _card(item: ExportItem) -> tuple[str, str]:
    lettered = list(zip(ascii_uppercase, item.choices, strict=False))
    front = [item.stem, "", *(f"{letter}. {choice.html}" for letter, choice in lettered)]
    back = [f"<b>{letter}. {choice.html}</b>" for letter, choice in lettered if choice.is_key]
    back += ["", item.rationale] if item.rationale else []
    back += [f"{letter}: {choice.feedback}" for letter, choice in lettered if choice.feedback]
    return "<br>".join(front), "<br>".join(back)


def _anki_text(bank: Bank) -> bytes:
    rows = [[*_card(item), " ".join(item.tags)] for item in _items(bank)]
    header = "#separator:tab\n#html:true\n#tags column:3\n"
    return (header + _table(rows, "excel-tab", csv.QUOTE_ALL)).encode()


def _anki_package(bank: Bank) -> bytes:
    """A note keeps its identity, so that a later export updates it and leaves its history."""
    import genanki

    name, fields = bank.path.stem, [{"name": "Front"}, {"name": "Back"}, {"name": "Id"}]
    card = {"name": "Card", "qfmt": "{{Front}}", "afmt": '{{Front}}<hr id="answer">{{Back}}'}
    note_type = genanki.Model(_ANKI_NOTE_TYPE, "Multiple choice", fields, [card])
    deck = genanki.Deck(2**30 + zlib.crc32(name.encode(errors="replace")) % 2**30, name)
    for item in _items(bank):
        values, guid = [*_card(item), escape(item.id)], genanki.guid_for(name, item.id, item.stem)
        deck.add_note(genanki.Note(note_type, values, tags=item.tags, guid=guid))
    package = io.BytesIO()
    genanki.Package(deck).write_to_file(package)
    return package.getvalue()


def _csv(bank: Bank) -> bytes:
    letters = ascii_uppercase[: max(len(question.options) for question in bank.questions)]
    explained = letters if any(any(own_feedback(q)) for q in bank.questions) else ""
    rows = [
        [
            "id",
            "question",
            *letters,
            "answer",
            "rationale",
            "tags",
            *(f"feedback {x}" for x in explained),
        ]
    ]
    for q in bank.questions:
        options = [text for text, _ in zip_longest(q.options, letters, fillvalue="")]
        feedback = [text for text, _ in zip_longest(own_feedback(q), letters, fillvalue="")]
        keys = ", ".join(letters[key] for key in q.keys)
        if keys.casefold() in map(str.casefold, q.options) and len(q.keys) == 1:
            keys = f"{keys}) {q.options[q.keys[0]]}"  # the letter alone would name two options
        rows.append(
            [
                q.id,
                q.stem,
                *options,
                keys,
                rationale(q),
                " ".join(tags(q)),
                *feedback[: len(explained)],
            ]
        )
    return _table(rows, "excel", csv.QUOTE_MINIMAL).encode()


def _table(rows: list[list[str]], dialect: str, quoting: Literal[0, 1]) -> str:
    text = io.StringIO()
    csv.writer(text, dialect, quoting=quoting).writerows(rows)
    return text.getvalue()
