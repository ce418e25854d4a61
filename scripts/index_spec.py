"""Lists the pages and anchors of each revision, from a checkout of the specification."""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

from mcpprobe.spec.pages import INDEX, MOVED, anchor_key, files_in
from mcpprobe.spec.revisions import PROTOCOL


def anchors(text: str) -> str:
    text = re.sub(r"(?ms)^\s*```.*?^\s*```", "", text)
    headings = re.findall(r"(?m)^\s*#{1,6} +(.+)", re.sub(r"\]\([^)]*\)", "", text))
    counts = Counter(map(anchor_key, headings))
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
