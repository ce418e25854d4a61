"""What `mcpprobe hosts` adds to a host's own time. It needs the hosts of `make test-hosts`.

Each host is started through a shell that notes when it began and ended. The rest of the command's
time is mcpprobe's: loading, setting up, judging and recording.
"""

import shlex
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import MCPPROBE, Targets, measured

from support import hosts
from support.sdks import ADD, SDKS, started

ROUNDS = 5
LIMIT = 2


def overhead(name, where):
    """mcpprobe's seconds, and the host's."""
    with tempfile.TemporaryDirectory() as folder:
        clock, program = Path(folder, "clock"), Path(folder, "host")
        note = f"date +%s.%N >> {shlex.quote(str(clock))}"
        real = shlex.quote(str(hosts.PROGRAMS[name]))
        program.write_text(f'#!/bin/sh\n{note}\n{real} "$@"\ncode=$?\n{note}\nexit $code\n')
        program.chmod(0o755)
        cost = measured(
            [*MCPPROBE, "hosts", f"--host={name}={program}", "--call", ADD, *where], folder
        )
        if cost.code:  # a failure would look like a fast run
            sys.exit(cost.output)
        times = list(map(float, clock.read_text().split()))
    own = sum(end - start for start, end in zip(times[::2], times[1::2], strict=True))
    return cost.seconds - own, own


def main():
    targets = Targets()
    for transport in ("http", "stdio"):
        with started(SDKS["python-sdk-2"], transport) as target:
            where = ["--", *target] if transport == "stdio" else [target]
            for name in hosts.PROGRAMS:
                rounds = [overhead(name, where) for _ in range(ROUNDS)]
                ours, theirs = map(statistics.median, zip(*rounds, strict=True))
                what = f"{name} on {transport}, seconds added"
                targets.at_most(what, ours, LIMIT, f"to its own {theirs:.1f}")
    targets.finish()


if __name__ == "__main__":
    if sys.argv[1:] == ["--isolated"]:
        main()
    again = [sys.executable, Path(__file__).absolute(), "--isolated"]
    sys.exit(hosts.missing() or hosts.isolated(again, capture_output=False).returncode)
