"""Compressing old runs, and moving their rows out of the main matrix.

Each step makes its copy whole before it removes the original, and readers accept a run or a row in
either place or in both. So a kill loses nothing, and the next compaction finishes the work.
"""

import lzma
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from mcpprobe.errors import DamagedEvidence, UsageError
from mcpprobe.evidence.root import Root, keep_binary_in_git
from mcpprobe.evidence.store import matrix
from mcpprobe.evidence.store.archive import Archive
from mcpprobe.evidence.store.chain import compacted_path, is_compacted
from mcpprobe.evidence.store.writer import repair, writing
from mcpprobe.files import sync_folder, write_atomically

# Text has no alignment (pb), and a run repeats long passages (nice_len).
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 2**22, "pb": 0, "nice_len": 273}]
_THREADS = min(os.cpu_count() or 1, 8)

Track = Callable[[list[Path]], Iterable[Path]]


@dataclass
class Compaction:
    runs: int = 0
    bytes_before: int = 0
    bytes_after: int = 0
    rows: int = 0
    skipped: dict[str, str] = field(default_factory=dict)  # by path, why a run was left as it is


def compact(root: Root, before: date, track: Track = iter) -> Compaction:
    """Runs that began before that UTC date. Others may read and record meanwhile."""
    done = Compaction()
    with writing(root, "Nothing was lost. Fix that, and compact again."), _alone(root):
        with root.lock():
            if not matrix.is_appendable(root.matrix):  # mending it could hide a lost run
                raise matrix.DamagedMatrix
            repair(root)
        old = [p for p in root.run_files() if p.parent.name < str(before) and not is_compacted(p)]
        archive = Archive(root)
        archive.first_rows()  # a damaged matrix stops all, and not each run in turn
        intact = _intact(archive, track(old), done)
        with ThreadPoolExecutor(_THREADS) as pool:
            while paths := list(islice(intact, _THREADS)):
                for path, packed in zip(paths, pool.map(_compressed, paths), strict=True):
                    _replace(root, path, packed, done)
        with root.lock():
            done.rows = matrix.move_compacted_rows(root)
    return done


@contextmanager
def _alone(root: Root) -> Iterator[None]:
    root.prepare()
    try:
        held = FileLock(root.pending / "compaction.lock").acquire(blocking=False)
    except Timeout:
        raise UsageError(f"Another `mcpprobe compact` is at work in {root.path}.") from None
    with held:
        yield


def _intact(archive: Archive, paths: Iterable[Path], done: Compaction) -> Iterator[Path]:
    for path in paths:
        try:
            archive.at(path)
            _check_earlier_copy(path)
        except DamagedEvidence as damage:
            done.skipped[archive.root.relative(path)] = str(damage)
        else:
            yield path


def _check_earlier_copy(path: Path) -> None:
    """Refuses a compressed copy, left by a kill or a merge, that differs from the run file."""
    copy = compacted_path(path)
    try:
        same = not copy.exists() or (
            lzma.decompress(copy.read_bytes()).splitlines() == path.read_bytes().splitlines()
        )
    except lzma.LZMAError:
        same = False
    if not same:
        raise DamagedEvidence(f"{copy.name} lies beside it, and differs. Delete the wrong one.")


def _compressed(path: Path) -> bytes:
    content = path.read_bytes()
    packed = lzma.compress(content, filters=_FILTERS)
    if lzma.decompress(packed) != content:
        raise OSError(f"{path.name} did not survive compression")
    return packed


def _replace(root: Root, path: Path, packed: bytes, done: Compaction) -> None:
    size, draft = path.stat().st_size, root.pending / "compaction.xz"
    keep_binary_in_git(root.runs)
    write_atomically(draft, [packed])
    with root.lock():  # so that whoever lists the runs sees this one under one name or the other
        draft.replace(compacted_path(path))
        sync_folder(path.parent)
        path.unlink()
    done.runs += 1
    done.bytes_before += size
    done.bytes_after += len(packed)
