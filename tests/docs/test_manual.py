"""The manual's commands run, and its links lead somewhere.

The guides to exams, logins, clients, the tap, history and reports are followed beside the tests of
those features.
"""

import fnmatch
import re
import shlex
import sys
from importlib.metadata import version

import pytest
import typer
import yaml

from mcpprobe.cli.main import app
from mcpprobe.evidence.baseline.verdicts import DifferenceKind
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.targets.config import read_config

from support.manual import PAGES, PROGRAMS, blocks, follow, text_of
from support.running import MCPPROBE, PROJECT
from support.sdks import listening, require
from support.transcripts import replay, without_ids_and_times

pytestmark = pytest.mark.docs

LOCAL = "http://localhost:8000/mcp"


@pytest.fixture(scope="module")
def url():
    with listening([*MCPPROBE, "serve", "fixture:dual"]) as url:
        yield url


def commands_of(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("mcpprobe ")]


def test_the_readmes_commands(tmp_path, url):
    commands = commands_of("".join(blocks("README.md")))
    said = follow("\n".join(commands).replace(LOCAL, url), tmp_path)
    assert said.count("Recorded in") == sum(" run " in command for command in commands) >= 2


def replayed(page, folder):
    """The exit codes of its commands, once the output that it shows is found to be today's."""
    text, exit_codes = replay(page, folder)
    advice = "`make generated` renews the output"
    assert without_ids_and_times(text_of(page)) == without_ids_and_times(text), advice
    return exit_codes


def test_the_readmes_output_is_real(tmp_path):
    assert replayed("README.md", tmp_path) == [1]
    assert "\nBREAKS  tools.input-schema-object" in blocks("README.md", "console")[0]


@pytest.mark.sdk
def test_the_tutorial_finds_each_bug_and_ends_with_a_working_server(tmp_path):
    assert replayed("docs/tutorial.md", tmp_path) == [0, 0, 1, 0, 0, 1]
    shown = blocks("docs/tutorial.md", "console")
    assert [re.findall(r"(?m)^BREAKS  (\S+)", output) for output in shown[:4]] == [
        ["interop.parameter-names"],
        ["interop.output-formats"],
        ["tools.explore-crashes"],
        [],
    ]
    assert "breaking tool change" in shown[-1].lower()
    assert f"pip install mcp=={version('mcp')}\n" in text_of("docs/tutorial.md")


def test_migrating(tmp_path):
    first, both = blocks("docs/migrating.md")
    legacy = {**PROGRAMS, "node": PROGRAMS["node"].replace("dual", "legacy-tasks")}
    assert "First steps" in follow(first, tmp_path, code=1, programs=legacy)
    assert re.search(r"add +ok", follow(both, tmp_path))


def test_troubleshooting(tmp_path, url):
    (tmp_path / ".mcp.json").write_text('{"mcpServers": {"a": {"command": "nodee"}}}')
    plain, configured = blocks("docs/troubleshooting.md")
    plain = plain.replace('TOOL={"its": "arguments"}', 'add={"a": 2, "b": 3}')
    assert re.search(r"add +ok", follow(plain.replace("URL", f"--quick {url}"), tmp_path))
    assert "the command was not found" in follow(configured, tmp_path, code=3)


@pytest.mark.parametrize("page", ["docs/troubleshooting.md", "docs/migrating.md"])
def test_the_probes_that_a_guide_names_exist(page):
    last_cells = re.findall(r"(?m)\| ((?:`[^`]+`(?:, )?)+) \|$", text_of(page))
    globs = re.findall(r"`([^`]+)`", " ".join(last_cells))
    assert globs
    assert [glob for glob in globs if not fnmatch.filter(catalogue(), glob)] == []


def test_running(tmp_path, url):
    (tmp_path / "mcpprobe.toml").write_text('[targets.notes]\nfixture = "modern"')
    commands = "".join(blocks("docs/running.md")).replace("OTHER-URL", "fixture:modern")
    said = follow(commands.replace(LOCAL, url).replace(" URL ", f" {url} "), tmp_path)
    assert said.count("Recorded in") == 6


