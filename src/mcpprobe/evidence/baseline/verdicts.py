"""The verdicts that a target and its hosts are known to get, and how a run differs from them."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from mcpprobe.evidence.host_facts import failed_calls, lost_tools
from mcpprobe.evidence.models import Record
from mcpprobe.spec.terms import OPENING_PROBES, Level, Status

_HOST_STATUSES = (Status.NOT_SUPPORTED, Status.PARTIALLY_SUPPORTED, Status.SUPPORTED)


class Verdict(NamedTuple):
    status: Status
    violation: Level | None = None

    def __str__(self) -> str:
        return f"{self.status}, violates {self.violation}" if self.violation else str(self.status)


Baseline = dict[tuple[str, str], Verdict]  # by revision and probe


class DifferenceKind(StrEnum):
    LOST_REVISION = "lost-revision"
    BREAKING_TOOL_CHANGE = "breaking-tool-change"
    CHANGED_OUTCOME = "changed-outcome"
    NEW_VIOLATION = "new-violation"
    CHANGED_VIOLATION = "changed-violation"
    LOST_VERDICT = "lost-verdict"
    LOST_IN_HOST = "host-regression"
    FIXED_VIOLATION = "fixed-violation"
    NEW_REVISION = "new-revision"
    NEW_VERDICT = "new-verdict"
    TOOL_CHANGE = "tool-change"
    NEW_PROBE = "new-probe"

    @property
    def fails(self) -> bool:
        return self not in (
            DifferenceKind.NEW_REVISION,
            DifferenceKind.NEW_VERDICT,
            DifferenceKind.TOOL_CHANGE,
            DifferenceKind.NEW_PROBE,
        )

    @property
    def label(self) -> str:
        return self.value.replace("-", " ")


@dataclass(frozen=True)
class Difference:
    kind: DifferenceKind
    revision: str
    probe: str
    was: Verdict | None
    record: Record | None  # None when the probe did not run

    @property
    def now(self) -> Verdict | None:
        return verdict_of(self.record) if self.record else None


def verdict_of(record: Record) -> Verdict:
    status = Status.SUPPORTED if record.status.passed else record.status
    return Verdict(status, record.violation)


def baseline_of(records: Iterable[Record]) -> Baseline:
    return {(r.revision, r.probe): verdict_of(r) for r in records if r.status.is_verdict}


def differences(
    baseline: Baseline, records: list[Record], new: Container[str] = ()
) -> list[Difference]:
    """The gravest first. A gained or lost revision is one difference, not one for each pass.

    `new` are the probes and revisions that an upgrade of mcpprobe has added or corrected since.
    """
    by_key = {(record.revision, record.probe): record for record in records}
    verdicts = baseline_of(records)
    found = [
        Difference(kind, *key, baseline.get(key), by_key.get(key))
        for key in sorted(baseline.keys() | verdicts.keys())
        if (kind := _kind(key[1], baseline.get(key), verdicts.get(key)))
    ]
    lost = {d.revision for d in found if d.kind is DifferenceKind.LOST_REVISION}
    gained = {d.revision for d in found if d.kind is DifferenceKind.NEW_REVISION}
    implied = {DifferenceKind.LOST_VERDICT: lost, DifferenceKind.NEW_VERDICT: gained}
    uncovered = {
        d.revision for d in found if d.kind is DifferenceKind.NEW_REVISION and d.probe in new
    }
    shown = (
        replace(d, kind=DifferenceKind.NEW_PROBE)
        if d.revision in uncovered or _is_upgrade(d, new)
        else d
        for d in found
        if d.revision not in implied.get(d.kind, ())
    )
    return sorted(shown, key=lambda difference: list(DifferenceKind).index(difference.kind))


def _is_upgrade(difference: Difference, new: Container[str]) -> bool:
    """Whether a new probe caused it, perhaps under an old rule. A lost revision never counts."""
    cause = difference.record.facts.get("provoked_by") if difference.record else None
    causes = (difference.probe, difference.revision, cause)
    return difference.kind is not DifferenceKind.LOST_REVISION and any(
        each in new for each in causes
    )


def _kind(probe: str, was: Verdict | None, now: Verdict | None) -> DifferenceKind | None:
    if was == now:
        return None
    present = [bool(verdict and verdict.status.present) for verdict in (was, now)]
    if probe in OPENING_PROBES and present == [True, False]:
        return DifferenceKind.LOST_REVISION
    if now is None:
        return DifferenceKind.LOST_VERDICT
    if now.violation:
        return (
            DifferenceKind.CHANGED_VIOLATION
            if was and was.violation
            else DifferenceKind.NEW_VIOLATION
        )
    if was and was.violation:
        return DifferenceKind.FIXED_VIOLATION
    if probe in OPENING_PROBES and present == [False, True]:
        return DifferenceKind.NEW_REVISION
    gained = was is None or now.status.passed or not was.status.present
    return DifferenceKind.NEW_VERDICT if gained else DifferenceKind.LOST_VERDICT


_LOST = Verdict(Status.NOT_SUPPORTED)


def without_hosts(baseline: Baseline) -> Baseline:
    return {key: verdict for key, verdict in baseline.items() if not key[1].startswith("host.")}


def host_baseline(records: Sequence[Record]) -> Baseline:
    found = {(record.revision, record.probe): Verdict(record.status) for record in records}
    return found | {(r.revision, loss): _LOST for r in records for loss in _losses(r)}


def host_differences(baseline: Baseline, records: Sequence[Record]) -> Iterator[Difference]:
    """Compared across revisions, because a host picks its own.

    A host that reached no verdict is not a difference: that is no fault of the server's.
    """
    known = {name: verdict for (_, name), verdict in baseline.items()}
    ran = {record.probe for record in records}
    for (revision, name), was in baseline.items():
        if name.startswith("host.") and " " not in name and name not in ran:
            yield Difference(DifferenceKind.LOST_VERDICT, revision, name, was, None)
    for record in (record for record in records if record.status.is_verdict):
        probe, before, losses = record.probe, known.get(record.probe), _losses(record)
        rise = _HOST_STATUSES.index(record.status) - _HOST_STATUSES.index(
            before.status if before else _HOST_STATUSES[-1]
        )
        new = [loss for loss in losses if loss not in known]
        earlier = [name for name in known if name.startswith(f"{probe} ")]
        if rise < 0 or (rise == 0 and new):
            yield Difference(DifferenceKind.LOST_IN_HOST, record.revision, probe, before, record)
        elif rise > 0 or before is None or len(earlier) > len(losses):
            yield Difference(DifferenceKind.NEW_VERDICT, record.revision, probe, before, record)


def _losses(record: Record) -> list[str]:
    if record.status is not Status.PARTIALLY_SUPPORTED:
        return []
    tools = (f"{record.probe} tool {name}" for name in lost_tools(record.facts))
    calls = (f"{record.probe} call {name}" for name in failed_calls(record.facts))
    return list(dict.fromkeys([*tools, *calls]))
