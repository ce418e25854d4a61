import json
import runpy
import subprocess
import sys

import pytest

from support.running import PROJECT, cli, entries
from support.sdks import Sdk, listening, require, started

pytestmark = pytest.mark.sdk


def test_the_script_records_each_transport_without_local_paths(tmp_path):
    sdk = require("typescript-sdk-2-tasks")
    script = [sys.executable, PROJECT / "scripts/record_sdks.py", "--root", "kept", sdk.name]
    done = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    runs = list(tmp_path.glob("kept/evidence/runs/*/*.jsonl"))
    targets = [entries(run)[0]["target"] for run in runs]
    assert sorted((t["name"], t["transport"]) for t in targets) == [
        (sdk.name, "http"),
        (sdk.name, "stdio"),
    ]
    assert not any(f"{PROJECT}/" in run.read_text(encoding="utf-8") for run in runs)
    assert json.loads(cli("verify", "--format", "json", cwd=tmp_path / "kept").stdout)["ok"]


def test_a_server_ignores_the_callers_python_path(tmp_path, monkeypatch):
    (tmp_path / "mcp.py").write_text("raise SystemExit('the wrong mcp')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with started(require("python-sdk-1.2"), "sse") as url:
        assert url.endswith("/sse")


def test_a_server_that_does_not_start_is_reported_with_its_stderr():
    dies = [sys.executable, "-c", "raise SystemExit(str(6 * 7))"]
    with pytest.raises(RuntimeError, match="stderr:\n42"), listening(dies):
        pass


@pytest.mark.parametrize(
    ("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)]
)
def test_a_missing_server_skips_except_in_ci(monkeypatch, ci, outcome):
    absent = Sdk("absent", "python", "absent.py", "fixtures/absent/.installed")
    monkeypatch.setattr("support.sdks.SDKS", {"absent": absent})
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception)) as raised:
        require("absent")
    assert raised.type is outcome
    raised.match("make fixtures")


def test_the_script_notices_a_local_path(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    local_paths = runpy.run_path(str(PROJECT / "scripts/record_sdks.py"))["local_paths"]
    run = tmp_path / "run.jsonl"
    run.write_text("fixtures/python/sdk_2.py", encoding="utf-8")
    assert local_paths(run) == []
    run.write_text(f"File {PROJECT}/fixtures/python/sdk_2.py", encoding="utf-8")
    assert f"{PROJECT}/" in local_paths(run)
