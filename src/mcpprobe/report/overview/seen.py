"""What a report opens with for one target: the release, the date, the revisions and the hosts."""

from dataclasses import dataclass

from mcpprobe.evidence.history.series import Standing
from mcpprobe.evidence.host_facts import failed_calls, is_from_hosts, lost_tools
from mcpprobe.evidence.models import Record
from mcpprobe.evidence.store.runs import Run
from mcpprobe.report.stored import checkout_title, server_title, target_title, time_span
from mcpprobe.report.text import count
from mcpprobe.spec.terms import Scope, Status


@dataclass(frozen=True)
class Seen:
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
    def of(cls, standing: Standing, signers: dict[str, list[str]]) -> "Seen":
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
    """A server that is down tonight must not look as it did last night."""
    if not (rows := standing.unanswered):
        return ""
    at, when = ", ".join(sorted(r.revision for r in rows)), time_span([r.observed_at for r in rows])
    return f"the newest attempt at {at} reached no verdict, on {when}; earlier results stand"


def _left_out(standing: Standing) -> str:
    """A few chosen probes with no findings must not read as a whole run with none."""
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
