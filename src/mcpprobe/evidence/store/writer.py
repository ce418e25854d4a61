"""Writing a run so that no crash can harm earlier evidence.

A run is written under `evidence/.pending/` while its lock is held. Once sealed, its rows go into
the matrix and then it is renamed into `runs/`. The rename is the last step, so whatever was left
half done still shows as a pending file that nobody has locked, and `repair` finishes it.
"""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary

from filelock import FileLock, Timeout

from mcpprobe.errors import UnwritableEvidence
from mcpprobe.evidence.models import (
    ExchangeEntry,
    Model,
    Observation,
    Record,
    Row,
    RunEntry,
    SealEntry,
    timestamp,
)
from mcpprobe.evidence.root import Root, names_in
from mcpprobe.evidence.store import matrix
from mcpprobe.evidence.store.chain import (
    chained,
    compacted_path,
    raw_lines,
    read_lines,
    uncompressed_name,
)
from mcpprobe.evidence.store.runs import (
    DamagedRun,
    NewerFormat,
    Run,
    check_format,
    record_id,
    rows_of,
)
from mcpprobe.files import draft_of, write_atomically

_PENDING = re.compile(r"\d{4}-\d\d-\d\d_")

# This process's writers, by the path of their pending file. A sweep has many at once, and trying
# the lock of each at the start of every other would cost more than writing the runs.
_LIVE: "WeakValueDictionary[str, RunWriter]" = WeakValueDictionary()


class RunWriter:
    """Every method raises UnwritableEvidence when the disk refuses."""

    def __init__(self, root: Root, target_name: str) -> None:
        self.started_at = timestamp()
        date, nonce = self.started_at[:10], secrets.token_hex(5)
        self.run_id = f"{date.replace('-', '')}-{nonce}"
        slug = re.sub(r"[^a-z0-9]+", "-", re.sub(r"^https?:", "", target_name.lower()))
        time = re.sub(r"[:.]", "", self.started_at[11:])
        name = f"{date}_{time}-{slug[:40].strip('-') or 'target'}-{nonce}.jsonl"
        self._root = root
        self._header: RunEntry | None = None
        self._records: list[Record] = []
        with writing(root):
            root.prepare()
            # All under the root's lock, or another run's repair could take the new file for dead.
            with root.lock():
                repair(root)
                _prove_writable(root, date)
                self._lock = _lock_for(root.pending / name)
                self._lock.acquire()
                self._file = _Appender(root.pending / name)
                _LIVE[str(self._file.path)] = self

    @property
    def next_index(self) -> int:
        return self._file.count

    def begin(self, header: RunEntry) -> None:
        self._header = header
        self._add("run", header)

    def add_exchange(self, entry: ExchangeEntry) -> None:
        self._add("exchange", entry)

    def add_record(self, observation: Observation) -> Record:
        id_ = record_id(self.run_id, self._add("record", observation))
        self._records.append(Record.model_construct(**dict(observation), id=id_))
        return self._records[-1]

    def seal(self, state: Literal["complete", "interrupted"]) -> Path:
        assert self._header is not None
        with writing(self._root):
            rows = rows_of(self._header, self._records, self._file.seal(state))
            with self._root.lock():
                return _publish(self._root, self._file.path, rows)

    def close(self) -> None:
        """Let go of the file. If it was not sealed, the next run repairs it."""
        _LIVE.pop(str(self._file.path), None)
        self._file.close()
        self._lock.release()
        with suppress(OSError):
            Path(self._lock.lock_file).unlink()

    def _add(self, kind: str, model: Model) -> str:
        with writing(self._root):
            return self._file.add(kind, model)


