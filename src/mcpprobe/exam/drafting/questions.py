"""Drafts questions by filling outlines from recorded exchanges."""

import hashlib
import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from mcpprobe.errors import DamagedEvidence, UsageError
from mcpprobe.evidence.models import ExchangeEntry
from mcpprobe.evidence.redaction.redactor import without_ratings
from mcpprobe.exam.citations.refusals import check_subject, fixture_for
from mcpprobe.exam.citations.sources import Citation, Sources
from mcpprobe.exam.drafting.outline import (
    ASK_FOR_REPLY,
    Distractor,
    Outline,
    conforms,
    error_option,
    outlines,
)
from mcpprobe.probes.catalogue import catalogue, matching
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.terms import REVISION_PROBE, Level, Status

OPTIONS = 4

_CUT = "..."
_LONGEST_VALUE = 64
_LONGEST_BODY = 400
# The names that probes make up, and what an author would write. The last is for any other.
_EVERYDAY = (
    (r"(?:mcpprobe-missing://|file:///[\w/]*mcpprobe)[\w-]+", "file:///reports/q3.txt"),
    (r"mcpprobe-no-such-tool[\da-f-]*", "get_tide_times"),
    (r"mcpprobe-no-such-prompt(?:-[\da-f]+)?", "weekly_summary"),
    (r"mcpprobe-no-such-value[\da-f-]*", "eu-west-2"),
    (r"mcpprobe-no-such-task", "task-4821"),
    (r"mcpprobe/unknown-method", "reports/list"),
    (r"mcpprobe/unknown", "reports/opened"),
    (r"mcpprobe\.invalid", "elsewhere.example"),
    (r"(?i)mcpprobe[\w-]*", "example"),
)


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


def draft_bank(sources: Sources, glob: str, revision: str) -> Drafted:
    check_subject(REVISION_PROBE, revision)
    matched = matching(glob)
    probes = [id_ for id_ in matched if revision in catalogue()[id_].revisions]
    if not probes:
        others = sorted({other for id_ in matched for other in catalogue()[id_].revisions})
        raise UsageError(
            f"No probe that matches {glob!r} applies to {revision}. "
            f"Choose from {', '.join(others)}."
        )
    drafted = draft_questions(sources, probes, revision)
    if drafted.questions:
        return drafted
    if not drafted.no_evidence:
        raise UsageError(
            f"No probe that matches {glob!r} at {revision} has an outline with "
            "three plainly wrong, plausible distractors. "
            "Widen the glob, or write the question and use `mcpprobe exam cite`."
        )
    if sources.damage:
        raise DamagedEvidence(next(iter(sources.damage.values())))
    probe = catalogue()[drafted.no_evidence[0]]
    command = ["mcpprobe", "run", fixture_for(probe, revision), "--revision", revision]
    command += ["--transport", probe.transports[0].value] * (len(probe.transports) == 1)
    command += ["--only", glob, "--root", str(sources.root.path)]
    raise UsageError(
        f"No conforming exchange at {revision} has been observed for {glob!r}. "
        f"Record one with: {shlex.join(command)}"
    )


def fits(outline: Outline, exchange: ExchangeEntry) -> bool:
    """Whether this exchange is the one that the stem describes, and its reply bears out the key."""
    request, reply = exchange.request, exchange.reply
    names = " ".join(name for name, _ in request.headers)
    sent = f"{request.verb or ''} {names} {_body(exchange)}"
    got = " ".join([str(reply.status or ""), *(part.text or "" for part in reply.parts)])
    return bool(
        (request.verb or _body(exchange))
        and re.search(outline.sent, sent)
        and re.search(outline.shows, got)
        and all(re.search(rf'"code":\s*{code}\b', got) for code in codes_in(outline.key))
        and all(status == reply.status for status in statuses_in(outline.key))
    )


def codes_in(text: str) -> list[int]:
    return [int(code) for code in re.findall(r"-32\d{3}\b", text)]


def statuses_in(text: str) -> list[int]:
    return [int(status) for status in re.findall(r"HTTP (\d{3})\b", text)]


def request_shown(outline: Outline, exchange: ExchangeEntry) -> str:
    """One sentence. Only what bears on the answer is written out."""
    wanted = tuple(name.lower() for name in outline.headers)
    headers = [
        _code(f"{name}: {_shortened(value, 2 * _LONGEST_VALUE)}")
        for name, value in exchange.request.headers
        if name.lower().startswith(wanted)
    ]
    body = _body(exchange)
    what = _code(_abridged(body, outline.meta)) if body else f"a {exchange.request.verb} request"
    return f"The client sends {what}{' with ' if headers else ''}{' and '.join(headers)}."


def _body(exchange: ExchangeEntry) -> str:
    return (exchange.request.body and exchange.request.body.text) or ""


def _abridged(body: str, meta: tuple[str, ...]) -> str:
    try:
        message = json.loads(body)
    except ValueError:
        return _shortened(body, _LONGEST_BODY)
    return _shortened(_written(message, meta), _LONGEST_BODY)


def _written(value: Any, meta: tuple[str, ...], name: str = "") -> str:
    if isinstance(value, list):
        return f"[{', '.join(_written(item, meta) for item in value)}]"
    if not isinstance(value, dict):
        return json.dumps(_shortened(value, _LONGEST_VALUE) if isinstance(value, str) else value)
    kept = {
        key: item
        for key, item in value.items()
        if name != "clientInfo" and (name != "_meta" or key.rpartition("/")[2] in meta)
    }
    members = [f"{json.dumps(key)}: {_written(item, meta, key)}" for key, item in kept.items()]
    return "{" + ", ".join(members + [_CUT] * (len(kept) < len(value))) + "}"


def _shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[:longest] + _CUT


def _code(text: str) -> str:
    """A server chose some of these names, so none may close the span or pass for a mark."""
    text = re.sub(r"\[session:(\w+)\]", r"\1", " ".join(text.split()))
    for made_up, everyday in _EVERYDAY:
        text = re.sub(made_up, everyday, text)
    text = re.sub(r"[^ -~]|[`<(]|\[(?=[A-Za-z])", lambda match: f"\\u{ord(match[0]):04x}", text)
    return f"`{without_ratings(text, _CUT)}`"
