"""What the hosts did: a table of tools and calls against hosts, and then each host in words."""

from collections.abc import Iterable, Iterator, Sequence

from mcpprobe.errors import Exit
from mcpprobe.evidence.host_facts import lost_tools
from mcpprobe.evidence.models import Record
from mcpprobe.report.host_words import call_words, edit_words, tool_words
from mcpprobe.report.text import count
from mcpprobe.report.view import (
    Block,
    Case,
    Element,
    Gap,
    Heading,
    Outcome,
    Paragraph,
    Table,
    View,
    grouped,
    last_words,
)
from mcpprobe.runner.hosts.batch import HostResult
from mcpprobe.spec.terms import OF_CLIENTS, Level, Status
from mcpprobe.wire.values import Object

_MOST_ROWS = 40
_MOST_LINES = 12
_LONGEST_NAME = 18
_OUTCOMES: dict[Exit, Outcome] = {Exit.OK: "passed", Exit.FAILED: "failure"}
_STAND_IN = "The model was a stand-in. A vendor's model service may refuse more."


def hosts_view(results: Sequence[HostResult]) -> View:
    first = results[0].result
    cases = [_case(each) for each in results]
    return View(first.output.target.name, first, list(_elements(results)), cases)


def _case(each: HostResult) -> Case:
    record, outcome = each.record, _OUTCOMES.get(each.code, "error")
    details = tuple(_details(each)) if outcome != "passed" else ()
    return Case(record.revision, record.scope, record.probe, outcome, record.status, details)


def _elements(results: Sequence[HostResult]) -> Iterator[Element]:
    outputs = [each.result.output for each in results]
    target, server = outputs[0].target, next((o.server for o in outputs if o.server), None)
    named = " ".join(filter(None, (server.name, server.version))) if server else ""
    yield Heading(" · ".join(filter(None, (named, target.name, target.transport.label))))
    yield from (Gap(), Paragraph(_answer(results)))
    if measured := [each for each in results if each.record.facts.get("tools")]:
        yield _tool_table(measured)
        yield from [_call_table(measured)] if measured[0].record.facts["calls"] else ()
    for each in results:
        level = Level.MUST if each.code is Exit.FAILED else None
        record = each.record
        revisions = [record.revision] * bool(record.facts.get("asked_for"))
        yield Block(record.status, record.probe, revisions, list(_details(each)), level)
    troubles = [output.trouble for output in outputs if output.trouble]
    for alike in grouped(troubles, lambda trouble: (trouble.cause, trouble.next_step)):
        yield from (Gap(), alike[0])
    yield Gap()
    if any(output.interrupted for output in outputs):
        yield Paragraph("Interrupted. These are the results so far.")
    yield from [Paragraph(_STAND_IN)] * bool(measured)
    paths = [output.path for output in outputs if output.path]
    folder = paths[0].rpartition("/")[0] if paths else ""
    yield Paragraph(f"Recorded {count(len(paths), 'run')} in {folder}" if paths else "Not recorded")


def _answer(results: Sequence[HostResult]) -> str:
    openings = {
        Status.SUPPORTED: "Works in",
        Status.PARTIALLY_SUPPORTED: "Loses a tool or a call in",
        Status.NOT_SUPPORTED: "Does not work in",
    }
    titles: dict[str, list[str]] = {words: [] for words in (*openings.values(), "No verdict for")}
    for each in results:
        titles[openings.get(each.record.status, "No verdict for")].append(each.host.title)
    return " ".join(f"{words} {_listed(some)}." for words, some in titles.items() if some)


def _tool_table(results: Sequence[HostResult]) -> Table:
    """In a long list, tools that no host treats differently from the rest share a row."""
    columns = [_tool_cells(each.record) for each in results]
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(column.get(name, "-") for column in columns)] for name in names]
    if len(rows) > _MOST_ROWS // 2:
        usual = max(grouped(rows, lambda row: tuple(row[1:])), key=len)
        others = [row for row in rows if row[1:] != usual[0][1:]]
        others.sort(key=lambda row: not {"DROPPED", "MERGED"} & set(row[1:]))
        rows = [*others[:_MOST_ROWS], [count(len(usual), "other tool"), *usual[0][1:]]]
        rows += [[f"and {len(others) - _MOST_ROWS:,} more"]] * (len(others) > _MOST_ROWS)
    return _table("tool", results, rows)


def _tool_cells(record: Record) -> dict[str, str]:
    shared = _shared_edits(record)

    def cell(tool: Object) -> str:
        if tool["offered_as"] is None:
            merged = "merged" in tool["changes"]
            return "app only" if tool.get("app_only") else "MERGED" if merged else "DROPPED"
        words = tool_words(tool, shared)
        return "ok" if not words else "renamed" if words[-1].startswith("renamed") else "changed"

    return {tool["name"]: cell(tool) for tool in record.facts["tools"]}


