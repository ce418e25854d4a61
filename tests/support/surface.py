"""Everything that users' programs may rely on, one line for each thing."""

import inspect
import json
import shutil
import tempfile
from pathlib import Path

import typer

import mcpprobe
from mcpprobe.cli.main import app
from mcpprobe.errors import Exit
from mcpprobe.evidence.baseline.verdicts import DifferenceKind
from mcpprobe.keywords import Keywords
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.pytest_plugin import Prober
from mcpprobe.reference.fixtures import PROFILES
from mcpprobe.spec.revisions import TRACKED
from mcpprobe.spec.terms import Status
from mcpprobe.targets.config import _READERS

from support.protected import BROWSER, oauth_fixture
from support.running import PROJECT, cli

PINNED = PROJECT / "tests/compatibility/surface.txt"
SAMPLE = PROJECT / "tests/compatibility/format-1"

_PROBE = ("jsonrpc.unknown-method", "--revision", "2026-07-28")
_JSON_COMMANDS = {
    "probes": ("ping.*",),
    "show": ("notes", *_PROBE),
    "matrix": (),
    "history": ("notes",),
    "diff": ("notes~1", "notes"),
    "report": (),
    "cite": (*_PROBE, "--target", "notes"),
    "exam check": ("--max-age", "36500", "questions.yaml"),
    "exam suggest": ("questions.yaml",),
    "exam cite": ("--dry-run", "questions.yaml", "ended-session", *_PROBE, "--target", "notes"),
    "exam refresh": ("--dry-run", "questions.yaml"),
    "exam draft": _PROBE,
    "run": ("notes", "--no-record"),
    "check": (),
    "verify": (),
}
# Their keys are data: probe ids, statuses, or what a probe saw.
_MAPS = ("facts", "core", "extension", "host", "counts", "options")


def surface():
    lines = {
        *_commands(typer.main.get_command(app), "mcpprobe"),
        *_python(),
        *_json(),
        *_json_of_a_login(),
        *_stored(),
        *(f"probe {id_}" for id_ in catalogue()),
        *(f"fixture {name}" for name in PROFILES),
        *(f"revision {revision}" for revision in TRACKED),
        *(f"status {status}" for status in Status),
        *(f"difference {kind}" for kind in DifferenceKind),
        *(f"exit {code.value} {code.name}" for code in Exit),
        *(f"config {key}" for key in _READERS),
    }
    return sorted(lines)


def _commands(command, path):
    yield f"command {path}"
    for param in command.params:
        for flag in (f for f in (*param.opts, *param.secondary_opts) if f.startswith("--")):
            yield f"command {path} {flag}"
    if hasattr(command, "list_commands"):
        for name in command.list_commands(None):
            yield from _commands(command.get_command(None, name), f"{path} {name}")


def _python():
    yield from (f"python probe({key}=)" for key in Keywords.__annotations__)
    for name, value in [
        *((n, getattr(mcpprobe, n)) for n in mcpprobe.__all__),
        ("fixture", Prober),
    ]:
        yield from _named(name, value)
        if inspect.isclass(value):
            for member in {**vars(value), **inspect.get_annotations(value)}:
                if not member.startswith("_"):
                    yield from _named(f"{name}.{member}", getattr(value, member, None))


def _named(name, value):
    yield f"python {name}"
    if inspect.isfunction(value):
        for position, param in enumerate(inspect.signature(value).parameters.values()):
            where = (
                position if param.kind is param.POSITIONAL_OR_KEYWORD else param.kind.name.lower()
            )
            default = "" if param.default is param.empty else f"={param.default!r}"
            yield f"python {name}({param.name}{default}) {where}"


def _json():
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SAMPLE, folder, dirs_exist_ok=True)
        config = Path(folder, "mcpprobe.toml")  # so that `check` has a difference to show
        config.write_text(config.read_text().replace('"dual+session.terminated-404"', '"dual"'))
        for command, arguments in _JSON_COMMANDS.items():
            if command == "verify":  # and this a problem
                next(Path(folder).glob("evidence/runs/*/*")).unlink()
            done = cli(*command.split(), *arguments, "--format", "json", cwd=folder)
            yield from _printed(command, done)


def _json_of_a_login():
    with tempfile.TemporaryDirectory() as folder, oauth_fixture() as url:
        env = {"BROWSER": BROWSER, "MCPPROBE_CONFIG_DIR": folder}
        for command in ("login", "logout"):
            yield from _printed(command, cli(command, url, "--format", "json", cwd=folder, env=env))


def _printed(command, done):
    assert done.stdout, done.stderr
    return (f"json {command} {key}" for key in _keys(json.loads(done.stdout), ""))


def _keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}"
            if key not in _MAPS:
                yield from _keys(member, f"{path}.{key}")


def _stored():
    for path in (PROJECT / "docs/schemas").glob("*.json"):
        schema = json.loads(path.read_text())
        for name, shape in {"": schema, **schema.get("$defs", {})}.items():
            for key in shape.get("properties", ()):
                yield f"schema {path.name.partition('.')[0]} {name}.{key}"
