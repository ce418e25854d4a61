"""Printing to a terminal. A server's words are shown as text, never as markup or escape codes."""

import os
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, TextIO

from rich.cells import cell_len

if TYPE_CHECKING:
    from mcpprobe.evidence.models import ServerInfo


WIDTH = 80


class Styled(NamedTuple):
    """A line whose start has one of Rich's styles."""

    start: str
    style: str
    rest: str


Line = Styled | str


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def styled(start: str, style: str, rest: str = "") -> Styled:
    return Styled(printable(start), style, printable(rest))


def wrapped(text: str, first: str = "", rest: str | None = None) -> list[str]:
    indent = " " * len(first) if rest is None else rest
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def field(label: str, value: str | None, wrap: bool = True) -> list[str]:
    """A labelled value. One that is meant to be copied is not wrapped."""
    start = f"  {label:<10}"
    if not value:
        return []
    return wrapped(value, start) if wrap else [start + value]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[Line]:
    """The last cell of a row may run on, and so may that of a short row."""
    cells = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [
        max(cell_len(row[column]) for row in cells if column < len(row) - 1) + 2
        for column in range(len(header) - 1)
    ]
    lines: list[str] = []
    for row in cells:
        pairs = zip(row[:-1], widths, strict=False)
        start = "".join(cell + " " * (width - cell_len(cell)) for cell, width in pairs)
        fits = cell_len(start + row[-1]) <= WIDTH or len(start) > WIDTH // 2
        lines += [start + row[-1]] if fits else wrapped(row[-1], start)
    return [styled(lines[0], "dim"), *lines[1:]]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def write(lines: Iterable[Line], file: TextIO) -> None:
    if file.isatty() or os.environ.keys() & {"FORCE_COLOR", "TTY_COMPATIBLE"}:
        emit(_coloured(_rows(lines), file), file)
    else:
        write_plain(lines, file)


def write_plain(lines: Iterable[Line], file: TextIO) -> None:
    emit("\n".join(row.start + row.rest for row in _rows(lines)) + "\n", file)


def _rows(lines: Iterable[Line]) -> list[Styled]:
    return [line if isinstance(line, Styled) else styled(line, "") for line in lines]


def _coloured(rows: list[Styled], file: TextIO) -> str:
    """Rich has the last word on colour. Loading it takes a twentieth of a run."""
    from rich.console import Console
    from rich.text import Text

    console = Console(file=file, soft_wrap=True, highlight=False)
    with console.capture() as rendered:
        console.print(Text("\n").join(Text.assemble(row[:2], row.rest) for row in rows))
    return rendered.get()


def emit(text: str, file: TextIO) -> None:
    with reader_may_leave(file):
        file.write(text)


@contextmanager
def reader_may_leave(file: TextIO) -> Iterator[None]:
    """A reader that has left, as `head` does, changes neither the work nor the exit code."""
    try:
        yield
        file.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())


def breakdown(values: Sequence[str], noun: str, order: Iterable[str]) -> str:
    """As in "3 questions: 1 STALE, 2 CITED."."""
    tally = Counter(values)
    parts = ", ".join(f"{tally[value]} {value}" for value in order if tally[value])
    return count(len(values), noun) + (f": {parts}." if parts else ".")


def server_title(server: "ServerInfo | None") -> str:
    return " ".join(filter(None, (server.name, server.version))) if server else ""
