"""Counts the planted bugs that --explore finds on each official SDK, and its false findings.

Usage: planted_bugs.py [SEED]...
"""

import sys
from pathlib import Path

import mcpprobe

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
PYTHON, NODE = FIXTURES / "python/planted.py", FIXTURES / "typescript/planted.js"
SERVERS = {
    "python-sdk-2": ([sys.executable, PYTHON], "2026-07-28"),
    "python-sdk-1": ([FIXTURES / "python/.venv/python-sdk-1/bin/python", PYTHON], "2025-11-25"),
    "typescript-sdk-2": (["node", NODE, "2"], "2026-07-28"),
    "typescript-sdk-1": (["node", NODE, "1"], "2025-11-25"),
}


def explored(command, revision, seed):
    """The tools, and those that have a finding."""
    report = mcpprobe.probe(
        command, revisions=revision, only="tools.explore-*", explore="*", seed=seed, deadline=900
    )
    tools = report.record("tools.explore-crashes", revision).facts["explored"]
    assert len(tools) == 20, report
    assert all(0 < tool["calls"] <= 25 for tool in tools), report
    return {tool["tool"] for tool in tools}, {f["subjects"][0] for f in report.findings}


if __name__ == "__main__":
    for seed in map(int, sys.argv[1:] or ["0"]):
        for name, (command, revision) in SERVERS.items():
            tools, found = explored(command, revision, seed)
            _, accused = explored([*command, "sound"], revision, seed)
            print(
                f"{name}, seed {seed}: found {len(found)} of {len(tools)}, "
                f"missed {sorted(tools - found)}; without the bugs, accused {sorted(accused)}",
                flush=True,
            )
