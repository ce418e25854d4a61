"""The catalogue as documents, scored against a question by BM25 over weighted fields.

BM25 is written out here, because rank-bm25 and bm25s need NumPy.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from urllib.parse import unquote

from mcpprobe.exam.suggest.features import Features, commonplace, features
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.terms import Scope

_K1, _B = 1.2, 0.5
_ID, _CLAIM, _SECTION, _DECLARED = 0.9, 1.0, 0.4, 0.5
_PAIR, _CODE = 0.25, 1.4
_NAME, _HEADER = 0.4, 0.9  # the parts of a name count as words besides
_OFF_TOPIC = 0.4
_COMMON = 0.5
_DECAY = 0.88

Weights = Mapping[str, float]


def weighted(found: Features, weight: float) -> dict[str, float]:
    weights = {
        **dict.fromkeys(found.pairs, weight * _PAIR),
        **dict.fromkeys(found.words, weight),
        **{name: weight * (_HEADER if "-" in name else _NAME) for name in found.names},
        **dict.fromkeys(found.codes, weight * _CODE),
    }
    for word in commonplace() & weights.keys():
        weights[word] *= _COMMON
    return weights


def _document(probe: Probe) -> dict[str, float]:
    # The first part of a page's path only groups pages: basic, server, client.
    section = unquote(probe.section or "").replace("index", "")
    page, _, anchor = section.partition("#")
    fields = (
        (probe.id, _ID),
        (probe.claim, _CLAIM),
        (f"{page.rpartition('/')[2]} {anchor}", _SECTION),
        (_declared(probe), _DECLARED),
    )
    document: dict[str, float] = defaultdict(float)
    for text, weight in fields:
        found = features(text)
        for feature in found.words.union(found.names, found.pairs, found.codes):
            document[feature] += weight
    return document


def _declared(probe: Probe) -> str:
    if not (answers := probe.answers):
        return ""
    flaws = (f"{kind} {things}" for kind, things in answers.flaws)
    return "|".join([*answers.topics, *flaws, answers.names, answers.says])


def _topic(probe: Probe) -> frozenset[str]:
    return features(_family(probe)).words


def _family(probe: Probe) -> str:
    return probe.id.partition(".")[0]


def _insistence(probes: Iterable[Probe]) -> dict[str, float]:
    """By family, the share of its claims that name it.

    Every claim about tasks says "task", and so would a question. Few about JSON-RPC say that.
    """
    named = defaultdict(list)
    for probe in probes:
        found = features(probe.claim)
        named[_family(probe)].append(bool(_topic(probe) & found.words))
    return {name: sum(each) / (len(each) + 1) for name, each in named.items()}


class Index:
    def __init__(self, probes: Iterable[Probe]) -> None:
        # An exam asks about the specification, and other scopes are about products.
        self.probes = {
            p.id: p for p in probes if p.scope in (Scope.CORE, Scope.EXTENSION) and not p.runs_once
        }
        documents = {id_: _document(probe) for id_, probe in self.probes.items()}
        insistence = _insistence(self.probes.values())
        self._topics = {
            id_: (_topic(probe), insistence[_family(probe)]) for id_, probe in self.probes.items()
        }
        lengths = {id_: sum(document.values()) for id_, document in documents.items()}
        average = sum(lengths.values()) / len(lengths)
        holders = Counter(feature for document in documents.values() for feature in document)
        self._postings: dict[str, dict[str, float]] = {feature: {} for feature in holders}
        for id_, document in documents.items():
            damping = _K1 * (1 - _B + _B * lengths[id_] / average)
            for feature, weight in document.items():
                rarity = math.log((len(documents) + 1) / (holders[feature] + 0.5))
                self._postings[feature][id_] = rarity * weight * (_K1 + 1) / (weight + damping)

    def knows(self, feature: str) -> bool:
        return feature in self._postings

    def revisions_with(self, feature: str) -> set[str]:
        holders = self._postings.get(feature, {})
        return {revision for id_ in holders for revision in self.probes[id_].revisions}

    def scores(self, query: Weights) -> dict[str, float]:
        """By probe id, for the probes that share anything with the query."""
        matches = defaultdict(list)
        for feature, weight in query.items():
            for id_, value in self._postings.get(feature, {}).items():
                matches[id_].append(weight * value)
        return {id_: _total(values) * self._topical(id_, query) for id_, values in matches.items()}

    def _topical(self, probe: str, query: Weights) -> float:
        if self.probes[probe].of_client:  # `client` is no topic; the ranking weighs it apart
            return 1
        topic, insistence = self._topics[probe]
        return 1 - _OFF_TOPIC * insistence if topic.isdisjoint(query) else 1


def _total(values: list[float]) -> float:
    """Each further match adds less, so that a long scenario's stray words do not decide."""
    return sum(value * _DECAY**place for place, value in enumerate(sorted(values, reverse=True)))


@cache
def index() -> Index:
    return Index(catalogue().values())
