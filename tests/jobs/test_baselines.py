import re
from pathlib import Path

import pytest

from mcpprobe.errors import UsageError
from mcpprobe.evidence.baseline.toml_file import BaselineFile, parse_baseline, write_baseline
from mcpprobe.evidence.baseline.verdicts import baseline_of, differences
from mcpprobe.evidence.models import Record
from mcpprobe.spec.terms import Level, Status


def record(probe, outcome, revision="2026-07-28"):
    status, _, level = outcome.partition(" ")
    violation = Level(level) if level else None
    return Record.model_construct(
        probe=probe, revision=revision, status=Status(status), violation=violation, facts={}
    )


def found(before, after):
    return [(d.kind.value, d.probe) for d in differences(baseline_of(before), after)]


@pytest.mark.parametrize(
    ("was", "now", "kind"),
    [
        ("SUPPORTED", "DEGRADED", None),
        ("DEGRADED", "SUPPORTED", None),
        ("NOT_TESTED", "UNKNOWN", None),
        ("NOT_SUPPORTED MUST", "NOT_SUPPORTED MUST", None),
        ("SUPPORTED", "NOT_SUPPORTED SHOULD", "new-violation"),
        ("NOT_TESTED", "PARTIALLY_SUPPORTED MUST", "new-violation"),
        ("NOT_SUPPORTED", "NOT_SUPPORTED MUST", "new-violation"),
        ("PARTIALLY_SUPPORTED MUST", "NOT_SUPPORTED MUST", "changed-violation"),
        ("NOT_SUPPORTED MUST", "DEGRADED", "fixed-violation"),
        ("NOT_SUPPORTED MUST", "UNKNOWN", "lost-verdict"),
        ("SUPPORTED", "NOT_TESTED", "lost-verdict"),
        ("SUPPORTED", "AUTH_REQUIRED", "lost-verdict"),
        ("SUPPORTED", "NOT_SUPPORTED", "lost-verdict"),
        ("SUPPORTED", "PARTIALLY_SUPPORTED", "lost-verdict"),
        ("NOT_SUPPORTED", "SUPPORTED", "new-verdict"),
        ("UNKNOWN", "SUPPORTED", "new-verdict"),
    ],
)
def test_each_change_of_one_probe(was, now, kind):
    assert found([record("p", was)], [record("p", now)]) == ([(kind, "p")] if kind else [])


def test_a_probe_that_no_longer_runs_has_lost_its_verdict():
    assert found([record("p", "SUPPORTED")], []) == [("lost-verdict", "p")]


def test_a_revision_stands_for_its_passes_but_not_for_its_violations():
    spoken = [
        record("revision.supported", "SUPPORTED"),
        record("a", "SUPPORTED"),
        record("b", "NOT_SUPPORTED MUST"),
    ]
    unspoken = [record("revision.supported", "NOT_SUPPORTED"), record("a", "NOT_TESTED")]
    assert found(spoken, unspoken) == [("lost-revision", "revision.supported")]
    assert found(unspoken, spoken) == [
        ("new-violation", "b"),
        ("new-revision", "revision.supported"),
    ]


def test_the_file_is_sorted_and_holds_only_verdicts(tmp_path):
    records = [
        record("z.z", "DEGRADED"),
        record("a.a", "NOT_SUPPORTED MUST"),
        record("n.n", "NOT_TESTED"),
        record("revision.supported", "SUPPORTED"),
        record("revision.supported", "NOT_SUPPORTED", "2025-06-18"),
    ]
    write_baseline(path := tmp_path / "new" / "notes.toml", BaselineFile(baseline_of(records)))
    assert path.read_text().splitlines()[1:] == [
        "format = 1",
        "",
        "[2025-06-18]",
        '"revision.supported" = "NOT_SUPPORTED"',
        "",
        "[2026-07-28]",
        '"revision.supported" = "SUPPORTED"',
        '"a.a" = "NOT_SUPPORTED, violates MUST"',
        '"z.z" = "SUPPORTED"',
    ]
    assert parse_baseline(path.read_text(), path).verdicts == baseline_of(records)


def test_an_id_typed_without_quotes_is_read():
    text = 'format = 1\n[2026-07-28]\ntasks.ext.get-result = "DEGRADED" # slow here'
    expected = baseline_of([record("tasks.ext.get-result", "SUPPORTED")])
    assert parse_baseline(text, Path("b.toml")).verdicts == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lacks format = 1"),
        ("format = 2", "Upgrade mcpprobe"),
        ("format = 1\n<<<<<<< ours", "has a merge conflict"),
        ('format = 1\n[2026-07-28]\n"a.b" = "FINE"', "a.b at 2026-07-28 has no verdict"),
        ('format = 1\n[2026-07-28]\n"a.b" = "UNKNOWN"', "a.b at 2026-07-28 has no verdict"),
        ('format = 1\n[latest]\n"a.b" = "SUPPORTED"', "'latest' is not a revision"),
    ],
)
def test_a_damaged_baseline_is_named(text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        parse_baseline(text, Path("b.toml"))
