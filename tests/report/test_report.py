"""`mcpprobe report` as Markdown, CSV and JSON, and what all its formats share."""

import csv
import io
import os
import re
import shlex
import subprocess

import pytest
from markdown_it import MarkdownIt
from report.made_up import NEW, OLD, OPENING, SPOKEN, UNKNOWN_METHOD, add_run, as_json, printed

from mcpprobe.errors import DamagedEvidence, UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.runs import Run
from mcpprobe.report.overview import survey
from mcpprobe.report.overview.labels import short_headings

from support.running import MCPPROBE, PROJECT, cli

FORMATS = ["html", "markdown", "csv", "json", "badge"]


@pytest.fixture
def mixed(root):
    add_run(root, "far", 1, SPOKEN | {UNKNOWN_METHOD: "UNKNOWN"}, kind="remote")
    add_run(root, "far", 2, {UNKNOWN_METHOD: "NOT_SUPPORTED SHOULD"}, kind="remote")
    add_run(root, "far", 2, {OPENING: "AUTH_REQUIRED"}, revision=OLD, kind="remote")
    add_run(root, "near", 3, SPOKEN | {"tasks.x": "SUPPORTED", "host.x": "SUPPORTED"}, revision=OLD)
    add_run(root, "near", 3, {OPENING: "NOT_SUPPORTED"}, revision="2025-06-18", auth="bearer")
    add_run(root, "app", 4, {"client.revision-supported": "SUPPORTED"}, revision="2024-11-05")
    return root


def rows_of(root, *arguments):
    return list(csv.DictReader(io.StringIO(printed(root, "report", "--format", "csv", *arguments))))


def test_only_a_remote_server_verifies_a_revision_live(mixed):
    verified = {r["revision"]: r["verified"] for r in as_json(mixed, "report")["revisions"]}
    assert verified == dict.fromkeys(verified) | {NEW: "live", OLD: "locally"}
    assert len(verified) == 6
    text = printed(mixed, "report")
    assert f"| {NEW} | live | 1 | 0 | 0 | 0 | 0 |" in text
    assert f"| {OLD} | only locally | 0 | 1 | 0 | 0 | 1 |" in text
    assert "| 2025-06-18 | no, none spoke it | 0 | 0 | 0 | 1 | 0 |" in text
    assert "| 2024-11-05 | no, not probed |" in text


def test_the_receipt_keeps_the_kinds_of_result_apart(mixed):
    text = printed(mixed, "report")
    sections = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", text))
    assert list(sections)[4:8] == ["Findings", "Scope", "Method", "Limitations"]
    assert "Observed 2026-12-01 12:00 to 2026-12-04 12:00 UTC." in text
    assert "4 targets: 1 remote, 3 local." in text
    assert "Results: 5 core, 1 extension, 1 host, 1 client." in text
    assert f"Streamable HTTP | {NEW} | 1 | 0 | 1 | 0 | 0 | 1 |" in sections["Core: results"]
    assert f"| SHOULD | {UNKNOWN_METHOD} | {NEW} | 1 |" in sections["Core: violations"]
    for title in ("Extensions: results", "Hosts: results", "Clients: results"):
        assert sections[title].count("| 1 | 0 | 0 | 0 | 0 | 0 |") == 1
    for target in as_json(mixed, "report")["targets"]:
        assert all(run["seal"] in sections["Runs"] for run in target["runs"])


def findings_of(root, *targets):
    return printed(root, "report", *targets).partition("## Scope")[0]


def test_the_receipt_opens_on_the_findings_of_all_revisions_and_runs(root):
    add_run(root, "a", 1, SPOKEN | {"x.minor": "NOT_SUPPORTED SHOULD"})
    add_run(root, "b", 1, SPOKEN | {"x.mended": "NOT_SUPPORTED MUST"})
    add_run(root, "b", 2, SPOKEN | {"x.mended": "SUPPORTED", "x.major": "NOT_SUPPORTED MUST"})
    add_run(root, "b", 3, SPOKEN | {"x.major": "NOT_SUPPORTED MUST"}, revision=OLD)
    run = add_run(root, "c", 1, SPOKEN | {"http.origin-403": "NOT_SUPPORTED MUST"}, revision=OLD)
    text = findings_of(root)
    assert re.findall(r"(?m)^### (.*)", text) == [
        "EXPOSES http.origin-403 · MUST",
        "UNMEASURED x.major · MUST",
        "UNMEASURED x.minor · SHOULD",
    ]
    for line in (f"at: {OLD}, {NEW}", "fix: Compare the Origin", f"record: {run.records[1].id}"):
        assert f"\n- {line}" in text


