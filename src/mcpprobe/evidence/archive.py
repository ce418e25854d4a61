"""A root's runs, found through the matrix and verified as they are read."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence import matrix
from mcpprobe.evidence.models import Row
from mcpprobe.evidence.root import Root, names_in
from mcpprobe.evidence.runs import Run

_ROW_START = b'{"run":"'
_RUN_ID = slice(len(_ROW_START), len(_ROW_START) + len("20261225-7c1e9a40d2"))
_FILE_ENDING = len("-7c1e9a40d2.jsonl")


class Archive:
    """Reads the matrix once, and parses only the rows that are asked for."""

    def __init__(self, root: Root) -> None:
        self.root = root
        self._runs: dict[str, Run | DamagedEvidence] = {}
        self._days: dict[Path, dict[str, str]] = {}

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        """All of them, by run id."""
        return {run_id: self.rows_of(run_id) for run_id in self._texts}

    def rows_of(self, run_id: str) -> list[Row]:
        return [matrix.row_of(text) for text in self._texts.get(run_id, ())]

    def rows_at(self, revision: str) -> list[Row]:
        mark = f'"{revision}"'.encode()
        likely = (text for texts in self._texts.values() for text in texts if mark in text)
        with _in_bulk():
            return [row for row in map(matrix.row_of, likely) if row.revision == revision]

    def first_rows(self) -> Iterator[Row]:
        """One for each run."""
        return (matrix.row_of(texts[0]) for texts in self._texts.values())

    def forget_rows(self) -> None:
        """For when a run has been added."""
        self.__dict__.pop("rows", None)
        self.__dict__.pop("_texts", None)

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
        if run_id not in self._texts:  # another process may have added it since they were read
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

    @cached_property
    def _texts(self) -> dict[str, list[bytes]]:
        texts: dict[str, list[bytes]] = {}
        with _in_bulk():
            for text in matrix.read_texts(self.root):
                plain = text.startswith(_ROW_START) and text.endswith(b"}")
                run_id = text[_RUN_ID].decode("latin-1") if plain else matrix.row_of(text).run
                texts.setdefault(run_id, []).append(text)
        return texts

    def _file(self, run_id: str) -> Path | None:
        """A day's folder is listed again only when the run is not where it was."""
        folder, ending = self.root.day_of(run_id), f"-{run_id.partition('-')[2]}.jsonl"
        name = self._days.get(folder, {}).get(ending)
        if name is None or not (folder / name).exists():
            self._days[folder] = {name[-_FILE_ENDING:]: name for name in names_in(folder)}
            name = self._days[folder].get(ending)
        return None if name is None else folder / name


@contextmanager
def _in_bulk() -> Iterator[None]:
    """Rows hold no cycles, and looking for some takes half the time of reading thousands."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _by_revision(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row.revision)
