"""A bank against a revision, with nothing cited. The verdicts expected here are model-labelled."""

import json
import re

import pytest

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks import Question
from mcpprobe.exam.check.outdated import dating_findings
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.spec.features import FEATURES, FeatureKind
from mcpprobe.spec.revisions import PROTOCOL

from support.citing import LEGACY, MODERN, check, codes, write_bank
from support.running import SHARED, cli, needs_shared

ABSENT = "Which code answers a read of a resource that does not exist?"
OUTDATED = [
    (ABSENT, "-32002", "gets error -32602"),
    ("How is a dropped stream resumed?", "With Last-Event-ID", "with a new id"),
    ("How does a client watch one resource?", "resources/subscribe", "subscriptions/listen"),
    ("What does the `initialize` result hold?", "The server's name", "server/discover"),
    ("When are capabilities negotiated?", "During initialization", "in _meta"),
    ("What does a request in an expired session get?", "404", "no sessions"),
    ("Which code does a header mismatch get?", "-32001", "-32020"),
    ("A task's tool returns isError. What is the task's status?", "failed", "is completed"),
    ("A request has an unsupported version. What happens?", "The server offers another", "-32022"),
    ("How long do negotiated capabilities last?", "For the whole session", "in _meta"),
    ("Why does an MCP cluster need sticky routing?", "State is in memory", "no sessions"),
    ("Which party may start a request?", "Both can initiate requests", "input_required"),
]
CURRENT = [
    (ABSENT, "-32602"),
    (f"In {LEGACY}, how is a dropped stream resumed?", "With Last-Event-ID"),
    ("Which header was removed?", "Mcp-Session-Id"),
    ("Which code did older servers use for a missing resource?", "-32002"),
    ("What does a dual-era client send to a legacy server?", "initialize"),
    ("A client sends Mcp-Session-Id. What does the server do?", "Ignores it"),
    ("How does a broken stream go on?", "With a new request, without Last-Event-ID"),
    ("Which code may a server use for a quota of its own?", "-32001"),
    ("What protects a token in transit?", "The TLS handshake"),
    ("In plain JSON-RPC, what is a batch?", "An array of requests"),
    ("A tool initializes a database connection. Where is it kept?", "In a pool"),
    ("What became of Mcp-Session-Id?", "It went away"),
]


@pytest.fixture
def checked(tmp_path, root):
    def checking(stem, *options, revision=MODERN):
        path = write_bank(tmp_path / "bank.json", (stem, f"*{options[0]}", *options[1:], "Other"))
        return check(path, root, revision=revision).questions[0]

    return checking


@pytest.mark.parametrize(("stem", "key", "now"), OUTDATED)
def test_a_key_that_was_true_only_earlier_is_outdated(checked, stem, key, now):
    item = checked(stem, key)
    assert (item.verdict, codes(item)) == ("CONTRADICTED", ["outdated"])
    assert now in item.findings[0].message
    assert codes(checked(stem, key, revision=None)) == ["revision-unstated"]
    assert "outdated" not in codes(checked(stem, key, revision=LEGACY))


@pytest.mark.parametrize(("stem", "key"), CURRENT)
@pytest.mark.parametrize("revision", [MODERN, None])
def test_a_current_question_draws_nothing(checked, stem, key, revision):
    assert checked(stem, key, revision=revision).findings == []


def test_an_earlier_revision_is_not_the_latest(checked):
    stem = "What is the latest revision of the specification?"
    assert codes(checked(stem, LEGACY, MODERN)) == ["outdated"]
    assert (
        codes(checked(stem, MODERN, LEGACY)) == codes(checked(stem, LEGACY, revision=LEGACY)) == []
    )


def test_a_stems_own_revision_needs_no_flag(checked):
    item = checked(f"In {MODERN}, how is a stream resumed?", "With Last-Event-ID", revision=None)
    assert (item.verdict, codes(item)) == ("CONTRADICTED", ["outdated", "not-in-revision"])


def test_what_holds_now_comes_with_its_record(with_carried, checked):
    (finding,) = checked(ABSENT, "-32002").findings
    assert re.search(
        r"resources.not-found-32602 shows it in \d{8}-\w+-\w+\. See https", finding.message
    )


