"""Questions in the rows of a table: CSV, TSV or Markdown."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks import field_names as names
from mcpprobe.exam.banks.files import BANK_MIB
from mcpprobe.exam.banks.keys import Key, RawQuestion, joined
from mcpprobe.exam.banks.model import BankText, Slot, StringStyle, Unreadable, one_line

_TITLE_ROWS = 30


@dataclass(frozen=True, slots=True)
class TableCell:
    text: str
    start: int
    end: int
    style: StringStyle

    @property
    def slot(self) -> Slot:
        return Slot(self.style, self.start, self.end)


Row = list[TableCell]


class Header:
    def __init__(self, source: BankText, delimiter: str, cells: Row) -> None:
        self.delimiter, self.cells = delimiter, cells
        self.names = [names.plain(cell.text) for cell in cells]
        self._named = source.options.fields

    def columns(self, part: str, other_than: int | None = None) -> list[int]:
        """Those that the user names for a part, or else the usual one."""
        wanted = map(names.plain, self._named.get(part) or names.BY_PART[part])
        found = [self.names.index(name) for name in wanted if name in self.names]
        found = [index for index in found if index != other_than]
        return found if part in self._named else found[:1]

    @property
    def is_of_questions(self) -> bool:
        return bool(self.columns("stem")) and bool(
            self.columns("key") or self.columns("options") or len(self.option_columns()) > 1
        )

    def option_columns(self) -> dict[str, int]:
        """By label, in the labels' order."""
        if "options" in self._named:
            return {chr(ord("a") + n): index for n, index in enumerate(self.columns("options"))}
        found = {names.option_label(name): index for index, name in enumerate(self.names)}
        labels = sorted((label for label in found if label), key=lambda x: (len(x), x))
        return {label: found[label] for label in labels}


def find_header(source: BankText) -> Header | None:
    """The row that names the columns, under any title rows."""
    csv.field_size_limit(max(csv.field_size_limit(), BANK_MIB * 2**20))
    for start in source.starts[:_TITLE_ROWS]:
        line = source.text[start : source.line_end(start)]
        if line.startswith("|") or len(line) > 5000:  # a Markdown table, or prose
            continue
        for delimiter in ",;\t|":
            row = next(_rows(BankText(source.path, line), delimiter, 0), None)
            if isinstance(row, list) and Header(source, delimiter, row).is_of_questions:
                cells = [TableCell(c.text, c.start + start, c.end + start, c.style) for c in row]
                return Header(source, delimiter, cells)
    return None


def _rows(source: BankText, delimiter: str, line: int) -> Iterator[Row | Unreadable]:
    """From this line, counted from 0. After a row with stray quotes, it goes on one line down."""
    text, starts = source.text, [*source.starts, len(source.text)]
    while starts[line] < len(text):
        lines = (text[starts[n] : starts[n + 1]] for n in range(line, len(starts) - 1))
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        row = _placed(text, starts[line], next(reader) or [""])
        yield row or source.error(
            starts[line],
            'a quoted cell does not end at its closing quote. Inside one, write " as "".',
        )
        line += reader.line_num if row else 1


def _placed(text: str, at: int, values: list[str]) -> Row | None:
    """Where the cells lie, which `csv` does not tell. None if its reading does not fit."""
    row = []
    for value in values:
        while text.startswith(" ", at):
            at += 1
        if not text.startswith('"', at):
            row.append(TableCell(value, at, at + len(value), StringStyle.CELL_BARE))
            at += len(value) + 1
            continue
        written = value.replace('"', '""')
        end = at + 1 + len(written.rstrip(" "))
        closing = text.find('"', end)
        if closing < 0 or text[at + 1 : closing].rstrip(" ") != written.rstrip(" "):
            return None
        row.append(TableCell(value, at + 1, closing, StringStyle.CELL_QUOTED))
        at += len(written) + 3
    return row


def csv_entries(source: BankText, header: Header) -> list[RawQuestion]:
    rows = _rows(source, header.delimiter, source.line(header.cells[0].start) - 1)
    return table_entries(source, header, list(islice(rows, 1, None)))


def table_entries(
    source: BankText, header: Header, rows: list[Row | Unreadable]
) -> list[RawQuestion]:
    _check(source, header)
    rows = [
        row
        for row in rows
        if isinstance(row, Unreadable)
        or (any(c.text.strip() for c in row) and [names.plain(c.text) for c in row] != header.names)
    ]
    room: tuple[tuple[int, str], ...] = ()
    if not header.columns("rationale"):  # a last column, with every row as wide as the header
        width, mark = len(header.cells) + 1, header.delimiter
        room = (
            (_end(source, header.cells), f"{mark}rationale"),
            *((_end(source, r), mark * (width - len(r))) for r in rows if isinstance(r, list)),
        )
    entries = []
    for row in rows:
        if isinstance(row, Unreadable):
            at = source.starts[row.line - 1]
            entries.append(RawQuestion("", at, source.line_end(at), problem=row))
        else:
            entries.append(_entry(source, header, row, room))
    return entries


