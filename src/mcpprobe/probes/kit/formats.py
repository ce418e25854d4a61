"""Judging the form of single values."""

import base64
import re
from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

_LABEL = r"[A-Za-z](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_META_KEY = re.compile(
    rf"(?:{_LABEL}(?:\.{_LABEL})*/)?(?:[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)?", re.ASCII
)
_TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"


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
    counts = all(part.isascii() and part.isdigit() and len(part) <= 5 for part in varying)
    if len(ids) > 1 and (counts or max(map(len, varying)) <= 2):
        return "the ids differ only as a counter or a clock would"
    return None


def _shared_length(texts: Sequence[str]) -> int:
    """Of the beginning that all have in common."""
    columns = zip(*texts, strict=False)
    return len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
