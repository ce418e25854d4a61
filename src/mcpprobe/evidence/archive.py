"""A root's runs, found through the matrix and verified as they are read."""

from functools import cached_property

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence import matrix
from mcpprobe.evidence.models import Row
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.runs import Run


class Archive:
    """Reads the matrix and each run at most once."""

    def __init__(self, root: Root) -> None:
        self.root = root
        self._runs: dict[str, Run | DamagedEvidence] = {}

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        """By run id."""
        rows: dict[str, list[Row]] = {}
        for row in matrix.read_rows(self.root):
            rows.setdefault(row.run, []).append(row)
        return rows

    def forget_rows(self) -> None:
        """For when a run has been added."""
        self.__dict__.pop("rows", None)

    def holds(self, run_id: str) -> bool:
        return self.root.run_file(run_id) is not None

    def run(self, run_id: str) -> Run:
        """Raises DamagedEvidence for whatever `verify` would find wrong with this run."""
        if run_id not in self._runs:
            try:
                self._runs[run_id] = self._verified(run_id)
            except DamagedEvidence as damage:
                self._runs[run_id] = damage
        found = self._runs[run_id]
        if isinstance(found, DamagedEvidence):
            raise found
        return found

    def _verified(self, run_id: str) -> Run:
        path = self.root.run_file(run_id)
        if path is None:
            raise DamagedEvidence(
                f"The matrix lists run {run_id}, but its file is gone. "
                "Restore it from version control."
            )
        if run_id not in self.rows:  # another process may have added it since they were read
            self.forget_rows()
        listed = self.rows.get(run_id, [])
        try:
            run = Run.read(path, listed[0].seal if listed else None)
        except OSError as error:
            raise DamagedEvidence(f"{path.name} cannot be read: {error.strerror}.") from error
        if run.header.run != run_id:
            raise DamagedEvidence(f"{path.name} holds another run. Run `mcpprobe verify`.")
        if _by_revision(run.rows) != _by_revision(listed):
            raise DamagedEvidence(f"The matrix disagrees with run {run_id}. Run `mcpprobe verify`.")
        return run


def _by_revision(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row.revision)
