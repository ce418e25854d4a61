import json

import pytest

from support.running import cli

pytestmark = pytest.mark.slow


def test_a_probe_is_explained_with_a_right_and_a_wrong_exchange(tmp_path):
    done = cli("explain", "ping.empty-result", cwd=tmp_path)
    right, wrong = done.stdout.partition("\nRight")[2].split("\nWrong")
    assert ('"pong"' in right, '"pong"' in wrong) == (False, True)
    assert all(f"\n  {label} " in done.stdout for label in ("rule", "why", "fix", "spec"))
    assert "TypeScript SDK 1." in done.stdout
    assert (done.returncode, list(tmp_path.iterdir())) == (0, [])


@pytest.mark.parametrize(
    ("probe", "examples"),
    [
        ("errors.retired-codes", ["right", "wrong"]),
        ("lifecycle.version-echo", ["right", "wrong"]),
        ("interop.array-items", ["right", "wrong"]),
        ("client.oauth-pkce", []),
    ],
)
def test_as_json(tmp_path, probe, examples):
    explained = json.loads(cli("explain", probe, "--format", "json", cwd=tmp_path).stdout)
    assert (explained["id"], list(explained["examples"])) == (probe, examples)
    assert explained["fix"]


@pytest.mark.parametrize(
    ("probe", "said"), [("batch.recieve", "Did you mean 'batch.receive'?"), ("batch.*", "Name one")]
)
def test_a_wrong_name_is_a_usage_error(tmp_path, probe, said):
    done = cli("explain", probe, cwd=tmp_path)
    assert (done.returncode, said in done.stderr) == (2, True)
