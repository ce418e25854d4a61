"""What format 1 stored, which every later version must open. The sample is never rewritten."""

import hashlib
import json
import shutil

import pytest

from support.running import cli, entries
from support.surface import SAMPLE

FROZEN = "e6cc07048f692860a9428e486f1f4787521b8aad7e5b0989328c5cafa807554c"
PROBE = "session.terminated-404"


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "sample")


def said(root, *arguments, code=0):
    done = cli(*arguments, "--format", "json", cwd=root)
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


def stored(root):
    return {path: path.read_bytes() for path in sorted(root.rglob("*")) if path.is_file()}


def digest_of(sample):
    return hashlib.sha256(b"".join(stored(sample).values()).replace(b"\r\n", b"\n")).hexdigest()


def test_the_sample_is_the_one_that_was_frozen():
    assert digest_of(SAMPLE) == FROZEN


def test_it_verifies_and_its_matrix_follows_from_its_runs(root):
    rows = json.loads((root / "matrix/conformance-matrix.json").read_text())["rows"]
    assert said(root, "verify")["problems"] == []
    said(root, "matrix", "rebuild")
    rebuilt = json.loads((root / "matrix/conformance-matrix.json").read_text())["rows"]
    assert [{key: new[key] for key in old} for old, new in zip(rows, rebuilt, strict=True)] == rows


def test_a_record_of_each_run_opens_whole(root):
    runs = sorted(root.glob("evidence/runs/*/*.jsonl"))
    assert len(runs) == 4
    for run in runs:
        lines = entries(run)
        record = [line for line in lines if line["kind"] == "record" and line["exchanges"]][-1]
        shown = said(root, "show", f"{lines[0]['run']}-{record['hash'][:12]}")
        for key in record.keys() - {"index", "kind", "prev", "hash"}:
            assert shown["record"][key] == record[key]
        assert len(shown["exchanges"]) == len(record["exchanges"])


def test_its_history_is_told(root):
    changed = cli("diff", "notes~1", "notes", cwd=root).stdout
    assert PROBE in changed
    assert PROBE in cli("report", "--format", "csv", cwd=root).stdout


def test_its_baseline_holds_and_a_new_run_joins_the_old_ones(root):
    before = {path: data for path, data in stored(root).items() if "runs" in path.parts}
    assert said(root, "check", "--record")["differences"] == []
    assert said(root, "verify")["problems"] == []
    assert before.items() < stored(root).items()


def test_its_citation_still_resolves(root):
    done = cli("exam", "check", "--strict", "--max-age", "36500", "questions.yaml", cwd=root)
    assert done.returncode == 0, done.stdout
    shutil.rmtree(root / "evidence")
    shutil.rmtree(root / "matrix")
    assert cli("exam", "check", "questions.yaml", cwd=root).returncode != 0
