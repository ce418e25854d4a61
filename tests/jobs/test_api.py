import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import mcpprobe
from mcpprobe.reference.hosting import serving
from mcpprobe.runner.server.launch import free_port
from mcpprobe.spec.terms import Transport

from support.scripted import Scripted

MODERN = "2026-07-28"


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.path)


def test_a_conforming_command_and_nothing_written(project):
    command = [Path(sys.executable), "-m", "mcpprobe.reference", "modern"]
    report = mcpprobe.probe(command, revisions=MODERN, quick=True, cwd=project.path)
    report.assert_conforms("should")
    record = report.record("jsonrpc.unknown-method", MODERN)
    assert (record.status, record.facts["error_code"], record.id) == ("SUPPORTED", -32601, None)
    assert (report.violations, report.run, report.path) == ((), None, None)
    assert list(project.path.iterdir()) == []
    with pytest.raises(KeyError, match="no record of ping"):
        report.record("ping", MODERN)


def test_a_violation_fails_the_assertion_with_the_finding_and_is_recorded(project):
    report = mcpprobe.probe(
        "fixture:dual+session.terminated-404", revisions=("2025-11-25",), only="session.*", root="."
    )
    with pytest.raises(AssertionError, match=r"(?s)does not conform.*expected  HTTP 404"):
        report.assert_conforms()
    (violation,) = report.violations
    assert (report.exit_code(), report.exit_code("never")) == (1, 0)
    assert [report.path] == project.runs()
    assert project("show", violation.id).returncode == 0
    assert json.loads(report.to_json())["run"] == report.run


def test_no_verdict_is_no_pass():
    report = mcpprobe.probe(f"http://127.0.0.1:{free_port()}/mcp", quick=True)
    with pytest.raises(AssertionError, match=r"(?s)no full verdict.*connection was refused"):
        report.assert_conforms("never")


def test_calls_and_headers_reach_the_server():
    class Noting(Scripted):
        def handle(self, http):
            teams.add(http.headers["X-Team"])
            return super().handle(http)

    teams = set()
    with Noting() as server:
        mcpprobe.probe(
            server.url,
            revisions="2025-06-18",
            only="tools.call-result",
            calls={"echo": {"texts": ("a", None)}},
            headers={"X-Team": "core"},
        )
    calls = [m["params"] for m in server.received if m.get("method") == "tools/call"]
    assert teams == {"core"}
    assert calls[0]["arguments"] == {"texts": ["a", None]}


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("fixture:dual", {"revision": MODERN}, "Did you mean 'revisions'"),
        ("fixture:dual", {"timeout": "3"}, "timeout in the call takes a number"),
        ("fixture:dual", {"calls": {"add": {"a": {1}}}}, "calls in the call takes"),
        (Path("server.py"), {}, "a command as a list"),
        ("python server.py", {}, "is not a URL"),
    ],
)
def test_a_bad_argument_is_named(target, options, message):
    with pytest.raises(mcpprobe.UsageError, match=message):
        mcpprobe.probe(target, **options)


async def test_async_probes_share_the_loop_with_the_server():
    async with serving("dual", Transport.HTTP) as url:
        with pytest.raises(mcpprobe.UsageError, match="await probe_async"):
            mcpprobe.probe(url)
        reports = await asyncio.gather(
            *(mcpprobe.probe_async(url, revisions=r, quick=True) for r in ("2025-11-25", MODERN))
        )
    assert [report.exit_code() for report in reports] == [0, 0]


def run_pytest(project, *options):
    """Through the entry point, as a user's suite gets the plugin."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options, "suite"]
    return subprocess.run(command, cwd=project.path, env=env, capture_output=True, text=True)


@pytest.mark.slow
def test_the_fixture_in_a_users_suite(project):
    project.write("suite/mcpprobe.toml", '[targets.notes]\nfixture = "modern"\nquick = true')
    project.write(
        "suite/test_server.py",
        """
        import pytest

        def test_passes(mcpprobe):
            mcpprobe.probe("notes", revisions=["2026-07-28"]).assert_conforms()

        @pytest.mark.asyncio
        async def test_fails(mcpprobe):
            (await mcpprobe.probe_async("notes", revisions=["2025-11-25"])).assert_conforms()
        """,
    )
    said = run_pytest(project).stdout
    assert "1 failed, 1 passed" in said
    assert "Captured mcpprobe call" in said


@pytest.mark.slow
def test_a_suite_that_does_not_use_it_loads_next_to_nothing(project):
    project.write(
        "suite/test_other.py",
        """
        import sys

        def test_modules(pytestconfig):
            loaded = {name for name in sys.modules if name.startswith("mcpprobe")}
            light = {"mcpprobe.errors", "mcpprobe.version", "mcpprobe.pytest_plugin"}
            assert loaded == {"mcpprobe", *light}
            assert not {"httpx", "pydantic", "typer"} & sys.modules.keys()
            plugin = sys.modules["mcpprobe.pytest_plugin"]
            assert pytestconfig.pluginmanager.get_hookcallers(plugin) == []
        """,
    )
    said = run_pytest(project, "-p", "no:respx").stdout  # that plugin loads httpx
    assert "1 passed" in said, said
