"""The published servers under fixtures/published/. They only ever run with no network."""

import json
import os
import sys
import tempfile
import tomllib
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from mcpprobe.evidence.store.runs import Run
from mcpprobe.findings.derive import of_run

from support import hosts
from support.running import MCPPROBE, PROJECT

FOLDER = PROJECT / "fixtures/published"
CONFIG = FOLDER / "mcpprobe.toml"
NAMES = tuple(tomllib.loads(CONFIG.read_text("utf-8"))["targets"])


def missing(name):
    folders = ("node_modules", ".venv", *[".conda"] * (name == "nushell"))
    if not all((FOLDER / folder / ".installed").exists() for folder in folders):
        return f"{name} is not installed. Run `make test-published`."
    return None if hosts.isolation() else "No network namespace can be made."


def require(name):
    if reason := missing(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def check(root, *arguments, **options):
    command = [*MCPPROBE, "check", "--root", root, *arguments]
    return hosts.isolated(command, cwd=FOLDER, **options)


@cache
def checked(name):
    """How `check` went, with the records and the findings of its run."""
    require(name)
    with tempfile.TemporaryDirectory() as root:
        done = check(root, "--record", name)
        paths = list(Path(root).glob("evidence/runs/*/*.jsonl"))
        assert len(paths) == 1, done.stderr
        run = Run.read(paths[0])
        return SimpleNamespace(done=done, records=run.records, findings=of_run(run).findings)


@cache
def in_hosts(name):
    """The record of each host whose impacts are measured."""
    require(name)
    hosts.require()
    only, in_turn = hosts.FOUR, []
    if name == "zeromcp":
        # It serves one connection at a time. Claude Code opens several, and gets no verdict.
        only, in_turn = [host for host in only if host != "claude-code"], ["--jobs=1"]
    runs = hosts.run_pinned(*in_turn, name, only=only, cwd=FOLDER)
    return {host: run["records"][0] for host, run in runs.items()}


def client_failures(name):
    """The steps that failed, for each SDK client."""
    done = hosts.isolated([sys.executable, PROJECT / "scripts/try_published.py", name])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
