"""The hash chain of a run file: writing a line, and finding what was changed."""

import gzip
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from mcpprobe.evidence.models import Model

_HASH_MEMBER = b',"hash":'
_HASH_VALUE = re.compile(rb'"([0-9a-f]{64})"}')


class Line(NamedTuple):
    """An entry as read. `entry` is empty unless the line matches its own hash."""

    entry: dict[str, Any]
    size: int
    terminated: bool

    @property
    def kind(self) -> str | None:
        return self.entry.get("kind")


@dataclass(frozen=True)
class Link:
    index: int
    prev: str | None
    hash: str
    is_seal: bool


@dataclass(frozen=True)
class Break:
    kind: str
    index: int


def chained(index: int, kind: str, prev: str | None, model: Model) -> tuple[bytes, str]:
    """The line for an entry, and its hash."""
    members = model.model_dump_json(exclude_defaults=True).encode()[1:-1]
    start = json.dumps({"index": index, "kind": kind, "prev": prev}, separators=(",", ":"))
    hashed = start[:-1].encode() + b"," + members
    digest = hashlib.sha256(hashed).hexdigest()
    return hashed + _HASH_MEMBER + f'"{digest}"}}\n'.encode(), digest


def raw_lines(path: Path) -> Iterator[bytes]:
    """Of a run file, or of a compressed one such as the package carries."""
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        yield from file


def read_lines(path: Path) -> Iterator[Line]:
    for raw in raw_lines(path):
        entry = _intact_entry(raw.removesuffix(b"\n").removesuffix(b"\r"))
        yield Line(entry, len(raw), raw.endswith(b"\n"))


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


def link_of(line: Line) -> Link | None:
    entry = line.entry
    if not entry:
        return None
    # Two of a seal's three signs, so that one edit neither makes a seal nor hides one.
    signs = (line.kind == "seal") + ("entries" in entry) + ("sealed_at" in entry)
    return Link(entry["index"], entry["prev"], entry["hash"], signs >= 2)


def find_breaks(links: list[Link | None], torn: bool, seal: str | None = None) -> list[Break]:
    """The fewest changes that explain a file. A link is None where a line fails its own hash.

    `torn` says that the last line has no line end. `seal` is the hash that it should have.
    """
    if _is_whole(links):
        return []
    if torn and links[-1] is None and not any(link and link.is_seal for link in links):
        links = links[:-1]
    links = _without_renumbered(links)
    placed, breaks = _place(links)
    edited = {found.index for found in breaks if found.kind == "edited"}
    last = max([*placed, *edited], default=-1)

    present = sorted({-1, *placed, *edited})
    breaks += [Break("removed", a + 1) for a, b in pairwise(present) if b > a + 1]

    order = list(placed)
    moved = [index for index, due in zip(order, sorted(order), strict=True) if index != due]
    if moved:
        breaks.append(Break("reordered", min(moved)))

    # An entry that was edited and given a new hash no longer matches the `prev` below it. If its
    # own `prev` was the thing changed, the link above breaks too, and one edit explains both.
    unlinked = {i for i in placed if i + 1 in placed and placed[i + 1].prev != placed[i].hash}
    if 0 in placed and placed[0].prev is not None:
        unlinked.add(0)
    if last - 1 in unlinked and placed[last].is_seal and seal not in (None, placed[last].hash):
        unlinked.add(last)
    while unlinked:
        index = max(unlinked)
        unlinked -= {index, index - 1}
        breaks.append(Break("edited", index))

    if last not in edited and (last < 0 or not placed[last].is_seal):
        breaks.append(Break("truncated", last + 1))
    return sorted(breaks, key=lambda found: found.index)


def _is_whole(links: list[Link | None]) -> bool:
    """The usual case, in one pass."""
    prev, last = None, len(links) - 1
    for index, link in enumerate(links):
        if link is None or (link.index, link.prev, link.is_seal) != (index, prev, index == last):
            return False
        prev = link.hash
    return bool(links)


def _without_renumbered(links: list[Link | None]) -> list[Link | None]:
    """A line that follows from the one above it, and has another index than the next, is edited."""
    due: dict[str | None, int] = {link.hash: link.index + 1 for link in links if link}
    above = [None, *(link.hash if link else "" for link in links)]
    return [
        None if link and link.prev == prev and link.index != due.get(prev, 0) else link
        for link, prev in zip(links, above, strict=False)
    ]


def _place(links: list[Link | None]) -> tuple[dict[int, Link], list[Break]]:
    """Gives each index its line, in file order. The lines left over were edited or inserted."""
    vouched = {link.prev for link in links if link}
    seals = [link.index for link in links if link and link.is_seal]
    end = min(seals, default=len(links) * 2)
    chosen: dict[int, int] = {}
    for position, link in enumerate(links):
        if link is None or not 0 <= link.index <= end:
            continue
        rival = links[chosen[link.index]] if link.index in chosen else None
        if rival is None or (link.hash in vouched, link.is_seal) > (
            rival.hash in vouched,
            rival.is_seal,
        ):
            chosen[link.index] = position

    placed, misfits, due = {}, [], 0
    for position, link in enumerate(links):
        if link is not None and chosen.get(link.index) == position:
            placed[link.index], due = link, link.index + 1
        elif due in chosen or due > end:
            misfits.append(Break("inserted", position))
        else:
            misfits.append(Break("edited", due))
            due += 1
    return placed, misfits
