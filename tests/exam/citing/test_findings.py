"""Findings that need no citation, and study notes."""

import textwrap

import pytest

from mcpprobe.exam.banks import read_bank
from mcpprobe.exam.check import check_banks
from mcpprobe.exam.citations.sources import Sources

from support.citing import (
    LEGACY,
    MODERN,
    UNKNOWN_METHOD,
    check,
    cite,
    codes,
    edit,
    filed,
    refresh,
    write_bank,
)
from support.running import SHARED, needs_shared

RESUME = "how does a client resume a dropped stream?"
LACKS = "what does a request for a method that the server lacks get?"


@pytest.mark.parametrize(
    ("stem", "key", "expected"),
    [
        (RESUME, "With `Last-Event-ID`", ["revision-unstated"]),
        ("What does a request in an expired session get?", "404", ["revision-unstated"]),
        ("What does reading a missing resource get?", "-32002", ["revision-unstated"]),
        ("What does reading a missing resource get?", "-32602", []),
        (LACKS, "-32601", []),
        ("Which method lists tools?", "tools/list", []),
        (f"In {LEGACY}, {RESUME}", "With Last-Event-ID", []),
        (f"Before {MODERN}, {RESUME}", "With Last-Event-ID", []),
        (f"In {LEGACY}, what lists capabilities?", "server/discover", ["not-in-revision"]),
        (f"In {LEGACY}, what does a bad version get?", "-32022", ["not-in-revision"]),
        (f"In {MODERN}, {RESUME}", "It asks anew, without Last-Event-ID", []),
        (f"In {MODERN}, {RESUME}", "Last-Event-ID was removed", []),
        (f"Which header did {MODERN} remove?", "Mcp-Session-Id", []),
        (f"Which header is not part of {MODERN}?", "Mcp-Session-Id", []),
        (f"[RC] In {MODERN}, {LACKS}", "-32601", ["rc-unverified"]),
    ],
)
def test_revision_findings(tmp_path, root, stem, key, expected):
    path = write_bank(tmp_path / "bank.json", (stem, f"*{key}", "Nothing"))
    (item,) = check(path, root).questions
    assert (item.verdict, codes(item)) == ("UNCITED", expected)


@pytest.mark.parametrize(
    ("revision", "days_ago", "verified"),
    [(MODERN, 5, True), (MODERN, 330, False), (LEGACY, 5, False)],
)
def test_rc_needs_evidence_from_after_the_release(
    tmp_path, root, conforming, revision, days_ago, verified
):
    path = write_bank(tmp_path / "bank.json", (f"[RC] {LACKS}", "*-32601", "Nothing"))
    filed(conforming, root, days_ago=days_ago)
    cite(path, "1", UNKNOWN_METHOD, revision, root)
    assert ("rc-unverified" not in codes(check(path, root).questions[0])) is verified


def test_near_duplicates_are_found_across_banks(tmp_path, root):
    options = "*-32601", "-32602"
    first = write_bank(
        tmp_path / "a.json",
        (f"In {MODERN}, {LACKS}", *options),
        (f"In {LEGACY}, {LACKS}", *options),
        ("Which is true?", "*Tools have names", "Tools are binary"),
    )
    second = write_bank(
        tmp_path / "b.json",
        (f"In {MODERN}, {LACKS.replace('the', 'an MCP')}", *reversed(options)),
        ("Which is true?", "*Hosts run clients", "Servers run hosts"),
    )
    items = check_banks([read_bank(first), read_bank(second)], Sources(root)).questions
    assert [codes(item) for item in items] == [["near-duplicate"], [], [], ["near-duplicate"], []]
    assert f"question 1 ({first}:" in items[3].findings[0].message


@pytest.mark.parametrize(
    ("places", "key", "expected"),
    [
        ("11111111", "k", {"keys-bunched"}),
        ("01230123", "a long key", {"keys-longest"}),
        ("01230121", "k", set()),
        ("111", "a long key", set()),
    ],
)
def test_guessable_keys(tmp_path, root, places, key, expected):
    questions = [
        (f"Question{number}?", *(f"*{key}" if i == int(place) else f"no{i}" for i in range(4)))
        for number, place in enumerate(places)
    ]
    items = check(write_bank(tmp_path / "bank.json", *questions), root).questions
    assert {code for item in items for code in codes(item)} == expected


@needs_shared
def test_the_practice_exam_is_all_b_and_its_rc_lines_are_listed(root):
    path = SHARED / "banks/markdown/practice-exam.md"
    checked, lines = check(path, root), path.read_text(encoding="utf-8").splitlines()
    assert all("keys-bunched" in codes(item) for item in checked.questions)
    assert len(checked.notes) > 5
    assert all("[RC]" in lines[note.line - 1] for note in checked.notes)


def test_study_notes(tmp_path, root, conforming):
    filed(conforming, root, days_ago=9)
    citation = Sources(root).best(UNKNOWN_METHOD, MODERN)
    item = textwrap.fill(
        f"- [RC] A missing method is an error. {citation.sentence}",
        subsequent_indent="  ",
        break_on_hyphens=False,
    )
    path = tmp_path / "notes.md"
    path.write_text(
        f"# Notes\n\n- [RC] A request without the Mcp-Method header gets -32020.\n{item}\n"
    )
    uncited, cited = check(path, root).notes
    assert (uncited.line, codes(uncited)) == (3, ["rc-uncited"])
    assert "headers.method-missing" in [found.probe for found in uncited.suggestions]
    assert (cited.line, cited.verdict, cited.findings) == (4 + item.count("\n"), "CITED", [])

    filed(conforming, root)
    assert refresh(path, root) == ["moved"]
    assert citation.id not in path.read_text()
    assert not check(path, root, max_age=5).fails(strict=True)
    edit(path, "SUPPORTED", "DEGRADED")
    assert check(path, root).fails(strict=False)


def test_a_token_in_a_stem_is_verified_too(tmp_path, root):
    stem = "Why? [mcpprobe:20260101-0123456789-0123456789ab]"
    (note,) = check(write_bank(tmp_path / "bank.json", (stem, "*So", "No")), root).notes
    assert (note.verdict, note.line) == ("BROKEN", 4)
