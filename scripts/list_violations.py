"""Rewrites the tables of docs/sdks.md from the newest committed runs.

Each MUST violation needs a section there, written by someone who has read the specification on it.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

from mcpprobe.evidence.history.changes import newest_rows
from mcpprobe.evidence.models import Record
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.runs import Run
from mcpprobe.report.markdown import markdown_table

PROJECT = Path(__file__).resolve().parents[1]
PAGE = PROJECT / "docs/sdks.md"
SECTION = re.compile(r"(?ms)^(### `([\w.-]+)`\n.*?)^\|.*?(?=\n\n|\n?\Z)")


def tables(root: Root) -> dict[str, str]:
    found: dict[str, dict[tuple[str, str], list[Record]]] = defaultdict(lambda: defaultdict(list))
    for run in (Run.find(root, id_) for id_ in sorted({row.run for row in newest_rows(root)})):
        target = run.header.target
        for record in run.records if run.header.options.get("command") != "hosts" else ():
            if record.violation == "MUST":
                found[record.probe][target.name, target.transport].append(record)
    header = ["Target", "Transport", "Revisions", "Record"]
    return {
        probe: "\n".join(markdown_table(header, (row(*k, targets[k]) for k in sorted(targets))))
        for probe, targets in found.items()
    }


def row(name: str, transport: str, records: list[Record]) -> list[str]:
    records.sort(key=lambda record: record.revision)
    span = " to ".join(dict.fromkeys([records[0].revision, records[-1].revision]))
    return [f"`{name}`", transport, span, f"`{records[-1].id}`"]


def main() -> str | None:
    text, wanted = PAGE.read_text("utf-8"), tables(Root(PROJECT))
    if odd := sorted({probe for _, probe in SECTION.findall(text)} ^ wanted.keys()):
        return f"Add or remove the sections of docs/sdks.md for: {', '.join(odd)}"
    PAGE.write_text(SECTION.sub(lambda match: match[1] + wanted[match[2]], text), "utf-8")
    return None


if __name__ == "__main__":
    sys.exit(main())
