"""Naming a span of revisions, and findings about claims that are marked [RC]."""

import re
from collections.abc import Iterator, Sequence

from mcpprobe.exam.banks import Question
from mcpprobe.exam.check.model import ExamFinding
from mcpprobe.exam.citations import Citation
from mcpprobe.exam.phrases import plain
from mcpprobe.spec.revisions import PROTOCOL

_CANDIDATE = re.compile(r"\bRC\b|(?i:\brelease candidate\b)")
_NAMED_CANDIDATE = re.compile(rf"({'|'.join(PROTOCOL)}) \(?(?:{_CANDIDATE.pattern})")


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


def candidate_findings(text: str, citations: list[Citation]) -> Iterator[ExamFinding]:
    revision = candidate_revision(text)  # which is also the day of its release
    if not any(c.record.revision == revision and c.date >= revision for c in citations):
        yield ExamFinding(
            "rc-unverified",
            f"This is marked [RC], and cites no evidence of {revision} from after its release.",
        )
