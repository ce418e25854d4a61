"""The published servers under fixtures/published/. They only ever run with no network."""

import json
import os
import sys
import tempfile
import tomllib
from functools import cache
from types import SimpleNamespace

import pytest

from support import hosts
from support.running import MCPPROBE, PROJECT

FOLDER = PROJECT / "fixtures/published"
CONFIG = FOLDER / "mcpprobe.toml"
NAMES = tuple(tomllib.loads(CONFIG.read_text("utf-8"))["targets"])


def require(name):
    folders = ("node_modules", ".venv", *[".conda"] * (name == "nushell"))
    reason = None if hosts.isolation() else "No network namespace can be made."
    if not all((FOLDER / folder / ".installed").exists() for folder in folders):
        reason = f"{name} is not installed. Run `make test-published`."
    if reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def mcpprobe(*arguments):
    """In the servers' folder, where it finds their configuration."""
    return hosts.isolated(["env", "-C", FOLDER, *MCPPROBE, *arguments])


@cache
def probed(name):
    require(name)
    done = mcpprobe("run", "--no-record", "--fail-on", "breaks", "--format", "findings", name)
    assert done.returncode in (0, 1), done.stderr
    return SimpleNamespace(**json.loads(done.stdout), exit=done.returncode)


def checked(*arguments):
    with tempfile.TemporaryDirectory() as root:
        return mcpprobe("check", "--config", CONFIG, "--root", root, *arguments)


def client_failures(name, lists):
    """The steps that failed, for each SDK client."""
    done = hosts.isolated([sys.executable, PROJECT / "scripts/try_published.py", name, *lists])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
