"""Generated tokens and connection strings, followed through all that mcpprobe prints and stores."""

import base64
import json
import random
import string
import subprocess
import sys

import pytest
from evidence.stored import snapshot
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpprobe.evidence.redaction.addresses import holds_a_secret
from mcpprobe.evidence.redaction.redactor import Redactor
from mcpprobe.targets.target import command_target, parse_target

from support.running import PROJECT, cli

CASES = json.loads((PROJECT / "tests/evidence/addresses.json").read_text())
NANOID = string.ascii_letters + string.digits + "_-"
PASSWORDS = st.builds(
    lambda seed, marks, length: (
        "p"
        + "".join(
            random.Random(seed).choices(string.ascii_letters + string.digits + marks, k=length)
        )
    ),
    st.integers(),
    st.sampled_from(["", "-_", "!*^~+."]),
    st.integers(9, 24),
)


def target_of(case, password=""):
    if isinstance(case, str):
        return parse_target(case.replace("<PW>", password))
    return command_target([word.replace("<PW>", password) for word in case], {})


@pytest.mark.parametrize("case", CASES["names"], ids=range(len(CASES["names"])))
def test_a_name_that_held_no_secret_stays_as_it_was_released(case, monkeypatch):
    monkeypatch.setenv("HOME", "/nowhere")
    target = target_of(case["target"])
    assert target.name == case["name"]
    assert not holds_a_secret(target.address)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES["secret"], ids=range(len(CASES["secret"])))
@given(password=PASSWORDS | st.just("opensesame"))
@settings(max_examples=12)
def test_a_password_is_in_no_name(case, password):
    target = target_of(case, password)
    assert not any(password[start : start + 6] in target.name for start in range(len(password) - 5))
    assert not holds_a_secret(target.address)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda source: "".join(source.choices(NANOID, k=source.randint(16, 23))),
        lambda source: base64.urlsafe_b64encode(source.randbytes(16)).decode().rstrip("="),
        lambda source: source.randbytes(source.randint(8, 11)).hex(),
    ],
    ids=["nanoid", "urlsafe", "hex"],
)
def test_a_short_token_needs_no_flag(make):
    source = random.Random(0)
    tokens = [make(source) for _ in range(1_000)]
    assert sum(t in parse_target(f"https://h.invalid/{t}/mcp").name for t in tokens) <= 1
    assert sum(t in command_target(["server", t], {}).name for t in tokens) <= 1


DIALECTS = [
    ["sqlserver://db:1433;user=sa;password=<PW>"],
    ["root:<PW>@tcp(db:3306)/x"],
    ["--user", "admin:<PW>"],
    ["--config", r'"{\"apiKey\":\"<PW>\"}"'],
    ["jdbc:oracle:thin:scott/<PW>@db:1521:x"],
    ["Driver={SQL Server};Server=db;Pwd={<PW>};Encrypt=yes"],
    ["-p<PW>"],
    ["--unheard-of", "<PW>Zq9Xj4Kv"],
]
# It repeats its arguments, and each password alone, and has a finding so that `repeat` is shown.
ECHO = """
import json, pathlib, sys
said = " ".join([*sys.argv[1:], pathlib.Path("passwords").read_text()])
print(said, file=sys.stderr, flush=True)
for line in sys.stdin:
    asked = json.loads(line)
    info = {"name": said, "version": "1"}
    result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    result["tools"] = [{"name": said}]
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


@pytest.mark.slow
@given(st.lists(PASSWORDS, min_size=len(DIALECTS), max_size=len(DIALECTS), unique=True))
@settings(max_examples=2)
def test_no_password_reaches_the_terminal_the_evidence_or_a_report(tmp_path_factory, passwords):
    folder = tmp_path_factory.mktemp("leaks")
    (folder / "server.py").write_text(ECHO)
    (folder / "passwords").write_text(" ".join(passwords[:-1]))
    words = [w.replace("<PW>", p) for d, p in zip(DIALECTS, passwords, strict=True) for w in d]
    run = ["run", "--quick", "--revision", "2025-11-25", "--root", "root"]
    outputs = [
        cli(*run, "--format", format, "--", sys.executable, "server.py", *words, cwd=folder)
        for format in ("text", "json", "junit", "markdown")
    ]
    assert "repeat    mcpprobe run" in outputs[0].stdout
    for format in ("html", "markdown", "csv", "json"):
        outputs.append(cli("report", "--root", "root", "--format", format, cwd=folder))
    assert all("server.py" in done.stdout for done in outputs)
    everything = "".join(done.stdout + done.stderr for done in outputs)
    everything += "".join(f"{p}{data.decode()}" for p, data in snapshot(folder / "root").items())
    assert [password for password in passwords if password in everything] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_KEY", "sk-proj-opensesame"),
        ("PGPASSWORD", "opensesame"),
        ("STORE", "Server=db;Password=opensesame;Timeout=5"),
        ("STORE", "root:opensesame@tcp(db:3306)/x"),
        ("STORE", "sqlserver://db;password=opensesame"),
        ("SETTINGS", '{"apiKey": "opensesame"}'),
    ],
)
def test_an_inherited_secret_is_hunted_in_any_variable(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert "opensesame" not in Redactor(command_target(["server"], {}).secrets).text(value)


def test_what_a_server_prints_from_its_own_files_is_redacted(tmp_path):
    said = [
        "OPENAI_API_KEY=sk-proj-Zq9Xj4Kv7Wm2Tb8Yc5Rf",
        "db_password: 'hunter2024'",
        "key: missing",
    ]
    (tmp_path / "server.py").write_text(f"import sys; sys.exit({chr(10).join(said)!r})")
    done = cli("run", "--quick", "--", sys.executable, "server.py", cwd=tmp_path)
    assert (
        "OPENAI_API_KEY=[redacted]\n  | db_password: '[redacted]'\n  | key: missing" in done.stdout
    )
    stored = b"".join(snapshot(tmp_path / "evidence").values())
    assert b"hunter2024" not in stored
    assert b"Zq9Xj4" not in stored


@pytest.mark.slow
@pytest.mark.parametrize("words", DIALECTS[:4], ids=range(4))
def test_verify_warns_of_an_address_that_an_earlier_release_stored(tmp_path, words):
    program = (
        "import shlex, mcpprobe.targets.target as t; t.shown_arguments = lambda words, _: words\n"
        "import mcpprobe.evidence.redaction.redactor as r; r.credentials_in = lambda _: ()\n"
        "import mcpprobe; mcpprobe.probe(['false', *%r], root='.', quick=True)"
    )
    leaked = [word.replace("<PW>", "opensesame") for word in words]
    subprocess.run([sys.executable, "-c", program % leaked], cwd=tmp_path, check=True)
    cli("run", "--quick", "--", "false", *leaked, cwd=tmp_path)
    done = cli("verify", cwd=tmp_path)
    assert done.returncode == 0
    assert done.stdout.count("rotate") == 1
    assert "opensesame" not in done.stdout
    found = json.loads(cli("verify", "--format", "json", cwd=tmp_path).stdout)
    assert (found["ok"], [w["kind"] for w in found["warnings"]]) == (True, ["secret-in-address"])
