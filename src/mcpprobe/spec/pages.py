"""The specification's pages and their anchors, for each revision."""

import json
import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from mcpprobe.spec.revisions import PROTOCOL

INDEX = Path(__file__).with_name("pages.json")  # scripts/index_spec.py writes it
MOVED = "*"  # in place of anchors: the site sends this address on to another page


@cache
def pages(revision: str) -> dict[str, frozenset[str]]:
    listed = json.loads(INDEX.read_bytes())[revision]
    return {page: frozenset(anchors.split()) for page, anchors in listed.items()}


def anchor_key(anchor: str) -> str:
    """Sites spell a heading's punctuation differently, so only letters and digits are compared."""
    return re.sub(r"[\W_]", "", unquote(anchor).lower())


def page_key(path: str) -> str:
    return re.sub(r"(?:^|/)index$", "", re.sub(r"\.mdx?$", "", path.strip("/")))


def files_in(checkout: Path) -> dict[str, dict[str, Path]]:
    """By revision and page. `checkout` is the specification's repository, or a folder within."""
    for folder in (checkout / "docs/specification", checkout / "specification", checkout):
        found = {r: folder / r for r in PROTOCOL if (folder / r).is_dir()}
        if found:
            break
    if not found and checkout.resolve().name in PROTOCOL:
        found = {checkout.resolve().name: checkout}
    return {
        revision: {page_key(p.relative_to(top).as_posix()): p for p in sorted(top.rglob("*.md*"))}
        for revision, top in found.items()
    }
