"""A key against the facts. The verdicts expected here are model-labelled."""

import pytest

from mcpprobe.exam.banks import Question
from mcpprobe.exam.check.keys import KeyCheck
from mcpprobe.exam.matching.values import read_values
from mcpprobe.probes.catalogue import catalogue

from support.citing import LEGACY, MODERN, check, cite, codes, write_bank

METHOD = "jsonrpc.unknown-method"
TOOL = "tools.unknown-tool-error"
LACKS = "A client sends a request for a method that the server does not implement."
NO_METHOD = f"{LACKS} What comes back?"
NO_TOOL = "A client calls a tool that does not exist. How does the server answer?"
NO_RESOURCE = "A client reads a resource that does not exist. Which error code does it get?"
ENDED = "A request carries the id of a session that the server has ended. What is the status?"
BAD_VALUE = "A tool is called with an argument whose value is unacceptable. What is returned?"
NO_CAPABILITY = (
    "A tool needs elicitation, but the request did not declare that capability. What is returned?"
)
NO_HEADER = "After initialization a client omits the MCP-Protocol-Version header. What happens?"
NOTIFIED = "A client POSTs a notification and the server accepts it. Which HTTP status is sent?"
BAD_VERSION = (
    "A request names a protocol version that the server does not support. What is returned?"
)