def test_a_wrong_code_is_found_in_the_catalogue(checked):
    item = checked("Which code answers a POST with no Mcp-Method header?", "-32601", "-32020")
    assert (item.verdict, codes(item)) == ("CONTRADICTED", ["key-contradicted"])


def test_a_revision_that_does_not_exist_is_refused(checked):
    with pytest.raises(UsageError, match=r"'2026-01-01', which is no protocol revision"):
        checked(ABSENT, "-32602", revision="2026-01-01")


@pytest.mark.process
def test_the_flag_overrules_the_banks_metadata(tmp_path):
    path = write_bank(tmp_path / "bank.json", (ABSENT, "*-32002", "-32602"))
    path.write_text(json.dumps({"revision": MODERN} | json.loads(path.read_text())))
    done = cli("exam", "check", path, "--format", "json", cwd=tmp_path)
    (question,) = json.loads(done.stdout)["questions"]
    assert (done.returncode, question["revision"], question["key_checked"]) == (1, MODERN, True)
    done = cli("exam", "check", path, "--revision", LEGACY, cwd=tmp_path)
    assert done.returncode == 0
    assert "the key was not checked" in done.stdout


@pytest.mark.process
def test_a_long_bank_shows_only_the_questions_that_went_wrong(tmp_path):
    others = [(f"Who wrote book{n}?", f"*Author{n}", "Nobody") for n in range(120)]
    path = write_bank(tmp_path / "bank.json", *others, (ABSENT, "*-32002", "-32602"))
    text = cli("exam", "check", path, "--revision", MODERN, cwd=tmp_path).stdout
    assert re.findall(r"(?m)^([A-Z]+)  +\S+  (\d+)", text) == [("CONTRADICTED", "121")]
    assert "121 questions: 1 CONTRADICTED, 120 UNCITED." in text


@needs_shared
@pytest.mark.parametrize("revision", PROTOCOL)
def test_the_fields_are_those_of_the_official_schema(revision):
    schema = (SHARED / f"spec/schema/{revision}.json").read_text("utf-8")
    of_extension = {"taskId", "pollIntervalMs"} if revision == MODERN else set()
    for field in FEATURES.values():
        if field.kind is FeatureKind.FIELD and field.name not in of_extension:
            is_there = bool(re.search(rf'["/]{field.name}":', schema))
            assert is_there is (revision in field.revisions), field.name


@pytest.mark.parametrize(
    ("stem", "key", "outdated"),
    [
        ("Which method is used to watch a resource?", "resources/subscribe", True),
        ("Which method used to watch a resource?", "resources/subscribe", False),
        ("Which version of MCP is the current one?", "2025-06-18", True),
        ("What is the Ping utility for?", "To see that the peer is alive", True),
        ('Which code means "Resource not found"?', "-32002", True),
        ("Who can send requests?", "Both the client and the server", True),
        ("Who can send notifications?", "Both the client and the server", False),
        ("Which is NOT part of an initialize request?", "The list of tools", True),
        ("How does a client resume a broken SSE stream?", "With Last-Event-ID", True),
        ("What does a client send when its connection breaks?", "Last-Event-ID", True),
        ("How does a client detect a broken connection?", "With ping", True),
        ("Which method breaks on a new server?", "ping", False),
        ("How does a client remove a subscription?", "resources/unsubscribe", True),
        ("What is sent when a root is removed?", "notifications/roots/list_changed", True),
        ("Which resource method was removed?", "resources/subscribe", False),
        ("Which header is sent to avoid losing events?", "Last-Event-ID", True),
        ("Which is a header to avoid in new code?", "Mcp-Session-Id", False),
        ("Which method sets the least severe level that is logged?", "logging/setLevel", True),
        (
            "A tool needs input. What does the server do?",
            "Sends its own request to the client",
            True,
        ),
        ("What does a client fall back to?", "The initialize handshake", False),
        ("What is a static filter?", "One that is fixed at initialization time", False),
        ("How does the origin server refuse a wrong Mcp-Method?", "400 with -32020", False),
    ],
)
def test_everyday_wording_is_dated_rightly(root, stem, key, outdated):
    question = Question("1", 1, 1, stem, (key, "Something else"), (0,), "")
    found = dating_findings(question, MODERN, Sources(root))
    assert ("outdated" in [finding.code for finding in found]) is outdated
