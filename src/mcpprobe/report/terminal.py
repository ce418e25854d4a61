"""A view as lines for the terminal."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from mcpprobe.evidence.models import Diagnosis
from mcpprobe.report.text import Line, field, printable, styled, table, wrapped
from mcpprobe.report.view import (
    Block,
    Calls,
    Command,
    Element,
    Gap,
    Heading,
    Paragraph,
    Receipt,
    RevisionRow,
    Revisions,
    Steps,
    Table,
    last_words,
)
from mcpprobe.spec.revisions import span
from mcpprobe.spec.terms import Group, Level

_COPIED = ("spec", "repeat", "more", "record")  # details that are never wrapped
_WIDEST_TOOL = 30
_COLOURS = {Level.MUST: "bold red", Level.SHOULD: "bold yellow"}
_SECTIONS = {Group.CORE: "server", Group.EXTENSION: "extensions", Group.CLIENT: "client"}


def terminal_lines(elements: Iterable[Element]) -> list[Line]:
    return [line for element in elements for line in _lines(element)]


def _lines(element: Element) -> Iterator[Line]:
    match element:
        case Gap():
            yield ""
        case Heading(text, rest):
            yield styled(text, "bold", rest)
        case Paragraph(text, stressed, indent):
            lines = wrapped(text, " " * indent, "  " if stressed else None)
            yield from (styled(line, "bold" * stressed) for line in lines)
        case Command(text):
            yield f"    {text}"
        case Steps(title, steps, link):
            yield from ("", styled(title, "bold"))
            for number, step in enumerate(steps, 1):
                yield from wrapped(step, f"  {number}. ")
            yield f"  {link}"
        case Table(header, rows):
            yield from ("", *table(header, rows))
        case Revisions(revisions):
            yield from _revisions(revisions)
        case Block(label, subject, revisions, details, level):
            where = " · ".join(filter(None, (subject, span(revisions, ", "))))
            yield from ("", styled(label, _COLOURS[level] if level else "bold", f"  {where}"))
            for (before, _), (name, value) in pairwise([("", ""), *details]):
                yield from field(name * (name != before), value, wrap=name not in _COPIED)
        case Calls(calls, title):
            yield from ("", styled(title, "dim"))
            width = min(max(len(tool) for tool, _ in calls), _WIDEST_TOOL)
            for tool, outcome in calls:
                yield from wrapped(outcome, f"  {printable(tool):<{width}}   ", " " * (width + 5))
        case Diagnosis():
            yield from (
                styled(line, "bold red") for line in wrapped(f"No verdict: {element.cause}.")
            )
            if element.stderr_end:
                yield "The end of its stderr:"
                yield from (f"  | {line}" for line in last_words(element.stderr_end))
            yield from wrapped(element.next_step)
        case Receipt(path, _, None):
            yield from [styled(f"  Recorded in {path}", "dim")] if path else ()
        case Receipt(path, _, seconds):
            yield styled(
                f"{f'Recorded in {path}' if path else 'Not recorded'} · {seconds:.1f} s", "dim"
            )


def _revisions(revisions: Sequence[RevisionRow]) -> list[Line]:
    rows: list[list[str]] = []
    for group, name in _SECTIONS.items():
        section = [[r.revision, r.spoken, *r.counts] for r in revisions if r.group is group]
        rows += [[""], [name], *section] if rows and section else section
    return table(["revision   ", "spoken", "supported", "violations       ", "not tested"], rows)
