"""Whether a question's answer belongs to other revisions than those that it is meant for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from mcpprobe.exam.banks import Question
from mcpprobe.exam.check.model import ExamFinding, ExamVerdict
from mcpprobe.exam.citations.mentions import without_citations
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.exam.matching import stems
from mcpprobe.exam.matching.phrases import Passage, passage, phrases_of, stems_of
from mcpprobe.exam.matching.rules import NEUTRAL, Rule, described_by, rules_at, rules_of
from mcpprobe.exam.matching.values import code
from mcpprobe.spec.features import FEATURES, Feature, FeatureKind, Replacement
from mcpprobe.spec.revisions import PROTOCOL, span, spec_url

# A key may rightly name what a revision lacks, in order to say so.
_ABOUT_ABSENCE = re.compile(
    r"(?i)\b(?:remov|retire|deprecat|replac|ignor|eliminat|supersed|obsolet|abolish|avoid)\w*"
    r"|\b(?:unnecessary|no need|rid of|does away|drops|sessionless|went away)\b"
    r"|\b(?:no longer|gone|dropped|legacy|older|earlier|former\w*|previous\w*"
    r"|stateless(?:ness|ly)?(?! mode| HTTP)"
    r"|(?:does|do) not exist|there (?:is|are) no|has no|not (?:part|defined|supported|a valid))\b"
    r"|\bfall(?:s|ing)?[ -]?back\b"
)
# A sentence of a rationale that says so of a feature shows that its author knows of the change.
_TELLS_OF_CHANGE = re.compile(
    r"(?i)\b(?:remov|retire|deprecat|eliminat|supersed|obsolet|abolish)\w*|\b(?:replaced|legacy"
    r"|no longer|any ?more|(?:does|do) not exist|there (?:is|are) no|has no|needs no|not part)\b"
)
_IS_BARE = re.compile(r"(?:It|They|Th(?:at|is|ose|ese)|Both|There)\b")  # of what the stem named
_IS_STATELESS = re.compile(r"(?i)\b(?:MCP|protocol) is (?:now )?(?:a )?stateless|stateless core")
# These words show that the author has a revision in mind, as a date does.
_NAMES_AN_ERA = re.compile(r"(?i)\bmodern\b|\b(?:current|newest|latest|new) revision")
_ASKS_NEWEST = re.compile(
    r"(?i)\b(?:what|which)\b[^.?]{0,30}\b(?:latest|newest|most recent|current)\b"
    r" (?:\w+ ){0,3}(?:revision|version)(?: of (?:\w+ ?){1,5})?\?"
    r"|\b(?:what|which)\b[^.?]{0,30}\b(?:revision|version)(?: of \w+)? is (?:the )?"
    r"(?:latest|newest|most recent|current)\b"
)
_DISSENTS = re.compile(r"(?i)\A(?:no|never|neither)\b|\A(?:nothing|none)\b(?!:)|-32601|\b405\b")
_BEHAVIOURS = [feature for feature in FEATURES.values() if feature.kind is FeatureKind.BEHAVIOUR]


@dataclass(frozen=True)
class _Superseded:
    """A feature or rule that an answer depends on, and that a later revision changed."""

    subject: str
    revisions: Sequence[str]
    now: str
    url: str | None
    rules: Sequence[Rule]  # that show what holds now


def dating_findings(
    question: Question, taught: str | None, sources: Sources
) -> Iterator[ExamFinding]:
    """`taught` is the bank's revision. A stem that names its own overrules it."""
    named = stems.revisions_meant(question.stem)
    meant = sorted({*named, *filter(None, [taught])})
    now = meant or PROTOCOL[-1:]
    past, asks_when = _superseded(question, now), all(map(stems.revisions_named, question.options))
    negated = stems.is_negated(question.stem)
    if asks_when and not past:
        return
    if negated:
        past = None if named else _retired_beside_the_key(question, now)
    elif not (past or stems.looks_back(question.stem)):
        past = _retired(question, now) or _changed(question, now)
    if past and not meant:
        yield ExamFinding(
            "revision-unstated",
            f"The answer rests on {past.subject}, which holds only in {_held(past)}, and neither "
            f"the stem nor the bank names a revision. In {PROTOCOL[-1]}, {past.now}.",
        )
    elif past:
        yield ExamFinding(
            "outdated",
            f"The answer rests on {past.subject}, which holds only in {_held(past)}. "
            f"In {meant[-1]}, {past.now}. {_evidence(past, sources)}",
            ExamVerdict.CONTRADICTED,
        )
    for feature in _in_keys(question) if meant and not negated else ():
        is_later = bool(feature.revisions) and feature.revisions[0] > meant[-1]
        if not set(meant) & set(feature.revisions) and (is_later or (named and past)):
            yield ExamFinding(
                "not-in-revision",
                f"The key names {feature}, which is not in {span(meant)}. "
                f"It belongs to {span(feature.revisions)}.",
            )


