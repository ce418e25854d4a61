"""Lists the pages, anchors and headings of each revision, from a checkout of the specification."""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

from mcpprobe.spec.pages import INDEX, MOVED, anchor_key, files_in
from mcpprobe.spec.revisions import PROTOCOL

HEADINGS = Path(__file__).with_name("spec_headings.json")  # trace_spec.py reads it

_KEYWORD = re.compile(r"(?<![A-Za-z])(?:MUST|SHALL|REQUIRED|SHOULD|RECOMMENDED)(?![A-Za-z])")


def without_code(text: str) -> str:
    return re.sub(r"(?ms)^\s*```.*?^\s*```", "", text)


def sections(text: str) -> list[tuple[str, str]]:
    """Each heading with its own text. What comes before the first has the empty heading."""
    parts = ["", *re.split(r"(?m)^\s*#{1,6} +(.+)", re.sub(r"\]\([^)]*\)", "", without_code(text)))]
    return list(zip(parts[::2], parts[1::2], strict=True))


def headings(text: str) -> dict[str, int]:
    """How many requirement keywords each has. Headings that are spelled alike count as one."""
    counts = Counter[str]()
    for heading, body in sections(text):
        counts[re.sub(r"[\[\\`*]", "", heading).strip()] += len(_KEYWORD.findall(body))
    return dict(counts)


def anchors(text: str) -> str:
    counts = Counter(anchor_key(heading) for heading, _ in sections(text)[1:])
    text = without_code(text)
    found = {*counts, *map(anchor_key, re.findall(r'\bid="([^"]+)"', text))}
    # A repeated heading is numbered: from 1 on GitHub, and from 2 on the site.
    found |= {
        f"{key}{n}" for key, count in counts.items() if count > 1 for n in range(1, count + 1)
    }
    return " ".join(sorted(found))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    checkout = parser.parse_args().checkout
    files = files_in(checkout)
    if missing := [revision for revision in PROTOCOL if revision not in files]:
        raise SystemExit(f"The checkout lacks {', '.join(missing)}.")
    index = {
        revision: {page: anchors(path.read_text("utf-8")) for page, path in pages.items()}
        for revision, pages in files.items()
    }
    for redirect in json.loads((checkout / "docs/docs.json").read_bytes())["redirects"]:
        revision, _, page = redirect["source"].removeprefix("/specification/").partition("/")
        if revision in index:
            index[revision].setdefault(page, MOVED)
    INDEX.write_text(json.dumps(index, indent=1) + "\n", "utf-8")
    # The schema's page has a heading for each type, and is traced as a whole.
    outline = {
        revision: {
            page: {"": 1} if page == "schema" else headings(path.read_text("utf-8"))
            for page, path in pages.items()
        }
        for revision, pages in files.items()
    }
    HEADINGS.write_text(json.dumps(outline, indent=1, ensure_ascii=False) + "\n", "utf-8")
