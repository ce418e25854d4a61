"""From a run's records to its findings, the gravest first."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from mcpprobe.errors import Exit
from mcpprobe.evidence.host_facts import is_from_hosts
from mcpprobe.evidence.models import ExchangeEntry, Record
from mcpprobe.evidence.redaction.redactor import without_ratings
from mcpprobe.evidence.store.runs import Run
from mcpprobe.findings.attribution import Sdk, newer_without, recognise
from mcpprobe.findings.detail import (
    Misshapen,
    error_message,
    few_lines,
    method_of,
    misshapen,
    server_said,
)
from mcpprobe.findings.hosts import host_calls, host_findings
from mcpprobe.findings.impact import impact_of, read_limits
from mcpprobe.findings.model import (
    MOST_SUBJECTS,
    Affected,
    CallOutcome,
    ExploredTool,
    RunEvidence,
    RunFinding,
)
from mcpprobe.findings.tool_tests import by_tool, explored_tools, step_calls
from mcpprobe.probes.catalogue import lookup
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.runner import result as by_level
from mcpprobe.runner.result import Result, gravest
from mcpprobe.spec.terms import REVISION_PROBE, Failing, Impact, Level, Scope, Status, Transport
from mcpprobe.wire.quoting import excerpt

_LEAST_ALIKE = 3  # methods that get the same error


@dataclass(frozen=True)
class Assessment:
    """All that is derived from one run."""

    findings: list[RunFinding]
    calls: list[CallOutcome]
    sdk: Sdk | None
    startup_seconds: float | None
    steps: Sequence[CallOutcome] = ()
    explored: Sequence[ExploredTool] = ()

    def finding_of(self, record: Record) -> RunFinding | None:
        return self._by_record.get((record.revision, record.probe))

    @cached_property
    def _by_record(self) -> dict[tuple[str, str], RunFinding]:
        return {(r.revision, r.probe): f for f in self.findings[::-1] for r in f.records}


def of_result(result: Result) -> Assessment:
    return assess(evidence_of(result))


def evidence_of(result: Result) -> RunEvidence:
    def key(record: Record) -> tuple[str, str]:
        return record.revision, record.probe

    return RunEvidence(
        result.output.target,
        result.output.records,
        lambda record: result.exchanges.get(key(record), ()),
        lambda record: result.quotes.get(key(record), ()),
        result.repeat,
    )


def of_run(run: Run) -> Assessment:
    """A stored run gets today's tables and advice."""
    cited = run.cited()
    return assess(RunEvidence(run.header.target, run.records, lambda r: cited[r.revision, r.probe]))


def assess(run: RunEvidence) -> Assessment:
    openings = [record for record in run.records if record.probe == REVISION_PROBE]
    spoken = {record.revision for record in openings if record.status.present}
    sdk = recognise(run)
    parts = [_Part.of(run, r, spoken or {r.revision}, sdk) for r in run.records if _is_wrong(r)]
    for part in parts:
        part.give_shapes_to(parts)
    _blame_the_list(parts)
    causes: dict[Hashable, list[_Part]] = {}
    for part in parts:
        causes.setdefault((part.owner or part).cause(parts), []).append(part)
    findings = [_finding(run, group, sdk) for group in causes.values()]
    findings += [f for r in run.records if is_from_hosts(r) for f in host_findings(run, r)]
    findings.sort(key=lambda f: (f.severity, f.is_folded, f.level_rank, f.probe))
    return Assessment(
        [each for finding in findings for each in by_tool(run, finding)],
        list(_calls(run)),
        sdk,
        _startup_seconds(run, openings),
        [call for record in run.records for call in step_calls(run, record)],
        list(explored_tools(run)),
    )


def _is_wrong(record: Record) -> bool:
    if record.violation or any(map(record.facts.get, ("broken", "hinders", "intermittent"))):
        return True
    if is_from_hosts(record):  # which has findings of its own kind
        return False
    fails = record.status in (Status.NOT_SUPPORTED, Status.PARTIALLY_SUPPORTED)
    return fails and record.scope in (Scope.INTEROP, Scope.HOST)


