"""Choosing the probes that bear on a question, or none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mcpprobe.exam.mentions import without_citations
from mcpprobe.exam.suggest.index import index
from mcpprobe.exam.suggest.question import Reading, read
from mcpprobe.probes.kit.registry import Probe

_MOST = 3

# Factors for a probe that lacks the revision that the stem names, or any that its terms allow.
_OTHER_REVISION, _IMPOSSIBLE_REVISION = 0.55, 0.7
# By whether the question asks what the client does: the factor for its rules, and for a server's.
_SIDES = {True: (1.1, 0.9), None: (0.75, 1), False: (0.55, 1)}
_AGE = 0.95  # for each revision since the probe's last
_NEAR = 0.85  # of a twin's score
_RUNNER_UP = 0.4  # of the leading score
_ENOUGH = 7.5  # of `_confidence`
_RELATED = 2.0  # about one shared word that few claims have


@dataclass(frozen=True)
class Suggestion:
    probe: str
    revision: str
    score: float  # comparable only among the suggestions for one question


def suggest(stem: str, keys: Sequence[str] = (), rationale: str = "") -> list[Suggestion]:
    """Up to three probes, the closest first; none where nothing on the wire bears on it."""
    reading = read(stem, keys, rationale)
    ranked = _ranked(reading)
    if not ranked or _confidence(reading, ranked[0].score) < _ENOUGH:
        return []
    return [found for found in ranked[:_MOST] if found.score >= _RUNNER_UP * ranked[0].score]


def is_related(probe: str, text: str) -> bool:
    """False only where the probe plainly has nothing to do with the text."""
    if probe not in index().probes:
        return True
    return index().scores(read(without_citations(text), (), "").query).get(probe, 0) >= _RELATED


def _ranked(reading: Reading) -> list[Suggestion]:
    found = []
    for id_, score in index().scores(reading.query).items():
        probe = index().probes[id_]
        score *= _fit(probe, reading) * _SIDES[reading.about_client][not probe.of_client]
        found.append(Suggestion(id_, _revision(probe, reading), score))
    found.sort(key=lambda suggestion: (-suggestion.score, suggestion.probe))
    return _one_for_each_claim(found)


def _one_for_each_claim(ranked: list[Suggestion]) -> list[Suggestion]:
    """A rule whose level changed is two probes with one claim. The newer wins a near tie."""
    chosen: dict[str, Suggestion] = {}
    for found in ranked:
        claim = index().probes[found.probe].claim
        first = chosen.setdefault(claim, found)
        if found.revision > first.revision and found.score > _NEAR * first.score:
            chosen[claim] = replace(found, score=first.score)
    return list(chosen.values())


def _fit(probe: Probe, reading: Reading) -> float:
    if reading.named:
        return 1 if set(reading.named) & set(probe.revisions) else _OTHER_REVISION
    if not set(reading.possible) & set(probe.revisions):
        return _IMPOSSIBLE_REVISION
    # With no revision named, a question is seldom about a rule that ended long ago.
    return _AGE ** sum(probe.revisions[-1] < later for later in reading.possible)


def _revision(probe: Probe, reading: Reading) -> str:
    preferred = (
        *reading.named,
        *reading.mentioned,
        *reversed(reading.possible),
        probe.revisions[-1],
    )
    return next(revision for revision in preferred if revision in probe.revisions)


def _confidence(reading: Reading, score: float) -> float:
    """The leading score, less for each sign that the question is about something else."""
    asked, knows = reading.asked, index().knows
    known = sum(map(knows, asked.words)) / max(len(asked.words), 1)
    exact = sum(map(knows, asked.names)) + len(asked.codes) + bool(reading.named)
    signs = 2 * min(exact, 2) + min(len(asked.on_the_wire), 3)
    # A synonym whose word no claim has belongs to a subject that no probe covers.
    doubts = len(asked.off_the_wire) + sum(not index().says(word) for word in asked.meanings)
    return float((score * (0.3 + known) + 2 * signs) * 0.7**doubts)
