"""Where the results of `run`, `client` and `tap` go, and in what format."""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from mcpprobe.cli.common import ResultFormat
from mcpprobe.engine.outcome import Result
from mcpprobe.errors import UsageError
from mcpprobe.report.terminal import run_report, trouble_report
from mcpprobe.report.text import emit, write


class Results(ExitStack):
    """Make it before anything is sent. An earlier file stays until there is a result."""

    def __init__(
        self, format: ResultFormat, output: Path | None, stream: TextIO | None = None
    ) -> None:
        """Without `output` they go to `stream`, by default stdout."""
        super().__init__()
        if output is not None:
            check_output(output)
        self._format, self._output = format, output
        self._file, self._count = stream or sys.stdout, 0

    def add(self, result: Result) -> None:
        if self._output is not None and not self._count:
            self._file = self.enter_context(self._output.open("w", encoding="utf-8"))
        if self._format is ResultFormat.JSON:
            emit(json.dumps(result.output.model_dump(mode="json")) + "\n", self._file)
        else:
            write([*[""] * bool(self._count), *run_report(result)], self._file)
        self._count += 1
        if result.output.trouble and (self._format is not ResultFormat.TEXT or self._output):
            write(trouble_report(result.output.trouble), sys.stderr)
        if result.unrecorded:
            write([f"mcpprobe: {result.unrecorded}"], sys.stderr)


def check_output(path: Path) -> None:
    if path.is_dir():
        raise UsageError(f"--output takes a file, and {path} is a folder.")
    if not path.parent.is_dir():
        raise UsageError(f"--output: the folder {path.parent} does not exist.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"--output: {path} is not writable.")
