"""A verdict and findings for each question of some banks."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from mcpprobe.errors import UsageError
from mcpprobe.exam import stems
from mcpprobe.exam.banks import Bank, Question
from mcpprobe.exam.bearing import bears_on
from mcpprobe.exam.check import lint, revisions
from mcpprobe.exam.check.freshness import Inspector
from mcpprobe.exam.check.keys import KeyCheck
from mcpprobe.exam.check.links import SpecCheckout, source_findings
from mcpprobe.exam.check.model import CheckedBanks, CheckedItem, ExamFinding, ExamVerdict
from mcpprobe.exam.check.notes import check_notes
from mcpprobe.exam.check.outdated import dating_findings
from mcpprobe.exam.citations import Citation, Sources
from mcpprobe.exam.mentions import mentions_in
from mcpprobe.spec.revisions import PROTOCOL


def taught_by(bank: Bank, revision: str | None) -> str | None:
    """The revision that the user names, else the one in the bank's metadata."""
    taught = revision or bank.revision
    if taught and taught not in PROTOCOL:
        whose = "--revision names" if revision else f"{bank.path} says that it teaches"
        raise UsageError(
            f"{whose} {taught!r}, which is no protocol revision. "
            f"Give --revision one of {', '.join(PROTOCOL)}."
        )
    return taught


def check_banks(
    banks: Sequence[Bank],
    sources: Sources,
    max_age: int = 180,
    now: datetime | None = None,
    revision: str | None = None,
    checkout: SpecCheckout | None = None,
) -> CheckedBanks:
    inspector = Inspector(sources, max_age, now or datetime.now(UTC))
    items: list[CheckedItem] = []
    for bank in banks:
        taught = taught_by(bank, revision)
        own = [_check_question(bank, q, inspector, taught, checkout) for q in bank.questions]
        for positions, finding in lint.guessable_keys(bank.questions):
            for position in positions:
                own[position].note([finding])
        items += own
    for later, earlier in lint.near_duplicates([q for bank in banks for q in bank.questions]):
        items[later].note([_duplicate_of(items[earlier], items[later])])
        if not any(finding.code == "near-duplicate" for finding in items[earlier].findings):
            items[earlier].note([_duplicate_of(items[later], items[earlier])])
    return CheckedBanks(items, [note for bank in banks for note in check_notes(bank, inspector)])


def _duplicate_of(twin: CheckedItem, item: CheckedItem) -> ExamFinding:
    where = f"line {twin.line}" if twin.bank == item.bank else f"{twin.bank}:{twin.line}"
    return ExamFinding("near-duplicate", f"It is nearly the same as question {twin.id} ({where}).")


def _check_question(
    bank: Bank,
    question: Question,
    inspector: Inspector,
    taught: str | None,
    checkout: SpecCheckout | None,
) -> CheckedItem:
    item, verified = CheckedItem(str(bank.path), question.id, question.line), []
    item.revision, item.nothing_to_cite = taught, question.nothing_to_cite
    for mention in mentions_in(question.rationale):
        citation, findings = inspector.inspect(mention)
        item.records.append(mention.id)
        item.note(findings)
        verified += [citation] if citation else []

    related = []
    for citation in verified:
        findings = list(unrelated_citation(question, citation))
        item.note(findings)
        related += [] if findings else [citation]
    meant = stems.revisions_meant(question.stem)
    if taught and not meant and not stems.looks_back(question.stem):
        meant = [taught]
    item.note(_other_revisions(meant, verified))
    dating = list(dating_findings(question, taught, inspector.sources))
    fitting = [c for c in related if not meant or c.record.revision in meant]
    key = KeyCheck(question, fitting, sorted({*meant, taught}) if taught else meant)
    at_odds = list(key.findings())
    is_outdated = any(finding.verdict for finding in dating)
    item.note([*(at_odds if fitting or not is_outdated else ()), *dating])
    item.corroborated = not at_odds and key.corroborated()
    item.note(source_findings(question, meant, checkout))
    if revisions.is_candidate(question):
        item.note(revisions.candidate_findings(question.stem, related))
    return item


def unrelated_citation(question: Question, citation: Citation) -> Iterator[ExamFinding]:
    probe = citation.record.probe
    if not bears_on(probe, question.stem, question.options, question.rationale):
        yield ExamFinding("unrelated-citation", f"{probe} seems unrelated to this question.")


def _other_revisions(meant: list[str], citations: list[Citation]) -> Iterator[ExamFinding]:
    """Beside a citation of the right revision, another one is taken as a contrast."""
    others = [c.record for c in citations if meant and c.record.revision not in meant]
    for record in others:
        yield ExamFinding(
            "other-revision",
            f"The question is about {revisions.span(meant)}, and the record of {record.probe} "
            f"is of {record.revision}.",
            ExamVerdict.STALE if len(others) == len(citations) else None,
        )
