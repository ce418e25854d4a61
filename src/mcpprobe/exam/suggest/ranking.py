"""Choosing the probes that bear on a question, or none.

The distractors are left out, because they name the wrong things on purpose. A probe ranks higher
when the stem describes its situation or the key says what it declares, and lower when it lacks the
stem's revision or judges the other side. A weak match gives nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice

from mcpprobe.exam.bearing import bears_on
from mcpprobe.exam.phrases import passage
from mcpprobe.exam.rules import EMPTY, NEUTRAL, Fit, described_by, rules_of, vocabulary_of
from mcpprobe.exam.situations import has_words_of, touches
from mcpprobe.exam.suggest.index import index
from mcpprobe.exam.suggest.question import Reading, read
from mcpprobe.exam.suggest.words import commonplace
from mcpprobe.exam.values import ERROR, Aspect, read_values
from mcpprobe.probes.kit.registry import Probe

_MOST, _WEIGHED = 3, 20

# Factors for a probe that lacks the revision that the stem names, or any that its terms allow.
_OTHER_REVISION, _IMPOSSIBLE_REVISION = 0.55, 0.7
# By whether the question asks what the client does: the factor for its rules, and for a server's.
_SIDES = {True: (1.1, 0.9), None: (0.75, 1), False: (0.55, 1)}
_AGE = 0.95  # for each revision since the probe's last
_NEAR = 0.85  # of a twin's score


class Bearing(IntEnum):
    """What ties a probe to a question."""

    NONE = 0
    WORDS = 1  # the stem and the key both share words with it
    TOPIC = 2  # the stem has its subject too
    KEY = 3  # the key says what it declares
    CASE = 4  # the stem describes its situation too


_FACTORS = {Bearing.WORDS: 0.95, Bearing.TOPIC: 1, Bearing.KEY: 1.25, Bearing.CASE: 1.7}
# Of the leading score, before its factor.
_RUNNER_UP = {Bearing.WORDS: 0.7, Bearing.TOPIC: 0.6, Bearing.KEY: 0.6, Bearing.CASE: 0.6}
# Of `_confidence`.
_ENOUGH = {Bearing.WORDS: 12, Bearing.TOPIC: 11, Bearing.KEY: 9, Bearing.CASE: 6}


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
    ranked = [] if reading.only_of_the_web else _ranked(reading, stem, keys)
    if reading.conceptual or reading.of_a_library:
        least = Bearing.CASE if reading.of_a_library else Bearing.KEY
        ranked = [found for found in ranked if found.bearing >= least]
    if not ranked or _confidence(reading, ranked[0].score) < _ENOUGH[ranked[0].bearing]:
        return []
    lead = ranked[0].score / _FACTORS[ranked[0].bearing]
    if ranked[0].revision in reading.named:  # a record of another revision would be STALE
        ranked = [found for found in ranked if found.revision in reading.named]
    close = (found for found in ranked if found.score >= _RUNNER_UP[found.bearing] * lead)
    related = (f for f in close if f is ranked[0] or bears_on(f.probe, stem, keys, rationale))
    return list(islice(related, _MOST))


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
    if not is_described and any(fit.wrong_values for fit in fits):
        return Bearing.NONE  # it is about a neighbouring case, and would contradict a right key
    whole = passage(" ".join([stem, *keys]))
    has_all = probe.answers and has_words_of(whole, probe.answers)
    is_near = probe.answers and (has_all or touches(asked, probe.answers))
    own = (vocabulary_of(probe) | passage(probe.claim).places.keys()) - EMPTY
    telling = own - NEUTRAL - commonplace()
    # Many rules share a status, so the stem has to share a word too.
    shares = is_near or any(not word.isdigit() for word in telling & asked.places.keys())
    # A field called "state" or "tools" is a word of English too, and shows nothing by itself.
    spelt = {name for key in keys for name in passage(key).names}
    if any(
        (has_all and fit.weight)
        or (is_near and fit.weight > 1)
        or (
            _gives_value(fit) and (shares or any(v.aspect is not Aspect.STATUS for v in fit.values))
        )
        or spelt & {n[0] for n in fit.names}
        for fit in fits
    ):
        return Bearing.KEY
    if shares and rules and rules[revision].values & read_values(stem, stem).asserted - {ERROR}:
        return Bearing.KEY  # the key is about what follows from this rule's answer
    # A bare "Yes" or "No" takes its words from the stem.
    said = [passage(key).places.keys() - EMPTY - {"yes"} for key in keys]
    if keys and not (is_near and speaks) and all(len(w & own) < len(w) / 4 for w in said):
        return Bearing.NONE
    # Without its subject, it takes words that tell.
    if probe.answers and not (is_near or len(telling & whole.places.keys()) > 1):
        return Bearing.NONE
    return Bearing.TOPIC if is_near or not probe.answers else Bearing.WORDS


def _gives_value(fit: Fit) -> bool:
    """Another rule's code is a JSON-RPC error too, and that is no tie."""
    other_code = any(value.aspect is Aspect.CODE for value in fit.wrong_values)
    return bool(fit.values - {ERROR} or (fit.values and not other_code))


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
