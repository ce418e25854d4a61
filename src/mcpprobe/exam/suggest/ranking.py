"""Choosing the probes that bear on a question, or none.

The distractors are left out, because they name the wrong things on purpose. A probe ranks higher
when the stem describes its situation or the key says what it declares, and lower when it lacks the
stem's revision or judges the other side. A weak match gives nothing.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice

from mcpprobe.exam.citations.mentions import without_citations
from mcpprobe.exam.matching.phrases import passage, plain_dashes
from mcpprobe.exam.matching.rules import (
    EMPTY,
    NEUTRAL,
    Fit,
    bears_on,
    described_by,
    rules_of,
    vocabulary_of,
)
from mcpprobe.exam.matching.situations import has_words_of, touches
from mcpprobe.exam.matching.stems import asking_sentence, sentences
from mcpprobe.exam.matching.values import ERROR, Aspect, read_values
from mcpprobe.exam.suggest.features import Features, commonplace, features
from mcpprobe.exam.suggest.index import index, weighted
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.revisions import PROTOCOL

# A rationale also discusses the wrong options, so it counts for less.
_RATIONALE, _KEY = 0.45, 1.1
# What a question is after when it names something that its revision no longer has.
_OUTDATED, _IMPLIED = "removed, retired, ignored", 0.7
_REVISION = re.compile("|".join(PROTOCOL))

# "What must a compliant client do?", but not "What does the client get?", which asks for a reply.
_DUTY = (
    r"(?i)\b(?:must|should|does|do|may|can|is)\s+(?:an?|the|its|each|this)\s+(?:[\w-]+\s+){{0,2}}?"
    r"{0}\b(?!\s+(?:get|see|receive|expect|observe|find|learn|know|tell))"
    r"|\b{0}s?\s+(?:must|should|has to|have to|needs? to)\b"
)
_ITS_DUTY = re.compile(r"(?i)\b(?:must|should|does|may|can) it\b")
_OWN_MISTAKE = re.compile(r"(?i)\bwrong with (?:this|the|that) (?:retry|request|client)\b")
_CONCEPTUAL = re.compile(
    r"(?i)\b(?:used for|useful|purpose|meant by|role of|benefit|advantage|helps?|improve|important"
    r"|best describes?|practical|use cases?|example (?:of|scenario)"
    r"|\Awhat (?:is|are) \S+(?: \S+){0,3}\?"
    r"|difference between|approach|\battack\b|vulnerabilit|scenario described"
    r"|\Awhat does (?:\S+ ){1,4}mean)"
)
# The wire shows neither a library's functions, options and decorators nor a course's own example.
_OF_A_LIBRARY = re.compile(
    r"\b[\w.]{4,}\((?:\)|\w+[,=)])|\w ?= ?(?:True|False)\b|(?<!\w)@\w+\.\w|(?i:fastmcp)"
    r"|\bthis (?:capstone|lesson|session|course|tutorial|design)\b(?!.s\b)"
    r"|(?i:\bhow do you (?:implement|configure)|\bin the [\w -]{1,30} implementation\b)"
    r"|[A-Z]\w+ class\b|\bUI pattern"
)

_MOST, _WEIGHED = 3, 20

# Factors for a probe that lacks the revision that the stem names, or any that its terms allow.
_OTHER_REVISION, _IMPOSSIBLE_REVISION = 0.55, 0.7
# By whether the question asks what the client does: the factor for its rules, and for a server's.
_SIDES = {True: (1.1, 0.9), None: (0.75, 1), False: (0.55, 1)}
_AGE = 0.95  # for each revision since the probe's last
_NEAR = 0.85  # of a twin's score


@dataclass(frozen=True)
class Reading:
    asked: Features  # the stem and the keys
    query: dict[str, float]
    named: tuple[str, ...]  # the revisions that its stem names, the likeliest subject first
    mentioned: tuple[str, ...]  # those that only its keys or its rationale name
    possible: tuple[str, ...]  # the revisions that have all of its methods, headers and codes
    about_client: bool | None  # whether it asks what the client does or the server; None if unclear
    conceptual: bool  # it asks what something is, or is good for
    of_a_library: bool
    only_of_the_web: bool


def read(stem: str, keys: Sequence[str], rationale: str) -> Reading:
    rationale = without_citations(rationale)
    text = "\n".join([stem, *keys])
    asked = features(text)
    query = weighted(features(rationale), _RATIONALE) | weighted(asked, 1)
    for feature in weighted(features("\n".join(keys)), 1):
        query[feature] = query.get(feature, 1) * _KEY
    terms = passage(text).features
    possible = tuple(r for r in PROTOCOL if all(r in term.revisions for term in terms))
    for name in sorted(asked.names):
        # A field such as `resultType` dates a question too: the claims that name it tell how.
        possible = tuple(r for r in possible if r in index().revisions_with(name)) or possible
    fields = [name for name in asked.names if not name.isupper()]
    named = _revisions(stem)
    mentioned = _revisions(" ".join(keys)) + _revisions(rationale)
    if named and any(named[0] > term.revisions[-1] for term in terms):
        query = weighted(features(_OUTDATED), _IMPLIED) | query
    # After a scenario, "What is the fix?" asks for no definition.
    asked_of = asking_sentence(stem) if len(sentences(stem)) == 1 else f" {asking_sentence(stem)}"
    of_mcp = asked.of_mcp or named or "MCP" in rationale or any(map(index().knows, fields))
    return Reading(
        asked,
        query,
        named,
        mentioned,
        possible or PROTOCOL,
        _about_client(stem),
        bool(_CONCEPTUAL.search(asked_of)),
        bool(_OF_A_LIBRARY.search(text)),
        asked.of_the_web and not of_mcp,
    )


def _about_client(stem: str) -> bool | None:
    asking = [part for part in re.split(r"(?<=[.?!])\s+", stem) if "?" in part] or [stem]
    client, server = (re.search(_DUTY.format(side), asking[0]) for side in ("client", "server"))
    if client or _OWN_MISTAKE.search(asking[0]):
        return True
    if _ITS_DUTY.search(asking[0]) and (first := re.search(r"(?i)\b(client|server)", stem)):
        return first[1].lower() == "client"
    return False if server else None


def _revisions(text: str) -> tuple[str, ...]:
    """A text that names two is taken to be about what the later one does with the earlier."""
    return tuple(sorted(set(_REVISION.findall(plain_dashes(text))), reverse=True))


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
