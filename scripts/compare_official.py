"""Runs the official conformance suite and mcpprobe against the fixtures and their faults.

A fault's row gives the suite's checks that fail with it and not without it, beside the level of
mcpprobe's gravest violation. It exits 1 if the suite fails a fault in which mcpprobe finds nothing,
unless docs/official-suite.md has settled it.
Everything runs on Linux in a network namespace that has only loopback.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from mcpprobe.probes.catalogue import server_probes
from mcpprobe.reference.faults import all_faults
from mcpprobe.reference.fixtures import PROFILES
from mcpprobe.reference.protocol import MODERN_REVISIONS

VERSION = "0.2.0-alpha.12"
MCPPROBE = [sys.executable, "-m", "mcpprobe"]

_PAGE = Path(__file__).parents[1] / "docs/official-suite.md"
_ISOLATED = "MCPPROBE_ISOLATED"
# Faults that the suite fails though they break no rule. The page says why.
_SETTLED = (
    "interop.tool-name*",
    "deployment.rate-limit",
    "deployment.start-up",
    "deployment.stream-buffering",
    "tasks.ext.advertised",
)
_LEVELS = ("MUST", "SHOULD")


@contextmanager
def serving(fixture: str) -> Iterator[str]:
    command = [*MCPPROBE, "serve", f"fixture:{fixture}", "--port", "8000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout and server.stdout.readline(), f"{fixture} was not served"
            yield "http://127.0.0.1:8000/mcp"
        finally:
            server.terminate()


@cache
def suite_failures(node: str, suite: Path, fixture: str, revision: str) -> dict[str, str]:
    """The message of each failed check, by scenario and check."""
    with TemporaryDirectory() as home, serving(fixture) as url:
        # A version would leave out the extensions, and the fixtures for those speak only one.
        chosen = (
            [] if fixture.startswith(("skills", "modern-tasks")) else ["--spec-version", revision]
        )
        command = [node, str(suite / "dist/index.js"), "server", "--url", url, "--suite", "all"]
        done = subprocess.run(
            [*command, *chosen, "--output-dir", home],
            cwd=home,
            env={"HOME": home},
            capture_output=True,
        )
        if not (reports := sorted(Path(home).glob("*/checks.json"))):
            raise SystemExit(f"The suite wrote no results:\n{done.stderr.decode()[-500:]}")
        failed = {}
        for report in reports:  # each in a folder named server-SCENARIO-TIME
            scenario = report.parent.name.removeprefix("server-").rsplit("-", 6)[0]
            for check in json.loads(report.read_bytes()):
                if check["status"] == "FAILURE":
                    failed[f"{scenario}/{check['id']}"] = check.get("errorMessage", "")
        return failed


def unmapped(node: str, suite: Path) -> list[str]:
    with TemporaryDirectory() as home:
        command = [node, str(suite / "dist/index.js"), "list"]
        done = subprocess.run(command, env={"HOME": home}, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit("The suite does not start. Give Node.js 22 or later with --node.")
    page = _PAGE.read_text("utf-8")
    return [name for name in re.findall(r"(?m)^  - (\S+)", done.stdout) if f"`{name}`" not in page]


def our_verdict(fixture: str, revision: str) -> str:
    command = [*MCPPROBE, "run", "--no-record", "--format", "json", "--revision", revision]
    done = subprocess.run([*command, f"fixture:{fixture}"], capture_output=True)
    levels = {record["violation"] for record in json.loads(done.stdout)["records"]}
    return next((level for level in _LEVELS if level in levels), "none")


def cases(globs: list[str], below_must: bool) -> Iterator[tuple[str, str, str]]:
    """The suite speaks Streamable HTTP from 2025-06-18, and has no token for a server.

    Faults in which mcpprobe finds no violation come first.
    """
    for id_, probe in sorted(server_probes().items(), key=lambda pair: pair[1].level in _LEVELS):
        if id_ not in all_faults() or not any(fnmatchcase(id_, glob) for glob in globs):
            continue
        profile = PROFILES[all_faults()[id_].fixture]
        spoken = (*profile.handshake_revisions, *MODERN_REVISIONS * profile.modern)
        shared = [r for r in probe.revisions if r in spoken and r >= "2025-06-18"]
        # The suite calls only its own tools, and cannot probe a revision that is not spoken.
        is_visible = probe.needs not in ("call", "fixture") and id_ != "revision.supported"
        is_wanted = is_visible and not (below_must and probe.level == "MUST")
        if shared and is_wanted and "http" in probe.transports and not profile.protected:
            yield profile.name, id_, shared[-1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder of the installed package")
    parser.add_argument("faults", nargs="*", default=["*"], metavar="GLOB")
    parser.add_argument("--node", default=shutil.which("node"), help="Node.js 22 or later")
    parser.add_argument(
        "--below-must", action="store_true", help="only SHOULD and MAY probes' faults"
    )
    parser.add_argument("--verbose", action="store_true", help="also what fails without a fault")
    given = parser.parse_intermixed_args()
    suite, manifest = given.suite.resolve(), given.suite / "package.json"
    if not manifest.is_file() or json.loads(manifest.read_bytes())["version"] != VERSION:
        parser.error(f"{given.suite} does not hold @modelcontextprotocol/conformance {VERSION}")
    if not (chosen := list(cases(given.faults, given.below_must))):
        parser.error("no fault that the suite can reach matches")
    if _ISOLATED not in os.environ:
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv]
        return subprocess.run(
            ["unshare", "-rn", *inside], env=os.environ | {_ISOLATED: "1"}
        ).returncode

    if missing := unmapped(given.node, suite):
        raise SystemExit(f"{_PAGE.name} lacks {', '.join(missing)}.")
    for base, revision in dict.fromkeys(
        (b, revision) for b, _, revision in chosen if given.verbose
    ):
        usual = suite_failures(given.node, suite, base, revision)
        print(f"{base}\t{revision}\tno fault\t{len(usual)} checks fail", flush=True)
        for check, message in usual.items():
            print(f"\t{check}\t{' '.join(message.split())[:200]}")
    missed = 0
    for base, fault, revision in chosen:
        usual = suite_failures(given.node, suite, base, revision)
        failed = sorted(
            suite_failures(given.node, suite, f"{base}+{fault}", revision).keys() - usual
        )
        ours = our_verdict(f"{base}+{fault}", revision) if failed else "not run"
        missed += ours == "none" and not any(fnmatchcase(fault, glob) for glob in _SETTLED)
        print(f"{base}+{fault}\t{revision}\t{ours}\t{' '.join(failed) or 'passes'}", flush=True)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
