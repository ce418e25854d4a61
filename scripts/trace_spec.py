"""Traces each heading of the specification to its probes, or to why it has none."""

import json
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import Any

from mcpprobe.probes.catalogue import catalogue
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.pages import anchor_key, page_key
from mcpprobe.spec.revisions import PROTOCOL

HEADINGS = json.loads(Path(__file__).with_name("spec_headings.json").read_bytes())
NOTES = tomllib.loads(Path(__file__).with_name("spec_notes.toml").read_text("utf-8"))

_SITE = "https://modelcontextprotocol.io/specification"
_KINDS = ("Probed", "Probed, with a known gap", "No probe", "Not on the wire", "No requirement")
_INTRODUCTION = """\
# Coverage of the specification

Not every requirement has a probe. This page takes each heading of each revision, and gives its
probes or says why it has none. `make generated` writes it.

- **Probed:** a probe judges what the heading says. That may be only some of its requirements, and a
  gap that we know of is named.
- **No probe:** it has a requirement that traffic could show, and nothing checks it.
- **Not on the wire:** its requirements are about storage, logs, a user interface or judgement, or
  they only point to other headings.
- **No requirement:** its own text has no MUST, SHOULD, REQUIRED, SHALL or RECOMMENDED. What a
  server sends is still [held against the schema](verdicts.md#schemas).
"""
_METHOD = """
A probe is listed under the heading that it cites, and wherever `scripts/spec_notes.toml` adds it.
The reasons are in that file too, and are model-written. `scripts/index_spec.py` lists the headings.
The Tasks, Apps and Skills extensions have their own repositories, and are not traced here; see
[the catalogue](catalogue.md) for their probes, and [the official suite](official-suite.md) for a
comparison with it."""


@dataclass(frozen=True)
class Traced:
    revision: str
    page: str
    heading: str  # empty for the text before the first
    keywords: int
    probes: tuple[str, ...]
    gap: str
    unseen: str

    @property
    def kind(self) -> str | None:
        """None for a requirement that has neither a probe nor a reason."""
        probed, with_gap, unprobed, unseen, informative = _KINDS
        if self.probes:
            return with_gap if self.gap else probed
        if self.gap or self.unseen:
            return unprobed if self.gap else unseen
        return None if self.keywords else informative

    @property
    def cell(self) -> str:
        parts = [
            ", ".join(f"`{probe}`" for probe in self.probes),
            self.gap and f"**No probe:** {self.gap}.",
            self.unseen and f"Not on the wire: {self.unseen}.",
        ]
        return "<br>".join(filter(None, parts))


def place(name: str) -> tuple[str, str]:
    page, _, anchor = name.partition("#")
    return page_key(page), anchor_key(anchor)


def trace(
    probes: Iterable[Probe] | None = None, notes: list[dict[str, Any]] = NOTES["note"]
) -> Iterator[Traced]:
    every = list(catalogue().values() if probes is None else probes)
    noted = {place(name): note for note in notes for name in note["at"]}
    for revision, pages in HEADINGS.items():
        binding = [probe for probe in every if revision in probe.revisions]
        cited = defaultdict(set)
        for probe in binding:
            page, anchor = place(
                (probe.spec_url(revision) or "").removeprefix(f"{_SITE}/{revision}/")
            )
            is_heading = anchor in map(anchor_key, pages.get(page, ()))
            cited[page, anchor if is_heading else ""].add(probe.id)
        for page, headings in pages.items():
            for heading, keywords in headings.items():
                own = cited[page, anchor_key(heading)]
                note = noted.get((page, anchor_key(heading)), {})
                globs = note.get("probes", ())
                added = {p.id for p in binding if any(fnmatchcase(p.id, glob) for glob in globs)}
                gap = note.get("gap", "" if own or added else note.get("missing", ""))
                applies = bool(keywords) and revision >= note.get("since", "")
                yield Traced(
                    revision,
                    page,
                    heading,
                    keywords,
                    tuple(sorted(own | added)),
                    gap if applies else "",
                    note.get("unseen", "") if keywords else "",
                )


def _span(rows: list[Traced]) -> str:
    revisions = [row.revision for row in rows]
    is_run = PROTOCOL.index(revisions[-1]) - PROTOCOL.index(revisions[0]) == len(revisions) - 1
    return (
        f"{revisions[0]} to {revisions[-1]}" if is_run and revisions[1:] else ", ".join(revisions)
    )


def _page_section(page: str, rows: list[Traced]) -> Iterator[str]:
    revisions = list(dict.fromkeys(row.revision for row in rows))
    links = (f"[{revision}]({_SITE}/{revision}/{page}".rstrip("/") + ")" for revision in revisions)
    yield f"\n## {page or 'index'}\n\n{' · '.join(links)}"
    alike = defaultdict(list)
    order = list(
        dict.fromkeys(
            row.heading for row in sorted(rows, key=lambda r: r.revision != revisions[-1])
        )
    )
    for row in sorted(rows, key=lambda row: order.index(row.heading)):
        alike[row.heading or "(before the first heading)", row.cell].append(row)
    if any(cell for _, cell in alike):
        yield "\n| Heading | Revisions | Probes, or why there are none |\n|---|---|---|"
        yield from (
            f"| {h} | {_span(same)} | {cell} |" for (h, cell), same in alike.items() if cell
        )
    if plain := [
        heading if len(same) == len(revisions) else f"{heading} ({_span(same)})"
        for (heading, cell), same in alike.items()
        if not cell and same[0].heading
    ]:
        yield f"\nNo requirement: {'; '.join(plain)}."


def trace_page() -> Iterator[str]:
    rows = [row for row in trace() if row.heading or row.cell]
    counts = Counter((row.revision, row.kind) for row in rows)
    yield _INTRODUCTION
    yield f"| Headings | {' | '.join(_KINDS)} |\n|---{'|--:' * len(_KINDS)}|"
    for revision in HEADINGS:
        yield f"| {revision} | {' | '.join(str(counts[revision, kind]) for kind in _KINDS)} |"
    yield _METHOD
    for page, same in groupby(sorted(rows, key=lambda row: row.page), lambda row: row.page):
        yield from _page_section(page, list(same))
