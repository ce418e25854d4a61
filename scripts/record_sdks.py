"""Records a run of each server and client under fixtures/, on each transport, as evidence."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(PROJECT / "tests"))

from support import clients, oidc  # noqa: E402
from support.sdks import ADD, SDKS, started  # noqa: E402

RUNS = "evidence/runs"
MCPPROBE = ["python", "-m", "mcpprobe"]
# Only our fixture can show what an upstream API receives.
NAMES = (*SDKS, oidc.NAME, "fixture:oauth", "clients")


def execute(*command: str | Path, env: Mapping[str, str] | None = None) -> int:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path, **(env or {})}
    return subprocess.run(command, cwd=PROJECT, env=environment).returncode


def record(name: str, root: Path) -> Iterator[int]:
    """The exit code of each run."""
    run = [*MCPPROBE, "run", "--root", root, "--name", name, "--fail-on", "never"]
    run += ["--deadline", "900"]
    if name == "clients":
        yield from (execute(*command) for command in clients.recordings(root))
    elif name == "fixture:oauth":
        yield execute(*run, "--only", "auth.*", name)
    elif name == oidc.NAME:
        with oidc.behind_oidc() as server:
            flags, env = server.credentials()
            yield execute(*run, "--call", ADD, "--vary-arguments", *flags, server.url, env=env)
    else:
        calls = [word for call in SDKS[name].calls for word in ("--call", call)]
        for transport in SDKS[name].transports:
            with started(SDKS[name], transport, relative=True) as target:
                where = ["--", *target] if transport == "stdio" else [target]
                yield execute(*run, *calls, "--vary-arguments", *where)


def local_paths(run: Path) -> list[str]:
    """This machine's folders that the run names, as they are or with the home folder redacted."""
    folders = {PROJECT, Path(sys.prefix), Path(sys.base_prefix) / "lib"}
    home, text = Path.home(), run.read_text(encoding="utf-8")
    names = {f"{folder}/" for folder in folders}
    names |= {f"/{f.relative_to(home)}/" for f in folders if home in f.parents}
    return sorted(name for name in names if name in text)


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; or all")
    parser.add_argument("--root", type=Path, default=PROJECT, help="by default, the project's")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"there is no {unknown[0]!r}; choose from {', '.join(NAMES)}")
    names, root = arguments.names or NAMES, arguments.root.absolute()
    sdks = [SDKS[name] for name in names] if SDKS.keys() >= {*names} else SDKS.values()
    if missing := [reason for sdk in sdks if (reason := sdk.missing())]:
        return "\n".join(missing)

    # Evidence is never edited, so runs are checked in a scratch root before they join it.
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in names:
            if code := max(record(name, scratch)):
                return f"Nothing was kept: a run of {name} ended with exit {code}."
        for run in scratch.glob(f"{RUNS}/*/*.jsonl"):
            if paths := local_paths(run):
                return f"Nothing was kept: {run.name} names {', '.join(paths)}."
        shutil.copytree(scratch / RUNS, root / RUNS, dirs_exist_ok=True)
    rebuilt = execute(*MCPPROBE, "matrix", "rebuild", "--root", root)
    return rebuilt or execute(*MCPPROBE, "verify", "--root", root)


if __name__ == "__main__":
    sys.exit(main())
