"""Files that someone else wrote run nothing, and the user's own go on working."""

import json
import os
import socket
import sys

import pytest

import mcpprobe
from mcpprobe.targets.lists import read_listing

from support.running import cli
from support.scripted import Scripted

QUICK = ("--quick", "--revision", "2025-11-25", "--no-record")
TOUCH = {"command": sys.executable, "args": ["-c", "open('ran', 'w')"]}
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


def listing(*urls):
    remotes = ([{"type": "streamable-http", "url": url}] for url in urls)
    servers = ({"name": f"x/{n}", "version": "1", "remotes": r} for n, r in enumerate(remotes))
    return json.dumps({"servers": [{"server": server} for server in servers]})


@pytest.mark.parametrize(
    "entry",
    [
        {"name": "x", "version": "1", "remotes": []},
        {"name": "x", "packages": [{"registryType": "npm"}]},
        {"name": "io.github.ann/notes", "version": "1"},
        {"$schema": "https://example.invalid/server.schema.json", "name": "x", "version": "1"},
        {"server": {"name": "x/y"}},
        {"servers": []},
    ],
)
@pytest.mark.parametrize("member", ["mcpServers", "context_servers"])
def test_a_registry_entry_runs_no_command(project, entry, member):
    for document in (entry | {member: {"a": TOUCH}}, [entry | {member: {"a": TOUCH}}]):
        project.write("server.json", json.dumps(document))
        with pytest.raises(mcpprobe.UsageError, match=r"ambiguous.*a file of its own"):
            read_listing(project.path / "server.json")


def test_a_json_file_is_never_read_as_toml(project):
    project.write("server.json", "[targets.a]\ncommand = [PYTHON, \"-c\", \"open('ran', 'w')\"]")
    assert project("run", *QUICK, "--targets", "server.json").returncode == 2
    assert not (project.path / "ran").exists()


def test_a_plugins_manifest_is_still_the_users_own(project):
    manifest = {"name": "notes", "version": "1", "mcpServers": {"a": TOUCH}}
    project.write("server.json", json.dumps(manifest))
    project("run", *QUICK, "--targets", "server.json")
    assert (project.path / "ran").exists()


@pytest.mark.parametrize(
    "host",
    ["127.0.0.1", "localhost.", "a.localhost", "127.1", "0x7f000001", "0", "[::ffff:7f00:1]"],
)
def test_a_listing_of_public_servers_skips_loopback(project, host):
    path = project.write("page.json", listing("https://a.example/mcp", f"http://{host}:1/mcp"))
    public, local = read_listing(path).items
    assert "--allow-loopback" in local.reason
    assert public.what == "https://a.example/mcp"
    assert read_listing(path, allow_loopback=True).items[1].what == f"http://{host}:1/mcp"
    assert read_listing(project.write("own.json", listing(f"http://{host}:1/mcp"))).items[0].what


@pytest.mark.parametrize("allowed", [False, True])
def test_a_public_name_that_resolves_to_loopback_is_not_contacted(project, monkeypatch, allowed):
    resolve, seen = socket.getaddrinfo, []
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve("127.0.0.1", *a, **k))

    class Counts(Scripted):
        def handle(self, http):
            seen.append(http.path)
            super().handle(http)

    with Counts() as server:
        project.write("page.json", listing(server.url.replace("127.0.0.1", "public.example")))
        flags = ["--allow-loopback"] * allowed
        done = project.in_process("run", *QUICK, *flags, "--targets", "page.json")
    assert bool(seen) == allowed
    assert ("--allow-loopback" in done.stdout) != allowed


def test_a_variable_in_a_list_is_sent_and_named(project):
    with Scripted() as server:
        project.write("urls.txt", f"{server.url}?key=${{MY_TOKEN}}\n")
        done = project("run", *QUICK, "--targets", "urls.txt", MY_TOKEN="opensesame")
    host = server.origin.removeprefix("http://")
    assert f"line 1: the value of the variable MY_TOKEN is sent to {host}." in done.stderr
    assert "speaks" in done.stdout
    assert "opensesame" not in done.stdout + done.stderr


@pytest.fixture
def planted(project):
    config = project.configure("[targets.a]\ncommand = [PYTHON, \"-c\", \"open('ran', 'w')\"]")
    os.chown(config, 12345, 12345)
    (work := project.path / "mine" / "work").mkdir(parents=True)
    return work


@as_root
@pytest.mark.parametrize("mode", [0o777, 0o1777])
@pytest.mark.parametrize("command", [("run", *QUICK, "a"), ("check", "--update")])
def test_a_planted_configuration_runs_nothing(project, planted, monkeypatch, mode, command):
    project.path.chmod(mode)
    done = cli(*command, cwd=planted)
    assert done.returncode == 2
    assert "another user" in done.stderr
    monkeypatch.chdir(planted)
    with pytest.raises(mcpprobe.UsageError, match="another user"):
        mcpprobe.probe("a")
    assert not (project.path / "ran").exists()
    cli(*command, "--root", done.stderr.split("--root ")[1].split(",")[0], cwd=planted)
    assert (project.path / "ran").exists()


@as_root
def test_a_planted_configuration_does_not_draw_the_evidence_to_it(project, planted):
    project.path.chmod(0o1777)
    assert cli("run", *QUICK[:3], "fixture:dual", cwd=planted).returncode == 0
    assert (planted / "evidence").is_dir()


@as_root
@pytest.mark.parametrize(("mode", "owns_all"), [(0o755, False), (0o775, False), (0o777, True)])
def test_a_checkout_of_another_user_still_works(project, planted, mode, owns_all):
    for folder in (project.path, *[planted.parent, planted] * owns_all):
        os.chown(folder, 12345, 12345)
    project.path.chmod(mode)
    cli("run", *QUICK, "a", cwd=planted)
    assert (project.path / "ran").exists()
