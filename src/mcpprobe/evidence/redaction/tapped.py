"""Redacts traffic from a client or the tap, whose credentials and arguments are not known."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl

from mcpprobe.evidence.models import ExchangeEntry, Part
from mcpprobe.evidence.redaction.content import content_mark, without_arguments, without_content
from mcpprobe.evidence.redaction.exchanges import ExchangeCodec
from mcpprobe.evidence.redaction.redactor import REDACTED, Redactor, session_mark
from mcpprobe.evidence.redaction.secrets import (
    echoes_of,
    looks_like_a_token,
    names_a_secret,
    url_parts,
    url_secrets,
)
from mcpprobe.spec.names import PARAM_HEADER, SESSION_HEADER
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.frames import decode
from mcpprobe.wire.values import as_list, as_object, encode, strings_in

# Any other header that a client sends may be a credential, whatever its name.
_PUBLIC_HEADERS = re.compile(
    r"accept(-encoding|-language)?|content-(type|length|encoding)|transfer-encoding|connection|host"
    r"|origin|user-agent|cache-control|pragma|sec-fetch-.*|last-event-id|trace(parent|state)"
    r"|mcp-(protocol-version|method|name|param-.*)|Mcp-Session-Id"
)
_MOST_VALUES = 50
_OAUTH_SECRETS = ("code", "code_verifier", "assertion", "client_assertion")


class TappedCodec(ExchangeCodec):
    def __init__(self, redactor: Redactor, keep_content: bool, keep_forms: bool) -> None:
        """`keep_forms`: what is not JSON-RPC went to a fixture, and holds only its secrets."""
        super().__init__(redactor, (), keep_content)
        self._add_secret, self._echoes = redactor.add_secret, Echoes(redactor)
        self._values: defaultdict[str, set[str]] = defaultdict(set)
        self._keeps_arguments, self._keeps_forms = keep_content, keep_forms

    def learn(self, exchange: Exchange) -> None:
        for name, value in exchange.sent_headers.items():
            if name == SESSION_HEADER:
                self._add_secret(value, session_mark(value))
            elif not _PUBLIC_HEADERS.fullmatch(name) and self._is_lasting(name, value):
                for secret in echoes_of(value):
                    self._add_secret(secret)
        super().learn(exchange)
        queries = [
            url_parts(url or "")["query"] for url in (exchange.url, exchange.header("location"))
        ]
        if exchange.method is None and exchange.sent is None:
            queries.append(exchange.body.decode(errors="replace"))
        for name, value in (pair for query in queries for pair in parse_qsl(query)):
            if name in _OAUTH_SECRETS or names_a_secret(name) or looks_like_a_token(value):
                self._add_secret(value)
        if not self._keeps_forms:  # a real server may take its token under any name
            for value in url_secrets(exchange.url or ""):
                if self._is_lasting("?", value) or looks_like_a_token(value):
                    self._add_secret(value)
        self._add_secret_members(exchange.request.params)
        self._add_secret_members(dict(exchange.request.meta))
        if not self._keeps_arguments:
            self._echoes.learn(exchange)

    def start_run(self) -> None:
        super().start_run()
        self._values.clear()

    def entry(self, exchange: Exchange, index: int | None) -> ExchangeEntry:
        headers = {name: self._header(name, value) for name, value in exchange.sent_headers.items()}
        body = self._body(exchange.body)
        entry = super().entry(replace(exchange, body=body, sent_headers=headers), index)
        entry = self._echoes.removed(exchange, entry)
        if body == exchange.body or entry.request.body is None:
            return entry
        marked = entry.request.body.model_copy(update={"redacted": True})
        return entry.model_copy(
            update={"request": entry.request.model_copy(update={"body": marked})}
        )

    def _is_lasting(self, name: str, value: str) -> bool:
        """False once a name has had many values, as request and trace ids do. They are not kept."""
        values = self._values[name]
        if len(values) < _MOST_VALUES:
            values.add(value)
        return value in values or name in ("authorization", "cookie")

    def _add_secret_members(self, value: Any, name: str = "") -> None:
        if (
            isinstance(value, str)
            and names_a_secret(name)
            and name != "progressToken"
            and self._is_lasting(name, value)
        ):
            self._add_secret(value)
        for key, member in (*as_object(value).items(), *((name, item) for item in as_list(value))):
            self._add_secret_members(member, key)

    def _header(self, name: str, value: str) -> str:
        if name.startswith(PARAM_HEADER.lower()) and not self._keeps_arguments:
            return content_mark(value)
        return value if _PUBLIC_HEADERS.fullmatch(name) else REDACTED

    def _body(self, body: bytes) -> bytes:
        frame = decode(body)
        if not body or (self._keeps_arguments if frame.messages else self._keeps_forms):
            return body
        if not frame.messages:
            return content_mark(body).encode()
        remainder = without_arguments(frame.value)
        return body if remainder == frame.value else encode(remainder)


_SHORTEST = 8  # as for secrets: anything shorter would match ordinary text
_MOST_REMEMBERED = 1000
# These describe the server, whose enums and defaults a user only picks from.
_DESCRIBING = ("/list", "initialize", "server/discover")


class Echoes:
    """Removes a user's arguments from replies that repeat them.

    The redactor is not used, because it would also remove the same date or name from records.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._spellings: dict[str, list[str]] = {}  # by mark, the latest last

    def learn(self, exchange: Exchange) -> None:
        public = set(strings_in(without_content(without_arguments(exchange.sent))))
        for value in strings_in(exchange.sent):
            if len(value) >= _SHORTEST and value not in public:
                mark = content_mark(value)
                self._spellings.pop(mark, None)
                # Secrets and the home folder have left an entry before it comes here.
                if (shown := self._redactor.text(value)) != REDACTED:
                    self._spellings[mark] = _spellings(shown)
                if len(self._spellings) > _MOST_REMEMBERED:
                    del self._spellings[next(iter(self._spellings))]

    def removed(self, exchange: Exchange, entry: ExchangeEntry) -> ExchangeEntry:
        if exchange.is_result and (exchange.method or "").endswith(_DESCRIBING):
            return entry
        reply = entry.reply.model_copy(update={"parts": list(map(self._part, entry.reply.parts))})
        process = entry.process and entry.process.model_copy(
            update={"stderr_end": self._text(entry.process.stderr_end)}
        )
        return entry.model_copy(update={"reply": reply, "process": process})

    def _part(self, part: Part) -> Part:
        text = part.text and self._text(part.text)
        return (
            part if text == part.text else part.model_copy(update={"text": text, "redacted": True})
        )

    def _text(self, text: str) -> str:
        found = [(s, mark) for mark, every in self._spellings.items() for s in every if s in text]
        for spelling, mark in sorted(found, key=lambda pair: -len(pair[0])):
            text = text.replace(spelling, mark)
        return text


def _spellings(text: str) -> list[str]:
    """As it is, in a JSON string, and in JSON that is itself logged in one."""
    forms = {text}
    for _ in range(2):
        forms |= {json.dumps(f, ensure_ascii=only)[1:-1] for f in forms for only in (True, False)}
    return sorted(forms)