def _shared_edits(record: Record) -> list[Object]:
    """What the host adds to every tool, unless that has it already."""
    offered = [tool for tool in record.facts.get("tools", ()) if tool["offered_as"] is not None]
    added = (e for tool in offered for e in tool.get("edits", ()) if e["change"] == "added")
    alike = grouped(added, lambda edit: (edit["path"], edit["keyword"]))
    return [edits[0] for edits in alike if len(edits) > max(1, 0.8 * len(offered))]


def _call_table(results: Sequence[HostResult]) -> Table:
    def cell(call: Object) -> str:
        is_whole = not (call.get("cut") or call.get("model_missed"))
        return "FAILED" if call["outcome"] != "ok" else "ok" if is_whole else "in part"

    across = zip(*(each.record.facts["calls"] for each in results), strict=True)
    return _table("call", results, [[calls[0]["tool"], *map(cell, calls)] for calls in across])


def _table(corner: str, results: Sequence[HostResult], rows: list[list[str]]) -> Table:
    room = max(_LONGEST_NAME, 78 - sum(max(len(each.host.name), 8) + 2 for each in results))
    shown = [[_shortened(row[0], room), *row[1:]] for row in rows]
    return Table([corner, *(each.host.name for each in results)], shown)


def _details(each: HostResult) -> Iterator[tuple[str, str]]:
    record, facts = each.record, each.record.facts
    yield ("observed", record.observed) if record.observed else ("reason", record.reason or "")
    is_refused = record.status is Status.NOT_SUPPORTED
    if 0 < facts.get("pages_read", 0) < facts.get("pages", 0):
        yield "pages", f"read {facts['pages_read']} of the {facts['pages']} pages of tools/list"
    if not is_refused:
        yield from _tool_lines(record)
    if facts.get("instructions") in ("cut", "dropped") and not is_refused:
        how = "only the start" if facts["instructions"] == "cut" else "none"
        yield "prompt", f"the model got {how} of the server's instructions"
    for number, call in enumerate(facts.get("calls", ()) if not is_refused else ()):
        told = " ".join(each.told[number].split()) if number < len(each.told) else ""
        quoted = f'; the model was told "{told}"' if told and call["outcome"] != "ok" else ""
        yield "call", f"{_shortened(call['tool'])}: {call_words(call)}{quoted}"
    yield from _violations(each)
    if is_refused and not facts.get("connected") and (said := last_words(each.host_said)[-2:]):
        yield "it said", " ".join(said)
    if each.server_said and each.code is Exit.FAILED:
        yield "stderr", " ".join(last_words(each.server_said)[-2:])
    yield from [("record", record.id)] if record.id else ()


def _tool_lines(record: Record) -> Iterator[tuple[str, str]]:
    shared, lost = _shared_edits(record), lost_tools(record.facts)
    described = [
        (tool["name"], "; ".join(words))
        for tool in record.facts.get("tools", ())
        if (words := tool_words(tool, shared))
    ]
    groups = sorted(grouped(described, lambda pair: pair[1]), key=lambda g: g[0][0] not in lost)
    for group in groups[:_MOST_LINES]:
        names = _listed([_shortened(name) for name, _ in group], 5)
        yield "lost" if group[0][0] in lost else "changed", f"{names}: {group[0][1]}"
    if rest := sum(map(len, groups[_MOST_LINES:])):
        yield "changed", f"{count(rest, 'more tool')}; --format json has each"
    if shared:
        yield "changed", f"each tool: {'; '.join(edit_words(shared))}"


def _violations(each: HostResult) -> Iterator[tuple[str, str]]:
    """The server's are often why a host failed. The host's own are no fault of the server."""
    records = [record for record in each.result.output.records if record.violation]
    if each.code is Exit.FAILED:
        for record in records:
            if record.violation is Level.MUST and not record.probe.startswith(OF_CLIENTS):
                where = f" (in {_listed(record.subjects, 3)})" if record.subjects else ""
                yield "server", f"violates {record.probe}: {record.observed}{where}"
    if own := [record.probe for record in records if record.probe.startswith(OF_CLIENTS)]:
        yield "host", f"itself violates {_listed(own)}"


def _listed(names: Iterable[str], most: int = 10) -> str:
    every = list(names)
    if len(every) > most + 1:
        every[most:] = [f"{len(every) - most:,} more"]
    return " and ".join(filter(None, [", ".join(every[:-1]), every[-1]]))


def _shortened(name: str, most: int = 40) -> str:
    return name if len(name) <= most else f"{name[: most - 7]}…{name[-6:]}"
