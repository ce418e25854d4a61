"""Choosing the probes that bear on a question, or none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mcpprobe.exam.phrases import passage
from mcpprobe.exam.rules import NEUTRAL, described_by, rules_of, vocabulary_of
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
_RUNNER_UP = 0.4  # of the leading score
_ENOUGH = 7.5  # of `_confidence`
_DESCRIBED, _MATCHED = 1.35, 1.3  # factors for a rule of the stem's case, and one that the key fits


@dataclass(frozen=True)
class Suggestion:
    probe: str
    revision: str
    score: float  # comparable only among the suggestions for one question


def suggest(
    stem: str, keys: Sequence[str] = (), rationale: str = "", taught: str | None = None
) -> list[Suggestion]:
    """Up to three probes, the closest first; none where nothing on the wire bears on it."""
    reading = read(stem, keys, rationale)
    if taught and not reading.named:
        reading = replace(reading, named=(taught,))
    ranked = _ranked(reading, stem, keys)
    if not ranked or _confidence(reading, ranked[0].score) < _ENOUGH:
        return []
    return [found for found in ranked[:_MOST] if found.score >= _RUNNER_UP * ranked[0].score]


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
            found.append(Suggestion(id_, revision, scores[id_] * bearing))
    found.sort(key=lambda suggestion: (-suggestion.score, suggestion.probe))
    return _one_for_each_rule(found)


def _bearing(probe: Probe, revision: str, stem: str, keys: Sequence[str]) -> float:
    """A factor for its score, which is 0 where the probe says nothing for or against the keys."""
    rules = rules_of(probe)
    described = any(rules is other for other in described_by(stem))
    fits = [rules[revision].fit(passage(key), passage(stem)) for key in keys if rules]
    if any(fit.weight or (described and fit.conflicts) for fit in fits):
        return _MATCHED * (_DESCRIBED if described else 1)
    if described and (not keys or rules[revision].is_pointed):
        return _DESCRIBED
    own = (vocabulary_of(probe) | passage(probe.claim).places.keys()) - NEUTRAL
    said = [passage(key).places.keys() - NEUTRAL for key in keys]
    # A bare "Yes" or "No" takes its words from the stem.
    return float(not keys or any(len(words) < 3 or words & own for words in said))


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
