"""Writes what is derived from the newest runs of the hosts: their table, their requests, and
who cannot connect."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from record_sdks import PROJECT

from mcpprobe.evidence.models import Record
from mcpprobe.evidence.store.runs import Run
from mcpprobe.findings.detail import method_of
from mcpprobe.findings.hosts import call_words, edit_words, shared_edits, tool_words
from mcpprobe.report.markdown import markdown_table, markdown_text
from mcpprobe.runner.hosts.known import known_hosts
from mcpprobe.spec import names
from mcpprobe.spec.revisions import MODERN
from mcpprobe.spec.terms import OF_CLIENTS, Status
from mcpprobe.wire.values import Object

from support.hosts import committed

Runs = dict[str, Run]  # one host's, by measurement
Cell = Callable[[Runs], str]

_INTRODUCTION = """\
# What hosts do to a server

[`mcpprobe hosts`](hosts.md) ran each host against the [fixtures for hosts](fixtures.md#for-hosts),
over Streamable HTTP unless a row says otherwise. The model was a stand-in, so a vendor's model
service may refuse more, and a host may pass on more to a model that it knows to take images or
sound. After the first table the server speaks only the handshake era, and a host may be stricter at
2026-07-28. `make hosts-evidence` writes this page from the runs in `evidence/`.

✓ comes through as it is · ~ is changed · ✗ is lost"""


def _record(runs: Runs, target: str = "awkward") -> Record:
    return runs[target].records[0]


def tool(name: str) -> Cell:
    def cell(runs: Runs) -> str:
        record = _record(runs)
        (entry,) = (each for each in record.facts["tools"] if each["name"].startswith(name))
        words = "; ".join(tool_words(entry, shared_edits(record.facts)))
        if entry["offered_as"] is None:
            return f"✗ {words}"
        if len(entry["offered_as"]) < len(entry["name"]):
            words = f"cut to {len(entry['offered_as'])}, after the host's prefix"
        return f"~ {words}" if words else "✓"

    return cell


def call(name: str) -> Cell:
    def cell(runs: Runs) -> str:
        (entry,) = (each for each in _record(runs).facts["calls"] if each["tool"] == name)
        expected = "tool-error" if name == "tool_error" else "ok"
        if entry["outcome"] != expected or not entry["model_saw"]:
            return f"✗ {call_words(entry)}"
        return f"~ {call_words(entry)}" if entry.get("cut") or entry.get("model_missed") else "✓"

    return cell


def server(target: str) -> Cell:
    def cell(runs: Runs) -> str:
        record = _record(runs, target)
        tools = record.facts["tools"]
        offered = sum(each["offered_as"] is not None for each in tools)
        if not record.facts["connected"]:
            return "✗ does not connect"
        if record.status is Status.SUPPORTED:
            return "✓"
        return f"~ offers {offered} of {len(tools)} tools" if offered else "✗ drops all tools"

    return cell


def twins(runs: Runs) -> str:
    tools = [each for each in _record(runs).facts["tools"] if each["name"].startswith("twin")]
    if lost := [each["name"] for each in tools if each["offered_as"] is None]:
        return f"✗ drops {lost[0]}"
    offered = [each["offered_as"] for each in tools if "renamed" in each["changes"]]
    return f"~ tells them apart as {' and '.join(offered)}" if offered else "✓"


def revisions(runs: Runs) -> str:
    return ", then ".join(_record(runs).facts["asked_for"])


def instructions(runs: Runs) -> str:
    words = {"whole": "✓", "cut": "~ cut", "dropped": "✗ not passed on"}
    return words[_record(runs).facts["instructions"]]


def every_tool(runs: Runs) -> str:
    words = "; ".join(edit_words(shared_edits(_record(runs).facts)))
    return f"~ {words}" if words else "✓"


def elicitation(runs: Runs) -> str:
    declares = "elicitation" in _record(runs).facts["client_capabilities"]
    worked = call("elicit")(runs) == "✓"
    return "✓ answers without a user" if worked else "✗ fails" if declares else "✗ not declared"


def own_violations(runs: Runs) -> str:
    records = (record for run in runs.values() for record in run.records if record.violation)
    own = {f"{r.probe} ({r.violation})" for r in records if r.probe.startswith(OF_CLIENTS)}
    return ", ".join(sorted(own)) or "none"


SECTIONS: dict[str, dict[str, Cell]] = {
    "Connecting": {
        "Speaks up to 2025-11-25: the host asks for": revisions,
        "Speaks only 2026-07-28": server("modern-only"),
        "Speaks only 2025-11-25": server("newest-handshake"),
        "Is on stdio": server("stdio"),
        "Is on HTTP+SSE": server("old-sse"),
        "Has instructions of 5,000 characters": instructions,
        "Client rules that the host violated": own_violations,
    },
    "The list": {
        "Has a tool on a second page": tool("second_page"),
        "Has 300 tools": server("many-tools"),
        "Adds a tool and says that the list changed": call("added_later"),
        'Has one tool with no root `"type": "object"` (not legal)': server("untyped-root"),
        'Sends `"nextCursor": null` (not legal)': server("null-cursor"),
    },
    "Names and descriptions": {
        "Has a dot in a tool's name": tool("notes.get"),
        "Has both `twin.name` and `twin_name`": twins,
        "Has a hyphen in a tool's name": tool("2fa-Check"),
        "Has a name of 95 characters": tool("long_name"),
        "Has a description of 7,503 characters": tool("long_description"),
        "Has a parameter named `filter[name]`": tool("bracket_parameter"),
        "Has a parameter named `$top`": tool("dollar_parameter"),
    },
    "Schemas": {
        "Has any tool": every_tool,
        "Has `minimum`, `maximum`, `pattern`, `format`, `default`": tool("bounds"),
        "Has `enum` and `const` with no `type`": tool("choices"),
        "Has an array with no `items`": tool("bare_array"),
        'Has `"type": ["string", "null"]`': tool("nullable"),
        "Has `oneOf` in a parameter": tool("one_of"),
        "Has `anyOf` at the root": tool("root_any_of"),
        "Has a recursive `$ref`": tool("recursive"),
        'Has `"additionalProperties": true`': tool("open_object"),
        "Has a schema of 12 kB": tool("large_schema"),
    },
    "Calls": {
        "Returns a text and other `structuredContent`": call("text_and_structure"),
        "Returns only `structuredContent`": call("structure_only"),
        "Returns a `date-time` with no zone": call("local_time"),
        "Returns an image": call("image"),
        "Returns a sound": call("audio"),
        "Returns a resource link": call("link"),
        "Returns an embedded resource": call("embedded"),
        "Returns 60,000 characters": call("long_result"),
        "Returns an error with `isError`": call("tool_error"),
        "Elicits input": elicitation,
        "Refuses a call that has `_meta` (not legal)": call("no_meta"),
    },
}


def _lines() -> Iterator[str]:
    by_host = committed()
    titles = [
        f"{known_hosts()[name].title} {_record(runs).facts['host_version']}"
        for name, runs in by_host.items()
    ]
    yield _INTRODUCTION
    for section, rows in SECTIONS.items():
        yield f"\n## {section}\n"
        cells = (
            [what, *(_marked(cell(runs)) for runs in by_host.values())]
            for what, cell in rows.items()
        )
        yield from markdown_table(["The server", *titles], cells)
    yield "\n## Records\n"
    yield "`mcpprobe show RECORD-ID` prints one with its traffic.\n"
    targets = sorted({target for runs in by_host.values() for target in runs})
    ids = ([t, *(f"`{_record(runs, t).id}`" for runs in by_host.values())] for t in targets)
    dates = ["Measured on", *(_record(runs).observed_at[:10] for runs in by_host.values())]
    yield from markdown_table(["Run", *titles], [dates, *ids])


def _marked(cell: str) -> str:
    text = markdown_text(cell).replace("\\~", "~")
    return f"**{text}**" if cell.startswith("✗") else text


def _cannot_connect() -> dict[str, list[dict[str, str]]]:
    """By the probe that says why."""
    found: dict[str, list[dict[str, str]]] = {}
    for name, runs in committed().items():
        for record in (run.records[0] for run in runs.values()):
            version, day = record.facts["host_version"], record.observed_at[:10]
            for probe in () if record.facts["connected"] else record.facts["causes"]:
                row = {"client": name, "version": version, "measured": day}
                found.setdefault(probe, []).append(row)
    return found


def _as_mcpprobe(client: Object) -> Object:
    """The same members, so that no server takes mcpprobe for the host."""
    own = {"version": "1", "websiteUrl": "https://example.com/"}
    return {key: own.get(key, "mcpprobe") for key in client}


def _first_requests(run: Run) -> Iterator[Object]:
    """The host's first of each method that opens, lists or calls, in the era that it ended in."""
    is_modern = run.records[0].revision in MODERN
    wanted = {"server/discover" if is_modern else "initialize", "tools/call"}
    wanted |= {f"{kind}/list" for kind in names.LIST_KINDS}
    for exchange in run.exchanges().values():
        if (method := method_of(exchange)) not in wanted:
            continue
        wanted.remove(method)
        sent = json.loads(exchange.request.body.text)
        headers = {name.lower(): value for name, value in exchange.request.headers}
        params = sent.get("params")
        meta = (params or {}).pop("_meta", {})
        for holder, key in ((params or {}, "clientInfo"), (meta, names.CLIENT_INFO)):
            holder.update({key: _as_mcpprobe(holder[key])} if key in holder else {})
        yield {
            "method": method,
            "id": sent["id"],
            "params": None if method == "tools/call" else params,
            "meta": meta,
            "accept": headers["accept"],
            "has_version_header": names.VERSION_HEADER.lower() in headers,
        }


def _recordings() -> Iterator[Object]:
    for name, runs in committed().items():
        for run in (runs["awkward"], runs["modern-only"]):
            if (record := run.records[0]).facts["connected"]:
                requests = list(_first_requests(run))
                declared = requests[0]["meta"].get(names.CLIENT_CAPABILITIES)
                yield {
                    "client": name,
                    "version": record.facts["host_version"],
                    "measured": record.observed_at[:10],
                    "revision": record.revision,
                    "capabilities": declared or requests[0]["params"]["capabilities"],
                    "requests": requests,
                }


def generated() -> dict[Path, str]:
    refusals = json.dumps(_cannot_connect(), indent=1, sort_keys=True)
    recordings = json.dumps(list(_recordings()), indent=1)
    return {
        PROJECT / "docs/host-table.md": "\n".join(_lines()) + "\n",
        PROJECT / "src/mcpprobe/findings/cannot_connect.json": refusals + "\n",
        PROJECT / "src/mcpprobe/probes/steps/host_wording.json": recordings + "\n",
    }


def write() -> None:
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write()
