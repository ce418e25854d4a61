"""How two sets of results differ."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from mcpprobe.errors import UsageError
from mcpprobe.evidence.baseline.contract import (
    TOOLS,
    ContractChange,
    NoList,
    ToolChanges,
    contract_changes,
    contract_of,
    listed,
    new_failures,
    tool_changes,
)
from mcpprobe.evidence.history.series import Cell, Standing
from mcpprobe.evidence.history.timeline import Timeline, selector
from mcpprobe.evidence.host_facts import changed_fates
from mcpprobe.evidence.models import RUN_ID_PATTERN, ExchangeEntry, Record, TargetInfo
from mcpprobe.evidence.store.runs import NoSuchRun
from mcpprobe.spec.terms import REVISION_PROBE, Group, Status
from mcpprobe.wire.values import Object

_REFUSED = Status.NOT_SUPPORTED


@dataclass(frozen=True)
class Comparison:
    a: Standing
    b: Standing
    same: Counter[Group]
    changes: list[tuple[Record, Record]]
    only_a: list[Record]
    only_b: list[Record]
    tools: dict[str, ToolChanges | str]  # by revision; a text says why they were not compared
    contract: list[ContractChange]

    @property
    def lost_revisions(self) -> list[str]:
        openings = (pair for pair in self.changes if pair[0].probe == REVISION_PROBE)
        return [a.revision for a, b in openings if a.status.present and b.status is _REFUSED]

    @property
    def breaks(self) -> bool:
        """A caller that works with A may fail with B."""
        return bool(self.lost_revisions) or any(change.fails for change in self.contract)

    @property
    def compared_tools(self) -> bool:
        return bool(self.tools) and not any(isinstance(each, str) for each in self.tools.values())


@dataclass(frozen=True)
class TargetDiff:
    comparisons: list[Comparison]
    unpaired_a: list[TargetInfo]
    unpaired_b: list[TargetInfo]


def difference(timeline: Timeline, a: str, b: str, revisions: Collection[str]) -> TargetDiff:
    """Where a side has several transports or authentications, matching ones are compared."""
    left, right = (_by_access(_side(timeline, typed)) for typed in (a, b))
    if len(left) == len(right) == 1:
        return TargetDiff([_compare(*left.values(), *right.values(), revisions=revisions)], [], [])
    if not left.keys() & right.keys():
        choices = ", ".join(selector(side.target) for side in (*left.values(), *right.values()))
        raise UsageError(
            f"The two sides share no transport and authentication. Name one of each: {choices}."
        )
    return TargetDiff(
        [_compare(left[key], right[key], revisions=revisions) for key in left if key in right],
        [side.target for key, side in left.items() if key not in right],
        [side.target for key, side in right.items() if key not in left],
    )


def _side(timeline: Timeline, typed: str) -> list[Standing]:
    archive = timeline.archive
    if typed in timeline.names or not re.fullmatch(RUN_ID_PATTERN, typed):
        found = timeline.find(typed)
        return [series.standing() for series in found if series.of_host == found[0].of_host]
    if not archive.holds(typed) and not archive.rows_of(typed):
        raise NoSuchRun(archive.root, typed)
    return [Standing.of_run(archive.read(typed))]


def _by_access(sides: list[Standing]) -> dict[tuple[str, str], Standing]:
    return {(side.target.transport, side.target.auth): side for side in sides}


def _compare(*sides: Standing, revisions: Collection[str]) -> Comparison:
    a, b = (
        {c: r.record for c, r in side.results.items() if not revisions or c.revision in revisions}
        for side in sides
    )
    shared = sorted(a.keys() & b.keys(), key=lambda cell: (cell != cell.opening, cell))
    alike = {c for c in shared if (a[c].status, a[c].violation) == (b[c].status, b[c].violation)}
    alike -= {cell for cell in alike if changed_fates(a[cell], b[cell])}
    readers = _ToolReader("A", sides[0]), _ToolReader("B", sides[1])
    tools: dict[str, ToolChanges | str] = {}
    for cell in sorted(cell for cell in a.keys() | b.keys() if cell.probe == TOOLS.probe):
        openings = [side[cell.opening].status for side in (a, b) if cell.opening in side]
        if (cell in a and cell in b) or len(openings) == 2:
            try:
                tools[cell.revision] = tool_changes(*(reader.at(cell) for reader in readers))
            except NoList as why:
                if all(status.present for status in openings):
                    tools[cell.revision] = str(why)
    old = contract_of(a.values(), readers[0].traffic)
    new = contract_of(b.values(), readers[1].traffic)
    return Comparison(
        sides[0],
        sides[1],
        Counter(Group.of(cell.probe, a[cell].scope) for cell in alike),
        [(a[cell], b[cell]) for cell in shared if cell not in alike],
        [record for cell, record in a.items() if cell not in b],
        [record for cell, record in b.items() if cell not in a],
        tools,
        [*new_failures(a.values(), b.values()), *contract_changes(old, new)],
    )


class _ToolReader:
    def __init__(self, label: str, side: Standing) -> None:
        self._label, self._side = label, side
        self._traffic: dict[str, dict[int, ExchangeEntry]] = {}

    def at(self, cell: Cell) -> dict[str, Object]:
        if cell not in self._side.results:
            raise NoList(f"in {self._label}, {TOOLS.probe} was not run")
        record = self._side.results[cell].record
        try:
            return listed(record, self.traffic(record))
        except NoList as why:
            raise NoList(f"in {self._label}, {why}") from None

    def traffic(self, record: Record) -> dict[int, ExchangeEntry]:
        run = self._side.results[Cell(record.probe, record.revision)].run
        if run.header.run not in self._traffic:
            self._traffic[run.header.run] = run.exchanges()
        return self._traffic[run.header.run]
