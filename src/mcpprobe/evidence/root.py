"""The folders and files under an evidence root, and its lock."""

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
COMPACTED_ROWS_PATH = "matrix/compacted"
RUNS_PATH = "evidence/runs"
COMPACTED = ".xz"  # the suffix of a compacted run file

_IGNORED = (b"/.pending/", b"/.lock")
_RUN_FILE = re.compile(r"(\d{4})-(\d\d)-(\d\d)/.*-([0-9a-f]{10})\.jsonl(?:\.xz)?")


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
    def compacted_rows(self) -> Path:
        return self.path / COMPACTED_ROWS_PATH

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
        _add_lines(self.pending.parent / ".gitignore", *_IGNORED)

    def lock(self) -> BaseFileLock:
        """Held while the matrix changes or a run moves into `runs/`."""
        return FileLock(self.pending.parent / ".lock")

    @contextmanager
    def held_still(self) -> Iterator[None]:
        """Keeps writers from adding a run meanwhile. A root with no writer is not locked."""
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
        folder = self.day_of(run_id)
        name = run_names_in(folder).get(run_id.partition("-")[2])
        return None if name is None else folder / name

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


def run_names_in(folder: Path) -> dict[str, str]:
    """By the nonce of each run. One that is there in both forms is read uncompressed."""
    names = names_in(folder)
    return {
        name.removesuffix(ending).rpartition("-")[2]: name
        for ending in (f".jsonl{COMPACTED}", ".jsonl")
        for name in names
        if name.endswith(ending)
    }


def keep_binary_in_git(folder: Path) -> None:
    """A repository may ignore archives, or convert the line ends of every file."""
    folder.mkdir(exist_ok=True)
    _add_lines(folder / ".gitignore", b"!*.xz")
    _add_lines(folder / ".gitattributes", b"*.xz binary")


def _add_lines(path: Path, *lines: bytes) -> None:
    present = path.read_bytes() if path.exists() else b""
    if missing := [line for line in lines if line not in map(bytes.strip, present.splitlines())]:
        gap = b"\n" if present and not present.endswith(b"\n") else b""
        with path.open("ab") as file:
            file.write(gap + b"\n".join(missing) + b"\n")


def _files_under(folder: Path | str) -> Iterator[str]:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(folder) as it:
        for entry in it:
            if entry.name.endswith(".jsonl"):
                yield entry.path
            elif entry.name.endswith(f".jsonl{COMPACTED}"):
                if not Path(entry.path.removesuffix(COMPACTED)).exists():
                    yield entry.path
            elif entry.is_dir(follow_symlinks=False):
                yield from _files_under(entry.path)
