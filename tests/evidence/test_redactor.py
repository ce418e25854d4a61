import base64
import html
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpprobe.evidence.redaction.redactor import Redactor, without_any_secret

ESCAPINGS = [
    lambda text: text,
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("/", "\\/"),
    lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    lambda text: quote(text),
    lambda text: quote_plus(text),
    lambda text: quote(quote(text, safe="")),
    lambda text: html.escape(text),
    lambda text: shlex.quote(f" {text}")[2:-1],
    lambda text: "".join(c if c.isalnum() else f"&#{ord(c)};" for c in text),
    lambda text: "".join(c if c.isalnum() else f"&#x{ord(c):X};" for c in text),
    lambda text: text.encode().decode("latin-1"),
]


@settings(max_examples=60)
@given(middle=st.text("ab1 /+=&<>'\"\\%\n\t\x01é😀", min_size=6, max_size=12))
def test_a_secret_is_found_in_every_escaping(middle):
    secret = f"Q{middle}Z"
    redactor = Redactor([secret])
    for escape in ESCAPINGS:
        assert redactor.text(f"got {escape(secret)}!") == "got [redacted]!"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("before", ["", "u", "us", "user:"])
def test_a_secret_is_found_inside_base64(encode, before):
    secret = "open~~~sesame???0123"
    text = Redactor([secret]).text(encode(f"{before}{secret} and more".encode()).decode())
    start, _ = text.split("[redacted]")
    assert len(start) <= len(before) * 4 // 3 + 1


def test_secrets_that_overlap_are_both_removed():
    text = Redactor(["first-shared", "shared-second"]).text("<first-shared-second>")
    assert text == "<[redacted][redacted]>"


def test_a_near_miss_of_a_secret_full_of_punctuation_is_left_alone():
    near = "key" + "-a.b" * 40
    assert Redactor([near + "!"]).text(near + "?") == near + "?"


def test_short_values_are_not_hunted():
    assert Redactor(["1234567", "abcdefgh"]).text("1234567 abcdefgh") == "1234567 [redacted]"


def test_a_cut_leaves_no_part_of_a_secret():
    redactor = Redactor(["abcdefghij"])
    assert redactor.text("<abcdefghij>", keep=slice(5)) == "<[redacted]"
    assert redactor.text("<abcdefghij>", keep=slice(-5, None)) == "[redacted]>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/ann", "~"),
        ("in /home/ann.", "in ~."),
        ('File "/home/ann/x.py"', 'File "~/x.py"'),
        ("file:///home/ann/x", "file://~/x"),
        ("PATH=/bin:/home/ann/bin:/home/ann/go", "PATH=/bin:~/bin:~/go"),
        (r"line\n\/home\/ann\/x", r"line\n~\/x"),
        ("file%3A%2F%2F%2Fhome%2Fann%2Fx", "file%3A%2F%2F~%2Fx"),
        ("\x1b[31m/home/ann/x", "\x1b[31m~/x"),
        ("cc -I/home/ann/include", "cc -I~/include"),
        ("/home/anna /home/ann-old /home/ann.bak /mnt/home/ann", None),
    ],
)
def test_the_home_folder_is_matched_as_a_whole_path(monkeypatch, text, expected):
    monkeypatch.setenv("HOME", "/home/ann")
    assert Redactor().text(text, home="~") == (expected or text)


def test_a_linked_home_folder_is_known_by_both_paths(monkeypatch, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    monkeypatch.setenv("HOME", str(tmp_path / "link"))
    text = Redactor().text(f"{tmp_path}/link/a {tmp_path.resolve()}/real/b")
    assert text == "[redacted:home]/a [redacted:home]/b"


def test_a_home_folder_at_the_top_hides_nothing(monkeypatch):
    monkeypatch.setenv("HOME", "/")
    assert Redactor().text("GET / and /mcp") == "GET / and /mcp"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://u:p@h/a?k=v&bare#f", "https://[redacted]@h/a?k=[redacted]&[redacted]#[redacted]"),
        ("https://h/?YQ==", "https://h/?[redacted]"),
        ("postgres://u:p/w#d@h/db", "postgres://[redacted]@h/db"),
        ("/messages?id=1", "/messages?id=[redacted]"),
        ("http://[::1/?k=v", "http://[::1/?k=[redacted]"),
        ("http://[::1]:80/@scope/name", None),
        ("https://h:8443/@scope/name", None),
        ("sqlite:///data.db", None),
    ],
)
def test_a_url_loses_its_user_and_query_values_however_short(url, expected):
    assert Redactor().url(url) == (expected or url)


def test_facts_hold_no_secret_and_no_rating_even_in_their_keys():
    facts = Redactor(["abcdefghij"]).facts({"abcdefghij": ["Best_tool", "asbestos", 3]})
    assert facts == {"[redacted]": ["[word]_tool", "asbestos", 3]}


def test_a_long_sweep_forgets_finished_targets_but_no_running_one():
    running = Redactor(["the-first-targets-key"])
    for number in range(3000):
        Redactor([f"key-of-target-{number:05}"])
    said = without_any_secret("the-first-targets-key key-of-target-00000 key-of-target-02999")
    assert said == "[redacted] key-of-target-00000 [redacted]"
    assert running.secrets


def test_nothing_is_forgotten_while_a_debug_log_is_held(caplog):
    caplog.set_level("DEBUG", "mcpprobe")
    for number in range(1000):
        Redactor([f"key-in-the-log-{number:05}"])
    assert without_any_secret("key-in-the-log-00000") == "[redacted]"