@dataclass(eq=False)
class _Part:
    """One record's share of a finding."""

    record: Record
    probe: Probe | None  # None for an id that this release does not know
    exchanges: Sequence[ExchangeEntry]
    impact: Impact
    affects: list[Affected]
    inherited: bool
    shapes: list[Misshapen] = field(default_factory=list)
    owner: "_Part | None" = None  # the more specific record that tells of the same fault

    @classmethod
    def of(cls, run: RunEvidence, record: Record, spoken: set[str], sdk: Sdk | None) -> "_Part":
        probe, exchanges = lookup(record.probe), run.exchanges(record)
        impact, affects = impact_of(probe, record, exchanges, spoken)
        part = cls(record, probe, exchanges, impact, affects, bool(sdk and sdk.shows(record)))
        if probe and probe.members:
            found = (shape for e in exchanges for shape in misshapen(record.revision, e))
            part.shapes = [s for s in found if part.is_general or part._is_about(s)]
        return part

    @property
    def is_general(self) -> bool:
        return bool(self.probe and "*" in self.probe.members)

    def give_shapes_to(self, parts: list["_Part"]) -> None:
        """The general schema probe keeps only the faults that no specific probe has reported."""
        if not (self.is_general and self.shapes):
            return
        others = [p for p in parts if p is not self and p.record.revision == self.record.revision]
        owners = {s: next((p for p in others if p._has(s)), None) for s in self.shapes}
        self.shapes = [shape for shape, owner in owners.items() if owner is None]
        if not self.shapes:
            self.owner = next(iter(owners.values()))

    def cause(self, parts: list["_Part"]) -> Hashable:
        """Probes that declare one cause are one finding, unless only some of them do harm."""
        own = [part for part in parts if part.record.probe == self.record.probe]
        impact = Impact.gravest(part.impact for part in own)
        shared = self.probe and self.probe.cause
        return (shared or self.record.probe, self.inherited, shared and impact.is_grave)

    def _is_about(self, shape: Misshapen) -> bool:
        path = shape.problem.path  # empty when the whole result is wrong
        return bool(self.probe and (not path or set(self.probe.members) & set(path)))

    def _has(self, shape: Misshapen) -> bool:
        return self._is_about(shape) and any(own.method == shape.method for own in self.shapes)


def _blame_the_list(parts: list[_Part]) -> None:
    """If a list and several other methods all get the same error, that is one finding."""
    alike: dict[tuple[str, str], list[_Part]] = {}
    for part in parts:
        words = error_message(part.exchanges[0]) if part.exchanges else None
        if words and part.impact is not Impact.EXPOSES:
            alike.setdefault((part.record.revision, words), []).append(part)
    for group in alike.values():
        broken = [part for part in group if part.record.facts.get("broken")]
        lists = [part for part in broken if part.record.probe.endswith(".list-result")]
        if lists and len({method_of(part.exchanges[0]) for part in group}) >= _LEAST_ALIKE:
            owner = max(lists, key=lambda part: part.record.probe)  # tools, if they fail
            for part in group:
                part.owner = None if part is owner else owner


