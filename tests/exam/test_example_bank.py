"""The example bank, against the evidence that is committed beside it."""

import json
import re
import shutil

from mcpprobe.exam.banks import read_bank
from mcpprobe.exam.citations.mentions import mentions_in
from mcpprobe.spec.revisions import PROTOCOL

from support.running import PROJECT, cli

BANK = PROJECT / "examples/questions.yaml"


def check(bank):
    """With an age limit that the calendar cannot reach, so STALE can only mean another revision."""
    options = "--root", PROJECT, "--max-age", 36500, "--strict", "--format", "json"
    done = cli("exam", "check", bank, *options, cwd=PROJECT)
    return done.returncode, {q["id"]: q for q in json.loads(done.stdout)["questions"]}


def test_every_question_is_cited_and_has_no_finding():
    exit_code, questions = check(BANK)
    assert len(questions) == 20
    assert {id_: q["findings"] for id_, q in questions.items() if q["findings"]} == {}
    assert {q["verdict"] for q in questions.values()} == {"CORROBORATED", "CITED"}
    assert exit_code == 0


def test_every_question_names_the_revision_that_it_cites():
    for question in read_bank(BANK).questions:
        named = set(re.findall("|".join(PROTOCOL), question.stem))
        assert named == {mention.subject[1] for mention in mentions_in(question.rationale)}
        assert len(named) == 1


def test_a_key_that_goes_wrong_is_caught(tmp_path):
    copy = shutil.copy(BANK, tmp_path / BANK.name)
    text = copy.read_text("utf-8")
    copy.write_text(text.replace("answer: HTTP 403", "answer: HTTP 401"), "utf-8")
    exit_code, questions = check(copy)
    wrong = [id_ for id_, q in questions.items() if q["verdict"] == "CONTRADICTED"]
    assert (exit_code, wrong) == (1, ["foreign-origin"])
