"""Whether a probe has anything to do with a question."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from mcpprobe.exam.phrases import passage
from mcpprobe.exam.rules import NEUTRAL, described_by, rules_of, vocabulary_of
from mcpprobe.probes.catalogue import catalogue

_RARE = 12  # the most probes that may share a word which relates a question by itself


def bears_on(probe_id: str, stem: str, options: Sequence[str]) -> bool:
    """False only where what the probe declares plainly has nothing to do with the question."""
    probe = catalogue().get(probe_id)
    if probe is None or probe.section is None:
        return True
    rules = rules_of(probe)
    if any(rules is described for described in described_by(stem)):
        return True
    texts = [passage(text) for text in (stem, *options)]
    for rule in list(rules.values())[-1:]:
        fits = [rule.fit(option, texts[0]) for option in texts[1:]]
        if any(fit.weight > 1 or fit.wrong_values for fit in fits):
            return True
    shared = {t for t in vocabulary_of(probe) - NEUTRAL if any(t in text.places for text in texts)}
    is_rare = any(_holders()[token] <= _RARE and token in texts[0].places for token in shared)
    return len(shared) > 1 or (is_rare and (probe.answers is None or _is_technical(stem)))


def _is_technical(stem: str) -> bool:
    return passage(stem).has("client|server|request|message|response|header")


@cache
def _holders() -> Counter[str]:
    return Counter(token for probe in catalogue().values() for token in vocabulary_of(probe))
