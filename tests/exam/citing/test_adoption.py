"""Copying a carried run into the author's root."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mcpprobe.errors import DamagedEvidence, UnwritableEvidence
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store import matrix
from mcpprobe.evidence.verify import Verification, verify
from mcpprobe.exam import bundled_runs as bundled
from mcpprobe.exam.citations.sources import Sources

from support.citing import MODERN, UNKNOWN_METHOD, check, cite, codes, filed, refresh


@pytest.fixture
def carry(tmp_path, monkeypatch, conforming):
    """Makes the package carry one run of `acme`, and returns the file that it was made from."""

    def pack(days_ago=5):
        run = filed(conforming, Root(tmp_path / f"made-{days_ago}"), days_ago=days_ago)
        path = tmp_path / f"carried-{days_ago}" / run.parent.name / f"{run.name}.gz"
        path.parent.mkdir(parents=True)
        path.write_bytes(gzip.compress(run.read_bytes()))
        monkeypatch.setattr(bundled, "FOLDER", path.parents[1])
        return run

    return pack


def adopt(root):
    sources = Sources(root)
    return sources.adopt(sources.best(UNKNOWN_METHOD, MODERN, "acme"))


def test_the_copy_is_exact_and_made_once(root, carry):
    original = carry()
    Sources(root).best(UNKNOWN_METHOD, MODERN)
    assert not root.path.exists()
    assert [adopt(root), adopt(root)] == [True, False]
    assert [path.read_bytes() for path in root.run_files()] == [original.read_bytes()]
    assert verify(root) == Verification(1, [])
    assert not list(root.pending.iterdir())


def test_several_at_once_make_one_copy(root, carry, conforming):
    carry()
    filed(conforming, root, "own")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(adopt, [root] * 4))
    assert verify(root) == Verification(2, [])


@pytest.mark.parametrize("step", [(Path, "replace"), (matrix, "append"), (Path, "rename")])
def test_a_failure_at_any_step_is_finished_by_the_next_try(root, carry, conforming, step):
    def refuse(*arguments):
        raise OSError(28, "No space left on device")

    original = carry()
    filed(conforming, root, "own")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*step, refuse)
        with pytest.raises(UnwritableEvidence, match="No space left"):
            adopt(root)
    assert {problem.kind for problem in verify(root).problems} <= {"unfinished"}
    adopt(root)
    assert verify(root) == Verification(2, [])
    assert original.read_bytes() in [path.read_bytes() for path in root.run_files()]


def test_a_run_that_only_the_package_has_is_missing_until_it_is_copied(root, carry, bank):
    carry()
    cite(bank, "1", UNKNOWN_METHOD, MODERN, root)
    root.run_files()[0].unlink()
    (item,) = check(bank, root).questions
    assert codes(item) == ["record-missing"]
    assert "mcpprobe cite" in item.findings[0].message
    adopt(root)
    assert verify(root) == Verification(1, [])
    assert check(bank, root).questions[0].verdict == "CORROBORATED"


def test_a_newer_package_brings_newer_records(root, carry, bank):
    carry(days_ago=300)
    cite(bank, "1", UNKNOWN_METHOD, MODERN, root)
    carry(days_ago=2)
    assert check(bank, root).questions[0].verdict == "STALE"
    assert refresh(bank, root) == ["moved"]


def test_a_damaged_package_says_so(root, carry):
    carry()
    (path,) = bundled.FOLDER.glob("*/*")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(DamagedEvidence, match="Reinstall"):
        adopt(root)


def test_a_run_that_another_process_adopted_meanwhile_is_no_damage(with_carried, root):
    first, second = Sources(root), Sources(root)
    cited = first.best("jsonrpc.unknown-method", "2026-07-28")
    assert second.adopt(second.by_id(cited.id))
    assert first.best("jsonrpc.unknown-method", "2026-07-28").id == cited.id
    assert not first.damage
