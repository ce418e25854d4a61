import json
import shutil

import pytest
from evidence.stored import commit, edited, git, lines_of, problems, rechained, record_run
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mcpprobe.errors import UsageError
from mcpprobe.evidence.root import MATRIX_PATH, Root
from mcpprobe.evidence.verify import MEANINGS

from support.running import PROJECT, cli


@pytest.fixture
def lines(root):
    return lines_of(root.run_files()[0])


def problems_with(root, lines):
    root.run_files()[0].write_bytes(b"".join(lines))
    return problems(root)


def replaced(lines, index, line):
    return [*lines[:index], line, *lines[index + 1 :]]


def test_intact_evidence_passes(recorded):
    done = cli("verify", "--format", "json", cwd=recorded.path)
    assert done.returncode == 0
    assert json.loads(done.stdout) == {"ok": True, "runs": 2, "problems": [], "warnings": []}


def test_the_command_names_the_file_and_index_of_an_edit(root, lines):
    problems_with(root, replaced(lines, 1, lines[1].replace(b'"status":200', b'"status":500')))
    path = root.relative(root.run_files()[0])
    done = cli("verify", "--format", "json", cwd=root.path)
    report = json.loads(done.stdout)
    (problem,) = report["problems"]
    assert (done.returncode, report["ok"]) == (1, False)
    assert (problem["path"], problem["index"], problem["kind"]) == (path, 1, "edited")
    done = cli("verify", cwd=root.path)
    assert done.returncode == 1
    assert f"{path}\n  entry 1: " in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("rehash", [False, True])
def test_an_edit_to_the_chains_own_members_is_placed_exactly(root, lines, rehash):
    last = len(lines) - 1
    for index, line in enumerate(lines):
        changes = [{"index": n} for n in (-1, 0, index - 1, index + 1, last, 10**9, "1")]
        changes += [{"kind": kind} for kind in ("run", "exchange", "record", "seal", 3)]
        changes += [{"prev": prev} for prev in (None, "0" * 64, [], json.loads(lines[2])["hash"])]
        for change in changes:
            if (changed := edited(line, rehash, **change)) != line:
                found = problems_with(root, replaced(lines, index, changed))
                assert found == [("edited", index)], change


VALUES = st.none() | st.booleans() | st.integers(max_value=1) | st.text(max_size=5) | st.just({})


@pytest.fixture(scope="module")
def scratch(recorded, tmp_path_factory):
    return Root(shutil.copytree(recorded.path, tmp_path_factory.mktemp("edits") / "root"))


@pytest.mark.slow
@settings(max_examples=150)
@given(data=st.data(), rehash=st.booleans(), value=VALUES)
def test_an_edit_to_any_member_is_placed_exactly(recorded, scratch, data, rehash, value):
    lines = lines_of(recorded.run_files()[0])
    index = data.draw(st.integers(0, len(lines) - 1))
    member = data.draw(st.sampled_from(list(json.loads(lines[index]))[:-1]))
    changed = edited(lines[index], rehash, **{member: value})
    assume(changed != lines[index])
    ((kind, place),) = problems_with(scratch, replaced(lines, index, changed))
    assert place == index
    assert kind == "edited" or (rehash and index == len(lines) - 1)


@pytest.mark.slow
@settings(max_examples=150)
@given(data=st.data(), byte=st.integers(0, 255).filter(lambda byte: byte != ord("\n")))
def test_a_changed_byte_is_placed_exactly(recorded, scratch, data, byte):
    lines = lines_of(recorded.run_files()[0])
    index = data.draw(st.integers(0, len(lines) - 1))
    line = bytearray(lines[index])
    line[data.draw(st.integers(0, len(line) - 2))] = byte
    assume(line != lines[index])
    assert problems_with(scratch, replaced(lines, index, line)) == [("edited", index)]


def test_several_edits_are_each_named(root, lines):
    for index, rehash in ((1, True), (4, False), (5, False), (9, True)):
        lines[index] = edited(lines[index], rehash, note="x")
    assert problems_with(root, lines) == [("edited", index) for index in (1, 4, 5, 9)]


def test_a_removed_entry(root, lines):
    for index in range(len(lines) - 1):
        assert problems_with(root, lines[:index] + lines[index + 1 :]) == [("removed", index)]


