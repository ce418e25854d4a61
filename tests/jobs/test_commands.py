"""The commands that files give, and the one that repeats a finding."""

import json
import sys

import pytest

from mcpprobe.errors import UsageError
from mcpprobe.runner.jobs import prepare, prepare_named, repeater
from mcpprobe.targets.config import read_config
from mcpprobe.targets.entries import TargetEntry
from mcpprobe.targets.lists import read_listing

from support.running import probe

TELLING = [sys.executable, "-Sc", "import sys; sys.exit(' '.join(sys.argv[:0:-1]))"]
WORDS = json.dumps([*TELLING, "${NOTES}", "${FOLDER}", "said:"])
SERVER = json.dumps({"command": TELLING[0], "args": json.loads(WORDS)[1:]})


@pytest.mark.parametrize(
    "text",
    [
        f"[targets.a]\ncommand = {WORDS}",
        f'[targets.a]\nstart = {WORDS}\nurl = "http://127.0.0.1:{{port}}"',
        f'[targets.a]\nclient = {WORDS[:-1]}, "{{url}}"]',
        f'{{"mcpServers": {{"a": {SERVER}}}}}',
        f'{{"servers": {{"a": {SERVER.replace("${N", "${env:N")}}}}}',
    ],
    ids=["command", "start", "client", "desktop", "editor"],
)
def test_a_variable_in_a_command_reaches_the_process_and_nothing_else(project, text):
    project.write("targets", text)
    arguments = ("run", "--targets", "targets", "--revision", "2025-11-25", "--format", "json")
    done = project(*arguments, NOTES="horse's-battery", FOLDER="/usr/bin/")
    everything = done.stdout + done.stderr + project.runs()[0].read_text()
    assert "said: /usr/bin/ [redacted]" in everything
    assert "battery" not in everything


def test_a_nul_in_a_command_is_bad_usage():
    with pytest.raises(UsageError, match="NUL"):
        prepare(TargetEntry(("a\0b",)), {})


def test_a_whole_command_line_is_split_unless_it_is_a_path(project):
    project.write("my tools/serve", "")
    servers = {"line": {"command": "npx -y 'a b'"}, "path": {"command": "my tools/serve"}}
    listing = read_listing(project.write("mcp.json", json.dumps({"mcpServers": servers})))
    assert [item.what for item in listing.items] == [("npx", "-y", "a b"), ("my tools/serve",)]


def test_the_workspace_of_a_file_above_is_its_own_folder(project):
    project.write("mcp.json", '{"mcpServers": {"a": {"command": "x"}}}')
    (project.path / "below").mkdir()
    (item,) = read_listing(project.path / "below/../mcp.json").items
    assert item.settings["cwd"] == project.path


@pytest.fixture(scope="module")
def called():
    return probe("fixture:dual", "2025-11-25", only=["tools.call-result"])["tools.call-result"]


@pytest.mark.parametrize(
    ("file", "flags", "ending"),
    [
        ("mcpprobe.toml", {}, "a"),
        ("mcpprobe.toml", {"calls": ("add={}",), "quick": False}, "--call 'add={}' --full a"),
        ("mcpprobe.toml", {"headers": ("K: literal",)}, "--header 'K:[redacted]' a"),
        ("mcpprobe.toml", {"vary_arguments": True}, "--call 'now={}' --vary-arguments a"),
        ("ci/mcpprobe.toml", {}, "--root ci a"),
        ("ci/other.toml", {}, "--targets ci/other.toml"),
    ],
)
def test_the_repeating_command_has_what_was_typed_and_finds_the_file(
    project, monkeypatch, called, file, flags, ending
):
    monkeypatch.chdir(project.path)
    text = '[targets.a]\nurl = "http://localhost:1"\ncalls.now = {}\nheaders.Own = "x"'
    job = prepare_named(read_config(project.write(file, text)), "a", flags)
    start = "mcpprobe run --revision 2025-11-25 --only tools.call-result"
    assert repeater(job)(called) == f"{start} {ending}"
