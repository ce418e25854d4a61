"""Probes a bare server on each SDK, and writes what marks it and what every server inherits."""

import asyncio
import json
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

PROJECT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(PROJECT / "tests"))

from mcpprobe.findings.attribution import replies_of, ways_of  # noqa: E402
from mcpprobe.findings.derive import evidence_of  # noqa: E402
from mcpprobe.runner.pipeline import run_source  # noqa: E402
from mcpprobe.runner.plan import plan_run  # noqa: E402
from mcpprobe.runner.result import Result  # noqa: E402
from mcpprobe.runner.server.source import ServerSource  # noqa: E402
from mcpprobe.targets.options import Options  # noqa: E402

from support.sdks import SDKS, listening  # noqa: E402

TABLE = PROJECT / "src/mcpprobe/findings/sdks.json"


class Package(NamedTuple):
    name: str
    language: str
    modes: tuple[str, ...] = ("stdio", "http", "stateless")


# By the name of its server under fixtures/, which gives the SDK's version as its own.
PACKAGES = {
    "python-sdk-1": Package("mcp", "Python"),
    "python-sdk-2": Package("mcp", "Python"),
    "fastmcp-4": Package("fastmcp", "Python"),
    "typescript-sdk-1": Package("@modelcontextprotocol/sdk", "TypeScript"),
    "typescript-sdk-2": Package("@modelcontextprotocol/server", "TypeScript", ("stdio", "http")),
}


def probed(name: str, mode: str) -> Result:
    calls = (*SDKS[name].calls, 'echo={"text": "hello"}')
    options = Options(calls=calls, vary_arguments=True, timeout=15, slow=60, deadline=900)
    command = [*SDKS[name].command("stdio")[:-1], mode]
    if mode == "stdio":
        return asyncio.run(run_source(ServerSource(plan_run(command, options)), None))
    with listening(command) as url:
        return asyncio.run(run_source(ServerSource(plan_run(url, options)), None))


def measure(name: str) -> dict[str, Any]:
    package = PACKAGES[name]
    results = {mode: probed(name, mode) for mode in package.modes}
    records = [record for result in results.values() for record in result.output.records]
    if lost := {record.probe for record in records if "lost" in record.facts}:
        sys.exit(f"{name} gave no verdict on {', '.join(sorted(lost))}. Nothing was written.")
    violations: dict[str, set[str]] = {}
    for record in (record for record in records if record.violation):
        violations.setdefault(record.probe, set()).update(ways_of(record))
    return {
        "package": package.name,
        "language": package.language,
        "version": next(record.server.version for record in records if record.server),
        "measured": records[0].observed_at[:10],
        "violations": {probe: sorted(ways) for probe, ways in violations.items()},
        "passes": sorted({r.probe for r in records if r.status.passed} - violations.keys()),
        "servers": {
            mode: {
                "transport": result.output.target.transport,
                "replies": {p: r for p, r in replies_of(evidence_of(result)).items() if r},
            }
            for mode, result in results.items()
        },
    }


def main() -> str | None:
    if missing := [reason for name in PACKAGES if (reason := SDKS[name].missing())]:
        return "\n".join(missing)
    table = {name: measure(name) for name in PACKAGES}
    # Only a probe that some SDK fails can be what a newer version mends.
    failed = {probe for entry in table.values() for probe in entry["violations"]}
    for entry in table.values():
        entry["passes"] = [probe for probe in entry["passes"] if probe in failed]
    text = json.dumps(table, indent=1, sort_keys=True)
    TABLE.write_text(re.sub(r"\n {4,}|\n {3}(?=[]}])", " ", text) + "\n", encoding="utf-8")
    return None


if __name__ == "__main__":
    sys.exit(main())
