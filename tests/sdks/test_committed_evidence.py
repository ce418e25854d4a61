"""The project's own evidence, and the page that cites it."""

import re

import pytest

from mcpprobe.evidence.history.changes import newest_rows
from mcpprobe.evidence.models import RECORD_ID_PATTERN
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.runs import Run, find_record
from mcpprobe.evidence.verify import verify
from mcpprobe.reference.fixtures import PROFILES
from mcpprobe.targets.config import read_config

from support.clients import CLIENTS, TAPPED
from support.oidc import NAME as BEHIND_OIDC
from support.running import PROJECT
from support.sdks import PAIRS

ROOT = Root(PROJECT)
EVERY = {*PAIRS, *((name, "http") for name in (*CLIENTS, BEHIND_OIDC))}


def test_every_fixture_is_checked_against_a_baseline():
    config = read_config(PROJECT / "mcpprobe.toml")
    assert {path.stem for path in config.baselines.iterdir()} == config.entries.keys()
    named = {entry.settings["name"] for entry in config.entries.values()}
    assert named == {name for name, _ in EVERY} | {f"fixture:{name}" for name in PROFILES}
    assert len(config.entries) == len(EVERY) + len(PROFILES)


@pytest.mark.slow
def test_it_verifies_and_covers_every_fixture():
    assert verify(ROOT).problems == []
    recorded = {(row.target.name, row.target.transport) for row in newest_rows(ROOT)}
    assert recorded >= EVERY | {(TAPPED, "stdio")}


@pytest.mark.slow
def test_the_page_lists_exactly_the_must_violations_of_the_newest_runs():
    def key(run, record):
        return run.header.target.name, run.header.target.transport, record.probe, record.violation

    runs = [Run.find(ROOT, run_id) for run_id in {row.run for row in newest_rows(ROOT)}]
    runs = [run for run in runs if run.header.options.get("command") != "hosts"]
    drawn = {key(run, r) for run in runs for r in run.records if r.violation == "MUST"}
    cited = re.findall(RECORD_ID_PATTERN, (PROJECT / "docs/sdks.md").read_text(encoding="utf-8"))
    assert {key(*find_record(ROOT, record_id)) for record_id in cited} == drawn
