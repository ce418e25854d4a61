"""The matrix: an index of the runs, one row a line.

Rows after the first begin with their comma, so that adding one changes no earlier line.
Functions that write expect the caller to hold the root's lock.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence.models import FORMAT, Matrix, Row
from mcpprobe.evidence.root import MATRIX_PATH, Root, replace_file
from mcpprobe.evidence.runs import DamagedRun, Run, check_format
from mcpprobe.spec.revisions import TRACKED
from mcpprobe.spec.terms import Status

_OPEN = b'"rows":['
_END = b"]}\n"


class DamagedMatrix(DamagedEvidence):
    def __init__(self) -> None:
        super().__init__(f"{MATRIX_PATH} is damaged. Run `mcpprobe matrix rebuild`.")


def document(rows: list[Row]) -> Matrix:
    return Matrix(format=FORMAT, revisions=list(TRACKED), statuses=list(Status), rows=rows)


def read_rows(root: Root) -> Iterator[Row]:
    with root.held_still():
        if not root.matrix.exists() and not root.run_files():
            return
        for row in scan(root.matrix):
            if row is None:
                raise DamagedMatrix
            yield row


def scan(path: Path) -> Iterator[Row | None]:
    """Each row that can be read, and None for each place where the file is not as it should be."""
    if not path.exists():
        yield None
        return
    with path.open("rb") as file:
        if not _is_header(path, file.readline()):
            if (reformatted := _read_whole(path)) is not None:
                yield from reformatted.rows
                return
            yield None
        comma, closed = b"", False
        for line in filter(None, map(bytes.strip, file)):
            if line == _END.strip() and not closed:
                closed = True
                continue
            if closed or not line.startswith(comma + b"{") or line.endswith(b","):
                yield None
            comma = b","
            try:
                yield Row.model_validate_json(line.strip(b","))
            except ValidationError:
                yield None
        if not closed:
            yield None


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
            data = b"".join(_lines(rows, first=kept.rstrip().endswith(b"["))) + _END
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
    for path in root.run_files():
        with suppress(DamagedRun):  # `verify` reports it
            for row in Run.read(path).rows:
                rows.setdefault((row.run, row.revision), row)
    _write(root, rows.values())


def rebuild(root: Root) -> int:
    """Derive the rows from the runs alone, keeping their order. Returns how many there are."""
    derived = {(r.run, r.revision): r for path in root.run_files() for r in Run.read(path).rows}
    seals = {(row.run, row.seal) for row in derived.values()}
    old = [(row.run, row.revision, row.seal) for row in scan(root.matrix) if row]
    orphans = sorted({run for run, _, seal in old if (run, seal) not in seals})
    if orphans:
        raise DamagedEvidence(
            f"The matrix has rows for runs that are missing or were rewritten: "
            f"{', '.join(orphans)}. Restore those files from version control. "
            f"To give a run up, delete its lines from {MATRIX_PATH} and rebuild again."
        )
    order = dict.fromkeys([*((run, revision) for run, revision, _ in old), *derived])
    _write(root, (derived[key] for key in order if key in derived))
    return len(derived)


def _write(root: Root, rows: Iterable[Row]) -> None:
    header = document([]).model_dump_json().encode().removesuffix(_END.strip()) + b"\n"
    replace_file(root.matrix, [header, *_lines(rows, first=True), _END])


def _lines(rows: Iterable[Row], first: bool) -> Iterator[bytes]:
    for row in rows:
        yield (b"" if first else b",") + row.model_dump_json().encode() + b"\n"
        first = False


def _is_header(path: Path, line: bytes) -> bool:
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
