"""A plain `run`, with no host installed, predicts what the hosts were measured to do."""

import pytest

from mcpprobe.findings.derive import of_result, of_run

from support import hosts
from support.predictions import LIMITS, expected_of, harmed, predicted
from support.running import probe

pytestmark = pytest.mark.slow

# Harm that other probes than those in LIMITS predict, or that only some tools of a kind come to.
OTHERWISE = {
    "claude-code": {"twin_name", "audio", "no_meta"},
    "codex": {"twin_name", "audio", "no_meta"},
    "copilot-cli": {"image", "audio", "no_meta"},
    "gemini-cli": {"structure_only", "audio", "no_meta"},
    "opencode": {"audio", "no_meta"},
}
PREDICTED_BY = {
    "twin_name": "interop.tool-names-distinct",
    "image": "interop.image-with-text",
    "audio": "interop.media-with-text",
    "structure_only": "tools.structured-content-text-copy",
    "no_meta": "meta.accepted",
}


@pytest.fixture(scope="module")
def predictions():
    _, *flags = hosts.MEASUREMENTS["awkward"]
    calls = [flag.removeprefix("--call=") for flag in flags if flag != "--call"]
    calls.remove("added_later={}")  # which no client can call before it is listed
    probed = probe("fixture:awkward", "2025-11-25", calls=calls, timeout=30)
    return predicted(record.model_dump(mode="json") for record in probed.records)


def facts_of(host, measurement="awkward"):
    return hosts.committed()[host][measurement].records[0].facts


@pytest.mark.parametrize("host", hosts.PROGRAMS)
def test_the_probes_name_exactly_the_tools_that_a_host_harms(predictions, host):
    measured = harmed(facts_of(host)) - {"tool_error"}  # which fails on purpose
    assert measured == expected_of(host, predictions) | OTHERWISE[host]


def test_each_limit_shows_on_the_fixture(predictions):
    on_published_servers = ["interop.json-text-is-object"]
    assert [probe for probe in LIMITS if not predictions.get(probe)] == on_published_servers
    assert [tool for tool, by in PREDICTED_BY.items() if tool not in predictions[by]] == []
    assert {tool for tools in OTHERWISE.values() for tool in tools} == PREDICTED_BY.keys()
    assert "interop.instructions-length" in predictions
    assert facts_of("claude-code")["instructions"] == "cut"


@pytest.mark.parametrize("host", hosts.PROGRAMS)
def test_the_causes_in_a_hosts_record_are_what_run_finds(predictions, host):
    causes = facts_of(host)["causes"]
    assert causes
    assert {probe: set(tools) - predictions[probe] for probe, tools in causes.items()} == {
        probe: set() for probe in causes
    }


@pytest.mark.parametrize(
    ("measurement", "target", "transport"),
    [
        ("untyped-root", "fixture:awkward+untyped-root", "http"),
        ("null-cursor", "fixture:awkward+null-cursor", "http"),
        ("modern-only", "fixture:modern", "http"),
        ("newest-handshake", "fixture:dual+interop.older-revision", "http"),
        ("old-sse", "fixture:dual+interop.streamable-http", "sse"),
    ],
)
def test_run_names_the_hosts_that_get_no_tool(measurement, target, transport):
    shut_out = {
        host
        for host, runs in hosts.committed().items()
        if runs[measurement].records[0].status == "NOT_SUPPORTED"
    }
    findings = of_result(probe(target, transport=transport).result).findings
    named = {
        affected.client
        for finding in findings
        for affected in finding.affects
        if affected.effect.endswith(("cannot connect", "none of the tools"))
        if finding.impact == "breaks" and affected.client in hosts.PROGRAMS
    }
    assert named
    # Faults are not measured against Copilot CLI.
    assert named - {"copilot-cli"} == shut_out - {"copilot-cli"}


def test_a_stored_run_of_a_host_says_what_breaks_and_what_degrades_and_how_to_fix_each():
    findings = of_run(hosts.committed()["claude-code"]["awkward"]).findings
    breaks, degrades = (f for f in findings if f.probe == "host.claude-code")
    assert (breaks.impact, degrades.impact) == ("breaks", "degrades")
    assert {"bracket_parameter", "no_meta"} <= {*breaks.subjects} - {*degrades.subjects}
    assert {"notes.get", "text_and_structure"} <= {*degrades.subjects} - {*breaks.subjects}
    assert "interop.parameter-names" in breaks.also
    assert "bracket_parameter, dollar_parameter: Rename the parameter" in breaks.fix
    assert "long_description: Shorten the description" in degrades.fix


@pytest.mark.parametrize(
    ("host", "measurement", "effect", "fix"),
    [
        ("gemini-cli", "untyped-root", "offers none of the tools", "untyped: Add "),
        ("opencode", "null-cursor", "offers none of the tools", "Leave nextCursor out"),
        ("gemini-cli", "newest-handshake", "cannot connect", "Serve 2025-06-18 too"),
        ("codex", "old-sse", "cannot connect", "Serve Streamable HTTP"),
        ("opencode", "modern-only", "cannot connect", "Serve the handshake era"),
    ],
)
def test_a_host_that_gets_no_tool_comes_with_the_fix(host, measurement, effect, fix):
    findings = of_run(hosts.committed()[host][measurement]).findings
    (finding,) = (finding for finding in findings if finding.probe == f"host.{host}")
    assert (finding.impact, finding.affects[0].effect) == ("breaks", effect)
    assert finding.fix.startswith(fix)


def test_a_host_that_changes_nothing_has_no_finding():
    assert of_run(hosts.committed()["claude-code"]["stdio"]).findings == []
