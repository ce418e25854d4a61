"""Keeps credentials, session ids and the home folder out of everything that mcpprobe writes."""

import base64
import hashlib
import html
import logging
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote
from weakref import WeakSet

from mcpprobe.evidence.redaction.secrets import credentials_in, url_parts

logger = logging.getLogger(__name__)

REDACTED = "[redacted]"
HOME = "[redacted:home]"

# Shorter values are removed where they were given, but would match ordinary text elsewhere.
_SHORTEST_SECRET = 8

_RATING_WORD = re.compile(
    r"(?<![a-z])(?:safe|trusted|good|recommended|best|secure)(?![a-z])", re.IGNORECASE
)

# `without_any_secret` uses these: every live redactor, and the secrets most recently added to any.
_IN_USE: "WeakSet[Redactor]" = WeakSet()
_LATEST: OrderedDict[str, str] = OrderedDict()
_MOST_LATEST = 512


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]


def session_mark(session_id: str) -> str:
    return f"[session:{short_digest(session_id)}]"


def storable(text: str) -> str:
    """With an escape for each lone surrogate, which has no UTF-8 form."""
    return text.encode(errors="backslashreplace").decode()


def without_ratings(text: str, mark: str = "[word]") -> str:
    return _RATING_WORD.sub(mark, text)


def without_any_secret(text: str) -> str:
    """For error messages and tracebacks."""
    known = dict(_LATEST)
    for other in list(_IN_USE):
        known |= other.secrets
    redactor = Redactor()
    for secret, mark in known.items():
        redactor.add_secret(secret, mark)
    return redactor.text(text, home="~")


def _remember(secret: str, mark: str) -> None:
    _LATEST[secret] = mark
    _LATEST.move_to_end(secret)
    # A debug log is printed when the command ends, and may quote any target's traffic.
    while len(_LATEST) > _MOST_LATEST and not logger.isEnabledFor(logging.DEBUG):
        _LATEST.popitem(last=False)


class ChosenName(str):
    """A name that a server chose, among the facts of a record. It keeps all its words."""


