"""What the hosts did: a table of tools and calls against hosts, and then each host in words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from mcpprobe.errors import Exit
from mcpprobe.evidence.host_facts import is_from_hosts, lost_tools
from mcpprobe.evidence.models import Record
from mcpprobe.findings.derive import Assessment, evidence_of, of_result
from mcpprobe.findings.hosts import (
    call_words,
    causes_of,
    edit_words,
    instruction_words,
    is_in_part,
    page_words,
    shared_edits,
    tool_words,
)
from mcpprobe.probes.catalogue import lookup
from mcpprobe.report.text import count, listed, server_title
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
_MOST_PLACES = 3
_LAST_LINES = 4
_LONGEST_QUOTE = 400
_OUTCOMES: dict[Exit, Outcome] = {Exit.OK: "passed", Exit.FAILED: "failure"}
_STAND_IN = "The model was a stand-in. A vendor's model service may refuse more."


def hosts_view(results: Sequence[HostResult]) -> View:
    first = results[0].result
    cases = [host_case(each) for each in results]
    name, elements = first.output.target.name, list(_elements(results))
    return View(name, first, elements, cases, assessment=_assessment(results))


def _assessment(results: Sequence[HostResult]) -> Assessment:
    """Of all the runs as one. A fault of the server's that several hosts met is told once."""
    each = [of_result(host.result) for host in results]
    findings = [finding for one in each for finding in one.findings]
    alike = grouped(
        findings,
        lambda f: (
            f.probe,
            f.records[0].facts.get("host"),
            is_from_hosts(f.records[0]) and f.impact,
        ),
    )
    joined = (
        replace(group[0], revisions=tuple(sorted({r for f in group for r in f.revisions})))
        for group in alike
    )
    calls = [call for one in each for call in one.calls]
    return replace(each[0], findings=sorted(joined, key=lambda f: f.impact.rank), calls=calls)


def host_case(each: HostResult) -> Case:
    record, outcome = each.record, _OUTCOMES.get(each.code, "error")
    details = tuple(_details(each)) if outcome != "passed" else ()
    return Case(record.revision, record.scope, record.probe, outcome, record.status, details)


def _elements(results: Sequence[HostResult]) -> Iterator[Element]:
    outputs = [each.result.output for each in results]
    target, server = outputs[0].target, next((o.server for o in outputs if o.server), None)
    named = server_title(server)
    yield Heading(" · ".join(filter(None, (named, target.name, target.transport.label))))
    yield from (Gap(), Paragraph(_answer(results)))
    connected = (each for each in results if each.record.facts.get("connected"))
    if measured := [each for each in connected if each.record.facts.get("tools")]:
        yield _tool_table(measured)
        yield from [_call_table(measured)] if measured[0].record.facts["calls"] else ()
    for each in results:
        level = Level.MUST if each.code is Exit.FAILED else None
        record = each.record
        revisions = [record.revision] * bool(record.facts.get("asked_for"))
        yield Block(record.status, record.probe, revisions, list(_details(each)), level)
    yield from _fixes(results)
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


def _fixes(results: Sequence[HostResult]) -> Iterator[Block]:
    """Each cause once, however many hosts met it."""
    met = [
        (cause, each.host.title)
        for each in results
        if each.record.status.is_verdict
        for cause in causes_of(evidence_of(each.result), each.record)
    ]
    met.sort(key=lambda pair: pair[0].impact.rank)
    for alike in grouped(met, lambda pair: pair[0].probe):
        first, causes = alike[0][0], [cause for cause, _ in alike]
        places = list(dict.fromkeys(place for cause in causes for place in cause.places))
        tools = dict.fromkeys(_shortened(tool) for cause in causes for tool in cause.tools)
        is_placed = 0 < len(places) <= _MOST_PLACES
        details = [
            ("hosts", _listed(title for _, title in alike)),
            *(("detail", place) for place in places if is_placed),
            *([("in", _listed(tools, 5))] if tools and not is_placed else ()),
            ("fix", first.fix),
        ]
        level = Level.MUST if first.impact.is_grave else Level.SHOULD
        yield Block(first.impact.upper(), first.probe, [], details, level)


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
    rows = [[name, *(column.get(name, "unlisted") for column in columns)] for name in names]
    if len(rows) > _MOST_ROWS // 2:
        usual = max(grouped(rows, lambda row: tuple(row[1:])), key=len)
        others = [row for row in rows if row[1:] != usual[0][1:]]
        others.sort(key=lambda row: not {"DROPPED", "MERGED"} & set(row[1:]))
        rows = [
            *others[:_MOST_ROWS],
            [count(len(usual), "other tool" if others else "tool"), *usual[0][1:]],
        ]
        rows += [[f"and {len(others) - _MOST_ROWS:,} more"]] * (len(others) > _MOST_ROWS)
    return _table("tool", results, rows)


