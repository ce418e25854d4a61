"""`mcpprobe init`."""

import re
import shutil
import subprocess
import tomllib

import pytest
import yaml

from support.tool_server import ToolServer, tool

TOOLS = (
    tool(
        "search",
        ["query", "limit"],
        annotations={"readOnlyHint": True},
        query={"type": "string", "examples": ['"x"\ncommand = "y"']},
        limit={"type": "integer", "minimum": 5},
    ),
    tool("notes.purge", ["before"], annotations={"destructiveHint": True}, before={"type": "null"}),
    tool("odd\nname"),
)
QUICK = ("--quick", "--revision", "2025-11-25")


@pytest.fixture
def server():
    with ToolServer(tools=TOOLS) as server:
        yield server


def files(project):
    return {p: p.read_bytes() for p in project.path.rglob("*") if p.is_file()}


def test_from_nothing_to_a_guarded_server(project, server):
    project.write(".gitignore", "node_modules")
    done = project.in_process("init", server.url, "--name", "notes", "--revision", "2025-11-25")
    assert (done.returncode, server.calls()) == (0, [])
    ignored = (project.path / ".gitignore").read_text().splitlines()
    assert (ignored[0], ignored[-2:]) == ("node_modules", ["/evidence/", "/matrix/"])
    server.tools = TOOLS[:2]
    done = project.in_process("check")
    assert (done.returncode, server.calls()) == (1, [])
    assert "1 breaking tool change" in done.stdout


def test_every_example_works_once_it_is_uncommented(project, server):
    project.in_process("init", server.url, "--name", "notes", *QUICK)
    path = project.path / "mcpprobe.toml"
    text = re.sub(r"(?m)^# (?=calls\.|\[\[|call =|arguments =|ex\w+ =)", "", path.read_text())
    target = tomllib.loads(text)["targets"]["notes"]
    assert (target["explore"], target["steps"][0]["call"]) == (["search"], "notes.purge")
    path.write_text(text)
    project.in_process("run", "notes", "--full", "--only", "tools.call-result")
    assert server.calls()[:3] == [{"query": '"x"\ncommand = "y"', "limit": 5}, {"before": None}, {}]


@pytest.mark.parametrize(
    "existing", ["mcpprobe.toml", "baselines/notes.toml", ".github/workflows/mcpprobe.yml"]
)
def test_it_overwrites_nothing(project, server, existing):
    project.write(existing, "# mine")
    before = files(project)
    done = project.in_process("init", server.url, "--name", "notes", "--workflow")
    assert (done.returncode, files(project), server.received) == (2, before, [])
    assert existing in done.stderr


def test_a_server_that_does_not_start_leaves_no_configuration(project):
    done = project.in_process("init", "--", "./no-such-program")
    assert done.returncode == 3
    assert not {"mcpprobe.toml", "baselines"} & {path.name for path in project.path.iterdir()}


@pytest.mark.parametrize(
    "words",
    [
        ("http://127.0.0.1:1/mcp", "--header", "Authorization: Bearer sk-0123456789abcdef"),
        ("http://127.0.0.1:1/mcp?api_key=0123456789abcdef",),
        ("--env", "API_KEY=0123456789abcdef", "--", "./server"),
        ("--", "./server", "--token", "0123456789abcdef"),
    ],
)
def test_a_credential_is_never_written(project, words):
    done = project.in_process("init", *words)
    assert (done.returncode, files(project)) == (2, {})
    assert "0123456789" not in done.stderr


def test_the_workflow_hands_on_the_variables(project, server):
    project.write("package.json", "{}")
    flags = ("--workflow", "--header", "X-Key: ${NOTES_KEY}", *QUICK)
    done = project.in_process("init", server.url, *flags, NOTES_KEY="0123456789abcdef")
    assert done.returncode == 0
    assert not [data for data in files(project).values() if b"0123456789abcdef" in data]
    path = project.path / ".github/workflows/mcpprobe.yml"
    steps = yaml.safe_load(path.read_text())["jobs"]["check"]["steps"]
    assert steps[-3]["run"].startswith("npm install")
    assert steps[-2]["env"] == {"NOTES_KEY": "${{ secrets.NOTES_KEY }}"}
    if shutil.which("actionlint"):
        subprocess.run(["actionlint", path], check=True)
