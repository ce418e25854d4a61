"""Findings about a question and the revisions that its answer belongs to."""

import re
from collections.abc import Iterator, Sequence

from mcpprobe.exam.banks import Question
from mcpprobe.exam.check import stems
from mcpprobe.exam.check.answers import ERROR, is_denied, plain, read_answer, status
from mcpprobe.exam.check.facts import claimed
from mcpprobe.exam.check.model import Finding
from mcpprobe.exam.citations import Citation
from mcpprobe.exam.suggest import suggest
from mcpprobe.exam.suggest.terms import Term, find_terms
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.spec.revisions import PROTOCOL

_CANDIDATE = re.compile(r"\bRC\b|(?i:\brelease candidate\b)")
_NAMED_CANDIDATE = re.compile(rf"({'|'.join(PROTOCOL)}) \(?(?:{_CANDIDATE.pattern})")
# A key may rightly name what a revision lacks, in order to say so.
_ABOUT_ABSENCE = re.compile(
    r"(?i)\b(?:remov|drop|retire|deprecat|replac|ignor|reject|refus|eliminat|supersed|lack)\w*"
    r"|\b(?:no longer|gone|legacy|older|earlier|later|newer|former\w*|previous\w*|absent)\b"
    r"|\bfall(?:s|ing)?[ -]?back\b"
)


def revision_findings(question: Question, related: list[Citation]) -> Iterator[Finding]:
    keys = [plain(question.options[index]) for index in question.keys]
    if meant := stems.revisions_meant(question.stem):
        yield from _foreign_terms(question.stem, keys, meant)
    elif not all(map(stems.revisions_named, question.options)) and (
        limit := _limit(question.stem, keys, related)
    ):
        subject, revisions = limit
        yield Finding(
            "revision-unstated",
            f"The answer rests on {subject}, which holds only in {span(revisions)}, "
            "and the stem names no revision.",
        )


def span(revisions: Sequence[str]) -> str:
    if len(revisions) > 2 and list(revisions) == [
        revision for revision in PROTOCOL if revisions[0] <= revision <= revisions[-1]
    ]:
        return f"{revisions[0]} to {revisions[-1]}"
    return " and ".join(revisions)


def is_candidate(question: Question) -> bool:
    return "RC" in question.labels or bool(_CANDIDATE.search(question.stem))


def candidate_revision(text: str) -> str:
    """The revision that the text calls a release candidate, or else the newest."""
    named = _NAMED_CANDIDATE.search(plain(text))
    return named[1] if named else PROTOCOL[-1]


def candidate_findings(text: str, citations: list[Citation]) -> Iterator[Finding]:
    revision = candidate_revision(text)  # which is also the day of its release
    if not any(c.record.revision == revision and c.date >= revision for c in citations):
        yield Finding(
            "rc-unverified",
            f"This is marked [RC], and cites no evidence of {revision} from after its release.",
        )


def _foreign_terms(stem: str, keys: list[str], meant: list[str]) -> Iterator[Finding]:
    if stems.is_negated(stem):
        return
    given = find_terms(stem)
    for key in keys:
        if _ABOUT_ABSENCE.search(key):
            continue
        for term in find_terms(key):
            known = {*meant, *stems.revisions_named(key)} & set(term.revisions)
            if not known and term not in given and not _denies(key, term):
                yield Finding(
                    "not-in-revision",
                    f"The key names the {term.kind} {term.name}, which is not in {span(meant)}. "
                    f"It belongs to {span(term.revisions)}.",
                )


def _denies(key: str, term: Term) -> bool:
    found = re.search(re.escape(term.name), key, re.IGNORECASE)
    return bool(found and is_denied(key, *found.span()))


def _limit(stem: str, keys: list[str], related: list[Citation]) -> tuple[str, Sequence[str]] | None:
    """What ties the answer to some revisions, and those revisions."""
    for term in (term for text in (*keys, stem) for term in find_terms(text)):
        if _is_partial(term.revisions):
            return f"the {term.kind} {term.name}", term.revisions
    values = {value for key in keys for value in read_answer(key, stem).asserted} - {ERROR}
    text = " ".join([stem, *keys])
    if re.search(r"(?i)\bsession", text) and status(404) in read_answer(text, text).asserted:
        return "HTTP 404 for an ended session", catalogue()["session.terminated-404"].revisions
    cited = [catalogue()[c.record.probe] for c in related if c.record.probe in catalogue()]
    likely = [catalogue()[found.probe] for found in suggest(stem, keys)[:1]] if values else []
    for probe in (*cited, *likely):
        twins = [other for other in catalogue().values() if other.claim == probe.claim]
        revisions = sorted({revision for twin in twins for revision in twin.revisions})
        names_key = values & claimed(probe.id, probe.revisions[-1])
        ended = probe in cited and PROTOCOL[-1] not in revisions
        if _is_partial(revisions) and (names_key or ended):
            return f"the rule of {probe.id}", revisions
    return None


def _is_partial(revisions: Sequence[str]) -> bool:
    """The first revision lacks all of Streamable HTTP, which nobody needs to be told."""
    return not set(revisions) >= set(PROTOCOL[1:])
