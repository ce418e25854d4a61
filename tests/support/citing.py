"""Evidence to cite: real runs of the fixtures, filed again under other names and dates."""

import json
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mcpprobe.evidence.models import ENTRY_MODELS, timestamp
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store import matrix
from mcpprobe.evidence.store.chain import chained
from mcpprobe.exam.banks import read_bank, save
from mcpprobe.exam.check import check_banks
from mcpprobe.exam.citations import editing
from mcpprobe.exam.citations.sources import Sources

from support.running import entries, probe

MODERN, LEGACY = "2026-07-28", "2025-11-25"
UNKNOWN_METHOD = "jsonrpc.unknown-method"
NOW = datetime(2026, 12, 20, 12, tzinfo=UTC)


def recorded(folder, target, *revisions, **options):
    """The file of a new run."""
    return Path(folder) / probe(target, *revisions, root=folder, **options).output.path


def day(days_ago):
    return (NOW - timedelta(days=days_ago)).date().isoformat()


def filed(source, root, name="acme", days_ago=1, server=None, target=None, **changes):
    """Files the run again as one of a local server. `changes` go into each of its records."""
    moment, nonce = timestamp((NOW - timedelta(days=days_ago)).timestamp()), secrets.token_hex(5)
    lines, prev = [], None
    for entry in entries(source):
        if entry["kind"] == "run":
            entry |= {"run": f"{moment[:10].replace('-', '')}-{nonce}", "started_at": moment}
            entry["target"] |= {"name": name, "kind": "local", **(target or {})}
        elif entry["kind"] == "record":
            entry |= {"observed_at": moment, **changes}
            entry["server"] = entry["server"] and (server or entry["server"])
        model = ENTRY_MODELS[entry["kind"]].model_validate(entry)
        line, prev = chained(entry["index"], entry["kind"], prev, model)
        lines.append(line)
    path = root.runs / moment[:10] / f"120000000Z-server-{nonce}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(lines))
    root.prepare()
    matrix.rebuild(root)
    return path


def write_bank(path, *questions):
    """Each question is a stem and its options. A leading `*` marks a key."""
    items = [
        {
            "question": stem,
            "options": [option.removeprefix("*") for option in options],
            "correct": [i for i, option in enumerate(options) if option.startswith("*")],
            "explanation": "See the specification.",
        }
        for stem, *options in questions
    ]
    path.write_text(json.dumps({"questions": items}, indent=2), encoding="utf-8")
    return path


def cite(path, question, probe, revision, root, target=None):
    sources = Sources(root) if isinstance(root, Root) else root
    citation = sources.best(probe, revision, target)
    sources.adopt(citation)
    save(editing.cite(read_bank(path), question, citation, sources)[0])
    return citation


def refresh(path, root, accept=False):
    result = editing.refresh(read_bank(path, allow_empty=True), Sources(root), accept)
    save(result.after)
    return [step.action for step in result.steps]


def check(path, root, **options):
    sources = Sources(root) if isinstance(root, Root) else root
    return check_banks([read_bank(path, allow_empty=True)], sources, now=NOW, **options)


def codes(item):
    return [finding.code for finding in item.findings]


def edit(path, old, new):
    text = path.read_bytes()
    assert old.encode() in text
    path.write_bytes(text.replace(old.encode(), new.encode()))
