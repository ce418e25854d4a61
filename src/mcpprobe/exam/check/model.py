"""What a check concludes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from mcpprobe.exam.suggest import Suggestion


class ExamVerdict(StrEnum):
    """Where several apply, the first wins."""

    BROKEN = "BROKEN"
    CONTRADICTED = "CONTRADICTED"
    STALE = "STALE"
    CORROBORATED = "CORROBORATED"
    CITED = "CITED"
    UNCITED = "UNCITED"


@dataclass(frozen=True)
class ExamFinding:
    code: str
    message: str
    verdict: ExamVerdict | None = None  # the verdict that it brings about, if any
    of_bank: bool = False  # many questions share it


@dataclass
class CheckedItem:
    """A question, or with no `id` a line of study notes."""

    bank: str
    id: str | None
    line: int
    records: list[str] = field(default_factory=list)
    findings: list[ExamFinding] = field(default_factory=list)
    corroborated: bool = False
    revision: str | None = None  # that its bank is meant to teach
    nothing_to_cite: bool = False
    suggestions: list[Suggestion] = field(default_factory=list)

    @property
    def verdict(self) -> ExamVerdict:
        applies = {finding.verdict for finding in self.findings}
        applies.add(ExamVerdict.CITED if self.records else ExamVerdict.UNCITED)
        applies.add(ExamVerdict.CORROBORATED if self.corroborated else None)
        return next(verdict for verdict in ExamVerdict if verdict in applies)

    @property
    def key_checked(self) -> bool:
        judged = {"key-contradicted", "outdated"}
        return self.corroborated or any(finding.code in judged for finding in self.findings)

    def note(self, findings: Iterable[ExamFinding]) -> None:
        self.findings = list(dict.fromkeys([*self.findings, *findings]))


@dataclass(frozen=True)
class CheckedBanks:
    questions: list[CheckedItem]
    notes: list[CheckedItem]

    def fails(self, strict: bool) -> bool:
        failing = {
            ExamVerdict.BROKEN,
            ExamVerdict.CONTRADICTED,
            ExamVerdict.STALE if strict else None,
        }
        return any(item.verdict in failing for item in (*self.questions, *self.notes))
