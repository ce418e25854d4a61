"""The section of the specification that a probe is listed under, from the address it cites."""

import re

from mcpprobe.evidence.redaction.redactor import without_ratings

# In reading order. Any other page comes after these, under a title made from its name.
_TITLES = {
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
_ORDER = list(dict.fromkeys(_TITLES.values()))
_FIRST, _LAST = "Revision", "Other"


def section_of(spec_url: str | None, is_opening: bool) -> tuple[int, str]:
    """Its place in the order, and its title."""
    if is_opening:
        return -1, _FIRST
    if not spec_url:
        return len(_ORDER) + 1, _LAST
    path = re.sub(r"\.mdx?$", "", spec_url.partition("#")[0].rstrip("/"))
    page = path.rpartition("/")[2]
    if "/ext-" in path and page not in _TITLES:
        page += "-extension"
    elif "/authorization/" in path:
        page = "authorization"
    # A page's name may hold a word that would read as a rating.
    title = _TITLES.get(page) or re.sub(r"[-_]", " ", page).capitalize()
    title = without_ratings(title, "").replace("  ", " ")
    return (_ORDER.index(title) if title in _ORDER else len(_ORDER)), title
