"""The stream parsers give the same frames wherever the bytes are split."""

import gzip
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpprobe.wire import limits, lines
from mcpprobe.wire.body import BodyParser, Inflater
from mcpprobe.wire.lines import LineParser
from mcpprobe.wire.sse import EventParser

texts = st.text('ab{}[]",:\\ \n\r\u2028é世😀', max_size=8)
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
messages = st.builds(lambda id_, v: {"jsonrpc": "2.0", "id": id_, "result": v}, texts, values)
cuts = st.lists(st.integers(0, 400), max_size=8)
MESSAGE = b'{"jsonrpc":"2.0","id":1,"result":{}}'


def noise(*pieces):
    return st.lists(st.sampled_from(pieces) | st.binary(max_size=2), max_size=14).map(b"".join)


def dumps(message, **layout):
    return json.dumps(message, ensure_ascii=False, **layout).encode()


def splits(data, points):
    """Whole, at the chosen points, and at every byte."""
    for edges in ([], sorted(point % (len(data) + 1) for point in points), range(len(data))):
        yield [data[a:b] for a, b in zip([0, *edges], [*edges, len(data)], strict=True)]


def parse(parser, chunks):
    return [frame for chunk in chunks for frame in parser.feed(chunk)] + parser.finish()


@pytest.mark.slow
@given(st.lists(messages, max_size=3), st.sampled_from([b"\n", b"\r\n", b"\r"]), st.data(), cuts)
def test_events_give_back_what_was_sent(sent, newline, data, points):
    stream = data.draw(st.sampled_from([b"", b"\xef\xbb\xbf"]))
    for number, message in enumerate(sent):
        field = data.draw(st.sampled_from([b"data:", b"data: "]))
        body = dumps(message, indent=data.draw(st.sampled_from([None, 1]))).split(b"\n")
        block = [b"id: %d" % number, b": comment", *(field + line for line in body), b"other: x"]
        stream += newline.join([*block, b"", b": between", b"", b""])
    for chunks in splits(stream, points):
        frames = parse(EventParser(), chunks)
        assert [(f.event_id, f.value) for f in frames] == [(str(n), m) for n, m in enumerate(sent)]


@pytest.mark.slow
@given(noise(b"data:", b"id: 1", b"event: e", b"retry: 5", b":", b"\r", b"\n", MESSAGE), cuts)
def test_any_bytes_give_the_same_events(stream, points):
    whole, *others = (
        [(f.raw, f.event, f.event_id, f.retry) for f in parse(EventParser(), chunks)]
        for chunks in splits(stream + b"\n\n", points)
    )
    assert others == [whole, whole]


FRAMINGS = {
    None: lambda m: dumps(m) + b"\n",
    "crlf": lambda m: dumps(m) + b"\r\n",
    lines.SPREAD: lambda m: dumps(m, indent=2) + b"\n",
    lines.HEADER_FRAMED: lambda m: b"Content-Length: %d\r\n\r\n%s" % (len(dumps(m)), dumps(m)),
    lines.UNTERMINATED: dumps,
}


@given(st.lists(messages, max_size=3), st.sampled_from(list(FRAMINGS)), cuts)
def test_lines_give_back_what_was_sent_and_mark_its_framing(sent, framing, points):
    stream = b"banner {\n" + b"".join(map(FRAMINGS[framing], sent))
    for chunks in splits(stream, points):
        banner, *frames = parse(LineParser(), chunks)
        assert banner.raw == b"banner {"
        mark = None if framing == "crlf" else framing
        assert [(f.value, f.misframed) for f in frames] == [(m, mark) for m in sent]


@given(noise(b"{", b"}", b"\n", b"\r\n", b" ", b"Content-Length: 4\n", b"{}", MESSAGE), cuts)
def test_any_bytes_give_the_same_messages(stream, points):
    whole, *others = (
        [(f.value, f.misframed) for f in parse(LineParser(), chunks) if f.messages]
        for chunks in splits(stream + b"\n", points)
    )
    assert others == [whole, whole]


@given(st.lists(st.binary(max_size=20), min_size=1, max_size=3), cuts)
def test_gzip_members_are_all_inflated(members, points):
    for chunks in splits(b"".join(map(gzip.compress, members)), points):
        inflater = Inflater("gzip")
        assert b"".join(p for chunk in chunks for p in inflater.pieces(chunk)) == b"".join(members)


def test_an_encoding_that_cannot_be_undone_is_not_taken_for_the_body():
    with pytest.raises(zlib.error):
        list(Inflater("br").pieces(b"\x0b\x02\x80hello\x03"))


def test_an_event_that_the_stream_ends_inside_is_dropped():
    assert parse(EventParser(), [b"data: " + MESSAGE + b"\n"]) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parser", "before", "after"),
    [(BodyParser, b"", b""), (LineParser, b"", b"\n"), (EventParser, b"data: ", b"\n\n")],
)
@pytest.mark.parametrize("excess", [0, 1])
def test_the_size_limit_is_exact(parser, before, after, excess):
    message = b'"%s"' % (b"a" * (limits.MESSAGE_BYTES - 2 + excess))
    (frame,) = parse(parser(), [before, message, after])
    assert frame.limit == (limits.TOO_LARGE if excess else None)
    assert frame.is_json == (not excess)


def test_lines_are_read_again_after_one_that_is_too_long():
    frames = parse(LineParser(), [b"a" * 2**20] * 40 + [b"a\n" + MESSAGE + b"\n"])
    assert [(f.limit, len(f.messages)) for f in frames] == [(limits.TOO_LARGE, 0), (None, 1)]
