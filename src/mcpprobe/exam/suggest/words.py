"""A text as the features by which it is matched: stems, names, synonyms and pairs of words."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

import snowballstemmer  # type: ignore[import-untyped]

from mcpprobe.exam.suggest import vocabulary
from mcpprobe.exam.suggest.terms import Kind, find_terms, plain_dashes

_STEMMER = snowballstemmer.stemmer("english")
_STOP_WORDS = frozenset(vocabulary.STOP_WORDS.split())
_NOISE = re.compile(r"https?://\S+|\b\d{4}-\d\d-\d\d\b|\bio\.modelcontextprotocol/|['\u2019]s\b")
_IDENTIFIER = re.compile(r"\b(?:[a-z]+(?:[A-Z][a-z]+)+|[a-z]+(?:_[a-z]+)+|_meta)\b")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")

Phrase = tuple[str, ...]


@dataclass(frozen=True)
class Features:
    words: frozenset[str]  # stems, without those of stop words
    meanings: frozenset[str]  # the stems of the words that its synonyms stand for
    names: frozenset[str]  # methods, headers and field names, whole
    pairs: frozenset[str]  # neighbouring words
    off_the_wire: frozenset[Phrase]


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return str(_STEMMER.stemWord(word))


def _split(text: str) -> list[str]:
    text = re.sub(r"n['\u2019]t\b", " not", _HUMP.sub(" ", text))
    text = re.sub(r"json.rpc", "jsonrpc", text.lower())
    return re.findall(r"[a-z0-9]+", text)


def _phrases(listed: str) -> list[Phrase]:
    return [tuple(map(_stem, _split(phrase))) for phrase in listed.split(",")]


@cache
def _synonyms() -> dict[Phrase, set[str]]:
    meanings = defaultdict(set)
    for word, listed in vocabulary.SYNONYMS.items():
        for phrase in _phrases(listed):
            meanings[phrase].add(_stem(word))
    return dict(meanings)


@cache
def _off_the_wire() -> frozenset[Phrase]:
    return frozenset(_phrases(vocabulary.OFF_THE_WIRE))


def features(text: str) -> Features:
    text = _NOISE.sub(" ", plain_dashes(text))
    split = _split(text)
    stems = [_stem(word) for word in split]
    phrases = {tuple(stems[at : at + size]) for size in (1, 2, 3, 4) for at in range(len(stems))}
    words = [stem for word, stem in zip(split, stems, strict=True) if word not in _STOP_WORDS]
    terms = find_terms(text)
    codes = {term.name.lstrip("-") for term in terms if term.kind is Kind.ERROR_CODE}
    names = {term.name for term in terms if term.kind is not Kind.ERROR_CODE}
    return Features(
        frozenset(words) | codes,
        frozenset(word for phrase in phrases for word in _synonyms().get(phrase, ())),
        frozenset(f"`{name}`" for name in names.union(_IDENTIFIER.findall(text))),
        frozenset(" ".join(sorted(pair)) for pair in pairwise(words)),
        _off_the_wire() & phrases,
    )
