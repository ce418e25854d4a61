"""What a server inherits from its SDK is folded, and what its author did is not."""

from importlib.metadata import version

import pytest

from mcpprobe.findings.impact import table

from support.running import cli
from support.scripted import Scripted
from support.sdks import ADD, OFFICIAL, listening, require, started

_OWN_FAULT = """
import sys
sys.path.insert(0, sys.argv.pop(1))
import hosting
from mcp.server.fastmcp import FastMCP

server = FastMCP("tracker", log_level="CRITICAL")
if sys.argv.pop(1) == "faulty":
    server.tool(name="close issue")(lambda: "closed")
hosting.main(server, http=server.streamable_http_app)
"""


def on_sdk_1(tmp_path, kind):
    python, flag, script, _ = require("python-sdk-1").command("http")
    (tmp_path / "server.py").write_text(_OWN_FAULT)
    return listening(
        [python, flag, tmp_path / "server.py", script.rpartition("/")[0], kind, "http"]
    )


@pytest.mark.sdk
@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("name", OFFICIAL)
def test_a_bare_server_breaks_nothing_and_every_violation_is_the_sdks(findings, name, transport):
    with started(require(name), transport) as target:
        where = ["--", *target] if transport == "stdio" else [target]
        found = findings("--fail-on", "breaks", "--timeout", "30", "--call", ADD, *where)
    sdk = table("sdks")[name]
    owners = {finding["inherited_from"] for finding in found.findings if finding["violation"]}
    assert owners == {f"{sdk['package']} {sdk['version']} ({sdk['language']})"}
    assert (found.exit, found.size < 20_000) == (0, True)


@pytest.mark.sdk
def test_an_empty_server_has_nothing_of_its_own_and_an_invented_id_is_one_finding(
    findings, tmp_path
):
    with on_sdk_1(tmp_path, "empty") as url:
        found = findings(url)
    assert all(finding["inherited_from"] for finding in found.findings)
    (ids,) = [finding for finding in found.findings if '"server-error"' in finding["detail"]]
    assert len([ids["probe"], *ids["also"]]) == 3
    assert f"mcp {version('mcp')} (Python) does not do this" in ids["fix"]


@pytest.mark.sdk
def test_the_authors_own_fault_is_shown_and_the_rest_folded(tmp_path):
    with on_sdk_1(tmp_path, "faulty") as url:
        brief, full = (cli("run", *flag, url, cwd=tmp_path).stdout for flag in ([], ["--verbose"]))
    assert "behaves like mcp 1." in brief
    assert "  tools.name-format · SHOULD" in brief
    assert "From the SDK (--verbose lists them): " in brief
    assert ("  batch.receive · MUST" in brief, "  batch.receive · MUST" in full) == (False, True)


def test_a_server_of_its_own_that_breaks_the_same_rules_inherits_nothing(findings):
    with Scripted(revision="2025-03-26") as server:
        found = findings(server.url)
    assert (found.of["batch.receive"]["inherited_from"], found.behaves_like) == (None, None)


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["http", pytest.param("stdio", marks=pytest.mark.process)])
def test_the_reference_server_is_taken_for_no_sdk(findings, transport):
    found = findings("--revision", "2025-11-25", "--transport", transport, "fixture:dual")
    assert found.behaves_like is None


@pytest.mark.sdk
def test_a_published_server_is_recognised(findings):
    with started(require("server-everything"), "stdio") as command:
        found = findings("--revision", "2025-11-25", "--timeout", "30", "--", *command)
    assert found.behaves_like.startswith("@modelcontextprotocol/sdk 1.")