def _finding(run: RunEvidence, group: list[_Part], sdk: Sdk | None) -> RunFinding:
    # The most specific record leads. Among those, the gravest, and then the newest revision.
    newest_first = group[::-1]
    parts = sorted(newest_first, key=lambda part: (part.owner is not None, part.impact.rank))
    lead, records = parts[0], tuple(part.record for part in parts)
    judged = [part for part in parts if part.owner is None]
    probes = list(dict.fromkeys(record.probe for record in records))
    levels = {record.violation for record in records}
    inherited_from = sdk if lead.inherited else None
    affects = {(a.client, a.version): a for part in reversed(judged) for a in part.affects}
    subjects = dict.fromkeys(name for record in records for name in _subjects(record))
    observed = lead.record.observed if lead.record.status.is_verdict else lead.record.reason
    if lead.record.facts.get("broken") and not lead.record.violation:
        observed = lead.record.facts["broken"]
    return RunFinding(
        probe=lead.record.probe,
        revisions=tuple(sorted({record.revision for record in records})),
        violation=next((level for level in Level if level in levels), None),
        impact=lead.impact,
        affects=(*(affects[key] for key in sorted(affects, key=str)), *read_limits(probes[0])),
        subjects=tuple(subjects)[:MOST_SUBJECTS],
        observed=observed or "",
        detail=few_lines(_details(run, lead)) or observed or "",
        inherited_from=inherited_from and str(inherited_from),
        fix=_fix(lead, set(probes), sdk, inherited_from),
        repeat=run.repeat(lead.record),
        record=lead.record.id,
        also=tuple(probes[1:]),
        records=records,
    )


def _subjects(record: Record) -> Iterator[str]:
    yield from record.subjects
    yield from (call["tool"] for call in record.facts.get("calls", ()) if call["outcome"] != "ok")


def _details(run: RunEvidence, part: _Part) -> Iterator[str]:
    record = part.record
    quotes = [excerpt(quote) for quote in run.quotes(record)]
    if "calls" in record.facts:
        failed = (call for call in _calls_of(run, record) if call.outcome != "ok")
        yield from (f"{call.tool}: {call.detail or call.outcome}" for call in failed)
    elif quotes or part.shapes:
        yield from quotes or (without_ratings(excerpt(shape.text)) for shape in part.shapes)
    elif part.probe:
        yield from server_said(part.exchanges, part.probe.members)


def _fix(part: _Part, probes: set[str], sdk: Sdk | None, inherited_from: Sdk | None) -> str | None:
    fix = part.probe.fix if part.probe else None
    if part.record.facts.get("broken") and not part.record.violation and fix and fix.if_broken:
        return fix.if_broken
    if fix is None:
        return None
    setting = fix.sdks.get(sdk.language) if sdk else None
    if newer := inherited_from and newer_without(inherited_from, probes):
        return f"Update the SDK: {newer} does not do this." + (f" {setting}" if setting else "")
    if inherited_from and not setting:
        return f"The SDK does this, not your code. To work around it: {fix.change}"
    return f"{fix.change} {setting}" if setting else fix.change


def _calls(run: RunEvidence) -> Iterator[CallOutcome]:
    for record in run.records:
        yield from (host_calls if is_from_hosts(record) else _calls_of)(run, record)


def _calls_of(run: RunEvidence, record: Record) -> Iterator[CallOutcome]:
    """A probe that reports calls has a quote for each, in the same order."""
    calls, quotes = record.facts.get("calls"), run.quotes(record)
    for number, call in enumerate(calls if isinstance(calls, list) else ()):
        detail = excerpt(quotes[number]) if number < len(quotes) else call.get("detail")
        yield CallOutcome(
            call["tool"], record.revision, call["outcome"], detail or None, call.get("seconds")
        )


def _startup_seconds(run: RunEvidence, openings: list[Record]) -> float | None:
    """From starting a stdio server to its first reply."""
    if run.target.transport is not Transport.STDIO:
        return None
    first = (run.exchanges(record)[:1] for record in openings if record.status.present)
    times = (e.elapsed_ms for exchanges in first for e in exchanges if e.elapsed_ms is not None)
    return next((round(time / 1000, 2) for time in times), None)


def exit_code(results: Iterable[Result], fail_on: Failing) -> Exit:
    codes = set()
    for result in results:
        codes.add(by_level.exit_code([result], fail_on))
        if any(isinstance(kind, Impact) for kind in fail_on):
            impacts = {finding.impact for finding in of_result(result).findings}
            codes |= {Exit.FAILED} if impacts & set(fail_on) else set()
    return gravest(codes)
