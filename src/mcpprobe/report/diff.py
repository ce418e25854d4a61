"""What `diff` found, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from mcpprobe.evidence.baseline.contract import ToolChanges
from mcpprobe.evidence.history.diff import Comparison, TargetDiff
from mcpprobe.evidence.history.series import Cell, Standing
from mcpprobe.evidence.host_facts import changed_fates
from mcpprobe.evidence.models import FORMAT, Record
from mcpprobe.report.contract_view import change_block, change_json, edit_words
from mcpprobe.report.history import PROBE_CHANGED
from mcpprobe.report.records import target_title, time_span, verdict
from mcpprobe.report.terminal import terminal_lines
from mcpprobe.report.text import Line, count, field, server_title, styled, wrapped
from mcpprobe.spec.terms import Group

_MOST_EDITS = 8
_SHOWN = {"id", "status", "violation", "observed", "reason", "observed_at", "probe_version"}

_Pair = tuple[Record, Record]


def difference_report(difference: TargetDiff) -> Iterator[Line]:
    for number, comparison in enumerate(difference.comparisons):
        yield from ["", ""] * bool(number)
        yield from _side("A", comparison.a)
        yield from _side("B", comparison.b)
        for group in Group:
            yield from _changes(group, comparison)
        yield from _tools(comparison.tools)
        # The tools' other changes are listed above.
        changes = (c for c in comparison.contract if c.name and (c.fails or c.section != "tools"))
        yield from terminal_lines(map(change_block, changes))
        yield ""
        yield from _summary(comparison)
    for label, targets in (("A", difference.unpaired_a), ("B", difference.unpaired_b)):
        for target in targets:
            yield ""
            yield from wrapped(f"Not compared, since only {label} has it: {target_title(target)}")


def _side(label: str, side: Standing) -> Iterator[Line]:
    yield from (styled(line, "bold") for line in wrapped(target_title(side.target), f"{label}  "))
    runs = f"run {side.runs[0].header.run}" if len(side.runs) == 1 else count(len(side.runs), "run")
    details = (server_title(side.server), time_span(side.times), runs)
    yield from wrapped(" · ".join(filter(None, details)), "   ")


def _changes(group: Group, comparison: Comparison) -> Iterator[Line]:
    alike: dict[tuple[str, ...], list[_Pair]] = {}
    unspoken: Counter[tuple[str, str]] = Counter()
    for a, b in (pair for pair in comparison.changes if _group(pair[0]) is group):
        label = _without_the_revision(comparison, a, b)
        if label and not (a.violation or b.violation):
            unspoken[label, a.revision] += 1
        else:
            alike.setdefault((a.probe, verdict(a), verdict(b)), []).append((a, b))
    for pairs in alike.values():
        a, b = pairs[-1]
        title = f"{a.probe} · {', '.join(record.revision for record, _ in pairs)}"
        title += "" if group is Group.CORE else f" · {group}"
        yield ""
        yield from (styled(line, "bold") for line in wrapped(title, "", "    "))
        for label, record in (("A", a), ("B", b)):
            said = record.reason or record.observed
            yield from wrapped(verdict(record) + (f": {said}" if said else ""), f"  {label}  ")
            yield styled(f"     {record.id}", "dim")
        fates = [f"{what}: {was} → {now}" for what, (was, now) in changed_fates(a, b).items()]
        for line in fates[:_MOST_EDITS]:
            yield from wrapped(line, "  ", "    ")
        if len(fates) > _MOST_EDITS:
            yield f"  and {len(fates) - _MOST_EDITS:,} more (--format json has them)"
        if a.probe_version != b.probe_version:
            yield f"  Between them, {PROBE_CHANGED}."
    yield from [""] * bool(unspoken)
    for (label, revision), number in sorted(unspoken.items()):
        results = count(number, f"more {group} result")
        yield from wrapped(f"{revision}: {results}, since {label} was not seen to speak it")


def _group(record: Record) -> Group:
    return Group.of(record.probe, record.scope)


def _without_the_revision(comparison: Comparison, a: Record, b: Record) -> str | None:
    """The side that has no verdict here only because it did not speak the revision."""
    cell = Cell(a.probe, a.revision)
    for label, side, record in (("A", comparison.a, a), ("B", comparison.b, b)):
        opening = side.results.get(cell.opening) if cell != cell.opening else None
        if opening and not opening.record.status.present and not record.status.is_verdict:
            return label
    return None


def _tools(tools: dict[str, ToolChanges | str]) -> Iterator[Line]:
    alike: dict[str, list[str]] = {}
    for revision, found in tools.items():
        alike.setdefault(repr(found), []).append(revision)
    for revisions in alike.values():
        found = tools[revisions[0]]
        yield ""
        yield styled(f"tools · {', '.join(revisions)}", "bold")
        if isinstance(found, str):
            yield from wrapped(f"not compared: {found}", "  ")
            continue
        yield from field("added", ", ".join(found.added))
        yield from field("removed", ", ".join(found.removed))
        for name, edits in found.changed.items():
            yield from field("changed", name or '""')
            for edit in edits[:_MOST_EDITS]:
                yield from wrapped(edit_words(edit), " " * 14, " " * 16)
            if len(edits) > _MOST_EDITS:
                yield f"{'':14}and {len(edits) - _MOST_EDITS:,} more (--format json has them)"
        if not (found.added or found.removed or found.changed):
            yield "  the same"


def _summary(comparison: Comparison) -> Iterator[Line]:
    tallies = {
        "different": Counter(_group(a) for a, _ in comparison.changes),
        "the same": comparison.same,
        "only in A": Counter(map(_group, comparison.only_a)),
        "only in B": Counter(map(_group, comparison.only_b)),
    }
    for group in Group:
        if parts := [
            f"{tally[group]:,} {words}" for words, tally in tallies.items() if tally[group]
        ]:
            yield f"{group}: {', '.join(parts)}"
    if not comparison.changes:
        yield "No status differs." if comparison.same else "The two have no result in common."
    if breaking := sum(change.fails for change in comparison.contract):
        yield f"{count(breaking, 'change')} may break a caller of A."
    if lost := comparison.lost_revisions:
        yield from wrapped(f"B does not speak {', '.join(lost)}, which A does.")


def difference_json(difference: TargetDiff) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "comparisons": list(map(_comparison_json, difference.comparisons)),
        "unpaired_a": [target.model_dump() for target in difference.unpaired_a],
        "unpaired_b": [target.model_dump() for target in difference.unpaired_b],
    }


def _comparison_json(comparison: Comparison) -> dict[str, Any]:
    def cell(record: Record) -> dict[str, Any]:
        return record.model_dump(include={"probe", "revision", "scope"})

    return {
        "a": _side_json(comparison.a),
        "b": _side_json(comparison.b),
        "same": {group: comparison.same[group] for group in Group},
        "changes": [
            {**cell(a), "a": a.model_dump(include=_SHOWN), "b": b.model_dump(include=_SHOWN)}
            | ({"in_host": fates} if (fates := changed_fates(a, b)) else {})
            for a, b in comparison.changes
        ],
        "only_a": [{**cell(r), "id": r.id, "status": r.status} for r in comparison.only_a],
        "only_b": [{**cell(r), "id": r.id, "status": r.status} for r in comparison.only_b],
        "tools": [_tools_json(*entry) for entry in comparison.tools.items()],
        "contract": [change_json(c) for c in comparison.contract if c.name is not None],
        "breaks": comparison.breaks,
    }


def _side_json(side: Standing) -> dict[str, Any]:
    return {
        "target": side.target.model_dump(),
        "server": side.server and side.server.model_dump(),
        "runs": [run.header.run for run in side.runs],
    }


def _tools_json(revision: str, found: ToolChanges | str) -> dict[str, Any]:
    changes = ToolChanges([], [], {}) if isinstance(found, str) else found
    return {
        "revision": revision,
        "not_compared": found if isinstance(found, str) else None,
        "added": changes.added,
        "removed": changes.removed,
        "changed": [
            {"name": name, "edits": list(map(asdict, edits))}
            for name, edits in changes.changed.items()
        ],
    }