def test_tools(tmp_path):
    calling, exploring = blocks("docs/tools.md")
    assert re.search(r"add +ok", follow(calling.replace(" -- ", " --quick -- "), tmp_path))
    assert re.search(
        r"echo +\d+ calls",
        follow(exploring.replace("search", "echo").replace("'get_*'", "'ech*'"), tmp_path),
    )


def test_the_sample_configuration(tmp_path):
    (path := tmp_path / "mcpprobe.toml").write_text(blocks("docs/config.md", "toml")[0])
    assert list(read_config(path).entries) == ["staging", "notes-stdio", "notes", "reference"]


def test_ci(tmp_path):
    (baseline,) = blocks("docs/ci.md", "toml")
    commands = blocks("docs/ci.md")[0].replace(" -- node", " --revision 2025-11-25 -- node")
    assert "notes: as in baselines/notes.toml" in follow(commands, tmp_path)

    (tmp_path / "baselines/notes.toml").write_text(baseline)
    steps = yaml.safe_load(blocks("docs/ci.md", "yaml")[0])["steps"]
    (arguments,) = [step["with"]["args"] for step in steps if "mcpprobe@" in step.get("uses", "")]
    follow(f"mcpprobe {arguments}", tmp_path, code=1)
    assert "fixed violation" in (tmp_path / "mcpprobe.xml").read_text()


def test_sweeps(tmp_path, url):
    (tmp_path / "servers.txt").write_text(f"{url}\nfixture:modern\nfixture:dual\n")
    single, _registry, sharded = blocks("docs/sweeps.md")
    assert "3 targets probed" in follow(single, tmp_path)
    assert "6 runs and the matrix are intact" in follow(f"{sharded}mcpprobe verify", tmp_path)


def test_python(tmp_path):
    test, script = blocks("docs/python.md", "python")
    (tmp_path / "test_server.py").write_text(test)
    (tmp_path / "script.py").write_text(script)
    python = shlex.quote(sys.executable)
    assert "1 passed" in follow(f"{python} script.py; {python} -m pytest -q", tmp_path)


def test_drafting_and_suggesting(tmp_path):
    assert "1. headers." in follow(blocks("docs/exam-reference.md")[0], tmp_path)


def test_fixtures(tmp_path):
    conforming, faulty, serve = commands_of(blocks("docs/fixtures.md")[0])
    follow(conforming, tmp_path)
    assert "session.terminated-404 · MUST" in follow(faulty, tmp_path, code=1)
    with listening([*MCPPROBE, *shlex.split(serve.replace("8000", "0"), comments=True)[1:]]) as url:
        assert "HTTP+SSE" in follow(f"mcpprobe run --quick {url.replace('/mcp', '/sse')}", tmp_path)


def test_the_fixtures_page():
    require("typescript-sdk-2")
    programs = {"mcpprobe": PROGRAMS["mcpprobe"]}
    assert "Streamable HTTP" in follow(blocks("fixtures/README.md")[0], PROJECT, programs=programs)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_flag_that_a_page_mentions_exists(page):
    text = text_of(page).replace("\\\n", " ")
    for line in re.findall(r"(?m)(?:^(?:\$ )?|`)mcpprobe ([a-z][^`\n]*)", _code_only(text)):
        words, command = line.partition(" -- ")[0].split(), typer.main.get_command(app)
        while words and hasattr(command, "get_command"):
            command = command.get_command(None, words.pop(0))
            assert command, line
        known = {flag for param in command.params for flag in (*param.opts, *param.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", " ".join(words))) - {"--help"} <= known, line


def _code_only(text):
    """Commands stand in backticks and shell blocks. Prose may begin with the name too."""
    fenced = re.findall(r"(?ms)^```sh\n(.*?)^```$", text)
    return "\n".join([*fenced, *re.findall(r"`mcpprobe [^`\n]+`", text)])


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", text_of(page))):
        name, _, anchor = link.partition("#")
        path = (PROJECT / page).parent / name if name else PROJECT / page
        assert path.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, link


def test_the_index_lists_every_page():
    pages = {page.removeprefix("docs/") for page in PAGES if page.startswith("docs/")}
    assert pages - set(re.findall(r"\]\((.*?)\)", text_of("docs/README.md"))) == {"README.md"}


def test_every_kind_of_difference_is_described():
    assert [kind for kind in DifferenceKind if f"`{kind}`" not in text_of("docs/ci.md")] == []