def _held(past: _Superseded) -> str:
    return span(past.revisions) or "drafts"


def _evidence(past: _Superseded, sources: Sources) -> str:
    for rule in past.rules:
        for probe in rule.probes:
            seen = sources.observed(probe.id, rule.revision)
            if seen and seen.record.status.passed:
                return f"{probe.id} shows it in {seen.id}. See {past.url}"
    return f"See {past.url}"


def _plain_keys(question: Question) -> list[Passage]:
    keys = (passage(question.options[index]) for index in question.keys)
    return [k for k in keys if not (_ABOUT_ABSENCE.search(k.text) or stems.revisions_named(k.raw))]


def _in_keys(question: Question) -> list[Feature]:
    given = passage(question.stem).features
    return [
        feature
        for key in _plain_keys(question)
        for feature, asserted in key.features.items()
        if asserted and feature not in given
    ]


def _retired(question: Question, meant: Sequence[str]) -> _Superseded | None:
    """Finds a removed feature that a key asserts, or that the stem takes for granted."""
    stem, keys = passage(question.stem), _plain_keys(question)

    def is_gone(feature: Feature) -> bool:
        return _is_gone(feature, meant)

    certain = list(filter(is_gone, _in_keys(question)))
    likely = [f for key in keys for f in _behaviours(key, stem) if is_gone(f)]
    if len(keys) == len(question.keys) and not any(_DISSENTS.search(key.text) for key in keys):
        premises = [f for f, asserted in stem.features.items() if asserted] + _behaviours(
            stem, stem
        )
        is_dated = stems.revisions_named(stem.raw) or _NAMES_AN_ERA.search(stem.text)
        if not (is_dated or _ABOUT_ABSENCE.search(stem.text)) and not _is_modern(stem, keys, meant):
            likely += filter(is_gone, premises)
    return _first_past(question, meant, certain, likely)


def _retired_beside_the_key(question: Question, meant: Sequence[str]) -> _Superseded | None:
    """Where the key is the odd one out, the stem and the other options are what is held true."""
    if not stems.asks_for_the_odd_one(question.stem) or stems.looks_back(question.stem):
        return None
    stem = passage(stems.without_negation(question.stem))
    texts = [passage(text) for text in question.options]
    if (
        any(_ABOUT_ABSENCE.search(text.text) for text in (stem, *texts))
        or _NAMES_AN_ERA.search(stem.text)
        or _is_modern(stem, texts, meant)
    ):
        return None
    held = [stem, *(text for at, text in enumerate(texts) if at not in question.keys)]
    likely = [f for text in held for f, asserted in text.features.items() if asserted]
    likely += [f for text in held for f in _behaviours(text, stem)]
    return _first_past(question, meant, [], [f for f in likely if _is_gone(f, meant)])


def _is_gone(feature: Feature, meant: Sequence[str]) -> bool:
    return feature.change is not None and feature.change.revision <= meant[0]


def _first_past(
    question: Question, meant: Sequence[str], certain: list[Feature], likely: list[Feature]
) -> _Superseded | None:
    for feature in (*certain, *likely):
        change = feature.change
        assert change is not None
        if feature in certain or not _knows_of(feature, change, question):
            rules = _showing(feature, meant[-1])
            return _Superseded(str(feature), feature.revisions, change.now, change.url, rules)
    return None


