"""Filling outlines from evidence, and arranging their options."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

from mcpprobe.evidence.models import ExchangeEntry
from mcpprobe.exam.citations import Citation, Sources
from mcpprobe.exam.drafting.outline import (
    ASK_FOR_REPLY,
    Distractor,
    Outline,
    conforms,
    error_option,
    outlines,
)
from mcpprobe.exam.drafting.scenario import codes_in, fits, request_shown, statuses_in
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.terms import Level, Status

OPTIONS = 4


@dataclass(frozen=True)
class Draft:
    id: str
    stem: str
    options: tuple[str, ...]
    key: int
    rationale: str
    citation: Citation

    @property
    def key_is_longest(self) -> bool:
        others = self.options[: self.key] + self.options[self.key + 1 :]
        return len(self.options[self.key]) > max(map(len, others))


@dataclass(frozen=True)
class Drafted:
    questions: list[Draft]
    no_distractors: list[str]
    no_evidence: list[str]


class _Exchanges:
    """Reads each run once, for all of its records that could become a question."""

    def __init__(self, revision: str) -> None:
        self._revision = revision
        self._by_run: dict[str, dict[int, ExchangeEntry]] = {}

    def of(self, citation: Citation) -> list[ExchangeEntry]:
        run = citation.run
        if run.header.run not in self._by_run:
            wanted = {
                index
                for record in run.records
                if record.revision == self._revision and record.probe in outlines()
                for index in record.exchanges
            }
            self._by_run[run.header.run] = run.exchanges(sorted(wanted))
        return [self._by_run[run.header.run][index] for index in citation.record.exchanges]


def draft_questions(sources: Sources, probes: Iterable[str], revision: str) -> Drafted:
    """The same evidence always gives the same questions."""
    drafted, exchanges = Drafted([], [], []), _Exchanges(revision)
    for probe in (catalogue()[id_] for id_ in probes):
        if (outline := outlines().get(probe.id)) is None:
            drafted.no_distractors.append(probe.id)
            continue
        citations = sources.all(probe.id, revision)
        if (example := next(_examples(outline, citations, exchanges), None)) is None:
            drafted.no_evidence.append(probe.id)
        elif len(wrong := _distractors(probe, outline, citations)) < OPTIONS - 1:
            drafted.no_distractors.append(probe.id)
        else:
            chosen = _choose(outline.key, wrong, drafted.questions)
            drafted.questions.append(_question(probe, outline, *example, chosen, drafted.questions))
    return drafted


def _examples(
    outline: Outline, citations: list[Citation], exchanges: _Exchanges
) -> Iterator[tuple[Citation, ExchangeEntry]]:
    for citation in citations:
        record = citation.record
        if (
            record.status.passed
            and all(code == record.facts.get("error_code") for code in codes_in(outline.key))
            and all(s == record.facts.get("http_status") for s in statuses_in(outline.key))
        ):
            for exchange in exchanges.of(citation):
                if fits(outline, exchange):
                    yield citation, exchange


def _distractors(probe: Probe, outline: Outline, citations: list[Citation]) -> list[Distractor]:
    """What faulty servers did comes first. Nothing that conforms is among them."""
    replies = [c for c in citations if probe.asks and len(c.record.exchanges) == 1]
    conforming = {
        option for c in replies if not c.record.violation for option in _as_options(outline, c)
    }
    written = {distractor.text: distractor for distractor in outline.wrong}
    seen = {}
    for citation in replies:
        if citation.record.violation and citation.record.status is Status.NOT_SUPPORTED:
            for text in _as_options(outline, citation):
                if text in written:
                    why = f"{written[text].why} A probed server made this mistake."
                    seen[text] = Distractor(text, why)
                elif outline.ask == ASK_FOR_REPLY and codes_in(text) and codes_in(outline.key):
                    why = "A probed server answered so, and was recorded as in violation."
                    seen[text] = Distractor(text, why)
    ordered = [*seen.values(), *(d for d in outline.wrong if d.text not in seen)]
    return [
        d
        for d in ordered
        if d.text not in {*conforming, outline.key} and not conforms(d.text, probe.answers)
    ]


def _as_options(outline: Outline, citation: Citation) -> list[str]:
    """A record's reply, worded as the key is."""
    code, status = (citation.record.facts.get(name) for name in ("error_code", "http_status"))
    if not statuses_in(outline.key):
        return [error_option(code)] if isinstance(code, int) else []
    if not codes_in(outline.key):
        return [f"HTTP {status}"]
    return [error_option(code, status)] if isinstance(code, int) and status else []


def _choose(key: str, wrong: list[Distractor], earlier: list[Draft]) -> tuple[Distractor, ...]:
    """The first three, unless they would make the key the longest more often than chance does."""
    trios = list(combinations(wrong, OPTIONS - 1))
    if (sum(draft.key_is_longest for draft in earlier) + 1) * OPTIONS <= len(earlier) + 1:
        return trios[0]
    return next((t for t in trios if any(len(d.text) >= len(key) for d in t)), trios[0])


def _question(
    probe: Probe,
    outline: Outline,
    citation: Citation,
    exchange: ExchangeEntry,
    wrong: tuple[Distractor, ...],
    earlier: list[Draft],
) -> Draft:
    revision = citation.record.revision
    id_ = f"{probe.id}-{revision}"

    def lot(what: object) -> bytes:
        return hashlib.sha256(f"{id_} {what}".encode()).digest()

    used = Counter(draft.key for draft in earlier)
    key = min(range(OPTIONS), key=lambda position: (used[position], lot(position)))
    distractors = sorted(wrong, key=lambda distractor: lot(distractor.text))
    options = [distractor.text for distractor in distractors]
    options.insert(key, outline.key)
    where = f" over {citation.target.transport.label}" if len(probe.transports) == 1 else ""
    ask = outline.ask.format(must="must" if probe.level is Level.MUST else "should")
    shown = f"{request_shown(outline, exchange)} " if outline.quoted and not probe.of_client else ""
    return Draft(
        id=id_,
        stem=f"In MCP {revision}{where}, {outline.situation}. {shown}{ask}",
        options=tuple(options),
        key=key,
        rationale=" ".join([probe.claim, *(d.explained for d in distractors), citation.sentence]),
        citation=citation,
    )
