"""The file that `--output` names, checked before anything is sent."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mcpprobe.errors import UsageError
from mcpprobe.evidence.root import COMPACTED_ROWS_PATH, MATRIX_PATH, RUNS_PATH

_SOURCE_NAME = re.compile(
    r".*\.(pyi?|ipynb|[cm]?[jt]sx?|go|rs|java|kts?|scala|cs|fs|rb|php|swift|[ch](pp)?|cc|lua|exs?"
    r"|dart|vue|svelte|css|sql|proto|(ba|z)?sh|ps1|bat|cmd|tf|nix|gradle|\w+proj|sln|jar"
    r"|ya?ml|ini|cfg|conf|env|lock|mod|properties|json[c5]|pem|key|crt)"
    r"|\.env\b.*|\.\w+rc|\.\w+ignore|\.gitattributes|\.[\w.-]+\.json"
    r"|(\w*makefile|dockerfile|containerfile|justfile|gemfile|pipfile|procfile)(\..*)?"
    r"|(requirements|constraints)[\w.-]*\.txt|cmakelists\.txt|pom\.xml"
    r"|(readme|changelog|contributing|license|agents|claude)(\.\w+)?"
    r"|(package(-lock)?|server|mcp|manifest|plugin|composer|deno|opencode|fastmcp)\.json"
    r"|[\w.-]*(config|settings)[\w.-]*\.(json|xml)",
    re.IGNORECASE,
)
_SOURCE_TEXT = re.compile(rb'\A#!|"(mcpServers|context_servers|dependencies|remotes)"\s*:')
# How each format of ours begins or ends.
_REPORT_TEXT = re.compile(
    rb'\A\s*\{\s*"format": ?\d|<testsuites name="mcpprobe"|\A(\xef\xbb\xbf)?"?target"?,'
    rb"|\A<!doctype html>.*mcpprobe|\A# MCP conformance"
    rb"|^(Not recorded|Recorded in \S+|\d+ targets? probed.*) \xc2\xb7 [\d.]+ s$"
    rb"|\A### .* \xc2\xb7 (stdio|Streamable HTTP|HTTP\+SSE)|\A\S+: (as in|wrote|differs from) ",
    re.MULTILINE | re.DOTALL | re.IGNORECASE,
)
_SAMPLE_BYTES = 2**16


@dataclass(frozen=True)
class OutputFile:
    path: Path
    force: bool

    @classmethod
    def of(
        cls, path: Path | None, force: bool, inputs: Iterable[str | Path | None] = ()
    ) -> "OutputFile | None":
        if path is None:
            return None
        file = cls(path, force)
        file._check_place()
        file.check_inputs(inputs)
        if not force and (path.suffix.lower() == ".toml" or _is_source(path)):
            what = (
                "a configuration or a baseline"
                if path.suffix == ".toml"
                else "source code or a configuration"
            )
            raise UsageError(
                f"--output takes the results, and {path} looks like {what}. "
                "Choose another place, or add --force to replace it."
            )
        return file

    def check_inputs(self, inputs: Iterable[str | Path | None], cwd: Path | None = None) -> None:
        """`inputs` may be the words of a command, which name files in a script or after a `=`."""
        if self.force or not self.path.is_file():
            return
        for given in filter(None, inputs):
            for word in (given, *re.split(r"""[\s=:,;"'<>]+""", str(given))):
                path = (cwd or Path()) / word
                if os.path.isfile(path) and path.samefile(self.path):  # noqa: PTH113 - Path raises for a long name
                    raise UsageError(
                        f"--output would overwrite {self.path}, which this command reads. "
                        "Choose another place, or add --force to replace it."
                    )

    def _check_place(self) -> None:
        path, place = self.path, self.path.resolve().as_posix()
        folders = (f"/{folder}/" for folder in (RUNS_PATH, COMPACTED_ROWS_PATH))
        if place.endswith(f"/{MATRIX_PATH}") or any(folder in place for folder in folders):
            raise UsageError(f"--output: {path} is part of the evidence. Choose another place.")
        if str(path) == "-":
            raise UsageError("--output takes a file. Leave it out, and the results go to stdout.")
        if path.is_dir():
            raise UsageError(f"--output takes a file, and {path} is a folder.")
        if not path.parent.is_dir():
            raise UsageError(f"--output: the folder {path.parent} does not exist.")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise UsageError(f"--output: {path} is not writable.")


def _is_source(path: Path) -> bool:
    """An earlier report is none, whatever it is called."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
    if not start or _REPORT_TEXT.search(start):
        return False
    names = (path.name, path.resolve().name)
    return any(map(_SOURCE_NAME.fullmatch, names)) or bool(_SOURCE_TEXT.search(start))
