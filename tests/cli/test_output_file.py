"""What `--output` replaces, and what it leaves alone."""

import sys

import pytest

from support.running import cli, in_process

QUICK = ("run", "--quick", "--revision", "2025-11-25")


@pytest.mark.parametrize(
    "command",
    [
        (*QUICK, "--output", "notes.txt", "--", "cat", "notes.txt"),
        (*QUICK, "--output", "link.txt", "--", "cat", "--from=./notes.txt"),
        (*QUICK, "--output", "notes.txt", "--", "sh", "-c", "cat <notes.txt"),
        (*QUICK, "--output", "notes.txt", "configured"),
        (*QUICK, "--output", "notes.txt", "--targets", "mcpprobe.toml"),
        ("check", "--update", "--output", "notes.txt"),
        ("client", "--output", "notes.txt", "--", "cat", "notes.txt", "{url}"),
        ("tap", "--host", "codex", "--output", "notes.txt", "--", "cat", "notes.txt"),
    ],
)
def test_an_input_is_not_replaced(tmp_path, command):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "link.txt").symlink_to("notes.txt")
    (tmp_path / "mcpprobe.toml").write_text('[targets.configured]\ncommand = "cat notes.txt"')
    done = in_process(*command, cwd=tmp_path)
    assert (done.returncode, (tmp_path / "notes.txt").read_text()) == (2, "mine")
    assert "--force" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"),
    [
        *((name, "mine") for name in ("server.py", "index.ts", "ci.yml", ".env", "Dockerfile")),
        *((name, "{}") for name in ("package.json", ".mcp.json", "tsconfig.json")),
        ("README.md", "# Notes"),
        ("serve", "#!/bin/sh"),
        ("hosts.json", '{"mcpServers": {}}'),
    ],
)
def test_source_and_configuration_are_replaced_only_by_force(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert in_process(*QUICK, "--output", name, "fixture:dual", cwd=tmp_path).returncode == 2
    assert (tmp_path / name).read_text() == text
    in_process(*QUICK, "--output", name, "--force", "fixture:dual", cwd=tmp_path)
    assert "fixture:dual" in (tmp_path / name).read_text()


def test_the_servers_own_source_is_not_replaced(tmp_path):
    (tmp_path / "server.py").write_text("pass")
    done = cli("run", "--output", "server.py", "--", sys.executable, "server.py", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "server.py").read_text()) == (2, "pass")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["report.json", "README.md", "status.yml"])
def test_a_script_writes_over_its_last_report(tmp_path, name):
    (tmp_path / "mcpprobe.toml").write_text('[targets.a]\nfixture = "modern"\nquick = true')
    commands = [
        *((*QUICK, "--format", f, "fixture:dual") for f in ("text", "json", "junit", "markdown")),
        (*QUICK[:2], "--targets", "mcpprobe.toml"),
        ("check", "--update"),
        *(("report", "--format", f) for f in ("html", "markdown", "csv", "json", "html")),
    ]
    for command in commands:
        done = in_process(command[0], "--output", name, *command[1:], cwd=tmp_path)
        assert done.returncode == 0, (command, done.stderr)
