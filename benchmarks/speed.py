"""mcpprobe beside the official conformance suite, and how its cost grows.

    npm install --prefix build/suite @modelcontextprotocol/conformance@0.2.0-alpha.12
    python benchmarks/speed.py build/suite/node_modules/.bin/conformance

The suite needs Node 22 on PATH. Without its path, the comparisons are left out.
"""

import sys
import tempfile
from pathlib import Path

from measuring import MCPPROBE, Targets, measured, median

from support.distant import Distant
from support.running import entries
from support.scripted import AnyVersion
from support.sdks import PROJECT, SDKS, listening, started

ROUNDS = 7
SDK = SDKS["python-sdk-2"]
THREE_TOOLS = PROJECT / "fixtures/python/three_tools.py"
RATIOS = {"2026-07-28": 0.14, "2025-11-25": 0.44}
DELAY = 0.3


def alternating(*commands, rounds=ROUNDS):
    """Each in a new folder, so that mcpprobe records. A first round only warms the caches."""
    costs = [[] for _ in commands]
    for _ in range(rounds + 1):
        for (command, proof), found in zip(commands, costs, strict=True):
            with tempfile.TemporaryDirectory() as folder:
                found.append(cost := measured(command, folder))
            if proof not in cost.output:  # a crash would look like a fast run
                sys.exit(f"{command} did not print {proof!r}:\n{cost.output[-2000:]}")
    return [found[1:] for found in costs]


def run(*arguments):
    return [*MCPPROBE, "run", *arguments], "Recorded in"


def ratio(targets, what, ours, theirs, limit):
    detail = f"{median(ours):.3f} s against {median(theirs):.3f} s"
    targets.at_most(what, median(ours) / median(theirs), limit, detail)


def beside_the_suite(targets, suite):
    with started(SDK, "http") as url:
        for revision, limit in RATIOS.items():
            peer = [suite, "server", "--url", url, "--requirements", revision], "passed"
            ours, theirs = alternating(run("--revision", revision, url), peer)
            ratio(targets, f"{revision}, share of the suite's time", ours, theirs, limit)
            peak, detail = max(c.mib for c in ours), f"the suite takes {median(theirs, 'mib'):.0f}"
            targets.at_most(f"{revision}, peak MiB", peak, 80, detail)
        with Distant(url, DELAY).running() as far:
            for revision in RATIOS:
                peer = [suite, "server", "--url", far, "--requirements", revision], "passed"
                costs = alternating(run("--revision", revision, far), peer, rounds=1)
                ratio(targets, f"{revision} at 300 ms, share of the suite's time", *costs, 0.2)
    helps = ([*MCPPROBE, "--help"], "Usage"), ([*MCPPROBE, "--version"], "mcpprobe")
    *ours, theirs = alternating(*helps, ([suite, "--help"], "Usage"))
    for flag, costs in zip(("--help", "--version"), ours, strict=True):
        ratio(targets, f"{flag}, share of the suite's --help", costs, theirs, 1 / 3)


def many_tools(targets):
    def tools(number):
        def schema(index):
            text = {"type": "string", "description": f"Argument of tool {index}.", "maxLength": 80}
            return {"type": "object", "properties": {"text": text, "limit": {"type": "integer"}}}

        return [
            {"name": f"tool-{index}", "description": "Does a thing.", "inputSchema": schema(index)}
            for index in range(number)
        ]

    with AnyVersion(tools=tools(1000)) as large, AnyVersion(tools=tools(100)) as small:
        ratio(targets, "1,000 tools over 100", *alternating(run(large.url), run(small.url)), 2)


def recorded(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        measured(run(*arguments)[0], folder)
        (path,) = Path(folder).glob("evidence/runs/*/*.jsonl")
        return path.stat().st_size, entries(path)


def round_trips(targets):
    """The extra time under a fixed delay, divided by that delay."""
    with listening([sys.executable, str(THREE_TOOLS), "http"]) as url:
        for what, flags, limit in (("a default run", (), 80), ("--quick", ("--quick",), 12)):
            with Distant(url).running() as near, (network := Distant(url, DELAY)).running() as far:
                quick, slow = map(
                    median, alternating(run(*flags, near), run(*flags, far), rounds=3)
                )
            detail = f"{network.requests // 4} requests, {slow:.1f} s against {quick:.1f} s"
            targets.at_most(f"round trips of {what}", (slow - quick) / DELAY, limit, detail)


def over_stdio(targets):
    command = SDKS["python-sdk-1"].command("stdio")  # it speaks four revisions
    starts = sum(bool(line.get("process")) for line in recorded("--", *command)[1])
    targets.at_most("process starts over stdio", starts, 12)
    one_start = ["sh", "-c", '"$@" </dev/null && echo ended', "sh", *command], "ended"
    costs = alternating(run("--", *command), one_start, rounds=3)
    ratio(targets, "a default stdio run, over one start of the server", *costs, 10)


def evidence_size(targets):
    with started(SDK, "http") as url:
        targets.at_most("MiB of evidence for six revisions", recorded(url)[0] / 2**20, 1.5)


def main(suite=None):
    targets = Targets()
    if suite:
        beside_the_suite(targets, Path(suite).absolute())
    many_tools(targets)
    round_trips(targets)
    over_stdio(targets)
    evidence_size(targets)
    targets.finish()


if __name__ == "__main__":
    main(*sys.argv[1:])
