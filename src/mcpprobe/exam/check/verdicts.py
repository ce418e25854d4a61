"""A verdict and findings for each question of some banks, and for the notes between them."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks import Bank, Question
from mcpprobe.exam.banks.model import LINE_END
from mcpprobe.exam.check import lint
from mcpprobe.exam.check.freshness import (
    Inspector,
    candidate_findings,
    candidate_revision,
    is_candidate,
)
from mcpprobe.exam.check.keys import KeyCheck
from mcpprobe.exam.check.model import CheckedBanks, CheckedItem, ExamFinding, ExamVerdict
from mcpprobe.exam.check.outdated import dating_findings
from mcpprobe.exam.check.spec_links import SpecCheckout, source_findings
from mcpprobe.exam.citations.mentions import loose_mentions, mentions_in, without_citations
from mcpprobe.exam.citations.sources import Citation, Sources
from mcpprobe.exam.matching import stems
from mcpprobe.exam.matching.rules import bears_on
from mcpprobe.exam.suggest import suggest
from mcpprobe.spec.revisions import PROTOCOL, span

_LABEL = re.compile(r"\[RC\\?\](?!\()")
_NEW_PASSAGE = re.compile(r"[\s>]*(?:$|(?:[-*+•]|\d+[.)])\s|\||#{2,})")
_URL = re.compile(r"https?://\S+")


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
    if is_candidate(question):
        item.note(candidate_findings(question.stem, related))
    return item


def unrelated_citation(question: Question, citation: Citation) -> Iterator[ExamFinding]:
    probe = citation.record.probe
    if not bears_on(probe, question.stem, question.options, question.rationale):
        yield ExamFinding("unrelated-citation", f"{probe} seems unrelated to this question.")


def _other_revisions(meant: list[str], citations: list[Citation]) -> Iterator[ExamFinding]:
    """A citation of another revision is STALE only if none is of the right revision."""
    others = [c.record for c in citations if meant and c.record.revision not in meant]
    for record in others:
        yield ExamFinding(
            "other-revision",
            f"The question is about {span(meant)}, and the record of {record.probe} "
            f"is of {record.revision}.",
            ExamVerdict.STALE if len(others) == len(citations) else None,
        )


def check_notes(bank: Bank, inspector: Inspector) -> list[CheckedItem]:
    items: dict[int, CheckedItem] = {}
    verified: dict[int, list[Citation]] = {}

    def item_at(line: int) -> CheckedItem:
        return items.setdefault(line, CheckedItem(str(bank.path), None, line))

    for line, mention in loose_mentions(bank):
        citation, findings = inspector.inspect(mention)
        item_at(line).records.append(mention.id)
        item_at(line).note(findings)
        verified.setdefault(line, []).extend([citation] if citation else [])

    texts = LINE_END.split(bank.text)
    asked = {line for q in bank.questions for line in range(q.line, q.end_line + 1)}
    for passage in _passages(texts, asked):
        labelled = [line for line in passage if _LABEL.search(texts[line - 1])]
        if not labelled:
            continue
        text = _URL.sub("", without_citations("\n".join(texts[line - 1] for line in passage)))
        if cited := [line for line in passage if line in verified]:
            citations = [citation for line in cited for citation in verified[line]]
            item_at(cited[0]).note(candidate_findings(text, citations))
            continue
        revision = candidate_revision(text)
        suggestions = [s for s in suggest(f"In {revision}: {text}") if s.revision == revision]
        probes = ", ".join(f"{found.probe} at {found.revision}" for found in suggestions)
        advice = f"Probes that may bear on it: {probes}." if probes else "No probe bears on it."
        for line in labelled:
            item_at(line).suggestions = suggestions
            item_at(line).note(
                [ExamFinding("rc-uncited", f"This [RC] line cites nothing. {advice}")]
            )
    return [items[line] for line in sorted(items)]


def _passages(texts: list[str], skipped: set[int]) -> Iterator[list[int]]:
    """The line numbers of each paragraph, list item and table row."""
    passage: list[int] = []
    for line, text in enumerate(texts, 1):
        if line in skipped or _NEW_PASSAGE.match(text):
            yield passage
            passage = []
        if line not in skipped and text.strip():
            passage.append(line)
    yield passage
