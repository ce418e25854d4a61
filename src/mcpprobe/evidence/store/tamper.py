"""Finding what was changed in a run file, from the links of its hash chain."""

from dataclasses import dataclass
from itertools import pairwise

from mcpprobe.evidence.store.chain import ChainLine


@dataclass(frozen=True)
class ChainLink:
    index: int
    prev: str | None
    hash: str
    is_seal: bool


@dataclass(frozen=True)
class ChainBreak:
    kind: str
    index: int


def link_of(line: ChainLine) -> ChainLink | None:
    entry = line.entry
    if not entry:
        return None
    # A seal needs two of its three signs, so a single edit can neither forge nor hide one.
    signs = (line.kind == "seal") + ("entries" in entry) + ("sealed_at" in entry)
    return ChainLink(entry["index"], entry["prev"], entry["hash"], signs >= 2)


def find_breaks(
    links: list[ChainLink | None], torn: bool, seal: str | None = None
) -> list[ChainBreak]:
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
    breaks += [ChainBreak("removed", a + 1) for a, b in pairwise(present) if b > a + 1]

    order = list(placed)
    moved = [index for index, due in zip(order, sorted(order), strict=True) if index != due]
    if moved:
        breaks.append(ChainBreak("reordered", min(moved)))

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
        breaks.append(ChainBreak("edited", index))

    if last not in edited and (last < 0 or not placed[last].is_seal):
        breaks.append(ChainBreak("truncated", last + 1))
    return sorted(breaks, key=lambda found: found.index)


def _is_whole(links: list[ChainLink | None]) -> bool:
    """The usual case, in one pass."""
    prev, last = None, len(links) - 1
    for index, link in enumerate(links):
        if link is None or (link.index, link.prev, link.is_seal) != (index, prev, index == last):
            return False
        prev = link.hash
    return bool(links)


def _without_renumbered(links: list[ChainLink | None]) -> list[ChainLink | None]:
    """A line that follows from the one above it, and has another index than the next, is edited."""
    due: dict[str | None, int] = {link.hash: link.index + 1 for link in links if link}
    above = [None, *(link.hash if link else "" for link in links)]
    return [
        None if link and link.prev == prev and link.index != due.get(prev, 0) else link
        for link, prev in zip(links, above, strict=False)
    ]


def _place(links: list[ChainLink | None]) -> tuple[dict[int, ChainLink], list[ChainBreak]]:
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
            misfits.append(ChainBreak("inserted", position))
        else:
            misfits.append(ChainBreak("edited", due))
            due += 1
    return placed, misfits
