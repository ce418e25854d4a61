"""Compares a question with what probes declare. Nothing here reads a probe's prose."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

from mcpprobe.exam.citations.mentions import without_citations
from mcpprobe.exam.matching import situations, values
from mcpprobe.exam.matching.phrases import Passage, Phrase, passage, phrases_of, stem_of, stems_of
from mcpprobe.exam.matching.situations import touches
from mcpprobe.exam.matching.stems import asking_sentence
from mcpprobe.exam.matching.values import Aspect, Value, read_values
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.registry import Probe

_RESULTS = {
    "error": values.ERROR,
    "tool-error": values.TOOL_ERROR,
    "input-required": values.INPUT_REQUIRED,
    "task": values.TASK,
}
_REFUSES = "reject|refuse|deny|block|abort"
_SERVES = (
    "anyway|silently|succeed|proceed|runs tool|run it|runs body|execute|process it|process request"
    "|serve it|serve request|accept it|accept request|honor|normally|as usual|fall back|default"
    "|trust|ignore|prefer|precedence|wins|infer|assume"
)
_IGNORES = "ignore|disregard|no effect|discard"
# By outcome, the conduct that agrees with it and the conduct that does not.
_CONDUCT = {
    "served": ("serve|accept|normally|succeed|proceed|process", _REFUSES),
    "ignored": (_IGNORES, f"{_REFUSES}|disconnect|close connection"),
    "empty": ("empty", _REFUSES),
    "refused": (_REFUSES, _SERVES),
    "error": (_REFUSES, _SERVES),
}
_LEVEL = re.compile(r"\b(MUST|SHOULD|MAY|REQUIRED|RECOMMENDED|OPTIONAL)\b")
_LEVELS = {"REQUIRED": "MUST", "RECOMMENDED": "SHOULD", "OPTIONAL": "MAY"}
_ASKS_LEVEL = re.compile(
    r"(?i:requirement level|level of (?:requirement|obligation)|normative|how (?:strong|binding)"
    r"|RFC 2119|keyword|strength|(?:mandatory|required|requirement) or)"
    r"|MUST,? (?:or )?(?:a )?SHOULD"
)
_ASKS_WHO = re.compile(r"(?i)\bwho\b|\bwhich (?:side|party|participant|component|role|peer)\b")
_ACTOR = re.compile(
    r"(?i)\A(?:only )?(?:the |an? )?(?:MCP )?(authorization server|server|client|user|model)"
    r"(?: alone| only)?\W*\Z"
)
EMPTY = stems_of(
    [
        "it its is are be with and or of to in on as by for from that this which at under via has "
        "have plus not no rather than must should may server client mcp how where when only"
    ]
)
# Words with which any answer may be put, and which claim nothing by themselves.
NEUTRAL = EMPTY - stems_of(["only when"]) | stems_of(
    [
        "http jsonrpc protocol error code status result response request message return respond "
        "reply answer send get use carry contain include set field header method member true "
        "normal tool call found bad accepted unauthorized forbidden allowed invalid params parse "
        "body list name data notification"
    ]
)

_RARE = 12  # the most probes that may share a word which relates a question by itself
_ON_TOPIC = 0.5  # the stem has its subject, or it declares none


@dataclass
class Fit:
    """How well one option agrees with a rule."""

    values: set[Value] = field(default_factory=set)  # codes, statuses and result types that conform
    names: list[Phrase] = field(default_factory=list)
    words: list[Phrase] = field(default_factory=list)
    wrong_values: set[Value] = field(default_factory=set)
    at_odds: bool = False  # in its names or its conduct
    mixed: bool = False  # it has words of both sides, or denies a right one, and may mean either
    unchecked: bool = False  # it says something on which the rule is silent
    other_level: bool = False  # it says MUST for the rule's SHOULD, or the like

    @property
    def weight(self) -> int:
        exact = len(self.values - {values.ERROR}) + len(self.names)
        return 2 * exact + len(self.words) + (values.ERROR in self.values)

    @property
    def conflicts(self) -> bool:
        return self.at_odds or bool(self.wrong_values)

    @property
    def matches(self) -> bool:
        return bool(self.weight) and not self.conflicts


@dataclass(frozen=True, eq=False)
class Rule:
    """All that the probes of one situation declare at one revision."""

    revision: str
    probes: tuple[Probe, ...]
    declared: tuple[Answers, ...]

    def _joined(self, part: str) -> str:
        return "|".join(filter(None, (getattr(answers, part) for answers in self.declared)))

    @cached_property
    def names(self) -> str:
        return self._joined("names")

    @cached_property
    def says(self) -> str:
        return self._joined("says")

    @cached_property
    def never(self) -> str:
        return self._joined("never")

    @cached_property
    def outcome(self) -> str | None:
        for answers in self.declared:
            if answers.outcome or answers.codes:
                return answers.outcome or "error"
        statuses = [status for answers in self.declared for status in answers.statuses]
        return "refused" if statuses and min(statuses) >= 400 else None

    @cached_property
    def values(self) -> frozenset[Value]:
        found = {values.code(code) for answers in self.declared for code in answers.codes}
        found |= {values.ERROR} if found else set()
        found |= {values.status(status) for answers in self.declared for status in answers.statuses}
        return frozenset(found | {_RESULTS[o] for o in [self.outcome] if o in _RESULTS})

    @property
    def of_authorization(self) -> bool:
        return any("authorization" in (probe.section or "") for probe in self.probes)

    @property
    def is_pointed(self) -> bool:
        """Its situation is a fault or has one fixed answer, and is more than a topic."""
        return bool(self.declared[0].flaws or self.values)

    def rules_out(self, value: Value) -> bool:
        if value in self.values:
            return False
        is_served = self.outcome not in (None, "error", "refused")
        if value.aspect is Aspect.RESULT:
            if value == values.ERROR:
                return is_served
            if value == values.COMPLETE and self.outcome not in ("error", "input-required", "task"):
                return False
            return self.outcome in _RESULTS
        is_refusal = value.aspect is Aspect.CODE or value.name >= "400"
        any_will_do = any(answers.any_error_status for answers in self.declared)
        if is_refusal and value.aspect is Aspect.STATUS and any_will_do:
            return False
        return any(v.aspect is value.aspect for v in self.values) or (is_served and is_refusal)

    def fit(self, option: Passage, stem: Passage) -> Fit:
        stated, given = read_values(option.raw, stem.raw), read_values(stem.raw, stem.raw).named
        fit = Fit(values=set(stated.asserted & self.values))
        for aspect in Aspect:
            # The stem's own values are its scenario, which an option may well repeat.
            own = stated.of(aspect) - given
            if own and not stated.of(aspect) & self.values:
                fit.wrong_values |= set(filter(self.rules_out, own))
            fit.unchecked |= bool(own - self.values - {values.COMPLETE, values.ERROR})
        if stated.of(Aspect.CODE) and stated.of(Aspect.CODE) <= given:
            fit.wrong_values.discard(values.ERROR)

        agrees, disagrees = _CONDUCT.get(self.outcome or "", ("", ""))
        fit.names, denied_names = _news(option, stem, self.names)
        fit.words, denied_words = _news(option, stem, f"{self.says}|{agrees}")
        wrong, denied_wrong = _news(option, stem, f"{self.never}|{disagrees}")
        wrong = [p for p in wrong if not any(set(p) <= set(right) for right in fit.words)]
        fit.words += denied_wrong
        denies = stated.denied & self.values or denied_names or denied_words
        fit.at_odds = bool(wrong or (stated.denied & self.values and not fit.weight))
        fit.mixed = bool(denied_names or denied_words or (wrong and fit.weight))
        fit.unchecked |= bool(denies)
        self._fit_actor_and_level(fit, option, stem)
        explained = self._vocabulary | NEUTRAL | {v.name for v in stated.named}
        rest = (option.words | option.names) - explained - stem.places.keys()
        fit.unchecked |= any(
            not (
                values.names_a_value(token) or stem_of(token.rpartition(".")[2]) in self._vocabulary
            )
            for token in rest
        )
        return fit

    def _fit_actor_and_level(self, fit: Fit, option: Passage, stem: Passage) -> None:
        actor = _ACTOR.match(option.text)
        # Most rules have two parties, so the stem has to ask about this rule's own deed.
        is_asked = actor and _ASKS_WHO.search(asking_sentence(stem.raw))
        if actor and is_asked and situations.describes(stem, self.declared[0]):
            right = actor[1].lower() in {probe.actor for probe in self.probes}
            fit.names, fit.at_odds = [(actor[1],)] * right, not right
        if levels := {_LEVELS.get(word, word) for word in _LEVEL.findall(option.text)}:
            right = levels <= {probe.level.value for probe in self.probes}
            fit.unchecked |= not right
            fit.other_level = not right
            if len(levels) == 1 and _ASKS_LEVEL.search(stem.text):
                fit.names += [tuple(levels)] * right
                fit.at_odds |= not right

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        agrees = _CONDUCT.get(self.outcome or "", ("", ""))[0]
        return stems_of([self.names, self.says, self.never, agrees])


def without_level(text: str) -> str:
    return _LEVEL.sub("", text)


def _news(option: Passage, stem: Passage, words: str) -> tuple[list[Phrase], list[Phrase]]:
    """What the option asserts and denies. To repeat the stem is to assert nothing."""
    asserted, denied = option.stance(words)
    return [p for p in dict.fromkeys(asserted) if not stem.holds(p, 1)], denied


@cache
def _situations() -> dict[object, dict[str, Rule]]:
    """By situation and revision."""
    grouped: dict[object, dict[str, list[Probe]]] = defaultdict(lambda: defaultdict(list))
    for probe in catalogue().values():
        for revision in probe.revisions if probe.answers else ():
            grouped[probe.answers and probe.answers.situation][revision].append(probe)
    return {
        situation: {
            revision: Rule(revision, tuple(probes), tuple(p.answers for p in probes if p.answers))
            for revision, probes in sorted(by_revision.items())
        }
        for situation, by_revision in grouped.items()
    }


@cache
def _by_cue() -> dict[str, list[Answers]]:
    found = defaultdict(list)
    for rules in _situations().values():
        answers = next(iter(rules.values())).declared[0]
        for cue in situations.cues(answers):
            found[cue].append(answers)
    return dict(found)


def rules_of(probe: Probe) -> dict[str, Rule]:
    """By revision, the rules of its situation, its own and those of other probes."""
    return _situations().get(probe.answers.situation, {}) if probe.answers else {}


def rules_at(revision: str) -> list[Rule]:
    return [rules[revision] for rules in _situations().values() if revision in rules]


@lru_cache(maxsize=16)
def described_by(stem: str) -> list[dict[str, Rule]]:
    """For each situation that the stem describes, its rules by revision."""
    text, by_cue = passage(stem), _by_cue()
    likely = {id(each): each for token in text.places for each in by_cue.get(token, ())}
    return [_situations()[a.situation] for a in likely.values() if situations.describes(text, a)]


@cache
def vocabulary_of(probe: Probe) -> frozenset[str]:
    """The tokens of its id, its section and its declaration."""
    page, _, anchor = (probe.section or "").partition("#")
    texts = [re.sub(r"[.-]", " ", probe.id), anchor, page.rpartition("/")[2].replace("index", "")]
    if answers := probe.answers:
        texts += [*answers.topics, *(things for _, things in answers.flaws)]
        texts += [answers.names, answers.says, *map(str, answers.codes + answers.statuses)]
    return frozenset(token for text in texts for phrase in phrases_of(text) for token in phrase)


def bears_on(probe_id: str, stem: str, options: Sequence[str], rationale: str = "") -> bool:
    """Whether the probe may be related to the question. When in doubt, it is."""
    probe = catalogue().get(probe_id)
    if probe is None or probe.section is None:
        return True
    rules = rules_of(probe)
    if any(rules is described for described in described_by(stem)):
        return True
    texts = [passage(text) for text in (stem, *options)]
    explained = passage(without_citations(rationale))
    own = vocabulary_of(probe) - EMPTY
    in_stem = own & texts[0].places.keys()
    shared = {token for token in own if any(token in t.places for t in [*texts, explained])}
    fits = [rule.fit(text, texts[0]) for rule in list(rules.values())[-1:] for text in texts[1:]]
    score = sum(map(_telling, shared)) + max((fit.weight for fit in fits), default=0)
    family = stems_of([probe.id.partition(".")[0]]) - NEUTRAL
    answers = probe.answers
    if not answers or family & in_stem or touches(texts[0], answers) or touches(explained, answers):
        score += _ON_TOPIC
    return score >= (1 if in_stem else 2) or any(fit.wrong_values for fit in fits)


def _telling(token: str) -> float:
    return 0.4 if token in NEUTRAL else 1 if _holders()[token] <= _RARE else 0.6


@cache
def _holders() -> Counter[str]:
    return Counter(token for probe in catalogue().values() for token in vocabulary_of(probe))