class _Appender:
    def __init__(self, path: Path, count: int = 0, last_hash: str | None = None) -> None:
        self.path, self.count, self._last_hash = path, count, last_hash
        self._file = path.open("ab", buffering=0)

    def add(self, kind: str, model: Model) -> str:
        line, self._last_hash = chained(self.count, kind, self._last_hash, model)
        while line:
            line = line[self._file.write(line) :]
        self.count += 1
        return self._last_hash

    def seal(self, state: Literal["complete", "interrupted"]) -> str:
        seal = SealEntry(entries=self.count + 1, state=state, sealed_at=timestamp())
        with self._file:
            digest = self.add("seal", seal)
            os.fsync(self._file.fileno())
        return digest

    def close(self) -> None:
        self._file.close()


def adopt(root: Root, run: Run) -> None:
    """Copy in a sealed run that lies elsewhere as `<date>/<name>`, unless the root has it."""
    pending = root.pending / f"{run.path.parent.name}_{uncompressed_name(run.path)}"
    with writing(root, "Fix that, or choose another folder with --root."):
        root.prepare()
        with root.lock():
            repair(root)
            if root.run_file(run.header.run) is None:
                # Whole or absent: repair would give half a copy a seal of its own.
                write_atomically(pending, raw_lines(run.path))
                _recover(root, pending)


def repair(root: Root) -> None:
    """Finish what dead runs left behind. The caller holds the root's lock."""
    draft_of(root.matrix).unlink(missing_ok=True)
    if not matrix.is_appendable(root.matrix):
        matrix.mend(root)
    recover_pending(root)


def recover_pending(root: Root) -> None:
    folder = root.pending
    stems = {name.rpartition(".")[0] or name for name in names_in(folder) if _PENDING.match(name)}
    for stem in sorted(stems):
        if f"{folder}{os.sep}{stem}.jsonl" in _LIVE:
            continue
        path = folder / f"{stem}.jsonl"
        try:
            with _lock_for(path).acquire(blocking=False), suppress(NewerFormat, DamagedRun):
                _recover(root, path)
        except Timeout:
            continue  # its run is still going
        path.with_suffix(".lock").unlink(missing_ok=True)


def _recover(root: Root, path: Path) -> None:
    if not path.exists():
        return
    final = _destination(root, path)
    if final.exists() or compacted_path(final).exists():
        path.unlink()  # a copy of the root caught the run half way, and it has landed since
        return
    count, size, last = 0, 0, None
    for line in read_lines(path):
        if not (line.entry and line.terminated):
            break
        if last is None:
            check_format(path, line.entry)
        count, size, last = count + 1, size + line.size, line
    if last is None:
        path.unlink()  # not even the first line was written
        return
    os.truncate(path, size)
    if last.kind != "seal":
        _Appender(path, count, last.entry["hash"]).seal("interrupted")
    run = Run.read(path)
    mentions = (text for text in matrix.texts(root.matrix) if run.header.run.encode() in text)
    listed = {r.revision for r in map(matrix.parsed, mentions) if r and r.run == run.header.run}
    _publish(root, path, [row for row in run.rows if row.revision not in listed])


def _destination(root: Root, pending: Path) -> Path:
    date, _, name = pending.name.partition("_")
    return root.runs / date / name


def _publish(root: Root, pending: Path, rows: list[Row]) -> Path:
    final = _destination(root, pending)
    final.parent.mkdir(exist_ok=True)
    if not matrix.is_appendable(root.matrix):
        matrix.mend(root)
    matrix.append(root, rows)
    return pending.rename(final)


def _prove_writable(root: Root, date: str) -> None:
    """Fail now, before anything is sent, at whatever would fail when the run is sealed."""
    folder = root.runs / date
    folder.mkdir(exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"{folder} is read-only")
    root.matrix.open("r+b").close()


def _lock_for(pending: Path) -> FileLock:
    return FileLock(pending.with_suffix(".lock"), thread_local=False)


@contextmanager
def writing(
    root: Root, advice: str = "Fix that, choose another folder with --root, or use --no-record."
) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnwritableEvidence(
            f"Cannot write evidence in {root.path}: {error.strerror or error}. {advice}"
        ) from error
