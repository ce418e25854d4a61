"""Records a run of each server under fixtures/, on each of its transports, as evidence."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(PROJECT / "tests"))

from support.sdks import SDKS, Sdk, started  # noqa: E402

RUNS = "evidence/runs"


def mcpprobe(*arguments: str | Path) -> int:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    command = [sys.executable, "-m", "mcpprobe", *arguments]
    return subprocess.run(command, cwd=PROJECT, env={**os.environ, "PATH": path}).returncode


def record(sdk: Sdk, transport: str, root: Path) -> int:
    calls = [word for call in sdk.calls for word in ("--call", call)]
    options = ["--root", root, "--name", sdk.name, "--fail-on", "never", "--deadline", "900"]
    options += ["--vary-arguments"]
    with started(sdk, transport, relative=True) as target:
        where = ["--", *target] if transport == "stdio" else [target]
        return mcpprobe("run", *options, *calls, *where)


def local_paths(run: Path) -> list[str]:
    """This machine's folders that the run names, as they are or with the home folder redacted."""
    folders = {PROJECT, Path(sys.prefix), Path(sys.base_prefix) / "lib"}
    home, text = Path.home(), run.read_text(encoding="utf-8")
    names = {f"{folder}/" for folder in folders}
    names |= {f"/{f.relative_to(home)}/" for f in folders if home in f.parents}
    return sorted(name for name in names if name in text)


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SDKS)}; or all")
    parser.add_argument("--root", type=Path, default=PROJECT, help="by default, the project's")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in SDKS]:
        parser.error(f"there is no server {unknown[0]!r}; choose from {', '.join(SDKS)}")
    sdks, root = [SDKS[name] for name in arguments.names or SDKS], arguments.root.absolute()
    if missing := [reason for sdk in sdks if (reason := sdk.missing())]:
        return "\n".join(missing)

    # Evidence is never edited, so runs are checked in a scratch root before they join it.
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for sdk in sdks:
            for transport in sdk.transports:
                if code := record(sdk, transport, scratch):
                    return f"Nothing was kept: {sdk.name} on {transport} ended with exit {code}."
        for run in scratch.glob(f"{RUNS}/*/*.jsonl"):
            if paths := local_paths(run):
                return f"Nothing was kept: {run.name} names {', '.join(paths)}."
        shutil.copytree(scratch / RUNS, root / RUNS, dirs_exist_ok=True)
    return mcpprobe("matrix", "rebuild", "--root", root) or mcpprobe("verify", "--root", root)


if __name__ == "__main__":
    sys.exit(main())
