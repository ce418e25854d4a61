"""The results that go into a report, and what it says of each target and of them all."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mcpprobe.errors import UsageError
from mcpprobe.evidence.history.series import Cell, Series, Standing
from mcpprobe.evidence.history.timeline import Timeline
from mcpprobe.evidence.host_facts import failed_calls, is_from_hosts, lost_tools
from mcpprobe.evidence.models import Record
from mcpprobe.evidence.signatures import NoOpenSsh, Signatures
from mcpprobe.evidence.store.runs import Run
from mcpprobe.report.progress import tracked
from mcpprobe.report.records import checkout_title, target_title, time_span
from mcpprobe.report.text import count, server_title
from mcpprobe.spec.revisions import REVISIONS
from mcpprobe.spec.terms import REVISION_PROBE, Group, Scope, Status

MOST_TARGETS = 200  # beyond this, a report counts targets and no longer describes each
_MOST_INTRODUCED = 4  # more would push the findings off the first screen

TITLE = "MCP conformance matrix"
METHOD = (
    "mcpprobe sent each server real JSON-RPC requests, one revision at a time, and judged the "
    "replies against that revision of the specification. Client and host results come from traffic "
    "that it watched. Where it ran a host itself, a scripted stand-in took the model's place.",
    "A cell is the newest verdict of one probe for one target, transport, authentication and "
    "revision, or its newest record if none has a verdict. Its run's hash chain and signatures "
    "were checked as this report was made.",
    "A finding is one cause, over all revisions, derived from those records. Its impact is from "
    "dated measurements of real clients against the same fault.",
)
LIMITATIONS = (
    "A record says that one check, by one method, had one result at one time. Nothing here rates "
    "or ranks a server.",
    "No result carries over to another revision, transport, client or host, or from the core to "
    "an extension.",
    "NOT_TESTED, UNKNOWN and AUTH_REQUIRED are neither passes nor failures. An absent optional "
    "feature is NOT_SUPPORTED without being a violation.",
    "Servers name themselves, and a host's name, a release and a commit are the claims of whoever "
    "recorded the run. A signature shows who that was, and not that they were honest.",
)
CHECKING = (
    "This report is not signed itself. With the evidence and the publisher's public key, "
    "mcpprobe verify --signers FILE checks the runs, and mcpprobe report makes it again.",
    "mcpprobe show RECORD prints the requests and replies behind a result.",
    "To see for yourself, give the server's URL or command to mcpprobe run. "
    "--revision R --only PROBE repeats one result.",
)


_COUNTED = ("supported", "partly", "not", "no verdict", "MUST violations", "SHOULD violations")
_KINDS = {"remote": "remote", "local": "local", "reference": "reference (mcpprobe's own fixtures)"}


@dataclass(frozen=True)
class TargetSummary:
    """All of it is plain text. The release is that of the newest run."""

    title: str
    server: str
    label: str
    observed: str
    spoken: list[str]
    hosts: list[str]
    commit: str
    ci_run: str
    signed: str
    no_answer: str
    older: str
    left_out: str

    @classmethod
    def of(cls, standing: Standing, signers: dict[str, list[str]]) -> "TargetSummary":
        """`signers` has the keys that signed each run."""
        newest = standing.runs[-1].header
        return cls(
            target_title(standing.target),
            server_title(standing.server),
            newest.label or "",
            time_span(standing.times),
            [record.revision for record in standing.spoken],
            _hosts(standing),
            checkout_title(newest.git),
            newest.ci_run or "",
            _signed([signers[run.header.run] for run in standing.runs]),
            _unanswered(standing),
            _older(standing),
            _left_out(standing),
        )

    @property
    def facts(self) -> list[tuple[str, str]]:
        facts = [
            ("calls itself", self.server),
            ("release", self.label),
            ("date", self.observed),
            ("revisions spoken", ", ".join(self.spoken) or "none"),
            ("hosts", "; ".join(self.hosts) or "none was run"),
            ("left out", self.left_out),
            ("no answer", self.no_answer),
            ("older results", self.older),
            ("commit", self.commit),
            ("CI run", self.ci_run),
            ("signed by", self.signed),
        ]
        return [(label, text) for label, text in facts if text]


def _hosts(standing: Standing) -> list[str]:
    """A host that has moved to another revision has a record at each. The newest counts."""
    records = (r for r in standing.records if r.scope is Scope.HOST)
    tested = (record for record in records if record.status is not Status.NOT_TESTED)
    newest = {r.probe: r for r in sorted(tested, key=lambda record: record.observed_at)}
    return [_host(newest[probe]) for probe in sorted(newest)]


def _host(record: Record) -> str:
    facts = record.facts
    name = " ".join(filter(None, (record.probe.removeprefix("host."), facts.get("host_version"))))
    if not is_from_hosts(record):
        return f"{name}, watched by the tap: {record.status}"
    if record.status.passed:
        return f"{name} offered every tool"
    if record.status is Status.PARTIALLY_SUPPORTED:
        lost, failed = len(lost_tools(facts)), len(failed_calls(facts))
        losses = [f"lost {count(lost, 'tool')}"] * bool(lost)
        losses += [f"failed {count(failed, 'call')}"] * bool(failed)
        return f"{name} {' and '.join(losses) or 'worked in part'}"
    return f"{name} {'offered no tool' if record.status.is_verdict else 'gave no verdict'}"


def _signed(keys_of_runs: list[list[str]]) -> str:
    keys = dict.fromkeys(key for keys in keys_of_runs for key in keys)
    if not keys:
        return "nobody"
    counts = {key: sum(key in keys for keys in keys_of_runs) for key in keys}
    return "; ".join(
        key if signed == len(keys_of_runs) else f"{key} ({signed} of {len(keys_of_runs)} runs)"
        for key, signed in counts.items()
    )


def _unanswered(standing: Standing) -> str:
    """Says so when the newest run reached no verdict, and the results shown are older."""
    if not (rows := standing.unanswered):
        return ""
    at, when = ", ".join(sorted(r.revision for r in rows)), time_span([r.observed_at for r in rows])
    return f"the newest attempt at {at} reached no verdict, on {when}; earlier results stand"


def _left_out(standing: Standing) -> str:
    """Says so when no run covered every probe, since few findings then mean little."""
    runs = [run for run in standing.runs if "command" not in run.header.options]
    if runs and all(run.is_narrowed or run.seal.state != "complete" for run in runs):
        return "some probes; no run here went through them all"
    return ""


def _older(standing: Standing) -> str:
    def origin(run: Run) -> tuple[object, ...]:
        header = run.header
        return header.started_at[:10], header.label, header.git and header.git.commit

    newest = origin(standing.runs[-1])
    older = [result for result in standing.results.values() if origin(result.run) != newest]
    verdicts = [result for result in older if result.record.status.is_verdict]
    if not verdicts:
        return ""
    when = time_span([result.record.observed_at for result in verdicts])
    labels = sorted({label for result in verdicts if (label := result.run.header.label)})
    of = f" ({', '.join(labels)})" if labels else ""
    return f"{count(len(verdicts), 'verdict')} from {when}{of}, which no later run replaced"


@dataclass(frozen=True)
class TitledTable:
    """All of it is plain text."""

    title: str
    note: str
    header: Sequence[str]
    rows: list[list[str]]


class Violated(NamedTuple):
    """A rule, and how many targets broke it at any revision."""

    group: Group
    level: str
    probe: str
    revisions: list[str]
    targets: int


class Survey:
    def __init__(self, targets: int, narrowed_to: Sequence[str] = ()) -> None:
        self.is_summary = targets > MOST_TARGETS
        self._narrowed_to = narrowed_to
        self._times: list[str] = []
        self._kinds: Counter[str] = Counter()
        self._runs: Counter[str] = Counter()
        self._counted: set[str] = set()
        self._versions: set[str] = set()
        self._records: Counter[Group] = Counter()
        self._openings: defaultdict[str, Counter[tuple[str, Status]]] = defaultdict(Counter)
        self._counts: defaultdict[tuple[Group, str, str], Counter[str]] = defaultdict(Counter)
        self._violators: Counter[tuple[Group, str, str]] = Counter()
        self._violated_at: defaultdict[tuple[Group, str, str], set[str]] = defaultdict(set)
        self._seen: list[TargetSummary] = []
        self._subjects: list[TargetSummary] = []  # without hosts: their server lists them
        self._spoken: set[str] = set()
        self._signatures = Signatures()
        self._receipts: list[list[str]] = []

    def add(self, standing: Standing, of_host: bool) -> None:
        title = target_title(standing.target)
        self._kinds[standing.target.kind] += 1
        self._times = [min(times := self._times + standing.times), max(times)]
        for run in standing.runs:
            if run.header.run not in self._counted:  # a tap's run has results for two targets
                self._counted.add(run.header.run)
                self._runs.update(_traits(run))
            self._versions.add(run.header.mcpprobe)
        violations = set()
        self._spoken.update(record.revision for record in standing.spoken)
        for cell, (_, record) in sorted(
            standing.results.items(), key=lambda item: item[0].revision
        ):
            group = Group.of(record.probe, record.scope)
            self._records[group] += 1
            if cell.probe == REVISION_PROBE:
                self._openings[cell.revision][standing.target.kind, record.status] += 1
            if record.violation:
                violations.add(key := (group, record.violation, record.probe))
                self._violated_at[key].add(cell.revision)
            if record.violation or not _is_unspoken(standing, cell):
                whose = "" if self.is_summary else title
                self._counts[group, whose, cell.revision].update(_counted_as(record))
        self._violators.update(violations)
        if not self.is_summary:
            signers = {run.header.run: self._keys_of(run) for run in standing.runs}
            self._seen.append(seen := TargetSummary.of(standing, signers))
            self._subjects += [seen] * (not of_host)
            self._receipts += [_receipt(r, title, signers[r.header.run]) for r in standing.runs]

    def _keys_of(self, run: Run) -> list[str]:
        try:
            return self._signatures.keys_of(run.path)
        except NoOpenSsh:
            return ["a key that was not checked, for lack of ssh-keygen"]

    @property
    def introduced(self) -> list[TargetSummary]:
        """The targets that the report opens with: all of a few, and none of many."""
        return self._subjects if len(self._subjects) <= _MOST_INTRODUCED else []

    @property
    def opening(self) -> str:
        """When, and what was seen of the targets that are not introduced one by one."""
        if self.introduced:
            return f"Observed {self.observed}."
        targets, spoken = count(self._kinds.total(), "target"), ", ".join(sorted(self._spoken))
        text = f"Observed {self.observed}. Among {targets}, revisions spoken: {spoken or 'none'}."
        if down := [seen.title for seen in self._seen if seen.no_answer]:
            text += f" The newest attempt reached no verdict on {'; '.join(down)}."
        return text

    @property
    def observed(self) -> str:
        return time_span(self._times)

    @property
    def scope(self) -> list[str]:
        """What was probed, and how fully."""
        kinds = ", ".join(
            f"{self._kinds[k]:,} {word}" for k, word in _KINDS.items() if self._kinds[k]
        )
        records = ", ".join(f"{self._records[g]:,} {g}" for g in Group if self._records[g])
        runs, total = self._runs, self._runs["runs"]
        lines = [
            f"{count(self._kinds.total(), 'target')}: {kinds}. A server counts once for each "
            "transport and authentication. They are whichever were probed, not a sample of all.",
            f"Results: {records}. They come from {count(total, 'run')} by mcpprobe "
            f"{', '.join(sorted(self._versions))}.",
        ]
        traits = {
            "authenticated": "had credentials",
            "called_tools": "had tools named for calling",
            "partial": "left probes out, as --quick does",
            "interrupted": "ended early",
        }
        if parts := [f"{runs[key]:,} {words}" for key, words in traits.items() if runs[key]]:
            lines[-1] += f" Of those, {'; '.join(parts)}."
        if self._narrowed_to:
            lines.append(f"Narrowed to {', '.join(self._narrowed_to)}.")
        if self.is_summary:
            lines.append(
                f"With more than {MOST_TARGETS} targets this is a summary. For the detail, name "
                "fewer targets to the report command, or take the cells as CSV or JSON."
            )
        return lines

    def revisions(self) -> Iterator[dict[str, Any]]:
        for revision in sorted({*REVISIONS, *self._openings}):
            seen = self._openings[revision]
            spoken = {
                k: sum(seen[k, status] for status in Status if status.present) for k in _KINDS
            }
            verified = "live" if spoken["remote"] else "locally" if any(spoken.values()) else None
            yield {
                "revision": revision,
                "verified": verified,
                "probed": seen.total(),
                "spoken": spoken,
                "not_spoken": sum(seen[kind, Status.NOT_SUPPORTED] for kind in _KINDS),
                "note": REVISIONS[revision].note if revision in REVISIONS else None,
            }

    @property
    def revision_table(self) -> TitledTable:
        rows, notes = [], ["Live means that a remote server spoke it."]
        for entry in self.revisions():
            unverified = "no, none spoke it" if entry["probed"] else "no, not probed"
            word = {"live": "live", "locally": "only locally"}.get(entry["verified"], unverified)
            numbers = [*entry["spoken"].values(), entry["not_spoken"]]
            numbers.append(entry["probed"] - sum(numbers))
            rows.append([entry["revision"], word, *(f"{number:,}" for number in numbers)])
            notes += [f"{entry['note']}."] * bool(entry["note"])
        header = ["revision", "verified", "remote", "local", "fixture", "not spoken", "no verdict"]
        return TitledTable("Tracked revisions", " ".join(notes), header, rows)

    @property
    def violations(self) -> list[Violated]:
        """MUST before SHOULD, then the most common first."""
        found = (
            Violated(*key, sorted(self._violated_at[key]), targets)
            for key, targets in self._violators.items()
        )
        return sorted(found, key=lambda rule: (rule.level, -rule.targets, rule.probe))

    @property
    def violations_headline(self) -> str:
        """A summary opens on this, since deriving findings means reading every exchange."""
        rules = count(len(self._violators), "rule") if self._violators else "No rule"
        return (
            f"{rules} {'were' if len(self._violators) > 1 else 'was'} violated, over all "
            "revisions. For impacts and fixes, name fewer targets to the report command."
        )

    def tables(self) -> Iterator[TitledTable]:
        if self._seen and not self.introduced:
            header = ["target", "calls itself", "release", "observed", "seen to speak", "hosts"]
            rows = [
                [
                    s.title,
                    s.server,
                    s.label,
                    s.observed,
                    ", ".join(s.spoken) or "none",
                    "; ".join(s.hosts),
                ]
                for s in self._seen
            ]
            yield TitledTable("Targets", "", header, rows)
        for group in Group:
            if self._records[group]:
                yield self._count_table(group)
                yield from self._violation_table(group)
        if self._receipts:
            note = "A seal is the hash of a run's last line, and vouches for all the lines above."
            header = ["run", "target", "release", "commit", "signed by", "seal"]
            yield TitledTable("Runs", note, header, self._receipts)

    def as_json(self) -> dict[str, Any]:
        return {
            "observed": {"first": self._times[0], "last": self._times[-1]},
            "dataset": {
                "targets": {kind: self._kinds[kind] for kind in _KINDS},
                "runs": self._runs["runs"],
                "results": {group: self._records[group] for group in Group},
                "mcpprobe": sorted(self._versions),
                "narrowed_to": list(self._narrowed_to),
            },
            "method": METHOD,
            "limitations": LIMITATIONS,
            "revisions": list(self.revisions()),
        }

    def _count_table(self, group: Group) -> TitledTable:
        rows = [
            [whose, revision, *(f"{counts[column]:,}" for column in _COUNTED)]
            for (of, whose, revision), counts in self._counts.items()
            if of is group and counts.total() > counts["no verdict"]
        ]
        note = "Numbers of results, at the revisions that a target did not turn down."
        note = note if rows else "No result has a verdict."
        if self.is_summary:
            by_revision = sorted(row[1:] for row in rows)
            return TitledTable(
                f"{group.heading}: results", note, ["revision", *_COUNTED], by_revision
            )
        return TitledTable(
            f"{group.heading}: results", note, ["target", "revision", *_COUNTED], rows
        )

    def _violation_table(self, group: Group) -> Iterator[TitledTable]:
        if rules := [rule for rule in self.violations if rule.group is group]:
            yield violation_table(f"{group.heading}: violations", "", rules)


def violation_table(title: str, note: str, rules: Sequence[Violated]) -> TitledTable:
    rows = [[r.level, r.probe, ", ".join(r.revisions), f"{r.targets:,}"] for r in rules]
    return TitledTable(title, note, ["level", "probe", "at", "targets"], rows)


def _receipt(run: Run, title: str, keys: list[str]) -> list[str]:
    header = run.header
    commit = checkout_title(header.git)
    return [header.run, title, header.label or "", commit, "; ".join(keys), run.seal_hash]


def _is_unspoken(standing: Standing, cell: Cell) -> bool:
    opening = standing.results.get(cell.opening)
    return opening is not None and opening.record.status is Status.NOT_SUPPORTED


def _counted_as(record: Record) -> Iterator[str]:
    words = {Status.PARTIALLY_SUPPORTED: "partly", Status.NOT_SUPPORTED: "not"}
    yield "supported" if record.status.passed else words.get(record.status, "no verdict")
    if record.violation:
        yield f"{record.violation} violations"


def _traits(run: Run) -> list[str]:
    options = run.header.options
    holds = {
        "runs": True,
        "authenticated": run.header.target.auth != "none",
        "called_tools": options.get("calls"),
        "partial": run.is_narrowed,
        "interrupted": run.seal.state == "interrupted",
    }
    return [trait for trait, value in holds.items() if value]


class ReportSource:
    """Go through it once: it holds one target at a time. After that `survey` is complete."""

    def __init__(
        self, timeline: Timeline, patterns: Sequence[str], revisions: Collection[str]
    ) -> None:
        self.root = timeline.archive.root
        self._chosen, self._revisions = timeline.choose(patterns), revisions
        self.survey = Survey(self._chosen.count, [*self._chosen.labels, *sorted(revisions)])

    def __iter__(self) -> Iterator[tuple[Series, Standing]]:
        found = False
        for series in tracked(self._chosen.series, "Reading runs", self._chosen.count):
            standing = series.standing(self._revisions, verdicts_stand=True)
            if standing.results:
                found = True
                self.survey.add(standing, series.of_host)
                yield series, standing
        if not found:
            at = f" at {' or '.join(sorted(self._revisions))}" if self._revisions else ""
            raise UsageError(f"There are no results{at} to report. See `mcpprobe matrix`.")
