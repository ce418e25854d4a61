"""Decoding one message, and the limits on it."""

import json

import pytest

from mcpprobe.wire import limits
from mcpprobe.wire.frames import decode


@pytest.mark.parametrize(
    ("raw", "limit"),
    [
        (b"[" * 128 + b"]" * 128, None),
        (b"[" * 129 + b"]" * 129, limits.TOO_DEEP),
        (b'{"a":' * 129 + b"1" + b"}" * 129, limits.TOO_DEEP),
        (b"[" * 200_000, limits.TOO_DEEP),
        (b"[" + b"0," * (limits.JSON_VALUES - 1) + b"0]", None),
        (b"[" + b"0," * limits.JSON_VALUES + b"0]", limits.TOO_MANY_VALUES),
        (json.dumps(['{[,"\\' * limits.JSON_VALUES]).encode(), None),
        (b'"%s"' % (b"a" * 2**23), None),
        (b'"%s%s"' % ("😀".encode(), b"a" * 2**23), limits.TOO_MUCH_TRAFFIC),
        (b"9" * 4_300, None),
        (b"9" * 4_301, limits.TOO_MANY_DIGITS),
    ],
    ids=lambda value: str(len(value)) if isinstance(value, bytes) else None,
)
def test_limits(raw, limit):
    frame = decode(raw)
    assert (frame.limit, frame.is_json) == (limit, limit is None)


def test_flaws_are_noted_and_the_message_is_still_read():
    frame = decode(b'{"jsonrpc":"2.0","id":1,"result":{"a":NaN,"b":"\xff"}}')
    assert (frame.has_nan, frame.is_utf8, frame.messages[0].id) == (True, False, 1)


@pytest.mark.parametrize(
    ("value", "count"),
    [
        ({"level": "info", "message": "listening"}, 0),
        ({"error": "Bad Gateway", "id": "abc"}, 0),
        ({"id": 1, "result": {}}, 1),
        ([{"jsonrpc": "2.0", "id": 1, "result": {}}, 7, {"jsonrpc": "1.0"}], 2),
    ],
)
def test_log_lines_and_gateway_errors_are_no_messages(value, count):
    assert len(decode(json.dumps(value).encode()).messages) == count
