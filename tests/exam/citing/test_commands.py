"""`cite`, `exam cite`, `exam refresh` and `exam check` as commands."""

import json
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from mcpprobe.exam.banks import read_bank
from mcpprobe.exam.check import CheckedBanks, CheckedItem, ExamFinding, check_banks
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.report.exam_check import check_markdown

from support.citing import LEGACY, MODERN, UNKNOWN_METHOD, cite, edit, filed
from support.running import cli

SUBJECT = UNKNOWN_METHOD, "--revision", MODERN, "--target", "acme"


@pytest.fixture
def run(root, conforming, tmp_path):
    filed(conforming, root, days_ago=400)
    return lambda *words: cli(*words, "--root", root.path, cwd=tmp_path)


def test_cite_in_each_format(run, root):
    data = json.loads(run("cite", *SUBJECT, "--format", "json").stdout)
    assert data["id"] == Sources(root).best(UNKNOWN_METHOD, MODERN).id
    assert run("cite", data["token"]).stdout == data["sentence"] + "\n"
    markdown = run("cite", data["id"], "--format", "markdown").stdout
    assert f"[{UNKNOWN_METHOD}](https://" in markdown
    assert markdown.endswith(data["token"] + "\n")
    refused = run("cite", data["id"], "--revision", LEGACY)
    assert (refused.returncode, refused.stdout) == (2, "")


@pytest.mark.parametrize("command", ["cite", "show"])
def test_a_pasted_token_stands_for_its_id(run, root, command):
    record_id = Sources(root).best(UNKNOWN_METHOD, MODERN).id
    assert record_id in run(command, rf"\[mcpprobe:{record_id}\].").stdout


def test_show_tells_how_to_get_a_carried_record(with_carried, root, tmp_path):
    record_id = Sources(root).best(UNKNOWN_METHOD, MODERN).id
    done = cli("show", record_id, cwd=tmp_path)
    assert done.returncode == 2
    assert f"`mcpprobe cite {record_id}`" in done.stderr


def test_an_old_carried_record_is_renewed_by_an_upgrade(with_carried, root, bank):
    cite(bank, "1", UNKNOWN_METHOD, MODERN, root)
    later = datetime.now(UTC) + timedelta(days=400)
    (item,) = check_banks([read_bank(bank)], Sources(root), now=later).questions
    assert "Upgrade mcpprobe for a newer run of " in item.findings[0].message


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cite", UNKNOWN_METHOD], "Give --revision"),
        (["cite", "2026-x"], "not a record id"),
        (["exam", "cite", "bank.json", "7", *SUBJECT], "no question '7'"),
        (["exam", "check", "bank.json", "absent.json"], "absent.json"),
        (["exam", "check", "bank.json", "--max-age", "-1"], "--max-age"),
        (["exam", "check", "prose.md"], "nothing to check"),
    ],
)
def test_bad_input(run, bank, words, message):
    before = bank.read_bytes()
    bank.with_name("prose.md").write_text("Some words.\n")
    done = run(*words)
    assert (done.returncode, done.stdout, bank.read_bytes()) == (2, "", before)
    assert message in done.stderr


def test_the_loop(run, root, bank, conforming, violating):
    exam, before = partial(run, "exam"), bank.read_bytes()
    assert '\n+      "explanation": "See' in exam("cite", bank, "1", *SUBJECT, "--dry-run").stdout
    assert bank.read_bytes() == before
    assert json.loads(exam("cite", bank, "1", *SUBJECT, "--format", "json").stdout)["written"]

    stale = exam("check", bank, "--max-age", "0", "--strict", "--format", "json")
    (question,) = json.loads(stale.stdout)["questions"]
    assert (stale.returncode, question["verdict"]) == (1, "STALE")
    assert (question["bank"], question["id"], question["line"]) == (str(bank), "1", 3)
    assert set(question["findings"][0]) == {"code", "message"}

    filed(conforming, root, days_ago=300)
    cited = bank.read_bytes()
    assert "1 moved" in exam("refresh", bank, "--dry-run").stdout
    assert bank.read_bytes() == cited
    assert exam("refresh", bank).returncode == 0
    assert bank.read_bytes() != cited

    filed(violating, root, days_ago=200)
    stopped = exam("refresh", bank, "--format", "json")
    assert (stopped.returncode, json.loads(stopped.stdout)["citations"][0]["action"]) == (
        1,
        "changed",
    )
    assert "| 3 | 1 | CONTRADICTED |" in exam("check", bank, "--format", "markdown").stdout
    edit(bank, "recorded SUPPORTED", "recorded UNKNOWN")
    broken = exam("check", bank)
    assert (broken.returncode, broken.stdout.split()[:2]) == (1, ["BROKEN", f"{bank}:3"])


def test_foreign_text_stays_text_in_markdown():
    text = "<b>|[a](https://x) *y* _z_\n\x1b"
    report = check_markdown(
        CheckedBanks([CheckedItem("b", text, 1, findings=[ExamFinding("c", text)])], [])
    )
    escaped = r"&lt;b&gt;\|\[a\](https\://x) \*y\* \_z\_\\n\\x1b"
    assert report.endswith(f"| 1 | {escaped} | UNCITED | `c`: {escaped} |\n")
