import re
from pathlib import Path

import pytest

from mcpprobe.errors import UsageError
from mcpprobe.keywords import Keywords
from mcpprobe.runner.jobs import prepare_named
from mcpprobe.targets import config as config_module
from mcpprobe.targets.config import read_config
from mcpprobe.targets.options import Options

from support.running import PROJECT, entries
from support.scripted import Scripted

EVERY_KIND = """
    baselines = "known"

    [defaults]
    revisions = [2025-11-25, "2026-07-28"]
    headers = { X-Team = "core", X-Trace = "on" }
    env = { LEVEL = 3, FAST = true }
    timeout = 30

    [targets.web]
    url = "https://notes.example/mcp"
    headers = ["x-trace: off"]
    calls.add = { a = 2, on = 2026-01-02 }

    [targets.piped]
    command = "node 'my server.js'"
    cwd = "server"
    timeout = 2.5

    [targets."ref.1"]
    fixture = "dual"
    revisions = "2025-06-18"

    [targets.started]
    start = ["serve", "--port", "{port}"]
    url = "http://127.0.0.1:{port}/mcp"
"""


def test_every_kind_of_target_takes_the_defaults_that_fit_it(project):
    config = read_config(project.configure(EVERY_KIND))
    web, piped, reference, started = config.entries.values()
    assert config.baselines == project.path / "known"
    assert web.settings == {
        "name": "web",
        "cwd": project.path,
        "named_revisions": ("2025-11-25", "2026-07-28"),
        "headers": ("X-Team: core", "x-trace: off"),
        "calls": ('add={"a": 2, "on": "2026-01-02"}',),
        "timeout": 30,
    }
    assert piped.what == ("node", "my server.js")
    assert "headers" not in piped.settings
    assert piped.settings["env"] == ("LEVEL=3", "FAST=true")
    assert (piped.settings["cwd"], piped.settings["timeout"]) == (project.path / "server", 2.5)
    assert reference.what == "fixture:dual"
    assert reference.settings["named_revisions"] == ("2025-06-18",)
    assert started.start == ("serve", "--port", "{port}")
    assert {"env", "headers"} <= started.settings.keys()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_saved_on_windows_reads_the_same(project, encoding):
    path = project.configure(EVERY_KIND)
    expected = read_config(path)
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert read_config(path) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[targets.a]\nurl = "x"\nrevision = "2026-07-28"',
            "[targets.a]. Did you mean 'revisions'?",
        ),
        ('[targets.a]\nurl = "x"\nbearer-env = "T"', "Did you mean 'bearer_env'?"),
        ('[targets.a]\nURL = "x"', "Did you mean 'url'?"),
        ('[targets.a]\ncommand = "x"\nargs = ["y"]', "Did you mean 'command'?"),
        ('[targets.a]\nurl = "x"\nzzz = 1', "The keys are url, command"),
        ('[target.a]\nurl = "x"', "unknown key 'target' at the top. Did you mean 'targets'?"),
        ('[defaults]\ntimout = 1\n[targets.a]\nurl = "x"', "[defaults]. Did you mean 'timeout'?"),
        ('url = "x"', "url belongs under [targets.NAME]"),
        ('[defaults]\nurl = "x"', "url belongs to one target"),
        ("", "give each target a table"),
        ('[[targets]]\nurl = "x"', "give each target a table"),
        ('[targets]\na = "http://x"', "[targets.a] must be a table"),
        ('[targets.v1.2]\nurl = "x"', 'quote a name that has a dot: [targets."v1.2"]'),
        ('[targets."../a"]\nurl = "x"', "may hold only letters"),
        ('[targets.a]\nurl = "x"\n[targets.A]\nurl = "x"', "differ only in case"),
        ("[targets.a]\nquick = true", "needs exactly one of"),
        ('[targets.a]\nurl = "x"\ncommand = "y"', "is called start"),
        ('[targets.a]\nstart = "y"', "needs the url to wait for"),
        ('[targets.a]\nurl = "http://localhost:{port}"', "no start command"),
        ('[targets.a]\nurl = "x"\nquick = "yes"', "quick in [targets.a] takes true or false"),
        ('[targets.a]\nurl = "x"\ntimeout = nan', "takes a number of seconds"),
        ('[targets.a]\nurl = "x"\ntimeout = true', "takes a number of seconds"),
        ('[targets.a]\nurl = "x"\nrevisions = [2026-07-29]', "only the tracked revisions"),
        ('[targets.a]\nurl = "x"\nheaders = { A = [1] }', "a table of names and texts"),
        ('[targets.a]\nurl = "x"\ntransport = ["ws"]', '"auto", "http"'),
        ('[targets.a]\ncommand = "node \'x"', "quotes are closed"),
        ("[targets.a]\nurl = http://x", "is not valid TOML: Invalid value (at line 2"),
    ],
)
def test_a_mistake_is_named(project, text, message):
    with pytest.raises(UsageError, match=re.escape(message)) as caught:
        read_config(project.configure(text))
    assert "mcpprobe.toml" in str(caught.value)


