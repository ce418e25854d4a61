"""Holding a question's key against the facts that it cites.

A key is contradicted only when every doubt is settled. Short of that, a difference is a finding.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from mcpprobe.exam.banks import Question
from mcpprobe.exam.check import situations, stems
from mcpprobe.exam.check.answers import ERROR, Answer, Aspect, Value, read_answer
from mcpprobe.exam.check.facts import Facts, claimed, facts_of
from mcpprobe.exam.check.model import Finding, Verdict
from mcpprobe.exam.citations import Citation
from mcpprobe.exam.sentence import outcome
from mcpprobe.probes.catalogue import catalogue


@dataclass(frozen=True)
class _Shown:
    citation: Citation
    facts: Facts


class KeyCheck:
    """`citations` are verified, related to the question, and of a revision that it is about."""

    def __init__(self, question: Question, citations: list[Citation]) -> None:
        self._question = question
        self._shown = [_Shown(c, facts) for c in citations if (facts := facts_of(c.record))]
        answers = [read_answer(option, question.stem) for option in question.options]
        self._keys = [answers[index] for index in question.keys]
        self._distractors = [a for index, a in enumerate(answers) if index not in question.keys]
        self._negated = stems.is_negated(question.stem)

    def corroborated(self) -> bool:
        """Each key matches a record of the stem's case, and no distractor matches that record."""
        stem = self._question.stem
        asked = stems.revisions_meant(stems.asking_sentence(stem))
        telling = [
            shown.facts
            for shown in self._shown
            if situations.may_be_about(stem, shown.citation.record.probe)
            and (not asked or shown.citation.record.revision in asked)
            and not any(self._matches(other, shown.facts) for other in self._distractors)
        ]
        return (
            bool(self._keys)
            and not self._negated
            and all(any(self._matches(key, facts) for facts in telling) for key in self._keys)
        )

    def findings(self) -> Iterator[Finding]:
        if self._negated:
            return
        for aspect in Aspect:
            named = {value for key in self._keys for value in key.of(aspect)}
            # The stem's own values are its scenario, which a key may well repeat.
            values = named - self._in_stem
            if not values or any(s.facts.allows(v) for s in self._shown for v in named):
                continue
            against = [s for s in self._shown if all(map(s.facts.rules_out, values))]
            if against:
                yield self._at_odds(values, against)
                return

    def _at_odds(self, values: set[Value], against: list[_Shown]) -> Finding:
        plainly = len(values) == 1 and not any(k.hedged for k in self._keys if k.asserted & values)
        certain = [s for s in against if plainly and self._is_the_subject(s, min(values))]
        citation = (certain or against)[0].citation
        said = values
        if values == {ERROR}:
            said = {value for key in self._keys for value in key.of(Aspect.CODE)} or values
        message = (
            f"The key names {' and '.join(map(str, sorted(said)))}, but {citation.record.probe} "
            f"at {citation.record.revision} is {outcome(citation.record)} in {citation.id}."
        )
        if certain:
            return Finding("key-contradicted", message, Verdict.CONTRADICTED)
        return Finding("key-differs", f"{message} The question may be about another case.")

    def _is_the_subject(self, shown: _Shown, value: Value) -> bool:
        """Whether the stem describes what this probe does, at this revision."""
        record, stem = shown.citation.record, self._question.stem
        named = stems.revisions_named(stem)
        asked = stems.revisions_named(stems.asking_sentence(stem))
        if len(named) > 1 and asked != [record.revision]:
            return False
        if value.aspect is Aspect.STATUS and "stdio" in stem:
            return False
        if not situations.is_only_about(stem, record.probe):
            return False
        wanted = {v for key in self._keys for v in key.of(Aspect.CODE)} if value == ERROR else None
        # The stem may describe two situations, and the key may be right for the other.
        return not any(
            record.revision in catalogue()[other].revisions
            and (wanted or {value}) & claimed(other, record.revision)
            for other in situations.candidates(stem)
        )

    @cached_property
    def _in_stem(self) -> frozenset[Value]:
        return read_answer(self._question.stem, self._question.stem).named

    def _matches(self, answer: Answer, facts: Facts) -> bool:
        """It names something that was seen, and in no aspect only what was not."""
        if not answer.asserted & facts.seen or answer.denied & facts.seen:
            return False
        # A code that the record says nothing about is not borne out by its being an error.
        if answer.of(Aspect.CODE) and not answer.of(Aspect.CODE) & facts.seen:
            return False
        return not any(
            values and all(map(facts.differs, values)) for values in map(answer.of, Aspect)
        )
