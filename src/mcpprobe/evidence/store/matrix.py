"""The matrix: an index of the runs, one row a line.

Rows after the first begin with their comma, so that adding one changes no earlier line.
The rows of compacted runs lie apart, in `compacted_rows`.
Functions that write expect the caller to hold the root's lock.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from pydantic import ValidationError

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence.models import FORMAT, Matrix, Row
from mcpprobe.evidence.root import COMPACTED_ROWS_PATH, MATRIX_PATH, Root
from mcpprobe.evidence.store.chain import is_compacted
from mcpprobe.evidence.store.compacted_rows import (
    Month,
    MonthWriter,
    month_files,
    month_name,
    readable_rows,
)
from mcpprobe.evidence.store.runs import DamagedRun, Run, check_format
from mcpprobe.files import write_atomically
from mcpprobe.spec.revisions import TRACKED
from mcpprobe.spec.terms import Status

_OPEN = b'"rows":['
_END = b"]}\n"
_MEMBERS = {"format": FORMAT, "revisions": list(TRACKED), "statuses": list(Status)}
_HEADER = json.dumps(_MEMBERS, separators=(",", ":"))[:-1].encode() + b"," + _OPEN + b"\n"


class DamagedMatrix(DamagedEvidence):
    def __init__(self) -> None:
        super().__init__(f"{MATRIX_PATH} is damaged. Run `mcpprobe matrix rebuild`.")


def document(rows: list[Row]) -> Matrix:
    return Matrix.model_validate({**_MEMBERS, "rows": rows})


def read_rows(root: Root) -> Iterator[Row]:
    """Those of compacted runs, and then the rest. After a killed compaction, some come twice."""
    recent = read_texts(root)  # first, so that a row which is being moved is seen in one of them
    compacted = (row for path in month_files(root) for row in Month(path).rows())
    return chain(compacted, map(row_of, recent))


def read_texts(root: Root) -> Iterator[bytes]:
    """The main file's rows as they stand now, unparsed. No writer waits while they are read."""
    with root.held_still():
        return texts(root.matrix) if root.matrix.exists() or root.has_runs() else iter(())


def row_of(text: bytes) -> Row:
    if (row := parsed(text)) is None:
        raise DamagedMatrix
    return row


def parsed(text: bytes) -> Row | None:
    try:
        return Row.model_validate_json(text)
    except ValidationError:
        return None


def scan(path: Path) -> Iterator[Row | None]:
    """Each row that can be read, and None for each place where the file is not as it should be."""
    return map(parsed, texts(path))


def texts(path: Path) -> Iterator[bytes]:
    """The JSON of each row, and an empty text for each place where the layout is broken.

    Only the call needs the lock: an append changes nothing before the line that closes the file.
    """
    if is_appendable(path):
        return _row_texts(islice(_lines_up_to(path.open("rb"), path.stat().st_size), 1, None))
    if not path.exists():
        return iter([b""])
    first, *lines = path.read_bytes().split(b"\n")
    if _is_header(path, first):
        return _row_texts(lines)
    if (reformatted := _read_whole(path)) is not None:
        return map(_text, reformatted.rows)
    return chain([b""], _row_texts(lines))