def test_the_receipt_folds_what_an_sdk_does():
    own, _, folded = findings_of(Root(PROJECT), "python-sdk-1@stdio").partition("### From the SDK")
    assert "behaves like mcp 1." in folded
    assert "batch.receive" in folded
    assert "batch.receive" not in own


def test_a_target_that_spoke_no_revision_does_not_look_clean(root):
    add_run(root, "down", 1, {OPENING: "UNKNOWN"})
    add_run(root, "up", 1, SPOKEN)
    assert "Little or nothing was judged of down · local · Streamable HTTP:" in findings_of(root)
    assert findings_of(root, "up").endswith("\nNo findings.\n\n")


@pytest.mark.parametrize(
    "names",
    [
        [
            f"https://gateway.example.com/{a}/servers/{b}/v1/streamable/mcp"
            for a in "xy"
            for b in "12"
        ],
        [f"{scheme}://gateway.example.com/servers/notes/mcp" for scheme in ("http", "https")],
        [f"npx -y @example/{name} --stdio --quiet" for name in ("notes", "notes-2", "note")],
        ["a" * length for length in range(25, 60)],
        ["https://example.com/a/b/c/d/mcp", "example.com/a/b/c/d/mcp"],
    ],
)
def test_long_names_get_short_headings_of_their_own(names):
    shown = short_headings(names)
    assert len(set(shown.values())) == len(names)
    assert all(len(heading) <= len(name) for name, heading in shown.items())


def test_csv_and_json_have_each_newest_record(mixed):
    rows = rows_of(mixed)
    records = [r for target in as_json(mixed, "report")["targets"] for r in target["records"]]
    assert [row["record"] for row in rows] == [record["id"] for record in records]
    assert len(rows) == 8
    (row,) = [row for row in rows if row["probe"] == UNKNOWN_METHOD]
    assert (row["status"], row["violation"], row["kind"]) == ("NOT_SUPPORTED", "SHOULD", "remote")
    assert {row["auth"] for row in rows if row["target"] == "near"} == {"none", "bearer"}


def test_a_report_can_be_narrowed(mixed):
    assert {row["target"] for row in rows_of(mixed, "*ar")} == {"far", "near"}
    assert len(rows_of(mixed, "near@bearer", "app")) == 2
    assert len(rows_of(mixed, "--revision", OLD)) == 4
    assert [row["status"] for row in rows_of(mixed, "far@2026-12-01")] == ["UNKNOWN", "SUPPORTED"]
    assert f"Narrowed to far, {NEW}." in printed(mixed, "report", "far", "--revision", NEW)
    with pytest.raises(UsageError, match="no results at 2025-03-26"):
        rows_of(mixed, "--revision", "2025-03-26")


