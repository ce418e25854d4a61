"""A root's runs, found through the matrix and verified as they are read."""

import gc
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence.models import Record, Row
from mcpprobe.evidence.root import Root, run_names_in
from mcpprobe.evidence.store import matrix
from mcpprobe.evidence.store.compacted_rows import Month, ShortRow, month_files, month_name
from mcpprobe.evidence.store.runs import Run, records_of_probes

_ROW_START = b'{"run":"'
_RUN_ID = slice(len(_ROW_START), len(_ROW_START) + len("20261225-7c1e9a40d2"))


class Archive:
    """Reads the matrix once, and parses only the rows that are asked for."""

    def __init__(self, root: Root) -> None:
        self.root = root
        self._runs: dict[str, Run | DamagedEvidence] = {}
        self._days: dict[Path, dict[str, str]] = {}
        self._months: dict[str, Month | None] = {}

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        """All of them, by run id."""
        return {row.run: self.rows_of(row.run) for row in self.first_rows()}

    def rows_of(self, run_id: str) -> list[Row]:
        if run_id in self._texts:
            return list(map(matrix.row_of, self._texts[run_id]))
        month = self._month(month_name(run_id))
        return list(map(month.row, month.runs.get(run_id, ()))) if month else []

    def rows_at(self, revision: str) -> list[Row]:
        mark = f'"{revision}"'.encode()
        likely = (text for texts in self._texts.values() for text in texts if mark in text)
        with _in_bulk():
            old = (m.row(r) for m, rows in self._compacted() for r in rows if revision in r)
            return [*old, *(row for row in map(matrix.row_of, likely) if row.revision == revision)]

    def first_rows(self) -> Iterator[Row]:
        """One for each run."""
        old = (month.row(rows[0]) for month, rows in self._compacted())
        return chain(old, (matrix.row_of(texts[0]) for texts in self._texts.values()))

    def forget_rows(self) -> None:
        """For when a run has been added."""
        self.__dict__.pop("rows", None)
        self.__dict__.pop("_texts", None)
        self._months.clear()

    def holds(self, run_id: str) -> bool:
        return self._file(run_id) is not None

    def run(self, run_id: str) -> Run:
        """As `read`, but each run is read once and kept."""
        if run_id not in self._runs:
            try:
                self._runs[run_id] = self.read(run_id)
            except DamagedEvidence as damage:
                self._runs[run_id] = damage
        found = self._runs[run_id]
        if isinstance(found, DamagedEvidence):
            raise found
        return found

    def read(self, run_id: str) -> Run:
        """Raises DamagedEvidence for whatever `verify` would find wrong with this run."""
        path = self._file(run_id)
        if path is None:
            raise DamagedEvidence(
                f"The matrix lists run {run_id}, but its file is gone. "
                "Restore it from version control."
            )
        if not (listed := self.rows_of(run_id)):  # another process may have added it since
            self.forget_rows()
            listed = self.rows_of(run_id)
        try:
            run = Run.read(path, listed[0].seal if listed else None)
        except OSError as error:
            raise DamagedEvidence(f"{path.name} cannot be read: {error.strerror}.") from error
        if run.header.run != run_id:
            raise DamagedEvidence(f"{path.name} holds another run. Run `mcpprobe verify`.")
        if _by_revision(run.rows) != _by_revision(listed):
            raise DamagedEvidence(f"The matrix disagrees with run {run_id}. Run `mcpprobe verify`.")
        return run

    def records(self, run_id: str, cells: Collection[tuple[str, str]]) -> list[Record]:
        """The records of these cells, and perhaps others. For a few, it is faster than `read`."""
        path, rows = self._file(run_id), {row.revision: row for row in self.rows_of(run_id)}
        if path and rows:
            found = records_of_probes(
                path, next(iter(rows.values())), {probe for probe, _ in cells}
            )
            listed = {
                (r.probe, r.revision)
                for r in found or ()
                if r.revision in rows
                and rows[r.revision].statuses(r.scope).get(r.probe) is r.status
            }
            if found and listed.issuperset(cells):
                return found
        return self.read(run_id).records  # which says what is wrong

    def at(self, path: Path) -> Run:
        """As `read`, for a file under the root's runs."""
        run_id = self.root.run_id(path)
        if run_id is None or (run := self.read(run_id)).path != path:
            raise DamagedEvidence(f"{path.name} is misplaced. Run `mcpprobe verify`.")
        return run

    @cached_property
    def _texts(self) -> dict[str, list[bytes]]:
        texts: dict[str, list[bytes]] = {}
        with _in_bulk():
            for text in matrix.read_texts(self.root):
                plain = text.startswith(_ROW_START) and text.endswith(b"}")
                run_id = text[_RUN_ID].decode("latin-1") if plain else matrix.row_of(text).run
                texts.setdefault(run_id, []).append(text)
        return texts

    def _compacted(self) -> Iterator[tuple[Month, list[ShortRow]]]:
        """Each run that is not in the main file. That is read first, since rows move out of it."""
        recent = self._texts
        for month in filter(None, (self._month(path.name) for path in month_files(self.root))):
            yield from ((month, rows) for run, rows in month.runs.items() if run not in recent)

    def _month(self, name: str) -> Month | None:
        if name not in self._months:
            path = self.root.compacted_rows / name
            with _in_bulk():
                self._months[name] = Month(path) if path.is_file() else None
        return self._months[name]

    def _file(self, run_id: str) -> Path | None:
        """A day's folder is listed again only when the run is not where it was."""
        folder, nonce = self.root.day_of(run_id), run_id.partition("-")[2]
        name = self._days.get(folder, {}).get(nonce)
        if name is None or not (folder / name).exists():
            self._days[folder] = run_names_in(folder)
            name = self._days[folder].get(nonce)
        return None if name is None else folder / name


@contextmanager
def _in_bulk() -> Iterator[None]:
    """Pauses the garbage collector, which takes half the time of reading thousands of rows."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _by_revision(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row.revision)
