"""The author's guide, followed command by command."""

import json
import os
import re
import shutil
import subprocess

import pytest
import yaml

from mcpprobe.exam.banks import read_bank
from mcpprobe.exam.citations.mentions import mentions_in

from support import manual
from support.running import PROJECT, cli

pytestmark = [
    pytest.mark.docs,
    pytest.mark.skipif(
        not (shutil.which("sh") and shutil.which("git")), reason="the guide needs a shell and git"
    ),
]

GUIDE = PROJECT / "docs/exam-guide.md"
STEPS = dict(re.findall(r"(?ms)^## (\d)\. (.*?)(?=^## |\Z)", GUIDE.read_text("utf-8")))
FIXTURE = ("--revision", "2026-07-28", "--target", "fixture:dual")
GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "Author",
    "GIT_AUTHOR_EMAIL": "author@example.com",
    "GIT_COMMITTER_NAME": "Author",
    "GIT_COMMITTER_EMAIL": "author@example.com",
}


def blocks(step, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", STEPS[step])


def follow(step, folder):
    """The carried runs grow old, and the guide has to work then too, so age is left out."""
    commands = "".join(blocks(step, "sh"))
    assert commands
    commands = commands.replace("exam check", "exam check --max-age 36500")
    return manual.follow(commands, folder, env=GIT)


def cited(bank):
    (mention,) = mentions_in(read_bank(bank).questions[0].rationale)
    return mention


def test_the_guide_leads_from_nothing_to_a_checked_citation(tmp_path):
    assert list(STEPS) == list("123456")
    exam, checkout = tmp_path / "my-exam", tmp_path / "checkout"
    bank = exam / "questions.yaml"
    follow("2", tmp_path)
    (tmp_path / "questions.json").write_text(json.dumps(yaml.safe_load(bank.read_bytes())))
    assert "1 UNCITED" in follow("1", tmp_path)

    assert "1. http.method-not-found-404 at 2026-07-28" in follow("3", exam)
    assert "fixture" not in cited(bank).passage

    (shown,) = blocks("4", "text")
    assert shown in follow("4", exam)
    wrong = bank.read_text("utf-8").replace("answer: HTTP 404", "answer: HTTP 200")
    (exam / "wrong.yaml").write_text(wrong, "utf-8")
    done = cli("exam", "check", "wrong.yaml", cwd=exam)
    assert (done.returncode, done.stdout.split()[0]) == (1, "CONTRADICTED")

    follow("5", exam)
    subprocess.run(["git", "clone", "--quiet", exam, checkout], check=True)
    assert cli("verify", cwd=checkout).returncode == 0
    assert cli("exam", "check", "questions.yaml", cwd=checkout).returncode == 0

    follow("6", exam)
    newest = cli("cite", "http.method-not-found-404", *FIXTURE, cwd=exam).stdout
    assert cited(bank).token in newest