class Verbatim(str):
    """A fact that has to be sent again, and so is neither reworded nor cut."""


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: dict[str, str] = {}  # as they were told, each with its mark
        self._marks: dict[str, str] = {}
        self._searched: list[tuple[str, str]] = []  # the fixed part of each value, and the value
        self._members: list[tuple[str, re.Pattern[str]]] = []  # each name's fixed part too
        self._homes = _home_folders()
        for secret in secrets:
            self.add_secret(secret)

    def add_secret(self, secret: str, mark: str = REDACTED) -> None:
        """Replace `secret` wherever it turns up from now on, in any common escaping."""
        if secret in self.secrets:  # it is still in use
            self.secrets[secret] = self.secrets.pop(secret)
        if len(secret) < _SHORTEST_SECRET or secret in self._marks:
            return
        self.secrets[secret] = mark
        _IN_USE.add(self)
        _remember(secret, mark)
        # An OAuth client percent-encodes its secret before it goes into Base64.
        encoded = base64_forms(secret) | base64_forms(quote(secret, safe="", errors="replace"))
        for form in (secret, *(encoded if mark == REDACTED else ())):
            if form not in self._marks:
                self._marks[form] = mark
                self._searched.append((fixed_part(form), form))

    def keep_latest(self, most: int, besides: Iterable[str]) -> None:
        """Forget the older secrets, so that a long tap does not get slower and larger."""
        kept = dict.fromkeys(besides, REDACTED) | dict(list(self.secrets.items())[-most:])
        self.secrets, self._marks, self._searched = {}, {}, []
        for secret, mark in kept.items():
            self.add_secret(secret, mark)

    def add_secret_member(self, name: str, secret: str) -> None:
        """The value of a JSON member. Beside its name, it is replaced however short it is."""
        self.add_secret(secret)
        if 0 < len(secret) < _SHORTEST_SECRET:
            mark = escapings('"')
            pattern = rf"{escapings(name)}{mark}\s*:\s*{mark}({escapings(secret)}){mark}"
            self._members.append((fixed_part(name), re.compile(pattern)))

    def text(self, text: str, home: str = HOME, keep: slice = slice(None)) -> str:
        """`keep` cuts the text. A secret that the cut runs through is still replaced whole."""
        position, stop, _ = keep.indices(len(text))
        pieces = []
        for start, end, mark in sorted(self._finds(text, home), key=lambda f: (f[0], -f[1])):
            if start < stop and end > position:
                pieces += [text[position:start], mark]
                position = end
        return "".join(pieces) + text[position:stop]

    def name(self, text: str) -> str:
        """A name chosen by a server, made fit for a data field."""
        return storable(self.text(text))[:200]

    def statement(self, text: str) -> str:
        """Redacts mcpprobe's own words, and removes any rating word that came in with a name."""
        return without_ratings(storable(self.text(text)))

    def facts(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.facts(key): self.facts(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self.facts(member) for member in value]
        if isinstance(value, Verbatim):
            return storable(self.text(value))
        if isinstance(value, ChosenName):
            return self.name(value)
        return self.statement(value) if isinstance(value, str) else value

    def url(self, url: str, home: str = HOME) -> str:
        """Without user info and query values, however short they are."""
        parts = url_parts(url)
        query = "&".join(self._query_pair(pair) for pair in parts["query"].split("&") if pair)
        pieces = (
            parts["scheme"],
            parts["user"] and f"{REDACTED}@",
            self.text(parts["host"]),
            self.text(parts["path"], home),
            query and f"?{query}",
            parts["fragment"] and f"#{REDACTED}",
        )
        return storable("".join(pieces))

    def _query_pair(self, pair: str) -> str:
        key, _, value = pair.partition("=")
        if not value.strip("="):  # a bare value, perhaps with Base64's padding
            return self._marks.get(pair, REDACTED)
        return f"{self.text(key)}={self._marks.get(value, REDACTED)}"

    def _finds(self, text: str, home: str) -> Iterator[tuple[int, int, str]]:
        if len(text) >= _SHORTEST_SECRET:
            for secret in [secret for fixed, secret in self._searched if fixed in text]:
                for match in _secret_pattern(secret).finditer(text):
                    yield *match.span(), self._marks[secret]
            yield from ((*span, REDACTED) for span in credentials_in(text))
        for fixed, member in self._members:
            if fixed in text:
                yield from ((*match.span(1), REDACTED) for match in member.finditer(text))
        for fixed, folder in self._homes:
            if fixed in text:
                yield from (
                    (*match.span(1), home) for match in _path_pattern(folder).finditer(text)
                )


@lru_cache(_MOST_LATEST)
def _secret_pattern(secret: str) -> re.Pattern[str]:
    return re.compile(escapings(secret))


@cache
def _path_pattern(folder: str) -> re.Pattern[str]:
    """A whole path: not the end of a longer one, nor the start of a longer name."""
    # These end in a letter or digit, and are still no part of a path: an escape, a colour code
    # and a one-letter option.
    before = r"(?<![\w.~-])|\\[nrt]|\\u00[0-9a-fA-F]{2}|%[0-9a-fA-F]{2}|\[[\d;]*m|(?<!\w)-[A-Za-z]"
    return re.compile(rf"(?:{before})({escapings(folder)})(?![\w-]|\.\w)")


def _home_folders() -> list[tuple[str, str]]:
    try:
        home = Path.home()
        folders = {str(path) for path in (home, home.resolve()) if path != path.parent}
    except (RuntimeError, OSError):
        return []
    return [(fixed_part(folder), folder) for folder in folders]


_CONTROL_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}


def escapings(value: str) -> str:
    """A pattern for `value` as it is, and as JSON, URLs, HTML and a shell may spell it."""
    return "".join(c if c.isascii() and c.isalnum() else _spellings(c) for c in value)


def fixed_part(value: str) -> str:
    """Text that every escaping of `value` contains, which is far quicker to look for."""
    return max(re.split(r"[^A-Za-z0-9]", value), key=len)


def base64_forms(value: str) -> set[str]:
    """What `value` becomes in Base64, alone or at any position in a longer text."""
    raw = value.encode(errors="replace")
    forms = {base64.b64encode(raw).decode().rstrip("=")}
    for offset, shared in enumerate((0, 2, 3)):  # characters that also depend on a neighbour
        encoded = base64.b64encode(bytes(offset) + raw).decode()
        forms.add(encoded[shared : (offset + len(raw)) * 4 // 3])
    return forms | {form.replace("+", "-").replace("/", "_") for form in forms}


def _spellings(character: str) -> str:
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    utf8 = character.encode(errors="replace")
    # No two forms may match the same text, or a near miss would take exponential time.
    literal = {html.escape(character), utf8.decode("latin-1")} - {character, "&#x27;"}
    forms = [
        r"\\{0,3}" + re.escape(character),
        "".join(rf"\\{{1,2}}u{unit}" for unit in units),
        "".join(f"%(?:25)?{byte:02x}" for byte in utf8),
        f"&#(?:0*{ord(character)}|x0*{ord(character):x});",
        *map(re.escape, sorted(literal)),
    ]
    if character == " ":
        forms.append(r"\+")
    if character == "'":
        forms.append("'\"'\"'")  # inside a shell's single quotes
    if character in _CONTROL_ESCAPES:
        forms.append(r"\\{1,2}" + _CONTROL_ESCAPES[character])
    return f"(?i:{'|'.join(forms)})"
