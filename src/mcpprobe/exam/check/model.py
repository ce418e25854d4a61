"""What a check concludes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from mcpprobe.exam.suggest import Suggestion


class Verdict(StrEnum):
    """Where several apply, the first wins."""

    BROKEN = "BROKEN"
    CONTRADICTED = "CONTRADICTED"
    STALE = "STALE"
    CORROBORATED = "CORROBORATED"
    CITED = "CITED"
    UNCITED = "UNCITED"


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    verdict: Verdict | None = None  # the verdict that it brings about, if any
    of_bank: bool = False  # many questions share it


@dataclass
class Item:
    """A question, or with no `id` a line of study notes."""

    bank: str
    id: str | None
    line: int
    records: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    corroborated: bool = False
    revision: str | None = None  # that its bank is meant to teach
    nothing_to_cite: bool = False
    suggestions: list[Suggestion] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        applies = {finding.verdict for finding in self.findings}
        applies.add(Verdict.CITED if self.records else Verdict.UNCITED)
        applies.add(Verdict.CORROBORATED if self.corroborated else None)
        return next(verdict for verdict in Verdict if verdict in applies)

    @property
    def key_checked(self) -> bool:
        judged = {"key-contradicted", "outdated"}
        return self.corroborated or any(finding.code in judged for finding in self.findings)

    def note(self, findings: Iterable[Finding]) -> None:
        self.findings = list(dict.fromkeys([*self.findings, *findings]))


@dataclass(frozen=True)
class Checked:
    questions: list[Item]
    notes: list[Item]

    def fails(self, strict: bool) -> bool:
        failing = {Verdict.BROKEN, Verdict.CONTRADICTED, Verdict.STALE if strict else None}
        return any(item.verdict in failing for item in (*self.questions, *self.notes))
