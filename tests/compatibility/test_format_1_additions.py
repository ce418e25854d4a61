"""The stored forms that 0.2.0 added to format 1. The sample is never rewritten."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from compatibility.test_format_1 import digest_of, said

from support.keys import needs_ssh_keygen
from support.running import cli

SAMPLE = Path(__file__).with_name("format-1-additions")
FROZEN = "36417084c5fe4f6cc0591ad8252b5e5b1ad52b1f72911c4d20d5863ef54133d6"
COMPACTED, PLAIN = "20261229-c2fab96f58", "20261229-6959eb8ef6"

pytestmark = needs_ssh_keygen


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return shutil.copytree(SAMPLE, tmp_path / "sample")


def test_the_sample_is_the_one_that_was_frozen():
    assert digest_of(SAMPLE) == FROZEN


def test_its_signatures_verify_before_and_after_a_rebuild(root):
    for _ in range(2):
        verified = said(root, "verify", "--signers", "allowed_signers")
        assert (verified["problems"], verified["signers"]) == ([], {"ci@example.com": 3})
        said(root, "matrix", "rebuild")


def test_its_history_spans_compacted_and_plain_runs(root):
    (comparison,) = said(root, "diff", "notes~1", "notes")["comparisons"]
    assert (comparison["a"]["runs"], comparison["b"]["runs"]) == ([COMPACTED], [PLAIN])
    assert comparison["same"]["core"] == 4


def test_its_receipt_names_the_origin_and_the_host(root):
    receipt = cli("report", cwd=root).stdout.replace("\\", "")
    assert "- release: v1.4.0\n" in receipt
    assert "- commit: c3dff14f8386b6bf09bc1352cd1963ea0a6040a6" in receipt
    assert "- CI run: https://github.example.com/example/notes/actions/runs/7\n" in receipt
    assert "- hosts: codex 0.169.0 " in receipt


def test_its_contract_holds_and_catches_a_breaking_change(root):
    assert [d for d in said(root, "check")["differences"] if d["fails"]] == []
    server = root / "server.py"
    server.write_text(server.read_text().replace('"required": ["text"]', '"required": ["to"]'))
    assert "breaking-tool-change" in {d["kind"] for d in said(root, "check", code=1)["differences"]}


def test_its_short_citation_resolves_to_a_compacted_run(root):
    done = cli("exam", "check", "--strict", "--max-age", "36500", "questions.yaml", cwd=root)
    assert done.returncode == 0, done.stdout
    next(root.glob(f"evidence/runs/*/*{COMPACTED[-10:]}.jsonl.xz")).unlink()
    assert cli("exam", "check", "questions.yaml", cwd=root).returncode != 0