def _check(source: BankText, header: Header) -> None:
    at = header.cells[0].start
    for part, wanted in source.options.fields.items():
        for name in wanted:
            if names.plain(name) not in header.names:
                raise UsageError(f"{source.path} has no column for --field {part}={name}.")
    read = {*names.ID, *names.STEM, *names.KEY, *names.OPTIONS, *names.RATIONALE}
    for name, cell in zip(header.names, header.cells, strict=True):
        if header.names.count(name) > 1 and (name in read or names.option_label(name)):
            raise source.error(at, f"two columns are named {cell.text!r}. Rename one.")
    if len(header.option_columns()) < 2 and not header.columns("options"):
        raise source.error(at, "no columns hold options. Name them `A`, `B`, ... or `Option 1`.")
    if not header.columns("key"):
        raise source.error(
            at, "no column holds the key. Name it `answer`, or give --field key=NAME."
        )


def _end(source: BankText, row: Row) -> int:
    return source.line_end(row[-1].end)


def _entry(
    source: BankText, header: Header, row: Row, room: tuple[tuple[int, str], ...]
) -> RawQuestion:
    rest = {n: cell.text for n, cell in enumerate(row[: len(header.cells)])}

    def take(columns: list[int]) -> str:
        return " ".join(rest.pop(column, "") for column in columns).strip()

    def named(wanted: tuple[str, ...]) -> list[int]:
        return [n for n in rest if header.names[n] in wanted]

    start, end = row[0].start, _end(source, row)
    columns, together = header.option_columns(), None
    if len(columns) > 1:
        options = [one_line(take([column])) for column in columns.values()]
    else:
        together = header.columns("options")[0]
        text = take([together])
        separator = next((s for s in ("\n", "|", ";") if s in text), "|")
        options = [one_line(option) for option in text.split(separator)]
    while options and not options[-1]:
        options.pop()
    problem = None
    if any(cell.text.strip() for cell in row[len(header.cells) :]):
        problem = (
            f"this row has {len(row)} cells under {len(header.cells)} column names. "
            f"Put quotes around each cell that holds {header.delimiter!r}."
        )
    elif "" in options:
        problem = "an option is empty, but a later one is not. Close the gap."
    key_columns = header.columns("key", other_than=together)
    key_name = header.names[key_columns[0]] if key_columns else ""
    first = next(iter(columns), "")
    base = 0 if key_name in names.ZERO_BASED else 1 if key_name in names.ONE_BASED else None
    column = next(iter(header.columns("rationale")), None)
    slot: Slot | None = None
    if column is not None and column < len(row):
        slot = row[column].slot
    elif row[0].style is not StringStyle.CELL_MARKDOWN:
        gap = "" if column is None else header.delimiter * (column + 1 - len(row))
        slot = Slot(StringStyle.CELL_QUOTED, end, end, f'{gap}"', '"', room)
    id_, key = one_line(take(header.columns("id"))), one_line(take(key_columns))
    stem, explained = take(header.columns("stem")), header.columns("rationale")
    main, labels = take(explained[:1]), re.findall(r"[\w-]+", take(header.columns("labels")))
    feedback = {names.feedback_label(header.names[n]): n for n in rest}
    on_options = [one_line(take([feedback.get(label, -1)])) for label in columns]
    more = take(explained[1:] + [n for n in rest if names.explains(header.names[n])])
    rationale, slot = joined([(main, slot), (more, None)])
    stem = (
        stem and f"{take(named(names.SCENARIO))} {stem} {take(named(names.EXHIBIT + names.STEM))}"
    )
    for n, text in rest.items():
        if not problem and names.may_be_missed(header.names[n], text):
            source.unread_fields[header.cells[n].text] = None
    return RawQuestion(
        id=id_,
        start=start,
        end=end,
        stem=stem,
        options=options,
        keys=[Key(key, start)] if key else [],
        rationale=rationale,
        slot=slot,
        base=int(first) if base is None and first.isdigit() else base,
        heading=" ".join(f"[{label}]" for label in labels),
        feedback=tuple(on_options[: len(options)]),
        problem=source.error(start, problem) if problem else None,
    )