def _tool_cells(record: Record) -> dict[str, str]:
    shared = shared_edits(record.facts)

    def cell(tool: Object) -> str:
        if tool["offered_as"] is None:
            merged = "merged" in tool["changes"]
            return "app only" if tool.get("app_only") else "MERGED" if merged else "DROPPED"
        words = tool_words(tool, shared)
        return "ok" if not words else "renamed" if words[-1].startswith("renamed") else "changed"

    return {tool["name"]: cell(tool) for tool in record.facts["tools"]}


def _call_table(results: Sequence[HostResult]) -> Table:
    def cell(call: Object) -> str:
        return "FAILED" if call["outcome"] != "ok" else "in part" if is_in_part(call) else "ok"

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
    if pages := page_words(facts):
        yield "pages", pages
    if not is_refused:
        yield from _tool_lines(record)
        yield from [("prompt", words)] if (words := instruction_words(facts)) else ()
        yield from _call_lines(each)
    yield from _violations(each)
    for label, said in (("it said", each.host_said), ("stderr", each.server_said)):
        if said and each.code is Exit.FAILED and (label == "stderr" or not facts.get("causes")):
            yield label, " ".join(" ".join(last_words(said)[-_LAST_LINES:]).split())
    yield from [("record", record.id)] if record.id else ()


def _call_lines(each: HostResult) -> Iterator[tuple[str, str]]:
    """Those that failed come first, and those that went alike share a line."""
    record, lines = each.record, []
    quotes = iter(each.result.quotes.get((record.revision, record.probe), ()))
    for call in record.facts.get("calls", ()):
        told = _shortened(" ".join(next(quotes, "").split()), _LONGEST_QUOTE)
        words = call_words(call) + f'; the model was told "{told}"' * bool(told)
        lines.append(("call" if call["outcome"] == "ok" else "failed", call["tool"], words))
    for alike in grouped(sorted(lines, key=lambda line: line[0] == "call"), lambda line: line[2]):
        names = dict.fromkeys(_shortened(name) for _, name, _ in alike)
        yield alike[0][0], f"{_listed(names)}: {alike[0][2]}"


def _tool_lines(record: Record) -> Iterator[tuple[str, str]]:
    shared, lost = shared_edits(record.facts), lost_tools(record.facts)
    tools = record.facts.get("tools", ())
    swaps = [alike for alike in grouped(tools, _swap) if len(alike) > 2 and _swap(alike[0])]
    swapped = {tool["name"] for alike in swaps for tool in alike}
    described = [
        (tool["name"], "; ".join(words))
        for tool in tools
        if (words := tool_words(tool, shared)[tool["name"] in swapped :])
    ]
    groups = sorted(grouped(described, lambda pair: pair[1]), key=lambda g: g[0][0] not in lost)
    for group in groups[:_MOST_LINES]:
        names = _listed([_shortened(name) for name, _ in group], 5)
        yield "lost" if group[0][0] in lost else "changed", f"{names}: {group[0][1]}"
    if rest := sum(map(len, groups[_MOST_LINES:])):
        yield "changed", f"{count(rest, 'more tool')}; --format json has each"
    for alike in swaps:
        yield "changed", f"{count(len(alike), 'tool')}: renamed with {_swap(alike[0])}"
    if shared:
        yield "changed", f"each tool: {'; '.join(edit_words(shared))}"


def _swap(tool: Object) -> str:
    """As in "_ for -", where a name only had characters replaced."""
    name, offered = tool["name"], tool["offered_as"] or ""
    pairs = zip(name, offered, strict=True) if len(name) == len(offered) else ()
    return ", ".join(sorted({f"{now} for {was}" for was, now in pairs if was != now}))


def _violations(each: HostResult) -> Iterator[tuple[str, str]]:
    """The server's are often why a host failed. The host's own are no fault of the server."""
    records = [record for record in each.result.output.records if record.violation]
    if each.code is Exit.FAILED:
        for record in records:
            if record.violation is Level.MUST and not record.probe.startswith(OF_CLIENTS):
                where = f" (in {_listed(record.subjects, 3)})" if record.subjects else ""
                yield "server", f"violates {record.probe}: {record.observed}{where}"
                probe = lookup(record.probe)
                if probe and probe.fix and not each.record.facts.get("causes"):
                    yield "fix", probe.fix.change
    if own := [record.probe for record in records if record.probe.startswith(OF_CLIENTS)]:
        yield "host", f"itself violates {_listed(own)}"


def _listed(names: Iterable[str], most: int = 10) -> str:
    every = list(names)
    if len(every) > most + 1:
        every[most:] = [f"{len(every) - most:,} more"]
    return listed(every)


def _shortened(name: str, most: int = 40) -> str:
    return name if len(name) <= most else f"{name[: most - 7]}…{name[-6:]}"
