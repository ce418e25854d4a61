"""`mcpprobe sign` and `verify --signers`, with real OpenSSH keys."""

import json
import os
import shutil
import subprocess
from datetime import date

import pytest
from evidence.stored import commit, edited, lines_of, rechained, snapshot
from report.made_up import SPOKEN, UNKNOWN_METHOD, add_run

from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store import matrix
from mcpprobe.evidence.store.compaction import compact

from support.keys import needs_ssh_keygen, new_key, signers_line
from support.running import in_process

pytestmark = needs_ssh_keygen


@pytest.fixture
def root(tmp_path):
    root = Root(tmp_path / "root")
    add_run(root, "notes", 1, SPOKEN)
    add_run(root, "notes", 2, SPOKEN | {UNKNOWN_METHOD: "NOT_SUPPORTED MUST"})
    return root


@pytest.fixture
def key(tmp_path):
    return new_key(tmp_path / "ci")


def said(root, *arguments, code=0, env=None):
    done = in_process(*arguments, cwd=root.path, env=env)
    assert done.returncode == code, done.stdout + done.stderr
    return " ".join((done.stdout + done.stderr).split())


def signed(root, key, *arguments, code=0):
    return json.loads(said(root, "sign", "--key", key, "--format", "json", *arguments, code=code))


def verified(root, *lines, encoding="utf-8"):
    """The kinds of problem, and the signers."""
    (path := root.path.parent / "allowed_signers").write_text("\n".join(lines), encoding)
    done = in_process("verify", "--signers", path, "--format", "json", cwd=root.path)
    found = json.loads(done.stdout)
    assert done.returncode == bool(found["problems"])
    return [problem["kind"] for problem in found["problems"]], found["signers"]


def forge(root):
    """Turns the violation into a pass, with every hash and the matrix made to match."""
    path = root.run_files()[-1]
    lines = lines_of(path)
    lines[2] = edited(lines[2], True, status="SUPPORTED", violation=None)
    path.write_bytes(b"".join(rechained(lines)))
    root.matrix.unlink()
    matrix.rebuild(root)
    said(root, "verify")


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_signed_runs_verify_and_are_left_as_they_were(root, tmp_path, kind):
    key, before = new_key(tmp_path / "ci", kind), snapshot(root.runs)
    assert verified(root, signers_line(key)) == (["unsigned"] * 2, {})
    assert len(signed(root, key)["signed"]) == 2
    assert verified(root, signers_line(key)) == ([], {"ci@example.com": 2})
    after = snapshot(root.runs)
    assert before.items() < after.items()
    assert (signed(root, key)["already_signed"], snapshot(root.runs)) == (2, after)


def test_a_forgery_fails_and_is_not_signed_over(root, key, tmp_path):
    signed(root, key)
    forge(root)
    other = new_key(tmp_path / "other")
    assert signed(root, key)["signed"] == []
    assert len(signed(root, other, code=1)["skipped"]) == 1
    assert verified(root, signers_line(key))[0] == ["bad-signature"]
    assert "does not match its run" in said(root, "report", code=1)

    next(root.runs.glob("2026-12-02/*.sig")).unlink()
    assert verified(root, signers_line(key))[0] == ["unsigned"]
    signed(root, other)
    assert verified(root, signers_line(key))[0] == ["unknown-signer"]


def test_a_signature_fits_no_other_run_and_no_other_purpose(root, key):
    first, second = root.run_files()
    signed(root, key, root.run_id(first))
    shutil.copy(f"{first}.sig", f"{second}.sig")
    assert verified(root, signers_line(key)) == (["bad-signature"], {"ci@example.com": 1})
    os.unlink(f"{second}.sig")  # noqa: PTH108
    subprocess.run(["ssh-keygen", "-q", "-Y", "sign", "-n", "file", "-f", key, second], check=True)
    assert verified(root, signers_line(key))[0] == ["bad-signature"]


@pytest.mark.parametrize(
    ("options", "kinds"),
    [
        ('namespaces="mcpprobe"', []),
        ('namespaces="git"', ["unknown-signer"] * 2),
        ('valid-before="20200101"', ["unknown-signer"] * 2),
    ],
)
def test_the_options_of_a_signer_are_obeyed(root, key, options, kinds):
    signed(root, key)
    assert verified(root, signers_line(key, options))[0] == kinds


def test_a_second_key_adds_its_signatures(root, key, tmp_path):
    new = new_key(tmp_path / "new")
    assert signed(root, key)["signed"] == signed(root, new)["signed"]
    assert signed(root, new)["already_signed"] == 2
    assert verified(root, signers_line(new)) == ([], {"new@example.com": 2})
    assert len(verified(root, signers_line(key), signers_line(new))[1]) == 2


def test_signatures_outlast_compaction_and_a_windows_checkout(root, key):
    signed(root, key, root.run_id(root.run_files()[0]))
    for path in root.runs.glob("*/*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert compact(root, date(2999, 1, 1)).runs == 2
    assert len(signed(root, key)["signed"]) == 1
    lines = "# our CI", "", signers_line(key) + "\r\n"
    assert verified(root, *lines, encoding="utf-16") == ([], {"ci@example.com": 2})


def test_since_leaves_out_what_others_have_committed(root, key):
    commit(root.path)
    compact(root, date(2026, 12, 2))
    run = add_run(root, "notes", 3, SPOKEN)
    assert signed(root, key, "--since", "HEAD")["signed"] == [run.header.run]


def test_a_signature_or_its_run_cannot_vanish_unseen(root, key):
    signed(root, key)
    commit(root.path)
    first, second = root.run_files()
    first.with_suffix(".jsonl.sig").unlink()
    assert "(deleted)" in said(root, "verify", "--against", "HEAD", code=1)
    second.unlink()
    root.matrix.unlink()
    matrix.rebuild(root)
    assert verified(root, signers_line(key))[0] == ["unsigned", "signed-run-missing"]


def test_a_damaged_run_is_not_signed(root, key):
    path = root.run_files()[0]
    path.write_bytes(path.read_bytes().replace(b"seen", b"said"))
    done = signed(root, key, code=1)
    assert (len(done["signed"]), list(done["skipped"])) == (1, [root.relative(path)])


def test_bad_input_is_named_and_no_key_is_shown(root, key, tmp_path):
    (note := tmp_path / "note").write_text("not a key\n")
    (empty := tmp_path / "empty").write_text("# nobody\n")
    locked, secret = new_key(tmp_path / "locked", passphrase="secret"), key.read_text()
    for arguments, words in [
        (("sign", "--key", secret[:200]), "there is no such file"),
        (("sign", "--key", note), "Cannot sign with"),
        (("sign", "--key", locked), "add the key to ssh-agent"),
        (("sign", "--key", key, "notes"), "is not a run id"),
        (("sign", "--key", key, "20261201-0123456789"), "There is no run"),
        (("sign", "--key", key, "--since", "HEAD"), "--since needs a git repository"),
        (("verify", "--signers", "absent"), "Cannot read absent"),
        (("verify", "--signers", empty), "names no signer"),
        (("verify", "--signers", f"{key}.pub"), "line 1: that is no signer"),
        (("verify", "--signers", key), "line 1: that is no signer"),
    ]:
        text = said(root, *arguments, code=2)
        assert words in text
        assert secret.splitlines()[1] not in text
    assert "need ssh-keygen" in said(root, "sign", "--key", key, code=2, env={"PATH": ""})
    assert list(root.runs.glob("*/*.sig")) == []
