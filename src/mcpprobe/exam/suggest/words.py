"""A text as the features by which it is matched: stems, names and pairs of words."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

import snowballstemmer  # type: ignore[import-untyped]

from mcpprobe.exam.phrases import passage, plain_dashes
from mcpprobe.exam.suggest import vocabulary
from mcpprobe.spec.features import FEATURES, FeatureKind
from mcpprobe.spec.names import INVALID_PARAMS, METHOD_NOT_FOUND

_STEMMER = snowballstemmer.stemmer("english")
_STOP_WORDS = frozenset(vocabulary.STOP_WORDS.split())
_UNSTEMMED = {
    form: word.upper()
    for word, forms in vocabulary.UNSTEMMED.items()
    for form in (word, *forms.split())
}
_EQUIVALENTS = {
    _STEMMER.stemWord(other): _STEMMER.stemWord(word)
    for word, others in vocabulary.EQUIVALENTS.items()
    for other in others.split()
} | {"ids": "id"}
_NOISE = re.compile(r"https?://\S+|\b\d{4}-\d\d-\d\d\b|['\u2019]s\b")
_IDENTIFIER = re.compile(r"\b(?:[a-z]+(?:[A-Z][a-z]+)+|[a-z]+(?:_[a-z]+)+|_meta|GET|POST|DELETE)\b")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ERROR_CODE = re.compile(r"(?<!\d)-32\d{3}\b")
_HTTP_STATUS = re.compile(r"\b(?:20[0-4]|40\d|41[05]|429|50[0-4])\b")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
# These words name a code, and say nothing about what was invalid or not found.
_ERROR_NAMES = {"invalid params": INVALID_PARAMS, "method not found": METHOD_NOT_FOUND}

# What a piece of notation says in words.
_NOTATION = {
    r"\.\./": "confined",
    r"\[\s*\]": "empty array",
    r"\{\s*\}": "empty",
    # An example's name for a tool: snake case, but not one of the protocol's own values.
    r"(?<![\w/])(?!input_required|list_changed)[a-z]+_[a-z0-9_]+\b": "tool",
}

Phrase = tuple[str, ...]


@dataclass(frozen=True)
class Features:
    words: frozenset[str]  # stems, without those of stop words
    names: frozenset[str]  # methods, headers and field names, whole
    pairs: frozenset[str]  # neighbouring words
    codes: frozenset[str]  # error codes and HTTP statuses
    on_the_wire: frozenset[Phrase]
    off_the_wire: frozenset[Phrase]
    of_the_web: bool
    of_mcp: bool


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    if word in _UNSTEMMED:
        return _UNSTEMMED[word]
    stem = str(_STEMMER.stemWord(word))
    return _EQUIVALENTS.get(stem, stem)


def _split(text: str) -> list[str]:
    text = re.sub(r"n['\u2019]t\b", " not", _HUMP.sub(" ", text))
    text = re.sub(r"json.rpc", "jsonrpc", text.lower())
    return re.findall(r"[a-z0-9]+", text)


def _phrases(listed: str) -> list[Phrase]:
    return [tuple(map(_stem, _split(phrase))) for phrase in listed.split(",")]


@cache
def _phrase_set(listed: str) -> frozenset[Phrase]:
    return frozenset(_phrases(listed))


@cache
def commonplace() -> frozenset[str]:
    return frozenset(map(_stem, vocabulary.COMMONPLACE.split())) | {"`tools/call`", "call tool"}


def features(text: str) -> Features:
    dated = len(set(_DATE.findall(text))) > 1
    text = _NOISE.sub(" ", plain_dashes(text).replace("io.modelcontextprotocol/", " "))
    for name, code in _ERROR_NAMES.items():
        text = re.sub(rf"(?i)\b{name}\b", f" error {code} ", text)
    split = _split(text)
    stems = [_stem(word) for word in split]
    phrases = {tuple(stems[at : at + size]) for size in (1, 2, 3, 4) for at in range(len(stems))}
    words = [stem for word, stem in zip(split, stems, strict=True) if word not in _STOP_WORDS]
    terms = [term for term in passage(text).features if term.kind is not FeatureKind.FIELD]
    codes = {term.name.lstrip("-") for term in terms if term.kind is FeatureKind.ERROR_CODE}
    names = {term.name for term in terms if term.kind is not FeatureKind.ERROR_CODE}
    meanings: set[str] = set()
    if undefined := set(_ERROR_CODE.findall(text)) - set(FEATURES):
        codes |= {code.lstrip("-") for code in undefined}
        meanings.update([_stem("reserved"), _stem("range")])
    if dated:
        meanings.add(_stem("version"))
    for pattern, meant in _NOTATION.items():
        if re.search(pattern, text):
            meanings.update(map(_stem, meant.split()))
    return Features(
        frozenset(meanings.union(words)),
        frozenset(f"`{name}`" for name in names.union(_IDENTIFIER.findall(text))),
        frozenset(" ".join(sorted(pair)) for pair in pairwise(words)),
        frozenset(codes.union(_HTTP_STATUS.findall(text))),
        _phrase_set(vocabulary.ON_THE_WIRE) & phrases,
        _phrase_set(vocabulary.OFF_THE_WIRE) & phrases,
        bool(_phrase_set(vocabulary.OF_THE_WEB) & phrases),
        bool(terms or _phrase_set(vocabulary.OF_MCP) & phrases),
    )
