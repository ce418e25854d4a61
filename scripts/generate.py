"""Writes the files under docs/ that are derived from the code. A test fails when one is stale."""

import json
from pathlib import Path

from mcpprobe.evidence.schemas import published

DOCS = Path(__file__).resolve().parents[1] / "docs"


def generated() -> dict[Path, str]:
    return {
        DOCS / "schemas" / f"{name}.schema.json": json.dumps(schema, indent=2) + "\n"
        for name, schema in published().items()
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