def _lines_up_to(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The lines that the file had at that size, whatever has been appended since."""
    with file:
        for line in file:
            yield line
            size -= len(line)
            if size <= len(_END) + len(b"\r"):
                break
    yield _END


def _row_texts(lines: Iterable[bytes]) -> Iterator[bytes]:
    start, end, closed = b"{", _END.strip(), False
    for line in filter(None, map(bytes.strip, lines)):
        if line == end and not closed:
            closed = True
            continue
        if closed or not line.startswith(start) or line.endswith(b","):
            yield b""
        start = b",{"
        yield line.strip(b",")
    if not closed:
        yield b""


def is_appendable(path: Path) -> bool:
    """Whether both ends are as written. The rest is not read."""
    try:
        with path.open("rb") as file:
            first = file.readline()
            file.seek(max(0, path.stat().st_size - 8))
            return _is_header(path, first) and file.read().replace(b"\r", b"").endswith(
                b"\n" + _END
            )
    except FileNotFoundError:
        return False


def append(root: Root, rows: list[Row]) -> None:
    with root.matrix.open("r+b", buffering=0) as file:
        start = file.seek(max(0, root.matrix.stat().st_size - 16))
        kept, bracket, rest = file.read().rpartition(b"]")
        position = file.seek(start + len(kept))
        try:
            data = b"".join(_lines(map(_text, rows), first=kept.rstrip().endswith(b"["))) + _END
            while data:
                data = data[file.write(data) :]
            file.truncate()
            os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):  # the old end needs no new space; failing that, `mend` will do
                file.truncate(position + len(bracket + rest))
                file.seek(position)
                file.write(bracket + rest)
            raise


def mend(root: Root) -> None:
    """Keep every row that can be read, and add those that the runs have and the matrix lacks."""
    rows = {(row.run, row.revision): row for row in scan(root.matrix) if row}
    moved = {row.run for row in readable_rows(root)}
    for path in (path for path in root.run_files() if root.run_id(path) not in moved):
        with suppress(DamagedRun):  # `verify` reports it
            for row in Run.read(path).rows:
                rows.setdefault((row.run, row.revision), row)
    _write(root, rows.values())


def rebuild(root: Root) -> int:
    """Derive the rows from the runs alone, keeping their order. Returns how many there are."""
    derived: dict[tuple[str, str], Row] = {}
    months: defaultdict[str, MonthWriter] = defaultdict(MonthWriter)
    seals: dict[tuple[str, str], int] = {}
    for path in root.run_files():
        run = Run.read(path)
        rows = run.rows
        seals[run.header.run, run.seal_hash] = len(rows)
        for row in rows:
            if is_compacted(path):
                months[month_name(row.run)].add(row)
            else:
                derived[row.run, row.revision] = row
    listed = chain(readable_rows(root), scan(root.matrix))
    old = [(row.run, row.revision, row.seal) for row in listed if row]
    orphans = sorted({run for run, _, seal in old if (run, seal) not in seals})
    if orphans:
        raise DamagedEvidence(
            f"The matrix has rows for runs that are missing or were rewritten: "
            f"{', '.join(orphans)}. Restore those files from version control. "
            f"To give a run up, delete its lines from {MATRIX_PATH}, or its month's file in "
            f"{COMPACTED_ROWS_PATH}/ if it was compacted, and rebuild again."
        )
    order = dict.fromkeys([*((run, revision) for run, revision, _ in old), *derived])
    for name, month in months.items():
        month.write(root.compacted_rows / name)
    _write(root, (derived[key] for key in order if key in derived))
    for path in (path for path in month_files(root) if path.name not in months):
        path.unlink()
    return sum(seals.values())


def move_compacted_rows(root: Root) -> int:
    """Out of the main file, once their months are written. Returns how many there were."""
    compacted = {root.run_id(path) for path in root.run_files() if is_compacted(path)}
    months: dict[Path, MonthWriter] = {}
    kept, moved = [], 0
    for text in texts(root.matrix):
        row = row_of(text)
        if row.run not in compacted:
            kept.append(text)
            continue
        path = root.compacted_rows / month_name(row.run)
        if path not in months:
            months[path] = MonthWriter(Month(path).rows() if path.exists() else ())
        months[path].add(row)
        moved += 1
    for path, month in months.items():
        month.write(path)
    if moved:
        write_atomically(root.matrix, chain([_HEADER], _lines(kept, first=True), [_END]))
    return moved


def _write(root: Root, rows: Iterable[Row]) -> None:
    write_atomically(root.matrix, [_HEADER, *_lines(map(_text, rows), first=True), _END])


def _text(row: Row) -> bytes:
    return row.model_dump_json().encode()


def _lines(texts: Iterable[bytes], first: bool) -> Iterator[bytes]:
    for text in texts:
        yield (b"" if first else b",") + text + b"\n"
        first = False


def _is_header(path: Path, line: bytes) -> bool:
    if line == _HEADER:
        return True
    try:
        header = json.loads(line + _END)
        check_format(path, header)
        Matrix.model_validate(header)
    except (ValueError, AttributeError, RecursionError):
        return False
    return line.rstrip().endswith(_OPEN)


def _read_whole(path: Path) -> Matrix | None:
    """A matrix that a formatter or an editor has laid out anew."""
    try:
        document = json.loads(path.read_bytes())
        check_format(path, document)
        return Matrix.model_validate(document)
    except (ValueError, AttributeError, RecursionError):
        return None
