"""Where things lie under an evidence root."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock

from mcpprobe import system
from mcpprobe.errors import UsageError

MATRIX_PATH = "matrix/conformance-matrix.json"
RUNS_PATH = "evidence/runs"

_IGNORED = (b"/.pending/", b"/.lock")
_RUN_FILE = re.compile(r"(\d{4})-(\d\d)-(\d\d)/.*-([0-9a-f]{10})\.jsonl")


@dataclass(frozen=True)
class Root:
    path: Path

    @classmethod
    def find(cls, given: Path | None) -> "Root":
        if given is not None:
            return cls(given.expanduser().absolute())
        here = Path.cwd()
        for folder in (here, *here.parents):
            config = folder / "mcpprobe.toml"
            if config.is_file() and system.is_planted(config, here):
                break
            if config.is_file() or (folder / MATRIX_PATH).is_file():
                return cls(folder)
        return cls(here)

    @property
    def matrix(self) -> Path:
        return self.path / MATRIX_PATH

    @property
    def runs(self) -> Path:
        return self.path / RUNS_PATH

    @property
    def pending(self) -> Path:
        return self.path / "evidence" / ".pending"

    def require_evidence(self) -> "Root":
        if not self.matrix.exists() and not self.runs.exists():
            raise UsageError(
                f"There is no evidence in {self.path}. "
                "Record some with `mcpprobe run`, or name its folder with --root."
            )
        return self

    def prepare(self) -> None:
        for folder in (self.pending, self.runs, self.matrix.parent):
            folder.mkdir(parents=True, exist_ok=True)
        ignore = self.pending.parent / ".gitignore"
        present = ignore.read_bytes() if ignore.exists() else b""
        if missing := [line for line in _IGNORED if line not in present.split()]:
            gap = b"\n" if present and not present.endswith(b"\n") else b""
            with ignore.open("ab") as file:
                file.write(gap + b"\n".join(missing) + b"\n")

    def lock(self) -> BaseFileLock:
        """Held while the matrix changes or a run moves into `runs/`."""
        return FileLock(self.pending.parent / ".lock")

    @contextmanager
    def held_still(self) -> Iterator[None]:
        """For readers: no run lands meanwhile. Where none is being written, nothing is locked."""
        with ExitStack() as stack:
            if self.pending.exists():
                with suppress(OSError):  # a read-only copy
                    stack.enter_context(self.lock())
            yield

    def run_files(self) -> list[Path]:
        """Oldest first."""
        return sorted(map(Path, _files_under(self.runs)))

    def run_paths(self) -> Iterator[str]:
        """The same in no order, and without holding them all."""
        return _files_under(self.runs)

    def has_runs(self) -> bool:
        return any(self.run_paths())

    def run_file(self, run_id: str) -> Path | None:
        folder, ending = self.day_of(run_id), f"-{run_id.partition('-')[2]}.jsonl"
        return next((folder / name for name in names_in(folder) if name.endswith(ending)), None)

    def day_of(self, run_id: str) -> Path:
        """The folder that holds the run."""
        return self.runs / f"{run_id[:4]}-{run_id[4:6]}-{run_id[6:8]}"

    def run_id(self, run_file: Path) -> str | None:
        """The id that leads to this file."""
        match = _RUN_FILE.fullmatch(run_file.relative_to(self.runs).as_posix())
        return "{}{}{}-{}".format(*match.groups()) if match else None

    def relative(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 - a day may hold thousands of runs
    except OSError:
        return []


def _files_under(folder: Path | str) -> Iterator[str]:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(folder) as it:
        for entry in it:
            if entry.name.endswith(".jsonl"):
                yield entry.path
            elif entry.is_dir(follow_symlinks=False):
                yield from _files_under(entry.path)
