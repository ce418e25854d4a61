"""The hash chain of a run file: writing a line, and finding what was changed."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from mcpprobe.evidence.models import Model

_HASH_MEMBER = b',"hash":'
_HASH_VALUE = re.compile(rb'"([0-9a-f]{64})"}')


@dataclass(frozen=True)
class Line:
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
    kind: str | None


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


def read_lines(path: Path) -> Iterator[Line]:
    with path.open("rb") as file:
        for raw in file:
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
    return entry if type(entry.get("index")) is int and isinstance(entry.get("kind"), str) else {}


def link_of(line: Line) -> Link | None:
    entry = line.entry
    return Link(entry["index"], entry.get("prev"), entry["hash"], line.kind) if entry else None


def find_breaks(links: list[Link | None], torn: bool) -> list[Break]:
    """The fewest changes that explain a file. A link is None where a line fails its own hash.

    `torn` says that the last line has no line end.
    """
    if torn and links[-1] is None:
        links = links[:-1]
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
    while unlinked:
        index = max(unlinked)
        unlinked -= {index, index - 1}
        breaks.append(Break("edited", index))

    if last not in edited and (last < 0 or placed[last].kind != "seal"):
        breaks.append(Break("truncated", last + 1))
    return sorted(breaks, key=lambda found: found.index)


def _place(links: list[Link | None]) -> tuple[dict[int, Link], list[Break]]:
    """Gives each index its line, in file order. The lines left over were edited or inserted."""
    vouched = {link.prev for link in links if link}
    seals = [link.index for link in links if link and link.kind == "seal"]
    end = min(seals, default=len(links) * 2)
    chosen: dict[int, int] = {}
    for position, link in enumerate(links):
        if link is None or not 0 <= link.index <= end:
            continue
        rival = links[chosen[link.index]] if link.index in chosen else None
        if rival is None or (link.hash in vouched and rival.hash not in vouched):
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
