"""Choosing the probes that bear on a question, or none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from mcpprobe.exam.phrases import passage
from mcpprobe.exam.rules import EMPTY, described_by, rules_of, vocabulary_of
from mcpprobe.exam.situations import touches
from mcpprobe.exam.suggest.index import index
from mcpprobe.exam.suggest.question import Reading, read
from mcpprobe.probes.kit.registry import Probe

_MOST, _WEIGHED = 3, 20

# Factors for a probe that lacks the revision that the stem names, or any that its terms allow.
_OTHER_REVISION, _IMPOSSIBLE_REVISION = 0.55, 0.7
# By whether the question asks what the client does: the factor for its rules, and for a server's.
_SIDES = {True: (1.1, 0.9), None: (0.75, 1), False: (0.55, 1)}
_AGE = 0.95  # for each revision since the probe's last
_NEAR = 0.85  # of a twin's score
_RUNNER_UP, _CLOSE = 0.4, 0.6  # of the leading score


class Bearing(IntEnum):
    """What ties a probe to a question."""

    NONE = 0
    WORDS = 1  # the stem and the key both share words with it
    KEY = 2  # the key says what it declares
    CASE = 3  # the stem describes its situation too


_FACTORS = {Bearing.WORDS: 1, Bearing.KEY: 1.25, Bearing.CASE: 1.7}
_ENOUGH = {Bearing.WORDS: 11, Bearing.KEY: 8, Bearing.CASE: 6}  # of `_confidence`


@dataclass(frozen=True)
class Suggestion:
    probe: str
    revision: str
    score: float  # comparable only among the suggestions for one question
    bearing: Bearing


def suggest(
    stem: str, keys: Sequence[str] = (), rationale: str = "", taught: str | None = None
) -> list[Suggestion]:
    """Up to three probes, the closest first; none where nothing on the wire bears on it."""
    reading = read(stem, keys, rationale)
    if taught and not reading.named:
        reading = replace(reading, named=(taught,))
    ranked = _ranked(reading, stem, keys)
    if not ranked or _confidence(reading, ranked[0].score) < _ENOUGH[ranked[0].bearing]:
        return []
    first = ranked[0]
    return [
        found
        for found in ranked
        if found.score >= (_RUNNER_UP if found.bearing is Bearing.CASE else _CLOSE) * first.score
    ][:_MOST]


def _ranked(reading: Reading, stem: str, keys: Sequence[str]) -> list[Suggestion]:
    scores = {
        id_: score * _fit(probe, reading) * _SIDES[reading.about_client][not probe.of_client]
        for id_, score in index().scores(reading.query).items()
        for probe in [index().probes[id_]]
    }
    found = []
    for id_ in sorted(scores, key=scores.__getitem__, reverse=True)[:_WEIGHED]:
        probe = index().probes[id_]
        revision = _revision(probe, reading)
        if bearing := _bearing(probe, revision, stem, keys):
            found.append(Suggestion(id_, revision, scores[id_] * _FACTORS[bearing], bearing))
    found.sort(key=lambda suggestion: (-suggestion.score, suggestion.probe))
    return _one_for_each_rule(found)


def _bearing(probe: Probe, revision: str, stem: str, keys: Sequence[str]) -> Bearing:
    rules, asked = rules_of(probe), passage(stem)
    fits = [rules[revision].fit(passage(key), asked) for key in keys if rules]
    is_described = any(rules is other for other in described_by(stem))
    speaks = any(fit.weight or fit.conflicts or fit.mixed for fit in fits)
    if is_described and (speaks or not keys or rules[revision].is_pointed):
        return Bearing.CASE
    own = (vocabulary_of(probe) | passage(probe.claim).places.keys()) - EMPTY
    is_near = bool(probe.answers and touches(asked, probe.answers))
    if any(fit.weight + is_near > 1 for fit in fits):
        return Bearing.KEY
    # A bare "Yes" or "No" takes its words from the stem.
    said = [passage(key).places.keys() - EMPTY - {"yes"} for key in keys]
    if not keys or any(not words or len(words & own) >= max(len(words) / 4, 1) for words in said):
        return Bearing.WORDS
    return Bearing.NONE


def _one_for_each_rule(ranked: list[Suggestion]) -> list[Suggestion]:
    """A rule whose level changed is two probes with the same answers. The newer wins a near tie."""
    chosen: dict[object, Suggestion] = {}
    for found in ranked:
        probe = index().probes[found.probe]
        rule = probe.answers or probe.id, probe.of_client
        first = chosen.setdefault(rule, found)
        if found.revision > first.revision and found.score > _NEAR * first.score:
            chosen[rule] = replace(found, score=first.score)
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
    doubts = len(asked.off_the_wire)
    return float((score * (0.3 + known) + 2 * signs) * 0.7**doubts)
