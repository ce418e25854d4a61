"""The view model: a result in no particular format. Every writer starts from this."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from mcpprobe.evidence.models import Diagnosis
from mcpprobe.findings.derive import Assessment
from mcpprobe.report.text import Line
from mcpprobe.runner.result import Result
from mcpprobe.spec.terms import Group, Level, Scope

T = TypeVar("T")


class Heading(NamedTuple):
    text: str
    rest: str = ""  # on the same line, and not stressed


class Paragraph(NamedTuple):
    text: str
    stressed: bool = False
    indent: int = 0


class Command(NamedTuple):
    """To be copied, and so never wrapped."""

    text: str


class Steps(NamedTuple):
    title: str
    steps: Sequence[str]
    link: str


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class RevisionRow(NamedTuple):
    revision: str
    spoken: str
    group: Group
    counts: Sequence[str]  # supported, violations and not tested; empty when nothing was judged


class Revisions(NamedTuple):
    rows: Sequence[RevisionRow]


class Block(NamedTuple):
    """A finding or a status, with its labelled details."""

    label: str
    subject: str
    revisions: Sequence[str]
    details: Sequence[tuple[str, str]]
    level: Level | None = None  # MUST is shown in red, and SHOULD in yellow


class Calls(NamedTuple):
    rows: Sequence[tuple[str, str]]  # a tool, and what came of calling it
    title: str = "calls"


class Receipt(NamedTuple):
    path: str | None
    date: str | None
    seconds: float | None = None


class Gap(NamedTuple):
    """Where the terminal leaves a line empty."""


Element = (
    Heading
    | Paragraph
    | Command
    | Steps
    | Table
    | Revisions
    | Block
    | Calls
    | Diagnosis
    | Receipt
    | Gap
)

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
    cause: Hashable = None  # the same for cases that are one finding at several revisions

    @property
    def text(self) -> str:
        return "\n".join(f"{label}: {value}" for label, value in self.details)


@dataclass(frozen=True)
class View:
    """One target's result."""

    name: str
    result: Result
    elements: Sequence[Element]  # for people
    cases: Sequence[Case]  # for CI
    document: dict[str, Any] = field(default_factory=dict)  # for programs, beside the run's output
    brief: Sequence[Line] | None = None  # for a terminal that shows many targets
    file: str | None = None  # that a CI annotation points to
    assessment: Assessment | None = None  # where it has been derived already


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """In the order in which each key first appears."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def folded(cases: Iterable[Case], *outcomes: Outcome) -> list[list[Case]]:
    """Those with these outcomes, in that order, and each finding together for all its revisions."""
    chosen = (case for case in cases if case.outcome in outcomes)
    groups = grouped(chosen, lambda case: (case.outcome, case.probe, case.headline, case.cause))
    return sorted(groups, key=lambda group: outcomes.index(group[0].outcome))


def some(names: Iterable[str], most: int) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:most]) + f" and {len(unique) - most} more" * (len(unique) > most)


def last_words(stderr_end: str) -> list[str]:
    return [line[:200] for line in stderr_end.splitlines()[-10:]]
