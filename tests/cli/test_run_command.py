import json
import os
import shlex
import sys

import pytest

from support.running import cli
from support.scripted import Scripted, error

QUICK = ["run", "--quick", "--revision", Scripted.revision]


class BreaksAMust(Scripted):
    tools = ({"name": "no-schema"},)


class BreaksAShould(Scripted):
    def answer(self, method, params):
        outcome = super().answer(method, params)
        return error(-32000) if outcome == error(-32601) else outcome


def test_json_has_the_keys_that_scripts_rely_on(tmp_path):
    with Scripted() as server:
        done = cli(*QUICK, "--format", "json", server.url, cwd=tmp_path)
    (output,) = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, done.stderr, output["format"]) == (0, "", 1)
    assert (tmp_path / output["path"]).is_file()
    target = {"name": server.url, "kind": "local", "transport": "http", "auth": "none"}
    assert output["target"] == target
    (record,) = [r for r in output["records"] if r["probe"] == "jsonrpc.unknown-method"]
    assert record["id"].startswith(output["run"] + "-")
    assert record.keys() >= {"observed_at", "expected", "observed", "exchanges", "probe_version"}
    stated = {"revision": server.revision, "scope": "core", "level": "SHOULD", "reason": None}
    stated |= {"status": "SUPPORTED", "violation": None, "strength": "measured"}
    assert record.items() >= stated.items()
    assert record["facts"].items() >= {"http_status": 200, "error_code": -32601}.items()


def test_no_record_writes_nothing(tmp_path):
    done = cli(*QUICK, "--no-record", "--format", "json", "fixture:dual", cwd=tmp_path)
    output = json.loads(done.stdout)
    assert (done.returncode, output["run"], output["path"]) == (0, None, None)
    assert {record["id"] for record in output["records"]} == {None}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("script", "options", "code"),
    [
        (BreaksAMust, [], 1),
        (BreaksAMust, ["--fail-on", "should"], 1),
        (BreaksAMust, ["--fail-on", "never"], 0),
        (BreaksAShould, [], 0),
        (BreaksAShould, ["--fail-on", "should"], 1),
        (Scripted, ["--fail-on", "never", "--revision", "2026-07-28"], 1),
    ],
)
def test_exit_codes(tmp_path, script, options, code):
    with script() as server:
        assert cli(*QUICK, "--no-record", *options, server.url, cwd=tmp_path).returncode == code


def test_several_targets_get_a_line_and_a_run_each_and_1_wins_over_3(tmp_path):
    with Scripted(handle=lambda http: http.reply(401)) as gated, BreaksAMust() as faulty:
        targets = [gated.url, faulty.url, "fixture:dual"]
        done = cli(*QUICK, "--format", "json", "--output", "out.jsonl", *targets, cwd=tmp_path)
    outputs = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert (done.returncode, done.stdout) == (1, "")
    assert [output["target"]["name"] for output in outputs] == targets
    assert len(list(tmp_path.glob("evidence/runs/*/*.jsonl"))) == 3
    assert "asks for credentials" in done.stderr


def test_the_repeat_line_repeats_the_finding(tmp_path):
    with BreaksAMust() as server:
        options = ["--header", "X-Key: ${KEY}", "--name", "my server", server.url]
        first = cli(*QUICK, *options, cwd=tmp_path, env={"KEY": "opensesame"})
        (line,) = [line for line in first.stdout.splitlines() if line.startswith("  repeat")]
        again = cli(*shlex.split(line)[2:], cwd=tmp_path, env={"KEY": "opensesame"})
    assert again.returncode == 1
    assert line in again.stdout


@pytest.mark.parametrize("sign", ["mcpprobe.toml", "matrix/conformance-matrix.json"])
def test_the_root_is_the_nearest_marked_folder_upward(tmp_path, sign):
    project, here = tmp_path / "project", tmp_path / "project" / "src" / "deep"
    here.mkdir(parents=True)
    (project / sign).parent.mkdir(exist_ok=True)
    (project / sign).touch()
    (tmp_path / "mcpprobe.toml").touch()
    cli(*QUICK, "fixture:dual", cwd=here)
    assert list(tmp_path.rglob("evidence")) == [project / "evidence"]
    assert cli("verify", cwd=here).returncode == 0


def test_an_unwritable_root_exits_3_with_a_way_out(tmp_path):
    (tmp_path / "taken").touch()
    done = cli(*QUICK, "--root", "taken", "fixture:dual", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (3, "")
    assert "choose another folder with --root" in done.stderr


def test_a_command_that_is_not_utf8_can_be_recorded(tmp_path):
    done = cli(*QUICK, "--", sys.executable, "-c", "", os.fsdecode(b"caf\xe9"), cwd=tmp_path)
    assert "caf\\udce9" in done.stdout
    assert cli("verify", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("fault", "fail_on", "code", "note"),
    [
        ("batch.receive", "must", 1, "this fails. --fail-on breaks would pass it."),
        ("batch.receive", "breaks", 0, None),
        ("interop.parameter-names", "must", 0, "this passes. --fail-on breaks would fail it."),
        ("interop.parameter-names", "breaks", 1, None),
        ("tools.input-schema-object", "must", 1, None),
    ],
)
def test_an_exit_code_that_the_findings_do_not_suggest_is_explained(
    tmp_path, fault, fail_on, code, note
):
    target = f"fixture:dual+{fault}"
    done = cli("run", "--only", fault, "--fail-on", fail_on, "--no-record", target, cwd=tmp_path)
    assert done.returncode == code
    assert note in done.stdout if note else "--fail-on" not in done.stdout