@pytest.mark.parametrize("word", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\uff1d1", '"=1'])
def test_a_spreadsheet_finds_no_formula(root, word):
    add_run(root, word, 1, SPOKEN, server=word)
    (row,) = rows_of(root)
    assert row["target"] == row["server_version"] == f"'{word}"


def test_a_field_cannot_be_split_into_a_formula(root):
    add_run(root, "a", 1, SPOKEN, server='\t=1\r\n=2;=3,"')
    text = printed(root, "report", "--format", "csv")
    assert len(text.splitlines()) == 2
    assert ',"\\t=1\\r\\n=2;=3,""",' in text


def test_names_stay_text_in_markdown(root):
    name = "<img src=x> | [a](http://127.0.0.1/) **b** `c`"
    add_run(root, name, 1, SPOKEN | {"<i>.x": "NOT_SUPPORTED MUST"}, server="1\n# 2\x1b[0m")
    tokens = MarkdownIt("commonmark").enable("table").parse(printed(root, "report", name))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text"}
    assert {f"{name} · local · Streamable HTTP", "made-up 1\\n# 2\\x1b[0m", "<i>.x"} <= {
        child.content.removeprefix("calls itself: ") for child in inline
    }


def test_beyond_the_limit_targets_are_counted(mixed, monkeypatch):
    monkeypatch.setattr(survey, "MOST_TARGETS", 4)
    assert "near" in printed(mixed, "report")
    add_run(mixed, "fifth", 5, SPOKEN)
    text = printed(mixed, "report")
    assert "this is a summary" in text
    assert f"\n| {NEW} | 2 | 0 | 1 | 0 | 0 | 1 |" in text
    assert "near" not in text
    assert f"| SHOULD | {UNKNOWN_METHOD} | {NEW} | 1 |" in text.partition("## Scope")[0]
    assert len(rows_of(mixed)) == 9


@pytest.mark.parametrize("format", FORMATS)
def test_a_report_is_repeatable_and_rates_nothing(mixed, format, tmp_path):
    text = printed(mixed, "report", "--format", format)
    output = tmp_path / f"report.{format.upper()}"
    assert printed(mixed, "report", "--output", output) == ""
    assert output.read_bytes().decode() == text
    assert not re.search(r"(?i)\b(safe|trusted|good|recommended|best|secure)\b", text)


@pytest.mark.parametrize("format", FORMATS)
def test_damage_leaves_the_earlier_report(mixed, format, tmp_path):
    (output := tmp_path / "report").write_text("earlier")
    path = add_run(mixed, "zzz", 5, SPOKEN).path
    path.write_bytes(path.read_bytes().replace(b"day 5", b"day 6"))
    with pytest.raises(DamagedEvidence):
        printed(mixed, "report", "--format", format, "--output", output)
    assert output.read_text() == "earlier"


def test_a_report_never_takes_the_place_of_evidence(mixed):
    for path in (mixed.matrix, mixed.run_files()[0]):
        before = path.read_bytes()
        done = cli("report", "--output", path, cwd=mixed.path)
        assert (done.returncode, path.read_bytes()) == (2, before)
        assert "part of the evidence" in done.stderr


def test_a_reader_may_leave(mixed):
    read, write = os.pipe()
    os.close(read)
    with open(write, "wb") as pipe:  # noqa: PTH123
        done = subprocess.run([*MCPPROBE, "report"], cwd=mixed.path, stdout=pipe, timeout=120)
    assert done.returncode == 0


def test_the_commands_in_the_manual(root, monkeypatch, tmp_path):
    for day in (1, 24):
        for options in ({}, {"auth": "bearer"}, {"transport": "stdio"}):
            add_run(root, "notes", day, SPOKEN | {UNKNOWN_METHOD: "SUPPORTED"}, **options)
        add_run(root, "notes-next", day, SPOKEN)
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"(?m)^mcpprobe (.*)", (PROJECT / "docs/report.md").read_text("utf-8"))
    assert len(commands) > 8
    for words in (shlex.split(command, comments=True) for command in commands):
        assert printed(root, *words) or (tmp_path / words[-1]).stat().st_size


def test_the_committed_evidence_can_be_compared():
    text = printed(Root(PROJECT), "diff", "python-sdk-1@stdio", "python-sdk-2@stdio")
    assert re.search(r"tools · .*\n  added .*confirm", text)


def test_a_corrected_probe_does_not_make_the_page_read_every_run(root, tmp_path, monkeypatch):
    results, earlier = SPOKEN | {UNKNOWN_METHOD: "SUPPORTED"}, {"probe_version": 0}
    runs = [add_run(root, "notes", day, results, record=earlier) for day in range(1, 21)]
    read, really_read = [], Run.read
    monkeypatch.setattr(
        Run, "read", lambda path, *more: read.append(path) or really_read(path, *more)
    )
    printed(root, "report", "--output", tmp_path / "page.html")
    assert runs[-1].path in read
    assert not {run.path for run in runs[1:10]} & set(read)
