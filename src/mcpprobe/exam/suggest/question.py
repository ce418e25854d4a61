"""What a question says, as the ranker reads it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mcpprobe.exam.suggest.index import weighted
from mcpprobe.exam.suggest.terms import find_terms, plain_dashes
from mcpprobe.exam.suggest.words import Features, features
from mcpprobe.spec.revisions import PROTOCOL

# A rationale also discusses the wrong options, so it counts for less.
_RATIONALE = 0.45
# What a question is after when it names something that its revision no longer has.
_OUTDATED, _IMPLIED = "removed, retired, ignored", 0.7
_TOKEN = re.compile(r"\\?\[mcpprobe:[^\]\s]*\]")
_SENTENCE_END = re.compile(r"[.!?][\"')`*]*\s+(?=[A-Z])|\n\s*\n")
_REVISION = re.compile("|".join(PROTOCOL))


@dataclass(frozen=True)
class Reading:
    asked: Features  # the stem and the keys
    query: dict[str, float]
    named: tuple[str, ...]  # the revisions that it names, the likeliest subject first
    possible: tuple[str, ...]  # the revisions that have all of its methods, headers and codes


def without_citations(text: str) -> str:
    """A citation is the sentence that ends with a token."""
    *cited, rest = _TOKEN.split(text)
    kept = []
    for part in cited:
        ends = list(_SENTENCE_END.finditer(part.rstrip()))
        kept.append(part[: ends[-1].end()] if ends else "")
    return " ".join([*kept, rest])


def read(stem: str, keys: Sequence[str], rationale: str) -> Reading:
    rationale = without_citations(rationale)
    text = "\n".join([stem, *keys])
    asked = features(text)
    query = weighted(features(rationale), _RATIONALE) | weighted(asked, 1)
    terms = find_terms(text)
    possible = tuple(r for r in PROTOCOL if all(r in term.revisions for term in terms))
    # Where a stem names two, it asks what the later one does about the earlier.
    named = sorted(set(_REVISION.findall(plain_dashes(stem))), reverse=True)
    if named and any(named[0] > term.revisions[-1] for term in terms):
        query = weighted(features(_OUTDATED), _IMPLIED) | query
    return Reading(asked, query, tuple(named), possible or PROTOCOL)
