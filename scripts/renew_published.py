"""Rewrites the baselines of the published servers, which it runs with only loopback."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import published


def main(names: list[str]) -> int | str:
    if reason := next(filter(None, map(published.missing, names)), None):
        return str(reason)
    with tempfile.TemporaryDirectory() as root:
        return int(published.check(root, "--update", *names, capture_output=False).returncode)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(published.NAMES)))
