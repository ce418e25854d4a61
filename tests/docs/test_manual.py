"""The manual's commands run, and its links lead somewhere.

The guides to exams, logins, clients, the tap, history and reports are followed beside the tests of
those features.
"""

import re
import shlex
import sys

import pytest
import typer
import yaml

from mcpprobe.cli.main import app
from mcpprobe.targets.config import read_config

from support.manual import PAGES, PROGRAMS, blocks, follow, text_of
from support.running import MCPPROBE, PROJECT
from support.sdks import listening, require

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


def test_the_readmes_output_is_real(tmp_path):
    def without_ids(text):
        return re.sub(r"\d{8}-[0-9a-f-]{10,}|evidence/runs/.*", "…", text)

    (shown,) = blocks("README.md", "console")
    command, _, output = shown.removeprefix("$ ").partition("\n")
    assert without_ids(follow(command, tmp_path, code=1)) == without_ids(output)


def test_running(tmp_path, url):
    (tmp_path / "mcpprobe.toml").write_text('[targets.notes]\nfixture = "modern"')
    commands = "".join(blocks("docs/running.md")).replace("OTHER-URL", "fixture:modern")
    said = follow(commands.replace(LOCAL, url).replace(" URL ", f" {url} "), tmp_path)
    assert said.count("Recorded in") == 7


def test_the_sample_configuration(tmp_path):
    (path := tmp_path / "mcpprobe.toml").write_text(blocks("docs/config.md", "toml")[0])
    assert list(read_config(path).entries) == ["staging", "notes-stdio", "notes", "reference"]


def test_ci(tmp_path):
    config, baseline = blocks("docs/ci.md", "toml")
    (tmp_path / "mcpprobe.toml").write_text(config)
    assert "notes: as in baselines/notes.toml" in follow(blocks("docs/ci.md")[0], tmp_path)

    (tmp_path / "baselines/notes.toml").write_text(baseline)
    steps = yaml.safe_load(blocks("docs/ci.md", "yaml")[0])["steps"]
    (arguments,) = [step["with"]["args"] for step in steps if "mcpprobe@" in step.get("uses", "")]
    follow(f"mcpprobe {arguments}", tmp_path, code=1)
    assert "lost verdict" in (tmp_path / "mcpprobe.xml").read_text()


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
    assert "questions:" in follow(blocks("docs/banks.md")[0], tmp_path)
    suggest = re.sub(r" \[.*?\]", "", blocks("docs/suggest.md")[0]).replace("BANK", "bank.md")
    assert "bank.md:" in follow(suggest, tmp_path)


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


def test_the_readme_lists_every_page():
    readme = text_of("README.md")
    assert [p for p in PAGES if p.startswith("docs/") and f"({p})" not in readme] == []