def test_an_inserted_line(root, lines):
    for index in range(1, len(lines)):
        forged = edited(lines[index - 1], True, index=index, prev=json.loads(lines[index])["prev"])
        for line in (b"\n", b"{}\n", lines[index - 1], forged):
            found = problems_with(root, [*lines[:index], line, *lines[index:]])
            assert found == [("inserted", index)], line


@pytest.mark.parametrize("addition", [b"\n", b"{}\n", b"no line end"])
def test_anything_after_the_seal(root, lines, addition):
    assert problems_with(root, [*lines, addition]) == [("inserted", len(lines))]


def test_reordered_entries(root, lines):
    for index in range(len(lines) - 1):
        swapped = [*lines[:index], lines[index + 1], lines[index], *lines[index + 2 :]]
        assert problems_with(root, swapped) == [("reordered", index)]


def test_a_cut_file(root, lines):
    for index, line in enumerate(lines):
        for rest in (b"", line[:40]):
            assert problems_with(root, [*lines[:index], rest]) == [("truncated", index)]


def test_a_rewritten_chain_is_caught_by_the_matrix(root, lines):
    lines[1] = edited(lines[1], False, connection=99)
    assert problems_with(root, rechained(lines)) == [("resealed", len(lines) - 1)]


def test_a_deleted_run(root):
    run_id = root.run_id(root.run_files()[0])
    root.run_files()[0].unlink()
    report = json.loads(cli("verify", "--format", "json", cwd=root.path).stdout)
    problem = {"path": MATRIX_PATH, "index": None, "kind": "missing-run", "run": run_id}
    assert report["problems"] == [problem]


def test_a_copied_run(root):
    path = root.run_files()[0]
    shutil.copy(path, path.with_name(f"copy-{path.name}"))
    assert problems(root) == [("misplaced", None)]


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda m: replaced(m, 1, m[1].replace(b'"SUPPORTED', b'"UNKNOWN', 1)), "matrix-mismatch"),
        (lambda m: m[:2] + m[3:], "matrix-mismatch"),
        (lambda m: m[:3] + m[4:], "matrix-mismatch"),
        (lambda m: m[:3] + m[2:], "matrix-damaged"),
        (lambda m: m[:-1], "matrix-damaged"),
        (lambda m: [b"[" * 100_000], "matrix-damaged"),
        (lambda m: [], "matrix-damaged"),
    ],
)
def test_a_matrix_that_disagrees(root, change, kind):
    root.matrix.write_bytes(b"".join(change(lines_of(root.matrix))))
    assert problems(root) == [(kind, None)]


def test_crlf_is_no_damage(root):
    commit(root.path)
    for path in (*root.run_files(), root.matrix):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert problems(root, "HEAD") == []
    record_run(root)
    assert problems(root, "HEAD") == []


def test_against_a_commit_finds_what_is_consistent_in_itself(root, lines):
    commit(root.path.parent)  # the root need not be the repository's top
    record_run(root)
    assert problems(root, "HEAD") == []
    problems_with(root, rechained(replaced(lines, 1, edited(lines[1], False, connection=99))))
    root.run_files()[1].unlink()
    root.matrix.unlink()
    assert cli("matrix", "rebuild", cwd=root.path).returncode == 0
    assert problems(root) == []
    assert problems(root, "HEAD") == [("changed", None), ("deleted", None)]


def test_against_a_commit_finds_that_all_evidence_is_gone(root):
    commit(root.path)
    git(root.path, "rm", "-r", "evidence", "matrix")
    done = cli("verify", "--against", "main", "--format", "json", cwd=root.path)
    assert done.returncode == 1
    assert [problem["kind"] for problem in json.loads(done.stdout)["problems"]] == ["deleted"] * 2


@pytest.mark.parametrize("ref", ["no-such-branch", "--all", ""])
def test_against_needs_a_commit(root, ref):
    commit(root.path)
    with pytest.raises(UsageError, match=f"'{ref}' is no commit"):
        problems(root, ref)


def test_a_run_of_a_newer_format_is_refused_and_not_called_damaged(root, lines):
    with pytest.raises(UsageError, match=r"format 2.*Upgrade"):
        problems_with(root, rechained([edited(lines[0], False, format=2), *lines[1:]]))


def test_every_kind_of_problem_is_documented():
    page = (PROJECT / "docs" / "formats.md").read_text("utf-8")
    assert [kind for kind in MEANINGS if f"`{kind}`" not in page] == []
