"""A reviewed file of suggestions is applied whole or not at all."""

import json

import pytest

from mcpprobe.exam.banks import read_bank

from support.citing import MODERN, UNKNOWN_METHOD, write_bank
from support.running import cli

pytestmark = pytest.mark.slow

STEM = f"In {MODERN}, a client calls a method that the server lacks. Which error comes back?"
KEPT = [{"probe": UNKNOWN_METHOD, "revision": MODERN}]


@pytest.fixture
def bank(tmp_path):
    asked = (STEM, "-32600", "*-32601", "-32602")
    return write_bank(
        tmp_path / "bank.json", asked, asked, ("Who governs it?", "*A group", "Nobody")
    )


def apply(bank, questions, *more):
    (bank.parent / "review.json").write_text(
        json.dumps({"bank": bank.name, "questions": questions})
    )
    return cli("exam", "cite", bank.name, "--from", "review.json", *more, cwd=bank.parent)


def test_suggestions_are_reviewed_applied_and_checked(bank):
    suggested = cli("exam", "suggest", bank.name, "--format", "json", cwd=bank.parent)
    questions = json.loads(suggested.stdout)["questions"]
    for question in questions[:2]:
        question["probes"] = [p for p in question["probes"] if p["probe"] == UNKNOWN_METHOD]
    questions[2] |= {"probes": [], "nothing_to_cite": True}
    before = bank.read_bytes()
    assert "Nothing was written" in apply(bank, questions, "--dry-run").stdout
    assert (bank.read_bytes(), (bank.parent / "evidence").exists()) == (before, False)
    assert "2 citations added, 1 question marked." in apply(bank, questions).stdout
    first, second, third = read_bank(bank).questions
    token = f"[mcpprobe:{questions[0]['probes'][0]['evidence']['id']}]"
    assert first.rationale.endswith(token) and second.rationale.endswith(token)
    assert third.nothing_to_cite and not first.nothing_to_cite
    again = json.loads(apply(bank, questions, "--format", "json").stdout)
    assert (again["written"], len(again["already"])) == (False, 2)
    assert cli("exam", "check", bank.name, cwd=bank.parent).returncode == 0


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"id": 9, "probes": KEPT}, "no question '9'"),
        ({"id": 2, "probes": [{"probe": "no.such", "revision": MODERN}]}, "question 2"),
        ({"id": 2, "probes": [{"probe": UNKNOWN_METHOD}]}, 'needs a "revision"'),
        ({"id": 2, "probes": KEPT, "nothing_to_cite": True}, "Remove one"),
        ({"id": 2, "line": 1, "probes": KEPT}, "may be another one"),
        ({"probes": KEPT}, ".questions[1].id"),
    ],
)
def test_one_mistake_writes_nothing(bank, second, message):
    before = bank.read_bytes()
    refused = apply(bank, [{"id": 1, "probes": KEPT}, second])
    assert (refused.returncode, bank.read_bytes()) == (2, before)
    assert message in " ".join(refused.stderr.split())


def test_a_citation_takes_the_place_of_the_mark(bank):
    command = ("exam", "cite", bank.name, "1")
    cli(*command, "--nothing", cwd=bank.parent)
    assert read_bank(bank).question("1").rationale == "See the specification. [nothing-to-cite]"
    cli(*command, UNKNOWN_METHOD, "--revision", MODERN, cwd=bank.parent)
    assert not read_bank(bank).question("1").nothing_to_cite
    assert "has a citation" in cli(*command, "--nothing", cwd=bank.parent).stderr
    assert cli(*command, cwd=bank.parent).returncode == 2


def test_a_short_citation_is_for_learners_and_replaces_a_full_one(bank):
    apply(bank, [{"id": 1, "probes": KEPT}])
    both = [{"id": 1, "probes": KEPT}, {"id": 2, "probes": KEPT}]
    assert "2 citations added" in apply(bank, both, "--style", "short").stdout
    first, second, _ = read_bank(bank).questions
    alone = cli("cite", UNKNOWN_METHOD, "--revision", MODERN, "--style", "short", cwd=bank.parent)
    assert first.rationale == second.rationale == f"See the specification. {alone.stdout.strip()}"
    assert len(alone.stdout.split()) < 25
    assert "https://" in alone.stdout and "SUPPORTED" not in alone.stdout
    assert "2 citations already there" in apply(bank, both).stdout
    assert cli("exam", "check", bank.name, cwd=bank.parent).stdout.count("CORROBORATED  ") == 2


def test_an_unrelated_probe_is_cited_with_a_warning(bank):
    done = apply(bank, [{"id": 1, "probes": KEPT}, {"id": 3, "probes": KEPT}])
    assert (done.returncode, done.stderr.count("seems unrelated")) == (0, 1)
    assert "question 3" in done.stderr
    command = "exam", "cite", bank.name, "2", "caching.hints-present", "--revision", MODERN
    (warning,) = json.loads(cli(*command, "--format", "json", cwd=bank.parent).stdout)["warnings"]
    assert warning["code"] == "unrelated-citation"
