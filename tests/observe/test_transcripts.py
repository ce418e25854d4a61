"""Unusual traffic, put straight into a tap's transcript: no false accusation, and no crash."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpprobe.evidence.redaction.redactor import Redactor
from mcpprobe.evidence.redaction.tapped import TappedCodec
from mcpprobe.runner.plan import plan_tap
from mcpprobe.runner.tap.verdicts import TapVerdicts
from mcpprobe.spec import names
from mcpprobe.spec.terms import Status
from mcpprobe.targets.options import Options
from mcpprobe.wire import limits
from mcpprobe.wire.client_sessions import SessionTracker
from mcpprobe.wire.events import (
    PipeData,
    ProcessExit,
    RequestBody,
    RequestStart,
    ResponseBody,
    ResponseEnd,
    ResponseStart,
)
from mcpprobe.wire.transcript import HttpTranscript, StdioTranscript

LEGACY, MODERN = "2025-11-25", "2026-07-28"
PLAN = plan_tap("codex", "fixture:dual", Options())
INFO = {"name": "x", "version": "1"}
META = {
    "_meta": {
        names.PROTOCOL_VERSION: MODERN,
        names.CLIENT_CAPABILITIES: {},
        names.CLIENT_INFO: INFO,
    }
}
HELLO = {"protocolVersion": LEGACY, "capabilities": {"roots": {}}, "clientInfo": INFO}
WELCOME = {"protocolVersion": LEGACY, "capabilities": {"tools": {}}, "serverInfo": INFO}
INITIALIZED = {"method": "notifications/initialized"}


def ask(id_, method, **params):
    return {"id": id_, "method": method, "params": params}


def result(id_, **members):
    return {"id": id_, "result": members}


def encoded(message):
    return json.dumps(
        {"jsonrpc": "2.0", **message} if isinstance(message, dict) else message
    ).encode()


def on_stdio(*script):
    """Each step is "stdin" or "stdout", and a message."""
    transcript = StdioTranscript(0)
    for pipe, message in script:
        transcript.feed(PipeData(pipe, 1, encoded(message) + b"\n"))
    return transcript


def on_http(*script, apart=0):
    """Each step is a message, the session id sent, a status, and the messages of the reply."""
    transcript = HttpTranscript(SessionTracker(alone=False, served=None), "/mcp")
    for number, (message, session, status, *replies) in enumerate(script):
        at = number * apart
        headers = [(b"accept", b"application/json, text/event-stream")]
        headers += [(b"mcp-protocol-version", LEGACY.encode())]
        headers += [(b"mcp-session-id", session.encode())] if session else []
        given = [(b"mcp-session-id", b"session-%d" % number)] * (
            message == ask(0, "initialize", **HELLO)
        )
        given += [(b"content-type", b"text/event-stream")] * bool(replies)
        stream = b"".join(b"data: " + encoded(reply) + b"\n\n" for reply in replies)
        for event in (
            RequestStart(at, "POST", "http://localhost/mcp", headers),
            RequestBody(encoded(message), True),
            ResponseStart(status, given),
            ResponseBody(at + 1, stream),
            ResponseEnd(at + 1, True),
        ):
            transcript.feed(event, number)
    return transcript


def judged(transcript):
    verdicts = TapVerdicts(PLAN, transcript.transport, transcript.finish())
    found = [pair for revision in verdicts.revisions() for pair in verdicts.at(revision)]
    assert [probe.id for probe, finding in found if finding.facts.get("lost") == "bug"] == []
    return found


def violated(transcript):
    found = {probe.id for probe, finding in judged(transcript) if finding.violates}
    return found - {"http.sse-priming-event"}  # these scripts do not bother with it


def status(transcript, id_):
    return next(finding.status for probe, finding in judged(transcript) if probe.id == id_)


OPENING = ask(0, "initialize", **HELLO), None, 200, result(0, **WELCOME)


def test_a_client_that_tires_of_discovery_and_falls_back_is_not_accused():
    discovered = {"supportedVersions": [MODERN], "capabilities": {}, "resultType": "complete"}
    hints = {"ttlMs": 0, "cacheScope": "public", "_meta": {names.SERVER_INFO: INFO}}
    transcript = on_stdio(
        ("stdin", ask(1, "server/discover", **META)),
        ("stdin", {"method": "notifications/cancelled", "params": {"requestId": 1}}),
        ("stdin", ask(2, "initialize", **HELLO)),
        ("stdout", result(1, **discovered, **hints)),
        ("stdout", result(2, **WELCOME)),
        ("stdin", INITIALIZED),
        ("stdin", ask(3, "tools/list")),
        ("stdout", result(3, tools=[])),
    )
    assert violated(transcript) == set()
    assert status(transcript, "client.cancel-own-request") is Status.SUPPORTED


def test_a_session_that_began_before_the_tap_is_not_held_to_its_start():
    transcript = on_http(
        (ask(7, "tools/list", cursor="given-earlier"), "old", 200, result(7, tools=[])),
        (result(3, roots=[]), "old", 202),
    )
    assert violated(transcript) == set()
    assert status(transcript, "host.codex") is Status.SUPPORTED
    assert status(transcript, "client.initialize-first") is Status.NOT_TESTED


def test_two_sessions_may_use_the_same_ids_and_one_may_not():
    def listing(session):
        return ask(1, "tools/list"), session, 200, {"id": 9, "method": "ping"}, result(1, tools=[])

    opened = OPENING, OPENING, (INITIALIZED, "session-0", 202), (INITIALIZED, "session-1", 202)
    assert violated(on_http(*opened, listing("session-0"), listing("session-1"))) == set()
    assert violated(on_http(*opened, listing("session-0"), listing("session-0"))) == {
        "client.request-id-unique",
        "jsonrpc.server-request-id",
    }


def test_a_gateways_page_says_nothing_about_the_server_or_the_host():
    transcript = on_http(
        OPENING, (INITIALIZED, "session-0", 202), (ask(1, "tools/list"), "session-0", 502)
    )
    assert (violated(transcript), status(transcript, "host.codex")) == (set(), Status.UNKNOWN)


@pytest.mark.parametrize(
    ("code", "expected"), [(-32601, "SUPPORTED"), (-32603, "PARTIALLY_SUPPORTED")]
)
def test_a_method_that_only_fails_makes_the_host_partly_supported(code, expected):
    error = {"id": 2, "error": {"code": code, "message": "No"}}
    transcript = on_http(
        OPENING,
        (ask(1, "tools/list"), "session-0", 200, result(1, tools=[])),
        (ask(2, "prompts/list"), "session-0", 200, error),
    )
    assert status(transcript, "host.codex") == expected


LISTED = (
    ("stdin", ask(0, "initialize", **HELLO)),
    ("stdout", result(0, **WELCOME)),
    ("stdin", INITIALIZED),
    ("stdin", ask(1, "tools/list")),
    ("stdout", result(1, tools=[], note="an-enum-value")),
)


@pytest.mark.parametrize(
    ("end", "expected"),
    [(ProcessExit(1, False), "PARTIALLY_SUPPORTED"), (ProcessExit(-15, True), "SUPPORTED")],
)
def test_a_call_that_got_no_answer_is_named_and_counts_if_the_server_crashed(end, expected):
    transcript = on_stdio(*LISTED, ("stdin", ask(2, "tools/call", name="a")))
    transcript.feed(end)
    host = judged(transcript)[0][1]
    assert (host.status, host.facts["unanswered"]) == (expected, ["tools/call"])


def test_a_call_that_gets_only_http_errors_makes_the_host_partly_supported():
    listed = ask(1, "tools/list"), "session-0", 200, result(1, tools=[])
    transcript = on_http(OPENING, listed, (ask(2, "tools/call", name="a"), "session-0", 500))
    assert status(transcript, "host.codex") is Status.PARTIALLY_SUPPORTED


@pytest.mark.parametrize(
    ("apart", "code", "expected"),
    [(60, -32600, "NOT_SUPPORTED"), (2, -32600, "NOT_TESTED"), (60, -32601, "NOT_TESTED")],
)
def test_a_host_that_stays_in_an_ended_session_is_caught_once_it_must_know(apart, code, expected):
    refusal = {"code": code, "message": "No"}
    gone = [(ask(n, "tools/list"), "session-0", 404, {"id": n, "error": refusal}) for n in (1, 2)]
    transcript = on_http(OPENING, *gone, apart=apart)
    assert status(transcript, "client.session-404-reinitialize") == expected


def test_a_retry_with_a_listed_version_counts_on_a_shared_endpoint():
    refusal = {"code": -32022, "message": "No", "data": {"supported": [MODERN]}}
    transcript = on_http(
        (ask(1, "tools/list", **META), None, 400, {"id": 1, "error": refusal}),
        (ask(2, "tools/list", **META), None, 200, result(2, tools=[])),
    )
    assert status(transcript, "client.version-retry") is Status.SUPPORTED


def test_the_id_of_initialize_may_not_be_used_again():
    transcript = on_stdio(*LISTED, ("stdin", ask(0, "ping")), ("stdout", result(0)))
    assert violated(transcript) == {"client.request-id-unique"}


@pytest.mark.parametrize("keep_content", [False, True])
def test_arguments_that_the_server_repeats_are_kept_only_on_request(keep_content):
    note = f'Dear "Zoë",\nsee {Path.home()}/my-diagnosis'
    call = ask(2, "tools/call", name="a", arguments={"notes": [note], "kind": "an-enum-value"})
    logged = {"level": "debug", "data": json.dumps(call)}
    transcript = on_stdio(
        *LISTED,
        ("stdin", call),
        ("stdout", {"method": "notifications/message", "params": logged}),
        ("stdout", {"id": 2, "error": {"code": -32602, "message": f"Cannot save {note}"}}),
    )
    transcript.feed(PipeData("stderr", 1, note.encode() + encoded(call)))
    codec, exchanges = (
        TappedCodec(Redactor(), keep_content, keep_forms=False),
        transcript.finish(),
    )
    for exchange in exchanges:
        codec.learn(exchange)
    stored = "".join(
        codec.entry(exchange, n).model_dump_json() for n, exchange in enumerate(exchanges)
    )
    assert stored.count("my-diagnosis") == (5 if keep_content else 0)
    assert "Cannot save" in stored
    assert "an-enum-value" in stored


def rolled(steps):
    """What is violated in each run, when the transcript rolls over whenever it asks to."""
    transcript, runs = StdioTranscript(0), []
    for pipe, message in steps:
        event = PipeData(pipe, 1, encoded(message) + b"\n")
        if transcript.should_roll_over(event):
            runs.append(violated(transcript))
            transcript.roll_over()
            assert len(transcript.exchanges) <= 2
        transcript.feed(event)
    return [*runs, violated(transcript)]


def conversation(id_):
    progress = {"progressToken": id_, "progress": 1}
    return [
        ("stdin", ask(id_, "tools/list", **({"cursor": f"page-{id_}"} if id_ > 1 else {}))),
        ("stdout", result(id_, tools=[], nextCursor=f"page-{id_ + 1}")),
        ("stdin", ask(-id_, "tools/call", name="x", _meta={"progressToken": id_})),
        ("stdout", {"method": "notifications/progress", "params": progress}),
        ("stdout", ask(f"s{id_}", "roots/list")),
        ("stdin", result(f"s{id_}", roots=[])),
        ("stdout", result(-id_, content=[])),
    ]


HANDSHAKE = [
    ("stdin", ask(0, "initialize", **HELLO)),
    ("stdout", result(0, **WELCOME)),
    ("stdin", INITIALIZED),
]


@pytest.mark.parametrize("limit", range(1000, 60_000, 3000))
def test_rolling_over_accuses_nobody_wherever_it_falls(monkeypatch, limit):
    monkeypatch.setattr(limits, "REVISION_BYTES", limit)
    runs = rolled([*HANDSHAKE, *(step for id_ in range(1, 12) for step in conversation(id_))])
    assert len(runs) > 2
    assert not any(runs)


@pytest.mark.parametrize(
    ("late", "broken"),
    [
        ({"id": 99, "result": {"tools": 7}}, "schema.message-valid"),
        (ask("s", "elicitation/create", message="?"), "lifecycle.negotiated-capabilities-must"),
        (
            {"method": "notifications/progress", "params": {"progressToken": "?", "progress": 1}},
            "progress.token-matches",
        ),
    ],
)
def test_a_fault_is_still_seen_after_rolling_over(monkeypatch, late, broken):
    monkeypatch.setattr(limits, "REVISION_BYTES", 100_000)
    steps = [*HANDSHAKE, *(step for id_ in range(1, 40) for step in conversation(id_))]
    *earlier, last = rolled([*steps, ("stdin", ask(99, "tools/list")), ("stdout", late)])
    assert earlier
    assert not any(earlier)
    assert broken in last


def test_a_server_that_only_notifies_is_rolled_over_too(monkeypatch):
    monkeypatch.setattr(limits, "REVISION_BYTES", 20_000)
    notice = ("stdout", {"method": "notifications/tools/list_changed"})
    runs = rolled([*HANDSHAKE, *[notice] * 200, ("stdout", {"jsonrpc": "1.0", **notice[1]})])
    assert len(runs) > 3
    assert "jsonrpc.version-field" in runs[-1]


def test_a_message_too_large_to_read_is_nobodys_fault(monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 1000)
    transcript = on_stdio(
        ("stdin", ask(0, "initialize", **HELLO)),
        ("stdout", result(0, **WELCOME)),
        ("stdin", INITIALIZED),
        ("stdin", ask(1, "tools/list")),
        ("stdout", result(1, tools=[], nextCursor="next", padding="x" * 1000)),
        ("stdin", ask(2, "tools/call", name="x" * 1000)),
        ("stdout", result(2, content=[])),
        ("stdin", ask(3, "tools/list", cursor="next")),
        ("stdout", result(3, tools=[])),
    )
    assert violated(transcript) == set()
    assert status(transcript, "host.codex") is Status.SUPPORTED


KEYS = (
    "_meta name uri cursor nextCursor arguments requestId requestState inputRequests "
    "inputResponses resultType tools inputSchema properties x-mcp-header capabilities clientInfo "
    f"protocolVersion progressToken code data {names.PROTOCOL_VERSION} {names.SUBSCRIPTION_ID}"
)
WORDS = (
    "initialize server/discover tools/list tools/call ping roots/list notifications/cancelled "
    f"notifications/initialized notifications/progress input_required {LEGACY} {MODERN}"
)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.5, "", "\ud800", *WORDS.split()]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=8,
)
MESSAGES = (
    st.fixed_dictionaries(
        {}, optional=dict.fromkeys(("id", "method", "params", "result", "error"), VALUES)
    )
    | st.builds(
        lambda method, params, era: ask(1, method, **(era | params)),
        st.sampled_from(WORDS.split()),
        st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=3),
        st.sampled_from([{}, META]),
    )
    | st.builds(
        lambda members: result(1, **members),
        st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=3),
    )
)


@pytest.mark.slow
@settings(deadline=None, max_examples=60, derandomize=True)
@given(
    st.lists(
        st.tuples(
            MESSAGES | st.lists(MESSAGES.map(lambda m: {"jsonrpc": "2.0", **m}), max_size=2),
            MESSAGES,
        ),
        max_size=5,
    )
)
def test_any_messages_are_judged_and_stored_without_a_failure_of_ours(pairs):
    steps = [("stdin", ask(0, "initialize", **HELLO)), ("stdout", result(0, **WELCOME))]
    steps += [step for pair in pairs for step in zip(("stdin", "stdout"), pair, strict=True)]
    posts = [(sent, None, 200, reply) for sent, reply in pairs]
    for transcript in (on_stdio(*steps), on_http(OPENING, *posts)):
        assert judged(transcript)
        codec = TappedCodec(Redactor(), keep_content=False, keep_forms=False)
        for index, exchange in enumerate(transcript.exchanges):
            codec.learn(exchange)
            assert codec.entry(exchange, index).model_dump_json()


@pytest.mark.parametrize(
    ("failures", "expected"), [((True, True), "PARTIALLY_SUPPORTED"), ((True, False), "SUPPORTED")]
)
def test_a_host_whose_every_call_fails_is_not_supported(failures, expected):
    calls = (
        (ask(n, "tools/call", name="a"), "session-0", 200, result(n, content=[], isError=failed))
        for n, failed in enumerate(failures, 2)
    )
    listed = ask(1, "tools/list"), "session-0", 200, result(1, tools=[])
    host = judged(on_http(OPENING, listed, *calls))[0][1]
    assert (host.status, host.facts["failed_calls"]) == (expected, sum(failures))
    assert f"{sum(failures)} of 2 tool calls failed" in host.observed
