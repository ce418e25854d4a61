"""Turns traffic into exchange entries: redacted, capped, and with large results stored once."""

import base64
import re
from collections.abc import Iterable
from typing import Any

from mcpprobe.evidence.models import ExchangeEntry, Part, ProcessInfo, Reply, Sent, timestamp
from mcpprobe.evidence.redaction.content import CONTENT_METHODS, content_mark, without_content
from mcpprobe.evidence.redaction.redactor import REDACTED, Redactor, session_mark, storable
from mcpprobe.evidence.redaction.secrets import (
    ISSUED_SECRETS,
    credentials_in,
    is_ordinary,
    looks_like_a_token,
    names_a_secret,
    query_values,
    secrets_in_log,
    url_parts,
)
from mcpprobe.evidence.store.runs import ResultStore
from mcpprobe.spec.names import SESSION_HEADER
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Exchange, Process
from mcpprobe.wire.frames import Frame, decode
from mcpprobe.wire.values import dig, encode

# Half of the sample that was held, so that a secret at the cut is still seen whole.
_KEPT = limits.SAMPLE_BYTES // 2
_MOST_PARTS = 200
_URL_HEADERS = ("location", "content-location")


class ExchangeCodec:
    def __init__(self, redactor: Redactor, private_headers: Iterable[str], keep_content: bool):
        self._redactor = redactor
        self._private_headers = {name.lower() for name in private_headers}
        self._keep_content = keep_content
        self._results = ResultStore()

    def learn(self, exchange: Exchange) -> None:
        """Note the secrets that a server handed out. Call it on all traffic before `entry`."""
        for name, value in exchange.headers:
            if name.lower() == SESSION_HEADER.lower():
                self._redactor.add_secret(value, session_mark(value))
            elif name.lower() == "set-cookie":
                self._redactor.add_secret(value.partition(";")[0].partition("=")[2].strip('" '))
            elif names_a_secret(name):
                self._redactor.add_secret(value.split(" ")[-1])
        for frame in exchange.frames:
            if frame.event == "endpoint":
                url = frame.raw.decode(errors="replace").strip()
                for value in _session_ids(url, exchange.url or ""):
                    self._redactor.add_secret(value, session_mark(value))
            for name in ISSUED_SECRETS:
                if isinstance(issued := dig(frame.value, name), str):
                    self._redactor.add_secret(issued)
        for raw in (exchange.body, *(frame.raw for frame in exchange.frames)):
            text = raw.decode(errors="replace")
            for start, end in credentials_in(text):
                if not is_ordinary(value := text[start:end]):
                    self._redactor.add_secret(value)
        if exchange.process:
            stray = (frame.raw for frame in exchange.frames if not frame.messages)
            for raw in (exchange.process.stderr, *stray):
                _add_secrets_from_log(
                    raw[: limits.SAMPLE_BYTES].decode(errors="replace"), self._redactor
                )

    def start_run(self) -> None:
        """No entry of the next run may point into the last one."""
        self._results = ResultStore()

    def entry(self, exchange: Exchange, index: int | None) -> ExchangeEntry:
        """The entry for line `index` of the run file. With no index, one that stands alone."""
        holds_content = exchange.method in CONTENT_METHODS
        frames = exchange.frames
        if len(frames) > _MOST_PARTS:
            frames = [*frames[: _MOST_PARTS - 1], frames[-1]]
        parts = [self._part(frame, holds_content) for frame in frames]
        if index is not None:
            parts = [
                self._results.stored_once(p, (index, number)) for number, p in enumerate(parts)
            ]
        url = self._redactor.url
        return ExchangeEntry(
            started_at=timestamp(exchange.started_at),
            connection=exchange.connection,
            probe=exchange.probe,
            elapsed_ms=None if exchange.elapsed is None else round(exchange.elapsed * 1000, 1),
            retried=exchange.retried,
            failure=self._redactor.statement(exchange.cause) if exchange.failure else None,
            request=Sent(
                verb=exchange.request.verb if exchange.url else None,
                url=url(exchange.url) if exchange.url else None,
                headers=self._headers(exchange.sent_headers.items()),
                body=self._part(decode(exchange.body), False) if exchange.body else None,
            ),
            reply=Reply(
                status=exchange.status,
                redirects=[(status, url(location)) for status, location in exchange.redirects],
                headers=self._headers(exchange.headers),
                parts=parts,
                parts_omitted=len(exchange.frames) - len(frames),
            ),
            process=self._process(exchange.process) if exchange.process else None,
        )

    def _headers(self, headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        def value_of(name: str, value: str) -> str:
            if name in self._private_headers or names_a_secret(name):
                return REDACTED
            if name == SESSION_HEADER.lower():
                return session_mark(value)
            return self._redactor.url(value) if name in _URL_HEADERS else self._redactor.text(value)

        return [
            (self._redactor.text(name), storable(value_of(name.lower(), value)))
            for name, value in headers
        ]

    def _part(self, frame: Frame, holds_content: bool) -> Part:
        original = frame.raw.decode(errors="surrogateescape")
        text = None if self._keep_content else self._without_content(frame, holds_content)
        if frame.event == "endpoint":
            text = self._redactor.url(original.strip())
        text = original if text is None else text
        cut = frame.limit is not None or (not frame.messages and len(text) > limits.SAMPLE_BYTES)
        keep = slice(_KEPT if cut else None)
        text = self._redactor.text(text, keep=keep)
        redacted = text != original[keep]
        kept = text.encode(errors="surrogateescape")
        body: dict[str, Any]
        try:
            body = {"text": kept.decode()}
        except UnicodeDecodeError:
            body = {"base64": base64.b64encode(kept).decode()}
        return Part(
            **body,
            event=frame.event and self._redactor.name(frame.event),
            event_id=frame.event_id and self._redactor.name(frame.event_id),
            retry=frame.retry,
            cut=cut,
            redacted=redacted,
        )

    @staticmethod
    def _without_content(frame: Frame, holds_content: bool) -> str | None:
        """None when there is no content to remove."""
        if frame.messages:
            remainder = without_content(frame.value, holds_content)
            return None if remainder == frame.value else encode(remainder).decode()
        unreadable_result = not frame.is_json and b'"result"' in frame.raw[: limits.SAMPLE_BYTES]
        named = re.search(rb'"(contents?|messages)"', frame.raw[: limits.SAMPLE_BYTES])
        if frame.raw and (holds_content or (unreadable_result and named)):
            return content_mark(frame.raw)
        return None

    def _process(self, process: Process) -> ProcessInfo:
        return ProcessInfo(
            stderr_end=stderr_end(process, self._redactor),
            stderr_bytes=process.stderr_bytes,
            exit_code=process.exit_code,
        )


def stderr_end(process: Process, redactor: Redactor) -> str:
    text = process.stderr.decode(errors="replace")
    _add_secrets_from_log(text, redactor)
    return redactor.text(text, keep=slice(-_KEPT // 2, None))


def _add_secrets_from_log(text: str, redactor: Redactor) -> None:
    """A server may print secrets that it read from its own files."""
    for secret in secrets_in_log(text):
        redactor.add_secret(secret)


def _session_ids(endpoint: str, stream_url: str) -> list[str]:
    """What may name the session in the address that an HTTP+SSE server announces."""
    segments = set(url_parts(endpoint)["path"].split("/")) - set(stream_url.split("/"))
    ids = [s for s in segments if looks_like_a_token(s) or re.search(r"\d[A-Za-z]|\d{5}", s)]
    return [*query_values(endpoint), *ids]
