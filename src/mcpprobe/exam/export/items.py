"""A question as every export shows it: in HTML, and without the marks that are for its author."""

from dataclasses import dataclass
from functools import cache
from html import escape
from typing import TYPE_CHECKING

from mcpprobe.exam.banks import NOTHING_TO_CITE, Question
from mcpprobe.exam.banks.model import one_line

if TYPE_CHECKING:
    from markdown_it import MarkdownIt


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
