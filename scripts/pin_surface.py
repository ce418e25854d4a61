"""Adds the commands, flags, JSON keys, probe ids and Python names that are new to the pinned list.

It never removes a line: what was released stays.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.surface import PINNED, surface

if __name__ == "__main__":
    pinned = PINNED.read_text("utf-8").splitlines() if PINNED.exists() else []
    PINNED.write_text("\n".join(sorted({*pinned, *surface()})) + "\n", "utf-8")
