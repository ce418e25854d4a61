"""Writing Markdown. A server's words are shown as text, never as markup, a link or HTML."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from mcpprobe.evidence.models import Diagnosis
from mcpprobe.report.text import printable
from mcpprobe.report.view import (
    Block,
    Calls,
    Command,
    Element,
    Heading,
    Paragraph,
    Receipt,
    Revisions,
    Steps,
    Table,
    last_words,
)

_INLINE = re.compile(r"[\\`*\[\]|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
# What would begin a list, a rule or a heading's underline at the start of a line.
_BLOCK = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=]))")


def markdown_text(text: str) -> str:
    """Any text as inert inline Markdown, on one line. It may stand in a table cell."""
    text = _INLINE.sub(r"\\\g<0>", html.escape(printable(text).strip(), quote=False))
    return _BLOCK.sub(r"\g<0>\\", text)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The cells are Markdown already. A short row is filled with empty ones."""

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join([*cells, *[''] * (len(header) - len(cells))])} |"

    return [line(header), "|---" * len(header) + "|", *map(line, rows)]


def markdown_lines(elements: Iterable[Element]) -> list[str]:
    """A view, for a pull request or a step summary."""
    blocks = filter(None, (list(_block(element)) for element in elements))
    return [line for block in blocks for line in ("", *block)][1:]


def _block(element: Element) -> Iterator[str]:
    match element:
        case Heading(text, rest):
            yield f"### {markdown_text(text + rest)}"
        case Paragraph(text):
            yield markdown_text(text)
        case Command(text):
            yield f"    {printable(text)}"
        case Steps(title, steps, link):
            yield from (f"{markdown_text(title)} <{link}>", "")
            yield from (f"{n}. {markdown_text(step)}" for n, step in enumerate(steps, 1))
        case Table(header, rows):
            yield from markdown_table(header, ([*map(markdown_text, row)] for row in rows))
        case Revisions(revisions):
            header = ("Revision", "Spoken", "Scope", "Supported", "Violations", "Not tested")
            cells = (
                [r.revision, markdown_text(r.spoken), *[r.group] * bool(r.counts), *r.counts]
                for r in revisions
            )
            yield from markdown_table(header, cells)
        case Block(label, subject, revisions, details):
            where = f"`{subject}` · {', '.join(revisions)}" if revisions else markdown_text(subject)
            yield from (f"**{markdown_text(label)}** {where}", "")
            for name, value in details:
                yield f"- {name}: {f'<{value}>' if name == 'spec' else markdown_text(value)}"
        case Calls(calls, title):
            yield from _block(Table((title.removesuffix("s").capitalize(), "Outcome"), calls))
        case Diagnosis():
            yield f"**No verdict:** {markdown_text(f'{element.cause}. {element.next_step}')}"
            if element.stderr_end:
                yield ""
                yield from (f"    {printable(line)}" for line in last_words(element.stderr_end))
        case Receipt(path, date):
            where = f"Recorded in `{path}`." if path else "Not recorded."
            yield f"Observed on {date}. {where}" if date else where
