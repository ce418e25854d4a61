"""`exam cite --from`: applies a reviewed file of suggestions to a bank, in memory."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ValidationError

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks import NOTHING_TO_CITE, Bank, Question, add_to_rationales, edit_rationale
from mcpprobe.exam.check.freshness import cites_violation
from mcpprobe.exam.check.model import ExamFinding
from mcpprobe.exam.check.verdicts import unrelated_citation
from mcpprobe.exam.citations import editing
from mcpprobe.exam.citations.mentions import mentions_in
from mcpprobe.exam.citations.refusals import check_subject, known_probe
from mcpprobe.exam.citations.sources import Citation, Sources
from mcpprobe.files import read_text


class SuggestedRecord(BaseModel):
    id: str


class KeptProbe(BaseModel):
    probe: str
    revision: str | None = None
    evidence: SuggestedRecord | None = None


class ReviewedQuestion(BaseModel):
    id: Annotated[str, BeforeValidator(str)]
    line: int | None = None
    probes: list[KeptProbe] = []
    nothing_to_cite: bool = False


class Review(BaseModel):
    bank: str | None = None
    questions: list[ReviewedQuestion]


def read_review(path: Path) -> Review:
    try:
        return Review.model_validate_json(read_text(path))
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in first["loc"])
        raise UsageError(
            f"{path} is not as `exam suggest --format json` writes it. "
            f"{f'At {place}: ' if place else ''}{first['msg']}."
        ) from None


@dataclass
class Applied:
    bank: Bank
    cited: list[tuple[Question, Citation]] = field(default_factory=list)
    already: list[tuple[Question, Citation]] = field(default_factory=list)
    marked: list[Question] = field(default_factory=list)
    unobserved: list[tuple[Question, str]] = field(default_factory=list)  # with the reason


def apply_review(bank: Bank, path: Path, sources: Sources) -> Applied:
    """Every probe that is left in the file is cited. Any mistake in it stops them all."""
    review, applied = read_review(path), Applied(bank)
    if (
        review.bank
        and Path(review.bank).name != bank.path.name
        and any(q.id.isdigit() for q in review.questions)
    ):
        raise UsageError(
            f"{path} was made for {review.bank}, and knows its questions only by number. "
            f'If it is meant for {bank.path}, change its "bank".'
        )
    additions: dict[str, list[str]] = {}
    for reviewed in review.questions:
        if not (reviewed.probes or reviewed.nothing_to_cite):
            continue
        question = bank.question(reviewed.id)
        try:
            citations = _citations(question, reviewed, sources, applied)
        except UsageError as error:
            raise UsageError(f"{path}, question {question.id}: {error}") from None
        mentions = mentions_in(question.rationale)
        present = {m.id for m in mentions if m.short or not (m.ours and sources.short)}
        applied.already += [(question, c) for c in citations if c.id in present]
        present |= {c.id for q, c in applied.cited if q is question}
        new = [citation for citation in citations if citation.id not in present]
        mark = reviewed.nothing_to_cite and not question.nothing_to_cite
        if (new or mark) and question.id.isdigit() and reviewed.line not in (None, question.line):
            raise UsageError(
                f"{path} has question {question.id} at line {reviewed.line}, but it is now at line "
                f"{question.line} and may be another one. "
                'Run `exam suggest` again, or remove "line".'
            )
        if mark:
            check_uncited(bank, question)
            applied.marked.append(question)
            additions[question.id] = [NOTHING_TO_CITE]
        for citation in new:
            applied.cited.append((question, citation))
            if mentions or question.nothing_to_cite:
                applied.bank = cite_one(applied.bank, question.id, citation, sources)[0]
            else:
                additions.setdefault(question.id, []).append(citation.sentence)
    applied.bank = add_to_rationales(applied.bank, {k: " ".join(v) for k, v in additions.items()})
    return applied


def _citations(
    question: Question, reviewed: ReviewedQuestion, sources: Sources, applied: Applied
) -> list[Citation]:
    """One for each probe and revision."""
    if reviewed.probes and reviewed.nothing_to_cite:
        raise UsageError('it has both "probes" and "nothing_to_cite". Remove one.')
    found = {}
    for kept in reviewed.probes:
        if citation := _citation(kept, sources):
            found[citation.record.probe, citation.record.revision] = citation
        else:
            applied.unobserved.append((question, f"{kept.probe} at {kept.revision}"))
    return list(found.values())


def _citation(kept: KeptProbe, sources: Sources) -> Citation | None:
    """The record that was reviewed, unless the probe or the revision beside it was changed."""
    if kept.evidence:
        citation = sources.by_id(kept.evidence.id)
        if kept.probe == citation.record.probe and kept.revision in (
            None,
            citation.record.revision,
        ):
            return citation
    if kept.revision is None:
        revisions = ", ".join(known_probe(kept.probe).revisions)
        raise UsageError(f'{kept.probe} needs a "revision". It applies to {revisions}.')
    check_subject(kept.probe, kept.revision)
    return sources.observed(kept.probe, kept.revision)


def cite_one(
    bank: Bank, question_id: str, citation: Citation, sources: Sources
) -> tuple[Bank, int]:
    """As `citing.cite`, and takes away a mark that there is nothing to cite."""
    bank, replaced = editing.cite(bank, question_id, citation, sources)
    if NOTHING_TO_CITE in bank.question(question_id).rationale:
        bank = edit_rationale(bank, question_id, "", NOTHING_TO_CITE)
    return bank, replaced


def warnings(question: Question, citation: Citation) -> list[ExamFinding]:
    """What `exam check` would say of the choice of this record."""
    return [*unrelated_citation(question, citation), *cites_violation(citation)]


def check_uncited(bank: Bank, question: Question) -> None:
    if mentions_in(question.rationale):
        raise UsageError(
            f"{bank.path}, line {question.line}: question {question.id} has a citation. "
            "Remove it before you mark the question as having nothing to cite."
        )
