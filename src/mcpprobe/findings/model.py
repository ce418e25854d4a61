"""A finding, and what it is derived from."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from mcpprobe.evidence.models import ExchangeEntry, Record, TargetInfo
from mcpprobe.spec.terms import Impact, Level

MOST_SUBJECTS = 20  # in one finding


@dataclass(frozen=True)
class RunEvidence:
    """One run, whether it was just made or is read from its file."""

    target: TargetInfo
    records: Sequence[Record]
    exchanges: Callable[[Record], Sequence[ExchangeEntry]]
    # What a probe could quote while the traffic was in memory. A stored run has none.
    quotes: Callable[[Record], Sequence[str]] = lambda _record: ()
    repeat: Callable[[Record], str | None] = lambda _record: None


@dataclass(frozen=True)
class Affected:
    """What a fault does to one client. Either it was measured, or it was read in `source`."""

    client: str
    version: str | None
    measured: str | None
    effect: str
    read: str | None = None
    source: str | None = None


@dataclass(frozen=True)
class RunFinding:
    """One cause, over all revisions. Its fields but `records` are those of the JSON output."""

    probe: str
    revisions: tuple[str, ...]
    violation: Level | None
    impact: Impact
    affects: tuple[Affected, ...]
    subjects: tuple[str, ...]
    observed: str
    detail: str
    inherited_from: str | None
    fix: str | None
    repeat: str | None
    record: str | None
    also: tuple[str, ...]  # other probes that the same cause fails
    # All that it stands for. The first is the one that `observed` and `repeat` are from.
    records: tuple[Record, ...] = field(repr=False, compare=False)
    arguments: dict[str, Any] | None = None  # the smallest that fail, of an explored tool

    @property
    def is_folded(self) -> bool:
        """The author cannot change it, and it stops no measured client."""
        return self.inherited_from is not None and not self.impact.is_grave

    @property
    def severity(self) -> tuple[int, bool]:
        """A sort key: by impact, and then a server that fails at its own job comes first."""
        return self.impact.rank, not any(record.facts.get("broken") for record in self.records)

    @property
    def level_rank(self) -> int:
        return [Level.MUST, Level.SHOULD, None].index(self.violation)

    def as_json(self) -> dict[str, Any]:
        shown = {name: value for name, value in vars(self).items() if name != "records"}
        return shown | {"affects": [asdict(affected) for affected in self.affects]}


@dataclass(frozen=True)
class CallOutcome:
    tool: str
    revision: str
    outcome: str | None  # None for a step that was not run
    detail: str | None
    seconds: float | None = None
    step: int | None = None
    passed: bool | None = None  # of a step: it ended as expected


@dataclass(frozen=True)
class ExploredTool:
    tool: str
    revision: str
    calls: int
    outcomes: dict[str, int]
    seconds: float
    note: str | None  # why it was skipped, or got fewer calls
    # Valid arguments that failed and showed no bug, with the server's words.
    errors: tuple[str, ...]


def cause_of_record(record: Record) -> Hashable:
    """A key that is equal for records of one fault, even if their counts differ by revision."""
    return tuple(record.facts.get("problems", ())) or record.observed or record.reason
