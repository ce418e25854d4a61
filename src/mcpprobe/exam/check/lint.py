"""Findings about how questions are written: near-duplicates, and keys that can be guessed."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mcpprobe.exam.banks import Question
from mcpprobe.exam.check.keys import letter
from mcpprobe.exam.check.model import ExamFinding
from mcpprobe.exam.matching import stems

_ALIKE_STEMS, _SAME_STEMS, _ALIKE_ANSWERS = 0.7, 0.9, 0.5
_MOST_COMPARED = 50  # for each word, so that a bank made from one template stays quick
_FEWEST = 5
_BY_CHANCE = 0.02


@dataclass(frozen=True)
class _Words:
    stem: frozenset[str]
    keys: frozenset[str]
    options: frozenset[str]
    setting: tuple[list[str], bool]


def near_duplicates(questions: Sequence[Question]) -> Iterator[tuple[int, int]]:
    """The position of each question that repeats an earlier one, and the position of that one."""
    every = [_words_of(question) for question in questions]
    frequency = Counter(word for words in every for word in words.stem)
    holders: dict[str, list[int]] = {}
    for position, words in enumerate(every):
        # Two stems that are alike must share one of their rarest words.
        needed = len(words.stem) - math.floor(len(words.stem) * _ALIKE_STEMS) + 1
        rarest = sorted(words.stem, key=lambda word: (frequency[word], word))[:needed]
        earlier = {other for word in rarest for other in holders.get(word, [])[-_MOST_COMPARED:]}
        twin = next((other for other in sorted(earlier) if _alike(words, every[other])), None)
        if twin is not None:
            yield position, twin
        for word in rarest:
            holders.setdefault(word, []).append(position)


def _words_of(question: Question) -> _Words:
    def words(*texts: str) -> frozenset[str]:
        return frozenset(re.findall(r"\w+(?:[-/]\w+)*", " ".join(texts).casefold()))

    return _Words(
        words(question.stem),
        words(*(question.options[index] for index in question.keys)),
        words(*question.options),
        (stems.revisions_named(question.stem), stems.is_negated(question.stem)),
    )


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    shared = len(one & other)
    return shared / max(len(one) + len(other) - shared, 1)


def _alike(one: _Words, other: _Words) -> bool:
    stem = _overlap(one.stem, other.stem)
    if stem < _ALIKE_STEMS or one.setting != other.setting:
        return False
    same_options = stem >= _SAME_STEMS and _overlap(one.options, other.options) >= _ALIKE_ANSWERS
    return same_options or _overlap(one.keys, other.keys) >= _ALIKE_ANSWERS


def guessable_keys(questions: Sequence[Question]) -> Iterator[tuple[list[int], ExamFinding]]:
    """For one bank: each finding, and the positions of the questions that it is about."""
    single = {i: q for i, q in enumerate(questions) if len(q.keys) == 1 and len(q.options) > 1}
    total = len(single)
    if total < _FEWEST:
        return
    chance = sum(1 / len(question.options) for question in single.values()) / total
    ((place, _),) = Counter(question.keys[0] for question in single.values()).most_common(1)
    bunched = [i for i, question in single.items() if question.keys[0] == place]
    if _unlikely(len(bunched), total, chance, tries=1 / chance):
        message = f"The key is in position {letter(place)} in {len(bunched)} of {total} questions."
        yield bunched, ExamFinding("keys-bunched", message, of_bank=True)
    longest = [i for i, question in single.items() if _key_is_longest(question)]
    if _unlikely(len(longest), total, chance, tries=1):
        message = f"The key is the longest option in {len(longest)} of {total} questions."
        yield longest, ExamFinding("keys-longest", message, of_bank=True)


def _key_is_longest(question: Question) -> bool:
    lengths = [len(option) for option in question.options]
    return lengths.pop(question.keys[0]) > max(lengths)


def _unlikely(hits: int, total: int, chance: float, tries: float) -> bool:
    """Well above an even share, and by the binomial distribution seldom so by chance."""
    if hits < 1.5 * chance * total:
        return False
    tail = sum(
        math.exp(
            math.lgamma(total + 1)
            - math.lgamma(k + 1)
            - math.lgamma(total - k + 1)
            + k * math.log(chance)
            + (total - k) * math.log1p(-chance)
        )
        for k in range(hits, total + 1)
    )
    return tail * tries < _BY_CHANCE
