"""Checks a question's key against the rules that it cites, and those that its stem describes.

A key is contradicted only when every doubt is settled. Short of that, a difference is a finding.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from mcpprobe.exam.banks import Question
from mcpprobe.exam.check.model import ExamFinding, ExamVerdict
from mcpprobe.exam.citations.mentions import without_citations
from mcpprobe.exam.citations.sources import Citation
from mcpprobe.exam.matching import situations, stems
from mcpprobe.exam.matching.phrases import Passage, passage
from mcpprobe.exam.matching.rules import (
    EMPTY,
    NEUTRAL,
    Fit,
    Rule,
    described_by,
    rules_at,
    rules_of,
    vocabulary_of,
    without_level,
)
from mcpprobe.exam.matching.values import ERROR, Aspect, code, read_values, status
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.spec.features import FeatureKind
from mcpprobe.spec.names import METHOD_NOT_FOUND, MODERN_CODES

_OWN_CODES = frozenset(map(code, MODERN_CODES))
_SHORT = 10  # words, in an option that gives a value and little else


def rule_shown_by(citation: Citation) -> Rule | None:
    """None unless the behaviour was seen."""
    record = citation.record
    probe = catalogue().get(record.probe)
    return rules_of(probe).get(record.revision) if probe and record.status.passed else None


def _is_current(citation: Citation) -> bool:
    """Whether today's version of the probe made it. An earlier one may have passed wrongly."""
    return catalogue()[citation.record.probe].version == citation.record.probe_version


def letter(index: int) -> str:
    return chr(ord("A") + index) if index < 26 else f"number {index + 1}"


