"""JUnit, Markdown, GitHub's annotations and summary, and the composite action."""

import io
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from mcpprobe.cli.common import ResultFormat
from mcpprobe.cli.results import Results
from mcpprobe.evidence.models import Diagnosis
from mcpprobe.report.github import Actions
from mcpprobe.report.markdown import markdown_lines
from mcpprobe.report.run_view import run_view
from mcpprobe.report.terminal import terminal_lines
from mcpprobe.report.text import write_plain
from mcpprobe.report.view import folded
from mcpprobe.runner.server.launch import free_port

from support.running import probe
from support.scripted import Scripted

FAULTY = ("run", "fixture:dual+session.terminated-404", "--only", "session.*", "--no-record")
HOSTILE = "::stop-commands::x\n::error::y ##[error]z <b>&\x00\x1b[31m\ud800 [a](http://b) | *c*"


class Hostile(Scripted):
    tools = ({"name": HOSTILE, "inputSchema": 5},)

    def answer(self, method, params):
        answer = super().answer(method, params)
        if method == "initialize":
            answer["result"]["serverInfo"]["name"] = HOSTILE
        return answer


def junit(done):
    document = ElementTree.fromstring(done.stdout)
    for element in (document, *document):
        cases = list(element.iter("testcase"))
        assert int(element.get("tests")) == len(cases)
        for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            assert int(element.get(name)) == len(list(element.iter(tag)))
    return document


@pytest.mark.parametrize(("fail_on", "tag"), [("must", "failure"), ("never", "skipped")])
def test_junit_fails_what_the_exit_code_fails(project, fail_on, tag):
    done = project(*FAULTY, "--revision", "2025-11-25", "--format", "junit", "--fail-on", fail_on)
    document = junit(done)
    assert int(document.get("failures")) == done.returncode
    finding = document.find(f".//testcase[@name='session.terminated-404']/{tag}")
    assert finding.get("message") == "MUST violation"
    assert "expected: HTTP 404" in finding.text


def test_junit_passes_only_what_was_seen_and_keeps_scopes_apart(project):
    dead = f"http://127.0.0.1:{free_port()}/mcp"
    done = project("run", dead, "--revision", "2026-07-28", "--format", "junit", "--no-record")
    document = junit(done)
    assert (done.returncode, document.get("failures")) == (3, "0")
    assert document.find(".//testcase[@name='revision.supported']/error") is not None
    assert all(len(case) for case in document.iter("testcase"))
    assert {suite.get("name").split()[-1] for suite in document} == {
        "core",
        "extension",
        "host",
        "interop",
    }


def test_markdown_gives_a_finding_once_for_all_its_revisions(project):
    text = project(*FAULTY, "--format", "markdown").stdout
    html = MarkdownIt().enable("table").render(text)
    assert html.count("<tr>") == 7
    assert html.count("session.terminated-404 · MUST") == 1
    assert "2025-03-26, 2025-06-18, 2025-11-25" in html


def test_every_format_tells_revisions_apart_where_their_replies_differ():
    result = probe(FAULTY[1], only=["session.terminated-404"]).result
    *records, _ = [r for r in result.output.records if r.violation]
    other = {r.revision: r.model_copy(update={"observed": "HTTP 200"}) for r in records}
    mixed = [other.get(r.revision, r) if r.violation else r for r in result.output.records]
    view = run_view(replace(result, output=result.output.model_copy(update={"records": mixed})))
    write_plain(terminal_lines(view.elements), terminal := io.StringIO())
    for text in (terminal.getvalue(), "\n".join(markdown_lines(view.elements))):
        assert "at 2025-03-26, 2025-06-18: HTTP 200" in text
        assert "at 2025-11-25: HTTP 400" in text
    assert [len(group) for group in folded(view.cases, "failure")] == [2, 1]


@pytest.mark.parametrize("format", ["text", "json", "junit", "markdown"])
def test_a_servers_words_stay_text(project, format):
    with Hostile() as server:
        arguments = ("run", server.url, "--revision", "2025-06-18", "--quick", "--format", format)
        done = project(*arguments, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY="summary.md")
    log = done.stdout + done.stderr
    commands = [line for line in log.splitlines() if line.lstrip().startswith("::")]
    assert done.returncode == 1
    assert [line.split(" ")[0] for line in commands] == ["::error"]
    assert "##[" not in done.stdout
    assert "\x1b" not in log
    html = MarkdownIt().render((project.path / "summary.md").read_text())
    assert "&lt;b&gt;" in html
    assert not any(tag in html for tag in ("<b>", "<em>", 'href="http://b"'))
    if format == "junit":
        assert junit(done).get("failures") == "1"


def test_annotations_follow_fail_on_and_appear_only_under_actions(project):
    summary = project.write("summary.md", "earlier\n")
    actions = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    arguments = (*FAULTY, "--revision", "2025-11-25")
    assert "::" not in project(*arguments, GITHUB_STEP_SUMMARY=str(summary)).stderr
    assert summary.read_text() == "earlier\n"
    (line,) = project(*arguments, "--fail-on", "never", **actions).stderr.splitlines()
    assert line.startswith("::warning title=fixture%3Adual+session.terminated-404%3A session.")
    assert "::expected: HTTP 404%0Aobserved: " in line
    assert summary.read_text().startswith("earlier\n### mcpprobe-dual")


def test_the_summary_stays_under_githubs_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path := tmp_path / "summary.md"))
    for _ in range(5):
        Actions().summarise(["é" * 100] * 2000)
    assert path.stat().st_size < 2**20
    assert path.read_text().count("The summary is cut here") == 1


def test_warnings_do_not_crowd_out_an_error(capsys):
    actions = Actions()
    for severity in [*["warning"] * 60, "error"]:
        actions.say(severity, "title", "message")
    assert capsys.readouterr().err.splitlines()[9:] == [
        "::warning title=title::message",
        "::notice title=More warnings::GitHub shows 10 for a step. The log has them all.",
        "::error title=title::message",
    ]


def test_markdown_keeps_a_clients_counts_apart_from_the_servers():
    result = probe("fixture:dual", "2025-11-25", quick=True).result
    opening, other, *_ = records = result.output.records
    of_client = [
        opening.model_copy(update={"probe": "client.revision-supported"}),
        other.model_copy(update={"probe": "client.made-up"}),
    ]
    both = result.output.model_copy(update={"records": [*records, *of_client]})
    rows = [
        line
        for line in markdown_lines(run_view(replace(result, output=both)).elements)
        if line[:3] == "| 2"
    ]
    assert rows == [
        "| 2025-11-25 | yes | core | 4 | none | 0 |",
        "| 2025-11-25 | yes | client | 2 | none | 0 |",
    ]


def shown_after_a_crash(fixture, format):
    result = probe(fixture, "2025-11-25", only=["session.*"]).result
    trouble = Diagnosis(cause="the server exited", next_step="Look.")
    with Results(format, None) as shown:
        shown.add(replace(result, output=result.output.model_copy(update={"trouble": trouble})))


def test_a_crash_that_cost_no_record_is_still_an_error(capsys):
    shown_after_a_crash("fixture:dual", ResultFormat.JUNIT)
    (error,) = ElementTree.fromstring(capsys.readouterr().out).iter("error")
    assert error.get("message") == "the server exited"


def test_a_crash_hides_no_violation(capsys, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    shown_after_a_crash(FAULTY[1], ResultFormat.MARKDOWN)
    for text in capsys.readouterr():
        assert "the server exited" in text
        assert "session.terminated-404" in text
