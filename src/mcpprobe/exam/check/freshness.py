"""Whether a citation can be verified, and whether it is still current."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence.store.runs import MissingRecord
from mcpprobe.exam.banks import Question
from mcpprobe.exam.bundled_runs import bundled_runs
from mcpprobe.exam.check.model import ExamFinding, ExamVerdict
from mcpprobe.exam.citations.editing import change
from mcpprobe.exam.citations.mentions import Mention, mentions_in
from mcpprobe.exam.citations.sentence import compose as compose_full
from mcpprobe.exam.citations.sentence import compose_short, tapped_host
from mcpprobe.exam.citations.sources import Citation, Sources
from mcpprobe.exam.matching.phrases import plain
from mcpprobe.exam.matching.rules import rules_of
from mcpprobe.exam.matching.values import Aspect, read_values
from mcpprobe.probes.catalogue import lookup
from mcpprobe.spec.revisions import PROTOCOL

_CANDIDATE = re.compile(r"\bRC\b|(?i:\brelease candidate\b)")
_NAMED_CANDIDATE = re.compile(rf"({'|'.join(PROTOCOL)}) \(?(?:{_CANDIDATE.pattern})")


@dataclass(frozen=True)
class Inspector:
    sources: Sources
    max_age: int  # days
    now: datetime

    def inspect(self, mention: Mention) -> tuple[Citation | None, list[ExamFinding]]:
        """The citation is None when it is broken."""
        try:
            cited = self.sources.find(mention.id, bundled=False)
            newest = self.sources.newest(cited)
        except MissingRecord as error:
            return None, [ExamFinding("record-missing", str(error), ExamVerdict.BROKEN)]
        except DamagedEvidence as error:
            return None, [ExamFinding("record-damaged", str(error), ExamVerdict.BROKEN)]
        if message := mention.misstatement(cited.record):
            return None, [ExamFinding("citation-misstated", message, ExamVerdict.BROKEN)]
        if not cited.record.status.is_verdict:
            message = f"{cited.id} is {cited.record.status}, so it observed nothing to cite."
            return None, [ExamFinding("record-without-verdict", message, ExamVerdict.BROKEN)]
        return cited, [*self._freshness(cited, newest), *_remarks(mention, cited)]

    def _freshness(self, cited: Citation, newest: Citation) -> Iterator[ExamFinding]:
        changed = newest.differs_from(cited)
        if changed:
            yield ExamFinding(
                "observation-changed", change(cited, newest), ExamVerdict.CONTRADICTED
            )
        age = self.now - datetime.fromisoformat(cited.record.observed_at)
        if age / timedelta(days=1) > self.max_age:
            advice = "`mcpprobe exam refresh` moves it to a newer one."
            if changed or newest.id == cited.id:
                advice = f"{_renewal(cited)}, then run `mcpprobe exam refresh`."
            yield ExamFinding(
                "too-old",
                f"The record of {cited.record.probe} is from {cited.date}, "
                f"more than {self.max_age:,} days ago. {advice}",
                ExamVerdict.STALE,
            )


def _renewal(cited: Citation) -> str:
    if any(run.header.target == cited.target for run in bundled_runs().values()):
        return f"Upgrade mcpprobe for a newer run of {cited.target.name}"
    if host := tapped_host(cited.run):
        return f"Tap {host} with {cited.target.name} again"
    return f"Probe {cited.target.name} again"


def cites_violation(cited: Citation) -> Iterator[ExamFinding]:
    if cited.record.violation:
        yield ExamFinding(
            "cites-violation",
            f"{cited.id} shows {cited.subject.name} violating {cited.record.probe}, "
            "which says nothing for or against the key.",
        )


def _remarks(mention: Mention, cited: Citation) -> Iterator[ExamFinding]:
    record, probe = cited.record, lookup(cited.record.probe)
    compose = compose_short if mention.short else compose_full
    yield from cites_violation(cited)
    if probe is None or probe.version != record.probe_version:
        yield ExamFinding(
            "probe-changed",
            f"{record.probe} is not now the probe that made {cited.id}. Cite a new record, or "
            "run `mcpprobe exam refresh --accept`.",
        )
    elif mention.ours and mention.passage != (sentence := compose(cited.run, record)):
        rule = rules_of(probe).get(record.revision)
        actual = read_values(sentence).named | (rule.values if rule else set())
        stated = read_values(mention.passage.partition(", though ")[0]).named
        added = [str(v) for v in sorted(stated - actual) if v.aspect is not Aspect.RESULT]
        if mention.subject and mention.subject[0] != record.probe:
            added.insert(0, mention.subject[0])
        if mention.target and mention.target != mentions_in(sentence)[0].target:
            added.insert(0, mention.target)
        if added:
            message = f"The sentence names {' and '.join(added)}, and {cited.id} does not."
            yield ExamFinding("citation-edited", f"{message} Cite it again.")


def is_candidate(question: Question) -> bool:
    return "RC" in question.labels or bool(_CANDIDATE.search(question.stem))


def candidate_revision(text: str) -> str:
    """The revision that the text calls a release candidate, or else the newest."""
    named = _NAMED_CANDIDATE.search(plain(text))
    return named[1] if named else PROTOCOL[-1]


def candidate_findings(text: str, citations: list[Citation]) -> Iterator[ExamFinding]:
    revision = candidate_revision(text)  # which is also the day of its release
    if not any(c.record.revision == revision and c.date >= revision for c in citations):
        yield ExamFinding(
            "rc-unverified",
            f"This is marked [RC], and cites no evidence of {revision} from after its release.",
        )
