"""Judging the form of single values."""

import base64
import re
from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

from mcpprobe.wire.values import as_list, as_object

_LABEL = r"[A-Za-z](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_META_KEY = re.compile(
    rf"(?:{_LABEL}(?:\.{_LABEL})*/)?(?:[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)?", re.ASCII
)
_TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
# A name says what it holds in its last words: password_hint and token_limit are no secrets. Nor
# need a bare key or token be one.
_SECRET = re.compile(
    r"(^| )(pass ?(word|phrase|code)( ?\d| again| confirm| confirmation)?|passwd|secret|"
    r"credentials?|cvv|cvc|(credit )?card number|credit card|(seed|recovery) phrase|"
    r"(api|access|secret|private) ?key|authorization header|"
    r"(api|access|auth|bearer|bot|refresh|oauth|github|gitlab|slack) ?token)$"
    r"|^(bearer|t?otp( code)?|(db|user|admin) pwd)$"
)
_DIGITS = ("cvv", "cvc", "otp", "totp", "passcode", "card number")
_ABOUT = re.compile(r"\b(name|id|label|type|kind|path) (of|for|to) ")
_YOUR = re.compile(r"(please )?(enter |paste |type )?your( (?!for |not |never )\w+){1,3}")
_WORD_BREAK = re.compile(r"\(.*?\)|(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|[^\w(]+|_")


def asks_for_a_secret(name: str, schema: Any) -> bool:
    """Whether a property's name, labels or format say that its value grants access."""
    schema = as_object(schema)
    types = as_list(schema.get("type")) or [schema.get("type", "string")]
    if schema.keys() & {"enum", "oneOf", "const"}:
        return False
    name, title, description = (
        " ".join(_WORD_BREAK.sub(" ", str(text)).lower().split())
        for text in (name, schema.get("title", ""), schema.get("description", ""))
    )
    if "string" not in types:
        return ("integer" in types or "number" in types) and name in _DIGITS
    labels = [name, title, *[description] * bool(_YOUR.fullmatch(description))]
    return schema.get("format") == "password" or any(
        _SECRET.search(label) and not _ABOUT.search(label) for label in labels
    )


def is_meta_key(key: str) -> bool:
    return bool(_META_KEY.fullmatch(key))


def is_token(value: Any) -> bool:
    """As HTTP defines it for a header's name."""
    return isinstance(value, str) and bool(re.fullmatch(_TOKEN, value))


def is_mime_type(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(rf"{_TOKEN}/{_TOKEN}\s*(;.*)?", value))


def from_base64(value: Any) -> bytes | None:
    """Line breaks and missing padding are let pass, because some definitions allow them."""
    if not isinstance(value, str):
        return None
    bare = value.replace("\r", "").replace("\n", "")
    try:
        return base64.b64decode(bare + "=" * (-len(bare) % 4), validate=True)
    except ValueError:
        return None


def is_timestamp(value: Any) -> bool:
    try:
        datetime.fromisoformat(value.upper())
    except (AttributeError, ValueError):
        return False
    return True


def weakness(ids: Sequence[str]) -> str | None:
    """Why ids that were issued one after another are easy to guess. None proves nothing."""
    if len(set(ids)) < len(ids):
        return "the same id was issued twice"
    if min(map(len, ids)) < 8:
        return "an id has fewer than 8 characters"
    start = _shared_length(ids)
    end = _shared_length([id_[start:][::-1] for id_ in ids])
    varying = [id_[start : len(id_) - end] for id_ in ids]
    most_digits = 12 if re.search(r"\d{6}$", ids[0][:start]) else 5  # a clock's first digits stay
    counts = all(part.isascii() and part.isdigit() and len(part) <= most_digits for part in varying)
    if len(ids) > 1 and (counts or max(map(len, varying)) <= 2):
        return "the ids differ only as a counter or a clock would"
    return None


def _shared_length(texts: Sequence[str]) -> int:
    """Of the beginning that all have in common."""
    columns = zip(*texts, strict=False)
    return len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
