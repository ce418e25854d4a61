"""The matrix rows of compacted runs: one compressed file for each month.

Most nights repeat the statuses of the night before. So a month holds each distinct set of statuses
once, and a year of rows is read in the time that a month of the main matrix takes.
"""

import json
import lzma
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field, NonNegativeInt

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence.models import (
    FORMAT,
    Digest,
    Model,
    Row,
    RunId,
    ServerInfo,
    TargetInfo,
    Timestamp,
)
from mcpprobe.evidence.root import COMPACTED_ROWS_PATH, Root, keep_binary_in_git
from mcpprobe.evidence.store.runs import check_format
from mcpprobe.files import sync_folder, write_atomically
from mcpprobe.spec.terms import Scope, Status

T = TypeVar("T")

_NO_MEMBERS = dict.fromkeys(Row.model_fields)  # in their order, which JSON keeps

# The run, its seal, the time and the revision, then the places of the target, server and statuses.
ShortRow = tuple[RunId, Digest, Timestamp, str, NonNegativeInt, NonNegativeInt, NonNegativeInt]


class CompactedMonth(Model):
    format: Literal[1]
    targets: list[TargetInfo]
    servers: list[ServerInfo | None]
    statuses: list[dict[Scope, dict[str, Status]]]
    rows: list[ShortRow] = Field(
        description="run, seal, observed_at, revision, and a place in each of the three lists."
    )


class DamagedMonth(DamagedEvidence):
    def __init__(self, path: Path) -> None:
        name = f"{COMPACTED_ROWS_PATH}/{path.name}"
        super().__init__(f"{name} is damaged. Run `mcpprobe matrix rebuild`.")


class Month:
    """A month's file as it was read. Its rows share their maps of statuses."""

    def __init__(self, path: Path) -> None:
        self._stored = stored = _read(path)
        # Copying a row takes a third of the time of making one.
        self._patterns = [
            Row.model_construct(None, **_NO_MEMBERS | {s.value: statuses.get(s, {}) for s in Scope})
            for statuses in stored.statuses
        ]
        self.runs: dict[str, list[ShortRow]] = {}
        for row in stored.rows:
            self.runs.setdefault(row[0], []).append(row)
        sizes = len(stored.targets), len(stored.servers), len(stored.statuses)
        places = list(zip(*stored.rows, strict=True))[-len(sizes) :]
        if any(max(column) >= size for column, size in zip(places, sizes, strict=False)):
            raise DamagedMonth(path)
        if any(month_name(run_id) != path.name for run_id in self.runs):
            raise DamagedMonth(path)

    def row(self, short: ShortRow) -> Row:
        run, seal, observed_at, revision, target, server, statuses = short
        members = {
            "run": run,
            "seal": seal,
            "observed_at": observed_at,
            "target": self._stored.targets[target],
            "server": self._stored.servers[server],
            "revision": revision,
        }
        return self._patterns[statuses].model_copy(update=members)

    def rows(self) -> Iterator[Row]:
        return map(self.row, self._stored.rows)


class MonthWriter:
    """Takes rows in, and keeps only what they do not repeat."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._targets: dict[TargetInfo, int] = {}
        self._servers: dict[ServerInfo | None, int] = {}
        self._statuses: dict[str, int] = {}
        self._rows: dict[ShortRow, None] = {}
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        statuses = json.dumps({scope: row.statuses(scope) for scope in Scope})
        indexes = (
            _index(self._targets, row.target),
            _index(self._servers, row.server),
            _index(self._statuses, statuses),
        )
        self._rows[(row.run, row.seal, row.observed_at, row.revision, *indexes)] = None

    def write(self, path: Path) -> None:
        month = CompactedMonth(
            format=FORMAT,
            targets=list(self._targets),
            servers=list(self._servers),
            statuses=list(map(json.loads, self._statuses)),
            rows=list(self._rows),
        )
        keep_binary_in_git(path.parent)
        write_atomically(path, [lzma.compress(month.model_dump_json().encode() + b"\n")])
        sync_folder(path.parent)


def month_name(run_id: str) -> str:
    return f"{run_id[:4]}-{run_id[4:6]}.json.xz"


def month_files(root: Root) -> list[Path]:
    """Oldest first."""
    return sorted(root.compacted_rows.glob("[0-9][0-9][0-9][0-9]-[0-9][0-9].json.xz"))


def readable_rows(root: Root) -> Iterator[Row]:
    """Of the months that are not damaged."""
    for path in month_files(root):
        with suppress(DamagedMonth):
            yield from Month(path).rows()


def _index(table: dict[T, int], value: T) -> int:
    return table.setdefault(value, len(table))


def _read(path: Path) -> CompactedMonth:
    try:
        text = lzma.decompress(path.read_bytes())
    except lzma.LZMAError:
        raise DamagedMonth(path) from None
    try:
        return CompactedMonth.model_validate_json(text)
    except ValueError:
        with suppress(ValueError, AttributeError, RecursionError):
            check_format(path, json.loads(text))
        raise DamagedMonth(path) from None