CONTRADICTED = [
    (NO_METHOD, "-32602", METHOD),
    (NO_METHOD, "Error \u221232600 (Invalid Request)", METHOD),
    (NO_METHOD, "Invalid params", METHOD),
    (NO_METHOD, "-32603, not -32601", METHOD),
    (NO_METHOD, "HTTP 200 with error -32601", METHOD),
    (NO_METHOD, "A result with `isError: true`", METHOD),
    ("Which error code does a server return for a method it does not have?", "-32700", METHOD),
    ("What error code is returned for an unknown method?", "-32602", METHOD),
    ("What error code is returned when a method is not found?", "-32600", METHOD),
    (
        f"In {MODERN}, which HTTP status does an unknown method get?",
        "400",
        "http.method-not-found-404",
    ),
    (
        "A client sends `foo/bar`, which the server does not implement. What is returned?",
        "-32603",
        METHOD,
    ),
    ("Which error code does the server return?", "-32602", METHOD),
    (
        "A server receives a body that is not valid JSON. Which code applies?",
        "-32600",
        "jsonrpc.parse-error",
    ),
    (
        "A POST arrives with no Mcp-Method header. What is the code?",
        "-32600",
        "headers.method-missing",
    ),
    (
        "The Mcp-Name header does not match the body. What is the status?",
        "422",
        "headers.name-mismatch",
    ),
    (
        "A stateful server gets a request without the Mcp-Session-Id header. Status?",
        "404",
        "session.missing-id-400",
    ),
    (
        "After the server terminates a session, what does its id get over HTTP?",
        "401",
        "session.terminated-404",
    ),
    ("tools/call names a tool the server doesn't have. What comes back?", "-32601", TOOL),
    (
        "tools/list is sent with an invalid cursor. Which code?",
        "-32600",
        "pagination.invalid-cursor",
    ),
    (
        "bob declares no elicitation capability on that request. What does the server return?",
        "-32602",
        "meta.missing-capability-error",
    ),
    (NO_TOOL, "-32601 Method not found", TOOL),
    (NO_TOOL, "A normal result with isError true", TOOL),
    (f"In {MODERN}: {NO_RESOURCE}", "-32002", "resources.not-found-32602"),
    # Worded as no pattern foresees.
    (
        "A note was deleted, and a client reads it by its old URI. Code?",
        "-32002",
        "resources.not-found-32602",
    ),
    ("What does the server answer to the method weather/teleport?", "-32602", METHOD),
    (ENDED, "410 Gone", "session.terminated-404"),
    (ENDED, "400", "session.terminated-404"),
    (BAD_VALUE, "JSON-RPC error -32602", "tools.invalid-arguments-is-error"),
    (NO_CAPABILITY, "Error code -32602", "meta.missing-capability-error"),
    (NO_CAPABILITY, "resultType input_required anyway", "meta.missing-capability-error"),
    (NO_HEADER, "It is rejected with `400 Bad Request`", "http.protocol-version-absent-default"),
    (NOTIFIED, "204 No Content", "http.notification-202"),
    (BAD_VERSION, "-32602", "version.unsupported-error"),
    (BAD_VERSION, "HeaderMismatchError", "version.unsupported-error"),
]
CORROBORATED = [
    ("At most how many values does a completion over HTTP have?", "100", "50", "completion.result"),
    (NO_METHOD, "-32601", "-32602", METHOD),
    (NO_METHOD, "Method not found", "Invalid request", METHOD),
    (NO_METHOD, "-32601 rather than -32602", "-32602 rather than -32601", METHOD),
    (NO_METHOD, "HTTP 404 with -32601", "HTTP 200 with -32601", METHOD),
    (NO_TOOL, "A JSON-RPC error, not a result with isError", "A result with isError", TOOL),
    (NO_TOOL, "JSON-RPC error -32602", "JSON-RPC error -32601", TOOL),
    (ENDED, "404 Not Found", "400 Bad Request", "session.terminated-404"),
    (BAD_VALUE, "A result with isError: true", "-32602", "tools.invalid-arguments-is-error"),
    (NO_CAPABILITY, "-32021", "-32602", "meta.missing-capability-error"),
    (NOTIFIED, "202 Accepted with no body", "200 OK", "http.notification-202"),
    (BAD_VERSION, "UnsupportedProtocolVersionError", "-32602", "version.unsupported-error"),
]
ONLY_CITED = [
    # The key is meant to be the false statement.
    (f"{LACKS} Which code is NOT the right one?", "-32602", METHOD),
    (f"{LACKS} Which reply would be incorrect?", "-32602", METHOD),
    (f"{LACKS} Which code should the server not use?", "-32603", METHOD),
    (f"{LACKS} Which reply violates the specification?", "HTTP 200", METHOD),
    (f"{LACKS} Which of these is not a valid reply?", "-32603", METHOD),
    (f"{LACKS} All of these are true except:", "It gets -32602", METHOD),
    (f"{LACKS} One of these replies is wrong. Which one?", "-32602", METHOD),
    (f"{LACKS} Three of these replies conform. Pick the odd one out.", "-32602", METHOD),
    # It repeats the scenario, or denies a value.
    (f"{LACKS} It gets -32603. What is the matter?", "-32603 is for internal faults", METHOD),
    (NO_METHOD, "Anything but -32602", METHOD),
    (NO_METHOD, "-32602 is never used for this", METHOD),
    (NO_METHOD, "A code outside -32099 to -32000", METHOD),
    # Numbers that are no statuses.
    (NO_METHOD, "An error within 500 ms", METHOD),
    (ENDED, "A refusal, even after 300 seconds on port 400", "session.terminated-404"),
    # Other answers that conform.
    (NOTIFIED.replace("accepts", "refuses"), "400 Bad Request", "http.notification-202"),
    ("What may a GET on the endpoint get?", "405", "http.get-stream-or-405"),
    (
        "A request's _meta lacks the protocol version. What error?",
        "-32020",
        "meta.missing-protocol-version",
    ),
    ("The client ends its session with DELETE. What is the status?", "405", "session.delete"),
    (ENDED.replace("status", "error code"), "-32001", "session.terminated-404"),
    # The citation explains a distractor, or a neighbouring case.
    (NO_TOOL, "-32602", METHOD),
    (NO_METHOD, "-32601", TOOL),
    (
        "A request has no session id, though one is required. What status?",
        "400",
        "session.terminated-404",
    ),
    (ENDED, "404", "session.missing-id-400"),
    ("A method's handler crashes inside the server. Which error code fits?", "-32603", METHOD),
    (
        "A request for a known method has parameters of the wrong type. Which error?",
        "-32602",
        METHOD,
    ),
    (
        "A request with a valid session id has an expired access token. What status?",
        "401",
        "session.terminated-404",
    ),
    ("A tool runs, and its upstream API fails. How is that reported?", "With isError", TOOL),
    (NO_TOOL, "-32602", "tools.invalid-arguments-is-error"),
    (NO_HEADER.replace("omits", "sends an invalid"), "400", "http.protocol-version-absent-default"),
    (
        f"{MODERN} changed a code. {NO_RESOURCE[:-1]} in {LEGACY}?",
        "-32002",
        "resources.not-found-32602",
    ),
    ("The method tools/call names a tool that does not exist. Which code?", "-32602", METHOD),
    ("A call of a method does not have the required params. Which code?", "-32602", METHOD),
    ("A call of an unknown method has no bearer token. What is the HTTP status?", "401", METHOD),
    (f"{LACKS} It then sends broken text. What does the second request get?", "-32700", METHOD),
    # The first exchange of a rule about all traffic says nothing about any one answer.
    ("Which error does a message that is not UTF-8 get?", "-32700", "jsonrpc.utf8"),
]


@pytest.fixture
def judged(tmp_path, everything):
    def judge(stem, options, *probes, revision=None):
        path = write_bank(tmp_path / "bank.json", (stem, *options))
        for probe in probes:
            at = revision or (MODERN if everything.observed(probe, MODERN) else LEGACY)
            cite(path, "1", probe, at, everything)
        (item,) = check(path, everything).questions
        return item

    return judge


@pytest.mark.slow
@pytest.mark.parametrize(("stem", "key", "probe"), CONTRADICTED)
def test_a_wrong_key_is_contradicted(judged, stem, key, probe):
    item = judged(stem, [f"*{key}", "Nothing"], probe)
    assert item.verdict == "CONTRADICTED"
    assert "key-contradicted" in codes(item)


@pytest.mark.parametrize(("stem", "key", "distractor", "probe"), CORROBORATED)
def test_a_key_that_the_facts_single_out_is_corroborated(judged, stem, key, distractor, probe):
    assert judged(stem, [f"*{key}", distractor], probe).verdict == "CORROBORATED"


