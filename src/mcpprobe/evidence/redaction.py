"""Keeps credentials, session ids and the home folder out of everything that mcpprobe writes."""

import base64
import hashlib
import html
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote_plus, urlsplit, urlunsplit

REDACTED = "[redacted]"
HOME = "[redacted:home]"

# Shorter values are removed where they were given, but would match ordinary text elsewhere.
_SHORTEST_HUNTED = 8

_SECRET_NAME = re.compile(
    r"token|secret|passw|passphrase|credential|cookie|signature|bearer|authorization|apikey"
    r"|(?:^|[-_.])(?:key|auth|pass|pwd|pat|sig|dsn)(?:$|[-_.])|(?-i:[a-z]Key$)",
    re.IGNORECASE,
)
_TOKEN_PREFIX = re.compile(r"(?:sk|pk|rk|gh[opsur]|github_pat|glpat|xox[a-z])[-_].{8,}|eyJ.{16,}")
_RANDOM_RUN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[A-Za-z0-9]{12})[\w+=.~-]{24,}")
_RATING_WORD = re.compile(r"\b(?:safe|trusted|good|recommended|best|secure)\b", re.IGNORECASE)


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def looks_like_a_token(value: str) -> bool:
    is_file_name = re.search(r"\.[a-z]{1,5}$", value)
    return bool(
        _TOKEN_PREFIX.fullmatch(value) or (_RANDOM_RUN.fullmatch(value) and not is_file_name)
    )


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]


def session_mark(session_id: str) -> str:
    return f"[session:{short_digest(session_id)}]"


def query_values(url: str) -> list[str]:
    """Each value of the URL's query, as written and decoded."""
    query = url.partition("?")[2].partition("#")[0]
    written = [pair.split("=", 1)[-1] for pair in query.split("&")]
    return [value for value in (*written, *map(unquote_plus, written)) if value]


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._marks: dict[str, str] = {}
        self._pattern: re.Pattern[str] | None = None
        self._ordered: list[str] = []
        self._home = _home_pattern()
        for secret in secrets:
            self.hunt(secret)

    def hunt(self, secret: str, mark: str = REDACTED) -> None:
        """Replace `secret` wherever it turns up from now on, in any common escaping."""
        if len(secret) >= _SHORTEST_HUNTED and secret not in self._marks:
            self._marks[secret] = mark
            encoded = base64.b64encode(secret.encode(errors="replace")).decode().rstrip("=")
            self._marks.setdefault(encoded, mark)
            self._pattern = None

    def text(self, text: str, home: str = HOME) -> str:
        if self._marks:
            if self._pattern is None:
                self._ordered = sorted(self._marks, key=len, reverse=True)
                self._pattern = re.compile("|".join(f"{_escapings(s)}()" for s in self._ordered))
            text = self._pattern.sub(self._mark_for, text)
        return self._home.sub(home, text) if self._home else text

    def name(self, text: str) -> str:
        """A name chosen by a server, made fit for a data field."""
        return self.text(text).encode(errors="backslashreplace").decode()[:200]

    def statement(self, text: str) -> str:
        """mcpprobe's own words, which never rate a server, whatever found its way into them."""
        return _RATING_WORD.sub("[word]", self.text(text)).encode(errors="replace").decode()

    def facts(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.facts(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self.facts(member) for member in value]
        return self.statement(value) if isinstance(value, str) else value

    def url(self, url: str) -> str:
        """Without user info and query values, however short they are."""
        try:
            parts = urlsplit(url)
        except ValueError:
            return REDACTED
        _, at, host = parts.netloc.rpartition("@")
        query = "&".join(self._query_pair(pair) for pair in parts.query.split("&") if pair)
        fragment = REDACTED if parts.fragment else ""
        path = self.text(parts.path)
        return urlunsplit(
            (parts.scheme, (REDACTED + at if at else "") + host, path, query, fragment)
        )

    def _query_pair(self, pair: str) -> str:
        key, equals, value = pair.partition("=")
        return (
            f"{self.text(key)}={self._marks.get(value, REDACTED)}" if equals and value else REDACTED
        )

    def _mark_for(self, match: re.Match[str]) -> str:
        return self._marks[self._ordered[(match.lastindex or 1) - 1]]


def _escapings(secret: str) -> str:
    """A pattern for `secret` as it is, and as JSON, URLs and HTML may spell it."""
    return "".join(c if c.isascii() and c.isalnum() else _spellings(c) for c in secret)


def _spellings(character: str) -> str:
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    utf8 = character.encode(errors="replace")
    forms = [
        r"\\{0,3}" + re.escape(character),
        "".join(rf"\\{{1,2}}u{unit}" for unit in units),
        "".join(f"%{byte:02x}" for byte in utf8),
        re.escape(html.escape(character)),
        re.escape(utf8.decode("latin-1")),
        *{" ": [r"\+"], "\n": [r"\\{1,2}n"], "\r": [r"\\{1,2}r"], "\t": [r"\\{1,2}t"]}.get(
            character, []
        ),
    ]
    return f"(?i:{'|'.join(dict.fromkeys(forms))})"


def _home_pattern() -> re.Pattern[str] | None:
    try:
        home = Path.home()
    except RuntimeError:
        return None
    if home == home.parent:
        return None
    # A whole path: not the end of a longer one, nor the start of a longer name. A JSON escape
    # such as \n before it is no part of a path.
    start = r"(?:(?<![\w.~-])|(?<=\\[nrt]))"
    return re.compile(start + _escapings(str(home)) + r"(?![\w-]|\.\w)")
