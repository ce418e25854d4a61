"""A sweep: a few lines for each target, then the count by revision and status."""

from collections.abc import Iterable, Iterator

from mcpprobe.report.text import Line, count, styled
from mcpprobe.report.view import Element, Gap, Paragraph, Table
from mcpprobe.runner.result import Result
from mcpprobe.runner.sweep import Tally
from mcpprobe.spec.terms import OPENING_PROBES, REVISION_PROBE, Level, Status
from mcpprobe.targets.entries import Skipped

_MOST_PROBES = 10


def skipped_report(skipped: Iterable[Skipped]) -> Iterator[Line]:
    for item in skipped:
        yield f"Skipped {item.label}: {item.reason}" + "." * (not item.reason.endswith((".", "?")))


def target_report(result: Result) -> Iterator[Line]:
    output = result.output
    openings = [record for record in output.records if record.probe in OPENING_PROBES]
    spoken = [record.revision for record in openings if record.status.present]
    lost = sum("lost" in r.facts or r.status is Status.AUTH_REQUIRED for r in output.records)
    if output.interrupted:
        words = "interrupted"
    elif output.trouble:
        words = f"no verdict: {output.trouble.cause}"
    else:
        words = f"speaks {', '.join(spoken) or 'none of the revisions asked for'}"
        words = words if openings else count(len(output.records), "record")
        words += f"; {count(lost, 'record')} lost or gated" * bool(lost)
    yield styled(output.target.name, "bold", f"  {words}")
    for record in {record.probe: record for record in output.records if record.violation}.values():
        colour = "red" if record.violation is Level.MUST else "yellow"
        finding = f"  {record.probe}  {record.id or ''}".rstrip()
        yield styled(f"  {record.violation:<6}", colour, finding)


def sweep_summary(tally: Tally, seconds: float, recorded: bool) -> list[Element]:
    return [*_tables(tally), Gap(), *map(Paragraph, _sentences(tally, seconds, recorded))]


def _tables(tally: Tally) -> Iterator[Table]:
    if tally.spoken:
        statuses = [s for s in Status if any(status is s for _, status in tally.spoken)]
        revisions = sorted({revision for revision, _ in tally.spoken})
        rows = [[r, *(f"{tally.spoken[r, status]:,}" for status in statuses)] for r in revisions]
        yield Table([REVISION_PROBE, *statuses], rows)
    if tally.violations:
        ranked = sorted(tally.violations.items(), key=lambda item: (item[0][0], -item[1], item[0]))
        rows = [[level, probe, f"{number:,}"] for (level, probe), number in ranked[:_MOST_PROBES]]
        if more := len(ranked) - len(rows):
            rows.append(["", f"and {count(more, 'more probe')}", ""])
        yield Table(["violation", "probe", "targets"], rows)


def _sentences(tally: Tally, seconds: float, recorded: bool) -> Iterator[str]:
    parts = [f"{count(tally.probed, 'target')} probed"]
    parts += [f"{tally.failed:,} could not be"] * bool(tally.failed)
    parts += [f"{tally.skipped:,} skipped"] * bool(tally.skipped)
    yield f"{', '.join(parts)} · {seconds:.1f} s"
    if tally.left:
        advice = " Add --resume to go on." * recorded
        yield f"Interrupted with {count(tally.left, 'target')} to go.{advice}"
    elif recorded and tally.violations:
        yield "`mcpprobe show RECORD-ID` explains a finding."