@pytest.mark.parametrize(("stem", "key", "probe"), ONLY_CITED)
def test_a_correct_key_is_never_contradicted(judged, stem, key, probe):
    assert judged(stem, [f"*{key}", "Nothing"], probe).verdict == "CITED"


def test_a_distractor_that_fits_too_prevents_corroboration(judged):
    options = ["*-32601, and it stays up", "-32601, and it exits"]
    assert judged(NO_METHOD, options, METHOD).verdict == "CITED"


def test_each_of_several_keys_needs_its_record(judged):
    stem = "Which errors do an unknown method and an unknown tool get? Select two."
    options = ["*-32601", "*-32602", "-32700"]
    assert judged(stem, options, METHOD).verdict == "CITED"
    assert judged(stem, options, METHOD, TOOL).verdict == "CORROBORATED"


def test_a_citation_for_a_distractor_does_not_undo_one_for_the_key(judged):
    assert judged(NO_TOOL, ["*-32602", "-32601"], METHOD, TOOL).verdict == "CORROBORATED"


@pytest.mark.parametrize("when", [f"In {LEGACY}", f"Before {MODERN}"])
def test_a_record_of_another_revision_is_stale_and_contradicts_nothing(judged, when):
    item = judged(f"{when}: {NO_RESOURCE}", ["*-32002", "-32602"], "resources.not-found-32602")
    assert (item.verdict, codes(item)) == ("STALE", ["other-revision"])


def test_another_revision_may_be_cited_as_a_contrast(judged):
    probes = "resources.not-found-32602", "resources.not-found-32002"
    item = judged(f"In {LEGACY}: {NO_RESOURCE}", ["*-32002", "-32602"], *probes)
    assert (item.verdict, codes(item)) == ("CORROBORATED", ["other-revision"])


def test_a_status_that_the_revision_leaves_open_contradicts_nothing(judged):
    item = judged(NO_METHOD, ["*HTTP 404", "Nothing"], METHOD, revision=LEGACY)
    assert item.verdict == "CITED"


def test_an_unrelated_citation_is_a_finding(judged):
    item = judged("Who governs the project?", ["*A foundation", "A vendor"], METHOD)
    assert (item.verdict, codes(item)) == ("CITED", ["unrelated-citation"])


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("HTTP/1.1 404, with code -32601", {"HTTP 404", "error -32601", "a JSON-RPC error"}),
        ("No body and status 202", {"HTTP 202"}),
        ("404 Not Found with -32601", {"HTTP 404", "error -32601", "a JSON-RPC error"}),
        ("RFC 401, SEP-404, 2,500 items, 200 tools, 1.400, $500, 100%", set()),
        ("isError: false", set()),
        ('"resultType": "task"', {"resultType task"}),
        ("An invalid request is ignored", set()),
    ],
)
def test_what_an_option_asserts(text, values):
    assert set(map(str, read_values(text, "What happens on HTTP?").asserted)) == values


@pytest.mark.slow
def test_no_claim_is_contradicted_by_a_record_of_any_probe(everything):
    """Each record that shows an answer becomes a question, which then cites each of the others."""
    citations = [c for probe in catalogue() if (c := everything.observed(probe, MODERN))]
    answers = [
        c
        for c in citations
        if c.record.status.passed and c.record.expected.startswith(("HTTP", "error"))
    ]
    assert len(answers) > 20
    failed = []
    for right in answers:
        stem = catalogue()[right.record.probe].claim.partition(" gets ")[0] + ". What comes back?"
        question = Question("1", 1, 1, stem, (right.record.expected, "Nothing"), (0,), "")
        for cited in citations:
            found = [finding.code for finding in KeyCheck(question, [cited]).findings()]
            failed += [(stem, cited.record.probe)] * ("key-contradicted" in found)
    assert not failed, "\n".join(map(str, failed))


@pytest.mark.slow
def test_a_very_long_question_is_judged(judged):
    stem, key = "unknown method HTTP with 404 " * 2000, "a 404 with -32601 " * 2000
    assert judged(stem, [f"*{key}", "Nothing"], METHOD).verdict == "CORROBORATED"


@pytest.mark.parametrize(
    ("stem", "key", "probe", "revision"),
    [
        (NO_METHOD, "-32602", TOOL, MODERN),
        ("A POST has no Mcp-Method header. Which error?", "-32602", TOOL, MODERN),
        ("A client omits the session id. Which status?", "404", "session.terminated-404", LEGACY),
        (
            f"{LEGACY} had sessions. In {MODERN}, what does an ended session get?",
            "HTTP 404",
            "session.terminated-404",
            LEGACY,
        ),
    ],
)
def test_a_record_of_another_case_corroborates_nothing(judged, stem, key, probe, revision):
    assert judged(stem, [f"*{key}", "Nothing"], probe, revision=revision).verdict == "CITED"


def test_a_revision_named_as_a_contrast_is_not_the_subject(judged):
    stem = f"In {MODERN}, unlike {LEGACY}, what status does an ended session get?"
    item = judged(stem, ["*HTTP 404", "Nothing"], "session.terminated-404", revision=LEGACY)
    assert item.verdict == "STALE"
