"""Each host's configuration file gives the servers that the host itself would start or call."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from mcpprobe import system
from mcpprobe.runner.jobs import plan_of
from mcpprobe.runner.sweep import Shard, jobs_of
from mcpprobe.targets.lists import read_listing, variables_sent

from support.running import MCPPROBE, SHARED, needs_shared
from support.sdks import listening

URL, TOKEN = "https://a.example/mcp", "marker-0123456789"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", TOKEN)
    monkeypatch.delenv("UNSET", raising=False)


def read(project, name, content):
    """The plans and the skipped entries, by name."""
    text = content if isinstance(content, str) else json.dumps(content)
    jobs, skipped = jobs_of(read_listing(project.write(name, text)), {}, Shard())
    return {job.name: plan_of(job) for job in jobs}, {item.label: item for item in skipped}


def faulty(skipped):
    return {label: item.faulty for label, item in skipped.items()}


@pytest.mark.parametrize("name", [".codex/config.toml", "copied.txt"])
def test_codex(project, name):
    text = f"""model = "any"
    [mcp_servers.local]
    command = "node"
    args = ["s.js", "${{NOTES_TOKEN}}"]
    env = {{ A = "$NOTES_TOKEN", B = "${{NOTES_TOKEN}}" }}
    startup_timeout_sec = 120
    [mcp_servers."my remote"]
    url = "{URL}"
    bearer_token_env_var = "NOTES_TOKEN"
    http_headers = {{ X-Region = "eu", X-Key = "fallback" }}
    env_http_headers = {{ X-Key = "NOTES_TOKEN", X-Optional = "UNSET" }}
    headers = {{ X-Ignored = "by Codex" }}
    [mcp_servers]
    off = {{ command = "x", enabled = false }}
    unset = {{ url = "{URL}", bearer_token_env_var = "UNSET" }}
    pasted = {{ url = "{URL}", bearer_token_env_var = "sk_live_abc123" }}
    unfilled = {{ url = "{URL}", http_headers = {{ X-Key = "${{NOTES_TOKEN}}" }} }}
    """
    plans, skipped = read(project, name, text)
    local = plans["local"]
    assert local.target.command == ("node", "s.js", "${NOTES_TOKEN}")
    assert local.env == {"A": "$NOTES_TOKEN", "B": "${NOTES_TOKEN}"}
    assert (local.options.start_timeout, local.options.cwd) == (120, project.path)
    assert plans["my remote"].credentials.headers == {
        "X-Region": "eu",
        "X-Key": TOKEN,
        "Authorization": f"Bearer {TOKEN}",
    }
    assert faulty(skipped) == {"off": False, "unset": True, "pasted": True, "unfilled": True}
    assert "UNSET, which is not set" in skipped["unset"].reason
    assert "abc123" not in skipped["pasted"].reason
    told = variables_sent(read_listing(project.path / name).items[1:2])
    assert list(told) == ["my remote: the value of the variable NOTES_TOKEN is sent to a.example."]


def test_opencode(project):
    project.write("key.txt", "from-a-file\n")
    servers = {
        "local": {
            "type": "local",
            "command": ["node", "s.js", "{env:NOTES_TOKEN}"],
            "environment": {"A": "{env:NOTES_TOKEN}", "B": "{file:key.txt}", "C": "${HOME}"},
        },
        "spaced": {"type": "local", "command": ["/opt/my server"]},
        "remote": {"type": "remote", "url": URL, "headers": {"X-Key": "k {env:NOTES_TOKEN}"}},
        "filed": {"type": "remote", "url": URL + "/{file:key.txt}"},
        "off": {"type": "remote", "url": URL, "enabled": False},
        "company": {"enabled": True},
    }
    plans, skipped = read(project, "opencode.jsonc", {"$schema": "x", "mcp": servers})
    assert plans["local"].target.command == ("node", "s.js", TOKEN)
    assert TOKEN not in plans["local"].target.address
    assert plans["local"].env == {"A": TOKEN, "B": "from-a-file", "C": "${HOME}"}
    assert plans["spaced"].target.command == ("/opt/my server",)
    assert plans["remote"].credentials.headers == {"X-Key": f"k {TOKEN}"}
    assert faulty(skipped) == {"filed": True, "off": False, "company": False}


@pytest.mark.parametrize("name", ["ext/gemini-extension.json", "ext/.gemini/settings.json"])
def test_gemini_cli(project, name):
    headers = {"Authorization": "Bearer $NOTES_TOKEN", "Content-Type": "application/json"}
    servers = {
        "local": {
            "command": "node",
            "args": ["${extensionPath}${/}s.js", "--key=$NOTES_TOKEN"],
            "env": {"A": "$NOTES_TOKEN", "B": "db://u:$NOTES_TOKEN@h", "C": "pa$UNSET$5"},
        },
        "remote": {"httpUrl": URL, "url": URL + "/sse", "headers": headers},
        "unset": {"url": URL, "headers": {"X-Key": "$UNSET"}},
        "left out": {"url": URL},
    }
    plans, skipped = read(project, name, {"mcpServers": servers, "mcp": {"excluded": ["left out"]}})
    script = (project.path / name).with_name("s.js")
    assert plans["local"].target.command == ("node", str(script), f"--key={TOKEN}")
    assert plans["local"].env == {"A": TOKEN, "B": f"db://u:{TOKEN}@h", "C": "pa$UNSET$5"}
    assert plans["remote"].target.url == URL
    assert plans["remote"].credentials.headers == {"Authorization": f"Bearer {TOKEN}"}
    assert faulty(skipped) == {"unset": True, "left out": False}


@pytest.mark.parametrize(
    ("name", "passed"),
    [("settings.json", TOKEN), (".mcp.json", "$NOTES_TOKEN"), (".cursor/mcp.json", "$NOTES_TOKEN")],
)
def test_a_bare_variable_is_filled_in_unless_the_files_host_would_not(project, name, passed):
    env = {"A": "$NOTES_TOKEN", "B": "pa$NOTES_TOKEN", "C": "$UNSET"}
    plans, _ = read(project, name, {"mcpServers": {"a": {"command": "node", "env": env}}})
    assert plans["a"].env == env | {"A": passed}


def test_a_plugins_bare_file(project):
    servers = {
        "$schema": "x",
        "server": {"command": "${CLAUDE_PLUGIN_ROOT}/run", "args": ["${CLAUDE_PROJECT_DIR:-.}"]},
        "remote": {"type": "http", "url": URL, "headers": {"X-Key": "${NOTES_TOKEN}"}},
        "asks": {"url": URL, "headers": {"X-Key": "${user_config.key}"}},
    }
    plans, skipped = read(project, ".mcp.json", servers)
    assert plans["server"].target.command == (f"{project.path}/run", str(project.path))
    assert plans["remote"].credentials.headers == {"X-Key": TOKEN}
    assert "would prompt" in skipped["asks"].reason


def test_zed(project):
    servers = {
        "new": {"source": "custom", "command": "node", "args": ["s.js"], "env": {"A": "1"}},
        "old": {"command": {"path": "node", "args": ["s.js"], "env": {"A": "1"}}, "settings": {}},
        "extension": {"source": "extension", "enabled": True, "settings": {"token": "x"}},
        "unmarked": {"settings": {}},
    }
    plans, skipped = read(project, ".zed/settings.json", {"context_servers": servers})
    assert [(p.target.command, p.env) for p in plans.values()] == [
        (("node", "s.js"), {"A": "1"})
    ] * 2
    assert faulty(skipped) == {"extension": False, "unmarked": False}


@pytest.mark.parametrize(
    "shape", ['{"settings": {"mcp": %s}}', '{"customizations": {"vscode": {"mcp": %s}}}']
)
def test_a_vs_code_workspace_or_dev_container(project, shape):
    assert list(
        read(project, "a.json", shape % json.dumps({"servers": {"a": {"url": URL}}}))[0]
    ) == ["a"]


@needs_shared
@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the files name the command mcpprobe")
def test_the_reported_files_are_swept(project):
    path = str(Path(sys.executable).parent)
    assert shutil.which("mcpprobe", path=path)
    with listening([*MCPPROBE, "serve", "fixture:dual"]) as url:
        for case in (SHARED / "cases/configs").iterdir():
            project.write(case.name, case.read_text().replace("http://127.0.0.1:8000/mcp", url))
            flags = "--quick", "--no-record", "--revision", "2026-07-28"
            done = project("run", "--targets", case.name, *flags, PATH=path)
            assert (done.returncode, "Skipped" in done.stderr) == (0, False), done.stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r"python src\server.py", ["python", r"src\server.py"]),
        (r'"C:\Program Files\node.exe" a\ b', [r"C:\Program Files\node.exe", "a\\", "b"]),
        (r'run --dir="C:\my notes\" ""', ["run", "--dir=C:\\my notes\\", ""]),
        (r"C:\O'Brien\s.exe 'say " + '"a b"\' #1', [r"C:\O'Brien\s.exe", 'say "a b"', "#1"]),
    ],
)
def test_a_command_is_split_as_on_windows(line, words):
    assert system.split_windows_command(line) == words
    with pytest.raises(ValueError, match="closing"):
        system.split_windows_command(line + ' "open')


def test_on_windows_a_program_is_looked_for_in_the_targets_folder_and_path(project):
    files = ("tools/npx", "tools/npx.cmd", "tools/own.exe", "app/own.bat", "app/bin/s.v1.exe")
    paths = {name: str(project.write(name, "")) for name in files}
    env = {"PATH": "ours", "Path": f'missing;"{project.path / "tools"}"'}
    for program, found in [
        ("npx", paths["tools/npx.cmd"]),
        ("own", paths["app/own.bat"]),
        ("own.exe", paths["tools/own.exe"]),
        ("bin/s.v1", paths["app/bin/s.v1.exe"]),
        ("./npx", "./npx"),
    ]:
        assert system.windows_executable(program, project.path / "app", env) == found
