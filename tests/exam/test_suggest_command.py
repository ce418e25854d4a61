"""`mcpprobe exam suggest`, as an author runs it."""

import json
import re
import shlex

import pytest

from mcpprobe.evidence.root import Root
from mcpprobe.exam import bundled_runs
from mcpprobe.exam.banks import read_bank
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.exam.suggest.advice import advise

from support.running import cli

QUESTIONS = [
    {
        "question": "In 2026-07-28, which error does a completion for an unknown prompt get?",
        "options": ["-32602", "-32601", "-32603"],
        "correct": 0,
        "explanation": "The params are invalid.",
    },
    {
        "question": "Which vendor is \x1b[31mbest\x1b[0m [bold]known[/bold], and the best funded?",
        "options": ["The first", "The second", "The third"],
        "correct": 1,
        "explanation": "It is a matter of opinion.",
    },
    {
        "question": "In 2025-06-18, what does a ping request get in reply?",
        "options": ["A pong", "Nothing", "An empty result"],
        "correct": 2,
        "explanation": "Its arrival is enough.",
    },
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my bank.json").write_text(json.dumps({"questions": QUESTIONS}, indent=1))
    return tmp_path


def suggested(folder, *options):
    done = cli("exam", "suggest", "my bank.json", "--format", "json", *options, cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["questions"]


def test_every_question_is_listed_and_nothing_is_written(folder):
    before = (folder / "my bank.json").read_bytes()
    first, second, third = suggested(folder)
    assert [q["id"] for q in (first, second, third)] == ["1", "2", "3"]
    assert first["probes"][0]["probe"] == "completion.invalid-params"
    assert second["probes"] == []
    assert third["probes"][0]["revision"] == "2025-06-18"
    assert [path.name for path in folder.iterdir()] == ["my bank.json"]
    assert (folder / "my bank.json").read_bytes() == before


def test_the_command_offered_for_an_unobserved_probe_observes_it(folder, monkeypatch):
    monkeypatch.setattr(bundled_runs, "FOLDER", folder / "absent")

    def lead():
        return advise(read_bank(folder / "my bank.json"), Sources(Root(folder / "kept")))[0].leads[
            0
        ]

    assert lead().evidence is None
    assert cli(*shlex.split(lead().observe)[1:], cwd=folder).returncode == 0
    assert (lead().evidence.record.status, lead().observe) == ("SUPPORTED", None)


def test_the_example_command_cites_the_evidence_that_was_shown(folder):
    shown = suggested(folder)[0]["probes"][0]
    assert not shown["cited"]
    example = cli("exam", "suggest", "my bank.json", cwd=folder).stdout.splitlines()[-1]
    assert cli(*shlex.split(example)[1:], cwd=folder).returncode == 0
    assert shown["evidence"]["id"] in (folder / "my bank.json").read_text()
    assert suggested(folder)[0]["probes"][0] == {**shown, "cited": True}


def test_a_stem_is_shown_as_text(folder):
    text = cli("exam", "suggest", "my bank.json", cwd=folder).stdout
    assert "[bold]known[/bold]" in text
    assert "\x1b" not in text
    assert not re.search(r"\bbest\b", text)
    assert "No probe seems to bear on it." in text
    assert "3 questions, 2 with suggestions." in text


def test_a_missing_bank_is_a_usage_error(tmp_path):
    done = cli("exam", "suggest", "absent.yaml", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "absent.yaml" in done.stderr