def _behaviours(text: Passage, stem: Passage) -> list[Feature]:
    return [
        feature
        for feature in _BEHAVIOURS
        if text.asserts(feature.words)
        and (not feature.context or text.has(feature.context) or stem.has(feature.context))
        and not (text.has(feature.unless) or stem.has(feature.unless))
    ]


def _is_modern(stem: Passage, keys: list[Passage], meant: Sequence[str]) -> bool:
    """Whether the question names something that came only with these revisions."""
    features = [feature for text in (stem, *keys) for feature in text.features]
    return any(feature.revisions[0] >= meant[0] for feature in features)


def _knows_of(feature: Feature, change: Replacement, question: Question) -> bool:
    """An author who tells of the change named the old thing on purpose."""
    rationale = without_citations(question.rationale)
    texts = [rationale, *(question.options[index] for index in question.keys)]
    if any(passage(text).has("|".join(change.successors)) for text in texts):
        return True
    own = stems_of([feature.words or feature.name]) - NEUTRAL or stems_of([feature.name])
    told = (s for s in stems.sentences(rationale) if _TELLS_OF_CHANGE.search(s))
    return (
        change.revision in rationale
        or bool(_IS_STATELESS.search(rationale))
        or any(own & passage(s).places.keys() or _IS_BARE.match(s) for s in told)
    )


@cache
def _showing(feature: Feature, revision: str) -> list[Rule]:
    """The rules about the feature's absence, and then those about its successor."""
    assert feature.change is not None
    own = set(phrases_of(feature.words or feature.name))
    successor = "|".join(feature.change.successors[:1])

    def rank(rule: Rule) -> int:
        topics = {phrase for words in rule.declared[0].topics for phrase in phrases_of(words)}
        if rule.outcome in ("ignored", "error") and any(p[-1:] in own for p in topics):
            return 3
        earlier = rules_of(rule.probes[0]).values()
        if any(code(feature.name) in other.values for other in earlier):
            return 3
        names_successor = bool(set(phrases_of(successor)) & set(phrases_of(rule.names)))
        return names_successor * (1 + bool(own & set(phrases_of(rule.never))))

    return sorted(filter(rank, rules_at(revision)), key=rank, reverse=True)


def _superseded(question: Question, meant: Sequence[str]) -> _Superseded | None:
    """The key gives an earlier revision as the newest."""
    named = [r for key in question.keys for r in stems.revisions_named(question.options[key])]
    if len(named) != 1 or named[0] >= meant[0] or not _ASKS_NEWEST.search(question.stem):
        return None
    url = spec_url("changelog", meant[-1], meant[-1])
    return _Superseded(
        "which revision is the newest", named, "that revision is the newest", url, []
    )


def _changed(question: Question, meant: Sequence[str]) -> _Superseded | None:
    """Finds a rule that supported the key in an earlier revision, and no longer does."""
    stem, keys = passage(question.stem), [passage(question.options[i]) for i in question.keys]
    keys = [key for key in keys if not _ABOUT_ABSENCE.search(key.text)]
    keys = [key for key in keys if not _is_modern(key, [], meant)]
    described = described_by(question.stem)
    present = [rules[revision] for rules in described for revision in meant if revision in rules]
    for rules in described:
        now, earlier = rules.get(meant[-1]), [r for r in rules.values() if r.revision < meant[0]]
        if not now or not earlier or earlier[0].probes == now.probes:
            continue
        for key in keys:
            held = [rule.revision for rule in earlier if rule.fit(key, stem).matches]
            if not held or any(rule.fit(key, stem).matches for rule in present):
                continue
            if now.fit(key, stem).conflicts or now.values:
                subject = f"the rule of {rules[held[-1]].probes[0].id}"
                url = now.probes[0].spec_url(now.revision)
                holds = f"the rule is this: {now.probes[0].claim.removesuffix('.')}"
                return _Superseded(subject, held, holds, url, [now])
    return None
