"""The hash chain of a run file: writing a line, and reading it back."""

import gzip
import hashlib
import json
import lzma
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence.models import Model
from mcpprobe.evidence.root import COMPACTED

_HASH_MEMBER = b',"hash":'
_START = re.compile(rb'{"index":(\d+),"kind":"\w+","prev":([^,]+),')
_HASH_VALUE = re.compile(rb'"([0-9a-f]{64})"}')


class BadCompression(DamagedEvidence):
    pass


class ChainLine(NamedTuple):
    """An entry as read. `entry` is empty unless the line matches its own hash."""

    entry: dict[str, Any]
    size: int
    terminated: bool

    @property
    def kind(self) -> str | None:
        return self.entry.get("kind")


def chained(index: int, kind: str, prev: str | None, model: Model) -> tuple[bytes, str]:
    """The line for an entry, and its hash."""
    members = model.model_dump_json(exclude_defaults=True).encode()[1:-1]
    start = json.dumps({"index": index, "kind": kind, "prev": prev}, separators=(",", ":"))
    hashed = start[:-1].encode() + b"," + members
    digest = hashlib.sha256(hashed).hexdigest()
    return hashed + _HASH_MEMBER + f'"{digest}"}}\n'.encode(), digest


def is_compacted(path: Path) -> bool:
    return path.suffix == COMPACTED


def compacted_path(path: Path) -> Path:
    return path.with_name(uncompressed_name(path) + COMPACTED)


def uncompressed_name(path: Path) -> str:
    return path.name.removesuffix(COMPACTED).removesuffix(".gz")


def raw_lines(path: Path) -> Iterator[bytes]:
    """Of a run file, a compacted one, or one that the package carries."""
    with _reading(path) as file:
        yield from file


def content_of(path: Path) -> bytes:
    """A run file as it was written, also after a Windows checkout has changed its line ends."""
    with _reading(path) as file:
        return file.read().replace(b"\r\n", b"\n")


@contextmanager
def _reading(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with _opened(path) as file:
            yield file
    except (lzma.LZMAError, EOFError) as error:
        raise BadCompression(f"{path.name} cannot be decompressed.") from error


def _opened(path: Path) -> BufferedIOBase:
    if is_compacted(path):
        return lzma.LZMAFile(path)
    try:
        return gzip.GzipFile(path) if path.suffix == ".gz" else path.open("rb")
    except FileNotFoundError:
        if not compacted_path(path).exists():
            raise
        return lzma.LZMAFile(compacted_path(path))  # it was compacted since it was found


def read_lines(path: Path) -> Iterator[ChainLine]:
    for raw in raw_lines(path):
        entry = _intact_entry(raw.removesuffix(b"\n").removesuffix(b"\r"))
        yield ChainLine(entry, len(raw), raw.endswith(b"\n"))


def lines_sealed_by(path: Path, seal: str) -> list[bytes] | None:
    """The unparsed lines, or None unless their hash chain holds and ends in `seal`."""
    lines, prev = content_of(path).splitlines(), b"null"
    for index, line in enumerate(lines):
        hashed, _, stated = line.rpartition(_HASH_MEMBER)
        digest = b'"%b"' % hashlib.sha256(hashed).hexdigest().encode()
        start = _START.match(line)
        if not start or start.groups() != (b"%d" % index, prev) or stated != digest + b"}":
            return None
        prev = digest
    return lines if prev == f'"{seal}"'.encode() else None


def _intact_entry(line: bytes) -> dict[str, Any]:
    hashed, _, rest = line.rpartition(_HASH_MEMBER)
    stated = _HASH_VALUE.fullmatch(rest)
    if not stated or stated[1].decode() != hashlib.sha256(hashed).hexdigest():
        return {}
    try:
        entry: dict[str, Any] = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    shaped = type(entry.get("index")) is int and isinstance(entry.get("kind"), str)
    return entry if shaped and isinstance(entry.get("prev", 0), str | None) else {}
