"""Running mcpprobe, in this process or as the command."""

import asyncio
import io
import json
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest

from mcpprobe.cli.main import main
from mcpprobe.evidence.root import Root
from mcpprobe.runner.pipeline import run_source
from mcpprobe.runner.plan import plan_run
from mcpprobe.runner.result import exit_code
from mcpprobe.runner.server.source import ServerSource
from mcpprobe.spec.terms import Level, Transport
from mcpprobe.targets.options import Options

PROJECT = Path(__file__).resolve().parents[2]
SHARED = PROJECT.parent / "shared"
FAST = False  # set by --fast
MCPPROBE = [sys.executable, "-m", "mcpprobe"]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference material is absent")


class Probed:
    """A finished run. `probed["jsonrpc.utf8"]` is that probe's only record."""

    def __init__(self, result):
        self.result, self.output, self.records = result, result.output, result.output.records
        self.exit = exit_code([result], [Level.MUST])

    def __getitem__(self, key):
        probe, revision = key if isinstance(key, tuple) else (key, None)
        (record,) = [r for r in self.records if r.probe == probe and revision in (None, r.revision)]
        return record

    def violations(self, level=None):
        return {r.probe for r in self.records if r.violation and level in (None, r.violation)}


async def run_target(plan, root, *more):
    return await run_source(ServerSource(plan), root, *more)


def probe(target, *revisions, root=None, transport=None, **options):
    """Probes a URL, a fixture or a command (a list). Keywords are the fields of `Options`."""
    options = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
    settings = Options(revisions, transport and Transport(transport), **options)
    plan = plan_run(target, settings)
    return Probed(asyncio.run(run_target(plan, root and Root(Path(root)))))


def cli(*arguments, cwd, env=None):
    """Runs the command, and fails the test if it shows a traceback of its own."""
    if FAST:
        return in_process(*arguments, cwd=cwd, env=env)
    done = subprocess.run(
        [*MCPPROBE, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "GITHUB_ACTIONS": "", **(env or {})},
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    if "--debug" not in arguments:
        assert "\nTraceback" not in "\n" + done.stderr
    return done


def in_process(*arguments, cwd, env=None):
    """As `cli`, without the cost of a new interpreter. For commands that need no real streams."""
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for _ in range(2))
    with (
        chdir(cwd),
        mock.patch.dict(os.environ, {"GITHUB_ACTIONS": "", **(env or {})}),
        mock.patch.object(sys, "argv", ["mcpprobe", *map(str, arguments)]),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    printed = (stream.detach().getvalue().decode() for stream in (stdout, stderr))
    return subprocess.CompletedProcess(arguments, int(ending.value.code or 0), *printed)


def entries(run_file):
    return [json.loads(line) for line in Path(run_file).read_bytes().splitlines()]