def test_flags_outrank_the_file_and_headers_merge_by_name(project):
    config = read_config(project.configure(EVERY_KIND))
    job = prepare_named(config, "web", {"timeout": 10, "headers": ("X-TEAM: other",)})
    assert job.options.timeout == 10
    assert job.options.headers == ("x-trace: off", "X-TEAM: other")


def test_a_missing_variable_stops_only_the_target_that_needs_it(project):
    text = '[targets.a]\nfixture = "dual"\n[targets.b]\ncommand = ["x", "${NOT_SET_ANYWHERE}"]'
    config = read_config(project.configure(text))
    assert prepare_named(config, "a", {}).name == "a"
    with pytest.raises(UsageError, match=r"\[targets.b\].*NOT_SET_ANYWHERE, which is not set"):
        prepare_named(config, "b", {})


def test_run_takes_a_name_from_a_folder_below_with_its_credentials(project):
    class Keyed(Scripted):
        def handle(self, http):
            if http.headers.get("Authorization") != "Bearer s3cret-value-1":
                return http.reply(401)
            return super().handle(http)

    with Keyed() as server:
        project.configure(f'[targets.notes]\nurl = "{server.url}"\nbearer_env = "NOTES"\nslow = 77')
        (project.path / "below").mkdir()
        below = type(project)(project.path / "below")
        code, (output,) = below.json("run", "notes", "--quick", "--slow", 5, NOTES="s3cret-value-1")
    assert code == 0
    assert (output["target"]["name"], output["target"]["auth"]) == ("notes", "bearer")
    (run,) = project.runs()
    assert entries(run)[0]["options"]["slow"] == 5
    assert "s3cret" not in run.read_text()


def test_run_suggests_a_name_and_still_advises_on_a_url(project):
    project.configure('[targets.notes]\nfixture = "dual"')
    assert "Did you mean 'notes'?" in project("run", "note").stderr
    assert "Did you mean http://localhost:9/mcp?" in project("run", "localhost:9/mcp").stderr


def test_the_file_the_api_and_the_manual_have_every_option():
    internal = {"slots", "literal", "off_loopback", "named_revisions"}
    options = Options.__dataclass_fields__.keys() - internal | {"revisions"}
    kinds = {"url", "command", "fixture", "client", "start", "hosts"}
    assert config_module._READERS.keys() == options | kinds
    assert Keywords.__annotations__.keys() == options
    manual = Path(PROJECT, "docs/config.md").read_text()
    assert [key for key in options | kinds if f"`{key}`" not in manual] == []


def test_a_client_takes_only_what_applies_to_one(project):
    text = (
        '[defaults]\nskip = "tasks.*"\nslow = 9\ntimeout = 7\n[targets.a]\nclient = "app {url}"\n'
    )
    job = prepare_named(read_config(project.configure(text)), "a", {})
    assert (job.options.skip, job.options.timeout) == ((), 7)
    with pytest.raises(UsageError, match="bearer_env applies to a server"):
        prepare_named(read_config(project.configure(text + 'bearer_env = "T"')), "a", {})
