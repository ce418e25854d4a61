"""What the real hosts do: as the committed evidence has it, and as they do it here and now."""

import json
import runpy
import sys
from functools import cache

import pytest

from mcpprobe.evidence.host_facts import lost_tools

from support import hosts
from support.running import PROJECT


@cache
def measured_now(measurement):
    hosts.require()
    runs = hosts.run_pinned(*hosts.MEASUREMENTS[measurement])
    return {host: run["records"][0] for host, run in runs.items()}


def as_committed(measurement):
    runs = hosts.committed().items()
    return {host: each[measurement].records[0].model_dump(mode="json") for host, each in runs}


@pytest.fixture(params=[as_committed, pytest.param(measured_now, marks=pytest.mark.hosts)])
def across(request):
    """Reads something from each of the four hosts' records of one measurement."""
    return lambda read, measurement="awkward": [
        read(request.param(measurement)[host]) for host in hosts.FOUR
    ]


def tool(record, name):
    return next(each for each in record["facts"]["tools"] if each["name"].startswith(name))


def offered_as(name):
    return lambda record: tool(record, name)["offered_as"]


def edits(name, change):
    def read(record):
        made = tool(record, name).get("edits", ())
        return {e["keyword"] or e["path"] for e in made if e["change"] == change}

    return read


def call(name, key):
    return lambda record: next(c[key] for c in record["facts"]["calls"] if c["tool"] == name)


def test_the_revision_that_each_asks_for(across):
    assert across(lambda record: (record["facts"]["asked_for"], record["revision"])) == [
        (["2026-07-28", "2025-11-25"], "2025-11-25"),
        (["2025-06-18"], "2025-06-18"),
        (["2025-06-18"], "2025-06-18"),
        (["2025-11-25"], "2025-11-25"),
    ]


def test_gemini_reads_only_the_first_page(across):
    assert across(offered_as("second_page")) == ["second_page", "second_page", None, "second_page"]
    assert across(lambda record: record["facts"]["pages_read"]) == [2, 2, 1, 2]


def test_claude_code_drops_a_tool_with_brackets_in_a_parameter(across):
    assert across(offered_as("bracket_parameter")) == [None, *["bracket_parameter"] * 3]


@pytest.mark.parametrize("measurement", ["untyped-root", "null-cursor"])
def test_only_codex_takes_a_list_with_one_flaw(across, measurement):
    def read(record):
        return record["status"], "plain" in lost_tools(record["facts"])

    refused = ("NOT_SUPPORTED", True)
    assert across(read, measurement) == [refused, ("SUPPORTED", False), refused, refused]


def test_every_host_sends_meta_with_a_call(across):
    assert across(call("no_meta", "outcome")) == ["protocol-error"] * 4
    assert across(call("plain", "outcome")) == ["ok"] * 4
    assert across(call("plain", "arguments")) == ["unchanged"] * 4


def test_two_hosts_refuse_a_time_with_no_zone(across):
    assert across(call("local_time", "outcome")) == ["ok", "ok", "invalid-result", "invalid-result"]


def test_a_model_sees_the_text_or_the_structure(across):
    seen = across(call("text_and_structure", "model_saw"))
    assert seen == [["structured"], ["structured"], ["text"], ["text"]]


def test_codex_removes_constraints(across):
    every = {"minimum", "maximum", "pattern", "format", "default"}
    assert across(edits("bounds", "removed")) == [set(), every, set(), set()]
    assert across(lambda record: "constraints-dropped" in tool(record, "bounds")["changes"])[1]


def test_codex_gives_items_to_a_bare_array(across):
    added = across(edits("bare_array", "added"))
    assert ["items" in keywords for keywords in added] == [False, True, False, False]


def test_claude_code_trades_a_root_any_of_for_a_note(across):
    assert across(edits("root_any_of", "removed")) == [{"anyOf"}, set(), set(), set()]
    noted = across(lambda record: "description-extended" in tool(record, "root_any_of")["changes"])
    assert noted == [True, False, False, False]


def test_claude_code_cuts_a_long_description(across):
    cuts = across(lambda record: tool(record, "long_description").get("description"))
    assert cuts == [{"length": 7503, "kept": 4096}, None, None, None]


def test_only_gemini_keeps_a_dot(across):
    assert across(offered_as("notes.get")) == ["notes_get", "notes_get", "notes.get", "notes_get"]
    assert across(call("notes.get", "outcome")) == ["ok"] * 4


def test_gemini_cuts_the_middle_of_a_long_name(across):
    claude, codex, gemini, opencode = across(offered_as("long_name"))
    assert [len(claude), len(codex), len(opencode)] == [95] * 3
    assert (len(f"mcp_server_{gemini}"), "..." in gemini, gemini[-4:]) == (63, True, "_end")


def test_two_hosts_add_to_every_tool(across):
    parameter = "$.properties.wait_for_previous"
    assert across(edits("plain", "added")) == [set(), set(), {parameter}, {"additionalProperties"}]


def test_each_works_on_stdio(across):
    assert across(lambda record: record["status"], "stdio") == ["SUPPORTED"] * 4
    assert across(call("plain", "model_saw"), "stdio") == [["text"]] * 4


@pytest.mark.hosts
@pytest.mark.parametrize("measurement", ["awkward", "untyped-root", "null-cursor", "stdio"])
def test_the_committed_evidence_is_what_the_hosts_do(measurement):
    def lasting(record):
        facts = record["facts"]
        keys = ("host_version", "model", "tools", "calls", "causes", "instructions")
        return record["status"], record["revision"], {key: facts.get(key) for key in keys}

    was = as_committed(measurement)
    for host, record in measured_now(measurement).items():
        assert lasting(record) == lasting(was[host]), (
            f"{host}: renew the table with scripts/record_hosts.py"
        )


def test_the_committed_evidence_is_of_the_pinned_versions():
    pins = json.loads((hosts.FOLDER / "package.json").read_bytes())
    pinned = {*pins["dependencies"].values(), *pins["optionalDependencies"].values()}
    for runs in hosts.committed().values():
        assert runs.keys() == hosts.MEASUREMENTS.keys()
        assert {run.records[0].facts["host_version"] for run in runs.values()} < pinned


def test_the_table_is_what_the_evidence_says(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(PROJECT / "scripts"), *sys.path])
    for path, text in runpy.run_path(str(PROJECT / "scripts/host_table.py"))["generated"]().items():
        assert path.read_text("utf-8") == text, "run scripts/host_table.py"
