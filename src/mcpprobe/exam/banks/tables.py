"""Questions in CSV and TSV. Cells are found here because `csv` tells no offsets to edit at."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks import names
from mcpprobe.exam.banks.keys import Entry, Key
from mcpprobe.exam.banks.model import Slot, Style, one_line
from mcpprobe.exam.banks.source import LINE_END, Source

_TITLE_ROWS = 30


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    start: int
    end: int
    quoted: bool


Row = list[Cell]


@dataclass(frozen=True)
class Header:
    delimiter: str
    cells: Row
    names: list[str]

    def column(self, wanted: tuple[str, ...], other_than: int | None = None) -> int | None:
        found = (self.names.index(name) for name in wanted if name in self.names)
        return next((index for index in found if index != other_than), None)

    def option_columns(self) -> dict[str, int]:
        """By label, in the labels' order."""
        found = {names.option_label(name): index for index, name in enumerate(self.names)}
        labels = sorted((label for label in found if label), key=lambda x: (len(x), x))
        return {label: found[label] for label in labels}


def find_header(source: Source) -> Header | None:
    """The row that names the columns, under any title rows."""
    for start in source.starts[:_TITLE_ROWS]:
        line = Source(source.path, source.text[start : source.line_end(start)])
        for delimiter in ",;\t|":
            if line.text.startswith("|") or len(line.text) > 5000:  # a Markdown table, or prose
                continue
            try:
                cells = next(_rows(line, delimiter, 0), [])
            except UsageError:
                continue
            header = Header(delimiter, cells, [names.plain(cell.text) for cell in cells])
            if header.column(names.STEM) is not None and (
                header.column(names.KEY + names.OPTIONS) is not None
                or len(header.option_columns()) > 1
            ):
                return Header(delimiter, next(_rows(source, delimiter, start)), header.names)
    return None


def _rows(source: Source, delimiter: str, at: int) -> Iterator[Row]:
    text, mark = source.text, re.escape(delimiter)
    pattern = re.compile(rf' *"((?:[^"]++|"")*+)" *(?={mark}|[\r\n]|\Z)|(?! *")[^{mark}\r\n]*')
    row: Row = []
    while at < len(text) or row:
        if not (match := pattern.match(text, at)):
            raise source.error(
                at, 'a quoted cell does not end at its closing quote. Inside one, write " as "".'
            )
        if match[1] is None:
            row.append(Cell(match[0], *match.span(), quoted=False))
        else:
            row.append(Cell(match[1].replace('""', '"'), *match.span(1), quoted=True))
        at = match.end()
        if text.startswith(delimiter, at):
            at += 1
            continue
        yield row
        row = []
        at = end.end() if (end := LINE_END.match(text, at)) else len(text)


def table_entries(source: Source, header: Header) -> list[Entry]:
    at = header.cells[0].start
    read = {*names.ID, *names.STEM, *names.KEY, *names.OPTIONS, *names.RATIONALE}
    for name, cell in zip(header.names, header.cells, strict=True):
        if header.names.count(name) > 1 and (name in read or names.option_label(name)):
            raise source.error(at, f"two columns are named {cell.text!r}. Rename one.")
    if len(header.option_columns()) < 2 and header.column(names.OPTIONS) is None:
        raise source.error(at, "no columns hold options. Name them `A`, `B`, ... or `Option 1`.")
    if header.column(names.KEY) is None:
        raise source.error(at, "no column holds the key. Name it `answer` or `correct`.")
    rows = [
        row
        for row in islice(_rows(source, header.delimiter, source.line_start(at)), 1, None)
        if any(cell.text.strip() for cell in row)
        and [names.plain(cell.text) for cell in row] != header.names
    ]
    for row in rows:
        if any(cell.text.strip() for cell in row[len(header.cells) :]):
            raise source.error(
                row[0].start,
                f"this row has {len(row)} cells under {len(header.cells)} column names. "
                f"Put quotes around each cell that holds {header.delimiter!r}.",
            )
    room = _new_column(source, header, rows) if header.column(names.RATIONALE) is None else ()
    return [_entry(source, header, row, room) for row in rows]


def _end(source: Source, row: Row) -> int:
    return source.line_end(row[-1].end)


def _new_column(source: Source, header: Header, rows: list[Row]) -> tuple[tuple[int, str], ...]:
    """The insertions that add a last column, with every row as wide as the header."""
    width = len(header.cells) + 1
    return (
        (_end(source, header.cells), f"{header.delimiter}rationale"),
        *((_end(source, row), header.delimiter * (width - len(row))) for row in rows),
    )


def _entry(source: Source, header: Header, row: Row, room: tuple[tuple[int, str], ...]) -> Entry:
    def text(column: int | None) -> str:
        return row[column].text if column is not None and column < len(row) else ""

    start, end = row[0].start, _end(source, row)
    columns, joined = header.option_columns(), None
    if len(columns) > 1:
        options = [one_line(text(column)) for column in columns.values()]
    else:
        joined = header.column(names.OPTIONS)
        separator = next((s for s in ("\n", "|", ";") if s in text(joined).strip()), "|")
        options = [one_line(option) for option in text(joined).strip().split(separator)]
    while options and not options[-1]:
        options.pop()
    if "" in options:
        raise source.error(start, "an option is empty, but a later one is not. Close the gap.")
    key_column = header.column(names.KEY, other_than=joined)
    key = one_line(text(key_column))
    key_name = "" if key_column is None else header.names[key_column]
    first = next(iter(columns), "")
    base = 0 if key_name in names.ZERO_BASED else 1 if key_name in names.ONE_BASED else None
    column = header.column(names.RATIONALE)
    if column is None:
        slot = Slot(Style.CELL_QUOTED, end, end, '"', '"', room)
    elif column >= len(row):
        slot = Slot(
            Style.CELL_QUOTED, end, end, header.delimiter * (column + 1 - len(row)) + '"', '"'
        )
    else:
        cell = row[column]
        slot = Slot(Style.CELL_QUOTED if cell.quoted else Style.CELL_BARE, cell.start, cell.end)
    return Entry(
        id=one_line(text(header.column(names.ID))),
        start=start,
        end=end,
        stem=text(header.column(names.STEM)),
        options=options,
        keys=[Key(key, start)] if key else [],
        rationale=text(column),
        slot=slot,
        base=int(first) if base is None and first.isdigit() else base,
        heading=" ".join(f"[{x}]" for x in re.findall(r"\w+", text(header.column(names.LABELS)))),
    )
