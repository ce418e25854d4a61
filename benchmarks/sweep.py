"""Time and memory of a quick sweep of 1,000 and of 10,000 loopback targets, with recording on.

    python benchmarks/sweep.py [SMALL LARGE]

The targets are URLs of two reference servers, in a listing of the shape that the registry gives.
"""

import json
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from measuring import MCPPROBE, Targets, measured

from support.sdks import listening

HOSTS = 2


def listing(urls, size):
    def server(number):
        return {
            "name": f"example.benchmark/server-{number}",
            "version": "1.0.0",
            "description": "A description about as long as those that the registry holds. " * 2,
            "repository": {"url": f"https://code.example/server-{number}", "source": "git"},
            "remotes": [{"type": "streamable-http", "url": f"{urls[number % HOSTS]}?n={number}"}],
        }

    official = {"status": "active", "publishedAt": "2026-01-01T00:00:00Z", "isLatest": True}
    meta = {"io.modelcontextprotocol.registry/official": official}
    return {"servers": [{"server": server(number), "_meta": meta} for number in range(size)]}


def sweep(urls, size):
    with tempfile.TemporaryDirectory() as root:
        Path(root, "listing.json").write_text(json.dumps(listing(urls, size)))
        cost = measured(
            [*MCPPROBE, "run", "--targets", "listing.json", "--revision", "2026-07-28"], root
        )
        runs = len(list(Path(root).glob("evidence/runs/*/*.jsonl")))
        if cost.code or runs != size or measured([*MCPPROBE, "verify"], root).code:
            sys.exit(f"{runs} of {size} runs, exit {cost.code}:\n{cost.output[-2000:]}")
    print(
        f"{size:,} targets: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s CPU, {cost.mib:.0f} MiB"
    )
    return cost


def main(small=1000, large=10_000):
    with ExitStack() as stack:
        serve = [*MCPPROBE, "serve", "fixture:modern"]
        urls = [stack.enter_context(listening(serve)) for _ in range(HOSTS)]
        few, many = sweep(urls, small), sweep(urls, large)
    targets = Targets()
    each = (many.seconds / large) / (few.seconds / small)
    targets.at_most("time a target, large over small", each, 1.25)
    targets.at_most("minutes for 10,000", many.seconds / large * 10_000 / 60, 5)
    targets.at_most("peak MiB", many.mib, 200)
    targets.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
