"""Annotations and a step summary, when GitHub Actions runs the command."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mcpprobe.report.text import emit, printable
from mcpprobe.report.view import View, folded

_MOST_ANNOTATIONS = 10  # GitHub keeps no more of each severity for a step
_SUMMARY_BYTES = 900_000  # it drops a summary of over 1 MiB whole
_CUT = "\nThe summary is cut here. The log has every result.\n"


def under_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def defused(text: str) -> str:
    """The runner obeys commands in the log, and a server's words may look like one."""
    return re.sub(r"(?m)^(\s*:)(?=:)|(##)(?=\[)", r"\g<0> ", text)


class Actions:
    def __init__(self) -> None:
        self._annotations: Counter[str] = Counter()

    def annotate(self, view: View) -> None:
        name, cases, file, diagnosis = view.name, view.cases, view.file, view.result.output.trouble
        if diagnosis and any(case.outcome in ("failure", "error") for case in cases):
            self.say(
                "error", f"{name}: no verdict", f"{diagnosis.cause}\n{diagnosis.next_step}", file
            )
            cases = [case for case in cases if case.violates]  # the diagnosis explains the rest
        for group in folded(cases, "failure", "error", "warning"):
            case, revisions = group[-1], ", ".join(each.revision for each in group)
            title = f"{name}: {case.probe}, {case.headline} at {revisions}"
            self.say("warning" if case.outcome == "warning" else "error", title, case.text, file)

    def say(self, severity: str, title: str, message: str, file: str | None = None) -> None:
        """On stderr, which the runner reads too, so that stdout holds only the results."""
        self._annotations[severity] += 1
        if self._annotations[severity] == _MOST_ANNOTATIONS + 1:
            rest = f"GitHub shows {_MOST_ANNOTATIONS} for a step. The log has them all."
            self.say("notice", f"More {severity}s", rest)
        if self._annotations[severity] > _MOST_ANNOTATIONS:
            return
        properties = {"title": title, **({"file": _in_workspace(file)} if file else {})}
        head = ",".join(f"{key}={_escaped(value, ':,')}" for key, value in properties.items())
        body = "%0A".join(map(_escaped, message.split("\n")))
        emit(f"::{severity} {head}::{body}\n", sys.stderr)

    def summarise(self, lines: Iterable[str]) -> None:
        if not (name := os.environ.get("GITHUB_STEP_SUMMARY")):
            return
        data = "\n".join([*lines, "", ""]).encode()
        try:
            with Path(name).open("ab") as file:
                room = _SUMMARY_BYTES - file.tell()
                if room >= 0:
                    cut = data[:room].rpartition(b"\n")[0] + _CUT.encode()
                    file.write(data if len(data) <= room else cut.ljust(room + 1, b"\n"))
        except OSError as error:
            emit(f"mcpprobe: Cannot write the step summary: {error.strerror}.\n", sys.stderr)


def _escaped(text: str, more: str = "") -> str:
    return re.sub(f"[%{more}]", lambda match: f"%{ord(match[0]):02X}", printable(text))


def _in_workspace(file: str) -> str:
    if workspace := os.environ.get("GITHUB_WORKSPACE"):
        with suppress(ValueError):
            return Path(file).resolve().relative_to(Path(workspace).resolve()).as_posix()
    return file
