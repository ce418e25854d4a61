"""The composite action and the workflows, as far as they can be tried without GitHub."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml
from evidence.stored import commit, git
from report.made_up import SPOKEN, add_run

from mcpprobe.evidence.root import Root

from support.keys import needs_ssh_keygen, new_key, signers_line
from support.manual import blocks, follow
from support.running import PROJECT

ACTION = yaml.safe_load((PROJECT / "action.yml").read_text())
STEPS = {step["id"]: step.get("run") for step in ACTION["runs"]["steps"]}
(NIGHTLY,) = blocks("docs/receipts.md", "yaml")

# Stands in for the Python of setup-python, which starts only once it is told of its library.
# Installing is left out: its "environment" is the one that the tests run in.
PYTHON = f"""#!/bin/sh
case "$LD_LIBRARY_PATH" in *toolcache/bin/../lib) ;; *) exit 127 ;; esac
case "$2" in
  venv) mkdir -p "$5/bin" && cp "$0" "$5/bin/python" ;;
  pip) echo "$*" >> "$RUNNER_TEMP/pip.log" ;;
  *) exec {shlex.quote(sys.executable)} "$@" ;;
esac
"""


class Runner:
    def __init__(self, folder):
        self.workspace, self.temp = folder / "workspace", folder / "temp"
        self._python = folder / "toolcache/bin/python"
        for made in (self.workspace, self.temp, self._python.parent):
            made.mkdir(parents=True)
        self._python.write_text(PYTHON)
        self._python.chmod(0o755)
        self.outputs = {}

    def step(self, script, **env):
        (output := self.temp / "output").write_text("")
        env |= {"RUNNER_TEMP": self.temp, "GITHUB_OUTPUT": output, "PYTHON": self._python}
        env |= {"GITHUB_WORKSPACE": self.workspace, "GITHUB_ACTION_PATH": PROJECT}
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=self.workspace,
            env={**os.environ, "GITHUB_ACTIONS": "", "GIT_CONFIG_GLOBAL": os.devnull, **env},
            capture_output=True,
            text=True,
        )
        self.outputs |= (line.split("=", 1) for line in output.read_text().splitlines())
        return done

    def action(self, arguments, key=""):
        """Returns the step that ran mcpprobe. The others must succeed."""
        assert (done := self.step(STEPS["install"])).returncode == 0, done.stderr
        probed = self.step(STEPS["probe"], MCPPROBE_ARGS=arguments)
        if key:
            done = self.step(STEPS["sign"], MCPPROBE_ARGS=arguments, SIGNING_KEY=key)
            assert done.returncode == 0, done.stderr
            assert not list(self.temp.glob("key*"))
        return probed


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


@pytest.mark.slow
def test_the_action_passes_its_arguments_unexpanded(runner):
    arguments = "run fixture:dual+session.terminated-404 --only session.*\n"
    done = runner.action(arguments + "--revision 2025-11-25 --name 'my $(server) *'")
    assert (done.returncode, runner.outputs) == (1, {"exit-code": "1"})
    assert "· my $(server) * ·" in done.stdout


@pytest.mark.slow
@needs_ssh_keygen
@pytest.mark.parametrize("root", ["ci", "../elsewhere"])
def test_the_action_signs_its_own_run_and_none_that_was_committed(runner, tmp_path, root):
    add_run(Root(runner.workspace / "ci"), "planted", 1, SPOKEN)
    commit(runner.workspace)
    pasted = new_key(tmp_path / "ci").read_text().strip().replace("\n", "\r\n")
    runner.action(f"run fixture:modern --quick --revision 2026-07-28 --root={root}", pasted)
    (signature,) = (runner.workspace / root).glob("evidence/runs/*/*.sig")
    assert "fixture-modern" in signature.name


@pytest.mark.docs
@needs_ssh_keygen
def test_the_nightly_workflow_publishes_a_signed_receipt(runner, tmp_path):
    key, workspace = new_key(tmp_path / "ci"), runner.workspace
    (workspace / "mcpprobe.toml").write_text('[targets.notes]\nfixture = "modern"\nquick = true')
    (workspace / "allowed_signers").write_text(signers_line(key))
    add_run(Root(workspace), "notes", 1, SPOKEN)
    follow(f"mcpprobe sign --key {key}", workspace)
    commit(workspace)
    git(tmp_path, "init", "--bare", "origin")
    git(workspace, "push", "--set-upstream", tmp_path / "origin", "main")
    git(workspace, "tag", "v1.4.0")

    for step in yaml.safe_load(NIGHTLY)["jobs"]["receipt"]["steps"]:
        if given := "mcpprobe@" in step.get("uses", "") and step["with"]:
            arguments = re.sub(r"\$\{\{.*\.(\w+) }}", lambda m: runner.outputs[m[1]], given["args"])
            done = runner.action(arguments, key.read_text() * ("signing-key" in given))
        else:
            done = runner.step(step.get("run", "").replace("npm ci", ""))
        assert done.returncode == 0, done.stdout + done.stderr
    assert len((runner.temp / "pip.log").read_text().splitlines()) == 1
    assert "<dd>v1.4.0</dd>" in (workspace / "site/index.html").read_text()
    assert "2026-07-28" in (workspace / "site/badge.svg").read_text()
    git(tmp_path, "clone", "--branch", "main", "origin", "reader")
    verify = "mcpprobe verify --signers allowed_signers"
    assert "ci@example.com signed 2 runs" in follow(verify, tmp_path / "reader")


@pytest.mark.docs
@needs_ssh_keygen
def test_the_commands_of_the_page_on_receipts(tmp_path):
    commands = "".join(blocks("docs/receipts.md")).replace(" -- node", " --quick -- node")
    said = follow(commands, tmp_path)
    assert "ci@example.com signed 1 run" in said
    assert 'Good "mcpprobe" signature for ci@example.com' in said


def test_actionlint_accepts_the_action_and_the_workflows(tmp_path):
    if not shutil.which("actionlint"):
        is_due = os.environ.get("CI") and sys.platform == "linux"
        (pytest.fail if is_due else pytest.skip)("actionlint is not installed")
    # It reads only the metadata of an action, so the steps are also given to it as a workflow.
    inputs = {name: {**given, "type": "string"} for name, given in ACTION["inputs"].items()}
    outputs = {name: given["value"] for name, given in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    shutil.copytree(PROJECT / ".github", tmp_path / ".github")
    shutil.copy(PROJECT / "action.yml", tmp_path)
    (tmp_path / ".git").mkdir()
    (tmp_path / ".github/workflows/steps.yml").write_text(yaml.safe_dump(workflow))
    nightly = NIGHTLY.replace("OWNER/mcpprobe@COMMIT", "./")
    (tmp_path / ".github/workflows/nightly.yml").write_text(nightly)
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
