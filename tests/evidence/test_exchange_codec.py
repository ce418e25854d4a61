import hashlib
import json

import pytest

from mcpprobe.evidence.redaction.exchanges import ExchangeCodec
from mcpprobe.evidence.redaction.redactor import Redactor
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Exchange, Process
from mcpprobe.wire.frames import decode, oversized
from mcpprobe.wire.request import Request

DIARY = "dear diary é"
MARK = f"[redacted:content length=13 sha256={hashlib.sha256(DIARY.encode()).hexdigest()}]"
TEXT = {"type": "text", "text": DIARY}


def message(**members):
    return json.dumps({"jsonrpc": "2.0", "id": 1, **members}).encode()


def stored(method=None, *bodies, keep_content=False, secrets=(), **fields):
    fields.setdefault("frames", [decode(body) for body in bodies])
    exchange = Exchange(Request(method), **fields)
    codec = ExchangeCodec(Redactor(secrets), [], keep_content)
    codec.learn(exchange)
    return codec.entry(exchange, 1)


@pytest.mark.parametrize(
    ("method", "result"),
    [
        ("tools/call", {"content": [TEXT], "isError": False}),
        ("tools/call", {"content": [{"type": "image", "data": DIARY, "mimeType": "image/png"}]}),
        (
            "tools/call",
            {"content": [{"type": "resource", "resource": {"uri": "a", "blob": DIARY}}]},
        ),
        ("tools/call", {"content": [], "structuredContent": DIARY}),
        ("tools/call", {"content": DIARY}),
        ("tools/call", {"toolResult": DIARY}),
        ("tools/call", DIARY),
        ("resources/read", {"contents": [{"uri": "note://1", "text": DIARY}]}),
        ("resources/read", {"uri": "note://1", "text": DIARY}),
        ("prompts/get", {"messages": [{"role": "user", "content": TEXT}]}),
        ("tasks/get", {"status": "completed", "result": {"content": [TEXT]}}),
        (None, {"content": [TEXT]}),
    ],
)
def test_content_is_kept_as_its_length_and_hash_unless_asked_for(method, result):
    body = message(result=result)
    (part,) = stored(method, body).reply.parts
    expected = json.loads(body.decode().replace(json.dumps(DIARY), json.dumps(MARK)))
    assert (json.loads(part.text), part.redacted) == (expected, True)
    (part,) = stored(method, body, keep_content=True).reply.parts
    assert (part.text.encode(), part.redacted) == (body, False)


@pytest.mark.parametrize(
    "members",
    [
        {"result": {"action": "accept", "content": {"name": DIARY}}},
        {"params": {"inputResponses": {"q": {"action": "accept", "content": {"name": DIARY}}}}},
    ],
)
def test_an_elicitation_answer_is_content(members):
    text = stored(body=message(**members)).request.body.text
    assert "diary" not in text
    assert '"action":"accept","content":"[redacted:content length=' in text


@pytest.mark.parametrize("method", ["resources/read", None])
def test_content_in_a_reply_that_cannot_be_parsed_is_not_kept(method):
    broken = message(result={"contents": [TEXT]})[:-5]
    (part,) = stored(method, broken).reply.parts
    assert part.text.startswith(f"[redacted:content length={len(broken)} ")


def test_a_schema_that_names_content_is_no_content():
    schema = {"properties": {"content": {"type": "string"}, "text": {"type": "string"}}}
    body = message(result={"tools": [{"name": "write", "inputSchema": schema}]})
    assert stored("tools/list", body).reply.parts[0].text.encode() == body


def test_keeping_content_keeps_no_credential():
    body = message(result={"content": [{"text": "key opensesame"}]})
    (part,) = stored("tools/call", body, keep_content=True, secrets=["opensesame"]).reply.parts
    assert "key [redacted]" in part.text


def test_no_part_of_a_long_secret_survives_where_a_sample_was_cut():
    secret = "s3cr3t" * 150
    flood = f"{secret} ".encode() * 20
    process = Process(stderr=flood[-limits.SAMPLE_BYTES :], stderr_bytes=len(flood))
    entry = stored(frames=[oversized(flood)], process=process, secrets=[secret])
    for text in (entry.reply.parts[0].text, entry.process.stderr_end):
        assert set(text.split()) == {"[redacted]"}


def test_secrets_that_the_server_hands_out_are_hunted_too():
    headers = [("X-Auth-Token", "from-a-header"), ("Access-Control-Allow-Credentials", "true")]
    body = json.dumps({"access_token": "from-a-body", "note": "from-a-header"}).encode()
    reply = stored(None, body, headers=headers).reply
    assert json.loads(reply.parts[0].text) == {"access_token": "[redacted]", "note": "[redacted]"}
    assert reply.headers == [("X-Auth-Token", "[redacted]"), headers[1]]


def test_of_a_long_stream_the_beginning_and_the_response_are_kept():
    reply = stored(None, *(message(params={"n": n}) for n in range(250))).reply
    assert [json.loads(part.text)["params"]["n"] for part in reply.parts] == [*range(199), 249]
    assert reply.parts_omitted == 50
