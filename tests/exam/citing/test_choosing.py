"""Which record is cited, and what is said when there is none."""

import shlex

import pytest

from mcpprobe.errors import DamagedEvidence, UsageError
from mcpprobe.evidence.store.runs import Run
from mcpprobe.exam.citations.refusals import NotObserved
from mcpprobe.exam.citations.sources import Sources

from support.citing import LEGACY, MODERN, UNKNOWN_METHOD, day, edit, filed
from support.running import cli

FIXTURE = {"kind": "reference"}


def best(root, target=None):
    return Sources(root).best(UNKNOWN_METHOD, MODERN, target)


def test_a_conforming_record_beats_a_newer_violation(root, conforming, violating):
    filed(conforming, root, "right", days_ago=30)
    filed(violating, root, "wrong")
    assert best(root).target.name == "right"
    assert ", though wrong disagreed." in best(root).sentence
    assert "NOT_SUPPORTED, a violation of a SHOULD" in best(root, "wrong").sentence


def test_an_independent_server_beats_a_newer_fixture(root, conforming):
    filed(conforming, root, "theirs", days_ago=30)
    filed(conforming, root, "ours", target=FIXTURE)
    assert best(root).target.name == "theirs"
    assert "fixture" not in best(root).sentence
    assert "its own reference fixture ours" in best(root, "ours").sentence


def test_a_conforming_fixture_beats_an_independent_violation(root, conforming, violating):
    filed(violating, root, "theirs")
    filed(conforming, root, "ours", target=FIXTURE)
    assert best(root).target.name == "ours"


def test_a_planted_fault_is_named(root, violating):
    filed(violating, root, "renamed", target=FIXTURE)
    assert "deliberately faulty reference fixture" in best(root).sentence


def test_a_server_that_has_since_failed_is_cited_as_it_is_now(root, conforming, violating):
    filed(violating, root, days_ago=1)
    filed(conforming, root, days_ago=5)
    assert best(root).record.violation == "SHOULD"


def test_of_many_targets_those_that_differ_are_compared(root, conforming, violating, monkeypatch):
    monkeypatch.setattr("mcpprobe.exam.citations.sources._MOST_COMPARED", 5)
    for name in "abcdef":
        filed(violating, root, f"wrong-{name}", days_ago=2)
        filed(conforming, root, f"right-{name}")
    cited = best(root, "right-a")
    assert len(cited.dissenters) == 4
    assert "and at least 2 other targets disagreed" in cited.sentence


def test_dissent_names_the_transport_where_it_matters(root, conforming, violating):
    filed(conforming, root)
    filed(violating, root, target={"transport": "stdio"})
    assert "though acme over stdio disagreed" in best(root).sentence
    for name in "bcd":
        filed(violating, root, name, days_ago=2)
    assert "and 2 other targets disagreed" in best(root).sentence


@pytest.mark.parametrize(
    "other",
    [
        {"status": "UNKNOWN"},
        {"status": "AUTH_REQUIRED"},
        {"status": "NOT_TESTED"},
        {"probe_version": 99},
        {"name": "another"},
        {"target": {"transport": "stdio"}},
        {"target": {"auth": "bearer"}},
    ],
)
def test_newest_keeps_to_verdicts_of_the_same_series(root, conforming, other):
    filed(conforming, root, days_ago=9)
    first = best(root).id
    filed(conforming, root, days_ago=5)
    filed(conforming, root, days_ago=1, **other)
    sources = Sources(root)
    assert sources.newest(sources.find(first)).date == day(5)


def test_degraded_is_no_difference(root, conforming):
    filed(conforming, root, days_ago=9)
    first = best(root)
    filed(conforming, root, status="DEGRADED")
    assert best(root).record.status == "DEGRADED"
    assert not best(root).differs_from(first)


def test_a_damaged_run_is_passed_over_and_told_of(root, conforming):
    filed(conforming, root, "intact", days_ago=5)
    edit(filed(conforming, root, "edited"), "-32601", "-32603")
    sources = Sources(root)
    assert sources.best(UNKNOWN_METHOD, MODERN).target.name == "intact"
    assert len(sources.damage) == 1
    with pytest.raises(DamagedEvidence, match="edited at entry"):
        sources.best(UNKNOWN_METHOD, MODERN, "edited")


def test_a_record_without_a_verdict_is_refused(root, conforming):
    filed(conforming, root, status="UNKNOWN", reason="no reply in 10 s")
    with pytest.raises(NotObserved, match=r"UNKNOWN \(no reply in 10 s\).*mcpprobe run .*acme"):
        best(root, "acme")
    (run,) = root.run_files()
    with pytest.raises(NotObserved, match="observed nothing to cite"):
        Sources(root).by_id(Run.read(run).records[0].id)


@pytest.mark.parametrize(
    ("probe", "revision", "target", "message"),
    [
        ("jsonrpc.unknown-metod", MODERN, None, "Did you mean 'jsonrpc.unknown-method'"),
        (UNKNOWN_METHOD, "2026-01-01", None, "not a tracked revision"),
        (UNKNOWN_METHOD, "2025-12-11", None, "no protocol revision"),
        ("discover.implemented", LEGACY, None, f"only to {MODERN}"),
        (UNKNOWN_METHOD, MODERN, "acne", "Did you mean 'acme'"),
        ("host.codex", MODERN, None, "a real host"),
    ],
)
def test_bad_requests_name_their_cause(root, conforming, probe, revision, target, message):
    filed(conforming, root)
    with pytest.raises(UsageError, match=message):
        Sources(root).best(probe, revision, target)


@pytest.mark.parametrize(
    ("probe", "revision"),
    [
        ("apps.present", MODERN),
        ("http.get-delete-405", MODERN),
        ("sse.endpoint-event", "2024-11-05"),
        ("stdio.newline-framing", LEGACY),
        ("tasks.legacy.cancel", LEGACY),
    ],
)
def test_the_suggested_command_observes_it(root, tmp_path, probe, revision):
    with pytest.raises(NotObserved) as refusal:
        Sources(root).best(probe, revision)
    assert not root.path.exists()
    command = shlex.split(str(refusal.value).partition(": mcpprobe ")[2])
    assert cli(*command, cwd=tmp_path).returncode == 0
    assert Sources(root).best(probe, revision).record.status.passed
