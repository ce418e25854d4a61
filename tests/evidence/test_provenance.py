"""What a run says of where it came from."""

import sys

import pytest
from evidence.stored import commit, git

from mcpprobe.evidence import recorder
from mcpprobe.evidence.recorder import checkout_of, ci_run
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.runs import Run
from mcpprobe.runner.plan import plan_run
from mcpprobe.targets.options import Options

from support.running import in_process

GITHUB = {
    "GITHUB_SERVER_URL": "https://github.example",
    "GITHUB_REPOSITORY": "acme/notes",
    "GITHUB_RUN_ID": "42",
}
SERVER = "import runpy, sys; sys.argv[1:] = ['dual']; runpy.run_module('mcpprobe.reference', run_name='__main__')"  # noqa: E501
QUICK = "--quick", "--revision", "2026-07-28"


@pytest.fixture
def repository(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "server.py").write_text(SERVER)
    (folder / ".gitignore").write_text("dist/\nnode_modules/\n")
    commit(folder)
    return folder


def head(folder):
    return git(folder, "rev-parse", "HEAD").stdout.strip()


def written(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("changed")
    return path


@pytest.mark.process
def test_a_run_records_its_label_commit_and_ci_run(repository, tmp_path):
    command = "--", sys.executable, "notes/server.py"
    done = in_process("run", *QUICK, "--label", "v1.4.0", *command, cwd=tmp_path, env=GITHUB)
    assert done.returncode == 0, done.stderr
    run = Run.read(Root(tmp_path).run_files()[0])
    assert run.header.git.model_dump() == {
        "commit": head(repository),
        "modified": False,
        "found_by": "script",
    }
    shown = in_process("show", run.records[0].id, cwd=tmp_path).stdout
    receipt = in_process("report", cwd=tmp_path).stdout.partition("## Scope")[0].replace("\\", "")
    for text in ("v1.4.0", head(repository), "https://github.example/acme/notes/actions/runs/42"):
        assert text in shown
        assert text in receipt


def test_check_takes_a_label(tmp_path):
    (tmp_path / "mcpprobe.toml").write_text('[targets.a]\nfixture = "modern"\nquick = true')
    done = in_process("check", "--update", "--record", "--label", "2.0", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert Run.read(Root(tmp_path).run_files()[0]).header.label == "2.0"
    assert "--label takes" in in_process("check", "--label", "a\nb", cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("target", "is_given"),
    [("http://localhost:1/mcp", True), ("https://example.com/mcp", False), ("fixture:dual", False)],
)
def test_only_a_server_on_this_machine_is_given_a_commit(repository, target, is_given):
    found = plan_run(target, Options(cwd=repository)).header("http", "none", {}).checkout()
    assert (found and found.found_by) == ("working-directory" if is_given else None)


def test_someone_elses_program_is_not_taken_for_the_checkouts(repository):
    for script in ("node_modules/other/index.js", "dist/index.js"):
        written(repository / script)
    for command, found_by in [
        (["npx", "-y", "other", "x" * 5000], "working-directory"),
        (["node", "node_modules/other/index.js"], "working-directory"),
        (["node", "dist/index.js"], "script"),
        (["./server.py"], "script"),
    ]:
        found = checkout_of(command, repository)
        assert (found.found_by, found.modified) == (found_by, False)


def test_uncommitted_changes_are_told_but_new_evidence_is_none(repository):
    matrix = written(repository / "ci/matrix/conformance-matrix.json")
    commit(repository)
    matrix.write_text("another row")
    written(repository / "report.xml")
    assert not checkout_of(["python", "server.py"], repository).modified
    assert checkout_of(["python", written(repository / "new.py").name], repository).modified
    written(repository / ".gitignore")
    assert checkout_of(["python", "server.py"], repository).modified


def test_without_a_commit_or_git_there_is_none(repository, tmp_path, monkeypatch):
    git(tmp_path, "init", "empty")
    assert checkout_of(["python"], tmp_path / "empty") is None
    monkeypatch.setenv("PATH", "")
    assert checkout_of(["python"], repository) is None


@pytest.mark.parametrize(
    ("env", "url"),
    [
        ({"GITHUB_SERVER_URL": "https://github.example"}, None),
        ({"CI_JOB_URL": "https://gitlab.example/a/-/jobs/7"}, "https://gitlab.example/a/-/jobs/7"),
        ({"BUILD_URL": "https://u:hunter2222@ci.example/7/"}, "https://[redacted]@ci.example/7/"),
        ({"BUILD_URL": "javascript:alert(1)"}, None),
    ],
)
def test_the_ci_run(monkeypatch, env, url):
    monkeypatch.setattr(recorder.os, "environ", env)
    assert ci_run() == url
