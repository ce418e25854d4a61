"""Short column headings for long addresses and commands, which still tell the targets apart."""

import re
from collections.abc import Iterable
from os.path import commonprefix

_LONGEST = 26
_PART = 12


def headings(names: Iterable[str]) -> dict[str, str]:
    """By name. No two names get the same heading."""
    alike: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        alike.setdefault(_ends(name), []).append(name)
    shown: dict[str, str] = {}
    for heading, group in alike.items():
        start = f"{heading[:8].rstrip('…')}…"
        shown |= _told_apart(group, start) if len(group) > 1 else {group[0]: heading}
    owners: dict[str, str] = {}
    return {
        name: heading
        if owners.setdefault(heading, name) == name and len(heading) < len(name)
        else name
        for name, heading in shown.items()
    }


def _ends(name: str) -> str:
    short = re.sub(r"^https?://", "", name) if len(name) > _LONGEST else name
    return f"{short[: _PART + 1]}…{short[-_PART:]}" if len(short) > _LONGEST else short


def _told_apart(names: list[str], start: str) -> dict[str, str]:
    """Adds the part at which they first differ, from the beginning of its word."""
    shared = commonprefix(names)  # noqa: RUF071 - they are not paths
    at = len(re.sub(r"[^\W_]{1,8}$", "", shared))
    alike: dict[str, list[str]] = {}
    for name in names:
        part = name[at : at + _PART] + "…" * (len(name) > at + _PART)
        alike.setdefault(start * bool(at) + part, []).append(name)
    shown: dict[str, str] = {}
    for heading, group in alike.items():
        shown |= _told_apart(group, heading) if len(group) > 1 else {group[0]: heading}
    return shown
