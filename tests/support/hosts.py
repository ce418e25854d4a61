"""The pinned hosts, and the runs that measure them. They only ever run with no network."""

import json
import os
import subprocess
import tempfile
from functools import cache

import pytest

from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.matrix import read_rows
from mcpprobe.evidence.store.runs import Run
from mcpprobe.runner.hosts.known import known_hosts

from support.running import MCPPROBE, PROJECT

FOLDER = PROJECT / "fixtures/hosts"
PROGRAMS = {
    name: FOLDER / "node_modules/.bin" / host.program for name, host in known_hosts().items()
}
FOUR = ("claude-code", "codex", "gemini-cli", "opencode")  # those whose impacts are measured

# The list changes first, so that a host has all the other calls' time to read it again.
_AWKWARD = [
    *("add_tool", "notes.get", "twin.name", "twin_name", "text_and_structure", "structure_only"),
    *("local_time", "image", "audio", "link", "embedded", "long_result", "tool_error", "no_meta"),
    *("elicit", "added_later"),
]
_PLAIN = ["--call", 'plain={"word": "naïve \\"quoted\\""}']
_ADD = ["--call", 'add={"a": 2, "b": 3}']
MEASUREMENTS = {
    "awkward": ["fixture:awkward", *_PLAIN, *(f"--call={tool}={{}}" for tool in _AWKWARD)],
    "many-tools": ["fixture:awkward+many-tools"],
    "untyped-root": ["fixture:awkward+untyped-root"],
    "null-cursor": ["fixture:awkward+null-cursor"],
    "stdio": ["fixture:plain", "--transport", "stdio", *_PLAIN],
    "old-sse": ["fixture:plain", "--transport", "sse", *_PLAIN],
    "modern-only": ["fixture:modern", *_ADD],
    "newest-handshake": ["fixture:dual+interop.older-revision"],
}


@cache
def committed():
    """The newest run in the project's evidence, by host and then by measurement."""
    names = {}
    for name, (target, *flags) in MEASUREMENTS.items():
        names[target, flags[1] if flags[:1] == ["--transport"] else "http"] = name
    root, found = Root(PROJECT), {name: {} for name in PROGRAMS}
    rows = (row for row in read_rows(root) if (row.target.name, row.target.transport) in names)
    runs = [Run.find(root, run_id) for run_id in {row.run for row in rows}]
    for run in sorted(runs, key=lambda run: run.header.started_at):
        target, options = run.header.target, run.header.options
        if options.get("command") == "hosts":
            found[options["host"]][names[target.name, target.transport]] = run
    return found


@cache
def isolation():
    """The words that give a command a network with only loopback, if one can be made."""
    for flags in ("-n", "-rn"):
        words = ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        try:
            if subprocess.run([*words, "true"], capture_output=True).returncode == 0:
                return words
        except FileNotFoundError:
            break
    return None


def missing():
    if not (FOLDER / "node_modules/.installed").exists():
        return "The hosts are not installed. Run `make test-hosts`."
    return None if isolation() else "No network namespace can be made with `unshare` and `ip`."


def require():
    if reason := missing():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def isolated(command, capture_output=True, cwd=PROJECT, **options):
    with tempfile.TemporaryDirectory() as home:
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        env = {**kept, "HOME": home}
        return subprocess.run(
            [*isolation(), *map(str, command)],
            env=env,
            cwd=cwd,
            capture_output=capture_output,
            encoding="utf-8",
            **options,
        )


def run_pinned(*arguments, root=None, only=tuple(PROGRAMS), cwd=PROJECT):
    """Each host's run, as JSON has it."""
    hosts = [f"--host={name}={PROGRAMS[name]}" for name in only]
    where = ["--root", root] if root else ["--no-record"]
    patience = ["--start-timeout", "180", "--timeout", "60", "--deadline", "600"]
    command = [*MCPPROBE, "hosts", "--format=json", *hosts, *where, *patience, *arguments]
    done = isolated(command, cwd=cwd)
    runs = dict(zip(only, map(json.loads, done.stdout.splitlines()), strict=False))
    assert done.returncode in (0, 1), (done.stderr, [run["trouble"] for run in runs.values()])
    assert len(runs) == len(only), done.stderr
    return runs
