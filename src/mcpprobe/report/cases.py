"""A run as CI sees it: cases that pass, fail, err or are passed over."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from mcpprobe.engine.outcome import Result, record_exit_code
from mcpprobe.errors import Exit
from mcpprobe.evidence.models import Record
from mcpprobe.report.tallies import grouped
from mcpprobe.spec.terms import Level, Scope, Status

# A warning is a violation that does not change the exit code.
Outcome = Literal["passed", "failure", "error", "warning", "skipped"]


@dataclass(frozen=True)
class Case:
    revision: str
    scope: Scope
    probe: str
    outcome: Outcome
    headline: str
    details: tuple[tuple[str, str], ...] = ()  # labels and texts
    violates: bool = False

    @property
    def text(self) -> str:
        return "\n".join(f"{label}: {value}" for label, value in self.details)


def run_cases(result: Result, fail_on: Collection[Level]) -> Iterator[Case]:
    failing = False
    for record in result.output.records:
        code = record_exit_code(record, fail_on, result.named_revisions)
        outcome: Outcome = "passed" if record.status.passed else "skipped"
        if code is not Exit.OK:
            outcome = "failure" if code is Exit.FAILED else "error"
            failing = True
        elif record.violation:
            outcome = "warning"
        headline = f"{record.violation} violation" if record.violation else record.status.value
        details = () if record.status is Status.SUPPORTED else details_of(record, result)
        violates = record.violation is not None
        yield Case(
            record.revision, record.scope, record.probe, outcome, headline, details, violates
        )
    if (trouble := result.output.trouble) and not failing:
        yield Case("", Scope.CORE, "run", "error", trouble.cause, (("next", trouble.next_step),))


def details_of(record: Record, result: Result) -> tuple[tuple[str, str], ...]:
    tested = record.status is not Status.NOT_TESTED
    details = {
        "expected": tested and record.expected,
        "observed": record.observed,
        "reason": record.reason,
        "in": ", ".join(record.subjects[:5]),
        "scenario": record.facts.get("scenario"),
        "spec": record.violation and record.spec_url,
        "repeat": record.violation and result.repeat(record),
        "record": tested and record.id,
    }
    return tuple(
        (label, value) for label, value in details.items() if isinstance(value, str) and value
    )


def folded(cases: Iterable[Case], *outcomes: Outcome) -> list[Case]:
    """Those with these outcomes, in that order, and each finding once for all its revisions."""
    chosen = (case for case in cases if case.outcome in outcomes)
    groups = grouped(chosen, lambda case: (case.outcome, case.probe, case.headline))
    cases = (replace(g[-1], revision=", ".join(c.revision for c in g)) for g in groups)
    return sorted(cases, key=lambda case: outcomes.index(case.outcome))