class KeyCheck:
    """`citations` are verified, related to the question, and of a revision that it is about."""

    def __init__(
        self, question: Question, citations: Sequence[Citation], revisions: Sequence[str] = ()
    ) -> None:
        self._question, self._revisions = question, revisions
        self._stem = passage(question.stem)
        self._cited = [(c, rule) for c in citations if (rule := rule_shown_by(c))]
        self._distractors = [i for i in range(len(question.options)) if i not in question.keys]
        self._fits: dict[tuple[Rule, int], Fit] = {}

    @cached_property
    def _explained(self) -> Passage:
        return passage(without_citations(self._question.rationale))

    @cached_property
    def _can_be_judged(self) -> bool:
        return not (stems.is_negated(self._stem.raw) or situations.is_anothers_answer(self._stem))

    def corroborated(self) -> bool:
        """Each key says only what a record of the stem's case shows, and no distractor does."""
        asked = stems.revisions_meant(stems.asking_sentence(self._stem.raw))
        telling = [
            (citation, rule)
            for citation, rule in self._cited
            if _is_current(citation)
            and self._is_described(rule)
            and (not asked or rule.revision in asked)
        ]
        keys = self._question.keys
        return (
            bool(keys and telling)
            and self._can_be_judged
            and all(any(self._singles_out(key, *shown) for shown in telling) for key in keys)
        )

    def _singles_out(self, key: int, citation: Citation, rule: Rule) -> bool:
        fit = self._fit(rule, key)
        rivals = [self._fit(rule, other) for other in self._distractors]
        if not fit.matches or fit.unchecked:
            return False
        if any(r.matches and r.weight >= fit.weight and not r.other_level for r in rivals):
            return False
        # Where several values conform, the record bears out only the one that it saw.
        for name, make in (("error_code", code), ("http_status", status)):
            seen = make(citation.record.facts.get(name))
            own = {value for value in fit.values if value.aspect is seen.aspect}
            if own and seen in rule.values and seen not in own:
                return False
        return True

    def findings(self) -> Iterator[ExamFinding]:
        """At most one, for the first key that no rule of the stem's case bears out."""
        described = [rule for rules in described_by(self._stem.raw) for rule in self._meant(rules)]
        shown = [rule for _, rule in self._cited]
        pointed = [rule for rule in described if rule.is_pointed and rule not in shown]
        if stems.asks_for_the_fault(self._stem.raw):
            yield from list(self._misdiagnoses())[:1]
            return
        if not (shown or pointed) or not self._can_be_judged:
            return
        found: list[ExamFinding] = []
        for key in self._question.keys:
            for citation, rule in self._cited:
                found += self._against_cited(key, citation, rule, [*described, *shown])
            for rule in pointed:
                found += self._against_catalogue(key, rule, [*described, *shown])
        yield from sorted(found, key=lambda finding: finding.verdict is None)[:1]

    def _misdiagnoses(self) -> Iterator[ExamFinding]:
        """For "What is wrong?", a right key may describe the fault. Only an unrelated one fails."""
        for key in self._question.keys if len(self._question.keys) == 1 else ():
            fits = [self._fit(rule, key) for _, rule in self._cited]
            if any(fit.weight or fit.conflicts or fit.mixed for fit in fits):
                continue
            for citation, rule in self._cited:
                rival = self._rival(key, rule)
                if rival is not None and self._rationale_favours(rival, key) > 0:
                    yield self._finding(key, rule, rival, True, citation)

    def _meant(self, rules: dict[str, Rule]) -> list[Rule]:
        """One for each set of probes, at its newest revision."""
        cited = {rule.revision for _, rule in self._cited}
        meant = [r for r in rules.values() if r.revision in (self._revisions or cited or rules)]
        return list({tuple(p.id for p in rule.probes): rule for rule in meant}.values())

    def _against_cited(
        self, key: int, citation: Citation, rule: Rule, others: list[Rule]
    ) -> Iterator[ExamFinding]:
        fit, rival = self._fit(rule, key), self._rival(key, rule)
        if not (fit.wrong_values or rival is not None) or self._is_borne_out(key, rule, others):
            return
        certain = self._is_certain(key, rule, rival) and not self._compares_revisions(rule)
        if certain or fit.conflicts:
            yield self._finding(key, rule, rival, certain, citation)

    def _against_catalogue(self, key: int, rule: Rule, others: list[Rule]) -> Iterator[ExamFinding]:
        """For an uncited rule: the key must have a wrong value, and a distractor the right one."""
        if not self._fit(rule, key).wrong_values or (rival := self._rival(key, rule)) is None:
            return
        if not self._fit(rule, rival).values or self._is_borne_out(key, rule, others):
            return
        if self._has_doubt(rule) or self._compares_revisions(rule):
            return
        is_short = len(self._question.options[key].split()) <= _SHORT
        certain = is_short or self._rationale_favours(rival, key) > 0
        yield self._finding(key, rule, rival, certain and not self._is_hedged(key))

    def _is_certain(self, key: int, rule: Rule, rival: int | None) -> bool:
        fit, described = self._fit(rule, key), self._is_described(rule)
        if not (described or self._may_be_about(rule, key)):
            return False
        if described and fit.matches and self._twin(key, rule) is not None:
            return True
        leaning = 0 if rival is None else self._rationale_favours(rival, key)
        weight = 0 if rival is None else self._fit(rule, rival).weight
        is_on_topic = described or situations.touches(self._stem, rule.declared[0])
        if leaning > 0 and (is_on_topic or fit.conflicts or weight > 1):
            return True
        # A wrong key often has a rationale to match, so that excuses no wrong code or status.
        is_exact = any(value.aspect is not Aspect.RESULT for value in fit.wrong_values)
        if leaning < 0 and not (described or (is_on_topic and is_exact)):
            return False
        if fit.wrong_values and not self._is_hedged(key) and not self._has_doubt(rule):
            return described or (not rule.of_authorization and (is_on_topic or bool(rule.values)))
        if rival is None or fit.mixed or (rule.is_pointed and self._has_doubt(rule)):
            return False
        if len(self._question.keys) > 1 and not fit.conflicts:  # this key may be about another rule
            return False
        option = passage(self._question.options[key])
        if not fit.conflicts and option.has(rule.names):  # it took a right name from the stem
            return False
        if weight > 1 or (fit.conflicts and is_on_topic):
            return True
        # One word tells little, unless no other option has any, and the key is foreign to the rule.
        matching = [other for other in self._distractors if self._fit(rule, other).matches]
        words = option.places.keys() - self._stem.places.keys()
        is_foreign = not option.has(rule.says) and not any(
            words & vocabulary_of(probe) - NEUTRAL for probe in rule.probes
        )
        is_bare = not words - NEUTRAL - {"yes"}
        told = passage(
            " ".join([self._stem.raw, self._question.options[rival], self._explained.raw])
        )
        is_the_case = described or (is_on_topic and situations.has_words_of(told, rule.declared[0]))
        return is_the_case and is_foreign and not is_bare and len(matching) == 1

    def _may_be_about(self, rule: Rule, key: int) -> bool:
        """A cited rule is taken to be the question's subject, unless another rule fits better."""
        if situations.has_a_failure(self._stem):
            return False
        described = [r for rules in described_by(self._stem.raw) for r in self._meant(rules)]
        if any(
            other.declared[0].flaws and other.values and not other.values & rule.values - {ERROR}
            for other in described
        ):
            return False
        stated = read_values(self._question.options[key]).asserted
        methods = [feature for feature in self._stem.features if feature.kind is FeatureKind.METHOD]
        if code(METHOD_NOT_FOUND) in stated and any(
            rule.revision not in m.revisions for m in methods
        ):
            return False
        is_vague = not situations.has_words_of(self._stem, rule.declared[0])
        if is_vague and any(
            other.values
            and situations.has_words_of(self._stem, other.declared[0])
            and (fit := self._fit(other, key)).matches
            and fit.values - rule.values - {ERROR}
            for other in rules_at(rule.revision)
        ):
            return False
        # A code that MCP made for one situation points at it, where the stem has its subject.
        own = stated & _OWN_CODES
        if own and not (
            rule.values & _OWN_CODES or situations.touches(self._stem, rule.declared[0])
        ):
            return False
        others = (other for other in rules_at(rule.revision) if own & other.values - rule.values)
        return not own or not any(
            situations.has_words_of(self._stem, other.declared[0])
            or (is_vague and self._stem.has(other.probes[0].id.partition(".")[0]))
            for other in others
        )

    def _rival(self, key: int, rule: Rule) -> int | None:
        """The distractor that matches best, if the key does not match."""
        fit = self._fit(rule, key)
        matching = [other for other in self._distractors if self._fit(rule, other).matches]
        if (twin := self._twin(key, rule)) is not None:
            return twin
        best = max(matching, key=lambda other: self._fit(rule, other).weight, default=None)
        if best is None or not fit.matches:
            return best
        is_better = self._fit(rule, best).weight > fit.weight and not fit.values - {ERROR}
        return best if is_better and self._rationale_favours(best, key) > 0 else None

    def _twin(self, key: int, rule: Rule) -> int | None:
        """The distractor that has the key's words, with the rule's MUST or SHOULD."""
        fit, options = self._fit(rule, key), self._question.options
        others = "|".join({"client", "server"} - {probe.actor for probe in rule.probes})
        if not fit.other_level or fit.conflicts or passage(options[key]).has(others):
            return None
        twins = (
            i for i in self._distractors if without_level(options[i]) == without_level(options[key])
        )
        return next(
            (
                i
                for i in twins
                if options[i] != without_level(options[i]) and not self._fit(rule, i).other_level
            ),
            None,
        )

    def _is_borne_out(self, key: int, rule: Rule, others: list[Rule]) -> bool:
        """The stem may describe two situations, and the key may be right for the other."""
        for other in others:
            fit = self._fit(other, key)
            if other is rule or not fit.matches:
                continue
            if self._fit(rule, key).wrong_values and not fit.values:
                continue
            if fit.values or all(
                self._fit(other, i).weight <= fit.weight for i in self._distractors
            ):
                return True
        return False

    def _rationale_favours(self, one: int, other: int) -> int:
        """1 if the author's rationale plainly echoes the first option, -1 if the second, else 0."""
        rationale = self._explained
        first, second = (passage(self._question.options[i]) for i in (one, other))

        def echo(option: Passage, rival: Passage, text: Passage, mute: frozenset[str]) -> float:
            own = option.places.keys() - rival.places.keys() - mute - self._stem.places.keys()
            # What the rationale denies and the option asserts is no echo.
            heard = own & (text.asserted | (text.places.keys() - option.asserted))
            return len(heard) / (len(own) + 2)

        # A rationale begins with the reason for its key, and goes on to the wrong options.
        opening = passage(stems.sentences(rationale.raw)[0])
        if echo(second, first, opening, EMPTY) and not echo(first, second, opening, EMPTY):
            return -1
        lead = echo(first, second, rationale, NEUTRAL) - echo(second, first, rationale, NEUTRAL)
        return (lead > 0.15) - (lead < 0)

    def _is_described(self, rule: Rule) -> bool:
        return any(rules.get(rule.revision) is rule for rules in described_by(self._stem.raw))

    def _has_doubt(self, rule: Rule) -> bool:
        on_stdio = "stdio" in self._stem.words and all(
            v.aspect is Aspect.STATUS for v in rule.values
        )
        return (on_stdio and bool(rule.values)) or situations.may_end_otherwise(
            self._stem, rule.of_authorization
        )

    def _compares_revisions(self, rule: Rule) -> bool:
        named = stems.revisions_named(self._stem.raw)
        if len(named) > 1:
            return stems.revisions_named(stems.asking_sentence(self._stem.raw)) != [rule.revision]
        return not named and stems.looks_back(self._stem.raw)

    def _is_hedged(self, key: int) -> bool:
        return read_values(self._question.options[key], self._stem.raw).hedged

    def _fit(self, rule: Rule, index: int) -> Fit:
        if (rule, index) not in self._fits:
            self._fits[rule, index] = rule.fit(passage(self._question.options[index]), self._stem)
        return self._fits[rule, index]

    def _finding(
        self, key: int, rule: Rule, rival: int | None, certain: bool, cited: Citation | None = None
    ) -> ExamFinding:
        wrong = self._fit(rule, key).wrong_values
        wrong = wrong - {ERROR} or wrong
        probe = catalogue()[cited.record.probe] if cited else rule.probes[0]
        said = f" names {' and '.join(map(str, sorted(wrong)))}, which" if wrong else ""
        message = (
            f"The key, {letter(key)},{said} does not match {probe.id} at {rule.revision}"
            f"{'' if rival is None else f', and option {letter(rival)} does'}. "
            f"The rule, a {probe.level}: {probe.claim}{f' Seen in {cited.id}.' if cited else ''}"
        )
        if certain:
            return ExamFinding("key-contradicted", message, ExamVerdict.CONTRADICTED)
        return ExamFinding("key-differs", f"{message} The question may be about another case.")
