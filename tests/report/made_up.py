"""Runs with chosen results and dates, and the commands that read them, in this process."""

import json
import secrets

from typer.testing import CliRunner

from mcpprobe.cli.main import app
from mcpprobe.evidence.models import Observation, RunEntry, SealEntry
from mcpprobe.evidence.store import matrix
from mcpprobe.evidence.store.chain import chained
from mcpprobe.evidence.store.runs import Run

OLD, NEW = "2025-11-25", "2026-07-28"
OPENING, UNKNOWN_METHOD, TOOLS = "revision.supported", "jsonrpc.unknown-method", "tools.list-result"
SPOKEN = {OPENING: "SUPPORTED"}
_SCOPES = {"tasks": "extension", "host": "host", "interop": "interop"}


def add_run(
    root, name, day, results, revision=NEW, server="1.0", record=None, header=None, **target
):
    """On that day of December. A result is a status, or one and a violation: "NOT_SUPPORTED MUST".

    `record` goes into each record, and `header` into the first line. Returns the run.
    """
    date, nonce = f"2026-12-{day:02}", secrets.token_hex(5)
    moment = f"{date}T12:00:00.000Z"
    header = RunEntry(
        format=1,
        run=f"{date.replace('-', '')}-{nonce}",
        started_at=moment,
        target={"name": name, "kind": "local", "transport": "http", "auth": "none", **target},
        address=name,
        mcpprobe="0.1.0",
        python="3.11",
        os="Linux",
        **{"options": {}} | (header or {}),
    )
    entries = [("run", header)]
    for probe, result in results.items():
        status, _, violation = result.partition(" ")
        members = {
            **dict.fromkeys(("reason", "spec_url")),
            "probe": probe,
            "probe_version": 1,
            "revision": revision,
            "scope": _SCOPES.get(probe.partition(".")[0], "core"),
            "level": violation or "MAY",
            "status": status,
            "violation": violation or None,
            "observed_at": moment,
            "strength": "measured",
            "expected": f"what {probe} asks",
            "observed": f"seen on day {day}",
            "facts": {},
            "subjects": [],
            "server": {"name": "made-up", "version": server} if probe == OPENING else None,
            "exchanges": [],
        }
        entries.append(("record", Observation(**members | (record or {}))))
    entries.append(
        ("seal", SealEntry(entries=len(entries) + 1, state="complete", sealed_at=moment))
    )

    lines, prev = [], None
    for index, (kind, entry) in enumerate(entries):
        line, prev = chained(index, kind, prev, entry)
        lines.append(line)
    root.prepare()
    if not root.matrix.exists():
        matrix.rebuild(root)
    path = root.runs / date / f"120000000Z-made-up-{nonce}.jsonl"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"".join(lines))
    run = Run.read(path)
    matrix.append(root, run.rows)
    return run


def printed(root, *arguments):
    """The command's output. Its errors are raised."""
    words = [*map(str, arguments), "--root", str(root.path)]
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout_bytes.decode()


def as_json(root, *arguments):
    return json.loads(printed(root, *arguments, "--format", "json"))
