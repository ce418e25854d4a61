"""Whether a probe has anything to do with a question."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from mcpprobe.exam.mentions import without_citations
from mcpprobe.exam.phrases import passage, stems_of
from mcpprobe.exam.rules import EMPTY, NEUTRAL, described_by, rules_of, vocabulary_of
from mcpprobe.exam.situations import touches
from mcpprobe.probes.catalogue import catalogue

_RARE = 12  # the most probes that may share a word which relates a question by itself
_ON_TOPIC = 0.5  # the stem has its subject, or it declares none


def bears_on(probe_id: str, stem: str, options: Sequence[str], rationale: str = "") -> bool:
    """False only where what the probe declares plainly has nothing to do with the question."""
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
