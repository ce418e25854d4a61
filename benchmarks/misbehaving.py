"""Peak memory and time of `mcpprobe run` against each misbehaving server.

    python benchmarks/misbehaving.py [NAME ...]

It needs Linux, and exits with 1 when a run passes 250 MiB, leaves a process behind, or fails
`mcpprobe verify`.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import misbehaving as bad
from support.scripted import AnyVersion

MOST_MIB = 250
HTTP, STDIO, BOTH = ["http"], ["stdio"], ["http", "stdio"]
CASES = {
    AnyVersion: BOTH,
    bad.EndlessBody: BOTH,
    bad.LargestMessage: BOTH,
    bad.LargeWithEmoji: BOTH,
    bad.CompressionBomb: HTTP,
    bad.DrippingComments: HTTP,
    bad.FloodOfComments: HTTP,
    bad.HugeEventIds: HTTP,
    bad.FloodOfRequests: BOTH,
    bad.DeepNesting: BOTH,
    bad.TinyValues: BOTH,
    bad.MostValues: BOTH,
    bad.LongNumber: BOTH,
    bad.NotANumber: BOTH,
    bad.LoneSurrogate: BOTH,
    bad.LoopingCursor: BOTH,
    bad.EndlessPages: BOTH,
    bad.CatastrophicPattern: BOTH,
    bad.RemoteReference: BOTH,
    bad.FloodOnStderr: STDIO,
    bad.IgnoresSigterm: STDIO,
    bad.DiesMidway: BOTH,
    bad.HangsMidway: BOTH,
    bad.OnlyGreets: BOTH,
}

# The command, reporting its own peak as it exits. Its parent's and children's are left out.
MEASURED = """
import pathlib, re, sys
from mcpprobe.__main__ import main

path = pathlib.Path(sys.argv.pop(1))
try:
    main()
finally:
    status = pathlib.Path("/proc/self/status").read_text()
    path.write_text(re.search(r"VmHWM:\\s*(\\d+)", status)[1])
"""


def measure(script, transport):
    """Prints one row, and says whether it is within bounds."""
    with (
        tempfile.TemporaryDirectory() as root,
        AnyVersion() as elsewhere,
        bad.serving(script, transport, reference=elsewhere.url) as server,
    ):
        peak = Path(root, "peak")
        call = ["--call", "echo={}"] * issubclass(script, bad.Structured)
        target = ["--", *server.target] if transport == "stdio" else [server.target]
        began = time.monotonic()
        code = quietly(root, "-c", MEASURED, peak, "run", *call, *target)
        seconds, mib = time.monotonic() - began, int(peak.read_text()) / 1024
        problems = {
            "too much memory": mib > MOST_MIB,
            "a process is left": transport == "stdio" and server.survivors(),
            "verify fails": quietly(root, "-m", "mcpprobe", "verify"),
        }
    found = ", ".join(name for name, holds in problems.items() if holds)
    print(f"{script.__name__:20} {transport:9} {mib:8.0f} {seconds:7.1f} {code:4} {found}".rstrip())
    return not found


def quietly(folder, *arguments):
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True).returncode


def main(names):
    chosen = [script for script in CASES if not names or script.__name__ in names]
    if len(chosen) < len(set(names)):
        sys.exit(f"Choose from: {', '.join(script.__name__ for script in CASES)}")
    print(f"{'server':20} transport peak MiB seconds exit")
    outcomes = [measure(script, transport) for script in chosen for transport in CASES[script]]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main(sys.argv[1:])
