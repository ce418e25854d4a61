"""Hosts in `check`, `history`, `diff` and `cite`."""

import json
import sys

import pytest

pytestmark = pytest.mark.process

CONFIG = """
[defaults]
hosts = ["opencode=./sample-host"]
revisions = ["2025-06-18"]
only = ["ping.*", "host.*"]

[targets.notes]
"""
SERVE = json.dumps([sys.executable, "-m", "mcpprobe", "serve", "fixture:plain", "--port", "{port}"])


def test_check_guards_each_tool_that_a_host_has(sample):
    def check(**habits):
        sample.behave(**habits)
        done = sample.command("check", "--format", "json")
        kinds = [difference["kind"] for difference in json.loads(done.stdout)["differences"]]
        return done.returncode, kinds

    (sample.folder / "mcpprobe.toml").write_text(CONFIG + 'fixture = "awkward"')
    sample.behave(drops=["image"])
    assert sample.command("check", "--update").returncode == 0
    baseline = (sample.folder / "baselines/notes.toml").read_text()
    assert '"host.opencode" = "PARTIALLY_SUPPORTED"' in baseline
    assert '"host.opencode tool image" = "NOT_SUPPORTED"' in baseline
    assert check(drops=["image"]) == (0, [])
    assert check() == (0, ["new-verdict"])
    assert sample.evidence() == ""
    assert check(drops=["audio"]) == (1, ["host-regression"])
    assert "audio: dropped" in sample.command("check").stdout
    assert "host.opencode" in sample.evidence()
    assert check(crashes=True) == (3, [])
    assert sample.command("check", "--update").returncode == 3
    assert (sample.folder / "baselines/notes.toml").read_text() == baseline

    (sample.folder / "mcpprobe.toml").write_text(CONFIG + 'fixture = "awkward"\nhosts = []')
    assert check() == (1, ["lost-verdict"])
    (sample.folder / "mcpprobe.toml").write_text(CONFIG + 'fixture = "awkward"\nhosts = ["codx"]')
    done = sample.command("check")
    assert (done.returncode, "Did you mean codex?" in done.stderr) == (2, True)


def test_a_configured_target_is_started_for_its_hosts_and_run_leaves_them_untested(sample):
    target = f'start = {SERVE}\nurl = "http://127.0.0.1:{{port}}/mcp"\ncalls.plain = {{}}'
    (sample.folder / "mcpprobe.toml").write_text(CONFIG + target)
    done = sample.command("hosts", "notes")
    assert (done.returncode, "the named call worked" in " ".join(done.stdout.split())) == (0, True)
    records = json.loads(sample.command("run", "--format=json", "notes").stdout)["records"]
    assert {r["status"] for r in records if r["scope"] == "host"} == {"NOT_TESTED"}
    assert len(sample.noted("config")) == 1


def test_history_diff_and_cite(sample):
    sample("--name", "notes", "fixture:awkward")
    record = sample("--name", "notes", "fixture:awkward", drops=["image"])
    assert "tool image: unchanged → dropped" in sample.command("diff", "notes~1", "notes").stdout
    difference = json.loads(sample.command("diff", "--format=json", "notes~1", "notes").stdout)
    (change,) = difference["comparisons"][0]["changes"]
    assert change["in_host"] == {"tool image": ["unchanged", "dropped"]}
    assert "PARTIALLY_SUPPORTED: opencode 9.8.7" in sample.command("history", "notes").stdout

    sentence = sample.command("cite", record["id"]).stdout
    assert "watched the host opencode 9.8.7 with a stand-in model use" in sentence
    assert "said to be" not in sentence
    (sample.folder / "notes.md").write_text(sentence)
    assert sample.command("exam", "check", "notes.md").returncode == 0
