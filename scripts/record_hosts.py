"""Measures every pinned host, keeps the runs as evidence, and writes the table of hosts."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import host_table
from record_sdks import PROJECT, RUNS, local_paths

from support import hosts
from support.running import MCPPROBE


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--latest", action="store_true", help="pin each host's newest version first"
    )
    parser.add_argument("--only", action="append", choices=hosts.MEASUREMENTS, help="or every one")
    given = parser.parse_args()
    if given.latest:
        pinned = json.loads((hosts.FOLDER / "package.json").read_bytes())
        packages = [f"{p}@latest" for p in pinned["dependencies"] | pinned["optionalDependencies"]]
        pin = ["npm", "install", "--package-lock-only", "--no-audit", "--no-fund", *packages]
        subprocess.run(pin, cwd=hosts.FOLDER, check=True)
    subprocess.run(["make", "fixtures/hosts/node_modules/.installed"], cwd=PROJECT, check=True)
    if reason := hosts.missing():
        return reason

    # Evidence is never edited, so runs are checked in a scratch root before they join it.
    with tempfile.TemporaryDirectory() as folder:
        for name in given.only or hosts.MEASUREMENTS:
            for host, run in hosts.run_pinned(*hosts.MEASUREMENTS[name], root=folder).items():
                print(f"{name:18}{host:14}{run['records'][0]['status']}", flush=True)
                if run["trouble"]:
                    return f"Nothing was kept: {run['trouble']}"
        for path in Path(folder).glob(f"{RUNS}/*/*.jsonl"):
            if paths := local_paths(path):
                return f"Nothing was kept: {path.name} names {', '.join(paths)}."
        shutil.copytree(Path(folder) / RUNS, PROJECT / RUNS, dirs_exist_ok=True)
    for command in (["matrix", "rebuild"], ["verify"]):
        subprocess.run([*MCPPROBE, *command, "--root", PROJECT], check=True)
    host_table.write()
    return 0


if __name__ == "__main__":
    sys.exit(main())
