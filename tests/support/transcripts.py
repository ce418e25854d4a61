"""Pages that show a command with its output, and what that output is today.

A page is followed from the top, in an empty folder. A `python` block becomes `server.py`, a `diff`
block edits it, and a `console` block is run. An output that ends in a line with only `…` shows the
first paragraphs of the real one.
"""

import re
import shlex
import sys
from typing import NamedTuple

from support.manual import PROGRAMS, shell, text_of

TRANSCRIPTS = ("README.md", "docs/tutorial.md")

_BLOCK = re.compile(r"(?ms)^```(python|diff|console)\n(.*?)^```$")
_PROGRAMS = {**PROGRAMS, "python": f'exec {shlex.quote(sys.executable)} "$@"'}
_VARYING = re.compile(
    r"\d{8}-[0-9a-f-]{10,}|evidence/runs/.*|\d{4}-\d\d-\d\dT[\d:.]+|[\d,.]+ m?s\b"
)


class Replay(NamedTuple):
    text: str
    exit_codes: list[int]


def replay(page, folder):
    server, exit_codes = folder / "server.py", []

    def renewed(match):
        language, block = match.groups()
        if language == "python":
            server.write_text(block, "utf-8")
        elif language == "diff":
            server.write_text(_patched(server.read_text("utf-8"), block), "utf-8")
        else:
            command, _, shown = block.removeprefix("$ ").partition("\n")
            done = shell(command, folder, programs=_PROGRAMS)
            exit_codes.append(done.returncode)
            block = f"$ {command}\n{_as_much_as(shown, done.stdout)}"
        return f"```{language}\n{block}```"

    return Replay(_BLOCK.sub(renewed, text_of(page)), exit_codes)


def without_ids_and_times(text):
    return _VARYING.sub("…", text)


def _patched(source, diff):
    lines = diff.splitlines()
    old, new = ("".join(f"{line[1:]}\n" for line in lines if line[:1] != sign) for sign in "+-")
    assert source.count(old) == 1, f"server.py does not have this once:\n{old}"
    return source.replace(old, new)


def _as_much_as(shown, output):
    if not shown.endswith("\n…\n"):
        return output.rstrip("\n") + "\n"
    kept = output.split("\n\n")[: shown.count("\n\n") + 1]
    return "\n\n".join(kept).rstrip("\n") + "\n…\n"
