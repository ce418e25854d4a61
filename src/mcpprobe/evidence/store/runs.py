"""Reading run files. A large result is stored once a run, and restored when it is read."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mcpprobe.errors import DamagedEvidence, UsageError
from mcpprobe.evidence.models import (
    FORMAT,
    RECORD_ID_PATTERN,
    ExchangeEntry,
    Part,
    Record,
    Row,
    RunEntry,
    SealEntry,
)
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.chain import BadCompression, lines_sealed_by, read_lines
from mcpprobe.evidence.store.tamper import ChainBreak, ChainLink, find_breaks, link_of
from mcpprobe.spec.terms import Scope
from mcpprobe.wire.values import member_span

_RECORD_START = re.compile(rb'{"index":\d+,"kind":"record","prev":"\w+","probe":"([^"]+)"')

_LARGE_RESULT = 512


class DamagedRun(DamagedEvidence):
    def __init__(self, path: Path, breaks: list[ChainBreak]) -> None:
        first = breaks[0]
        super().__init__(
            f"{path.name} is damaged ({first.kind} at entry {first.index}). "
            "Run `mcpprobe verify` for the full list, and restore the file from version control."
        )
        self.breaks = breaks


class NoSuchRun(UsageError):
    def __init__(self, root: Root, run_id: str) -> None:
        super().__init__(f"There is no run {run_id} in {root.runs}. Check the id, or --root.")


class MissingRecord(UsageError):
    pass


class NewerFormat(UsageError):
    def __init__(self, path: Path, found: int) -> None:
        super().__init__(
            f"{path.name} has format {found}, and this mcpprobe reads up to {FORMAT}. "
            "Upgrade mcpprobe."
        )


def check_format(path: Path, header: dict[str, Any]) -> None:
    found = header.get("format")
    if isinstance(found, int) and found > FORMAT:
        raise NewerFormat(path, found)


def record_id(run_id: str, entry_hash: str) -> str:
    return f"{run_id}-{entry_hash[:12]}"


def run_id_of(record_id: str, advice: str = "") -> str:
    if not re.fullmatch(RECORD_ID_PATTERN, record_id):
        example = "20261225-7c1e9a40d2-9f2c1ab07e33"
        raise MissingRecord(
            f"{record_id!r} is not a record id, which looks like {example}. {advice}".rstrip()
        )
    return record_id.rpartition("-")[0]


def rows_of(header: RunEntry, records: list[Record], seal: str) -> list[Row]:
    """What the matrix says of a run."""
    by_revision: dict[str, list[Record]] = {}
    for record in records:
        by_revision.setdefault(record.revision, []).append(record)
    return [
        Row(
            run=header.run,
            seal=seal,
            observed_at=group[0].observed_at,
            target=header.target,
            server=next((record.server for record in group if record.server), None),
            revision=revision,
            **{s.value: {r.probe: r.status for r in group if r.scope is s} for s in Scope},
        )
        for revision, group in sorted(by_revision.items())
    ]


@dataclass(frozen=True)
class Run:
    """A sealed run whose chain holds. Exchanges stay on disk until they are asked for."""

    path: Path
    header: RunEntry
    records: list[Record]
    seal: SealEntry
    seal_hash: str

    @classmethod
    def read(cls, path: Path, listed_seal: str | None = None) -> "Run":
        links: list[ChainLink | None] = []
        entries, torn = [], False
        try:
            for line in read_lines(path):
                links.append(link_of(line))
                torn = not line.terminated
                if line.kind != "exchange" or len(links) == 1:
                    entries.append(line.entry)
        except BadCompression:
            raise DamagedRun(path, [ChainBreak("unreadable", len(links))]) from None
        if entries:
            check_format(path, entries[0])
        if breaks := find_breaks(links, torn, listed_seal):
            raise DamagedRun(path, breaks)
        if line.kind != "seal":
            raise DamagedRun(path, [ChainBreak("edited", len(links) - 1)])
        entry = entries[0]
        try:
            header, records = RunEntry.model_validate(entry), []
            for entry in entries[1:-1]:
                id_ = record_id(header.run, entry["hash"])
                records.append(Record.model_validate({**entry, "id": id_}))
            entry = entries[-1]
            seal = SealEntry.model_validate(entry)
        except ValidationError:
            raise DamagedRun(path, [ChainBreak("invalid", entry["index"])]) from None
        if seal.entries != len(links):
            raise DamagedRun(path, [ChainBreak("edited", entry["index"])])
        records.sort(key=lambda record: record.revision)  # they are written as they become known
        return cls(path, header, records, seal, entry["hash"])

    @classmethod
    def find(cls, root: Root, run_id: str) -> "Run":
        path = root.run_file(run_id)
        if path is None:
            raise NoSuchRun(root, run_id)
        return cls.read(path)

    @property
    def is_narrowed(self) -> bool:
        """The user left probes out."""
        return any(map(self.header.options.get, ("quick", "only", "skip")))

    @property
    def rows(self) -> list[Row]:
        return rows_of(self.header, self.records, self.seal_hash)

    def record(self, wanted: str) -> Record:
        for record in self.records:
            if record.id == wanted:
                return record
        raise MissingRecord(
            f"Run {self.header.run} has no record {wanted}. Check the id's last part."
        )

    def cited(self) -> dict[tuple[str, str], list[ExchangeEntry]]:
        """The exchanges of each record, by its revision and probe."""
        stored = self.exchanges({index for record in self.records for index in record.exchanges})
        return {(r.revision, r.probe): [stored[i] for i in r.exchanges] for r in self.records}

    def exchanges(self, indexes: Iterable[int] | None = None) -> dict[int, ExchangeEntry]:
        """By default, all of them."""
        stored = {
            line.entry["index"]: line.entry
            for line in read_lines(self.path)
            if line.kind == "exchange"
        }

        def entry_at(index: int) -> ExchangeEntry:
            try:
                return ExchangeEntry.model_validate(stored.get(index))
            except ValidationError:
                raise DamagedRun(self.path, [ChainBreak("invalid", index)]) from None

        wanted = stored if indexes is None else indexes
        return {index: restored(entry_at(index), entry_at) for index in wanted}


def records_of_probes(path: Path, row: Row, probes: Collection[str]) -> list[Record] | None:
    """Parses only those. None where the run is not plainly the one that the row lists."""
    try:
        lines = lines_sealed_by(path, row.seal)
        if lines is None or RunEntry.model_validate_json(lines[0]).run != row.run:
            return None
        starts = ((_RECORD_START.match(line), line) for line in lines)
        entries = (
            json.loads(line) for start, line in starts if start and start[1].decode() in probes
        )
        return [Record.model_validate({**e, "id": record_id(row.run, e["hash"])}) for e in entries]
    except (OSError, ValueError, RecursionError, BadCompression):
        return None


def find_record(root: Root, wanted: str) -> tuple[Run, Record]:
    run = Run.find(root, run_id_of(wanted, "After a target's name, give a probe."))
    return run, run.record(wanted)


class ResultStore:
    def __init__(self) -> None:
        self._places: dict[bytes, tuple[int, int]] = {}

    def stored_once(self, part: Part, place: tuple[int, int]) -> Part:
        """`place` is the index of the exchange, and the part's number in its reply."""
        text = part.text or ""
        span = member_span(text, "result") if len(text) > _LARGE_RESULT else None
        if span is None or span[1] - span[0] < _LARGE_RESULT:
            return part
        digest = hashlib.sha256(text[span[0] : span[1]].encode()).digest()
        first = self._places.setdefault(digest, place)
        if first == place:
            return part
        hollow = text[: span[0]] + "null" + text[span[1] :]
        return part.model_copy(update={"text": hollow, "result_from": first})


def restored(entry: ExchangeEntry, entry_at: Callable[[int], ExchangeEntry]) -> ExchangeEntry:
    """The entry with each result that was stored elsewhere put back in its place."""

    def whole(part: Part) -> Part:
        if part.result_from is None or part.text is None:
            return part
        index, number = part.result_from
        source = entry_at(index).reply.parts[number].text or ""
        here, there = member_span(part.text, "result"), member_span(source, "result")
        if here is None or there is None:
            return part
        text = part.text[: here[0]] + source[there[0] : there[1]] + part.text[here[1] :]
        return part.model_copy(update={"text": text, "result_from": None})

    reply = entry.reply.model_copy(update={"parts": [whole(part) for part in entry.reply.parts]})
    return entry.model_copy(update={"reply": reply})
