"""Running a command as a whole process, and what it cost. It needs Linux."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(PROJECT / "tests"))

MCPPROBE = [sys.executable, "-m", "mcpprobe"]

compileall.compile_dir(PROJECT / "src", quiet=1)  # as installing it does


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    mib: float  # the peak resident size of the process, or of its largest child
    code: int
    output: str


# A child's peak starts from its parent's size, so the parent is a bare interpreter.
_LAUNCHER = """
import os, sys, time
began = time.monotonic()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
seconds, code = time.monotonic() - began, os.waitstatus_to_exitcode(status)
print(f"\\n{seconds} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss / 1024} {code}", end="")
"""


def measured(command, cwd):
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with tempfile.TemporaryFile() as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        launcher = [sys.executable, "-ISc", _LAUNCHER]
        subprocess.run([*launcher, *command], cwd=cwd, env=env, check=True, **streams)
        output.seek(0)
        said, _, figures = output.read().decode(errors="replace").rpartition("\n")
    seconds, cpu_seconds, mib, code = figures.split()
    return Cost(float(seconds), float(cpu_seconds), float(mib), int(code), said)


def median(costs, field="seconds"):
    return statistics.median(getattr(cost, field) for cost in costs)


class Targets:
    """Prints each figure beside its limit. `finish` exits with 1 if any was over."""

    def __init__(self):
        self.missed = False

    def at_most(self, what, figure, limit, detail=""):
        self.missed |= figure > limit
        verdict = "MISSED" if figure > limit else "ok"
        print(f"{what:44} {figure:7.2f}  limit {limit:<5.3g} {verdict:6} {detail}", flush=True)

    def finish(self):
        sys.exit(self.missed)
