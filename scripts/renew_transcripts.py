"""Runs the commands of the README and the tutorial again, and puts today's output in the pages."""

import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(PROJECT / "tests"))

from support.manual import text_of  # noqa: E402
from support.transcripts import TRANSCRIPTS, replay, without_ids_and_times  # noqa: E402

if __name__ == "__main__":
    for page in sys.argv[1:] or TRANSCRIPTS:
        with tempfile.TemporaryDirectory() as folder:
            text, exit_codes = replay(page, Path(folder))
        if without_ids_and_times(text) != without_ids_and_times(text_of(page)):
            (PROJECT / page).write_text(text, "utf-8")
            print(f"{page} has new output, with exit codes {exit_codes}. See that its prose fits.")
