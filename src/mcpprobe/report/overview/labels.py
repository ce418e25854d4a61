"""The labels of the matrix: short column headings, and the section that a probe is listed under."""

import re
from collections.abc import Iterable
from os.path import commonprefix

from mcpprobe.evidence.redaction.redactor import without_ratings

_LONGEST_HEADING = 26
_HEADING_PART = 12

# In reading order. Any other page comes after these, under a title made from its name.
_SECTION_TITLES = {
    "lifecycle": "Lifecycle",
    "versioning": "Versioning",
    "discover": "Discovery",
    "basic": "Messages",
    "messages": "Messages",
    "schema": "Schema",
    "transports": "Transports",
    "stdio": "stdio",
    "streamable-http": "Streamable HTTP",
    "authorization": "Authorization",
    "tools": "Tools",
    "resources": "Resources",
    "prompts": "Prompts",
    "patterns": "Message patterns",
    "mrtr": "Input requests",
    "2663-tasks-extension": "Tasks extension",
    "tasks-extension": "Tasks extension",
}
_SECTION_ORDER = list(dict.fromkeys(_SECTION_TITLES.values()))
_FIRST, _LAST = "Revision", "Other"


def short_headings(names: Iterable[str]) -> dict[str, str]:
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
    short = re.sub(r"^https?://", "", name) if len(name) > _LONGEST_HEADING else name
    return (
        f"{short[: _HEADING_PART + 1]}…{short[-_HEADING_PART:]}"
        if len(short) > _LONGEST_HEADING
        else short
    )


def _told_apart(names: list[str], start: str) -> dict[str, str]:
    """Adds the part at which they first differ, from the beginning of its word."""
    shared = commonprefix(names)  # noqa: RUF071 - they are not paths
    at = len(re.sub(r"[^\W_]{1,8}$", "", shared))
    alike: dict[str, list[str]] = {}
    for name in names:
        part = name[at : at + _HEADING_PART] + "…" * (len(name) > at + _HEADING_PART)
        alike.setdefault(start * bool(at) + part, []).append(name)
    shown: dict[str, str] = {}
    for heading, group in alike.items():
        shown |= _told_apart(group, heading) if len(group) > 1 else {group[0]: heading}
    return shown


def section_of(spec_url: str | None, is_opening: bool) -> tuple[int, str]:
    """Its place in the order, and its title."""
    if is_opening:
        return -1, _FIRST
    if not spec_url:
        return len(_SECTION_ORDER) + 1, _LAST
    path = re.sub(r"\.mdx?$", "", spec_url.partition("#")[0].rstrip("/"))
    page = path.rpartition("/")[2]
    if "/ext-" in path and page not in _SECTION_TITLES:
        page += "-extension"
    elif "/authorization/" in path:
        page = "authorization"
    # A page's name may hold a word that would read as a rating.
    title = _SECTION_TITLES.get(page) or re.sub(r"[-_]", " ", page).capitalize()
    title = without_ratings(title, "").replace("  ", " ")
    return (_SECTION_ORDER.index(title) if title in _SECTION_ORDER else len(_SECTION_ORDER)), title
